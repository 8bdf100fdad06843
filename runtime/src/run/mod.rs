//! Runs a program: allocates its state, launches its kernels in order, and waits once, for the status and the result.
//! If the state proves too small, the program runs again with more room.

mod attempt;
mod capacity;
pub mod executor;
mod failure;
mod layout;
mod metrics;
mod result;
mod scratch;
mod stream;
mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use metrics::Metrics;
use planfuse_compiler::node::{TableId, Value};
use planfuse_compiler::program::HALT_TO_GROW;
pub(crate) use result::DeviceResult;
pub use stream::BatchStream;
pub(crate) use trace::{Span, Trace};

use self::attempt::{Attempt, Finished};
use self::capacity::Capacities;
use crate::device::{FixedKernels, Loaded, Memory};
use crate::query::Prepared;
use crate::run::executor::Choice;
use crate::scan::Site;
use crate::table::{Chunk, Input, Residence};
use crate::{Error, ExecutionContext, Result};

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
    scan_kernels: Option<Arc<FixedKernels>>,
    /// Not those that the session's cache keeps, which each run takes anew so that the cache can drop them.
    resident: BTreeMap<TableId, Chunk>,
    /// The last launch that needs each allocation.
    last_use: Vec<usize>,
    capacities: Capacities,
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
        context.wait()?;
        constants.detach();
        let resident = whole_tables(&inputs, &choice, |residence| residence != Residence::Kept, site)?;
        let rows = inputs.values().filter_map(|input| input.table.rows()).sum();
        let (last_use, capacities) = (layout::last_uses(program), Capacities::new(&choice, rows));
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
            capacities,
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
        let (mut capacities, mut guessing) = (self.capacities.first(), true);
        let site =
            Site { context: context.clone(), kernels: self.scan_kernels.clone(), stress: query.session.0.stress };
        let _stacks = context.charge_stacks(&self.kernels)?;
        let kept = whole_tables(&self.inputs, &self.choice, |residence| residence == Residence::Kept, &site)?;
        loop {
            let attempt = Attempt::run(self, &capacities, parameters, &kept, &site, trace);
            let finished = match attempt {
                Ok(Some(finished)) => finished,
                Ok(None) => return Ok(None),
                // The guesses may be far too large, and growing from nothing finds the true need.
                Err(Error::OutOfMemory(_)) if guessing => {
                    (capacities, guessing) = (self.capacities.least(), false);
                    continue;
                }
                Err(error) => return Err(error),
            };
            if finished.halt == HALT_TO_GROW {
                capacities = self.capacities.grown(&capacities, &finished.counters)?;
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
        self.capacities.record(&finished.counters);
        Ok(DeviceResult::new(query, &self.choice.program.result, finished, context))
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
