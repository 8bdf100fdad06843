//! Strings. They are read a word at a time, which the padding after every buffer of text makes safe.

use crate::kernel::{Build, Builder, Expr, Prim, Ty, Unary};
use crate::lower::context::{Context, View};

pub fn position(value: u32) -> Expr {
    Expr::int(Prim::U32, value)
}

/// The eight bytes of a string from `at`, with zeros past its end.
pub fn word_of(k: &mut impl Build, bytes: &Expr, len: &Expr, at: &Expr) -> Expr {
    k.call("string_word", [("bytes", bytes), ("len", len), ("at", at)], |k, [bytes, len, at]| {
        k.return_if(at.at_least(&len), Expr::zero(Prim::U64));
        let past_end = (position(8) - (len - &at).lesser(8)) * 8;
        bytes.word_at(at) & (Expr::int(Prim::U64, u64::MAX) >> past_end.to(Prim::U64))
    })
}

/// Whether two strings of length `len` are equal.
pub fn bytes_equal(k: &mut impl Build, a: &Expr, b: &Expr, len: &Expr) -> Expr {
    k.call("bytes_equal", [("a", a), ("b", b), ("len", len)], |k, [a, b, len]| {
        k.stride("at", position(0), &len, 8, |k, at| {
            let differ = word_of(k, &a, &len, &at).not_equals(word_of(k, &b, &len, &at));
            k.return_if(differ, Expr::bool(false));
        });
        Expr::bool(true)
    })
}

/// Whether a byte of UTF-8 begins a character.
pub fn begins_character(byte: &Expr) -> Expr {
    (byte.to(Prim::U32) & 0xC0).not_equals(0x80)
}

/// The position `count` characters after `from`, or the end.
pub fn skip_characters(k: &mut impl Build, bytes: &Expr, len: &Expr, from: &Expr, count: &Expr) -> Expr {
    let arguments = [("bytes", bytes), ("len", len), ("from", from), ("count", count)];
    k.call("skip_characters", arguments, |k: &mut Builder, [bytes, len, from, count]| {
        let left = k.variable("left", count);
        k.stride("at", from, &len, 1, |k, at| {
            k.when(begins_character(&bytes.at(&at)), |k| {
                k.return_if(left.equals(0), at);
                k.set(&left, left.get() - 1);
            });
        });
        len
    })
}

/// The bytes of the character that starts with this one.
pub fn character_len(first: &Expr) -> Expr {
    [0xC0, 0xE0, 0xF0]
        .into_iter()
        .fold(position(1), |len, least| len + first.to(Prim::U32).at_least(least).to(Prim::U32))
}

pub fn strings_equal(k: &mut Context, a: &View, b: &View) -> Expr {
    let arguments = [("a", &a.bytes), ("a_len", &a.len), ("b", &b.bytes), ("b_len", &b.len)];
    k.call("strings_equal", arguments, |k, [a, a_len, b, b_len]| {
        k.return_if(a_len.not_equals(b_len), Expr::bool(false));
        bytes_equal(k, &a, &b, &a_len)
    })
}

/// Negative, zero or positive, as `a` comes before, with or after `b`.
pub fn string_order(k: &mut Context, a: &View, b: &View) -> Expr {
    let arguments = [("a", &a.bytes), ("a_len", &a.len), ("b", &b.bytes), ("b_len", &b.len)];
    k.call("string_order", arguments, |k, [a, a_len, b, b_len]| {
        // Rows may share a long string, which need not be read to be found equal.
        let is_shared = a.reinterpret(Prim::U64).equals(b.reinterpret(Prim::U64));
        let common = k.bind("common", is_shared.select(&position(0), a_len.lesser(&b_len)));
        k.stride("at", position(0), &common, 8, |k, at| {
            let (a, b) = (word_of(k, &a, &common, &at), word_of(k, &b, &common, &at));
            k.when(a.not_equals(&b), |k| {
                let shift = k.bind("shift", (&a ^ &b).unary(Unary::TrailingZeros) & 56);
                let byte = |word: &Expr| ((word >> &shift) & 0xFF).to(Prim::I32);
                k.return_if(Expr::bool(true), byte(&a) - byte(&b));
            });
        });
        a_len.to(Prim::I32) - b_len.to(Prim::I32)
    })
}

/// Copies a string to an address that is aligned to a word, and has room for whole words.
pub fn copy_words(k: &mut Context, to: &Expr, view: &View) {
    let words = k.bind("words", to.reinterpret(Ty::Ptr(Prim::U64)));
    k.stride("at", position(0), &view.len, 8, |k, at| {
        let word = word_of(k, &view.bytes, &view.len, &at);
        k.store(&words, at / 8, word);
    });
}
