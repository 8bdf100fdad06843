//! What a file says, without being read, of one column in one piece of a table.

use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};

use super::parquet::Pages;

#[derive(Clone, Default)]
pub(crate) struct PieceMetadata {
    pub bounds: Bounds,
    pub stored: Stored,
    /// Its size in the file, and then its size once decompressed. Each is zero if it is unknown.
    pub file_bytes: u64,
    pub inflated_bytes: u64,
    /// About the most that its strings take when they lie end to end. Zero if that is unknown.
    pub text_bytes: u64,
}

/// A column's statistics in one piece, in the units of the table's type. They may be wrong.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    /// No value is less than the first or greater than the second.
    pub ends: Option<(Value, Value)>,
    /// The upper end may be passed by NaN, or by a string that starts with it, since it may have been cut short.
    pub is_open: bool,
    pub nulls: Option<u64>,
}

#[derive(Clone)]
pub(crate) enum Stored {
    Pages(Pages),
    /// Every row has this value, which is not in the file.
    Repeated(Value),
    /// Only the host can decode it, for this reason.
    ForHost(&'static str),
}

impl Default for Stored {
    fn default() -> Self {
        Self::ForHost("only Parquet has decoders on the GPU")
    }
}

impl PieceMetadata {
    pub(crate) fn repeated(value: Value, rows: u64) -> Self {
        let ends = (value != Value::Null).then(|| (value.clone(), value.clone()));
        let bounds = Bounds { nulls: Some(if ends.is_some() { 0 } else { rows }), ends, is_open: false };
        Self { bounds, stored: Stored::Repeated(value), ..Default::default() }
    }
}

/// What all pieces say together of a column's NULLs and range. `rows` has the number of rows in each piece.
pub(crate) fn claims(metadata: &[PieceMetadata], rows: &[u64], ty: Type) -> ColumnFacts {
    let mut filled = metadata.iter().map(|meta| &meta.bounds).zip(rows).filter(|(_, rows)| **rows > 0);
    let with_values = filled.clone().filter(|(bounds, rows)| bounds.nulls != Some(**rows));
    let range = |(least, greatest): &(Value, Value)| Some(Range::new(least.as_exact()?, greatest.as_exact()?));
    let ranges: Option<Vec<Range>> = with_values.map(|(bounds, _)| range(bounds.ends.as_ref()?)).collect();
    let range = ranges.and_then(|ranges| ranges.into_iter().reduce(Range::hull)).zip(ty.range());
    ColumnFacts {
        never_null: filled.all(|(bounds, _)| bounds.nulls == Some(0)),
        range: range.and_then(|(claimed, possible)| claimed.intersect(possible)),
        ..Default::default()
    }
}
