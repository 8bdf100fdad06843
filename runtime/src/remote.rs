//! The two ends of a run on a cluster: a client that cuts a query into stages, and a worker that runs one task.
//!
//! Whoever schedules the tasks also carries the bytes between them. Only bytes that were made here may be read here.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use planfuse_compiler::node::Value;
use planfuse_compiler::partition::{Origin, Stage, StageInput, Takes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::formats::{from_stream, to_stream};
use crate::isolate::isolate;
use crate::table::{Input, Registered, SerializedTable};
use crate::tasks::task::{Job, TaskInput, producers, schema_made};
use crate::{Error, ExecutionContext, Query, Result, Session, Table};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One run of a query on the client. Its parameters, its clock and its files are fixed, so every task and try sees the same.
pub struct Run {
    query: Query,
    parameters: BTreeMap<String, Value>,
}

/// What a scheduler has to know of a stage.
pub struct Outline {
    /// For a shuffle, how many parts each task makes.
    pub fan_out: Option<usize>,
    /// What each task reads for each of the stage's inputs.
    pub tasks: Vec<Vec<Reads>>,
}

pub enum Reads {
    Table(u32),
    /// From each of these tasks of a stage, one partition or else all that it made.
    Parts {
        stage: usize,
        tasks: Range<usize>,
        partition: Option<usize>,
    },
}

/// What a worker needs for any task of one try.
#[derive(Serialize, Deserialize)]
pub struct Stages {
    sql: String,
    parameters: BTreeMap<String, Value>,
    stages: Vec<Stage>,
}

/// A table of the query on a worker.
pub struct Opened(Input);

/// What a task is handed for one of its [`Reads`].
pub enum Handed<'a> {
    Table(&'a Opened),
    /// The parts, and the number of rows that the same tasks made for earlier partitions.
    Parts(Vec<&'a [u8]>, u64),
}

/// A stream of Arrow's IPC format, or no bytes if there are no rows.
pub struct Part {
    pub bytes: Vec<u8>,
    pub rows: u64,
}

fn seal(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(&(VERSION, value)).map_err(Error::internal)
}

fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let unreadable = |cause| Error::Unavailable(format!("a worker cannot read what its client sent: {cause}"));
    let (version, rest) = postcard::take_from_bytes::<&str>(bytes).map_err(unreadable)?;
    if version != VERSION {
        let message = format!("the client has planfuse {version} and a worker has {VERSION}; install the same on both");
        return Err(Error::Unavailable(message));
    }
    postcard::from_bytes(rest).map_err(unreadable)
}

/// The rows of some parts, in their order.
pub fn batches_of(parts: &[&[u8]]) -> Result<Vec<RecordBatch>> {
    parts.iter().filter(|bytes| !bytes.is_empty()).map(|bytes| Ok(from_stream(bytes)?.1)).flatten_ok().collect()
}

/// The memory that tasks on this context are sized for.
pub fn memory(context: &ExecutionContext) -> u64 {
    crate::tasks::memory(context)
}

impl Run {
    pub fn new(query: &Query) -> Result<Self> {
        let parameters = query.parameter_values()?.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Ok(Self { query: isolate(|| query.current())?, parameters })
    }

    /// The id of each table, and the bytes from which [`Opened::new`] opens it on a worker.
    pub fn tables(&self) -> Result<Vec<(u32, Vec<u8>)>> {
        isolate(|| {
            self.query.executor().inputs.iter().map(|(id, it)| Ok((id.0, seal(&SerializedTable::of(it)?)?))).collect()
        })
    }

    /// The bytes for [`Stages::new`], and the stages, of which the last gives the result. Nothing after the last try.
    pub fn split(&self, memory: u64, workers: usize, attempt: usize) -> Result<Option<(Vec<u8>, Vec<Outline>)>> {
        let Some(budget) = crate::tasks::budget(memory, workers, attempt) else { return Ok(None) };
        let stages = isolate(|| Ok(crate::tasks::partitioned(self.query.executor(), budget)?.stages()?))?;
        let outline = |stage: &Stage| {
            let reads = |task: usize, input: &StageInput| match input.origin {
                Origin::Table(id) => Reads::Table(id.0),
                Origin::Stage(earlier) => Reads::Parts {
                    stage: earlier,
                    tasks: producers(input.takes, task, stage.tasks, stages[earlier].tasks),
                    partition: (input.takes == Takes::Partition).then_some(task),
                },
            };
            let task = |task| stage.inputs.iter().map(|input| reads(task, input)).collect();
            Outline { fan_out: stage.fan_out, tasks: (0..stage.tasks).map(task).collect() }
        };
        let (outlines, sql) = (stages.iter().map(outline).collect(), self.query.source.sql.clone());
        Ok(Some((seal(&Stages { sql, parameters: self.parameters.clone(), stages })?, outlines)))
    }
}

impl Opened {
    pub fn new(session: &Session, bytes: &[u8]) -> Result<Self> {
        isolate(|| {
            unseal::<SerializedTable>(bytes)?
                .open(session.0.engine.stress, |key, table| session.remembered(key, table))
                .map(Self)
        })
    }
}

impl Stages {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        unseal(bytes)
    }

    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// The columns of a stage's parts.
    pub fn schema(&self, stage: usize) -> SchemaRef {
        schema_made(&self.stages[stage])
    }

    /// Gives a part for each partition, or just one if the stage is no shuffle.
    pub fn run(
        &self,
        (number, task): (usize, usize),
        handed: &[Handed],
        session: &Session,
        context: &ExecutionContext,
    ) -> Result<Vec<Part>> {
        isolate(|| {
            let (stage, schema) = (&self.stages[number], self.schema(number));
            let given = stage.inputs.iter().zip_eq(handed).map(|(input, it)| self.given(stage, input, it, session));
            let given: Vec<TaskInput> = given.try_collect()?;
            let parameters = self.parameters.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
            let job = Job::new(&session.0.engine, &self.sql, &parameters, context);
            let mut partitions = vec![vec![]; stage.fan_out.unwrap_or(1)];
            job.run(stage, task, &given, &mut |_, parts| {
                parts.into_iter().for_each(|(at, batch)| partitions[at].push(batch));
                Ok(())
            })?;
            let part = |batches: Vec<RecordBatch>| {
                let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
                Ok(Part { bytes: if rows == 0 { vec![] } else { to_stream(&schema, &batches)? }, rows })
            };
            partitions.into_iter().map(part).collect()
        })
    }

    fn given(&self, stage: &Stage, input: &StageInput, handed: &Handed, session: &Session) -> Result<TaskInput> {
        match (input.origin, handed) {
            (Origin::Table(_), Handed::Table(Opened(table))) => {
                Ok(TaskInput { input: table.clone(), is_shared: input.takes == Takes::Share, rows_before: 0 })
            }
            (Origin::Stage(earlier), Handed::Parts(parts, rows_before)) => {
                let table = Table::from_batches(self.schema(earlier), batches_of(parts)?);
                let table = Registered::new(table, session.0.engine.stress)?.snapshot()?;
                Ok(TaskInput::exchanged(&stage.plan, input.table, table, *rows_before))
            }
            _ => Err(Error::Internal("a task was handed another input than it reads".into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_refuses_what_another_version_sent() {
        assert_eq!(unseal::<u8>(&seal(&7_u8).unwrap()).unwrap(), 7);
        let error = unseal::<u8>(&postcard::to_stdvec(&("0.0.0", 7_u8)).unwrap()).unwrap_err();
        assert!(error.to_string().starts_with("the client has planfuse 0.0.0 and a worker has"), "{error}");
    }
}
