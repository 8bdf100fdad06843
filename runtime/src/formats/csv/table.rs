//! Finds the table in one file. Its quoting rule may show only in the last row, so each is tried on the whole file.

use super::super::text::survey::survey;
use super::super::text::{Pieces, Text};
use super::super::values::Profile;
use super::super::{Opening, Options};
use super::profiler::Profiler;
use super::records::Quoting;
use super::sniffer::{self, Layout};
use super::strict;
use crate::{Error, Result};

/// The sniffer sees this much of a file.
const START_BYTES: u64 = 1 << 20;

/// A file that has been profiled.
pub(super) struct Table {
    pub layout: Layout,
    pub profiles: Vec<Profile>,
    pub pieces: Pieces,
}

/// Why a file was not read with some quoting.
pub(super) enum Failure {
    /// The text does not split into rows, but may under another rule. The separator is given if it was found.
    WrongQuoting(Error, Option<u8>),
    /// No other rule would help.
    Refused(Error),
}

impl Table {
    /// Reads the file by the first quoting rule that splits all of it into rows of one width. `None` if it is empty.
    pub fn find(text: &Text, file: usize, options: &Options, opening: &Opening) -> Result<Option<Self>> {
        let (mut quoting, mut first_error) = (options.quoting().unwrap_or(Quoting::Doubled), None);
        loop {
            let (error, separator) = match Self::with(quoting, text, file, options, opening) {
                Ok(table) => return Ok(table),
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::WrongQuoting(error, separator)) => (first_error.get_or_insert(error), separator),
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

    pub fn with(
        quoting: Quoting,
        text: &Text,
        file: usize,
        options: &Options,
        opening: &Opening,
    ) -> Result<Option<Self>, Failure> {
        let end = text.span.end.min(text.span.start + START_BYTES);
        let sniff = |start: &str| match options.is_strict {
            true => strict::layout(start, end == text.span.end, options),
            false => sniffer::sniff(start, end == text.span.end, quoting, options),
        };
        let found = text.with(text.span.start..end, sniff).map_err(Failure::Refused)?;
        let Some(mut layout) = found.map_err(|cause| Failure::WrongQuoting(text.file.problem(cause), None))? else {
            return Ok(None);
        };
        let separator = layout.rules.dialect.separator;
        let wrong_quoting = |error| Failure::WrongQuoting(error, Some(separator));
        let mut profiler = Profiler::new(text, &layout, file, options);
        let surveyed = survey(text, text.span.start + layout.body.0 as u64, &mut profiler, opening);
        let mut pieces = surveyed.map_err(|error| match error {
            Error::File { .. } if !text.is_invalid() => wrong_quoting(error),
            _ => Failure::Refused(error),
        })?;
        profiler.check_last_rows(options).map_err(wrong_quoting)?;
        let is_guessed = options.quoting().is_none();
        if is_guessed && matches!(quoting, Quoting::Doubled | Quoting::Backslash) && profiler.escapes_outside_quotes() {
            let error = text.file.problem("it has quotes after backslashes; set the read option escape");
            return Err(wrong_quoting(error));
        }
        if let Some(line) = profiler.doubtful_quote().filter(|_| is_guessed && options.quote.is_none()) {
            let error = text.file.problem(format!(
                "the quote on line {line} could be text, or start a cell of several lines; \
                 set the read option quote=none or quote='\"'"
            ));
            return Err(if separator == b'\t' { wrong_quoting(error) } else { Failure::Refused(error) });
        }
        let warnings = profiler.finish(&mut pieces, options).map_err(Failure::Refused)?;
        let Profiler { mut profiles, has_unquoted, .. } = profiler;
        layout.warnings.extend(warnings);
        if is_guessed && matches!(quoting, Quoting::Stray | Quoting::Never) {
            layout.warnings.push("it has stray quotes, which are read as text; see the read option quote".into());
        }
        layout.rules.quotes_all = !has_unquoted && profiles.len() > 1 && layout.is_first_quoted;
        // A separator at the end of each line makes no column.
        while profiles.len() > layout.rules.widths.start && profiles.last().is_some_and(|profile| profile.cells == 0) {
            profiles.pop();
        }
        layout.names.iter_mut().for_each(|names| names.truncate(profiles.len()));
        Ok(Some(Self { layout, profiles, pieces }))
    }

    pub fn quoting(&self) -> Quoting {
        self.layout.rules.dialect.quoting
    }
}
