//! What can go wrong while compiling: bad input, missing features, stated limits and our own bugs.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A range of bytes in the query's source text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    /// The offset of the first byte.
    pub start: usize,
    /// The offset after the last byte.
    pub end: usize,
}

/// One problem: what it is, where it is, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What is wrong. The words may change between releases.
    pub message: String,
    /// Where in the SQL, if that is known.
    pub span: Option<Span>,
    /// What to do about it.
    pub help: Option<String>,
    #[doc(hidden)]
    /// If the problem is that there is no such table: the name under which to register it before trying again.
    pub missing_table: Option<String>,
}

#[doc(hidden)]
impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, help: None, missing_table: None }
    }

    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        Self { span: span.into(), ..self }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The query is wrong.
    #[error("{0}")]
    Invalid(Diagnostic),
    /// The query is valid but needs features that we lack. Holds every one of them.
    #[error("not supported: {}", .0.iter().join("; "))]
    Unsupported(Vec<Diagnostic>),
    /// The query is past a stated limit.
    #[error("{0}")]
    Limit(String),
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// A bug in planfuse.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(Diagnostic::new(message))
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::Internal(message.into())
    }
}
