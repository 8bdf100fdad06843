//! Intervals to and from text that is known only when the query runs.

use itertools::Itertools;

use super::value::{in_days, of_fractions};
use super::{Interval, Term, Unit, value_of};
use crate::build::fluent::time::SECOND;
use crate::build::fluent::{Expr, case, fluently};
use crate::build::{Builder, Typed};
use crate::node::{Function, Math, NodeId, Type};
use crate::{Result, functions};

const NUMBER: &str = r"[+-]?[0-9]+(?:\.[0-9]+)?";
const CLOCK: &str = r"[+-]?[0-9]+:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?";

/// In the order in which they must come: their spellings, their field, and how much of that they are.
const UNITS: [(&str, usize, f64); 9] = [
    ("years?|yrs?|y", 0, 12.0),
    ("months?|mons?", 0, 1.0),
    ("weeks?|w", 1, 7.0),
    ("days?|d", 1, 1.0),
    ("hours?|hrs?|h", 2, 3.6e9),
    ("minutes?|mins?|m", 2, 6e7),
    ("seconds?|secs?|s", 2, 1e6),
    ("milliseconds?|ms", 2, 1e3),
    ("microseconds?|us", 2, 1.0),
];

/// Numbers with their units, the longest unit first, and then perhaps a time such as `04:05:06`.
pub(super) fn parse(cx: &mut Builder, text: &Typed, lenient: bool) -> Result<Interval> {
    let lower = functions::call(cx, "lower", vec![Term::Value(text.clone())]).map(|it| value_of(cx, it))?;
    let mut extract = |pattern: String| -> Result<NodeId> {
        let arguments = [lower.clone(), cx.literal(pattern.as_str()), cx.literal(1)].map(Term::Value);
        functions::call(cx, "regexp_extract", arguments.into()).map(|it| value_of(cx, it).node)
    };
    let counts: Vec<_> =
        UNITS.iter().map(|(names, ..)| extract(format!("({NUMBER}) *(?:{names})(?: |$)"))).try_collect()?;
    let clock = extract(format!("({CLOCK})"))?;
    let units = UNITS.iter().map(|(names, ..)| format!("(?:{NUMBER} *(?:{names}) +)?")).join("");
    Ok(fluently(cx, |cx| {
        let (lower, clock) = (cx.expr(lower.node), cx.expr(clock));
        let is_valid = lower.append(" ").matches(&format!("^ *{units}(?:{CLOCK} +)?$")) & lower.matches("[0-9]");
        let is_valid = if lenient { is_valid } else { is_valid.required("text that is not a valid interval") };
        let number = |text: Expr<'_>| cx.expr(text.node).try_cast(Type::Float64).or_else(0);
        let [hours, minutes, seconds] = [1, 2, 3].map(|at| number(clock.split_part(":", at)).abs());
        let time = ((hours * 60 + minutes) * 60 + seconds) * 1e6;
        let mut fields = [cx.literal(0.0), cx.literal(0.0), clock.like(&["-", ""]).choose(-time, time)];
        for (&count, (_, field, size)) in counts.iter().zip(UNITS) {
            let amount = number(cx.expr(count)) * size;
            // A fraction of a year is rounded to months.
            let amount =
                if size == 12.0 { (amount + amount.lt(0).choose(-0.5, 0.5)).math(Math::Trunc, []) } else { amount };
            fields[field] = fields[field] + amount;
        }
        of_fractions(fields.map(|field| field.only_if(is_valid)))
    }))
}

/// A count of ticks that is not negative, such as `04:05:06.5`.
pub fn clock_text(ticks: Expr, tick: i128) -> Expr {
    let (cx, per_second) = (ticks.cx, SECOND / tick);
    let (seconds, colon) = ((ticks / per_second).int64(), cx.literal(":"));
    let fraction = cx.literal(".").append((ticks % per_second).digits(per_second.ilog10().max(1) as u8));
    let fraction = fraction.call(Function::Trim { start: false, end: true }, Type::Text, [cx.literal(".0")]);
    cx.concat([
        (seconds / 3600).digits(2),
        colon,
        (seconds / 60 % 60).digits(2),
        colon,
        (seconds % 60).digits(2),
        fraction,
    ])
}

/// As [`crate::node::IntervalFields`] prints.
pub(super) fn print(cx: &mut Builder, interval: Interval) -> Typed {
    let (tick, interval) = (interval.tick(), in_days(cx, interval));
    let fields = [Unit::Month, Unit::Day, Unit::Nanosecond].map(|unit| interval.field(cx, unit, tick));
    fluently(cx, |cx| {
        let [months, days, time] = fields.map(|node| cx.expr(node));
        let (mut pieces, mut after_minus) = (vec![], cx.literal(false));
        for (count, unit) in [(months / 12, " year"), (months % 12, " mon"), (days, " day")] {
            let sign = case([(count.lt(0), cx.literal(" -"))], after_minus.choose(" +", " "));
            let piece = cx.concat([sign, count.abs().digits(1), cx.literal(unit), count.eq(1).choose("", "s")]);
            pieces.push(count.eq(0).choose("", piece));
            after_minus = count.eq(0).choose(after_minus, count.lt(0));
        }
        let sign = case([(time.lt(0), cx.literal(" -"))], after_minus.choose(" +", " "));
        let is_left_out = time.eq(0) & (months.ne(0) | days.ne(0));
        pieces.push(is_left_out.choose("", sign.append(clock_text(time.abs(), tick))));
        cx.concat(pieces).skip(1).typed()
    })
}
