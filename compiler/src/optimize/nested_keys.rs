//! Puts keys in place of nested values wherever their order is looked at.
//!
//! Kernels compare nested values by their bytes. That is right for equality, unless floats are inside: -0.0 equals 0.0, and
//! any NaN another. So values with floats get keys for equality too.

use itertools::Itertools;

use crate::node::{
    Aggregation, ColumnId, Comparison, Dag, Function, NestedFunction, Node, NodeId, Op, Plan, SortOrder, Type, Window,
    WindowFunction,
};
use crate::{Diagnostic, Error, Result};

pub(super) fn compare_by_keys(mut plan: Plan) -> Result<Plan> {
    let dag = &mut plan.dag;
    if !has_nested_values(dag) {
        return Ok(plan);
    }
    let mut refused = vec![];
    plan.root = dag.rewrite(plan.root, |dag, node| {
        let Node { op, children } = dag[node].clone();
        let first = children.first().and_then(|&first| dag.type_of(first)).filter(|ty| ty.is_nested());
        let keyed = |dag: &mut Dag| {
            let keys = children.iter().map(|&value| key(dag, value)).collect_vec();
            dag.reuse_if_unchanged(node, &keys)
        };
        match (op, first) {
            // A month equals 30 days, but their bytes and their keys differ.
            (op @ (Op::Compare(_) | Op::InList), Some(ty)) if op != Op::Compare(Comparison::Same) && holds_intervals(ty) => {
                refused.push(Diagnostic::new("comparing nested values that hold intervals"));
                node
            }
            (Op::Compare(Comparison::Equal | Comparison::NotEqual | Comparison::Same) | Op::InList, Some(ty))
            | (Op::Aggregation { function: Aggregation::Count, distinct: true, .. }, Some(ty)) => {
                if ty.holds_floats() { keyed(dag) } else { node }
            }
            (Op::Compare(_) | Op::SortKey(_), Some(_)) => keyed(dag),
            (Op::Aggregation { function: function @ (Aggregation::Min | Aggregation::Max), .. }, Some(_)) => {
                let order = SortOrder { descending: function == Aggregation::Max, nulls_first: false };
                let (is_null, key) = (dag.is_null(children[0]), key(dag, children[0]));
                let counts = dag.not(is_null);
                dag.first(children[0], counts, &[(key, order)])
            }
            (Op::Aggregate { keys }, _) if keys.iter().any(|&key| has_floats_inside(dag[key].ty)) => {
                grouped_by_keys(dag, keys, &children)
            }
            (Op::Window(window), _) => {
                let is_refused = |it: &WindowFunction| {
                    matches!(*it, WindowFunction::Extreme { value, .. } if dag[value].ty.is_nested())
                };
                if window.calls.iter().any(|call| is_refused(&call.function)) {
                    refused.push(Diagnostic::new("min and max of nested values over less than the whole partition"));
                }
                windowed_by_keys(dag, node, *window)
            }
            _ => node,
        }
    });
    if refused.is_empty() { Ok(plan) } else { Err(Error::Unsupported(refused)) }
}

fn has_nested_values(dag: &Dag) -> bool {
    let makes_one = |node: &Node| match &node.op {
        Op::Literal(scalar) => scalar.ty.is_nested(),
        Op::Call(_, ty) | Op::Parameter(_, ty) => ty.is_nested(),
        _ => false,
    };
    dag.column_ids().any(|column| dag[column].ty.is_nested()) || dag.nodes().any(makes_one)
}

fn has_floats_inside(ty: Type) -> bool {
    ty.is_nested() && ty.holds_floats()
}

fn holds_intervals(ty: Type) -> bool {
    ty == Type::Interval || ty.parts().any(holds_intervals)
}

fn key(dag: &mut Dag, value: NodeId) -> NodeId {
    dag.add(Op::Call(Function::Nested(NestedFunction::OrderKey { nulls_first: false }), Type::Binary), [value])
}

/// Replaces a column by a new one, and gives the definition of that as its key.
fn key_column(dag: &mut Dag, column: &mut ColumnId) -> (ColumnId, NodeId) {
    let value = dag.column(*column);
    *column = dag.new_column("key", Type::Binary);
    (*column, key(dag, value))
}

/// Each group carries along one of the values that have its key.
fn grouped_by_keys(dag: &mut Dag, mut keys: Vec<ColumnId>, children: &[NodeId]) -> NodeId {
    let (mut computed, mut results) = (vec![], dag.definitions(children[1]).collect_vec());
    for key in &mut keys {
        if has_floats_inside(dag[*key].ty) {
            let value = dag.column(*key);
            results.push((*key, dag.aggregation(Aggregation::Any, Some(value), dag[*key].ty)));
            computed.push(key_column(dag, key));
        }
    }
    let input = dag.map(children[0], computed);
    dag.aggregate(input, keys, results)
}

fn windowed_by_keys(dag: &mut Dag, node: NodeId, mut window: Window) -> NodeId {
    // A partition's order is never seen, so its bytes will do.
    let partition = window.partition.iter_mut().filter(|column| has_floats_inside(dag[**column].ty));
    let order = window.order.iter_mut().map(|(column, _)| column).filter(|column| dag[**column].ty.is_nested());
    let columns = partition.chain(order).collect_vec();
    let computed = columns.into_iter().map(|column| key_column(dag, column)).collect_vec();
    let input = dag[node].children[0];
    let input = dag.map(input, computed);
    let keyed = dag.add(Op::Window(window.into()), [input]);
    dag.set_span(keyed, dag.span(node));
    keyed
}
