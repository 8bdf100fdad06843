//! Values as keys: their hashes, their positions in a range, and their packing into one word.

use super::compare::compare;
use super::strings::word_of;
use super::{Data, Val, conform, register, register_for, wider};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::Context;
use crate::node::{Comparison, Range};
use crate::pipeline::{Form, Format};

/// 2^64 divided by the golden ratio, which spreads neighbouring keys evenly.
pub const GOLDEN: i128 = 0x9E37_79B9_7F4A_7C15;
const SIGN: i128 = 1 << 63;

fn mix(k: &mut impl Build, hash: &Expr, word: &Expr) -> Expr {
    let product = k.bind("product", (hash ^ word) * GOLDEN);
    k.bind("hash", &product ^ (&product >> 32))
}

/// A `U64` that orders as the float does in SQL, and is equal for equal floats.
pub fn float_rank(k: &mut impl Build, float: &Expr) -> Expr {
    let double = float.to(Prim::F64);
    let bits = k.bind("bits", double.equals(0).select(&Expr::zero(Prim::U64), double.reinterpret(Prim::U64)));
    double
        .not_equals(&double)
        .select(&Expr::int(Prim::U64, u64::MAX), bits.at_least(SIGN).select(&!&bits, &bits | SIGN))
}

/// The double of a rank.
pub fn float_of_rank(rank: &Expr) -> Expr {
    rank.at_least(SIGN).select(&(rank ^ SIGN), !rank).reinterpret(Prim::F64)
}

/// The number of values in a range that has under 2^32 of them.
pub fn values_in(range: Range) -> u64 {
    range.span() as u64 + 1
}

/// Whether a value lies in a range of under 2^32 values, and if so its `U32` position.
pub fn position_in(k: &mut Context, value: &Val, range: Range) -> (Expr, Expr) {
    let distance = distance_in(k, value, range);
    (distance.below(k.number("key_count", distance.prim(), values_in(range))), distance.to(Prim::U32))
}

/// Values in the formats of their keys. Where those hold no NULL, the caller sees to rows that have one.
pub fn conform_keys(k: &mut Context, keys: &[Val], formats: &[Format]) -> Vec<Val> {
    let conform = |(key, format): (&Val, &Format)| {
        let key = conform(k, key, format);
        if format.nullable { key } else { Val { valid: Expr::bool(true), ..key } }
    };
    keys.iter().zip(formats).map(conform).collect()
}

/// The hash of values that are in the formats of their keys. Its high bits are the good ones.
pub fn hash_keys(k: &mut Context, keys: &[Val]) -> Expr {
    let mut hash = Expr::zero(Prim::U64);
    for key in keys {
        let words = match &key.data {
            Data::Number(float) if float.prim().is_float() => vec![float_rank(k, float)],
            Data::Number(wide) if wide.prim().bits() > 64 => vec![wide.to(Prim::U64), (wide >> 64).to(Prim::U64)],
            Data::Number(scalar) | Data::Code(scalar, _) => vec![scalar.to(Prim::U64)],
            Data::View(view) => {
                vec![k.call("hash_string", [("bytes", &view.bytes), ("len", &view.len)], |k, [bytes, len]| {
                    let hash = k.variable("state", len.to(Prim::U64) * GOLDEN);
                    k.stride("at", Expr::zero(Prim::U32), &len, 8, |k, at| {
                        let word = word_of(k, &bytes, &len, &at);
                        let next = mix(k, &hash, &word);
                        k.set(&hash, next);
                    });
                    hash.get()
                })]
            }
        };
        for word in words {
            hash = mix(k, &hash, &key.valid.select(&word, GOLDEN));
        }
    }
    let hash = hash * GOLDEN;
    k.bind("hash", if k.known.tuning.colliding_hashes { hash >> 62 << 62 } else { hash })
}

/// Whether two lists of keys are equal, NULL being equal to NULL.
pub fn same_keys(k: &mut Context, a: &[Val], b: &[Val]) -> Expr {
    let same = a.iter().zip(b).map(|(a, b)| compare(k, Comparison::Same, a, b).holds()).collect::<Vec<_>>();
    same.into_iter().fold(Expr::bool(true), |all, one| all & one)
}

/// How far a number or code lies above the start of a range: unsigned, and past the range's span if it is outside.
pub fn distance_in(k: &mut Context, value: &Val, range: Range) -> Expr {
    match &value.data {
        Data::Number(number) => {
            let prim = wider(number.prim(), register_for(range)).unsigned();
            let least = k.number("least", prim, range.min);
            k.bind("distance", number.to(prim) - least)
        }
        _ => value.scalar().clone(),
    }
}

/// The value at a distance from the start of its format's domain.
pub fn at_distance(k: &mut Context, distance: &Expr, format: &Format, valid: Expr) -> Val {
    let data = match format.form {
        Form::Code(coding) => Data::Code(valid.select(&distance.to(register(format)), 0), coding),
        _ => {
            let range = format.domain().unwrap_or(Range::point(0));
            let prim = register_for(range);
            Data::Number((distance.to(prim.unsigned()) + k.number("least", prim.unsigned(), range.min)).to(prim))
        }
    };
    Val { data, valid }
}

/// Numbers the combination of keys from 0, the first key varying fastest. The formats have combinations.
pub fn pack(k: &mut Context, keys: &[Val], formats: &[Format], prim: Prim) -> Expr {
    let mut packed = Expr::zero(prim);
    for (key, format) in keys.iter().zip(formats).rev() {
        let mut digit = distance_in(k, key, format.codes().unwrap_or(Range::point(0))).to(prim);
        if format.nullable {
            digit = key.valid.select(&(digit + 1), 0);
        }
        packed = if packed.constant().is_some() { digit } else { packed * radix(k, format, prim) + digit };
    }
    k.bind("packed", packed)
}

/// One of the keys that were packed.
pub fn unpack(k: &mut Context, packed: &Expr, formats: &[Format], position: usize) -> Val {
    let (format, mut digit) = (&formats[position], packed.clone());
    if position > 0 {
        let below = Format::combinations(&formats[..position]).unwrap_or(1);
        digit = digit / k.number("stride", packed.prim(), below);
    }
    if position + 1 < formats.len() {
        digit = digit % radix(k, format, packed.prim());
    }
    let digit = k.bind("digit", digit);
    match format.nullable {
        true => at_distance(k, &(&digit - 1), format, digit.not_equals(0)),
        false => at_distance(k, &digit, format, Expr::bool(true)),
    }
}

fn radix(k: &mut Context, format: &Format, prim: Prim) -> Expr {
    k.number("radix", prim, format.cardinality().unwrap_or(1))
}
