//! Turns subqueries into joins, by eliminating dependent joins (Neumann and Kemper, 2015).
//!
//! The work goes from the outermost query inwards, so the left side of a dependent join never depends on anything.
//! The right side is *detached*: rewritten into a relation that uses no outer column, and a join predicate. `lift`
//! does that by moving correlated predicates upwards. Where it cannot, `domain` evaluates the right side once for
//! each distinct binding of the outer columns, which works for every operator.

mod domain;
mod lift;
mod subquery;
#[cfg(test)]
mod tests;
mod traits;

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use self::subquery::Site;
use self::traits::{FindTraits, Traits};
use crate::node::{CachingVisitor, ColumnId, Dag, JoinKind, Node, NodeId, Op, Plan};
use crate::{Diagnostic, Error, Result};

/// The same query without `Exists`, `ScalarSubquery` or `AnyRow`, and without lateral joins.
pub fn unnest(plan: Plan) -> Result<Plan> {
    let mut unnester = Unnester {
        dag: plan.dag,
        traits: CachingVisitor::new(FindTraits),
        done: FxHashMap::default(),
        joined: FxHashSet::default(),
        replaced: FxHashMap::default(),
    };
    let root = unnester.relation(plan.root)?;
    Ok(Plan { dag: unnester.dag, root })
}

struct Unnester {
    dag: Dag,
    traits: CachingVisitor<FindTraits>,
    /// Keeps a shared relation shared.
    done: FxHashMap<NodeId, NodeId>,
    /// The first column of each subquery that has become a join.
    joined: FxHashSet<ColumnId>,
    /// What has taken the place of an expression with subqueries, at each of its sites.
    replaced: FxHashMap<NodeId, Vec<(Site, NodeId)>>,
}

/// A relation that uses no outer column. Its rows that pass `conjuncts` for an outer row are that row's subquery.
struct Detached {
    relation: NodeId,
    conjuncts: Vec<NodeId>,
}

impl Unnester {
    fn traits(&mut self, node: NodeId) -> &Traits {
        self.traits.get(&self.dag, node)
    }

    fn uses_any(&mut self, node: NodeId, columns: &BTreeSet<ColumnId>) -> bool {
        !self.traits(node).free.is_disjoint(columns)
    }

    fn outputs(&self, relation: NodeId) -> BTreeSet<ColumnId> {
        self.dag.output_columns(relation).into_iter().collect()
    }

    /// Unnests a relation that uses no outer column. Its columns keep their ids, and it may gain others.
    fn relation(&mut self, relation: NodeId) -> Result<NodeId> {
        if let Some(&done) = self.done.get(&relation) {
            return Ok(done);
        }
        let flat = crate::deeper(|| self.flatten(relation))?;
        self.done.extend([(relation, flat), (flat, flat)]);
        Ok(flat)
    }

    fn flatten(&mut self, relation: NodeId) -> Result<NodeId> {
        let Node { op, children } = self.dag[relation].clone();
        let children = match op {
            Op::Join(kind) => return self.join(kind, children[0], children[1], children[2]),
            Op::Filter => {
                let input = self.relation(children[0])?;
                return self.filter(input, children[1]);
            }
            Op::Map | Op::Aggregate { .. } | Op::Sort { .. } => {
                let mut input = self.relation(children[0])?;
                let list = self.expression(&mut input, children[1], Site::default())?;
                vec![input, list]
            }
            _ => children.into_iter().map(|input| self.relation(input)).try_collect()?,
        };
        Ok(self.dag.reuse_if_unchanged(relation, &children))
    }

    fn filter(&mut self, input: NodeId, predicate: NodeId) -> Result<NodeId> {
        // Plain tests go first, so that the subqueries see fewer rows. One that may fail keeps its place.
        let (mut early, mut late) = (vec![], vec![]);
        for conjunct in self.dag.conjuncts(predicate) {
            let traits = self.traits(conjunct);
            let waits = traits.has_subquery || (traits.may_fail && !late.is_empty());
            if waits { &mut late } else { &mut early }.push(conjunct);
        }
        let mut input = self.dag.filter(input, early);
        for conjunct in late {
            input = self.keep_rows(input, conjunct)?;
        }
        Ok(input)
    }

    fn join(&mut self, kind: JoinKind, left: NodeId, mut right: NodeId, mut predicate: NodeId) -> Result<NodeId> {
        let mut left = self.relation(left)?;
        if self.traits(predicate).has_subquery {
            let always = self.dag.literal(true);
            match kind {
                JoinKind::Inner => {
                    let pairs = self.join(kind, left, right, always)?;
                    return self.filter(pairs, predicate);
                }
                JoinKind::Full { .. } => {
                    right = self.relation(right)?;
                    predicate = self.on_either_side(&mut left, &mut right, predicate)?;
                }
                _ => {
                    let conjuncts = self.dag.conjuncts(predicate);
                    let plain = conjuncts.iter().take_while(|&&test| !self.traits(test).has_subquery).count();
                    let rest = self.dag.and(conjuncts[plain..].iter().copied());
                    if self.traits(rest).may_fail {
                        (right, predicate) = (self.dag.filter(right, conjuncts), always);
                    } else {
                        right = self.dag.filter(right, [rest]);
                        predicate = self.dag.and(conjuncts[..plain].iter().copied());
                    }
                }
            }
        }
        let Detached { relation, conjuncts } = self.detach(&mut left, right, None)?;
        let predicate = self.dag.and(conjuncts.into_iter().chain([predicate]));
        Ok(self.dag.join(kind, left, relation, predicate))
    }

    /// Computes each subquery of a full join's predicate on the one side that it depends on.
    fn on_either_side(&mut self, left: &mut NodeId, right: &mut NodeId, expression: NodeId) -> Result<NodeId> {
        if !self.traits(expression).has_subquery {
            return Ok(expression);
        }
        let (left_columns, right_columns) = (self.outputs(*left), self.outputs(*right));
        if !self.uses_any(expression, &right_columns) {
            return self.expression(left, expression, Site::default());
        }
        if !self.uses_any(expression, &left_columns) {
            return self.expression(right, expression, Site::default());
        }
        let Node { op, children } = self.dag[expression].clone();
        if matches!(op, Op::Exists | Op::ScalarSubquery(_) | Op::AnyRow) {
            let problem = Diagnostic::new("a subquery in the ON clause of a FULL JOIN that uses both sides");
            return Err(Error::Unsupported(vec![problem.at(self.dag.span(expression))]));
        }
        let operand = |child| crate::deeper(|| self.on_either_side(left, right, child));
        let children: Vec<_> = children.into_iter().map(operand).try_collect()?;
        Ok(self.dag.reuse_if_unchanged(expression, &children))
    }

    /// Detaches and unnests `right`, which may use the columns of `left`. With a `guard`, nothing in it fails for
    /// the left rows on which the guard is false.
    fn detach(&mut self, left: &mut NodeId, right: NodeId, guard: Option<NodeId>) -> Result<Detached> {
        self.detach_with(left, right, guard, false)
    }

    /// With `as_groups`, `right` is an aggregate without keys, and may come back with no row in place of its row
    /// for an empty input.
    fn detach_with(
        &mut self,
        left: &mut NodeId,
        right: NodeId,
        guard: Option<NodeId>,
        as_groups: bool,
    ) -> Result<Detached> {
        let Traits { free: outer, may_fail, .. } = self.traits(right).clone();
        let guard = guard.filter(|_| may_fail);
        let lifted = if guard.is_some() { None } else { self.lift(right, &outer, as_groups) };
        let detached = match lifted {
            Some(detached) => detached,
            None => self.over_domain(left, right, guard, as_groups)?,
        };
        Ok(Detached { relation: self.relation(detached.relation)?, ..detached })
    }
}
