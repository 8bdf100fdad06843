//! Which statistics of which Parquet writers are known to be right.
//!
//! A row group that its statistics rule out is never read, so nothing would show that they are false. Those of a writer
//! that is not listed here are therefore not trusted.

use parquet::basic::{SortOrder, Type as Primitive};
use parquet::schema::types::ColumnDescriptor;

/// Which of a column's statistics are trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Trusted {
    /// Whether the minimum and the maximum are.
    pub min_max: bool,
    pub nulls: Nulls,
}

/// When a count of NULLs is trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Nulls {
    Never,
    IfZero,
    Always,
}

impl Trusted {
    pub const ALL: Self = Self { min_max: true, nulls: Nulls::Always };
    pub const NOTHING: Self = Self { min_max: false, nulls: Nulls::Never };

    /// `created_by` is the footer's name for its writer, such as `parquet-mr version 1.13.1 (build db41831)`.
    pub fn of(created_by: &str, column: &ColumnDescriptor) -> Self {
        let (name, version) = created_by.split_once(" version ").unwrap_or((created_by, ""));
        let mut numbers = version.trim_start_matches('v').split('.').map(|part| part.parse().unwrap_or(0));
        let version: (u32, u32) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));

        let (physical, is_signed) = (column.physical_type(), column.sort_order() == SortOrder::SIGNED);
        let is_bytes = matches!(physical, Primitive::BYTE_ARRAY | Primitive::FIXED_LEN_BYTE_ARRAY);
        let is_signed_integer = matches!(physical, Primitive::INT32 | Primitive::INT64) && is_signed;
        let is_simple = is_signed_integer || physical == Primitive::BOOLEAN;
        let (min_max, nulls) = match name.split(' ').next().unwrap_or_default() {
            // Old versions fill only the deprecated fields, whose faults are the same for every writer.
            "parquet-mr" => (true, Nulls::Always),
            // Before Arrow 4 it misordered decimals that are stored as bytes, and before 6 it missed a dictionary's NULLs.
            "parquet-cpp" | "parquet-cpp-arrow" => (
                version >= (4, 0) || !(is_bytes && is_signed),
                if version >= (6, 0) || !is_bytes { Nulls::Always } else { Nulls::Never },
            ),
            // It misorders decimals of different lengths. DataFusion writes through it.
            "parquet-rs" | "datafusion" if version >= (19, 0) => {
                (!(physical == Primitive::BYTE_ARRAY && is_signed), Nulls::Always)
            }
            // Some of the releases that give no version have false bounds for strings.
            "DuckDB" => (version > (0, 0) || !is_bytes, Nulls::Always),
            "Polars" if version >= (2, 1) => (true, Nulls::Always),
            // When it merges the statistics of pages, it drops a page with a NaN, takes unsigned numbers for signed
            // and wide decimals for unsigned, and counts a dictionary's NULLs once for each page.
            "Polars" => (is_simple, Nulls::IfZero),
            _ => return Self::NOTHING,
        };
        Self { min_max, nulls }
    }

    pub fn null_count(self, stated: Option<u64>) -> Option<u64> {
        stated.filter(|&count| self.nulls == Nulls::Always || (self.nulls == Nulls::IfZero && count == 0))
    }
}
