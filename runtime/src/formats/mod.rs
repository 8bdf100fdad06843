//! File formats, each behind the trait [`Format`], and what they share: read options, and the typing of text.

pub mod categories;
mod csv;
mod ipc;
mod json;
mod metadata;
pub mod names;
mod options;
pub mod parquet;
pub mod partitions;
pub mod table_formats;
mod text;
pub mod text_table;
pub mod uuid;
mod values;
pub mod widen;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::node::Type;
use rayon::prelude::*;

pub(crate) use self::categories::Categories;
pub(crate) use self::ipc::{from_stream, to_stream};
pub(crate) use self::metadata::{Bounds, PieceMetadata, Stored, claims};
pub(crate) use self::options::Options;
use crate::isolate::guard;
use crate::storage::DataFile;
use crate::{Error, Result};

/// One file's rows, in pieces.
pub(crate) trait Reader: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// The number of rows in each piece.
    fn pieces(&self) -> &[u64];

    /// With a `limit`, it may stop after so many rows.
    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>>;

    /// For each piece, in the file's own units.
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Parquet,
    Csv,
    Json,
    Arrow,
}

impl Format {
    fn named(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "parquet" => Some(Self::Parquet),
            "csv" | "tsv" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "arrow" | "arrows" | "feather" | "ipc" => Some(Self::Arrow),
            _ => None,
        }
    }

    fn by_extension(path: &Path) -> Option<Self> {
        Self::named(unpacked(path).extension()?.to_str()?)
    }

    /// Hive gives its Parquet files no extension.
    pub fn of(path: &Path, options: &Options) -> Self {
        options.format.or(Self::by_extension(path)).unwrap_or(Self::Parquet)
    }

    /// A reader for each of a table's files.
    pub fn open(self, files: &[DataFile], options: &Options) -> Result<Vec<Box<dyn Reader>>> {
        let each = |open: fn(DataFile, &Options) -> Result<Box<dyn Reader>>| {
            open_each(
                files,
                |_, file| if file.len == 0 { Ok(Box::new(Empty) as _) } else { open(file.clone(), options) },
            )
        };
        match self {
            Self::Parquet => each(|file, options| Ok(Box::new(parquet::Parquet::open(file, options)?))),
            Self::Arrow => each(|file, options| Ok(Box::new(ipc::Ipc::open(file, options)?))),
            Self::Csv => csv::open(files, options),
            Self::Json => json::open(files, options),
        }
    }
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
    Format::by_extension(path).and(unpacked(path).file_stem())
}
