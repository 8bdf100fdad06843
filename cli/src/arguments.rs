//! The command line's grammar. The doc comments here are the text of `--help`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

use crate::device::Device;

/// Compiles SQL to fused CUDA kernels, and runs it over Parquet, CSV, JSON or Arrow files on a GPU or the CPU.
///
/// Without a command, it compiles QUERY ahead of time to a .plan file. That needs no GPU.
#[derive(Parser)]
#[command(name = "plan-compile", version, after_help = "Exit status: 0, 1 for a failed query, 2 for a wrong call.")]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, arg_required_else_help = true)]
pub struct Call {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub compile: Compile,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a query, and print or save its result
    Run(Run),
    /// Show a query's plan or generated code, or how each pipeline ran
    Explain(Explain),
    /// Time queries, from the call until the whole result is in host memory
    Bench(Bench),
    /// Check the driver, the cards, NVRTC and the cache, and say how to mend what is missing
    Doctor,
    /// List or clear the compiled kernels on disk
    Cache {
        #[arg(value_enum, default_value_t = CacheAction::List)]
        action: CacheAction,
    },
    /// Print a script that completes this command in a shell
    Completions { shell: Shell },
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub query: OneQuery,
    #[command(flatten)]
    pub tables: Tables,
    /// The .plan file to write, or the file or folder for --emit
    #[arg(short, long, value_name = "FILE", required_unless_present = "emit")]
    pub output: Option<PathBuf>,
    /// GPU architectures [default: that of GPU 0, or without one sm_80,sm_90]
    #[arg(long, value_name = "sm_NN,...", value_delimiter = ',', value_parser = architecture)]
    pub arch: Vec<u32>,
    /// Write the kernels as one module: beside a .plan file, to another -o, or else to standard output
    #[arg(long, value_enum, value_delimiter = ',')]
    pub emit: Vec<Emit>,
    /// Emit the kernels for resident tables; a .plan file always has those for both kinds
    #[arg(long)]
    pub resident: bool,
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
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Make -o a new or empty folder, with one inside for each value of these columns. Its files are Parquet, unless
    /// its name has another of those endings
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', requires = "output")]
    pub partition_by: Vec<String>,
    /// How to compress Parquet [default: snappy]
    #[arg(long, value_enum, requires = "output")]
    pub compression: Option<Compression>,
    /// In CSV, write the exact text, without the ' that keeps a spreadsheet from running a formula
    #[arg(long)]
    pub no_escape_formulas: bool,
    /// In CSV, put ' before all text that starts with =, +, - or @, and not only before formulas
    #[arg(long, conflicts_with = "no_escape_formulas")]
    pub escape_formulas: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Compression {
    Snappy,
    Zstd,
    None,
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
    #[arg(long, value_enum, default_value_t = Stage::Optimized, conflicts_with_all = ["analyze", "output"])]
    pub stage: Stage,
    /// For --stage partitions: how many workers share the query
    #[arg(long, value_name = "N", default_value = "1")]
    pub workers: std::num::NonZeroU16,
    /// Run the query, and show each pipeline's time, rows, bytes, registers and compile time
    #[arg(long)]
    pub analyze: bool,
    #[command(flatten)]
    pub execution: Execution,
    /// Draw the plan to a .html, .svg or .dot file
    #[arg(short, long, value_name = "FILE", value_parser = OsStringValueParser::new().try_map(drawing))]
    pub output: Option<(PathBuf, Drawing)>,
}

#[derive(Args)]
pub struct Bench {
    /// Files of SQL, Substrait plans (.json, .pb), .plan files, or - for standard input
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
    /// Likewise for the result of its first run
    #[arg(long, value_name = "DIR")]
    pub save_first: Option<PathBuf>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct OneQuery {
    /// A file of SQL, a Substrait plan (.json, .pb), a .plan file, or - for standard input
    #[arg(value_name = "QUERY")]
    pub file: Option<PathBuf>,
    /// The SQL itself
    #[arg(short = 'c', value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Option<String>,
}

#[derive(Args)]
pub struct Tables {
    /// Make a table of each NAME.parquet, .csv, .tsv, .json, .jsonl or .arrow and each folder NAME/ in DIR
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Make a table of a file, a folder of files or a glob; may be repeated
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = assignment)]
    pub named: Vec<(String, String)>,
    /// Settle what a file leaves open, for all tables or one: dates=dmy, or orders.separator=';'; may be repeated
    #[arg(long = "read", value_name = "[TABLE.]OPTION=VALUE", value_parser = assignment)]
    pub options: Vec<(String, String)>,
    /// Declare tables without data by the CREATE TABLE statements in FILE, to compile or explain a query
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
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
    /// Where a query that does not fit in memory keeps its rows [default: the folder for temporary files]
    #[arg(long, value_name = "DIR")]
    pub spill_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Emit {
    /// CUDA C that needs no header
    Cuda,
    /// PTX for the oldest architecture, which later ones run too
    Ptx,
    /// A cubin for each architecture
    Cubin,
    /// LLVM IR for this machine's CPU
    Llvm,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CacheAction {
    /// Each kernel, the most recently used first
    List,
    /// Remove every kernel
    Clear,
}

#[derive(Clone, Copy)]
pub enum Drawing {
    Html,
    Svg,
    Dot,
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
    /// Columns are read from the files in the first run that needs them, and kept as a library session keeps them
    Cached,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    /// The plan as the SQL spells it
    Logical,
    /// The plan after unnesting, rewriting and join ordering, with the rules that fired
    Optimized,
    /// How the query is split under --memory-limit [default: 16GiB], or among --workers
    Partitions,
    /// The pipelines, each of which becomes one kernel
    Pipelines,
    /// The kernel IR, as scheduled for a GPU
    Kernel,
    /// The CUDA C that NVRTC compiles
    Cuda,
    /// The LLVM IR for this machine's CPU
    Llvm,
}

fn architecture(text: &str) -> Result<u32, &'static str> {
    text.trim().strip_prefix("sm_").and_then(|digits| digits.parse().ok()).ok_or("expected such as sm_80 or sm_90")
}

fn drawing(path: std::ffi::OsString) -> Result<(PathBuf, Drawing), &'static str> {
    let path = PathBuf::from(path);
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("html" | "htm") => Ok((path, Drawing::Html)),
        Some("svg") => Ok((path, Drawing::Svg)),
        Some("dot") => Ok((path, Drawing::Dot)),
        _ => Err("the name must end in .html, .svg or .dot"),
    }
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
