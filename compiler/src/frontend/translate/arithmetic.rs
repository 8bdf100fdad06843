//! Arithmetic on numbers, and on dates as counts of days.

pub(super) mod interval;
mod shift;

use arrow::datatypes::DataType;

use super::coerce::{common_type, decimal, is_decimal, is_number, whole_digits};
use super::{Translator, Typed};
use crate::Result;
use crate::node::{Arithmetic, Comparison, Function, Math, NodeId, Op, Scalar, Type};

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
        let mut as_days = |value: Typed, other: Type| match value.ty() {
            Type::Decimal { scale: 0, .. } if other == Type::Date => self.coerce(value, &DataType::Int64),
            _ => Ok(value),
        };
        let (left, right) = (as_days(left, b)?, as_days(right, a)?);
        let ty = match (a, b) {
            (Type::Date, Type::Date) if operation == Arithmetic::Subtract => Type::Int64,
            (Type::Date, _) if is_sum && right.arrow.is_integer() => Type::Date,
            (_, Type::Date) if operation == Arithmetic::Add && left.arrow.is_integer() => Type::Date,
            _ if is_number(a) && is_number(b) => return self.numeric(operation, left, right),
            _ => return self.invalid(format!("there is no operator {a} {} {b}", operation.symbol())),
        };
        let node = self.operate(operation, ty, left.node, right.node);
        Ok(self.typed(node))
    }

    fn numeric(&mut self, operation: Arithmetic, left: Typed, mut right: Typed) -> Result<Typed> {
        // The result is no larger than the left operand, and need not be a decimal, which would not truncate.
        if matches!(operation, Arithmetic::Divide | Arithmetic::Remainder)
            && left.arrow == DataType::UInt64
            && right.arrow.is_signed_integer()
        {
            self.convert_literals([&mut right], Type::UInt64);
        }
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
            Arithmetic::Divide => {
                return Ok(Typed { node: self.quotient(left.node, right.node), arrow: DataType::Float64 });
            }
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

    /// A double, for a divisor that is exact. If the dividend is exact too, the result is rounded only once, so that
    /// a number which equals it becomes the same double.
    pub(super) fn quotient(&mut self, dividend: NodeId, divisor: NodeId) -> NodeId {
        let [a, b] = [dividend, divisor].map(|node| self.typed(node).ty());
        if a.is_float() {
            let divisor = self.dag.cast(divisor, Type::Float64);
            return self.in_doubles(dividend, Arithmetic::Divide, divisor);
        }
        let tens = b.scale().cast_signed() - a.scale().cast_signed();
        self.apply(Function::Quotient(tens), Type::Float64, &[dividend, divisor]).node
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

    /// The underlying integer of a node with a constant.
    pub(super) fn with(&mut self, ty: Type, node: NodeId, operation: Arithmetic, constant: i128) -> NodeId {
        let is_neutral = match operation {
            Arithmetic::Add | Arithmetic::Subtract => constant == 0,
            Arithmetic::Multiply | Arithmetic::Divide => constant == 1,
            Arithmetic::Remainder => false,
        };
        if is_neutral && self.dag.type_of(node) == Some(ty) {
            return node;
        }
        let constant =
            self.dag.literal(i64::try_from(constant).map_or(Scalar::exact(decimal(38, 0), constant), Into::into));
        self.operate(operation, ty, node, constant)
    }

    /// The quotient, rounded down, and the remainder, as `Int64`, for a positive divisor.
    pub(super) fn divide_down(&mut self, node: NodeId, divisor: i128) -> (NodeId, NodeId) {
        let quotient = self.with(Type::Int64, node, Arithmetic::Divide, divisor);
        let (remainder, zero) = (self.with(Type::Int64, node, Arithmetic::Remainder, divisor), self.dag.literal(0));
        let is_negative = self.dag.compare(Comparison::Less, remainder, zero);
        let borrow = self.dag.cast(is_negative, Type::Int8);
        let lent = self.with(Type::Int64, borrow, Arithmetic::Multiply, divisor);
        (
            self.operate(Arithmetic::Subtract, Type::Int64, quotient, borrow),
            self.operate(Arithmetic::Add, Type::Int64, remainder, lent),
        )
    }
}
