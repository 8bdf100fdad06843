//! Mathematical functions.

use std::f64::consts::PI;

use super::signature::Parameter;
use super::signature::Takes::{Any, Double, Number, Whole};
use super::{Entry, nodes, scalar};
use crate::Result;
use crate::build::arithmetic::{apply_math, arithmetic, in_doubles, negate_or_abs, operate};
use crate::build::cast::coerce;
use crate::build::coerce::{decimal, is_decimal, whole_digits};
use crate::build::logic::case;
use crate::build::operand::as_double;
use crate::build::quotients::may_be_quotient;
use crate::build::{Builder, Typed};
use crate::node::{Arithmetic, Comparison, Function, Math, NodeId, Op, Scalar, Type};

/// A double of this size has no fraction.
const WHOLE: f64 = (1_u64 << 52) as f64;

const DOUBLE: &[Parameter] = &[Double.named("x")];
const NUMBER: &[Parameter] = &[Number.named("x")];
const WITH_PLACES: &[Parameter] = &[Number.named("x"), Whole.optional("places")];

const NEAREST: &str = "The whole number below or above.";
const ROUNDED: &str = "Ties go away from zero, for floats too. `places` is a literal from -37 to 38.";
const ROOTS: &str = "Roots, the exponential and logarithms.";
const ANGLES: &str = "Angles are in radians.";
const IN_UNIT: &str = "An angle in that unit.";

pub const ENTRIES: &[Entry] = &[
    scalar("abs", &[Any.named("x")], "The magnitude.", |cx, args| negate_or_abs(cx, Function::Abs, args[0].clone())),
    scalar("sign", DOUBLE, "-1, 0 or 1, as a `BIGINT`.", sign),
    scalar("floor", NUMBER, NEAREST, |cx, args| round_number(cx, Math::Floor, args)),
    scalar("ceil ceiling", NUMBER, NEAREST, |cx, args| round_number(cx, Math::Ceil, args)),
    scalar("round", WITH_PLACES, ROUNDED, |cx, args| round_number(cx, Math::Round, args)),
    scalar("trunc", WITH_PLACES, ROUNDED, |cx, args| round_number(cx, Math::Trunc, args)),
    scalar("mod", &[Any.named("x"), Any.named("y")], "`x % y`, which has the sign of `x`.", |cx, args| {
        arithmetic(cx, Arithmetic::Remainder, args[0].clone(), args[1].clone())
    }),
    scalar("sqrt", DOUBLE, ROOTS, |cx, args| math(cx, Math::Sqrt, args)),
    scalar("cbrt", DOUBLE, ROOTS, |cx, args| math(cx, Math::Cbrt, args)),
    scalar("exp", DOUBLE, ROOTS, |cx, args| math(cx, Math::Exp, args)),
    scalar("ln", DOUBLE, ROOTS, |cx, args| math(cx, Math::Log, args)),
    scalar("log2", DOUBLE, ROOTS, |cx, args| math(cx, Math::Log2, args)),
    scalar("log10", DOUBLE, ROOTS, |cx, args| math(cx, Math::Log10, args)),
    scalar("log", &[Double.optional("base"), Double.named("x")], "The base is 10 by default.", |cx, args| {
        let [base, value] = args else { return math(cx, Math::Log10, args) };
        let [base, value] = [base, value].map(|it| apply_math(cx, Math::Log2, it.node));
        let node = in_doubles(cx, value, Arithmetic::Divide, base);
        Ok(cx.typed(node))
    }),
    scalar("power pow", &[Double.named("x"), Double.named("y")], "`x` to the power `y`.", |cx, args| {
        math(cx, Math::Pow, args)
    }),
    scalar("sin", DOUBLE, ANGLES, |cx, args| math(cx, Math::Sin, args)),
    scalar("cos", DOUBLE, ANGLES, |cx, args| math(cx, Math::Cos, args)),
    scalar("tan", DOUBLE, ANGLES, |cx, args| math(cx, Math::Tan, args)),
    scalar("asin", DOUBLE, ANGLES, |cx, args| math(cx, Math::Asin, args)),
    scalar("acos", DOUBLE, ANGLES, |cx, args| math(cx, Math::Acos, args)),
    scalar("atan", DOUBLE, ANGLES, |cx, args| math(cx, Math::Atan, args)),
    scalar("sinh", DOUBLE, ANGLES, |cx, args| math(cx, Math::Sinh, args)),
    scalar("cosh", DOUBLE, ANGLES, |cx, args| math(cx, Math::Cosh, args)),
    scalar("tanh", DOUBLE, ANGLES, |cx, args| math(cx, Math::Tanh, args)),
    scalar("atan2", &[Double.named("y"), Double.named("x")], "The angle of a point.", |cx, args| {
        math(cx, Math::Atan2, args)
    }),
    scalar("degrees", DOUBLE, IN_UNIT, |cx, args| Ok(times(cx, &args[0], 180.0 / PI))),
    scalar("radians", DOUBLE, IN_UNIT, |cx, args| Ok(times(cx, &args[0], PI / 180.0))),
    scalar("pi", &[], "3.14159...", |cx, _| Ok(cx.literal(PI))),
    scalar("isnan", DOUBLE, "Whether it is NaN.", |cx, args| {
        let nan = cx.dag.literal(f64::NAN);
        let node = cx.dag.compare(Comparison::Equal, args[0].node, nan);
        Ok(cx.typed(node))
    }),
];

fn math(cx: &mut Builder, math: Math, doubles: &[Typed]) -> Result<Typed> {
    Ok(cx.apply(Function::Math(math), Type::Float64, &nodes(doubles)))
}

fn times(cx: &mut Builder, double: &Typed, factor: f64) -> Typed {
    let factor = cx.dag.literal(factor);
    let node = in_doubles(cx, double.node, Arithmetic::Multiply, factor);
    cx.typed(node)
}

fn sign(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    use Comparison::{Equal, Greater, Less};
    let mut arms = vec![];
    for (comparison, bound, sign) in [(Equal, f64::NAN, 0), (Less, 0.0, -1), (Greater, 0.0, 1), (Equal, 0.0, 0)] {
        let bound = cx.dag.literal(bound);
        arms.push((cx.dag.compare(comparison, args[0].node, bound), cx.literal(sign)));
    }
    case(cx, arms, None)
}

fn round_number(cx: &mut Builder, way: Math, args: &[Typed]) -> Result<Typed> {
    let value = args[0].clone();
    let places = match args.get(1).map(|places| cx.literal_of(places.node).and_then(|scalar| scalar.value.as_exact())) {
        None => 0,
        Some(Some(places @ -37..=38)) => places as i32,
        Some(_) => return Ok(cx.lacking(format!("{} to places other than a literal from -37 to 38", way.name()))),
    };
    if value.ty().is_exact() {
        return Ok(rounded_exactly(cx, way, value, places));
    }
    let double = as_double(cx, value.clone(), way.name())?;
    let node = if places == 0 {
        apply_math(cx, way, double)
    } else {
        let power = cx.dag.literal(10_i128.pow(places.unsigned_abs()) as f64);
        let (there, back) = if places > 0 {
            (Arithmetic::Multiply, Arithmetic::Divide)
        } else {
            (Arithmetic::Divide, Arithmetic::Multiply)
        };
        let mut scaled = in_doubles(cx, double, there, power);
        if places > 0 && may_be_quotient(&cx.dag, double) {
            scaled = snapped_to_halves(cx, scaled, double, power);
        }
        let whole = apply_math(cx, way, scaled);
        let rounded = in_doubles(cx, whole, back, power);
        let (size, limit) =
            (cx.dag.add(Op::Call(Function::Abs, Type::Float64), [double]), cx.dag.literal(WHOLE / 10_f64.powi(places)));
        let has_more_places = cx.dag.compare(Comparison::Less, size, limit);
        cx.choose(has_more_places, rounded, double)
    };
    coerce(cx, cx.typed(node), &value.arrow)
}

/// The product `scaled` of a quotient and a power of ten, made exact if it is a multiple of a half. The double nearest
/// to 1.005 gives 100.49999999999999, which would round down.
fn snapped_to_halves(cx: &mut Builder, scaled: NodeId, quotient: NodeId, power: NodeId) -> NodeId {
    let [two, half] = [2.0, 0.5].map(|factor| cx.dag.literal(factor));
    let doubled = in_doubles(cx, scaled, Arithmetic::Multiply, two);
    let halves = apply_math(cx, Math::Round, doubled);
    let nearest = in_doubles(cx, halves, Arithmetic::Multiply, half);
    let back = in_doubles(cx, nearest, Arithmetic::Divide, power);
    let is_exact = cx.dag.compare(Comparison::Equal, back, quotient);
    cx.choose(is_exact, nearest, scaled)
}

/// Works on the underlying integer: its quotient by the unit that is kept, and one more or less by the remainder.
fn rounded_exactly(cx: &mut Builder, way: Math, value: Typed, places: i32) -> Typed {
    let (from, dropped) = (value.ty(), i32::from(value.ty().scale()) - places);
    if dropped <= 0 {
        return value;
    }
    let Some(unit) = 10_i128.checked_pow(dropped as u32) else {
        return cx.lacking("rounding away more than 38 digits");
    };
    let (wide, ty) =
        (decimal(38, 0), if is_decimal(from) { decimal(whole_digits(from) + 1, places.max(0) as u8) } else { from });
    let mut constant = |number: i128| cx.dag.literal(Scalar::exact(wide, number));
    let least_up = if way == Math::Round { unit / 2 } else { 1 };
    let [divisor, up, down, factor] =
        [unit, least_up, -least_up, 10_i128.pow((-places).max(0) as u32)].map(&mut constant);
    let [zero, one, minus_one] = [0, 1, -1].map(constant);
    let remainder = operate(cx, Arithmetic::Remainder, wide, value.node, divisor);
    let mut step = zero;
    for (comparison, bound, by, never) in
        [(Comparison::GreaterOrEqual, up, one, Math::Floor), (Comparison::LessOrEqual, down, minus_one, Math::Ceil)]
    {
        if way != Math::Trunc && way != never {
            let reaches = cx.dag.compare(comparison, remainder, bound);
            step = cx.choose(reaches, by, step);
        }
    }
    let quotient = operate(cx, Arithmetic::Divide, wide, value.node, divisor);
    let units = operate(cx, Arithmetic::Add, wide, quotient, step);
    let node = operate(cx, Arithmetic::Multiply, ty, units, factor);
    cx.typed(node)
}
