//! The pass over a whole file, which checks its rows, profiles its columns and cuts it into pieces.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::super::Options;
use super::super::text::{Pieces, Text};
use super::super::values::{Kind, Place, Profile};
use super::records::{Cell, Dialect, Quoting, Records};
use super::rules::{Record, RowRules};
use super::sniffer::Layout;
use super::totals::{Verdict, is_total_label, judge};
use crate::{Error, Result};

/// How many of the last rows are tested for being a total, which may have others below it, such as an average.
const JUDGED_LAST_ROWS: usize = 4;

pub(super) struct Profiler<'a> {
    text: &'a Text,
    rules: &'a RowRules,
    /// The file's number in its table.
    file: usize,
    pub profiles: Vec<Profile>,
    profiled_rows: u64,
    first_row: Option<(u64, Vec<Cell<'static>>)>,
    /// The last rows so far, which are not profiled while they may turn out to be a footer.
    held: Rows<'static>,
    pub pieces: Pieces,
    pub has_unquoted: bool,
    /// Each kind of record that was skipped, with its count and the line of the first.
    skipped: Vec<(Record, u64, u64)>,
    /// The line of the first multi-line record whose lines would each be a valid row if its quotes were only text.
    doubtful_line: Option<u64>,
    /// Whether any other cell needed its quotes, which shows that the file's writer used them.
    needs_quotes: bool,
    /// How many quotes in unquoted cells follow a backslash, and how many there are in all. Only blocks that have an
    /// escaped quote are counted.
    inner_quotes: (usize, usize),
}

/// Rows whose cells are stored in one vector.
#[derive(Default)]
struct Rows<'a> {
    cells: Vec<Cell<'a>>,
    /// The line of each row, and the range of its cells.
    places: Vec<(u64, Range<usize>)>,
}

impl<'a> Rows<'a> {
    fn push(&mut self, line: u64, cells: impl IntoIterator<Item = Cell<'a>>) {
        let start = self.cells.len();
        self.cells.extend(cells);
        self.places.push((line, start..self.cells.len()));
    }

    fn slice(&self, range: Range<usize>) -> impl Iterator<Item = (u64, &[Cell<'a>])> {
        self.places[range].iter().map(|(line, cells)| (*line, &self.cells[cells.clone()]))
    }
}

impl<'a> Profiler<'a> {
    /// Fails if the file cannot be split into rows that fit the layout.
    pub fn run(text: &'a Text, layout: &'a Layout, file: usize, options: &Options) -> Result<Self> {
        let mut profiler = Self {
            text,
            rules: &layout.rules,
            file,
            profiles: vec![Profile::default(); layout.rules.widths.end],
            profiled_rows: 0,
            first_row: None,
            held: Rows::default(),
            pieces: Pieces::default(),
            has_unquoted: false,
            skipped: vec![],
            doubtful_line: None,
            needs_quotes: layout.is_first_quoted,
            inner_quotes: (0, 0),
        };
        let (mut lines, held) = (layout.body.1, options.footer.map_or(JUDGED_LAST_ROWS, |rows| rows as usize));
        profiler.pieces = text.cut(text.span.start + layout.body.0 as u64, |block, is_last| {
            let mut records = Records::new(block, layout.rules.dialect, is_last);
            records.lines = lines;
            let rows = profiler.add_block(&mut records, held)?;
            lines = records.lines;
            Ok((records.bytes, rows))
        })?;
        if options.footer.is_none() {
            profiler.check_widths(&profiler.held, 0..profiler.held.places.len())?;
        }
        Ok(profiler)
    }

    fn at_line(&self, line: u64, cause: &str) -> Error {
        self.text.file.problem(format!("line {line}: {cause}"))
    }

    /// Checks and profiles a block, and returns its number of rows. The last `held` rows so far are kept back.
    fn add_block(&mut self, records: &mut Records, held: usize) -> Result<u64> {
        let (mut rows, mut cells): (Rows, _) = (std::mem::take(&mut self.held), vec![]);
        let (earlier, quote) = (rows.places.len(), char::from(self.rules.dialect.quote));
        let escaped_quote = String::from_iter(['\\', quote]);
        let has_escapes = records.rest().contains(&escaped_quote);
        loop {
            let (line, source, start) = (records.lines + 1, records.rest(), records.bytes);
            match self.rules.next(records, &mut cells).map_err(|cause| self.at_line(line, cause))? {
                None => break,
                Some(Record::Row) => {
                    self.note_quotes(&cells, &source[..records.bytes - start], line, records.lines > line);
                    for Cell { text, .. } in cells.iter().filter(|cell| has_escapes && !cell.is_quoted) {
                        self.inner_quotes.0 += text.matches(&escaped_quote).count();
                        self.inner_quotes.1 += text.matches(quote).count();
                    }
                    rows.push(line, cells.drain(..));
                }
                Some(other) => match self.skipped.iter_mut().find(|(kind, ..)| *kind == other) {
                    Some((_, count, _)) => *count += 1,
                    None => self.skipped.push((other, 1, line)),
                },
            }
        }
        let (all, settled) = (rows.places.len(), rows.places.len().saturating_sub(held));
        self.check_widths(&rows, 0..settled)?;
        self.profile(&rows, 0..settled);
        for (line, cells) in rows.slice(settled..all) {
            self.held.push(line, cells.iter().cloned().map(Cell::into_owned));
        }
        Ok((all - earlier) as u64)
    }

    fn note_quotes(&mut self, cells: &[Cell], source: &str, line: u64, spans_lines: bool) {
        let Dialect { separator, quote, quoting, .. } = self.rules.dialect;
        if self.needs_quotes && quoting != Quoting::Stray {
            return;
        }
        if spans_lines && self.lines_look_like_rows(source) {
            self.doubtful_line.get_or_insert(line);
        } else {
            let is_special = |byte: u8| byte == separator || byte == quote || byte == b'\n';
            self.needs_quotes |= cells.iter().any(|cell| cell.is_quoted && cell.text.bytes().any(is_special));
        }
    }

    /// Whether each line of a record looks like a row of its own, with values in the same columns.
    fn lines_look_like_rows(&self, record: &str) -> bool {
        let separator = char::from(self.rules.dialect.separator);
        let values =
            |line: &str| line.split(separator).map(|it| Kind::of(it).is_some_and(Kind::is_typed)).collect_vec();
        let lines = record.lines().map(values).collect_vec();
        let width = self.rules.widths.end;
        // Prose has commas, but hardly ever tabs.
        let has_values = || separator == '\t' || (0..width).any(|column| lines.iter().all(|line| line[column]));
        width > 1 && lines.iter().all(|line| line.len() == width) && has_values()
    }

    /// The line of a quote that was more likely meant as text than as the start of a cell of several lines.
    pub fn doubtful_quote(&self) -> Option<u64> {
        self.doubtful_line.filter(|_| !self.needs_quotes || self.rules.dialect.quoting == Quoting::Stray)
    }

    /// Whether unquoted cells contain quotes, and every one of those follows a backslash.
    pub fn escapes_outside_quotes(&self) -> bool {
        matches!(self.inner_quotes, (escaped @ 1.., all) if escaped == all)
    }

    fn check_widths(&self, rows: &Rows, range: Range<usize>) -> Result<()> {
        let Some((line, cells)) = rows.slice(range).find(|(_, cells)| !self.rules.fits(cells)) else { return Ok(()) };
        let (found, wanted, separator) = (cells.len(), self.rules.widths.end, char::from(self.rules.dialect.separator));
        let cause = format!(
            "it has {found} cells where the first row has {wanted}, with {separator:?} between them; \
             mend it, or set the read option separator, quote, skip or footer"
        );
        Err(self.at_line(line, &cause))
    }

    fn profile(&mut self, rows: &Rows, range: Range<usize>) {
        let (rules, file) = (self.rules, self.file);
        let add = |(position, profile): (usize, &mut Profile)| {
            for (line, cells) in rows.slice(range.clone()) {
                rules.value(cells.get(position)).into_iter().for_each(|cell| profile.add(cell, Place { file, line }));
            }
        };
        // Profiling cells takes longer than splitting them, so the columns are profiled in parallel.
        match range.len() {
            ..=JUDGED_LAST_ROWS => self.profiles.iter_mut().enumerate().for_each(add),
            _ => self.profiles.par_iter_mut().enumerate().for_each(add),
        }
        self.profiled_rows += range.len() as u64;
        self.has_unquoted =
            self.has_unquoted || rows.slice(range.clone()).any(|(_, it)| it.iter().any(|it| !it.is_quoted));
        if self.first_row.is_none() {
            let owned = |(line, cells): (u64, &[Cell])| (line, cells.iter().cloned().map(Cell::into_owned).collect());
            self.first_row = rows.slice(range).next().map(owned);
        }
    }

    /// Decides which of the last rows are a footer. Returns a warning for all that was skipped without the user asking.
    pub fn finish(&mut self, options: &Options) -> Result<Vec<String>> {
        let held = std::mem::take(&mut self.held);
        let (mut footer, mut warnings) = (held.places.len(), self.warnings(options));
        for (at, (line, cells)) in held.slice(0..if options.footer.is_none() { footer } else { 0 }).enumerate() {
            let values = (0..self.profiles.len()).map(|position| self.rules.value(cells.get(position))).collect_vec();
            let is_labelled = || values.iter().flatten().any(|cell| is_total_label(cell));
            match judge(&values, &self.profiles, self.profiled_rows) {
                Verdict::Total if footer == 1 => {
                    warnings
                        .push(format!("line {line} is a total, and is left out; the read option footer=0 keeps it"));
                    break;
                }
                verdict
                    if (verdict == Verdict::Doubtful && footer == 1)
                        || (verdict == Verdict::Total && is_labelled()) =>
                {
                    return Err(self.text.file.problem(format!(
                        "line {line} could be a total or a note; set the read option footer={footer} to end the table \
                         above it, or footer=0 to read it as a row"
                    )));
                }
                _ => self.profile(&held, at..at + 1),
            }
            footer -= 1;
        }
        for rows in self.pieces.rows.iter_mut().rev() {
            let dropped = (*rows).min(footer as u64);
            (*rows, footer) = (*rows - dropped, footer - dropped as usize);
        }
        self.check_first_row(options).map(|()| warnings)
    }

    /// Some reports put their total at the top, where it makes each sum twice as large.
    fn check_first_row(&self, options: &Options) -> Result<()> {
        let Some((line, cells)) = self.first_row.as_ref().filter(|_| options.header_rows.is_none()) else {
            return Ok(());
        };
        let mut sums = cells.iter().zip(&self.profiles).flat_map(|(cell, profile)| profile.sums_beside(&cell.text));
        let is_labelled = cells.iter().any(|cell| is_total_label(&cell.text));
        if is_labelled && sums.any(|it| it.addends > 2 && (it.cell * 2.0 - it.sum).abs() <= it.largest * 1e-12) {
            return Err(self.text.file.problem(format!(
                "line {line} looks like the total of the rows below it; set the read option header-rows=2 to leave it \
                 out, or header-rows=1 to read it as a row"
            )));
        }
        Ok(())
    }

    fn warnings(&self, options: &Options) -> Vec<String> {
        let warning = |&(kind, count, line): &(Record, u64, u64)| {
            let (what, choice) = match kind {
                Record::Empty if options.keep_empty_rows.is_none() => {
                    ("rows without values", "; the read option empty-rows may be keep or skip")
                }
                Record::Comment if options.comment.is_none() => {
                    ("comment lines", "; the read option comment may be their mark, or none")
                }
                Record::Header => ("repetitions of the header", ""),
                _ => return None,
            };
            Some(format!("{count} {what} are skipped, from line {line}{choice}"))
        };
        self.skipped.iter().filter_map(warning).collect()
    }
}
