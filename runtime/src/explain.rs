//! The text of a query at each stage of compilation.

use itertools::Itertools;
use planfuse_compiler::emit;
use planfuse_compiler::kernel::{Kernel, Target};

use crate::isolate::isolate;
use crate::{Query, Result};

/// How far [`Query::explain`] takes a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The plan as the SQL spells it.
    Logical,
    /// The plan after unnesting, rewriting and join ordering.
    Optimized,
    /// The pipelines, each of which becomes one kernel.
    Pipelines,
    /// The kernel IR, as scheduled for a GPU.
    Kernel,
    /// The CUDA C that NVRTC compiles.
    Cuda,
    /// The LLVM IR for this machine's CPU.
    Llvm,
}

impl Query {
    /// Describes the query for people; the text may change between releases. It needs no GPU. Past the logical
    /// stage it gathers facts about the tables, for which a resident table's columns are read.
    pub fn explain(&self, stage: Stage) -> Result<String> {
        let prepared = &self.prepared;
        let kernels = |target, comment: &str, text: &dyn Fn(&Kernel) -> Result<String>| {
            let program = prepared.program(&prepared.facts(None)?, target)?;
            let headed = |label: &str, text| format!("{comment} {}\n{text}", label.escape_debug());
            let texts = program.launches.iter().map(|launch| Ok(headed(&launch.label, text(&launch.kernel)?)));
            texts.process_results(|mut texts| texts.join("\n"))
        };
        isolate(|| match stage {
            Stage::Logical => Ok(prepared.logical.to_string()),
            Stage::Optimized => Ok(prepared.optimized(&prepared.facts(None)?)?.to_string()),
            Stage::Pipelines => {
                prepared.with_pipelines(&prepared.facts(None)?, |known, pipelines| Ok(pipelines.text(known.dag)))
            }
            Stage::Kernel => kernels(Target::Cuda, "//", &|kernel| Ok(kernel.to_string())),
            Stage::Cuda => kernels(Target::Cuda, "//", &|kernel| Ok(emit::cuda::source(kernel))),
            Stage::Llvm => kernels(Target::Cpu, ";", &|kernel| Ok(emit::llvm::text(kernel)?)),
        })
    }
}
