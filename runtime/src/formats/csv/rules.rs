//! Which of a file's records are rows of its table, and which of their cells are NULL.

use std::ops::Range;

use super::super::text::device::{MOST_COLUMNS, Syntax};
use super::records::{Cell, Dialect, Quoting, Records, filled};

const COMMENT_MARKS: [&str; 2] = ["#", "//"];

/// Which lines are comments. Values may start with `#` too, as `#ff0000` and `#12` do.
pub(super) enum Comments {
    Never,
    /// All that start with this.
    Marked(String),
    /// Those that start with `# ` or `// `, and those that `Possible` covers.
    Expected,
    /// Those that start with `#` or `//` and do not have the table's number of cells.
    Possible,
}

impl Comments {
    /// Whether the line at the start of this text is a comment whatever else it holds.
    pub fn is_certain(&self, text: &str) -> bool {
        // Excel saves a cell of nothing but `#` for a date that it cannot show.
        let is_cell = |rest: &str| rest.trim_start_matches('#').starts_with([',', ';', '\t', '|']);
        let is_set_off = |rest: &str| rest.is_empty() || (rest.starts_with([' ', '#', '\r', '\n']) && !is_cell(rest));
        match self {
            Self::Never | Self::Possible => false,
            Self::Marked(mark) => text.starts_with(mark),
            Self::Expected => COMMENT_MARKS.iter().any(|mark| text.strip_prefix(mark).is_some_and(is_set_off)),
        }
    }

    #[inline]
    pub fn is_possible(&self, text: &str) -> bool {
        match self {
            Self::Never | Self::Marked(_) => self.is_certain(text),
            Self::Expected | Self::Possible => COMMENT_MARKS.iter().any(|mark| text.starts_with(mark)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Record {
    Row,
    Blank,
    /// Separators without values.
    Empty,
    Comment,
    /// The header again, as where files were joined end to end.
    Header,
}

pub(super) struct RowRules {
    pub dialect: Dialect,
    /// A row has at least `start` cells, and none with a value after the first `end`. The columns between have no name.
    pub widths: Range<usize>,
    pub comments: Comments,
    /// The header, if a later row that equals it can only be a repetition. In a table of text it could be data.
    pub repeated_header: Option<Vec<String>>,
    pub keeps_empty_rows: bool,
    /// Whether the file quotes every cell. `""` is then NULL, and otherwise the empty string.
    pub quotes_all: bool,
    pub nulls: Vec<String>,
    /// Any record that is not a regular row is an error.
    pub is_strict: bool,
}

impl RowRules {
    /// Puts the next record in `cells`, and says what it is. `None` if there is no whole one.
    #[inline]
    pub fn next<'a>(
        &self,
        records: &mut Records<'a>,
        cells: &mut Vec<Cell<'a>>,
    ) -> Result<Option<Record>, &'static str> {
        if self.comments.is_possible(records.rest()) {
            let mut ahead = *records;
            let is_comment = self.comments.is_certain(records.rest())
                || ahead.next(cells).map_or(true, |is_whole| is_whole && !self.fits(cells));
            if is_comment {
                return Ok(records.skip_line().then_some(Record::Comment));
            }
        }
        if !records.next(cells)? {
            return Ok(None);
        }
        let is_header = |names: &Vec<String>| {
            let texts = cells.iter().map(|cell| cell.text.trim_start_matches('\u{feff}').trim());
            // A row mostly ends unlike the header, which is quicker to see.
            let may_end_alike = |(cell, name): (&Cell, &String)| {
                cell.text
                    .as_bytes()
                    .last()
                    .is_none_or(|last| !last.is_ascii_graphic() || name.as_bytes().last() == Some(last))
            };
            cells.len() == names.len() && cells.iter().zip(names).all(may_end_alike) && texts.eq(names)
        };
        Ok(Some(match &cells[..] {
            _ if self.repeated_header.as_ref().is_some_and(is_header) => Record::Header,
            _ if !cells.iter().all(Cell::is_blank) => Record::Row,
            [_] if self.widths.end > 1 => Record::Blank,
            [only] if only.is_quoted => Record::Row,
            _ if self.keeps_empty_rows => Record::Row,
            _ => Record::Empty,
        }))
    }

    /// Whether a row has as many cells as the table has columns.
    pub fn fits(&self, cells: &[Cell]) -> bool {
        let extra = cells.get(self.widths.end..).unwrap_or_default();
        cells.len() >= self.widths.start && (extra.is_empty() || (!self.is_strict && filled(extra) == 0))
    }

    /// How a GPU is to read the file, if it knows the dialect.
    pub fn for_gpu(&self) -> Option<Syntax> {
        let Dialect { separator, quote, quoting, is_spaced } = self.dialect;
        let comments = match &self.comments {
            Comments::Never => vec![],
            Comments::Marked(mark) => vec![mark.as_str()],
            Comments::Expected | Comments::Possible => COMMENT_MARKS.into(),
        };
        let is_known = quoting == Quoting::Doubled && !is_spaced && ![0, quote].contains(&separator);
        (is_known && self.widths.end <= MOST_COLUMNS)
            .then(|| Syntax::csv(separator, quote, self.quotes_all, self.widths.end, &comments, &self.nulls))
    }

    /// A cell's text, or `None` if it is NULL.
    #[inline]
    pub fn value<'a>(&self, cell: Option<&'a Cell>) -> Option<&'a str> {
        let cell = cell.filter(|cell| !cell.text.is_empty() || (cell.is_quoted && !self.quotes_all))?;
        let is_escaped_null = self.dialect.quoting.has_backslashes() && !cell.is_quoted && cell.text == "\\N";
        Some(&*cell.text).filter(|text| !is_escaped_null && !self.nulls.iter().any(|null| null == text))
    }
}
