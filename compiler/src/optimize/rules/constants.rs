//! Folds what literals or proved facts decide.
//!
//! No comparison is folded by how a literal lies against a column's range: other constants should give a plan of the
//! same shape, so that its kernels are reused.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::eval::operate;
use crate::node::{Comparison, Op, Scalar};

pub(super) const RULES: &[Rule] = &[
    rewrite("fold-constant", fold_constant),
    rewrite("null-operand", null_operand),
    rewrite("never-null", never_null),
    rewrite("equals-self", equals_self),
    rewrite("same-to-equal", same_to_equal),
    rewrite("constant-to-right", constant_to_right),
    rewrite("decided-case", decided_case),
    rewrite("decided-coalesce", decided_coalesce),
];

/// f(literal...) = its value. One that fails stays, since it may never be evaluated.
fn fold_constant(g: &mut Graph, at: Match) -> Option<Id> {
    let first = *at.children.first()?;
    let values: Vec<_> = at.children.iter().map(|&child| g.constant(child)).collect::<Option<_>>()?;
    let value = operate(at.op, g.expression(first).value.ty, values.len(), &mut |at| Ok(values[at].clone())).ok()?;
    Some(g.literal(Scalar { ty: g.expression(at.id).value.ty, value }))
}

/// f(..., NULL, ...) = NULL, for an f that passes NULL on.
fn null_operand(g: &mut Graph, at: Match) -> Option<Id> {
    (at.op.is_strict() && at.children.iter().any(|&child| g.is_null(child)))
        .then(|| g.literal(Scalar::null(g.expression(at.id).value.ty)))
}

/// x IS NULL = false, if x is never NULL.
fn never_null(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::IsNull, &[value]) = at.parts() else { return None };
    (!g.expression(value).value.nullable).then(|| g.literal(false))
}

/// (x = x) = true, if x is never NULL. NaN equals itself here.
fn equals_self(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Compare(comparison @ (Comparison::Equal | Comparison::Same)), &[a, b]) = at.parts() else { return None };
    (a == b && (*comparison == Comparison::Same || !g.expression(a).value.nullable)).then(|| g.literal(true))
}

/// (x IS NOT DISTINCT FROM y) = (x = y), if neither is ever NULL.
fn same_to_equal(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Compare(Comparison::Same), &[a, b]) = at.parts() else { return None };
    let nullable = g.expression(a).value.nullable || g.expression(b).value.nullable;
    (!nullable).then(|| g.add(Op::Compare(Comparison::Equal), [a, b]))
}

/// (constant < x) = (x > constant), and likewise for the other comparisons.
fn constant_to_right(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Compare(comparison), &[a, b]) = at.parts() else { return None };
    (g.expression(a).is_constant() && !g.expression(b).is_constant())
        .then(|| g.add(Op::Compare(comparison.mirrored()), [b, a]))
}

/// A CASE without the arms that are never taken, and ending at the first that always is.
fn decided_case(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Case, [arms @ .., otherwise]) = at.parts() else { return None };
    let (mut kept, mut otherwise) = (vec![], *otherwise);
    for (&when, &then) in arms.iter().tuples() {
        if g.is(when, true) {
            otherwise = then;
            break;
        } else if g.constant(when).is_none() {
            kept.extend([when, then]);
        }
    }
    if kept.is_empty() {
        return Some(otherwise);
    }
    (kept.len() < arms.len()).then(|| g.add(Op::Case, kept.into_iter().chain([otherwise])))
}

/// A coalesce without NULL literals, and ending at the first operand that is never NULL.
fn decided_coalesce(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Coalesce, operands) = at.parts() else { return None };
    let possible = operands.iter().copied().filter(|&operand| !g.is_null(operand));
    let kept = possible.take_while_inclusive(|&operand| g.expression(operand).value.nullable).collect_vec();
    match kept[..] {
        [only] => Some(only),
        _ => (!kept.is_empty() && kept.len() < operands.len()).then(|| g.add(Op::Coalesce, kept)),
    }
}
