//! Moves a date or timestamp by an interval: first its months, then its days, then the rest.

use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};

use super::interval::{Interval, NANOSECONDS_PER_DAY, Unit};
use crate::Result;
use crate::frontend::translate::coerce::decimal;
use crate::frontend::translate::{Translator, Typed};
use crate::node::{Arithmetic, Comparison, Function, NodeId, Scalar, Type, Value};

impl Translator<'_> {
    /// A date or timestamp plus `sign`, which is 1 or -1, times a literal interval.
    pub fn shift(&mut self, value: Typed, interval: IntervalMonthDayNano, sign: i32) -> Result<Typed> {
        let interval = self.literal_interval(interval);
        self.move_by(value, &if sign < 0 { interval.negated() } else { interval })
    }

    pub(super) fn move_by(&mut self, value: Typed, interval: &Interval) -> Result<Typed> {
        let value = self.moment(value, "adding an interval")?;
        let mut value = if interval.has(Unit::Nanosecond) { self.fine_enough(value, interval.tick())? } else { value };
        let (ty, has_zone) = (value.ty(), self.zone_of(&value)?.is_some());
        let per_day = i128::from(ty.per_day().unwrap_or(1));
        for unit in [Unit::Month, Unit::Day, Unit::Nanosecond].into_iter().filter(|unit| interval.has(*unit)) {
            let steps = interval.parts.iter().filter(|part| part.unit == unit).map(|part| match unit {
                Unit::Month => (part.count, part.size),
                _ => (part.count, part.nanoseconds() / (NANOSECONDS_PER_DAY / per_day)),
            });
            // Where they fit, the steps keep the type of a plain literal.
            let is_small = |(count, size): (NodeId, i128)| {
                let count = self.literal_of(count).and_then(|scalar| scalar.value.as_exact());
                count.is_some_and(|count| count.saturating_mul(size).unsigned_abs() < 1 << 60)
            };
            let steps =
                self.weighted_sum(if steps.clone().all(is_small) { Type::Int64 } else { decimal(38, 0) }, steps);
            let is_local = has_zone && unit != Unit::Nanosecond;
            let from = if is_local { self.wall_clock(&value)?.node } else { value.node };
            let mut moved = match unit {
                Unit::Month => self.add_months(from, steps)?,
                _ => self.operate(Arithmetic::Add, ty, from, steps),
            };
            if is_local {
                // A time that the clocks repeat would not come back as it was.
                let (zero, instant) = (self.dag.literal(0), self.instant(moved, &value)?);
                let stays = self.dag.compare(Comparison::Equal, steps, zero);
                moved = self.choose(stays, value.node, instant);
            }
            value.node = moved;
        }
        Ok(value)
    }

    /// A timestamp in a unit that can count ticks of so many nanoseconds.
    pub fn fine_enough(&mut self, value: Typed, tick: i128) -> Result<Typed> {
        if value.ty().per_day().is_some_and(|per_day| NANOSECONDS_PER_DAY / i128::from(per_day) <= tick) {
            return Ok(value);
        }
        let zone = if let DataType::Timestamp(_, zone) = &value.arrow { zone.clone() } else { None };
        let unit = if tick < 1000 { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        self.coerce(value, &DataType::Timestamp(unit, zone))
    }

    /// Folds literals, so that the result is compared as one.
    pub fn add_months(&mut self, moment: NodeId, months: NodeId) -> Result<NodeId> {
        let (ty, months) = (self.typed(moment).ty(), self.coerce(self.typed(months), &DataType::Int32)?.node);
        let node = self.apply(Function::AddMonths, ty, &[moment, months]).node;
        Ok(match self.literal_of(moment).and_then(|_| self.constant_value(node)) {
            Some(value @ Value::Exact(_)) => self.dag.literal(Scalar { ty, value }),
            _ => node,
        })
    }
}
