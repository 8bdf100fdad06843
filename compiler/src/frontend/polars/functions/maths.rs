//! Mathematical functions.

use std::f64::consts::PI;

use super::arithmetic::{Operation, drop_digits, integers};
use super::prelude::*;
use crate::frontend::polars::call::number;

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("sqrt cbrt exp sin cos tan sinh cosh tanh arcsin arccos arctan atan2", 0, of_c),
    Elementwise.of("arcsinh arccosh arctanh", 0, |call| {
        let x = floats(&call)?[0].double();
        let is_outside = match call.name {
            "arccosh" => x.lt(1),
            "arctanh" => x.abs().gt(1),
            _ => x.is_nan(),
        };
        call.gives_cast(is_outside.choose(f64::NAN, call.cx.sql(&call.name.replace("arc", "a"), [x])?))
    }),
    Elementwise.of("bitwise_count_ones", 0, |call| {
        call.expect(call.of(0).is_integer() && !call.of(0).is_wide())?;
        call.gives_number(call.cx.sql("bit_count", [call.x()])?)
    }),
    Elementwise.of("degrees", 0, |call| call.gives(floats(&call)?[0] * (180.0 / PI))),
    Elementwise.of("radians", 0, |call| call.gives(floats(&call)?[0] * (PI / 180.0))),
    Elementwise.of("cot", 0, |call| {
        let tangent = floats(&call)?[0].math(Math::Tan, []);
        call.gives(call.cx.number(1, tangent.ty()) / tangent)
    }),
    Elementwise.of("log", 0, |call| {
        let operands = floats(&call)?;
        call.gives(operands[0].math(Math::Log, []) / operands[1].math(Math::Log, []))
    }),
    Elementwise.of("log1p", 0, |call| {
        // The sum's rounding error cancels in the ratio.
        let x = floats(&call)?[0].double();
        let corrected = (x + 1).math(Math::Log, []) * (x / (x + 1 - 1));
        call.gives_cast(((x + 1).eq(1) | x.eq(f64::INFINITY)).choose(x, corrected))
    }),
    Elementwise.of("pow", 0, power),
    Elementwise.of("sign", 0, sign),
    Elementwise.of("floor ceil", 0, floor_or_ceil),
    Elementwise.of("round", 2, round),
    Elementwise.of("truncate", 1, round),
    Elementwise.of("clip", 2, clip),
];

fn floats<'a>(call: &Call<'a>) -> Result<Vec<Expr<'a>>> {
    call.expect(call.dtype()?.is_float())?;
    call.expect_all(|dtype| dtype.is_number())?;
    call.all_as(call.dtype()?)
}

fn of_c(call: Call) -> Result<Value> {
    use Math::*;
    let name = call.name.replace("arc", "a");
    let function =
        [Sqrt, Cbrt, Exp, Sin, Cos, Tan, Sinh, Cosh, Tanh, Asin, Acos, Atan].into_iter().find(|it| it.name() == name);
    let operands = floats(&call)?;
    call.gives(operands[0].math(function.unwrap_or(Atan2), operands.get(1).copied()))
}

fn power(call: Call) -> Result<Value> {
    if !call.dtype()?.is_integer() {
        let (operands, known) = (floats(&call)?, number(call.expr.operand(1)));
        return call.gives(match known {
            Some(0.5) => operands[0].sqrt(),
            Some(2.0) => operands[0] * operands[0],
            _ => operands[0].math(Math::Pow, [operands[1]]),
        });
    }
    let (mut times, mut square) = (call.int(1)?, call.x());
    call.expect(call.of(0) == call.dtype()?)?;
    call.expect_arguments(u32::try_from(times).is_ok())?;
    let mut power = call.cx.number(1, square.ty()).only_if(square.is_valid());
    while times > 0 {
        power = if times % 2 == 1 { integers(power, Operation::Multiply, square) } else { power };
        (times, square) = (times / 2, integers(square, Operation::Multiply, square));
    }
    call.gives(power)
}

fn sign(call: Call) -> Result<Value> {
    call.expect(call.dtype()?.is_number())?;
    let x = call.x();
    let rises = (if x.is_float() { x.gt(0) & !x.is_nan() } else { x.gt(0) }, call.cx.number(1, x.ty()));
    let falls = (!call.of(0).is_unsigned()).then(|| (x.lt(0), call.cx.number(-1, x.ty())));
    call.gives(case([rises].into_iter().chain(falls), x))
}

fn floor_or_ceil(call: Call) -> Result<Value> {
    let x = call.x();
    call.expect(call.of(0).is_number() || call.of(0).is_decimal())?;
    let way = if call.name == "floor" { Math::Floor } else { Math::Ceil };
    call.gives_cast(if x.is_float() { x.math(way, []) } else { call.cx.sql(way.name(), [x])? })
}

pub fn round_to_even(float: Expr) -> Expr {
    let nearest = float.math(Math::Round, []);
    (nearest - float).abs().eq(0.5).choose((float * 0.5).math(Math::Round, []) * 2, nearest)
}

fn round(call: Call) -> Result<Value> {
    let (x, Ok(places @ ..=22)) = (call.x(), call.expr.option::<u8>(0)) else { return call.wrong_arguments() };
    let way = match if call.name == "truncate" { "to_zero" } else { call.expr.option(1)? } {
        "half_to_even" => None,
        "half_away_from_zero" => Some(Math::Round),
        "to_zero" => Some(Math::Trunc),
        _ => return call.wrong_arguments(),
    };
    call.expect(call.of(0).is_number() || call.of(0).is_decimal())?;
    if x.is_float() {
        let scaled = x.double() * 10_i128.pow(places.into());
        let whole = way.map_or_else(|| round_to_even(scaled), |way| scaled.math(way, []));
        let rounded = (whole / 10_i128.pow(places.into())).cast(x.ty());
        return call.gives(rounded.is_finite().choose(rounded, x));
    }
    match (way, x.ty().scale().saturating_sub(places)) {
        (_, 0) => call.gives(x),
        (None, digits) => call.gives_number(drop_digits(x, digits, WIDE) * 10_i128.pow(digits.into())),
        (Some(way), _) => call.gives_cast(call.cx.sql(way.name(), [x, call.cx.literal(i64::from(places))])?),
    }
}

/// A NULL or a NaN bounds nothing, and a NaN stays.
fn clip(call: Call) -> Result<Value> {
    let (x, dtype) = (call.x(), call.of(0));
    call.expect(dtype.is_number() || dtype.is_temporal() || dtype.is_decimal())?;
    // Polars 1.44 gives one row for a scalar between series.
    call.expect_arguments(!call.broadcasts_first())?;
    let arm = |(operand, bound)| {
        let limit = call.operand_as(operand, dtype)?;
        let (is_outside, greater) = if bound == 0 { (x.lt(limit), limit) } else { (x.gt(limit), x) };
        Ok((if x.is_float() { is_outside & !greater.is_nan() } else { is_outside }, limit))
    };
    call.gives(case((1..).zip((0..2).filter(|&bound| call.expr.flag(bound))).map(arm).collect::<Result<Vec<_>>>()?, x))
}
