//! Bounds the memory of a *conversion*: a query that only filters and computes the rows of files, and writes them.
//!
//! On the CPU a result lies in host memory, so a large one is made and written in parts even if there is no limit.

use std::collections::BTreeMap;

use planfuse_compiler::node::{Op, Value};
use planfuse_compiler::partition::Budget;

use super::task::Job;
use super::{partitioned, run_stages};
use crate::run::Executor;
use crate::sink::Sink;
use crate::{BatchStream, Error, ExecutionContext, Result};

/// The estimated size of one part's rows.
const PART_BYTES: u64 = 1 << 30;
/// What a run may hold, however wrong that estimate is. The encoders' buffers and the process itself come on top.
const MEMORY_BYTES: usize = 5 << 29;
/// No value is estimated to take more.
const MOST_VALUE_BYTES: u64 = 48;

/// Runs a conversion on the CPU within [`MEMORY_BYTES`], and any other query as `run` does.
pub(crate) fn run_bounded(
    executor: &Executor,
    parameters: &BTreeMap<&str, Value>,
    context: &ExecutionContext,
    sink: &mut Sink,
    run: impl Fn(&ExecutionContext, &mut Sink) -> Result<BatchStream>,
) -> Result<BatchStream> {
    if context.memory_bytes().is_some() || !is_conversion(executor) {
        return run(context, sink);
    }
    let bounded = context.clone().with_memory_limit(MEMORY_BYTES);
    let budget = Budget { bytes: PART_BYTES, workers: 1, most_partitions: usize::MAX };
    let values = executor.inputs.values().filter_map(|input| input.table.rows()).sum::<u64>()
        * executor.schema.fields().len() as u64;
    // Trying the query whole would read much of it in vain.
    let is_large = values > PART_BYTES / MOST_VALUE_BYTES
        && matches!(&partitioned(executor, budget)?.stages()?[..], [only] if only.tasks > 1);
    let job = Job::new(&executor.engine, &executor.sql, parameters, &bounded);
    match if is_large { run_stages(executor, &job, budget, 0, Some(sink)) } else { run(&bounded, sink) } {
        Err(Error::OutOfMemory(cause)) => {
            tracing::info!("starting the conversion again, without a bound on its memory: {cause}");
            sink.restart()?;
            run(context, sink)
        }
        outcome => outcome,
    }
}

fn is_conversion(executor: &Executor) -> bool {
    let (dag, mut relation) = (&executor.plan.dag, executor.plan.root);
    while matches!(dag[relation].op, Op::Output { .. } | Op::Filter | Op::Map) {
        relation = dag[relation].children[0];
    }
    let reads_files = executor.inputs.values().all(|input| !input.table.is_resident() && input.table.file(0).is_some());
    reads_files && matches!(dag[relation].op, Op::Scan { .. })
}
