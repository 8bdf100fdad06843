//! File formats, each behind the trait [`Format`], and what they share: read options, and the typing of text.

pub mod categories;
mod csv;
mod encode;
mod ipc;
mod json;
mod metadata;
pub mod names;
mod options;
mod parquet;
pub mod partitions;
pub mod table_formats;
mod text;
pub mod text_table;
mod times;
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
pub use self::csv::Formulas;
pub use self::encode::{EncodeError, EncodeRequest, encode};
pub(crate) use self::ipc::{from_stream, to_stream};
pub(crate) use self::metadata::{Bounds, PieceMetadata, Stored, claims};
pub(crate) use self::options::Options;
pub use self::times::printable;
use crate::device::{DeviceColumn, FixedKernels, Queue};
use crate::isolate::guard;
use crate::storage::{DataFile, OpenFile, Turn};
use crate::{Error, Result};

pub(crate) const PARQUET: &dyn Format = &parquet::ParquetFormat;
const FORMATS: [&dyn Format; 4] = [PARQUET, &csv::CsvFormat, &json::JsonFormat, &ipc::ArrowFormat];

/// All that the floors above know of a file format. The defaults suit text.
pub(crate) trait Format: Debug + Sync {
    /// The extensions of its files. The first is also its name.
    fn extensions(&self) -> &[&str];

    /// A reader for each of a table's files. They are opened together, so that text can be typed alike in all.
    fn open(&self, files: &[DataFile], options: &Options) -> Result<Vec<Box<dyn Reader>>>;

    /// Writes a result as one file.
    fn encode(&self, request: EncodeRequest) -> Result<(), EncodeError>;

    /// Whether its files state the types of their columns.
    fn stores_types(&self) -> bool {
        false
    }

    /// Whether its readers give [`Reader::metadata`], so that a column need not be read for its size or its range.
    fn has_metadata(&self) -> bool {
        false
    }

    /// Where a file keeps that metadata.
    fn footer(&self, _: &OpenFile) -> io::Result<Range<u64>> {
        Ok(0..0)
    }

    /// What `explain` calls one of its pieces.
    fn piece_name(&self) -> &'static str {
        "piece"
    }

    /// Without one, the host decodes every column and uploads it.
    fn device_decoder(&self) -> Option<DeviceDecoder> {
        None
    }
}

impl PartialEq for dyn Format {
    fn eq(&self, other: &Self) -> bool {
        self.extensions() == other.extensions()
    }
}

/// Decodes on a GPU, and waits for it to finish. It reads the files when its turn comes.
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
    /// Fails once the work should stop.
    pub check: &'a (dyn Fn() -> Result<()> + Sync),
}

/// Decodes one file on the host. Its rows come in *pieces*, such as row groups, whose columns are read independently.
pub(crate) trait Reader: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// The number of rows in each piece.
    fn pieces(&self) -> &[u64];

    /// Decodes one column of one piece. With a `limit`, it may stop after so many rows.
    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>>;

    /// What the file says of a column in each piece, in the file's own units.
    fn metadata(&self, _field: usize) -> Option<Vec<PieceMetadata>> {
        None
    }

    /// Whether [`Self::read`] gives a column's dictionaries in the order in which its writer had them.
    fn keeps_dictionaries(&self, _field: usize) -> bool {
        true
    }

    /// Nothing unless the column is an ordered categorical. The first row of a piece comes with its whole dictionary.
    fn categories(&self, field: usize) -> Option<Categories> {
        let schema = self.schema();
        let is_text = Type::from_arrow(schema.field(field).data_type()) == Some(Type::Text);
        categories::of_field(schema.field(field), || {
            if !self.keeps_dictionaries(field) {
                // Numbers then have their own order, as they do for pandas.
                return if is_text { Err("its file's writer did not store that order".into()) } else { Ok(vec![]) };
            }
            let pieces = (0..self.pieces().len()).filter(|&piece| self.pieces()[piece] > 0);
            let first_rows = pieces.map(|piece| guard(|| self.read(piece, field, Some(1))));
            first_rows.flatten_ok().try_collect().map_err(|cause| format!("it cannot be read: {cause}"))
        })
    }
}

/// A file of no bytes, which some writers leave for a part without rows.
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
fn named(name: &str) -> Option<&'static dyn Format> {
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
fn open_apart<R: Reader + 'static>(
    files: &[DataFile],
    open: impl Fn(DataFile) -> Result<R> + Sync,
) -> Result<Vec<Box<dyn Reader>>> {
    open_each(files, |_, file| {
        Ok(if file.len == 0 { Box::new(Empty) as _ } else { Box::new(open(file.clone())?) as _ })
    })
}

/// Opens files in parallel, each with its number. The error is that of the first file that has one.
fn open_each<T: Send>(files: &[DataFile], open: impl Fn(usize, &DataFile) -> Result<T> + Sync) -> Result<Vec<T>> {
    let open = |(number, file)| blaming(file, || "it is damaged".into(), || open(number, file));
    files.par_iter().enumerate().map(open).collect::<Vec<_>>().into_iter().collect()
}

/// Decoders panic on some damaged files.
pub(crate) fn blaming<T>(
    file: &DataFile,
    place: impl FnOnce() -> String,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    guard(work).map_err(|error| match error {
        Error::Internal(cause) => file.problem(format!("{}: {cause}", place())),
        other => other,
    })
}

/// The file's name without an extension that says how it is compressed.
fn unpacked(path: &Path) -> &Path {
    let has = |extension: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    path.file_stem().filter(|_| ["gz", "gzip", "zst", "zstd"].iter().any(has)).map_or(path, Path::new)
}

/// A file's name without its extensions, if they are those of a format that can be read.
pub(crate) fn stem(path: &Path) -> Option<&OsStr> {
    by_extension(path).and(unpacked(path).file_stem())
}
