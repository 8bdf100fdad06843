//! Aggregates of the rows around each row: cumulative and rolling functions, and rolling groups.

use super::FAR;
use super::aggregates::{extreme_of, mean_of, sum_as, sum_of};
use super::prelude::*;
use super::running::{SO_FAR, shifted};
use super::statistics::per_freedom;
use super::zones::Zone;
use crate::node::{Rounding, Value as Folded};

pub const FUNCTIONS: &[Function] = &[
    Sequential.of("cum_count cum_sum cum_min cum_max", 1, cumulative),
    Sequential.of("rolling_sum rolling_mean rolling_min rolling_max rolling_var rolling_std", 5, by_rows),
    Sequential.of("rolling_quantile", 5, by_rows),
    Sequential.of("rolling_corr_cov", 4, correlation),
    Sequential.of("rolling_sum_by rolling_mean_by rolling_var_by rolling_std_by", 4, by_index),
    Sequential.of("rolling_min_by rolling_max_by rolling_quantile_by", 4, by_index),
    Special.of("rolling", 3, |Call { scope, expr, .. }| {
        refuse_if!(!expr.operand(0).is_scalar, "a list for each group");
        let index = scope.full_length([expr.operand(1)])?[0];
        let groups = rolling_groups(&scope, index, [expr.option(0)?, expr.option(1)?], expr.option(2)?)?;
        Ok(groups.evaluate(expr.operand(0))?.seen(scope.root))
    }),
];

fn cumulative(call: Call) -> Result<Value> {
    let (so_far, view) = (call.scope.framed(SO_FAR, None), call.view.reversed_if(call.expr.flag(0)));
    let (x, dtype) = (call.x(), call.of(0));
    let result = match call.name {
        "cum_count" => return call.gives_cast(so_far.count(x, view)),
        "cum_sum" => {
            // Before 2.2, Polars says that the sum of UInt128 is Int64, and then gives UInt128.
            call.expect((dtype.is_numeric() || dtype.is_duration()) && (dtype != UInt128 || call.dtype()? == dtype))?;
            sum_as(sum_of(&so_far, x, view), call.ty()?)
        }
        name => {
            call.expect(dtype.is_numeric() || dtype.is_temporal())?;
            extreme_of(&so_far, x, name == "cum_max", false, view)
        }
    };
    call.gives(result.only_if(x.is_valid()))
}

/// A rolling function, which is NULL for fewer values than its second option says. The last has its parameters.
fn rolled<'a>(call: &Call<'a>, frames: &Scope<'a>) -> Result<Value<'a>> {
    call.expect(call.of(0).is_number())?;
    let (x, view, ty) = (call.x(), call.view, call.ty()?);
    let result = match call.name.split('_').nth(1).unwrap_or_default() {
        "sum" => sum_as(sum_of(frames, x, view), ty).or_else(call.cx.number(0, ty)),
        "mean" => mean_of(frames, x, view).cast(ty),
        name @ ("min" | "max") => extreme_of(frames, x, name == "max", true, view),
        "quantile" => quantile(call, frames)?.cast(ty),
        name => {
            let ddof = call.expr.options.last().and_then(|parameters| parameters[0].as_i64()).unwrap_or(1);
            let double = frames.column(x.double());
            let moment = frames.window(WindowFunction::CoMoment(double, double), Type::Float64, view);
            let variance = per_freedom(moment, frames.count(x, view), ddof.into());
            if name == "std" { variance.sqrt() } else { variance }.cast(ty)
        }
    };
    call.gives(result.only_if(frames.count(x, view).ge(call.expr.option::<i128>(1)?)))
}

/// Of each frame, as a double. The last option has the fraction and the method.
fn quantile<'a>(call: &Call<'a>, frames: &Scope<'a>) -> Result<Expr<'a>> {
    let (fraction, method): (Constant, &str) = call.expr.option(call.expr.options.len() - 1)?;
    let Some(Folded::Float(fraction)) = fraction.number().filter(|it| (0.0..=1.0).contains(it)).map(Folded::float)
    else {
        return call.wrong_arguments();
    };
    let (x, view) = (call.x().double(), call.view);
    let x =
        if call.of(0).is_float() { x.provided(x.is_finite(), "a rolling quantile of what is not finite") } else { x };
    let rank = call.scope.position(call.scope.sorted(view, [(x, false, true)])).retype(Type::UInt32);
    let (value, rank) = (frames.column(x), Some(frames.column(rank)));
    let at =
        |rounding| frames.window(WindowFunction::Quantile { value, rank, fraction, rounding }, Type::Float64, view);
    let place = (frames.count(x, view) - 1).double() * fraction.get();
    let (low, high, weight) = (at(Rounding::Down), at(Rounding::Up), place - place.math(Math::Floor, []));
    Ok(match method {
        "lower" => low,
        "higher" => high,
        "nearest" => weight.lt(0.5).choose(low, high),
        "midpoint" => (low + high) * 0.5,
        "linear" => weight * (high - low) + low,
        "equiprobable" => at(Rounding::Cumulative),
        _ => return call.wrong_arguments(),
    })
}

fn by_rows(call: Call) -> Result<Value> {
    let (size, least): (i128, i128) = (call.expr.option(0)?, call.expr.option(1)?);
    refuse_if!(!call.expr.options[2].is_null(), "a rolling function with weights");
    refuse_if!(!(1..FAR).contains(&size) || !(0..=size).contains(&least), "a rolling window of this size");
    let ahead = if call.expr.flag(3) { (size - 1) / 2 } else { 0 };
    rolled(&call, &call.scope.framed([ahead + 1 - size, ahead].map(|rows| Bound::Rows(rows as i64)), None))
}

/// Over the rows that have both operands.
fn correlation(call: Call) -> Result<Value> {
    call.expect_all(|dtype| dtype.is_number())?;
    let (size, least): (i128, i128) = (call.expr.option(0)?, call.expr.option(1)?);
    refuse_if!(!(1..FAR).contains(&size) || !(1..=size).contains(&least), "a rolling window of this size");
    call.expect_arguments(call.values[1].is_series())?;
    let (frames, view) = (call.scope.framed([1 - size as i64, 0].map(Bound::Rows), None), call.view);
    let has_both = call.x().is_valid() & call.term(1).is_valid();
    let [x, y] = [0, 1].map(|at| frames.column(call.term(at).double().only_if(has_both)));
    let moment = |a, b| frames.window(WindowFunction::CoMoment(a, b), Type::Float64, view);
    let count = frames.count(call.cx.column(x), view);
    let result = match call.expr.flag(3) {
        true => (moment(x, y) / (moment(x, x) * moment(y, y)).sqrt()).only_if(count.gt(1)),
        false => moment(x, y) / (count - call.expr.option::<i128>(2)?).double(),
    };
    call.gives_cast(result.only_if(count.ge(least)))
}

fn by_index(call: Call) -> Result<Value> {
    call.expect_arguments(call.values[1].is_series())?;
    let edges = looking_back(call.cx, call.values[1], call.expr.option(0)?)?;
    rolled(&call, &around(&call.scope, call.term(1), &edges, call.expr.option(2)?))
}

/// Gives the start and the end of the window of a row that has this index.
type Edges<'a> = Box<dyn Fn(Expr<'a>) -> [Expr<'a>; 2] + 'a>;

fn at_distances<'a>(start: i128, end: i128) -> Result<Edges<'a>> {
    refuse_if!(start >= end, "a window of no length");
    Ok(Box::new(move |index| [index + start, index + end]))
}

/// For windows that end at their rows. These may be months of dates, or days in a time zone.
fn looking_back<'a>(cx: &'a Context<'a>, index: Value<'a>, period: Period) -> Result<Edges<'a>> {
    let (zone, days) = (Zone::of(cx, index.dtype)?, i128::from(7 * period.weeks + period.days));
    Ok(match (period.months, days, period.nanoseconds, period.is_negative) {
        (months @ 1.., 0, 0, false) if index.dtype == Date => {
            Box::new(move |date| [date.plus_months(-i128::from(months)), date])
        }
        // Polars' windows never move back, as they would around a change of the clocks. There this fails.
        (0, 1.., 0, false) if zone.name.is_some() => Box::new(move |instant| {
            [-days, 0].map(|days| zone.instant(zone.local(instant).plus(days * instant.per_day()), "raise", "raise"))
        }),
        _ => at_distances(-steps(period, index.dtype)?, 0)?,
    })
}

/// A period in the units of an index column. It must have a fixed length there.
pub fn steps(period: Period, index: DType) -> Result<i128> {
    let days = i128::from(period.weeks) * 7 + i128::from(period.days);
    let size = days * DAY + i128::from(period.nanoseconds);
    let unit = match index {
        Int32 | Int64 | UInt32 | UInt64 if period.counts_rows || size == 0 => 1,
        Datetime(unit, zone) if !period.counts_rows && (matches!(zone, None | Some("UTC")) || days == 0) => unit.tick(),
        Date if !period.counts_rows => DAY,
        _ => 0,
    };
    refuse_if!(period.months != 0 || unit == 0 || size % unit != 0, "a window of this length over {index}");
    Ok(size / unit * if period.is_negative { -1 } else { 1 })
}

/// The frames of the rows whose index lies between the edges.
fn around<'a>(scope: &Scope<'a>, index: Expr<'a>, edges: &Edges<'a>, closed: &str) -> Scope<'a> {
    let measure = scope.column(index.provided(index.is_valid(), "a window by a NULL"));
    let (is_open, [start, end]) =
        (|side| i128::from(closed != side && closed != "both"), edges(scope.cx.column(measure)));
    let bound = |limit| Bound::Value { measure, limit: scope.column(limit) };
    scope.framed([start + is_open("left"), end - is_open("right")].map(bound), Some(Key::new(measure, false, true)))
}

/// Makes the query fail unless the key ascends in each group, after its NULLs.
pub fn expect_sorted<'a>(scope: &Scope<'a>, key: Expr<'a>, what: &str) {
    let (before, complaint) = (shifted(scope, key, scope.root, 1), format!("{what} of keys that are not sorted"));
    scope.frame().keep((before.is_null() | before.le(key).is_true()).required(&complaint));
}

/// The scope in which each row has the group of those in its window, which has an offset and a length.
pub fn rolling_groups<'a>(scope: &Scope<'a>, index: Value<'a>, window: [Period; 2], closed: &str) -> Result<Scope<'a>> {
    expect_sorted(scope, index.term, "rolling groups");
    let [offset, period] = window;
    let edges = if offset == (Period { is_negative: true, ..period }) {
        looking_back(scope.cx, index, period)?
    } else {
        let start = steps(offset, index.dtype)?;
        at_distances(start, start + steps(period, index.dtype)?)?
    };
    Ok(around(scope, index.term, &edges, closed))
}
