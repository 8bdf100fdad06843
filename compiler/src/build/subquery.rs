//! Expressions over a relation, which may use the columns of the queries around it.

use super::logic::compare;
use super::relation::Relation;
use super::{Builder, Typed};
use crate::Result;
use crate::node::{Comparison, NodeId, Op};

fn only_value(cx: &mut Builder, relation: &Relation) -> Result<Typed> {
    let [field] = &relation.fields[..] else { return cx.invalid("the subquery must have one column") };
    Ok(field.read(cx))
}

/// The value in a relation of one column and at most one row.
pub fn scalar_subquery(cx: &mut Builder, mut relation: Relation) -> Result<Typed> {
    let value = only_value(cx, &relation)?;
    let column = relation.materialize(cx, [("value", value.clone())])[0];
    Ok(Typed { node: cx.add_fallible(Op::ScalarSubquery(column), [relation.node]), ..value })
}

pub fn exists(cx: &mut Builder, relation: &Relation) -> NodeId {
    cx.add_fallible(Op::Exists, [relation.node])
}

/// Whether the condition is true for any row. It is NULL if the condition is true for none and NULL for some.
pub fn any_match(cx: &mut Builder, relation: &Relation, condition: NodeId) -> NodeId {
    cx.add_fallible(Op::AnyRow, [relation.node, condition])
}

/// Whether the comparison holds for any row. `IN` is this for equality.
pub fn any_row(cx: &mut Builder, value: Typed, comparison: Comparison, relation: &Relation) -> Result<NodeId> {
    let other = only_value(cx, relation)?;
    compare(cx, comparison, value, other).map(|condition| any_match(cx, relation, condition))
}

/// A comparison holds for all rows if its opposite holds for none.
pub fn all_rows(cx: &mut Builder, value: Typed, comparison: Comparison, relation: &Relation) -> Result<NodeId> {
    let opposite = match comparison {
        Comparison::Equal => Comparison::NotEqual,
        Comparison::NotEqual => Comparison::Equal,
        Comparison::Less => Comparison::GreaterOrEqual,
        Comparison::LessOrEqual => Comparison::Greater,
        Comparison::Greater => Comparison::LessOrEqual,
        Comparison::GreaterOrEqual => Comparison::Less,
        Comparison::Same => return Ok(cx.lacking("ALL with IS NOT DISTINCT FROM").node),
    };
    let fails = any_row(cx, value, opposite, relation)?;
    Ok(cx.dag.not(fails))
}
