//! The parts of dates, timestamps and intervals: reading one, rounding down to one, and counting its boundaries.

use crate::Result;
use crate::build::coerce::decimal;
use crate::build::fluent::{Expr, fluently};
use crate::build::interval::{Interval, Term, Unit, in_days, length_in};
use crate::build::operand::constant_text;
use crate::build::time_of_day::on_first_day;
use crate::build::zone::{from_wall_clock, utc_offset, wall_clock};
use crate::build::{Builder, Typed};
use crate::eval::calendar;
use crate::eval::calendar::MICROSECONDS_PER_DAY;
use crate::node::Arithmetic::{Add, Multiply};
use crate::node::{DatePart, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimePart {
    Plain(DatePart),
    /// A decade, a century or a millennium.
    Years(i128),
    IsoYear,
    IsoDay,
    Epoch,
    Offset,
}

impl TimePart {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim_matches(['\'', '"']).to_lowercase();
        Some(Self::Plain(match name.strip_suffix('s').unwrap_or(&name) {
            "millennium" | "millennia" | "millenium" => return Some(Self::Years(1000)),
            "century" | "centurie" => return Some(Self::Years(100)),
            "decade" => return Some(Self::Years(10)),
            "isoyear" => return Some(Self::IsoYear),
            "isodow" => return Some(Self::IsoDay),
            "epoch" => return Some(Self::Epoch),
            "timezone" => return Some(Self::Offset),
            "year" => DatePart::Year,
            "quarter" => DatePart::Quarter,
            "month" => DatePart::Month,
            "week" | "isoweek" => DatePart::Week,
            "day" => DatePart::Day,
            "dow" | "dayofweek" => DatePart::DayOfWeek,
            "doy" | "dayofyear" => DatePart::DayOfYear,
            "hour" => DatePart::Hour,
            "minute" => DatePart::Minute,
            "second" => DatePart::Second,
            "millisecond" => DatePart::Millisecond,
            "microsecond" => DatePart::Microsecond,
            _ => return None,
        }))
    }

    /// Whether it is a length of time.
    pub fn is_unit(self) -> bool {
        matches!(self, Self::Plain(_) | Self::Years(_))
            && !matches!(self, Self::Plain(DatePart::DayOfWeek | DatePart::DayOfYear))
    }
}

/// The part that a function's argument names. There is none if it is NULL, or refused as one that the function lacks.
pub fn constant_part(
    cx: &mut Builder,
    function: &str,
    part: &Typed,
    takes: fn(TimePart) -> bool,
) -> Result<Option<TimePart>> {
    let Some(written) = constant_text(cx, part, &format!("{function} of a part"))? else { return Ok(None) };
    let part = TimePart::named(&written).filter(|&part| takes(part));
    if part.is_none() {
        cx.lacking(format!("{function} of '{}'", written.to_lowercase()));
    }
    Ok(part)
}

pub fn part_of(cx: &mut Builder, part: TimePart, term: &Term) -> Result<Term> {
    Ok(Term::Value(match term {
        Term::Value(time) if let Type::Time(_) = time.ty() => {
            if part != TimePart::Epoch && !matches!(part, TimePart::Plain(part) if part.clock().is_some()) {
                return cx.invalid("a time of day has no parts of a date");
            }
            let timestamp = on_first_day(cx, time);
            extract(cx, part, &timestamp)?
        }
        Term::Value(time) => extract(cx, part, time)?,
        Term::Interval(interval) => extract_from_interval(cx, part, interval),
    }))
}

/// Months since January of year 0.
pub fn month_number(local: Expr) -> Expr {
    local.part(DatePart::Year) * 12 + widened(local.part(DatePart::Month)) - 1
}

/// A part as an `Int64`.
fn widened(part: Expr) -> Expr {
    part.with_constant(Type::Int64, Multiply, 1)
}

/// 1 if a value exceeds a constant, else 0.
fn exceeds(value: Expr, bound: i128) -> Expr {
    value.gt(bound).cast(Type::Int8)
}

/// Decades start with a year that ends in 0, and centuries and millennia with one that ends in 1.
fn split_years(local: Expr, years: i128) -> (Expr, Expr) {
    (local.part(DatePart::Year) - i128::from(years > 10)).divide_down(years)
}

fn extract(cx: &mut Builder, field: TimePart, value: &Typed) -> Result<Typed> {
    let operands = [value.node, wall_clock(cx, value)?.node, utc_offset(cx, value)?];
    Ok(cx.formula(operands, |[instant, local, offset]| match field {
        TimePart::Offset => offset.retype(Type::Int32).only_if(instant.is_valid()),
        TimePart::Epoch => local_part(field, instant),
        _ => local_part(field, local),
    }))
}

/// A part of a time without a zone.
pub fn local_part(field: TimePart, local: Expr) -> Expr {
    match field {
        TimePart::Plain(part) => local.part(part),
        TimePart::Offset => local.cx.number(0, Type::Int32),
        TimePart::Epoch if local.ty() == Type::Date => local * 86_400,
        TimePart::Epoch => exact_seconds(local, local.per_second()),
        TimePart::IsoDay => ((local.part(DatePart::DayOfWeek) + 6) % 7 + 1).retype(Type::Int32),
        // A week's number is about 4 for each month, unless the week belongs to the year before or after.
        TimePart::IsoYear => {
            let [year, month, week] = [DatePart::Year, DatePart::Month, DatePart::Week].map(|it| local.part(it));
            let lead = week + month * -4;
            (widened(year) + exceeds(lead, 26) * -1 + exceeds(lead, -26) * -1 + 1).retype(Type::Int32)
        }
        TimePart::Years(10) => split_years(local, 10).0.with_constant(Type::Int32, Add, 0),
        // There is no century 0.
        TimePart::Years(years) => {
            let before = split_years(local, years).0;
            (before + exceeds(before, -1)).retype(Type::Int32)
        }
    }
}

/// Ticks as an exact number of seconds.
fn exact_seconds(ticks: Expr, per_second: i128) -> Expr {
    let places = per_second.ilog10() as u8;
    ticks.with_constant(if places == 0 { Type::Int64 } else { decimal(20, places) }, Multiply, 1)
}

fn extract_from_interval(cx: &mut Builder, field: TimePart, interval: &Interval) -> Typed {
    let tick = if field == TimePart::Epoch { interval.tick() } else { interval.tick().min(1000) };
    let (length, per_second) = (length_in(cx, interval, tick), 1_000_000_000 / tick);
    let in_days = in_days(cx, interval.clone());
    let [months, days, time] = [Unit::Month, Unit::Day, Unit::Nanosecond].map(|unit| in_days.field(cx, unit, tick));
    let part = fluently(cx, |cx| {
        let [length, months, days, time] = [length, months, days, time].map(|node| cx.expr(node));
        let part = match field {
            // A year has 365.25 days here, which is 126 hours more than its months have.
            TimePart::Epoch if interval.has(Unit::Month) => {
                exact_seconds(length + months / 12 * (126 * 3600 * per_second), per_second)
            }
            TimePart::Epoch => exact_seconds(length, per_second),
            TimePart::Years(years) => (months / (12 * years)).int64(),
            TimePart::Plain(DatePart::Year) => (months / 12).int64(),
            TimePart::Plain(DatePart::Month) => (months % 12).int64(),
            TimePart::Plain(DatePart::Day) => days.int64(),
            TimePart::Plain(DatePart::Hour) if !interval.is_elapsed => (time / (3600 * per_second)).int64(),
            TimePart::Plain(part) => {
                let (microseconds, period) = part.clock()?;
                (time / (microseconds * per_second / 1_000_000) % period).retype(Type::Int32)
            }
            TimePart::IsoYear | TimePart::IsoDay | TimePart::Offset => return None,
        };
        // A field that the interval lacks is zero, unless the interval is NULL.
        Some(if field == TimePart::Epoch { part } else { part.only_if(length.is_valid()) }.typed())
    });
    part.unwrap_or_else(|| cx.lacking("this part of an interval"))
}

/// The timestamp at which a timestamp's part starts.
pub fn truncate(cx: &mut Builder, field: TimePart, value: Typed) -> Result<Typed> {
    let local = wall_clock(cx, &value)?.node;
    let part = if let TimePart::Plain(part) = field { part } else { DatePart::Year };
    let start = cx.formula([local], |[local]| match field {
        TimePart::Years(years) => local.start_of(part).plus_months(split_years(local, years).1 * -12),
        _ => local.start_of(part),
    });
    // Within a day the offset stays, so that the two runs of an hour that the clocks repeat stay apart.
    let node = if part.clock().is_some() && local != value.node {
        cx.formula([value.node, local, start.node], |[time, local, start]| (time - (local - start)).retype(time.ty()))
            .node
    } else {
        from_wall_clock(cx, start.node, &value)?
    };
    Ok(Typed { node, ..value })
}

pub fn count_boundaries(cx: &mut Builder, field: TimePart, start: &Typed, end: &Typed) -> Result<Typed> {
    let counts = [count_of(cx, field, start)?.node, count_of(cx, field, end)?.node];
    Ok(cx.formula(counts, |[start, end]| (end - start) / if field == TimePart::Plain(DatePart::Week) { 7 } else { 1 }))
}

/// How many of a unit, or for weeks how many days, have started since some origin.
pub fn count_of(cx: &mut Builder, field: TimePart, value: &Typed) -> Result<Typed> {
    let (local, per_day) = (wall_clock(cx, value)?.node, value.ty().unit());
    Ok(cx.formula([value.node, local], |[instant, local]| {
        let months = match field {
            TimePart::Plain(DatePart::Month) => 1,
            TimePart::Plain(DatePart::Quarter) => 3,
            TimePart::Plain(DatePart::Year) => 12,
            TimePart::Years(years) => 12 * years,
            TimePart::Plain(part) if let Some((length, _)) = part.clock() => {
                let step = calendar::step(part, per_day);
                return instant.divide_down(step).0 * (step * MICROSECONDS_PER_DAY / per_day / length);
            }
            _ => return local.divide_down(per_day).0,
        };
        month_number(local).divide_down(months).0
    }))
}
