//! The `plan-compile` command: compiles, runs, explains and times queries through the public API of `planfuse`.
//!
//! It is a library only so that the Python package can hold the command too. Its items may change in any release.

mod arguments;
mod bench;
mod compile;
mod device;
mod explain;
mod failure;
mod listener;
mod machine;
mod messages;
mod output;
mod progress;
mod run;
mod sql;
mod tables;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

use crate::arguments::{Call, Command};
use crate::failure::Failure;
pub use crate::listener::listen;

/// Runs the command and gives its exit status. It takes over the process: it sets the panic hook and the subscriber of
/// `tracing`, and exits if the arguments are wrong or ask for help.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let call = Call::parse_from(arguments);
    messages::install();
    let run = || match &call.command {
        None => compile::compile(&call.compile),
        Some(Command::Run(arguments)) => run::run(arguments),
        Some(Command::Explain(arguments)) => explain::explain(arguments),
        Some(Command::Bench(arguments)) => bench::bench(arguments),
        Some(Command::Doctor) => machine::doctor(),
        Some(Command::Cache { action }) => machine::cache(*action),
        Some(Command::Completions { shell }) => machine::completions(*shell),
    };
    let outcome = planfuse::internals::guard(|| Ok(run())).unwrap_or_else(|panic| Err(panic.into()));
    // When Python calls this, nothing else flushes Rust's standard output.
    outcome.and_then(|()| io::stdout().flush().map_err(Failure::from_stdout)).map_or_else(Failure::report, |()| 0)
}
