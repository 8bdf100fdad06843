//! String functions over UTF-8 bytes.

use std::cell::RefCell;

use regex_automata::meta::Regex;
use rustc_hash::FxHashMap;

use super::{Failure, Outcome};
use crate::node::{Function, Value};
use crate::storage::LONGEST_STRING;

/// What [`Function::Upper`] or [`Function::Lower`] makes of a character.
pub(crate) fn with_case(character: char, upper: bool) -> char {
    let only = |mapped: &mut dyn Iterator<Item = char>| mapped.next().filter(|_| mapped.next().is_none());
    if upper { only(&mut character.to_uppercase()) } else { only(&mut character.to_lowercase()) }.unwrap_or(character)
}

/// Whether a call's time or result may be the product of two large sizes.
pub(super) fn is_costly(function: Function, operands: &[Value]) -> bool {
    const SHORT: usize = 64;
    const MOST_WORK: usize = 1 << 24;
    match (function, operands) {
        (
            Function::Like | Function::Matches | Function::Trim { .. } | Function::Replace,
            [Value::Bytes(text), .., Value::Bytes(other)],
        ) => text.len().min(other.len()) > SHORT && text.len().saturating_mul(other.len()) > MOST_WORK,
        _ => false,
    }
}

/// Nothing if the operands are wrong.
pub(super) fn edit(function: Function, operands: &[Value]) -> Option<Outcome> {
    let string =
        |at: usize| if let Value::Bytes(bytes) = operands.get(at)? { str::from_utf8(bytes).ok() } else { None };
    let text = string(0)?;
    Some(Ok(Value::bytes(match function {
        Function::Position => {
            let found = text.find(string(1)?).map_or(0, |at| text[..at].chars().count() + 1);
            return Some(Ok(Value::Exact(found as i128)));
        }
        Function::Trim { start, end } => {
            let set = string(1)?;
            text.trim_start_matches(|it| start && set.contains(it))
                .trim_end_matches(|it| end && set.contains(it))
                .to_owned()
        }
        Function::Upper | Function::Lower => {
            text.chars().map(|it| with_case(it, function == Function::Upper)).collect()
        }
        Function::Replace if string(1)?.is_empty() => text.to_owned(),
        Function::Replace => text.replace(string(1)?, string(2)?),
        Function::Repeat => match operands.get(1)?.as_exact()?.max(0) {
            times if times.saturating_mul(text.len() as i128) > LONGEST_STRING.into() => {
                return Some(Err(Failure::Overflow));
            }
            times => text.repeat(if text.is_empty() { 0 } else { times as usize }),
        },
        Function::Reverse => text.chars().rev().collect(),
        Function::SplitPart => {
            let parts: Vec<&str> = if string(1)?.is_empty() { vec![text] } else { text.split(string(1)?).collect() };
            let index = match operands.get(2)?.as_exact()? {
                0 => return Some(Err(Failure::OutsideDomain)),
                number @ 1.. => number - 1,
                number => parts.len() as i128 + number,
            };
            usize::try_from(index)
                .ok()
                .and_then(|index| parts.get(index))
                .map_or(String::new(), |part| part.to_string())
        }
        _ => return None,
    })))
}

/// Nothing if the pattern is wrong.
pub(super) fn matches(text: &[u8], pattern: &[u8]) -> Option<bool> {
    const MOST_KEPT: usize = 256;
    thread_local!(static COMPILED: RefCell<FxHashMap<Vec<u8>, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(pattern) {
            if compiled.len() == MOST_KEPT {
                compiled.clear();
            }
            compiled.insert(pattern.into(), Regex::new(str::from_utf8(pattern).ok()?).ok()?);
        }
        Some(compiled[pattern].is_match(text))
    })
}

fn starts_character(byte: u8) -> bool {
    byte & 0xC0 != 0x80
}

pub(super) fn char_length(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| starts_character(byte)).count()
}

/// The characters from position `start` up to `end`, both counted from 1.
pub(super) fn substring(text: &[u8], start: i128, end: i128) -> &[u8] {
    let offset = |position: i128| {
        let skipped = usize::try_from(position.max(1) - 1).unwrap_or(usize::MAX);
        (0..text.len()).filter(|&at| starts_character(text[at])).nth(skipped).unwrap_or(text.len())
    };
    &text[offset(start)..offset(end.max(start))]
}

pub(super) fn like(text: &[u8], pattern: &[u8]) -> bool {
    let next_character = |at: usize| (at + 1..text.len()).find(|&at| starts_character(text[at])).unwrap_or(text.len());
    // After a mismatch only the latest `%` needs to take one more character.
    let (mut at, mut step, mut retry) = (0, 0, None);
    while at < text.len() {
        let escaped = usize::from(pattern.get(step) == Some(&b'\\') && step + 1 < pattern.len());
        match (pattern.get(step), retry) {
            (Some(b'%'), _) => (step, retry) = (step + 1, Some((at, step + 1))),
            (Some(b'_'), _) => (at, step) = (next_character(at), step + 1),
            (Some(_), _) if pattern[step + escaped] == text[at] => (at, step) = (at + 1, step + escaped + 1),
            (_, Some((from, resume))) => {
                (at, step) = (next_character(from), resume);
                retry = Some((at, resume));
            }
            (_, None) => return false,
        }
    }
    pattern[step..].iter().all(|&byte| byte == b'%')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_counts_characters_and_honours_escapes() {
        let matches = |text: &str, pattern: &str| like(text.as_bytes(), pattern.as_bytes());
        for (text, pattern) in [("", "%"), ("é", "_"), ("abcabd", "%ab_"), ("a%", "a\\%"), ("a\\", "a\\")] {
            assert!(matches(text, pattern), "{text} LIKE {pattern}");
        }
        for (text, pattern) in [("", "_"), ("é", "__"), ("abc", "%b"), ("ab", "a\\%"), ("a", "a\\%")] {
            assert!(!matches(text, pattern), "{text} NOT LIKE {pattern}");
        }
    }

    #[test]
    fn positions_before_the_first_use_up_the_count() {
        assert_eq!(substring("héllo".as_bytes(), -1, 3), "hé".as_bytes());
        assert_eq!(substring(b"hello", 4, i128::MAX), b"lo");
        assert_eq!(substring(b"hello", 9, 11), b"");
    }
}
