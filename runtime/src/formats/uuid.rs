//! UUIDs, which Parquet and Arrow store as 16 bytes. Tables show them as text, which sorts as the bytes do.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;

pub(crate) const TEXT_BYTES: usize = 36;
const UUID_KEY: &str = "planfuse:uuid";

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid") && *field.data_type() == DataType::FixedSizeBinary(16)
}

/// A UUID's text, in lower case and with hyphens. Nothing unless there are 16 bytes.
pub(crate) fn text(bytes: &[u8]) -> Option<[u8; TEXT_BYTES]> {
    const PLACES: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
    let (bytes, mut text) = (<&[u8; 16]>::try_from(bytes).ok()?, [b'-'; TEXT_BYTES]);
    for (byte, at) in bytes.iter().zip(PLACES) {
        [text[at], text[at + 1]] = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    }
    Some(text)
}

pub(crate) fn as_text(uuids: &ArrayRef) -> ArrayRef {
    let mut texts = StringViewBuilder::with_capacity(uuids.len());
    for uuid in uuids.as_fixed_size_binary() {
        texts.append_option(uuid.and_then(text).as_ref().and_then(|text| str::from_utf8(text).ok()));
    }
    Arc::new(texts.finish())
}

/// A text field that is marked as holding UUIDs.
pub(crate) fn text_field(name: &str) -> Field {
    Field::new(name, DataType::Utf8View, true).with_metadata([(UUID_KEY, "")])
}

pub(crate) fn is_shown(field: &Field) -> bool {
    field.metadata().contains_key(UUID_KEY)
}

/// The schema with text in place of UUIDs.
pub(crate) fn text_schema(schema: &Schema) -> SchemaRef {
    let field = |field: &Arc<Field>| match is_uuid(field) {
        true => Arc::new(text_field(field.name())),
        false => field.clone(),
    };
    Arc::new(Schema::new_with_metadata(schema.fields().iter().map(field).collect_vec(), schema.metadata().clone()))
}

/// Converts an array to text if [`text_schema`] has made its field text.
pub(crate) fn converted_for(array: ArrayRef, field: &Field) -> ArrayRef {
    if array.data_type() == field.data_type() { array } else { as_text(&array) }
}
