//! Arithmetic. Exact operations run in the narrowest register that their ranges allow, and are checked only where
//! the range of the result exceeds its type's.

use super::evaluate;
use crate::kernel::{Binary, Build, Builder, Expr, ExprKind, Prim, Stmt, Unary};
use crate::lower::context::Context;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, register_for, wider};
use crate::node::{Arithmetic, Function, NodeId, Op, Range, Type};
use crate::program::FailureKind;

const ANY: Range = Range::signed(128);

/// An integer, in a signed register that holds its range.
#[derive(Clone)]
pub struct Bounded {
    pub value: Expr,
    pub range: Range,
}

/// Where a failure is to be reported, and on which rows. A `TryCast` reports none: its `valid` is a variable, which
/// a failed check clears.
#[derive(Clone)]
pub struct Guard {
    pub node: NodeId,
    pub kind: FailureKind,
    pub valid: Expr,
}

impl Bounded {
    /// Moves the value to the narrowest register for a range that is known to hold it.
    pub fn new(value: &Expr, range: Range) -> Self {
        Self { value: value.to(register_for(range)), range }
    }

    pub fn constant(value: impl Into<i128>) -> Self {
        let range = Range::point(value.into());
        Self { value: Expr::int(register_for(range), range.min), range }
    }

    /// `None` if the result may not fit 128 bits.
    fn apply(&self, op: Binary, other: &Self) -> Option<Self> {
        let range = match op {
            Binary::Add => self.range.checked_add(other.range),
            Binary::Subtract => self.range.checked_sub(other.range),
            _ => self.range.checked_mul(other.range),
        }?;
        let prim = register_for(range.hull(self.range).hull(other.range));
        Some(Self::new(&self.value.to(prim).binary(op, other.value.to(prim)), range))
    }

    /// The quotient, rounded down, and the remainder, for a positive divisor.
    pub fn divide_down(&self, k: &mut impl Build, divisor: i128) -> (Self, Self) {
        let prim = register_for(self.range.hull(Range::point(divisor)));
        let value = k.bind("dividend", self.value.to(prim));
        let (mut quotient, mut remainder) = (&value / divisor, &value % divisor);
        if self.range.min < 0 && divisor > 1 {
            let borrow = k.bind("borrow", remainder.below(0).to(prim));
            (quotient, remainder) = (quotient - &borrow, remainder + borrow * divisor);
        }
        let range = Range::new(self.range.min.div_euclid(divisor), self.range.max.div_euclid(divisor));
        (Self::new(&quotient, range), Self::new(&remainder, Range::new(0, divisor - 1)))
    }
}

/// An exact expression's value, and whether it is valid.
pub fn bounded(k: &mut Lowerer, node: NodeId) -> (Bounded, Expr) {
    let value = evaluate(k, node);
    (Bounded::new(value.scalar(), k.known.expression(node).domain().unwrap_or(ANY)), value.valid)
}

pub fn check(k: &mut Context, guard: &Guard, fails: Expr) {
    match (&k.known.dag[guard.node].op, &*guard.valid.kind) {
        (Op::Call(Function::TryCast | Function::ToDecimal { lenient: true }, _), &ExprKind::Var(valid)) => {
            k.push(Stmt::Assign(valid, &guard.valid & !fails));
        }
        _ => k.fail_if(&guard.valid & fails, guard.kind, guard.node),
    }
}

/// A sum, difference or product, which fails if it does not fit 128 bits.
pub fn exactly(k: &mut Context, guard: &Guard, a: &Bounded, op: Binary, b: &Bounded) -> Bounded {
    a.apply(op, b).unwrap_or_else(|| {
        let (a, b) = (k.bind("left", a.value.to(Prim::I128)), k.bind("right", b.value.to(Prim::I128)));
        let wrapped = k.bind("wrapped", a.to(Prim::U128).binary(op, b.to(Prim::U128)).to(Prim::I128));
        let overflows = match op {
            Binary::Add => ((&a ^ &wrapped) & (&b ^ &wrapped)).below(0),
            Binary::Subtract => ((&a ^ &b) & (&a ^ &wrapped)).below(0),
            _ => k.call("product_overflows", [("a", &a), ("b", &b)], product_overflows),
        };
        check(k, guard, overflows);
        Bounded { value: wrapped, range: ANY }
    })
}

/// The number as a value of a type, which fails if it does not fit.
pub fn fit(k: &mut Context, guard: &Guard, number: Bounded, ty: Type) -> Val {
    let allowed = ty.range().unwrap_or(ANY);
    if allowed.covers(number.range) {
        return Val::number(number.value, guard.valid.clone());
    }
    let value = k.bind("unchecked", number.value);
    let too_low = if number.range.min < allowed.min { value.below(allowed.min) } else { Expr::bool(false) };
    let too_high = if number.range.max > allowed.max { value.above(allowed.max) } else { Expr::bool(false) };
    check(k, guard, too_low | too_high);
    Val::number(value, guard.valid.clone())
}

pub fn arithmetic(k: &mut Lowerer, node: NodeId, op: Arithmetic, ty: Type) -> Val {
    let children = &k.known.dag[node].children;
    let op = binary(op);
    let (a, b) = (evaluate(k, children[0]), evaluate(k, children[1]));
    let guard = Guard { node, kind: FailureKind::Overflow(ty), valid: k.bind("both_valid", &a.valid & &b.valid) };
    if ty.is_float() {
        return float_arithmetic(k, &guard, a.scalar(), op, b.scalar());
    }
    let operand =
        |value: &Val, at: usize| Bounded::new(value.scalar(), k.known.expression(children[at]).domain().unwrap_or(ANY));
    let (a, b) = (operand(&a, 0), operand(&b, 1));
    let result = match op {
        Binary::Divide | Binary::Remainder => divide(k, &guard, &a, op, &b),
        _ => exactly(k, &guard, &a, op, &b),
    };
    fit(k, &guard, result, ty)
}

fn float_arithmetic(k: &mut Context, guard: &Guard, a: &Expr, op: Binary, b: &Expr) -> Val {
    let result = k.bind("result", a.binary(op, b));
    let mut overflows = is_infinite(&result) & !is_infinite(a) & !is_infinite(b);
    if op == Binary::Divide {
        check(k, &Guard { kind: FailureKind::DivisionByZero, ..guard.clone() }, b.equals(0));
        overflows = overflows & b.not_equals(0);
    }
    check(k, guard, overflows);
    Val::number(result, guard.valid.clone())
}

/// The hardware traps on a zero divisor, and on the least value divided by -1, so neither reaches it. Not even
/// ranges are trusted for that, since NULLs and failed rows hold anything.
fn divide(k: &mut Context, guard: &Guard, a: &Bounded, op: Binary, b: &Bounded) -> Bounded {
    let prim = wider(a.value.prim(), b.value.prim());
    let divisor = k.bind("divisor", b.value.to(prim));
    if b.range.contains(0) {
        check(k, &Guard { kind: FailureKind::DivisionByZero, ..guard.clone() }, divisor.equals(0));
    }
    let safe = (divisor.equals(0) | divisor.equals(-1)).select(&Expr::int(prim, 1), &divisor);
    let result = k.bind("divided", a.value.to(prim).binary(op, safe));
    if op == Binary::Remainder || b.range.min >= 0 {
        return Bounded::new(&result, a.range.hull(Range::point(0)));
    }
    let largest = a.range.min.saturating_abs().max(a.range.max.saturating_abs());
    let result = Bounded::new(&result, Range::new(a.range.min.min(-largest), largest));
    let sign = Bounded::new(&divisor.equals(-1).select(&Expr::int(Prim::I32, -1), 1), Range::new(-1, 1));
    exactly(k, guard, &result, Binary::Multiply, &sign)
}

pub fn binary(operation: Arithmetic) -> Binary {
    [Binary::Add, Binary::Subtract, Binary::Multiply, Binary::Divide, Binary::Remainder][operation as usize]
}

/// The absolute value of an `I128`, as a `U128`.
pub fn magnitude(k: &mut Builder, number: &Expr) -> Expr {
    let bits = number.to(Prim::U128);
    k.bind("magnitude", number.below(0).select(&(Expr::zero(Prim::U128) - &bits), &bits))
}

pub fn is_infinite(float: &Expr) -> Expr {
    float.unary(Unary::Abs).equals(Expr::float(float.prim(), f64::INFINITY))
}

/// Whether the product's magnitude reaches 2^127, which is past every type's range.
fn product_overflows(k: &mut Builder, [a, b]: [Expr; 2]) -> Expr {
    let (a, b) = (magnitude(k, &a), magnitude(k, &b));
    let (small, large) = (k.bind("small", a.lesser(&b)), k.bind("large", a.greater(&b)));
    k.return_if((&small >> 64).not_equals(0), Expr::bool(true));
    let low = &small * large.to(Prim::U64).to(Prim::U128);
    ((small * (large >> 64) + (low >> 64)) >> 63).not_equals(0)
}
