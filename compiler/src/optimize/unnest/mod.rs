//! Turns subqueries into joins, by eliminating dependent joins (Neumann and Kemper, 2015).
//!
//! The work goes from the outermost query inwards, so the left side of a dependent join never depends on anything.
//! The right side is *detached*: rewritten into a relation that uses no outer column, and a join predicate. `lift`
//! does that by moving correlated predicates upwards. Where it cannot, `domain` evaluates the right side once for
//! each distinct binding of the outer columns, which works for every operator.

mod condition;
mod domain;
mod lift;
mod pushdown;
mod subquery;
#[cfg(test)]
mod tests;
mod traits;

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use self::subquery::Site;
use self::traits::{FindTraits, Traits};
use crate::Result;
use crate::node::{CachingVisitor, ColumnId, Dag, JoinKind, Node, NodeId, Op, Plan};

/// The same query without `Exists`, `ScalarSubquery` or `AnyRow`, and without lateral joins.
pub fn unnest(plan: Plan) -> Result<Plan> {
    let mut unnester = Unnester {
        valued: super::prune::valued_columns(&plan.dag, plan.root),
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
    /// The columns whose values the query uses, and not only the order that they give.
    valued: BTreeSet<ColumnId>,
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

    /// An expression with others in place of some columns.
    fn inline(&mut self, expression: NodeId, values: &FxHashMap<ColumnId, NodeId>) -> NodeId {
        self.dag.rewrite(expression, |dag, node| match dag[node].op {
            Op::Column(column) => values.get(&column).copied().unwrap_or(node),
            _ => node,
        })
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
        if let Some(moved) = self.push_limit(relation) {
            return self.relation(moved);
        }
        let children = match op {
            Op::Join(kind) => return self.join(kind, children[0], children[1], children[2]),
            Op::Filter => {
                let (input, predicate) = (children[0], children[1]);
                if let Some(moved) =
                    self.push_filter(input, predicate).or_else(|| self.product_as_join(input, predicate))
                {
                    return self.relation(moved);
                }
                let input = self.relation(input)?;
                return self.filter(input, predicate);
            }
            Op::Map | Op::Aggregate { .. } | Op::Sort { .. } | Op::Repeat { .. } => {
                let mut input = self.relation(children[0])?;
                let list = self.expression(&mut input, children[1], Site::default())?;
                vec![input, list]
            }
            _ => children.into_iter().map(|input| self.relation(input)).try_collect()?,
        };
        Ok(self.dag.reuse_if_unchanged(relation, &children))
    }

    /// The conjuncts that can go before all subqueries, so that those see fewer rows, and the others. One that may fail
    /// keeps its place.
    fn plain_first(&mut self, predicate: NodeId) -> (Vec<NodeId>, Vec<NodeId>) {
        let (mut early, mut late) = (vec![], vec![]);
        for conjunct in self.dag.conjuncts(predicate) {
            let traits = self.traits(conjunct);
            let waits = traits.has_subquery || (traits.may_fail && !late.is_empty());
            if waits { &mut late } else { &mut early }.push(conjunct);
        }
        (early, late)
    }

    fn filter(&mut self, input: NodeId, predicate: NodeId) -> Result<NodeId> {
        let (early, late) = self.plain_first(predicate);
        let mut input = self.dag.filter(input, early);
        for conjunct in late {
            input = self.keep_rows(input, conjunct)?;
        }
        Ok(input)
    }

    fn join(&mut self, kind: JoinKind, mut left: NodeId, mut right: NodeId, mut predicate: NodeId) -> Result<NodeId> {
        if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
            predicate = self.push_into_side(&mut left, predicate);
        }
        if !matches!(kind, JoinKind::Full { .. }) && self.traits(right).free.is_empty() {
            predicate = self.push_into_side(&mut right, predicate);
        }
        left = self.relation(left)?;
        if self.traits(predicate).has_subquery {
            let mut sides = [left, right];
            predicate = self.on_own_sides(&kind, &mut sides, predicate)?;
            [left, right] = sides;
        }
        if self.traits(predicate).has_subquery {
            let always = self.dag.literal(true);
            match kind {
                JoinKind::Inner => {
                    let pairs = self.join(kind, left, right, always)?;
                    return self.filter(pairs, predicate);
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

    /// Detaches and unnests `right`, which may use the columns of `left`. With a `guard`, nothing in it fails for
    /// the left rows on which the guard is false, and they add nothing to a domain.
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
        let lifted = if guard.is_some() && may_fail { None } else { self.lift(right, &outer, as_groups) };
        let detached = match lifted {
            Some(detached) => detached,
            None => self.over_domain(left, right, guard, as_groups)?,
        };
        Ok(Detached { relation: self.relation(detached.relation)?, ..detached })
    }
}
