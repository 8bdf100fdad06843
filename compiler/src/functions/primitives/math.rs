//! The mathematical functions of doubles.

use super::Primitive;
use crate::analysis::Proof;
use crate::eval::{Failure, Outcome, Values};
use crate::kernel::{Binary, Build, Expr, Unary};
use crate::lower::expr::arithmetic::is_infinite;
use crate::lower::expr::{Site, evaluate};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::{Math, Value};
use crate::program::FailureKind;

/// `[Float64]`, or two of them. Fails if it makes NaN of numbers, or an infinity of finite ones.
pub const MATH: Primitive<Math> = Primitive {
    prove: |it| Proof::SAFE.failing_if(!is_total(it.setting)),
    tells_zeros_apart: |math| math == Math::Atan2,
    label: Some(|math| math.name().into()),
    ..Primitive::new("math", &["f f", "ff f"], |it| eval(it, true), |k, it| lower(k, it, !is_total(it.setting)))
};

/// As [`MATH`], but it never fails.
pub const IEEE_MATH: Primitive<Math> = Primitive {
    tells_zeros_apart: |math| matches!(math, Math::Atan2 | Math::Pow),
    label: Some(|math| format!("ieee_{}", math.name())),
    ..Primitive::new("ieee_math", MATH.forms, |it| eval(it, false), |k, it| lower(k, it, false)).never_failing()
};

/// Whether it makes a finite number of any finite ones.
fn is_total(math: Math) -> bool {
    use Math::{Atan, Atan2, Cbrt, Ceil, Floor, Round, Tanh, Trunc};
    matches!(math, Floor | Ceil | Trunc | Round | Cbrt | Atan | Tanh | Atan2)
}

fn eval(it: &Values<Math>, is_checked: bool) -> Outcome {
    let (x, y) = (it.float(0)?, it.float(it.operands.len() - 1)?);
    let result = it.setting.apply(x, y);
    let makes_nan = result.is_nan() && !x.is_nan() && !y.is_nan();
    let overflows = result.is_infinite() && x.is_finite() && y.is_finite();
    if is_checked && (makes_nan || overflows) { Err(Failure::OutsideDomain) } else { Ok(Value::float(result)) }
}

fn lower(k: &mut Lowerer, it: &Site<Math>, is_checked: bool) -> Val {
    let operands: Vec<Val> = it.operands.iter().map(|&operand| evaluate(k, operand)).collect();
    let (x, y) = (operands[0].scalar(), operands[operands.len() - 1].scalar());
    let result = match it.setting {
        Math::Round => x.unary(Unary::RoundTiesAway),
        Math::Pow => x.binary(Binary::Pow, y),
        Math::Atan2 => x.binary(Binary::Atan2, y),
        Math::Fmod => x.binary(Binary::Remainder, y),
        math => x.unary(Unary::Math(math)),
    };
    let result = k.bind("result", result);
    let all = |test: &dyn Fn(&Val) -> Expr| operands.iter().fold(Expr::bool(true), |all, operand| all & test(operand));
    let valid = all(&|operand| operand.valid.clone());
    if is_checked {
        let makes_nan = result.not_equals(&result) & all(&|operand| operand.scalar().equals(operand.scalar()));
        let overflows = is_infinite(&result) & all(&|operand| !is_infinite(operand.scalar()));
        k.fail_if(&valid & (makes_nan | overflows), FailureKind::OutsideDomain, it.node);
    }
    Val::number(result, valid)
}
