//! Runs SQL as fused CUDA kernels, or on the CPU through LLVM.
//!
//! ```
//! use planfuse::arrow::array::{AsArray, record_batch};
//! use planfuse::arrow::datatypes::Int64Type;
//! use planfuse::{ExecutionContext, Session};
//!
//! let session = Session::builder().kernel_cache(None).build();
//! session.register("orders", record_batch!(("price", Int64, [40, 150, 300]))?)?;
//! let query = session.sql("SELECT sum(price) FROM orders WHERE price > $floor")?;
//! let context = ExecutionContext::cuda(0).unwrap_or_else(|_| ExecutionContext::cpu());
//! let batches = query.bind("floor", 100).collect(&context)?;
//! assert_eq!(batches[0].column(0).as_primitive::<Int64Type>().value(0), 450);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod ablation;
#[allow(missing_docs, reason = "for `internals`; the few parts that users see turn the lint on again")]
mod device;
pub mod device_data;
mod doctor;
mod error;
mod explain;
#[cfg(test)]
mod floors;
mod formats;
mod isolate;
mod parameter;
mod plan_file;
#[cfg(feature = "sql")]
#[allow(missing_docs, reason = "only for `internals`")]
mod polars;
#[cfg(feature = "sql")]
mod prepare;
mod profiling;
mod query;
#[allow(missing_docs, reason = "only for `internals`")]
mod remote;
mod run;
mod scan;
mod session;
mod sink;
mod storage;
mod stress;
mod table;
mod tasks;

/// The Arrow crate whose types this one takes and gives.
pub use arrow;
/// The CUDA bindings whose streams [`ExecutionContext`] takes.
pub use cudarc;
pub use device::{CacheStats, CachedKernel, CancellationToken, DiskCache, ExecutionContext};
pub use doctor::{Finding, doctor};
pub use error::{Error, Result};
pub use explain::{Explanation, Stage};
pub use formats::{Compression, Formulas};
pub use parameter::Parameter;
pub use plan_file::{Code, PlanFile};
pub use planfuse_compiler::eval::Zone;
/// DataFusion's plan, which [`Session::datafusion`] takes.
#[cfg(feature = "datafusion")]
pub use planfuse_compiler::frontend::LogicalPlan;
#[cfg(feature = "sql")]
pub use planfuse_compiler::frontend::frame;
pub use planfuse_compiler::{Diagnostic, Span};
pub use query::{Query, Written};
pub use run::{BatchStream, Metrics};
pub use session::{Session, SessionBuilder};
pub use sink::WriteOptions;
pub use table::{NamedFiles, Table};

/// For the project's own tests, its command and its Python package. Anything here may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use planfuse_compiler::partition::Budget;
    pub use planfuse_compiler::pipeline::Tuning;

    pub use crate::device::from_queue as context_from_queue;
    pub use crate::device::interpreter::{Gpu, Grid, INTERPRETER, Interpreted, keep_interpreter};
    pub use crate::device::{
        CacheStats, CachedCode, Compiler, DeviceCode, DeviceId, Interrupt, KernelCache, Loaded, Memory, Queue, Region,
        StagingBuffer,
    };
    pub use crate::formats::cells::printable;
    pub use crate::isolate::guard;
    pub use crate::plan_file::{program_for, with_other_contract};
    pub use crate::query::{facts, program, query_from_plan, write_batches};
    pub use crate::run::{collect_for_pyarrow, without_views};
    pub use crate::session::{short_lived, stressed_beside, with_stress};
    pub use crate::sink::{Draft, remove_drafts};
    pub use crate::stress::{Stress, Tier};

    #[cfg(feature = "sql")]
    pub mod polars {
        pub use crate::polars::*;
    }

    pub mod remote {
        pub use crate::remote::*;
    }

    pub fn queue(context: &crate::ExecutionContext) -> &dyn Queue {
        context.queue()
    }

    pub fn check(context: &crate::ExecutionContext) -> crate::Result<()> {
        context.check()
    }
}
