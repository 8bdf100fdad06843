//! CSV and TSV files. Opening one surveys all of it, to profile its cells and to cut it into pieces.
//!
//! `sniffer` guesses the dialect and the header from the start of a file. `profiler` then checks every row against that
//! guess, and `table` tries again with another quoting rule if it does not hold.

mod encode;
mod formulas;
mod header;
mod profiler;
mod records;
mod rules;
mod sniffer;
mod strict;
mod table;
mod totals;

use arrow::array::ArrayRef;
use itertools::Itertools;

pub(super) use self::encode::text_cell;
pub use self::formulas::Formulas;
pub(super) use self::records::Quoting;
use self::records::Records;
use self::rules::{Record, RowRules};
use self::table::Table;
use super::names::{ColumnNames, unique_names};
use super::text::device::{self, Syntax};
use super::text::{Pieces, Text};
use super::text_table::{CellReader, Column, ProfiledFile, readers};
use super::values::{Kind, Profile, TableProfile};
use super::{DeviceDecoder, EncodeOptions, Encoder, Format, NewDeviceEncoder, Opening, Options, Reader, open_each};
use crate::Result;
use crate::storage::{DataFile, Spool};

/// Warnings stop after so many files, since a folder may have thousands that each have a total or a title.
const MOST_WARNED_FILES: usize = 10;

#[derive(Debug)]
pub(super) struct CsvFormat;

impl Format for CsvFormat {
    fn extensions(&self) -> &[&str] {
        &["csv", "tsv"]
    }

    fn open(&self, files: &[DataFile], options: &Options, opening: &Opening) -> Result<Vec<Box<dyn Reader>>> {
        let spool = Spool::default();
        let open = |number, file: &DataFile| {
            Text::surveyed(file, (options, opening), &spool, |text| Table::find(text, number, options, opening))
        };
        let (texts, mut tables): (Vec<_>, Vec<_>) = open_each(files, open)?.into_iter().unzip();
        share_escapes(files, &texts, &mut tables, (options, opening))?;
        if options.header.is_none() {
            share_header(files, &mut tables)?;
        }
        if !opening.is_sample {
            warn(files, &tables);
        }
        let has_semicolons = tables.iter().flatten().any(|table| table.layout.rules.dialect.separator == b';');
        let profiled = texts.into_iter().zip(tables).map(|(text, table)| profiled(text, table)).collect();
        Ok(readers(files, profiled, TableProfile { has_semicolons, ..TableProfile::default() }, options))
    }

    fn device_decoder(&self) -> Option<DeviceDecoder> {
        Some(device::decode)
    }

    fn encoder(&self, options: &EncodeOptions) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encode::CsvEncoder(options.clone())))
    }

    fn device_encoder(&self) -> Option<NewDeviceEncoder> {
        Some(super::device_encode::text::csv)
    }
}

/// Logs the guesses that the user may not expect, such as a skipped title.
fn warn(files: &[DataFile], tables: &[Option<Table>]) {
    let warnings = files.iter().zip(tables).filter_map(|(file, table)| Some((file, &table.as_ref()?.layout.warnings)));
    let mut warnings = warnings.filter(|(_, warnings)| !warnings.is_empty());
    for (file, warnings) in warnings.by_ref().take(MOST_WARNED_FILES) {
        warnings.iter().for_each(|warning| tracing::warn!("{}", file.problem(warning)));
    }
    if let more @ 1.. = warnings.count() {
        tracing::warn!("{more} more of the table's files have such warnings");
    }
}

/// If one file escapes with backslashes, reads the others that way where they allow it. A file without quotes cannot
/// show its own rule, yet the rule decides what its backslashes mean.
fn share_escapes(
    files: &[DataFile],
    texts: &[Text],
    tables: &mut [Option<Table>],
    (options, opening): (&Options, &Opening),
) -> Result<()> {
    let Some(quoting) = tables.iter().flatten().map(Table::quoting).find(|it| it.has_backslashes()) else {
        return Ok(());
    };
    let again = open_each(files, |number, _| {
        let is_plain = tables[number].as_ref().is_some_and(|table| table.quoting() == Quoting::Doubled);
        let again = is_plain.then(|| Table::with(quoting, &texts[number], number, options, opening).ok().flatten());
        opening.check().map(|()| again.flatten())
    })?;
    tables.iter_mut().zip(again).filter(|(_, again)| again.is_some()).for_each(|(table, again)| *table = again);
    Ok(())
}

/// Gives files without a header the header of the others, as is right when one file has been split into parts.
fn share_header(files: &[DataFile], tables: &mut [Option<Table>]) -> Result<()> {
    let headers = tables.iter().flatten().filter_map(|table| table.layout.names.clone()).unique().collect_vec();
    let Some(first) = headers.first() else { return Ok(()) };
    let is_known = |name: &String| first.iter().any(|known| known.to_lowercase() == name.to_lowercase());
    let is_all_text = |profiles: &[Profile]| !profiles.iter().filter_map(Profile::kind).any(Kind::is_typed);
    let is_text_alone = tables.iter().flatten().all(|table| is_all_text(&table.profiles));
    // Where other files have numbers or dates, a data row without any must have NULL placeholders for them.
    let may_be_row = |names: &[String]| is_text_alone || names.iter().any(|name| Kind::of(name).is_none());
    for (file, table) in files.iter().zip(tables) {
        let Some(Table { layout, profiles, .. }) = table else { continue };
        let is_as_wide = profiles.get(first.len()..).is_some_and(|rest| rest.iter().all(|it| it.cells == 0));
        match &layout.names {
            None if is_as_wide && headers.len() == 1 => {
                profiles.truncate(first.len());
                layout.names = Some(first.clone());
            }
            // If every column is text, only the other files' header can show that this first row is data.
            Some(names)
                if !(is_as_wide && is_all_text(profiles) && may_be_row(names)) || names.iter().any(is_known) => {}
            _ => {
                return Err(file.problem(
                    "its first row seems to have values, and not the names that other files start with; \
                     set the read option header=true or header=false",
                ));
            }
        }
    }
    Ok(())
}

fn profiled(text: Text, table: Option<Table>) -> ProfiledFile {
    let mut column_names = ColumnNames::default();
    let Some(Table { layout, profiles, pieces }) = table else {
        return ProfiledFile { text, pieces: Pieces::default(), cells: Box::new(None), columns: vec![], column_names };
    };
    let header = layout.names.unwrap_or_else(|| vec![String::new(); profiles.len()]);
    let names = unique_names(&header, |position| format!("column{}", position + 1));
    column_names.add(names.iter().map(String::as_str));
    let columns = names.into_iter().zip(profiles).collect();
    ProfiledFile { text, pieces, cells: Box::new(Some(layout.rules)), columns, column_names }
}

/// An empty file has no rules.
impl CellReader for Option<RowRules> {
    fn read(&self, _: usize, text: &str, rows: usize, wanted: &[&Column]) -> Option<Vec<ArrayRef>> {
        let rules = self.as_ref()?;
        let (mut records, mut cells, mut found) = (Records::new(text, rules.dialect, true), vec![], 0);
        let mut columns = wanted.iter().map(|column| (column.positions[0], Vec::with_capacity(rows))).collect_vec();
        while found < rows
            && let Ok(Some(record)) = rules.next(&mut records, &mut cells)
        {
            if record == Record::Row {
                columns.iter_mut().for_each(|(position, column)| column.push(cells.get(*position).cloned()));
                found += 1;
            }
        }
        let convert = |(wanted, (_, cells)): (&&Column, (_, Vec<Option<_>>))| {
            wanted.converter.convert(cells.iter().map(|cell| rules.value(cell.as_ref())))
        };
        wanted.iter().zip(columns).map(convert).collect()
    }

    fn syntax(&self) -> Option<Syntax> {
        self.as_ref()?.for_gpu()
    }
}
