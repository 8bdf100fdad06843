//! The parts of dates, timestamps and intervals: reading one, rounding down to one, and counting its boundaries.

use crate::Result;
use crate::build::arithmetic::{divide_down, operate, weighted_sum, with_constant};
use crate::build::coerce::decimal;
use crate::build::interval::{Interval, Term, Unit, length_in};
use crate::build::operand::constant_text;
use crate::build::shift::add_months;
use crate::build::zone::{from_wall_clock, utc_offset, wall_clock};
use crate::build::{Builder, Typed};
use crate::eval::calendar;
use crate::eval::calendar::MICROSECONDS_PER_DAY;
use crate::node::Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
use crate::node::{Comparison, DatePart, Function, NodeId, Type};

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
        Term::Value(time) => extract(cx, part, time).map(|node| cx.typed(node))?,
        Term::Interval(interval) => extract_from_interval(cx, part, interval),
    }))
}

/// A part of a time without a zone.
fn local_part(cx: &mut Builder, part: DatePart, local: NodeId) -> NodeId {
    cx.apply(Function::Extract(part), Type::Int32, &[local]).node
}

pub fn start_of(cx: &mut Builder, part: DatePart, local: NodeId) -> NodeId {
    cx.apply(Function::Truncate(part), cx.typed(local).ty(), &[local]).node
}

/// Months since January of year 0.
pub fn month_number(cx: &mut Builder, local: NodeId) -> NodeId {
    let (year, month) = (local_part(cx, DatePart::Year, local), local_part(cx, DatePart::Month, local));
    let next = weighted_sum(cx, Type::Int64, [(year, 12), (month, 1)].into_iter());
    with_constant(cx, Type::Int64, next, Subtract, 1)
}

/// 1 if a value exceeds a constant, else 0.
fn exceeds(cx: &mut Builder, value: NodeId, bound: i64) -> NodeId {
    let bound = cx.dag.literal(bound);
    let is_greater = cx.dag.compare(Comparison::Greater, value, bound);
    cx.dag.cast(is_greater, Type::Int8)
}

/// Decades start with a year that ends in 0, and centuries and millennia with one that ends in 1.
fn split_years(cx: &mut Builder, years: i128, local: NodeId) -> (NodeId, NodeId) {
    let year = local_part(cx, DatePart::Year, local);
    let from_start = with_constant(cx, Type::Int64, year, Subtract, (years > 10).into());
    divide_down(cx, from_start, years)
}

pub fn extract(cx: &mut Builder, field: TimePart, value: &Typed) -> Result<NodeId> {
    let (local, int) = (wall_clock(cx, value)?.node, Type::Int32);
    Ok(match field {
        TimePart::Plain(part) => local_part(cx, part, local),
        TimePart::Epoch => match value.ty() {
            Type::Timestamp(unit, _) => exact_seconds(cx, value.node, unit.per_second().into()),
            _ => with_constant(cx, Type::Int64, value.node, Multiply, 86_400),
        },
        TimePart::Offset => {
            let (offset, is_null) = (utc_offset(cx, value)?, cx.dag.is_null(value.node));
            let (offset, is_known) = (with_constant(cx, int, offset, Add, 0), cx.dag.not(is_null));
            cx.only_if(is_known, offset)
        }
        TimePart::IsoDay => {
            let day = local_part(cx, DatePart::DayOfWeek, local);
            let from_monday = with_constant(cx, int, day, Add, 6);
            let from_monday = with_constant(cx, int, from_monday, Remainder, 7);
            with_constant(cx, int, from_monday, Add, 1)
        }
        // A week's number is about 4 for each month, unless the week belongs to the year before or after.
        TimePart::IsoYear => {
            let [year, month, week] =
                [DatePart::Year, DatePart::Month, DatePart::Week].map(|it| local_part(cx, it, local));
            let lead = weighted_sum(cx, int, [(week, 1), (month, -4)].into_iter());
            let (is_earlier, is_not_later) = (exceeds(cx, lead, 26), exceeds(cx, lead, -26));
            let before = weighted_sum(cx, Type::Int64, [(year, 1), (is_earlier, -1), (is_not_later, -1)].into_iter());
            with_constant(cx, int, before, Add, 1)
        }
        TimePart::Years(10) => {
            let decade = split_years(cx, 10, local).0;
            with_constant(cx, int, decade, Add, 0)
        }
        // There is no century 0.
        TimePart::Years(years) => {
            let before = split_years(cx, years, local).0;
            let is_after_christ = exceeds(cx, before, -1);
            operate(cx, Add, int, before, is_after_christ)
        }
    })
}

/// Ticks as an exact number of seconds.
fn exact_seconds(cx: &mut Builder, ticks: NodeId, per_second: i128) -> NodeId {
    let places = per_second.ilog10() as u8;
    with_constant(cx, if places == 0 { Type::Int64 } else { decimal(20, places) }, ticks, Multiply, 1)
}

fn extract_from_interval(cx: &mut Builder, field: TimePart, interval: &Interval) -> Typed {
    let tick = if field == TimePart::Epoch { interval.tick() } else { interval.tick().min(1000) };
    let (ticks, per_second) = (length_in(cx, interval, tick), 1_000_000_000 / tick);
    let node = match field {
        TimePart::Epoch if interval.has(Unit::Month) => return cx.lacking("the epoch of an interval with months"),
        TimePart::Epoch => exact_seconds(cx, ticks, per_second),
        TimePart::Plain(DatePart::Day) if interval.is_elapsed => {
            with_constant(cx, Type::Int64, ticks, Divide, per_second * 86_400)
        }
        TimePart::Plain(part) if let Some((length, period)) = part.clock().filter(|_| interval.is_elapsed) => {
            let count = with_constant(cx, decimal(38, 0), ticks, Divide, length * per_second / 1_000_000);
            with_constant(cx, Type::Int32, count, Remainder, period)
        }
        _ => {
            return cx.lacking("a part of an interval other than its epoch, or the days and time of a difference");
        }
    };
    cx.typed(node)
}

/// The timestamp at which a timestamp's part starts.
pub fn truncate(cx: &mut Builder, field: TimePart, value: Typed) -> Result<Typed> {
    let (local, ty) = (wall_clock(cx, &value)?.node, value.ty());
    let part = if let TimePart::Plain(part) = field { part } else { DatePart::Year };
    let mut start = start_of(cx, part, local);
    if let TimePart::Years(years) = field {
        let past = split_years(cx, years, local).1;
        let months = with_constant(cx, Type::Int32, past, Multiply, -12);
        start = add_months(cx, start, months)?;
    }
    // Within a day the offset stays, so that the two runs of an hour that the clocks repeat stay apart.
    let node = if part.clock().is_some() && local != value.node {
        let past = operate(cx, Subtract, Type::Int64, local, start);
        operate(cx, Subtract, ty, value.node, past)
    } else {
        from_wall_clock(cx, start, &value)?
    };
    Ok(Typed { node, ..value })
}

pub fn count_boundaries(cx: &mut Builder, field: TimePart, start: Typed, end: Typed) -> Result<NodeId> {
    let (start, end) = (count_of(cx, field, start)?, count_of(cx, field, end)?);
    let count = operate(cx, Subtract, Type::Int64, end, start);
    Ok(with_constant(cx, Type::Int64, count, Divide, if field == TimePart::Plain(DatePart::Week) { 7 } else { 1 }))
}

/// How many of a unit, or for weeks how many days, have started since some origin.
pub fn count_of(cx: &mut Builder, field: TimePart, value: Typed) -> Result<NodeId> {
    let (local, per_day) = (wall_clock(cx, &value)?.node, value.ty().unit());
    let months = match field {
        TimePart::Plain(DatePart::Month) => 1,
        TimePart::Plain(DatePart::Quarter) => 3,
        TimePart::Plain(DatePart::Year) => 12,
        TimePart::Years(years) => 12 * years,
        TimePart::Plain(part) if let Some((length, _)) = part.clock() => {
            let step = calendar::step(part, per_day);
            let steps = divide_down(cx, value.node, step).0;
            return Ok(with_constant(cx, Type::Int64, steps, Multiply, step * MICROSECONDS_PER_DAY / per_day / length));
        }
        _ => return Ok(divide_down(cx, local, per_day).0),
    };
    let month = month_number(cx, local);
    Ok(divide_down(cx, month, months).0)
}
