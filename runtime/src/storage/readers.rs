//! The threads that read files for scans.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::isolate::guard;
use crate::{Error, Result};

/// The pool of reader threads. Rayon's global pool will not do, since all its workers may be waiting for a scan.
pub(crate) fn readers() -> Result<&'static ThreadPool> {
    static READERS: LazyLock<Result<ThreadPool, String>> = LazyLock::new(|| {
        ThreadPoolBuilder::new().thread_name(|_| "planfuse-read".into()).build().map_err(|cause| cause.to_string())
    });
    READERS.as_ref().map_err(|cause| Error::Limit(format!("cannot start threads: {cause}")))
}

/// Calls `work` with the number of each lane, each on a thread of its own, so that they may wait for one another. A lane
/// whose thread cannot start is left out, so lanes must take their work from one list.
pub(crate) fn in_lanes(lanes: usize, name: &str, work: impl Fn(usize) + Sync) {
    let work = &work;
    std::thread::scope(|scope| {
        for lane in 1..lanes {
            _ = std::thread::Builder::new().name(name.into()).spawn_scoped(scope, move || work(lane));
        }
        work(0);
    });
}

/// A ticket of a first-in, first-out lock, the [`TurnQueue`]. Dropping it lets the next holder go on.
pub(crate) struct Turn {
    previous: Option<Receiver<()>>,
    _next: Sender<()>,
}

#[derive(Default)]
pub(crate) struct TurnQueue(Option<Receiver<()>>);

impl TurnQueue {
    pub fn join(&mut self) -> Turn {
        let (sender, receiver) = channel();
        Turn { previous: self.0.replace(receiver), _next: sender }
    }
}

impl Turn {
    pub fn wait(&self) {
        self.previous.iter().for_each(|previous| _ = previous.recv());
    }

    /// Waits for this turn, and then runs the tasks on the reader threads, in order. Returns the first failure.
    ///
    /// Without turns, all of a scan's nodes would finish reading at the same moment, and the readers would then idle
    /// while the device decoded them.
    pub fn run_on_readers<T: Send>(self, tasks: Vec<T>, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
        let (pool, count, tasks, failure) = (readers()?, tasks.len(), Mutex::new(tasks.into_iter()), Mutex::new(None));
        let serve = || {
            let outcome = guard(|| std::iter::from_fn(|| tasks.lock().next()).try_for_each(&work));
            outcome.unwrap_or_else(|error| _ = failure.lock().get_or_insert(error));
        };
        self.wait();
        pool.in_place_scope_fifo(|scope| {
            (0..count.min(pool.current_num_threads())).for_each(|_| scope.spawn_fifo(|_| serve()));
            drop(self);
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}
