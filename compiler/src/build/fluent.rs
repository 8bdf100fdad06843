//! Formulas written as Rust expressions, such as `(month + 2) / 3`, for operands whose types are already settled.
//!
//! Nothing here coerces, and exact values are calculated as their underlying integers. The operators are of two kinds:
//!
//! - In a [`Builder::formula`] they are SQL's, which give an `Int64` or a double, and fail if the result does not fit.
//! - Under [`fluently`] an exact result is [`WIDE`] until it is given a type. Floats follow IEEE 754, and never fail.

pub mod text;
pub mod time;

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Rem, Sub};

use itertools::Itertools;

use super::arithmetic::{operate, with_constant};
use super::{Builder, Typed};
use crate::node::{Arithmetic, ColumnId, Comparison, Function, Math, NodeId, Op, Scalar, Type, Value};

/// Holds any sum or product of two 64-bit integers. Kernels still use the narrowest register that the ranges allow.
pub const WIDE: Type = Type::Decimal { precision: 38, scale: 0 };

/// A [`Builder`] that the parts of a formula share.
pub struct Fluent {
    builder: RefCell<Builder>,
    /// Whether its operators are those that fail on overflow.
    is_checked: bool,
}

/// An expression of a plan.
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    pub cx: &'a Fluent,
    pub node: NodeId,
}

/// Lends the builder to some formulas whose operators are not checked.
pub fn fluently<T>(cx: &mut Builder, work: impl FnOnce(&Fluent) -> T) -> T {
    Fluent::lend(cx, false, work)
}

impl Builder {
    /// The value of a formula in checked operators.
    pub fn formula<const N: usize>(&mut self, operands: [NodeId; N], write: impl FnOnce([Expr; N]) -> Expr) -> Typed {
        Fluent::lend(self, true, |cx| write(operands.map(|node| cx.expr(node))).typed())
    }

    /// The same, over any number of values.
    pub fn formula_of(&mut self, values: &[Typed], write: Formula) -> Typed {
        Fluent::lend(self, true, |cx| write(&values.iter().map(|value| cx.expr(value.node)).collect_vec()).typed())
    }
}

pub type Formula = for<'a> fn(&[Expr<'a>]) -> Expr<'a>;

impl Fluent {
    fn lend<T>(cx: &mut Builder, is_checked: bool, work: impl FnOnce(&Self) -> T) -> T {
        let shared = Self { builder: std::mem::take(cx).into(), is_checked };
        let outcome = work(&shared);
        *cx = shared.builder.into_inner();
        outcome
    }

    /// The type that its operators give for exact operands.
    fn exact_type(&self) -> Type {
        if self.is_checked { Type::Int64 } else { WIDE }
    }

    /// The work must not make or inspect an [`Expr`], since that needs the builder too.
    pub fn with<T>(&self, work: impl FnOnce(&mut Builder) -> T) -> T {
        work(&mut self.builder.borrow_mut())
    }

    pub fn expr(&self, node: NodeId) -> Expr<'_> {
        Expr { cx: self, node }
    }

    /// The node that some work [`Self::with`] the builder gives.
    pub fn build(&self, work: impl FnOnce(&mut Builder) -> NodeId) -> Expr<'_> {
        self.expr(self.with(work))
    }

    pub fn add<'a>(&'a self, op: Op, operands: impl IntoIterator<Item = Expr<'a>>) -> Expr<'a> {
        let operands = operands.into_iter().map(|operand| operand.node).collect_vec();
        self.build(|cx| {
            if matches!(op, Op::And | Op::Or) { cx.dag.add_flat(op, &operands) } else { cx.add_fallible(op, operands) }
        })
    }

    pub fn column(&self, column: ColumnId) -> Expr<'_> {
        self.build(|cx| cx.dag.column(column))
    }

    pub fn literal(&self, value: impl Into<Scalar>) -> Expr<'_> {
        self.build(|cx| cx.dag.literal(value))
    }

    pub fn null(&self, ty: Type) -> Expr<'_> {
        self.literal(Scalar::null(ty))
    }

    /// A float, rounded to its type.
    pub fn float(&self, value: f64, ty: Type) -> Expr<'_> {
        self.literal(Scalar {
            ty,
            value: Value::float(if ty == Type::Float32 { f64::from(value as f32) } else { value }),
        })
    }

    /// A float, or the exact value that has this underlying integer.
    pub fn number(&self, value: i128, ty: Type) -> Expr<'_> {
        if ty.is_float() { self.float(value as f64, ty) } else { self.literal(Scalar::exact(ty, value)) }
    }

    pub fn all<'a>(&'a self, conditions: impl IntoIterator<Item = Expr<'a>>) -> Expr<'a> {
        self.add(Op::And, conditions)
    }

    pub fn any<'a>(&'a self, conditions: impl IntoIterator<Item = Expr<'a>>) -> Expr<'a> {
        self.add(Op::Or, conditions)
    }
}

/// The value of the first arm whose condition is true.
pub fn case<'a>(arms: impl IntoIterator<Item = (Expr<'a>, Expr<'a>)>, otherwise: Expr<'a>) -> Expr<'a> {
    let arms = arms.into_iter().flat_map(<[_; 2]>::from).collect_vec();
    if arms.is_empty() { otherwise } else { otherwise.cx.add(Op::Case, arms.into_iter().chain([otherwise])) }
}

/// An expression, or a constant that takes its type from the expression beside it.
pub trait Operand<'a>: Copy {
    fn beside(self, other: Expr<'a>) -> Expr<'a>;

    /// The result of an operator that has this on its right.
    fn after(self, left: Expr<'a>, operation: Arithmetic) -> Expr<'a> {
        left.calculate(operation, self.beside(left))
    }
}

impl<'a> Operand<'a> for Expr<'a> {
    fn beside(self, _: Expr<'a>) -> Expr<'a> {
        self
    }
}

/// Beside an exact value it is an underlying integer, which need not fit that value's type.
impl<'a> Operand<'a> for i128 {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        let exact = if i64::try_from(self).is_ok() { Type::Int64 } else { WIDE };
        other.cx.number(self, if other.is_float() { other.ty() } else { exact })
    }

    fn after(self, left: Expr<'a>, operation: Arithmetic) -> Expr<'a> {
        match left.cx.is_checked && !left.is_float() {
            true => left.with_constant(Type::Int64, operation, self),
            false => left.calculate(operation, self.beside(left)),
        }
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.cx.float(self, if other.is_float() { other.ty() } else { Type::Float64 })
    }
}

impl<'a> Operand<'a> for &str {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.cx.literal(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operation:ident),*) => {$(
        impl<'a, T: Operand<'a>> $trait<T> for Expr<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                other.after(self, Arithmetic::$operation)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);

macro_rules! comparisons {
    ($($method:ident $comparison:ident),*) => {
        impl<'a> Expr<'a> {$(
            pub fn $method(self, other: impl Operand<'a>) -> Self {
                self.compare(Comparison::$comparison, other.beside(self))
            }
        )*}
    };
}

comparisons!(eq Equal, ne NotEqual, lt Less, le LessOrEqual, gt Greater, ge GreaterOrEqual, same Same);

impl BitAnd for Expr<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.cx.all([self, other])
    }
}

impl BitOr for Expr<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.cx.any([self, other])
    }
}

impl Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.cx.add(Op::Not, [self])
    }
}

/// In the value's own type.
impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.call(Function::Negate, self.ty(), [])
    }
}

impl<'a> Expr<'a> {
    pub fn typed(self) -> Typed {
        self.cx.with(|cx| cx.typed(self.node))
    }

    pub fn ty(self) -> Type {
        self.cx.with(|cx| cx.dag.type_of(self.node)).unwrap_or(Type::Bool)
    }

    pub fn is_float(self) -> bool {
        self.ty().is_float()
    }

    /// Its id, if it only reads a column.
    pub fn as_column(self) -> Option<ColumnId> {
        self.cx.with(|cx| cx.dag[self.node].op.column())
    }

    /// A primitive operation, of which this is the first operand.
    pub fn call(self, function: Function, ty: Type, others: impl IntoIterator<Item = Self>) -> Self {
        self.cx.add(Op::Call(function, ty), [self].into_iter().chain(others))
    }

    pub fn compare(self, comparison: Comparison, other: Self) -> Self {
        self.cx.add(Op::Compare(comparison), [self, other])
    }

    pub fn calculate(self, operation: Arithmetic, other: Self) -> Self {
        let ty = if self.is_float() { self.ty() } else { self.cx.exact_type() };
        if ty.is_float() && !self.cx.is_checked {
            return self.call(Function::Ieee(operation), ty, [other]);
        }
        self.cx.build(|cx| operate(cx, operation, ty, self.node, other.node))
    }

    /// An operation whose result has this exact type. It is left out if it changes neither the value nor the type.
    pub fn with_constant(self, ty: Type, operation: Arithmetic, constant: i128) -> Self {
        self.cx.build(|cx| with_constant(cx, ty, self.node, operation, constant))
    }

    /// The greater of the two. NULL stays NULL.
    pub fn at_least(self, least: impl Operand<'a>) -> Self {
        self.lt(least).choose(least.beside(self), self)
    }

    /// The quotient, or NULL unless the divisor is positive.
    pub fn share_of(self, divisor: Self) -> Self {
        (self / divisor).only_if(divisor.gt(0))
    }

    /// The quotient, rounded down, and the remainder, as `Int64`, for a positive divisor.
    pub fn divide_down(self, divisor: i128) -> (Self, Self) {
        let quotient = self.with_constant(Type::Int64, Arithmetic::Divide, divisor);
        let remainder = self.with_constant(Type::Int64, Arithmetic::Remainder, divisor);
        let borrow = remainder.lt(0).cast(Type::Int8);
        let lent = borrow.with_constant(Type::Int64, Arithmetic::Multiply, divisor);
        ((quotient - borrow).int64(), (remainder + lent).int64())
    }

    pub fn abs(self) -> Self {
        self.call(Function::Abs, self.ty(), [])
    }

    /// A function of C's library. It is worked out in doubles, and has the type of this operand.
    pub fn math(self, function: Math, others: impl IntoIterator<Item = Self>) -> Self {
        let function = if self.cx.is_checked { Function::Math(function) } else { Function::IeeeMath(function) };
        self.double().call(function, Type::Float64, others.into_iter().map(Self::double)).cast(self.ty())
    }

    pub fn sqrt(self) -> Self {
        self.math(Math::Sqrt, [])
    }

    /// As [`Op::Cast`], but a double that is too large for a `Float32` becomes infinite.
    pub fn cast(self, ty: Type) -> Self {
        match (self.ty(), ty) {
            (Type::Float64, Type::Float32) => self.call(Function::IeeeNarrow, ty, []),
            _ => self.cx.build(|cx| cx.dag.cast(self.node, ty)),
        }
    }

    pub fn try_cast(self, ty: Type) -> Self {
        self.call(Function::TryCast, ty, [])
    }

    pub fn double(self) -> Self {
        self.cast(Type::Float64)
    }

    /// The same underlying integer in another exact type. It fails unless that fits.
    pub fn retype(self, ty: Type) -> Self {
        self.cx.build(|cx| match (&cx.dag[self.node].op, &cx.dag[self.node].children[..]) {
            _ if cx.dag.type_of(self.node) == Some(ty) => self.node,
            (&Op::Arithmetic(operation, own), &[a, b]) if own == self.cx.exact_type() => {
                operate(cx, operation, ty, a, b)
            }
            _ => {
                let zero = cx.dag.literal(0);
                operate(cx, Arithmetic::Add, ty, self.node, zero)
            }
        })
    }

    pub fn int64(self) -> Self {
        self.retype(Type::Int64)
    }

    /// Keeps the low bits. Nothing wraps to [`WIDE`], which fails unless the value fits.
    pub fn wrap(self, ty: Type) -> Self {
        if ty == self.ty() || ty == WIDE { self.retype(ty) } else { self.call(Function::Wrap, ty, []) }
    }

    /// 1 for true and 0 for false, as an `Int64`.
    pub fn indicator(self) -> Self {
        self.cast(Type::Int64)
    }

    pub fn between(self, least: i128, greatest: i128) -> Self {
        self.ge(least) & self.le(greatest)
    }

    pub fn is_null(self) -> Self {
        self.cx.add(Op::IsNull, [self])
    }

    pub fn is_valid(self) -> Self {
        !self.is_null()
    }

    /// Never NULL.
    pub fn is_true(self) -> Self {
        self.or_else(self.cx.literal(false))
    }

    pub fn is_nan(self) -> Self {
        self.eq(f64::NAN)
    }

    pub fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    /// One value if this is true, and otherwise the other.
    pub fn choose(self, then: impl Operand<'a>, otherwise: impl Operand<'a>) -> Self {
        case([(self, then.beside(self))], otherwise.beside(self))
    }

    /// The other value where this one is NULL.
    pub fn or_else(self, other: impl Operand<'a>) -> Self {
        self.cx.add(Op::Coalesce, [self, other.beside(self)])
    }

    /// NULL unless the condition is true.
    pub fn only_if(self, condition: Self) -> Self {
        self.cx.build(|cx| cx.only_if(condition.node, self.node))
    }

    /// True, unless this condition is NULL. The query fails with the complaint where it is false.
    pub fn required(self, complaint: &str) -> Self {
        self.cx.literal(complaint).call(Function::Require, Type::Bool, [self])
    }

    /// The same value. The query fails with the complaint where the condition is false.
    pub fn provided(self, condition: Self, complaint: &str) -> Self {
        let (cx, ty) = (self.cx, self.ty());
        // This is never the result. A NULL in its place would make the value nullable.
        let unused = if ty.is_string() { cx.literal(Scalar { ty, value: Value::bytes("") }) } else { cx.number(0, ty) };
        condition.or_else(cx.literal(true)).required(complaint).choose(self, unused)
    }
}
