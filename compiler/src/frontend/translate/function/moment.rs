//! Makes dates and timestamps: of other values, of their fields, and as the starts of bins.

use arrow::datatypes::DataType;

use crate::Result;
use crate::frontend::translate::arithmetic::interval::{NANOSECONDS_PER_DAY, Term, Unit};
use crate::frontend::translate::coerce::decimal;
use crate::frontend::translate::coerce::zone::{HIDDEN_UTC, with_zone};
use crate::frontend::translate::{Translator, Typed};
use crate::node::Arithmetic::{Add, Multiply, Subtract};
use crate::node::{DatePart, Function, NodeId, Scalar, TimeUnit, Type};

pub(super) const MICROSECONDS: Type = Type::Timestamp(TimeUnit::Microsecond);
/// In days since 1970.
const FIRST_OF_2000: i128 = 10_957;

impl Translator<'_> {
    /// A date or a timestamp, for the function of this name.
    pub fn moment(&mut self, value: Typed, name: &str) -> Result<Typed> {
        match value.ty() {
            _ if value.arrow.is_null() || self.text_of(value.node).is_some() => {
                let has_offset = !value.arrow.is_null() && !self.is_local(&value);
                self.coerce(value, &with_zone(&MICROSECONDS.to_arrow(), has_offset.then_some(HIDDEN_UTC)))
            }
            Type::Date | Type::Timestamp(_) => Ok(value),
            other => self.invalid(format!("{name} needs a date or timestamp, not {other}")),
        }
    }

    pub(super) fn timestamp(&mut self, value: Typed, name: &str) -> Result<Typed> {
        let value = self.moment(value, name)?;
        if value.ty() == Type::Date { self.coerce(value, &MICROSECONDS.to_arrow()) } else { Ok(value) }
    }

    /// A node whose underlying integer counts the microseconds in a number of seconds.
    pub(super) fn microseconds(&mut self, seconds: Typed, name: &str) -> Result<NodeId> {
        let double = self.double(seconds.clone(), name)?;
        if seconds.ty().is_exact() && seconds.arrow.is_numeric() {
            return Ok(self.coerce(seconds, &decimal(20, 6).to_arrow())?.node);
        }
        let million = self.dag.literal(1e6);
        let ticks = self.in_doubles(double, Multiply, million);
        Ok(self.coerce(self.typed(ticks), &DataType::Int64)?.node)
    }

    fn within(&mut self, field: NodeId, least: i64, greatest: NodeId) -> NodeId {
        let least = self.dag.literal(least);
        self.apply(Function::Within, Type::Int32, &[field, least, greatest]).node
    }

    /// A date of three fields, or a timestamp of six.
    pub(super) fn assemble(&mut self, name: &str, fields: &[Typed]) -> Result<NodeId> {
        let field = |this: &mut Self, at: usize, least: i64, greatest: i64| -> Result<NodeId> {
            let value = fields[at].clone();
            let number = if at == 5 { this.microseconds(value, name)? } else { this.whole_number(value, name)? };
            let greatest = this.dag.literal(greatest);
            Ok(this.within(number, least, greatest))
        };
        let (year, month) = (field(self, 0, -5_000_000, 5_000_000)?, field(self, 1, 1, 12)?);
        let months = self.weighted_sum(Type::Int32, [(year, 12), (month, 1)].into_iter());
        let mut first_of = |later: i128| {
            let (epoch, months) =
                (Scalar::exact(Type::Date, 0), self.with(Type::Int32, months, Add, later - 1970 * 12 - 1));
            let epoch = self.dag.literal(epoch);
            self.add_months(epoch, months)
        };
        let (first, next, day) = (first_of(0)?, first_of(1)?, self.whole_number(fields[2].clone(), name)?);
        let days_in_month = self.operate(Subtract, Type::Int32, next, first);
        let day = self.within(day, 1, days_in_month);
        let before = self.with(Type::Date, first, Subtract, 1);
        let date = self.operate(Add, Type::Date, before, day);
        if fields.len() == 3 {
            return Ok(date);
        }
        let (hour, minute, ticks) = (field(self, 3, 0, 23)?, field(self, 4, 0, 59)?, field(self, 5, 0, 60_000_000)?);
        let parts = [(date, 86_400_000_000), (hour, 3_600_000_000), (minute, 60_000_000), (ticks, 1)];
        let ticks = self.weighted_sum(decimal(38, 0), parts.into_iter());
        Ok(self.with(MICROSECONDS, ticks, Multiply, 1))
    }

    /// `date_bin`, which gives a timestamp, or `time_bucket`, which gives a date for a date.
    pub(super) fn bin(&mut self, name: &str, width: &Term, value: &Typed, origin: Option<&Typed>) -> Result<Typed> {
        let Some(width) = self.interval_of(width) else {
            return self.invalid(format!("{name} needs an interval as its first argument"));
        };
        let (is_bucket, tick) = (name == "time_bucket", width.tick());
        let length = self.length_in(&width, tick);
        let nanoseconds = match self.constant_value(length).and_then(|length| length.as_exact()) {
            Some(length @ 1..) => length.saturating_mul(tick),
            Some(_) => return self.invalid(format!("{name} needs a width above zero")),
            None => return Ok(self.lacking(format!("{name} with a width that is not a constant"))),
        };
        let given = self.moment(value.clone(), name)?;
        let mut value = self.fine_enough(given.clone(), tick)?;
        if width.has(Unit::Month) {
            if !is_bucket || origin.is_some() || width.parts.iter().any(|part| part.unit != Unit::Month) {
                return Ok(self.lacking("bins of months, other than whole ones in time_bucket without an origin"));
            }
            return self.bin_months(given, nanoseconds / (30 * NANOSECONDS_PER_DAY));
        }
        let default = Scalar::exact(Type::Date, if is_bucket { FIRST_OF_2000 + 2 } else { 0 });
        let origin = match origin {
            Some(origin) => origin.clone(),
            // It is the same instant in every zone.
            None => {
                let date = Typed { node: self.dag.literal(default), arrow: DataType::Date32 };
                self.coerce(date, &with_zone(&value.arrow, Some(HIDDEN_UTC)))?
            }
        };
        let ends = vec![value, self.moment(origin, name)?];
        let (ends, arrow) = self.unify(ends)?;
        value = Typed { node: ends[0], arrow };
        let ticks = nanoseconds / (NANOSECONDS_PER_DAY / i128::from(value.ty().per_day().unwrap_or(1)));
        if i64::try_from(ticks).is_err() {
            return self.invalid("the interval is too long");
        }
        // The origin's own remainder leaves the bins as they are, and keeps the difference small.
        let phase = self.divide_down(ends[1], ticks).1;
        let since = self.operate(Subtract, decimal(38, 0), value.node, phase);
        let past = self.divide_down(since, ticks).1;
        value.node = self.operate(Subtract, value.ty(), value.node, past);
        if is_bucket && given.ty() == Type::Date { self.coerce(value, &DataType::Date32) } else { Ok(value) }
    }

    fn bin_months(&mut self, value: Typed, months: i128) -> Result<Typed> {
        let number = self.month_number(value.node);
        let since = self.with(Type::Int64, number, Subtract, 2000 * 12);
        let past = self.divide_down(since, months).1;
        let (first, back) = (self.start_of(DatePart::Month, value.node), self.with(Type::Int64, past, Multiply, -1));
        Ok(Typed { node: self.add_months(first, back)?, ..value })
    }
}
