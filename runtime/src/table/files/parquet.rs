//! A Parquet file, a row group to a piece, and its decoding on the host.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{FileMetaData, ParquetMetaData};

use super::Reader;
use super::bytes::DataFile;
use crate::Result;
use crate::table::Stretch;

const BATCH_ROWS: usize = 1 << 16;

pub(super) struct Parquet {
    file: DataFile,
    footer: ArrowReaderMetadata,
    rows: Vec<u64>,
}

impl Parquet {
    pub fn open(file: DataFile) -> Result<Self> {
        let unreadable = |cause| match super::names_a_format(&file.path) {
            true => file.problem(format!("cannot be read as Parquet: {cause}")),
            false => {
                file.problem(format!("cannot be read as Parquet: {cause}; if it is not, set the read option format"))
            }
        };
        let plain = ArrowReaderMetadata::load(&file.open()?, ArrowReaderOptions::new()).map_err(unreadable)?;
        // Views are the quickest strings to decode, and have no limit on their total size.
        let as_view = |field: &Arc<Field>| match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 => field.as_ref().clone().with_data_type(DataType::Utf8View),
            DataType::Binary | DataType::LargeBinary => field.as_ref().clone().with_data_type(DataType::BinaryView),
            _ => field.as_ref().clone(),
        };
        let schema = Arc::new(Schema::new(plain.schema().fields().iter().map(as_view).collect_vec()));
        let options = ArrowReaderOptions::new().with_schema(schema);
        let footer = ArrowReaderMetadata::try_new(with_counted_rows(plain.metadata()), options).map_err(unreadable)?;
        let rows = footer.metadata().row_groups().iter().map(|group| group.num_rows().try_into()).try_collect();
        let rows = rows.map_err(|_| file.problem("a row group has a negative number of rows"))?;
        Ok(Self { file, footer, rows })
    }
}

/// Some writers leave the file's own count of rows at 0, and the reader would then yield none.
fn with_counted_rows(footer: &Arc<ParquetMetaData>) -> Arc<ParquetMetaData> {
    let file = footer.file_metadata();
    let rows = footer.row_groups().iter().fold(0_i64, |rows, group| rows.saturating_add(group.num_rows()));
    if rows == file.num_rows() {
        return footer.clone();
    }
    let (writer, pairs) = (file.created_by().map(Into::into), file.key_value_metadata().cloned());
    let file =
        FileMetaData::new(file.version(), rows, writer, pairs, file.schema_descr_ptr(), file.column_orders().cloned());
    Arc::new(ParquetMetaData::new(file, footer.row_groups().to_vec()))
}

impl Reader for Parquet {
    fn schema(&self) -> SchemaRef {
        self.footer.schema().clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, group: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        let name = self.footer.schema().field(field).name();
        let damaged = |cause: String| self.file.problem(format!("column {name:?}, row group {group}: {cause}"));
        let column = ProjectionMask::roots(self.footer.parquet_schema(), [field]);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.open()?, self.footer.clone());
        let builder = builder.with_projection(column).with_row_groups(vec![group]).with_batch_size(BATCH_ROWS);
        let builder = if let Some(limit) = limit { builder.with_limit(limit) } else { builder };
        let batches = builder.build().map_err(|cause| damaged(cause.to_string()))?;
        batches.map_ok(|batch| batch.column(0).clone()).try_collect().map_err(|cause| damaged(cause.to_string()))
    }

    fn stretches(&self, field: usize) -> Option<Vec<Stretch>> {
        super::footer::stretches(&self.footer, field, self.file.len)
    }
}
