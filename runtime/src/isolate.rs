//! Keeps the library's panics from its callers, and its parallel work from their thread pools.

use crate::{Error, Result};

/// Runs `work`, turning a panic in it or in a library beneath it into an error.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal(message.unwrap_or("a panic without a message").into()))
    })
}

/// As [`guard`], for work that holds a lock while it waits for rayon. A waiting worker runs other jobs of its pool,
/// and one of the caller's could want the same lock. So a caller on a worker gets a pool of its own for the call.
pub(crate) fn isolate<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if rayon::current_thread_index().is_none() {
        return guard(work);
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
    let pool = pool.map_err(|cause| Error::Limit(format!("cannot start threads: {cause}")))?;
    guard(|| {
        let outcome = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
