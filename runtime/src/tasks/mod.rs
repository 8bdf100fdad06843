//! Runs a query that does not fit its device, as the tasks of a partition-aware plan, one after another.
//!
//! A task that does not fit is divided if its stage allows that. Otherwise the run starts again with smaller partitions.

pub mod conversion;
mod exchanged;
mod store;
pub mod task;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use itertools::Itertools;
use planfuse_compiler::node::Value;
use planfuse_compiler::partition::{Budget, Origin, Partitioned, Stage, StageInput, Takes, partition};

pub(crate) use self::store::Block;
use self::store::{HostBudget, Writer};
use self::task::{Job, TaskInput, output_schema, producers};
use crate::profiling::nvtx_range;
use crate::run::{DeviceResult, Executor};
use crate::sink::Sink;
use crate::table::{Input, Residence, Snapshot};
use crate::{BatchStream, Error, ExecutionContext, Metrics, Result};

/// For each attempt: by how much the memory is divided to get one relation's budget, and the most partitions. A task
/// holds several relations, with hash tables and sorts over them. Later attempts trust the estimates ever less.
const ATTEMPTS: [(u64, usize); 4] = [(8, 1024), (64, 1024), (2048, 256), (u64::MAX, 256)];

/// The memory that the CPU is assumed to have, once an allocation has failed there without a limit.
const HOST_BYTES: u64 = 4 << 30;

/// The most bytes of a task's input that are measured, unless the host's own memory has a lower limit.
const MOST_MEASURED_BYTES: u64 = 1 << 30;

/// The most of a result that waits in host memory to be written to a pipe. The rest waits on disk.
const MOST_WAITING_BYTES: u64 = 1 << 30;

/// A stage's rows: for each of its tasks, the blocks of each partition.
type StageOutput = Vec<Vec<Vec<Block>>>;

/// The budget for an attempt, or `None` after the last.
pub(crate) fn budget(memory: u64, workers: usize, attempt: usize) -> Option<Budget> {
    let &(share, most_partitions) = ATTEMPTS.get(attempt)?;
    Some(Budget { bytes: memory / share, workers: workers.max(1), most_partitions })
}

pub(crate) fn partitioned(executor: &Executor, budget: Budget) -> Result<Partitioned> {
    let facts = |(&id, input): (_, &Input)| Ok::<_, Error>((id, streamed(input).facts(None)?));
    Ok(partition(&executor.plan, &executor.inputs.iter().map(facts).try_collect()?, budget)?)
}

/// What one query has learnt about whether it has to be partitioned, and how finely.
#[derive(Default)]
pub(crate) struct Partitioning {
    /// The largest memory limit under which it has turned out not to run whole.
    too_large_for: AtomicU64,
    /// The entry of [`ATTEMPTS`] that last worked.
    attempt: AtomicUsize,
}

impl Partitioning {
    /// Runs the query by `whole`, or as tasks if that lacks memory now or has lacked it under such a limit before.
    ///
    /// If a `sink` is given that can start again, the last tasks write their rows there, and the result has none.
    pub fn run(
        &self,
        executor: &Executor,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
        whole: impl FnOnce() -> Result<DeviceResult>,
        mut sink: Option<&mut Sink>,
    ) -> Result<BatchStream> {
        let job = Job::new(&executor.engine, &executor.sql, parameters, context);
        if let Some(budget) = executor.engine.stress.partitions {
            return run_stages(executor, &job, budget, 0, sink);
        }
        let limit = context.memory_limit().map(|bytes| bytes as u64);
        if limit.is_none_or(|limit| limit > self.too_large_for.load(Relaxed)) {
            let cause = match whole() {
                Err(Error::OutOfMemory(cause)) => cause,
                outcome => return outcome.map(BatchStream::from),
            };
            if let Err(missing) = executor.can_run_new_kernels(context) {
                return Err(Error::OutOfMemory(format!("{cause}, and the query cannot be split here: {missing}")));
            }
            tracing::info!("running the query in parts: {cause}");
        }
        let (memory, first) = (memory(context), self.attempt.load(Relaxed));
        let mut attempt = first;
        loop {
            let budget = budget(memory, 1, attempt).ok_or_else(|| Error::Internal("there is no such try".into()))?;
            match run_stages(executor, &job, budget, (attempt - first) as u64, sink.as_deref_mut()) {
                Err(Error::OutOfMemory(cause)) if attempt + 1 < ATTEMPTS.len() => {
                    tracing::info!("starting again with smaller partitions: {cause}");
                    attempt += 1;
                }
                Err(Error::OutOfMemory(cause)) => {
                    return Err(Error::OutOfMemory(format!("{cause}, and splitting the query further does not help")));
                }
                Err(error) => return Err(error),
                Ok(result) => {
                    self.attempt.store(attempt, Relaxed);
                    self.too_large_for.fetch_max(limit.unwrap_or(0), Relaxed);
                    return Ok(result);
                }
            }
        }
    }
}

fn run_stages(
    executor: &Executor,
    job: &Job,
    budget: Budget,
    restarts: u64,
    sink: Option<&mut Sink>,
) -> Result<BatchStream> {
    let (stages, mut host_budget) = (partitioned(executor, budget)?.stages()?, HostBudget::of(job.context));
    let (is_written, mut sink) = (sink.is_some(), sink.filter(|sink| sink.can_restart()));
    sink.as_deref_mut().map(Sink::restart).transpose()?;
    let (mut outputs, mut metrics) = (Vec::<StageOutput>::new(), Metrics { restarts, ..Metrics::default() });
    for (number, stage) in stages.iter().enumerate() {
        let _range = nvtx_range(&format!("stage {number}"));
        let is_last = number + 1 == stages.len();
        if is_last && is_written {
            host_budget = host_budget.at_most(MOST_WAITING_BYTES);
        }
        let (mut writer, mut given, mut own) =
            (Writer::new(host_budget.clone(), job.context), Vec::<TaskInput>::new(), StageOutput::new());
        for task in 0..stage.tasks {
            // What every task reads whole is measured once.
            let input = |(at, input): (usize, &StageInput)| match given.get(at) {
                Some(earlier) if input.takes == Takes::All => earlier.clone(),
                _ => task_input(executor, job, &stages, (stage, task), input, &outputs),
            };
            given = stage.inputs.iter().enumerate().map(input).collect();
            if is_last && let Some(sink) = &mut sink {
                metrics.add_task(job.run_on_device(stage, task, &given, &mut |rows| sink.write(&rows))?);
                continue;
            }
            let mut partitions = vec![vec![]; stage.fan_out.unwrap_or(1)];
            metrics.add_task(job.run(stage, task, &given, &mut |whole, parts| {
                let (numbers, parts): (Vec<_>, _) = parts.into_iter().unzip();
                numbers.into_iter().zip(writer.keep(whole, parts)?).for_each(|(at, block)| partitions[at].push(block));
                Ok(())
            })?);
            own.push(partitions);
        }
        metrics.spilled_bytes += writer.spilled_bytes;
        outputs.push(own);
        for (earlier, blocks) in outputs[..number].iter_mut().enumerate() {
            if stages[number + 1..].iter().flat_map(|it| &it.inputs).all(|it| it.origin != Origin::Stage(earlier)) {
                blocks.clear();
            }
        }
    }
    let blocks = outputs.pop().into_iter().flatten().flatten().flatten().collect();
    Ok(BatchStream::of_blocks(executor.schema.clone(), blocks, metrics, job.context))
}

fn task_input(
    executor: &Executor,
    job: &Job,
    stages: &[Stage],
    (stage, task): (&Stage, usize),
    input: &StageInput,
    outputs: &[StageOutput],
) -> TaskInput {
    let earlier = match input.origin {
        Origin::Table(id) => {
            let is_shared = input.takes == Takes::Share;
            return TaskInput { input: streamed(&executor.inputs[&id]), is_shared, rows_before: 0 };
        }
        Origin::Stage(earlier) => earlier,
    };
    let tasks = &outputs[earlier][producers(input.takes, task, stage.tasks, stages[earlier].tasks)];
    let partition = if input.takes == Takes::Partition { task } else { 0 };
    let blocks = tasks.iter().flat_map(|partitions| partitions[partition].clone()).collect();
    let before = tasks.iter().flat_map(|partitions| &partitions[..partition]).filter(|_| input.needs_rows_before());
    let measured = host_limit(job.context).map_or(MOST_MEASURED_BYTES, |limit| limit.min(MOST_MEASURED_BYTES));
    let table = Snapshot::of_blocks(output_schema(&stages[earlier]), blocks, measured, job.engine.stress);
    TaskInput::exchanged(&stage.plan, input.table, table, before.flatten().map(|block| block.rows).sum())
}

/// The memory that tasks on this context are sized for.
pub fn memory(context: &ExecutionContext) -> u64 {
    context.memory_bytes().unwrap_or(HOST_BYTES)
}

/// The memory limit, if the device is the host itself.
fn host_limit(context: &ExecutionContext) -> Option<u64> {
    context.memory_bytes().filter(|_| context.queue().memory_bytes().is_none())
}

fn streamed(input: &Input) -> Input {
    Input { table: input.table.with_residence(Residence::Streamed), ..input.clone() }
}
