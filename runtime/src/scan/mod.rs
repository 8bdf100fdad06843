//! Scans: how the rows of a table that is not resident reach a device, a chunk at a time.
//!
//! A scan is expanded to *nodes* when it runs: groups of pieces that `prune` could not rule out. `prefetch` keeps
//! several nodes loading at once, each on a side stream, while the query's kernels work on earlier ones.

mod load;
mod nodes;
mod prefetch;
mod prune;

use std::sync::Arc;

pub(crate) use nodes::Scan;
use planfuse_compiler::facts::ColumnFacts;
pub(crate) use prefetch::{Prefetcher, Scanned};

use self::nodes::BaseScan;
use crate::device::FixedKernels;
use crate::stress::Stress;
use crate::table::{Chunk, Loader, Snapshot};
use crate::{ExecutionContext, Result};

/// Scans tables onto one device.
#[derive(Clone)]
pub(crate) struct Scanner {
    pub context: ExecutionContext,
    /// The device's decoders. Without them, the host decodes everything.
    pub kernels: Option<Arc<FixedKernels>>,
    pub stress: Stress,
}

impl Loader for Scanner {
    fn context(&self) -> &ExecutionContext {
        &self.context
    }

    fn kernels(&self) -> Option<&FixedKernels> {
        self.kernels.as_deref()
    }

    fn scan_columns(
        &self,
        table: &Arc<Snapshot>,
        columns: &[(usize, ColumnFacts)],
        wanted: &dyn Fn(usize) -> bool,
        consume: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<bool> {
        let base = BaseScan { table: table.clone(), columns: columns.into() };
        // Neighbouring columns load side by side, and each has a few nodes.
        let first_stream = columns.first().map_or(0, |(field, _)| 3 * field);
        Prefetcher::start(vec![Scan::new(base, wanted, Some(self))], first_stream, self)?
            .read(0, |chunk| consume(chunk).map(|()| true))
    }
}
