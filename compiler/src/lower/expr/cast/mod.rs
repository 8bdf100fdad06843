//! Conversions between types.

mod cursor;
mod parse;
mod parse_float;
mod powers;
mod print;
mod print_float;
mod quotient;
mod to_decimal;

use super::arithmetic::{Bounded, Guard, is_infinite};
use crate::kernel::{Binary, Build, Expr, Prim, Unary};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register_for};
use crate::node::{Function, NodeId, Op, Range, Type};
use crate::program::FailureKind;

impl Lowerer<'_> {
    /// If `lenient`, a value that cannot be converted becomes NULL.
    pub fn cast(&mut self, node: NodeId, to: Type, lenient: bool) -> Val {
        let operand = self.known.dag[node].children[0];
        let (value, format) = (self.evaluate(operand), self.known.expression(operand));
        let (from, number) = (format.ty, value.scalar());
        let valid = if lenient { self.variable("converts", value.valid.clone()).get() } else { value.valid.clone() };
        let guard = Guard { node, kind: FailureKind::Cast(to), valid };
        let float = if to == Type::Float32 { Prim::F32 } else { Prim::F64 };
        let converted = match format.domain() {
            _ if to == Type::Binary || (from, to) == (Type::Text, Type::Text) => return value,
            _ if from.is_string() => return self.parse(&guard, &value, to),
            _ if to == Type::Bool => number.to(Prim::Bool),
            Some(_) if to.is_float() && from.scale() == 0 => number.to(float),
            Some(_) if to.is_float() => (number.to(Prim::F64) / power_of_ten(from)).to(float),
            Some(range) => {
                let rescaled = self.rescale(&guard, &Bounded::new(number, range), from, to);
                return self.fit(&guard, rescaled, to);
            }
            None if to.is_float() => {
                let converted = self.bind("converted", number.to(float));
                if to == Type::Float32 {
                    self.check(&guard, is_infinite(&converted) & !is_infinite(number));
                }
                converted
            }
            None => {
                let rounded = match self.known.dag[node].op {
                    Op::Call(Function::ToDecimal { .. }, _) => self.round_digits(&guard, number, from, to),
                    _ => self.round_float(&guard, &number.to(Prim::F64), to),
                };
                return self.fit(&guard, rounded, to);
            }
        };
        Val::number(converted, guard.valid)
    }

    fn rescale(&mut self, guard: &Guard, number: &Bounded, from: Type, to: Type) -> Bounded {
        let units = |ty: Type| ty.per_day().map_or(10_i128.pow(ty.scale().into()), i128::from);
        if units(to) >= units(from) {
            return self.exactly(guard, number, Binary::Multiply, &Bounded::constant(units(to) / units(from)));
        }
        let divisor = units(from) / units(to);
        let (quotient, remainder) = number.divide_down(self, divisor);
        if from.per_day().is_some() {
            return quotient;
        }
        // The quotient was rounded down, so a tie goes up only for a positive number.
        let remainder = self.bind("remainder", remainder.value);
        let up = remainder.above(divisor / 2) | (remainder.equals(divisor / 2) & number.value.above(0));
        let rounded = |value: i128| value / divisor + value % divisor / (divisor / 2);
        let range = Range::new(rounded(number.range.min), rounded(number.range.max));
        let prim = register_for(range.hull(quotient.range));
        Bounded::new(&(quotient.value.to(prim) + up.to(prim)), range)
    }

    fn round_float(&mut self, guard: &Guard, number: &Expr, to: Type) -> Bounded {
        let rounded = match to {
            Type::Decimal { .. } => (number * power_of_ten(to)).unary(Unary::RoundTiesAway),
            _ => number.unary(Unary::RoundTiesEven),
        };
        let rounded = self.bind("rounded", rounded);
        let prim = to.range().map_or(Prim::I128, register_for);
        let limit = 2_f64.powi(prim.bits().cast_signed() - 1);
        let fits = rounded.at_least(Expr::float(Prim::F64, -limit)) & rounded.below(Expr::float(Prim::F64, limit));
        let fits = self.bind("fits", fits);
        self.check(guard, !&fits);
        Bounded::new(&fits.select(&rounded, 0).to(prim), Range::signed(prim.bits()))
    }
}

fn power_of_ten(decimal: Type) -> Expr {
    Expr::float(Prim::F64, 10_i128.pow(decimal.scale().into()) as f64)
}
