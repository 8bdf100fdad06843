//! A session: its tables and functions, and the ways to prepare a query.

use std::path::PathBuf;

use arrow::datatypes::DataType;
use planfuse::{PlanFile, Table};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::call;
use crate::capsule::Batches;
use crate::context::Context;
use crate::query::Query;

#[pyclass(frozen, module = "planfuse._native")]
pub struct Session {
    pub inner: planfuse::Session,
}

#[derive(FromPyObject)]
enum KernelCache {
    Usual(bool),
    Folder(PathBuf),
}

#[pymethods]
impl Session {
    #[new]
    fn new(column_cache: bool, allow_files: bool, kernel_cache: KernelCache) -> Self {
        let builder = planfuse::Session::builder().column_cache(column_cache).allow_files(allow_files);
        let builder = match kernel_cache {
            KernelCache::Usual(true) => builder,
            KernelCache::Usual(false) => builder.kernel_cache(None),
            KernelCache::Folder(folder) => builder.kernel_cache(Some(folder)),
        };
        Self { inner: builder.build() }
    }

    fn register_files(
        &self,
        py: Python<'_>,
        name: &str,
        path: PathBuf,
        options: Vec<(String, String)>,
    ) -> PyResult<()> {
        call(py, "", || {
            let table =
                options.iter().try_fold(Table::from(path), |table, (name, value)| table.with_option(name, value));
            self.inner.register(name, table?)
        })
    }

    fn register_batches(&self, py: Python<'_>, name: &str, batches: &Batches) -> PyResult<()> {
        call(py, "", || self.inner.register(name, batches.to_table()))
    }

    fn declare(&self, py: Python<'_>, statements: &str) -> PyResult<Vec<String>> {
        call(py, statements, || self.inner.declare(statements))
    }

    fn persist(&self, py: Python<'_>, name: &str, query: &Query, context: &Context) -> PyResult<()> {
        context.run(py, &query.sql, |context| self.inner.persist(name, &query.inner, context))
    }

    fn keep_resident(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        call(py, "", || self.inner.keep_resident(name))
    }

    fn deregister(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        call(py, "", || self.inner.deregister(name))
    }

    fn release_memory(&self, py: Python<'_>) -> PyResult<()> {
        call(py, "", || self.inner.release_memory())
    }

    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, "", || Ok(self.inner.table_names()))
    }

    fn resident_bytes(&self, py: Python<'_>, context: &Context) -> PyResult<u64> {
        call(py, "", || Ok(self.inner.resident_bytes(&context.inner)))
    }

    fn wait_for_kernels(&self, py: Python<'_>) -> PyResult<()> {
        call(py, "", || self.inner.wait_for_kernels())
    }

    /// The kernels that were compiled, found on disk, and found in memory.
    fn cache_stats(&self, py: Python<'_>) -> PyResult<(u64, u64, u64)> {
        let stats = call(py, "", || Ok(self.inner.cache_stats()))?;
        Ok((stats.compiled, stats.found_on_disk, stats.found_in_memory))
    }

    fn add_sql_function(&self, py: Python<'_>, name: &str, parameters: Vec<String>, body: &str) -> PyResult<()> {
        let parameters: Vec<&str> = parameters.iter().map(String::as_str).collect();
        call(py, body, || self.inner.add_sql_function(name, &parameters, body))
    }

    fn add_cuda_function(
        &self,
        py: Python<'_>,
        name: &str,
        parameters: Vec<(String, String)>,
        result: &str,
        body: &str,
    ) -> PyResult<()> {
        let typed = parameters.iter().map(|(name, ty)| Ok((name.as_str(), data_type(ty)?)));
        let (parameters, result) = (typed.collect::<PyResult<Vec<_>>>()?, data_type(result)?);
        call(py, "", || self.inner.add_cuda_function(name, &parameters, result, body))
    }

    fn sql(&self, py: Python<'_>, text: &str) -> PyResult<Query> {
        call(py, text, || Ok(Query::new(self.inner.sql(text)?, text)))
    }

    fn substrait(&self, py: Python<'_>, plan: &[u8]) -> PyResult<Query> {
        call(py, "", || Ok(Query::new(self.inner.substrait(plan)?, "")))
    }

    fn plan_at(&self, py: Python<'_>, path: PathBuf) -> PyResult<Query> {
        self.plan(py, &call(py, "", || PlanFile::open(path))?)
    }

    fn plan_from(&self, py: Python<'_>, bytes: &[u8]) -> PyResult<Query> {
        self.plan(py, &call(py, "", || PlanFile::from_bytes(bytes))?)
    }
}

impl Session {
    fn plan(&self, py: Python<'_>, file: &PlanFile) -> PyResult<Query> {
        call(py, file.sql(), || Ok(Query::new(self.inner.plan(file)?, file.sql())))
    }
}

/// The types of functions in CUDA C.
fn data_type(name: &str) -> PyResult<DataType> {
    use DataType::*;
    let types = [Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64, Date32];
    let spell = |ty: &DataType| match ty {
        Boolean => "bool".into(),
        Date32 => "date".into(),
        _ => ty.to_string().to_lowercase(),
    };
    types.iter().find(|ty| spell(ty) == name).cloned().ok_or_else(|| {
        let known = types.each_ref().map(spell).join(", ");
        PyValueError::new_err(format!("a function in CUDA C has no type {name:?}; there are {known}"))
    })
}
