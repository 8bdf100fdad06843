//! Hive's partition columns, whose values are in the names of folders: `year=2024/`.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use indexmap::IndexMap;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each key, with its value for each of the paths: whole numbers or dates if all are, and otherwise text.
pub(super) fn columns(paths: &[&Path]) -> IndexMap<String, ArrayRef> {
    let mut columns = IndexMap::<String, Vec<Option<String>>>::new();
    for (position, path) in paths.iter().enumerate() {
        for folder in path.parent().into_iter().flatten() {
            if let Some((key, value)) = folder.to_string_lossy().split_once('=').filter(|(key, _)| !key.is_empty()) {
                let values = columns.entry(unescaped(key)).or_insert_with(|| vec![None; paths.len()]);
                values[position] = (value != NULL).then(|| unescaped(value));
            }
        }
    }
    columns.into_iter().map(|(key, values)| (key, typed(values))).collect()
}

fn typed(values: Vec<Option<String>>) -> ArrayRef {
    // Arrow would also make a date of a timestamp.
    let could_be_dates = values.iter().flatten().all(|value| value.len() == "2024-01-31".len());
    let text: ArrayRef = Arc::new(StringViewArray::from_iter(values));
    let types = [DataType::Int64].into_iter().chain(could_be_dates.then_some(DataType::Date32));
    types.filter_map(|ty| cast(&text, &ty).ok()).find(|typed| typed.null_count() == text.null_count()).unwrap_or(text)
}

fn unescaped(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let digits = part.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([&[byte], &part.as_bytes()[2..]].concat()),
            None => bytes.extend([b"%", part.as_bytes()].concat()),
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| text.into())
}
