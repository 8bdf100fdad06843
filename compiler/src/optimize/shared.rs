//! Keeps out of a shared relation the rows that none of its uses wants. No rule can, since each sees only one use.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::analysis::Deriver;
use crate::node::{ColumnId, Dag, NodeId, Op, Rename};

/// For each column of the shared relation, what one use asks of it alone.
type Wants = BTreeMap<ColumnId, Vec<NodeId>>;

/// Where every use tests a column, the relation is filtered by the `Or` of those tests. The uses keep theirs.
pub(super) fn filter_shared(dag: &mut Dag, root: NodeId, deriver: &mut Deriver) -> NodeId {
    let order = dag.post_order(root);
    let edges = order.iter().flat_map(|&parent| dag[parent].children.iter().map(move |&child| (child, parent)));
    let parents = edges.filter(|(child, _)| dag[*child].op.is_relation()).into_group_map();
    if parents.values().all(|uses| uses.len() < 2) {
        return root;
    }
    let (properties, mut rebuilt) = (deriver.analyse(dag, root), FxHashMap::default());
    let wants = |dag: &mut Dag, reference: NodeId| {
        let (Op::Reference(renames), &[filter]) = (dag[reference].op.clone(), &parents.get(&reference)?[..]) else {
            return None;
        };
        let (tests, mut wants) =
            ((dag[filter].op == Op::Filter).then(|| dag.conjuncts(dag[filter].children[1]))?, Wants::new());
        for test in tests {
            let known = properties[&test].expression();
            if let Some(&Rename { from, to }) = renames.iter().find(|rename| known.columns.iter().eq([&rename.to]))
                && !known.value.may_fail
            {
                wants.entry(from).or_default().push(dag.with_columns_renamed(test, &[Rename { from: to, to: from }]));
            }
        }
        Some(wants)
    };
    for node in order {
        let children = dag[node].children.iter().map(|child| rebuilt[child]).collect_vec();
        let mut new = dag.reuse_if_unchanged(node, &children);
        let uses = parents.get(&node).filter(|uses| uses.len() > 1);
        if let Some(all) = uses.and_then(|uses| uses.iter().map(|&it| wants(dag, it)).collect::<Option<Vec<_>>>()) {
            let either = |column: &ColumnId| {
                let each: Vec<_> =
                    all.iter().map(|wants| Some(dag.and(wants.get(column)?.clone()))).collect::<Option<_>>()?;
                Some(dag.or(each))
            };
            let tests = all[0].keys().filter_map(either).collect_vec();
            new = dag.filter(new, tests);
        }
        rebuilt.insert(node, new);
    }
    rebuilt[&root]
}
