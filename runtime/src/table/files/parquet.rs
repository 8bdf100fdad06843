//! A Parquet file, a row group to a piece, and its decoding on the host.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::Type as Primitive;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::bytes::DataFile;
use super::{Options, Reader, int128};
use crate::table::Stretch;
use crate::{Error, Result};

const BATCH_ROWS: usize = 1 << 16;

pub(super) struct Parquet {
    file: DataFile,
    footer: ArrowReaderMetadata,
    /// If some columns of INT96 are read as nanoseconds: the footer by which they would be microseconds.
    coarse: Option<ArrowReaderMetadata>,
    /// The columns of 128-bit integers, which the footer takes for bytes. They are never read.
    int128: Vec<usize>,
    schema: SchemaRef,
    rows: Vec<u64>,
}

impl Parquet {
    pub fn open(file: DataFile, options: &Options) -> Result<Self> {
        let unreadable = |cause| match super::names_a_format(&file.path) {
            true => file.problem(format!("cannot be read as Parquet: {cause}")),
            false => {
                file.problem(format!("cannot be read as Parquet: {cause}; if it is not, set the read option format"))
            }
        };
        let stored = ParquetMetaDataReader::new().parse_and_finish(&file.open()?).map_err(unreadable)?;
        let (hints, int128) = match int128::masked(stored.file_metadata()) {
            Some((pair, columns)) => {
                let schema = parquet_to_arrow_schema(stored.file_metadata().schema_descr(), Some(&vec![pair]));
                (ArrowReaderOptions::new().with_schema(Arc::new(schema.map_err(unreadable)?)), columns)
            }
            None => (ArrowReaderOptions::new(), vec![]),
        };
        let plain = ArrowReaderMetadata::try_new(Arc::new(stored), hints).map_err(unreadable)?;
        let counted = with_counted_rows(plain.metadata());
        let typed = |int96| {
            let options = ArrowReaderOptions::new().with_schema(schema_to_read(&plain, int96));
            ArrowReaderMetadata::try_new(counted.clone(), options).map_err(unreadable)
        };
        let footer = typed(options.int96.unwrap_or(TimeUnit::Nanosecond))?;
        let may_wrap = *footer.schema() != schema_to_read(&plain, TimeUnit::Microsecond);
        let coarse = may_wrap.then(|| typed(TimeUnit::Microsecond)).transpose()?;
        let rows = footer.metadata().row_groups().iter().map(|group| group.num_rows().try_into()).try_collect();
        let rows = rows.map_err(|_| file.problem("a row group has a negative number of rows"))?;
        // This type holds their values, and no query may use it.
        let field = |(at, field): (usize, &Arc<Field>)| match int128.contains(&at) {
            true => Arc::new(Field::new(field.name(), DataType::Decimal256(39, 0), true)),
            false => field.clone(),
        };
        let schema = Arc::new(Schema::new(footer.schema().fields().iter().enumerate().map(field).collect_vec()));
        Ok(Self { file, footer, coarse, int128, schema, rows })
    }

    fn decode(
        &self,
        footer: &ArrowReaderMetadata,
        group: usize,
        field: usize,
        limit: Option<usize>,
    ) -> Result<Vec<ArrayRef>> {
        let damaged = |cause: String| self.problem(group, field, &cause);
        let column = ProjectionMask::roots(footer.parquet_schema(), [field]);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.open()?, footer.clone());
        let builder = builder.with_projection(column).with_row_groups(vec![group]).with_batch_size(BATCH_ROWS);
        let builder = if let Some(limit) = limit { builder.with_limit(limit) } else { builder };
        let batches = builder.build().map_err(|cause| damaged(cause.to_string()))?;
        batches.map_ok(|batch| batch.column(0).clone()).try_collect().map_err(|cause| damaged(cause.to_string()))
    }

    fn problem(&self, group: usize, field: usize, cause: &str) -> Error {
        self.file.problem(format!("column {:?}, row group {group}: {cause}", self.footer.schema().field(field).name()))
    }
}

/// Strings become views, which are the quickest to decode and have no limit on their total size. INT96 takes this unit,
/// unless its writer has named a coarser one.
fn schema_to_read(footer: &ArrowReaderMetadata, int96: TimeUnit) -> SchemaRef {
    let stored = footer.parquet_schema().root_schema().get_fields();
    let is_int96 =
        |at: usize| stored.get(at).is_some_and(|it| it.is_primitive() && it.get_physical_type() == Primitive::INT96);
    let field = |(at, field): (usize, &Arc<Field>)| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
            DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
            DataType::Timestamp(TimeUnit::Nanosecond, zone) if is_int96(at) => DataType::Timestamp(int96, zone.clone()),
            other => other.clone(),
        })
    };
    Arc::new(Schema::new(footer.schema().fields().iter().enumerate().map(field).collect_vec()))
}

/// The decoder wraps a time around that nanoseconds do not reach, such as the 9999-12-31 that often stands for "never".
fn has_wrapped(nanoseconds: &ArrayRef, microseconds: &ArrayRef) -> bool {
    let fine = nanoseconds.as_primitive::<TimestampNanosecondType>().iter().flatten();
    let coarse = microseconds.as_primitive::<TimestampMicrosecondType>().iter().flatten();
    fine.zip(coarse).any(|(fine, coarse)| (fine / 1000).abs_diff(coarse) > 1)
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
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, group: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        if self.int128.contains(&field) {
            return Err(self.problem(group, field, "128-bit integers cannot be read; write them as decimals"));
        }
        let arrays = self.decode(&self.footer, group, field, limit)?;
        if let Some(coarse) = &self.coarse
            && coarse.schema().field(field) != self.footer.schema().field(field)
            && arrays
                .iter()
                .zip(&self.decode(coarse, group, field, limit)?)
                .any(|(fine, coarse)| has_wrapped(fine, coarse))
        {
            let cause =
                "it has a time outside the years 1678 to 2261, which nanoseconds reach; set the read option int96=us";
            return Err(self.problem(group, field, cause));
        }
        Ok(arrays)
    }

    fn stretches(&self, field: usize) -> Option<Vec<Stretch>> {
        super::footer::stretches(&self.footer, field, self.file.len).filter(|_| !self.int128.contains(&field))
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::cast;
    use arrow::datatypes::Int64Type;
    use parquet::data_type::{Int96, Int96Type};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    use super::*;

    /// A file of one INT96, which is 1,001 nanoseconds into this day of the epoch.
    fn read_int96(day: i32, unit: &str) -> Result<i64> {
        let (file, mut value, mut options) =
            (tempfile::NamedTempFile::new().unwrap(), Int96::new(), Options::default());
        value.set_data(1001, 0, (2_440_588 + day) as u32);
        let schema = Arc::new(parse_message_type("message m { required int96 t; }").unwrap());
        let mut writer = SerializedFileWriter::new(file.as_file(), schema, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int96Type>().write_batch(&[value], None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        writer.close().unwrap();
        options.set("int96", unit).unwrap();
        let arrays = Parquet::open(DataFile::new(file.path())?, &options)?.read(0, 0, None)?;
        Ok(cast(&arrays[0], &DataType::Int64).unwrap().as_primitive::<Int64Type>().value(0))
    }

    #[test]
    fn an_int96_is_never_wrapped_around() {
        const MICROSECONDS_A_DAY: i64 = 86_400_000_000;
        assert_eq!(read_int96(-1, "ns").unwrap(), 1001 - 1000 * MICROSECONDS_A_DAY);
        // 0001-01-01 and 9999-12-31.
        for day in [-719_162, 2_932_896] {
            assert!(read_int96(day, "ns").unwrap_err().to_string().contains("int96=us"));
            assert_eq!(read_int96(day, "us").unwrap(), i64::from(day) * MICROSECONDS_A_DAY + 1);
        }
    }
}
