//! Finds the doubles that stand for an exact quotient, such as an average of decimals.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::node::{Aggregation, ColumnId, Dag, Function, NodeId, Op};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Column(ColumnId),
    Expression(NodeId),
}

/// Whether a value may be such a quotient, which has at most been chosen from others or changed its sign since.
pub fn may_be_quotient(dag: &Dag, value: NodeId) -> bool {
    let mut sources = FxHashMap::<ColumnId, Vec<Source>>::default();
    for node in dag.nodes() {
        if let Op::Define(column) = node.op {
            sources.entry(column).or_default().push(Source::Expression(node.children[0]));
        }
        for (column, copied) in node.op.copied_columns() {
            sources.entry(column).or_default().extend(copied.into_iter().map(Source::Column));
        }
    }
    let (mut waiting, mut seen) = (vec![Source::Expression(value)], FxHashSet::default());
    while let Some(source) = waiting.pop() {
        let node = match source {
            _ if !seen.insert(source) => continue,
            Source::Column(column) => {
                waiting.extend(sources.remove(&column).unwrap_or_default());
                continue;
            }
            Source::Expression(node) => &dag[node],
        };
        match node.op {
            Op::Call(Function::Quotient(_), _) => return true,
            Op::Column(column) | Op::ScalarSubquery(column) => waiting.push(Source::Column(column)),
            Op::Case | Op::Coalesce | Op::Call(Function::Negate | Function::Abs, _) => {
                waiting.extend(node.children.iter().copied().map(Source::Expression));
            }
            Op::Aggregation { function: Aggregation::Count | Aggregation::Sum, .. } => {}
            Op::Aggregation { .. } => waiting.push(Source::Expression(node.children[0])),
            _ => {}
        }
    }
    false
}
