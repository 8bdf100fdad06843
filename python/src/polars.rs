//! The Polars engine's way in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use planfuse::internals::polars::{self, Origin, PolarsTable, Translation};
use pyo3::prelude::*;

use crate::call::call;
use crate::capsule::Batches;
use crate::query::Query;
use crate::session::Session;
use crate::write::Writing;

/// A table's rows or else those of its partitions, its key, its files, and their read options.
type Source<'py> = (Option<Bound<'py, Batches>>, String, Vec<PathBuf>, Vec<(String, String)>);

/// A [`Translation`], which says what its attributes mean.
#[pyclass(frozen, module = "planfuse._native")]
pub struct PolarsPlan(Arc<Translation>);

#[pymethods]
impl PolarsPlan {
    #[new]
    fn new(py: Python<'_>, json: &str, answers: BTreeMap<String, String>) -> PyResult<Self> {
        call(py, "", || Ok(Self(polars::translate(json, &answers)?.into())))
    }

    #[staticmethod]
    fn knows(function: &str) -> bool {
        polars::knows(function)
    }

    #[staticmethod]
    fn text_options(format: &str, options: &str) -> Option<Vec<(String, String)>> {
        polars::text_options(format, options)
    }

    #[staticmethod]
    fn sink_options(method: &str, options: &str, kinds: Vec<String>) -> Option<Writing> {
        polars::sink_options(method, options, &kinds).map(Writing)
    }

    #[staticmethod]
    fn share_frames(py: Python<'_>, query: &Query, earlier: Vec<Bound<'_, Query>>) -> PyResult<()> {
        let earlier: Vec<&Query> = earlier.iter().map(Bound::get).collect();
        call(py, "", || {
            earlier.iter().for_each(|earlier| polars::share_frames(&query.inner, &earlier.inner));
            Ok(())
        })
    }

    #[getter]
    fn questions(&self) -> &BTreeSet<String> {
        &self.0.questions
    }

    #[getter]
    fn refusals(&self) -> &[String] {
        &self.0.refusals
    }

    #[getter]
    fn tables(&self) -> Vec<(Option<usize>, Option<u64>)> {
        self.0.tables.iter().map(|table| (table.given, table.height)).collect()
    }

    #[getter]
    fn columns(&self) -> Vec<(Option<Origin>, bool, Option<bool>)> {
        self.0.columns.iter().map(|column| (column.origin, column.is_computed, column.descending)).collect()
    }

    fn query(&self, py: Python<'_>, session: &Session, tables: Vec<Source<'_>>) -> PyResult<Query> {
        let table = |(rows, key, paths, options): Source<'_>| match rows.as_ref().map(Bound::get) {
            Some(rows) if paths.is_empty() => PolarsTable::Rows(rows.to_table()),
            // The export of a Polars frame is one batch.
            rows => {
                let partitions = rows.and_then(|it| it.batches.first().cloned());
                PolarsTable::Files { key, paths, partitions, options }
            }
        };
        let tables = tables.into_iter().map(table).collect();
        call(py, "", || Ok(Query::new(polars::query(&session.inner, &self.0, tables)?, "")))
    }
}
