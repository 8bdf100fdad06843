//! The length, substrings and concatenation of strings.

use itertools::Itertools;

use super::Primitive;
use crate::analysis::Proof;
use crate::eval::{Failure, Outcome, Values};
use crate::kernel::{Binary, Build, Expr, Prim};
use crate::lower::context::{BYTES_PER_POLL, Context, View, in_slices};
use crate::lower::expr::Site;
use crate::lower::expr::arithmetic::{Bounded, Guard, bounded, check, exactly};
use crate::lower::expr::strings::{build_checked, copy_bytes, count_characters, string_of};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, position, skip_characters};
use crate::node::{Range, Value};
use crate::program::FailureKind;
use crate::storage::LONGEST_STRING;

/// `[text]`
pub const CHAR_LENGTH: Primitive = Primitive {
    prove: |it| it.count(),
    ..Primitive::new(
        "char_length",
        &["s e"],
        |it| Ok(Value::Exact(character_starts(it.bytes(0)?).count() as i128)),
        |k, it| {
            let (text, valid) = string_of(k, it.operands[0]);
            Val::number(count_characters(k, &text.bytes, &text.len), valid)
        },
    )
};

/// `[string]`
pub const OCTET_LENGTH: Primitive = Primitive {
    prove: |it| it.count(),
    ..Primitive::new(
        "octet_length",
        &["s e"],
        |it| Ok(Value::Exact(it.bytes(0)?.len() as i128)),
        |k, it| {
            let (text, valid) = string_of(k, it.operands[0]);
            Val::number(text.len, valid)
        },
    )
};

/// Where each character of UTF-8 starts.
pub fn character_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    text.iter().positions(|byte| byte & 0xC0 != 0x80)
}

/// `[string...]`
pub const CONCAT: Primitive =
    Primitive { builds_string: true, ..Primitive::new("concat", &["s* s"], eval_concat, concat).never_failing() };

fn eval_concat(it: &Values) -> Outcome {
    let pieces: Vec<_> = (0..it.operands.len()).map(|at| it.bytes(at)).try_collect()?;
    Ok(Value::bytes(pieces.concat()))
}

fn concat(k: &mut Lowerer, it: &Site) -> Val {
    let (mut parts, mut valid, mut total) = (vec![], Expr::bool(true), Expr::zero(Prim::U64));
    for &child in it.operands {
        let (part, part_valid) = string_of(k, child);
        valid = k.bind("all_valid", valid & part_valid);
        let end = k.bind("end", &total + part.len.to(Prim::U64));
        parts.push((std::mem::replace(&mut total, end), part));
    }
    build_checked(k, it.node, &total, valid, |k, to| {
        for (start, part) in &parts {
            copy_bytes(k, &to.offset(start), &part.bytes, &part.len);
        }
    })
}

/// `[text, start]` or `[text, start, count]`, in characters from 1. Positions before 1 use up the count. Fails on a
/// negative count.
pub const SUBSTRING: Primitive = Primitive {
    prove: |it| Proof::SAFE.failing_if(it.operands.len() > 2 && it.range(2).min < 0),
    ..Primitive::new("substring", &["se s", "see s"], eval_substring, substring)
};

fn eval_substring(it: &Values) -> Outcome {
    let start = it.exact(1)?;
    let end = match it.exact(2) {
        Ok(..0) => return Err(Failure::NegativeLength),
        count => count.map_or(i128::MAX, |count| start.saturating_add(count)),
    };
    Ok(Value::bytes(between(it.bytes(0)?, start, end)))
}

/// The characters from position `start` up to `end`, both counted from 1.
fn between(text: &[u8], start: i128, end: i128) -> &[u8] {
    let offset = |position: i128| {
        let skipped = usize::try_from(position.max(1) - 1).unwrap_or(usize::MAX);
        character_starts(text).nth(skipped).unwrap_or(text.len())
    };
    &text[offset(start)..offset(end.max(start))]
}

fn substring(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, text_valid), (start, start_valid)) = (string_of(k, it.operands[0]), bounded(k, it.operands[1]));
    let count = it.operands.get(2).map(|&count| bounded(k, count));
    let valid = count.iter().fold(text_valid & start_valid, |valid, (_, count_valid)| valid & count_valid);
    let guard = Guard { node: it.node, kind: FailureKind::NegativeLength, valid: k.bind("all_valid", valid) };

    let skipped = k.bind("skipped", characters_before(&start));
    let from = skip_up_to(k, &text, &position(0), &skipped, start.range);
    let mut to = text.len.clone();
    if let Some((count, _)) = count {
        if count.range.min < 0 {
            check(k, &guard, count.value.below(0));
        }
        let end = exactly(k, &guard, &start, Binary::Add, &count);
        let kept = k.bind("kept", characters_before(&end).greater(&skipped) - &skipped);
        to = skip_up_to(k, &text, &from, &kept, count.range);
    }
    Val { data: Data::View(View { bytes: text.bytes.offset(&from), len: to - from, ..text }), valid: guard.valid }
}

/// How many characters of the longest string come before a position that counts from 1.
fn characters_before(position: &Bounded) -> Expr {
    let before = position.value.greater(1) - 1;
    let fits = Range::signed(32).covers(position.range);
    if fits { before } else { before.lesser(i128::from(LONGEST_STRING)) }.to(Prim::U32)
}

/// As [`skip_characters`], in slices if the count may be large.
fn skip_up_to(k: &mut Context, text: &View, from: &Expr, count: &Expr, range: Range) -> Expr {
    if range.max <= BYTES_PER_POLL {
        return skip_characters(k, &text.bytes, &text.len, from, count);
    }
    let at = k.variable("after_skipped", from.clone());
    in_slices(k, &count.lesser(&text.len), |k, start, end| {
        let next = skip_characters(k, &text.bytes, &text.len, &at, &(end - start));
        k.set(&at, next);
    });
    at.get()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_before_the_first_use_up_the_count() {
        assert_eq!(between("héllo".as_bytes(), -1, 3), "hé".as_bytes());
        assert_eq!(between(b"hello", 4, i128::MAX), b"lo");
        assert_eq!(between(b"hello", 9, 11), b"");
    }
}
