//! The one way from Python into the library.

use planfuse::Result;
use planfuse::internals::guard;
use pyo3::prelude::*;

use crate::{error, messages, process};

/// Runs `work` without the GIL, and then passes on its warnings. An error's spans point into `sql`, which may be empty.
pub fn call<T: Send>(py: Python<'_>, sql: &str, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    process::claim().map_err(|cause| error::exception(py, &cause, ""))?;
    // PyO3 would raise a panic as a `BaseException`, which programs do not expect to catch.
    let outcome = py.detach(|| guard(work));
    // After Ctrl-C the user is owed `KeyboardInterrupt`, rather than the error of the query that it cancelled.
    py.check_signals()?;
    messages::deliver(py)?;
    outcome.map_err(|cause| error::exception(py, &cause, sql))
}
