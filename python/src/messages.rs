//! Carries the library's warnings and notes to Python.
//!
//! They arise on any thread, perhaps under a lock, where waiting for the GIL could deadlock. So they are queued, and the
//! next call to return delivers them.

use parking_lot::Mutex;
use pyo3::prelude::*;
use tracing::Level;

/// The messages that are yet to be delivered, each with whether it is a warning.
static WAITING: Mutex<Vec<(bool, String)>> = Mutex::new(Vec::new());

/// This module has its own copies of `std` and `tracing`, so other extension modules are not affected.
pub fn install() {
    // A panic is raised as `InternalError`, so the default hook would say it twice.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    planfuse_cli::listen(Level::INFO, |level, text| WAITING.lock().push((level <= Level::WARN, text)));
}

pub fn deliver(py: Python<'_>) -> PyResult<()> {
    let waiting = std::mem::take(&mut *WAITING.lock());
    waiting.into_iter().try_for_each(|(is_warning, text)| {
        py.import("planfuse._messages")?.call_method1(if is_warning { "warn" } else { "note" }, (text,)).map(drop)
    })
}
