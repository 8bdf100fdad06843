//! Functions that filter or reorder a series, and those that tell its repeats.

use super::prelude::*;
use crate::frontend::polars::frame::NO_END;

pub const FUNCTIONS: &[Function] = &[
    Sequential.of("filter", 0, filter).taking_opaque(),
    Sequential.of("drop_nulls", 0, |call| kept(&call, call.view, call.x().is_valid())),
    Sequential.of("drop_nans", 0, |call| match call.x().is_float() {
        true => kept(&call, call.view, !call.x().is_nan().is_true()),
        false => Ok(call.values[0]),
    }),
    Sequential.of("slice", 0, slice).evaluating(1).taking_opaque(),
    Sequential.of("gather_every", 2, gather_every).taking_opaque(),
    Sequential.of("gather", 0, gather).taking_opaque(),
    Sequential.of("reverse", 0, |call| Ok(call.values[0].seen(call.view.reversed_if(true)))).taking_opaque(),
    Sequential.of("sort", 3, |call| {
        Ok(call.values[0].seen(call.scope.sorted(call.view, [(call.x(), call.expr.flag(2), call.expr.flag(1))])))
    }),
    Sequential.of("sort_by", 3, sort_by).evaluating(1).taking_opaque(),
    Sequential.of("arg_sort", 2, |call| {
        positions(&call, call.scope.sorted(call.view, [(call.x(), call.expr.flag(0), call.expr.flag(1))]))
    }),
    Sequential.of("argwhere", 0, |call| {
        call.expect(call.of(0) == Boolean)?;
        positions(&call, call.scope.narrowed(call.view, call.x()))
    }),
    Sequential.of("top_k top_k_by", 1, top_k),
    Sequential.of("is_first_distinct is_last_distinct", 0, |call| {
        call.gives(equals(&call).is_first(call.view.reversed_if(call.name == "is_last_distinct")))
    }),
    Sequential.of("is_unique", 0, |call| call.gives(equals(&call).count(None, call.view).eq(1))),
    Sequential.of("is_duplicated", 0, |call| call.gives(equals(&call).count(None, call.view).gt(1))),
    Sequential.of("unique", 1, |call| kept(&call, call.view, equals(&call).is_first(call.view))),
    Sequential.of("mode", 1, |call| {
        let (equals, view) = (equals(&call), call.view);
        let count = equals.count(None, view);
        kept(&call, view, count.eq(call.scope.extreme(count, true, view)) & equals.is_first(view))
    }),
    Sequential.of("arg_unique", 0, |call| {
        positions(&call, call.scope.narrowed(call.view, equals(&call).is_first(call.view)))
    }),
    Sequential.of("unique_counts", 0, |call| {
        let (equals, view) = (equals(&call), call.view);
        Ok(call.gives_cast(equals.count(None, view))?.seen(call.scope.narrowed(view, equals.is_first(view))))
    }),
];

/// The other rows become NULL, so that nothing later fails on them.
fn kept<'a>(call: &Call<'a>, view: View, condition: Expr<'a>) -> Result<Value<'a>> {
    let view = call.scope.narrowed(view, condition);
    Ok(call.values[0].with(view.mask.map_or(call.x(), |mask| call.x().only_if(call.cx.column(mask)))).seen(view))
}

/// The positions in the operand of a view's rows.
fn positions<'a>(call: &Call<'a>, view: View) -> Result<Value<'a>> {
    Ok(call.gives_cast(call.scope.position(call.view))?.seen(view))
}

/// The groups of equal values.
fn equals<'a>(call: &Call<'a>) -> Scope<'a> {
    call.scope.within([call.scope.column(call.x())], call.scope.root)
}

fn filter(call: Call) -> Result<Value> {
    call.expect(call.of(1) == Boolean)?;
    kept(&call, call.view, call.term(1))
}

fn slice(call: Call) -> Result<Value> {
    if call.expr.operands().skip(1).any(|bound| bound.name != "lit") {
        return computed_slice(call);
    }
    let offset = call.int(1)?;
    let length = call.constant(2, |it| it.int().map(Some).or(it.constant("NoneType").map(|_| None)))?;
    call.expect_arguments(length.is_none_or(|length| length >= 0))?;
    let position = call.scope.position(call.view.reversed_if(offset < 0));
    let place = if offset < 0 { call.cx.literal(-1) - position } else { position };
    let ends = length.filter(|&length| offset < 0 || length < NO_END.into()).map(|length| place.lt(offset + length));
    kept(&call, call.view, call.cx.all([place.ge(offset)].into_iter().chain(ends)))
}

/// With bounds that are scalars of each group, as in `head(pl.len() // 2)`.
fn computed_slice(call: Call) -> Result<Value> {
    let bounds = call.scope.rowwise().evaluate_all(call.expr.operands().skip(1))?;
    let (offset, length) = (bounds[0], bounds[1]);
    let are_whole = offset.dtype.is_integer() && (length.dtype.is_integer() || length.dtype == Null);
    call.expect_arguments(are_whole && !offset.is_series() && !length.is_series())?;
    let length = if length.dtype == Null { call.cx.literal(i64::MAX) } else { length.term };
    let are_usual = (offset.term.is_valid() & length.ge(0)).is_true();
    let from_end = call.scope.count(None, call.view) + offset.term;
    let place = call.scope.position(call.view) - offset.term.lt(0).choose(from_end, offset.term.retype(WIDE));
    kept(
        &call,
        call.view,
        (place.ge(0) & place.lt(length)).provided(are_usual, "a slice with a NULL or a negative length"),
    )
}

fn gather_every(call: Call) -> Result<Value> {
    let (offset, step, position) =
        (call.expr.option::<i128>(0)?, call.expr.option::<i128>(1)?, call.scope.position(call.view));
    call.expect_arguments(step > 0)?;
    kept(&call, call.view, position.ge(offset) & (position % step).eq(offset % step))
}

/// With an index for each row.
fn gather(call: Call) -> Result<Value> {
    call.expect(call.of(1).is_integer())?;
    call.expect_arguments(call.values[1].is_series())?;
    let (index, count) = (call.term(1), call.scope.count(None, call.view));
    let index = index.lt(0).choose(index + count, index.retype(WIDE));
    let index = index.provided(index.ge(0) & index.lt(count), "an index out of bounds");
    Ok(call.values[0].with(call.scope.at(call.x(), call.view, index)))
}

/// Each key with its flags, unless their numbers differ. One flag stands for all.
pub fn with_flags<T>(keys: Vec<T>, descending: &[bool], nulls_last: &[bool]) -> Option<Vec<SortBy<T>>> {
    let fit = [descending, nulls_last].iter().all(|flags| flags.len() == 1 || flags.len() == keys.len());
    fit.then(|| {
        itertools::izip!(keys, descending.iter().copied().cycle(), nulls_last.iter().copied().cycle()).collect()
    })
}

fn sort_by(call: Call) -> Result<Value> {
    let (nulls_last, descending): (Vec<_>, Vec<_>) = (call.expr.option(1)?, call.expr.option(2)?);
    let Some(by) = with_flags(call.expr.operands().skip(1).collect(), &descending, &nulls_last) else {
        return call.wrong_arguments();
    };
    Ok(call.values[0].seen(sorted_by(&call, by)?))
}

/// The view of the first operand, sorted by some expressions.
pub fn sorted_by<'a>(call: &Call<'a>, packed: Vec<SortBy<PolarsExpr<'a>>>) -> Result<View> {
    let keys: Vec<_> =
        packed.into_iter().map(|(key, down, last)| key.sort_keys(down, last)).flatten_ok().try_collect()?;
    let values = call.scope.align_all(call.scope.rowwise().evaluate_all(keys.iter().map(|key| key.0))?, call.view)?;
    values.iter().try_for_each(|value| call.expect_arguments(value.as_key()?.is_series()))?;
    Ok(call.scope.sorted(call.view, values.iter().zip(keys).map(|(value, key)| (value.term, key.1, key.2))))
}

fn top_k(call: Call) -> Result<Value> {
    let (keys, reverse) = match call.name {
        "top_k" => (&call.values[..1], vec![call.expr.flag(0)]),
        _ => (&call.values[2..], call.expr.option(0)?),
    };
    call.expect_arguments(keys.len() == reverse.len() && keys.iter().all(Value::is_series) && call.int(1)? >= 0)?;
    let view = call.scope.sorted(call.view, keys.iter().zip(reverse).map(|(key, reverse)| (key.term, !reverse, true)));
    kept(&call, view, call.scope.position(view).lt(call.int(1)?))
}
