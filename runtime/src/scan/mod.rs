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
mod readers;

use std::sync::Arc;

pub(crate) use feed::{Feed, Scanned};
pub(crate) use kernels::{ScanKernel, ScanKernels};
pub(crate) use nodes::{BaseScan, Scan};

use crate::ExecutionContext;
use crate::session::Stress;

/// Where a table is loaded to, and with what.
#[derive(Clone)]
pub(crate) struct Site {
    pub context: ExecutionContext,
    /// Without them the host decodes everything.
    pub kernels: Option<Arc<ScanKernels>>,
    pub stress: Stress,
}
