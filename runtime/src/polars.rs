//! The way in of the Polars engine, whose tables have no name in the session.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
pub use planfuse_compiler::frontend::polars::{Origin, Translation, knows, translate};
use serde_json::json;

use crate::formats::Opening;
use crate::isolate::isolate;
use crate::query::{Bound, Types};
use crate::table::{Registered, Snapshot};
use crate::{Compression, Formulas, Query, Result, Session, Table, WriteOptions};

/// The read options under which files have the types and the values that Polars gives them.
const AS_POLARS_READS: [(&str, &str); 5] =
    [("format", "parquet"), ("int96", "ns"), ("calendar", "gregorian"), ("uuid", "binary"), ("as-polars", "")];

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
    fn registered(self, session: &Session) -> Result<Arc<Registered>> {
        match self {
            Self::Rows(table) => Registered::new(table, session.0.engine.stress).map(Arc::new),
            Self::Files { key, paths, partitions, options } => {
                let columns = |batch: RecordBatch| {
                    batch.schema().fields().iter().map(|it| it.name().clone()).zip(batch.columns().to_vec()).collect()
                };
                let table = Table::listed(paths, partitions.map(columns).unwrap_or_default());
                let table = AS_POLARS_READS.iter().try_fold(table, |it, (name, value)| it.with_option(name, value))?;
                // No path has a zero byte, so SQL cannot name the same key.
                session.remembered(&format!("\0{key}"), table.with_options(&options)?)
            }
        }
    }
}

/// The query of a translation, given each of its tables.
pub fn query(session: &Session, translation: &Arc<Translation>, tables: Vec<PolarsTable>) -> Result<Query> {
    isolate(|| {
        let tables: Vec<_> = tables.into_iter().map(|table| table.registered(session)).try_collect()?;
        let (session, translation) = (session.clone(), translation.clone());
        let bind = move |tables: Vec<Arc<Snapshot>>| {
            let plan = translation.plan(&tables.iter().map(|table| table.own_schema()).collect_vec())?;
            let find =
                |name: &str| Ok(translation.tables.iter().position(|it| it.name == name).map(|at| tables[at].clone()));
            Query::new(session.clone(), Bound::new(String::new(), plan), None, find)
        };
        let first: Vec<_> = tables.iter().map(|it| it.sample().map_or_else(|| it.snapshot(), Ok)).try_collect()?;
        let (has_samples, query) = (first.iter().any(|table| table.rows().is_none()), bind(first)?);
        let open_and_bind = move |opening: &Opening| bind(tables.iter().map(|it| it.open(opening)).try_collect()?);
        // Polars has chosen the types, so the files either have them or are refused.
        Ok(if has_samples { query.until(Box::new(open_and_bind), Types::Certain) } else { query })
    })
}

/// The read options for a scan of text with these of Polars, if planfuse's reader can stand in for Polars' own.
pub fn text_options(format: &str, options: &str) -> Option<Vec<(String, String)>> {
    let options: serde_json::Value = serde_json::from_str(options).ok()?;
    let (mut own, mut given) = (vec![], options.as_object()?.clone());
    let parsing = given.remove("parse_options").and_then(|it| it.as_object().cloned());
    given.extend(parsing.unwrap_or_default());
    for (name, value) in given {
        let character = || Some(char::from(u8::try_from(value.as_u64()?).ok().filter(u8::is_ascii)?).to_string());
        let is_usual = match name.as_str() {
            "separator" => character().inspect(|it| own.push((name.clone(), it.clone()))).is_some(),
            "quote_char" => value == u64::from(b'"'),
            "eol_char" => value == u64::from(b'\n'),
            "encoding" => value == "Utf8",
            "has_header" | "missing_is_null" => value == true,
            // These make no difference to a file that is read without a fault.
            "chunk_size" | "n_threads" | "low_memory" | "rechunk" | "raise_if_empty" | "ignore_errors" => true,
            "infer_schema_length" | "infer_schema_files" | "truncate_ragged_lines" => true,
            _ => value.is_null() || value == false || value == 0 || value.as_array().is_some_and(Vec::is_empty),
        };
        is_usual.then_some(())?;
    }
    own.push(("format".into(), format.into()));
    Some(own)
}

/// The options for a call of one of Polars' sinks, if planfuse's writer gives the file the contents that Polars' own would.
/// `kinds` has the names of the result's types, without the integers.
pub fn sink_options(method: &str, options: &str, kinds: &[String]) -> Option<WriteOptions> {
    let (own, printed_alike): (_, &[&str]) = match method {
        "sink_parquet" => (WriteOptions::parquet(), &[]),
        "sink_csv" => (WriteOptions::csv(), &["Boolean", "String", "Date", "Decimal", "Float32", "Float64"]),
        "sink_ndjson" => (WriteOptions::jsonl(), &["Boolean", "String", "Date"]),
        _ => return None,
    };
    let (is_parquet, mut compression) = (method == "sink_parquet", Compression::None);
    let options: serde_json::Value = serde_json::from_str(options).ok()?;
    for (name, value) in options.as_object()? {
        let is_usual = match name.as_str() {
            "compression" if is_parquet && (value == "zstd" || value == "snappy") => {
                compression = if value == "zstd" { Compression::Zstd } else { Compression::Snappy };
                true
            }
            "compression" => value == "uncompressed",
            "statistics" => {
                value == true
                    || *value == json!({"min": true, "max": true, "distinct_count": false, "null_count": true})
            }
            "credential_provider" => value.is_null() || value == "auto",
            "include_header" => value == true,
            "separator" => value == ",",
            "line_terminator" => value == "\n",
            "quote_char" => value == "\"",
            "null_value" => value.is_null() || value == "",
            "quote_style" => value.is_null() || value == "necessary",
            // These do not change a file's contents.
            "optimizations" | "maintain_order" | "mkdir" | "check_extension" | "batch_size" => true,
            _ => value.is_null() || value == false,
        };
        is_usual.then_some(())?;
    }
    let own =
        own.with_compression(compression).with_formulas(Formulas::Kept).without_views().with_signed_exponents(true);
    (is_parquet || kinds.iter().all(|kind| printed_alike.contains(&kind.as_str()))).then_some(own)
}

/// Lets a query that has not run use the columns of frames that an earlier one has loaded. Both are of one call of
/// `collect_all`, since between calls NumPy may write beneath a frame.
pub fn share_frames(query: &Query, earlier: &Query) {
    let pairs = query.executor().inputs.values().cartesian_product(earlier.executor().inputs.values());
    pairs.for_each(|(input, other)| input.borrow_cached_columns(other));
}
