//! Splits JSON text into objects, and each of those into its keys and values.
//!
//! A library's parser will not do: it refuses the `NaN` that Python writes, and rounds a long number before its column
//! has a type.

use std::borrow::Cow;

use super::super::text::search::{digit_marks, find_any, marks};

pub(super) enum Value<'a> {
    Null,
    /// A number or a boolean, as it is spelled.
    Literal(&'a str),
    String(Quoted<'a>),
    /// An array or an object. Its brackets are matched, and nothing else in it is looked at.
    Nested(&'a str),
}

/// A string with its quotes.
#[derive(Clone, Copy)]
pub(super) struct Quoted<'a> {
    spelled: &'a str,
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    #[inline]
    pub fn text(self) -> Result<Cow<'a, str>, SyntaxError> {
        match self.has_escapes {
            false => Ok(self.spelled[1..self.spelled.len() - 1].into()),
            true => serde_json::from_str(self.spelled).map(Cow::Owned).or(Err(SyntaxError::Expected("a valid escape"))),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum SyntaxError {
    /// The text ends within an object.
    Unfinished,
    Expected(&'static str),
}

pub(super) struct Objects<'a> {
    text: &'a str,
    /// How far the text has been read.
    pub at: usize,
    /// Whether that is within an array of objects.
    pub is_in_array: bool,
}

impl<'a> Objects<'a> {
    pub fn new(text: &'a str, is_in_array: bool) -> Self {
        Self { text, at: 0, is_in_array }
    }

    /// Moves to the start of the next object, past the brackets and commas of an array. False at the end of the text.
    pub fn advance(&mut self) -> Result<bool, SyntaxError> {
        loop {
            match self.peek() {
                Err(_) => return Ok(false),
                Ok(b'{') => return Ok(true),
                Ok(b'[') if !self.is_in_array => self.is_in_array = true,
                Ok(b']') if self.is_in_array => self.is_in_array = false,
                // A JSON text sequence (RFC 7464) has 0x1e before each object.
                Ok(b',' | 0x1e) => {}
                Ok(_) => return Err(SyntaxError::Expected("'{'")),
            }
            self.at += 1;
        }
    }

    /// Reads the object that [`Self::advance`] has found.
    pub fn read(&mut self, members: &mut Vec<(Quoted<'a>, Value<'a>)>) -> Result<(), SyntaxError> {
        members.clear();
        self.at += 1;
        while self.peek()? != b'}' {
            let key = self.string()?;
            if self.peek()? != b':' {
                return Err(SyntaxError::Expected("':'"));
            }
            self.at += 1;
            members.push((key, self.value()?));
            match self.peek()? {
                b',' => self.at += 1,
                b'}' => {}
                _ => return Err(SyntaxError::Expected("',' or '}'")),
            }
        }
        self.at += 1;
        Ok(())
    }

    /// Reads the array that starts here.
    pub fn items(&mut self) -> Result<Vec<Value<'a>>, SyntaxError> {
        let mut items = vec![];
        self.at += 1;
        while self.peek()? != b']' {
            items.push(self.value()?);
            match self.peek()? {
                b',' => self.at += 1,
                b']' => {}
                _ => return Err(SyntaxError::Expected("',' or ']'")),
            }
        }
        Ok(items)
    }

    /// Fails unless the object that has just been read, from `start`, is alone on one line, and has nothing that readers
    /// differ on: a comma before its end, or `-0`, which Polars reads as an integer and so without its sign.
    pub fn check_line(&self, start: usize, members: &[(Quoted, Value)], is_last: bool) -> Result<(), SyntaxError> {
        if self.text[start..self.at - 1].trim_ascii_end().ends_with(',') {
            return Err(SyntaxError::Expected("a key after the comma"));
        } else if members.iter().any(|(_, value)| matches!(value, Value::Literal("-0"))) {
            return Err(SyntaxError::Expected("0 or -0.0 in place of -0"));
        }
        let is_on_one_line = memchr::memchr(b'\n', &self.text.as_bytes()[start..self.at]).is_none();
        match self.rest().iter().find(|byte| !b" \t\r".contains(byte)) {
            None if !is_last => Err(SyntaxError::Unfinished),
            None | Some(b'\n') if is_on_one_line => Ok(()),
            _ => Err(SyntaxError::Expected("one object on each line")),
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Skips white space, and gives the byte after it.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, SyntaxError> {
        loop {
            match *self.text.as_bytes().get(self.at).ok_or(SyntaxError::Unfinished)? {
                byte if byte <= b' ' && byte.is_ascii_whitespace() => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Moves to the next byte that passes the test.
    fn seek(&mut self, test: impl Fn(u8) -> bool) -> Result<u8, SyntaxError> {
        self.at += self.rest().iter().position(|&byte| test(byte)).ok_or(SyntaxError::Unfinished)?;
        Ok(self.rest()[0])
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Quoted<'a>, SyntaxError> {
        if self.peek()? != b'"' {
            return Err(SyntaxError::Expected("a key in double quotes"));
        }
        let (start, mut has_escapes) = (self.at, false);
        self.at += 1;
        loop {
            self.at = find_any(self.text.as_bytes(), self.at, *b"\"\\\n");
            match self.rest().first().ok_or(SyntaxError::Unfinished)? {
                b'"' => break,
                b'\\' => (self.at, has_escapes) = (self.text.len().min(self.at + 2), true),
                _ => return Err(SyntaxError::Expected("a closing quote")),
            }
        }
        self.at += 1;
        Ok(Quoted { spelled: &self.text[start..self.at], has_escapes })
    }

    #[inline(always)]
    fn value(&mut self) -> Result<Value<'a>, SyntaxError> {
        match self.peek()? {
            b'"' => self.string().map(Value::String),
            b'{' | b'[' => self.skip_nested().map(Value::Nested),
            _ => self.plain_number().map_or_else(|| self.word(), Ok),
        }
    }

    /// A shortcut for a number of nothing but a minus, digits and a point, which ends its member.
    #[inline(always)]
    fn plain_number(&mut self) -> Option<Value<'a>> {
        let (text, start) = (self.text, self.at);
        let part = self.rest().first_chunk::<32>()?;
        let length = marks(part, *b",}").trailing_zeros();
        let all = 1_u64.checked_shl(length)? - 1;
        let (sign, digits, point) = (u64::from(part[0] == b'-'), digit_marks(part) & all, marks(part, *b".") & all);
        let is_plain = sign | digits | point == all && digits >> sign & 1 == 1 && point & point.wrapping_sub(1) == 0;
        is_plain.then(|| {
            self.at += length as usize;
            Value::Literal(&text[start..self.at])
        })
    }

    /// Any value without quotes or brackets.
    fn word(&mut self) -> Result<Value<'a>, SyntaxError> {
        let start = self.at;
        self.seek(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.'))?;
        let word = &self.text[start..self.at];
        match word.strip_prefix('-').unwrap_or(word) {
            _ if word == "null" => Ok(Value::Null),
            _ if word == "true" || word == "false" => Ok(Value::Literal(word)),
            "NaN" | "Infinity" => Ok(Value::Literal(word)),
            digits if is_number(digits) => Ok(Value::Literal(word)),
            _ => Err(SyntaxError::Expected("a value")),
        }
    }

    fn skip_nested(&mut self) -> Result<&'a str, SyntaxError> {
        let (start, mut depth) = (self.at, 0_usize);
        loop {
            match self.seek(|byte| matches!(byte, b'"' | b'{' | b'[' | b'}' | b']'))? {
                b'"' => self.string().map(|_| ())?,
                b'{' | b'[' => (self.at, depth) = (self.at + 1, depth + 1),
                _ => (self.at, depth) = (self.at + 1, depth - 1),
            }
            if depth == 0 {
                return Ok(&self.text[start..self.at]);
            }
        }
    }
}

fn is_number(digits: &str) -> bool {
    let fraction = digits.trim_start_matches(|it: char| it.is_ascii_digit());
    let is_plain = fraction.strip_prefix('.').unwrap_or(fraction).bytes().all(|byte| byte.is_ascii_digit());
    digits.starts_with(|first: char| first.is_ascii_digit()) && (is_plain || digits.parse::<f64>().is_ok())
}
