//! Arithmetic on intervals. Within an expression one is a list of parts, most of them constant, so that adding one to a
//! time costs little. It becomes a value only where it has to, as in a column.

mod aggregate;
mod text;
mod value;

use arrow::compute::kernels::cast_utils::{IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use itertools::Itertools;

pub use self::aggregate::over_lengths;
pub use self::text::clock_text;
pub use self::value::{cast, in_days, taken_apart};
use super::arithmetic::{arithmetic, negate_or_abs, operate, weighted_sum};
use super::cast::{cast_to, coerce};
use super::coerce::{decimal, unify};
use super::operand::{as_double, as_text, constant_text};
use super::shift::move_by;
use super::{Builder, Typed, time_of_day};
use crate::Result;
use crate::node::{Arithmetic, Function, Kind, Math, NodeId, Type};

pub const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

/// An operand in a place that takes an interval too.
#[derive(Clone)]
pub enum Term {
    Value(Typed),
    Interval(Interval),
}

/// The sum of its parts, of which there is at least one.
#[derive(Clone)]
pub struct Interval {
    pub parts: Vec<Part>,
    /// It is a duration, such as the difference of two timestamps, whose hours carry over into days.
    pub is_elapsed: bool,
}

/// `count * size` of a unit.
#[derive(Clone, Copy)]
pub struct Part {
    pub count: NodeId,
    pub size: i128,
    pub unit: Unit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Month,
    Day,
    Nanosecond,
}

impl Part {
    /// Intervals compare as if a month had 30 days.
    pub fn nanoseconds(&self) -> i128 {
        self.size * [30 * NANOSECONDS_PER_DAY, NANOSECONDS_PER_DAY, 1][self.unit as usize]
    }
}

impl Interval {
    pub fn of(parts: Vec<Part>) -> Self {
        Self { parts, is_elapsed: false }
    }

    pub fn has(&self, unit: Unit) -> bool {
        self.parts.iter().any(|part| part.unit == unit)
    }

    /// The longest tick, of a second, a millisecond, a microsecond or a nanosecond, in which it is whole.
    pub fn tick(&self) -> i128 {
        let divides = |tick: &i128| self.parts.iter().all(|part| part.nanoseconds() % tick == 0);
        [1_000_000_000, 1_000_000, 1000].into_iter().find(divides).unwrap_or(1)
    }

    /// Its months, its days, or the rest in ticks of so many nanoseconds.
    pub fn field(&self, cx: &mut Builder, unit: Unit, tick: i128) -> NodeId {
        let own = self.parts.iter().filter(|part| part.unit == unit);
        let tick = if unit == Unit::Nanosecond { tick } else { 1 };
        weighted_sum(cx, decimal(38, 0), own.map(|part| (part.count, part.size / tick)))
    }

    pub fn negated(mut self) -> Self {
        self.parts.iter_mut().for_each(|part| part.size = -part.size);
        self
    }
}

/// A number without a unit counts seconds, as it does after `INTERVAL`.
fn parse_interval(text: &str) -> Option<IntervalMonthDayNano> {
    let (before, last) = text.trim().rsplit_once(' ').unwrap_or(("", text.trim()));
    let text = if last.contains(':') { &format!("{before} {}", spelled_out(last)?) } else { text };
    parse_interval_month_day_nano_config(text.trim(), IntervalParseConfig::new(IntervalUnit::Second)).ok()
}

/// A length of time such as `01:30` or `-01:30:00.5`, with the names of its units.
fn spelled_out(clock: &str) -> Option<String> {
    let (sign, clock) = clock.strip_prefix('-').map_or(("", clock.trim_start_matches('+')), |rest| ("-", rest));
    let (hours, minutes, seconds) = match clock.split(':').collect_vec()[..] {
        // PostgreSQL takes two fields for minutes and seconds if the last has a fraction.
        [minutes, seconds] if seconds.contains('.') => ("0", minutes, seconds),
        [hours, minutes] => (hours, minutes, "0"),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let is_valid = clock.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte))
        && hours.parse::<u64>().is_ok()
        && minutes.parse::<u8>().is_ok_and(|minutes| minutes < 60)
        && seconds.parse::<f64>().is_ok_and(|seconds| seconds < 61.0);
    is_valid.then(|| format!("{sign}{hours} hours {sign}{minutes} minutes {sign}{seconds} seconds"))
}

/// The cast of text or a length to an interval.
pub fn cast_to_interval(cx: &mut Builder, text: &Typed) -> Result<Term> {
    if text.ty().kind() == Kind::Length {
        return Ok(Term::Value(text.clone()));
    }
    let text = &as_text(cx, text.clone())?;
    if cx.constant_value(text.node).is_none() {
        return text::parse(cx, text, false).map(Term::Interval);
    }
    let Some(text) = constant_text(cx, text, "a cast to an interval of text")? else {
        return Ok(Term::Value(cx.null()));
    };
    match parse_interval(&text) {
        Some(fields) => Ok(Term::Interval(literal_interval(cx, fields))),
        None => cx.invalid(format!("'{text}' is not a valid interval")),
    }
}

/// A cast to an Arrow type, which may be an interval. The type `Null` leaves the term as it is.
pub fn cast_term(cx: &mut Builder, term: Term, to: &DataType, lenient: bool) -> Result<Term> {
    if to.is_null() || matches!((&term, to), (Term::Interval(_), DataType::Interval(_))) {
        return Ok(term);
    }
    let value = value_of(cx, term);
    match to {
        DataType::Interval(_) if !lenient => cast_to_interval(cx, &value),
        _ => cast_to(cx, value, to, lenient).map(Term::Value),
    }
}

/// An interval, a value that is one, or a literal that spells one.
pub fn interval_of(cx: &mut Builder, term: &Term) -> Option<Interval> {
    match term {
        Term::Interval(interval) => Some(interval.clone()),
        Term::Value(value) if value.ty().kind() == Kind::Length => Some(value::parts_of(cx, value)),
        Term::Value(value) => {
            let fields = parse_interval(&cx.text_of(value.node)?)?;
            Some(literal_interval(cx, fields))
        }
    }
}

/// An interval becomes a `Duration` if it is elapsed time, and otherwise an `Interval`.
pub fn value_of(cx: &mut Builder, term: Term) -> Typed {
    match term {
        Term::Value(value) => value,
        Term::Interval(interval) => value::of_parts(cx, &interval),
    }
}

/// Values for the operands of a comparison. Intervals become their lengths.
pub fn comparable_terms(cx: &mut Builder, mut terms: Vec<Term>) -> Result<Vec<Typed>> {
    if terms.iter().all(|term| matches!(term, Term::Value(_))) {
        return Ok(terms.into_iter().map(|term| value_of(cx, term)).collect());
    }
    let mut tick = 1_000_000_000;
    for term in &mut terms {
        if let Term::Value(value) = term {
            let value = value.clone();
            match interval_of(cx, term) {
                Some(interval) => *term = Term::Interval(interval),
                None if value.arrow.is_null() => cx.check_typed(value.node)?,
                None => return cx.invalid(format!("an interval cannot be compared with {}", value.ty())),
            }
        }
        if let Term::Interval(interval) = term {
            tick = tick.min(interval.tick());
        }
    }
    let length = |term| match term {
        Term::Value(null) => null,
        Term::Interval(interval) => {
            let node = length_in(cx, &interval, tick);
            cx.typed(node)
        }
    };
    Ok(terms.into_iter().map(length).collect())
}

/// In ticks of so many nanoseconds, as a decimal of 38 digits.
pub fn length_in(cx: &mut Builder, interval: &Interval, tick: i128) -> NodeId {
    weighted_sum(cx, decimal(38, 0), interval.parts.iter().map(|part| (part.count, part.nanoseconds() / tick)))
}

pub fn literal_interval(
    cx: &mut Builder,
    IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano,
) -> Interval {
    let count = cx.dag.literal(1);
    let sizes = [(months.into(), Unit::Month), (days.into(), Unit::Day), (nanoseconds.into(), Unit::Nanosecond)];
    let is_kept = |&(size, unit): &(i128, Unit)| size != 0 || (unit == Unit::Day && months == 0 && nanoseconds == 0);
    Interval::of(sizes.into_iter().filter(is_kept).map(|(size, unit)| Part { count, size, unit }).collect())
}

/// `-x`.
pub fn negate(cx: &mut Builder, term: Term) -> Result<Term> {
    Ok(match term {
        Term::Value(value) => Term::Value(negate_or_abs(cx, Function::Negate, value)?),
        Term::Interval(interval) => Term::Interval(interval.negated()),
    })
}

/// `+`, `-`, `*`, `/` or `%`, of numbers, times and intervals.
pub fn calculate(cx: &mut Builder, left: Term, operation: Arithmetic, right: Term) -> Result<Term> {
    match (taken_apart(cx, left), operation, taken_apart(cx, right)) {
        (left, Arithmetic::Add | Arithmetic::Subtract, right) => add_terms(cx, left, operation, right),
        (Term::Interval(interval), Arithmetic::Multiply | Arithmetic::Divide, Term::Value(number))
        | (Term::Value(number), Arithmetic::Multiply, Term::Interval(interval)) => {
            scale_interval(cx, interval, operation, number).map(Term::Interval)
        }
        (left, _, right) => {
            let (left, right) = (value_of(cx, left), value_of(cx, right));
            arithmetic(cx, operation, left, right).map(Term::Value)
        }
    }
}

fn add_terms(cx: &mut Builder, left: Term, operation: Arithmetic, right: Term) -> Result<Term> {
    let adds = operation == Arithmetic::Add;
    let signed = |interval: Interval| if adds { interval } else { interval.negated() };
    let is_timestamp = |value: &Typed| matches!(value.ty(), Type::Timestamp(..));
    Ok(match (left, right) {
        (Term::Interval(a), Term::Interval(b)) => {
            let is_elapsed = (a.is_elapsed || b.is_elapsed) && !a.has(Unit::Month) && !b.has(Unit::Month);
            let parts = [a, signed(b)].map(|it| if is_elapsed { it } else { value::in_days(cx, it) }.parts).concat();
            Term::Interval(Interval { parts, is_elapsed })
        }
        (Term::Value(a), b) if a.ty().kind() == Kind::TimeOfDay => time_of_day::add(cx, a, operation, b)?,
        (a, Term::Value(b)) if adds && b.ty().kind() == Kind::TimeOfDay => time_of_day::add(cx, b, operation, a)?,
        (Term::Value(value), Term::Interval(interval)) => Term::Value(move_by(cx, value, &signed(interval))?),
        (Term::Interval(interval), Term::Value(value)) if adds => Term::Value(move_by(cx, value, &interval)?),
        (Term::Interval(_), Term::Value(value)) => {
            return cx.invalid(format!("there is no operator interval - {}", value.ty()));
        }
        (Term::Value(a), Term::Value(b)) if !adds && (is_timestamp(&a) || is_timestamp(&b)) => {
            let (ends, arrow) = unify(cx, vec![a, b])?;
            let per_day = Type::from_arrow(&arrow).and_then(Type::per_day).unwrap_or(1);
            let count = operate(cx, Arithmetic::Subtract, decimal(38, 0), ends[0], ends[1]);
            let part = Part { count, size: NANOSECONDS_PER_DAY / i128::from(per_day), unit: Unit::Nanosecond };
            Term::Interval(Interval { parts: vec![part], is_elapsed: true })
        }
        (Term::Value(a), Term::Value(b)) => Term::Value(arithmetic(cx, operation, a, b)?),
    })
}

/// A fraction of a month becomes days, of which it has 30, and a fraction of a day becomes time.
pub fn scale_interval(
    cx: &mut Builder,
    mut interval: Interval,
    operation: Arithmetic,
    number: Typed,
) -> Result<Interval> {
    let number = if number.arrow.is_null() { coerce(cx, number, &DataType::Int64)? } else { number };
    if operation == Arithmetic::Multiply && number.arrow.is_integer() {
        for part in &mut interval.parts {
            part.count = operate(cx, operation, decimal(38, 0), part.count, number.node);
        }
        return Ok(interval);
    }
    let (number, mut parts, mut carried) = (as_double(cx, number, "a multiple of an interval")?, vec![], None);
    let tick = interval.tick().min(1000);
    let steps = [(Unit::Month, 1, 30), (Unit::Day, 1, NANOSECONDS_PER_DAY / tick), (Unit::Nanosecond, tick, 0)];
    for (unit, size, of_next) in steps.into_iter().skip_while(|(unit, ..)| !interval.has(*unit)) {
        let own = interval.field(cx, unit, size);
        let exact = cx.formula([own, number], |[own, number]| {
            let scaled = own.double().calculate(operation, number);
            carried.map_or(scaled, |carried| scaled + own.cx.expr(carried))
        });
        let whole = cx.formula([exact.node], |[x]| if unit == Unit::Nanosecond { x } else { x.math(Math::Trunc, []) });
        carried = Some(cx.formula([exact.node, whole.node], |[exact, whole]| (exact - whole) * of_next).node);
        parts.push(Part { count: coerce(cx, whole, &DataType::Int64)?.node, size, unit });
    }
    Ok(Interval { parts, is_elapsed: interval.is_elapsed })
}
