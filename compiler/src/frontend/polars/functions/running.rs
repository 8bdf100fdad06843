//! Functions of the rows before or after a row: shifts, fills, ranks, exponential weights and products.

mod recurrences;

use super::FAR;
use super::aggregates::{extreme_of, from_double, mean_of};
use super::arithmetic::{Operation, operate};
use super::prelude::*;

pub const SO_FAR: [Bound; 2] = [Bound::Unbounded, Bound::Rows(0)];

pub const FUNCTIONS: &[Function] = &[
    Sequential.of("shift shift_and_fill", 0, shift).taking_opaque(),
    Sequential.of("diff", 1, diff),
    Sequential.of("pct_change", 0, |call| {
        call.expect(call.of(0).is_number())?;
        let x = call.operand_as(0, call.dtype()?)?;
        let earlier = shifted(&call.scope, x, call.view, call.int(1)?);
        call.gives((x - earlier) / earlier)
    }),
    Sequential.of("rle_id", 0, |call| {
        let (scope, x, view) = (&call.scope, call.x(), call.view);
        let goes_on = x.same(shifted(scope, x, view, 1)) | scope.position(view).eq(0);
        call.gives_cast(scope.framed(SO_FAR, None).count(call.cx.literal(true).only_if(!goes_on), view))
    }),
    Sequential.of("fill_null_with_strategy", 2, fill),
    Sequential.of("interpolate", 1, interpolate),
    Sequential.of("rank", 3, rank),
    Sequential.of("ewm_mean ewm_var ewm_std", 5, recurrences::weighted),
    Sequential.of("ewm_sum", 3, recurrences::weighted_sum),
    Sequential.of("ewm_mean_by ewm_sum_by", 1, recurrences::weighted_by_time),
    Sequential.of("cum_prod", 1, recurrences::running_product),
    Aggregate.of("product", 0, recurrences::product),
];

/// The value so many rows earlier.
pub fn shifted<'a>(scope: &Scope<'a>, value: Expr<'a>, view: View, rows: i128) -> Expr<'a> {
    let by = Steps::Fixed(-rows.clamp(-FAR, FAR) as i64);
    scope.window(WindowFunction::Shifted { value: scope.column(value), by }, value.ty(), view)
}

fn shift(call: Call) -> Result<Value> {
    let (scope, value) = (&call.scope, call.values[0]);
    let by = match call.expr.operand(1).int() {
        Some(rows) => Steps::Fixed(-rows.clamp(-FAR, FAR) as i64),
        None => {
            call.expect_arguments(call.of(1).is_integer() && !call.values[1].is_series())?;
            let rows = call.term(1).provided(call.term(1).is_valid(), "a shift by NULL");
            Steps::Column(scope.column((rows * -1).int64()))
        }
    };
    let shift = |term| scope.window(WindowFunction::Shifted { value: scope.column(term), by }, term.ty(), call.view);
    let moved = shift(value.term);
    if call.name == "shift" {
        return Ok(value.with(moved));
    }
    call.expect(value.origin.is_none() && call.dtype()? == value.dtype)?;
    call.expect_arguments(!call.values[2].is_series())?;
    let is_inside = shift(call.cx.literal(true)).is_valid();
    call.gives(is_inside.choose(moved, call.operand_as(2, value.dtype)?))
}

fn diff(call: Call) -> Result<Value> {
    refuse_if!(call.expr.options[0] != "ignore", "`diff` that drops rows");
    let dtype = if call.of(0).is_integer() { call.dtype()? } else { call.of(0) };
    let value = Value::new(call.operand_as(0, dtype)?, dtype);
    let earlier = value.with(shifted(&call.scope, value.term, call.view, call.int(1)?));
    call.gives(operate(&call, value, Operation::Subtract, earlier)?)
}

/// The last value of a frame that is not NULL.
fn latest<'a>(scope: &Scope<'a>, value: Expr<'a>, view: View, frame: [Bound; 2]) -> Expr<'a> {
    let function = WindowFunction::Nth { value: scope.column(value), number: Steps::Fixed(-1), skips_nulls: true };
    scope.framed(frame, None).window(function, value.ty(), view)
}

fn fill(call: Call) -> Result<Value> {
    let (scope, x, strategy) = (&call.scope, call.x(), call.expr.option(0)?);
    if let "forward" | "backward" = strategy {
        let frame = call.expr.option::<Option<i64>>(1)?.map_or(SO_FAR, |limit| [Bound::Rows(-limit), Bound::Rows(0)]);
        return call.gives(latest(scope, x, call.view.reversed_if(strategy == "backward"), frame));
    }
    call.expect(call.dtype()?.is_number())?;
    call.gives(x.or_else(match strategy {
        "mean" => from_double(&call, mean_of(scope, x, call.view))?,
        "min" | "max" => extreme_of(scope, x, strategy == "max", false, call.view),
        "zero" | "one" => call.cx.number((strategy == "one").into(), x.ty()),
        _ => return call.wrong_arguments(),
    }))
}

fn interpolate(call: Call) -> Result<Value> {
    if call.expr.options[0] == "nearest" {
        return nearest(call);
    }
    call.expect(call.of(0).is_number())?;
    call.expect_arguments(call.expr.options[0] == "linear")?;
    let (scope, x) = (&call.scope, call.operand_as(0, call.dtype()?)?);
    let place = scope.position(call.view).cast(x.ty());
    let [[low, start], [high, end]] = [false, true].map(|ahead| {
        [x, place.only_if(x.is_valid())].map(|it| latest(scope, it, call.view.reversed_if(ahead), SO_FAR))
    });
    call.gives(x.or_else(low + (place - start) * ((high - low) / (end - start))))
}

/// A NULL between two values takes the nearer, and in a tie the later.
fn nearest(call: Call) -> Result<Value> {
    call.expect(call.of(0).is_number() || call.of(0).is_temporal() || call.of(0).is_decimal())?;
    let (scope, x, place) = (&call.scope, call.x(), call.scope.position(call.view));
    let [[low, start], [high, end]] = [false, true].map(|ahead| {
        [x, place.only_if(x.is_valid())].map(|it| latest(scope, it, call.view.reversed_if(ahead), SO_FAR))
    });
    let is_nearer = (place - start).lt(end - place);
    call.gives(is_nearer.choose(low, high).only_if(is_nearer.is_valid()))
}

/// From 1. Equal values share the mean of their ranks.
pub fn average_rank<'a>(scope: &Scope<'a>, value: Expr<'a>, view: View, descending: bool) -> Expr<'a> {
    let view = scope.sorted(view, [(value, descending, true)]);
    let through = |group| scope.framed([Bound::Unbounded, Bound::Groups(group)], Some(scope.keys_of(view)[0]));
    (through(-1).count(None, view) + through(0).count(None, view) + 1).double() * 0.5
}

fn rank(call: Call) -> Result<Value> {
    let scope = &call.scope;
    let view = scope.sorted(call.view, [(call.x(), call.expr.flag(1), true)]);
    let by_value = |end| scope.framed([Bound::Unbounded, end], Some(scope.keys_of(view)[0]));
    let rows_through = |group| by_value(Bound::Groups(group)).count(None, view);
    let rank = match call.expr.option(0)? {
        "ordinal" => scope.position(view) + 1,
        "dense" => by_value(Bound::Unbounded).window(WindowFunction::PeerGroup, Type::Int64, view),
        "min" => rows_through(-1) + 1,
        "max" => rows_through(0),
        "average" => average_rank(scope, call.x(), call.view, call.expr.flag(1)),
        _ => return call.wrong_arguments(),
    };
    call.gives(rank.cast(call.ty()?).only_if(call.x().is_valid()))
}
