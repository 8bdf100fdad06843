//! Signs and whole powers.

use super::Primitive;
use crate::analysis::{Operands, Proof};
use crate::eval::{Failure, Outcome, Values};
use crate::kernel::{Binary, Build, Builder, Expr, Prim, Unary};
use crate::lower::expr::arithmetic::{Bounded, Guard, bounded, check, exactly, fit};
use crate::lower::expr::{Site, evaluate};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register_for};
use crate::node::{Range, Value};
use crate::program::FailureKind;

/// `[number]`: its negation or, if the setting is true, its magnitude. Fails if that does not fit.
pub const CHANGE_SIGN: Primitive<bool> = Primitive {
    prove: prove_sign,
    label: Some(|absolute| if absolute { "abs" } else { "negate" }.into()),
    ..Primitive::new("change_sign", &["e e", "f f"], eval_sign, change_sign)
};

fn prove_sign(it: &Operands<bool>) -> Proof {
    if it.ty.is_float() {
        let changed =
            |(min, max): (f64, f64)| if it.setting { (min.max(-max).max(0.0), max.max(-min)) } else { (-max, -min) };
        return Proof::within(it.interval(0).map(changed));
    }
    let Range { min, max } = it.range(0);
    it.fit(if it.setting { Range::new(min.max(-max).max(0), max.max(-min)) } else { Range::new(-max, -min) })
}

fn eval_sign(it: &Values<bool>) -> Outcome {
    match it.float(0) {
        Ok(float) => Ok(Value::float(if it.setting { float.abs() } else { -float })),
        Err(_) => it.fit(if it.setting { it.exact(0)?.checked_abs() } else { it.exact(0)?.checked_neg() }),
    }
}

fn change_sign(k: &mut Lowerer, it: &Site<bool>) -> Val {
    if it.format.ty.is_float() {
        let value = evaluate(k, it.operands[0]);
        return Val::number(value.scalar().unary(if it.setting { Unary::Abs } else { Unary::Negate }), value.valid);
    }
    let (number, valid) = bounded(k, it.operands[0]);
    let guard = it.guard(valid);
    let mut result = exactly(k, &guard, &Bounded::constant(0), Binary::Subtract, &number);
    if it.setting {
        let range = Range::new(0, result.range.max.max(number.range.max));
        let prim = register_for(result.range.hull(number.range));
        result = Bounded::new(&result.value.to(prim).greater(number.value.to(prim)), range);
    }
    fit(k, &guard, result, it.format.ty)
}

/// `[base, exponent]`, both `Int64`. A negative exponent gives the truncated reciprocal, and fails for the base 0.
/// Fails if the result does not fit.
pub const INTEGER_POWER: Primitive = Primitive::new("integer_power", &["ee e"], eval_power, integer_power);

fn eval_power(it: &Values) -> Outcome {
    match (it.exact(0)?, it.exact(1)?) {
        (0, ..0) => Err(Failure::DivisionByZero),
        (-1, exponent) => it.fit(1 - 2 * (exponent & 1)),
        (base, ..0) => it.fit(i128::from(base == 1)),
        (base, exponent) => it.fit(base.checked_pow(exponent.min(128) as u32)),
    }
}

fn integer_power(k: &mut Lowerer, it: &Site) -> Val {
    let (base, exponent) = (evaluate(k, it.operands[0]), evaluate(k, it.operands[1]));
    let guard = it.guard(k.bind("both_valid", &base.valid & &exponent.valid));
    let (base, exponent) = (base.scalar().to(Prim::I64), exponent.scalar().to(Prim::I64));
    check(k, &Guard { kind: FailureKind::DivisionByZero, ..guard.clone() }, base.equals(0) & exponent.below(0));
    let power = k.call("power_of_integers", [("base", &base), ("exponent", &exponent)], power_of_integers);
    fit(k, &guard, Bounded { value: power, range: Range::signed(128) }, it.format.ty)
}

/// An `I128`: the power, or some number outside 64 bits if the power is.
fn power_of_integers(k: &mut Builder, [base, exponent]: [Expr; 2]) -> Expr {
    let one = Expr::int(Prim::I128, 1);
    k.return_if(base.equals(-1), (&exponent & 1).equals(0).select(&one, -1));
    k.return_if(exponent.below(0), base.equals(1).to(Prim::I128));
    let (power, fitting) = (k.variable("power", one), Range::signed(64));
    k.stride("factor", Expr::zero(Prim::I64), exponent.lesser(64), 1, |k, _| {
        k.set(&power, power.get() * base.to(Prim::I128));
        k.leave_if(power.below(fitting.min) | power.above(fitting.max));
    });
    power.get()
}
