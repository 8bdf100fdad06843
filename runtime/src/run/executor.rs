//! Plans, compiles and runs one query over fixed snapshots of its tables.

use std::mem;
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
use planfuse_compiler::program::Program;
use rustc_hash::FxHashMap;

use super::Executable;
use super::physical::{PhysicalPlan, Precompiled, lowered};
use crate::ablation::Without;
use crate::device::cuda::Cuda;
use crate::device::{DeviceId, FixedKernels, KernelCache, Loaded};
use crate::profiling::nvtx_range;
use crate::scan::Scanner;
use crate::stress::Stress;
use crate::table::Inputs;
use crate::table::column_cache::ColumnCache;
use crate::{Error, ExecutionContext, Result};

/// What the queries of a session share when they run.
pub(crate) struct Engine {
    pub kernels: Arc<KernelCache>,
    pub fixed_kernels: Mutex<FxHashMap<DeviceId, Arc<FixedKernels>>>,
    pub column_cache: ColumnCache,
    pub stress: Stress,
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
        let (precompiled, executables, frugal) = Default::default();
        Self { engine, sql: sql.into(), plan, schema, inputs, precompiled, executables, frugal }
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

    /// Loads the fixed kernels too, if the context's device can decode one of the query's tables.
    pub fn scanner(&self, context: &ExecutionContext) -> Result<Scanner> {
        let (queue, engine) = (context.queue(), &self.engine);
        let mut scanner = Scanner { context: context.clone(), kernels: None, stress: engine.stress };
        if queue.target() != Target::Cuda || !self.inputs.values().any(|input| input.table.device_decoder().is_some()) {
            return Ok(scanner);
        }
        scanner.kernels = engine.fixed_kernels.lock().get(&queue.device()).cloned();
        if scanner.kernels.is_none() {
            let (_range, sources) = (nvtx_range("load the kernels of scans"), FixedKernels::sources());
            let loaded = match self
                .precompiled_for(Target::Cuda)
                .map(|programs| programs.load_fixed_kernels(&sources, queue, &engine.kernels))
            {
                None | Some(Err(Error::Unavailable(_))) => queue.load(&sources.iter().collect_vec(), &engine.kernels),
                Some(stored) => stored,
            };
            scanner.kernels = match loaded {
                // The query's own kernels will fail in the same way, and say more.
                Err(Error::Unavailable(_)) => None,
                loaded => Some(Arc::new(FixedKernels::all(loaded?))),
            };
            engine.fixed_kernels.lock().extend(scanner.kernels.clone().map(|kernels| (queue.device(), kernels)));
        }
        Ok(scanner)
    }

    /// With a scanner, resident columns that have to be read for their facts are also loaded there.
    pub fn facts(&self, scanner: Option<&Scanner>) -> Result<Facts> {
        let _range = nvtx_range("load tables");
        let blind = self.engine.stress.without_facts || Without::from_environment()? == Some(Without::Statistics);
        let facts = self.inputs.iter().map(|(&id, input)| match blind {
            true => {
                let columns = input.positions.keys().map(|&field| (field, ColumnFacts::default())).collect();
                Ok((id, TableFacts { columns, ..Default::default() }))
            }
            false => Ok((id, input.facts(scanner.map(|it| it as _))?)),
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
        let program = lowered(&optimized.0, &assumed, tuning, target)?;
        Ok(PhysicalPlan { program, assumed, stored: None, tuning, optimized: Some(Arc::new(optimized)) })
    }

    /// Chooses a program for the context's device, and loads it there.
    fn compile(&self, context: &ExecutionContext) -> Result<Executable> {
        // Read before the facts, so that a promise withdrawn meanwhile makes this executable stale.
        let versions = self.inputs.values().map(|input| input.table.trust.version()).collect();
        let scanner = self.scanner(context)?;
        let (facts, queue, start) = (self.facts(Some(&scanner))?, context.queue(), Instant::now());
        let unusable = match self.precompiled.as_ref().filter(|_| queue.target() == Target::Cuda) {
            Some(Ok(programs)) => {
                let physical = programs.choose(self, facts.clone())?;
                match physical.in_file()?.load(&physical.program, queue, &self.engine.kernels) {
                    Ok(kernels) => {
                        physical.in_file()?.shortfall().inspect(|why| tracing::warn!("{why}"));
                        return Executable::new(physical, kernels, start.elapsed(), self, versions, &scanner);
                    }
                    Err(Error::Unavailable(cause)) => Some(cause),
                    Err(error) => return Err(error),
                }
            }
            Some(Err(outdated)) => Some(outdated.clone()),
            None => None,
        };
        if let Some(cause) = unusable {
            let both =
                |second| Error::Unavailable(format!("{cause}. Its query cannot be compiled again here: {second}"));
            queue.load_compiler().map_err(both)?;
            tracing::warn!("{cause}. Its query is compiled again");
        }
        let physical = self.fit(facts, queue.target())?;
        let kernels = self.compile_kernels(&physical.program, context)?;
        Executable::new(physical, kernels, start.elapsed(), self, versions, &scanner)
    }

    pub fn compile_kernels(&self, program: &Program, context: &ExecutionContext) -> Result<Vec<Loaded>> {
        let _range = nvtx_range("compile kernels");
        context.queue().load(&program.launches.iter().map(|launch| &launch.kernel).collect_vec(), &self.engine.kernels)
    }
}
