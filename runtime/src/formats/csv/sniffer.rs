//! Guesses from the start of a file what separates its cells, where its table begins, and whether it has a header.

use itertools::Itertools;

use super::super::Options;
use super::super::values::is_typed;
use super::header::{Role, column_kind, continues_header, has_typed_column, has_values, labels, role};
use super::records::{Cell, Dialect, Quoting, Records, filled, first_line};
use super::rules::{Comments, RowRules};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The separator of a file of one column. Only a line break can end its cells.
const NO_SEPARATOR: u8 = 0x1f;
const JUDGED_RECORDS: usize = 200;
/// The most records in a preamble: the lines above an exported table that give details such as an account or a period.
const MOST_PREAMBLE_RECORDS: usize = 40;

/// A number of bytes from the start of the text, and the number of lines in them.
pub(super) type Offset = (usize, u64);

pub(super) struct Layout {
    pub rules: RowRules,
    /// `None` without a header.
    pub names: Option<Vec<String>>,
    /// Whether every cell of the first record is in quotes.
    pub is_first_quoted: bool,
    /// Where the rows start.
    pub body: Offset,
    /// The guesses that the user should hear of.
    pub warnings: Vec<String>,
}

/// The first records of a text as one dialect splits them, without blank ones and comments.
struct Sample<'a> {
    dialect: Dialect,
    rows: Vec<Vec<Cell<'a>>>,
    starts: Vec<Start>,
    /// The position of the table's first record.
    top: usize,
    /// How many records have the commonest width.
    agreeing: usize,
    /// Whether it ends at a record that cannot be split.
    has_fault: bool,
}

/// Where a record of the sample starts, and what was skipped before it.
#[derive(Clone, Copy)]
struct Start {
    at: Offset,
    follows_gap: bool,
    /// The last comment since the record before.
    comment: Option<Offset>,
}

struct Sniffer<'a> {
    text: &'a str,
    is_last: bool,
    /// Where the lines end that the user has asked to skip.
    from: Offset,
    options: &'a Options,
}

/// Sniffs the layout from `text`, which is the start of the file. `None` if there is no table, not even a header.
pub(super) fn sniff(text: &str, is_last: bool, quoting: Quoting, options: &Options) -> Result<Option<Layout>, String> {
    let (mut from, mut named) = ((0, 0), options.separator);
    // Excel's convention is that a first line such as `sep=;` names the separator.
    if let Some(&[separator]) = first_line(text).trim_end_matches(['\r', '\n']).strip_prefix("sep=").map(str::as_bytes)
    {
        (from, named) = ((first_line(text).len(), 1), named.or(Some(separator)));
    }
    while from.1 < options.skip.unwrap_or(0) as u64 && from.0 < text.len() {
        from = (from.0 + first_line(&text[from.0..]).len(), from.1 + 1);
    }
    let sniffer = Sniffer { text, is_last, from, options };
    let dialect =
        Dialect { separator: NO_SEPARATOR, quote: options.quote.flatten().unwrap_or(b'"'), quoting, is_spaced: false };
    let sample = match named {
        Some(separator) => sniffer.sample(Dialect { separator, ..dialect }),
        None => match sniffer.best_sample(dialect)? {
            Some(sample) => sample,
            // A stray quote in the header must not make the whole line one cell.
            None if quoting == Quoting::Never => sniffer.sample(dialect),
            None => match sniffer.best_sample(Dialect { quoting: Quoting::Stray, ..dialect }) {
                Ok(Some(tolerant)) if tolerant.agreeing > 1 => sniffer.sample(Dialect { quoting, ..tolerant.dialect }),
                _ => sniffer.sample(dialect),
            },
        },
    };
    if !sample.rows.is_empty() {
        return sniffer.layout(&sample).map(Some);
    }
    let comments = sniffer.comments(true);
    let is_blank = |line: &str| {
        comments.is_certain(line) || line.bytes().all(|it| b" \"".contains(&it) || SEPARATORS.contains(&it))
    };
    match text[from.0..].split(['\r', '\n']).all(is_blank) {
        _ if !is_last => Err("its first MiB holds no whole row; is a quote left open, or is skip too large?".into()),
        true => Ok(None),
        false => Err("a quote in its first row is not closed, or text follows it".into()),
    }
}

impl<'a> Sniffer<'a> {
    fn records(&self, dialect: Dialect, (bytes, lines): Offset) -> Records<'a> {
        let mut records = Records::new(self.text, dialect, self.is_last);
        (records.bytes, records.lines) = (bytes, lines);
        records
    }

    fn line_at(&self, (bytes, _): Offset) -> &'a str {
        first_line(&self.text[bytes..])
    }

    fn comments(&self, are_expected: bool) -> Comments {
        match self.options.comment.as_deref() {
            Some("") => Comments::Never,
            Some(mark) => Comments::Marked(mark.into()),
            None if are_expected => Comments::Expected,
            None => Comments::Possible,
        }
    }

    /// The sample under the separator that gives the most records of one width. `None` if none gives several columns.
    fn best_sample(&self, dialect: Dialect) -> Result<Option<Sample<'a>>, String> {
        let is_table = |sample: &Sample| {
            // What looks like a title above a table may be the header of a lone column with decimal commas.
            let is_lone = sample.top > 0 && is_typed(self.line_at(sample.starts[sample.top].at));
            sample.agreeing > 0 && !is_lone
        };
        let samples = SEPARATORS.into_iter().map(|separator| self.sample(Dialect { separator, ..dialect }));
        let mut best = samples.filter(is_table).max_set_by_key(Sample::score);
        if best.iter().any(|sample| sample.dialect.separator == b'\t') {
            best.retain(|sample| sample.dialect.separator == b'\t');
        }
        // Without a header, decimal commas may be as regular as the separators.
        if best.len() > 1
            && best.iter().any(|it| it.rows[it.top].iter().any(|it| it.text.contains(',') && is_typed(&it.text)))
        {
            best.retain(|sample| sample.dialect.separator != b',');
        }
        if let [a, b, ..] = &best[..] {
            let [a, b] = [a, b].map(|sample| char::from(sample.dialect.separator));
            return Err(format!("{a:?} and {b:?} could each separate its cells; set the read option separator"));
        }
        Ok(best.pop())
    }

    fn sample(&self, dialect: Dialect) -> Sample<'a> {
        let (mut records, comments) = (self.records(dialect, self.from), self.comments(true));
        let mut sample = Sample { dialect, rows: vec![], starts: vec![], top: 0, agreeing: 0, has_fault: false };
        let (mut follows_gap, mut comment, mut cells) = (false, None, vec![]);
        while sample.rows.len() < JUDGED_RECORDS {
            let at = (records.bytes, records.lines);
            if comments.is_certain(records.rest()) && records.skip_line() {
                comment = Some(at);
            } else if let end @ (Ok(false) | Err(_)) = records.next(&mut cells) {
                sample.has_fault = end.is_err();
                break;
            } else if filled(&cells) == 0 {
                follows_gap = true;
            } else {
                sample.starts.push(Start { at, follows_gap, comment });
                (follows_gap, comment) = (false, None);
                sample.rows.push(std::mem::take(&mut cells));
            }
        }
        let after_preamble = if self.options.skip.is_some() { 0 } else { sample.after_preamble() };
        let rows = &sample.rows[after_preamble..];
        let is_comment = |row: &[Cell]| comments.is_possible(&row[0].text) && !row[0].is_quoted;
        let table_rows = rows.iter().position(|row| !is_comment(row)).map_or(rows, |first| &rows[first..]);
        let widths = table_rows.iter().map(Vec::len).counts().into_iter();
        let Some((width, agreeing)) = widths.max_by_key(|&(width, count)| (count, width)) else { return sample };
        let is_above_table = |(at, row): (usize, &Vec<Cell>)| {
            let is_above_names = || rows.get(at + 1).is_some_and(|next| !labels(next, &rows[at + 2..]).is_empty());
            let is_sparse_row = || row.len() == width && has_values(row) && !is_above_names();
            let is_remark = || is_prose(row) && rows.get(at + 1).is_some_and(|next| !is_prose(next));
            (is_comment(row) && (row.len() != width || is_above_names() || (is_remark() && !has_values(row))))
                || (self.options.skip.is_none() && is_title(row, width, self.options) && !is_sparse_row())
        };
        if let Some(top) = rows.iter().enumerate().position(|row| !is_above_table(row)) {
            (sample.top, sample.agreeing) = (after_preamble + top, if width > 1 { agreeing } else { 0 });
        }
        sample
    }

    fn layout(&self, sample: &Sample<'a>) -> Result<Layout, String> {
        let (options, rows, mut start) = (self.options, &sample.rows[sample.top..], sample.starts[sample.top].at);
        let (mut first, mut below) = (rows[0].clone(), &rows[1..]);
        let mut role = role(&first, below);
        // A header may start like a comment, as `# of items` does.
        let is_text_alone = role == Role::Names && first.len() > 1 && !has_typed_column(below, first.len());
        if let Some(comment) = sample.starts[sample.top].comment.filter(|_| role == Role::Values || is_text_alone)
            && options.header != Some(false)
            && options.comment.is_none()
            && let (mut cells, mut records) = (vec![], self.records(sample.dialect, comment))
            && records.next(&mut cells) == Ok(true)
            && cells.len() == first.len()
            && !has_values(&cells)
            && (role == Role::Values
                || !((is_prose(&cells) && !is_prose(&first)) || sample.starts[sample.top].follows_gap))
        {
            (first, below, start, role) = (cells, rows, comment, Role::Names);
        }
        // What looks like a title may be a row of mostly NULLs, if no header follows it.
        let is_sparse_row =
            |row: &Vec<Cell>| row.len() == first.len() && !self.comments(true).is_possible(&row[0].text);
        if role == Role::Values && sample.rows[..sample.top].last().is_some_and(is_sparse_row) {
            role = Role::Either;
        }
        let line = start.1 + 1;
        let has_header = match options.header.or(options.header_rows.map(|_| true)) {
            None if role == Role::Either => {
                return Err(format!(
                    "line {line} could be names or values; set the read option header=true or header=false"
                ));
            }
            given => given.unwrap_or(role == Role::Names),
        };
        self.check_one_header(sample, has_header.then_some(&first), below)?;

        let mut dialect = sample.dialect;
        let spaced_separators = self.line_at(start).matches(&format!("{} ", char::from(dialect.separator))).count();
        dialect.is_spaced = first.len() > 1 && spaced_separators >= first.len() - 1;
        let mut records = self.records(dialect, start);
        for _ in 0..if has_header { options.header_rows.unwrap_or(1) } else { 0 } {
            if !records.next(&mut vec![])? {
                break;
            }
        }
        let names = has_header.then(|| first.iter().map(|cell| cell.text.trim().to_owned()).collect_vec());
        let last_named =
            |names: &Vec<String>| names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let above = self.text[self.from.0..start.0].split(['\r', '\n']).map(str::trim).filter(|it| !it.is_empty());
        let (comments, others): (Vec<_>, Vec<_>) = above.partition(|line| self.comments(true).is_possible(line));
        let is_marked_row = |row: &Vec<Cell>| row.len() == first.len() && Comments::Possible.is_possible(&row[0].text);
        let rules = RowRules {
            dialect,
            widths: names.as_ref().map_or(first.len(), last_named)..first.len(),
            comments: match self.comments(!comments.is_empty() || column_kind(below, 0).is_some()) {
                // Where rows start with a mark, one of another width is broken, and must not pass for a comment.
                Comments::Possible if below.iter().any(is_marked_row) => Comments::Never,
                comments => comments,
            },
            repeated_header: names.clone().filter(|_| role == Role::Names && has_typed_column(below, first.len())),
            keeps_empty_rows: options.keep_empty_rows == Some(true),
            quotes_all: false,
            nulls: options.nulls.clone(),
            is_strict: false,
        };
        let title = others.first().filter(|_| sample.top > 0).map(|title| {
            let (lines, title) = (start.1, title.chars().take(60).collect::<String>());
            format!("{lines} lines above the table are skipped, from {title:?}; the read option skip={lines} says so")
        });
        let headless = (options.header.is_none() && !has_header)
            .then(|| format!("line {line} is read as values, not names; the read option header may be true or false"));
        let (is_first_quoted, warnings) = (first.iter().all(|cell| cell.is_quoted), title.into_iter().chain(headless));
        Ok(Layout { rules, names, is_first_quoted, body: (records.bytes, records.lines), warnings: warnings.collect() })
    }

    /// Refuses a file in which a later row looks like names too. Read as values, it would turn every column into text.
    fn check_one_header(&self, sample: &Sample, header: Option<&Vec<Cell>>, below: &[Vec<Cell>]) -> Result<(), String> {
        let starts = &sample.starts[sample.rows.len() - below.len()..];
        for (at, (row, start)) in below.iter().zip(starts).enumerate().take(MOST_PREAMBLE_RECORDS) {
            let (line, rest) = (start.at.1 + 1, &below[at + 1..]);
            let (skip, is_repeated) =
                (line - 1, |header: &Vec<Cell>| header.iter().zip(row).all(|(a, b)| a.text == b.text));
            if header.is_some_and(is_repeated) || row.len() != rest.first().map_or(0, Vec::len) {
                continue;
            }
            if at == 0 && header.is_some() && self.options.header_rows.is_none() && continues_header(row, rest) {
                return Err(format!(
                    "line {line} looks like a second row of the header; set the read option skip={skip} if it has the \
                     names, header-rows=2 to leave it out, or header-rows=1 if it has values"
                ));
            }
            let is_delimited = self.options.skip.is_some() || self.options.footer.is_some();
            if start.follows_gap && !is_delimited && !has_values(row) && !labels(row, rest).is_empty() {
                return Err(format!(
                    "line {line} looks like the header of another table; set the read option skip={skip} to read that \
                     one, footer to leave it out, or skip=0 if it has values"
                ));
            }
        }
        Ok(())
    }
}

impl Sample<'_> {
    /// The number of the table's records that have its width, minus the number that do not.
    fn score(&self) -> isize {
        2 * self.agreeing as isize - (self.rows.len() - self.top) as isize - isize::from(self.has_fault)
    }

    /// The position of a header that a blank line separates from a preamble such as `Account;1234`, or else 0.
    fn after_preamble(&self) -> usize {
        let wide = self.rows.iter().take(MOST_PREAMBLE_RECORDS).position(|row| filled(row) > 2);
        let is_header = |at: usize| {
            let (row, below) = (&self.rows[at], &self.rows[at + 1..]);
            // Earlier records of the same width may be the table's own header and rows with empty cells.
            match self.rows[0].len() < row.len() {
                true => role(row, below) != Role::Values,
                false => !has_values(row) && !labels(row, below).is_empty(),
            }
        };
        wide.filter(|&at| self.starts[at].follows_gap && is_header(at)).unwrap_or(0)
    }
}

/// Whether a space follows each separator, as in a sentence.
fn is_prose(cells: &[Cell]) -> bool {
    cells.len() > 1 && cells[1..].iter().all(|cell| cell.text.starts_with(' '))
}

/// Whether a record has too little in it to be the first of a table of this width.
fn is_title(cells: &[Cell], width: usize, options: &Options) -> bool {
    match cells.len() == width {
        false => cells.len() <= (width / 2).max(1) && width > 1,
        // A row of values may be mostly NULLs.
        true if options.header == Some(false) => false,
        true => filled(&cells[..1]) == 1 && filled(cells) <= 2 && 2 * filled(cells) < width,
    }
}
