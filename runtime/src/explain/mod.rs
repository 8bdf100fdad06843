//! Shows what the compiler made of a query, and how it then ran: as text, a graph or a page.

mod analyze;
mod graph;
mod markup;
mod page;
mod scans;
mod text;

use std::sync::Arc;

use itertools::Itertools;
use planfuse_compiler::emit;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::outline::Outline;
use planfuse_compiler::program::{Launch, Program};

use self::analyze::Measured;
use crate::isolate::{guard, isolate};
use crate::run::{Executor, PhysicalPlan};
use crate::tasks::{budget, partitioned};
use crate::{Error, PlanFile, Query, Result};

/// How far [`Query::explain`] takes a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The plan as the SQL spells it.
    Logical,
    /// The rewrite rules that fired in each round of saturation, and why the round stopped.
    Rules,
    /// The plan after unnesting, rewriting and join ordering.
    Optimized,
    /// The pipelines, each of which becomes one kernel, and the nodes of their scans of files.
    Pipelines,
    /// The kernel IR, as scheduled for a GPU.
    Kernel,
    /// The CUDA C that NVRTC compiles.
    Cuda,
    /// The LLVM IR for this machine's CPU.
    Llvm,
}

/// A query's plan, pipelines and kernels, with the figures of a run if it is from [`Query::analyze`].
///
/// `Display` gives it as text. Every form is for people, and may change between releases.
pub struct Explanation {
    sql: String,
    outline: Outline,
    program: Arc<Program>,
    /// Which program of a plan file this is.
    stored: Option<String>,
    /// Describes the query's scans of files. It is empty if there are none.
    scans: String,
    measured: Option<Measured>,
}

impl Query {
    /// Describes the query for people; the text may change between releases. It needs no GPU. Past the logical
    /// stage it gathers facts about the tables, for which a resident table's columns are read.
    pub fn explain(&self, stage: Stage) -> Result<String> {
        isolate(|| match stage {
            Stage::Logical => Ok(self.current(None)?.source.plan.to_string()),
            Stage::Llvm => self.explained_for(Target::Cpu)?.stage(stage),
            _ => self.explanation()?.stage(stage),
        })
    }

    /// Describes for people how the query is split when it does not fit a device with so much memory, or when so many
    /// workers share it. It needs no GPU, and the text may change between releases.
    pub fn explain_partitions(&self, memory_limit: usize, workers: usize) -> Result<String> {
        let budget =
            budget(memory_limit as u64, workers, 0).ok_or_else(|| Error::Internal("there is no first try".into()))?;
        isolate(|| Ok(partitioned(self.current(None)?.executor(), budget)?.to_string()))
    }

    /// All that [`Self::explain`] tells of the query on a GPU, to be drawn.
    pub fn explanation(&self) -> Result<Explanation> {
        isolate(|| self.explained_for(Target::Cuda))
    }

    fn explained_for(&self, target: Target) -> Result<Explanation> {
        let query = self.current(None)?;
        Explanation::new(&query, query.executor(), &query.executor().choose(target, None)?)
    }
}

impl PlanFile {
    /// As [`Query::explain`], of the file's first program. It needs no tables, and so has no [`Stage::Llvm`].
    pub fn explain(&self, stage: Stage) -> Result<String> {
        guard(|| match stage {
            Stage::Logical => Ok(self.source().plan.to_string()),
            Stage::Llvm => Err(Error::Plan("a plan file holds no LLVM IR; give its tables to see that".into())),
            _ => self.explanation()?.stage(stage),
        })
    }

    /// As [`Query::explanation`], of the file's first program.
    pub fn explanation(&self) -> Result<Explanation> {
        let (program, outline, described) = guard(|| self.first_program())?;
        Ok(Explanation {
            sql: self.sql().into(),
            outline,
            program: program.into(),
            stored: Some(described),
            scans: String::new(),
            measured: None,
        })
    }
}

impl Explanation {
    fn new(query: &Query, executor: &Executor, physical: &PhysicalPlan) -> Result<Self> {
        let (outline, stored) =
            (physical.outline(&query.source.own_rules)?, physical.stored.as_ref().map(|it| it.describe()));
        let scans = scans::describe(executor, physical, &Default::default(), None, &Default::default());
        Ok(Self {
            sql: query.source.sql.clone(),
            outline,
            program: physical.program.clone(),
            stored,
            scans,
            measured: None,
        })
    }

    /// One page that needs no other file and runs no script: the plan, each kernel's source and any timeline.
    pub fn to_html(&self) -> Result<String> {
        guard(|| page::write(self))
    }

    /// The plan, coloured by pipeline.
    pub fn to_svg(&self) -> String {
        graph::svg(self, false)
    }

    /// The plan, coloured by pipeline, for Graphviz.
    pub fn to_dot(&self) -> String {
        graph::dot(self)
    }

    fn stage(&self, stage: Stage) -> Result<String> {
        let kernels = |comment: &str, text: &dyn Fn(&Kernel) -> Result<String>| {
            let headed =
                |launch: &Launch| Ok(format!("{comment} {}\n{}", launch.label.escape_debug(), text(&launch.kernel)?));
            self.program.launches.iter().map(headed).process_results(|mut texts| texts.join("\n"))
        };
        match stage {
            Stage::Logical | Stage::Optimized => Ok(self.outline.plan.clone()),
            Stage::Rules => Ok(self.outline.rules.clone()),
            Stage::Pipelines => Ok(self.outline.pipelines_text() + &self.scans),
            Stage::Kernel => kernels("//", &|kernel| Ok(kernel.to_string())),
            Stage::Cuda => kernels("//", &|kernel| self.source(kernel)),
            Stage::Llvm => kernels(";", &|kernel| self.source(kernel)),
        }
    }

    /// What the target's compiler is given.
    fn source(&self, kernel: &Kernel) -> Result<String> {
        match self.program.target {
            Target::Cuda => Ok(emit::cuda::source(kernel)),
            #[cfg(feature = "cpu")]
            Target::Cpu => Ok(emit::llvm::text(kernel)?),
            #[cfg(not(feature = "cpu"))]
            Target::Cpu => Err(Error::without_llvm()),
        }
    }
}

impl std::fmt::Debug for Explanation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Explanation").field("sql", &self.sql).finish_non_exhaustive()
    }
}
