//! A query's table serialised for another process: its files' paths, or else its rows.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{FileSet, Input, Registered, Snapshot, Table, checksums};
use crate::formats::{from_stream, to_stream};
use crate::storage::absolute;
use crate::stress::Stress;
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct SerializedTable {
    name: String,
    positions: BTreeMap<usize, usize>,
    contents: Contents,
}

/// A table's files, or its rows as an Arrow IPC stream.
#[derive(Serialize, Deserialize)]
enum Contents {
    Files(Files, Fingerprint),
    Rows(Vec<u8>),
}

/// A [`FileSet`] as bytes.
#[derive(Debug, Serialize, Deserialize)]
struct Files {
    paths: Vec<OsString>,
    /// The partition columns as a stream of one batch, or no bytes if there are none.
    listed: Option<Vec<u8>>,
    options: Vec<(String, String)>,
}

/// Tells whether a worker's files equal the client's, as they must since tasks divide the rows by number. Each machine
/// may have its own copy, so this compares contents, and not times or inodes.
#[derive(PartialEq, Serialize, Deserialize)]
struct Fingerprint {
    sizes: Vec<u64>,
    checksums: Vec<u32>,
    pieces: Vec<u64>,
    columns: Vec<String>,
}

impl Fingerprint {
    fn of(table: &Snapshot) -> Result<Self> {
        let column = |field: &Arc<Field>| format!("{:?} {}", field.name(), field.data_type());
        Ok(Self {
            checksums: checksums::of(table)?.to_vec(),
            sizes: table.source.files().iter().flat_map(|it| &it.files).map(|file| file.len).collect(),
            pieces: table.pieces().to_vec(),
            columns: table.schema().fields().iter().map(column).collect(),
        })
    }

    fn summary(&self) -> String {
        let (bytes, rows) = (self.sizes.iter().sum::<u64>(), self.pieces.iter().sum::<u64>());
        let checksum = self.checksums.iter().fold(0, |all, one| all ^ one);
        let (files, columns) = (self.sizes.len(), self.columns.len());
        format!("{files} files, {bytes} bytes, {rows} rows, {columns} columns, checksum {checksum:08x}")
    }
}

/// Serialises the columns that the query reads, in the order of the query's numbers for them.
fn rows_of(input: &Input) -> Result<Vec<u8>> {
    let (table, all) = (&input.table, input.table.schema());
    let mut fields = input.positions.values().map(|&at| all.field(at).clone().with_nullable(true)).collect_vec();
    // A column of the Null type takes no room, and keeps the number of rows if no other is read.
    fields.push(Field::new("", DataType::Null, true));
    let schema = Arc::new(Schema::new(fields));
    let batch = |(piece, &rows): (usize, &u64)| {
        let column = |&at: &usize| -> Result<ArrayRef> {
            let arrays = table.source.read(piece, at)?;
            let whole = concat(&arrays.iter().map(AsRef::as_ref).collect_vec());
            whole.and_then(|whole| cast(&whole, all.field(at).data_type())).map_err(Error::internal)
        };
        let mut columns: Vec<ArrayRef> = input.positions.values().map(column).try_collect()?;
        columns.push(Arc::new(NullArray::new(rows as usize)));
        RecordBatch::try_new(schema.clone(), columns).map_err(Error::internal)
    };
    let batches: Vec<_> = table.pieces().iter().enumerate().map(batch).try_collect()?;
    to_stream(&schema, &batches)
}

impl SerializedTable {
    pub fn of(input: &Input) -> Result<Self> {
        let (name, table) = (input.name.clone(), &input.table);
        if table.rows().is_none() {
            return Err(Error::without_data(&name));
        }
        let Some(FileSet { paths, listed, options }) = table.source.files().map(|files| &files.set) else {
            let positions = input.positions.keys().copied().zip(0..).collect();
            return Ok(Self { name, positions, contents: Contents::Rows(rows_of(input)?) });
        };
        let stream = |partitions: Vec<_>| {
            let batch =
                (!partitions.is_empty()).then(|| RecordBatch::try_from_iter(partitions).map_err(Error::internal));
            batch.transpose()?.map_or(Ok(vec![]), |batch| to_stream(&batch.schema(), &[batch]))
        };
        let paths = paths.iter().map(|path| absolute(path).map(Into::into)).try_collect()?;
        let files = Files { paths, listed: listed.clone().map(stream).transpose()?, options: options.given.clone() };
        Ok(Self { name, positions: input.positions.clone(), contents: Contents::Files(files, Fingerprint::of(table)?) })
    }

    /// Opens the table on a worker. `remembered` caches a table of files by a key, so footers are read only once.
    pub fn open(self, stress: Stress, remembered: impl FnOnce(&str, Table) -> Result<Arc<Snapshot>>) -> Result<Input> {
        let Self { name, positions, contents } = self;
        let table = match contents {
            Contents::Rows(bytes) => {
                let (schema, batches) = from_stream(&bytes).map_err(Error::internal)?;
                Registered::new(Table::from_batches(schema, batches), stress)?.snapshot()?
            }
            Contents::Files(files, wanted) => {
                // No path has a zero byte, so SQL cannot name the same key.
                let table = remembered(&format!("\0{files:?}"), files.into_table()?)?;
                let found = Fingerprint::of(&table)?;
                if found != wanted {
                    return Err(Error::Table(format!(
                        "the files of table {name:?} on a worker ({}) differ from those on the client ({}); give \
                         every worker the same files, and run the query again if they have just changed",
                        found.summary(),
                        wanted.summary()
                    )));
                }
                table
            }
        };
        Ok(Input { name, table, positions, rows: None })
    }
}

impl Files {
    fn into_table(self) -> Result<Table> {
        let paths: Vec<PathBuf> = self.paths.into_iter().map(Into::into).collect();
        let table = match self.listed.as_deref() {
            None => Table::from_paths(paths),
            Some([]) => Table::listed(paths, vec![]),
            Some(stream) => {
                let (schema, batches) = from_stream(stream).map_err(Error::internal)?;
                let names = schema.fields().iter().map(|field| field.name().clone());
                Table::listed(paths, names.zip(batches.iter().flat_map(RecordBatch::columns).cloned()).collect())
            }
        };
        table.with_options(&self.options)
    }
}
