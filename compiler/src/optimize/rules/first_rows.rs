//! Finds the first row of each partition without numbering the others.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::node::{
    Aggregation, Arithmetic, Bound, ColumnId, Comparison, Exclusion, Function, Node, Op, Scalar, Slice, Value, Window,
    WindowCall, WindowFunction,
};

pub(super) const RULES: &[Rule] = &[rewrite("first-of-partition", first_of_partition)];

/// Filter(Window(x, n = row_number), n = 1) = Aggregate(x, each column = its first), by the window's partition and order.
/// `DISTINCT ON` and a correlated `LIMIT 1` come in this form. Without a partition it is a top-k.
fn first_of_partition(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Filter, &[input, predicate]) = at.parts() else { return None };
    let Node { op: Op::Window(window), children } = g.input(input)? else { return None };
    let [WindowCall { column: number, function: WindowFunction::Count(None), frame, excluded: Exclusion::Nothing }] =
        window.calls[..]
    else {
        return None;
    };
    let [Bound::Unbounded, Bound::Rows(last @ (-1 | 0))] = frame else { return None };
    let first = last + 1;
    let keeps_only_first = |test: &Id| {
        let test = g.expression(*test);
        let (Op::Compare(comparison), [subject, bound]) = (&test.op, &test.operands[..]) else { return false };
        let most = match (comparison, bound.literal().and_then(Value::as_exact)) {
            (Comparison::Equal | Comparison::LessOrEqual, Some(bound)) => bound,
            (Comparison::Less, Some(bound)) => bound - 1,
            _ => return false,
        };
        subject.column() == Some(number) && most == i128::from(first)
    };
    if !g.conjuncts(predicate).iter().any(keeps_only_first) || g.is_valued(window.ordinal) {
        return None;
    }
    let sort_key = |(column, order)| {
        let value = g.column(column);
        g.add(Op::SortKey(order), [value])
    };
    let keys = window.keys().into_iter().map(sort_key).collect_vec();
    let (partition, order) = keys.split_at(window.partition.iter().unique().count());
    let (rows, keys, fetch) = match partition {
        [] => (children[0], order, Some(1)),
        _ => (first_of_groups(g, children[0], &window, order), partition, None),
    };
    // Pruning drops the sort of the groups unless something follows the window's order.
    let (list, first) = (g.add(Op::List, keys.iter().copied()), g.literal(first));
    let sorted = g.add(Op::Sort { ordinal: window.ordinal, slice: Slice { offset: 0, fetch } }, [rows, list]);
    let numbered = g.map(sorted, vec![(number, first)]);
    Some(g.filter(numbered, [predicate]))
}

/// The columns keep their ids, and pruning drops those that nothing uses.
fn first_of_groups(g: &mut Graph, input: Id, window: &Window, order: &[Id]) -> Id {
    let (mut keys, mut computed) = (vec![], vec![]);
    for &column in window.partition.iter().unique() {
        let ty = g.dag()[column].ty;
        if !ty.is_float() {
            keys.push(column);
            continue;
        }
        // A group shows either zero, but the row has its own. So the key is a copy.
        let (key, operands) =
            (g.dag_mut().new_column("key", ty), [g.column(column), g.literal(Scalar { ty, value: Value::float(0.0) })]);
        computed.push((key, g.add(Op::Call(Function::Ieee(Arithmetic::Add), ty), operands)));
        keys.push(key);
    }
    let carried: Vec<ColumnId> = g.relation(input).columns.iter().copied().filter(|it| !keys.contains(it)).collect();
    let first = |column: ColumnId| {
        let (operands, ty) = ([g.column(column), g.literal(true)], g.dag()[column].ty);
        let first = Op::Aggregation { function: Aggregation::First, distinct: false, ty };
        (column, g.add(first, operands.into_iter().chain(order.iter().copied())))
    };
    let firsts = carried.into_iter().map(first).collect_vec();
    let (input, list) = (g.map(input, computed), g.define(firsts));
    g.add(Op::Aggregate { keys }, [input, list])
}
