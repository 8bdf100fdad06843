//! A query's table serialised for another process: its files' paths, or else its rows.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{FileSet, Input, Registered, Snapshot, Table};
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

/// Rows are streams of Arrow's IPC format.
#[derive(Serialize, Deserialize)]
enum Contents {
    Files(Files, Shape),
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

/// Tasks share out rows by number, so all must see the same ones. Each machine may have its own copy of the files,
/// so their contents are compared, and not their times or inodes.
#[derive(PartialEq, Serialize, Deserialize)]
struct Shape {
    sizes: Vec<u64>,
    checksums: Vec<u32>,
    pieces: Vec<u64>,
    columns: Vec<String>,
}

impl Shape {
    fn of(table: &Snapshot) -> Result<Self> {
        let column = |field: &Arc<Field>| format!("{:?} {}", field.name(), field.data_type());
        Ok(Self {
            checksums: table.checksums()?.to_vec(),
            sizes: table.source.files().iter().flat_map(|it| &it.files).map(|file| file.len).collect(),
            pieces: table.pieces().to_vec(),
            columns: table.schema().fields().iter().map(column).collect(),
        })
    }

    fn summary(&self) -> String {
        let (bytes, rows) = (self.sizes.iter().sum::<u64>(), self.pieces.iter().sum::<u64>());
        let checksum = self.checksums.iter().fold(0, |all, one| all ^ one);
        format!(
            "{} files, {bytes} bytes, {rows} rows, {} columns, checksum {checksum:08x}",
            self.sizes.len(),
            self.columns.len()
        )
    }
}

/// The columns that the query reads, in the order of its numbers for them.
fn rows_of(input: &Input) -> Result<Vec<u8>> {
    let (table, all) = (&input.table, input.table.schema());
    let mut fields = input.positions.values().map(|&at| all.field(at).clone().with_nullable(true)).collect_vec();
    // It takes no room, and counts the rows if no column is read.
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
        Ok(Self { name, positions: input.positions.clone(), contents: Contents::Files(files, Shape::of(table)?) })
    }

    /// `remembered` opens a table of files under a key, so that a later query over the same ones reads no footer again.
    pub fn open(self, stress: Stress, remembered: impl FnOnce(&str, Table) -> Result<Arc<Snapshot>>) -> Result<Input> {
        let Self { name, positions, contents } = self;
        let table = match contents {
            Contents::Rows(bytes) => {
                let (schema, batches) = from_stream(&bytes)?;
                Registered::new(Table::from_batches(schema, batches), stress)?.snapshot()?
            }
            Contents::Files(files, wanted) => {
                // No path has a zero byte, so SQL cannot name the same key.
                let table = remembered(&format!("\0{files:?}"), files.into_table()?)?;
                let found = Shape::of(&table)?;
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
        let mut columns = vec![];
        if let Some((schema, batches)) =
            self.listed.as_deref().filter(|it| !it.is_empty()).map(from_stream).transpose()?
        {
            let names = schema.fields().iter().map(|field| field.name().clone());
            columns.extend(names.zip(batches.iter().flat_map(RecordBatch::columns).cloned()));
        }
        let paths = self.paths.into_iter().map(Into::into).collect();
        let table = if self.listed.is_some() { Table::listed(paths, columns) } else { Table::from_paths(paths) };
        self.options.iter().try_fold(table, |table, (name, value)| table.with_option(name, value))
    }
}
