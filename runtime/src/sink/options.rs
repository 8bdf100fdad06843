//! How a result is to be written.

use crate::{Compression, Formulas};

/// The format of a result's files, and how they are laid out. See [`Query::write`](crate::Query::write).
#[derive(Clone, Debug)]
pub struct WriteOptions {
    /// The extension of the format's files.
    pub(super) extension: &'static str,
    pub(super) compression: Option<Compression>,
    pub(super) formulas: Formulas,
    pub(super) partition_by: Vec<String>,
    pub(super) signs_exponents: bool,
    pub(super) keeps_views: bool,
}

impl WriteOptions {
    fn of(extension: &'static str) -> Self {
        Self {
            extension,
            compression: None,
            formulas: Formulas::default(),
            partition_by: vec![],
            signs_exponents: false,
            keeps_views: true,
        }
    }

    /// Parquet, compressed with Snappy.
    pub fn parquet() -> Self {
        Self::of("parquet")
    }

    /// CSV with a header, in which formulas are escaped. NULL is an empty cell, and the empty string is `""`.
    pub fn csv() -> Self {
        Self::of("csv")
    }

    /// JSON Lines: an object for each row.
    pub fn jsonl() -> Self {
        Self::of("jsonl")
    }

    /// Arrow's IPC file format.
    pub fn arrow() -> Self {
        Self::of("arrow")
    }

    /// For Parquet. With another format, writing fails unless it is [`Compression::None`].
    #[must_use]
    pub fn with_compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// For CSV. No other format changes any text.
    #[must_use]
    pub fn with_formulas(self, formulas: Formulas) -> Self {
        Self { formulas, ..self }
    }

    /// Writes a folder in Hive's layout, such as `year=2024/part-00000.parquet`. The files lack these columns.
    #[must_use]
    pub fn with_partition_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { partition_by: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// For Python, since pyarrow would read the views that a file asks for, and cannot sort or join those.
    #[doc(hidden)]
    #[must_use]
    pub fn without_views(self) -> Self {
        Self { keeps_views: false, ..self }
    }

    /// For the Polars engine, whose CSV has `1e+16` for `1e16`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_signed_exponents(self, signs_exponents: bool) -> Self {
        Self { signs_exponents, ..self }
    }
}
