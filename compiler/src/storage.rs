//! How a table's columns lie in device memory. The runtime packs them so, and kernels read them so.
//!
//! A column that may be NULL has a validity part, a byte to a row. NULL rows hold zero or the empty string.

use crate::facts::ColumnFacts;
use crate::kernel::Prim;
use crate::node::{Range, Repr, Type};

/// Zeroed rows follow each part with a value per row, up to a multiple of this, so that vector loads need no guard.
pub const ROW_PADDING: u64 = 64;

/// Readable bytes after the last string of any buffer, so that strings can be read a word at a time.
pub const TEXT_PADDING: usize = 16;

/// A zone map has the least and the greatest value of each stretch of this many rows, encoded as the values are.
pub const ZONE_ROWS: u32 = 4096;

/// The most bytes in one string.
pub const LONGEST_STRING: u32 = i32::MAX as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Values: `value - base`, unsigned.
    Narrow { prim: Prim, base: i128 },
    /// Values: booleans or floats as they are.
    Plain(Prim),
    /// Values: positions in the dictionary, which is stored as `Text` is.
    Dictionary { codes: Prim, offsets: Prim },
    /// Bytes: the strings end to end. Offsets: where each starts, and where the last ends.
    Text { offsets: Prim },
    /// Values: the address of each string, which may lie anywhere, as in its page of a file. Lengths: a `u32` for each.
    Views,
}

impl Encoding {
    pub fn of(ty: Type, facts: &ColumnFacts) -> Self {
        let offsets = Self::offsets(facts.text_bytes);
        match &facts.dictionary {
            Some(entries) => Self::Dictionary { codes: unsigned_for(entries.len() as u128 - 1), offsets },
            None => match ty.repr() {
                Repr::Bytes if facts.text_bytes.is_some() => Self::Text { offsets },
                Repr::Bytes => Self::Views,
                Repr::Exact | Repr::Float => Self::number(ty, facts.range.or(ty.range())),
            },
        }
    }

    pub fn offsets(text_bytes: Option<u64>) -> Prim {
        if text_bytes.is_some_and(|bytes| bytes < 1 << 32) { Prim::U32 } else { Prim::U64 }
    }

    /// For a type that is not a string.
    pub(crate) fn number(ty: Type, range: Option<Range>) -> Self {
        match (ty, range) {
            (Type::Bool, _) => Self::Plain(Prim::Bool),
            (Type::Float32, _) => Self::Plain(Prim::F32),
            (_, None) => Self::Plain(Prim::F64),
            (_, Some(range)) => Self::Narrow { prim: unsigned_for(range.span()), base: range.min },
        }
    }
}

/// The narrowest unsigned integer that holds `largest`.
pub(crate) fn unsigned_for(largest: u128) -> Prim {
    let fits = |prim: &Prim| largest >> prim.bits() == 0;
    [Prim::U8, Prim::U16, Prim::U32, Prim::U64].into_iter().find(fits).unwrap_or(Prim::U128)
}
