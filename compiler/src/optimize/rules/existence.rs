//! Joins that only ask whether there is a match, and so should not make every pair to find out.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::node::{ColumnId, Comparison, JoinKind, Node, Op, Slice, Type};

pub(super) const RULES: &[Rule] = &[
    rewrite("any-row-will-do", any_row_will_do),
    rewrite("predicate-through-key", predicate_through_key),
    rewrite("exists-in-each-factor", exists_in_each_factor),
];

/// A scalar subquery that is expected to have no more rows than this is not worth another pipeline.
const FEW_ROWS: f64 = 10_000.0;

/// Semi(l, r, p) = Semi(l, Limit(r, 1), p), if p does not use r, and likewise for anti and mark joins. A single join
/// needs two rows, to fail on the second.
fn any_row_will_do(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(kind), &[left, right, predicate]) = at.parts() else { return None };
    let enough = match kind {
        JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => 1,
        JoinKind::Single(_) if g.relation(right).estimate.rows > FEW_ROWS => 2,
        _ => return None,
    };
    let rows = g.relation(right);
    (rows.max_rows > enough && rows.columns.is_disjoint(&g.expression(predicate).columns)).then(|| {
        let few = g.add(Op::Limit { slice: Slice { offset: 0, fetch: Some(enough) }, order: None }, [right]);
        g.add(at.op.clone(), [left, few, predicate])
    })
}

/// Semi(l, r, l.a = r.x AND p(l.a, r)) = Semi(l, r, l.a = r.x AND p(r.x, r)), and likewise for each join whose right side
/// is a subquery. That can then go into r, where it may link the tables of what was a cross product.
fn predicate_through_key(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(kind), &[left, right, predicate]) = at.parts() else { return None };
    if matches!(kind, JoinKind::Inner | JoinKind::Full { .. })
        || !matches!(g.input(right)?.op, Op::Join(JoinKind::Inner))
    {
        return None;
    }
    let (outer, mut conjuncts) = (g.relation(left), g.conjuncts(predicate));
    let twins = |(position, &conjunct): (usize, &Id)| {
        let test = g.expression(conjunct);
        let [a, b] = test.join_key(&outer.columns).filter(|_| test.op == Op::Compare(Comparison::Equal))?;
        (a.value.ty == b.value.ty && test.functional).then_some((a.column()?, b.column()?, position))
    };
    let twins: Vec<(ColumnId, ColumnId, usize)> =
        conjuncts.iter().enumerate().filter_map(twins).unique_by(|(column, ..)| *column).collect();
    // A conjunct that may fail must stay guarded by those before it, and so they stay as they are too.
    if conjuncts.iter().any(|&conjunct| g.may_fail(conjunct)) {
        return None;
    }
    let position = conjuncts.iter().enumerate().position(|(position, &conjunct)| {
        let used = &g.expression(conjunct).columns & &outer.columns;
        let has_twin = |column: &ColumnId| twins.iter().any(|twin| twin.0 == *column && twin.2 != position);
        !used.is_empty() && used.len() < g.expression(conjunct).columns.len() && used.iter().all(has_twin)
    })?;
    let values = twins.iter().map(|&(column, twin, _)| (column, g.column(twin))).collect_vec();
    conjuncts[position] = g.substitute(conjuncts[position], &values);
    // The twin may have a wider range.
    let predicate = (!g.may_fail(conjuncts[position])).then(|| g.and(conjuncts))?;
    Some(g.add(at.op.clone(), [left, right, predicate]))
}

/// Semi(l, x × y, p(l, x) AND q(l, y)) = Semi(Semi(l, x, p), y, q). Anti and mark joins take both marks together.
fn exists_in_each_factor(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(kind @ (JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_))), &[left, right, predicate]) =
        at.parts()
    else {
        return None;
    };
    let Node { op: Op::Join(JoinKind::Inner), children: factors } = g.input(right)? else { return None };
    let uses =
        |conjunct: Id, factor: usize| !g.expression(conjunct).columns.is_disjoint(&g.relation(factors[factor]).columns);
    let (second, first): (Vec<Id>, Vec<Id>) = g.conjuncts(predicate).into_iter().partition(|&it| uses(it, 1));
    if !g.is(factors[2], true) || g.may_fail(predicate) || second.iter().any(|&it| uses(it, 0)) {
        return None;
    }
    let (mut rows, mut marks) = (left, vec![]);
    for (factor, conjuncts) in [(factors[0], first), (factors[1], second)] {
        let mut test = JoinKind::Semi;
        if *kind != JoinKind::Semi {
            let mark = g.dag_mut().new_column("mark", Type::Bool);
            test = JoinKind::Mark(mark);
            marks.push(mark);
        }
        let on = g.and(conjuncts);
        rows = g.add(Op::Join(test), [rows, factor, on]);
    }
    let marks = marks.into_iter().map(|mark| g.column(mark)).collect_vec();
    let both = g.and(marks);
    Some(match kind {
        JoinKind::Semi => rows,
        JoinKind::Mark(mark) => g.map(rows, vec![(*mark, both)]),
        _ => {
            let lacks_one = g.add(Op::Not, [both]);
            g.filter(rows, [lacks_one])
        }
    })
}
