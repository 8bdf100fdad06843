//! Operations that wrap, round or follow IEEE 754 where SQL's would fail, and so need no check.

use super::Primitive;
use crate::analysis::Proof;
use crate::eval::scalar::{WRONG_OPERANDS, fit_float, in_doubles};
use crate::eval::{Outcome, Values};
use crate::kernel::{Binary, Build, Expr, Prim};
use crate::lower::expr::arithmetic::{Bounded, binary, bounded};
use crate::lower::expr::{Site, evaluate};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register, wider};
use crate::node::{Arithmetic, Bitwise, Type, Value};

/// `[exact]`: the value of the integer type that has the same low bits.
pub const WRAP: Primitive = Primitive {
    prove: |it| {
        if it.ty.range().is_some_and(|all| all.covers(it.range(0))) { it.fit(it.range(0)) } else { Proof::SAFE }
    },
    ..Primitive::new("wrap", &["e e"], eval_wrap, wrap)
};

fn eval_wrap(it: &Values) -> Outcome {
    let range = it.ty.range().ok_or(WRONG_OPERANDS)?;
    Ok(Value::Exact((it.exact(0)?.wrapping_sub(range.min) & (range.max - range.min)) + range.min))
}

fn wrap(k: &mut Lowerer, it: &Site) -> Val {
    let (number, valid) = bounded(k, it.operands[0]);
    let Some(all) = it.format.ty.range().filter(|all| !all.covers(number.range)) else {
        return Val::number(number.value, valid);
    };
    let prim = match it.format.ty {
        Type::Int8 => Prim::I8,
        Type::Int16 => Prim::I16,
        Type::Int32 => Prim::I32,
        Type::UInt8 => Prim::U8,
        Type::UInt16 => Prim::U16,
        Type::UInt32 => Prim::U32,
        Type::UInt64 => Prim::U64,
        _ => Prim::I64,
    };
    Val::number(Bounded::new(&number.value.to(prim), all).value, valid)
}

/// `[exact]`: its underlying integer without so many last digits. Ties go to even.
pub const DROP_DIGITS: Primitive<u8> = Primitive {
    prove: |it| it.fit(it.range(0).map(|value| without_digits(value, it.setting))),
    allows: |digits| (1..=38).contains(&digits),
    label: Some(|digits| format!("drop_{digits}_digits")),
    ..Primitive::new("drop_digits", &["e e"], |it| it.fit(without_digits(it.exact(0)?, it.setting)), drop_digits)
};

fn without_digits(value: i128, digits: u8) -> i128 {
    let unit = 10_i128.pow(digits.into());
    let quotient = value.div_euclid(unit);
    quotient + i128::from(value.rem_euclid(unit) + (quotient & 1) > unit / 2)
}

fn drop_digits(k: &mut Lowerer, it: &Site<u8>) -> Val {
    let ((number, valid), unit) = (bounded(k, it.operands[0]), 10_i128.pow(it.setting.into()));
    let (quotient, remainder) = number.divide_down(k, unit);
    let (quotient, prim) = (k.bind("quotient", quotient.value), remainder.value.prim());
    // An odd quotient turns a tie into a step up.
    let up = remainder.value.above(Expr::int(prim, unit / 2) - (&quotient & 1).to(prim));
    let prim = wider(quotient.prim(), register(&it.format));
    Val::number(quotient.to(prim) + up.to(prim), valid)
}

/// `[a, b]`, both floats of the result's type, as IEEE 754 has it. A remainder has the sign of `a`.
pub const IEEE: Primitive<Arithmetic> = Primitive {
    tells_zeros_apart: |operation| operation == Arithmetic::Divide,
    label: Some(|operation| format!("ieee_{operation:?}")),
    ..Primitive::new("ieee", &["ff f"], eval_ieee, ieee).never_failing()
};

fn eval_ieee(it: &Values<Arithmetic>) -> Outcome {
    fit_float(in_doubles(it.setting, it.float(0)?, it.float(1)?), false, it.ty)
}

fn ieee(k: &mut Lowerer, it: &Site<Arithmetic>) -> Val {
    let (a, b) = (evaluate(k, it.operands[0]), evaluate(k, it.operands[1]));
    // Only doubles have a remainder, which is exact.
    let prim = if it.setting == Arithmetic::Remainder { Prim::F64 } else { a.scalar().prim() };
    let result = a.scalar().to(prim).binary(binary(it.setting), b.scalar().to(prim));
    Val::number(result.to(a.scalar().prim()), &a.valid & &b.valid)
}

/// `[Float64]` as the nearest `Float32`, which may be infinite.
pub const IEEE_NARROW: Primitive =
    Primitive::new("ieee_narrow", &["f f"], |it| fit_float(it.float(0)?, false, it.ty), narrow_float).never_failing();

fn narrow_float(k: &mut Lowerer, it: &Site) -> Val {
    let value = evaluate(k, it.operands[0]);
    Val::number(value.scalar().to(Prim::F32), value.valid)
}

/// `[a, b]`, both integers of the result's type, in two's complement.
pub const BITS: Primitive<Bitwise> = Primitive {
    label: Some(|operation| format!("bit_{operation:?}")),
    ..Primitive::new("bits", &["ee e"], eval_bits, bitwise).never_failing()
};

fn eval_bits(it: &Values<Bitwise>) -> Outcome {
    let (a, b) = (it.exact(0)?, it.exact(1)?);
    Ok(Value::Exact([a & b, a | b, a ^ b][it.setting as usize]))
}

fn bitwise(k: &mut Lowerer, it: &Site<Bitwise>) -> Val {
    let (a, b, prim) = (evaluate(k, it.operands[0]), evaluate(k, it.operands[1]), register(&it.format));
    let operation = [Binary::And, Binary::Or, Binary::Xor][it.setting as usize];
    Val::number(a.scalar().to(prim).binary(operation, b.scalar().to(prim)), &a.valid & &b.valid)
}
