//! The parts of dates and timestamps, and moves by months.

mod civil;
mod zone;

use self::civil::{DAYS_BEFORE_1970, floor_divide};
pub use self::civil::{civil, first_of_month};
pub use self::zone::utc_offset;
use super::arithmetic::{Bounded, Guard, bounded, exactly, fit};
use crate::eval::calendar::{self, MICROSECONDS_PER_DAY};
use crate::kernel::{Binary, Build, Expr, Prim};
use crate::lower::context::Context;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register_for};
use crate::node::{DatePart, NodeId, Range, Type};
use crate::program::FailureKind;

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

/// `most_added` is how many days may be added to the first operand of `node`.
fn split_moment(k: &mut Lowerer, node: NodeId, ty: Type, most_added: i128) -> Moment {
    let operand = k.known.dag[node].children[0];
    let per_day = k.known.expression(operand).ty.per_day().unwrap_or(1).into();
    let (ticks, valid) = bounded(k, operand);
    let (days, time) = ticks.divide_down(k, per_day);
    let range = Range::new(days.range.min - SLACK - most_added, days.range.max + SLACK + most_added);
    let days = k.bind("days", days.value.to(register_for(range)));
    Moment { guard: Guard { node, kind: FailureKind::Overflow(ty), valid }, days, range, time, per_day }
}

pub fn extract(k: &mut Lowerer, node: NodeId, part: DatePart) -> Val {
    let moment = split_moment(k, node, Type::Int32, 0);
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

pub fn truncate(k: &mut Lowerer, node: NodeId, part: DatePart, ty: Type) -> Val {
    let moment = split_moment(k, node, ty, 0);
    let step = calendar::step(part, moment.per_day);
    let time = Bounded::new(&(&moment.time.value / step * step), moment.time.range);
    let days = start_of(k, &moment.days, part);
    assemble(k, &moment, &days, &time, ty)
}

pub fn add_months(k: &mut Lowerer, node: NodeId, ty: Type) -> Val {
    let (months, months_valid) = bounded(k, k.known.dag[node].children[1]);
    let mut moment = split_moment(k, node, ty, months.range.max.abs().max(months.range.min.abs()) * 31);
    moment.guard.valid = moment.guard.valid & months_valid;
    let date = civil(k, &moment.days);
    let count = k.bind("months", date.year * 12 + date.month - 1 + months.value.to(moment.days.prim()));
    let (first, next) = (first_of_month(k, &count), first_of_month(k, &(&count + 1)));
    assemble(k, &moment, &((first + date.day).lesser(next) - 1), &moment.time, ty)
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
