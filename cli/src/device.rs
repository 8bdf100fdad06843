//! Turns `--device`, `--memory-limit` and `--param` into a context and a bound query.

use std::str::FromStr;

use itertools::Itertools;
use planfuse::{ExecutionContext, Query};

use crate::arguments::Execution;
use crate::failure::{Failure, Result};
use crate::messages;
use crate::sql::Sql;

#[derive(Clone, Copy)]
pub enum Device {
    Auto,
    Cpu,
    Cuda(usize),
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            // An empty PLANFUSE_DEVICE counts as unset.
            "auto" | "" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => {
                let ordinal = text.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok());
                ordinal.map(Self::Cuda).ok_or("--device and PLANFUSE_DEVICE take auto, cpu, cuda or cuda:N")
            }
        }
    }
}

fn cpu() -> Result<ExecutionContext> {
    #[cfg(feature = "cpu")]
    return Ok(ExecutionContext::cpu());
    #[cfg(not(feature = "cpu"))]
    Err(Failure::failed("this build of plan-compile cannot run on the CPU")
        .with_help("build it with the feature `cpu`"))
}

/// A GPU counts as usable only if it can compile those of these queries that are not plan files.
fn gpu(ordinal: usize, queries: &[Sql]) -> planfuse::Result<ExecutionContext> {
    let context = ExecutionContext::cuda(ordinal)?;
    if queries.iter().any(|sql| sql.plan.is_none()) {
        context.load_compiler()?;
    }
    Ok(context)
}

impl Execution {
    /// Does the slow part of [`Self::context`], which will report any failure.
    pub fn start_gpu(&self, queries: &[Sql]) {
        match self.device {
            Device::Cpu => {}
            Device::Cuda(ordinal) => _ = gpu(ordinal, queries),
            Device::Auto => _ = gpu(0, queries),
        }
    }

    pub fn context(&self, queries: &[Sql]) -> Result<ExecutionContext> {
        let refuse = |ordinal: usize, cause: planfuse::Error| {
            let other = if cfg!(feature = "cpu") { ", and --device cpu needs no GPU" } else { "" };
            Failure::failed(format!("cannot use cuda:{ordinal}: {cause}"))
                .with_help(format!("`plan-compile doctor` tells more{other}"))
        };
        let context = match self.device {
            Device::Cpu => cpu()?,
            Device::Cuda(ordinal) => gpu(ordinal, queries).map_err(|cause| refuse(ordinal, cause))?,
            Device::Auto => gpu(0, queries).or_else(|cause| {
                let context = cpu().map_err(|_| refuse(0, cause.clone()))?;
                messages::line("note", &format!("using the CPU: {cause}"));
                Ok::<_, Failure>(context)
            })?,
        };
        if let Some(folder) = self.spill_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Failure::usage(format!("--spill-dir {} is not a folder", folder.display())));
        }
        let context = self.spill_dir.iter().fold(context, ExecutionContext::with_spill_dir);
        Ok(self.memory_limit.into_iter().fold(context, ExecutionContext::with_memory_limit))
    }

    /// Gives each query the parameters that it has. One that no query has is a mistake.
    pub fn bind(&self, queries: &mut [Query]) -> Result<()> {
        if let Some(name) = self.parameters.iter().map(|(name, _)| name).duplicates().next() {
            return Err(Failure::usage(format!("--param gives ${name} more than once")));
        }
        let has = |query: &Query, name: &str| query.parameters().iter().any(|(known, _)| known == name);
        let wanted = queries.iter().flat_map(Query::parameters).unique_by(|(name, _)| name.clone()).collect_vec();
        for (name, value) in &self.parameters {
            if !queries.iter().any(|query| has(query, name)) {
                let known = wanted.iter().map(|(name, _)| format!("${name}")).join(", ");
                let help = if known.is_empty() { "it has none".into() } else { format!("it has {known}") };
                return Err(Failure::failed(format!("the query has no parameter ${name}")).with_help(help));
            }
            for query in queries.iter_mut().filter(|query| has(query, name)) {
                *query = query.bind(name, value.as_str());
            }
        }
        match wanted.iter().find(|(name, _)| self.parameters.iter().all(|(given, _)| given != name)) {
            Some((name, _)) => Err(Failure::failed(format!("parameter ${name} has no value"))
                .with_help(format!("give it one with --param {name}=VALUE"))),
            None => Ok(()),
        }
    }
}
