//! Splitting, trimming and rebuilding text.

use super::signature::Takes::{Text, Whole};
use super::text::{TEXT, edit};
use super::{Entry, Primitive, formula, primitive};
use crate::analysis::Proof;
use crate::eval::{Failure, Outcome, Values};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, View, build_string, for_each_byte, is_cancelled};
use crate::lower::expr::Site;
use crate::lower::expr::arithmetic::bounded;
use crate::lower::expr::search::{NOT_FOUND, skip_past};
use crate::lower::expr::strings::{build_checked, copy_bytes, count_characters, string_of};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, begins_character, character_len, position};
use crate::node::{Function, Type, Value};
use crate::program::FailureKind;
use crate::storage::LONGEST_STRING;

pub const ENTRIES: &[Entry] = &[
    formula("replace", &[TEXT, Text.named("old"), Text.named("new")], "Every occurrence, from the left.", |args| {
        edit(Function::Replace, args)
    }),
    formula("repeat", &[TEXT, Whole.named("times")], "Empty unless `times` is positive.", |args| {
        edit(Function::Repeat, args)
    }),
    primitive("reverse", &[TEXT], "By characters.", &REVERSE, |_| Type::Text),
    formula(
        "split_part",
        &[TEXT, Text.named("separator"), Whole.named("number")],
        "Parts count from 1, or back from -1.",
        |args| edit(Function::SplitPart, args),
    ),
];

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

/// `[text, part]`: the number of the character at which the part first occurs, from 1, or else 0.
pub const POSITION: Primitive =
    Primitive { prove: |it| it.count(), ..Primitive::new("position", &["ss e"], eval_position, find_position) };

fn eval_position(it: &Values) -> Outcome {
    let text = it.text(0)?;
    Ok(Value::Exact(text.find(it.text(1)?).map_or(0, |at| text[..at].chars().count() as i128 + 1)))
}

fn find_position(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, text_valid), (part, part_valid)) = (string_of(k, it.operands[0]), string_of(k, it.operands[1]));
    let after = skip_past(k, &text.bytes, &position(0), &text.len, &part);
    let is_found = k.bind("is_found", after.not_equals(NOT_FOUND));
    let start = k.bind("start", is_found.select(&(after - &part.len), 0));
    let before = count_characters(k, &text.bytes, &start);
    Val::number(before + (is_found | part.len.equals(0)).to(Prim::U32), text_valid & part_valid)
}

/// `[text, characters]`: without any of those characters at its start, its end or both, as the setting says.
pub const TRIM: Primitive<(bool, bool)> = Primitive {
    label: Some(|ends| match ends {
        (true, false) => "ltrim".into(),
        (false, true) => "rtrim".into(),
        _ => "trim".into(),
    }),
    ..Primitive::new("trim", &["ss s"], eval_trim, trim).never_failing()
};

fn eval_trim(it: &Values<(bool, bool)>) -> Outcome {
    it.unless_quadratic()?;
    let ((at_start, at_end), set) = (it.setting, it.text(1)?);
    let text = it.text(0)?.trim_start_matches(|character| at_start && set.contains(character));
    Ok(Value::bytes(text.trim_end_matches(|character| at_end && set.contains(character))))
}

fn trim(k: &mut Lowerer, it: &Site<(bool, bool)>) -> Val {
    let ((text, text_valid), (set, set_valid)) = (string_of(k, it.operands[0]), string_of(k, it.operands[1]));
    let (start, end) = (k.variable("kept_start", position(0)), k.variable("kept_end", text.len.clone()));
    // Leaves the loop unless the character at this byte is to go, and gives its length.
    let drop_or_leave = |k: &mut Lowerer, at: &Expr| {
        let len = k.bind("character_len", character_len(&text.bytes.at(at)));
        let character = View { bytes: text.bytes.offset(at), len: len.clone(), ..text.clone() };
        let after = skip_past(k, &set.bytes, &position(0), &set.len, &character);
        k.leave_if(after.equals(NOT_FOUND));
        len
    };
    let (at_start, at_end) = it.setting;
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

/// `[text, separator, number]`, from 1, or from the end if it is negative. Empty if there is no such part. An empty
/// separator is found nowhere. Fails on 0.
pub const SPLIT_PART: Primitive = Primitive {
    prove: |it| Proof::SAFE.failing_if(it.range(2).contains(0)),
    ..Primitive::new("split_part", &["sse s"], eval_split_part, split_part)
};

fn eval_split_part(it: &Values) -> Outcome {
    let (text, separator) = (it.text(0)?, it.text(1)?);
    let parts: Vec<&str> = if separator.is_empty() { vec![text] } else { text.split(separator).collect() };
    let index = match it.exact(2)? {
        0 => return Err(Failure::OutsideDomain),
        number @ 1.. => number - 1,
        number => parts.len() as i128 + number,
    };
    Ok(Value::bytes(usize::try_from(index).ok().and_then(|index| parts.get(index)).unwrap_or(&"")))
}

fn split_part(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, text_valid), (separator, separator_valid)) =
        (string_of(k, it.operands[0]), string_of(k, it.operands[1]));
    let (number, number_valid) = bounded(k, it.operands[2]);
    let valid = k.bind("all_valid", text_valid & separator_valid & number_valid);
    if number.range.contains(0) {
        k.fail_if(&valid & number.value.equals(0), FailureKind::PartZero, it.node);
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

/// `[text, old, new]`, from the left. An empty `old` is found nowhere.
pub const REPLACE: Primitive =
    Primitive { builds_string: true, ..Primitive::new("replace", &["sss s"], eval_replace, replace).never_failing() };

fn eval_replace(it: &Values) -> Outcome {
    it.unless_quadratic()?;
    let (text, old) = (it.text(0)?, it.text(1)?);
    Ok(Value::bytes(if old.is_empty() { text.into() } else { text.replace(old, it.text(2)?) }))
}

fn replace(k: &mut Lowerer, it: &Site) -> Val {
    let [(text, a), (old, b), (new, c)] = [0, 1, 2].map(|at| string_of(k, it.operands[at]));
    let (valid, replaced) = (k.bind("all_valid", a & b & c), count_parts(k, &text, &old) - 1);
    let [whole, old_len, new_len] = [&text, &old, &new].map(|view| view.len.to(Prim::I64));
    let len = k.bind("new_len", (whole + replaced * (new_len - old_len)).to(Prim::U64));
    build_checked(k, it.node, &len, valid, |k, to| {
        let written = k.variable("written", position(0));
        for_each_part(k, &text, &old, |k, start, len, is_last| {
            copy_bytes(k, &to.offset(&written), &text.bytes.offset(start), &len);
            k.when(!is_last, |k| copy_bytes(k, &to.offset(written.get() + &len), &new.bytes, &new.len));
            k.set(&written, written.get() + len + &new.len);
        });
    })
}

/// `[text, times]`. Empty unless `times` is positive. Fails if the result would have 2 GiB or more.
pub const REPEAT: Primitive =
    Primitive { builds_string: true, ..Primitive::new("repeat", &["se s"], eval_repeat, repeat_text) };

fn eval_repeat(it: &Values) -> Outcome {
    let (text, times) = (it.text(0)?, it.exact(1)?.max(0));
    if times.saturating_mul(text.len() as i128) > LONGEST_STRING.into() {
        return Err(Failure::Overflow);
    }
    Ok(Value::bytes(text.repeat(if text.is_empty() { 0 } else { times as usize })))
}

fn repeat_text(k: &mut Lowerer, it: &Site) -> Val {
    let ((text, text_valid), (times, times_valid)) = (string_of(k, it.operands[0]), bounded(k, it.operands[1]));
    // A failed row's count may lie far past its range, and a call for more room outranks the failure.
    let most = k.number("most_times", Prim::I64, times.range.max.clamp(0, i128::from(u32::MAX)));
    let times = times.value.to(Prim::I64).greater(0).lesser(most).to(Prim::U64);
    let (len, valid) =
        (k.bind("new_len", times * text.len.to(Prim::U64)), k.bind("all_valid", text_valid & times_valid));
    build_checked(k, it.node, &len, valid, |k, to| {
        for_each_byte(k, &len.to(Prim::U32), |k, at| k.store(to, &at, text.bytes.at(&at % &text.len)));
    })
}

/// `[text]`, by characters.
const REVERSE: Primitive =
    Primitive { builds_string: true, ..Primitive::new("reverse", &["s s"], eval_reverse, reverse).never_failing() };

fn eval_reverse(it: &Values) -> Outcome {
    Ok(Value::bytes(it.text(0)?.chars().rev().collect::<String>()))
}

fn reverse(k: &mut Lowerer, it: &Site) -> Val {
    let (text, valid) = string_of(k, it.operands[0]);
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
