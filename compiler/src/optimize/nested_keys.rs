//! Puts keys in place of nested values and intervals wherever their bytes would not compare as they do.
//!
//! The bytes of nested values are right for equality, but not for order. With floats or intervals they are right for neither:
//! -0.0 equals 0.0, any NaN another, and a month 30 days.

use itertools::Itertools;

use crate::node::{
    Aggregation, ColumnId, Comparison, Dag, Function, NestedFunction, Node, NodeId, Op, Plan, SortOrder, Type, Window,
    WindowFunction,
};
use crate::{Diagnostic, Error, Result};

pub(super) fn compare_by_keys(mut plan: Plan) -> Result<Plan> {
    let dag = &mut plan.dag;
    if !has_keyed_values(dag) {
        return Ok(plan);
    }
    let mut refused = vec![];
    plan.root = dag.rewrite(plan.root, |dag, node| {
        let Node { op, children } = dag[node].clone();
        let first = children.first().and_then(|&first| dag.type_of(first)).filter(|&ty| has_key(ty));
        let keyed = |dag: &mut Dag| {
            let keys = children.iter().map(|&value| key(dag, value)).collect_vec();
            dag.reuse_if_unchanged(node, &keys)
        };
        match (op, first) {
            (Op::Compare(Comparison::Equal | Comparison::NotEqual | Comparison::Same) | Op::InList, Some(ty))
            | (Op::Aggregation { function: Aggregation::Count, distinct: true, .. }, Some(ty)) => {
                if ty.has_several_spellings() { keyed(dag) } else { node }
            }
            (Op::Compare(_) | Op::SortKey(_), Some(_)) => keyed(dag),
            (Op::Aggregation { function: function @ (Aggregation::Min | Aggregation::Max), .. }, Some(Type::Nested(_))) => {
                let order = SortOrder { descending: function == Aggregation::Max, nulls_first: false };
                let (is_null, key) = (dag.is_null(children[0]), key(dag, children[0]));
                let counts = dag.not(is_null);
                dag.first(children[0], counts, &[(key, order)])
            }
            (Op::Aggregate { keys }, _) if keys.iter().any(|&key| dag[key].ty.has_several_spellings()) => {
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

fn has_keyed_values(dag: &Dag) -> bool {
    let makes_one = |node: &Node| match &node.op {
        Op::Literal(scalar) => has_key(scalar.ty),
        Op::Call(_, ty) | Op::Parameter(_, ty) | Op::Cast(ty) => has_key(*ty),
        _ => false,
    };
    dag.column_ids().any(|column| has_key(dag[column].ty)) || dag.nodes().any(makes_one)
}

fn has_key(ty: Type) -> bool {
    ty.is_nested() || ty == Type::Interval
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
        if dag[*key].ty.has_several_spellings() {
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
    let partition = window.partition.iter_mut().filter(|column| dag[**column].ty.has_several_spellings());
    let order = window.order.iter_mut().map(|(column, _)| column).filter(|column| has_key(dag[**column].ty));
    let columns = partition.chain(order).collect_vec();
    let computed = columns.into_iter().map(|column| key_column(dag, column)).collect_vec();
    let input = dag[node].children[0];
    let input = dag.map(input, computed);
    let keyed = dag.add(Op::Window(window.into()), [input]);
    dag.set_span(keyed, dag.span(node));
    keyed
}
