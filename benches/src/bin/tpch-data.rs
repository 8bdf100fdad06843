//! Writes TPC-H's tables and queries to a folder.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use planfuse_benches::tpch::{self, SMALLEST_SCALE};

/// The largest that the specification defines.
const LARGEST_SCALE: f64 = 100_000.0;

/// Writes TPC-H's eight tables as NAME.parquet, and its queries as q01.sql to q22.sql.
#[derive(Parser)]
#[command(name = "tpch-data")]
struct Arguments {
    /// The scale factor; at 1, lineitem has 6 million rows
    #[arg(long, default_value = "1", value_parser = scale)]
    scale: f64,
    /// Where to write; it is made if it is missing
    folder: PathBuf,
}

fn scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|scale| (SMALLEST_SCALE..=LARGEST_SCALE).contains(scale));
    scale.ok_or(format!("expected a number from {SMALLEST_SCALE} to {LARGEST_SCALE}"))
}

fn main() -> ExitCode {
    let Arguments { scale, folder } = Arguments::parse();
    if let Err(cause) = tpch::write(scale, &folder) {
        eprintln!("error: cannot write to {}: {cause}", folder.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
