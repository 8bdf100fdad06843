//! What concerns the whole process: its first use of the library, forks, NVRTC's place and the command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use planfuse::{Error, ExecutionContext, Result};
use pyo3::prelude::*;

use crate::messages;

/// Notes that this process uses the library, and fails in a fork of one that did.
///
/// A fork has the library's thread pools and locks but not their threads, so a query would wait for ever.
pub fn claim() -> Result<()> {
    static OWNER: AtomicU32 = AtomicU32::new(0);
    let this = std::process::id();
    match OWNER.compare_exchange(0, this, Relaxed, Relaxed) {
        Ok(_) => messages::install(),
        Err(owner) if owner == this => {}
        Err(_) => {
            let message = "this process was forked from one that had used planfuse, whose threads and GPU state do not \
                survive a fork; start it by the method \"spawn\" or \"forkserver\", or fork before the first use";
            return Err(Error::Unavailable(message.into()));
        }
    }
    Ok(())
}

#[pyfunction]
pub fn seek_nvrtc_in(folder: PathBuf) {
    ExecutionContext::seek_nvrtc_in(folder);
}

/// Runs `plan-compile`, and gives its exit status.
#[pyfunction]
pub fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| planfuse_cli::main(arguments))
}
