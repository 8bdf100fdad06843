//! Times of day: their casts, and their arithmetic, which wraps round at midnight.

use super::cast::coerce;
use super::coerce::{decimal, unify};
use super::fluent::time::DAY;
use super::fluent::{Expr, fluently};
use super::interval::{Interval, Part, Term, Unit, calculate, clock_text, length_in, taken_apart};
use super::zone::wall_clock;
use super::{Builder, Typed};
use crate::Result;
use crate::node::{Arithmetic, Function, TimeUnit, Type};

const SPELLING: &str = r"^ *[0-9]{1,2}:[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)? *([aApP][mM] *)?$";

/// The timestamp of a time on 1970-01-01.
pub fn on_first_day(cx: &mut Builder, time: &Typed) -> Typed {
    fluently(cx, |cx| cx.expr(time.node).retype(Type::timestamp(unit_of(time))).typed())
}

fn unit_of(time: &Typed) -> TimeUnit {
    if let Type::Time(unit) | Type::Timestamp(unit, _) = time.ty() { unit } else { TimeUnit::Second }
}

/// The time of day so many ticks of this length after a midnight.
fn wrapped(ticks: Expr, tick: i128, unit: TimeUnit) -> Typed {
    let nanoseconds = ((ticks % (DAY / tick) + DAY / tick) % (DAY / tick)) * tick;
    (nanoseconds / unit.nanoseconds()).retype(Type::Time(unit)).typed()
}

/// NULL unless it is a time.
fn parsed(text: Expr, unit: TimeUnit) -> Expr {
    let clock = text.call(Function::Trim { start: true, end: true }, Type::Text, [text.cx.literal(" aApPmM")]);
    let [hour, minute] = [1, 2].map(|at| clock.split_part(":", at).try_cast(Type::Int64));
    let seconds = clock.split_part(":", 3).try_cast(decimal(2, unit as u8 * 3));
    let seconds = seconds.or_else(text.cx.number(0, seconds.ty()));
    let (has_half, is_late) = (text.matches("[mM]"), text.matches("[pP]"));
    let of_day = has_half.choose((hour % 12 + is_late.indicator() * 12).int64(), hour);
    let ticks = (of_day * 60 + minute) * (60 * i128::from(unit.per_second())) + seconds;
    let is_valid = text.matches(SPELLING) & ticks.lt(DAY / unit.nanoseconds()) & (!has_half | hour.le(12));
    ticks.only_if(is_valid).retype(Type::Time(unit))
}

/// A cast of which either side is a time of day.
pub fn cast(cx: &mut Builder, value: Typed, to: Type, lenient: bool) -> Result<Typed> {
    let tick = unit_of(&value).nanoseconds();
    let cast = match (value.ty(), to) {
        (Type::Time(_), Type::Text) => fluently(cx, |cx| clock_text(cx.expr(value.node), tick).typed()),
        (Type::Time(_) | Type::Timestamp(..), Type::Time(unit)) => {
            let local = wall_clock(cx, &value)?.node;
            fluently(cx, |cx| wrapped(cx.expr(local), tick, unit))
        }
        (Type::Text, Type::Time(unit)) => fluently(cx, |cx| {
            let (text, time) = (cx.expr(value.node), parsed(cx.expr(value.node), unit));
            if lenient {
                time
            } else {
                time.provided(time.is_valid() | text.is_null(), "text that is not a valid time")
            }
            .typed()
        }),
        (from, _) => return cx.invalid(format!("there is no cast from {from} to {to}")),
    };
    let cast = cx.folded(cast);
    match cx.text_of(value.node) {
        Some(text) if cx.literal_of(cast.node).is_none() => cx.invalid(format!("'{text}' is not a valid time")),
        _ => Ok(cast),
    }
}

/// A time plus or minus an interval, a time minus another, or a time plus a date.
pub fn add(cx: &mut Builder, time: Typed, operation: Arithmetic, other: Term) -> Result<Term> {
    let (unit, adds) = (unit_of(&time), operation == Arithmetic::Add);
    let since_midnight = |count, unit: TimeUnit| Part { count, size: unit.nanoseconds(), unit: Unit::Nanosecond };
    match taken_apart(cx, other) {
        Term::Interval(interval) => {
            let finer = if interval.tick() < 1000 { TimeUnit::Nanosecond } else { unit.max(TimeUnit::Microsecond) };
            let interval = if adds { interval } else { interval.negated() };
            let moved = Interval::of([interval.parts, vec![since_midnight(time.node, unit)]].concat());
            let ticks = length_in(cx, &moved, finer.nanoseconds());
            Ok(Term::Value(fluently(cx, |cx| wrapped(cx.expr(ticks), finer.nanoseconds(), finer))))
        }
        Term::Value(date) if adds && date.ty() == Type::Date => {
            let midnight = coerce(cx, date, &Type::timestamp(unit.max(TimeUnit::Microsecond)).to_arrow())?;
            let time = Interval::of(vec![since_midnight(time.node, unit)]);
            calculate(cx, Term::Value(midnight), operation, Term::Interval(time))
        }
        Term::Value(other) if adds => cx.invalid(format!("there is no operator {} + {}", time.ty(), other.ty())),
        Term::Value(other) => {
            let (ends, arrow) = unify(cx, vec![time, other])?;
            let count = fluently(cx, |cx| (cx.expr(ends[0]) - cx.expr(ends[1])).node);
            let part = since_midnight(count, unit_of(&Typed { node: count, arrow }));
            Ok(Term::Interval(Interval { parts: vec![part], is_elapsed: true }))
        }
    }
}
