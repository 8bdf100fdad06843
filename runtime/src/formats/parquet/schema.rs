//! The Arrow types in which a Parquet file's columns are decoded.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::{Int, root_as_message};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{LogicalType, Type as Primitive};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData};

use super::leaves;

/// A file's columns, by its own schema and by the Arrow schema that its writer may have embedded.
pub(super) struct Columns {
    footer: ArrowReaderMetadata,
    embedded: Option<Embedded>,
}

struct Embedded {
    /// If the schema has 128-bit integers: its serialised form, with those changed to 64 bits.
    masked: Option<Vec<u8>>,
    schema: Schema,
    /// The columns that have Polars' 128-bit integers, at any depth. Arrow has no such type, and refuses a whole schema that has one.
    int128: Vec<usize>,
}

impl Embedded {
    /// Reads the embedded schema, with 128-bit integers changed to 64 bits so that Arrow accepts it. That is harmless,
    /// since the decoder ignores a type that does not fit what is stored.
    fn of(file: &FileMetaData) -> Option<Self> {
        let pair = file.key_value_metadata()?.iter().rfind(|pair| pair.key == ARROW_SCHEMA_META_KEY)?;
        let stored = BASE64_STANDARD.decode(pair.value.as_ref()?).ok()?;
        // A marker and a length may come first.
        let start = if stored.starts_with(&[0xff; 4]) { 8 } else { 0 };
        let fields = root_as_message(stored.get(start..)?).ok()?.header_as_schema()?.fields()?;
        let (mut waiting, mut bytes) = (fields.iter().collect_vec(), stored.clone());
        while let Some(field) = waiting.pop() {
            waiting.extend(field.children().into_iter().flatten());
            if let Some(int) = as_int128(field) {
                let width = start + int._tab.loc() + usize::from(int._tab.vtable().get(Int::VT_BITWIDTH));
                *bytes.get_mut(width)? = 64;
            }
        }
        let int128 = fields.iter().positions(has_int128).collect();
        let schema = try_fb_to_schema(root_as_message(&bytes[start..]).ok()?.header_as_schema()?).ok()?;
        Some(Self { masked: (bytes != stored).then_some(bytes), schema, int128 })
    }
}

fn as_int128(field: arrow::ipc::Field<'_>) -> Option<Int<'_>> {
    field.type_as_int().filter(|int| int.bitWidth() == 128)
}

fn has_int128(field: arrow::ipc::Field<'_>) -> bool {
    as_int128(field).is_some() || field.children().into_iter().flatten().any(has_int128)
}

fn zone_of(ty: &DataType) -> Option<&Arc<str>> {
    match ty {
        DataType::Timestamp(_, zone) => zone.as_ref(),
        DataType::Dictionary(_, values) => zone_of(values),
        _ => None,
    }
}

impl Columns {
    pub fn new(footer: Arc<ParquetMetaData>) -> Result<Self> {
        let (file, mut hints) = (footer.file_metadata(), ArrowReaderOptions::new());
        let embedded = Embedded::of(file);
        if let Some(masked) = embedded.as_ref().and_then(|it| it.masked.as_ref()) {
            let pair = KeyValue::new(ARROW_SCHEMA_META_KEY.into(), BASE64_STANDARD.encode(masked));
            hints = hints.with_schema(Arc::new(parquet_to_arrow_schema(file.schema_descr(), Some(&vec![pair]))?));
        }
        Ok(Self { footer: ArrowReaderMetadata::try_new(footer, hints)?, embedded })
    }

    pub fn has_arrow_schema(&self) -> bool {
        self.embedded.is_some()
    }

    pub fn is_int128(&self, field: usize) -> bool {
        self.embedded.as_ref().is_some_and(|embedded| embedded.int128.contains(&field))
    }

    /// For each of a column's leaves, whether it is INT96.
    pub fn int96_leaves(&self, field: usize) -> impl Iterator<Item = bool> {
        let schema = self.footer.parquet_schema();
        leaves::numbers(schema, field).map(|leaf| schema.column(leaf).physical_type() == Primitive::INT96)
    }

    /// Whether it has INT96 that is decoded in the unit that [`Self::footer`] is given.
    pub fn has_int96(&self, field: usize) -> bool {
        let mut types =
            leaves::types(self.footer.schema().field(field).data_type()).into_iter().zip(self.int96_leaves(field));
        types.any(|(ty, is_int96)| is_int96 && matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _)))
    }

    pub fn is_uuid(&self, field: usize) -> bool {
        let stored = self.footer.parquet_schema().root_schema().get_fields().get(field);
        stored.is_some_and(|it| it.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid))
    }

    /// The footer by which the columns are decoded. Strings become views, which are the quickest to decode and have no
    /// limit on their total size. INT96 takes this unit, unless its writer has named a coarser one.
    pub fn footer(&self, int96: TimeUnit) -> Result<ArrowReaderMetadata> {
        let field = |(at, field): (usize, &Arc<Field>)| {
            let written = self.embedded.as_ref().and_then(|embedded| embedded.schema.fields().get(at));
            let mut written = written.into_iter().flat_map(|it| leaves::types(it.data_type()));
            let (mut int96_leaves, is_flat) = (self.int96_leaves(at), !field.data_type().is_nested());
            let mut retype = |ty: &DataType| match (ty, int96_leaves.next(), written.next().and_then(zone_of)) {
                (DataType::Utf8 | DataType::LargeUtf8, ..) if is_flat => DataType::Utf8View,
                (DataType::Binary | DataType::LargeBinary, ..) if is_flat => DataType::BinaryView,
                (DataType::Timestamp(TimeUnit::Nanosecond, zone), Some(true), _) => {
                    DataType::Timestamp(int96, zone.clone())
                }
                // The decoder forgets the zone if the column is stored in another unit than it had, as seconds are.
                (DataType::Timestamp(unit, Some(_)), _, Some(zone)) => DataType::Timestamp(*unit, Some(zone.clone())),
                (other, ..) => other.clone(),
            };
            field.as_ref().clone().with_data_type(leaves::retyped(field.data_type(), &mut retype))
        };
        let schema: SchemaRef =
            Arc::new(Schema::new(self.footer.schema().fields().iter().enumerate().map(field).collect_vec()));
        ArrowReaderMetadata::try_new(self.footer.metadata().clone(), ArrowReaderOptions::new().with_schema(schema))
    }
}
