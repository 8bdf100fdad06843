//! Plans, compiles and runs one query over fixed snapshots of its tables.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::facts::{ColumnFacts, Facts, TableFacts};
use planfuse_compiler::kernel::Target;
use planfuse_compiler::node::{OutputColumn, Plan};
use planfuse_compiler::optimize::{Report, optimize, optimize_barely};
use rustc_hash::FxHashMap;

use super::Executable;
use super::kernels::{has_measuring_kernels, load_interpreter, request_interpreter};
use super::physical::{PhysicalPlan, Precompiled, lowered};
use crate::ablation::Without;
use crate::device::cuda::Cuda;
use crate::device::interpreter::keep_interpreter;
use crate::device::{DeviceId, FixedKernels, KernelCache};
use crate::profiling::nvtx_range;
use crate::scan::Scanner;
use crate::stress::{Stress, Tier};
use crate::table::column_cache::ColumnCache;
use crate::table::{Inputs, measure_side_by_side};
use crate::{Error, ExecutionContext, Result};

/// What the queries of a session share when they run.
pub(crate) struct Engine {
    pub kernels: Arc<KernelCache>,
    /// For each device, with the decoders or without them.
    pub fixed_kernels: Mutex<FxHashMap<(DeviceId, bool), Arc<FixedKernels>>>,
    pub column_cache: ColumnCache,
    pub stress: Stress,
    /// Whether the process ends with its query.
    pub is_short_lived: bool,
}

impl Engine {
    pub fn tier(&self) -> Result<Tier> {
        Ok(if Without::from_environment()? == Some(Without::Interpreter) { Tier::Compiled } else { self.stress.tier })
    }
}

/// A query and its tables, with the executable for each device that it has run on.
pub(crate) struct Executor {
    pub engine: Arc<Engine>,
    /// The text into which failures point.
    pub sql: String,
    /// Without subqueries and unused columns, but not yet optimised.
    pub plan: Plan,
    pub schema: SchemaRef,
    pub inputs: Inputs,
    /// If the query came from a plan file: its programs, or why this release cannot use them.
    pub precompiled: Option<Result<Arc<dyn Precompiled>, String>>,
    /// If its only table is taken to have just these rows, which are whole pieces. They are then numbered from 0.
    pub table_rows: Option<Range<u64>>,
    executables: Mutex<FxHashMap<DeviceId, Arc<Slot>>>,
    frugal: AtomicBool,
}

/// Locked while it is filled, so that threads which arrive together compile once.
type Slot = Mutex<Option<Arc<Executable>>>;

pub(crate) fn schema_of(outputs: &[OutputColumn]) -> SchemaRef {
    Arc::new(Schema::new(
        outputs.iter().map(|output| Field::new(&output.name, output.arrow.clone(), true)).collect_vec(),
    ))
}

impl Executor {
    pub fn new(engine: Arc<Engine>, sql: &str, plan: Plan, schema: SchemaRef, inputs: Inputs) -> Self {
        let (precompiled, table_rows, executables, frugal) = Default::default();
        Self { engine, sql: sql.into(), plan, schema, inputs, precompiled, table_rows, executables, frugal }
    }

    /// The same query over other snapshots of its tables. Nothing is compiled for them yet.
    pub fn over(&self, inputs: Inputs) -> Self {
        let fresh = Self::new(self.engine.clone(), &self.sql, self.plan.clone(), self.schema.clone(), inputs);
        Self { precompiled: self.precompiled.clone(), ..fresh }
    }

    /// Whether a run has been short of memory, so that state is sized by its rows rather than by the range of its keys.
    pub fn is_frugal(&self) -> bool {
        self.frugal.load(Ordering::Relaxed)
    }

    /// Calls `run` on the device's executable, and on a new one whenever it yields nothing or first lacks memory.
    pub fn with_executable<T>(
        &self,
        context: &ExecutionContext,
        run: &impl Fn(&Self, &Executable) -> Result<Option<T>>,
    ) -> Result<T> {
        let _entered = context.as_cuda().map(Cuda::enter).transpose()?;
        let (cache, mut retried) = (&self.engine.column_cache, self.is_frugal());
        loop {
            context.check()?;
            let slot = self.executables.lock().entry(context.queue().device()).or_default().clone();
            let executable = {
                let mut slot = slot.lock();
                match slot.as_ref().filter(|executable| executable.is_current()) {
                    Some(executable) => executable.clone(),
                    None => slot
                        .insert(Arc::new(cache.making_room(context, Some(&self.inputs), || self.compile(context))?))
                        .clone(),
                }
            };
            match cache.making_room(context, Some(&self.inputs), || run(self, &executable)) {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                Err(Error::OutOfMemory(cause)) if !mem::replace(&mut retried, true) => {
                    tracing::info!("compiling again without dense tables: {cause}");
                    self.frugal.store(true, Ordering::Relaxed);
                    slot.lock().take();
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Loads the fixed kernels too, if the context's device can decode or measure one of the query's tables.
    pub fn scanner(&self, context: &ExecutionContext) -> Result<Scanner> {
        let (queue, engine) = (context.queue(), &self.engine);
        let mut scanner = Scanner { context: context.clone(), kernels: None, stress: engine.stress };
        let decodes = self.inputs.values().any(|input| input.table.device_decoder().is_some());
        let measures = self.inputs.values().any(|input| input.table.to_upload().is_some());
        if queue.target() != Target::Cuda || !(decodes || measures) {
            return Ok(scanner);
        }
        let key = (queue.device(), decodes);
        scanner.kernels = engine.fixed_kernels.lock().get(&key).cloned();
        if scanner.kernels.is_none() {
            let (_range, sources) = (nvtx_range("load the kernels of scans"), FixedKernels::sources());
            if self.will_interpret()? {
                request_interpreter(engine, queue);
                if !decodes && !engine.stress.tuning.large_scans && !has_measuring_kernels(engine, queue)? {
                    tracing::info!(
                        "the host packs the tables in memory, since the GPU's kernels for that are not compiled yet"
                    );
                    return Ok(scanner);
                }
            }
            let loaded = match self
                .precompiled_for(Target::Cuda)
                .map(|programs| programs.load_fixed_kernels(&sources, queue, &engine.kernels))
            {
                None | Some(Err(Error::Unavailable(_))) => match decodes {
                    true => queue.load(&sources.iter().collect_vec(), &engine.kernels).map(FixedKernels::all),
                    false => FixedKernels::for_measuring(queue, &engine.kernels),
                },
                Some(stored) => stored.map(FixedKernels::all),
            };
            scanner.kernels = match loaded {
                // The query's own kernels will fail in the same way, and say more.
                Err(Error::Unavailable(_)) => None,
                loaded => Some(Arc::new(loaded?)),
            };
            engine.fixed_kernels.lock().extend(scanner.kernels.clone().map(|kernels| (key, kernels)));
        }
        Ok(scanner)
    }

    /// With a scanner, resident columns that have to be read for their facts are also loaded there.
    pub fn facts(&self, scanner: Option<&Scanner>) -> Result<Facts> {
        let _range = nvtx_range("load tables");
        let blind = self.engine.stress.without_facts || Without::from_environment()? == Some(Without::Statistics);
        if !blind {
            measure_side_by_side(&self.inputs, scanner.map(|it| it as _));
        }
        let facts = self.inputs.iter().map(|(&id, input)| match blind {
            true => {
                let columns = input.positions.keys().map(|&field| (field, ColumnFacts::default())).collect();
                Ok((id, TableFacts { columns, ..Default::default() }))
            }
            false => {
                let facts = input.facts(scanner.map(|it| it as _))?;
                let rows = self.table_rows.as_ref().map(|rows| rows.end - rows.start).or(facts.rows);
                Ok((id, TableFacts { rows, ..facts }))
            }
        });
        facts.collect()
    }

    /// What the program for a device will assume. Nothing is compiled.
    pub fn assumed_facts(&self, scanner: &Scanner) -> Result<Facts> {
        match self.precompiled_for(scanner.context.queue().target()) {
            Some(_) => Ok(self.choose(Target::Cuda, Some(scanner))?.assumed),
            None => self.facts(Some(scanner)),
        }
    }

    /// The programs of the query's plan file, if this release can run them on the target.
    fn precompiled_for(&self, target: Target) -> Option<&dyn Precompiled> {
        self.precompiled.as_ref().filter(|_| target == Target::Cuda)?.as_deref().ok()
    }

    /// What the query runs on a target: a program of its plan file, or else a new one.
    pub fn choose(&self, target: Target, scanner: Option<&Scanner>) -> Result<PhysicalPlan> {
        let facts = self.facts(scanner)?;
        match self.precompiled_for(target) {
            Some(programs) => programs.choose(self, facts),
            None => self.fit(facts, target),
        }
    }

    /// The best program under these facts.
    pub fn fit(&self, assumed: Facts, target: Target) -> Result<PhysicalPlan> {
        let mut tuning = self.engine.stress.tuning;
        tuning.frugal |= self.is_frugal();
        tuning.unfused |= Without::from_environment()? == Some(Without::Fusion);
        let range = nvtx_range("optimize");
        let optimized = match Without::from_environment()? {
            _ if self.engine.stress.skip_optimizer => (self.plan.clone(), Report::default()),
            Some(Without::Rules) => optimize_barely(&self.plan, &assumed)?,
            _ => optimize(&self.plan, &assumed)?,
        };
        drop(range);
        let program = Arc::new(lowered(&optimized.0, &assumed, tuning, target)?);
        Ok(PhysicalPlan { program, assumed, stored: None, tuning, optimized: Some(Arc::new(optimized)) })
    }

    /// Chooses a program for the context's device, and loads it there.
    fn compile(&self, context: &ExecutionContext) -> Result<Executable> {
        // Read before the facts, so that a promise withdrawn meanwhile makes this executable stale.
        let versions = self.inputs.values().map(|input| input.table.trust.version()).collect();
        let scanner = self.scanner(context)?;
        let (facts, queue, start) = (self.facts(Some(&scanner))?, context.queue(), Instant::now());
        let programs = match self.precompiled.as_ref().filter(|_| queue.target() == Target::Cuda) {
            Some(Ok(programs)) => programs,
            outdated => {
                outdated
                    .and_then(|it| it.as_ref().err())
                    .map(|cause| self.do_without_stored(cause, context))
                    .transpose()?;
                return Executable::new(self.fit(facts, queue.target())?, vec![], start, self, versions, &scanner);
            }
        };
        let physical = programs.choose(self, facts)?;
        let stored = match physical.in_file()?.load(&physical.program, queue, &self.engine.kernels) {
            Ok(stored) => {
                physical.in_file()?.shortfall().inspect(|why| tracing::warn!("{why}"));
                if stored.iter().any(Option::is_none) {
                    self.can_run_new_kernels(context)?;
                }
                stored
            }
            Err(Error::Unavailable(cause)) => self.do_without_stored(&cause, context).map(|()| vec![])?,
            Err(error) => return Err(error),
        };
        Executable::new(physical, stored, start, self, versions, &scanner)
    }

    /// Warns that the plan file's kernels cannot be used, or fails if nothing can stand in for them.
    fn do_without_stored(&self, cause: &str, context: &ExecutionContext) -> Result<()> {
        let both = |second| Error::Unavailable(format!("{cause}. Its query cannot be compiled again here: {second}"));
        self.can_run_new_kernels(context).map_err(both)?;
        let remedy = if context.load_compiler().is_ok() { "compiled again" } else { "interpreted" };
        tracing::warn!("{cause}. Its query is {remedy}");
        Ok(())
    }

    /// Fails unless the device has a compiler, or can load the interpreter that the query's plan file holds.
    pub fn can_run_new_kernels(&self, context: &ExecutionContext) -> Result<()> {
        let queue = context.queue();
        match self.precompiled_for(queue.target()).map(|file| file.load_interpreter(queue, &self.engine.kernels)) {
            None | Some(Err(Error::Unavailable(_))) => queue.load_compiler(),
            Some(loaded) => loaded.map(|loaded| keep_interpreter(queue.device(), loaded)),
        }
    }

    fn will_interpret(&self) -> Result<bool> {
        Ok(self.precompiled.is_none() && self.engine.tier()? != Tier::Compiled)
    }

    /// Does now what the first query to be interpreted on the device would do.
    pub fn load_interpreter(&self, context: &ExecutionContext) -> Result<()> {
        let is_needed = self.will_interpret()? && context.queue().compiler().is_some();
        if is_needed { load_interpreter(&self.engine, context.queue()).map(drop) } else { Ok(()) }
    }
}
