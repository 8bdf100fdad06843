//! The primitives: the functions that do not expand into other nodes, and that a plan holds as [`crate::node::Op::Call`].
//!
//! Each is one [`Primitive`], which the verifier, the analyses, the interpreter and the kernels all read. In their
//! comments, brackets give the operands. Those that several builders share are here, in a file for each family.

mod among;
mod calendar;
mod checks;
mod conversions;
mod cuda;
pub(super) mod hash;
pub(super) mod letter_case;
mod like;
mod math;
mod nested;
mod numbers;
mod quotient;
mod regex;
mod strings;
mod unchecked;
mod utc_offset;

use std::iter::repeat;
use std::sync::Arc;

use super::edit;
use crate::analysis::{Expression, Operands, Proof};
use crate::eval::{Outcome, Values};
use crate::lower::expr::Site;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::{Function, NodeId, Repr, Type, Value};

/// All that the compiler knows of a primitive. `S` is its *setting*: what a plan holds beside its name, such as the part
/// that is extracted from a date.
pub struct Primitive<S = ()> {
    /// In lower case, with underscores between words.
    pub(crate) name: &'static str,
    /// The operands that it may have and, after a space, its result. `e` is an exact value, `f` a float, `s` a string
    /// and `.` any of them. Before a `*` is an operand that may be left out or repeated.
    pub(crate) forms: &'static [&'static str],
    /// Its value, for the interpreter.
    pub(crate) eval: fn(&Values<S>) -> Outcome,
    /// Its code, for a kernel.
    pub(crate) lower: fn(&mut Lowerer, &Site<S>) -> Val,
    /// Its range, and whether it may fail or add NULLs. By default it may fail, and may give any value of its type.
    pub(crate) prove: fn(&Operands<S>) -> Proof,
    /// Whether it gives NULL whenever an operand is NULL, which `eval` then never sees. This is the default.
    pub(crate) is_strict: bool,
    /// Whether it copies strings, which costs too much to do twice.
    pub(crate) builds_string: bool,
    /// Whether it can give unequal results for -0.0 and 0.0, which are one key of a group.
    pub(crate) tells_zeros_apart: fn(S) -> bool,
    /// Whether a plan may have this setting.
    pub(crate) allows: fn(S) -> bool,
    /// What plans and kernels call it, where that shows the setting.
    pub(crate) label: Option<fn(S) -> String>,
}

impl<S> Primitive<S> {
    pub(crate) const fn new(
        name: &'static str,
        forms: &'static [&'static str],
        eval: fn(&Values<S>) -> Outcome,
        lower: fn(&mut Lowerer, &Site<S>) -> Val,
    ) -> Self {
        Self {
            name,
            forms,
            eval,
            lower,
            prove: |_| Proof::MAY_FAIL,
            is_strict: true,
            builds_string: false,
            tells_zeros_apart: |_| false,
            allows: |_| true,
            label: None,
        }
    }

    /// For one that gives a value of its type, whatever its operands are.
    pub(crate) const fn never_failing(self) -> Self {
        Self { prove: |_| Proof::SAFE, ..self }
    }
}

/// A primitive with its setting. The methods answer as the fields of [`Primitive`] say.
pub(crate) trait Definition {
    fn label(&self) -> String;
    fn accepts(&self, operands: &[Type], result: Type) -> bool;
    fn eval(&self, operands: &[Value], first: Type, ty: Type) -> Outcome;
    fn lower(&self, k: &mut Lowerer, node: NodeId) -> Val;
    fn prove(&self, operands: &[Arc<Expression>], ty: Type) -> Proof;
    fn is_strict(&self) -> bool;
    fn builds_string(&self) -> bool;
    fn tells_zeros_apart(&self) -> bool;
}

impl<S: Copy> Definition for (&Primitive<S>, S) {
    fn label(&self) -> String {
        self.0.label.map_or_else(|| self.0.name.into(), |label| label(self.1).to_lowercase())
    }

    fn accepts(&self, operands: &[Type], result: Type) -> bool {
        (self.0.allows)(self.1) && self.0.forms.iter().any(|form| has_form(form, operands, result))
    }

    fn eval(&self, operands: &[Value], first: Type, ty: Type) -> Outcome {
        (self.0.eval)(&Values { operands, first, ty, setting: self.1 })
    }

    fn lower(&self, k: &mut Lowerer, node: NodeId) -> Val {
        let (operands, format) = (&k.known.dag[node].children, k.known.expression(node));
        (self.0.lower)(k, &Site { node, operands, format, setting: self.1 })
    }

    fn prove(&self, operands: &[Arc<Expression>], ty: Type) -> Proof {
        (self.0.prove)(&Operands { operands, ty, setting: self.1 })
    }

    fn is_strict(&self) -> bool {
        self.0.is_strict
    }

    fn builds_string(&self) -> bool {
        self.0.builds_string
    }

    fn tells_zeros_apart(&self) -> bool {
        (self.0.tells_zeros_apart)(self.1)
    }
}

fn has_form(form: &str, operands: &[Type], result: Type) -> bool {
    let is = |(letter, ty): (u8, &Type)| match ty.repr() {
        Repr::Exact => b"e.".contains(&letter),
        Repr::Float => b"f.".contains(&letter),
        Repr::Bytes if ty.is_nested() => letter == b'.',
        Repr::Bytes => b"s.".contains(&letter),
    };
    match form.as_bytes() {
        [first @ .., more, b'*', b' ', gives] => {
            let letters = first.iter().chain(repeat(more)).copied();
            operands.len() >= first.len() && letters.zip(operands).all(is) && is((*gives, &result))
        }
        [all @ .., b' ', gives] => {
            operands.len() == all.len() && all.iter().copied().zip(operands).all(is) && is((*gives, &result))
        }
        _ => false,
    }
}

impl Function {
    /// Puts a question to its definition.
    pub(crate) fn ask<T>(self, question: impl FnOnce(&dyn Definition) -> T) -> T {
        let definition: &dyn Definition = match self {
            Self::Negate => &(&numbers::CHANGE_SIGN, false),
            Self::Abs => &(&numbers::CHANGE_SIGN, true),
            Self::Like => &(&like::LIKE, ()),
            Self::Substring => &(&strings::SUBSTRING, ()),
            Self::CharLength => &(&strings::CHAR_LENGTH, ()),
            Self::OctetLength => &(&strings::OCTET_LENGTH, ()),
            Self::Concat => &(&strings::CONCAT, ()),
            Self::Extract(part) => &(&calendar::EXTRACT, part),
            Self::Truncate(part) => &(&calendar::TRUNCATE, part),
            Self::AddMonths => &(&calendar::ADD_MONTHS, ()),
            Self::Math(math) => &(&math::MATH, math),
            Self::Position => &(&edit::POSITION, ()),
            Self::Trim { start, end } => &(&edit::TRIM, (start, end)),
            Self::Upper => &(&letter_case::CHANGE_CASE, true),
            Self::Lower => &(&letter_case::CHANGE_CASE, false),
            Self::Replace => &(&edit::REPLACE, ()),
            Self::Repeat => &(&edit::REPEAT, ()),
            Self::SplitPart => &(&edit::SPLIT_PART, ()),
            Self::Parse => &(&conversions::PARSE, ()),
            Self::Print => &(&conversions::PRINT, ()),
            Self::PadDigits(digits) => &(&conversions::PAD_DIGITS, digits),
            Self::TryCast => &(&conversions::TRY_CAST, ()),
            Self::Matches => &(&regex::MATCHES, ()),
            Self::UtcOffset { of_local } => &(&utc_offset::UTC_OFFSET, of_local),
            Self::Within => &(&checks::WITHIN, ()),
            Self::Among(item) => &(&among::AMONG, item),
            Self::Cuda => &(&cuda::CUDA, ()),
            Self::Wrap => &(&unchecked::WRAP, ()),
            Self::Ieee(operation) => &(&unchecked::IEEE, operation),
            Self::IeeeMath(math) => &(&math::IEEE_MATH, math),
            Self::IeeeNarrow => &(&unchecked::IEEE_NARROW, ()),
            Self::Bits(operation) => &(&unchecked::BITS, operation),
            Self::Require => &(&checks::REQUIRE, ()),
            Self::DropDigits(digits) => &(&unchecked::DROP_DIGITS, digits),
            Self::Hash => &(&hash::HASH, ()),
            Self::Quotient(tens) => &(&quotient::QUOTIENT, tens),
            Self::NearestDouble => &(&quotient::NEAREST_DOUBLE, ()),
            Self::ToDecimal { lenient } => &(&conversions::TO_DECIMAL, lenient),
            Self::IntegerPower => &(&numbers::INTEGER_POWER, ()),
            Self::Nested(ref function) => function,
            Self::Named(named) => &(named.primitive(), ()),
        };
        question(definition)
    }
}
