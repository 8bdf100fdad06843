//! Mathematical functions, by name.

use std::f64::consts::PI;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::coerce::{decimal, is_decimal, is_number, whole_digits};
use super::{Translator, Typed};
use crate::Result;
use crate::frontend::quotients::may_be_quotient;
use crate::node::{Arithmetic, Comparison, Function, Math, NodeId, Op, Scalar, Type};

/// A double of this size has no fraction.
const WHOLE: f64 = (1_u64 << 52) as f64;

fn of_one_double(name: &str) -> Option<Math> {
    use Math::*;
    let all =
        [Floor, Ceil, Trunc, Round, Sqrt, Cbrt, Exp, Log2, Log10, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh];
    match name {
        "ln" => Some(Log),
        "log" => Some(Log10),
        _ => all.into_iter().find(|math| math.name() == name),
    }
}

impl Translator<'_> {
    /// Nothing unless one of them has this name, and takes so many arguments.
    pub(super) fn math_call(&mut self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        let node = match (name, of_one_double(name), arguments) {
            ("floor" | "ceil" | "trunc" | "round", Some(way), [value, places @ ..]) if places.len() <= 1 => {
                return self.rounded(way, value.clone(), places.first()).map(Some);
            }
            (_, Some(math), [_]) => self.of_doubles(math, arguments, name)?.node,
            ("power", _, [_, _]) => self.of_doubles(Math::Pow, arguments, name)?.node,
            ("atan2", _, [_, _]) => self.of_doubles(Math::Atan2, arguments, name)?.node,
            ("log", _, [_, _]) => {
                let (base, value) = (
                    self.of_doubles(Math::Log2, &arguments[..1], name)?,
                    self.of_doubles(Math::Log2, &arguments[1..], name)?,
                );
                self.in_doubles(value.node, Arithmetic::Divide, base.node)
            }
            ("pi", _, []) => self.dag.literal(PI),
            ("degrees" | "radians", _, [angle]) => {
                let factor = self.dag.literal(if name == "degrees" { 180.0 / PI } else { PI / 180.0 });
                let angle = self.double(angle.clone(), name)?;
                self.in_doubles(angle, Arithmetic::Multiply, factor)
            }
            ("mod", _, [a, b]) => self.arithmetic(Arithmetic::Remainder, a.clone(), b.clone())?.node,
            ("isnan", _, [value]) => {
                let (value, nan) = (self.double(value.clone(), name)?, self.dag.literal(f64::NAN));
                self.dag.compare(Comparison::Equal, value, nan)
            }
            ("sign", _, [value]) => {
                let (value, mut arms) = (self.double(value.clone(), name)?, vec![]);
                for (comparison, bound, sign) in [
                    (Comparison::Equal, f64::NAN, 0),
                    (Comparison::Less, 0.0, -1),
                    (Comparison::Greater, 0.0, 1),
                    (Comparison::Equal, 0.0, 0),
                ] {
                    let bound = self.dag.literal(bound);
                    arms.extend([self.dag.compare(comparison, value, bound), self.dag.literal(sign)]);
                }
                arms.push(self.dag.literal(Scalar::null(Type::Int64)));
                self.dag.add(Op::Case, arms)
            }
            _ => return Ok(None),
        };
        Ok(Some(self.typed(node)))
    }

    fn number(&mut self, value: Typed, name: &str) -> Result<Typed> {
        let value = self.adapt(value, &DataType::Float64)?;
        if is_number(value.ty()) {
            Ok(value)
        } else {
            self.invalid(format!("{name} needs a number, not {}", value.ty()))
        }
    }

    /// For the function of this name.
    pub(super) fn double(&mut self, value: Typed, name: &str) -> Result<NodeId> {
        let value = self.number(value, name)?;
        Ok(self.coerce(value, &DataType::Float64)?.node)
    }

    pub(super) fn of_doubles(&mut self, math: Math, arguments: &[Typed], name: &str) -> Result<Typed> {
        let operands: Vec<_> = arguments.iter().map(|it| self.double(it.clone(), name)).try_collect()?;
        let node = self.add_fallible(Op::Call(Function::Math(math), Type::Float64), operands);
        Ok(self.typed(node))
    }

    pub(super) fn math(&mut self, math: Math, double: NodeId) -> NodeId {
        self.add_fallible(Op::Call(Function::Math(math), Type::Float64), [double])
    }

    pub(super) fn in_doubles(&mut self, a: NodeId, operation: Arithmetic, b: NodeId) -> NodeId {
        self.add_fallible(Op::Arithmetic(operation, Type::Float64), [a, b])
    }

    fn rounded(&mut self, way: Math, value: Typed, places: Option<&Typed>) -> Result<Typed> {
        let value = self.number(value, way.name())?;
        let places = places.map(|places| self.whole_number(places.clone(), way.name())).transpose()?;
        let places = match places.map(|places| self.literal_of(places).and_then(|scalar| scalar.value.as_exact())) {
            None => 0,
            Some(Some(places @ -37..=38)) => places as i32,
            Some(_) => return Ok(self.lacking(format!("{} to places other than a literal from -37 to 38", way.name()))),
        };
        if value.ty().is_exact() {
            return Ok(self.rounded_exactly(way, value, places));
        }
        let double = self.double(value.clone(), way.name())?;
        let node = if places == 0 {
            self.math(way, double)
        } else {
            let power = self.dag.literal(10_i128.pow(places.unsigned_abs()) as f64);
            let (there, back) = if places > 0 {
                (Arithmetic::Multiply, Arithmetic::Divide)
            } else {
                (Arithmetic::Divide, Arithmetic::Multiply)
            };
            let mut scaled = self.in_doubles(double, there, power);
            if places > 0 && may_be_quotient(&self.dag, double) {
                scaled = self.snapped_to_halves(scaled, double, power);
            }
            let whole = self.math(way, scaled);
            let rounded = self.in_doubles(whole, back, power);
            let (size, limit) = (
                self.dag.add(Op::Call(Function::Abs, Type::Float64), [double]),
                self.dag.literal(WHOLE / 10_f64.powi(places)),
            );
            let has_more_places = self.dag.compare(Comparison::Less, size, limit);
            self.choose(has_more_places, rounded, double)
        };
        self.coerce(self.typed(node), &value.arrow)
    }

    /// The product `scaled` of a quotient and a power of ten, made exact if it is a multiple of a half. The double nearest
    /// to 1.005 gives 100.49999999999999, which would round down.
    fn snapped_to_halves(&mut self, scaled: NodeId, quotient: NodeId, power: NodeId) -> NodeId {
        let [two, half] = [2.0, 0.5].map(|factor| self.dag.literal(factor));
        let doubled = self.in_doubles(scaled, Arithmetic::Multiply, two);
        let halves = self.math(Math::Round, doubled);
        let nearest = self.in_doubles(halves, Arithmetic::Multiply, half);
        let back = self.in_doubles(nearest, Arithmetic::Divide, power);
        let is_exact = self.dag.compare(Comparison::Equal, back, quotient);
        self.choose(is_exact, nearest, scaled)
    }

    /// Works on the underlying integer: its quotient by the unit that is kept, and one more or less by the remainder.
    fn rounded_exactly(&mut self, way: Math, value: Typed, places: i32) -> Typed {
        let (from, dropped) = (value.ty(), i32::from(value.ty().scale()) - places);
        if dropped <= 0 {
            return value;
        }
        let Some(unit) = 10_i128.checked_pow(dropped as u32) else {
            return self.lacking("rounding away more than 38 digits");
        };
        let (wide, ty) = (
            decimal(38, 0),
            if is_decimal(from) { decimal(whole_digits(from) + 1, places.max(0) as u8) } else { from },
        );
        let mut constant = |number: i128| self.dag.literal(Scalar::exact(wide, number));
        let least_up = if way == Math::Round { unit / 2 } else { 1 };
        let [divisor, up, down, factor] =
            [unit, least_up, -least_up, 10_i128.pow((-places).max(0) as u32)].map(&mut constant);
        let [zero, one, minus_one] = [0, 1, -1].map(constant);
        let remainder = self.operate(Arithmetic::Remainder, wide, value.node, divisor);
        let mut step = zero;
        for (comparison, bound, by, never) in
            [(Comparison::GreaterOrEqual, up, one, Math::Floor), (Comparison::LessOrEqual, down, minus_one, Math::Ceil)]
        {
            if way != Math::Trunc && way != never {
                let reaches = self.dag.compare(comparison, remainder, bound);
                step = self.choose(reaches, by, step);
            }
        }
        let quotient = self.operate(Arithmetic::Divide, wide, value.node, divisor);
        let units = self.operate(Arithmetic::Add, wide, quotient, step);
        let node = self.operate(Arithmetic::Multiply, ty, units, factor);
        self.typed(node)
    }
}
