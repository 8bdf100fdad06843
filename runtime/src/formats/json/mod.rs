//! JSON files: objects one after another, or one array of them. Each object is a row, and each key a column.
//!
//! Opening a file surveys all of it, to profile its values and to cut it into pieces.

pub(super) mod encode;
mod nested;
mod objects;
mod profiler;
pub(super) mod shape;

use arrow::array::ArrayRef;
use indexmap::IndexSet;
use itertools::Itertools;

pub(super) use self::encode::key;
use self::objects::Objects;
use self::profiler::{Profiler, cell};
use self::shape::Shape;
use super::text::Text;
use super::text::device::{self, MOST_COLUMNS, Syntax};
use super::text::survey::survey;
use super::text_table::{CellReader, Column, ProfiledFile, readers};
use super::values::TableProfile;
use super::{DeviceDecoder, EncodeOptions, Encoder, Format, NewDeviceEncoder, Opening, Options, Reader, open_each};
use crate::Result;
use crate::storage::{DataFile, Spool};

struct Json {
    keys: IndexSet<String>,
    nulls: Vec<String>,
    /// For each piece, whether it starts within an array.
    starts_in_array: Vec<bool>,
}

#[derive(Debug)]
pub(super) struct JsonFormat;

impl Format for JsonFormat {
    fn extensions(&self) -> &[&str] {
        &["json", "jsonl", "ndjson"]
    }

    fn open(&self, files: &[DataFile], options: &Options, opening: &Opening) -> Result<Vec<Box<dyn Reader>>> {
        let spool = Spool::default();
        let open = |number, file: &DataFile| {
            let (text, (pieces, keys, starts_in_array)) = Text::surveyed(file, (options, opening), &spool, |text| {
                let mut profiler = Profiler::new(text, number, options);
                let pieces = survey(text, text.span.start, &mut profiler, opening)?;
                if options.is_strict && profiler.keys.has_repeated {
                    return Err(file.problem("an object has a key twice"));
                }
                Ok((pieces, profiler.keys, profiler.starts_in_array))
            })?;
            let columns = keys.profiles.into_iter().map(|(key, (profile, _))| (key, profile)).collect_vec();
            let (names, nulls) = (columns.iter().map(|(key, _)| key.clone()).collect(), options.nulls.clone());
            let cells = Box::new(Json { keys: names, nulls, starts_in_array });
            Ok(ProfiledFile { text, pieces, cells, columns, column_names: keys.column_names })
        };
        let profiled = open_each(files, open)?;
        let keys = profiled.iter().flat_map(|file| &file.columns).map(|(key, _)| key);
        if options.is_strict && !keys.unique().map(|key| key.to_lowercase()).all_unique() {
            return Err(files[0].problem("its table has keys that differ only in letter case"));
        }
        let table_profile = TableProfile { has_typed_literals: true, ..TableProfile::default() };
        Ok(readers(files, profiled, table_profile, options))
    }

    fn device_decoder(&self) -> Option<DeviceDecoder> {
        Some(device::decode)
    }

    fn encoder(&self, options: &EncodeOptions) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encode::JsonEncoder(options.clone())))
    }

    fn device_encoder(&self) -> Option<NewDeviceEncoder> {
        Some(super::device_encode::text::json)
    }
}

impl CellReader for Json {
    fn read(&self, piece: usize, text: &str, rows: usize, wanted: &[&Column]) -> Option<Vec<ArrayRef>> {
        // For each key, the number of its column among the wanted ones.
        let mut numbers = vec![None; self.keys.len()];
        for (number, column) in wanted.iter().enumerate() {
            column.positions.iter().for_each(|&position| numbers[position] = Some(number));
        }
        let (mut objects, mut members) = (Objects::new(text, self.starts_in_array[piece]), vec![]);
        let mut columns = vec![vec![None; rows]; wanted.len()];
        for row in 0..rows {
            objects.advance().ok().filter(|&found| found)?;
            objects.read(&mut members).ok()?;
            let mut position = 0;
            for (key, value) in &members {
                let key = key.text().ok()?;
                if self.keys.get_index(position).is_none_or(|likely| *likely != key) {
                    position = self.keys.get_index_of(&*key)?;
                }
                // If an object repeats a key, the last value counts.
                if let Some(column) = numbers[position].map(|number| &mut columns[number]) {
                    *column.get_mut(row)? = cell(value, &self.nulls).ok()?;
                }
                position += 1;
            }
        }
        wanted.iter().zip(columns).map(|(it, cells)| it.converter.convert(cells.iter().map(Option::as_deref))).collect()
    }

    fn shapes(&self, piece: usize, text: &str, is_wanted: &[bool]) -> Vec<Shape> {
        let (mut objects, mut members) = (Objects::new(text, self.starts_in_array[piece]), vec![]);
        let mut shapes = vec![Shape::Unknown; self.keys.len()];
        while objects.advance().is_ok_and(|found| found) && objects.read(&mut members).is_ok() {
            for (key, value) in members.iter().filter(|(_, value)| matches!(value, objects::Value::Nested(_))) {
                let position = key.text().ok().and_then(|key| self.keys.get_index_of(&*key));
                position.filter(|&at| is_wanted[at]).into_iter().for_each(|at| shapes[at].add(value));
            }
        }
        shapes
    }

    fn syntax(&self) -> Option<Syntax> {
        let is_lines = !self.starts_in_array.contains(&true) && self.keys.len() <= MOST_COLUMNS;
        is_lines.then(|| Syntax::json(self.keys.iter(), &self.nulls))?
    }
}
