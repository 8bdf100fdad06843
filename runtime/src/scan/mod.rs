//! Scans: how the rows of a table that is not resident reach a device, a chunk at a time.
//!
//! A scan is expanded to *nodes* when it runs: runs of pieces that `prune` could not rule out. The `feed` keeps several
//! nodes loading at once, each on a side stream, while the query's kernels work on earlier ones.

mod feed;
mod kernels;
mod load;
mod nodes;
mod parquet;
mod prune;

use std::sync::{Arc, LazyLock};

pub(crate) use feed::{Feed, Scanned};
pub(crate) use kernels::{ScanKernel, ScanKernels};
pub(crate) use nodes::{BaseScan, Scan};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::session::Stress;
use crate::{Error, ExecutionContext, Result};

/// Where a table is loaded to, and with what.
#[derive(Clone)]
pub(crate) struct Site {
    pub context: ExecutionContext,
    /// Without them the host decodes everything.
    pub kernels: Option<Arc<ScanKernels>>,
    pub stress: Stress,
}

pub(crate) fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).ok().and_then(|it| it.parse().ok()).unwrap_or(default)
}

/// The threads that read and decode. They are not the global pool's, whose workers may all be waiting for a scan.
fn readers() -> Result<&'static ThreadPool> {
    static READERS: LazyLock<Result<ThreadPool, String>> = LazyLock::new(|| {
        ThreadPoolBuilder::new()
            .num_threads(knob("PF_THREADS", 0) as usize)
            .thread_name(|_| "planfuse-read".into())
            .build()
            .map_err(|cause| cause.to_string())
    });
    READERS.as_ref().map_err(|cause| Error::Limit(format!("cannot start threads: {cause}")))
}
