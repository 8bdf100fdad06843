//! Finds the categories of an ordered categorical: a dictionary that Arrow marks as ordered, an `Enum` of Polars, or a
//! column of an earlier result that came from one of these.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Field;
use itertools::Itertools;
use planfuse_compiler::node::Value;

/// The categories from the least to the greatest, or the reason why their order cannot be followed.
pub(crate) type Categories = Result<Arc<[String]>, String>;

/// The key in a result's field under which its categories are listed, in JSON. They are `null` if they are not known.
const OWN_KEY: &str = "planfuse:categories";
/// Polars lists an `Enum` under one of these, each category as its length in bytes, a semicolon and its text.
const POLARS_KEYS: [&str; 2] = ["_PL_ENUM_VALUES2", "_PL_ENUM_VALUES"];

/// A result's field, with the metadata by which it keeps its order when it is registered again.
pub(crate) fn with_categories(field: Field, categories: &Categories) -> Field {
    field.with_metadata([(OWN_KEY, serde_json::json!(categories.as_deref().ok()).to_string())])
}

fn polars_list(mut text: &str) -> Option<Vec<String>> {
    let mut labels = vec![];
    while let Some((length, rest)) = text.split_once(';') {
        let (label, rest) = rest.split_at_checked(length.parse().ok()?)?;
        labels.push(label.into());
        text = rest;
    }
    Some(labels)
}

/// A field's categories, or `None` if it is not an ordered categorical. `arrays` reads enough of the column to see each
/// of its dictionaries.
pub(crate) fn of_field(field: &Field, arrays: impl FnOnce() -> Result<Vec<ArrayRef>, String>) -> Option<Categories> {
    let metadata = field.metadata();
    let own = metadata.get(OWN_KEY).map(|json| serde_json::from_str::<Vec<String>>(json).ok());
    if let Some(listed) =
        own.or_else(|| POLARS_KEYS.iter().find_map(|&key| metadata.get(key)).map(|it| polars_list(it)))
    {
        return Some(listed.map(Arc::from).ok_or_else(|| "its categories are not known".into()));
    }
    let arrays = match field.dict_is_ordered()?.then(arrays)? {
        Ok(arrays) => arrays,
        Err(reason) => return Some(Err(reason)),
    };
    let dictionaries = arrays.iter().filter_map(|array| Some(array.as_any_dictionary_opt()?.values()));
    let dictionaries = dictionaries.dedup_by(|a, b| Arc::ptr_eq(a, b));
    merged(dictionaries.filter_map(of_dictionary))
}

/// One dictionary's categories. `None` for numbers or times that ascend, since their own order is then right.
fn of_dictionary(values: &ArrayRef) -> Option<Categories> {
    let all = Value::from_array(values).ok()?.into_iter().filter(|value| *value != Value::Null).collect_vec();
    if values.data_type().is_string() {
        let text =
            |value: &Value| if let Value::Bytes(it) = value { Some(String::from_utf8_lossy(it).into()) } else { None };
        return Some(Ok(all.iter().filter_map(text).unique().collect()));
    }
    let sorted = arrow::compute::sort(values, None).ok()?;
    let ascends = Value::from_array(&sorted).ok()?.into_iter().filter(|value| *value != Value::Null).eq(all);
    (!ascends).then(|| Err("its categories are not text, and do not ascend".into()))
}

/// Merges the categories of a column's parts. The longest list must hold each of the others in the same order.
pub(crate) fn merged(parts: impl Iterator<Item = Categories>) -> Option<Categories> {
    let parts: Vec<Arc<[String]>> = match parts.dedup().try_collect() {
        Ok(parts) => parts,
        Err(reason) => return Some(Err(reason)),
    };
    let longest = parts.iter().max_by_key(|labels| labels.len())?;
    let is_within = |labels: &Arc<[String]>| {
        let mut rest = longest.iter();
        labels.iter().all(|label| rest.contains(label))
    };
    let differ = || "its batches, row groups or files list different categories".into();
    Some(parts.iter().all(is_within).then(|| longest.clone()).ok_or_else(differ))
}
