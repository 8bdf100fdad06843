//! Hashes of values that a query can see.

use md5::{Digest, Md5};

use super::primitives::hash::WIDE_HASH;
use super::signature::Takes::Any;
use super::text::as_string;
use super::{Entry, Primitive, named, scalar};
use crate::Result;
use crate::build::fluent::{WIDE, fluently};
use crate::build::{Builder, Typed};
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim, Space, Ty};
use crate::lower::context::{Context, View, build_string, in_slices};
use crate::lower::expr::Site;
use crate::lower::expr::strings::string_of;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, position, word_of};
use crate::node::{NodeId, Type, Value};

pub const ENTRIES: &[Entry] = &[
    scalar("md5", &[Any.named("string")], "The MD5 digest of its bytes, as 32 hexadecimal digits.", |cx, args| {
        let string = as_string(cx, &args[0])?;
        Ok(cx.apply(named("md5"), Type::Text, &[string.node]))
    })
    .around(&MD5),
    scalar(
        "hash64 hash",
        &[Any.repeated("x")],
        "64 well mixed bits, also for NULL. They are the same on every device and for equal integers and decimals, and differ from DuckDB's.",
        hash,
    )
    .around(&WIDE_HASH),
];

fn hash(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    args.iter().try_for_each(|value| cx.check_typed(value.node))?;
    let operands = args.iter().map(|value| without_scale(cx, value)).collect::<Vec<_>>();
    Ok(cx.apply(named("hash64"), Type::UInt64, &operands))
}

/// A decimal as an integer that does not depend on its scale, and is its value if that is whole.
fn without_scale(cx: &mut Builder, value: &Typed) -> NodeId {
    let Type::Decimal { scale: scale @ 1.., .. } = value.ty() else { return value.node };
    fluently(cx, |cx| {
        let (unscaled, unit) = (cx.expr(value.node), value.ty().unit());
        let (whole, fraction) = (unscaled / unit, unscaled % unit);
        let both = whole.call(named("hash64"), Type::UInt64, [fraction * 10_i128.pow(38 - u32::from(scale))]);
        fraction.ne(0).choose(both.retype(WIDE), whole).node
    })
}

/// `[string]`, as RFC 1321 defines it.
const MD5: Primitive = Primitive { builds_string: true, ..Primitive::new("md5", &["s s"], eval, md5).never_failing() };

const FIRST_STATE: [u32; 4] = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];
/// For each round: its first word of the block, the step to the next, and a byte for each of its four rotations.
const ROUNDS: [(i128, i128, u32); 4] =
    [(0, 1, 0x1611_0c07), (1, 5, 0x140e_0905), (5, 3, 0x1710_0b04), (0, 7, 0x150f_0a06)];

fn eval(it: &Values) -> Outcome {
    Ok(Value::bytes(format!("{:x}", Md5::digest(it.bytes(0)?))))
}

fn md5(k: &mut Lowerer, it: &Site) -> Val {
    let (text, valid) = string_of(k, it.operands[0]);
    let sines = (1..=64).flat_map(|step| ((f64::from(step).sin().abs() * 2_f64.powi(32)) as u32).to_le_bytes());
    let sines = k.constant_bytes("sines", &sines.collect::<Vec<_>>()).reinterpret(Ty::Ptr(Prim::U32));
    let sines = k.bind("sines", sines);
    let state = FIRST_STATE.map(|word| k.variable("state", position(word)));
    for_each_block(k, &text, None, |k, words| {
        let own = state.each_ref().map(|word| k.variable("mixed", word.get()));
        for (round, (first, stride, rotations)) in (0..).zip(ROUNDS) {
            k.stride("step", position(0), 16, 1, |k, step| {
                let [a, b, c, d] = own.each_ref().map(|word| k.bind("word", word.get()));
                let mixed = match round {
                    0 => &d ^ (&b & (&c ^ &d)),
                    1 => &c ^ (&d & (&b ^ &c)),
                    2 => &b ^ &c ^ &d,
                    _ => &c ^ (&b | (&d ^ i128::from(u32::MAX))),
                };
                let sum =
                    k.bind("sum", a + mixed + sines.at(&step + 16 * round) + words.at((&step * stride + first) & 15));
                let bits = k.bind("bits", (position(rotations) >> ((&step & 3) * 8)) & 0xFF);
                let next = &b + ((&sum << &bits) | (&sum >> (position(32) - &bits)));
                own.iter().zip([d, next, b, c]).for_each(|(word, value)| k.set(word, value));
            });
        }
        state.iter().zip(&own).for_each(|(word, mixed)| k.set(word, word.get() + mixed));
    });
    Val { data: Data::View(hexadecimal(k, &state.map(|word| word.get()))), valid }
}

/// Gives `visit` each block of a padded text as 16 words, whose first byte is lowest unless there is a way to `swap` them.
/// The byte 0x80 follows the text, and then zeros, and its length in bits ends the last block.
pub(super) fn for_each_block(
    k: &mut Context,
    text: &View,
    swap: Option<fn(&Expr) -> Expr>,
    visit: impl FnOnce(&mut Context, &Expr),
) {
    let words = k.array("words", Prim::U32, 16, Space::Private);
    let padded = k.bind("padded_len", ((&text.len + 8) / 64 + 1) * 64);
    let (low_at, high_at) = if swap.is_some() { (4, 8) } else { (8, 4) };
    in_slices(k, &padded, |k, start, end| {
        k.stride("block", start, end, 64, |k, block| {
            k.stride("number", position(0), 16, 1, |k, number| {
                let at = k.bind("at", &block + &number * 4);
                let (own, left) = (word_of(k, &text.bytes, &text.len, &at), k.bind("left", &text.len - &at));
                let word = own.to(Prim::U32) | left.below(4).select(&(position(0x80) << ((&left & 3) * 8)), 0);
                let word = k.bind("word", word);
                let word = swap.map_or(word.clone(), |swap| swap(&word));
                let word = at.equals(&padded - low_at).select(&(&text.len << 3), word);
                k.store(&words, number, at.equals(&padded - high_at).select(&(&text.len >> 29), word));
            });
            visit(k, &words);
        });
    });
}

/// The bytes of some words, the lowest first, as hexadecimal digits.
pub(super) fn hexadecimal(k: &mut Context, words: &[Expr]) -> View {
    build_string(k, &position(8 * words.len() as u32), |k, to| {
        for (number, word) in (0..).zip(words) {
            k.stride("at", position(0), 8, 1, |k, at| {
                let digit = k.bind("digit", (word >> ((&at ^ 1) * 4)) & 15);
                let first = digit.below(10).select(&Expr::int(Prim::U32, b'0'), i128::from(b'a') - 10);
                k.store(to, at + 8 * number, (digit + first).to(Prim::U8));
            });
        }
    })
}
