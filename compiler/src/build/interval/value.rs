//! Intervals as values of the types `Duration` and `Interval`.

use super::{Interval, NANOSECONDS_PER_DAY, Part, Term, Unit, cast_to_interval, interval_of, length_in, text};
use crate::Result;
use crate::build::fluent::{Expr, fluently};
use crate::build::{Builder, Typed};
use crate::node::{IntervalFields, Kind, Math, TimeUnit, Type};

const FIELD: i128 = IntervalFields::FIELD;
const MICROSECONDS_PER_DAY: i128 = NANOSECONDS_PER_DAY / 1000;

/// The parts of a term that is a length of time. Any other stays as it is.
pub fn taken_apart(cx: &mut Builder, term: Term) -> Term {
    match term {
        Term::Value(value) if value.ty().kind() == Kind::Length => Term::Interval(parts_of(cx, &value)),
        other => other,
    }
}

pub(super) fn parts_of(cx: &mut Builder, value: &Typed) -> Interval {
    if let Type::Duration(unit) = value.ty() {
        let part = Part { count: value.node, size: unit.nanoseconds(), unit: Unit::Nanosecond };
        return Interval { parts: vec![part], is_elapsed: true };
    }
    fluently(cx, |cx| {
        let packed = cx.expr(value.node);
        let days = packed.wrap(Type::Int32);
        let above_days = (packed - days) / FIELD;
        let months = above_days.wrap(Type::Int32);
        let length = ((above_days - months) / FIELD).int64();
        of_fields([months, days, length - (months * 30 + days) * MICROSECONDS_PER_DAY])
    })
}

/// Of whole months, days and microseconds.
pub(super) fn of_fields(fields: [Expr; 3]) -> Interval {
    let units = [(1, Unit::Month), (1, Unit::Day), (1000, Unit::Nanosecond)];
    Interval::of(fields.into_iter().zip(units).map(|(it, (size, unit))| Part { count: it.node, size, unit }).collect())
}

/// The same of doubles. A fraction of a month becomes days, and one of a day becomes time.
pub(super) fn of_fractions([months, days, microseconds]: [Expr; 3]) -> Interval {
    let whole_months = months.math(Math::Trunc, []);
    let days = days + (months - whole_months) * 30;
    let whole_days = days.math(Math::Trunc, []);
    let microseconds = microseconds + (days - whole_days) * MICROSECONDS_PER_DAY;
    of_fields([whole_months, whole_days, microseconds].map(|field| field.cast(Type::Int64)))
}

/// Elapsed time as an interval whose whole 24 hours are days.
pub fn in_days(cx: &mut Builder, interval: Interval) -> Interval {
    if !interval.is_elapsed {
        return interval;
    }
    let size = interval.tick();
    let (length, per_day) = (length_in(cx, &interval, size), NANOSECONDS_PER_DAY / size);
    let [days, rest] = fluently(cx, |cx| [cx.expr(length) / per_day, cx.expr(length) % per_day].map(|it| it.node));
    Interval::of(vec![
        Part { count: days, size: 1, unit: Unit::Day },
        Part { count: rest, size, unit: Unit::Nanosecond },
    ])
}

pub(super) fn of_parts(cx: &mut Builder, interval: &Interval) -> Typed {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let unit = [Second, Millisecond, Microsecond].into_iter().find(|unit| unit.nanoseconds() == interval.tick());
    if interval.is_elapsed { duration(cx, interval, unit.unwrap_or(Nanosecond)) } else { packed(cx, interval) }
}

fn duration(cx: &mut Builder, interval: &Interval, unit: TimeUnit) -> Typed {
    let tick = interval.tick().min(unit.nanoseconds());
    let length = length_in(cx, interval, tick);
    let value = fluently(cx, |cx| (cx.expr(length) / (unit.nanoseconds() / tick)).retype(Type::Duration(unit)).typed());
    cx.folded(value)
}

/// Nanoseconds are dropped.
fn packed(cx: &mut Builder, interval: &Interval) -> Typed {
    let (interval, tick) = (in_days(cx, interval.clone()), interval.tick().min(1000));
    let fields = [Unit::Month, Unit::Day, Unit::Nanosecond].map(|unit| interval.field(cx, unit, tick));
    let value = fluently(cx, |cx| {
        let [months, days, time] = fields.map(|node| cx.expr(node));
        let [months, days] = [months, days].map(|field| field.retype(Type::Int32));
        let length = (months * 30 + days) * MICROSECONDS_PER_DAY + time / (1000 / tick);
        ((length * FIELD + months) * FIELD + days).retype(Type::Interval).typed()
    });
    cx.folded(value)
}

/// A cast of which either side is a duration or an interval.
pub fn cast(cx: &mut Builder, value: Typed, to: Type, lenient: bool) -> Result<Typed> {
    let interval = match (value.ty(), interval_of(cx, &Term::Value(value.clone()))) {
        (_, Some(interval)) => Some(interval),
        (Type::Text, None) if lenient => Some(text::parse(cx, &value, true)?),
        (Type::Text, None) => cast_to_interval(cx, &value).map(|term| interval_of(cx, &term))?,
        _ => None,
    };
    match (interval, to) {
        (Some(interval), Type::Text) => Ok(text::print(cx, interval)),
        (Some(interval), Type::Interval) => Ok(packed(cx, &interval)),
        (Some(interval), Type::Duration(unit)) if !interval.has(Unit::Month) => Ok(duration(cx, &interval, unit)),
        _ => cx.invalid(format!("there is no cast from {} to {to}", value.ty())),
    }
}
