//! The command line's grammar. The doc comments here are the text of `--help`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};

use crate::device::Device;
use crate::output::OutputFile;

/// Runs SQL over Parquet files as fused CUDA kernels, or on the CPU.
#[derive(Parser)]
#[command(name = "plan-compile", version, after_help = "Exit status: 0, 1 for a failed query, 2 for a wrong call.")]
pub enum Command {
    /// Run a query, and print or save its result
    Run(Run),
    /// Print a query's plan or generated code; needs no GPU
    Explain(Explain),
    /// Time queries, from the call until the whole result is in host memory
    Bench(Bench),
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub query: OneQuery,
    #[command(flatten)]
    pub tables: Tables,
    /// Load the columns that the query uses onto the device whole, not a chunk at a time
    #[arg(long)]
    pub resident: bool,
    #[command(flatten)]
    pub execution: Execution,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Table, conflicts_with = "output")]
    pub format: Format,
    /// Write the result to a .arrow, .parquet, .csv or .jsonl file
    #[arg(short, long, value_name = "FILE", value_parser = OsStringValueParser::new().try_map(OutputFile::new))]
    pub output: Option<OutputFile>,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub query: OneQuery,
    #[command(flatten)]
    pub tables: Tables,
    /// Plan for tables that are kept on the device, as `run --resident` and `bench --mode resident` do
    #[arg(long)]
    pub resident: bool,
    /// How far to take the query
    #[arg(long, value_enum, default_value_t = Stage::Optimized)]
    pub stage: Stage,
}

#[derive(Args)]
pub struct Bench {
    /// Files of SQL, or - for standard input
    #[arg(value_name = "QUERY", required_unless_present = "sql")]
    pub files: Vec<PathBuf>,
    /// The SQL itself
    #[arg(short = 'c', value_name = "SQL", conflicts_with = "files", allow_hyphen_values = true)]
    pub sql: Option<String>,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub execution: Execution,
    /// Where the tables are when the clock starts
    #[arg(long, value_enum)]
    pub mode: Mode,
    /// How many runs to time after the first
    #[arg(long, value_name = "N", default_value = "5")]
    pub runs: NonZeroUsize,
    /// How to print the times
    #[arg(long, value_enum, default_value_t = BenchFormat::Table)]
    pub format: BenchFormat,
    /// Write each query's last result to DIR/NAME.arrow
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct OneQuery {
    /// A file of SQL, or - for standard input
    #[arg(value_name = "QUERY")]
    pub file: Option<PathBuf>,
    /// The SQL itself
    #[arg(short = 'c', value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Option<String>,
}

#[derive(Args)]
pub struct Tables {
    /// Make a table of each NAME.parquet and each folder NAME/ in DIR
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Make a table of a Parquet file, a folder of them or a glob; may be repeated
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = assignment)]
    pub named: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Execution {
    /// auto, cpu, cuda or cuda:N; auto takes a GPU if one works
    #[arg(long, env = "PLANFUSE_DEVICE", default_value = "auto")]
    pub device: Device,
    /// Give a value to the query's $NAME; may be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    pub parameters: Vec<(String, String)>,
    /// Bound the data held on the device, such as 8GiB or 500MB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// The first rows, for people
    Table,
    /// A header, then every row
    Csv,
    /// One object a line
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum BenchFormat {
    /// First, best and median times, and their totals
    Table,
    /// One object a line, with every time
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Already on the device
    Resident,
    /// In their files, which every run reads and decodes
    Files,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    /// The plan as the SQL spells it
    Logical,
    /// The plan after unnesting, rewriting and join ordering
    Optimized,
    /// The pipelines, each of which becomes one kernel
    Pipelines,
    /// The kernel IR, as scheduled for a GPU
    Kernel,
    /// The CUDA C that NVRTC compiles
    Cuda,
    /// The LLVM IR for this machine's CPU
    Llvm,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected a name, then =")?;
    Ok((name.into(), value.into()))
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    assignment(text.strip_prefix('$').unwrap_or(text))
}

fn size(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str = "expected a number and a unit: B, KB, MB, GB, TB, KiB, MiB, GiB or TiB";
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit: f64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1.0,
        "kb" => 1e3,
        "mb" => 1e6,
        "gb" => 1e9,
        "tb" => 1e12,
        "kib" => 1024.0,
        "mib" => 1024_f64.powi(2),
        "gib" => 1024_f64.powi(3),
        "tib" => 1024_f64.powi(4),
        _ => return Err(EXPECTED),
    };
    match (number.parse::<f64>().map_err(|_| EXPECTED)? * unit).round() {
        ..1.0 => Err("it must be at least one byte"),
        bytes if bytes >= usize::MAX as f64 => Err("it is too large"),
        bytes => Ok(bytes as usize),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        for (text, bytes) in [("12", 12), ("8GiB", 8 << 30), ("1.5 kib", 1536), ("500MB", 500_000_000)] {
            assert_eq!(size(text), Ok(bytes));
        }
        for text in ["", "GiB", "8G", "-1", "0", "1.2.3MB", "1e3", "NaN", "99999999TiB"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
