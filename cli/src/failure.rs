//! Why the command stops early, how that is shown, and the exit status that it gets.

use std::io::{self, IsTerminal};

use itertools::Itertools;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};
use planfuse::{Diagnostic, Error, Span};

use crate::messages::{self, escape, is_unprintable};
use crate::sql::Sql;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Lines longer than this are not quoted, since the mark beneath them would be lost in the wrapping.
const LONGEST_QUOTED_LINE: usize = 1000;

#[derive(Debug)]
pub struct Failure {
    status: u8,
    problems: Vec<Diagnostic>,
    /// The text that the problems' spans point into.
    sql: Option<Box<Sql>>,
}

impl Failure {
    /// The command was called wrongly.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { status: 2, ..Self::failed(message) }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { status: 1, problems: vec![Diagnostic::new(message)], sql: None }
    }

    /// A failure to write to standard output. A closed pipe, as `head` leaves, is no error.
    pub fn from_stdout(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self { status: 0, problems: vec![], sql: None },
            _ => Self::failed(format!("cannot write to standard output: {cause}")),
        }
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        if let Some(problem) = self.problems.last_mut() {
            problem.help = Some(help.into());
        }
        self
    }

    pub fn within(self, sql: &Sql) -> Self {
        // A lone CR ends a line too, and a terminal would write over that line.
        let text = sql.text.split("\r\n").map(|part| part.replace('\r', "\n")).join("\r\n");
        Self { sql: Some(Sql::of_text(sql.origin.clone(), text).into()), ..self }
    }

    /// Names the query, where there are several.
    pub fn of_query(mut self, name: &str) -> Self {
        self.problems.iter_mut().for_each(|problem| problem.message.insert_str(0, &format!("{name}: ")));
        self
    }

    /// Prints the problems, and returns the exit status.
    pub fn report(self) -> u8 {
        let coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut theme = if coloured { GraphicalTheme::unicode() } else { GraphicalTheme::none() };
        theme.characters.error = "error:".into();
        let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).with_links(false);
        for problem in &self.problems {
            let mut text = String::new();
            if handler.render_report(&mut text, self.describe(problem).as_ref()).is_err() {
                text = format!("error: {}", escape(&problem.to_string()));
            }
            messages::write(&format!("{}\n", text.trim()));
        }
        self.status
    }

    fn describe(&self, problem: &Diagnostic) -> Report {
        let printable = |text: &str| text.lines().map(escape).join("\n");
        let mut described = MietteDiagnostic::new(printable(&problem.message));
        described.help = problem.help.as_deref().map(printable);
        let Some((sql, Span { start, end })) = self.sql.as_ref().zip(problem.span) else { return described.into() };
        let (start, end) = (sql.text.floor_char_boundary(start), sql.text.ceil_char_boundary(end.max(start)));
        let (before, origin) = (&sql.text[..start], escape(&sql.origin));
        if sql.text.lines().any(|line| line.len() > LONGEST_QUOTED_LINE) {
            let column = before.chars().rev().take_while(|&character| character != '\n').count();
            described.message += &format!(" at {origin}:{}:{}", before.matches('\n').count() + 1, column + 1);
            return described.into();
        }
        Report::new(described.with_label(LabeledSpan::underline(start..end)))
            .with_source_code(NamedSource::new(origin, blank_unprintable(&sql.text)))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut problems = error.diagnostics().to_vec();
        match &error {
            Error::Unsupported(_) => {
                problems.iter_mut().for_each(|problem| problem.message.insert_str(0, "not supported: "));
            }
            Error::Internal(_) => {
                problems.push(Diagnostic::new(error.to_string()).with_help("this is a bug in planfuse"));
            }
            Error::File { cause, .. } if cause.contains("read option") => {
                let help = "give a read option as --read [TABLE.]NAME=VALUE";
                problems.push(Diagnostic::new(error.to_string()).with_help(help));
            }
            _ if problems.is_empty() => problems.push(Diagnostic::new(error.to_string())),
            _ => {}
        }
        Self { status: 1, problems, sql: None }
    }
}

/// Replaces each byte of an unprintable character by `?`, which keeps every offset so that spans still fit.
fn blank_unprintable(text: &str) -> String {
    let mut blanked = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => blanked.push(character),
            _ if is_unprintable(character) => blanked.extend(std::iter::repeat_n('?', character.len_utf8())),
            _ => blanked.push(character),
        }
    }
    blanked
}
