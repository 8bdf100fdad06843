//! Operations that wrap, round or follow IEEE 754 where SQL's would fail, and so need no check.

use super::arithmetic::{Bounded, binary, bounded};
use super::evaluate;
use crate::kernel::{Binary, Build, Expr, Prim};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register, wider};
use crate::node::{Arithmetic, Bitwise, NodeId, Type};
use crate::pipeline::Format;

pub fn wrap(k: &mut Lowerer, operand: NodeId, ty: Type) -> Val {
    let (number, valid) = bounded(k, operand);
    let Some(all) = ty.range().filter(|all| !all.covers(number.range)) else {
        return Val::number(number.value, valid);
    };
    let prim = match ty {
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

pub fn drop_digits(k: &mut Lowerer, operand: NodeId, digits: u8, format: &Format) -> Val {
    let ((number, valid), unit) = (bounded(k, operand), 10_i128.pow(digits.into()));
    let (quotient, remainder) = number.divide_down(k, unit);
    let (quotient, prim) = (k.bind("quotient", quotient.value), remainder.value.prim());
    // An odd quotient turns a tie into a step up.
    let up = remainder.value.above(Expr::int(prim, unit / 2) - (&quotient & 1).to(prim));
    let prim = wider(quotient.prim(), register(format));
    Val::number(quotient.to(prim) + up.to(prim), valid)
}

pub fn ieee(k: &mut Lowerer, operands: &[NodeId], operation: Arithmetic) -> Val {
    let (a, b) = (evaluate(k, operands[0]), evaluate(k, operands[1]));
    // Only doubles have a remainder, which is exact.
    let prim = if operation == Arithmetic::Remainder { Prim::F64 } else { a.scalar().prim() };
    let result = a.scalar().to(prim).binary(binary(operation), b.scalar().to(prim));
    Val::number(result.to(a.scalar().prim()), &a.valid & &b.valid)
}

pub fn narrow_float(k: &mut Lowerer, operand: NodeId) -> Val {
    let value = evaluate(k, operand);
    Val::number(value.scalar().to(Prim::F32), value.valid)
}

pub fn bitwise(k: &mut Lowerer, operands: &[NodeId], operation: Bitwise, format: &Format) -> Val {
    let (a, b, prim) = (evaluate(k, operands[0]), evaluate(k, operands[1]), register(format));
    let operation = [Binary::And, Binary::Or, Binary::Xor][operation as usize];
    Val::number(a.scalar().to(prim).binary(operation, b.scalar().to(prim)), &a.valid & &b.valid)
}
