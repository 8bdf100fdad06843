//! File formats, each behind the trait [`Format`], and what they share: read options, and type inference for text.

pub mod categories;
pub mod cells;
mod chunk_column;
mod csv;
mod device_encode;
mod encode;
mod ipc;
mod ipc_encode;
mod json;
mod metadata;
pub mod names;
mod options;
mod parquet;
pub mod partitions;
pub mod table_formats;
mod text;
pub mod text_table;
pub mod uuid;
mod values;
pub mod widen;

use std::ffi::OsStr;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::Type;
use rayon::prelude::*;

pub(crate) use self::categories::Categories;
pub(crate) use self::chunk_column::ChunkColumn;
pub use self::csv::Formulas;
pub(crate) use self::device_encode::{cell_bytes, column_words};
pub use self::encode::Compression;
pub(crate) use self::encode::{
    DeviceEncoder, DeviceSlice, EncodeOptions, Encoded, Encoder, Placed, SliceColumn, with_distinct_names,
};
pub(crate) use self::ipc::{from_stream, to_stream};
pub(crate) use self::metadata::{Bounds, PieceMetadata, Stored, claims};
pub(crate) use self::options::Options;
pub(crate) use self::text::device::Gpu;
use crate::device::{DeviceColumn, FixedKernels, KernelCache, Queue};
use crate::isolate::guard;
use crate::storage::{DataFile, OpenFile, Turn};
use crate::{Error, ExecutionContext, Result};

pub(crate) const PARQUET: &dyn Format = &parquet::ParquetFormat;
const FORMATS: [&dyn Format; 4] = [PARQUET, &csv::CsvFormat, &json::JsonFormat, &ipc::ArrowFormat];

/// All that tables and scans know of a file format. The default methods suit a text format.
pub(crate) trait Format: Debug + Sync {
    /// The extensions of its files. The first is also its name.
    fn extensions(&self) -> &[&str];

    /// Opens a reader for each of a table's files. All are opened together, so that type inference sees them all.
    fn open(&self, files: &[DataFile], options: &Options, opening: &Opening) -> Result<Vec<Box<dyn Reader>>>;

    /// The format's encoder for the host.
    fn encoder(&self, options: &EncodeOptions) -> Result<Box<dyn Encoder>>;

    /// Makes its encoder for a GPU.
    fn device_encoder(&self) -> Option<NewDeviceEncoder> {
        None
    }

    /// Whether its files state the types of their columns. If not, they are text: opening one reads all of it, and
    /// reading one column splits all the others too.
    fn stores_types(&self) -> bool {
        false
    }

    /// Whether its readers give [`Reader::metadata`], so that a column need not be read for its size or its range.
    fn has_metadata(&self) -> bool {
        false
    }

    /// The byte range in which a file keeps that metadata.
    fn footer(&self, _: &OpenFile) -> io::Result<Range<u64>> {
        Ok(0..0)
    }

    /// What `explain` calls one of its pieces.
    fn piece_name(&self) -> &'static str {
        "piece"
    }

    /// The format's decoder for a GPU. Without one, the host decodes every column and uploads it.
    fn device_decoder(&self) -> Option<DeviceDecoder> {
        None
    }
}

impl PartialEq for dyn Format {
    fn eq(&self, other: &Self) -> bool {
        self.extensions() == other.extensions()
    }
}

/// The circumstances in which files of text are opened. None but `is_sample` changes what they hold.
#[derive(Clone, Copy, Default)]
pub(crate) struct Opening<'a> {
    /// Only the start of each file is read, for a guess at the schema.
    pub is_sample: bool,
    /// See [`crate::stress::Stress::text_block_bytes`].
    pub block_bytes: Option<u64>,
    /// That of the run which needs the files, if there is one.
    pub context: Option<&'a ExecutionContext>,
    pub gpu: Option<&'a Gpu>,
}

impl Opening<'_> {
    /// On the host, with nothing to stop it.
    pub fn under(stress: crate::stress::Stress) -> Self {
        Self { block_bytes: stress.text_block_bytes, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        self.context.map_or(Ok(()), ExecutionContext::check)
    }
}

/// It is called before the query runs, so that kernels can compile meanwhile. It must not wait for them.
pub(crate) type NewDeviceEncoder = fn(&EncodeOptions, &Arc<KernelCache>, &dyn Queue) -> Result<Box<dyn DeviceEncoder>>;

/// Decodes on a GPU, and waits for it to finish. It must not start to read the files before its [`Turn`].
pub(crate) type DeviceDecoder = fn(&DecodeRequest, Turn) -> Result<Vec<Decoded>>;

/// A column on the device, or the reason why the host must decode it.
pub(crate) type Decoded = Result<DeviceColumn, &'static str>;

/// Some columns of some pieces of a table, which are to become one chunk on a device.
pub(crate) struct DecodeRequest<'a> {
    /// Each piece's number in the table, its count of rows, and its file.
    pub pieces: Vec<(usize, u64, &'a DataFile)>,
    /// Each column's type, the facts that decide its layout, and its metadata for all the table's pieces.
    pub columns: Vec<(Type, &'a ColumnFacts, &'a [PieceMetadata])>,
    pub kernels: &'a FixedKernels,
    pub queue: &'a dyn Queue,
    /// Fails once the query has been cancelled or has timed out.
    pub check: &'a (dyn Fn() -> Result<()> + Sync),
}

/// Decodes one file on the host. Its rows come in *pieces*, such as row groups, whose columns are read independently.
pub(crate) trait Reader: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// The number of rows in each piece.
    fn pieces(&self) -> &[u64];

    /// How many pieces a GPU has checked in place of the host, when the file was opened.
    fn device_surveyed_pieces(&self) -> u64 {
        0
    }

    /// Decodes one column of one piece. With a `limit`, it may stop after so many rows.
    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>>;

    /// Decodes several columns of one piece.
    fn read_together(&self, piece: usize, fields: &[usize], limit: Option<usize>) -> Result<Vec<Vec<ArrayRef>>> {
        fields.iter().map(|&field| self.read(piece, field, limit)).collect()
    }

    /// As [`Self::read`], for a struct that then has only the fields along a path. Nothing if it has to be read whole.
    fn read_member(
        &self,
        _piece: usize,
        _field: usize,
        _path: &[String],
        _limit: Option<usize>,
    ) -> Option<Result<Vec<ArrayRef>>> {
        None
    }

    /// The statistics and sizes in each piece of a column, or of the field at a path within it. Values are in the units of
    /// this file's type for that.
    fn metadata(&self, _field: usize, _path: &[String]) -> Option<Vec<PieceMetadata>> {
        None
    }

    /// Whether [`Self::read`] gives a column's dictionaries in the order in which its writer had them.
    fn keeps_dictionaries(&self, _field: usize) -> bool {
        true
    }

    /// The categories of a column, if it is an ordered categorical. A piece's first row brings its dictionary.
    fn categories(&self, field: usize) -> Option<Categories> {
        let schema = self.schema();
        let is_text = Type::from_arrow(schema.field(field).data_type()) == Some(Type::Text);
        categories::of_field(schema.field(field), || {
            if !self.keeps_dictionaries(field) {
                // Categories that are numbers then sort by their values, as they do in pandas.
                return if is_text { Err("its file's writer did not store that order".into()) } else { Ok(vec![]) };
            }
            let pieces = (0..self.pieces().len()).filter(|&piece| self.pieces()[piece] > 0);
            let first_rows = pieces.map(|piece| guard(|| self.read(piece, field, Some(1))));
            first_rows.flatten_ok().try_collect().map_err(|cause| format!("it cannot be read: {cause}"))
        })
    }
}

/// The reader of a file of zero bytes, which some writers leave for a partition without rows.
struct Empty;

impl Reader for Empty {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    fn pieces(&self) -> &[u64] {
        &[]
    }

    fn read(&self, _: usize, _: usize, _: Option<usize>) -> Result<Vec<ArrayRef>> {
        Ok(vec![])
    }
}

/// The format of this name, or whose files have this extension.
pub(crate) fn named(name: &str) -> Option<&'static dyn Format> {
    FORMATS.into_iter().find(|format| format.extensions().iter().any(|own| own.eq_ignore_ascii_case(name)))
}

fn by_extension(path: &Path) -> Option<&'static dyn Format> {
    named(unpacked(path).extension()?.to_str()?)
}

/// The format of a file. It is Parquet if nothing tells, because Hive gives its Parquet files no extension.
pub(crate) fn format_of(path: &Path, options: &Options) -> &'static dyn Format {
    options.format.or(by_extension(path)).unwrap_or(PARQUET)
}

/// [`Format::open`] for a format whose files are opened independently of each other.
fn open_independently<R: Reader + 'static>(
    files: &[DataFile],
    open: impl Fn(DataFile) -> Result<R> + Sync,
) -> Result<Vec<Box<dyn Reader>>> {
    open_each(files, |_, file| {
        Ok(if file.len == 0 { Box::new(Empty) as _ } else { Box::new(open(file.clone())?) as _ })
    })
}

/// Opens files in parallel, each with its number. The error is that of the first file that has one.
fn open_each<T: Send>(files: &[DataFile], open: impl Fn(usize, &DataFile) -> Result<T> + Sync) -> Result<Vec<T>> {
    let open = |(number, file)| catch_damage(file, || "it is damaged".into(), || open(number, file));
    files.par_iter().enumerate().map(open).collect::<Vec<_>>().into_iter().collect()
}

/// Runs a decoder, and turns its panic into an error about the file, since libraries panic on some damaged files.
pub(crate) fn catch_damage<T>(
    file: &DataFile,
    place: impl FnOnce() -> String,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    guard(work).map_err(|error| match error {
        Error::Internal(cause) => file.problem(format!("{}: {cause}", place())),
        other => other,
    })
}

/// The file's name without a final `.gz` or `.zst`.
fn unpacked(path: &Path) -> &Path {
    let has = |extension: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    path.file_stem().filter(|_| ["gz", "gzip", "zst", "zstd"].iter().any(has)).map_or(path, Path::new)
}

/// A file's name without its extensions, if they are those of a format that can be read.
pub(crate) fn stem(path: &Path) -> Option<&OsStr> {
    by_extension(path).and(unpacked(path).file_stem())
}

/// Reads an unsigned little-endian integer of up to 16 bytes.
#[inline]
pub(crate) fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
}
