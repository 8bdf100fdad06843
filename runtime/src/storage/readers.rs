//! The threads that read files for scans.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::isolate::guard;
use crate::{Error, Result};

/// They are not the global pool's, whose workers may all be waiting for a scan.
pub(crate) fn readers() -> Result<&'static ThreadPool> {
    static READERS: LazyLock<Result<ThreadPool, String>> = LazyLock::new(|| {
        ThreadPoolBuilder::new().thread_name(|_| "planfuse-read".into()).build().map_err(|cause| cause.to_string())
    });
    READERS.as_ref().map_err(|cause| Error::Limit(format!("cannot start threads: {cause}")))
}

/// A place in a [`TurnQueue`]. The next in the queue goes on when this is dropped.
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

    /// Waits, and then has the readers take the tasks in order. Gives the first failure.
    ///
    /// If they served all nodes at once, all would be read at the same moment, and the readers would then idle while
    /// the device decoded.
    pub fn share_out<T: Send>(self, tasks: Vec<T>, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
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
