//! Moves a date or timestamp by an interval: first its months, then its days, then the rest.

use arrow::datatypes::DataType;

use super::arithmetic::{operate, weighted_sum};
use super::cast::coerce;
use super::coerce::decimal;
use super::interval::{Interval, NANOSECONDS_PER_DAY, Unit};
use super::operand::as_time;
use super::zone::{from_wall_clock, wall_clock, zone_of};
use super::{Builder, Typed};
use crate::Result;
use crate::node::{Arithmetic, Function, NodeId, Scalar, TimeUnit, Type, Value};

pub fn move_by(cx: &mut Builder, value: Typed, interval: &Interval) -> Result<Typed> {
    let value = as_time(cx, value, "adding an interval")?;
    let mut value = if interval.has(Unit::Nanosecond) { fine_enough(cx, value, interval.tick())? } else { value };
    let (ty, has_zone) = (value.ty(), zone_of(cx, &value)?.is_some());
    let per_day = ty.unit();
    for unit in [Unit::Month, Unit::Day, Unit::Nanosecond].into_iter().filter(|unit| interval.has(*unit)) {
        let steps = interval.parts.iter().filter(|part| part.unit == unit).map(|part| match unit {
            Unit::Month => (part.count, part.size),
            _ => (part.count, part.nanoseconds() / (NANOSECONDS_PER_DAY / per_day)),
        });
        // Where they fit, the steps keep the type of a plain literal.
        let is_small = |(count, size): (NodeId, i128)| {
            let count = cx.literal_of(count).and_then(|scalar| scalar.value.as_exact());
            count.is_some_and(|count| count.saturating_mul(size).unsigned_abs() < 1 << 60)
        };
        let steps = weighted_sum(cx, if steps.clone().all(is_small) { Type::Int64 } else { decimal(38, 0) }, steps);
        let is_local = has_zone && unit != Unit::Nanosecond;
        let from = if is_local { wall_clock(cx, &value)?.node } else { value.node };
        let mut moved = match unit {
            Unit::Month => add_months(cx, from, steps)?,
            _ => operate(cx, Arithmetic::Add, ty, from, steps),
        };
        if is_local {
            // A time that the clocks repeat would not come back as it was.
            let operands = [steps, value.node, from_wall_clock(cx, moved, &value)?];
            moved = cx.formula(operands, |[steps, before, after]| steps.eq(0).choose(before, after)).node;
        }
        value.node = moved;
    }
    Ok(value)
}

/// A timestamp in a unit that can count ticks of so many nanoseconds.
pub fn fine_enough(cx: &mut Builder, value: Typed, tick: i128) -> Result<Typed> {
    if value.ty().per_day().is_some_and(|per_day| NANOSECONDS_PER_DAY / i128::from(per_day) <= tick) {
        return Ok(value);
    }
    let unit = if tick < 1000 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    let ty = Type::Timestamp(unit, value.zone());
    coerce(cx, value, &ty.to_arrow())
}

/// Folds literals, so that the result is compared as one.
pub fn add_months(cx: &mut Builder, moment: NodeId, months: NodeId) -> Result<NodeId> {
    let (ty, months) = (cx.typed(moment).ty(), coerce(cx, cx.typed(months), &DataType::Int32)?.node);
    let node = cx.apply(Function::AddMonths, ty, &[moment, months]).node;
    Ok(match cx.literal_of(moment).and_then(|_| cx.constant_value(node)) {
        Some(value @ Value::Exact(_)) => cx.dag.literal(Scalar { ty, value }),
        _ => node,
    })
}
