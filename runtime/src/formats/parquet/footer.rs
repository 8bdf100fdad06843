//! What a Parquet footer says of a column: where its pages are, and which of its statistics can be trusted.

use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, Compression, Encoding, SortOrder, Type as Primitive};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;
use planfuse_compiler::node::{Type, Value};

use super::leaves::Part;
use super::levels::{Levels, Shape};
use super::writers::Trusted;
use crate::formats::{Bounds, PieceMetadata, Stored};

/// A column chunk whose stored values need no conversion, so that a GPU can decode it.
#[derive(Clone, Copy)]
pub(crate) struct Pages {
    pub start: u64,
    pub codec: Codec,
    pub physical: Physical,
    /// The highest that it can have.
    pub levels: Levels,
    /// Its values and NULLs. Only a nested column has more of them than rows.
    pub slots: u64,
    pub file_bytes: u64,
    pub uncompressed_bytes: u64,
}

/// The column chunks of a nested column in one row group.
#[derive(Clone)]
pub(crate) struct NestedPages {
    pub shape: Arc<Shape>,
    pub leaves: Vec<Pages>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Codec {
    None,
    Snappy,
    Lz4,
    /// LZ4 blocks in Hadoop's framing.
    FramedLz4,
    Zstd,
}

/// How values are stored. A number comes with its width in bytes, and a float counts as an unsigned integer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Physical {
    Boolean,
    Signed(u8),
    Unsigned(u8),
    BigEndian(u8),
    Binary,
    Text,
}

/// The metadata of a column, or of a part of one, in each row group. `trusts_statistics` is the read option `statistics`.
pub(super) fn metadata(
    footer: &ArrowReaderMetadata,
    part: &Part,
    file_bytes: u64,
    trusts_statistics: Option<bool>,
) -> Option<Vec<PieceMetadata>> {
    let (schema, groups) = (footer.parquet_schema(), footer.metadata().row_groups());
    let (arrow, &leaf) = (part.field, part.leaves.first()?);
    if Type::from_arrow(arrow.data_type())?.is_nested() {
        return nested_metadata(footer, part, file_bytes);
    }
    let column = schema.column(leaf);
    let converter = StatisticsConverter::from_column_index(leaf, arrow, schema).ok()?;
    let file = footer.metadata().file_metadata();
    let trust = match trusts_statistics {
        Some(true) => Trusted::ALL,
        Some(false) => Trusted::NOTHING,
        None => Trusted::of(file.created_by().unwrap_or_default(), &column),
    };
    // Writers do not agree on the order of INT96.
    let has_order = file.column_order(leaf) != ColumnOrder::UNKNOWN && column.physical_type() != Primitive::INT96;
    let [least, greatest] = [converter.row_group_mins(groups), converter.row_group_maxes(groups)].map(|min_max| {
        let trusted = min_max.ok().filter(|_| has_order && trust.min_max);
        trusted.and_then(|min_max| Value::from_array(&min_max).ok()).unwrap_or_default()
    });
    let physical = physical(&column, arrow.data_type());
    let meta = |number: usize| {
        let chunk = groups[number].column(leaf);
        let min_max = least.get(number).cloned().zip(greatest.get(number).cloned());
        let mut bounds = chunk.statistics().map(|statistics| bounds(statistics, min_max, &column)).unwrap_or_default();
        // Writers have differed on whether a NULL struct counts as a NULL of its fields.
        let nulls = trust.null_count(bounds.nulls).filter(|_| part.defined == 0);
        bounds.nulls = if column.max_def_level() == 0 { Some(0) } else { nulls };
        let pages = physical.and_then(|physical| pages(chunk, physical, file_bytes));
        let stored = pages.map_or_else(Stored::ForHost, Stored::Pages);
        let (file_bytes, uncompressed_bytes) = sizes(chunk, file_bytes);
        let text_bytes = chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(0) as u64;
        PieceMetadata { bounds, stored, file_bytes, uncompressed_bytes, text_bytes }
    };
    Some((0..groups.len()).map(meta).collect())
}

/// It has no statistics, since those are of leaves.
fn nested_metadata(footer: &ArrowReaderMetadata, part: &Part, file_bytes: u64) -> Option<Vec<PieceMetadata>> {
    let (numbers, (shape, described)) = (&part.leaves, Shape::of(part)?);
    let shape = Arc::new(shape);
    let leaf_pages = |chunk: &ColumnChunkMetaData, (arrow, levels): &(DataType, Levels)| {
        let pages = pages(chunk, physical(chunk.column_descr(), arrow)?, file_bytes)?;
        if pages.levels == *levels && described.len() == numbers.len() { Ok(pages) } else { Err("its nesting is rare") }
    };
    let meta = |group: &RowGroupMetaData| {
        let chunks = numbers.iter().map(|&leaf| group.column(leaf));
        let leaves = chunks.clone().zip(&described).map(|(chunk, leaf)| leaf_pages(chunk, leaf)).try_collect();
        let stored =
            leaves.map_or_else(Stored::ForHost, |leaves| Stored::Nested(NestedPages { shape: shape.clone(), leaves }));
        let mut meta = PieceMetadata { stored, ..Default::default() };
        meta.bounds.nulls = (shape.valid == 0).then_some(0);
        for chunk in chunks {
            let (stored, uncompressed) = sizes(chunk, file_bytes);
            let slots = (chunk.num_values().max(0) as u64).min(u32::MAX.into());
            let strings = chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(0) as u64;
            meta.file_bytes = meta.file_bytes.saturating_add(stored);
            meta.uncompressed_bytes = meta.uncompressed_bytes.saturating_add(uncompressed + slots * BYTES_PER_SLOT);
            meta.text_bytes = meta.text_bytes.saturating_add(uncompressed.max(strings).max(4 * slots));
        }
        meta
    };
    Some(footer.metadata().row_groups().iter().map(meta).collect())
}

/// The highest compression ratio of ZSTD, which no other codec that a GPU decodes exceeds.
const HIGHEST_RATIO: u64 = 1 << 15;
/// About what a slot takes while its column is decoded and put together.
const BYTES_PER_SLOT: u64 = 16;

/// A chunk's sizes before and after it is decompressed, as far as a file of this size can have them.
fn sizes(chunk: &ColumnChunkMetaData, file_bytes: u64) -> (u64, u64) {
    let stored = (chunk.compressed_size().max(0) as u64).min(file_bytes);
    (stored, (chunk.uncompressed_size().max(0) as u64).min(stored.saturating_mul(HIGHEST_RATIO)))
}

fn bounds(statistics: &Statistics, min_max: Option<(Value, Value)>, column: &ColumnDescriptor) -> Bounds {
    // Old writers compared all numbers as signed, and strings by signed bytes.
    let is_bytes = matches!(column.physical_type(), Primitive::BYTE_ARRAY | Primitive::FIXED_LEN_BYTE_ARRAY);
    let is_misordered = statistics.is_min_max_deprecated() && (is_bytes || column.sort_order() == SortOrder::UNSIGNED);
    let min_max = min_max.filter(|min_max| match min_max {
        _ if is_misordered => false,
        (Value::Null, _) | (_, Value::Null) => false,
        (Value::Float(least), Value::Float(greatest)) => least.get() <= greatest.get(),
        (least, greatest) => least <= greatest,
    });
    let is_inexact = match min_max {
        Some((Value::Float(_), _)) => statistics.nan_count_opt() != Some(0),
        Some((Value::Bytes(_), _)) => !statistics.max_is_exact(),
        _ => false,
    };
    Bounds { min_max, is_inexact, nulls: statistics.null_count_opt() }
}

fn physical(column: &ColumnDescriptor, arrow: &DataType) -> Result<Physical, &'static str> {
    let ty = Type::from_arrow(arrow);
    let integer = |bytes| match ty {
        Some(Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64) => Physical::Unsigned(bytes),
        _ => Physical::Signed(bytes),
    };
    let is_integer = ty.is_some_and(|ty| ty.is_exact() && ty != Type::Bool);
    Ok(match (column.physical_type(), ty, arrow) {
        (_, _, DataType::Dictionary(_, values)) => return physical(column, values),
        _ if matches!(arrow, DataType::Null | DataType::Date64) => return Err("its type is rare"),
        (Primitive::BOOLEAN, Some(Type::Bool), _) => Physical::Boolean,
        (Primitive::INT32, ..) if is_integer => integer(4),
        (Primitive::INT64, ..) if is_integer => integer(8),
        (Primitive::FLOAT, _, DataType::Float32) => Physical::Unsigned(4),
        (Primitive::DOUBLE, _, DataType::Float64) => Physical::Unsigned(8),
        (Primitive::BYTE_ARRAY, Some(Type::Text), _) => Physical::Text,
        (Primitive::BYTE_ARRAY, Some(Type::Binary), _) => Physical::Binary,
        (Primitive::FIXED_LEN_BYTE_ARRAY, Some(Type::Decimal { .. }), _)
            if let bytes @ 1..=16 = column.type_length() =>
        {
            Physical::BigEndian(bytes as u8)
        }
        (Primitive::INT96, ..) => return Err("it holds INT96 timestamps"),
        _ => return Err("its type is rare"),
    })
}

fn pages(chunk: &ColumnChunkMetaData, physical: Physical, file_bytes: u64) -> Result<Pages, &'static str> {
    let codec = match chunk.compression() {
        Compression::UNCOMPRESSED => Codec::None,
        Compression::SNAPPY => Codec::Snappy,
        Compression::LZ4_RAW => Codec::Lz4,
        Compression::LZ4 => Codec::FramedLz4,
        Compression::ZSTD(_) => Codec::Zstd,
        _ => return Err("it is compressed with gzip, Brotli or LZO"),
    };
    if matches!(physical, Physical::BigEndian(_)) && chunk.encodings().any(|it| it == Encoding::DELTA_BYTE_ARRAY) {
        return Err("its decimals are in DELTA_BYTE_ARRAY");
    }
    // Some writers say 0 for no dictionary.
    let start = chunk.dictionary_page_offset().filter(|&start| start > 0).unwrap_or(chunk.data_page_offset());
    let (start, bytes) = (start as u64, chunk.compressed_size() as u64);
    if start.checked_add(bytes).is_none_or(|end| end > file_bytes) {
        return Err("its footer puts it outside the file");
    }
    let level = |highest: i16| u8::try_from(highest).map_err(|_| "it nests very deeply");
    let column = chunk.column_descr();
    let levels = Levels { definition: level(column.max_def_level())?, repetition: level(column.max_rep_level())? };
    let (slots, (file_bytes, uncompressed_bytes)) = (chunk.num_values().max(0) as u64, sizes(chunk, file_bytes));
    Ok(Pages { start, codec, physical, levels, slots, file_bytes, uncompressed_bytes })
}
