//! Runs SQL as fused CUDA kernels, or on the CPU through LLVM.

mod context;
mod device;
mod error;

pub use context::{CancellationToken, ExecutionContext};
/// The CUDA bindings whose streams [`ExecutionContext`] takes.
pub use cudarc;
pub use error::{Error, Result};
pub use planfuse_compiler::{Diagnostic, Span};

/// For the project's own tests. Anything here may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::context::from_queue as context_from_queue;
    pub use crate::device::{CacheStats, CachedCubin, DeviceId, Interrupt, KernelCache, Loaded, Memory, Queue, Region};

    pub fn queue(context: &crate::ExecutionContext) -> &dyn Queue {
        context.queue()
    }

    pub fn check(context: &crate::ExecutionContext) -> crate::Result<()> {
        context.check()
    }
}
