//! Scans, and the relations that compute, filter or order the rows of one input.

use super::prelude::*;
use super::{exprs, names};
use crate::frontend::polars::functions::{fixed_height, with_flags};

pub fn scan<'a>(cx: &'a Context<'a>, table: usize) -> Result<Frame<'a>> {
    let (mut frame, mut enums) = (cx.scan(table)?, vec![]);
    for column in &cx.document.tables[table].columns {
        let stored = frame.get(&column.name)?;
        if stored.dtype != column.dtype {
            enums.push((&column.name, Value::new(convert(cx, stored, column.dtype, Misfit::Fails)?, column.dtype)));
        }
    }
    frame.extend(enums);
    Ok(frame)
}

pub fn with_row_index<'a>(mut frame: Frame<'a>, name: &str, offset: u64) -> Result<Frame<'a>> {
    let (dtype, index) = (frame.cx.document.index_type, frame.cx.column(frame.positions()) + i128::from(offset));
    frame.extend([(name, Value::new(index.retype(dtype.held()?), dtype))]);
    Ok(frame)
}

pub fn filter(scope: Scope, predicate: usize) -> Result<Frame> {
    let value = scope.full_length([scope.cx.document.expr(predicate)])?[0];
    refuse_if!(value.dtype != Boolean, "a filter of type {}", value.dtype);
    if value.term.node != scope.cx.literal(true).node {
        scope.frame().keep(value.term);
    }
    Ok(scope.into_frame())
}

pub fn with_columns<'a>(scope: Scope<'a>, items: &Named, broadcasts: bool) -> Result<Frame<'a>> {
    let height = scope.frame().height;
    refuse_if!(height == Some(0) && scope.frame().columns.is_empty(), "new columns for an empty frame");
    let values = scope.align_all(scope.evaluate_all(exprs(scope.cx, items))?, View::ALL)?;
    refuse_if!(!broadcasts && !values.iter().all(Value::is_series), "columns of different lengths");
    scope.frame().extend(names(items).zip(values));
    Ok(scope.into_frame())
}

/// The length of the series in some expressions that take nothing from the frame.
fn own_height<'a>(cx: &'a Context<'a>, mut waiting: Vec<PolarsExpr<'a>>) -> Option<u64> {
    let (mut seen, mut height) = (FxHashSet::default(), None);
    while let Some(expr) = waiting.pop() {
        if matches!(&*expr.name, "col" | "len") {
            return None;
        } else if seen.insert(expr.id) {
            height = height.or_else(|| fixed_height(cx, expr));
            waiting.extend(expr.operands());
        }
    }
    height
}

pub fn select<'a>(mut scope: Scope<'a>, items: &Named, broadcasts: bool) -> Result<Frame<'a>> {
    let (cx, exprs) = (scope.cx, exprs(scope.cx, items));
    refuse_if!(exprs.is_empty(), "a selection of no columns");
    if let Some(height) = own_height(cx, exprs.clone()) {
        scope = Scope::new(cx.blank_rows(height)?);
    }
    if exprs.iter().all(|expr| expr.is_scalar) {
        let values = scope.finishing().evaluate_all(exprs)?;
        let mut row = scope.finish();
        (row.is_total, row.height) = (true, Some(1));
        row.extend(names(items).zip(values));
        return Ok(row);
    }
    let values = scope.evaluate_all(exprs)?;
    refuse_if!(!broadcasts && !values.iter().all(Value::is_series), "columns of different lengths");
    let common =
        values.iter().filter_map(|value| value.view).find_or_first(|&view| view == View::ALL).unwrap_or(View::ALL);
    let (values, keys) = (scope.align_all(values, common)?, scope.keys_of(common));
    let mut frame = scope.into_frame();
    frame.columns = frame.named(names(items).zip(values));
    if let Some(mask) = common.mask {
        frame.keep(cx.column(mask));
    }
    if common.backwards {
        frame.reverse();
    }
    if !keys.is_empty() {
        frame.sort(keys);
    }
    Ok(frame)
}

/// Always stable, which Polars' own sort mostly is even where it does not promise to be.
pub fn sort<'a>(scope: Scope<'a>, keys: &[usize], descending: &[bool], nulls_last: &[bool]) -> Result<Frame<'a>> {
    let keys = scope.full_length(keys.iter().map(|&key| scope.cx.document.expr(key)))?;
    let by = with_flags(keys.iter().map(|key| key.term).collect(), descending, nulls_last);
    refuse_if!(by.is_none(), "a sort with more or fewer flags than keys");
    let keys = scope.keys_of(scope.sorted(View::ALL, by.unwrap_or_default()));
    scope.frame().sort(keys);
    Ok(scope.into_frame())
}
