//! Splitting, trimming and rebuilding text.

use super::arithmetic::bounded;
use super::search::{NOT_FOUND, skip_past};
use super::strings::{build_checked, copy_bytes, count_characters, string_of};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, View, build_string, for_each_byte, is_cancelled};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, begins_character, character_len, position};
use crate::node::NodeId;
use crate::program::FailureKind;

/// Gives `visit` the start and the length of each part between separators, and whether it is the last.
fn for_each_part(k: &mut Context, text: &View, separator: &View, visit: impl FnOnce(&mut Context, Expr, Expr, Expr)) {
    let from = k.variable("from", position(0));
    k.repeat(|k| {
        let start = k.bind("start", from.get());
        let after = skip_past(k, &text.bytes, &start, &text.len, separator);
        let (is_last, cancelled) = (k.bind("is_last", after.equals(NOT_FOUND)), is_cancelled(k));
        k.leave_if(cancelled);
        let len = k.bind("part_len", is_last.select(&text.len, &after - &separator.len) - &start);
        visit(k, start, len, is_last.clone());
        k.leave_if(is_last);
        k.set(&from, after);
    });
}

fn count_parts(k: &mut Context, text: &View, separator: &View) -> Expr {
    let parts = k.variable("parts", Expr::zero(Prim::I64));
    for_each_part(k, text, separator, |k, _, _, _| k.set(&parts, parts.get() + 1));
    k.bind("all_parts", parts.get())
}

pub fn find_position(k: &mut Lowerer, text: NodeId, part: NodeId) -> Val {
    let ((text, text_valid), (part, part_valid)) = (string_of(k, text), string_of(k, part));
    let after = skip_past(k, &text.bytes, &position(0), &text.len, &part);
    let is_found = k.bind("is_found", after.not_equals(NOT_FOUND));
    let start = k.bind("start", is_found.select(&(after - &part.len), 0));
    let before = count_characters(k, &text.bytes, &start);
    Val::number(before + (is_found | part.len.equals(0)).to(Prim::U32), text_valid & part_valid)
}

pub fn trim(k: &mut Lowerer, text: NodeId, set: NodeId, at_start: bool, at_end: bool) -> Val {
    let ((text, text_valid), (set, set_valid)) = (string_of(k, text), string_of(k, set));
    let (start, end) = (k.variable("kept_start", position(0)), k.variable("kept_end", text.len.clone()));
    // Leaves the loop unless the character at this byte is to go, and gives its length.
    let drop_or_leave = |k: &mut Lowerer, at: &Expr| {
        let len = k.bind("character_len", character_len(&text.bytes.at(at)));
        let character = View { bytes: text.bytes.offset(at), len: len.clone(), ..text.clone() };
        let after = skip_past(k, &set.bytes, &position(0), &set.len, &character);
        k.leave_if(after.equals(NOT_FOUND));
        len
    };
    if at_start {
        k.repeat(|k| {
            k.leave_if(start.at_least(&end));
            let len = drop_or_leave(k, &start);
            k.set(&start, start.get() + len);
        });
    }
    if at_end {
        let at = k.variable("last", end.get());
        k.repeat(|k| {
            k.leave_if(at.at_most(&start));
            k.set(&at, at.get() - 1);
            k.when(begins_character(&text.bytes.at(&at)), |k| {
                drop_or_leave(k, &at);
                k.set(&end, &at);
            });
        });
    }
    let kept = View { bytes: text.bytes.offset(&start), len: end.get() - &start, ..text };
    Val { data: Data::View(kept), valid: text_valid & set_valid }
}

pub fn split_part(k: &mut Lowerer, node: NodeId) -> Val {
    let children = &k.known.dag[node].children;
    let ((text, text_valid), (separator, separator_valid)) = (string_of(k, children[0]), string_of(k, children[1]));
    let (number, number_valid) = bounded(k, children[2]);
    let valid = k.bind("all_valid", text_valid & separator_valid & number_valid);
    if number.range.contains(0) {
        k.fail_if(&valid & number.value.equals(0), FailureKind::PartZero, node);
    }
    let left = k.variable("parts_left", number.value.to(Prim::I64));
    if number.range.min < 0 {
        k.when(left.below(0), |k| {
            let parts = count_parts(k, &text, &separator);
            k.set(&left, (left.get() + parts + 1).greater(0));
        });
    }
    let (start, len) = (k.variable("chosen_start", position(0)), k.variable("chosen_len", position(0)));
    for_each_part(k, &text, &separator, |k, part_start, part_len, _| {
        k.when(left.equals(1), |k| {
            k.set(&start, part_start);
            k.set(&len, part_len);
        });
        k.leave_if(left.at_most(1));
        k.set(&left, left.get() - 1);
    });
    Val { data: Data::View(View { bytes: text.bytes.offset(&start), len: len.get(), ..text }), valid }
}

pub fn replace(k: &mut Lowerer, node: NodeId) -> Val {
    let children = &k.known.dag[node].children;
    let [(text, a), (old, b), (new, c)] = [0, 1, 2].map(|at| string_of(k, children[at]));
    let (valid, replaced) = (k.bind("all_valid", a & b & c), count_parts(k, &text, &old) - 1);
    let [whole, old_len, new_len] = [&text, &old, &new].map(|view| view.len.to(Prim::I64));
    let len = k.bind("new_len", (whole + replaced * (new_len - old_len)).to(Prim::U64));
    build_checked(k, node, &len, valid, |k, to| {
        let written = k.variable("written", position(0));
        for_each_part(k, &text, &old, |k, start, len, is_last| {
            copy_bytes(k, &to.offset(&written), &text.bytes.offset(start), &len);
            k.when(!is_last, |k| copy_bytes(k, &to.offset(written.get() + &len), &new.bytes, &new.len));
            k.set(&written, written.get() + len + &new.len);
        });
    })
}

pub fn repeat_text(k: &mut Lowerer, node: NodeId) -> Val {
    let children = &k.known.dag[node].children;
    let ((text, text_valid), (times, times_valid)) = (string_of(k, children[0]), bounded(k, children[1]));
    // A failed row's count may lie far past its range, and a call for more room outranks the failure.
    let most = k.number("most_times", Prim::I64, times.range.max.clamp(0, i128::from(u32::MAX)));
    let times = times.value.to(Prim::I64).greater(0).lesser(most).to(Prim::U64);
    let (len, valid) =
        (k.bind("new_len", times * text.len.to(Prim::U64)), k.bind("all_valid", text_valid & times_valid));
    build_checked(k, node, &len, valid, |k, to| {
        for_each_byte(k, &len.to(Prim::U32), |k, at| k.store(to, &at, text.bytes.at(&at % &text.len)));
    })
}

pub fn reverse(k: &mut Lowerer, text: NodeId) -> Val {
    let (text, valid) = string_of(k, text);
    let reversed = build_string(k, &text.len, |k, to| {
        for_each_byte(k, &text.len, |k, start| {
            let first = k.bind("first", text.bytes.at(&start));
            k.when(begins_character(&first), |k| {
                let len = k.bind("character_len", character_len(&first).lesser(&text.len - &start));
                let place = k.bind("place", &text.len - &start - &len);
                k.stride("byte", position(0), len, 1, |k, byte| {
                    k.store(to, &place + &byte, text.bytes.at(&start + &byte));
                });
            });
        });
    });
    Val { data: Data::View(reversed), valid }
}
