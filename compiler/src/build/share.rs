//! Relations that are computed once and used several times.

use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Builder;
use super::relation::Relation;
use crate::Result;
use crate::node::{ColumnId, Dag, NodeId, Op, Plan};

/// One use of a relation that has several, with ids of its own. Every use must be made so, the first included.
pub fn refer(cx: &mut Builder, mut shared: Relation) -> Relation {
    let renames = shared.rename(cx, shared.order);
    let order = shared.order.and(renames.last()).map(|rename| rename.to);
    Relation { node: cx.dag.add(Op::Reference(renames), [shared.node]), order, ..shared }
}

/// The columns that a node uses and does not define itself. Those of a relation are an enclosing query's.
pub fn free_columns(dag: &Dag, root: NodeId) -> BTreeSet<ColumnId> {
    let mut free = dag.columns_used(root);
    for node in dag.pre_order(root).filter(|&node| !matches!(dag[node].op, Op::Column(_))) {
        dag[node].op.clone().column_ids_mut().into_iter().for_each(|column| _ = free.remove(column));
    }
    free
}

/// As [`super::plan`], for a front end that shares its repeated relations.
pub fn plan_with_repeats<K: Clone + Eq + Hash>(
    mut query: impl FnMut(&mut Builder, &mut Repeats<K>) -> Result<Relation>,
) -> Result<Plan> {
    let mut repeats = Repeats::default();
    loop {
        let plan = super::plan(|cx| {
            repeats.repeated.extend(repeats.found.drain(..));
            repeats.firsts.clear();
            query(cx, &mut repeats)
        });
        if repeats.found.iter().all(|key| repeats.repeated.contains(key)) {
            return plan;
        }
    }
}

/// Finds the relations that a query builds more than once, for a front end whose input writes each of them out.
///
/// The first use of a relation must be a reference too, but is built before any other is seen. So the query is built
/// again if an attempt has found more of them. Equal keys stand for equal rows.
pub struct Repeats<K> {
    /// The keys that earlier attempts have found to be repeated.
    repeated: FxHashSet<K>,
    /// The first relation of each key in this attempt.
    firsts: FxHashMap<K, Relation>,
    /// The key of each later use.
    found: Vec<K>,
}

impl<K> Default for Repeats<K> {
    fn default() -> Self {
        Self { repeated: FxHashSet::default(), firsts: FxHashMap::default(), found: vec![] }
    }
}

impl<K: Clone + Eq + Hash> Repeats<K> {
    /// Stands for what has been built so far.
    pub fn mark(&self) -> usize {
        self.found.len()
    }

    /// Says that what has been built since the mark is no part of the plan.
    pub fn forget_since(&mut self, mark: usize) {
        self.found.truncate(mark);
    }

    /// Another use of the relation of this key, if one has been built.
    pub fn use_again(&mut self, cx: &mut Builder, key: &K) -> Option<Relation> {
        let first = self.firsts.get(key)?.clone();
        self.found.push(key.clone());
        Some(refer(cx, first))
    }

    /// What takes the place of a relation that has been built since the mark. A plain scan is not worth sharing, and
    /// one that uses an enclosing query's columns cannot be shared. Only one that `may_be_correlated` is searched for those.
    pub fn share(
        &mut self,
        cx: &mut Builder,
        key: K,
        mark: usize,
        relation: Relation,
        may_be_correlated: bool,
    ) -> Relation {
        if matches!(cx.dag[relation.node].op, Op::Scan { .. })
            || (may_be_correlated && !free_columns(&cx.dag, relation.node).is_empty())
        {
            return relation;
        }
        if let Some(first) = self.firsts.get(&key).cloned() {
            self.found.splice(mark.., [key]);
            return refer(cx, first);
        }
        let is_repeated = self.repeated.contains(&key);
        self.firsts.insert(key, relation.clone());
        if is_repeated { refer(cx, relation) } else { relation }
    }
}
