//! Writes a result, a batch at a time, to standard output or to a file.

mod file;
mod signals;
mod table;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
pub use file::Target;
use planfuse::internals::{EncodeError, EncodeRequest, Formulas, encode};

use crate::arguments::{Format, Run};
use crate::failure::{Failure, Result};
use crate::messages;

type Batches<'a> = &'a mut dyn Iterator<Item = planfuse::Result<RecordBatch>>;

pub fn print_line(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{text}").map_err(Failure::from_stdout)
}

/// Where a result goes, and in what form.
#[derive(Clone)]
pub struct Destination {
    /// `None` for standard output.
    file: Option<Target>,
    encoding: Encoding,
}

impl Destination {
    /// A file, in the format that its extension names.
    pub fn file(path: impl Into<PathBuf>) -> Result<Self, &'static str> {
        let target = Target::new(path);
        let encoding = match target.path().extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("arrow") => Encoding::Named("arrow"),
            Some("parquet") => Encoding::Named("parquet"),
            Some("csv") => Encoding::Csv(Formulas::Escaped),
            Some("jsonl") => Encoding::Named("json"),
            _ => return Err("the name must end in .arrow, .parquet, .csv or .jsonl"),
        };
        Ok(Self { file: Some(target), encoding })
    }

    /// The destination that `run` is asked for, once it has been checked.
    pub fn of(arguments: &Run) -> Result<Self> {
        let printed = match arguments.format {
            Format::Table => Encoding::Table,
            Format::Csv => Encoding::Csv(Formulas::Escaped),
            Format::Json => Encoding::Named("json"),
        };
        let mut destination = arguments.output.clone().unwrap_or(Self { file: None, encoding: printed });
        match &mut destination.encoding {
            Encoding::Csv(formulas) if arguments.no_escape_formulas => *formulas = Formulas::Kept,
            Encoding::Csv(formulas) if arguments.escape_formulas => *formulas = Formulas::AllSignsEscaped,
            _ if arguments.escape_formulas => {
                return Err(Failure::usage("--escape-formulas is only for CSV").with_help("add --format csv"));
            }
            _ => {}
        }
        destination.checked()
    }

    /// Finds out before a long query that its result could not be written.
    pub fn checked(self) -> Result<Self> {
        self.file.iter().try_for_each(Target::check).map(|()| self)
    }

    pub fn write(&self, schema: SchemaRef, batches: Batches) -> Result<()> {
        let encoding = self.encoding;
        match &self.file {
            Some(target) => target.write(|file| encoding.write(file, schema, batches)),
            None => encoding.write(io::stdout(), schema, batches).map_err(|it| failure_of(it, Failure::from_stdout)),
        }
    }
}

#[derive(Clone, Copy)]
enum Encoding {
    Table,
    Csv(Formulas),
    /// Another of the library's formats, by its name.
    Named(&'static str),
}

impl Encoding {
    fn write(self, sink: impl Write + Send, schema: SchemaRef, batches: Batches) -> Result<(), EncodeError> {
        let sink = &mut BufWriter::with_capacity(1 << 16, Box::new(sink) as Box<dyn Write + Send>);
        let (format, formulas, help) = match self {
            Self::Table => return table::write(sink, &schema, batches).and_then(|()| Ok(sink.flush()?)),
            Self::Csv(formulas) => ("csv", formulas, "; --no-escape-formulas writes the exact text"),
            Self::Named(format) => (format, Formulas::Kept, ""),
        };
        let note = &|note: &str| messages::line("note", &format!("{note}{help}"));
        encode(format, EncodeRequest { sink, schema, batches, formulas, note })?;
        Ok(sink.flush()?)
    }
}

fn failure_of(error: EncodeError, of_sink: impl FnOnce(io::Error) -> Failure) -> Failure {
    match error {
        EncodeError::Query(error) => error.into(),
        EncodeError::DistantYear(_) => {
            Failure::failed(error.to_string()).with_help("filter such rows out, or write a .parquet or .arrow file")
        }
        EncodeError::Sink(cause) | EncodeError::Arrow(ArrowError::IoError(_, cause)) => of_sink(cause),
        EncodeError::Arrow(_) | EncodeError::Parquet(_) => of_sink(io::Error::other(error)),
    }
}
