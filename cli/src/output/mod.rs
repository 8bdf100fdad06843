//! Writes a result, a batch at a time, to standard output or to a file.

mod file;
mod signals;
mod table;

use std::io::{self, BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
pub use file::{OutputFile, Target};
use planfuse::internals::{EncodeError, EncodeRequest, Formulas, encode};

use crate::arguments::{Format, Run};
use crate::failure::{Failure, Result};
use crate::messages;

pub trait Batches: Iterator<Item = planfuse::Result<RecordBatch>> {}

impl<T: Iterator<Item = planfuse::Result<RecordBatch>>> Batches for T {}

pub fn print_line(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{text}").map_err(Failure::from_stdout)
}

/// Where `run` sends its result, and in what form.
pub struct Destination {
    /// Nothing for standard output.
    file: Option<Target>,
    encoding: Encoding,
}

impl Destination {
    /// Finds out before a long query that its result could not be written.
    pub fn of(arguments: &Run) -> Result<Self> {
        let (file, mut encoding) = match (arguments.output.clone(), arguments.format) {
            (Some(OutputFile { target, encoding }), _) => (Some(target), encoding),
            (None, Format::Table) => (None, Encoding::Table),
            (None, Format::Csv) => (None, Encoding::Csv(Formulas::Escaped)),
            (None, Format::Json) => (None, Encoding::Named("json")),
        };
        match &mut encoding {
            Encoding::Csv(formulas) if arguments.no_escape_formulas => *formulas = Formulas::Kept,
            Encoding::Csv(formulas) if arguments.escape_formulas => *formulas = Formulas::AllSignsEscaped,
            _ if arguments.escape_formulas => {
                return Err(Failure::usage("--escape-formulas is only for CSV").with_help("add --format csv"));
            }
            _ => {}
        }
        file.iter().try_for_each(Target::check).map(|()| Self { file, encoding })
    }

    pub fn write(&self, schema: SchemaRef, batches: impl Batches) -> Result<()> {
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
    fn write(self, sink: impl Write + Send, schema: SchemaRef, mut batches: impl Batches) -> Result<(), EncodeError> {
        let sink = &mut BufWriter::with_capacity(1 << 16, Box::new(sink) as Box<dyn Write + Send>);
        let (format, formulas, help) = match self {
            Self::Table => return table::write(sink, &schema, batches).and_then(|()| Ok(sink.flush()?)),
            Self::Csv(formulas) => ("csv", formulas, "; --no-escape-formulas writes the exact text"),
            Self::Named(format) => (format, Formulas::Kept, ""),
        };
        let note = &|note: &str| messages::line("note", &format!("{note}{help}"));
        encode(format, EncodeRequest { sink, schema, batches: &mut batches, formulas, note })?;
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
