//! The primitive operations on text, for formulas.

use itertools::Itertools;

use super::{Expr, Fluent, Operand};
use crate::node::{Function, Op, Type};

pub const DIGITS: &str = "0123456789";

/// A regular expression that matches just this character.
pub fn escaped(plain: char) -> String {
    if plain.is_alphanumeric() { plain.into() } else { format!("\\x{{{:x}}}", u32::from(plain)) }
}

impl Fluent {
    /// The texts one after another. It is NULL if any is.
    pub fn concat<'a>(&'a self, parts: impl IntoIterator<Item = Expr<'a>>) -> Expr<'a> {
        let (empty, mut flat) = (self.literal(""), vec![]);
        for part in parts.into_iter().filter(|part| part.node != empty.node) {
            self.with(|cx| match cx.dag[part.node].op {
                Op::Call(Function::Concat, _) => flat.extend(&cx.dag[part.node].children),
                _ => flat.push(part.node),
            });
        }
        match flat[..] {
            [] => empty,
            [only] => self.expr(only),
            _ => self.add(Op::Call(Function::Concat, Type::Text), flat.into_iter().map(|part| self.expr(part))),
        }
    }
}

impl<'a> Expr<'a> {
    pub fn append(self, other: impl Operand<'a>) -> Self {
        self.cx.concat([self, other.beside(self)])
    }

    pub fn characters(self) -> Self {
        self.call(Function::CharLength, Type::Int64, [])
    }

    pub fn octets(self) -> Self {
        self.call(Function::OctetLength, Type::Int64, [])
    }

    /// All but the first characters, whose number is not negative.
    pub fn skip(self, skipped: impl Operand<'a>) -> Self {
        self.call(Function::Substring, Type::Text, [(skipped.beside(self) + 1).int64()])
    }

    /// So many characters after the first ones. Neither number is negative.
    pub fn slice(self, skipped: impl Operand<'a>, count: impl Operand<'a>) -> Self {
        self.call(Function::Substring, Type::Text, [(skipped.beside(self) + 1).int64(), count.beside(self).int64()])
    }

    /// Where a part first occurs, from 1, or else 0.
    pub fn position(self, part: Self) -> Self {
        self.call(Function::Position, Type::Int32, [part])
    }

    pub fn replace(self, old: impl Operand<'a>, new: impl Operand<'a>) -> Self {
        self.call(Function::Replace, Type::Text, [old.beside(self), new.beside(self)])
    }

    /// Counts a part that is not empty, from the left and without overlaps.
    pub fn occurrences(self, part: impl Operand<'a>) -> Self {
        (self.octets() - self.replace(part, "").octets()) / part.beside(self).octets()
    }

    pub fn split_part(self, separator: &str, number: impl Operand<'a>) -> Self {
        self.call(Function::SplitPart, Type::Text, [separator.beside(self), number.beside(self).int64()])
    }

    /// So many copies of a text, or none unless this number is positive.
    pub fn copies_of(self, text: &str) -> Self {
        text.beside(self).call(Function::Repeat, Type::Text, [self.int64()])
    }

    pub fn trim_start(self, unwanted: &str) -> Self {
        self.call(Function::Trim { start: true, end: false }, Type::Text, [unwanted.beside(self)])
    }

    /// An integer as text of at least so many digits.
    pub fn digits(self, least: u8) -> Self {
        self.int64().call(Function::PadDigits(least), Type::Text, [])
    }

    /// Whether the text is these pieces with anything between them.
    pub fn like(self, pieces: &[&str]) -> Self {
        let plain = |piece: &&str| piece.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
        self.call(Function::Like, Type::Bool, [pieces.iter().map(plain).join("%").as_str().beside(self)])
    }

    /// Whether the text has a match of a pattern that [`crate::kernel::Automaton::new`] takes.
    pub fn matches(self, pattern: &str) -> Self {
        self.call(Function::Matches, Type::Bool, [pattern.beside(self)])
    }
}
