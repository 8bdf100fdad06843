//! The double nearest to a quotient of exact numbers.
//!
//! Where doubles hold the dividend and the divisor exactly, their division rounds once, as it must. Otherwise it gives
//! an estimate, which the remainder corrects.

use super::Primitive;
use crate::analysis::{Operands, Proof};
use crate::eval::{Failure, Outcome, Values, nearest_quotient};
use crate::kernel::{Build, Builder, Expr, Prim, Unary};
use crate::lower::context::Context;
use crate::lower::expr::Site;
use crate::lower::expr::arithmetic::{Bounded, Guard, bounded, check, magnitude};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::{Function, Op, Value};
use crate::program::FailureKind;

/// Doubles hold every integer below this.
const EXACT_BELOW: u128 = 1 << f64::MANTISSA_DIGITS;
/// The estimate gets so many more bits than a double has, of which the last will say whether there is a remainder.
const EXTRA_BITS: i128 = 3;
/// Five roundings put the estimate off by about 40 of its units at most, which is less than two to this power.
const ERROR_BITS: i128 = 6;

/// `[a, b]`, both exact: the double nearest to `a / b * 10^setting`, of their underlying integers, with ties to even.
/// Fails if `b` is zero.
pub const QUOTIENT: Primitive<i8> = Primitive {
    prove: prove_quotient,
    allows: |tens| (-38..=38).contains(&tens),
    label: Some(|tens| match tens {
        0 => "quotient".into(),
        ..0 => format!("quotient_over_1e{}", tens.unsigned_abs()),
        1.. => format!("quotient_times_1e{tens}"),
    }),
    ..Primitive::new("quotient", &["ee f"], eval_quotient, quotient)
};

fn prove_quotient(it: &Operands<i8>) -> Proof {
    let (a, b) = (it.range(0), it.range(1));
    if b.contains(0) {
        return Proof::MAY_FAIL;
    }
    let ends = [a.min, a.max].into_iter().flat_map(|a| [b.min, b.max].map(|b| nearest_quotient(a, b, it.setting)));
    Proof::within(Some(ends.fold((f64::MAX, f64::MIN), |(min, max), end| (min.min(end), max.max(end)))))
}

fn eval_quotient(it: &Values<i8>) -> Outcome {
    match it.exact(1)? {
        0 => Err(Failure::DivisionByZero),
        divisor => Ok(Value::float(nearest_quotient(it.exact(0)?, divisor, it.setting))),
    }
}

fn quotient(k: &mut Lowerer, it: &Site<i8>) -> Val {
    let ((a, a_valid), (b, b_valid)) = (bounded(k, it.operands[0]), bounded(k, it.operands[1]));
    let valid = k.bind("both_valid", a_valid & b_valid);
    if b.range.contains(0) {
        check(k, &Guard { node: it.node, kind: FailureKind::DivisionByZero, valid: valid.clone() }, b.value.equals(0));
    }
    let quotient = divide_once(k, &a, &b, it.setting);
    // Adding zero takes the sign from a zero, which no exact number has.
    Val::number(if b.range.min < 0 { quotient + 0 } else { quotient }, valid)
}

/// `[decimal]` as the nearest double, with ties to even.
pub const NEAREST_DOUBLE: Primitive = Primitive {
    prove: |it| it.converted_by(&Op::Call(Function::NearestDouble, it.ty)),
    ..Primitive::new("nearest_double", &["e f"], eval_nearest, nearest_double)
};

fn eval_nearest(it: &Values) -> Outcome {
    Ok(Value::float(nearest_quotient(it.exact(0)?, 1, -it.first.scale().cast_signed())))
}

fn nearest_double(k: &mut Lowerer, it: &Site) -> Val {
    let ((number, valid), scale) = (bounded(k, it.operands[0]), k.known.expression(it.operands[0]).ty.scale());
    Val::number(divide_once(k, &number, &Bounded::constant(1), -scale.cast_signed()), valid)
}

/// `a / b * 10^tens`
fn divide_once(k: &mut Context, a: &Bounded, b: &Bounded, tens: i8) -> Expr {
    let (up, down) = (tens.max(0) as u32, (-tens).max(0) as u32);
    let mut is_rounded = Expr::bool(false);
    let [dividend, divisor] = [("dividend", a, up), ("divisor", b, down)].map(|(name, number, tens)| {
        let mut double = number.value.to(Prim::F64);
        if tens > 0 {
            double = double * 10_i128.pow(tens);
        }
        let double = k.bind(name, double);
        // Only the fives in a power of ten take up a double's bits.
        let largest = number.range.min.unsigned_abs().max(number.range.max.unsigned_abs());
        if largest.saturating_mul(5_u128.pow(tens)) >= EXACT_BELOW {
            is_rounded = &is_rounded | double.unary(Unary::Abs).at_least((EXACT_BELOW << tens).cast_signed());
        }
        double
    });
    if is_rounded.is_false() {
        return dividend / divisor;
    }
    let quotient = k.variable("quotient", dividend / divisor);
    k.when(is_rounded, |k| {
        let (a, b) = (a.value.to(Prim::I128), b.value.to(Prim::I128));
        let [up, down] = [up, down].map(|tens| Expr::int(Prim::U128, 5_i128.pow(tens)));
        let twos = Expr::int(Prim::I32, tens);
        let arguments =
            [("a", &a), ("a_factor", &up), ("b", &b), ("b_factor", &down), ("twos", &twos), ("estimate", &*quotient)];
        let corrected = k.call("correct_quotient", arguments, correct);
        k.set(&quotient, corrected);
    });
    quotient.get()
}

/// The double nearest to `(a * a_factor) / (b * b_factor) * 2^twos`, given one that is near.
fn correct(k: &mut Builder, [a, a_factor, b, b_factor, twos, estimate]: [Expr; 6]) -> Expr {
    k.return_if(a.equals(0) | b.equals(0), estimate.clone());
    let bits = k.bind("bits", estimate.unary(Unary::Abs).reinterpret(Prim::U64));
    // The result is a little over `whole * 2^unit`.
    let unit = k.bind("unit", (&bits >> 52).to(Prim::I32) - (1075 + EXTRA_BITS));
    let whole = k.variable("whole", (((bits & ((1 << 52) - 1)) | (1 << 52)) << EXTRA_BITS) - (1 << ERROR_BITS));
    let [dividend, divisor] =
        [(a, a_factor, &twos - &unit), (b, b_factor, &unit - &twos)].map(|(number, factor, shift)| {
            let number = magnitude(k, &number);
            Wide::product(k, &number, &factor).times(k, &Wide::power_of_two(&shift.greater(0)))
        });
    // The two terms may wrap, but their difference is small.
    let multiple = |k: &mut Builder, factor: Expr| divisor.times(k, &Wide::of(factor.to(Prim::U128)));
    let taken = multiple(k, whole.get());
    let rest = dividend.minus(k, &taken);
    let (high, low) = (k.variable("rest_high", rest.high), k.variable("rest_low", rest.low));
    let step = k.variable("step", Expr::int(Prim::U64, 1 << ERROR_BITS));
    k.repeat(|k| {
        k.leave_if(step.equals(0));
        let taken = multiple(k, step.get());
        let less = Wide { high: high.get(), low: low.get() }.minus(k, &taken);
        k.when(less.high.to(Prim::I128).at_least(0), |k| {
            k.set(&high, less.high);
            k.set(&low, less.low);
            k.set(&whole, whole.get() + &step);
        });
        k.set(&step, step.get() >> 1);
    });
    let rounded = (whole.get() | (high.get() | &low).not_equals(0).to(Prim::U64)).to(Prim::F64);
    let size = k.bind("size", rounded * ((unit + 1023).to(Prim::U64) << 52).reinterpret(Prim::F64));
    estimate.below(0).select(&size.unary(Unary::Negate), &size)
}

/// An unsigned integer of 256 bits, as two `U128`. Its arithmetic wraps.
struct Wide {
    high: Expr,
    low: Expr,
}

impl Wide {
    fn of(low: Expr) -> Self {
        Self { high: Expr::zero(Prim::U128), low }
    }

    fn power_of_two(exponent: &Expr) -> Self {
        let bit = Expr::int(Prim::U128, 1) << (exponent & 127).to(Prim::U128);
        let [low, high] = [0, 1].map(|half| (exponent >> 7).equals(half).select(&bit, 0));
        Self { high, low }
    }

    /// The full product of two `U128`.
    fn product(k: &mut Builder, a: &Expr, b: &Expr) -> Self {
        let halves = |number: &Expr| [number.to(Prim::U64).to(Prim::U128), number >> 64];
        let ([a_low, a_high], [b_low, b_high]) = (halves(a), halves(b));
        let first = k.bind("partial", &a_high * &b_low + ((&a_low * b_low) >> 64));
        let [first_low, first_high] = halves(&first);
        let second = a_low * &b_high + first_low;
        Self { high: k.bind("high", a_high * b_high + first_high + (second >> 64)), low: k.bind("low", a * b) }
    }

    fn times(&self, k: &mut Builder, other: &Self) -> Self {
        let Self { high, low } = Self::product(k, &self.low, &other.low);
        Self { high: k.bind("high", high + &self.high * &other.low + &self.low * &other.high), low }
    }

    fn minus(&self, k: &mut Builder, other: &Self) -> Self {
        let borrow = self.low.below(&other.low).to(Prim::U128);
        Self { high: k.bind("high", &self.high - &other.high - borrow), low: k.bind("low", &self.low - &other.low) }
    }
}
