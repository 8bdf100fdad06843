//! Types, and expressions without effects.
//!
//! An expression is a tree that is evaluated where a statement uses it. Operands have the same type, and nothing is
//! converted silently. Unsigned arithmetic wraps. Signed arithmetic that overflows gives an unspecified value, as do
//! a shift by the width or more and a float converted out of range; none of them traps.

use std::ops;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::node::Math;

use super::Var;

/// What memory can hold. A `Bool` is a byte that is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Prim {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    F32,
    F64,
}

impl Prim {
    pub fn bytes(self) -> u32 {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::U128 => 16,
        }
    }

    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Self {
        [Self::U8, Self::U16, Self::U32, Self::U64, Self::U128][self.bytes().ilog2() as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ty {
    Value(Prim),
    Ptr(Prim),
}

impl Ty {
    /// The type itself, or what it points to.
    pub fn prim(self) -> Prim {
        let (Self::Value(prim) | Self::Ptr(prim)) = self;
        prim
    }
}

impl From<Prim> for Ty {
    fn from(prim: Prim) -> Self {
        Self::Value(prim)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expr {
    pub ty: Ty,
    pub kind: Arc<ExprKind>,
}

/// `Unary` and `Binary` take booleans, floats and integers of 32 bits or more. Narrower integers are only loaded,
/// stored, compared, selected and converted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExprKind {
    Var(Var),
    /// An integer's value (a `U128` as the `i128` with its bits), 0 or 1, or the bits of a float as a double.
    Const(i128),
    /// A `U32`.
    Special(Special),
    Unary(Unary, Expr),
    Binary(Binary, Expr, Expr),
    /// On values of any type. Floats compare as in IEEE 754: only `NotEqual` is true of NaN.
    Compare(Compare, Expr, Expr),
    /// Condition, then, otherwise. Both sides may be evaluated.
    Select(Expr, Expr, Expr),
    /// As in C: integers extend by the source's sign or truncate, floats truncate toward zero, and integers round to
    /// the nearest float. A `Bool` becomes 0 or 1. Nothing converts to `Bool`.
    Convert(Expr),
    /// The same bits: between a float and an integer of its size, a pointer and a `U64`, or two pointers.
    Reinterpret(Expr),
    /// Pointer, index. An index is an integer of 32 or 64 bits, and counts elements. The element is aligned.
    Load(Expr, Expr),
    /// Pointer, index: the address of that element.
    Offset(Expr, Expr),
    /// The little-endian `U64` at a `U8` pointer of any alignment. May read the two aligned words that hold it.
    LoadWord(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Special {
    /// The thread's position in its block.
    Thread,
    /// The thread's position in its warp.
    Lane,
    Block,
    Blocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unary {
    /// Logical on a `Bool`, else bitwise.
    Not,
    Negate,
    /// Of a float, as are the two roundings.
    Abs,
    RoundTiesEven,
    RoundTiesAway,
    /// Of a `U32` or `U64`, with the same type.
    CountOnes,
    /// Of a `U32` or `U64` that is not zero, with the same type.
    TrailingZeros,
    /// Of an `F64`: one of the functions that take one operand.
    Math(Math),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binary {
    /// Each float operation rounds on its own: a product is never fused into a sum.
    Add,
    Subtract,
    Multiply,
    /// Integers truncate. The divisor is not zero, and the quotient fits.
    Divide,
    Remainder,
    /// The upper half of the product of two `U32` or two `U64`.
    MultiplyHigh,
    /// Of integers.
    Min,
    Max,
    /// Bitwise. On booleans both sides may be evaluated.
    And,
    Or,
    Xor,
    ShiftLeft,
    /// Arithmetic for signed types.
    ShiftRight,
    /// Of two `F64`, as in C.
    Pow,
    Atan2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Compare {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Compare {
    /// The comparison that holds whenever this one does not, unless an operand is NaN.
    pub fn negated(self) -> Self {
        use Compare::*;
        [NotEqual, Equal, GreaterOrEqual, Greater, LessOrEqual, Less][self as usize]
    }
}

/// An expression, or a number that takes the type of the other operand.
pub trait Operand {
    fn like(self, prim: Prim) -> Expr;
}

impl Operand for Expr {
    fn like(self, _: Prim) -> Expr {
        self
    }
}

impl Operand for &Expr {
    fn like(self, _: Prim) -> Expr {
        self.clone()
    }
}

impl Operand for i128 {
    fn like(self, prim: Prim) -> Expr {
        if prim.is_float() { Expr::float(prim, self as f64) } else { Expr::int(prim, self) }
    }
}

/// Constructors. They fold what is plain to see, so that lowering need not treat "never NULL" as a special case.
impl Expr {
    pub fn new(ty: impl Into<Ty>, kind: ExprKind) -> Self {
        Self { ty: ty.into(), kind: Arc::new(kind) }
    }

    pub fn int(prim: Prim, value: impl Into<i128>) -> Self {
        Self::new(prim, ExprKind::Const(value.into()))
    }

    pub fn float(prim: Prim, value: f64) -> Self {
        Self::new(prim, ExprKind::Const(value.to_bits().into()))
    }

    pub fn bool(value: bool) -> Self {
        Self::int(Prim::Bool, value)
    }

    /// Zero, false or the null pointer.
    pub fn zero(ty: impl Into<Ty>) -> Self {
        match ty.into() {
            Ty::Value(prim) => Self::int(prim, 0),
            pointer => Self::int(Prim::U64, 0).reinterpret(pointer),
        }
    }

    pub fn special(special: Special) -> Self {
        Self::new(Prim::U32, ExprKind::Special(special))
    }

    pub fn prim(&self) -> Prim {
        self.ty.prim()
    }

    /// The value of an integer or boolean constant.
    pub fn constant(&self) -> Option<i128> {
        match *self.kind {
            ExprKind::Const(value) if !self.prim().is_float() => Some(value),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        self.prim() == Prim::Bool && self.constant() == Some(1)
    }

    pub fn is_false(&self) -> bool {
        self.prim() == Prim::Bool && self.constant() == Some(0)
    }

    pub fn unary(&self, op: Unary) -> Self {
        match (op, &*self.kind) {
            (Unary::Not, ExprKind::Const(_)) if self.prim() == Prim::Bool => Self::bool(self.is_false()),
            (Unary::Not, ExprKind::Unary(Unary::Not, inner)) => inner.clone(),
            _ => Self::new(self.ty, ExprKind::Unary(op, self.clone())),
        }
    }

    pub fn binary(&self, op: Binary, other: impl Operand) -> Self {
        use Binary::*;
        let (a, b) = (self.clone(), other.like(self.prim()));
        match (op, a.constant(), b.constant()) {
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight, _, Some(0)) | (Multiply | Divide, _, Some(1)) => a,
            (Add | Or | Xor, Some(0), _) | (And | Multiply, _, Some(0)) => b,
            (And | Multiply, Some(0), _) => a,
            (And, ..) if a.is_true() => b,
            (And, ..) if b.is_true() => a,
            (Or, ..) if a.is_true() || b.is_true() => Self::bool(true),
            _ => Self::new(self.ty, ExprKind::Binary(op, a, b)),
        }
    }

    pub fn compare(&self, op: Compare, other: impl Operand) -> Self {
        Self::new(Prim::Bool, ExprKind::Compare(op, self.clone(), other.like(self.prim())))
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select(&self, then: &Self, otherwise: impl Operand) -> Self {
        let otherwise = otherwise.like(then.prim());
        match self.constant() {
            Some(0) => otherwise,
            Some(_) => then.clone(),
            None => Self::new(then.ty, ExprKind::Select(self.clone(), then.clone(), otherwise)),
        }
    }

    /// Converts. A number becomes a `Bool` by comparison with zero.
    pub fn to(&self, prim: Prim) -> Self {
        match self.constant() {
            _ if self.ty == prim.into() => self.clone(),
            Some(small @ 0..=1) => small.like(prim),
            _ if prim == Prim::Bool => self.not_equals(0),
            _ => Self::new(prim, ExprKind::Convert(self.clone())),
        }
    }

    pub fn reinterpret(&self, ty: impl Into<Ty>) -> Self {
        let ty = ty.into();
        if ty == self.ty { self.clone() } else { Self::new(ty, ExprKind::Reinterpret(self.clone())) }
    }

    /// The element of this pointer at an index.
    pub fn at(&self, index: impl Operand) -> Self {
        Self::new(self.prim(), ExprKind::Load(self.clone(), index.like(Prim::U32)))
    }

    /// The address of the element of this pointer at an index.
    pub fn offset(&self, index: impl Operand) -> Self {
        let index = index.like(Prim::U32);
        if index.constant() == Some(0) {
            self.clone()
        } else {
            Self::new(self.ty, ExprKind::Offset(self.clone(), index))
        }
    }

    pub fn word_at(&self, index: impl Operand) -> Self {
        Self::new(Prim::U64, ExprKind::LoadWord(self.offset(index)))
    }
}

macro_rules! named_operations {
    ($via:ident $kind:ident: $($method:ident => $op:ident),*) => {
        impl Expr {$(
            pub fn $method(&self, other: impl Operand) -> Self {
                self.$via($kind::$op, other)
            }
        )*}
    };
}

named_operations!(binary Binary: lesser => Min, greater => Max, multiply_high => MultiplyHigh);
named_operations!(compare Compare: equals => Equal, not_equals => NotEqual, below => Less, at_most => LessOrEqual,
    above => Greater, at_least => GreaterOrEqual);

macro_rules! operators {
    ($($name:ident $method:ident => $op:ident),*) => {$(
        operators!(@one Expr, $name, $method, $op);
        operators!(@one &Expr, $name, $method, $op);
    )*};
    (@one $receiver:ty, $name:ident, $method:ident, $op:ident) => {
        impl<T: Operand> ops::$name<T> for $receiver {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$op, other)
            }
        }
    };
}

operators!(Add add => Add, Sub sub => Subtract, Mul mul => Multiply, Div div => Divide, Rem rem => Remainder,
    BitAnd bitand => And, BitOr bitor => Or, BitXor bitxor => Xor, Shl shl => ShiftLeft, Shr shr => ShiftRight);

impl ops::Not for &Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        self.unary(Unary::Not)
    }
}

impl ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        !&self
    }
}
