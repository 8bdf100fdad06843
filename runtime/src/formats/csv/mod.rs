//! CSV and TSV files. Opening one reads all of it once, to survey its cells and to cut it into pieces.

mod census;
mod encode;
mod formulas;
mod header;
mod layout;
mod records;
mod shape;
mod table;
mod totals;

use std::ops::Range;

use arrow::array::ArrayRef;
use itertools::Itertools;

pub use self::formulas::Formulas;
use self::header::unique_names;
pub(super) use self::records::Quoting;
use self::records::Records;
use self::shape::{Record, Shape};
use self::table::Table;
use super::names::Spellings;
use super::text::Text;
use super::text_table::{Cells, Surveyed, readers};
use super::values::{Evidence, Kind, Reading, Survey};
use super::{EncodeError, EncodeRequest, Format, Options, Reader, open_each};
use crate::Result;
use crate::storage::{DataFile, Spool};

/// A folder may have thousands of files, each with its total or its title.
const MOST_WARNED_FILES: usize = 10;

struct Csv {
    text: Text,
    /// `None` if the file has no table.
    shape: Option<Shape>,
    pieces: Vec<Range<u64>>,
    rows: Vec<u64>,
}

#[derive(Debug)]
pub(super) struct CsvFormat;

impl Format for CsvFormat {
    fn extensions(&self) -> &[&str] {
        &["csv", "tsv"]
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
    let open = |number, file: &DataFile| {
        let text = Text::open(file.clone(), options, &spool)?;
        Table::find(&text, number, options).map(|table| (text, table))
    };
    let (texts, mut tables): (Vec<_>, Vec<_>) = open_each(files, open)?.into_iter().unzip();
    share_escapes(files, &texts, &mut tables, options)?;
    if options.header.is_none() {
        share_header(files, &mut tables)?;
    }
    warn(files, &tables);
    let has_semicolons = tables.iter().flatten().any(|table| table.layout.shape.dialect.separator == b';');
    let surveyed = texts.into_iter().zip(tables).map(|(text, table)| surveyed(text, table)).collect();
    Ok(readers(files, surveyed, Evidence { has_semicolons, ..Evidence::default() }, options))
}

/// Tells what was decided without the user's say.
fn warn(files: &[DataFile], tables: &[Option<Table>]) {
    let remarks = files.iter().zip(tables).filter_map(|(file, table)| Some((file, &table.as_ref()?.layout.remarks)));
    let mut remarks = remarks.filter(|(_, remarks)| !remarks.is_empty());
    for (file, remarks) in remarks.by_ref().take(MOST_WARNED_FILES) {
        remarks.iter().for_each(|remark| tracing::warn!("{}", file.problem(remark)));
    }
    if let more @ 1.. = remarks.count() {
        tracing::warn!("{more} more of the table's files have such warnings");
    }
}

/// If one file escapes with backslashes, so do those that have no quote to show it, though they may have backslashes.
fn share_escapes(files: &[DataFile], texts: &[Text], tables: &mut [Option<Table>], options: &Options) -> Result<()> {
    let Some(quoting) = tables.iter().flatten().map(Table::quoting).find(|it| it.has_backslashes()) else {
        return Ok(());
    };
    let again = open_each(files, |number, _| {
        let is_plain = tables[number].as_ref().is_some_and(|table| table.quoting() == Quoting::Doubled);
        Ok(is_plain.then(|| Table::with(quoting, &texts[number], number, options).ok().flatten()).flatten())
    })?;
    tables.iter_mut().zip(again).filter(|(_, again)| again.is_some()).for_each(|(table, again)| *table = again);
    Ok(())
}

/// Gives files without a header that of the others, as when one file has been split into parts.
fn share_header(files: &[DataFile], tables: &mut [Option<Table>]) -> Result<()> {
    let headers = tables.iter().flatten().filter_map(|table| table.layout.names.clone()).unique().collect_vec();
    let Some(first) = headers.first() else { return Ok(()) };
    let is_known = |name: &String| first.iter().any(|known| known.to_lowercase() == name.to_lowercase());
    let is_all_text = |surveys: &[Survey]| !surveys.iter().filter_map(Survey::kind).any(Kind::is_typed);
    let is_text_alone = tables.iter().flatten().all(|table| is_all_text(&table.surveys));
    // Where other files have numbers or dates, a row without any has placeholders for them.
    let may_be_row = |names: &[String]| is_text_alone || names.iter().any(|name| Kind::of(name).is_none());
    for (file, table) in files.iter().zip(tables) {
        let Some(Table { layout, surveys, .. }) = table else { continue };
        let is_as_wide = surveys.get(first.len()..).is_some_and(|rest| rest.iter().all(|it| it.cells() == 0));
        match &layout.names {
            None if is_as_wide && headers.len() == 1 => {
                surveys.truncate(first.len());
                layout.names = Some(first.clone());
            }
            // Among text alone, only the other files can show that a first row has values.
            Some(names) if !(is_as_wide && is_all_text(surveys) && may_be_row(names)) || names.iter().any(is_known) => {
            }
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

fn surveyed(text: Text, table: Option<Table>) -> Surveyed {
    let mut spellings = Spellings::default();
    let Some(Table { layout, surveys, pieces, rows }) = table else {
        let cells = Box::new(Csv { text, shape: None, pieces: vec![], rows: vec![] });
        return Surveyed { cells, columns: vec![], spellings };
    };
    let names = unique_names(&layout.names.unwrap_or_else(|| vec![String::new(); surveys.len()]));
    spellings.add(names.iter().map(String::as_str));
    let cells = Box::new(Csv { text, shape: Some(layout.shape), pieces, rows });
    Surveyed { cells, columns: names.into_iter().zip(surveys).collect(), spellings }
}

impl Cells for Csv {
    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, positions: &[usize], rows: usize, reading: &Reading) -> Result<Option<ArrayRef>> {
        let (Some(shape), &[position]) = (&self.shape, positions) else { return Ok(None) };
        let block = self.text.read(self.pieces[piece].clone())?;
        let (mut records, mut cells, mut column) =
            (Records::new(&block, shape.dialect, true), vec![], Vec::with_capacity(rows));
        while column.len() < rows
            && let Ok(Some(record)) = shape.next(&mut records, &mut cells)
        {
            if record == Record::Row {
                column.push((position < cells.len()).then(|| cells.swap_remove(position)));
            }
        }
        Ok(reading.convert(column.iter().map(|cell| shape.value(cell.as_ref()))))
    }
}
