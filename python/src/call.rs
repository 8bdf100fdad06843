//! The one way from Python into the library.

use std::panic::{AssertUnwindSafe, catch_unwind};

use planfuse::{Error, Result};
use pyo3::prelude::*;

use crate::{error, messages, process};

/// Runs `work` without the GIL, and then passes on its warnings. An error's places are shown in `sql`, which may be empty.
pub fn call<T: Send>(py: Python<'_>, sql: &str, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    process::claim().map_err(|cause| error::exception(py, &cause, ""))?;
    let outcome = py.detach(|| guard(work));
    // After Ctrl-C the user is owed `KeyboardInterrupt`, rather than the error of the query that it cancelled.
    py.check_signals()?;
    messages::deliver(py)?;
    outcome.map_err(|cause| error::exception(py, &cause, sql))
}

/// Turns a panic into an error. PyO3 would raise it as a `BaseException`, which programs do not expect to catch.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal(message.unwrap_or("a panic without a message").into()))
    })
}
