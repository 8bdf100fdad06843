//! Runs a program: allocates its state, launches its kernels in order, and waits once, for the status and the result.
//! If the state proves too small, the program runs again with more room.

mod attempt;
mod cached;
mod capacity;
mod executor;
mod failure;
mod kernels;
mod layout;
mod metrics;
mod physical;
mod result;
mod scratch;
mod stream;
mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use cached::CacheUse;
pub(crate) use executor::{Engine, Executor, schema_of};
pub use metrics::Metrics;
pub(crate) use physical::{PhysicalPlan, Precompiled, PrecompiledProgram};
use planfuse_compiler::node::{TableId, Value};
use planfuse_compiler::program::HALT_TO_GROW;
pub(crate) use result::DeviceResult;
pub(crate) use result::on_device::{Column, Contents};
pub use result::without_views;
pub use stream::{BatchStream, collect_for_pyarrow};
pub(crate) use trace::{Span, Trace};

use self::attempt::{Attempt, Finished};
use self::capacity::Capacities;
use self::kernels::Kernels;
use crate::device::{FixedKernels, Loaded, Memory};
use crate::scan::Scanner;
use crate::table::{Chunk, Inputs, Residence};
use crate::{Error, ExecutionContext, Result};

/// A program that is loaded on one device.
pub(crate) struct Executable {
    pub physical: PhysicalPlan,
    pub kernels: Kernels,
    /// The time that it took to choose the program, and to load the kernels of a plan file.
    pub took: Duration,
    constants: Box<dyn Memory>,
    inputs: Inputs,
    /// The row of the table that has the number 0. See [`Executor::table_rows`].
    first_row: u64,
    /// The versions that the tables had when their facts were gathered.
    pub versions: Vec<u64>,
    fixed_kernels: Option<Arc<FixedKernels>>,
    /// The resident tables. Those in the column cache are taken anew by each run, so that the cache can evict them.
    resident: BTreeMap<TableId, Chunk>,
    /// The last launch that needs each allocation.
    last_use: Vec<usize>,
    capacities: Capacities,
}

impl Executable {
    /// `stored` has the kernels that came from a plan file, and `start` is when the choice of the program began.
    pub fn new(
        physical: PhysicalPlan,
        stored: Vec<Option<Loaded>>,
        start: Instant,
        executor: &Executor,
        versions: Vec<u64>,
        scanner: &Scanner,
    ) -> Result<Self> {
        let context = &scanner.context;
        let (program, queue, inputs) = (&physical.program, context.queue(), executor.inputs.clone());
        let (kernels, took) = (Kernels::new(program.clone(), stored, executor.engine.clone(), queue)?, start.elapsed());
        let mut constants = context.allocate_constants(program.constants.len().max(1))?;
        queue.upload(constants.address(), &program.constants)?;
        context.wait()?;
        constants.detach();
        let resident = whole_tables(&inputs, &physical, |residence| residence != Residence::Cached, scanner)?;
        let rows = inputs.values().filter_map(|input| input.table.rows()).sum();
        let (last_use, capacities) = (layout::last_uses(program), Capacities::new(&physical, rows));
        Ok(Self {
            physical,
            kernels,
            took,
            constants,
            inputs,
            first_row: executor.table_rows.as_ref().map_or(0, |rows| rows.start),
            versions,
            fixed_kernels: scanner.kernels.clone(),
            resident,
            last_use,
            capacities,
        })
    }

    pub fn is_current(&self) -> bool {
        self.inputs.values().map(|input| input.table.trust.version()).eq(self.versions.iter().copied())
    }

    /// `None` if it must run again: a fact that the program rests on turned out to be wrong, or its kernels are now compiled.
    pub fn run(
        &self,
        executor: &Executor,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
        trace: Option<&Trace>,
    ) -> Result<Option<DeviceResult>> {
        let (mut capacities, mut guessing) = (self.capacities.first(), true);
        let scanner =
            Scanner { context: context.clone(), kernels: self.fixed_kernels.clone(), stress: executor.engine.stress };
        self.kernels.note_run();
        let cached = whole_tables(&self.inputs, &self.physical, |residence| residence == Residence::Cached, &scanner)?;
        loop {
            let attempt = Attempt::run(self, &capacities, parameters, &cached, &scanner, trace);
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
                    &self.physical.assumed[id],
                    finished.read.get(id).map_or(&[], Vec::as_slice),
                    &scanner,
                )?;
            }
            return if self.is_current() { self.conclude(executor, finished, context).map(Some) } else { Ok(None) };
        }
    }

    fn conclude(&self, executor: &Executor, finished: Finished, context: &ExecutionContext) -> Result<DeviceResult> {
        if finished.halt != 0 {
            context.check()?;
            return Err(failure::explain(
                self.physical.program.failures.get(finished.halt as usize - 1),
                &executor.sql,
            ));
        }
        let is_recurring = self.capacities.record(&finished.counters);
        Ok(DeviceResult::new(executor, &self.physical.program.result, finished, is_recurring, context))
    }
}

/// Loads all the rows of each input whose residence is wanted.
fn whole_tables(
    inputs: &Inputs,
    physical: &PhysicalPlan,
    wanted: impl Fn(Residence) -> bool,
    scanner: &Scanner,
) -> Result<BTreeMap<TableId, Chunk>> {
    let mut tables = BTreeMap::new();
    for (&id, input) in inputs.iter().filter(|(_, input)| wanted(input.table.residence)) {
        tables.extend(input.whole(&physical.assumed[&id], scanner)?.map(|whole| (id, whole)));
    }
    Ok(tables)
}
