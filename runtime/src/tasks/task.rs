//! Runs one task as a query of its own, and in parts if it does not fit.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::node::{Plan, TableId, Value};
use planfuse_compiler::partition::{Stage, Takes};

use crate::run::{DeviceResult, Engine, Executable, Executor, schema_of};
use crate::table::{Input, Snapshot, starts};
use crate::{Error, ExecutionContext, Metrics, Result};

/// A task that does not fit is divided into `PARTS`, at most `MOST_DIVISIONS` times over. One with only `FEWEST_ROWS`
/// is not divided, since their number cannot be the cause.
const PARTS: u64 = 4;
const MOST_DIVISIONS: u32 = 6;
const FEWEST_ROWS: u64 = 16;
/// Down to this depth, a stage learns from a task that does not fit. Below it, a few odd rows are the likelier cause.
const LEARNING_DIVISIONS: u32 = 2;

/// The most rows in a block, which is small so that a later task can load it under a small memory limit.
const BLOCK_ROWS: usize = 1 << 16;

/// What the tasks of a run have in common.
pub(crate) struct Job<'a> {
    pub engine: &'a Arc<Engine>,
    /// The query's text, into which failures point.
    pub sql: &'a str,
    pub parameters: &'a BTreeMap<&'a str, Value>,
    pub context: &'a ExecutionContext,
    /// A task of this stage with about this many rows did not fit, so later ones are divided without being tried.
    too_many_rows: Cell<u64>,
}

/// What a task reads for one of its stage's inputs.
#[derive(Clone)]
pub(crate) struct TaskInput {
    pub input: Input,
    /// Whether the input is a whole table of the query, of which the task reads only its share.
    pub is_shared: bool,
    /// The number of rows in the partitions before the task's own.
    pub rows_before: u64,
}

/// Receives a task's output: a batch, and its slices with the partition of each.
pub(crate) type Sink<'a> = dyn FnMut(&RecordBatch, Vec<(usize, RecordBatch)>) -> Result<()> + 'a;

/// Receives a task's output while it is on the device.
type Parts<'a> = dyn FnMut(DeviceResult) -> Result<()> + 'a;

/// The schema of a stage's output, without a shuffle's column of partition numbers.
pub(crate) fn output_schema(stage: &Stage) -> SchemaRef {
    let outputs = stage.plan.outputs();
    schema_of(&outputs[..outputs.len() - usize::from(stage.fan_out.is_some())])
}

/// The tasks of an earlier stage whose output a task reads.
pub(crate) fn producers(takes: Takes, task: usize, tasks: usize, earlier_tasks: usize) -> Range<usize> {
    if takes == Takes::Share {
        earlier_tasks * task / tasks..earlier_tasks * (task + 1) / tasks
    } else {
        0..earlier_tasks
    }
}

impl TaskInput {
    /// An input that an earlier stage has made. Its columns are found by name.
    pub fn exchanged(plan: &Plan, id: TableId, table: Arc<Snapshot>, rows_before: u64) -> Self {
        let (wanted, schema) = (&plan.dag[id], table.schema());
        let positions =
            wanted.fields.iter().enumerate().filter_map(|(at, it)| Some((at, schema.index_of(&it.name).ok()?)));
        let input = Input { name: wanted.name.clone(), positions: positions.collect(), table, rows: None };
        Self { input, is_shared: false, rows_before }
    }
}

/// One of `parts` equal parts of the rows. If there are enough pieces it ends where one does, since each is read whole.
fn part(table: &Snapshot, rows: &Range<u64>, number: u64, parts: u64) -> Range<u64> {
    let starts = starts(table.pieces().iter().copied());
    let starts = starts.filter(|start| rows.contains(start)).chain([rows.end]).collect_vec();
    let bound = |number: u64| {
        let exact = rows.start + (u128::from(rows.end - rows.start) * u128::from(number) / u128::from(parts)) as u64;
        let nearest = starts.iter().copied().min_by_key(|start| start.abs_diff(exact));
        nearest.filter(|_| number > 0 && starts.len() as u64 > parts).unwrap_or(exact)
    };
    bound(number)..bound(number + 1)
}

impl<'a> Job<'a> {
    pub fn new(
        engine: &'a Arc<Engine>,
        sql: &'a str,
        parameters: &'a BTreeMap<&'a str, Value>,
        context: &'a ExecutionContext,
    ) -> Self {
        Self { engine, sql, parameters, context, too_many_rows: Cell::new(u64::MAX) }
    }

    /// Runs a task, and brings its output to the host.
    pub fn run(&self, stage: &Stage, task: usize, given: &[TaskInput], sink: &mut Sink) -> Result<Metrics> {
        self.run_on_device(stage, task, given, &mut |mut result| {
            result.try_for_each(|batch| {
                let (batch, parts) = partitions(batch?, stage.fan_out.is_some())?;
                sink(&batch, parts)
            })
        })
    }

    /// Runs a task, and hands over the result of each part that it ran in.
    pub fn run_on_device(&self, stage: &Stage, task: usize, given: &[TaskInput], sink: &mut Parts) -> Result<Metrics> {
        if task == 0 {
            self.too_many_rows.set(u64::MAX);
        }
        let share = |given: &TaskInput| {
            let all = 0..given.input.table.rows().unwrap_or(0);
            if given.is_shared { part(&given.input.table, &all, task as u64, stage.tasks as u64) } else { all }
        };
        self.run_in_parts(stage, given, &given.iter().map(share).collect_vec(), 0, sink)
    }

    fn run_in_parts(
        &self,
        stage: &Stage,
        given: &[TaskInput],
        rows: &[Range<u64>],
        depth: u32,
        sink: &mut Parts,
    ) -> Result<Metrics> {
        let divides = |at: &usize| stage.inputs[*at].divides;
        let divisible: u64 = (0..rows.len()).filter(divides).map(|at| rows[at].end - rows[at].start).sum();
        // The rows of a join say little of what it needs.
        let learns = depth < LEARNING_DIVISIONS && divisible > FEWEST_ROWS && stage.inputs.len() == 1;
        let outcome = match learns && divisible >= self.too_many_rows.get() {
            true => Err(Error::OutOfMemory("an earlier one of that size did not fit".into())),
            false => self.run_whole(stage, given, rows).inspect_err(|_| {
                self.too_many_rows.update(|known| if learns { divisible - divisible / 16 } else { known });
            }),
        };
        let result = match outcome {
            Err(Error::OutOfMemory(cause)) if depth < MOST_DIVISIONS && divisible > FEWEST_ROWS => {
                tracing::info!("dividing a task of {divisible} rows: {cause}");
                let mut metrics = Metrics::default();
                for number in 0..PARTS {
                    let own = |at| match divides(&at) {
                        true => part(&given[at].input.table, &rows[at], number, PARTS),
                        false => rows[at].clone(),
                    };
                    let own = (0..rows.len()).map(own).collect_vec();
                    metrics.add_task(self.run_in_parts(stage, given, &own, depth + 1, sink)?);
                }
                return Ok(metrics);
            }
            result => result?,
        };
        let metrics = Metrics { tasks: 1, ..result.metrics() };
        sink(result).map(|()| metrics)
    }

    fn run_whole(&self, stage: &Stage, given: &[TaskInput], rows: &[Range<u64>]) -> Result<DeviceResult> {
        let wanted_rows = |(given, rows): (&TaskInput, &Range<u64>)| {
            let is_all = rows.end - rows.start == given.input.table.rows().unwrap_or(0);
            ((!is_all).then(|| rows.clone()), given.rows_before)
        };
        let wanted_rows = given.iter().zip(rows).map(wanted_rows).collect_vec();
        let plan = stage.plan_of_task(&wanted_rows);
        let scanned = plan.scanned_fields();
        let inputs = stage.inputs.iter().zip(given).zip(wanted_rows).map(|((own, given), (rows, _))| {
            let mut input = Input { rows, ..given.input.clone() };
            input.positions.retain(|field, _| scanned[&own.table].contains(field));
            (own.table, input)
        });
        let (schema, inputs) = (schema_of(plan.outputs()), inputs.collect());
        let run = |executor: &Executor, it: &Executable| it.run(executor, self.parameters, self.context, None);
        Executor::new(self.engine.clone(), self.sql, plan, schema, inputs).with_executable(self.context, &run)
    }
}

/// Slices a task's output into blocks. A shuffle's last column is each row's partition, by which the rows are sorted.
fn partitions(mut batch: RecordBatch, is_shuffle: bool) -> Result<(RecordBatch, Vec<(usize, RecordBatch)>)> {
    let mut runs = vec![(0, batch.num_rows())];
    if is_shuffle {
        let numbers = batch.remove_column(batch.num_columns() - 1);
        let missing = || Error::internal("a shuffle has no partitions");
        let numbers = numbers.as_primitive_opt::<Int64Type>().ok_or_else(missing)?;
        runs = numbers.values().chunk_by(i64::eq).map(|run| (run[0] as usize, run.len())).collect();
    }
    let (mut parts, mut start) = (vec![], 0);
    for (partition, rows) in runs {
        let block = |first: usize| (partition, batch.slice(start + first, BLOCK_ROWS.min(rows - first)));
        parts.extend((0..rows).step_by(BLOCK_ROWS).map(block));
        start += rows;
    }
    Ok((batch, parts))
}
