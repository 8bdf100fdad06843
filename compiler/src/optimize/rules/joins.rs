//! Turns joins into simpler kinds, which are cheaper and which join ordering can move more freely.

use egg::Id;
use itertools::Itertools;

use super::empty::nulls;
use super::{Graph, Match, Rule, rewrite};
use crate::analysis::Columns;
use crate::node::{JoinKind, Node, Op, Rename};

pub(super) const RULES: &[Rule] = &[
    rewrite("single-to-left", single_to_left),
    rewrite("left-always-matches", left_always_matches),
    rewrite("drop-unused-left-join", drop_unused_left_join),
    rewrite("outer-to-inner", outer_to_inner),
    rewrite("left-to-anti", left_to_anti),
    rewrite("mark-to-semi", mark_to_semi),
    rewrite("semi-ignores-duplicates", semi_ignores_duplicates),
];

fn at_most_one_match(g: &Graph, &[left, right, predicate]: &[Id; 3]) -> bool {
    g.relation(left).matches_at_most_one(g.deriver(), &g.relation(right), &g.expression(predicate))
}

/// A single join = a left join, if no row can match twice.
fn single_to_left(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(JoinKind::Single(renames)), &[left, right, on]) = at.parts() else { return None };
    at_most_one_match(g, &[left, right, on])
        .then(|| g.add(Op::Join(JoinKind::Left(renames.clone())), [left, right, on]))
}

/// A left join on true = an inner join, if the right side has a row.
fn left_always_matches(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(JoinKind::Left(renames)), &[left, right, predicate]) = at.parts() else { return None };
    (g.is(predicate, true) && g.relation(right).never_empty).then(|| {
        let (right, predicate) = rename_side(g, right, renames, predicate);
        g.add(Op::Join(JoinKind::Inner), [left, right, predicate])
    })
}

/// A left join that adds no column = its left side, if no row can match twice.
fn drop_unused_left_join(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(JoinKind::Left(renames)), &[left, right, predicate]) = at.parts() else { return None };
    (renames.is_empty() && at_most_one_match(g, &[left, right, predicate])).then_some(left)
}

/// Does a join's renaming of one side before the join. Pruning removes the reference where it is not needed.
fn rename_side(g: &mut Graph, side: Id, renames: &[Rename], predicate: Id) -> (Id, Id) {
    let tested = &g.expression(predicate).columns & &g.relation(side).columns;
    let hidden = tested.into_iter().filter(|&column| renames.iter().all(|rename| rename.from != column));
    let renames = [renames, &g.dag_mut().rename(hidden)].concat();
    let side = g.add(Op::Reference(renames.clone()), [side]);
    (side, g.before_renames(predicate, renames.iter().map(|rename| Rename { from: rename.to, to: rename.from })))
}

/// Under a predicate that rejects the NULLs of a missing side, a left join = an inner join, and a full join = a left.
fn outer_to_inner(g: &mut Graph, at: Match) -> Option<Id> {
    let sides = if *at.op == Op::Filter { 0..1 } else { at.matching_sides()? };
    let present = g.expression(*at.children.last()?).rejects_nulls();
    let (side, input) = sides.into_iter().find_map(|side| Some((side, require(g, at.children[side], &present)?)))?;
    let mut children = at.children.to_vec();
    children[side] = input;
    Some(g.add(at.op.clone(), children))
}

/// The relation with one outer join simplified, given that rows with NULL in any of these columns may be dropped.
fn require(g: &mut Graph, relation: Id, present: &Columns) -> Option<Id> {
    if g.relation(relation).columns.is_disjoint(present) {
        return None;
    }
    let Node { op, mut children } = g.input(relation)?;
    let required = |renames: &[Rename]| renames.iter().any(|rename| present.contains(&rename.to));
    let (kind, renamed, renames) = match &op {
        Op::Join(JoinKind::Left(right)) if required(right) => (JoinKind::Inner, 1, right),
        Op::Join(JoinKind::Full { left, right }) if required(left) => (JoinKind::Left(right.clone()), 0, left),
        Op::Join(JoinKind::Full { left, right }) if required(right) => {
            children.swap(0, 1);
            (JoinKind::Left(left.clone()), 0, right)
        }
        Op::Join(JoinKind::Full { .. }) => return None,
        Op::Filter | Op::Map | Op::Join(_) => {
            let sides = if op == Op::Join(JoinKind::Inner) { 0..2 } else { 0..1 };
            let deeper = |side: usize| Some((side, crate::deeper(|| require(g, children[side], present))?));
            let (side, input) = sides.into_iter().find_map(deeper)?;
            children[side] = input;
            return Some(g.with_children(relation, children));
        }
        _ => return None,
    };
    (children[renamed], children[2]) = rename_side(g, children[renamed], renames, children[2]);
    Some(g.add(Op::Join(kind), children))
}

/// Filter(Left(l, r), r.x IS NULL) = Anti(l, r) with NULLs for r, if x is not NULL in any match.
fn left_to_anti(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Filter, &[input, predicate]) = at.parts() else { return None };
    let Node { op: Op::Join(JoinKind::Left(renames)), children } = g.input(input)? else { return None };
    let present = g.expression(children[2]).rejects_nulls();
    let marks_match =
        |rename: &&Rename| present.contains(&rename.from) || !g.deriver().value_of(g.dag(), rename.from).nullable;
    let marks = renames.iter().filter(marks_match).map(|rename| Some(rename.to)).collect_vec();
    let filter = g.expression(predicate);
    filter.conjuncts().iter().find(|test| test.op == Op::IsNull && marks.contains(&test.operands[0].column()))?;
    let (anti, nulls) = (g.add(Op::Join(JoinKind::Anti), children), nulls(g, &renames));
    let padded = g.map(anti, nulls);
    Some(g.filter(padded, [predicate]))
}

/// Filter(Mark(l, r), mark) = Semi(l, r), and Filter(Mark(l, r), NOT mark) = Anti(l, r), with a constant for the mark.
fn mark_to_semi(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Filter, &[input, predicate]) = at.parts() else { return None };
    let Node { op: Op::Join(JoinKind::Mark(mark)), children } = g.input(input)? else { return None };
    let matched = g.expression(predicate).conjuncts().iter().find_map(|test| match test.op {
        Op::Not => (test.operands[0].column() == Some(mark)).then_some(false),
        _ => (test.column() == Some(mark)).then_some(true),
    })?;
    let join = g.add(Op::Join(if matched { JoinKind::Semi } else { JoinKind::Anti }), children);
    let known = vec![(mark, g.literal(matched))];
    let rest = g.substitute(predicate, &known);
    let filtered = g.filter(join, [rest]);
    Some(g.map(filtered, known))
}

/// Semi(l, DISTINCT r) = Semi(l, r), and likewise for anti and mark joins.
fn semi_ignores_duplicates(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)), &[left, right, on]) = at.parts() else {
        return None;
    };
    let Node { op: Op::Aggregate { keys }, children } = g.input(right)? else { return None };
    (!keys.is_empty() && g.definitions(children[1]).is_empty() && g.may_expose(children[0]))
        .then(|| g.add(at.op.clone(), [left, children[0], on]))
}
