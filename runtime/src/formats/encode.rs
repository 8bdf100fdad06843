//! What the encoders of all formats share. A file is a header, slices of rows that are encoded independently, and a footer.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::ipc::Block;
use itertools::Itertools;
use parquet::file::metadata::RowGroupMetaData;
use planfuse_compiler::node::Type;

use super::Formulas;
use super::names::unique_names;
use crate::Result;
use crate::device::Queue;

/// How the pages of a Parquet file are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Quick to write and to read.
    #[default]
    Snappy,
    /// Smaller, and slower to write.
    Zstd,
    /// Not at all.
    None,
}

/// What an encoder needs to know of a file.
#[derive(Clone)]
pub(crate) struct EncodeOptions {
    /// The columns as they are written. All are nullable.
    pub schema: SchemaRef,
    /// Only Parquet uses it.
    pub compression: Compression,
    /// Only CSV uses it.
    pub formulas: Formulas,
    /// Whether CSV has `1e+16` for `1e16`.
    pub signs_exponents: bool,
    /// For tests: a device encoder waits for its kernels, and declines no result for being small.
    pub always_on_device: bool,
}

/// Encodes on the host. Many threads use it at once.
pub(crate) trait Encoder: Send + Sync {
    /// How many rows to encode together, if each takes about so many bytes in memory.
    fn slice_rows(&self, row_bytes: usize) -> usize;

    fn header(&self) -> Result<Encoded> {
        Ok(Encoded::default())
    }

    /// The batch may have other names than the file, and views where the file has another type of string.
    fn encode(&self, batch: &RecordBatch) -> Result<Encoded>;

    /// `slices` has the place of each slice in the file.
    fn footer(&self, _slices: Vec<Placed>) -> Result<Vec<u8>> {
        Ok(vec![])
    }
}

/// Encodes rows that are on a GPU. It may decline any of them with a reason, and the host then encodes those.
pub(crate) trait DeviceEncoder: Send + Sync {
    /// How many rows to encode together, of so many that each take about `row_bytes`.
    fn slice_rows(&self, rows: usize, row_bytes: usize) -> Result<usize, &'static str>;

    /// Returns once the bytes are on the host. Several threads call it at once, each with a queue of its own.
    fn encode(&self, slice: &DeviceSlice, queue: &dyn Queue) -> Result<Result<Encoded, &'static str>>;
}

/// Some rows of a result in device memory. All work on them has finished.
pub(crate) struct DeviceSlice {
    pub rows: usize,
    pub columns: Vec<SliceColumn>,
    /// The address of the first of the buffers that long strings' views point into, or 0. See `VIEW_BUFFER_BYTES`.
    pub text: u64,
}

/// The addresses of a slice's first row. Values are in Arrow's layout for `ty`, but booleans and validity take a byte.
pub(crate) struct SliceColumn {
    pub ty: Type,
    pub values: u64,
    pub validity: Option<u64>,
}

/// A slice of rows as it will lie in a file.
#[derive(Default)]
pub(crate) struct Encoded {
    /// They are written one after another.
    pub bytes: Vec<Buffer>,
    /// In Parquet, its row groups. Their offsets count from the start of `bytes`.
    pub row_groups: Vec<RowGroupMetaData>,
    /// In Arrow, its record batch, with the offset 0.
    pub block: Option<Block>,
    /// In CSV, the cells that were escaped as formulas.
    pub escaped_cells: u64,
}

/// A slice that has been written: where it starts in its file, and what is left of it without its bytes.
pub(crate) type Placed = (u64, Encoded);

impl From<Vec<u8>> for Encoded {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes: vec![Buffer::from_vec(bytes)], ..Self::default() }
    }
}

/// Renames columns that share a name, with a note for each. Readers that find columns by name would lose all but one.
pub(crate) fn with_distinct_names(schema: &Schema, notes: &mut Vec<String>) -> SchemaRef {
    let given = schema.fields().iter().map(|field| field.name().clone()).collect_vec();
    let rename = |(field, name): (&FieldRef, String)| {
        if name != *field.name() {
            notes.push(format!("another column is named {:?}, so this one is written as {name:?}", field.name()));
        }
        field.as_ref().clone().with_name(name)
    };
    let names = unique_names(&given, |_| String::new());
    Arc::new(Schema::new(schema.fields().iter().zip(names).map(rename).collect_vec()))
}
