//! Runs SQL as fused CUDA kernels, or on the CPU through LLVM.

pub mod device;
mod error;

pub use error::{Error, Result};
pub use planfuse_compiler::{Diagnostic, Span};
