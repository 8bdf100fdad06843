//! Polars' 128-bit integers in Parquet. Arrow has no such type, and refuses the whole schema that such a file embeds.

use arrow::ipc::{Field, Int, root_as_message};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::metadata::{FileMetaData, KeyValue};

/// If the embedded schema has such integers: one that Arrow can parse, and the columns that are of that type.
///
/// It calls them 64 bits wide. The decoder ignores a hint that does not fit what is stored, and sees 16 bytes.
pub(super) fn masked(file: &FileMetaData) -> Option<(KeyValue, Vec<usize>)> {
    let pair = file.key_value_metadata()?.iter().rfind(|pair| pair.key == ARROW_SCHEMA_META_KEY)?;
    let bytes = BASE64_STANDARD.decode(pair.value.as_ref()?).ok()?;
    // A marker and a length may come first.
    let start = if bytes.starts_with(&[0xff; 4]) { 8 } else { 0 };
    let fields = root_as_message(bytes.get(start..)?).ok()?.header_as_schema()?.fields()?;
    let (mut waiting, mut masked) = (fields.iter().collect::<Vec<_>>(), bytes.clone());
    while let Some(field) = waiting.pop() {
        waiting.extend(field.children().into_iter().flatten());
        if let Some(int) = as_int128(field) {
            let width = start + int._tab.loc() + usize::from(int._tab.vtable().get(Int::VT_BITWIDTH));
            *masked.get_mut(width)? = 64;
        }
    }
    let columns = (0..fields.len()).filter(|&at| as_int128(fields.get(at)).is_some()).collect();
    (masked != bytes).then(|| (KeyValue::new(pair.key.clone(), BASE64_STANDARD.encode(&masked)), columns))
}

fn as_int128(field: Field<'_>) -> Option<Int<'_>> {
    field.type_as_int().filter(|int| int.bitWidth() == 128)
}
