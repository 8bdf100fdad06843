//! The hashes for partitioning and for users. Unlike that of a hash table, they do not depend on how a value is held.

use super::Primitive;
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::expr::{Site, evaluate};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, register, view_of, word_of};
use crate::node::Value;

/// `[x]`: a `UInt32` that is the same for values that compare equal, on every device and in every type.
pub const HASH: Primitive = Primitive::new("hash", &[". e"], eval, partition_hash).never_failing();

/// `[x...]`: a `UInt64`, which is never NULL.
pub const WIDE_HASH: Primitive =
    Primitive { is_strict: false, ..Primitive::new("wide_hash", &["..* e"], eval_wide, wide_hash).never_failing() };

/// Odd, with well mixed bits, and not the factor of hash tables, whose slots would otherwise cluster in a partition.
const FACTOR: u64 = 0xD6E8_FEB8_6659_FD93;

fn mix_words(state: u64, word: u64) -> u64 {
    let product = (state ^ word).wrapping_mul(FACTOR);
    product ^ (product >> 32)
}

/// What a NULL counts as.
const NULL_WORD: u64 = 0x9E37_79B9_7F4A_7C15;

fn eval(it: &Values) -> Outcome {
    Ok(Value::Exact((mix_words(mix_words(FACTOR, word_of_value(&it.operands[0])), 0) >> 32).into()))
}

fn eval_wide(it: &Values) -> Outcome {
    let word = |value: &Value| {
        let high = value.as_exact().map_or(0, |it| ((it - i128::from(it as i64)) >> 64) as u64);
        word_of_value(value) ^ mix_words(high, 0)
    };
    Ok(Value::Exact(it.operands.iter().fold(FACTOR, |state, it| mix_words(mix_words(state, word(it)), 0)).into()))
}

fn word_of_value(value: &Value) -> u64 {
    match value {
        Value::Null => NULL_WORD,
        Value::Exact(value) => *value as u64,
        Value::Float(value) if value.get().is_nan() => u64::MAX,
        Value::Float(value) => (value.get() + 0.0).to_bits(),
        Value::Bytes(bytes) => bytes.chunks(8).fold(bytes.len() as u64, |state, eight| {
            mix_words(state, eight.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
        }),
    }
}

fn mix(k: &mut impl Build, state: &Expr, word: &Expr) -> Expr {
    let product = k.bind("product", (state ^ word) * i128::from(FACTOR));
    k.bind("mixed", &product ^ (&product >> 32))
}

fn partition_hash(k: &mut Lowerer, it: &Site) -> Val {
    let value = evaluate(k, it.operands[0]);
    let word = word_for(k, &value);
    let once = mix(k, &word, &Expr::int(Prim::U64, FACTOR));
    Val::number(mix(k, &once, &Expr::zero(Prim::U64)) >> 32, value.valid)
}

fn wide_hash(k: &mut Lowerer, it: &Site) -> Val {
    let state = it.operands.iter().fold(Expr::int(Prim::U64, FACTOR), |state, &operand| {
        let value = evaluate(k, operand);
        let mut word = word_for(k, &value);
        // The bits that an `I64` loses count too. They mix to zero if there are none.
        if let Data::Number(number) = &value.data
            && matches!(number.prim(), Prim::U64 | Prim::I128 | Prim::U128)
        {
            let high = (number.to(Prim::I128) - word.to(Prim::I64).to(Prim::I128)) >> 64;
            word = word ^ mix(k, &high.to(Prim::U64), &Expr::zero(Prim::U64));
        }
        let word = value.valid.select(&word, i128::from(NULL_WORD));
        let once = mix(k, &word, &state);
        mix(k, &once, &Expr::zero(Prim::U64))
    });
    Val::certain(state.to(register(&it.format)))
}

fn word_for(k: &mut Lowerer, value: &Val) -> Expr {
    let zero = Expr::zero(Prim::U64);
    match &value.data {
        Data::Number(float) if float.prim().is_float() => {
            let double = k.bind("double", float.to(Prim::F64));
            let bits = double.equals(0).select(&zero, double.reinterpret(Prim::U64));
            double.not_equals(&double).select(&Expr::int(Prim::U64, u64::MAX), bits)
        }
        Data::Number(number) => number.to(Prim::I64).to(Prim::U64),
        _ => {
            let view = view_of(k, value);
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
    }
}
