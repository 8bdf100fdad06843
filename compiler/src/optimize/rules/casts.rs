//! Removes the casts that coercion adds. Exact values of different types compare and combine as their underlying
//! integers, so a cast that only widens is needless, and one that rescales can move to a literal.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::eval::{operate, order};
use crate::node::{Aggregation, Comparison, Function, Op, Scalar, Type, Value};

pub(super) const RULES: &[Rule] = &[
    rewrite("cast-to-own-type", cast_to_own_type),
    rewrite("cast-of-cast", cast_of_cast),
    rewrite("drop-widening-cast", drop_widening_cast),
    rewrite("compare-in-own-scale", compare_in_own_scale),
    rewrite("compare-without-float", compare_without_float),
    rewrite("in-list-in-own-scale", in_list_in_own_scale),
];

/// For a cast that multiplies an exact value's underlying integer: that value, its type and the factor.
fn scaled(g: &Graph, cast: Id) -> Option<(Id, Type, i128)> {
    let &Op::Cast(to) = g.op(cast) else { return None };
    let value = g.node(cast).children[0];
    let from = g.expression(value).value.ty;
    let factor = match (from.per_day(), to.per_day()) {
        _ if !from.is_exact() || !to.is_exact() || from == Type::Bool || to == Type::Bool => return None,
        (Some(from), Some(to)) => (to / from).into(),
        (None, None) => 10_i128.pow(to.scale().checked_sub(from.scale())?.into()),
        _ => return None,
    };
    // A cast to a narrower type is a check that the user asked for.
    let narrows = factor == 1
        && g.may_fail(cast)
        && !to.range().zip(g.expression(value).value.range).is_some_and(|(to, from)| to.covers(from));
    (factor > 0 && !narrows).then_some((value, from, factor))
}

/// A literal in the scale of `ty`, which it need not fit.
fn in_scale_of(g: &mut Graph, ty: Type, value: i128) -> Id {
    let fits = ty.range().is_some_and(|range| range.contains(value));
    g.literal(Scalar::exact(if fits { ty } else { Type::Decimal { precision: 38, scale: ty.scale() } }, value))
}

/// CAST(x AS its type) = x
fn cast_to_own_type(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Cast(ty), &[value]) = at.parts() else { return None };
    (g.expression(value).value.ty == *ty).then_some(value)
}

/// CAST(CAST(x AS a) AS b) = CAST(x AS b), if the first loses nothing and b is exact.
fn cast_of_cast(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Cast(ty), &[inner]) = at.parts() else { return None };
    let (value, ..) = scaled(g, inner).filter(|_| ty.is_exact())?;
    Some(g.add(Op::Cast(*ty), [value]))
}

/// f(CAST(x AS wider)) = f(x), for an f that works on underlying integers.
fn drop_widening_cast(g: &mut Graph, at: Match) -> Option<Id> {
    let takes_any_type = matches!(
        at.op,
        Op::Compare(_) | Op::InList | Op::Arithmetic(..) | Op::Aggregation { function: Aggregation::Sum, .. }
    );
    let bare = |&operand: &Id| scaled(g, operand).filter(|(.., factor)| *factor == 1).map_or(operand, |(x, ..)| x);
    let operands = takes_any_type.then(|| at.children.iter().map(bare).collect_vec())?;
    (operands != at.children).then(|| g.add(at.op.clone(), operands))
}

/// (x * 100 < 250) = (x < 3), and (x * 100 < y * 100) = (x < y), where casts do the multiplying.
fn compare_in_own_scale(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Compare(comparison), &[a, b]) = at.parts() else { return None };
    let (value, ty, factor) = scaled(g, a)?;
    if let Some((other, ..)) = scaled(g, b).filter(|(.., other)| *other == factor) {
        return Some(g.add(at.op.clone(), [value, other]));
    }
    let bound = g.constant(b)?.as_exact()?;
    let (floor, whole) = (bound.div_euclid(factor), bound % factor == 0);
    let bound = match comparison {
        _ if whole => floor,
        Comparison::Less | Comparison::GreaterOrEqual => floor + 1,
        Comparison::LessOrEqual | Comparison::Greater => floor,
        Comparison::Equal | Comparison::NotEqual | Comparison::Same => return None,
    };
    let bound = in_scale_of(g, ty, bound);
    Some(g.add(at.op.clone(), [value, bound]))
}

/// (CAST(x AS DOUBLE) >= 0.05) = (x >= 5), for an x in hundredths. The cast keeps the order, so a search finds the bound.
fn compare_without_float(g: &mut Graph, at: Match) -> Option<Id> {
    let (&Op::Compare(comparison), &[cast, bound]) = at.parts() else { return None };
    let (to_float @ (Op::Cast(_) | Op::Call(Function::NearestDouble, _)), bound @ Value::Float(_)) =
        (g.op(cast), g.constant(bound)?)
    else {
        return None;
    };
    let value = g.node(cast).children[0];
    let ty = g.expression(value).value.ty;
    let (passes_at_bound, comparison) = match comparison {
        Comparison::Less | Comparison::GreaterOrEqual => (true, comparison),
        Comparison::LessOrEqual => (false, Comparison::Less),
        Comparison::Greater => (false, Comparison::GreaterOrEqual),
        _ => return None,
    };
    let range = ty.range().filter(|_| ty != Type::Bool)?;
    let (mut low, mut high) = (range.min, range.max + 1);
    while low < high {
        let middle = (low >> 1) + (high >> 1) + (low & high & 1);
        let order = order(&operate(to_float, ty, 1, &mut |_| Ok(Value::Exact(middle))).ok()?, bound);
        if order.is_gt() || order.is_eq() && passes_at_bound { high = middle } else { low = middle + 1 }
    }
    let first = range.contains(low).then(|| g.literal(Scalar::exact(ty, low)))?;
    Some(g.add(Op::Compare(comparison), [value, first]))
}

/// (x * 100 IN (100, 300)) = (x IN (1, 3)), where a cast does the multiplying.
fn in_list_in_own_scale(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::InList, [cast, items @ ..]) = at.parts() else { return None };
    let (value, ty, factor) = scaled(g, *cast)?;
    let unscaled = |&item: &Id| Some(g.constant(item)?.as_exact().filter(|item| item % factor == 0)? / factor);
    let items: Vec<_> = items.iter().map(unscaled).collect::<Option<_>>()?;
    let items = items.into_iter().map(|item| in_scale_of(g, ty, item)).collect_vec();
    Some(g.add(Op::InList, [value].into_iter().chain(items)))
}
