//! Splits text into records and cells.
//!
//! Arrow's reader will not do: it cannot tell `""` from an empty cell, and takes a quote that is never closed to hold
//! the rest of the file.

use std::borrow::Cow;

use super::super::text::count_lines;
use super::super::text::search::{find_any, marks};

/// Under [`Quoting::Stray`], a quote that is not closed within this many bytes is taken for text.
const LONGEST_AMONG_STRAYS: usize = 1 << 20;

/// What a quote at the start of a cell means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::formats) enum Quoting {
    /// It encloses the cell, and a quote within is doubled, as RFC 4180 says.
    Doubled,
    /// As `Doubled`, but within the quotes a backslash also escapes a quote, a line break or a backslash.
    Backslash,
    /// As `Backslash`, and a backslash escapes a quote, a separator or itself in unquoted cells too.
    BackslashAnywhere,
    /// It encloses the cell if it can be read so, and is otherwise part of the text.
    Stray,
    /// It is part of the text.
    Never,
}

impl Quoting {
    pub(super) fn has_backslashes(self) -> bool {
        matches!(self, Self::Backslash | Self::BackslashAnywhere)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    pub quote: u8,
    pub quoting: Quoting,
    /// A space follows each separator, and is not part of the cell.
    pub is_spaced: bool,
}

#[derive(Clone)]
pub(super) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

impl Cell<'_> {
    #[inline]
    pub fn is_blank(&self) -> bool {
        !self.text.as_bytes().first().is_some_and(u8::is_ascii_graphic) && self.text.trim_start().is_empty()
    }

    pub fn into_owned(self) -> Cell<'static> {
        Cell { text: self.text.into_owned().into(), is_quoted: self.is_quoted }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Records<'a> {
    text: &'a str,
    dialect: Dialect,
    /// Whether the text reaches the end of the file. If not, its last record may be incomplete.
    is_last: bool,
    /// How many bytes and lines have been consumed.
    pub bytes: usize,
    pub lines: u64,
}

/// What an opening quote turns out to be.
enum Opening<'a> {
    /// The cell's text, and where its quotes close.
    Encloses(Cow<'a, str>, usize),
    Stray,
    /// More text is needed to tell.
    Undecided,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, dialect: Dialect, is_last: bool) -> Self {
        Self { text, dialect, is_last, bytes: 0, lines: 0 }
    }

    /// The text from the next record on.
    pub fn rest(&self) -> &'a str {
        &self.text[self.bytes..]
    }

    /// Passes the next line, whatever it holds. False if there is no whole line.
    pub fn skip_line(&mut self) -> bool {
        let line = first_line(self.rest());
        let is_whole = !line.is_empty() && (self.is_last || line.len() < self.rest().len());
        if is_whole {
            (self.bytes, self.lines) = (self.bytes + line.len(), self.lines + 1);
        }
        is_whole
    }

    /// Puts the next whole record in `cells`. False if there is none. A blank line is a record of one empty cell.
    pub fn next(&mut self, cells: &mut Vec<Cell<'a>>) -> Result<bool, &'static str> {
        let (bytes, Dialect { separator, quote, quoting, is_spaced }) = (self.text.as_bytes(), self.dialect);
        let (mut at, mut lines) = (self.bytes, 1);
        cells.clear();
        if at == bytes.len() {
            return Ok(false);
        }
        loop {
            if quoting != Quoting::BackslashAnywhere && !is_spaced && bytes.get(at) != Some(&quote) {
                at = self.take_plain_cells(at, cells);
            }
            at += usize::from(is_spaced && !cells.is_empty() && bytes.get(at) == Some(&b' '));
            let opening = at + bytes[at..].iter().take_while(|&&byte| byte == b' ' && separator != b' ').count();
            let has_quote = bytes.get(opening) == Some(&quote) && quoting != Quoting::Never;
            match if has_quote { self.opening(opening)? } else { Opening::Stray } {
                Opening::Undecided => return Ok(false),
                Opening::Encloses(text, closing) => {
                    at = self.end_of_cell(closing + 1);
                    lines += count_lines(text.as_bytes());
                    cells.push(Cell { text, is_quoted: true });
                }
                Opening::Stray if quoting == Quoting::BackslashAnywhere => {
                    let start = std::mem::replace(&mut at, self.end_of_escaped_cell(opening));
                    cells.push(Cell { text: self.unescaped(&self.text[start..at]), is_quoted: false });
                }
                Opening::Stray => {
                    let start = std::mem::replace(&mut at, self.end_of_cell(opening));
                    cells.push(Cell { text: self.text[start..at].into(), is_quoted: false });
                }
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

    /// A shortcut for the cells from `start` on that have no quote, and end in a separator. Gives the start of the next.
    #[inline]
    fn take_plain_cells(&self, mut start: usize, cells: &mut Vec<Cell<'a>>) -> usize {
        let (text, Dialect { separator, quote, .. }, mut at) = (self.text, self.dialect, start);
        while let Some(part) = text.as_bytes()[at..].first_chunk::<64>() {
            let stops = marks(part, [quote, b'\n', b'\r']);
            let mut ends = marks(part, [separator]) & !stops & stops.wrapping_sub(1);
            cells.extend((0..ends.count_ones()).map(|_| {
                let end = at + ends.trailing_zeros() as usize;
                ends &= ends - 1;
                Cell { text: text[std::mem::replace(&mut start, end + 1)..end].into(), is_quoted: false }
            }));
            if stops != 0 {
                break;
            }
            at += part.len();
        }
        start
    }

    #[inline]
    fn end_of_cell(&self, start: usize) -> usize {
        find_any(self.text.as_bytes(), start, [self.dialect.separator, b'\n', b'\r'])
    }

    fn end_of_escaped_cell(&self, start: usize) -> usize {
        let (bytes, mut end) = (self.text.as_bytes(), self.end_of_cell(start));
        let is_escaped = |end: usize| bytes[start..end].iter().rev().take_while(|&&it| it == b'\\').count() % 2 == 1;
        while bytes.get(end) == Some(&self.dialect.separator) && is_escaped(end) {
            end = self.end_of_cell(end + 1);
        }
        end
    }

    /// Whether only spaces lie between a quote and the end of its cell.
    fn ends_cell(&self, quote: usize) -> bool {
        let is_end = |it: char| it == char::from(self.dialect.separator) || it == '\n' || it == '\r';
        self.text[quote + 1..].chars().find(|&it| is_end(it) || !it.is_whitespace()).is_none_or(is_end)
    }

    fn opening(&self, opening: usize) -> Result<Opening<'a>, &'static str> {
        let allows_strays = self.dialect.quoting == Quoting::Stray;
        let end =
            if allows_strays { self.text.floor_char_boundary(opening + LONGEST_AMONG_STRAYS) } else { self.text.len() };
        match self.closing(opening, end) {
            Some((closing, false)) if self.ends_cell(closing) => {
                Ok(Opening::Encloses(self.text[opening + 1..closing].into(), closing))
            }
            Some((closing, true)) if self.ends_cell(closing) => {
                Ok(Opening::Encloses(self.unescaped(&self.text[opening + 1..closing]), closing))
            }
            None if !self.is_last && end == self.text.len() => Ok(Opening::Undecided),
            // Without a line break after it, the file has more likely been cut short.
            None if !allows_strays || !self.text[opening..].contains(['\n', '\r']) => Err("a quote is never closed"),
            Some(_) if !allows_strays => Err("text follows a closing quote; a quote within quotes must be doubled"),
            _ => Ok(self.among_strays(opening)),
        }
    }

    /// Finds the first quote before `end` that is not escaped, and says whether it passed any escapes on the way.
    fn closing(&self, opening: usize, end: usize) -> Option<(usize, bool)> {
        let (bytes, Dialect { quote, quoting, .. }) = (self.text.as_bytes(), self.dialect);
        let (mut at, mut has_escapes) = (opening + 1, false);
        loop {
            at += match quoting.has_backslashes() {
                true => bytes.get(at..)?.iter().position(|&byte| byte == quote || byte == b'\\')?,
                false => memchr::memchr(quote, bytes.get(at..end)?)?,
            };
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                return Some((at, has_escapes));
            }
            (at, has_escapes) = (at + 2, true);
        }
    }

    fn unescaped(&self, inner: &'a str) -> Cow<'a, str> {
        let (quote, quoting) = (char::from(self.dialect.quote), self.dialect.quoting);
        if !quoting.has_backslashes() {
            // Each quote is doubled, so every second one is dropped.
            let (mut text, mut start) = (String::with_capacity(inner.len()), 0);
            for second in memchr::memchr_iter(self.dialect.quote, inner.as_bytes()).skip(1).step_by(2) {
                text.push_str(&inner[std::mem::replace(&mut start, second + 1)..second]);
            }
            return (text + &inner[start..]).into();
        }
        if !inner.contains([quote, '\\']) {
            return inner.into();
        }
        let separator = if quoting == Quoting::BackslashAnywhere { char::from(self.dialect.separator) } else { quote };
        let (mut text, mut characters) = (String::with_capacity(inner.len()), inner.chars().peekable());
        while let Some(next) = characters.next() {
            let escapes = |it: &char| {
                if next == '\\' { [quote, separator, next, '\n'].contains(it) } else { [next, *it] == [quote; 2] }
            };
            text.push(characters.next_if(escapes).unwrap_or(next));
        }
        text.into()
    }

    /// Tells a cell whose inner quotes were not escaped, as `"the "quiet" room"` or `"27" wide"`, from one that merely
    /// starts with a quotation, as `"Blue" Harbour`.
    fn among_strays(&self, opening: usize) -> Opening<'a> {
        let (bytes, mut inner, mut starts_quotation) = (self.text.as_bytes(), 0, false);
        for at in opening + 1..bytes.len() {
            match bytes[at] {
                b'\n' | b'\r' => return Opening::Stray,
                byte if byte != self.dialect.quote => {}
                _ if !self.ends_cell(at) => {
                    starts_quotation |= inner == 0 && (at == opening + 1 || matches!(bytes[at - 1], b' ' | b'('));
                    inner += 1;
                }
                _ if starts_quotation || inner % 2 == 1 && !bytes[opening..at].contains(&self.dialect.separator) => {
                    return Opening::Encloses(self.text[opening + 1..at].into(), at);
                }
                _ => return Opening::Stray,
            }
        }
        if self.is_last { Opening::Stray } else { Opening::Undecided }
    }
}

/// The first line of the text, with its line break.
pub(super) fn first_line(text: &str) -> &str {
    let end =
        text.find(['\r', '\n']).map_or(text.len(), |end| end + if text[end..].starts_with("\r\n") { 2 } else { 1 });
    &text[..end]
}

/// How many of the cells hold more than spaces.
pub(super) fn filled(cells: &[Cell]) -> usize {
    cells.iter().filter(|cell| !cell.is_blank()).count()
}
