//! What the encoders of all formats share.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use itertools::Itertools;
use parquet::errors::ParquetError;

use super::Formulas;
use super::names::unique_names;

/// A result, and where to write it. The caller flushes the sink.
pub struct EncodeRequest<'a, 'w> {
    pub sink: &'a mut BufWriter<Box<dyn Write + Send + 'w>>,
    pub schema: SchemaRef,
    pub batches: &'a mut dyn Iterator<Item = crate::Result<RecordBatch>>,
    /// What to do with text that a spreadsheet would run. Only CSV uses it.
    pub formulas: Formulas,
    /// Tells the user of each way in which what is written differs from the result.
    pub note: &'a dyn Fn(&str),
}

/// Writes a result in the format of this name or extension.
pub fn encode(format: &str, request: EncodeRequest) -> Result<(), EncodeError> {
    super::named(format).ok_or_else(|| io::Error::other(format!("there is no format {format:?}")))?.encode(request)
}

/// Why a result was not written whole.
#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    #[error(transparent)]
    Query(#[from] crate::Error),
    #[error("column {0:?} has a date or time too distant to be written as text")]
    DistantYear(String),
    #[error(transparent)]
    Sink(#[from] io::Error),
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    #[error(transparent)]
    Parquet(#[from] ParquetError),
}

/// Renames columns that share a name. Readers of JSON and Parquet find columns by name, and would lose all but one.
pub(super) fn with_distinct_names(schema: &Schema, note: &dyn Fn(&str)) -> SchemaRef {
    let given = schema.fields().iter().map(|field| field.name().clone()).collect_vec();
    let rename = |(field, name): (&FieldRef, String)| {
        if name != *field.name() {
            note(&format!("another column is named {:?}, so this one is written as {name:?}", field.name()));
        }
        field.as_ref().clone().with_name(name)
    };
    let names = unique_names(&given, |_| String::new());
    Arc::new(Schema::new(schema.fields().iter().zip(names).map(rename).collect_vec()))
}

pub(super) fn renamed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), batch.columns().into(), &options)
}
