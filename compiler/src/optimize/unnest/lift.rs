//! Detaches a subquery by moving its correlated predicates up to the join, which needs no domain.
//!
//! The operators that a predicate moves past then see rows that no outer row asks for. So it moves past none that
//! may fail.

use std::collections::BTreeSet;

use super::traits::Traits;
use super::{Detached, Unnester};
use crate::node::{ColumnId, Comparison, JoinKind, Node, NodeId, Op};

impl Unnester {
    /// `None` if some use of an outer column cannot move.
    pub(super) fn lift(&mut self, relation: NodeId, outer: &BTreeSet<ColumnId>, as_groups: bool) -> Option<Detached> {
        if !self.uses_any(relation, outer) {
            return Some(Detached { relation, conjuncts: vec![] });
        }
        let Node { op, mut children } = self.dag[relation].clone();
        let lift = |this: &mut Self, input| crate::deeper(|| this.lift(input, outer, false));
        let Detached { relation: input, mut conjuncts } = lift(self, children[0])?;
        let relation = match op {
            Op::Filter => {
                let kept = self.keep_or_lift(children[1], outer, &mut conjuncts)?;
                self.dag.filter(input, kept)
            }
            // A lateral right side is evaluated for each left row, and so needs the left side filtered.
            Op::Join(JoinKind::Inner) if self.traits(children[1]).free.is_subset(outer) => {
                let right = lift(self, children[1])?;
                conjuncts.extend(right.conjuncts);
                let kept = self.keep_or_lift(children[2], outer, &mut conjuncts)?;
                let predicate = self.dag.and(kept);
                self.dag.join(JoinKind::Inner, input, right.relation, predicate)
            }
            Op::Join(JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) | JoinKind::Left(_)) | Op::Map => {
                children[1..].iter().all(|&child| self.is_passable(child, outer)).then_some(())?;
                children[0] = input;
                self.dag.reuse_if_unchanged(relation, &children)
            }
            Op::Aggregate { keys } if (as_groups || !keys.is_empty()) && self.is_passable(children[1], outer) => {
                return self.lift_past_aggregate(Detached { relation: input, conjuncts }, keys, children[1], outer);
            }
            _ => return None,
        };
        Some(Detached { relation, conjuncts })
    }

    fn is_passable(&mut self, node: NodeId, outer: &BTreeSet<ColumnId>) -> bool {
        !self.uses_any(node, outer) && !self.traits(node).may_fail
    }

    /// Adds to `lifted` the conjuncts that use an outer column or that those guard, and returns the others.
    fn keep_or_lift(
        &mut self,
        predicate: NodeId,
        outer: &BTreeSet<ColumnId>,
        lifted: &mut Vec<NodeId>,
    ) -> Option<Vec<NodeId>> {
        let mut kept = vec![];
        for conjunct in self.dag.conjuncts(predicate) {
            if !self.uses_any(conjunct, outer) && (lifted.is_empty() || !self.traits(conjunct).may_fail) {
                kept.push(conjunct);
            } else if self.traits(conjunct).has_subquery {
                return None;
            } else {
                lifted.push(conjunct);
            }
        }
        Some(kept)
    }

    /// `inner = outer` picks whole groups once `inner` is a key.
    fn lift_past_aggregate(
        &mut self,
        input: Detached,
        mut keys: Vec<ColumnId>,
        aggregations: NodeId,
        outer: &BTreeSet<ColumnId>,
    ) -> Option<Detached> {
        let (mut computed, mut conjuncts) = (vec![], vec![]);
        for conjunct in input.conjuncts {
            let Traits { free, tells_zeros_apart, .. } = self.traits.get(&self.dag, conjunct);
            let is_alike_in_group =
                |column: &ColumnId| keys.contains(column) && !(*tells_zeros_apart && self.dag[*column].ty.is_float());
            if free.iter().all(|column| outer.contains(column) || is_alike_in_group(column)) {
                conjuncts.push(conjunct);
                continue;
            }
            let Node { op: Op::Compare(Comparison::Equal | Comparison::Same), mut children } =
                self.dag[conjunct].clone()
            else {
                return None;
            };
            let inner = (0..2).find(|&side| {
                self.is_passable(children[side], outer) && self.traits(children[1 - side]).free.is_subset(outer)
            })?;
            let key = match self.dag[children[inner]].op {
                Op::Column(column) => column,
                _ => {
                    let key = self.dag.new_column("key", self.dag.type_of(children[inner])?);
                    computed.push((key, children[inner]));
                    key
                }
            };
            if !keys.contains(&key) {
                keys.push(key);
            }
            children[inner] = self.dag.column(key);
            conjuncts.push(self.dag.reuse_if_unchanged(conjunct, &children));
        }
        let input = self.dag.map(input.relation, computed);
        Some(Detached { relation: self.dag.add(Op::Aggregate { keys }, [input, aggregations]), conjuncts })
    }
}
