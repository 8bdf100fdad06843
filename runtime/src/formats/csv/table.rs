//! Finds the table of one file. How it quotes may show only in its last row, so each way is tried on all of it in turn.

use std::ops::Range;

use super::super::Options;
use super::super::text::Text;
use super::super::values::Survey;
use super::census::Census;
use super::layout::{self, Layout};
use super::records::Quoting;
use crate::{Error, Result};

/// The layout is judged by this much of a file.
const START_BYTES: u64 = 1 << 20;

/// A file that has been surveyed.
pub(super) struct Table {
    pub layout: Layout,
    pub surveys: Vec<Survey>,
    pub pieces: Vec<Range<u64>>,
    pub rows: Vec<u64>,
}

/// Why a file was not read with some quoting.
pub(super) enum Failure {
    /// Another quoting may do. The separator is given if it was found.
    Unsplit(Error, Option<u8>),
    Refused(Error),
}

impl Table {
    /// With the first quoting that splits all the text into rows of one width. `None` if the file is empty.
    pub fn find(text: &Text, file: usize, options: &Options) -> Result<Option<Self>> {
        let (mut quoting, mut first_error) = (options.quoting().unwrap_or(Quoting::Doubled), None);
        loop {
            let (error, separator) = match Self::with(quoting, text, file, options) {
                Ok(table) => return Ok(table),
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::Unsplit(error, separator)) => (first_error.get_or_insert(error), separator),
            };
            quoting = match quoting {
                _ if options.quoting().is_some() => return Err(error.clone()),
                Quoting::Doubled => Quoting::Backslash,
                Quoting::Backslash => Quoting::BackslashAnywhere,
                // Most programs that write tabs never quote.
                Quoting::BackslashAnywhere if separator == Some(b'\t') && options.quote.is_none() => Quoting::Never,
                Quoting::BackslashAnywhere => Quoting::Stray,
                Quoting::Stray | Quoting::Never => return Err(error.clone()),
            };
        }
    }

    pub fn with(quoting: Quoting, text: &Text, file: usize, options: &Options) -> Result<Option<Self>, Failure> {
        let end = text.span.end.min(text.span.start + START_BYTES);
        let start = text.read(text.span.start..end).map_err(Failure::Refused)?;
        let found = layout::find(&start, end == text.span.end, quoting, options);
        let Some(mut layout) = found.map_err(|cause| Failure::Unsplit(text.file.problem(cause), None))? else {
            return Ok(None);
        };
        let separator = layout.shape.dialect.separator;
        let unsplit = |error| Failure::Unsplit(error, Some(separator));
        let mut census = Census::take(text, &layout, file, options).map_err(unsplit)?;
        let is_guessed = options.quoting().is_none();
        if is_guessed && matches!(quoting, Quoting::Doubled | Quoting::Backslash) && census.escapes_outside_quotes() {
            return Err(unsplit(text.file.problem("it has quotes after backslashes; set the read option escape")));
        }
        if let Some(line) = census.doubtful_quote().filter(|_| is_guessed && options.quote.is_none()) {
            let error = text.file.problem(format!(
                "the quote on line {line} could be text, or start a cell of several lines; \
                 set the read option quote=none or quote='\"'"
            ));
            return Err(if separator == b'\t' { unsplit(error) } else { Failure::Refused(error) });
        }
        let remarks = census.finish(options).map_err(Failure::Refused)?;
        let Census { mut surveys, pieces, rows, has_unquoted, .. } = census;
        layout.remarks.extend(remarks);
        if is_guessed && matches!(quoting, Quoting::Stray | Quoting::Never) {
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

    pub fn quoting(&self) -> Quoting {
        self.layout.shape.dialect.quoting
    }
}
