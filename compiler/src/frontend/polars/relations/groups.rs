//! `group_by`, its kin along an index column, and `unique`.

use super::dynamic::windows;
use super::prelude::*;
use super::{exprs, names};
use crate::frontend::polars::functions::rolling_groups;
use crate::frontend::polars::plan::{GroupBy, Rolling};

/// The finished groups. If the input's ordinal is given, they are in the order of their first rows.
fn finished<'a>(scope: &Scope<'a>, ordinal: Option<ColumnId>) -> Frame<'a> {
    let first = ordinal.and_then(|it| scope.finishing().extreme(scope.cx.column(it), false, View::ALL).as_column());
    let mut groups = scope.finish();
    (groups.order, groups.is_total) = (first.map(Key::ordinal).into_iter().collect(), first.is_some());
    groups
}

fn by_keys(scope: &Scope) -> Vec<Key> {
    scope.partition().iter().map(|&key| Key::new(key, false, false)).collect()
}

pub fn group_by<'a>(scope: Scope<'a>, step: &GroupBy) -> Result<Frame<'a>> {
    let (keys, aggregates) = (exprs(scope.cx, &step.keys), exprs(scope.cx, &step.aggregates));
    let is_plain = step.rolling.is_none() && step.dynamic.is_none();
    refuse_if!((is_plain || !keys.is_empty()) && keys.iter().all(|key| key.is_scalar), "groups by scalars alone");
    let keys = scope.full_length(keys)?;
    refuse_if!(!is_plain && keys.iter().any(|key| key.dtype.is_nested()), "rolling or dynamic groups by a nested key");
    let mut columns = scope.frame().named(names(&step.keys).zip(keys));
    let mut scope = scope.within(columns.values().map(Value::column), View::ALL);
    if !aggregates.iter().all(|aggregate| aggregate.is_scalar) {
        return scope.evaluate_all(aggregates).and(refuse("a list for each group"));
    }
    if let Some(Rolling { index_column, offset, period, closed_window }) = &step.rolling {
        let index = scope.frame().get(index_column)?;
        let values = rolling_groups(&scope, index, [*offset, *period], closed_window)?.evaluate_all(aggregates)?;
        let (order, mut frame) = (by_keys(&scope), scope.into_frame());
        frame.columns = columns;
        frame.extend([(index_column, index)].into_iter().chain(names(&step.aggregates).zip(values)));
        frame.sort(order);
        return Ok(frame);
    }
    let mut window = None;
    if let Some(dynamic) = &step.dynamic {
        let index = scope.frame().get(&dynamic.window.index_column)?;
        let edges = windows(&scope, dynamic, index)?.map(|edge| scope.frame().column(edge, "edge"));
        (scope, window) = (scope.within(edges, View::ALL), Some((dynamic, index, edges)));
    }
    let ordinal = (step.keeps_order && is_plain).then(|| scope.frame().ordinal());
    let values = scope.finishing().evaluate_all(aggregates)?;
    if let Some((dynamic, index, edges)) = window {
        let [start, end] = edges.map(|edge| scope.cx.column(edge));
        let label = match &*dynamic.label {
            "left" => start,
            "right" => end,
            _ => scope.finishing().extreme(index.term, false, View::ALL),
        };
        let labels = [(&*dynamic.window.index_column, label), ("_lower_boundary", start), ("_upper_boundary", end)];
        let labels = labels.into_iter().take(if dynamic.include_boundaries { 3 } else { 1 });
        columns.extend(labels.map(|(name, label)| (name.to_owned(), index.with(label))));
    }
    let mut groups = finished(&scope, ordinal);
    if !is_plain {
        groups.sort(by_keys(&scope));
    }
    groups.columns = columns;
    groups.extend(names(&step.aggregates).zip(values));
    Ok(groups)
}

/// `group_by` and then `explode` of all its lists, as for the first rows of each group. No list is made: the rows stay.
pub fn exploded<'a>(scope: Scope<'a>, step: &GroupBy, empty_as_null: bool) -> Result<Frame<'a>> {
    let (cx, keys, aggregates) = (scope.cx, exprs(scope.cx, &step.keys), exprs(scope.cx, &step.aggregates));
    refuse_if!(keys.iter().all(|key| key.is_scalar), "groups by scalars alone");
    let keys = scope.full_length(keys)?;
    let columns = scope.frame().named(names(&step.keys).zip(keys));
    let scope = scope.within(columns.values().map(Value::column), View::ALL);
    let values = scope.evaluate_all(aggregates.iter().copied())?;
    let Some(view) = values.iter().find_map(|value| value.view) else { return refuse("`explode` of lists of scalars") };
    let mut values = scope.align_all(values, view)?;
    let mut stays = view.mask.map(|mask| cx.column(mask));
    if let Some(is_kept) = stays.filter(|_| empty_as_null && !aggregates.iter().any(|&it| is_never_empty(it))) {
        stays = Some(is_kept | (scope.count(None, view).eq(0) & scope.is_first(View::ALL)));
        values.iter_mut().filter(|value| value.is_series()).for_each(|value| value.term = value.term.only_if(is_kept));
    }
    let mut order = by_keys(&scope);
    if step.keeps_order {
        let ordinal = cx.column(scope.frame().ordinal());
        order = vec![Key::new(scope.column(scope.extreme(ordinal, false, View::ALL)), false, false)];
    }
    order.extend(scope.keys_of(view));
    let mut frame = scope.into_frame();
    frame.columns = columns;
    frame.extend(names(&step.aggregates).zip(values));
    stays.into_iter().for_each(|stays| frame.keep(stays));
    if view.backwards {
        frame.reverse();
    }
    frame.sort(order);
    Ok(frame)
}

/// Whether a series is sure to have a value for a group.
fn is_never_empty(expr: PolarsExpr) -> bool {
    let is_positive = |at| expr.operand(at).int().is_some_and(|count| count > 0);
    let keeps_some = match &*expr.name {
        "col" => return true,
        "slice" => expr.operand(1).int() == Some(0) && is_positive(2),
        "top_k" | "top_k_by" => is_positive(1),
        name => matches!(name, "sort" | "sort_by" | "reverse" | "unique"),
    };
    keeps_some && is_never_empty(expr.operand(0))
}

pub fn unique<'a>(scope: Scope<'a>, keep: &str, subset: Option<&[String]>, keeps_order: bool) -> Result<Frame<'a>> {
    let columns = scope.frame().columns.clone();
    let subset = subset.map_or_else(|| columns.keys().cloned().collect(), Vec::from);
    refuse_if!(subset.is_empty() || !matches!(keep, "any" | "first" | "last" | "none"), "this form of `unique`");
    let keys = subset.iter().map(|name| Ok(scope.frame().get(name)?.as_key()?.column())).collect::<Result<Vec<_>>>()?;
    let scope = scope.within(keys, View::ALL);
    if matches!(keep, "any" | "first") && columns.values().all(|value| scope.partition().contains(&value.column())) {
        let ordinal = keeps_order.then(|| scope.frame().ordinal());
        let mut groups = finished(&scope, ordinal);
        groups.columns = columns;
        return Ok(groups);
    }
    let stays = if keep == "none" {
        scope.count(None, View::ALL).eq(1)
    } else {
        scope.is_first(View::ALL.reversed_if(keep == "last"))
    };
    scope.frame().keep(stays);
    Ok(scope.into_frame())
}
