//! Gives a result's strings offsets in place of views, which pyarrow cannot sort, filter or join.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use planfuse::internals::without_views;
use planfuse::{Error, Result};

/// Views become large strings. So does a column of strings that has more bytes in these batches than one array of them
/// can hold, since a sort of the table would put them into one.
pub fn schema_with_offsets(schema: &Schema, batches: &[RecordBatch]) -> SchemaRef {
    let is_large = |at: usize| {
        let bytes = |batch: &RecordBatch| batch.column(at).to_data().get_slice_memory_size().unwrap_or(0);
        batches.iter().map(bytes).sum::<usize>() > i32::MAX as usize
    };
    let field = |(at, field): (usize, &Arc<Field>)| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Utf8 if is_large(at) => DataType::LargeUtf8,
            DataType::Binary if is_large(at) => DataType::LargeBinary,
            other => without_views(other),
        })
    };
    Arc::new(Schema::new(schema.fields().iter().enumerate().map(field).collect::<Vec<_>>()))
}

pub fn converted(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |(column, field): (&ArrayRef, &Arc<Field>)| cast(column, field.data_type());
    let columns = batch.columns().iter().zip(schema.fields()).map(column).collect::<Result<_, _>>();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    columns
        .and_then(|columns| RecordBatch::try_new_with_options(schema.clone(), columns, &options))
        .map_err(|cause| Error::Internal(cause.to_string()))
}
