//! Which columns each relation must yield, and how many relations read it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::node::{ColumnId, JoinKind, NodeId, Op, Plan, Rename};

#[derive(Default)]
pub(super) struct Demand {
    pub columns: BTreeSet<ColumnId>,
    pub readers: usize,
}

pub(super) fn demands(plan: &Plan) -> FxHashMap<NodeId, Demand> {
    let dag = &plan.dag;
    let mut demands = FxHashMap::<NodeId, Demand>::default();
    // Parents come before their children, so a shared relation has heard from all its readers.
    for relation in dag.post_order(plan.root).into_iter().rev().filter(|&node| dag[node].op.is_relation()) {
        let node = &dag[relation];
        let above = &demands.entry(relation).or_default().columns;
        let renamed = |renames: &[Rename]| {
            renames.iter().filter(|rename| above.contains(&rename.to)).map(|rename| rename.from).collect::<Vec<_>>()
        };
        let mut wanted = above.clone();
        match &node.op {
            Op::Reference(renames) | Op::Join(JoinKind::Left(renames) | JoinKind::Single(renames)) => {
                wanted.extend(renamed(renames));
            }
            Op::Join(JoinKind::Full { left, right }) => wanted.extend([renamed(left), renamed(right)].concat()),
            Op::Aggregate { keys } => wanted.extend(keys),
            Op::Window(window) => wanted.extend(window.inputs()),
            Op::Limit { order, .. } => wanted.extend(order),
            Op::Union { sources, .. } => wanted.extend(sources.iter().flatten()),
            Op::Output { columns, order } => wanted.extend(columns.iter().map(|output| output.column).chain(*order)),
            _ => {}
        }
        let (inputs, expressions): (Vec<NodeId>, Vec<NodeId>) =
            node.children.iter().partition(|&&child| dag[child].op.is_relation());
        wanted.extend(expressions.into_iter().flat_map(|expression| dag.columns_used(expression)));
        for input in inputs {
            let demand = demands.entry(input).or_default();
            demand.readers += 1;
            demand.columns.extend(dag.output_columns(input).into_iter().filter(|column| wanted.contains(column)));
        }
    }
    demands
}
