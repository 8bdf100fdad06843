//! Adds predicates that others imply, so that they can filter a table before it is joined.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::node::{ColumnId, JoinKind, Node, Op, Rename};

pub(super) const RULES: &[Rule] = &[rewrite("derive-from-or", derive_from_or), rewrite("transitive", transitive)];

/// (a1 AND b1) OR (a2 AND b2) implies a1 OR a2, where each a uses only one table.
fn derive_from_or(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Filter | Op::Join(_), [inputs @ .., predicate]) = at.parts() else { return None };
    if matches!(at.op, Op::Join(JoinKind::Full { .. })) {
        return None;
    }
    let mut implied = vec![];
    for conjunct in g.conjuncts(*predicate) {
        let spans_tables = *g.op(conjunct) == Op::Or && g.deriver().source(&g.expression(conjunct)).is_none();
        if !spans_tables || !g.first_derivation(conjunct) {
            continue;
        }
        let by_table = |&arm: &Id| {
            let safe = g.conjuncts(arm).into_iter().filter(|&part| !g.may_fail(part));
            safe.filter_map(|part| Some((g.deriver().source(&g.expression(part))?, part))).into_group_map()
        };
        let arms = g.node(conjunct).children.iter().map(by_table).collect_vec();
        for table in arms[0].keys().sorted() {
            if let Some(parts) = arms.iter().map(|arm| arm.get(table)).collect::<Option<Vec<_>>>() {
                let parts = parts.into_iter().map(|parts| g.and(parts.iter().copied())).collect_vec();
                implied.push(g.connect(Op::Or, parts));
            }
        }
    }
    let predicate = (!implied.is_empty()).then(|| g.and(implied.into_iter().chain([*predicate])))?;
    Some(g.add(at.op.clone(), inputs.iter().copied().chain([predicate])))
}

/// a = b and a < 5 imply b < 5, which filters b's side if its rows count only when they match.
fn transitive(g: &mut Graph, at: Match) -> Option<Id> {
    let targets = at.matching_sides()?;
    let (left, predicate) = (g.relation(at.children[0]), g.expression(at.children[2]));
    let keys = predicate.conjuncts().iter().filter_map(|conjunct| conjunct.join_key(&left.columns));
    let keys = keys.filter(|[a, b]| a.value.ty == b.value.ty).filter_map(|[a, b]| Some([a.column()?, b.column()?]));
    let mut children = at.children.to_vec();
    for (key, target) in keys.cartesian_product(targets) {
        let (from, to) = (key[1 - target], key[target]);
        let known = constraints(g, at.children[target], to);
        for constraint in constraints(g, at.children[1 - target], from) {
            let implied = g.before_renames(constraint, [Rename { from: to, to: from }]);
            if !known.contains(&implied) && g.first_derivation(implied) {
                children[target] = g.filter(children[target], [implied]);
            }
        }
    }
    (children != at.children).then(|| g.add(at.op.clone(), children))
}

/// Comparisons of a column with constants that hold in every row of a relation.
fn constraints(g: &Graph, mut relation: Id, column: ColumnId) -> Vec<Id> {
    let is_constraint = |&conjunct: &Id| {
        let test = g.expression(conjunct);
        matches!(test.op, Op::Compare(_) | Op::InList)
            && !test.value.may_fail
            && test.operands[0].column() == Some(column)
            && test.operands[1..].iter().all(|operand| operand.is_constant())
    };
    let mut found = vec![];
    // Bounded, since a class can lead back to itself.
    for _ in 0..64 {
        let Node { op, children } = g.node(relation);
        let inputs = match op {
            Op::Join(JoinKind::Inner) => &children[..2],
            Op::Join(JoinKind::Full { .. }) => break,
            Op::Aggregate { keys } if keys.contains(&column) => &children[..1],
            Op::Filter => {
                found.extend(g.conjuncts(children[1]).into_iter().filter(is_constraint));
                &children[..1]
            }
            Op::Map | Op::Join(_) | Op::Sort { .. } | Op::Limit { .. } | Op::Window(_) => &children[..1],
            _ => break,
        };
        let Some(&input) = inputs.iter().find(|&&input| g.relation(input).columns.contains(&column)) else { break };
        relation = input;
    }
    found
}
