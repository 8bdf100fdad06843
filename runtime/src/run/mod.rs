//! Runs a program: allocates its state, launches its kernels in order, and waits once, for the status and the result.
//!
//! Sizes of state are guesses. If one proves too small the program runs again with more room, and the sizes that a
//! run really needed are kept for the next.

mod attempt;
mod failure;
mod layout;
mod metrics;
mod result;
mod stream;
mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use metrics::Metrics;
use parking_lot::Mutex;
use planfuse_compiler::node::{TableId, Value};
use planfuse_compiler::program::{Capacity, HALT_TO_GROW, SPARE_ITEMS};
use planfuse_compiler::storage::ROW_PADDING;
pub(crate) use result::DeviceResult;
pub use stream::BatchStream;
pub(crate) use trace::{Span, Trace};

use self::attempt::{Attempt, Finished};
use crate::choice::Choice;
use crate::device::{Interrupt, Loaded, Memory};
use crate::query::Prepared;
use crate::scan::{ScanKernels, Site};
use crate::table::{Chunk, Input, Residence};
use crate::{Error, ExecutionContext, Result};

/// The most that a guess made without the tables' sizes may ask for each of their rows. Bytes of text are items too.
const MOST_ITEMS_PER_ROW: u64 = 128;

/// A program that is loaded on one device.
pub(crate) struct Executable {
    pub choice: Choice,
    /// For each launch.
    pub kernels: Vec<Loaded>,
    /// To choose the program, and to compile and load its kernels.
    pub took: Duration,
    constants: Box<dyn Memory>,
    inputs: BTreeMap<TableId, Input>,
    /// Those that the tables had when their facts were gathered.
    pub versions: Vec<u64>,
    scan_kernels: Option<Arc<ScanKernels>>,
    /// Not those that the session's cache keeps, which each run takes anew so that the cache can drop them.
    resident: BTreeMap<TableId, Chunk>,
    /// The last launch that needs each allocation.
    last_use: Vec<usize>,
    /// The most items that any run has put in each allocation, once one has finished.
    needed: Mutex<Option<Vec<u64>>>,
}

/// Waits for the work on the context's stream.
pub(crate) fn wait(context: &ExecutionContext) -> Result<()> {
    context.queue().download(&[], &Interrupt::NEVER).map(drop)
}

impl Executable {
    pub fn new(
        choice: Choice,
        kernels: Vec<Loaded>,
        took: Duration,
        query: &Prepared,
        versions: Vec<u64>,
        site: &Site,
    ) -> Result<Self> {
        let context = &site.context;
        let (program, queue, inputs) = (&choice.program, context.queue(), query.inputs.clone());
        let mut constants = queue.allocate(program.constants.len().max(1))?;
        queue.upload(constants.address(), &program.constants)?;
        wait(context)?;
        constants.detach();
        let resident = whole_tables(&inputs, &choice, |residence| residence != Residence::Kept, site)?;
        let (last_use, needed) = (layout::last_uses(program), Mutex::default());
        Ok(Self {
            choice,
            kernels,
            took,
            constants,
            inputs,
            versions,
            scan_kernels: site.kernels.clone(),
            resident,
            last_use,
            needed,
        })
    }

    pub fn is_current(&self) -> bool {
        self.inputs.values().map(|input| input.table.version()).eq(self.versions.iter().copied())
    }

    /// `None` if a fact that the program rests on turned out to be wrong.
    pub fn run(
        &self,
        query: &Prepared,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
        trace: Option<&Trace>,
    ) -> Result<Option<DeviceResult>> {
        let (mut capacities, mut guessing) = (self.first_capacities(), true);
        let site =
            Site { context: context.clone(), kernels: self.scan_kernels.clone(), stress: query.session.0.stress };
        let kept = whole_tables(&self.inputs, &self.choice, |residence| residence == Residence::Kept, &site)?;
        loop {
            let attempt = Attempt::run(self, &capacities, parameters, &kept, &site, trace);
            let finished = match attempt {
                Ok(Some(finished)) => finished,
                Ok(None) => return Ok(None),
                // The guesses may be far too large, and growing from nothing finds the true need.
                Err(Error::OutOfMemory(_)) if guessing => {
                    (capacities, guessing) = (self.capacities(|_, _| 0), false);
                    continue;
                }
                Err(error) => return Err(error),
            };
            if finished.halt == HALT_TO_GROW {
                capacities = self.grown(&capacities, &finished.counters)?;
                continue;
            }
            for (id, input) in &self.inputs {
                input.check_claims(
                    &self.choice.assumed[id],
                    finished.read.get(id).map_or(&[], Vec::as_slice),
                    &site,
                )?;
            }
            return if self.is_current() { self.conclude(query, finished, context).map(Some) } else { Ok(None) };
        }
    }

    fn conclude(&self, query: &Prepared, finished: Finished, context: &ExecutionContext) -> Result<DeviceResult> {
        if finished.halt != 0 {
            context.check()?;
            return Err(failure::explain(
                self.choice.program.failures.get(finished.halt as usize - 1),
                &query.source.sql,
            ));
        }
        let mut needed = self.needed.lock();
        let needed = needed.get_or_insert_with(|| finished.counters.clone());
        needed.iter_mut().zip(&finished.counters).for_each(|(most, &now)| *most = now.max(*most));
        Ok(DeviceResult::new(query, &self.choice.program.result, finished, context))
    }

    /// What earlier runs needed, or else the compiler's guesses. With other parameters, the former are guesses too.
    fn first_capacities(&self) -> Vec<u64> {
        match &*self.needed.lock() {
            Some(needed) => self.capacities(|at, _| self.room_for(at, needed[at])),
            None if self.choice.assumed.values().all(|table| table.rows.is_some()) => self.capacities(|_, guess| guess),
            None => {
                let rows: u64 = self.inputs.values().filter_map(|input| input.table.rows()).sum();
                let most = rows.min(u32::MAX.into()) * MOST_ITEMS_PER_ROW + SPARE_ITEMS;
                self.capacities(|at, guess| guess.min(self.room_for(at, most)))
            }
        }
    }

    /// A counter stops early when its kernel is halted, so it may understate the need.
    fn grown(&self, capacities: &[u64], counters: &[u64]) -> Result<Vec<u64>> {
        let grow = |allocation: usize, _| match (counters[allocation], capacities[allocation]) {
            (wanted, capacity) if wanted > capacity => self.room_for(allocation, wanted).max(capacity * 4),
            (_, capacity) => capacity,
        };
        let grown = self.capacities(grow);
        if grown == capacities { Err(Error::Internal("state outgrew its proved bound".into())) } else { Ok(grown) }
    }

    /// The capacity that should do for the next run, if one run had so many items.
    fn room_for(&self, allocation: usize, items: u64) -> u64 {
        match self.choice.program.allocations[allocation].spare {
            0 => with_slack(items),
            spare => with_slack(items) + (2 * items).min(1 << 20) + spare,
        }
    }

    /// `choose` gets the number and the guess of each allocation that can grow.
    fn capacities(&self, choose: impl Fn(usize, u64) -> u64) -> Vec<u64> {
        let items =
            self.choice.program.allocations.iter().enumerate().map(|(number, allocation)| match allocation.capacity {
                Capacity::Exact(items) => items,
                Capacity::Guess { items, most } => choose(number, items).min(most),
            });
        items.map(|items| items.max(1).next_multiple_of(ROW_PADDING)).collect()
    }
}

/// Those of the inputs that are resident in a wanted way.
fn whole_tables(
    inputs: &BTreeMap<TableId, Input>,
    choice: &Choice,
    wanted: impl Fn(Residence) -> bool,
    site: &Site,
) -> Result<BTreeMap<TableId, Chunk>> {
    let mut tables = BTreeMap::new();
    for (&id, input) in inputs.iter().filter(|(_, input)| wanted(input.table.residence())) {
        tables.extend(input.whole(&choice.assumed[&id], site)?.map(|whole| (id, whole)));
    }
    Ok(tables)
}

fn with_slack(items: u64) -> u64 {
    items + items / 8
}
