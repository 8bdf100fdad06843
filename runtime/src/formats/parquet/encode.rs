//! Writes Parquet on the host. Each slice is a row group, whose columns are encoded in parallel.

use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use itertools::Itertools;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema};
use parquet::basic::ZstdLevel;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::{DEFAULT_CREATED_BY, EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescPtr;
use planfuse_compiler::node::nested::map_arrow_parts;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use crate::formats::{Compression, EncodeOptions, Encoded, Encoder, Placed};
use crate::{Error, Result};

const ROW_GROUP_ROWS: usize = 1 << 17;
/// Wide rows get smaller row groups, so that every thread can hold one.
const ROW_GROUP_BYTES: usize = 64 << 20;
/// Fewer rows are not worth waking other threads for.
const PARALLEL_ROWS: usize = 1 << 12;
/// A column gets a dictionary if its values occur this often on average. Rarer ones are smaller without.
const LEAST_REPEATS: usize = 5;
/// Values that occur this often get one however they are ordered.
const MANY_REPEATS: usize = 16;
pub(super) const ZSTD_LEVEL: i32 = 3;

/// A file's schema in Parquet's terms.
pub(super) fn descriptor(schema: &Schema) -> Result<SchemaDescPtr> {
    if let Some(field) =
        schema.flattened_fields().iter().find(|field| matches!(field.data_type(), DataType::Interval(_)))
    {
        let problem = crate::Diagnostic::new(format!("intervals in a Parquet file, as in column {:?}", field.name()));
        return Err(Error::Unsupported(vec![
            problem.with_help("cast it to TEXT, take its epoch, or write an .arrow file"),
        ]));
    }
    ArrowSchemaConverter::new().convert(schema).map(Arc::new).map_err(Error::internal)
}

/// Parquet has no timestamps or times in seconds, and other readers would take them for integers.
pub(super) fn stored_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        other => map_arrow_parts(other, stored_type),
    }
}

pub(super) fn codec(compression: Compression) -> parquet::basic::Compression {
    match compression {
        Compression::Snappy => parquet::basic::Compression::SNAPPY,
        Compression::Zstd => parquet::basic::Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL).unwrap_or_default()),
        Compression::None => parquet::basic::Compression::UNCOMPRESSED,
    }
}

pub(super) struct ParquetEncoder {
    options: EncodeOptions,
    descriptor: SchemaDescPtr,
}

impl ParquetEncoder {
    pub fn new(options: &EncodeOptions) -> Result<Self> {
        if options.schema.fields().is_empty() {
            return Err(Error::Limit("a Parquet file cannot hold rows without columns".into()));
        }
        let stored = |field: &FieldRef| field.as_ref().clone().with_data_type(stored_type(field.data_type()));
        let schema = Arc::new(Schema::new(options.schema.fields().iter().map(stored).collect_vec()));
        Ok(Self { descriptor: descriptor(&schema)?, options: EncodeOptions { schema, ..options.clone() } })
    }

    fn row_group(&self, batch: &RecordBatch) -> Result<Encoded, ParquetError> {
        let exactly = CastOptions { safe: false, ..CastOptions::default() };
        let stored = |array: &ArrayRef| cast_with_options(array, &stored_type(array.data_type()), &exactly);
        let columns: Vec<_> = batch.columns().iter().map(stored).try_collect()?;
        let mut properties = WriterProperties::builder()
            .set_compression(codec(self.options.compression))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(4096);
        let together = if batch.num_rows() < PARALLEL_ROWS { usize::MAX } else { 1 };
        let is_compressed = self.options.compression != Compression::None;
        let repeats: Vec<_> = columns.par_iter().with_min_len(together).map(|it| repeats(it, is_compressed)).collect();
        for (leaf, column) in self.descriptor.columns().iter().enumerate() {
            let repeats = repeats[self.descriptor.get_column_root_idx(leaf)];
            properties = properties.set_column_dictionary_enabled(column.path().clone(), repeats);
        }
        let properties = Arc::new(properties.build());

        let as_given =
            |(field, array): (&FieldRef, &ArrayRef)| field.as_ref().clone().with_data_type(array.data_type().clone());
        let given = self.options.schema.fields().iter().zip(&columns).map(as_given);
        let given = Arc::new(Schema::new(given.collect_vec()));
        let file = SerializedFileWriter::new(io::sink(), self.descriptor.root_schema_ptr(), properties.clone())?;
        let writers = ArrowRowGroupWriterFactory::try_new(&file, given.clone())?.create_column_writers(0)?;
        // A nested column has a writer for each of its leaves.
        let writers = writers.into_iter().enumerate().chunk_by(|(leaf, _)| self.descriptor.get_column_root_idx(*leaf));
        let writers = writers.into_iter().map(|(_, own)| own.map(|(_, writer)| writer).collect_vec()).collect_vec();
        let encode = |(position, writers): (usize, Vec<ArrowColumnWriter>)| {
            let leaves = compute_leaves(given.field(position), &columns[position])?;
            let write = |(mut writer, leaf): (ArrowColumnWriter, _)| writer.write(leaf).and_then(|()| writer.close());
            writers.into_iter().zip(&leaves).map(write).collect::<Result<Vec<_>, _>>()
        };
        let chunks = writers.into_par_iter().enumerate().with_min_len(together).map(encode);
        let chunks = chunks.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect_vec();

        let size = chunks.iter().map(|chunk| chunk.close().metadata.compressed_size() as usize).sum();
        let mut bytes = TrackedWrite::new(Vec::with_capacity(size));
        let mut group = SerializedRowGroupWriter::new(self.descriptor.clone(), properties, &mut bytes, 0, None);
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        let row_groups = vec![Arc::unwrap_or_clone(group.close()?)];
        Ok(Encoded { row_groups, ..bytes.into_inner()?.into() })
    }
}

impl Encoder for ParquetEncoder {
    fn slice_rows(&self, row_bytes: usize) -> usize {
        ROW_GROUP_ROWS.min(ROW_GROUP_BYTES / row_bytes)
    }

    fn header(&self) -> Result<Encoded> {
        Ok(b"PAR1".to_vec().into())
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        self.row_group(batch).map_err(|cause| Error::Limit(format!("the rows cannot be written as Parquet: {cause}")))
    }

    fn footer(&self, slices: Vec<Placed>) -> Result<Vec<u8>> {
        let groups = slices.into_iter().flat_map(|(start, it)| it.row_groups.into_iter().map(move |it| (start, it)));
        let groups = groups.zip(0..).map(|((start, group), ordinal)| moved(group, start as i64, ordinal));
        let groups: Vec<_> = groups.try_collect().map_err(Error::internal)?;
        let (rows, writer) = (groups.iter().map(RowGroupMetaData::num_rows).sum(), Some(DEFAULT_CREATED_BY.into()));
        let arrow = KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&self.options.schema));
        let file = FileMetaData::new(1, rows, writer, Some(vec![arrow]), self.descriptor.clone(), None);
        let mut footer = vec![];
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, groups))
            .finish()
            .map_err(Error::internal)?;
        Ok(footer)
    }
}

/// A row group's metadata, once its slice is known to begin at `start`.
fn moved(group: RowGroupMetaData, start: i64, ordinal: i32) -> Result<RowGroupMetaData, ParquetError> {
    let column = |column: ColumnChunkMetaData| {
        let (data, dictionary) = (start + column.data_page_offset(), column.dictionary_page_offset());
        column
            .into_builder()
            .set_data_page_offset(data)
            .set_dictionary_page_offset(dictionary.map(|it| start + it))
            .build()
    };
    let (first, mut group) = (start + group.column(0).byte_range().0 as i64, group.into_builder());
    let columns = group.take_columns().into_iter().map(column).try_collect()?;
    group.set_column_metadata(columns).set_file_offset(first).set_ordinal(ordinal).build()
}

/// Whether a column's values repeat enough for a dictionary. Parquet's writer would start every column with one, and
/// give it up only at a megabyte, which is slow and makes the file larger.
fn repeats(array: &dyn Array, is_compressed: bool) -> bool {
    let (data, hasher) = (array.to_data(), FxBuildHasher);
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Utf8View | DataType::BinaryView, _) => {
            let text = array.as_string_view_opt().map(|text| text.clone().to_binary_view());
            let values = text.unwrap_or_else(|| array.as_binary_view().clone());
            suits_dictionary(array, is_compressed, |row| hasher.hash_one(values.value(row)))
        }
        (DataType::List(_), _) => repeats(array.as_list::<i32>().values(), is_compressed),
        (DataType::LargeList(_), _) => repeats(array.as_list::<i64>().values(), is_compressed),
        (DataType::FixedSizeList(..), _) => repeats(array.as_fixed_size_list().values(), is_compressed),
        (_, Some(width)) => {
            let values = &data.buffers()[0][data.offset() * width..];
            suits_dictionary(array, is_compressed, |row| hasher.hash_one(&values[row * width..][..width]))
        }
        _ => true,
    }
}

/// Counts distinct values by the bits that their hashes set in a bitmap, and stops once the answer is plain.
fn suits_dictionary(array: &dyn Array, is_compressed: bool, hash: impl Fn(usize) -> u64) -> bool {
    let (nulls, values) = (array.nulls(), array.len() - array.null_count());
    let mut seen = vec![0_u64; (values / 32).next_power_of_two()];
    let (mask, mut distinct, mut runs, mut last) = (64 * seen.len() - 1, 0, 0, usize::MAX);
    for (earlier, row) in (0..array.len()).filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row))).enumerate() {
        let bit = hash(row) as usize & mask;
        distinct += usize::from(seen[bit / 64] >> (bit % 64) & 1 == 0);
        seen[bit / 64] |= 1 << (bit % 64);
        (runs, last) = (runs + usize::from(bit != last), bit);
        if distinct > values / LEAST_REPEATS {
            return false;
        }
        if earlier == values / 8 && distinct < earlier / MANY_REPEATS {
            return true;
        }
    }
    // Values that repeat only in short runs, as sorted keys do, compress better than their indexes would.
    !is_compressed || runs > 2 * distinct || distinct < values / MANY_REPEATS
}
