//! The conversions that [`Op::Cast`] does not make. They share its code, in `eval::scalar` and `lower::expr::cast`.

use super::Primitive;
use crate::analysis::{Operands, Proof};
use crate::eval::scalar::parse::parse;
use crate::eval::scalar::rounding::to_decimal;
use crate::eval::scalar::{self, WRONG_OPERANDS, print};
use crate::eval::{Failure, Outcome, Values};
use crate::lower::expr::cast::{self, cast};
use crate::node::{Function, Op, Value};

/// `[text]`, as a boolean, number, date or timestamp, or `[binary]` as text. Fails if the operand is not one of those,
/// or does not fit. docs/functions.md gives the forms, here and for [`PRINT`].
pub const PARSE: Primitive =
    Primitive::new("parse", &["s ."], |it| parse(it.bytes(0)?, it.ty), |k, it| cast(k, it.node, it.format.ty, false));

/// `[number, date or timestamp]` as text, or `[local timestamp, its offset from UTC in seconds]`.
pub const PRINT: Primitive = Primitive {
    builds_string: true,
    tells_zeros_apart: |()| true,
    ..Primitive::new("print", &["e s", "f s", "ee s"], eval_print, |k, it| cast::print(k, it.operands, 1))
        .never_failing()
};

fn eval_print(it: &Values) -> Outcome {
    Ok(Value::bytes(match it.operands {
        [value] => print::print(value, it.first).ok_or(WRONG_OPERANDS)?,
        _ => print::moment(it.exact(0)?, it.per_day()?, Some(it.exact(1)?)),
    }))
}

/// `[integer]` as text of at least so many digits.
pub const PAD_DIGITS: Primitive<u8> = Primitive {
    prove: |_| Proof::SAFE,
    builds_string: true,
    allows: |digits| digits <= 38,
    label: Some(|digits| format!("pad_to_{digits}_digits")),
    ..Primitive::new("pad_digits", &["e s"], eval_padded, |k, it| cast::print(k, it.operands, it.setting.into()))
};

fn eval_padded(it: &Values<u8>) -> Outcome {
    Ok(Value::bytes(print::digits(it.exact(0)?, it.setting.into(), 0)))
}

/// `[x]`: the [`PARSE`] of a string, or else the `Cast`, but NULL where that would fail.
pub const TRY_CAST: Primitive = Primitive {
    prove: |it| if it.first().is_string() { Proof::MAY_BE_NULL } else { it.leniently_converted_by(&Op::Cast(it.ty)) },
    ..Primitive::new("try_cast", &[". ."], eval_try_cast, |k, it| cast(k, it.node, it.format.ty, true))
};

fn eval_try_cast(it: &Values) -> Outcome {
    or_null(match &it.operands[0] {
        Value::Bytes(text) => parse(text, it.ty),
        value => scalar::cast(value, it.first, it.ty),
    })
}

fn or_null(outcome: Outcome) -> Outcome {
    if let Err(Failure::Overflow | Failure::OutsideDomain) = outcome { Ok(Value::Null) } else { outcome }
}

/// `[float]` as a decimal, in PostgreSQL's way: it is rounded to its [`crate::node::reliable_digits`] with ties to even,
/// and those to the result's scale with ties away from zero. If that does not fit it fails, or if lenient is NULL.
pub const TO_DECIMAL: Primitive<bool> = Primitive {
    prove: prove_decimal,
    label: Some(|lenient| if lenient { "try_to_decimal" } else { "to_decimal" }.into()),
    ..Primitive::new("to_decimal", &["f e"], eval_decimal, |k, it| cast(k, it.node, it.format.ty, it.setting))
};

fn prove_decimal(it: &Operands<bool>) -> Proof {
    let strict = Op::Call(Function::ToDecimal { lenient: false }, it.ty);
    if it.setting { it.leniently_converted_by(&strict) } else { it.converted_by(&strict) }
}

fn eval_decimal(it: &Values<bool>) -> Outcome {
    let outcome = to_decimal(it.float(0)?, it.first, it.ty);
    if it.setting { or_null(outcome) } else { outcome }
}
