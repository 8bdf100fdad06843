//! Arithmetic on numbers, and on dates as counts of days.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::cast::coerce;
use super::coerce::{adapt, common_type, convert_literals, decimal, is_decimal, is_number, rescale, whole_digits};
use super::operand::as_double;
use super::{Builder, Typed};
use crate::Result;
use crate::node::{Arithmetic, Function, Kind, Math, NodeId, Op, Scalar, Type, Value};

pub fn arithmetic(cx: &mut Builder, operation: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
    let is_sum = matches!(operation, Arithmetic::Add | Arithmetic::Subtract);
    let partner = |other: &Typed| match other.arrow {
        DataType::Date32 if operation == Arithmetic::Add => DataType::Int64,
        ref arrow => arrow.clone(),
    };
    let (left, right) = if left.arrow.is_null() && right.arrow.is_null() {
        cx.check_typed(left.node)?;
        cx.check_typed(right.node)?;
        (coerce(cx, left, &DataType::Int64)?, coerce(cx, right, &DataType::Int64)?)
    } else {
        (adapt(cx, left.clone(), &partner(&right))?, adapt(cx, right, &partner(&left))?)
    };
    let (a, b) = (left.ty(), right.ty());
    let mut as_days = |value: Typed, other: Type| match value.ty() {
        Type::Decimal { scale: 0, .. } if other == Type::Date => coerce(cx, value, &DataType::Int64),
        _ => Ok(value),
    };
    let (left, right) = (as_days(left, b)?, as_days(right, a)?);
    let ty = match (a, b) {
        (Type::Date, Type::Date) if operation == Arithmetic::Subtract => Type::Int64,
        (Type::Date, _) if is_sum && right.arrow.is_integer() => Type::Date,
        (_, Type::Date) if operation == Arithmetic::Add && left.arrow.is_integer() => Type::Date,
        _ if is_number(a) && is_number(b) => return numeric(cx, operation, left, right),
        _ => return cx.invalid(format!("there is no operator {a} {} {b}", operation.symbol())),
    };
    let node = operate(cx, operation, ty, left.node, right.node);
    Ok(cx.typed(node))
}

fn numeric(cx: &mut Builder, operation: Arithmetic, left: Typed, mut right: Typed) -> Result<Typed> {
    // The result is no larger than the left operand, and need not be a decimal, which would not truncate.
    if matches!(operation, Arithmetic::Divide | Arithmetic::Remainder)
        && left.arrow == DataType::UInt64
        && right.arrow.is_signed_integer()
    {
        convert_literals(cx, [&mut right], Type::UInt64);
    }
    let (a, b) = (left.ty(), right.ty());
    let has_decimal = is_decimal(a) || is_decimal(b);
    let common = common_type(&left.arrow, &right.arrow).as_ref().and_then(Type::from_arrow).unwrap_or(Type::Float64);
    let (scale, digits) = (a.scale().max(b.scale()), [whole_digits(a), whole_digits(b)]);
    let ty = match operation {
        Arithmetic::Remainder if common.is_float() => {
            let doubles = [as_double(cx, left, "%")?, as_double(cx, right, "%")?];
            let remainder = cx.apply(Function::Math(Math::Fmod), Type::Float64, &doubles);
            return coerce(cx, remainder, &common.to_arrow());
        }
        _ if common.is_float() || !has_decimal => common,
        Arithmetic::Divide => {
            return Ok(Typed { node: nearest_ratio(cx, left.node, right.node), arrow: DataType::Float64 });
        }
        Arithmetic::Add | Arithmetic::Subtract => decimal(digits[0].max(digits[1]) + 1, scale),
        Arithmetic::Remainder => decimal(digits[0].min(digits[1]), scale),
        Arithmetic::Multiply if a.scale() + b.scale() > 38 => {
            return cx.invalid("the product would have more than 38 decimal places");
        }
        Arithmetic::Multiply => decimal(digits[0] + digits[1] + 1, a.scale() + b.scale()),
    };
    let mut operand = |value: Typed| match operation {
        _ if ty.is_float() => coerce(cx, value, &ty.to_arrow()).map(|it| it.node),
        Arithmetic::Multiply => Ok(value.node),
        _ => rescale(cx, value, scale),
    };
    let (left, right) = (operand(left)?, operand(right)?);
    let node = operate(cx, operation, ty, left, right);
    Ok(cx.typed(node))
}

/// A double, for a divisor that is exact. If the dividend is exact too, the result is rounded only once, so that
/// a number which equals it becomes the same double.
pub fn nearest_ratio(cx: &mut Builder, dividend: NodeId, divisor: NodeId) -> NodeId {
    let [a, b] = [dividend, divisor].map(|node| cx.typed(node).ty());
    if a.is_float() {
        return cx.formula([dividend, divisor], |[a, b]| a / b.double()).node;
    }
    let tens = b.scale().cast_signed() - a.scale().cast_signed();
    cx.apply(Function::Quotient(tens), Type::Float64, &[dividend, divisor]).node
}

/// Folds exact literals, so that such as `LIMIT 2 * 5` and `DATE '2020-01-01' + 7` are literals too.
pub fn operate(cx: &mut Builder, operation: Arithmetic, ty: Type, left: NodeId, right: NodeId) -> NodeId {
    let exact = |node| cx.literal_of(node)?.value.as_exact();
    let folded = exact(left).zip(exact(right)).and_then(|(a, b)| match operation {
        Arithmetic::Add => a.checked_add(b),
        Arithmetic::Subtract => a.checked_sub(b),
        Arithmetic::Multiply => a.checked_mul(b),
        Arithmetic::Divide => a.checked_div(b),
        Arithmetic::Remainder => a.checked_rem(b),
    });
    match folded.filter(|value| ty.range().is_some_and(|range| (range.min..=range.max).contains(value))) {
        Some(value) => cx.dag.literal(Scalar::exact(ty, value)),
        None => cx.add_fallible(Op::Arithmetic(operation, ty), [left, right]),
    }
}

/// The underlying integer of a node with a constant.
pub fn with_constant(cx: &mut Builder, ty: Type, node: NodeId, operation: Arithmetic, constant: i128) -> NodeId {
    let is_neutral = match operation {
        Arithmetic::Add | Arithmetic::Subtract => constant == 0,
        Arithmetic::Multiply | Arithmetic::Divide => constant == 1,
        Arithmetic::Remainder => false,
    };
    if is_neutral && cx.dag.type_of(node) == Some(ty) {
        return node;
    }
    let constant = cx.dag.literal(i64::try_from(constant).map_or(Scalar::exact(decimal(38, 0), constant), Into::into));
    operate(cx, operation, ty, node, constant)
}

/// The sum of counts times their factors.
pub fn weighted_sum(cx: &mut Builder, ty: Type, products: impl Iterator<Item = (NodeId, i128)>) -> NodeId {
    let products =
        products.map(|(count, factor)| with_constant(cx, ty, count, Arithmetic::Multiply, factor)).collect_vec();
    let sum = products.into_iter().reduce(|a, b| operate(cx, Arithmetic::Add, ty, a, b));
    sum.unwrap_or_else(|| cx.dag.literal(0))
}

/// `-x` or `abs(x)`.
pub fn negate_or_abs(cx: &mut Builder, function: Function, value: Typed) -> Result<Typed> {
    cx.check_typed(value.node)?;
    let value = if value.arrow.is_null() { coerce(cx, value, &DataType::Int64)? } else { value };
    if function == Function::Negate && value.arrow.is_unsigned_integer() {
        let zero = cx.dag.literal(Scalar::exact(Type::Int8, 0));
        return arithmetic(cx, Arithmetic::Subtract, cx.typed(zero), value);
    }
    if !is_number(value.ty()) && value.ty().kind() != Kind::Length {
        return cx.invalid(format!("{function} needs a number, not {}", value.ty()));
    }
    let node = match cx.literal_of(value.node) {
        Some(&Scalar { ty, value: Value::Float(number) }) if function == Function::Negate => {
            cx.dag.literal(Scalar { ty, value: Value::float(-number.get()) })
        }
        _ => cx.add_fallible(Op::Call(function, value.ty()), [value.node]),
    };
    Ok(Typed { node, ..value })
}
