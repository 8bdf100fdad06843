//! The way in of the Polars engine, whose tables have no name in the session.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
pub use planfuse_compiler::frontend::polars::{Origin, Translation, knows, translate};

use crate::isolate::isolate;
use crate::query::Bound;
use crate::table::{Registered, Snapshot};
use crate::{Query, Result, Session, Table};

/// The read options under which Parquet has the types and the values that Polars gives it.
const AS_POLARS_READS: [(&str, &str); 3] = [("int96", "ns"), ("calendar", "gregorian"), ("uuid", "binary")];

pub enum PolarsTable {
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

impl PolarsTable {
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

/// The query of a translation, given each of its tables.
pub fn query(session: &Session, translation: &Translation, tables: Vec<PolarsTable>) -> Result<Query> {
    isolate(|| {
        let tables: Vec<_> = tables.into_iter().map(|table| table.open(session)).try_collect()?;
        let plan = translation.plan(&tables.iter().map(|table| table.schema()).collect_vec())?;
        let find =
            |name: &str| Ok(translation.tables.iter().position(|it| it.name == name).map(|at| tables[at].clone()));
        Query::new(session.clone(), Bound::new(String::new(), plan), None, find)
    })
}
