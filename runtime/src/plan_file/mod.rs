//! Plan files: a query with its kernels, compiled ahead of time. `docs/plan-files.md` describes the format.
//!
//! The first section, the query, is for every later release to read. The others hold programs, which only a release
//! with the same contract between compiler and runtime uses. Any other compiles the query again.

mod assumptions;
mod compile;
mod container;
mod contract;
mod programs;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, TimeUnit};
pub use compile::Code;
use itertools::Itertools;
use planfuse_compiler::node::{TableSchema, Type};
pub use programs::{program_for, with_other_contract};
use serde::{Deserialize, Serialize};

use self::programs::Index;
use crate::isolate::{guard, isolate};
use crate::query::Bound;
use crate::table::observable_type;
use crate::{Error, Query, Result, Session};

/// A query that [`Query::compile`] has compiled ahead of time: the contents of a `.plan` file.
///
/// It holds machine code, so trust it as you would a program. Clones are cheap. `Display` gives a summary for people.
#[derive(Clone)]
pub struct PlanFile(Arc<Contents>);

struct Contents {
    bytes: Vec<u8>,
    sections: Vec<Range<usize>>,
    query: StoredQuery,
    /// Nothing if the programs are for another contract.
    index: Option<Index>,
}

/// The first section, as JSON.
#[derive(Serialize, Deserialize)]
struct StoredQuery {
    /// The version of planfuse that wrote it.
    release: String,
    /// See [`contract::CONTRACT`].
    contract: u32,
    architectures: Vec<String>,
    /// For each table, the Arrow type of each column that the query reads.
    tables: BTreeMap<String, BTreeMap<String, String>>,
    parameters: BTreeMap<String, Type>,
    #[serde(rename = "query")]
    source: Bound,
}

impl PlanFile {
    /// Reads a file, and checks that it is whole.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::file(path, cause))?;
        Self::from_bytes(bytes).map_err(|cause| Error::Plan(format!("{}: {cause}", path.display())))
    }

    /// Fails with [`Error::Plan`] if the bytes are truncated, damaged or of a newer format.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        guard(|| {
            let sections = container::read(&bytes).map_err(Error::Plan)?;
            let section = |number: usize| sections.get(number).map_or(&[][..], |section| &bytes[section.clone()]);
            let query: StoredQuery = serde_json::from_slice(section(0)).map_err(|cause| {
                Error::Plan(format!("the plan file's query is damaged, or needs a newer release of planfuse: {cause}"))
            })?;
            let damaged = |cause| Error::Plan(format!("the plan file's query is damaged: {cause}"));
            query.source.plan.verify().map_err(damaged)?;
            let index = (query.contract == contract::CONTRACT).then(|| programs::decode(section(1)).ok()).flatten();
            Ok(Self(Arc::new(Contents { bytes, sections, query, index })))
        })
    }

    /// What to write to a `.plan` file. The same query, tables, architectures and NVRTC give the same bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The query's text, into which its errors point. Empty if it was built without SQL.
    pub fn sql(&self) -> &str {
        &self.0.query.source.sql
    }

    /// The tables that a session must have to run it, sorted.
    pub fn table_names(&self) -> Vec<String> {
        self.0.query.tables.keys().cloned().collect()
    }

    /// Whether its kernels are for another release. Its query still runs, and is compiled again when it does.
    pub fn is_outdated(&self) -> bool {
        self.0.index.is_none()
    }

    /// The type of a table's column, if the query reads it.
    pub(crate) fn stored_type(&self, table: &str, column: &str) -> Option<Type> {
        Type::from_arrow(&self.0.query.tables.get(table)?.get(column)?.parse().ok()?)
    }

    /// For each column that the query reads of a table, its position in the table that is to stand for it.
    pub(crate) fn positions(
        &self,
        wanted: &TableSchema,
        fields: &BTreeSet<usize>,
        found: &Schema,
    ) -> Result<BTreeMap<usize, usize>> {
        let (mut positions, mut problems) = (BTreeMap::new(), vec![]);
        for &field in fields {
            let name = &wanted.fields[field].name;
            let stored = self.0.query.tables.get(&wanted.name).and_then(|columns| columns.get(name));
            let stored: DataType = match stored {
                Some(text) => {
                    text.parse().map_err(|cause| Error::Plan(format!("the plan's type for {name:?}: {cause}")))?
                }
                // A later release may read a column that the file's own did not.
                None => wanted.fields[field].ty.map_or(DataType::Null, Type::to_arrow),
            };
            let mut named = found.fields().iter().positions(|field| field.name() == name);
            match (named.next(), named.next()) {
                (None, _) => {
                    let near = found.fields().iter().find(|field| field.name().eq_ignore_ascii_case(name));
                    let near = near.map_or(String::new(), |field| format!(" (but has {:?})", field.name()));
                    problems.push(format!("it has no column {name:?}{near}"));
                }
                (Some(_), Some(_)) => problems.push(format!("it has two columns named {name:?}")),
                (Some(position), None) => {
                    let [has, needs] = [found.field(position).data_type(), &stored].map(observable_type);
                    if has != needs {
                        let remedy = remedy(name, found.field(position).data_type(), &stored);
                        problems.push(format!("its column {name:?} is {has} where the plan needs {needs}{remedy}"));
                    }
                    positions.insert(field, position);
                }
            }
        }
        match problems.is_empty() {
            true => Ok(positions),
            false => {
                Err(Error::Plan(format!("table {:?} does not fit the plan: {}", wanted.name, problems.join("; "))))
            }
        }
    }

    pub(crate) fn why_outdated(&self) -> String {
        format!("the plan's kernels are for another release of planfuse ({})", self.0.query.release.escape_debug())
    }

    pub(crate) fn source(&self) -> &Bound {
        &self.0.query.source
    }

    fn section(&self, number: usize) -> Result<&[u8]> {
        let section = self.0.sections.get(number).ok_or_else(|| Error::Plan("the plan file lacks a section".into()))?;
        Ok(&self.0.bytes[section.clone()])
    }
}

/// Names the read option, if there is one, that would give a column the type that a plan needs.
fn remedy(column: &str, has: &DataType, needs: &DataType) -> String {
    match (has, needs) {
        (DataType::Timestamp(TimeUnit::Microsecond, _), DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
            " (if it is stored as INT96, set the read option int96=ns)".into()
        }
        (_, DataType::FixedSizeBinary(16)) => " (if it has UUIDs, set the read option uuid=binary)".into(),
        _ if needs.is_string() => {
            format!(" (if it is CSV, JSON or a partition key, set the read option text={column})")
        }
        _ => String::new(),
    }
}

impl Session {
    /// Prepares a plan file's query over this session's tables of the same names.
    ///
    /// They may hold any rows, and other columns too, in any order. A column that the query reads must have the type
    /// that it was compiled for; otherwise this fails with [`Error::Plan`]. On a GPU the query needs no NVRTC.
    pub fn plan(&self, file: &PlanFile) -> Result<Query> {
        let _range = crate::profiling::nvtx_range("open plan");
        isolate(|| Query::new(self.clone(), file.source().clone(), Some(file.clone()), |name| self.table(name)))
    }
}

impl fmt::Display for PlanFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let StoredQuery { release, architectures, tables, parameters, .. } = &self.0.query;
        let (release, architectures) =
            (release.escape_debug(), architectures.iter().map(|it| it.escape_debug()).join(", "));
        writeln!(f, "compiled by planfuse {release} for {architectures}; {} bytes", self.0.bytes.len())?;
        for (name, columns) in tables {
            let ty = |stored: &String| stored.parse().map_or(stored.clone(), |arrow| observable_type(&arrow));
            let columns =
                columns.iter().map(|(name, stored)| format!("{} {}", name.escape_debug(), ty(stored).escape_debug()));
            writeln!(f, "table {} ({})", name.escape_debug(), columns.format(", "))?;
        }
        parameters.iter().try_for_each(|(name, ty)| writeln!(f, "parameter ${} {ty}", name.escape_debug()))?;
        match &self.0.index {
            Some(index) => index.fmt(f),
            None => writeln!(f, "{}, so its query is compiled again when it runs", self.why_outdated()),
        }
    }
}

impl fmt::Debug for PlanFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlanFile").field("sql", &self.sql()).finish_non_exhaustive()
    }
}
