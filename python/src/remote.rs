//! What `planfuse.dask` needs on the client and on a worker.

use std::path::PathBuf;

use planfuse::ExecutionContext;
use planfuse::internals::remote::{self, InputData, InputSource, Outline};
use planfuse::internals::write_batches;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::call;
use crate::capsule::Batches;
use crate::context::Context;
use crate::query::Query;
use crate::session::Session;
use crate::write::Writing;

#[pyclass(frozen, module = "planfuse._native")]
pub struct Run {
    inner: remote::Run,
    query: Py<Query>,
}

#[derive(IntoPyObject)]
enum Input {
    Table(u32),
    /// A stage, the start and the end of a range of its tasks, and a partition.
    Parts(usize, usize, usize, Option<usize>),
}

/// The fan-out, and the inputs of each task.
type Stage = (Option<usize>, Vec<Vec<Input>>);

fn stage(Outline { fan_out, tasks }: Outline) -> Stage {
    let input = |reads| match reads {
        InputSource::Table(number) => Input::Table(number),
        InputSource::Parts { stage, tasks, partition } => Input::Parts(stage, tasks.start, tasks.end, partition),
    };
    (fan_out, tasks.into_iter().map(|inputs| inputs.into_iter().map(input).collect()).collect())
}

fn slices(parts: &[PyBackedBytes]) -> Vec<&[u8]> {
    parts.iter().map(|part| &**part).collect()
}

#[pymethods]
impl Run {
    #[new]
    fn new(py: Python<'_>, query: Py<Query>) -> PyResult<Self> {
        let Query { inner, sql } = query.get();
        Ok(Self { inner: call(py, sql, || remote::Run::new(inner))?, query })
    }

    fn tables(&self, py: Python<'_>) -> PyResult<Vec<(u32, Vec<u8>)>> {
        call(py, "", || self.inner.tables())
    }

    fn split(
        &self,
        py: Python<'_>,
        memory: u64,
        workers: usize,
        attempt: usize,
    ) -> PyResult<Option<(Vec<u8>, Vec<Stage>)>> {
        let split = call(py, &self.query.get().sql, || self.inner.split(memory, workers, attempt))?;
        Ok(split.map(|(bytes, outlines)| (bytes, outlines.into_iter().map(stage).collect())))
    }

    /// Reads the query's result from the parts of the last stage.
    fn result(&self, py: Python<'_>, parts: Vec<PyBackedBytes>) -> PyResult<Batches> {
        let batches = call(py, "", || remote::batches_of(&slices(&parts)))?;
        Ok(Batches { schema: self.query.get().inner.schema(), batches })
    }
}

#[pyclass(frozen, module = "planfuse._native")]
pub struct Opened(remote::Opened);

#[pymethods]
impl Opened {
    #[new]
    fn new(py: Python<'_>, session: &Session, bytes: &[u8]) -> PyResult<Self> {
        call(py, "", || remote::Opened::new(&session.inner, bytes).map(Self))
    }
}

#[derive(FromPyObject)]
enum Received {
    Table(Py<Opened>),
    Parts(Vec<PyBackedBytes>, u64),
}

#[pyclass(frozen, module = "planfuse._native")]
pub struct Stages(remote::Stages);

#[pymethods]
impl Stages {
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        call(py, "", || remote::Stages::new(bytes).map(Self))
    }

    /// Runs one task, and returns the bytes and the number of rows of each part of its output.
    fn run(
        &self,
        py: Python<'_>,
        task: (usize, usize),
        inputs: Vec<Received>,
        session: &Session,
        context: &Context,
    ) -> PyResult<Vec<(Vec<u8>, u64)>> {
        let handed = inputs.iter().map(|input| match input {
            Received::Table(table) => InputData::Table(&table.get().0),
            Received::Parts(parts, rows_before) => InputData::Parts(slices(parts), *rows_before),
        });
        let handed: Vec<_> = handed.collect();
        let parts = context.run(py, self.0.sql(), |context| self.0.run(task, &handed, &session.inner, context))?;
        Ok(parts.into_iter().map(|part| (part.bytes, part.rows)).collect())
    }

    /// Writes a part of a stage's output as one file.
    fn write(&self, py: Python<'_>, stage: usize, part: &[u8], path: PathBuf, writing: &Writing) -> PyResult<()> {
        let write = |batches| write_batches(self.0.schema(stage), batches, &path, &writing.0, &ExecutionContext::cpu());
        call(py, "", || remote::batches_of(&[part]).and_then(write).map(drop))
    }
}
