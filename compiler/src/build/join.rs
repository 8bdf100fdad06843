//! Joins. The right side may use the columns of the left, as `LATERAL` does, unless the join is a right or a full one.

use super::Builder;
use super::nested::unnest::repeat_left_rows;
use super::relation::{Projected, Relation};
use crate::node::{JoinKind, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Join {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
}

/// The result has the fields of the left side and then, unless the join is a semi or an anti join, those of the right.
/// The condition is over the sides' own columns. Without one, every pair of rows matches.
pub fn join(
    cx: &mut Builder,
    kind: Join,
    mut left: Relation,
    mut right: Relation,
    condition: Option<NodeId>,
) -> Relation {
    let always = condition.is_none_or(|condition| cx.dag.conjuncts(condition).is_empty());
    if (kind == Join::Inner || kind == Join::Left && always)
        && let Some(rows) = repeat_left_rows(cx, kind == Join::Left, &left, &right)
    {
        return Relation { node: cx.dag.filter(rows.node, condition), ..rows };
    }
    let op = match kind {
        Join::Inner => JoinKind::Inner,
        Join::Left => JoinKind::Left(right.rename(cx, None)),
        Join::Right => JoinKind::Left(left.rename(cx, None)),
        Join::Full => JoinKind::Full { left: left.rename(cx, None), right: right.rename(cx, None) },
        Join::Semi => JoinKind::Semi,
        Join::Anti => JoinKind::Anti,
    };
    let (first, second) = if kind == Join::Right { (right.node, left.node) } else { (left.node, right.node) };
    if !matches!(kind, Join::Semi | Join::Anti) {
        left.fields.append(&mut right.fields);
    }
    let predicate = cx.dag.and(condition);
    Relation { node: cx.dag.join(op, first, second, predicate), fields: left.fields, order: None }
}

/// The result of a mark join: the rows of one side, and a last field with a test over the other side's.
pub fn with_mark(cx: &mut Builder, rows: Relation, test: NodeId) -> Relation {
    let mark = Projected::Value(cx.typed(test));
    rows.extend(cx, vec![("mark".into(), mark)])
}
