//! Checks the rows of a file against its layout, and profiles its columns.

use std::collections::VecDeque;

use itertools::Itertools;

use super::super::Options;
use super::super::text::device::{PieceTally, Syntax};
use super::super::text::survey::{self, MOST_CANDIDATES};
use super::super::text::{Pieces, Text};
use super::super::values::{Kind, Place, Profile};
use super::records::{Cell, Dialect, Quoting, Records};
use super::rules::{Record, RowRules};
use super::sniffer::Layout;
use super::strict::{IRREGULAR, is_regular};
use super::totals::{Verdict, is_total_label, judge};
use crate::{Error, Result};

/// How many of the last rows are tested for being a total, which may have others below it, such as an average.
const JUDGED_LAST_ROWS: usize = 4;
/// A place is taken for the start of a record if so many records that fit follow it.
const CONFIRMING_RECORDS: usize = 4;

/// A row's line and its cells.
type Row<'a> = (u64, Vec<Cell<'a>>);

pub(super) struct Profiler<'a> {
    text: &'a Text,
    rules: &'a RowRules,
    /// The file's number in its table.
    file: usize,
    pub profiles: Vec<Profile>,
    lines: u64,
    profiled_rows: u64,
    first_row: Option<Row<'static>>,
    /// The last rows so far, which are not profiled while they may turn out to be a footer.
    held: VecDeque<Row<'static>>,
    most_held: usize,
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

fn owned((line, cells): Row) -> Row<'static> {
    (line, cells.into_iter().map(Cell::into_owned).collect())
}

impl survey::Profiler for Profiler<'_> {
    fn add(&mut self, block: &str, is_last: bool) -> Result<(usize, u64)> {
        let mut records = Records::new(block, self.rules.dialect, is_last);
        records.lines = self.lines;
        let (mut held, mut cells, mut rows): (VecDeque<Row>, _, _) = (std::mem::take(&mut self.held), vec![], 0);
        let quote = char::from(self.rules.dialect.quote);
        let escaped_quote = String::from_iter(['\\', quote]);
        let has_escapes = memchr::memmem::find(block.as_bytes(), escaped_quote.as_bytes()).is_some();
        loop {
            let (line, start) = (records.lines + 1, records.bytes);
            match self.rules.next(&mut records, &mut cells).map_err(|cause| self.at_line(line, cause))? {
                None => break,
                Some(record)
                    if self.rules.is_strict
                        && (record != Record::Row
                            || !is_regular(&cells, &block[start..records.bytes], self.rules.dialect.quote)) =>
                {
                    return Err(self.at_line(line, IRREGULAR));
                }
                Some(Record::Row) => {
                    self.note_quotes(&cells, &block[start..records.bytes], line, records.lines > line);
                    for Cell { text, .. } in cells.iter().take_while(|_| has_escapes).filter(|cell| !cell.is_quoted) {
                        self.inner_quotes.0 += text.matches(&escaped_quote).count();
                        self.inner_quotes.1 += text.matches(quote).count();
                    }
                    held.push_back((line, std::mem::take(&mut cells)));
                    rows += 1;
                    if held.len() > self.most_held
                        && let Some(oldest) = held.pop_front()
                    {
                        self.add_row(&oldest)?;
                        cells = oldest.1;
                    }
                }
                Some(other) => self.note_skipped(other, 1, line),
            }
        }
        (self.held, self.lines) = (held.into_iter().map(owned).collect(), records.lines);
        Ok((records.bytes, rows))
    }

    fn find_start(&self, window: &str) -> Option<usize> {
        let starts_rows = |&start: &usize| {
            let (mut records, mut cells) = (Records::new(&window[start..], self.rules.dialect, false), vec![]);
            for count in 0..CONFIRMING_RECORDS {
                match self.rules.next(&mut records, &mut cells) {
                    Ok(Some(record)) if record != Record::Row || self.rules.fits(&cells) => {}
                    Ok(None) => return count > 0,
                    _ => return false,
                }
            }
            true
        };
        memchr::memchr_iter(b'\n', window.as_bytes()).map(|end| end + 1).take(MOST_CANDIDATES).find(starts_rows)
    }

    fn profile_apart(&self, block: &str, is_last: bool) -> Option<(Self, u64)> {
        let profiles = self.profiles.iter().map(Profile::for_later).collect();
        let (first_row, held, skipped, doubtful_line, inner_quotes) = Default::default();
        let mut apart = Self {
            profiles,
            lines: 0,
            profiled_rows: 0,
            first_row,
            held,
            skipped,
            doubtful_line,
            inner_quotes,
            ..*self
        };
        let (bytes, rows) = apart.add(block, is_last).ok()?;
        (bytes == block.len() && rows >= self.last_rows()).then_some((apart, rows))
    }

    fn append(&mut self, next: Self) -> Result<bool> {
        self.release_held()?;
        if !self.profiles.iter().zip(&next.profiles).all(|(own, next)| own.can_append(next)) {
            return Ok(false);
        }
        let lines = self.lines;
        self.profiles.iter_mut().zip(next.profiles).for_each(|(own, next)| own.append(next, lines));
        let moved = |(line, cells): Row<'static>| (line + lines, cells);
        self.first_row = self.first_row.take().or(next.first_row.map(moved));
        self.held = next.held.into_iter().map(moved).collect();
        next.skipped.into_iter().for_each(|(kind, count, line)| self.note_skipped(kind, count, line + lines));
        self.doubtful_line = self.doubtful_line.or(next.doubtful_line.map(|line| line + lines));
        (self.lines, self.profiled_rows) = (lines + next.lines, self.profiled_rows + next.profiled_rows);
        self.inner_quotes = (self.inner_quotes.0 + next.inner_quotes.0, self.inner_quotes.1 + next.inner_quotes.1);
        self.has_unquoted |= next.has_unquoted;
        self.needs_quotes |= next.needs_quotes;
        Ok(true)
    }

    fn last_rows(&self) -> u64 {
        self.most_held as u64
    }

    fn syntax(&self) -> Option<(Syntax, Vec<bool>)> {
        Some((self.rules.for_gpu()?, self.profiles.iter().map(|profile| !profile.is_settled()).collect()))
    }

    fn accepts(&self, tally: &PieceTally) -> bool {
        // A repetition of the header would have put a word among the values of such a column.
        let would_show = |(name, profile): (&String, &Profile)| {
            !profile.is_settled() && Kind::of(name).is_some_and(|kind| !kind.is_typed())
        };
        self.first_row.is_some()
            && (self.needs_quotes || !tally.needs_quotes)
            && self.profiles.iter().zip(&tally.columns).all(|(profile, tally)| profile.accepts(tally))
            && self.rules.repeated_header.as_ref().is_none_or(|names| names.iter().zip(&self.profiles).any(would_show))
    }

    fn append_tally(&mut self, tally: &PieceTally) -> Result<bool> {
        self.release_held()?;
        if !self.accepts(tally) {
            return Ok(false);
        }
        self.profiles.iter_mut().zip(&tally.columns).for_each(|(profile, tally)| profile.add_tally(tally));
        (self.lines, self.profiled_rows) = (self.lines + tally.lines, self.profiled_rows + tally.rows);
        self.has_unquoted |= tally.has_unquoted;
        Ok(true)
    }
}

impl<'a> Profiler<'a> {
    pub fn new(text: &'a Text, layout: &'a Layout, file: usize, options: &Options) -> Self {
        Self {
            text,
            rules: &layout.rules,
            file,
            profiles: vec![Profile::default(); layout.rules.widths.end],
            lines: layout.body.1,
            profiled_rows: 0,
            first_row: None,
            held: VecDeque::new(),
            most_held: options.footer.map_or(JUDGED_LAST_ROWS, |rows| rows as usize),
            has_unquoted: false,
            skipped: vec![],
            doubtful_line: None,
            needs_quotes: layout.is_first_quoted,
            inner_quotes: (0, 0),
        }
    }

    fn at_line(&self, line: u64, cause: &str) -> Error {
        self.text.file.problem(format!("line {line}: {cause}"))
    }

    /// Profiles the rows that were held back, once enough others are known to follow them.
    fn release_held(&mut self) -> Result<()> {
        std::mem::take(&mut self.held).iter().try_for_each(|row| self.add_row(row))
    }

    fn note_skipped(&mut self, kind: Record, count: u64, line: u64) {
        match self.skipped.iter_mut().find(|(known, ..)| *known == kind) {
            Some((_, total, _)) => *total += count,
            None => self.skipped.push((kind, count, line)),
        }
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

    /// Fails unless the last rows fit the layout, or the user has said that they are a footer.
    pub fn check_last_rows(&self, options: &Options) -> Result<()> {
        self.held.iter().filter(|_| options.footer.is_none()).try_for_each(|row| self.check_width(row))
    }

    fn check_width(&self, (line, cells): &Row) -> Result<()> {
        if self.rules.fits(cells) {
            return Ok(());
        }
        let (found, wanted, separator) = (cells.len(), self.rules.widths.end, char::from(self.rules.dialect.separator));
        let cause = format!(
            "it has {found} cells where the first row has {wanted}, with {separator:?} between them; \
             mend it, or set the read option separator, quote, skip or footer"
        );
        Err(self.at_line(*line, &cause))
    }

    fn add_row(&mut self, row @ (line, cells): &Row) -> Result<()> {
        self.check_width(row)?;
        let place = Place { file: self.file, line: *line };
        for (profile, cell) in self.profiles.iter_mut().zip(cells) {
            if let Some(value) = self.rules.value(Some(cell)) {
                profile.add(value, place);
            }
        }
        self.profiled_rows += 1;
        self.has_unquoted = self.has_unquoted || cells.iter().any(|cell| !cell.is_quoted);
        self.first_row.get_or_insert_with(|| owned(row.clone()));
        Ok(())
    }

    /// Decides which of the last rows are a footer. Returns a warning for all that was skipped without the user asking.
    pub fn finish(&mut self, pieces: &mut Pieces, options: &Options) -> Result<Vec<String>> {
        let held = std::mem::take(&mut self.held);
        let (mut footer, mut warnings) = (held.len(), self.warnings(options));
        for row @ (line, cells) in held.iter().filter(|_| options.footer.is_none()) {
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
                _ => self.add_row(row)?,
            }
            footer -= 1;
        }
        for rows in pieces.rows.iter_mut().rev() {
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
