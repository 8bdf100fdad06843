//! When each launch of a run started and ended on its device.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Result;
use crate::device::{Mark, Queue};
use crate::scan::Scanned;

#[derive(Default)]
pub(crate) struct Trace {
    marked: Mutex<Vec<Marked>>,
    /// What each scan read, by the position of its launch.
    scans: Mutex<BTreeMap<usize, Scanned>>,
}

struct Marked {
    launch: usize,
    bytes: u64,
    ends: [Mark; 2],
}

/// A kernel at work on one chunk, or in one pass.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// A position in the program's launches.
    pub launch: usize,
    /// The size of the table columns that it scanned.
    pub bytes: u64,
    /// Counted from the start of the run's first kernel.
    pub start: Duration,
    pub length: Duration,
}

impl Trace {
    /// A run that starts again leaves only its last try.
    pub(super) fn restart(&self) {
        self.marked.lock().clear();
    }

    pub(super) fn time(
        &self,
        launch: usize,
        bytes: u64,
        queue: &dyn Queue,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let start = queue.mark()?;
        work()?;
        let ends = [start, queue.mark()?];
        self.marked.lock().push(Marked { launch, bytes, ends });
        Ok(())
    }

    pub(super) fn note_scan(&self, launch: usize, scanned: &Scanned) {
        self.scans.lock().insert(launch, scanned.clone());
    }

    pub fn scans(&self) -> BTreeMap<usize, Scanned> {
        self.scans.lock().clone()
    }

    pub fn spans(self) -> Result<Vec<Span>> {
        let marked = self.marked.into_inner();
        let span = |Marked { launch, bytes, ends: [start, end] }: &Marked| {
            Ok(Span {
                launch: *launch,
                bytes: *bytes,
                start: start.since(&marked[0].ends[0])?,
                length: end.since(start)?,
            })
        };
        marked.iter().map(span).collect()
    }
}
