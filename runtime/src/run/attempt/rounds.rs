//! The rounds of a recursive query. The host waits for each, to learn how many rows the next one has.

use planfuse_compiler::node::MOST_ROUNDS;
use planfuse_compiler::program::{AllocationId, Argument, Loop};

use super::{Attempt, Place, STATUS_STRIDE};
use crate::device::Region;
use crate::{Error, Result};

impl Attempt<'_> {
    pub(super) fn run_rounds(&mut self, Loop { launches, rows, cleared, enough }: &Loop) -> Result<()> {
        let mut start = 0;
        for round in 0..=MOST_ROUNDS {
            self.context.check()?;
            let (halt, counters) = self.status(&self.read_status((self.lanes.len() as u64 + 1) * STATUS_STRIDE)?);
            let end = counters[rows.0];
            if halt != 0 || end == start || enough.is_some_and(|enough| end >= enough) {
                return Ok(());
            }
            for &id in cleared.iter().filter(|_| round > 0) {
                let peak = self.peaks.entry(id.0).or_default();
                *peak = counters[id.0].max(*peak);
                self.clear(id)?;
            }
            (self.round, start) = (Some(start..end), end);
            for position in launches.clone() {
                self.run_launch(position, &self.executable.physical.program.launches[position], None)?;
            }
        }
        Err(Error::Limit(format!("a recursive query has not ended after {MOST_ROUNDS} rounds")))
    }

    fn clear(&self, id: AllocationId) -> Result<()> {
        let queue = self.context.queue();
        queue.zero(Region { address: self.resolve(&Argument::Counter(id), None, 0)?, bytes: size_of::<u64>() })?;
        let address = match &self.places[id.0] {
            Place::Nowhere => return Ok(()),
            Place::Shared(offset) => self.shared.address() + offset,
            Place::Own(memory) => memory.address(),
        };
        match self.lanes[id.0].zeroed_bytes as usize {
            0 => Ok(()),
            bytes => queue.zero(Region { address, bytes }),
        }
    }
}
