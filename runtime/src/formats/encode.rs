//! What the encoders of all formats share.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use parquet::errors::ParquetError;

use super::Formulas;

/// A result, and where to write it. The caller flushes the sink.
pub struct EncodeRequest<'a, 'w> {
    pub sink: &'a mut BufWriter<Box<dyn Write + Send + 'w>>,
    pub schema: SchemaRef,
    pub batches: &'a mut dyn Iterator<Item = crate::Result<RecordBatch>>,
    /// Only CSV heeds it.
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

/// Readers of JSON and Parquet find columns by name, so they would lose all but one of those that share a name.
pub(super) fn with_distinct_names(schema: &Schema, note: &dyn Fn(&str)) -> SchemaRef {
    let given: HashSet<&String> = schema.fields().iter().map(|field| field.name()).collect();
    let mut taken = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let (original, mut name, mut suffix) = (field.name(), field.name().clone(), 0);
        while taken.contains(&name) || (suffix > 0 && given.contains(&name)) {
            suffix += 1;
            name = format!("{original}_{suffix}");
        }
        if suffix > 0 {
            note(&format!("another column is named {original:?}, so this one is written as {name:?}"));
        }
        taken.insert(name.clone());
        field.as_ref().clone().with_name(name)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub(super) fn renamed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), batch.columns().into(), &options)
}
