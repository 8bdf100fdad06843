//! JSON files: objects one after another, or one array of them. Each object is a row, and each key a column.
//!
//! Opening a file reads all of it once, to survey its values and to cut it into pieces.

mod encode;
mod objects;

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::ArrayRef;
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::objects::{Fault, Objects, Quoted, Value};
use super::names::Spellings;
use super::text::{Text, count_lines};
use super::text_table::{Cells, Surveyed, readers};
use super::values::{Evidence, Place, Reading, Survey};
use super::{EncodeError, EncodeRequest, Format, Options, Reader, open_each};
use crate::Result;
use crate::storage::{DataFile, Spool};

struct Json {
    text: Text,
    keys: Vec<String>,
    nulls: Vec<String>,
    pieces: Vec<Range<u64>>,
    rows: Vec<u64>,
    /// For each piece, whether it starts within an array.
    starts_in_array: Vec<bool>,
}

/// The keys of the objects so far, and what has been seen of their values.
#[derive(Default)]
struct Keys {
    /// Each with the number of its spelling in lower case.
    surveys: IndexMap<String, (Survey, usize)>,
    folded: FxHashMap<String, usize>,
    /// For each of those numbers, the last row that had such a key, and the key's position.
    last_seen: Vec<(u64, usize)>,
    spellings: Spellings,
    rows: u64,
}

impl Keys {
    fn position(&mut self, key: &str, likely: usize) -> usize {
        // Most objects have the same keys in the same order.
        if self.surveys.get_index(likely).is_some_and(|(known, _)| known == key) {
            return likely;
        }
        self.surveys.get_index_of(key).unwrap_or_else(|| {
            let folded = *self.folded.entry(key.to_lowercase()).or_insert(self.last_seen.len());
            self.last_seen.extend((folded == self.last_seen.len()).then_some((0, 0)));
            self.spellings.add([key]);
            self.surveys.insert_full(key.into(), (Survey::default(), folded)).0
        })
    }

    fn add(&mut self, members: &[(Quoted, Value)], place: Place, nulls: &[String]) -> Result<(), Fault> {
        self.rows += 1;
        let mut likely = 0;
        for (key, value) in members {
            let position = self.position(&key.text()?, likely);
            let (survey, folded) = &mut self.surveys[position];
            match (value, cell(value, nulls)?) {
                (Value::Nested, _) => survey.add_nested(),
                (Value::Literal(_), Some(cell)) => survey.add_literal(&cell, place),
                (_, Some(cell)) => survey.add(&cell, place),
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
        let keys = [position, other].map(|at| self.surveys.get_index(at).map(|(key, _)| key.as_str()));
        self.spellings.add(keys.into_iter().flatten());
        // Once is enough, so the key gets a number of its own.
        self.surveys[position].1 = self.last_seen.len();
        self.last_seen.push((0, 0));
    }
}

fn cell<'a>(value: &Value<'a>, nulls: &[String]) -> Result<Option<Cow<'a, str>>, Fault> {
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
        open(files, options)
    }

    fn encode(&self, request: EncodeRequest) -> Result<(), EncodeError> {
        encode::encode(request)
    }
}

fn open(files: &[DataFile], options: &Options) -> Result<Vec<Box<dyn Reader>>> {
    let spool = Spool::default();
    let surveyed =
        open_each(files, |number, file| survey(Text::open(file.clone(), options, &spool)?, number, options))?;
    Ok(readers(files, surveyed, Evidence { has_typed_literals: true, ..Evidence::default() }, options))
}

fn survey(text: Text, file: usize, options: &Options) -> Result<Surveyed> {
    let (mut keys, mut line, mut starts_in_array, mut is_in_array) = (Keys::default(), 1, vec![], false);
    let (pieces, rows) = text.cut(text.span.start, |block, is_last| {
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
            Err(Fault::Expected(what)) => {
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
    let columns = keys.surveys.into_iter().map(|(key, (survey, _))| (key, survey)).collect_vec();
    let (names, nulls) = (columns.iter().map(|(key, _)| key.clone()).collect(), options.nulls.clone());
    let cells = Box::new(Json { text, keys: names, nulls, pieces, rows, starts_in_array });
    Ok(Surveyed { cells, columns, spellings: keys.spellings })
}

impl Json {
    fn column<'a>(
        &self,
        mut objects: Objects<'a>,
        keys: &[&str],
        rows: usize,
    ) -> Result<Vec<Option<Cow<'a, str>>>, Fault> {
        let (mut members, mut column) = (vec![], Vec::with_capacity(rows));
        while column.len() < rows && objects.advance()? {
            objects.read(&mut members)?;
            // If an object repeats a key, the last value counts.
            let found = members.iter().rfind(|(key, _)| key.text().is_ok_and(|key| keys.contains(&&*key)));
            column.push(found.map_or(Ok(None), |(_, value)| cell(value, &self.nulls))?);
        }
        Ok(column)
    }
}

impl Cells for Json {
    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, positions: &[usize], rows: usize, reading: &Reading) -> Result<Option<ArrayRef>> {
        let block = self.text.read(self.pieces[piece].clone())?;
        let keys = positions.iter().map(|&position| self.keys[position].as_str()).collect_vec();
        let column = self.column(Objects::new(&block, self.starts_in_array[piece]), &keys, rows).ok();
        Ok(column.and_then(|column| reading.convert(column.iter().map(Option::as_deref))))
    }
}
