//! Moves filters and limits towards the scans, and maps away from them.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::analysis::{Columns, Expression};
use crate::node::{Bound, Exclusion, JoinKind, Node, Op, Rename, Slice, WindowCall, WindowFunction};

pub(super) const RULES: &[Rule] = &[
    rewrite("merge-filters", merge_filters),
    rewrite("filter-into-join", filter_into_join),
    rewrite("filter-below-map", filter_below_map),
    rewrite("filter-below-left-side", filter_below_left_side),
    rewrite("filter-below-aggregate", filter_below_aggregate),
    rewrite("filter-below-sort", filter_below_sort),
    rewrite("filter-below-window", filter_below_window),
    rewrite("filter-below-repeat", filter_below_repeat),
    rewrite("filter-below-renames", filter_below_renames),
    rewrite("join-predicate-to-side", join_predicate_to_side),
    rewrite("map-above-join", map_above_join),
    rewrite("limit-below-map", limit_below_map),
    rewrite("limit-below-numbering", limit_below_numbering),
    rewrite("top-k", top_k),
];

/// A definition is copied into a predicate only up to this size, so that chains of maps cannot grow it without end.
const LARGEST_COPIED: u32 = 24;
const LARGEST_WITH_COPIES: u32 = 2000;
/// Keeps each filter in a long chain of maps and filters from moving down all of it, at a cost that grows as its cube.
const TALLEST_WITH_COPIES: u32 = 12;

/// For a filter: its input, that input's node, and its conjuncts.
fn filter_over(g: &Graph, at: Match) -> Option<(Id, Node, Vec<Id>)> {
    let (Op::Filter, &[input, predicate]) = at.parts() else { return None };
    Some((input, g.input(input)?, g.conjuncts(predicate)))
}

/// The conjuncts that go down, if any do, and those that stay. One that may fail goes only if all before it do, and
/// if it would meet no values there that it does not meet here.
fn split(
    g: &Graph,
    conjuncts: Vec<Id>,
    same_values: bool,
    fits: impl Fn(&Expression) -> bool,
) -> Option<(Vec<Id>, Vec<Id>)> {
    let (mut moved, mut kept) = (vec![], vec![]);
    for conjunct in conjuncts {
        let safe = !g.may_fail(conjunct) || (same_values && kept.is_empty());
        if safe && fits(&g.expression(conjunct)) { moved.push(conjunct) } else { kept.push(conjunct) }
    }
    (!moved.is_empty()).then_some((moved, kept))
}

/// Filters the first input of a relation by `moved`, and the relation by `kept`.
fn filter_around(g: &mut Graph, relation: Id, (moved, kept): (Vec<Id>, Vec<Id>)) -> Id {
    let mut children = g.node(relation).children;
    children[0] = g.filter(children[0], moved);
    let relation = g.with_children(relation, children);
    g.filter(relation, kept)
}

/// Filter(Filter(x, p), q) = Filter(x, p AND q)
fn merge_filters(g: &mut Graph, at: Match) -> Option<Id> {
    let (_, Node { op: Op::Filter, children }, conjuncts) = filter_over(g, at)? else { return None };
    Some(g.filter(children[0], [children[1]].into_iter().chain(conjuncts)))
}

/// Filter(Inner(l, r, p), q) = Inner(l, r, p AND q)
fn filter_into_join(g: &mut Graph, at: Match) -> Option<Id> {
    let (_, Node { op: op @ Op::Join(JoinKind::Inner), children }, conjuncts) = filter_over(g, at)? else {
        return None;
    };
    let predicate = g.and([children[2]].into_iter().chain(conjuncts));
    Some(g.add(op, [children[0], children[1], predicate]))
}

/// Filter(Map(x, c = e), p) = Map(Filter(x, p with e for c), c = e), if e is cheap.
fn filter_below_map(g: &mut Graph, at: Match) -> Option<Id> {
    let (input, Node { op: Op::Map, children }, conjuncts) = filter_over(g, at)? else { return None };
    let (cheap, dear): (Vec<_>, Vec<_>) = g.definitions(children[1]).into_iter().partition(|&(_, value)| {
        let value = g.expression(value);
        value.size <= LARGEST_COPIED && !value.builds_string() && !value.value.may_fail
    });
    let fits = |test: &Expression| {
        let copies = |&(column, value): &(_, Id)| test.columns.contains(&column) && g.expression(value).size > 1;
        let may_grow = test.size <= LARGEST_WITH_COPIES && test.height <= TALLEST_WITH_COPIES;
        dear.iter().all(|(column, _)| !test.columns.contains(column)) && (may_grow || !cheap.iter().any(copies))
    };
    let (moved, kept) = split(g, conjuncts, true, fits)?;
    let moved = moved.into_iter().map(|conjunct| g.substitute(conjunct, &cheap)).collect();
    Some(filter_around(g, input, (moved, kept)))
}

/// Filter(Join(l, r), p) = Join(Filter(l, p), r), if p uses only l and the join never pads l with NULLs.
fn filter_below_left_side(g: &mut Graph, at: Match) -> Option<Id> {
    let (input, Node { op: Op::Join(kind), children }, conjuncts) = filter_over(g, at)? else { return None };
    let keeps_every_row = match kind {
        JoinKind::Mark(_) | JoinKind::Left(_) | JoinKind::Single(_) => true,
        JoinKind::Semi | JoinKind::Anti => false,
        JoinKind::Inner | JoinKind::Full { .. } => return None,
    };
    let left = g.relation(children[0]);
    let parts = split(g, conjuncts, keeps_every_row, |test| test.columns.is_subset(&left.columns))?;
    Some(filter_around(g, input, parts))
}

/// Filter(Aggregate(x), p) = Aggregate(Filter(x, p)), if there are keys and p keeps or drops whole groups.
fn filter_below_aggregate(g: &mut Graph, at: Match) -> Option<Id> {
    let (input, Node { op: Op::Aggregate { keys }, .. }, conjuncts) = filter_over(g, at)? else { return None };
    let keys: Columns = keys.into_iter().collect();
    let fits = |test: &Expression| !keys.is_empty() && test.columns.is_subset(&keys) && !test.tells_zeros_apart;
    let parts = split(g, conjuncts, true, fits)?;
    Some(filter_around(g, input, parts))
}

/// Filter(Sort(x), p) = Sort(Filter(x, p)), if the sort keeps every row and only the order of its ordinal is used.
fn filter_below_sort(g: &mut Graph, at: Match) -> Option<Id> {
    let (input, Node { op: Op::Sort { ordinal, slice }, .. }, conjuncts) = filter_over(g, at)? else { return None };
    (slice == Slice::default() && !g.is_valued(ordinal)).then(|| filter_around(g, input, (conjuncts, vec![])))
}

/// Filter(Window(x), p) = Window(Filter(x, p)), if p keeps or drops whole partitions.
fn filter_below_window(g: &mut Graph, at: Match) -> Option<Id> {
    let (input, Node { op: Op::Window(window), .. }, conjuncts) = filter_over(g, at)? else { return None };
    let keys: Columns = window.partition.iter().copied().collect();
    let parts = split(g, conjuncts, true, |test| test.functional && test.columns.is_subset(&keys))?;
    (!g.is_valued(window.ordinal)).then(|| filter_around(g, input, parts))
}

/// Filter(Repeat(x), p) = Repeat(Filter(x, p)), if p does not tell the copies of a row apart.
fn filter_below_repeat(g: &mut Graph, at: Match) -> Option<Id> {
    let (input, Node { op: Op::Repeat { number }, .. }, conjuncts) = filter_over(g, at)? else { return None };
    let parts = split(g, conjuncts, false, |test| !test.columns.contains(&number))?;
    Some(filter_around(g, input, parts))
}

/// Filter(Union(x, y), p) = Union(Filter(x, p), Filter(y, p)), and likewise for a reference that is an only use.
fn filter_below_renames(g: &mut Graph, at: Match) -> Option<Id> {
    let (input, Node { op, children }, _) = filter_over(g, at)?;
    let renames = match op {
        Op::Reference(renames) if g.input(children[0]).is_some() => vec![renames],
        Op::Union { columns, sources } => sources.iter().map(|source| Rename::pairs(source, &columns)).collect(),
        _ => return None,
    };
    let filtered = |(branch, renames): (Id, Vec<Rename>)| {
        let predicate = g.before_renames(at.children[1], renames);
        g.filter(branch, [predicate])
    };
    let branches = children.into_iter().zip(renames).map(filtered).collect_vec();
    Some(g.with_children(input, branches))
}

/// Join(l, r, p AND q) = Join(l, Filter(r, q), p), if q uses only a side whose rows count only when they match.
fn join_predicate_to_side(g: &mut Graph, at: Match) -> Option<Id> {
    let sides = at.matching_sides()?;
    let (side, (moved, kept)) = sides.into_iter().find_map(|side| {
        let (own, other) = (g.relation(at.children[side]), g.relation(at.children[1 - side]));
        let fits = |test: &Expression| test.columns.is_subset(&own.columns);
        Some((side, split(g, g.conjuncts(at.children[2]), other.never_empty, fits)?))
    })?;
    let mut children = at.children.to_vec();
    (children[side], children[2]) = (g.filter(children[side], moved), g.and(kept));
    Some(g.add(at.op.clone(), children))
}

/// Join(Map(x), y) = Map(Join(x, y)), for what the predicate does not use. That pays if the join leaves fewer rows, or
/// if x is a join, which can then be reordered with this one.
fn map_above_join(g: &mut Graph, at: Match) -> Option<Id> {
    let sides = match at.op {
        Op::Join(JoinKind::Inner) => 0..2,
        Op::Join(JoinKind::Full { .. }) => return None,
        Op::Join(_) => 0..1,
        _ => return None,
    };
    let tested = g.expression(at.children[2]);
    let (side, input, (kept, lifted)) = sides.into_iter().find_map(|side| {
        let Node { op: Op::Map, children } = g.input(at.children[side])? else { return None };
        let fewer_rows = g.relation(at.id).estimate.rows < g.relation(children[0]).estimate.rows;
        let over_join = matches!(g.input(children[0]), Some(Node { op: Op::Join(_), .. }));
        let parts: (Vec<_>, Vec<_>) =
            g.definitions(children[1]).into_iter().partition(|(column, _)| tested.columns.contains(column));
        ((fewer_rows || over_join) && !parts.1.is_empty()).then_some((side, children[0], parts))
    })?;
    let mut children = at.children.to_vec();
    children[side] = g.map(input, kept);
    let join = g.add_like(at.id, at.op.clone(), children);
    Some(g.map(join, lifted))
}

/// Limit(Map(x)) = Map(Limit(x)), unless the map defines the order.
fn limit_below_map(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Limit { order, .. }, &[input]) = at.parts() else { return None };
    let Node { op: Op::Map, children } = g.input(input)? else { return None };
    order.is_none_or(|order| g.relation(children[0]).columns.contains(&order)).then(|| {
        let limited = g.add(at.op.clone(), [children[0]]);
        g.add(Op::Map, [limited, children[1]])
    })
}

/// Limit(Window(x)) = Limit(Window(Limit(x))), if the window only numbers the rows as they come.
fn limit_below_numbering(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Limit { slice, order }, &[input]) = at.parts() else { return None };
    let Node { op: Op::Window(window), children } = g.input(input)? else { return None };
    let numbers = |call: &WindowCall| {
        call.excluded == Exclusion::Nothing
            && matches!(
                (call.function, call.frame),
                (WindowFunction::Count(None), [Bound::Unbounded, Bound::Rows(..=0)])
            )
    };
    let is_plain = window.partition.is_empty() && window.order.is_empty() && window.calls.iter().all(numbers);
    let follows = order.is_none_or(|order| order == window.ordinal || Some(order) == window.ties);
    let end = slice.end().filter(|&end| is_plain && follows && g.relation(children[0]).max_rows > end)?;
    let first = g.add(Op::Limit { slice: Slice { offset: 0, fetch: Some(end) }, order: window.ties }, children);
    let numbered = g.with_children(input, [first]);
    Some(g.add(at.op.clone(), [numbered]))
}

/// Limit(Sort(x)) = a sort that keeps only that slice, if the limit goes by the sort's order.
fn top_k(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Limit { slice: outer, order }, &[input]) = at.parts() else { return None };
    let Node { op: Op::Sort { ordinal, slice: inner }, children } = g.input(input)? else { return None };
    let left = inner.fetch.map(|fetch| fetch.saturating_sub(outer.offset));
    let fetch = left.into_iter().chain(outer.fetch).min();
    let slice = Slice { offset: inner.offset.saturating_add(outer.offset), fetch };
    (*order == Some(ordinal)).then(|| g.add(Op::Sort { ordinal, slice }, children))
}
