//! Turns lists into rows.

use itertools::Itertools;

use super::{item, length};
use crate::build::relation::Relation;
use crate::build::share::free_columns;
use crate::build::{Builder, Typed};
use crate::node::{ColumnId, NodeId, Op, Slice, SortOrder, Type};

/// Each row so many times, in order, and the number of each copy, from 0.
pub fn repeat_rows(cx: &mut Builder, rows: Relation, count: NodeId) -> (Relation, NodeId) {
    let number = cx.dag.new_column("position", Type::Int64);
    (repeat_as(cx, rows, count, number), cx.dag.column(number))
}

fn repeat_as(cx: &mut Builder, rows: Relation, count: NodeId, number: ColumnId) -> Relation {
    let mut source = rows.node;
    while cx.dag[source].op == Op::Map {
        source = cx.dag[source].children[0];
    }
    let is_one_row = matches!(&cx.dag[source].op, Op::Values { rows, .. } if rows.len() <= 1);
    // The copies of a row stay together even if the rows have no order.
    let (input, order) = match rows.order {
        None if !is_one_row => {
            let (sorted, ordinal) = cx.dag.sort(rows.node, [], Slice::default());
            (sorted, Some(ordinal))
        }
        order => (rows.node, order),
    };
    let node = cx.dag.add(Op::Repeat { number }, [input, count]);
    let keys = order.into_iter().chain([number]).map(|key| (cx.dag.column(key), SortOrder::default())).collect();
    Relation { node, ..rows }.sort(cx, keys)
}

/// The rows that [`unnest`] gives.
pub struct Unnested {
    pub rows: Relation,
    /// The row's item of each list, which is NULL past the end of a shorter one.
    pub items: Vec<Typed>,
    /// The position of those items, from 0. It is NULL in a row that was only kept.
    pub position: NodeId,
}

/// A row for each item of the longest of some lists. A row whose lists have none is dropped, unless it `keeps_rows`.
pub fn unnest(cx: &mut Builder, mut rows: Relation, lists: &[Typed], keeps_rows: bool) -> Unnested {
    let columns = rows.materialize(cx, lists.iter().map(|list| ("list", list.clone())));
    let lists =
        columns.into_iter().zip(lists).map(|(id, it)| Typed { node: cx.dag.column(id), ..it.clone() }).collect_vec();
    let mut longest = cx.dag.literal(0_i64);
    for (at, list) in lists.iter().enumerate() {
        let count = length(cx, list);
        let longer = cx.formula([count, longest], |[count, longest]| count.gt(longest).choose(count, longest)).node;
        longest = if at == 0 && lists.len() == 1 { count } else { longer };
    }
    let count = if keeps_rows { cx.formula([longest], |[it]| it.gt(1).choose(it, 1)).node } else { longest };
    let (rows, number) = repeat_rows(cx, rows, count);
    let items = lists.iter().map(|list| item(cx, list, number)).collect();
    let position = match keeps_rows {
        true => cx.formula([number, longest], |[number, longest]| number.only_if(longest.gt(0))).node,
        false => number,
    };
    Unnested { rows, items, position }
}

/// An inner or a left join, if its right side only repeats one row as often as the left row says. The left rows are then
/// repeated in their place, which needs no join at all.
pub fn repeat_left_rows(cx: &mut Builder, keeps_rows: bool, left: &Relation, right: &Relation) -> Option<Relation> {
    // The lists of definitions above a relation, from the lowest.
    let maps = |mut node: NodeId| {
        let mut lists = vec![];
        while cx.dag[node].op == Op::Map {
            lists.insert(0, cx.dag[node].children[1]);
            node = cx.dag[node].children[0];
        }
        (lists, node)
    };
    let (above, sort) = maps(right.node);
    let Op::Sort { slice: Slice { offset: 0, fetch: None }, .. } = cx.dag[sort].op else { return None };
    let repeat = cx.dag[sort].children[0];
    let Op::Repeat { number } = cx.dag[repeat].op else { return None };
    let ((below, leaf), count) = (maps(cx.dag[repeat].children[0]), cx.dag[repeat].children[1]);
    let is_one_row = matches!(&cx.dag[leaf].op, Op::Values { columns, rows } if columns.is_empty() && rows.len() == 1);
    let (own, free) = (cx.dag.output_columns(left.node), free_columns(&cx.dag, right.node));
    let computed = above.iter().flat_map(|&list| cx.dag.definitions(list)).map(|(column, _)| column).collect_vec();
    let can_be_padded = right.columns().iter().all(|column| computed.contains(column));
    if !is_one_row || !own.iter().any(|column| free.contains(column)) || keeps_rows && !can_be_padded {
        return None;
    }
    let node = below.into_iter().fold(left.node, |rows, list| cx.dag.add(Op::Map, [rows, list]));
    let has_items = cx.formula([count], |[count]| count.gt(0)).node;
    let count =
        if keeps_rows { cx.formula([has_items, count], |[any, count]| any.choose(count, 1)).node } else { count };
    let mut rows = repeat_as(cx, Relation { node, ..left.clone() }, count, number);
    for list in above {
        let mut definitions = cx.dag.definitions(list).collect_vec();
        definitions.iter_mut().filter(|_| keeps_rows).for_each(|(_, value)| *value = cx.only_if(has_items, *value));
        rows.node = cx.dag.map(rows.node, definitions);
    }
    rows.fields.extend_from_slice(&right.fields);
    Some(rows)
}
