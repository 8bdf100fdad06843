//! The value of one expression operator.

pub(crate) mod parse;
pub(crate) mod print;
pub(crate) mod rounding;

use std::cmp::Ordering;

pub(crate) use self::rounding::nearest_quotient;
use super::{Failure, Outcome};
use crate::node::{Arithmetic, Comparison, Op, Type, Value};

pub(crate) const WRONG_OPERANDS: Failure = Failure::Malformed("an operator has the wrong operands");

pub(crate) fn boolean(value: bool) -> Value {
    Value::Exact(value.into())
}

/// The order of comparisons, groups and sorts. NULL equals NULL and comes first.
pub fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => {
            a.get().partial_cmp(&b.get()).unwrap_or_else(|| a.get().is_nan().cmp(&b.get().is_nan()))
        }
        _ => a.cmp(b),
    }
}

/// Applies an operator that has `arity` operands, of which the first has the type `first`. Asks only for the
/// operands that the operator evaluates. Columns, parameters and subqueries are for the caller to resolve.
pub fn operate(op: &Op, first: Type, arity: usize, operand: &mut dyn FnMut(usize) -> Outcome) -> Outcome {
    match op {
        Op::Literal(scalar) => Ok(scalar.value.clone()),
        Op::And => connect(false, (0..arity).map(operand)),
        Op::Or => connect(true, (0..arity).map(operand)),
        Op::Not => Ok(operand(0)?.as_exact().map_or(Value::Null, |value| boolean(value == 0))),
        Op::IsNull => Ok(boolean(operand(0)? == Value::Null)),
        Op::Compare(comparison) => Ok(compare(*comparison, &operand(0)?, &operand(1)?)),
        Op::InList => {
            let value = operand(0)?;
            connect(true, (1..arity).map(|at| Ok(compare(Comparison::Equal, &value, &operand(at)?))))
        }
        Op::Case => {
            for when in (0..arity - 1).step_by(2) {
                if operand(when)? == boolean(true) {
                    return operand(when + 1);
                }
            }
            operand(arity - 1)
        }
        Op::Coalesce => (0..arity).map(operand).find(|value| *value != Ok(Value::Null)).unwrap_or(Ok(Value::Null)),
        Op::Cast(_) | Op::Arithmetic(..) | Op::Call(..) => {
            let operands = (0..arity).map(operand).collect::<Outcome<Vec<_>>>()?;
            match (op, &operands[..]) {
                _ if operands.contains(&Value::Null) && op.is_strict() => Ok(Value::Null),
                (Op::Cast(to), [value]) => cast(value, first, *to),
                (Op::Arithmetic(operation, ty), [a, b]) => arithmetic(*operation, a, b, *ty),
                (Op::Call(function, ty), _) => function.ask(|it| it.eval(&operands, first, *ty)),
                _ => Err(WRONG_OPERANDS),
            }
        }
        _ => Err(Failure::Malformed("an operator has no value of its own")),
    }
}

/// Three-valued `Or` if `decisive` is true, else `And`.
pub(crate) fn connect(decisive: bool, operands: impl Iterator<Item = Outcome>) -> Outcome {
    let mut result = boolean(!decisive);
    for operand in operands {
        match operand? {
            Value::Null => result = Value::Null,
            value if value == boolean(decisive) => return Ok(value),
            _ => {}
        }
    }
    Ok(result)
}

#[inline]
pub(crate) fn compare(comparison: Comparison, a: &Value, b: &Value) -> Value {
    if comparison != Comparison::Same && (*a == Value::Null || *b == Value::Null) {
        return Value::Null;
    }
    let order = order(a, b);
    boolean(match comparison {
        Comparison::Equal | Comparison::Same => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    })
}

pub(crate) fn fit(value: Option<i128>, ty: Type) -> Outcome {
    let range = ty.range().ok_or(WRONG_OPERANDS)?;
    value.filter(|&value| range.contains(value)).map(Value::Exact).ok_or(Failure::Overflow)
}

/// Rounds to the float type, and fails if that or the operation before it made an infinity of finite values.
pub(crate) fn fit_float(value: f64, from_finite: bool, ty: Type) -> Outcome {
    let value = if ty == Type::Float32 { f64::from(value as f32) } else { value };
    if from_finite && value.is_infinite() { Err(Failure::Overflow) } else { Ok(Value::float(value)) }
}

pub(crate) fn cast(value: &Value, from: Type, to: Type) -> Outcome {
    let unit = |ty: Type| 10_i128.pow(ty.scale().into());
    match *value {
        Value::Bytes(_) if to.is_string() => Ok(value.clone()),
        Value::Exact(value) if to == Type::Bool => Ok(boolean(value != 0)),
        Value::Float(value) if to == Type::Bool => Ok(boolean(value.get() != 0.0)),
        Value::Exact(value) if to == Type::Float32 && from.scale() == 0 => Ok(Value::float((value as f32).into())),
        Value::Exact(value) if to.is_float() => fit_float(value as f64 / unit(from) as f64, true, to),
        Value::Float(value) if to.is_float() => fit_float(value.get(), value.get().is_finite(), to),
        Value::Float(value) => {
            let whole = match to {
                Type::Decimal { .. } => (value.get() * unit(to) as f64).round(),
                _ => value.get().round_ties_even(),
            };
            // The conversion saturates, and no type holds the ends of `i128`.
            fit(whole.is_finite().then_some(whole as i128), to)
        }
        Value::Exact(value) => fit(
            match (from.per_day(), to.per_day()) {
                (Some(from), Some(to)) => Some((value * i128::from(to)).div_euclid(from.into())),
                _ if to.scale() >= from.scale() => value.checked_mul(unit(to) / unit(from)),
                _ => {
                    let divisor = unit(from) / unit(to);
                    Some(value / divisor + value.signum() * i128::from((value % divisor).abs() >= divisor / 2))
                }
            },
            to,
        ),
        _ => Err(WRONG_OPERANDS),
    }
}

fn arithmetic(operation: Arithmetic, a: &Value, b: &Value, ty: Type) -> Outcome {
    match (a, b) {
        (&Value::Exact(a), &Value::Exact(b)) => {
            let result = match operation {
                Arithmetic::Add => a.checked_add(b),
                Arithmetic::Subtract => a.checked_sub(b),
                Arithmetic::Multiply => a.checked_mul(b),
                _ if b == 0 => return Err(Failure::DivisionByZero),
                Arithmetic::Divide => a.checked_div(b),
                Arithmetic::Remainder => a.checked_rem(b),
            };
            fit(result, ty)
        }
        (Value::Float(a), Value::Float(b)) => {
            let (a, b) = (a.get(), b.get());
            match operation {
                Arithmetic::Divide if b == 0.0 => Err(Failure::DivisionByZero),
                Arithmetic::Remainder => Err(WRONG_OPERANDS),
                _ => fit_float(in_doubles(operation, a, b), a.is_finite() && b.is_finite(), ty),
            }
        }
        _ => Err(WRONG_OPERANDS),
    }
}

/// A double has over twice a float's digits, so rounding its result again gives the float's own.
pub(crate) fn in_doubles(operation: Arithmetic, a: f64, b: f64) -> f64 {
    match operation {
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        Arithmetic::Divide => a / b,
        Arithmetic::Remainder => a % b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::TimeUnit;

    const CENTS: Type = Type::Decimal { precision: 5, scale: 2 };

    #[test]
    fn casts_round_as_stated() {
        assert_eq!(cast(&Value::float(2.5), Type::Float64, Type::Int8), Ok(Value::Exact(2)));
        assert_eq!(cast(&Value::float(0.125), Type::Float64, CENTS), Ok(Value::Exact(13)));
        assert_eq!(cast(&Value::Exact(-250), CENTS, Type::Int8), Ok(Value::Exact(-3)));
        assert_eq!(cast(&Value::Exact(-1), Type::timestamp(TimeUnit::Second), Type::Date), Ok(Value::Exact(-1)));
        assert_eq!(cast(&Value::Exact(1000), Type::Int32, CENTS), Err(Failure::Overflow));
        assert_eq!(cast(&Value::float(f64::NAN), Type::Float64, Type::Int64), Err(Failure::Overflow));
        assert_eq!(cast(&Value::float(1e300), Type::Float64, Type::Float32), Err(Failure::Overflow));
    }

    #[test]
    fn floats_have_a_total_order() {
        let [nan, infinity, zero, minus_zero] = [f64::NAN, f64::INFINITY, 0.0, -0.0].map(Value::float);
        assert!(order(&nan, &nan).is_eq() && order(&nan, &infinity).is_gt() && order(&zero, &minus_zero).is_eq());
    }

    #[test]
    fn connectives_stop_at_the_deciding_operand() {
        let operands = [Ok(Value::Null), Ok(boolean(false)), Err(Failure::Overflow)];
        assert_eq!(connect(false, operands.clone().into_iter()), Ok(boolean(false)));
        assert_eq!(connect(true, operands.clone().into_iter()), Err(Failure::Overflow));
        assert_eq!(connect(true, operands.into_iter().take(2)), Ok(Value::Null));
    }
}
