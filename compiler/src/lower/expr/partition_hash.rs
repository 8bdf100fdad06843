//! The hash for hash partitioning. Unlike that of a hash table, it does not depend on how a value is held.

use super::evaluate;
use crate::eval::hash::FACTOR;
use crate::kernel::{Build, Expr, Prim};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, view_of, word_of};
use crate::node::NodeId;

fn mix(k: &mut impl Build, state: &Expr, word: &Expr) -> Expr {
    let product = k.bind("product", (state ^ word) * i128::from(FACTOR));
    k.bind("mixed", &product ^ (&product >> 32))
}

pub fn partition_hash(k: &mut Lowerer, operand: NodeId) -> Val {
    let (value, zero) = (evaluate(k, operand), Expr::zero(Prim::U64));
    let word = match &value.data {
        Data::Number(float) if float.prim().is_float() => {
            let double = k.bind("double", float.to(Prim::F64));
            let bits = double.equals(0).select(&zero, double.reinterpret(Prim::U64));
            double.not_equals(&double).select(&Expr::int(Prim::U64, u64::MAX), bits)
        }
        Data::Number(number) => number.to(Prim::I64).to(Prim::U64),
        _ => {
            let view = view_of(k, &value);
            k.call("spread_string", [("bytes", &view.bytes), ("len", &view.len)], |k, [bytes, len]| {
                let state = k.variable("state", len.to(Prim::U64));
                k.stride("at", Expr::zero(Prim::U32), &len, 8, |k, at| {
                    let word = word_of(k, &bytes, &len, &at);
                    let next = mix(k, &state, &word);
                    k.set(&state, next);
                });
                state.get()
            })
        }
    };
    let once = mix(k, &word, &Expr::int(Prim::U64, FACTOR));
    Val::number(mix(k, &once, &zero) >> 32, value.valid)
}
