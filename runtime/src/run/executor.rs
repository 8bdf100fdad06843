//! Finds the program that a query runs on a target: by compiling one, or in the plan file that the query came from.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use itertools::Itertools;
use planfuse_compiler::facts::{ColumnFacts, Facts, TableFacts};
use planfuse_compiler::kernel::Target;
use planfuse_compiler::lower::lower;
use planfuse_compiler::node::Plan;
use planfuse_compiler::optimize::{Report, optimize, optimize_barely};
use planfuse_compiler::outline::Outline;
use planfuse_compiler::pipeline::{Known, Tuning, split};
use planfuse_compiler::program::Program;

use crate::ablation::Without;
use crate::device::{FixedKernels, Loaded};
use crate::plan_file::{Build, Shipped};
use crate::profiling::NvtxRange;
use crate::query::Prepared;
use crate::run::Executable;
use crate::scan::Site;
use crate::{Error, ExecutionContext, Result};

pub(crate) struct Choice {
    pub program: Program,
    /// What the program rests on. They hold of the tables, but may say less than is known of them.
    pub assumed: Facts,
    /// Where its kernels are, if they are in a plan file.
    pub shipped: Option<Shipped>,
    pub tuning: Tuning,
    /// Nothing if the program was stored in a plan file.
    pub optimized: Option<Arc<(Plan, Report)>>,
}

impl Prepared {
    /// On a GPU, a query over Parquet needs the kernels of scans.
    pub fn site(&self, context: &ExecutionContext) -> Result<Site> {
        let (queue, session) = (context.queue(), &self.session.0);
        let mut site = Site { context: context.clone(), kernels: None, stress: session.stress };
        if queue.target() != Target::Cuda || !self.inputs.values().any(|input| input.table.is_parquet()) {
            return Ok(site);
        }
        site.kernels = session.scan_kernels.lock().get(&queue.device()).cloned();
        if site.kernels.is_none() {
            let (_range, sources) = (NvtxRange::new("load the kernels of scans"), FixedKernels::sources());
            let loaded = match self
                .build_for(Target::Cuda)
                .map(|build| build.load_scans(&sources, queue, &session.kernels))
            {
                None | Some(Err(Error::Unavailable(_))) => queue.load(&sources.iter().collect_vec(), &session.kernels),
                Some(shipped) => shipped,
            };
            site.kernels = match loaded {
                // The query's own kernels will fail in the same way, and say more.
                Err(Error::Unavailable(_)) => None,
                loaded => Some(Arc::new(FixedKernels::all(loaded?))),
            };
            session.scan_kernels.lock().extend(site.kernels.clone().map(|kernels| (queue.device(), kernels)));
        }
        Ok(site)
    }

    /// With a site, resident columns that have to be read for their facts are also loaded there.
    pub fn facts(&self, site: Option<&Site>) -> Result<Facts> {
        let _range = NvtxRange::new("load tables");
        let blind = self.session.0.stress.without_facts || Without::from_environment()? == Some(Without::Statistics);
        let facts = self.inputs.iter().map(|(&id, input)| match blind {
            true => {
                let columns = input.positions.keys().map(|&field| (field, ColumnFacts::default())).collect();
                Ok((id, TableFacts { columns, ..Default::default() }))
            }
            false => Ok((id, input.facts(site)?)),
        });
        facts.collect()
    }

    /// What the program for a device will assume. Nothing is compiled.
    pub fn assumed_facts(&self, site: &Site) -> Result<Facts> {
        match self.build_for(site.context.queue().target()) {
            Some(_) => Ok(self.choose(Target::Cuda, Some(site))?.assumed),
            None => self.facts(Some(site)),
        }
    }

    /// The compiled part of the query's plan file, if this release can run it on the target.
    fn build_for(&self, target: Target) -> Option<Build<'_>> {
        self.file.as_ref().filter(|_| target == Target::Cuda)?.build(&self.normal)
    }

    pub fn choose(&self, target: Target, site: Option<&Site>) -> Result<Choice> {
        let facts = self.facts(site)?;
        match self.build_for(target) {
            Some(build) => build.choose(self, facts),
            None => self.fit(facts, target),
        }
    }

    /// The best program under these facts.
    pub fn fit(&self, assumed: Facts, target: Target) -> Result<Choice> {
        let mut tuning = self.session.0.stress.tuning;
        tuning.frugal |= self.frugal.load(Ordering::Relaxed);
        tuning.unfused |= Without::from_environment()? == Some(Without::Fusion);
        let range = NvtxRange::new("optimize");
        let optimized = match Without::from_environment()? {
            _ if self.session.0.stress.skip_optimizer => (self.normal.clone(), Report::default()),
            Some(Without::Rules) => optimize_barely(&self.normal, &assumed)?,
            _ => optimize(&self.normal, &assumed)?,
        };
        drop(range);
        let program = lowered(&optimized.0, &assumed, tuning, target)?;
        Ok(Choice { program, assumed, shipped: None, tuning, optimized: Some(Arc::new(optimized)) })
    }

    pub fn outline(&self, choice: &Choice) -> Result<Outline> {
        let Some((plan, report)) = choice.optimized.as_deref() else { return stored(choice, Shipped::outline) };
        let known = Known::new(plan, &choice.assumed, choice.tuning);
        let mut outline = Outline::new(&known, &split(&known)?, report);
        let own =
            self.source.own_rules.iter().map(|(name, times)| format!("{} ×{times}", name.escape_debug())).join(", ");
        if !own.is_empty() {
            outline.rules.insert_str(0, &format!("your rules: {own}\n"));
        }
        Ok(outline)
    }

    /// Chooses a program for the context's device, and loads it there.
    pub fn compile(&self, context: &ExecutionContext) -> Result<Executable> {
        // Read before the facts, so that a promise withdrawn meanwhile makes this executable stale.
        let versions = self.inputs.values().map(|input| input.table.version()).collect();
        let site = self.site(context)?;
        let (facts, queue, start) = (self.facts(Some(&site))?, context.queue(), Instant::now());
        let unusable = match (&self.file, self.build_for(queue.target())) {
            (_, Some(build)) => {
                let choice = build.choose(self, facts.clone())?;
                match build.load(&choice, queue, &self.session.0.kernels) {
                    Ok(kernels) => {
                        choice.shipped.iter().filter_map(Shipped::shortfall).for_each(|why| tracing::warn!("{why}"));
                        return Executable::new(choice, kernels, start.elapsed(), self, versions, &site);
                    }
                    Err(Error::Unavailable(cause)) => Some(cause),
                    Err(error) => return Err(error),
                }
            }
            (Some(file), None) if queue.target() == Target::Cuda => Some(file.why_outdated()),
            _ => None,
        };
        if let Some(cause) = unusable {
            let both =
                |second| Error::Unavailable(format!("{cause}. Its query cannot be compiled again here: {second}"));
            queue.load_compiler().map_err(both)?;
            tracing::warn!("{cause}. Its query is compiled again");
        }
        let choice = self.fit(facts, queue.target())?;
        let kernels = self.compile_kernels(&choice.program, context)?;
        Executable::new(choice, kernels, start.elapsed(), self, versions, &site)
    }

    pub fn compile_kernels(&self, program: &Program, context: &ExecutionContext) -> Result<Vec<Loaded>> {
        let _range = NvtxRange::new("compile kernels");
        context
            .queue()
            .load(&program.launches.iter().map(|launch| &launch.kernel).collect_vec(), &self.session.0.kernels)
    }
}

impl Choice {
    /// The chosen program, but counting the rows of each pipeline.
    pub fn counting(&self) -> Result<Program> {
        let Some((plan, _)) = self.optimized.as_deref() else { return stored(self, Shipped::counting) };
        lowered(plan, &self.assumed, Tuning { counted: true, ..self.tuning }, self.program.target)
    }
}

fn lowered(plan: &Plan, facts: &Facts, tuning: Tuning, target: Target) -> Result<Program> {
    let (_range, known) = (NvtxRange::new("lower"), Known::new(plan, facts, tuning));
    Ok(lower(&known, &split(&known)?, target)?)
}

/// A part that a plan file holds beside the chosen program.
fn stored<T>(choice: &Choice, part: impl FnOnce(&Shipped) -> Option<Result<T>>) -> Result<T> {
    choice.shipped.as_ref().and_then(part).unwrap_or_else(|| Err(Error::Internal("a program has no plan".into())))
}
