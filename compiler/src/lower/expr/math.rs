//! The mathematical functions of doubles.

use super::arithmetic::is_infinite;
use super::evaluate;
use crate::kernel::{Binary, Build, Expr, Unary};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::{Math, NodeId};
use crate::program::FailureKind;

pub fn math(k: &mut Lowerer, node: NodeId, math: Math, is_checked: bool) -> Val {
    let operands: Vec<Val> = k.known.dag[node].children.iter().map(|&child| evaluate(k, child)).collect();
    let (x, y) = (operands[0].scalar(), operands[operands.len() - 1].scalar());
    let result = match math {
        Math::Round => x.unary(Unary::RoundTiesAway),
        Math::Pow => x.binary(Binary::Pow, y),
        Math::Atan2 => x.binary(Binary::Atan2, y),
        Math::Fmod => x.binary(Binary::Remainder, y),
        _ => x.unary(Unary::Math(math)),
    };
    let result = k.bind("result", result);
    let all = |test: &dyn Fn(&Val) -> Expr| operands.iter().fold(Expr::bool(true), |all, operand| all & test(operand));
    let valid = all(&|operand| operand.valid.clone());
    if is_checked {
        let makes_nan = result.not_equals(&result) & all(&|operand| operand.scalar().equals(operand.scalar()));
        let overflows = is_infinite(&result) & all(&|operand| !is_infinite(operand.scalar()));
        k.fail_if(&valid & (makes_nan | overflows), FailureKind::OutsideDomain, node);
    }
    Val::number(result, valid)
}
