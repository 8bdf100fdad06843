//! JSON files: objects one after another, or one array of them. Each object is a row, and each key a column.
//!
//! Opening a file reads all of it once, to profile its values and to cut it into pieces.

mod encode;
mod objects;

use std::borrow::Cow;

use arrow::array::ArrayRef;
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::objects::{Objects, Quoted, SyntaxError, Value};
use super::names::ColumnNames;
use super::text::{Text, count_lines};
use super::text_table::{CellReader, Column, ProfiledFile, readers};
use super::values::{Place, Profile, TableProfile};
use super::{EncodeOptions, Encoder, Format, Options, Reader, open_each};
use crate::Result;
use crate::storage::{DataFile, Spool};

struct Json {
    keys: Vec<String>,
    nulls: Vec<String>,
    /// For each piece, whether it starts within an array.
    starts_in_array: Vec<bool>,
}

/// The keys of the objects so far, and what has been seen of their values.
#[derive(Default)]
struct Keys {
    /// Each key's profile, and its index in `last_seen`. Keys that differ only in letter case share that index.
    profiles: IndexMap<String, (Profile, usize)>,
    /// That index, by the key in lower case.
    folded: FxHashMap<String, usize>,
    /// The last row that had such a key, and the position in `profiles` of the spelling that it had.
    last_seen: Vec<(u64, usize)>,
    column_names: ColumnNames,
    rows: u64,
}

impl Keys {
    fn position(&mut self, key: &str, likely: usize) -> usize {
        // Most objects have the same keys in the same order.
        if self.profiles.get_index(likely).is_some_and(|(known, _)| known == key) {
            return likely;
        }
        self.profiles.get_index_of(key).unwrap_or_else(|| {
            let folded = *self.folded.entry(key.to_lowercase()).or_insert(self.last_seen.len());
            self.last_seen.extend((folded == self.last_seen.len()).then_some((0, 0)));
            self.column_names.add([key]);
            self.profiles.insert_full(key.into(), (Profile::default(), folded)).0
        })
    }

    fn add(&mut self, members: &[(Quoted, Value)], place: Place, nulls: &[String]) -> Result<(), SyntaxError> {
        self.rows += 1;
        let mut likely = 0;
        for (key, value) in members {
            let position = self.position(&key.text()?, likely);
            let (profile, folded) = &mut self.profiles[position];
            match (value, cell(value, nulls)?) {
                (Value::Nested, _) => profile.is_nested = true,
                (Value::Literal(_), Some(cell)) => profile.add_literal(&cell, place),
                (_, Some(cell)) => profile.add(&cell, place),
                (_, None) => {}
            }
            let (row, other) = std::mem::replace(&mut self.last_seen[*folded], (self.rows, position));
            if row == self.rows && other != position {
                self.keep_apart(position, other);
            }
            likely = position + 1;
        }
        Ok(())
    }

    /// Notes that one object has both of two keys that differ only in letter case.
    fn keep_apart(&mut self, position: usize, other: usize) {
        let keys = [position, other].map(|at| self.profiles.get_index(at).map(|(key, _)| key.as_str()));
        self.column_names.add(keys.into_iter().flatten());
        // The key gets an index of its own, so that this is not noted again for every row.
        self.profiles[position].1 = self.last_seen.len();
        self.last_seen.push((0, 0));
    }
}

fn cell<'a>(value: &Value<'a>, nulls: &[String]) -> Result<Option<Cow<'a, str>>, SyntaxError> {
    let text = match *value {
        Value::Null | Value::Nested => return Ok(None),
        Value::Literal(text) => text.into(),
        Value::String(text) => text.text()?,
    };
    Ok(Some(text).filter(|text| !nulls.iter().any(|null| null == text)))
}

#[derive(Debug)]
pub(super) struct JsonFormat;

impl Format for JsonFormat {
    fn extensions(&self) -> &[&str] {
        &["json", "jsonl", "ndjson"]
    }

    fn open(&self, files: &[DataFile], options: &Options) -> Result<Vec<Box<dyn Reader>>> {
        let spool = Spool::default();
        let open = |number, file: &DataFile| profile(Text::open(file.clone(), options, &spool)?, number, options);
        let table_profile = TableProfile { has_typed_literals: true, ..TableProfile::default() };
        Ok(readers(files, open_each(files, open)?, table_profile, options))
    }

    fn encoder(&self, options: &EncodeOptions) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encode::JsonEncoder(options.clone())))
    }
}

fn profile(text: Text, file: usize, options: &Options) -> Result<ProfiledFile> {
    let (mut keys, mut line, mut starts_in_array, mut is_in_array) = (Keys::default(), 1, vec![], false);
    let pieces = text.cut(text.span.start, |block, is_last| {
        let (mut objects, mut members, rows_before) = (Objects::new(block, is_in_array), vec![], keys.rows);
        let mut start = 0;
        let outcome = loop {
            let found = objects.advance();
            line += count_lines(&block.as_bytes()[start..objects.at]);
            start = objects.at;
            let place = Place { file, line };
            let added = match found {
                Ok(true) => objects.read(&mut members).and_then(|()| keys.add(&members, place, &options.nulls)),
                end => break end.map(drop),
            };
            if added.is_err() {
                break added;
            }
        };
        match outcome {
            Err(SyntaxError::Expected(what)) => {
                let line = line + count_lines(&block.as_bytes()[start..objects.at]);
                Err(text.file.problem(format!("line {line} is not one JSON object or part of one: {what} is expected")))
            }
            _ if is_last && (outcome.is_err() || objects.is_in_array) => {
                Err(text.file.problem(format!("it is cut short: the object or array on line {line} is never closed")))
            }
            _ => {
                starts_in_array.extend((start > 0).then_some(is_in_array));
                is_in_array = objects.is_in_array;
                Ok((start, keys.rows - rows_before))
            }
        }
    })?;
    let columns = keys.profiles.into_iter().map(|(key, (profile, _))| (key, profile)).collect_vec();
    let (names, nulls) = (columns.iter().map(|(key, _)| key.clone()).collect(), options.nulls.clone());
    let cells = Box::new(Json { keys: names, nulls, starts_in_array });
    Ok(ProfiledFile { text, pieces, cells, columns, column_names: keys.column_names })
}

impl CellReader for Json {
    fn read(&self, piece: usize, text: &str, rows: usize, wanted: &Column) -> Option<ArrayRef> {
        let keys = wanted.positions.iter().map(|&position| self.keys[position].as_str()).collect_vec();
        let mut objects = Objects::new(text, self.starts_in_array[piece]);
        let (mut members, mut column) = (vec![], Vec::with_capacity(rows));
        while column.len() < rows && objects.advance().ok()? {
            objects.read(&mut members).ok()?;
            // If an object repeats a key, the last value counts.
            let found = members.iter().rfind(|(key, _)| key.text().is_ok_and(|key| keys.contains(&&*key)));
            column.push(found.map_or(Ok(None), |(_, value)| cell(value, &self.nulls)).ok()?);
        }
        wanted.converter.convert(column.iter().map(Option::as_deref))
    }
}
