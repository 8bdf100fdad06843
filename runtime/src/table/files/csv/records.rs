//! Splits text into records and cells.
//!
//! Arrow's reader will not do: it cannot tell `""` from an empty cell, and takes a quote that is never closed to hold
//! the rest of the file.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    /// A space follows each separator, and is not part of the cell.
    pub is_spaced: bool,
}

#[derive(Clone)]
pub(super) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

pub(super) struct Records<'a> {
    text: &'a str,
    dialect: Dialect,
    /// Otherwise more text follows, which the last record may run on into.
    is_last: bool,
    /// The bytes and the lines of the records so far.
    pub bytes: usize,
    pub lines: u64,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, dialect: Dialect, is_last: bool) -> Self {
        Self { text, dialect, is_last, bytes: 0, lines: 0 }
    }

    /// Puts the next whole record in `cells`. False if there is none. A blank line is a record of one empty cell.
    pub fn next(&mut self, cells: &mut Vec<Cell<'a>>) -> Result<bool, &'static str> {
        let (bytes, separator) = (self.text.as_bytes(), self.dialect.separator);
        let (mut at, mut lines) = (self.bytes, 1);
        let end_from = |start: usize| {
            start + bytes[start..].iter().take_while(|&&it| it != separator && it != b'\n' && it != b'\r').count()
        };
        cells.clear();
        if at == bytes.len() {
            return Ok(false);
        }
        loop {
            at += usize::from(self.dialect.is_spaced && !cells.is_empty() && bytes.get(at) == Some(&b' '));
            let opening = at + bytes[at..].iter().take_while(|&&byte| byte == b' ' && separator != b' ').count();
            if bytes.get(opening) == Some(&b'"') {
                let Some((text, closing)) = quoted(self.text, opening) else {
                    return if self.is_last { Err("a quote is never closed") } else { Ok(false) };
                };
                at = end_from(closing + 1);
                if !self.text[closing + 1..at].trim().is_empty() {
                    return Err("text follows a closing quote; a quote within quotes must be doubled");
                }
                lines += text.matches('\n').count() as u64;
                cells.push(Cell { text, is_quoted: true });
            } else {
                let start = std::mem::replace(&mut at, end_from(opening));
                cells.push(Cell { text: self.text[start..at].into(), is_quoted: false });
            }
            at += match bytes[at..] {
                [] | [b'\r'] if !self.is_last => return Ok(false),
                [byte, ..] if byte == separator => {
                    at += 1;
                    continue;
                }
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            (self.bytes, self.lines) = (at, self.lines + lines);
            return Ok(true);
        }
    }
}

/// What is in the quotes, and where they close.
fn quoted(text: &str, opening: usize) -> Option<(Cow<'_, str>, usize)> {
    let mut closing = opening + 1 + text[opening + 1..].find('"')?;
    while text[closing + 1..].starts_with('"') {
        closing += 2 + text[closing + 2..].find('"')?;
    }
    let inner = &text[opening + 1..closing];
    Some((if inner.contains('"') { inner.replace("\"\"", "\"").into() } else { inner.into() }, closing))
}

/// How many of the cells hold more than spaces.
pub(super) fn filled(cells: &[Cell]) -> usize {
    cells.iter().filter(|cell| !cell.text.trim().is_empty()).count()
}
