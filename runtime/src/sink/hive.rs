//! The names of partitions' folders in Hive's layout, such as `year=2024/city=S%C3%A3o%20Paulo/`.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::formats::cells::{printer, too_distant};
use crate::formats::partitions::NULL;
use crate::{Diagnostic, Error, Result};

/// The columns that a result is partitioned by.
pub(super) struct Keys(Vec<Key>);

struct Key {
    position: usize,
    name: String,
}

impl Keys {
    /// A name matches in any letter case, unless a column has its very spelling.
    pub fn new(names: &[String], schema: &Schema) -> Result<Self> {
        let invalid = |message: String| Error::Invalid(Diagnostic::new(message));
        let own = schema.fields().iter().map(|field| field.name()).collect_vec();
        let mut keys: Vec<Key> = vec![];
        for name in names {
            let is_exact = own.contains(&name);
            let matches =
                |own: &&String| if is_exact { *own == name } else { own.to_lowercase() == name.to_lowercase() };
            let problem = match own.iter().positions(matches).collect_vec()[..] {
                [] => format!("the result has only the columns {:?}", own.iter().format(", ")),
                [position] => match schema.field(position).data_type() {
                    _ if keys.iter().any(|key| key.position == position) => "it is given twice".into(),
                    _ if name.is_empty() => "a folder needs the column's name".into(),
                    bytes if bytes.is_binary() || matches!(bytes, DataType::FixedSizeBinary(_)) => {
                        "it holds bytes, which would be read back as text".into()
                    }
                    _ => {
                        keys.push(Key { position, name: own[position].clone() });
                        continue;
                    }
                },
                _ => "several columns have that name; rename one with AS".into(),
            };
            return Err(invalid(format!("cannot partition by {name:?}: {problem}")));
        }
        if keys.len() == own.len() {
            return Err(invalid("cannot partition by every column, since the files would have none".into()));
        }
        Ok(Self(keys))
    }

    /// The positions of the columns that are not keys.
    pub fn others(&self, columns: usize) -> Vec<usize> {
        (0..columns).filter(|&position| self.0.iter().all(|key| key.position != position)).collect()
    }

    /// The rows of a batch in each partition, by the path of its folder.
    pub fn group(&self, batch: &RecordBatch) -> Result<Vec<(String, Vec<u32>)>> {
        let column = |key: &Key| batch.column(key.position);
        let mut printers: Vec<_> = self.0.iter().map(|key| printer(column(key))).try_collect()?;
        let nulls = self.0.iter().map(|key| column(key).logical_nulls()).collect_vec();
        // A group's values are kept as their text. The bytes that mark a NULL and an end are never found in UTF-8.
        let (is_null, end) = (0xfe, 0xff);
        let (mut groups, mut values) = (IndexMap::<Vec<u8>, Vec<u32>>::new(), vec![]);
        for row in 0..batch.num_rows() {
            values.clear();
            for ((key, print), nulls) in self.0.iter().zip(&mut printers).zip(&nulls) {
                match nulls {
                    Some(nulls) if nulls.is_null(row) => values.push(is_null),
                    _ => print(row, &mut values).ok_or_else(|| too_distant(&key.name))?,
                }
                values.push(end);
            }
            match groups.get_mut(&values) {
                Some(rows) => rows.push(row as u32),
                None => _ = groups.insert(values.clone(), vec![row as u32]),
            }
        }
        let folder = |(key, value): (&Key, &[u8])| {
            // Some readers do not unescape a key's name. They skip folders that start with `.` or `_`, and take some
            // words for NULL.
            let name = escaped(&key.name, key.name.starts_with(['.', '_']), |it| it.is_alphanumeric() || it == ' ');
            let looks_null = value == NULL.as_bytes() || value.eq_ignore_ascii_case(b"null");
            let spell = |text| escaped(text, looks_null, |it| it.is_ascii_alphanumeric());
            format!("{name}={}", str::from_utf8(value).map_or(NULL.into(), spell))
        };
        let path = |values: Vec<u8>| self.0.iter().zip(values.split(|&byte| byte == end)).map(folder).join("/");
        Ok(groups.into_iter().map(|(values, rows)| (path(values), rows)).collect())
    }
}

/// Spells characters as `%XX` for each byte, unless they are plain or among `-_.~`. The first is spelled so if asked.
fn escaped(text: &str, hides_first: bool, is_plain: fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for (start, character) in text.char_indices() {
        match (is_plain(character) || "-_.~".contains(character)) && !(hides_first && start == 0) {
            true => escaped.push(character),
            false => {
                escaped.extend(text[start..].bytes().take(character.len_utf8()).map(|byte| format!("%{byte:02X}")))
            }
        }
    }
    escaped
}
