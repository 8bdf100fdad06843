//! What a file's footer says of one column in one piece: its statistics, its sizes and where it is stored.

use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};

use super::parquet::{NestedPages, Pages, Shape};
use super::text::device::TextCells;

#[derive(Clone, Default)]
pub(crate) struct PieceMetadata {
    pub bounds: Bounds,
    pub stored: Stored,
    /// The column's compressed and uncompressed sizes. Each is zero if it is unknown.
    pub file_bytes: u64,
    pub uncompressed_bytes: u64,
    /// An estimate from above of the total length of its strings. Zero if that is unknown.
    pub text_bytes: u64,
}

/// A column's statistics in one piece, in the units of the table's type. They may be wrong.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    /// No value is less than the first or greater than the second.
    pub min_max: Option<(Value, Value)>,
    /// Whether values may exceed the maximum: NaN may, and so may a string that starts with a truncated maximum.
    pub is_inexact: bool,
    pub nulls: Option<u64>,
}

/// Where a GPU's decoder finds a column's values.
#[derive(Clone)]
pub(crate) enum Stored {
    Pages(Pages),
    Nested(NestedPages),
    Text(TextCells),
    /// Every row has this value, which is not in the file.
    Repeated(Value),
    /// Only the host can decode it, for this reason.
    ForHost(&'static str),
}

impl Default for Stored {
    fn default() -> Self {
        Self::ForHost("its format has no decoder on the GPU")
    }
}

impl Stored {
    pub(crate) fn is_for_host(&self) -> bool {
        matches!(self, Self::ForHost(_)) || matches!(self, Self::Text(cells) if cells.is_for_host())
    }

    /// Only a nested column has one. A GPU decodes only pieces that agree in it together.
    pub(crate) fn shape(&self) -> Option<&Shape> {
        if let Self::Nested(nested) = self { Some(&nested.shape) } else { None }
    }

    /// The bytes of the piece that are read whichever of its columns are wanted.
    pub(crate) fn shared_bytes(&self) -> u64 {
        if let Self::Text(cells) = self { cells.piece_bytes() } else { 0 }
    }
}

impl PieceMetadata {
    pub(crate) fn repeated(value: Value, rows: u64) -> Self {
        let min_max = (value != Value::Null).then(|| (value.clone(), value.clone()));
        let bounds = Bounds { nulls: Some(if min_max.is_some() { 0 } else { rows }), min_max, is_inexact: false };
        Self { bounds, stored: Stored::Repeated(value), ..Default::default() }
    }
}

/// Combines the pieces' statistics into claims about a column's NULLs and range. `rows` has each piece's row count.
pub(crate) fn claims(metadata: &[PieceMetadata], rows: &[u64], ty: Type) -> ColumnFacts {
    let mut filled = metadata.iter().map(|meta| &meta.bounds).zip(rows).filter(|(_, rows)| **rows > 0);
    let with_values = filled.clone().filter(|(bounds, rows)| bounds.nulls != Some(**rows));
    let range = |(least, greatest): &(Value, Value)| Some(Range::new(least.as_exact()?, greatest.as_exact()?));
    let ranges: Option<Vec<Range>> = with_values.map(|(bounds, _)| range(bounds.min_max.as_ref()?)).collect();
    let range = ranges.and_then(|ranges| ranges.into_iter().reduce(Range::hull)).zip(ty.range());
    ColumnFacts {
        never_null: filled.all(|(bounds, _)| bounds.nulls == Some(0)),
        range: range.and_then(|(claimed, possible)| claimed.intersect(possible)),
        ..Default::default()
    }
}
