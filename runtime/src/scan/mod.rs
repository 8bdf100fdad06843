//! Scans: how the rows of a table that is not resident reach a device, a chunk at a time.
//!
//! A scan is expanded to *nodes* when it runs: runs of pieces that `prune` could not rule out. The `feed` keeps several
//! nodes loading at once, each on a side stream, while the query's kernels work on earlier ones.

mod load;
mod nodes;
mod prefetch;
mod prune;

use std::sync::Arc;

pub(crate) use nodes::{BaseScan, Scan};
pub(crate) use prefetch::{Prefetcher, Scanned};

use crate::ExecutionContext;
use crate::device::FixedKernels;
use crate::stress::Stress;

/// Where a table is loaded to, and with what.
#[derive(Clone)]
pub(crate) struct Site {
    pub context: ExecutionContext,
    /// Without them the host decodes everything.
    pub kernels: Option<Arc<FixedKernels>>,
    pub stress: Stress,
}
