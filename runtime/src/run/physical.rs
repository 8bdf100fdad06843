//! A physical plan: the program that a query runs on one kind of device, freshly lowered or from a plan file.

use std::sync::Arc;

use itertools::Itertools;
use planfuse_compiler::facts::Facts;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::lower::lower;
use planfuse_compiler::node::Plan;
use planfuse_compiler::optimize::Report;
use planfuse_compiler::outline::Outline;
use planfuse_compiler::pipeline::{Known, Tuning, split};
use planfuse_compiler::program::Program;

use super::Executor;
use crate::device::{KernelCache, Loaded, Queue};
use crate::profiling::nvtx_range;
use crate::{Error, Result};

pub(crate) struct PhysicalPlan {
    pub program: Arc<Program>,
    /// The facts that the program relies on. They hold of the tables, but may say less than is known of them.
    pub assumed: Facts,
    /// Where its kernels are, if they are in a plan file.
    pub stored: Option<Box<dyn PrecompiledProgram>>,
    pub tuning: Tuning,
    /// Nothing if the program was stored in a plan file.
    pub optimized: Option<Arc<(Plan, Report)>>,
}

/// The programs that were compiled ahead of time for a query. A plan file provides them.
pub(crate) trait Precompiled: Send + Sync {
    /// The best of them for tables with these facts.
    fn choose(&self, executor: &Executor, facts: Facts) -> Result<PhysicalPlan>;

    fn load_interpreter(&self, queue: &dyn Queue, cache: &KernelCache) -> Result<Vec<Loaded>>;

    fn load_fixed_kernels(&self, sources: &[Kernel], queue: &dyn Queue, cache: &KernelCache) -> Result<Vec<Loaded>>;
}

/// What a plan file holds for the program that was chosen.
pub(crate) trait PrecompiledProgram: Send + Sync {
    /// The kernel of each launch, if the file has it.
    fn load(&self, program: &Program, queue: &dyn Queue, cache: &KernelCache) -> Result<Vec<Option<Loaded>>>;

    /// The rows of all tables, if the sizes of state were guessed from them.
    fn typical_rows(&self) -> Option<u64>;

    fn outline(&self) -> Result<Outline>;

    fn counting(&self) -> Result<Program>;

    /// What to tell the user, if the query will be slower than it was compiled to be.
    fn shortfall(&self) -> Option<String>;

    fn describe(&self) -> String;
}

impl PhysicalPlan {
    pub(super) fn in_file(&self) -> Result<&dyn PrecompiledProgram> {
        self.stored.as_deref().ok_or_else(|| Error::internal("a program has no plan file"))
    }

    /// The same program, but counting the rows of each pipeline.
    pub fn counting(&self) -> Result<Program> {
        let Some((plan, _)) = self.optimized.as_deref() else { return self.in_file()?.counting() };
        lowered(plan, &self.assumed, Tuning { counted: true, ..self.tuning }, self.program.target)
    }

    /// Describes the program for `explain`. `own_rules` are the user's that changed the plan, and how often.
    pub fn outline(&self, own_rules: &[(String, usize)]) -> Result<Outline> {
        let Some((plan, report)) = self.optimized.as_deref() else { return self.in_file()?.outline() };
        let known = Known::new(plan, &self.assumed, self.tuning);
        let mut outline = Outline::new(&known, &split(&known)?, report);
        let own = own_rules.iter().map(|(name, times)| format!("{} ×{times}", name.escape_debug())).join(", ");
        if !own.is_empty() {
            outline.rules.insert_str(0, &format!("your rules: {own}\n"));
        }
        Ok(outline)
    }
}

pub(super) fn lowered(plan: &Plan, facts: &Facts, tuning: Tuning, target: Target) -> Result<Program> {
    let (_range, known) = (nvtx_range("lower"), Known::new(plan, facts, tuning));
    Ok(lower(&known, &split(&known)?, target)?)
}
