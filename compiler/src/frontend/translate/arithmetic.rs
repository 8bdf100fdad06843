//! Arithmetic on numbers, dates and timestamps.

use arrow::datatypes::{DataType, Date32Type, IntervalMonthDayNano};
use chrono::Months;

use super::coerce::{common_type, decimal, is_decimal, is_number, is_utc, whole_digits};
use super::{Translator, Typed};
use crate::Result;
use crate::node::{Arithmetic, Function, Math, NodeId, Op, Scalar, TimeUnit, Type};

const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

impl Translator<'_> {
    pub(super) fn arithmetic(&mut self, operation: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
        let is_sum = matches!(operation, Arithmetic::Add | Arithmetic::Subtract);
        let partner = |other: &Typed| match other.arrow {
            DataType::Date32 if operation == Arithmetic::Add => DataType::Int64,
            ref arrow => arrow.clone(),
        };
        let (left, right) = if left.arrow.is_null() && right.arrow.is_null() {
            self.check_typed(left.node)?;
            self.check_typed(right.node)?;
            (self.coerce(left, &DataType::Int64)?, self.coerce(right, &DataType::Int64)?)
        } else {
            (self.adapt(left.clone(), &partner(&right))?, self.adapt(right, &partner(&left))?)
        };
        let (a, b) = (left.ty(), right.ty());
        let ty = match (a, b) {
            (Type::Date, Type::Date) if operation == Arithmetic::Subtract => Type::Int64,
            (Type::Date, _) if is_sum && right.arrow.is_integer() => Type::Date,
            (_, Type::Date) if operation == Arithmetic::Add && left.arrow.is_integer() => Type::Date,
            _ if is_number(a) && is_number(b) => return self.numeric(operation, left, right),
            _ if operation == Arithmetic::Subtract && a.per_day().is_some() && b.per_day().is_some() => {
                return Ok(self.lacking("the difference of timestamps"));
            }
            _ => return self.invalid(format!("there is no operator {a} {} {b}", operation.symbol())),
        };
        let node = self.operate(operation, ty, left.node, right.node);
        Ok(self.typed(node))
    }

    fn numeric(&mut self, operation: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
        let (a, b) = (left.ty(), right.ty());
        let has_decimal = is_decimal(a) || is_decimal(b);
        let common =
            common_type(&left.arrow, &right.arrow).as_ref().and_then(Type::from_arrow).unwrap_or(Type::Float64);
        let (scale, digits) = (a.scale().max(b.scale()), [whole_digits(a), whole_digits(b)]);
        let ty = match operation {
            Arithmetic::Remainder if common.is_float() => {
                let remainder = self.of_doubles(Math::Fmod, &[left, right], "%")?;
                return self.coerce(remainder, &common.to_arrow());
            }
            _ if common.is_float() || !has_decimal => common,
            Arithmetic::Divide => Type::Float64,
            Arithmetic::Add | Arithmetic::Subtract => decimal(digits[0].max(digits[1]) + 1, scale),
            Arithmetic::Remainder => decimal(digits[0].min(digits[1]), scale),
            Arithmetic::Multiply if a.scale() + b.scale() > 38 => {
                return self.invalid("the product would have more than 38 decimal places");
            }
            Arithmetic::Multiply => decimal(digits[0] + digits[1] + 1, a.scale() + b.scale()),
        };
        let mut operand = |value: Typed| match operation {
            _ if ty.is_float() => self.coerce(value, &ty.to_arrow()).map(|it| it.node),
            Arithmetic::Multiply => Ok(value.node),
            _ => self.rescale(value, scale),
        };
        let (left, right) = (operand(left)?, operand(right)?);
        let node = self.operate(operation, ty, left, right);
        Ok(self.typed(node))
    }

    /// Folds exact literals, so that such as `LIMIT 2 * 5` and `DATE '2020-01-01' + 7` are literals too.
    pub(super) fn operate(&mut self, operation: Arithmetic, ty: Type, left: NodeId, right: NodeId) -> NodeId {
        let exact = |node| self.literal_of(node)?.value.as_exact();
        let folded = exact(left).zip(exact(right)).and_then(|(a, b)| match operation {
            Arithmetic::Add => a.checked_add(b),
            Arithmetic::Subtract => a.checked_sub(b),
            Arithmetic::Multiply => a.checked_mul(b),
            Arithmetic::Divide => a.checked_div(b),
            Arithmetic::Remainder => a.checked_rem(b),
        });
        match folded.filter(|value| ty.range().is_some_and(|range| (range.min..=range.max).contains(value))) {
            Some(value) => self.dag.literal(Scalar::exact(ty, value)),
            None => self.add_fallible(Op::Arithmetic(operation, ty), [left, right]),
        }
    }

    /// A date or timestamp plus `sign` times an interval: first its months, then the rest.
    pub(super) fn shift(&mut self, mut value: Typed, interval: IntervalMonthDayNano, sign: i32) -> Result<Typed> {
        let microseconds = Type::Timestamp(TimeUnit::Microsecond);
        if value.arrow.is_null() || self.text_of(value.node).is_some() {
            value = self.coerce(value, &microseconds.to_arrow())?;
        }
        let Some(per_day) = value.ty().per_day() else {
            return self.invalid(format!("an interval cannot be added to {}", value.ty()));
        };
        if (interval.months, interval.days) != (0, 0) && !is_utc(&value.arrow) {
            return Ok(self.lacking("calendar functions in a time zone other than UTC"));
        }
        let nanoseconds = i128::from(interval.nanoseconds);
        let needs_finer = nanoseconds % (NANOSECONDS_PER_DAY / i128::from(per_day)) != 0;
        if needs_finer || (value.ty() == Type::Date && nanoseconds != 0) {
            let unit = match nanoseconds % 1000 {
                0 => arrow::datatypes::TimeUnit::Microsecond,
                _ => arrow::datatypes::TimeUnit::Nanosecond,
            };
            let zone = if let DataType::Timestamp(_, zone) = &value.arrow { zone.clone() } else { None };
            value = self.coerce(value, &DataType::Timestamp(unit, zone))?;
        }
        let ty = value.ty();
        let Some(months) = interval.months.checked_mul(sign) else { return self.invalid("the interval is too long") };
        if months != 0 {
            value.node = self.add_months(value.node, ty, months);
        }
        let tick = NANOSECONDS_PER_DAY / i128::from(ty.per_day().unwrap_or(1));
        let ticks = (i128::from(interval.days) * NANOSECONDS_PER_DAY + nanoseconds) / tick * i128::from(sign);
        if ticks != 0 {
            let Ok(ticks) = i64::try_from(ticks) else { return self.invalid("the interval is too long") };
            let ticks = self.dag.literal(ticks);
            value.node = self.operate(Arithmetic::Add, ty, value.node, ticks);
        }
        Ok(value)
    }

    fn add_months(&mut self, value: NodeId, ty: Type, months: i32) -> NodeId {
        let folded = self.literal_of(value).filter(|_| ty == Type::Date).and_then(|scalar| {
            let date = Date32Type::to_naive_date_opt(scalar.value.as_exact()?.try_into().ok()?)?;
            let span = Months::new(months.unsigned_abs());
            if months < 0 { date.checked_sub_months(span) } else { date.checked_add_months(span) }
        });
        match folded {
            Some(date) => self.dag.literal(Scalar::exact(ty, Date32Type::from_naive_date(date).into())),
            None => {
                let months = self.dag.literal(Scalar::exact(Type::Int32, months.into()));
                self.add_fallible(Op::Call(Function::AddMonths, ty), [value, months])
            }
        }
    }
}
