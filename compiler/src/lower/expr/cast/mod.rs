//! Conversions between types.

mod cursor;
pub mod for_encoders;
mod parse;
mod parse_float;
mod powers;
mod print;
mod print_float;
mod to_decimal;

use self::parse::parse;
pub use self::print::print;
use self::to_decimal::round_digits;
use super::arithmetic::{Bounded, Guard, check, exactly, fit, is_infinite};
use super::evaluate;
use crate::kernel::{Binary, Build, Expr, Prim, Unary};
use crate::lower::context::Context;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register_for};
use crate::node::{Function, NodeId, Op, Range, Type};
use crate::program::FailureKind;

/// If `lenient`, a value that cannot be converted becomes NULL.
pub fn cast(k: &mut Lowerer, node: NodeId, to: Type, lenient: bool) -> Val {
    let operand = k.known.dag[node].children[0];
    let (value, format) = (evaluate(k, operand), k.known.expression(operand));
    let (from, number) = (format.ty, value.scalar());
    let valid = if lenient { k.variable("converts", value.valid.clone()).get() } else { value.valid.clone() };
    let guard = Guard { node, kind: FailureKind::Cast(to), valid };
    let float = if to == Type::Float32 { Prim::F32 } else { Prim::F64 };
    let converted = match format.domain() {
        _ if to == Type::Binary || (from, to) == (Type::Text, Type::Text) => return value,
        _ if from.is_string() => return parse(k, &guard, &value, to),
        _ if to == Type::Bool => number.to(Prim::Bool),
        Some(_) if to.is_float() && from.scale() == 0 => number.to(float),
        Some(_) if to.is_float() => (number.to(Prim::F64) / power_of_ten(from)).to(float),
        Some(range) => {
            let rescaled = rescale(k, &guard, &Bounded::new(number, range), from, to);
            return fit(k, &guard, rescaled, to);
        }
        None if to.is_float() => {
            let converted = k.bind("converted", number.to(float));
            if to == Type::Float32 {
                check(k, &guard, is_infinite(&converted) & !is_infinite(number));
            }
            converted
        }
        None => {
            let rounded = match k.known.dag[node].op {
                Op::Call(Function::ToDecimal { .. }, _) => round_digits(k, &guard, number, from, to),
                _ => round_float(k, &guard, &number.to(Prim::F64), to),
            };
            return fit(k, &guard, rounded, to);
        }
    };
    Val::number(converted, guard.valid)
}

fn rescale(k: &mut Context, guard: &Guard, number: &Bounded, from: Type, to: Type) -> Bounded {
    if to.unit() >= from.unit() {
        return exactly(k, guard, number, Binary::Multiply, &Bounded::constant(to.unit() / from.unit()));
    }
    let divisor = from.unit() / to.unit();
    let (quotient, remainder) = number.divide_down(k, divisor);
    if from.per_day().is_some() {
        return quotient;
    }
    // The quotient was rounded down, so a tie goes up only for a positive number.
    let remainder = k.bind("remainder", remainder.value);
    let up = remainder.above(divisor / 2) | (remainder.equals(divisor / 2) & number.value.above(0));
    let rounded = |value: i128| value / divisor + value % divisor / (divisor / 2);
    let range = Range::new(rounded(number.range.min), rounded(number.range.max));
    let prim = register_for(range.hull(quotient.range));
    Bounded::new(&(quotient.value.to(prim) + up.to(prim)), range)
}

fn round_float(k: &mut Context, guard: &Guard, number: &Expr, to: Type) -> Bounded {
    let rounded = match to {
        Type::Decimal { .. } => (number * power_of_ten(to)).unary(Unary::RoundTiesAway),
        _ => number.unary(Unary::RoundTiesEven),
    };
    let rounded = k.bind("rounded", rounded);
    let prim = to.range().map_or(Prim::I128, register_for);
    let limit = 2_f64.powi(prim.bits().cast_signed() - 1);
    let fits = rounded.at_least(Expr::float(Prim::F64, -limit)) & rounded.below(Expr::float(Prim::F64, limit));
    let fits = k.bind("fits", fits);
    check(k, guard, !&fits);
    Bounded::new(&fits.select(&rounded, 0).to(prim), Range::signed(prim.bits()))
}

fn power_of_ten(decimal: Type) -> Expr {
    Expr::float(Prim::F64, decimal.unit() as f64)
}
