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
pub use crate::tasks::memory;
use crate::tasks::task::{Job, TaskInput, output_schema, producers};
use crate::{Error, ExecutionContext, Query, Result, Session, Table};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One run of a query on the client. Its parameters, clock and files are the same for every task and attempt.
pub struct Run {
    query: Query,
    parameters: BTreeMap<String, Value>,
}

/// What a scheduler has to know of a stage.
pub struct Outline {
    /// For a shuffle, how many parts each task makes.
    pub fan_out: Option<usize>,
    /// What each task reads for each of the stage's inputs.
    pub tasks: Vec<Vec<InputSource>>,
}

/// Where a task gets one of its inputs.
pub enum InputSource {
    Table(u32),
    /// The output of these tasks of an earlier stage: one partition of each, or else all of it.
    Parts {
        stage: usize,
        tasks: Range<usize>,
        partition: Option<usize>,
    },
}

/// What a worker needs for any task of one attempt.
#[derive(Serialize, Deserialize)]
pub struct Stages {
    sql: String,
    parameters: BTreeMap<String, Value>,
    stages: Vec<Stage>,
}

/// A table of the query on a worker.
pub struct Opened(Input);

/// The data that a task gets for one of its [`InputSource`].
pub enum InputData<'a> {
    Table(&'a Opened),
    /// The parts, and the number of rows that the same tasks made for earlier partitions.
    Parts(Vec<&'a [u8]>, u64),
}

/// One partition of a task's output, as an Arrow IPC stream. It has no bytes if there are no rows.
pub struct Part {
    pub bytes: Vec<u8>,
    pub rows: u64,
}

fn serialize(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(&(VERSION, value)).map_err(Error::internal)
}

fn deserialize<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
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
    let streams = parts.iter().filter(|bytes| !bytes.is_empty()).map(|bytes| from_stream(bytes));
    streams.map_ok(|(_, batches)| batches).flatten_ok().try_collect().map_err(Error::internal)
}

impl Run {
    pub fn new(query: &Query) -> Result<Self> {
        let query = isolate(|| query.current(None))?;
        let parameters = query.parameter_values()?.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Ok(Self { query, parameters })
    }

    /// The id of each table, and the bytes from which [`Opened::new`] opens it on a worker.
    pub fn tables(&self) -> Result<Vec<(u32, Vec<u8>)>> {
        let inputs = self.query.executor().inputs.iter();
        isolate(|| inputs.map(|(id, input)| Ok((id.0, serialize(&SerializedTable::of(input)?)?))).collect())
    }

    /// Cuts the query into stages, of which the last gives the result. Returns the bytes for [`Stages::new`] and an
    /// outline of each stage, or `None` after the last attempt.
    pub fn split(&self, memory: u64, workers: usize, attempt: usize) -> Result<Option<(Vec<u8>, Vec<Outline>)>> {
        let Some(budget) = crate::tasks::budget(memory, workers, attempt) else { return Ok(None) };
        let stages = isolate(|| Ok(crate::tasks::partitioned(self.query.executor(), budget)?.stages()?))?;
        let outline = |stage: &Stage| {
            let reads = |task: usize, input: &StageInput| match input.origin {
                Origin::Table(id) => InputSource::Table(id.0),
                Origin::Stage(earlier) => InputSource::Parts {
                    stage: earlier,
                    tasks: producers(input.takes, task, stage.tasks, stages[earlier].tasks),
                    partition: (input.takes == Takes::Partition).then_some(task),
                },
            };
            let task = |task| stage.inputs.iter().map(|input| reads(task, input)).collect();
            Outline { fan_out: stage.fan_out, tasks: (0..stage.tasks).map(task).collect() }
        };
        let (outlines, sql) = (stages.iter().map(outline).collect(), self.query.source.sql.clone());
        Ok(Some((serialize(&Stages { sql, parameters: self.parameters.clone(), stages })?, outlines)))
    }
}

impl Opened {
    pub fn new(session: &Session, bytes: &[u8]) -> Result<Self> {
        let remembered = |key: &str, table| session.remembered(key, table)?.snapshot();
        isolate(|| deserialize::<SerializedTable>(bytes)?.open(session.0.engine.stress, remembered).map(Self))
    }
}

impl Stages {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        deserialize(bytes)
    }

    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// The columns of a stage's parts.
    pub fn schema(&self, stage: usize) -> SchemaRef {
        output_schema(&self.stages[stage])
    }

    /// Runs one task. Returns a part for each partition, or just one if the stage is not a shuffle.
    pub fn run(
        &self,
        (number, task): (usize, usize),
        data: &[InputData],
        session: &Session,
        context: &ExecutionContext,
    ) -> Result<Vec<Part>> {
        isolate(|| {
            let (stage, schema) = (&self.stages[number], self.schema(number));
            let given = stage.inputs.iter().zip_eq(data).map(|(input, it)| self.given(stage, input, it, session));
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

    fn given(&self, stage: &Stage, input: &StageInput, data: &InputData, session: &Session) -> Result<TaskInput> {
        match (input.origin, data) {
            (Origin::Table(_), InputData::Table(Opened(table))) => {
                Ok(TaskInput { input: table.clone(), is_shared: input.takes == Takes::Share, rows_before: 0 })
            }
            (Origin::Stage(earlier), InputData::Parts(parts, rows_before)) => {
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
    fn a_named_primitive_reaches_a_worker() {
        let function: planfuse_compiler::node::Function = serde_json::from_str(r#""Reverse""#).unwrap();
        assert_eq!(function, deserialize(&serialize(&function).unwrap()).unwrap());
    }

    #[test]
    fn a_worker_refuses_what_another_version_sent() {
        assert_eq!(deserialize::<u8>(&serialize(&7_u8).unwrap()).unwrap(), 7);
        let error = deserialize::<u8>(&postcard::to_stdvec(&("0.0.0", 7_u8)).unwrap()).unwrap_err();
        assert!(error.to_string().starts_with("the client has planfuse 0.0.0 and a worker has"), "{error}");
    }
}
