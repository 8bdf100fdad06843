//! Hive's partition columns, whose values are in the names of folders: `year=2024/`.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use itertools::Itertools;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each key, with its value for each of the paths: whole numbers or dates if all are, and otherwise text. The keys in
/// `text` stay text.
pub(super) fn columns(paths: &[&Path], text: &[String]) -> IndexMap<String, ArrayRef> {
    let mut columns = IndexMap::<String, Vec<Option<String>>>::new();
    for (position, path) in paths.iter().enumerate() {
        for folder in path.parent().into_iter().flatten() {
            if let Some((key, value)) = folder.to_string_lossy().split_once('=').filter(|(key, _)| !key.is_empty()) {
                let values = columns.entry(unescaped(key)).or_insert_with(|| vec![None; paths.len()]);
                values[position] = (value != NULL).then(|| unescaped(value));
            }
        }
    }
    let column = |(key, values): (String, Vec<Option<String>>)| {
        let values = StringViewArray::from_iter(values);
        let values = typed(&values).filter(|_| !text.contains(&key)).unwrap_or_else(|| Arc::new(values));
        (key, values)
    };
    columns.into_iter().map(column).collect()
}

/// Nothing if a value would be lost, or if two would become one, as `007` and `7` would.
fn typed(text: &StringViewArray) -> Option<ArrayRef> {
    // Arrow would also make a date of a timestamp.
    let could_be_dates = text.iter().flatten().all(|value| value.len() == "2024-01-31".len());
    let types = [DataType::Int64].into_iter().chain(could_be_dates.then_some(DataType::Date32));
    let typed = types.filter_map(|ty| cast(text, &ty).ok()).find(|typed| typed.null_count() == text.null_count())?;
    let respelled = cast(&typed, &DataType::Utf8View).ok()?;
    (respelled.as_string_view().iter().unique().count() == text.iter().unique().count()).then_some(typed)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_text_if_numbers_would_merge_its_values_or_the_user_says_so() {
        let ty = |paths: [&str; 2], text: &[String]| columns(&paths.map(Path::new), text)["k"].data_type().clone();
        assert_eq!(ty(["k=07/a", "k=10/a"], &[]), DataType::Int64);
        assert_eq!(ty(["k=07/a", "k=10/a"], &["k".into()]), DataType::Utf8View);
        assert_eq!(ty(["k=007/a", "k=7/a"], &[]), DataType::Utf8View);
    }
}
