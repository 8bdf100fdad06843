//! Loops over the positions of a list, and the lambdas that they call.
//!
//! A loop is built under a temporary number, and then gets the least that is above those of all loops inside it. So equal
//! loops are one node, and no loop hides the variables of another.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::{apply, item, length};
use crate::Result;
use crate::build::{Builder, Typed};
use crate::node::nested::arrow_list;
use crate::node::{Function, NestedFunction, NodeId, Op};

const FIRST_TEMPORARY: u32 = 1 << 31;

/// A number that nothing has had, as long as a node is made with each.
fn temporary_number(cx: &Builder) -> u32 {
    FIRST_TEMPORARY + cx.dag.nodes().count() as u32
}

/// Builds a loop. `body` gets its number and position, and gives the operands after the count, and the result's type.
fn build_loop(
    cx: &mut Builder,
    kind: fn(u32) -> NestedFunction,
    count: NodeId,
    body: impl FnOnce(&mut Builder, u32, NodeId) -> Result<(Vec<NodeId>, DataType)>,
) -> Result<Typed> {
    let temporary = temporary_number(cx);
    let position = apply(cx, NestedFunction::Position(temporary), DataType::Int64, &[]).node;
    let (operands, arrow) = body(cx, temporary, position)?;
    let all = cx.dag.add(Op::List, operands);
    let inner = cx.dag.pre_order(all).filter_map(|node| cx.dag[node].op.nested_function()?.as_loop());
    let number = inner.max().map_or(0, |highest| highest + 1);
    let all = cx.dag.rewrite(all, |dag, node| {
        let Op::Call(Function::Nested(function), ty) = dag[node].op else { return node };
        let renumbered = match function {
            NestedFunction::Position(own) if own == temporary => NestedFunction::Position(number),
            NestedFunction::Accumulator(own) if own == temporary => NestedFunction::Accumulator(number),
            _ => return node,
        };
        dag.add(Op::Call(Function::Nested(renumbered), ty), [])
    });
    let operands = [count].into_iter().chain(cx.dag[all].children.clone()).collect_vec();
    Ok(apply(cx, kind(number), arrow, &operands))
}

/// The list of what `body` gives for each position below `count`, wherever the condition that it also gives is true.
pub fn tabulate_where(
    cx: &mut Builder,
    count: NodeId,
    body: impl FnOnce(&mut Builder, NodeId) -> Result<(NodeId, Typed)>,
) -> Result<Typed> {
    build_loop(cx, NestedFunction::Tabulate, count, |cx, _, position| {
        body(cx, position).map(|(condition, item)| (vec![condition, item.node], arrow_list(&item.arrow)))
    })
}

/// The list of what `body` gives for each position below `count`.
pub fn tabulate(
    cx: &mut Builder,
    count: NodeId,
    body: impl FnOnce(&mut Builder, NodeId) -> Result<Typed>,
) -> Result<Typed> {
    tabulate_where(cx, count, |cx, position| Ok((cx.dag.literal(true), body(cx, position)?)))
}

/// `step` gets each position and what there is so far, and gives a value of the type of `initial`.
pub fn fold(
    cx: &mut Builder,
    count: NodeId,
    initial: &Typed,
    step: impl FnOnce(&mut Builder, NodeId, Typed) -> Result<NodeId>,
) -> Result<Typed> {
    build_loop(cx, NestedFunction::Fold, count, |cx, number, position| {
        let so_far = apply(cx, NestedFunction::Accumulator(number), initial.arrow.clone(), &[]);
        Ok((vec![initial.node, step(cx, position, so_far)?], initial.arrow.clone()))
    })
}

/// As [`fold`], over the items of a list.
pub fn fold_items(
    cx: &mut Builder,
    list: &Typed,
    initial: &Typed,
    step: impl FnOnce(&mut Builder, Typed, Typed) -> Result<NodeId>,
) -> Result<Typed> {
    let count = length(cx, list);
    fold(cx, count, initial, |cx, position, so_far| {
        let item = item(cx, list, position);
        step(cx, so_far, item)
    })
}

/// The position of the first item of which the test is true, or NULL.
pub fn find_item(
    cx: &mut Builder,
    list: &Typed,
    test: impl FnOnce(&mut Builder, Typed) -> Result<NodeId>,
) -> Result<NodeId> {
    let count = length(cx, list);
    let found = build_loop(cx, NestedFunction::Find, count, |cx, _, position| {
        let item = item(cx, list, position);
        Ok((vec![test(cx, item)?], DataType::Int64))
    });
    found.map(|found| found.node)
}

/// Whether the test is true of any item. It is NULL only if the list is.
pub fn any_item(
    cx: &mut Builder,
    list: &Typed,
    test: impl FnOnce(&mut Builder, Typed) -> Result<NodeId>,
) -> Result<Typed> {
    let found = find_item(cx, list, test)?;
    Ok(cx.formula([found, list.node], |[found, list]| found.is_valid().only_if(list.is_valid())))
}

/// The list of what `change` gives for each item.
pub fn transform(
    cx: &mut Builder,
    list: &Typed,
    change: impl FnOnce(&mut Builder, Typed) -> Result<Typed>,
) -> Result<Typed> {
    let count = length(cx, list);
    tabulate(cx, count, |cx, position| {
        let item = item(cx, list, position);
        change(cx, item)
    })
}

/// The items of which the test is true.
pub fn filter(
    cx: &mut Builder,
    list: &Typed,
    test: impl FnOnce(&mut Builder, Typed) -> Result<NodeId>,
) -> Result<Typed> {
    let count = length(cx, list);
    tabulate_where(cx, count, |cx, position| {
        let item = item(cx, list, position);
        Ok((test(cx, item.clone())?, item))
    })
}

/// What stands for a parameter of a lambda while its body is built.
pub fn parameter(cx: &mut Builder, arrow: DataType) -> Typed {
    apply(cx, NestedFunction::Accumulator(temporary_number(cx)), arrow, &[])
}

/// A lambda as the argument of a function, which must [`call`] it. It has the type of its body.
pub fn lambda(cx: &mut Builder, parameters: &[Typed], body: Typed) -> Typed {
    let parts = [body.node].into_iter().chain(parameters.iter().map(|parameter| parameter.node));
    Typed { node: cx.dag.add(Op::List, parts), ..body }
}

/// The body of a [`lambda`], with the first of these values in place of its parameters.
pub fn call(cx: &mut Builder, lambda: &Typed, arguments: &[NodeId]) -> Result<Typed> {
    let (Op::List, [body, parameters @ ..]) = (&cx.dag[lambda.node].op, &cx.dag[lambda.node].children.clone()[..])
    else {
        return cx.invalid("the last argument must be a lambda, such as x -> x + 1");
    };
    let node =
        cx.dag.rewrite(*body, |_, node| parameters.iter().position(|&it| it == node).map_or(node, |at| arguments[at]));
    Ok(Typed { node, arrow: lambda.arrow.clone() })
}
