//! The length, substrings and concatenation of strings.

use super::arithmetic::{Bounded, Guard, bounded, check, exactly};
use super::evaluate;
use crate::kernel::{Binary, Build, Expr, Prim};
use crate::lower::context::{BYTES_PER_POLL, Context, View, build_string, for_each_byte, in_slices};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, begins_character, position, skip_characters, view_of};
use crate::node::{Function, NodeId, Range};
use crate::program::FailureKind;
use crate::storage::LONGEST_STRING;

/// A string expression's bytes, and whether it is valid.
pub fn string_of(k: &mut Lowerer, node: NodeId) -> (View, Expr) {
    let value = evaluate(k, node);
    (view_of(k, &value), value.valid)
}

pub fn copy_bytes(k: &mut Context, to: &Expr, from: &Expr, len: &Expr) {
    let (to, from) = (k.bind("to", to.clone()), k.bind("from", from.clone()));
    for_each_byte(k, len, |k, at| k.store(&to, &at, from.at(&at)));
}

pub fn count_characters(k: &mut Context, bytes: &Expr, len: &Expr) -> Expr {
    let count = k.variable("characters", position(0));
    for_each_byte(k, len, |k, at| k.set(&count, count.get() + begins_character(&bytes.at(at)).to(Prim::U32)));
    count.get()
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

pub fn concat(k: &mut Lowerer, node: NodeId) -> Val {
    let (mut parts, mut valid, mut total) = (vec![], Expr::bool(true), Expr::zero(Prim::U64));
    for &child in &k.known.dag[node].children {
        let (part, part_valid) = string_of(k, child);
        valid = k.bind("all_valid", valid & part_valid);
        let end = k.bind("end", &total + part.len.to(Prim::U64));
        parts.push((std::mem::replace(&mut total, end), part));
    }
    build_checked(k, node, &total, valid, |k, to| {
        for (start, part) in &parts {
            copy_bytes(k, &to.offset(start), &part.bytes, &part.len);
        }
    })
}

/// As [`build_string`], for a `U64` length that may be too great. `fill` does not run for a NULL.
pub fn build_checked(
    k: &mut Context,
    node: NodeId,
    len: &Expr,
    valid: Expr,
    fill: impl FnOnce(&mut Context, &Expr),
) -> Val {
    let too_long = k.bind("too_long", len.above(i128::from(LONGEST_STRING)));
    k.fail_if(&valid & &too_long, FailureKind::StringTooLong, node);
    let len = k.bind("len", (&valid & !too_long).select(&len.to(Prim::U32), 0));
    Val { data: Data::View(build_string(k, &len, fill)), valid }
}

pub fn length(k: &mut Lowerer, operand: NodeId, function: Function) -> Val {
    let (text, valid) = string_of(k, operand);
    if function == Function::OctetLength {
        return Val::number(text.len, valid);
    }
    Val::number(count_characters(k, &text.bytes, &text.len), valid)
}

pub fn substring(k: &mut Lowerer, node: NodeId) -> Val {
    let children = &k.known.dag[node].children;
    let ((text, text_valid), (start, start_valid)) = (string_of(k, children[0]), bounded(k, children[1]));
    let count = children.get(2).map(|&count| bounded(k, count));
    let valid = count.iter().fold(text_valid & start_valid, |valid, (_, count_valid)| valid & count_valid);
    let guard = Guard { node, kind: FailureKind::NegativeLength, valid: k.bind("all_valid", valid) };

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
