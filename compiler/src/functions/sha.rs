//! SHA-256, as FIPS 180-4 defines it.

use sha2::{Digest, Sha256};

use super::digest::{for_each_block, hexadecimal};
use super::signature::Takes::Any;
use super::text::as_string;
use super::{Entry, Primitive, named, scalar};
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::expr::Site;
use crate::lower::expr::strings::string_of;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, position};
use crate::node::{Type, Value};

pub const ENTRIES: &[Entry] = &[scalar(
    "sha256",
    &[Any.named("string")],
    "The SHA-256 digest of its bytes, as 64 hexadecimal digits, or of a `BYTEA` as 32 bytes.",
    |cx, args| {
        let string = as_string(cx, &args[0])?;
        let digits = cx.apply(named("sha256"), Type::Text, &[string.node]);
        Ok(if string.ty() == Type::Binary {
            cx.formula([digits.node], |[digits]| super::encodings::from_hexadecimal(digits))
        } else {
            digits
        })
    },
)
.around(&SHA256)];

/// `[string]`
const SHA256: Primitive =
    Primitive { builds_string: true, ..Primitive::new("sha256", &["s s"], eval, sha256).never_failing() };

fn eval(it: &Values) -> Outcome {
    Ok(Value::bytes(format!("{:x}", Sha256::digest(it.bytes(0)?))))
}

/// The first 32 bits of the fraction of a root of each prime.
fn fractions(root: fn(f64) -> f64) -> impl Iterator<Item = u32> {
    let primes = (2_u32..).filter(|number| (2..*number).all(|divisor| number % divisor != 0));
    primes.map(move |prime| (root(prime.into()).fract() * 2_f64.powi(32)) as u32)
}

fn swapped(word: &Expr) -> Expr {
    (0..4).fold(position(0), |high, at| (high << 8) | ((word >> (8 * at)) & 0xFF))
}

/// Some rotations of a word to the right, mixed.
fn rotations(word: &Expr, counts: &[i128]) -> Expr {
    counts.iter().fold(position(0), |mixed, &count| mixed ^ ((word >> count) | (word << (32 - count))))
}

fn sha256(k: &mut Lowerer, it: &Site) -> Val {
    let (text, valid) = string_of(k, it.operands[0]);
    let roots: Vec<_> = fractions(f64::cbrt).take(64).flat_map(u32::to_le_bytes).collect();
    let roots = k.constant_bytes("roots", &roots).reinterpret(Ty::Ptr(Prim::U32));
    let state: Vec<_> = fractions(f64::sqrt).take(8).map(|word| k.variable("state", position(word))).collect();
    for_each_block(k, &text, Some(swapped), |k, words| {
        let own: Vec<_> = state.iter().map(|word| k.variable("mixed", word.get())).collect();
        k.stride("step", position(0), 64, 1, |k, step| {
            let earlier = |back: i128| words.at((&step - back) & 15);
            k.when(step.at_least(16), |k| {
                let (far, near) = (k.bind("far", earlier(15)), k.bind("near", earlier(2)));
                let spread = (rotations(&far, &[7, 18]) ^ (far >> 3)) + (rotations(&near, &[17, 19]) ^ (near >> 10));
                k.store(words, &step & 15, earlier(16) + earlier(7) + spread);
            });
            let [a, b, c, d, e, f, g, h] = std::array::from_fn(|at| k.bind("word", own[at].get()));
            let sum =
                k.bind("sum", h + rotations(&e, &[6, 11, 25]) + (&g ^ (&e & (&f ^ &g))) + roots.at(&step) + earlier(0));
            let first = &sum + rotations(&a, &[2, 13, 22]) + ((&a & &b) | (&c & (&a | &b)));
            own.iter().zip([first, a, b, c, d + sum, e, f, g]).for_each(|(word, value)| k.set(word, value));
        });
        state.iter().zip(&own).for_each(|(word, mixed)| k.set(word, word.get() + mixed));
    });
    let words: Vec<_> = state.iter().map(|word| k.bind("digest", swapped(word))).collect();
    Val { data: Data::View(hexadecimal(k, &words)), valid }
}
