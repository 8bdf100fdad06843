//! `LIMIT` and `OFFSET` with counts that may be known only when the query runs.

use super::fluent::fluently;
use super::operand::as_whole;
use super::relation::{Relation, row_count};
use super::share::free_columns;
use super::{Builder, Typed};
use crate::Result;
use crate::node::{NodeId, Op, Slice, SortOrder};

/// A number of rows, and the name of its clause.
pub type Count = (Typed, &'static str);

/// The rows after the first `offset`, and no more than `fetch`. A NULL is as if the count were left out.
pub fn slice_by_values(
    cx: &mut Builder,
    rows: Relation,
    offset: Option<Count>,
    fetch: Option<Count>,
) -> Result<Relation> {
    let [offset, fetch] = [offset, fetch].map(|count| count.map(|(count, clause)| (cx.folded(count), clause)));
    if offset.iter().chain(&fetch).all(|(count, _)| cx.literal_of(count.node).is_some()) {
        let mut known = |count: Option<Count>| count.map_or(Ok(None), |(count, clause)| row_count(cx, &count, clause));
        let slice = Slice { offset: known(offset)?.unwrap_or(0), fetch: known(fetch)? };
        return Ok(rows.limit(cx, slice));
    }
    let (offset, fetch) = (checked(cx, offset, 0)?, checked(cx, fetch, i64::MAX)?);
    let (rows, number) = numbered(cx, rows);
    let is_kept = fluently(cx, |cx| {
        let [number, offset, fetch] = [number, offset, fetch].map(|node| cx.expr(node));
        (number.ge(offset) & (number - offset).lt(fetch)).node
    });
    Ok(rows.filter(cx, is_kept))
}

/// The rows, and the number of each from 0, in their order if they have one.
pub fn numbered(cx: &mut Builder, rows: Relation) -> (Relation, NodeId) {
    let (node, ordinal) = match cx.dag[rows.node].op {
        Op::Sort { ordinal, slice: Slice { offset: 0, .. } } if rows.order == Some(ordinal) => (rows.node, ordinal),
        _ => {
            let key = rows.order.map(|order| (cx.dag.column(order), SortOrder::default()));
            cx.dag.sort(rows.node, key, Slice::default())
        }
    };
    (Relation { node, order: rows.order.and(Some(ordinal)), ..rows }, cx.dag.column(ordinal))
}

/// An `Int64` that fails the query if it is negative.
fn checked(cx: &mut Builder, count: Option<Count>, default: i64) -> Result<NodeId> {
    let Some((count, clause)) = count else { return Ok(cx.dag.literal(default)) };
    let count = as_whole(cx, count, clause)?;
    if !free_columns(&cx.dag, count).is_empty() {
        cx.lacking(format!("{clause} with a column of an enclosing query"));
    }
    let complaint = format!("{clause} must not be negative");
    Ok(cx.formula([count], |[count]| count.provided(count.ge(0), &complaint).or_else(i128::from(default))).node)
}
