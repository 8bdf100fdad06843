//! The kernels that a cache has asked the background to compile.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use planfuse_compiler::kernel::Kernel;
use rustc_hash::FxHashMap;

use super::background::{self, Priority};
use super::{Compiler, Digest, KernelCache};
use crate::Result;
use crate::isolate::guard;

/// Compiling slows the queries beside it, so a kernel waits for a lull until its absence has cost this much. Each request
/// counts for at least a quarter of that.
const URGENT_COST: Duration = Duration::from_millis(16);
const LEAST_COST: Duration = Duration::from_millis(4);

type Key = (Compiler, Digest);

#[derive(Default)]
pub struct Requests {
    /// Each kernel whose job is waiting or running, with what its absence has cost so far.
    pending: Mutex<FxHashMap<Key, Duration>>,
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
    /// Has a kernel, which `owner` holds, compiled in the background, unless this cache is dropped first. `cost` is the
    /// time that a run spends interpreting it.
    pub(crate) fn compile_later<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        key: Key,
        cost: Duration,
        owner: &Arc<T>,
        kernel: impl Fn(&T) -> &Kernel + Send + 'static,
    ) {
        if self.requests.failed.lock().contains(&key) {
            return;
        }
        let mut pending = self.requests.pending.lock();
        let before = pending.get(&key).copied();
        let total = before.unwrap_or_default().saturating_add(cost.max(LEAST_COST));
        pending.insert(key.clone(), total);
        drop(pending);
        let priority_at = |cost| if cost < URGENT_COST { Priority::Idle } else { Priority::Urgent };
        let priority = priority_at(total);
        if before.map(priority_at) == Some(priority) {
            return;
        }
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

    pub(crate) fn is_pending(&self, key: &Key) -> bool {
        self.requests.pending.lock().contains_key(key)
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
