//! Series of evenly spaced times and numbers between constant ends.

use super::basics::expect_height;
use super::prelude::*;
use super::zones::Zone;
use crate::node::Value as Folded;

const MOST_ROWS: u64 = u32::MAX as u64;

pub const FUNCTIONS: &[Function] = &[
    Special.of("date_range", 3, series),
    Special.of("datetime_range", 5, series),
    Special.of("time_range", 2, series),
    Special.of("linear_space", 1, series),
];

/// A series as its length, and the value at each position.
pub struct Spaced<'a> {
    pub length: u64,
    value_at: Box<dyn Fn(Expr<'a>) -> Expr<'a> + 'a>,
}

fn series(call: Call) -> Result<Value> {
    let Spaced { value_at, .. } = spaced(call.cx, call.expr)?;
    expect_height(&call, "a range")?;
    Ok(call.gives(value_at(call.scope.position(call.scope.root)))?.seen(call.scope.root))
}

fn folded(value: Expr) -> Option<Folded> {
    value.cx.with(|cx| cx.constant_value(value.node)).filter(|value| *value != Folded::Null)
}

pub fn spaced<'a>(cx: &'a Context<'a>, expr: PolarsExpr<'a>) -> Result<Spaced<'a>> {
    refuse_if!(!expr.operands().all(|it| it.is_scalar), "a range whose ends are not constants");
    let operands = Scope::new(Frame::one_row(cx)).evaluate_all(expr.operands());
    let Some(operands) = operands.ok().filter(|all| all.iter().all(|it| folded(it.term).is_some())) else {
        return refuse("a range whose ends are not constants");
    };
    let dtype = expr.dtype.clone().or_else(refuse)?;
    if expr.name == "linear_space" { linear(expr, &operands, dtype) } else { times(cx, expr, &operands, dtype) }
}

fn times<'a>(cx: &'a Context<'a>, expr: PolarsExpr<'a>, ends: &[Value<'a>], dtype: DType<'a>) -> Result<Spaced<'a>> {
    let (Some(step), closed) = (expr.option::<Option<Period>>(0)?, expr.option::<&str>(1)?) else {
        return refuse("a range without an interval");
    };
    let has_ends = expr.name == "time_range" || expr.options.last().is_some_and(|it| it == "start_end_interval");
    refuse_if!(!has_ends || ends.len() != 2, "a range with a number of samples");
    let zone = Zone::of(cx, dtype)?;
    let end_of = |value: &Value<'a>| match (value.dtype, dtype) {
        (Date | Datetime(_, None), Datetime(unit, _)) => {
            Ok(zone.instant(convert(cx, *value, Datetime(unit, None), Misfit::Fails)?, "raise", "raise"))
        }
        (own, _) if own == dtype => Ok(value.term),
        (own, _) => refuse(format!("a range of {dtype} between ends of type {own}")),
    };
    let (start, end) = (end_of(&ends[0])?, end_of(&ends[1])?);
    let [months, days, nanoseconds] = [step.months, 7 * step.weeks + step.days, step.nanoseconds].map(i128::from);
    let is_mixed = zone.name.is_some() && [months, days, nanoseconds].iter().filter(|&&it| it > 0).count() > 1;
    let is_usual = !step.is_negative && !step.counts_rows && months + days + nanoseconds > 0 && !is_mixed;
    let fits = nanoseconds % start.tick() == 0 && (dtype != Time || months + days == 0);
    refuse_if!(!is_usual || !fits, "a range with this interval");
    let skipped = i128::from(matches!(closed, "right" | "none"));
    let value_at = move |position: Expr<'a>| {
        let number = position + skipped;
        let mut local = zone.local(start);
        if months > 0 {
            local = local.plus_months(number * months);
        }
        let moved = zone.instant(local.plus(number * (days * local.per_day())), "raise", "raise");
        (if months + days > 0 { moved } else { start }).plus(number * (nanoseconds / start.tick()))
    };
    refuse_if!(folded(start).is_none() || folded(end).is_none(), "a range whose ends are no instants");
    // Polars has its own rules for a range that ends before it starts.
    refuse_if!(folded(start.le(end)) != Some(Folded::Exact(1)), "a range that ends before it starts");
    // A value that cannot be worked out counts as past the end, which is checked afterwards.
    let is_within = |position: u64| {
        let value = value_at(cx.literal(position as i64));
        folded(if matches!(closed, "both" | "right") { value.le(end) } else { value.lt(end) })
    };
    let mut length = 0;
    for bit in (0..=MOST_ROWS.ilog2()).rev() {
        length += u64::from(is_within(length + (1 << bit) - 1) == Some(Folded::Exact(1))) << bit;
    }
    refuse_if!(
        is_within(length) != Some(Folded::Exact(0)),
        "a range that is very long, or meets a change of the clocks"
    );
    Ok(Spaced { length, value_at: Box::new(value_at) })
}

fn linear<'a>(expr: PolarsExpr<'a>, operands: &[Value<'a>], dtype: DType<'a>) -> Result<Spaced<'a>> {
    let count = folded(operands[2].term).and_then(|count| u64::try_from(count.as_exact()?).ok());
    let Some(length) = count.filter(|&count| count <= MOST_ROWS && operands[2].dtype.is_integer()) else {
        return refuse("`linear_space` with this number of samples");
    };
    let (own, ty) = ([operands[0].dtype, operands[1].dtype], dtype.held()?);
    let is_temporal = own[0].is_temporal() && own[0] == own[1];
    refuse_if!(!is_temporal && !own.iter().all(|it| it.is_number()), "`linear_space` of {} and {}", own[0], own[1]);
    let [start, end] = [0, 1].map(|at| match (operands[at].term, own[at]) {
        (date, Date) => date.cast(ty).int64().double(),
        (moment, _) if is_temporal => moment.int64().double(),
        (number, _) => number.cast(ty),
    });
    let closed = expr.option::<&str>(0)?;
    let [skips_start, skips_end] = ["left", "right"].map(|side| closed != side && closed != "both");
    let gaps = (length + u64::from(skips_start) + u64::from(skips_end)).max(2) - 1;
    let step = (end - start) / i128::from(gaps);
    let (first, last) = match (length, closed) {
        (1, "none") => ((start + end) * 0.5, (start + end) * 0.5),
        (1, "right") => (end, end),
        (1, _) => (start, start),
        _ => (if skips_start { start + step } else { start }, if skips_end { end - step } else { end }),
    };
    let value_at = move |position: Expr<'a>| {
        let value = position.eq(i128::from(length) - 1).choose(last, position.cast(step.ty()) * step + first);
        if is_temporal { value.math(Math::Trunc, []).cast(Type::Int64).retype(ty) } else { value }
    };
    Ok(Spaced { length, value_at: Box::new(value_at) })
}
