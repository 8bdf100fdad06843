//! Bounds the memory of a *conversion*: a query that only filters and computes the rows of one table of files.
//!
//! On the CPU a result lies in host memory, so a large one is made and written in parts even if there is no limit. A
//! part is the same query over some of the table's pieces, as if they were all of it. That is quicker than a task,
//! whose rows keep their numbers in the whole table and so have to be sorted.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use planfuse_compiler::node::{Op, Plan, Value};

use crate::run::{DeviceResult, Executable, Executor};
use crate::sink::Sink;
use crate::table::{Input, starts};
use crate::{Error, ExecutionContext, Metrics, Result};

/// The estimated size of one part's rows. They are held twice, before and after they are put in order.
const PART_BYTES: u64 = 768 << 20;
/// What a part may hold, however wrong that estimate is. The encoders' buffers and the process itself come on top.
const MEMORY_BYTES: usize = 5 << 29;
/// The estimated size of a string.
const STRING_BYTES: usize = 40;
/// After a part that did not fit, the others have so many times fewer rows.
const SHRINKING: u64 = 4;

/// Runs a conversion on the CPU and writes its rows. `whole` runs it in one part. Nothing for any other query.
pub(crate) fn convert(
    executor: &Executor,
    parameters: &BTreeMap<&str, Value>,
    context: &ExecutionContext,
    sink: &mut Sink,
    whole: impl Fn(&ExecutionContext) -> Result<DeviceResult>,
) -> Result<Option<Metrics>> {
    let (Ok(input), stress) = (executor.inputs.values().exactly_one(), executor.engine.stress) else { return Ok(None) };
    let reads_files = !input.table.is_resident() && input.table.file(0).is_some();
    if context.memory_bytes().is_some() || stress.partitions.is_some() || !reads_files || !is_row_by_row(&executor.plan)
    {
        return Ok(None);
    }
    let widths = executor.schema.fields().iter().map(|it| it.data_type().primitive_width().unwrap_or(STRING_BYTES));
    let mut most_rows =
        stress.chunk_rows.map_or(PART_BYTES / widths.sum::<usize>().max(1) as u64, |rows| 2 * rows as u64);
    let (bounded, all) = (context.clone().with_memory_limit(MEMORY_BYTES), input.table.rows().unwrap_or(0));
    let ends = starts(input.table.pieces().iter().copied()).chain([all]).collect_vec();
    let (mut metrics, mut start) = (Metrics::default(), 0);
    loop {
        let next = ends.partition_point(|&end| end <= start).min(ends.len() - 1);
        let last = (ends.partition_point(|&end| end <= start + most_rows) - 1).max(next);
        let rows = start..ends[last];
        // A piece cannot be divided, so one alone gets whatever it needs.
        let own = if ends[last] == ends[next] { context } else { &bounded };
        let run = |executor: &Executor, it: &Executable| it.run(executor, parameters, own, None);
        let is_whole = rows == (0..all);
        match if is_whole { whole(own) } else { part(executor, input, &rows).with_executable(own, &run) } {
            Err(Error::OutOfMemory(cause)) if ends[last] > ends[next] => {
                tracing::info!("converting fewer than {} rows at a time: {cause}", rows.end - rows.start);
                most_rows = (rows.end - rows.start) / SHRINKING;
            }
            Err(error) => return Err(error),
            Ok(result) => {
                sink.write(&result)?;
                if is_whole {
                    return Ok(Some(result.metrics()));
                }
                metrics.add_task(Metrics { tasks: 1, ..result.metrics() });
                start = rows.end;
                if start == all {
                    return Ok(Some(metrics));
                }
            }
        }
    }
}

fn part(executor: &Executor, input: &Input, rows: &Range<u64>) -> Executor {
    let own = executor.inputs.keys().map(|&id| (id, Input { rows: Some(rows.clone()), ..input.clone() }));
    let mut part = executor.over(own.collect());
    part.table_rows = Some(rows.clone());
    part
}

/// Whether each row of the result depends only on the values of one row of a scan, and not on that row's number.
fn is_row_by_row(Plan { dag, root }: &Plan) -> bool {
    let Op::Output { columns, order } = &dag[*root].op else { return false };
    let mut relation = dag[*root].children[0];
    while matches!(dag[relation].op, Op::Filter | Op::Map) {
        relation = dag[relation].children[0];
    }
    let Op::Scan { ordinal, .. } = &dag[relation].op else { return false };
    let mut used =
        dag.pre_order(*root).filter_map(|node| dag[node].op.column()).chain(columns.iter().map(|it| it.column));
    (order.is_none() || order == ordinal) && used.all(|column| Some(column) != *ordinal)
}
