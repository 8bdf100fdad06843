//! The aggregates that count, add up or pick. Each gives a scalar for a group.

use super::prelude::*;
use super::selections::sorted_by;

pub const FUNCTIONS: &[Function] = &[
    Aggregate.of("sum", 1, sum),
    Aggregate.of("mean", 1, |it| it.gives(from_double(&it, mean_of(&it.scope, underlying(&it)?, it.view))?)),
    Aggregate.of("min max", 1, |call| {
        call.gives(extreme_of(&call.scope, call.x(), call.name == "max", call.expr.flag(0), call.view))
    }),
    Aggregate.of("count", 1, count).taking_opaque(),
    Aggregate.of("null_count", 0, |call| call.gives_cast(nulls(&call))),
    Aggregate.of("has_nulls", 0, |call| call.gives(nulls(&call).gt(0))),
    Aggregate.of("is_empty", 1, |it| it.gives(it.scope.count(it.expr.flag(0).then(|| it.x()), it.view).eq(0))),
    Aggregate
        .of("n_unique", 1, |call| {
            let distinct = Op::Aggregation { function: Aggregation::Count, distinct: true, ty: Type::Int64 };
            call.gives_number(
                call.scope.aggregate(distinct, Some(call.x()), call.view) + nulls(&call).gt(0).indicator(),
            )
        })
        .taking_nested(),
    Aggregate.of("bitwise_and bitwise_or bitwise_xor", 0, bitwise),
    Aggregate.of("any all", 1, any_or_all),
    Aggregate.of("first last first_non_null last_non_null", 1, first).taking_opaque(),
    Aggregate.of("item", 1, item).taking_opaque(),
    Aggregate.of("get", 0, get).taking_opaque(),
    Aggregate.of("arg_min arg_max", 0, |call| first_position(&call, at_extreme(&call, call.x()))),
    Aggregate.of("index_of", 0, |call| {
        call.expect(call.of(0) == call.of(1))?;
        call.expect_arguments(!call.values[1].is_series())?;
        first_position(&call, call.scope.narrowed(call.view, call.x().same(call.term(1))))
    }),
    Aggregate.of("min_by max_by", 0, by_extreme).evaluating(1).taking_opaque(),
];

/// The sum, in a type that cannot overflow unless it is a decimal's.
pub fn sum_of<'a>(scope: &Scope<'a>, value: Expr<'a>, view: View) -> Expr<'a> {
    let (value, ty) = match value.ty() {
        Type::Bool => (value.indicator(), WIDE),
        ty if ty.is_float() => (value, Type::Float64),
        ty => (value, Type::Decimal { precision: 38, scale: ty.scale() }),
    };
    scope.aggregate(Op::Aggregation { function: Aggregation::Sum, distinct: false, ty }, Some(value), view)
}

/// A sum in the type of Polars' result.
pub fn sum_as(total: Expr, ty: Type) -> Expr {
    match ty {
        Type::Decimal { .. } => total.retype(ty),
        _ if ty.is_float() => total.cast(ty),
        _ => total.wrap(ty),
    }
}

fn sum(call: Call) -> Result<Value> {
    call.expect(call.of(0).is_numeric() || call.of(0).is_duration())?;
    let total = sum_as(sum_of(&call.scope, call.x(), call.view), call.ty()?);
    call.gives(if call.expr.flag(0) { total } else { total.or_else(call.cx.number(0, total.ty())) })
}

pub fn mean_of<'a>(scope: &Scope<'a>, value: Expr<'a>, view: View) -> Expr<'a> {
    sum_of(scope, value, view).double() / scope.count(value, view).double()
}

/// The operand's numbers, of which a mean or a quantile is taken.
pub fn underlying<'a>(call: &Call<'a>) -> Result<Expr<'a>> {
    call.expect(call.of(0).is_temporal() || call.of(0).is_numeric() && call.ty()?.is_float())?;
    Ok(if call.of(0).is_temporal() { call.x().int64() } else { call.x() })
}

/// A mean or a quantile of the [`underlying`] numbers, in the result's type.
pub fn from_double<'a>(call: &Call<'a>, number: Expr<'a>) -> Result<Expr<'a>> {
    let ty = call.ty()?;
    let number = if call.of(0) == Date { number * i128::from(ty.per_day().unwrap_or(1)) } else { number };
    Ok(if ty.is_float() { number.cast(ty) } else { number.math(Math::Trunc, []).cast(Type::Int64).retype(ty) })
}

/// NaN is above all else, also when it is negated. So a plain minimum skips it, and a plain maximum finds it.
pub fn extreme_of<'a>(scope: &Scope<'a>, value: Expr<'a>, greatest: bool, takes_nan: bool, view: View) -> Expr<'a> {
    let flips = value.is_float() && greatest != takes_nan;
    if flips { -scope.extreme(-value, takes_nan, view) } else { scope.extreme(value, greatest, view) }
}

fn count(call: Call) -> Result<Value> {
    let counts_nulls = call.expr.flag(0);
    call.expect(counts_nulls || call.values[0].origin.is_none())?;
    call.gives_cast(call.scope.count((!counts_nulls).then(|| call.x()), call.view))
}

fn nulls<'a>(call: &Call<'a>) -> Expr<'a> {
    (call.scope.count(None, call.view) - call.scope.count(call.x(), call.view)).int64()
}

fn bitwise<'a>(call: Call<'a>) -> Result<Value<'a>> {
    let (scope, x, is_boolean) = (&call.scope, call.x(), call.of(0) == Boolean);
    call.expect(is_boolean || call.of(0).is_integer() && !call.of(0).is_wide())?;
    if is_boolean && call.name != "bitwise_xor" {
        return call.gives(scope.extreme(x, call.name == "bitwise_or", call.view));
    }
    // This refuses rolling groups, whose aggregates are windows.
    scope.partition();
    let (x, inverts) = (if is_boolean { x.indicator() } else { x }, call.name == "bitwise_and");
    let function = if call.name == "bitwise_xor" { Aggregation::BitXor } else { Aggregation::BitOr };
    // A bit is set in all if it is clear in none.
    let flipped = |bits: Expr<'a>| if inverts { (call.cx.literal(-1) - bits).wrap(x.ty()) } else { bits };
    let total = flipped(scope.aggregate(
        Op::Aggregation { function, distinct: false, ty: x.ty() },
        Some(flipped(x)),
        call.view,
    ));
    call.gives(if is_boolean { total.eq(1) } else { total })
}

fn any_or_all(call: Call) -> Result<Value> {
    call.expect(call.of(0) == Boolean)?;
    let (is_any, skips_nulls) = (call.name == "any", call.expr.flag(0));
    let found = call.scope.extreme(call.x(), is_any, call.view).or_else(call.cx.literal(!is_any));
    let is_decided = if is_any { found } else { !found };
    call.gives(if skips_nulls { found } else { found.only_if(is_decided | nulls(&call).eq(0)) })
}

fn first_in<'a>(call: &Call<'a>, view: View) -> Result<Value<'a>> {
    Ok(call.values[0].with(call.scope.pick(call.x(), call.scope.is_first(view), view)))
}

fn first(call: Call) -> Result<Value> {
    let mut view = call.view.reversed_if(call.name.starts_with("last"));
    if call.name.ends_with("non_null") {
        call.expect(call.values[0].origin.is_none())?;
        view = call.scope.narrowed(view, call.x().is_valid());
    }
    first_in(&call, view)
}

fn item(call: Call) -> Result<Value> {
    let (count, only) = (call.scope.count(None, call.view), call.scope.extreme(call.x(), true, call.view));
    let is_single = if call.expr.flag(0) { count.le(1) } else { count.eq(1) };
    Ok(call.values[0].with(only.provided(is_single, "`item` of a series that does not have one value")))
}

fn get(call: Call) -> Result<Value> {
    let (scope, index) = (&call.scope, call.int(1)?);
    let (view, index) = (call.view.reversed_if(index < 0), index.max(-1 - index));
    let found = scope.pick(call.x(), scope.position(view).eq(index), view);
    Ok(call.values[0].with(found.provided(scope.count(None, view).gt(index), "an index out of bounds")))
}

/// The rows whose key is the least or the greatest, as the function's name says.
fn at_extreme<'a>(call: &Call<'a>, key: Expr<'a>) -> View {
    let best = extreme_of(&call.scope.rowwise(), key, call.name.contains("max"), false, call.view);
    call.scope.narrowed(call.view, key.eq(best))
}

/// The position in the operand of the first of these rows.
fn first_position<'a>(call: &Call<'a>, rows: View) -> Result<Value<'a>> {
    call.gives_cast(call.scope.extreme(call.scope.position(call.view), false, rows))
}

fn by_extreme(call: Call) -> Result<Value> {
    let by = call.expr.operand(1);
    // Polars makes this of the first row of a sort.
    if by.name == "row_encode_ordered" {
        return first_in(&call, sorted_by(&call, vec![(by, call.name == "max_by", false)])?);
    }
    let key = call.scope.aligned(call.scope.rowwise().evaluate(by)?, call.view)?.as_key()?;
    call.expect_arguments(key.is_series())?;
    first_in(&call, at_extreme(&call, key.term))
}
