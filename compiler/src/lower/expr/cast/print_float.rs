//! A float in the fewest digits that read back as it, by Giulietti's Schubfach method.
//!
//! The numbers that round to the float form an interval. Scaled by the right power of ten it is from 1 to 10 wide, so
//! it holds at least one integer, and at most one multiple of ten.

use super::powers::{Layout, Power};
use super::print::{Writer, count_digits};
use crate::kernel::{Build, Builder, Expr, Prim, Variable};

/// Gives the length of the text.
pub fn print_float(k: &mut Builder, [to, bits, powers]: [Expr; 3], layout: Layout) -> Expr {
    let (out, size) = (Writer::new(k, to), k.bind("size", &bits & (layout.sign() - 1)));
    let special = |k: &mut Builder, applies: Expr, text: &str| {
        k.when(applies, |k| {
            out.text(k, text);
            k.return_if(Expr::bool(true), out.len.get());
        });
    };
    special(k, size.above(layout.infinity()), "NaN");
    k.when(bits.not_equals(&size), |k| out.text(k, "-"));
    special(k, size.equals(layout.infinity()), "Infinity");
    special(k, size.equals(0), "0");

    let (digits, power) = shortest(k, &size, &powers, layout);
    let shift = |k: &mut Builder, done: Expr, moved: Expr, by: i128| {
        k.repeat(|k| {
            k.leave_if(done);
            k.set(&digits, moved);
            k.set(&power, power.get() + by);
        });
    };
    shift(k, (digits.get() % 10).not_equals(0), digits.get() / 10, 1);
    let places = count_digits(k, &digits) - 1;
    let exponent = k.bind("exponent", power.get() + places.to(Prim::I32));
    k.when(exponent.below(-4) | exponent.at_least(if layout.prim == Prim::F32 { 6 } else { 15 }), |k| {
        out.digits(k, &digits, 1, places);
        out.text(k, "e");
        let size = out.sign(k, &exponent, "+");
        out.digits(k, &size, 2, 0);
        k.return_if(Expr::bool(true), out.len.get());
    });
    shift(k, power.at_most(0), digits.get() * 10, -1);
    out.digits(k, &digits, 1, (Expr::zero(Prim::I32) - &power).to(Prim::U32));
    out.len.get()
}

/// For the bits of a finite float above zero: a `U64` and a power of ten.
pub fn shortest(k: &mut Builder, bits: &Expr, powers: &Expr, layout: Layout) -> (Variable, Variable) {
    let biased = k.bind("biased", (bits >> layout.fraction_bits).to(Prim::I32));
    let fraction = k.bind("fraction", bits & ((1 << layout.fraction_bits) - 1));
    let quarters = k.bind("quarters", (&fraction | (biased.above(0).to(Prim::U64) << layout.fraction_bits)) * 4);
    let twos = k.bind("twos", biased.greater(1) + (layout.least_exponent - 1));
    // Below a power of two the floats are twice as dense.
    let is_lopsided = k.bind("is_lopsided", fraction.equals(0) & biased.above(1));
    // The constants are log10(2) and log10(4/3) in 22 bits.
    let tens = k.bind("tens", (&twos * 1_262_611 - is_lopsided.to(Prim::I32) * 524_031) >> 22);
    let scale = Power::of(powers, &(Expr::zero(Prim::I32) - &tens));
    let (high, low) = (k.bind("high", scale.high), k.bind("low", scale.low));
    let shift = k.bind("shift", (twos + scale.exponent + 1).to(Prim::U64));
    // In quarters again, and odd unless it is exact, which keeps its order among the even numbers.
    let mut scaled = |name: &str, quarters: Expr| {
        let factor = k.bind("factor", quarters << &shift);
        let product = high.to(Prim::U128) * factor.to(Prim::U128) + low.multiply_high(&factor).to(Prim::U128);
        let product = k.bind("product", product);
        k.bind(name, (&product >> 64).to(Prim::U64) | product.to(Prim::U64).above(1).to(Prim::U64))
    };
    // The ends of the interval round to the even float.
    let least = scaled("least", &quarters - 2 + is_lopsided.to(Prim::U64)) + (&fraction & 1);
    let greatest = scaled("greatest", &quarters + 2) - (&fraction & 1);
    let own = scaled("own", quarters);

    let below = k.bind("below", &own / 4);
    let halfway = &below * 4 + 2;
    let is_nearer_above = own.above(&halfway) | (own.equals(halfway) & (&below & 1).equals(1));
    let digits = k.variable("digits", &below + is_nearer_above.to(Prim::U64));
    for step in [1, 10] {
        let down = k.bind("down", &below / step * step);
        let (down_fits, up_fits) = (least.at_most(&down * 4), ((&down + step) * 4).at_most(&greatest));
        k.when(below.at_least(step) & (&down_fits ^ up_fits), |k| {
            k.set(&digits, down_fits.select(&down, &down + step))
        });
    }
    (digits, k.variable("power", tens))
}
