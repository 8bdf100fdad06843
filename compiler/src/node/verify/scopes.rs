//! Every column is defined beneath its uses, or by a query around them.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::node::{ColumnId, Dag, JoinKind, NestedFunction, Node, NodeId, Op, Rename};

type Columns = BTreeSet<ColumnId>;

/// `order` has children before their parents, and ends in the root.
pub(super) fn check(dag: &Dag, order: &[NodeId]) -> Result<(), String> {
    // What each node uses that nothing beneath it defines.
    let mut outer = FxHashMap::<NodeId, Columns>::default();
    for &node in order {
        let Node { op, children } = &dag[node];
        let inputs: Vec<Columns> =
            dag.inputs(node).map(|input| dag.output_columns(input).into_iter().collect()).collect();
        let mut needed: Columns = op.column().into_iter().collect();
        for (at, child) in children.iter().enumerate() {
            let visible = match op {
                _ if !dag[*child].op.is_relation() => &inputs[..],
                Op::Join(_) => &inputs[..at],
                _ => &[],
            };
            needed.extend(outer[child].iter().filter(|column| !visible.iter().any(|input| input.contains(column))));
        }
        for (input, column) in named(op) {
            if !inputs[input].contains(&column) {
                return Err(format!("node {node} names {}, which its input lacks", dag.column_text(column)));
            }
        }
        if op.is_relation() && !matches!(op, Op::Output { .. }) && !dag.output_columns(node).into_iter().all_unique() {
            return Err(format!("node {node} has a column twice"));
        }
        outer.insert(node, needed);
    }
    match order.last().and_then(|root| outer[root].first()) {
        Some(&column) => Err(format!("{} is used where it is not defined", dag.column_text(column))),
        None => Ok(()),
    }
}

/// Each variable of a loop is used only within it, with no relation between them, and has the loop's type.
pub(super) fn check_loops(dag: &Dag, root: NodeId) -> Result<(), String> {
    if !dag.nodes().any(|node| node.op.is_variable()) {
        return Ok(());
    }
    let free = dag.free_variables(root);
    let is_own = |node: NodeId, number: u32| {
        let folded = matches!(dag[node].op.nested_function(), Some(NestedFunction::Fold(_))).then(|| dag.type_of(node));
        let mut waiting = dag[node]
            .children
            .last()
            .copied()
            .into_iter()
            .chain(dag[node].children.get(1).copied().filter(|_| folded.is_none()))
            .collect_vec();
        let mut seen = BTreeSet::new();
        while let Some(under) = waiting.pop() {
            if free[&under].contains(&number) && seen.insert(under) {
                let is_accumulator = dag[under].op.nested_function() == Some(NestedFunction::Accumulator(number));
                if is_accumulator && folded != Some(dag.type_of(under)) {
                    return false;
                }
                waiting.extend(&dag[under].children);
            }
        }
        true
    };
    let is_sound = |node: &NodeId| match dag[*node].op.nested_function().and_then(NestedFunction::as_loop) {
        Some(number) => is_own(*node, number),
        None => !dag[*node].op.is_relation() || free[node].is_empty(),
    };
    match free.keys().filter(|node| !is_sound(node)).min() {
        Some(node) => Err(format!("node {node} uses a variable outside its loop")),
        None => Ok(()),
    }
}

/// The columns that the operator itself names, each with the input that must have it.
fn named(op: &Op) -> Vec<(usize, ColumnId)> {
    let old = |renames: &[Rename]| renames.iter().map(|rename| rename.from).collect_vec();
    let by_input = match op {
        Op::ScalarSubquery(column) => vec![vec![*column]],
        Op::Join(JoinKind::Left(right) | JoinKind::Single(right)) => vec![vec![], old(right)],
        Op::Join(JoinKind::Full { left, right }) => vec![old(left), old(right)],
        Op::Aggregate { keys } => vec![keys.clone()],
        Op::Limit { order, .. } => vec![order.iter().copied().collect()],
        Op::Union { sources, .. } => sources.clone(),
        Op::Recursive(recursion) => recursion.sources.to_vec(),
        Op::Reference(renames) => vec![old(renames)],
        Op::Output { columns, order } => vec![columns.iter().map(|it| it.column).chain(*order).collect()],
        Op::Window(window) => vec![window.inputs()],
        _ => vec![],
    };
    by_input.into_iter().enumerate().flat_map(|(input, all)| all.into_iter().map(move |it| (input, it))).collect()
}
