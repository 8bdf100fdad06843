//! Mathematical functions.

use std::f64::consts::PI;

use super::signature::Parameter;
use super::signature::Takes::{Any, Double, Number, Whole};
use super::{Entry, formula, scalar};
use crate::Result;
use crate::build::arithmetic::{arithmetic, negate_or_abs};
use crate::build::cast::coerce;
use crate::build::coerce::{decimal, is_decimal, unify, whole_digits};
use crate::build::fluent::{Expr, WIDE, case, fluently};
use crate::build::operand::as_double;
use crate::build::quotients::may_be_quotient;
use crate::build::{Builder, Typed};
use crate::node::{Arithmetic, Function, Math, Type};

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
    formula("sign", DOUBLE, "-1, 0 or 1, as a `BIGINT`.", sign),
    scalar("floor", NUMBER, NEAREST, |cx, args| round_number(cx, Math::Floor, args)),
    scalar("ceil ceiling", NUMBER, NEAREST, |cx, args| round_number(cx, Math::Ceil, args)),
    scalar("round", WITH_PLACES, ROUNDED, |cx, args| round_number(cx, Math::Round, args)),
    scalar("trunc", WITH_PLACES, ROUNDED, |cx, args| round_number(cx, Math::Trunc, args)),
    scalar("mod", &[Any.named("x"), Any.named("y")], "`x % y`, which has the sign of `x`.", |cx, args| {
        arithmetic(cx, Arithmetic::Remainder, args[0].clone(), args[1].clone())
    }),
    formula("sqrt", DOUBLE, ROOTS, |args| args[0].math(Math::Sqrt, [])),
    formula("cbrt", DOUBLE, ROOTS, |args| args[0].math(Math::Cbrt, [])),
    formula("exp", DOUBLE, ROOTS, |args| args[0].math(Math::Exp, [])),
    formula("ln", DOUBLE, ROOTS, |args| args[0].math(Math::Log, [])),
    formula("log2", DOUBLE, ROOTS, |args| args[0].math(Math::Log2, [])),
    formula("log10", DOUBLE, ROOTS, |args| args[0].math(Math::Log10, [])),
    formula("log", &[Double.optional("base"), Double.named("x")], "The base is 10 by default.", |args| match args {
        [base, x] => x.math(Math::Log2, []) / base.math(Math::Log2, []),
        _ => args[0].math(Math::Log10, []),
    }),
    formula("power pow", &[Double.named("x"), Double.named("y")], "`x` to the power `y`.", |args| {
        args[0].math(Math::Pow, [args[1]])
    }),
    formula("sin", DOUBLE, ANGLES, |args| args[0].math(Math::Sin, [])),
    formula("cos", DOUBLE, ANGLES, |args| args[0].math(Math::Cos, [])),
    formula("tan", DOUBLE, ANGLES, |args| args[0].math(Math::Tan, [])),
    formula("cot", DOUBLE, ANGLES, |args| args[0].cx.literal(1.0) / args[0].math(Math::Tan, [])),
    formula("asin", DOUBLE, ANGLES, |args| args[0].math(Math::Asin, [])),
    formula("acos", DOUBLE, ANGLES, |args| args[0].math(Math::Acos, [])),
    formula("atan", DOUBLE, ANGLES, |args| args[0].math(Math::Atan, [])),
    formula("sinh", DOUBLE, ANGLES, |args| args[0].math(Math::Sinh, [])),
    formula("cosh", DOUBLE, ANGLES, |args| args[0].math(Math::Cosh, [])),
    formula("tanh", DOUBLE, ANGLES, |args| args[0].math(Math::Tanh, [])),
    formula("atan2", &[Double.named("y"), Double.named("x")], "The angle of a point.", |args| {
        args[0].math(Math::Atan2, [args[1]])
    }),
    formula("degrees", DOUBLE, IN_UNIT, |args| args[0] * (180.0 / PI)),
    formula("radians", DOUBLE, IN_UNIT, |args| args[0] * (PI / 180.0)),
    scalar("pi", &[], "3.14159...", |cx, _| Ok(cx.literal(PI))),
    formula("isnan", DOUBLE, "Whether it is NaN.", |args| args[0].is_nan()),
    formula("isinf", DOUBLE, "Whether it is infinite.", |args| args[0].abs().eq(f64::INFINITY)),
    formula("isfinite", DOUBLE, "Whether it is neither.", |args| args[0].is_finite()),
    scalar(
        "width_bucket",
        &[Number.named("x"), Number.named("low"), Number.named("high"), Whole.named("count")],
        "Its number, from 1, among so many even buckets. Values outside them get 0 and `count + 1`.",
        width_bucket,
    ),
];

fn sign<'a>(args: &[Expr<'a>]) -> Expr<'a> {
    let x = args[0];
    let arms = [(x.is_nan(), 0), (x.lt(0), -1), (x.gt(0), 1), (x.eq(0), 0)];
    case(arms.map(|(test, sign)| (test, x.cx.literal(sign))), x.cx.null(Type::Int64))
}

/// Integers and decimals are worked out exactly. The buckets run downwards if `high` is the lesser.
fn width_bucket(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let mut bounds = vec![];
    for value in &args[..3] {
        let wide = Type::Decimal { precision: 38, scale: value.ty().scale() };
        bounds.push(coerce(cx, value.clone(), &if value.ty().is_exact() { wide } else { Type::Float64 }.to_arrow())?);
    }
    let (bounds, _) = unify(cx, bounds)?;
    let bucket = fluently(cx, |cx| {
        let [x, low, high, count] = [bounds[0], bounds[1], bounds[2], args[3].node].map(|node| cx.expr(node));
        let (ascends, is_sound) = (low.lt(high), low.ne(high) & count.gt(0));
        let (is_before, is_past) = (ascends.choose(x.lt(low), x.gt(low)), ascends.choose(x.ge(high), x.le(high)));
        let share = (x - low) * if x.is_float() { count.cast(x.ty()) } else { count } / (high - low);
        let before = if x.is_float() { share.math(Math::Floor, []).cast(Type::Int64) } else { share.int64() };
        let before = before.lt(count).choose(before, (count - 1).int64());
        let before = case([(is_before, cx.literal(-1)), (is_past, count)], before);
        let bucket =
            (before + 1).int64().provided(is_sound, "width_bucket needs two different bounds and a positive count");
        bucket.only_if(cx.all([x, low, high, count].map(Expr::is_valid))).typed()
    });
    Ok(bucket)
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
    let snaps = places > 0 && may_be_quotient(&cx.dag, double);
    let rounded = cx.formula([double], |[x]| {
        let power = 10_i128.pow(places.unsigned_abs());
        let rounded = match places {
            0 => return x.math(way, []),
            ..0 => (x / power).math(way, []) * power,
            _ if snaps => snapped_to_halves(x, power).math(way, []) / power,
            _ => (x * power).math(way, []) / power,
        };
        x.abs().lt(WHOLE / 10_f64.powi(places)).choose(rounded, x)
    });
    coerce(cx, rounded, &value.arrow)
}

/// The product of a quotient and a power of ten, made exact if it is a multiple of a half. The double nearest to 1.005
/// gives 100.49999999999999, which would round down.
fn snapped_to_halves(quotient: Expr, power: i128) -> Expr {
    let scaled = quotient * power;
    let nearest = (scaled * 2).math(Math::Round, []) * 0.5;
    (nearest / power).eq(quotient).choose(nearest, scaled)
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
    let ty = if is_decimal(from) { decimal(whole_digits(from) + 1, places.max(0) as u8) } else { from };
    fluently(cx, |cx| {
        let (x, number) = (cx.expr(value.node), |value| cx.number(value, WIDE));
        let (remainder, least) = (x % number(unit), if way == Math::Round { unit / 2 } else { 1 });
        let mut step = number(0);
        if matches!(way, Math::Round | Math::Ceil) {
            step = remainder.ge(number(least)).choose(number(1), step);
        }
        if matches!(way, Math::Round | Math::Floor) {
            step = remainder.le(number(-least)).choose(number(-1), step);
        }
        ((x / number(unit) + step) * number(10_i128.pow((-places).max(0) as u32))).retype(ty).typed()
    })
}
