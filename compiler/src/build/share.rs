//! Relations that are computed once and used several times.

use std::collections::BTreeSet;

use super::Builder;
use super::relation::Relation;
use crate::node::{ColumnId, Dag, NodeId, Op};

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
