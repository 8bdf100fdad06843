//! The kernels that a cache has asked the background to compile.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use planfuse_compiler::kernel::Kernel;
use rustc_hash::FxHashMap;

use super::{Compiler, Digest, KernelCache, Priority, background};
use crate::Result;
use crate::isolate::guard;

type Key = (Compiler, Digest);

#[derive(Default)]
pub struct Requests {
    /// Each kernel whose job is waiting or running, with the priority of its latest job.
    pending: Mutex<FxHashMap<Key, Priority>>,
    /// The kernels that failed to compile. They are not asked for again, so the warning is not repeated.
    failed: Mutex<Vec<Key>>,
}

/// Takes a request off the list when its job has run, or has been forgotten.
struct Pending(Weak<KernelCache>, Key);

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(cache) = self.0.upgrade() {
            cache.requests.pending.lock().remove(&self.1);
        }
    }
}

impl KernelCache {
    /// Has a kernel, which `owner` holds, compiled in the background, unless this cache is dropped first. A kernel that is
    /// asked for a second time is urgent.
    pub(crate) fn compile_later<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        key: Key,
        mut priority: Priority,
        owner: &Arc<T>,
        kernel: impl Fn(&T) -> &Kernel + Send + 'static,
    ) {
        if self.requests.failed.lock().contains(&key) {
            return;
        }
        let mut pending = self.requests.pending.lock();
        match pending.get(&key) {
            Some(Priority::Urgent) => return,
            Some(Priority::Idle) => priority = Priority::Urgent,
            None => {}
        }
        pending.insert(key.clone(), priority);
        drop(pending);
        let (request, owner) = (Pending(Arc::downgrade(self), key), owner.clone());
        background::submit(priority, move || {
            let Pending(cache, key) = &request;
            let Some(cache) = cache.upgrade() else { return };
            if let Err(cause) = guard(|| cache.image(&key.0, kernel(&owner))) {
                tracing::warn!("a kernel stays interpreted: {cause}");
                cache.requests.failed.lock().push(key.clone());
            }
        });
    }

    /// Waits until the background has done all that this cache has asked of it, or `check` fails.
    pub(crate) fn wait_for_background(&self, check: impl Fn() -> Result<()>) -> Result<()> {
        while !self.requests.pending.lock().is_empty() {
            check()?;
            background::hurry();
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}
