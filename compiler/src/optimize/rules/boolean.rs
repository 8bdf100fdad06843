//! Three-valued logic. An operand may move ahead of others only if it cannot fail.

use egg::Id;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Graph, Match, Rule, rewrite};
use crate::node::{Comparison, Op, Type};

pub(super) const RULES: &[Rule] = &[
    rewrite("flatten-connective", flatten_connective),
    rewrite("push-not", push_not),
    rewrite("factor-or", factor_or),
    rewrite("or-to-in-list", or_to_in_list),
    rewrite("single-item-list", single_item_list),
    rewrite("null-is-false", null_is_false),
];

/// a AND (b AND true AND a) = a AND b, and a AND false = false. Likewise for OR.
fn flatten_connective(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::And | Op::Or, operands) = at.parts() else { return None };
    let decisive = operands.iter().copied().find(|&operand| g.is(operand, *at.op == Op::Or));
    let tidy = |&operand: &Id| g.op(operand) != at.op && !g.is(operand, *at.op == Op::And);
    let is_flat = operands.len() > 1 && operands.iter().all(tidy) && operands.iter().all_unique();
    decisive.or_else(|| (!is_flat).then(|| g.connect(at.op.clone(), operands.iter().copied())))
}

/// NOT NOT a = a; NOT (a < b) = (a >= b), as NaN has its place in the order; NOT (a OR b) = NOT a AND NOT b.
fn push_not(g: &mut Graph, at: Match) -> Option<Id> {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    let (Op::Not, &[operand]) = at.parts() else { return None };
    let inner = g.node(operand);
    match inner.op {
        Op::Not => Some(inner.children[0]),
        Op::Compare(comparison) => {
            let opposites = [(Equal, NotEqual), (Less, GreaterOrEqual), (Greater, LessOrEqual)];
            let mut both_ways = opposites.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
            let (_, opposite) = both_ways.find(|(known, _)| *known == comparison)?;
            Some(g.add(Op::Compare(opposite), inner.children))
        }
        Op::And | Op::Or => {
            let negated = inner.children.iter().map(|&child| g.add(Op::Not, [child])).collect_vec();
            Some(g.connect(if inner.op == Op::And { Op::Or } else { Op::And }, negated))
        }
        _ => None,
    }
}

/// (a AND b) OR (a AND c) = a AND (b OR c)
fn factor_or(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Or, [first, others @ ..]) = at.parts() else { return None };
    let mut common = g.conjuncts(*first);
    common.retain(|&conjunct| !g.may_fail(conjunct));
    for &arm in others {
        let conjuncts: FxHashSet<_> = g.conjuncts(arm).into_iter().collect();
        common.retain(|conjunct| conjuncts.contains(conjunct));
    }
    if common.is_empty() {
        return None;
    }
    let rest = |&arm: &Id| g.and(g.conjuncts(arm).into_iter().filter(|conjunct| !common.contains(conjunct)));
    let rests = at.children.iter().map(rest).collect_vec();
    let rest = g.connect(Op::Or, rests);
    Some(g.and(common.into_iter().chain([rest])))
}

/// x = 1 OR y OR x IN (2, 3) = x IN (1, 2, 3) OR y
fn or_to_in_list(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Or, arms) = at.parts() else { return None };
    let membership = |&arm: &Id| {
        let tests_items = matches!(g.op(arm), Op::InList | Op::Compare(Comparison::Equal)) && !g.may_fail(arm);
        let operands = tests_items.then(|| g.node(arm).children)?;
        operands[1..].iter().all(|&item| g.constant(item).is_some()).then(|| (operands[0], operands[1..].to_vec()))
    };
    let tests = arms.iter().map(membership).collect_vec();
    let mut lists = tests.iter().flatten().cloned().into_group_map();
    if lists.values().all(|lists| lists.len() == 1) {
        return None;
    }
    let merged = |(&arm, test): (&Id, Option<(Id, _)>)| {
        let Some((value, _)) = test else { return Some(arm) };
        let items = lists.remove(&value)?.into_iter().flatten().unique();
        Some(g.add(Op::InList, [value].into_iter().chain(items)))
    };
    let arms = arms.iter().zip(tests).filter_map(merged).collect_vec();
    Some(g.connect(Op::Or, arms))
}

/// x IN (a) = (x = a)
fn single_item_list(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::InList, &[value, item]) = at.parts() else { return None };
    Some(g.add(Op::Compare(Comparison::Equal), [value, item]))
}

/// Only truth counts in a conjunct of a filter or join: there NULL = false, and coalesce(p, false) = (p IS TRUE) = p.
fn null_is_false(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Filter | Op::Join(_), [inputs @ .., predicate]) = at.parts() else { return None };
    let before = g.conjuncts(*predicate);
    let plain = |&conjunct: &Id| match g.op(conjunct) {
        _ if g.is_null(conjunct) => g.literal(false),
        op @ (Op::Coalesce | Op::Compare(Comparison::Same | Comparison::Equal)) => {
            match g.node(conjunct).children[..] {
                [test, other] if g.is(other, *op != Op::Coalesce) && g.expression(test).value.ty == Type::Bool => test,
                _ => conjunct,
            }
        }
        _ => conjunct,
    };
    let after = before.iter().map(plain).collect_vec();
    let predicate = (after != before).then(|| g.and(after))?;
    Some(g.add(at.op.clone(), inputs.iter().copied().chain([predicate])))
}
