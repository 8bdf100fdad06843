//! Files as people save them. Under test a piece has 64 bytes, so records and characters straddle blocks.

mod csv;
mod folders;
mod json;
mod values;

use std::fs;

use arrow::array::ArrayRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use super::{FileSet, FileTable};
use crate::Result;
use crate::formats::{Opening, Options};
use crate::table::Source;

/// Each column of a folder of these files with its type and values, or the error.
fn read_folder(files: &[(&str, impl AsRef<[u8]>)], settings: &str) -> String {
    let (root, mut options) = (tempfile::tempdir().unwrap(), Options::default());
    for (name, bytes) in files {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), bytes).unwrap();
    }
    for (name, value) in settings.split_whitespace().filter_map(|setting| setting.split_once('=')) {
        options.set(name, value).unwrap();
    }
    let cells = |array: &ArrayRef| {
        let cells = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL")).unwrap();
        (0..array.len()).map(|row| cells.value(row).to_string()).collect_vec()
    };
    let opening = Opening { block_bytes: Some(64), ..Opening::default() };
    let columns = FileTable::open(&FileSet { paths: vec![root.path().into()], listed: None, options }, &opening)
        .and_then(|table| {
            let column = |(position, field): (usize, &arrow::datatypes::FieldRef)| {
                let arrays = (0..table.pieces().len()).map(|piece| table.read(piece, position));
                let arrays: Vec<ArrayRef> = arrays.flatten_ok().collect::<Result<_>>()?;
                Ok(format!("{} {}: {}", field.name(), field.data_type(), arrays.iter().flat_map(cells).join("|")))
            };
            crate::table::members::without_members(table.schema())
                .fields()
                .iter()
                .enumerate()
                .map(column)
                .collect::<Result<Vec<_>>>()
        });
    columns.map_or_else(|error| error.to_string(), |columns| columns.join("; ").replace("Utf8View", "Text"))
}

/// As [`read_folder`], for one CSV file.
fn read(bytes: impl AsRef<[u8]>, settings: &str) -> String {
    read_folder(&[("t.csv", bytes)], settings)
}

/// Checks outcomes, and reports all that are wrong together. An expectation that starts with `!` is part of an error.
#[track_caller]
fn check<'a>(outcomes: impl IntoIterator<Item = (String, &'a str)>) {
    let is_wrong = |(found, expected): &(String, &str)| {
        expected.strip_prefix('!').map_or(found != expected, |words| !found.contains(words))
    };
    let wrong = outcomes.into_iter().filter(is_wrong).map(|(found, expected)| format!("{found:?}\n  not {expected:?}"));
    let report = wrong.collect_vec().join("\n");
    assert!(report.is_empty(), "\n{report}");
}

/// Checks CSV files, each with its read options and its outcome.
#[track_caller]
fn check_csv(cases: &[(&str, &str, &str)]) {
    check(cases.iter().map(|&(text, settings, expected)| (read(text, settings), expected)));
}
