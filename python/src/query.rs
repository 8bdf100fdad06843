//! A prepared query.

use std::path::PathBuf;
use std::sync::Arc;

use planfuse::internals::collect_for_pyarrow;
use planfuse::{Error, Explanation, Result, Stage};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyList};

use crate::call::call;
use crate::capsule::{Batches, export_schema};
use crate::context::Context;
use crate::offsets::schema_with_offsets;
use crate::parameter::parameter;
use crate::stream::Stream;
use crate::write::Writing;

#[pyclass(frozen, module = "planfuse._native")]
pub struct Query {
    pub inner: planfuse::Query,
    /// The text into which its errors point. Empty if it was built without SQL.
    pub sql: Arc<str>,
}

impl Query {
    pub fn new(inner: planfuse::Query, sql: &str) -> Self {
        Self { inner, sql: sql.into() }
    }
}

#[pymethods]
impl Query {
    fn columns(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, &self.sql, || Ok(self.inner.schema().fields().iter().map(|field| field.name().clone()).collect()))
    }

    fn export_schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = call(py, &self.sql, || Ok(self.inner.schema()))?;
        export_schema(py, &schema_with_offsets(&schema, &[]))
    }

    fn parameters(&self) -> Vec<String> {
        self.inner.parameters().into_iter().map(|(name, _)| name).collect()
    }

    fn bind(&self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let inner = match value.cast::<PyList>() {
            Ok(items) => {
                self.inner.bind_list(name, items.iter().map(|it| parameter(&it)).collect::<PyResult<Vec<_>>>()?)
            }
            Err(_) => self.inner.bind(name, parameter(value)?),
        };
        Ok(Self { inner, sql: self.sql.clone() })
    }

    fn collect(&self, py: Python<'_>, context: &Context) -> PyResult<Batches> {
        let batches = context.run(py, &self.sql, |context| self.inner.collect(context))?;
        Ok(Batches { schema: self.inner.schema(), batches })
    }

    fn collect_for_pyarrow(&self, py: Python<'_>, context: &Context) -> PyResult<Batches> {
        let (schema, batches) =
            context.run(py, &self.sql, |context| collect_for_pyarrow(self.inner.stream(context)?))?;
        Ok(Batches { schema, batches })
    }

    fn stream(&self, py: Python<'_>, context: Py<Context>) -> PyResult<Stream> {
        let batches = context.get().run(py, &self.sql, |context| self.inner.stream(context))?;
        Ok(Stream::new(batches, context))
    }

    /// Gives the notes for the user.
    fn write(&self, py: Python<'_>, path: PathBuf, writing: &Writing, context: &Context) -> PyResult<Vec<String>> {
        context.run(py, &self.sql, |context| Ok(self.inner.write(path, &writing.0, context)?.notes))
    }

    fn wait_for_kernels(&self, py: Python<'_>, context: &Context) -> PyResult<()> {
        context.run(py, &self.sql, |context| self.inner.wait_for_kernels(context))
    }

    fn explain_stage(&self, py: Python<'_>, stage: &str) -> PyResult<String> {
        let stage = match stage {
            "logical" => Stage::Logical,
            "rules" => Stage::Rules,
            "optimized" => Stage::Optimized,
            "pipelines" => Stage::Pipelines,
            "kernel" => Stage::Kernel,
            "cuda" => Stage::Cuda,
            "llvm" => Stage::Llvm,
            _ => {
                let known = "logical, rules, optimized, partitions, pipelines, kernel, cuda and llvm";
                return Err(PyValueError::new_err(format!("there is no stage {stage:?}; there are {known}")));
            }
        };
        call(py, &self.sql, || self.inner.explain(stage))
    }

    fn explain_partitions(&self, py: Python<'_>, memory_limit: usize, workers: usize) -> PyResult<String> {
        call(py, &self.sql, || self.inner.explain_partitions(memory_limit, workers))
    }

    /// Explains the query. With a context it also runs the query there, and shows each pipeline's figures.
    fn explain(&self, py: Python<'_>, format: &str, context: Option<&Context>) -> PyResult<String> {
        let write: fn(Explanation) -> Result<String, Error> = match format {
            "text" => |it| Ok(it.to_string()),
            "html" => |it| it.to_html(),
            "svg" => |it| Ok(it.to_svg()),
            "dot" => |it| Ok(it.to_dot()),
            _ => {
                let message = format!("there is no format {format:?}; there are text, html, svg and dot");
                return Err(PyValueError::new_err(message));
            }
        };
        match context {
            Some(context) => context.run(py, &self.sql, |context| write(self.inner.analyze(context)?)),
            None => call(py, &self.sql, || write(self.inner.explanation()?)),
        }
    }

    fn compile<'py>(&self, py: Python<'py>, architectures: Vec<String>) -> PyResult<Bound<'py, PyBytes>> {
        let architectures: Vec<&str> = architectures.iter().map(String::as_str).collect();
        Ok(PyBytes::new(py, call(py, &self.sql, || self.inner.compile(&architectures))?.as_bytes()))
    }
}
