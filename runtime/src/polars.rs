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

/// The read options under which files have the types and the values that Polars gives them.
const AS_POLARS_READS: [(&str, &str); 3] = [("int96", "ns"), ("calendar", "gregorian"), ("uuid", "binary")];

pub enum PolarsTable {
    Rows(Table),
    /// `partitions` has a row for each file. Tables with the same `key` are the same, and share their cached columns.
    Files {
        key: String,
        paths: Vec<PathBuf>,
        partitions: Option<RecordBatch>,
        /// Further read options. Without `format`, the files are Parquet.
        options: Vec<(String, String)>,
    },
}

impl PolarsTable {
    fn open(self, session: &Session) -> Result<Arc<Snapshot>> {
        match self {
            Self::Rows(table) => Registered::new(table, session.0.engine.stress)?.snapshot(),
            Self::Files { key, paths, partitions, options } => {
                let columns = |batch: RecordBatch| {
                    batch.schema().fields().iter().map(|it| it.name().clone()).zip(batch.columns().to_vec()).collect()
                };
                let table = Table::listed(paths, partitions.map(columns).unwrap_or_default());
                let table = AS_POLARS_READS.iter().try_fold(table, |it, (name, value)| it.with_option(name, value))?;
                // No path has a zero byte, so SQL cannot name the same key.
                session.remembered(&format!("\0{key}"), table.with_options(&options)?)?.snapshot()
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

/// Lets a query that has not run use the columns of frames that an earlier one has loaded. Both are of one call of
/// `collect_all`, since between calls NumPy may write beneath a frame.
pub fn share_frames(query: &Query, earlier: &Query) {
    let pairs = query.executor().inputs.values().cartesian_product(earlier.executor().inputs.values());
    pairs.for_each(|(input, other)| input.borrow_cached_columns(other));
}
