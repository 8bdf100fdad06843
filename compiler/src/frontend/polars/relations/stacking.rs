//! Frames on top of each other, and side by side.

use super::prelude::*;
use crate::build::join::Join;
use crate::build::set::union_all;
use crate::frontend::polars::functions::expect_sorted;

/// The frames have the same columns.
pub fn stacked(mut frames: Vec<Frame>, in_order: bool) -> Result<Frame> {
    let (cx, first, mut inputs) = (frames[0].cx, frames[0].columns.clone(), vec![]);
    for (number, frame) in (0..).zip(&mut frames) {
        refuse_if!(!frame.columns.keys().eq(first.keys()), "`concat` of frames with different columns");
        for (mine, theirs) in first.values().zip(frame.columns.values()) {
            refuse_if!(mine.dtype != theirs.dtype, "`concat` of columns of different types");
            refuse_if!(mine.origin != theirs.origin, "`concat` of columns of {}", mine.dtype.described(false));
        }
        let mut columns = frame.columns.values().map(Value::column).collect_vec();
        if in_order {
            columns.push(frame.column(cx.literal(number), "part"));
            columns.push(if frame.order.is_empty() { frame.column(cx.literal(0), "row") } else { frame.ordinal() });
        }
        inputs.push(frame.relation(columns));
    }
    let union = cx.with(|cx| union_all(cx, inputs))?;
    let (mut result, mut columns) = (Frame::new(cx, union.node), union.columns().into_iter());
    result.columns =
        first.into_iter().zip(&mut columns).map(|((name, value), it)| (name, value.with(cx.column(it)))).collect();
    result.order = columns.map(Key::ordinal).collect();
    result.is_total = in_order && frames.iter().all(|frame| frame.is_total);
    result.height = frames.iter().map(|frame| frame.height).sum();
    Ok(result)
}

/// The result's schema has the columns of the index, and then those for the labels and the values.
pub fn unpivot<'a>(mut frame: Frame<'a>, on: &[String], schema: &[(String, DType<'a>)]) -> Result<Frame<'a>> {
    let (cx, [index @ .., (variable, _), (value, dtype)], [_, ..]) = (frame.cx, schema, on) else {
        return refuse("`unpivot` of no columns");
    };
    frame.sequence();
    let part = |name: &String| {
        let (cell, mut part) = (frame.get(name)?, frame.copy());
        refuse_if!(cell.origin.is_some(), "`unpivot` of columns of {}", cell.described());
        let cell = Value::new(convert(cx, part.get(name)?, *dtype, Misfit::Fails)?, *dtype);
        part.columns.retain(|name, _| index.iter().any(|column| column.0 == *name));
        part.extend([(variable, Value::new(cx.literal(name.as_str()), Text)), (value, cell)]);
        Ok(part)
    };
    stacked(on.iter().map(part).try_collect::<_, _, Refusal>()?, true)
}

pub fn side_by_side(mut frames: Vec<Frame>, is_strict: bool, broadcasts: bool) -> Result<Frame> {
    let are_even = matches!(frames.iter().map(|frame| frame.height).all_equal_value(), Ok(Some(_)));
    refuse_if!(broadcasts && !are_even, "a horizontal `concat` that may broadcast");
    let (cx, mut frame) = (frames[0].cx, frames.remove(0));
    for mut other in frames {
        let same = cx.column(frame.positions()).eq(cx.column(other.positions()));
        if are_even {
            frame.attach(JoinKind::Inner, other.node(), same);
        } else {
            let mut joined = frame.join(Join::Full, &mut other, same);
            let (left, right) = (cx.column(frame.positions()), cx.column(other.positions()));
            if is_strict {
                let has_both = left.is_valid() & right.is_valid();
                joined.keep(has_both.required("a horizontal `concat` of different heights"));
            }
            let numbers = joined.column(left.or_else(right), "row");
            joined.numbered_by(numbers);
            joined.columns = frame.columns;
            frame = joined;
        }
        frame.columns.extend(other.columns);
    }
    Ok(frame)
}

/// Of keys that are not sorted, Polars makes an order of its own, so those fail.
pub fn merge_sorted<'a>(frames: Vec<Frame<'a>>, keys: &[String]) -> Result<Frame<'a>> {
    refuse_if!(keys.len() != 1, "`merge_sorted` by several keys");
    let checked = |side: Frame<'a>| {
        let (key, scope) = (side.get(&keys[0])?.as_key()?, Scope::new(side));
        expect_sorted(&scope, key.term, "`merge_sorted`");
        Ok(scope.into_frame())
    };
    let mut frame = stacked(frames.into_iter().map(checked).collect::<Result<_>>()?, true)?;
    frame.sort([Key::new(frame.get(&keys[0])?.column(), false, false)]);
    Ok(frame)
}
