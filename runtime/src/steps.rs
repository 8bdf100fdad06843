//! The way in of the Polars engine, which builds its own nodes over tables that have no name in the session.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use planfuse_compiler::frontend::bind_steps;

use crate::isolate::isolate;
use crate::query::Bound;
use crate::table::{Registered, Snapshot};
use crate::{Query, Result, Session, Table};

pub enum StepsTable {
    Rows(Table),
    /// `partitions` has a row for each file. Tables with the same `key` are the same, and share their cached columns.
    Parquet {
        key: String,
        paths: Vec<PathBuf>,
        partitions: Option<RecordBatch>,
    },
}

impl StepsTable {
    fn open(self, session: &Session) -> Result<Arc<Snapshot>> {
        match self {
            Self::Rows(table) => Registered::new(table, session.0.stress)?.snapshot(),
            Self::Parquet { key, paths, partitions } => {
                let columns = |batch: RecordBatch| {
                    batch.schema().fields().iter().map(|it| it.name().clone()).zip(batch.columns().to_vec()).collect()
                };
                // No path has a zero byte, so SQL cannot name the same key.
                session
                    .remembered(&format!("\0{key}"), Table::listed(paths, partitions.map(columns).unwrap_or_default()))
            }
        }
    }
}

/// A query from the JSON that [`bind_steps`] reads.
pub fn query_from_steps(session: &Session, json: &str, tables: Vec<(String, StepsTable)>) -> Result<Query> {
    isolate(|| {
        let open = |(name, table): (String, StepsTable)| table.open(session).map(|table| (name, table));
        let tables: Vec<_> = tables.into_iter().map(open).try_collect()?;
        let plan = bind_steps(json, &tables.iter().map(|(name, table)| (name.clone(), table.schema())).collect_vec())?;
        let find = |name: &str| Ok(tables.iter().find(|(own, _)| own == name).map(|(_, table)| table.clone()));
        Query::new(session.clone(), Bound { sql: String::new(), plan, own_rules: vec![] }, None, find)
    })
}
