//! Parquet files, and their decoding on the host. Each row group is a piece.

mod calendar;
mod device;
mod device_encode;
mod encode;
mod footer;
mod int96;
mod leaves;
mod levels;
mod schema;
mod writers;

use std::io::{self, BufReader};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use planfuse_compiler::node::{Type, Value};

use self::calendar::LegacyCalendar;
use self::footer::Physical;
pub(crate) use self::footer::{NestedPages, Pages};
use self::int96::Losses;
use self::leaves::Part;
pub(crate) use self::levels::Shape;
use self::schema::Columns;
use super::widen::converted;
use super::{
    DeviceDecoder, EncodeOptions, Encoder, Format, NewDeviceEncoder, Options, PieceMetadata, Reader, Stored,
    little_endian, open_independently, uuid,
};
use crate::Result;
use crate::storage::{DataFile, OpenFile};

const BATCH_ROWS: usize = 1 << 16;

#[derive(Debug)]
pub(super) struct ParquetFormat;

impl Format for ParquetFormat {
    fn extensions(&self) -> &[&str] {
        &["parquet"]
    }

    fn open(&self, files: &[DataFile], options: &Options, _: &super::Opening) -> Result<Vec<Box<dyn Reader>>> {
        open_independently(files, |file| Parquet::open(file, options))
    }

    fn encoder(&self, options: &EncodeOptions) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encode::ParquetEncoder::new(options)?))
    }

    fn device_encoder(&self) -> Option<NewDeviceEncoder> {
        Some(device_encode::encoder)
    }

    fn stores_types(&self) -> bool {
        true
    }

    fn has_metadata(&self) -> bool {
        true
    }

    /// A file ends in its footer, the footer's length and a magic word.
    fn footer(&self, file: &OpenFile) -> io::Result<Range<u64>> {
        let end = file.len.saturating_sub(8);
        Ok(end.saturating_sub(little_endian(&file.range(end..end + 4)?) as u64)..end)
    }

    fn piece_name(&self) -> &'static str {
        "row group"
    }

    fn device_decoder(&self) -> Option<DeviceDecoder> {
        Some(device::decode)
    }
}

struct Parquet {
    file: DataFile,
    /// The footer, set up to decode INT96 as nanoseconds.
    footer: ArrowReaderMetadata,
    /// The same footer, set up to decode INT96 as microseconds, if there is such a column.
    in_micros: Option<ArrowReaderMetadata>,
    conversions: Vec<Conversion>,
    /// For each leaf of each column, how to convert it if it is in Spark's legacy calendar.
    calendars: Vec<Vec<Option<LegacyCalendar>>>,
    /// The read option `statistics`.
    statistics: Option<bool>,
    schema: SchemaRef,
    rows: Vec<u64>,
}

/// How a column's values come from what the decoder gives.
#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    AsDecoded,
    /// INT96 as nanoseconds. A value outside the years that those reach is an error.
    Nanoseconds,
    /// INT96 as microseconds. If it is `checked`, a value with nanoseconds is an error.
    Microseconds {
        checked: bool,
    },
    /// Bytes that the read option `text` names.
    Text,
    Uuid,
    /// Polars' 128-bit integers, which the footer takes for bytes. They are never read.
    Int128,
}

impl Parquet {
    fn open(file: DataFile, options: &Options) -> Result<Self> {
        let help = if super::stem(&file.path).is_some() { "" } else { "; if it is not, set the read option format" };
        let unreadable = |cause| file.problem(format!("cannot be read as Parquet: {cause}{help}"));
        let stored = ParquetMetaDataReader::new().parse_and_finish(&file.open()?).map_err(unreadable)?;
        let columns = Columns::new(Arc::new(with_counted_rows(stored))).map_err(unreadable)?;
        let footer = columns.footer(TimeUnit::Nanosecond).map_err(unreadable)?;
        let decoded = footer.schema().clone();
        let has_int96 = (0..decoded.fields().len()).any(|field| columns.has_int96(field));
        let in_micros = has_int96.then(|| columns.footer(TimeUnit::Microsecond)).transpose().map_err(unreadable)?;
        let rows = footer.metadata().row_groups().iter().map(|group| group.num_rows().try_into()).try_collect();
        let rows = rows.map_err(|_| file.problem("a row group has a negative number of rows"))?;
        let (conversions, calendars, statistics, schema) = (vec![], vec![], options.statistics, decoded.clone());
        let mut parquet = Self { file, footer, in_micros, conversions, calendars, statistics, schema, rows };

        let mut fields = vec![];
        for (at, field) in decoded.fields().iter().enumerate() {
            let conversion = parquet.conversion(at, &columns, options);
            let field = match conversion {
                Conversion::AsDecoded | Conversion::Nanoseconds => field.as_ref().clone(),
                Conversion::Microseconds { .. } => parquet.footer_for(conversion).schema().field(at).clone(),
                Conversion::Text => Field::new(field.name(), DataType::Utf8View, true),
                Conversion::Uuid => uuid::text_field(field.name()),
                // This type holds their values, and no query may use it.
                Conversion::Int128 => Field::new(field.name(), DataType::Decimal256(39, 0), true),
            };
            let file = parquet.footer.metadata().file_metadata();
            let leaves = leaves::types(field.data_type()).into_iter().zip(columns.int96_leaves(at));
            let calendars = leaves.map(|(ty, is_int96)| LegacyCalendar::of(file, ty, is_int96, options.is_julian));
            parquet.calendars.push(calendars.collect());
            parquet.conversions.push(conversion);
            fields.push(field);
        }
        Ok(Self { schema: Arc::new(Schema::new(fields)), ..parquet })
    }

    fn conversion(&self, at: usize, columns: &Columns, options: &Options) -> Conversion {
        let field = self.footer.schema().field(at);
        let is_binary = Type::from_arrow(field.data_type()) == Some(Type::Binary);
        match field.data_type() {
            _ if columns.is_int128(at) => Conversion::Int128,
            DataType::FixedSizeBinary(16) if columns.is_uuid(at) || uuid::is_uuid(field) => {
                if options.uuids_are_binary { Conversion::AsDecoded } else { Conversion::Uuid }
            }
            _ if is_binary && options.text.contains(field.name()) => Conversion::Text,
            _ if columns.has_int96(at) => match options.int96 {
                Some(TimeUnit::Nanosecond) => Conversion::Nanoseconds,
                Some(_) => Conversion::Microseconds { checked: false },
                // Spark has no finer unit.
                None if calendar::is_from_spark(self.footer.metadata().file_metadata()) => {
                    Conversion::Microseconds { checked: false }
                }
                None if columns.has_arrow_schema() || self.starts_with_nanoseconds(at) => Conversion::Nanoseconds,
                None => Conversion::Microseconds { checked: true },
            },
            _ => Conversion::AsDecoded,
        }
    }

    /// Whether the first rows of an INT96 column have nanoseconds. Those decide its unit: a clock with nanoseconds
    /// shows them in most rows, whereas a distant year may be in any one. A damaged column fails only when it is
    /// queried.
    fn starts_with_nanoseconds(&self, field: usize) -> bool {
        let first = |footer| {
            crate::isolate::guard(|| {
                self.decode(footer, (0..self.rows.len()).collect(), (field, &self.leaves_of(field)), Some(BATCH_ROWS))
            })
            .ok()
        };
        let both = first(&self.footer).zip(self.in_micros.as_ref().and_then(first));
        both.is_some_and(|(fine, coarse)| Losses::of(&fine, &coarse).nanoseconds)
    }

    fn footer_for(&self, conversion: Conversion) -> &ArrowReaderMetadata {
        self.in_micros
            .as_ref()
            .filter(|_| matches!(conversion, Conversion::Microseconds { .. }))
            .unwrap_or(&self.footer)
    }

    fn leaves_of(&self, field: usize) -> Vec<usize> {
        leaves::numbers(self.footer.parquet_schema(), field).collect()
    }

    /// A field at a path within a column, unless the column has to be converted, which is done to the whole.
    fn member(&self, field: usize, path: &[String]) -> Option<Part<'_>> {
        let is_plain =
            self.conversions[field] == Conversion::AsDecoded && self.calendars[field].iter().all(Option::is_none);
        Part::of(&self.footer, field, path).filter(|_| is_plain)
    }

    /// Decodes some of the leaves of a column.
    fn decode(
        &self,
        footer: &ArrowReaderMetadata,
        groups: Vec<usize>,
        (field, leaves): (usize, &[usize]),
        limit: Option<usize>,
    ) -> Result<Vec<ArrayRef>> {
        let first = groups.first().copied().unwrap_or(0);
        let damaged = |cause: String| self.problem(first, field, &cause);
        let column = ProjectionMask::leaves(footer.parquet_schema(), leaves.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.open()?, footer.clone());
        let builder = builder.with_projection(column).with_row_groups(groups).with_batch_size(BATCH_ROWS);
        let builder = if let Some(limit) = limit { builder.with_limit(limit) } else { builder };
        let batches = builder.build().map_err(|cause| damaged(cause.to_string()))?;
        batches.map_ok(|batch| batch.column(0).clone()).try_collect().map_err(|cause| damaged(cause.to_string()))
    }

    fn problem(&self, group: usize, field: usize, cause: &str) -> crate::Error {
        self.file.problem(format!("column {:?}, row group {group}: {cause}", self.footer.schema().field(field).name()))
    }
}

/// Some writers leave the file's own count of rows at 0, and the reader would then yield none.
fn with_counted_rows(footer: ParquetMetaData) -> ParquetMetaData {
    let file = footer.file_metadata();
    let rows = footer.row_groups().iter().fold(0_i64, |rows, group| rows.saturating_add(group.num_rows()));
    if rows == file.num_rows() {
        return footer;
    }
    let (writer, pairs) = (file.created_by().map(Into::into), file.key_value_metadata().cloned());
    let file =
        FileMetaData::new(file.version(), rows, writer, pairs, file.schema_descr_ptr(), file.column_orders().cloned());
    ParquetMetaData::new(file, footer.row_groups().to_vec())
}

impl Reader for Parquet {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, group: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        let (conversion, refuse) = (self.conversions[field], |cause: &str| self.problem(group, field, cause));
        let decode =
            |conversion| self.decode(self.footer_for(conversion), vec![group], (field, &self.leaves_of(field)), limit);
        if conversion == Conversion::Int128 {
            return Err(refuse("128-bit integers cannot be read; write them as decimals"));
        }
        let arrays = decode(conversion)?;
        let in_micros = Conversion::Microseconds { checked: true };
        if conversion == Conversion::Nanoseconds && Losses::of(&arrays, &decode(in_micros)?).years {
            return Err(refuse(int96::OUTSIDE_YEARS));
        }
        if conversion == in_micros && Losses::of(&decode(Conversion::Nanoseconds)?, &arrays).nanoseconds {
            return Err(refuse(int96::HAS_NANOSECONDS));
        }
        let finish = |array: ArrayRef| match conversion {
            Conversion::Uuid => Ok(uuid::as_text(&array)),
            Conversion::Text => converted(&array, &DataType::Utf8View).map_err(|cause| refuse(&cause.to_string())),
            _ if self.calendars[field].iter().all(Option::is_none) => Ok(array),
            _ => {
                let mut calendars = self.calendars[field].iter().copied();
                let mut rebase =
                    |leaf: &ArrayRef| calendars.next().flatten().map_or(Ok(leaf.clone()), |it| it.rebase(leaf));
                leaves::changed(&array, &mut rebase).map_err(|cause| refuse(&cause))
            }
        };
        arrays.into_iter().map(finish).collect()
    }

    /// Arrow's C++ library writes a dictionary of strings as it is. Other writers list the values as they meet them.
    fn keeps_dictionaries(&self, field: usize) -> bool {
        let writer = self.footer.metadata().file_metadata().created_by().unwrap_or_default();
        let has_strings = matches!(self.schema.field(field).data_type(), DataType::Dictionary(_, it) if it.is_string());
        has_strings && writer.starts_with("parquet-cpp")
    }

    fn read_member(
        &self,
        group: usize,
        field: usize,
        path: &[String],
        limit: Option<usize>,
    ) -> Option<Result<Vec<ArrayRef>>> {
        Some(self.decode(&self.footer, vec![group], (field, &self.member(field, path)?.leaves), limit))
    }

    fn metadata(&self, field: usize, path: &[String]) -> Option<Vec<PieceMetadata>> {
        let conversion = Some(self.conversions[field]).filter(|&conversion| conversion != Conversion::Int128)?;
        let footer = self.footer_for(conversion);
        let part = if path.is_empty() { Part::of(footer, field, path) } else { self.member(field, path) }?;
        let mut metadata = footer::metadata(footer, &part, self.file.len, self.statistics)?;
        for (meta, rows) in metadata.iter_mut().zip(&self.rows) {
            match (conversion, &mut meta.stored) {
                (Conversion::Text, Stored::Pages(pages)) => pages.physical = Physical::Text,
                (Conversion::Uuid, _) => {
                    let text =
                        |end| if let Value::Bytes(bytes) = end { uuid::text(&bytes).map(Value::bytes) } else { None };
                    meta.bounds.min_max = meta.bounds.min_max.take().and_then(|(a, b)| text(a).zip(text(b)));
                    meta.text_bytes = rows.saturating_mul(uuid::TEXT_BYTES as u64);
                }
                _ => {}
            }
            let least = meta.bounds.min_max.as_ref().and_then(|(least, _)| least.as_exact());
            let is_null = meta.bounds.nulls == Some(*rows);
            if self.calendars[field]
                .iter()
                .flatten()
                .any(|it| !is_null && !least.is_some_and(|least| it.is_unaffected(least)))
            {
                (meta.bounds.min_max, meta.stored) = (None, Stored::ForHost("it is in Spark's legacy calendar"));
            }
        }
        Some(metadata)
    }
}

impl parquet::file::reader::Length for OpenFile {
    fn len(&self) -> u64 {
        self.len
    }
}

impl parquet::file::reader::ChunkReader for OpenFile {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> parquet::errors::Result<Self::T> {
        let mut stream = self.clone();
        stream.position = position;
        Ok(BufReader::new(stream))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.range(start..start.saturating_add(length as u64))?.into())
    }
}
