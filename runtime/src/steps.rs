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

/// The read options under which Parquet has the types and the values that Polars gives it.
const AS_POLARS_READS: [(&str, &str); 3] = [("int96", "ns"), ("calendar", "gregorian"), ("uuid", "binary")];

pub enum StepsTable {
    Rows(Table),
    /// `partitions` has a row for each file. Tables with the same `key` are the same, and share their cached columns.
    Parquet {
        key: String,
        paths: Vec<PathBuf>,
        partitions: Option<RecordBatch>,
        /// The argument of that name to Polars' `scan_parquet`.
        use_statistics: bool,
    },
}

impl StepsTable {
    fn open(self, session: &Session) -> Result<Arc<Snapshot>> {
        match self {
            Self::Rows(table) => Registered::new(table, session.0.engine.stress)?.snapshot(),
            Self::Parquet { key, paths, partitions, use_statistics } => {
                let columns = |batch: RecordBatch| {
                    batch.schema().fields().iter().map(|it| it.name().clone()).zip(batch.columns().to_vec()).collect()
                };
                let table = Table::listed(paths, partitions.map(columns).unwrap_or_default());
                let mut options =
                    AS_POLARS_READS.into_iter().chain((!use_statistics).then_some(("statistics", "false")));
                let table = options.try_fold(table, |table, (name, value)| table.with_option(name, value))?;
                // No path has a zero byte, so SQL cannot name the same key.
                session.remembered(&format!("\0{key}"), table)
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
        Query::new(session.clone(), Bound::new(String::new(), plan), None, find)
    })
}
