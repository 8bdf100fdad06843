//! Writes a result, a batch at a time, to standard output or to a file.

mod csv;
mod file;
mod formulas;
mod json;
mod signals;
mod table;
mod times;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
pub use file::{OutputFile, Target};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use self::formulas::Formulas;
use self::times::printable;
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
            (None, Format::Json) => (None, Encoding::Json),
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
            None => encoding.write(io::stdout(), schema, batches).map_err(|it| it.into_failure(Failure::from_stdout)),
        }
    }
}

#[derive(Clone, Copy)]
enum Encoding {
    Table,
    Csv(Formulas),
    Json,
    Arrow,
    Parquet,
}

impl Encoding {
    fn write(self, sink: impl Write + Send, schema: SchemaRef, batches: impl Batches) -> Result<(), Fault> {
        let mut sink = BufWriter::with_capacity(1 << 16, sink);
        match self {
            Self::Table => table::write(&mut sink, &schema, batches)?,
            Self::Csv(formulas) => csv::write(&mut sink, &schema, batches, formulas)?,
            Self::Json => json::write(&mut sink, &with_distinct_names(&schema), batches)?,
            Self::Arrow => {
                let mut writer = arrow::ipc::writer::FileWriter::try_new(&mut sink, &schema)?;
                for batch in batches {
                    writer.write(&batch?)?;
                }
                writer.finish()?;
            }
            Self::Parquet => {
                let schema = with_distinct_names(&schema);
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                let mut writer = ArrowWriter::try_new(&mut sink, schema.clone(), Some(properties))?;
                for batch in batches {
                    writer.write(&renamed(&batch?, &schema)?)?;
                }
                writer.close()?;
            }
        }
        Ok(sink.flush()?)
    }
}

/// Readers of JSON and Parquet find columns by name, so they would lose all but one of those that share a name.
fn with_distinct_names(schema: &Schema) -> SchemaRef {
    let given: HashSet<&String> = schema.fields().iter().map(|field| field.name()).collect();
    let mut taken = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let (original, mut name, mut suffix) = (field.name(), field.name().clone(), 0);
        while taken.contains(&name) || (suffix > 0 && given.contains(&name)) {
            suffix += 1;
            name = format!("{original}_{suffix}");
        }
        if suffix > 0 {
            messages::line(
                "note",
                &format!("another column is named {original:?}, so this one is written as {name:?}"),
            );
        }
        taken.insert(name.clone());
        field.as_ref().clone().with_name(name)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn renamed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), batch.columns().into(), &options)
}

/// Why a result was not written whole.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Query(#[from] planfuse::Error),
    #[error("column {0:?} has a date or time too distant to be written as text")]
    DistantYear(String),
    #[error(transparent)]
    Sink(#[from] io::Error),
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    #[error(transparent)]
    Parquet(#[from] ParquetError),
}

impl Fault {
    fn into_failure(self, of_sink: impl FnOnce(io::Error) -> Failure) -> Failure {
        match self {
            Self::Query(error) => error.into(),
            Self::DistantYear(_) => {
                Failure::failed(self.to_string()).with_help("filter such rows out, or write a .parquet or .arrow file")
            }
            Self::Sink(cause) | Self::Arrow(ArrowError::IoError(_, cause)) => of_sink(cause),
            Self::Arrow(_) | Self::Parquet(_) => of_sink(io::Error::other(self)),
        }
    }
}
