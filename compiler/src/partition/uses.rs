//! Gives each use of a shared relation columns of its own, since the uses may be partitioned in different ways.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::node::{ColumnId, Dag, Node, NodeId, Op, Rename};

type Names = FxHashMap<ColumnId, ColumnId>;

pub(super) fn count_uses(dag: &Dag, root: NodeId) -> std::collections::HashMap<NodeId, usize> {
    dag.relations(root).into_iter().flat_map(|relation| dag.inputs(relation)).counts()
}

/// Whether a relation costs less to compute again for each use than to store.
fn is_cheap(dag: &Dag, mut relation: NodeId) -> bool {
    while matches!(dag[relation].op, Op::Filter | Op::Map) {
        relation = dag[relation].children[0];
    }
    matches!(dag[relation].op, Op::Scan { .. } | Op::Values { .. } | Op::Series { .. })
}

/// Afterwards a cheap relation has one parent, and all the parents of any other shared one are references.
pub(super) fn separate(dag: &mut Dag, root: NodeId) -> NodeId {
    let (uses, mut done) = (count_uses(dag, root), FxHashMap::<NodeId, (NodeId, Names)>::default());
    for relation in dag.relations(root) {
        let (Node { mut op, mut children }, mut all) = (dag[relation].clone(), Names::default());
        let inputs = dag.inputs(relation).collect_vec();
        for (at, input) in inputs.iter().copied().enumerate() {
            let (mut new, mut names) = done[&input].clone();
            if uses[&input] > 1 && (is_cheap(dag, new) || !matches!(op, Op::Reference(_))) {
                let renames = dag.rename(dag.output_columns(new));
                names = dag.output_columns(input).into_iter().zip(renames.iter().map(|it| it.to)).collect();
                new = match is_cheap(dag, new) {
                    true => dag.with_columns_renamed(new, &renames),
                    false => dag.add(Op::Reference(renames), [new]),
                };
            }
            children[at] = new;
            match &mut op {
                Op::Union { sources, .. } => sources[at].iter_mut().for_each(|it| *it = *names.get(it).unwrap_or(it)),
                Op::Recursive(own) => own.sources[at].iter_mut().for_each(|it| *it = *names.get(it).unwrap_or(it)),
                _ => all.extend(names),
            }
        }
        op.column_ids_mut().into_iter().for_each(|it| *it = *all.get(it).unwrap_or(it));
        let renames = all.iter().map(|(&from, &to)| Rename { from, to }).collect_vec();
        for child in children.iter_mut().skip(inputs.len()).filter(|_| !renames.is_empty()) {
            *child = dag.with_columns_renamed(*child, &renames);
        }
        let new = dag.add(op, children);
        dag.set_span(new, dag.span(relation));
        if !all.is_empty() {
            let visible = dag.output_columns(relation);
            all.retain(|column, _| visible.contains(column));
        }
        done.insert(relation, (new, all));
    }
    done[&root].0
}
