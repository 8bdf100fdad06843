//! The `plan-compile` command: compiles, runs, explains and times queries through the public API of `planfuse`.

mod arguments;
mod bench;
mod compile;
mod device;
mod explain;
mod failure;
mod machine;
mod messages;
mod output;
mod progress;
mod run;
mod sql;
mod tables;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{Call, Command};
use crate::failure::Failure;

fn main() -> ExitCode {
    let call = Call::parse();
    messages::install();
    let outcome = std::panic::catch_unwind(|| match &call.command {
        None => compile::compile(&call.compile),
        Some(Command::Run(arguments)) => run::run(arguments),
        Some(Command::Explain(arguments)) => explain::explain(arguments),
        Some(Command::Bench(arguments)) => bench::bench(arguments),
        Some(Command::Doctor) => machine::doctor(),
        Some(Command::Cache { action }) => machine::cache(*action),
        Some(Command::Completions { shell }) => machine::completions(*shell),
    });
    outcome
        .unwrap_or_else(|panic| Err(Failure::from_panic(&*panic)))
        .map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
