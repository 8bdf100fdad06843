//! Has the library write a result to standard output or to files, or prints its first rows.

mod file;
mod signals;
mod table;

use std::io::{self, Write};
use std::path::Path;

pub use file::Target;
use planfuse::{ExecutionContext, Formulas, Query, WriteOptions};

use crate::arguments::{Compression, Format, Run};
use crate::failure::{Failure, Result};
use crate::{messages, progress};

pub fn print_line(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{text}").map_err(Failure::from_stdout)
}

/// Where a result goes, and in what form.
pub struct Destination {
    /// `None` for standard output.
    target: Option<Target>,
    /// `None` for a table that people read.
    options: Option<WriteOptions>,
    is_csv: bool,
}

impl Destination {
    /// The destination that `run` is asked for, once it has been checked.
    pub fn of(arguments: &Run) -> Result<Self> {
        let is_folder = !arguments.partition_by.is_empty();
        let extension = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = arguments.output.as_deref().map_or(String::new(), extension);
        let (format, options) = match (format.as_str(), arguments.format) {
            ("csv", _) | (_, Format::Csv) => ("csv", Some(WriteOptions::csv())),
            ("jsonl", _) | (_, Format::Json) => ("jsonl", Some(WriteOptions::jsonl())),
            ("arrow", _) => ("arrow", Some(WriteOptions::arrow())),
            (extension, _) if extension == "parquet" || is_folder => ("parquet", Some(WriteOptions::parquet())),
            _ if arguments.output.is_none() => ("table", None),
            _ => return Err(Failure::usage("the name after -o must end in .arrow, .parquet, .csv or .jsonl")),
        };
        let formulas = match (arguments.escape_formulas, arguments.no_escape_formulas) {
            (true, _) if format != "csv" => {
                return Err(Failure::usage("--escape-formulas is only for CSV").with_help("add --format csv"));
            }
            (true, _) => Formulas::AllSignsEscaped,
            (_, true) => Formulas::Kept,
            _ => Formulas::Escaped,
        };
        let compression = match arguments.compression {
            Some(Compression::Snappy | Compression::Zstd) if format != "parquet" => {
                return Err(Failure::usage("--compression is only for Parquet"));
            }
            Some(Compression::Snappy) => Some(planfuse::Compression::Snappy),
            Some(Compression::Zstd) => Some(planfuse::Compression::Zstd),
            Some(Compression::None) => Some(planfuse::Compression::None),
            None => None,
        };
        let options = options.map(|options| options.with_formulas(formulas).with_partition_by(&arguments.partition_by));
        let options = options.map(|options| compression.into_iter().fold(options, WriteOptions::with_compression));
        let target = arguments.output.as_ref().map(Target::new);
        target.iter().try_for_each(if is_folder { Target::check_folder } else { Target::check })?;
        Ok(Self { target, options, is_csv: format == "csv" })
    }

    /// Runs the query.
    pub fn write(&self, query: &Query, context: ExecutionContext) -> Result<()> {
        let Some(options) = &self.options else {
            return table::print(progress::showing(context, |context, _| query.stream(context))?);
        };
        let written = progress::showing(context, |context, clear_bar| match &self.target {
            Some(target) => Ok(query.write(target.path(), options, context)?),
            None => {
                let mut stdout = Stdout { clear_bar, failure: None };
                let written = query.write_to(&mut stdout, options, context);
                written.map_err(|error| stdout.failure.map_or_else(|| error.into(), Failure::from_stdout))
            }
        })?;
        let help = if self.is_csv { "; --no-escape-formulas writes the exact text" } else { "" };
        written.notes.iter().for_each(|note| messages::line("note", &format!("{note}{help}")));
        Ok(())
    }
}

/// Standard output, which keeps its error since a closed pipe is no failure.
struct Stdout<'a> {
    clear_bar: &'a (dyn Fn() + Sync),
    failure: Option<io::Error>,
}

impl Stdout<'_> {
    fn keeping_failure(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        outcome.map_err(|cause| self.failure.insert(cause).kind().into())
    }
}

impl Write for Stdout<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.clear_bar)();
        self.keeping_failure(io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.keeping_failure(io::stdout().flush())
    }
}
