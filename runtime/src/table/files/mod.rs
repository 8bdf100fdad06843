//! Tables of files: finding them, reading each format, and making one table of many.

mod bytes;
mod csv;
mod folder;
mod ipc;
mod json;
mod listing;
mod options;
mod parquet;
mod partitions;
mod table_formats;
mod text;
mod values;
mod widen;

use std::path::Path;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
pub(super) use folder::Folder;
use itertools::Itertools;
pub(super) use listing::expand;
pub(super) use options::Options;
use planfuse_compiler::node::Type;

pub(crate) use self::bytes::{DataFile, Window};
use super::{Categories, Stretch, categories};
use crate::Result;
use crate::isolate::guard;

/// One file's rows, in pieces.
trait Reader: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// The number of rows in each piece.
    fn pieces(&self) -> &[u64];

    /// With a `limit`, it may stop after so many rows.
    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>>;

    /// For each piece, in the file's own units.
    fn stretches(&self, _field: usize) -> Option<Vec<Stretch>> {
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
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
            "jsonl" | "ndjson" => Some(Self::Json),
            "arrow" | "arrows" | "feather" | "ipc" => Some(Self::Arrow),
            _ => None,
        }
    }

    fn by_extension(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }

    /// Hive gives its Parquet files no extension.
    fn of(path: &Path, options: &Options) -> Self {
        options.format.or(Self::by_extension(path)).unwrap_or(Self::Parquet)
    }

    fn open(self, file: DataFile, options: &Options) -> Result<Box<dyn Reader>> {
        Ok(match self {
            Self::Parquet => Box::new(parquet::Parquet::open(file, options)?),
            Self::Csv => Box::new(csv::Csv::open(file, options)?),
            Self::Json => Box::new(json::JsonLines::open(file, options)?),
            Self::Arrow => Box::new(ipc::Ipc::open(file, options)?),
        })
    }
}

/// Whether the extension is that of a format that can be read.
pub(crate) fn names_a_format(path: &Path) -> bool {
    Format::by_extension(path).is_some()
}
