//! Hive's partition columns, whose values are in the names of folders: `year=2024/`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::Float64Type;
use indexmap::IndexMap;
use itertools::Itertools;

use super::Options;
use super::names::ColumnNames;
use super::values::{ColumnProblem, InferredType, Place, Profile, TableProfile, infer_types};

pub(crate) const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// One key's value for each of a table's files.
pub(crate) struct Partition {
    pub values: ArrayRef,
    /// The same values as text, spelled as in the folders' names.
    pub text: ArrayRef,
    /// Why the values are ambiguous, if they are.
    pub error: Option<ColumnProblem>,
}

impl From<ArrayRef> for Partition {
    fn from(values: ArrayRef) -> Self {
        Self { text: values.clone(), values, error: None }
    }
}

fn pairs(path: &Path) -> Vec<(String, Option<String>)> {
    let pair = |folder: &std::ffi::OsStr| {
        let folder = folder.to_string_lossy();
        let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some((unescaped(key), (value != NULL).then(|| unescaped(value))))
    };
    path.parent().into_iter().flatten().filter_map(pair).collect()
}

/// Makes a column of each key in the paths, typed as CSV's cells are. `names` has the files' own column names.
pub(crate) fn columns(paths: &[PathBuf], names: &mut ColumnNames, options: &Options) -> IndexMap<String, Partition> {
    let pairs = paths.iter().map(|path| pairs(path)).collect_vec();
    pairs.iter().for_each(|pairs| names.add(pairs.iter().map(|(key, _)| key.as_str())));
    let mut columns = IndexMap::<String, Vec<Option<&str>>>::new();
    for (file, (key, value)) in pairs.iter().enumerate().flat_map(|(file, it)| it.iter().map(move |it| (file, it))) {
        let values = columns.entry(names.of(key).into()).or_insert_with(|| vec![None; paths.len()]);
        values[file] = value.as_deref().filter(|value| !options.nulls.iter().any(|null| null == value));
    }
    let profile = |values: &Vec<Option<&str>>| {
        let mut profile = Profile::default();
        for (file, value) in values.iter().enumerate() {
            value.inspect(|value| profile.add(value, Place { file, line: 0 }));
        }
        vec![(0, profile)]
    };
    let table_profile = TableProfile { columns: columns.values().map(profile).collect(), ..TableProfile::default() };
    let stays_text = |column| options.text.iter().any(|name| columns.get_index_of(names.of(name)) == Some(column));
    let inferred_types = infer_types(&table_profile, options, stays_text);
    let partition =
        |((key, values), InferredType { converters, error, .. }): ((String, Vec<Option<&str>>), InferredType)| {
            let text: ArrayRef = Arc::new(StringViewArray::from(values.clone()));
            // A key that is NULL everywhere is text, so that it can be compared with any literal.
            let typed = converters[0].convert(values.iter().copied()).filter(|typed| !typed.data_type().is_null());
            let values = typed.filter(|typed| !merges(&values, typed)).unwrap_or_else(|| text.clone());
            (key, Partition { values, text, error })
        };
    columns.into_iter().zip(inferred_types).map(partition).collect()
}

/// Whether two folders would get one number, as the versions `1.1` and `1.10` would.
fn merges(text: &[Option<&str>], typed: &ArrayRef) -> bool {
    typed.as_primitive_opt::<Float64Type>().is_some_and(|numbers| {
        let pairs = text.iter().zip(numbers).filter_map(|(text, number)| Some((text, number?.to_bits())));
        !pairs.unique().map(|(_, number)| number).all_unique()
    })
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
