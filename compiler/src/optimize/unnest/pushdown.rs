//! Moves filters and limits beneath the subqueries that they do not use, before those are unnested. A subquery may share its input
//! between the query and its domain, and no rule moves a filter into a shared relation.

use rustc_hash::FxHashMap;

use super::Unnester;
use crate::node::{JoinKind, Node, NodeId, Op, Rename, Slice};

/// Definitions are copied into a conjunct only while it has at most so many nodes.
const LARGEST_CONJUNCT: usize = 64;

impl Unnester {
    /// The filter with some conjuncts one operator lower, if any can go there and a subquery lies beneath.
    pub(super) fn push_filter(&mut self, input: NodeId, predicate: NodeId) -> Option<NodeId> {
        if !self.traits(input).has_dependent_join {
            return None;
        }
        let Node { op, mut children } = self.dag[input].clone();
        let keeps_rows = matches!(op, Op::Map | Op::Union { .. } | Op::Join(JoinKind::Left(_)));
        let (moved, kept) = match &op {
            Op::Filter => return Some(self.dag.filter(children[0], [children[1], predicate])),
            Op::Join(JoinKind::Inner) => {
                let (moved, kept) = self.movable(predicate, true, |_, conjunct| Some(conjunct))?;
                children[2] = self.dag.and([children[2]].into_iter().chain(moved));
                (vec![], kept)
            }
            Op::Join(JoinKind::Full { .. }) => return None,
            Op::Join(_) => {
                let left = self.outputs(children[0]);
                self.movable(predicate, keeps_rows, |this, it| this.traits(it).free.is_subset(&left).then_some(it))?
            }
            Op::Map => {
                let definitions: FxHashMap<_, _> = self.dag.definitions(children[1]).collect();
                self.movable(predicate, keeps_rows, |this, conjunct| {
                    let below = this.inline(conjunct, &definitions);
                    let is_small = below == conjunct || this.dag.pre_order(below).nth(LARGEST_CONJUNCT).is_none();
                    (is_small && !this.traits(below).has_subquery).then_some(below)
                })?
            }
            Op::Aggregate { keys } if !keys.is_empty() => self.movable(predicate, true, |this, conjunct| {
                let traits = this.traits(conjunct);
                (!traits.tells_zeros_apart && traits.free.iter().all(|column| keys.contains(column)))
                    .then_some(conjunct)
            })?,
            Op::Sort { ordinal, slice } if *slice == Slice::default() && !self.valued.contains(ordinal) => {
                self.movable(predicate, true, |_, conjunct| Some(conjunct))?
            }
            Op::Union { columns, sources } => {
                let (moved, kept) = self.movable(predicate, keeps_rows, |_, conjunct| Some(conjunct))?;
                let moved = self.dag.and(moved);
                for (branch, source) in children.iter_mut().zip(sources) {
                    let own = self.dag.with_columns_renamed(moved, &Rename::pairs(columns, source));
                    *branch = self.dag.filter(*branch, [own]);
                }
                (vec![], kept)
            }
            _ => return None,
        };
        children[0] = self.dag.filter(children[0], moved);
        let lower = self.dag.reuse_if_unchanged(input, &children);
        Some(self.dag.filter(lower, kept))
    }

    /// A limit over a map that has a subquery, or is above one, as the map of the limit.
    pub(super) fn push_limit(&mut self, limit: NodeId) -> Option<NodeId> {
        let (&Op::Limit { order, .. }, &[map]) = (&self.dag[limit].op, &self.dag[limit].children[..]) else {
            return None;
        };
        let Node { op: Op::Map, children } = self.dag[map].clone() else { return None };
        let keeps_order = order.is_none_or(|order| self.outputs(children[0]).contains(&order));
        (keeps_order && self.traits(map).has_subquery).then(|| {
            let limited = self.dag.reuse_if_unchanged(limit, &children[..1]);
            self.dag.reuse_if_unchanged(map, &[limited, children[1]])
        })
    }

    /// Filters a side of a join by the conjuncts that test it alone, if it has a subquery or may get one, and gives the others.
    pub(super) fn push_into_side(&mut self, side: &mut NodeId, predicate: NodeId) -> NodeId {
        if !self.traits(*side).has_dependent_join && !self.traits(predicate).has_subquery {
            return predicate;
        }
        let own = self.outputs(*side);
        let is_own = |this: &mut Self, conjunct| this.traits(conjunct).free.is_subset(&own).then_some(conjunct);
        let Some((moved, kept)) = self.movable(predicate, false, is_own) else { return predicate };
        *side = self.dag.filter(*side, moved);
        self.dag.and(kept)
    }

    /// The conjuncts that go down, in the form that `lower` gives them, and those that stay. One that may fail goes only
    /// if all before it do, and if it would meet the `same_values` there.
    fn movable(
        &mut self,
        predicate: NodeId,
        same_values: bool,
        mut lower: impl FnMut(&mut Self, NodeId) -> Option<NodeId>,
    ) -> Option<(Vec<NodeId>, Vec<NodeId>)> {
        let (mut moved, mut kept) = (vec![], vec![]);
        for conjunct in self.dag.conjuncts(predicate) {
            let traits = self.traits(conjunct);
            let may_move = !traits.has_subquery && (!traits.may_fail || same_values && kept.is_empty());
            match may_move.then(|| lower(self, conjunct)).flatten() {
                Some(lowered) => moved.push(lowered),
                None => kept.push(conjunct),
            }
        }
        (!moved.is_empty()).then_some((moved, kept))
    }
}
