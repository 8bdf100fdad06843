//! CSV and TSV files. Opening one reads all of it once, to survey its cells and to cut it into pieces.

mod census;
mod header;
mod layout;
mod records;
mod shape;
mod totals;

use std::ops::Range;

use arrow::array::ArrayRef;
use itertools::Itertools;

use self::census::Census;
use self::header::unique_names;
use self::layout::Layout;
pub(super) use self::records::Quoting;
use self::records::Records;
use self::shape::{Record, Shape};
use super::bytes::DataFile;
use super::names::Spellings;
use super::spool::Spool;
use super::text::Text;
use super::text_table::{Cells, Surveyed, readers};
use super::values::{Evidence, Reading, Survey};
use super::{Options, Reader, open_each};
use crate::{Error, Result};

/// The layout is judged by this much of a file.
const START_BYTES: u64 = 1 << 20;

struct Csv {
    text: Text,
    /// `None` if the file has no table.
    shape: Option<Shape>,
    pieces: Vec<Range<u64>>,
    rows: Vec<u64>,
}

/// A file that has been surveyed.
struct Opened {
    csv: Csv,
    /// `None` without a header.
    names: Option<Vec<String>>,
    surveys: Vec<Survey>,
    remarks: Vec<String>,
}

/// Why a file was not read with some quoting.
enum Failure {
    /// Another quoting may do. The separator is given if it was found.
    Unsplit(Error, Option<u8>),
    Refused(Error),
}

pub(super) fn open(files: &[DataFile], options: &Options) -> Result<Vec<Box<dyn Reader>>> {
    let spool = Spool::default();
    let mut opened =
        open_each(files, |number, file| Opened::new(Text::open(file.clone(), options, &spool)?, number, options))?;
    share_header(&mut opened)?;
    let has_semicolons = opened.iter().filter_map(|it| it.csv.shape.as_ref()).any(|it| it.dialect.separator == b';');
    let surveyed = opened.into_iter().map(Opened::surveyed).collect();
    Ok(readers(files, surveyed, Evidence { has_semicolons, ..Evidence::default() }, options))
}

/// Gives files without a header that of the others, as when one file has been split into parts.
fn share_header(files: &mut [Opened]) -> Result<()> {
    let headers = files.iter().filter_map(|file| file.names.clone()).unique().collect_vec();
    for file in files.iter_mut().filter(|file| file.names.is_none() && !file.surveys.is_empty()) {
        match &headers[..] {
            [] => {}
            [names] if file.surveys.get(names.len()..).is_some_and(|rest| rest.iter().all(|it| it.cells() == 0)) => {
                file.surveys.truncate(names.len());
                file.names = Some(names.clone());
            }
            _ => {
                return Err(file.csv.text.file.problem(
                    "it starts with values, while other files start with names that may not be its own; \
                     set the read option header=true or header=false",
                ));
            }
        }
    }
    Ok(())
}

impl Opened {
    /// Reads the file with the first quoting that splits all of it into rows of one width.
    fn new(text: Text, number: usize, options: &Options) -> Result<Self> {
        let start = text.read(text.span.start..text.span.end.min(text.span.start + START_BYTES))?;
        let (mut quoting, mut first_error) = (options.quoting(), None);
        let is_open = quoting.is_none();
        loop {
            let tried = quoting.unwrap_or(Quoting::Doubled);
            let (error, separator) = match Table::read(&text, &start, number, tried, options) {
                Ok(table) => return Ok(Self::of(text, table)),
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::Unsplit(error, separator)) => (error, separator),
            };
            let error = first_error.get_or_insert(error);
            quoting = Some(match tried {
                Quoting::Doubled if is_open => Quoting::Backslash,
                // Most programs that write tabs never quote.
                Quoting::Backslash if is_open && separator == Some(b'\t') && options.quote.is_none() => Quoting::Never,
                Quoting::Backslash if is_open => Quoting::Stray,
                _ => return Err(error.clone()),
            });
        }
    }

    fn of(text: Text, table: Option<Table>) -> Self {
        let Some(Table { layout, surveys, pieces, rows }) = table else {
            let csv = Csv { text, shape: None, pieces: vec![], rows: vec![] };
            return Self { csv, names: None, surveys: vec![], remarks: vec![] };
        };
        let Layout { shape, names, remarks, .. } = layout;
        Self { csv: Csv { text, shape: Some(shape), pieces, rows }, names, surveys, remarks }
    }

    fn surveyed(self) -> Surveyed {
        self.remarks.iter().for_each(|remark| tracing::warn!("{}", self.csv.text.file.problem(remark)));
        let names = unique_names(&self.names.unwrap_or_else(|| vec![String::new(); self.surveys.len()]));
        let mut spellings = Spellings::default();
        spellings.add(names.iter().map(String::as_str));
        Surveyed { cells: Box::new(self.csv), columns: names.into_iter().zip(self.surveys).collect(), spellings }
    }
}

/// The table of a file, as one quoting reads it.
struct Table {
    layout: Layout,
    surveys: Vec<Survey>,
    pieces: Vec<Range<u64>>,
    rows: Vec<u64>,
}

impl Table {
    /// `start` is the start of the text. `None` if the file is empty.
    fn read(
        text: &Text,
        start: &str,
        number: usize,
        quoting: Quoting,
        options: &Options,
    ) -> Result<Option<Self>, Failure> {
        let is_last = text.span.end - text.span.start <= START_BYTES;
        let found = layout::find(start, is_last, quoting, options);
        let Some(mut layout) = found.map_err(|cause| Failure::Unsplit(text.file.problem(cause), None))? else {
            return Ok(None);
        };
        let separator = layout.shape.dialect.separator;
        let census = Census::take(text, &layout, number, options);
        let mut census = census.map_err(|error| Failure::Unsplit(error, Some(separator)))?;
        if let Some(line) = census.doubtful_quote().filter(|_| options.quote.is_none() && options.quoting().is_none()) {
            let error = text.file.problem(format!(
                "the quote on line {line} could be text, or start a cell of several lines; \
                 set the read option quote=none or quote='\"'"
            ));
            return Err(if separator == b'\t' {
                Failure::Unsplit(error, Some(separator))
            } else {
                Failure::Refused(error)
            });
        }
        let remarks = census.finish(options).map_err(Failure::Refused)?;
        let Census { mut surveys, pieces, rows, has_unquoted, .. } = census;
        layout.remarks.extend(remarks);
        if matches!(quoting, Quoting::Stray | Quoting::Never) && options.quoting().is_none() {
            layout.remarks.push("it has stray quotes, which are read as text; see the read option quote".into());
        }
        layout.shape.quotes_all = !has_unquoted && surveys.len() > 1 && layout.is_first_quoted;
        // A separator at the end of each line makes no column.
        while surveys.len() > layout.shape.widths.start && surveys.last().is_some_and(|survey| survey.cells() == 0) {
            surveys.pop();
        }
        layout.names.iter_mut().for_each(|names| names.truncate(surveys.len()));
        Ok(Some(Self { layout, surveys, pieces, rows }))
    }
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
