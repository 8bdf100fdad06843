//! `group_by`, its kin along an index column, and `unique`.

use super::prelude::*;
use super::{exprs, names};
use crate::frontend::polars::functions::{expect_sorted, rolling_groups, steps};
use crate::frontend::polars::plan::{Dynamic, GroupBy, Rolling};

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
    if let Some(dynamic) = &step.dynamic {
        columns.extend(tumbling_keys(&scope, dynamic)?);
        scope = scope.within(columns.values().map(Value::column), View::ALL);
    }
    let ordinal = (step.keeps_order && is_plain).then(|| scope.frame().ordinal());
    let values = scope.finishing().evaluate_all(aggregates)?;
    let mut groups = finished(&scope, ordinal);
    if !is_plain {
        groups.sort(by_keys(&scope));
    }
    groups.columns = columns;
    groups.extend(names(&step.aggregates).zip(values));
    Ok(groups)
}

/// The further keys that put each row in its window, for windows that do not overlap.
fn tumbling_keys<'a>(groups: &Scope<'a>, dynamic: &Dynamic) -> Result<Columns<'a>> {
    let Dynamic { window: Rolling { index_column, offset, period, closed_window }, every, label, .. } = dynamic;
    let (index, closed) = (groups.frame().get(index_column)?, closed_window.as_str());
    refuse_if!(period != every || !matches!(closed, "left" | "right"), "dynamic groups that overlap or leave gaps");
    refuse_if!(dynamic.start_by != "window_bound" || label == "datapoint", "dynamic groups that follow the data");
    refuse_if!(index.dtype.zone().is_some_and(|zone| zone != "UTC"), "dynamic groups in a time zone");
    refuse_if!(index.dtype.is_unsigned(), "dynamic groups of unsigned integers");
    let offset = steps(*offset, index.dtype)?;
    refuse_if!(index.dtype == Date && dynamic.include_boundaries, "the boundaries of dynamic groups of dates");
    expect_sorted(groups, index.term, "dynamic groups");
    let place = index.term.provided(index.term.is_valid(), "a window by a NULL");
    let (start, end) = if every.months != 0 || every.weeks != 0 {
        let Period { months, weeks, days, nanoseconds, is_negative, .. } = *every;
        let is_plain = (days, nanoseconds, offset, is_negative, closed) == (0, 0, 0, false, "left");
        let start = place.start_of(match (months, weeks, is_plain && index.dtype.is_temporal()) {
            (1, 0, true) => DatePart::Month,
            (3, 0, true) => DatePart::Quarter,
            (12, 0, true) => DatePart::Year,
            (0, 1, true) => DatePart::Week,
            _ => return refuse("dynamic groups of these months or weeks"),
        });
        (start, if weeks == 0 { start.plus_months(i128::from(months)) } else { start.plus(7 * start.per_day()) })
    } else {
        let size = steps(*every, index.dtype)?;
        refuse_if!(size <= 0 || offset.abs() > size, "dynamic groups with this length or offset");
        let start = (place - (offset + i128::from(closed == "right"))).divide_down(size).0 * size;
        ((start + offset).retype(place.ty()), (start + (offset + size)).retype(place.ty()))
    };
    let keys = [
        (&**index_column, if label == "left" { start } else { end }),
        ("_lower_boundary", start),
        ("_upper_boundary", end),
    ];
    let keys = keys.into_iter().take(if dynamic.include_boundaries { 3 } else { 1 });
    Ok(groups.frame().named(keys.map(|(name, key)| (name, index.with(key)))))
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
