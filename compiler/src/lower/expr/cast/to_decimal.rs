//! A float as a decimal, by way of its reliable digits, so that 1.005 rounds up although its double lies below it.

use super::power_of_ten;
use super::powers::{Power, powers_of_ten};
use crate::kernel::{Build, Builder, Expr, Prim, Unary};
use crate::lower::context::Context;
use crate::lower::expr::arithmetic::{Bounded, Guard, check};
use crate::lower::value::register_for;
use crate::node::{Range, Type, reliable_digits};

/// The decimal's underlying integer, which may be a little too large for its type.
pub fn round_digits(k: &mut Context, guard: &Guard, float: &Expr, from: Type, to: Type) -> Bounded {
    let (range, digits) = (to.range().unwrap_or(Range::point(0)), reliable_digits(from));
    let (prim, double) = (register_for(range), |value: f64| Expr::float(Prim::F64, value));
    let size = k.bind("size", float.to(Prim::F64).unary(Unary::Abs));
    let scaled = k.bind("scaled", &size * power_of_ten(to));
    let is_near = k.bind("is_near", scaled.below(double((range.max as f64 + 1.0) * 1.001)));
    check(k, guard, !&is_near);
    let scaled = k.bind("scaled", is_near.select(&scaled, 0));
    let nearest = k.bind("nearest", scaled.unary(Unary::RoundTiesEven));
    let whole = k.variable("whole", nearest.to(prim));
    // Dropping the other digits moves the number by less than this, which matters only close to a tie.
    let doubt = &scaled * double(10_f64.powi(1 - digits.cast_signed()));
    let powers = powers_of_ten(k);
    k.when(((&scaled - nearest).unary(Unary::Abs) + doubt).at_least(double(0.5)), |k| {
        let arguments = [("size", &size), ("scale", &Expr::int(Prim::I32, to.scale())), ("powers", &powers)];
        let exact = k.call(&format!("round_{digits}_digits"), arguments, |k, it| round(k, it, digits));
        k.set(&whole, exact.to(prim));
    });
    Bounded::new(&float.below(0).select(&(Expr::zero(prim) - &whole), &whole), Range::signed(prim.bits()))
}

/// An `I128`, for a positive double that is from about a half to 10^38 when it is scaled.
fn round(k: &mut Builder, [size, scale, powers]: [Expr; 3], digits: u32) -> Expr {
    let bits = k.bind("bits", size.reinterpret(Prim::U64));
    let (twos, leading) =
        (k.bind("twos", (&bits >> 52).to(Prim::I32) - 1023), k.bind("leading", (bits << 11) | (1 << 63)));
    // The power of ten that brings the digits before the point is this or one less. The factor is log10(2) in 22 bits.
    let tens = k.variable("tens", Expr::int(Prim::I32, digits - 1) - ((&twos * 1_262_611) >> 22));
    let (kept, one) = (k.variable("kept", Expr::zero(Prim::U64)), Expr::int(Prim::U128, 1));
    k.repeat(|k| {
        let power = Power::of(&powers, &tens);
        let product =
            power.high.to(Prim::U128) * leading.to(Prim::U128) + power.low.multiply_high(&leading).to(Prim::U128);
        let product = k.bind("product", product);
        let point = k.bind("point", (Expr::int(Prim::I32, 126) - &twos - power.exponent).to(Prim::U128));
        k.set(&kept, (&product >> &point).to(Prim::U64));
        k.when(kept.below(10_i128.pow(digits)), |k| {
            let half = k.bind("half", &one << (point - 1));
            let fraction = k.bind("fraction", product & (&half * 2 - 1));
            // A negative power was rounded up, which can add one to the product. No other fraction comes so close.
            let is_exact_tie = fraction.equals(&half) & (power.low * &leading).equals(0);
            let is_tie = tens.below(0).select(&(&fraction - &half).at_most(1), is_exact_tie);
            let rounds_up = is_tie.select(&(kept.get() & 1).equals(1), fraction.at_least(half));
            k.set(&kept, kept.get() + rounds_up.to(Prim::U64));
            k.leave();
        });
        k.set(&tens, tens.get() - 1);
    });
    let zeros = k.bind("zeros", scale - &tens);
    let power = Power::of(&powers, &zeros.greater(Expr::zero(Prim::I32) - &zeros));
    let fraction = (power.high.to(Prim::U128) << 64) | power.low.to(Prim::U128);
    let unit = k.bind("unit", fraction >> (Expr::int(Prim::I32, 127) - power.exponent).to(Prim::U128));
    k.return_if(zeros.at_least(0), (kept.to(Prim::U128) * &unit).to(Prim::I128));
    ((kept.get() + unit.to(Prim::U64) / 2) / unit.to(Prim::U64)).to(Prim::I128)
}
