//! The `plan-compile` command: runs, explains and times SQL through the public API of `planfuse`.

mod arguments;
mod bench;
mod device;
mod explain;
mod failure;
mod messages;
mod output;
mod run;
mod sql;
mod tables;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::Command;
use crate::failure::Failure;

fn main() -> ExitCode {
    let command = Command::parse();
    messages::install();
    let outcome = std::panic::catch_unwind(|| match &command {
        Command::Run(arguments) => run::run(arguments),
        Command::Explain(arguments) => explain::explain(arguments),
        Command::Bench(arguments) => bench::bench(arguments),
    });
    outcome
        .unwrap_or_else(|panic| Err(Failure::from_panic(&*panic)))
        .map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
