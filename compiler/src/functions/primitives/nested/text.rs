//! Splitting text into a list, and joining a list into text.

use itertools::Itertools;

use super::list_of;
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, View, count_bytes};
use crate::lower::expr::evaluate;
use crate::lower::expr::search::{NOT_FOUND, skip_past};
use crate::lower::expr::strings::{build_checked, copy_bytes, string_of};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::nested::{build_list, part_format};
use crate::lower::value::{Data, Holder, Val, character_len, position, view_of};
use crate::node::{NestedFunction, NodeId, Op, Type, Value};
use crate::pipeline::Format;

pub fn eval_split(it: &Values) -> Outcome {
    let (text, separator) = (it.text(0)?, it.text(1)?);
    let parts = match separator.is_empty() {
        true => text.chars().map(|character| Value::bytes(character.to_string())).collect_vec(),
        false => text.split(separator).map(Value::bytes).collect(),
    };
    Ok(Value::of_parts(it.ty, &parts))
}

pub fn eval_join(it: &Values) -> Outcome {
    it.unless_quadratic()?;
    let items = it.operands[0].parts(it.first);
    let texts = items.iter().filter_map(|item| if let Value::Bytes(text) = item { Some(&text[..]) } else { None });
    Ok(Value::bytes(texts.collect_vec().join(it.bytes(1)?)))
}

fn for_each_part(k: &mut Context, text: &View, separator: &View, visit: impl FnOnce(&mut Context, View)) {
    let from = k.variable("from", position(0));
    k.repeat(|k| {
        let start = k.bind("start", from.get());
        let after = skip_past(k, &text.bytes, &start, &text.len, separator);
        let after = k.variable("part_after", after);
        k.when(separator.len.equals(0) & start.below(&text.len), |k| {
            let next = k.bind("next", &start + character_len(&text.bytes.at(&start)));
            k.when(next.below(&text.len), |k| k.set(&after, next));
        });
        let (is_last, cancelled) = (k.bind("is_last", after.equals(NOT_FOUND)), count_bytes(k, &position(1)));
        k.leave_if(cancelled | (&text.len | &separator.len).equals(0));
        let len = k.bind("part_len", is_last.select(&text.len, after.get() - &separator.len) - &start);
        visit(k, View { bytes: text.bytes.offset(start), len, transient: text.transient });
        k.leave_if(is_last);
        k.set(&from, &after);
    });
}

pub fn split(k: &mut Lowerer, node: NodeId) -> Val {
    let operands = &k.known.dag[node].children;
    let [(text, a), (separator, b)] = [0, 1].map(|at| string_of(k, operands[at]));
    let count = k.variable("parts", Expr::zero(Prim::U64));
    for_each_part(k, &text, &separator, |k, _| k.set(&count, count.get() + 1));
    let parts = build_list(&mut k.context, node, part_format(Type::Text), &count, |k, push| {
        for_each_part(k, &text, &separator, |k, part| {
            push(k, &Val { data: Data::View(part), valid: Expr::bool(true) })
        });
    });
    Val { data: Data::View(parts), valid: a & b }
}

/// The item at a literal position of a list that a split would make, found without making it. Nothing for any other item.
pub fn item_of_split(k: &mut Lowerer, list: NodeId, at: NodeId) -> Option<Val> {
    let dag = k.known.dag;
    let is_split = dag[list].op.nested_function() == Some(NestedFunction::Split);
    if !is_split || k.row.computed.contains_key(&list) || !matches!(dag[at].op, Op::Literal(..)) {
        return None;
    }
    let [(text, a), (separator, b)] = [0, 1].map(|operand| string_of(k, dag[list].children[operand]));
    let at = evaluate(k, at);
    let left =
        k.variable("parts_left", at.scalar().to(Prim::I128).lesser(i128::from(u32::MAX)).greater(-1).to(Prim::I64));
    let mut found = Holder::new(k, "part", Format { nullable: true, ..part_format(Type::Text) });
    found.fill(k, &Val { data: Data::View(View { len: position(0), ..text.clone() }), valid: Expr::bool(false) });
    for_each_part(k, &text, &separator, |k, part| {
        k.when(left.equals(0), |k| found.fill(k, &Val { data: Data::View(part), valid: a & b & at.valid }));
        k.leave_if(left.at_most(0));
        k.set(&left, left.get() - 1);
    });
    Some(found.value())
}

pub fn join(k: &mut Lowerer, node: NodeId) -> Val {
    let operands = &k.known.dag[node].children;
    let ((list, list_valid), (separator, separator_valid)) = (list_of(k, operands[0]), string_of(k, operands[1]));
    let for_each_text = |k: &mut Context, visit: &dyn Fn(&mut Context, &View)| {
        let is_later = k.variable("is_later", Expr::bool(false));
        list.for_each(k, |k, item| {
            k.when(item.valid.clone(), |k| {
                k.when(is_later.get(), |k| visit(k, &separator));
                let text = view_of(k, &item);
                visit(k, &text);
                k.set(&is_later, 1);
            });
        });
    };
    let len = k.variable("joined_len", Expr::zero(Prim::U64));
    for_each_text(k, &|k, text| k.set(&len, len.get() + text.len.to(Prim::U64)));
    let valid = k.bind("all_valid", list_valid & separator_valid);
    build_checked(k, node, &len, valid, |k, to| {
        let written = k.variable("written", position(0));
        for_each_text(k, &|k, text| {
            copy_bytes(k, &to.offset(&written), &text.bytes, &text.len);
            k.set(&written, written.get() + &text.len);
        });
    })
}
