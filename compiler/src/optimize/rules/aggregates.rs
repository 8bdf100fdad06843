//! Gives aggregates fewer keys and fewer accumulators, or removes them.

use egg::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Graph, Match, Rule, rewrite};
use crate::node::{Aggregation, ColumnId, Node, Op, Scalar, Value};
use crate::optimize::cost;

pub(super) const RULES: &[Rule] = &[
    rewrite("count-rows", count_rows),
    rewrite("needless-distinct", needless_distinct),
    rewrite("merge-aggregations", merge_aggregations),
    rewrite("groups-of-one", groups_of_one),
];

/// Filters pass an aggregate only by its keys, so keys are dropped after they have.
pub(super) const LATE_RULES: &[Rule] = &[rewrite("drop-determined-keys", drop_determined_keys)];

/// count(x) = count(*), if x is never NULL.
fn count_rows(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Aggregation { function: Aggregation::Count, distinct: false, .. }, &[value]) = at.parts() else {
        return None;
    };
    (!g.expression(value).value.nullable).then(|| g.add(at.op.clone(), []))
}

/// f(DISTINCT x) = f(x), for min and max, or if no group has an x twice.
fn needless_distinct(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Aggregate { keys }, &[input, list]) = at.parts() else { return None };
    let before = g.definitions(list);
    let plain = |&(column, value): &(ColumnId, Id)| {
        let Node { op: Op::Aggregation { function, distinct: true, ty }, children } = g.node(value) else {
            return (column, value);
        };
        let argument = children.first().and_then(|&argument| g.expression(argument).column());
        let once = argument.is_some_and(|argument| g.relation(input).is_distinct(&[&keys[..], &[argument]].concat()));
        if once || !function.counts_duplicates() {
            (column, g.add_like(value, Op::Aggregation { function, distinct: false, ty }, children))
        } else {
            (column, value)
        }
    };
    let after = before.iter().map(plain).collect_vec();
    let list = (after != before).then(|| g.define(after))?;
    Some(g.add(at.op.clone(), [input, list]))
}

/// Aggregate(x, a = f, b = f) = Map(Aggregate(x, a = f), b = a)
fn merge_aggregations(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Aggregate { .. }, &[input, list]) = at.parts() else { return None };
    let (mut firsts, mut kept, mut repeats) = (FxHashMap::default(), vec![], vec![]);
    for (column, value) in g.definitions(list) {
        let first = *firsts.entry(value).or_insert(column);
        if first == column || is_carried(g, column, value) {
            kept.push((column, value))
        } else {
            repeats.push((column, first))
        }
    }
    let list = (!repeats.is_empty()).then(|| g.define(kept))?;
    let aggregate = g.add(at.op.clone(), [input, list]);
    let aliases = repeats.into_iter().map(|(column, first)| (column, g.column(first))).collect();
    Some(g.map(aggregate, aliases))
}

/// Whether this is a column of the input, defined as the `Any` or the `First` of itself.
fn is_carried(g: &Graph, column: ColumnId, value: Id) -> bool {
    g.expression(value).columns.contains(&column)
}

/// An aggregate whose keys tell all rows apart = a map.
fn groups_of_one(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Aggregate { keys }, &[input, list]) = at.parts() else { return None };
    if keys.is_empty() || !g.may_expose(input) || !g.relation(input).is_distinct(keys) {
        return None;
    }
    let mut definitions = g.definitions(list);
    definitions.retain(|&(column, value)| !is_carried(g, column, value));
    let of_one_row = |(column, value): (ColumnId, Id)| {
        let Node { op: Op::Aggregation { function, ty, .. }, children } = g.node(value) else { return None };
        let count = |g: &mut Graph, count| g.literal(Scalar { ty, value: Value::Exact(count) });
        let result = match (function, &children[..]) {
            (Aggregation::Count, []) => count(g, 1),
            (Aggregation::Count, &[argument]) => {
                let arms = [g.add(Op::IsNull, [argument]), count(g, 0), count(g, 1)];
                g.add(Op::Case, arms)
            }
            (Aggregation::First, &[argument, condition, ..]) => {
                let null = g.literal(Scalar::null(ty));
                g.add(Op::Case, [condition, argument, null])
            }
            (_, &[argument]) if g.expression(argument).value.ty.scale() == ty.scale() => {
                g.add_like(value, Op::Cast(ty), [argument])
            }
            _ => return None,
        };
        Some((column, result))
    };
    let definitions = definitions.into_iter().map(of_one_row).collect::<Option<_>>()?;
    Some(g.map(input, definitions))
}

/// Grouping by a and b = grouping by a with b = any(b), if a determines b. The carried column keeps its id.
fn drop_determined_keys(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Aggregate { keys }, &[input, list]) = at.parts() else { return None };
    let dearness = |&key: &ColumnId| {
        let values = cost::range_size(g.deriver(), key).unwrap_or(f64::INFINITY);
        (values, cost::width(g.deriver(), [&key]))
    };
    let dearest_first = keys.iter().copied().sorted_by(|a, b| {
        let (a, b) = (dearness(a), dearness(b));
        b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1))
    });
    let needed = g.relation(input).minimal_keys(&dearest_first.collect_vec());
    let (kept, dropped): (Vec<_>, Vec<_>) = keys.iter().partition(|key| needed.contains(key));
    if dropped.is_empty() {
        return None;
    }
    let mut definitions = g.definitions(list);
    for key in dropped {
        let (value, ty) = (g.column(key), g.dag()[key].ty);
        definitions.push((key, g.add(Op::Aggregation { function: Aggregation::Any, distinct: false, ty }, [value])));
    }
    let list = g.define(definitions);
    Some(g.add(Op::Aggregate { keys: kept }, [input, list]))
}
