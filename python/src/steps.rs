//! The Polars engine's way in.

use std::path::PathBuf;

use planfuse::internals::{self, StepsTable};
use pyo3::prelude::*;

use crate::call::call;
use crate::capsule::Batches;
use crate::query::Query;
use crate::session::Session;

/// A table's name, its rows or else those of its partitions, its key, its files, and whether to use their statistics.
type Source<'py> = (String, Option<Bound<'py, Batches>>, String, Vec<PathBuf>, bool);

#[pyfunction]
pub fn query_from_steps(py: Python<'_>, session: &Session, json: &str, tables: Vec<Source<'_>>) -> PyResult<Query> {
    let table = |(name, rows, key, paths, use_statistics): Source<'_>| match rows.as_ref().map(Bound::get) {
        Some(rows) if paths.is_empty() => (name, StepsTable::Rows(rows.to_table())),
        // The export of a Polars frame is one batch.
        rows => {
            let partitions = rows.and_then(|it| it.batches.first().cloned());
            (name, StepsTable::Parquet { key, paths, partitions, use_statistics })
        }
    };
    let tables = tables.into_iter().map(table).collect();
    call(py, "", || Ok(Query::new(internals::query_from_steps(&session.inner, json, tables)?, "")))
}
