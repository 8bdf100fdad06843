//! Takes a part straight from where a nested value is made, so that the value need not be built.

use egg::Id;

use super::{Graph, Match, Rule, rewrite};
use crate::node::NestedFunction;

pub(super) const RULES: &[Rule] = &[rewrite("part-of-made", part_of_made)];

/// {a, b}.b = b, and [a, b][1] = a.
fn part_of_made(g: &mut Graph, at: Match) -> Option<Id> {
    let position = match (at.op.nested_function()?, at.children) {
        (NestedFunction::Field(position), _) => position as usize,
        (NestedFunction::Item, &[_, position]) => g.constant(position)?.as_exact()?.try_into().ok()?,
        _ => return None,
    };
    let whole = g.node(at.children[0]);
    whole.children.get(position).copied().filter(|_| whole.op.nested_function() == Some(NestedFunction::Make))
}
