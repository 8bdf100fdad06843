//! Comparisons, and the expressions that choose among values.

use itertools::Itertools;

use super::cast::coerce;
use super::coerce::{comparable, unify, widened};
use super::interval::{Term, comparable_terms};
use super::operand::as_condition;
use super::zone::zone_of;
use super::{Builder, Typed};
use crate::Result;
use crate::node::{Comparison, Function, NodeId, Op, Type, Value, ZonedParameter};

pub fn compare(cx: &mut Builder, comparison: Comparison, a: Typed, b: Typed) -> Result<NodeId> {
    let operands = comparable(cx, vec![a, b])?;
    Ok(cx.dag.add(Op::Compare(comparison), operands))
}

/// A comparison whose operands may be intervals.
pub fn compare_terms(cx: &mut Builder, comparison: Comparison, a: Term, b: Term) -> Result<NodeId> {
    let operands = comparable_terms(cx, vec![a, b])?;
    compare(cx, comparison, operands[0].clone(), operands[1].clone())
}

pub fn is_null(cx: &mut Builder, term: Term) -> Result<NodeId> {
    let operand = comparable_terms(cx, vec![term])?[0].node;
    Ok(cx.dag.is_null(operand))
}

pub fn between(cx: &mut Builder, value: Term, low: Term, high: Term) -> Result<NodeId> {
    let operands = comparable_terms(cx, vec![value, low, high])?;
    let above = compare(cx, Comparison::GreaterOrEqual, operands[0].clone(), operands[1].clone())?;
    let below = compare(cx, Comparison::LessOrEqual, operands[0].clone(), operands[2].clone())?;
    Ok(cx.dag.and([above, below]))
}

pub fn in_list(cx: &mut Builder, value: Typed, items: Vec<Typed>) -> Result<NodeId> {
    let operands = comparable(cx, [value].into_iter().chain(items).collect())?;
    Ok(if operands.len() == 1 { cx.dag.literal(false) } else { cx.dag.add(Op::InList, operands) })
}

/// `value = ANY($list)`. The list takes the type of its items from the value, as another parameter would take its own.
pub fn equals_any(cx: &mut Builder, value: Typed, list: &Typed) -> Result<Typed> {
    let Op::Parameter(name, _) = cx.dag[list.node].op.clone() else {
        return cx.invalid("the list must be a parameter");
    };
    if !list.arrow.is_null() {
        return cx.invalid(format!("${name} is used both as a list and as one value"));
    }
    if value.arrow.is_null() {
        return cx.invalid(format!("cannot tell the type of the items of ${name}: cast what is compared with them"));
    }
    let zoned = zone_of(cx, &value)?.and(value.zone().name());
    let own = zoned.map_or(name.to_string(), |zone| ZonedParameter { name: &name, is_date: false, zone }.to_string());
    let (wide, own) = (widened(&value.arrow), own + Value::LIST_SUFFIX);
    let known = cx.parameters.entry(own.clone()).or_insert_with(|| wide.clone());
    let [known, ty] = [known, &wide].map(|arrow| Type::from_arrow(arrow).unwrap_or(Type::Bool));
    if known != ty {
        return cx.invalid(format!("${name} is compared with both {known} and {ty}"));
    }
    let value = if value.arrow.is_integer() { value } else { coerce(cx, value, &wide)? };
    let list = cx.dag.add(Op::Parameter(own.into(), Type::Binary), []);
    // Not even NULL equals any item of an empty list.
    Ok(cx.formula([value.node, list], |[value, list]| {
        list.call(Function::OctetLength, Type::Int32, []).gt(0) & value.call(Function::Among(ty), Type::Bool, [list])
    }))
}

/// The result of the first arm whose condition is true, or else `otherwise`, or else NULL.
pub fn case(cx: &mut Builder, arms: Vec<(NodeId, Typed)>, otherwise: Option<Typed>) -> Result<Typed> {
    let (conditions, mut results): (Vec<_>, Vec<_>) = arms.into_iter().unzip();
    results.push(otherwise.unwrap_or_else(|| cx.null()));
    let (results, arrow) = unify(cx, results)?;
    let node =
        if let [only] = results[..] { only } else { cx.dag.add(Op::Case, conditions.into_iter().interleave(results)) };
    Ok(Typed { node, arrow })
}

/// A [`case`] whose arms start with values that are compared with the operand, or without one with conditions.
pub fn switch(
    cx: &mut Builder,
    operand: Option<Typed>,
    arms: Vec<(Typed, Typed)>,
    otherwise: Option<Typed>,
) -> Result<Typed> {
    let mut test = |when| match operand.clone() {
        Some(operand) => compare(cx, Comparison::Equal, operand, when),
        None => as_condition(cx, when),
    };
    let arms = arms.into_iter().map(|(when, then)| test(when).map(|test| (test, then))).try_collect()?;
    case(cx, arms, otherwise)
}

/// The first of one or more values that is not NULL.
pub fn coalesce(cx: &mut Builder, values: Vec<Typed>) -> Result<Typed> {
    let (nodes, arrow) = unify(cx, values)?;
    Ok(Typed { node: if let [only] = nodes[..] { only } else { cx.dag.add(Op::Coalesce, nodes) }, arrow })
}
