//! The planfuse compiler: a plan and facts about its tables go in, a program of fused kernels comes out.
//!
//! It knows nothing of files, drivers or streams. Applications depend on the `planfuse` crate instead; this
//! crate's interface may change in any release.

pub mod analysis;
pub mod build;
pub mod emit;
pub mod error;
pub mod eval;
pub mod facts;
pub mod file_function;
#[cfg(feature = "sql")]
pub mod frontend;
pub mod functions;
pub mod kernel;
pub mod lower;
pub mod node;
pub mod optimize;
pub mod outline;
pub mod partition;
pub mod pipeline;
pub mod program;
pub mod pruning;
pub mod storage;

pub use error::{Diagnostic, Error, Result, Span};

/// Runs one level of a recursive pass, moving to a new stack segment when the current one is nearly full.
pub(crate) fn deeper<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, level)
}
