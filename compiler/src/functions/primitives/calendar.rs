//! The parts of dates and timestamps, and moves by months.

use super::Primitive;
use crate::analysis::{Operands, Proof};
use crate::eval::calendar::{self, MICROSECONDS_PER_DAY};
use crate::eval::{Outcome, Values};
use crate::kernel::{Binary, Build, Expr, Prim};
use crate::lower::context::Context;
use crate::lower::expr::Site;
use crate::lower::expr::arithmetic::{Bounded, Guard, bounded, exactly, fit};
use crate::lower::expr::civil::{DAYS_BEFORE_1970, civil, first_of_month, floor_divide};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register_for};
use crate::node::{DatePart, Range, Type, Value};

/// How far, in days, the calculations here stray from their input, not counting added months.
const SLACK: i128 = 2 * DAYS_BEFORE_1970;

/// A date or timestamp taken apart.
struct Moment {
    guard: Guard,
    /// Since 1970, in a register with room for `range`.
    days: Expr,
    range: Range,
    /// Ticks since midnight.
    time: Bounded,
    per_day: i128,
}

/// `most_added` is how many days may be added to the first operand.
fn split_moment<S>(k: &mut Lowerer, it: &Site<S>, most_added: i128) -> Moment {
    let per_day = k.known.expression(it.operands[0]).ty.unit();
    let (ticks, valid) = bounded(k, it.operands[0]);
    let (days, time) = ticks.divide_down(k, per_day);
    let range = Range::new(days.range.min - SLACK - most_added, days.range.max + SLACK + most_added);
    let days = k.bind("days", days.value.to(register_for(range)));
    Moment { guard: it.guard(valid), days, range, time, per_day }
}

/// `[date or timestamp]`: a part of it, as an `Int32`. Seconds are whole.
pub const EXTRACT: Primitive<DatePart> = Primitive {
    prove: |it| it.fit(extracted(it.setting, it.range(0), it.first().unit())),
    label: Some(|part| format!("extract_{part:?}")),
    ..Primitive::new("extract", &["e e"], eval_extract, extract)
};

fn extracted(part: DatePart, ticks: Range, per_day: i128) -> Range {
    match part {
        DatePart::Year => {
            let years = ticks.map(|ticks| calendar::extract(part, ticks, per_day));
            if Range::signed(32).covers(years) { years } else { Range::signed(32) }
        }
        DatePart::Quarter => Range::new(1, 4),
        DatePart::Month => Range::new(1, 12),
        DatePart::Week => Range::new(1, 53),
        DatePart::Day => Range::new(1, 31),
        DatePart::DayOfWeek => Range::new(0, 6),
        DatePart::DayOfYear => Range::new(1, 366),
        _ => Range::new(0, part.clock().map_or(0, |(_, period)| period - 1)),
    }
}

/// Only a timestamp in seconds has years past `Int32`. They wrap.
fn eval_extract(it: &Values<DatePart>) -> Outcome {
    Ok(Value::Exact((calendar::extract(it.setting, it.exact(0)?, it.per_day()?) as i32).into()))
}

fn extract(k: &mut Lowerer, it: &Site<DatePart>) -> Val {
    let (part, moment) = (it.setting, split_moment(k, it, 0));
    let days = &moment.days;
    let value = match part {
        DatePart::Year => {
            let range = Range::new(moment.range.min.min(0) / 365, moment.range.max.max(0) / 365 + 1970);
            let year = Bounded::new(&civil(k, days).year, range);
            return fit(k, &moment.guard, year, Type::Int32);
        }
        DatePart::Quarter => (civil(k, days).month + 2) / 3,
        DatePart::Month => civil(k, days).month,
        DatePart::Day => civil(k, days).day,
        DatePart::DayOfWeek => floor_divide(k, &(days + 4), 7).1,
        DatePart::DayOfYear => days - start_of(k, days, DatePart::Year) + 1,
        DatePart::Week => {
            // A week belongs to the year of its Thursday.
            let thursday = start_of(k, days, DatePart::Week) + 3;
            let thursday = k.bind("thursday", thursday);
            (&thursday - start_of(k, &thursday, DatePart::Year)) / 7 + 1
        }
        _ => match part.clock().filter(|_| moment.per_day > 1) {
            None => Expr::zero(Prim::I32),
            Some((length, period)) => {
                let step = calendar::step(part, moment.per_day);
                let per_step = step * MICROSECONDS_PER_DAY / moment.per_day / length;
                &moment.time.value / step % (period / per_step) * per_step
            }
        },
    };
    Val::number(value, moment.guard.valid)
}

/// `[date or timestamp]`, rounded down to a year, quarter, month, week (Monday), day or part of a day. Fails if the
/// result does not fit.
pub const TRUNCATE: Primitive<DatePart> = Primitive {
    prove: |it| it.fit(it.range(0).map(|ticks| calendar::truncate(it.setting, ticks, it.first().unit()))),
    label: Some(|part| format!("truncate_{part:?}")),
    ..Primitive::new("truncate", &["e e"], eval_truncate, truncate)
};

fn eval_truncate(it: &Values<DatePart>) -> Outcome {
    it.fit(calendar::truncate(it.setting, it.exact(0)?, it.per_day()?))
}

fn truncate(k: &mut Lowerer, it: &Site<DatePart>) -> Val {
    let (part, moment) = (it.setting, split_moment(k, it, 0));
    let step = calendar::step(part, moment.per_day);
    let time = Bounded::new(&(&moment.time.value / step * step), moment.time.range);
    let days = start_of(k, &moment.days, part);
    assemble(k, &moment, &days, &time, it.format.ty)
}

/// `[date or timestamp, months as Int32]`. A day past the month's end becomes its last. Fails if the result does not fit.
pub const ADD_MONTHS: Primitive =
    Primitive { prove: prove_added, ..Primitive::new("add_months", &["ee e"], eval_added, add_months) };

/// Several days can land on a month's last, so the order holds between days and not within them.
fn prove_added(it: &Operands) -> Proof {
    let per_day = it.first().unit();
    let days =
        it.range(0).corners(it.range(1), |ticks, months| calendar::add_months(ticks.div_euclid(per_day), months, 1));
    it.fit(Range::new(days.min * per_day, (days.max + 1) * per_day - 1))
}

fn eval_added(it: &Values) -> Outcome {
    it.fit(calendar::add_months(it.exact(0)?, it.exact(1)?, it.per_day()?))
}

fn add_months(k: &mut Lowerer, it: &Site) -> Val {
    let (months, months_valid) = bounded(k, it.operands[1]);
    let mut moment = split_moment(k, it, months.range.max.abs().max(months.range.min.abs()) * 31);
    moment.guard.valid = moment.guard.valid & months_valid;
    let date = civil(k, &moment.days);
    let count = k.bind("months", date.year * 12 + date.month - 1 + months.value.to(moment.days.prim()));
    let (first, next) = (first_of_month(k, &count), first_of_month(k, &(&count + 1)));
    assemble(k, &moment, &((first + date.day).lesser(next) - 1), &moment.time, it.format.ty)
}

fn assemble(k: &mut Context, moment: &Moment, days: &Expr, time: &Bounded, ty: Type) -> Val {
    let (guard, days) = (&moment.guard, Bounded::new(days, moment.range));
    let midnight = exactly(k, guard, &days, Binary::Multiply, &Bounded::constant(moment.per_day));
    let ticks = exactly(k, guard, &midnight, Binary::Add, time);
    fit(k, guard, ticks, ty)
}

/// The first day of the year, quarter, month or week that holds a day. For shorter parts, the day itself.
fn start_of(k: &mut Context, days: &Expr, part: DatePart) -> Expr {
    let months = match part {
        DatePart::Year => 12,
        DatePart::Quarter => 3,
        DatePart::Month => 1,
        DatePart::Week => return days - floor_divide(k, &(days + 3), 7).1,
        _ => return days.clone(),
    };
    let date = civil(k, days);
    first_of_month(k, &(date.year * 12 + (date.month - 1) / months * months))
}
