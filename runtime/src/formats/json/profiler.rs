//! Checks the objects of a file, and profiles the values of each key.

use std::borrow::Cow;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::super::Options;
use super::super::names::ColumnNames;
use super::super::text::device::{MOST_COLUMNS, PieceTally, Syntax};
use super::super::text::survey::{self, MOST_CANDIDATES};
use super::super::text::{Text, count_lines};
use super::super::values::{Place, Profile};
use super::objects::{Objects, Quoted, SyntaxError, Value};
use crate::Result;

/// A place is taken for the start of a row if so many objects follow it.
const CONFIRMING_OBJECTS: usize = 4;

pub(super) struct Profiler<'a> {
    text: &'a Text,
    /// The file's number in its table.
    file: usize,
    options: &'a Options,
    pub keys: Keys,
    lines: u64,
    is_in_array: bool,
    /// For each piece, whether it starts within an array.
    pub starts_in_array: Vec<bool>,
}

/// The keys of the objects so far, and what has been seen of their values.
#[derive(Default)]
pub(super) struct Keys {
    /// Each key's profile, and its index in `last_seen`. Keys that differ only in letter case share that index.
    pub profiles: IndexMap<String, (Profile, usize)>,
    /// That index, by the key in lower case.
    folded: FxHashMap<String, usize>,
    /// The last row that had such a key, and the position in `profiles` of the spelling that it had.
    last_seen: Vec<(u64, usize)>,
    pub column_names: ColumnNames,
    rows: u64,
    /// Whether an object has had a key twice.
    pub has_repeated: bool,
}

impl Keys {
    fn has(&self, key: Quoted) -> bool {
        key.text().is_ok_and(|key| self.profiles.contains_key(&*key))
    }

    #[inline]
    fn position(&mut self, key: &str, likely: usize, earlier: Option<&Self>) -> usize {
        // Most objects have the same keys in the same order.
        if self.profiles.get_index(likely).is_some_and(|(known, _)| known == key) {
            return likely;
        }
        self.profiles.get_index_of(key).unwrap_or_else(|| {
            let folded = *self.folded.entry(key.to_lowercase()).or_insert(self.last_seen.len());
            self.last_seen.extend((folded == self.last_seen.len()).then_some((0, 0)));
            self.column_names.add([key]);
            let profile = earlier.and_then(|keys| keys.profiles.get(key)).map(|(profile, _)| profile.for_later());
            self.profiles.insert_full(key.into(), (profile.unwrap_or_default(), folded)).0
        })
    }

    fn add(
        &mut self,
        members: &[(Quoted, Value)],
        place: Place,
        nulls: &[String],
        earlier: Option<&Self>,
    ) -> Result<(), SyntaxError> {
        self.rows += 1;
        let mut likely = 0;
        for (key, value) in members {
            let position = self.position(&key.text()?, likely, earlier);
            let (profile, folded) = &mut self.profiles[position];
            match (value, cell(value, nulls)?) {
                (Value::Nested(_), _) => profile.is_nested = true,
                (Value::Literal(_), Some(cell)) => profile.add_literal(&cell, place),
                (_, Some(cell)) => {
                    profile.has_strings = true;
                    profile.add(&cell, place);
                }
                (_, None) => {}
            }
            let (row, other) = std::mem::replace(&mut self.last_seen[*folded], (self.rows, position));
            self.has_repeated |= row == self.rows;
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

#[inline]
pub(super) fn cell<'a>(value: &Value<'a>, nulls: &[String]) -> Result<Option<Cow<'a, str>>, SyntaxError> {
    let text = match *value {
        Value::Null => return Ok(None),
        Value::Nested(text) => return Ok(Some(text.into())),
        Value::Literal(text) => text.into(),
        Value::String(text) => text.text()?,
    };
    Ok(Some(text).filter(|text| !nulls.iter().any(|null| null == text)))
}

impl<'a> Profiler<'a> {
    pub fn new(text: &'a Text, file: usize, options: &'a Options) -> Self {
        Self { text, file, options, keys: Keys::default(), lines: 0, is_in_array: false, starts_in_array: vec![] }
    }

    /// As [`survey::Profiler::add`]. `earlier` has the keys of the blocks before it, if they were profiled apart.
    fn add_after(&mut self, earlier: Option<&Keys>, block: &str, is_last: bool) -> Result<(usize, u64)> {
        let (mut objects, mut members, rows_before) = (Objects::new(block, self.is_in_array), vec![], self.keys.rows);
        let (mut start, Options { is_strict, nulls, .. }) = (0, self.options);
        let outcome = loop {
            let (end_of_last, mut found) = (objects.at, objects.advance());
            if *is_strict && !block[end_of_last..objects.at].trim_ascii().is_empty() {
                found = Err(SyntaxError::Expected("'{'"));
            }
            self.lines += count_lines(&block.as_bytes()[start..objects.at]);
            start = objects.at;
            let place = Place { file: self.file, line: self.lines + 1 };
            let added = match found {
                Ok(true) => objects
                    .read(&mut members)
                    .and_then(|()| if *is_strict { objects.check_line(start, &members, is_last) } else { Ok(()) })
                    .and_then(|()| self.keys.add(&members, place, nulls, earlier)),
                end => break end.map(drop),
            };
            if added.is_err() {
                break added;
            }
        };
        let (file, line) = (&self.text.file, self.lines + 1);
        match outcome {
            Err(SyntaxError::Expected(what)) => {
                let line = line + count_lines(&block.as_bytes()[start..objects.at]);
                Err(file.problem(format!("line {line} is not one JSON object or part of one: {what} is expected")))
            }
            _ if is_last && (outcome.is_err() || objects.is_in_array) => {
                Err(file.problem(format!("it is cut short: the object or array on line {line} is never closed")))
            }
            _ => {
                self.starts_in_array.extend((start > 0).then_some(self.is_in_array));
                self.is_in_array = objects.is_in_array;
                Ok((start, self.keys.rows - rows_before))
            }
        }
    }
}

impl survey::Profiler for Profiler<'_> {
    fn add(&mut self, block: &str, is_last: bool) -> Result<(usize, u64)> {
        self.add_after(None, block, is_last)
    }

    fn find_start(&self, window: &str) -> Option<usize> {
        let starts_rows = |&start: &usize| {
            let (mut objects, mut members) = (Objects::new(&window[start..], self.is_in_array), vec![]);
            for count in 0..CONFIRMING_OBJECTS {
                match objects.advance().and_then(|found| found.then(|| objects.read(&mut members)).transpose()) {
                    // An object within another has keys of its own.
                    Ok(Some(())) if count == 0 && !members.iter().any(|(key, _)| self.keys.has(*key)) => return false,
                    Ok(Some(())) if objects.is_in_array == self.is_in_array => {}
                    Ok(None) | Err(SyntaxError::Unfinished) => return count > 0,
                    _ => return false,
                }
            }
            true
        };
        let lines = memchr::memchr_iter(b'\n', window.as_bytes()).map(|end| end + 1).take(MOST_CANDIDATES);
        lines.chain(memchr::memchr_iter(b'{', window.as_bytes()).take(MOST_CANDIDATES)).find(starts_rows)
    }

    fn profile_apart(&self, block: &str, is_last: bool) -> Option<(Self, u64)> {
        let mut apart = Self { is_in_array: self.is_in_array, ..Self::new(self.text, self.file, self.options) };
        let (bytes, rows) = apart.add_after(Some(&self.keys), block, is_last).ok()?;
        (bytes == block.len()).then_some((apart, rows))
    }

    fn append(&mut self, next: Self) -> Result<bool> {
        let can_append = |(key, (next, _)): (&String, &(Profile, _))| {
            self.keys.profiles.get(key).is_none_or(|(own, _)| own.can_append(next))
        };
        if next.starts_in_array != [self.is_in_array] || !next.keys.profiles.iter().all(can_append) {
            return Ok(false);
        }
        for (likely, (key, (profile, _))) in next.keys.profiles.into_iter().enumerate() {
            let position = self.keys.position(&key, likely, None);
            self.keys.profiles[position].0.append(profile, self.lines);
        }
        self.keys.has_repeated |= next.keys.has_repeated;
        self.keys.column_names.merge(next.keys.column_names);
        self.starts_in_array.push(self.is_in_array);
        (self.keys.rows, self.lines) = (self.keys.rows + next.keys.rows, self.lines + next.lines);
        self.is_in_array = next.is_in_array;
        Ok(true)
    }

    fn syntax(&self) -> Option<(Syntax, Vec<bool>)> {
        let Keys { profiles, folded, .. } = &self.keys;
        // The host has to see whether keys that differ only in letter case stand in one object.
        if self.is_in_array || profiles.len() > MOST_COLUMNS || folded.len() < profiles.len() {
            return None;
        }
        let parsed = profiles.values().map(|(profile, _)| !profile.is_settled());
        Some((Syntax::json(profiles.keys(), &self.options.nulls)?, parsed.collect()))
    }

    fn accepts(&self, tally: &PieceTally) -> bool {
        let mut columns = self.keys.profiles.values().zip(&tally.columns);
        !self.is_in_array && columns.all(|((profile, _), tally)| profile.accepts(tally))
    }

    fn append_tally(&mut self, tally: &PieceTally) -> Result<bool> {
        if !self.accepts(tally) {
            return Ok(false);
        }
        self.keys.profiles.values_mut().zip(&tally.columns).for_each(|((profile, _), tally)| profile.add_tally(tally));
        self.starts_in_array.push(false);
        (self.keys.rows, self.lines) = (self.keys.rows + tally.rows, self.lines + tally.lines);
        Ok(true)
    }
}
