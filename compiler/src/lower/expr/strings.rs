//! Strings. They are read a word at a time, which the padding after every buffer of text makes safe.

use super::arithmetic::{Bounded, Guard};
use crate::kernel::{Binary, Build, Builder, Expr, Prim, Ty, Unary};
use crate::lower::context::BYTES_PER_POLL;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, View};
use crate::node::{Function, NodeId, Range};
use crate::program::FailureKind;
use crate::storage::LONGEST_STRING;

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

impl Lowerer<'_> {
    /// A string expression's bytes, and whether it is valid.
    pub fn string(&mut self, node: NodeId) -> (View, Expr) {
        let value = self.evaluate(node);
        (self.view(&value), value.valid)
    }

    pub fn strings_equal(&mut self, a: &View, b: &View) -> Expr {
        let arguments = [("a", &a.bytes), ("a_len", &a.len), ("b", &b.bytes), ("b_len", &b.len)];
        self.call("strings_equal", arguments, |k, [a, a_len, b, b_len]| {
            k.return_if(a_len.not_equals(b_len), Expr::bool(false));
            bytes_equal(k, &a, &b, &a_len)
        })
    }

    /// Negative, zero or positive, as `a` comes before, with or after `b`.
    pub fn string_order(&mut self, a: &View, b: &View) -> Expr {
        let arguments = [("a", &a.bytes), ("a_len", &a.len), ("b", &b.bytes), ("b_len", &b.len)];
        self.call("string_order", arguments, |k, [a, a_len, b, b_len]| {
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
    pub fn copy_words(&mut self, to: &Expr, view: &View) {
        let words = self.bind("words", to.reinterpret(Ty::Ptr(Prim::U64)));
        self.stride("at", position(0), &view.len, 8, |k, at| {
            let word = word_of(k, &view.bytes, &view.len, &at);
            k.store(&words, at / 8, word);
        });
    }

    pub fn copy_bytes(&mut self, to: &Expr, from: &Expr, len: &Expr) {
        let (to, from) = (self.bind("to", to.clone()), self.bind("from", from.clone()));
        self.for_each_byte(len, |k, at| k.store(&to, &at, from.at(&at)));
    }

    pub fn count_characters(&mut self, bytes: &Expr, len: &Expr) -> Expr {
        let count = self.variable("characters", position(0));
        self.for_each_byte(len, |k, at| k.set(&count, count.get() + begins_character(&bytes.at(at)).to(Prim::U32)));
        count.get()
    }

    /// As [`skip_characters`], in slices if the count may be large.
    fn skip_up_to(&mut self, text: &View, from: &Expr, count: &Expr, range: Range) -> Expr {
        if range.max <= BYTES_PER_POLL {
            return skip_characters(self, &text.bytes, &text.len, from, count);
        }
        let at = self.variable("after_skipped", from.clone());
        self.in_slices(&count.lesser(&text.len), |k, start, end| {
            let next = skip_characters(k, &text.bytes, &text.len, &at, &(end - start));
            k.set(&at, next);
        });
        at.get()
    }

    pub fn concat(&mut self, node: NodeId) -> Val {
        let (mut parts, mut valid, mut total) = (vec![], Expr::bool(true), Expr::zero(Prim::U64));
        for &child in &self.known.dag[node].children {
            let (part, part_valid) = self.string(child);
            valid = self.bind("all_valid", valid & part_valid);
            let end = self.bind("end", &total + part.len.to(Prim::U64));
            parts.push((std::mem::replace(&mut total, end), part));
        }
        self.build_checked(node, &total, valid, |k, to| {
            for (start, part) in &parts {
                k.copy_bytes(&to.offset(start), &part.bytes, &part.len);
            }
        })
    }

    /// As [`Self::build_string`], for a `U64` length that may be too great. `fill` does not run for a NULL.
    pub fn build_checked(&mut self, node: NodeId, len: &Expr, valid: Expr, fill: impl FnOnce(&mut Self, &Expr)) -> Val {
        let too_long = self.bind("too_long", len.above(i128::from(LONGEST_STRING)));
        self.fail_if(&valid & &too_long, FailureKind::StringTooLong, node);
        let len = self.bind("len", (&valid & !too_long).select(&len.to(Prim::U32), 0));
        Val { data: Data::View(self.build_string(&len, fill)), valid }
    }

    pub fn length(&mut self, operand: NodeId, function: Function) -> Val {
        let (text, valid) = self.string(operand);
        if function == Function::OctetLength {
            return Val::number(text.len, valid);
        }
        Val::number(self.count_characters(&text.bytes, &text.len), valid)
    }

    pub fn substring(&mut self, node: NodeId) -> Val {
        let children = &self.known.dag[node].children;
        let ((text, text_valid), (start, start_valid)) = (self.string(children[0]), self.bounded(children[1]));
        let count = children.get(2).map(|&count| self.bounded(count));
        let valid = count.iter().fold(text_valid & start_valid, |valid, (_, count_valid)| valid & count_valid);
        let guard = Guard { node, kind: FailureKind::NegativeLength, valid: self.bind("all_valid", valid) };

        let skipped = self.bind("skipped", characters_before(&start));
        let from = self.skip_up_to(&text, &position(0), &skipped, start.range);
        let mut to = text.len.clone();
        if let Some((count, _)) = count {
            if count.range.min < 0 {
                self.check(&guard, count.value.below(0));
            }
            let end = self.exactly(&guard, &start, Binary::Add, &count);
            let kept = self.bind("kept", characters_before(&end).greater(&skipped) - &skipped);
            to = self.skip_up_to(&text, &from, &kept, count.range);
        }
        Val { data: Data::View(View { bytes: text.bytes.offset(&from), len: to - from, ..text }), valid: guard.valid }
    }
}

/// How many characters of the longest string come before a position that counts from 1.
fn characters_before(position: &Bounded) -> Expr {
    let before = position.value.greater(1) - 1;
    let fits = Range::signed(32).covers(position.range);
    if fits { before } else { before.lesser(i128::from(LONGEST_STRING)) }.to(Prim::U32)
}
