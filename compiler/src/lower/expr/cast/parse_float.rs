//! Text as the nearest float, with ties to even.
//!
//! A product of 64 bits nearly always tells. Where it comes too close to halfway between two floats, that point is
//! written out in decimal, and compared with the text digit by digit.

use super::cursor::{Cursor, Numeral};
use super::powers::{LEAST_POWER, Layout, Power, powers_of_ten};
use crate::kernel::{Build, Builder, Expr, Prim, Space};
use crate::lower::context::{Context, View};
use crate::lower::expr::arithmetic::{Guard, check};
use crate::lower::value::Val;
use crate::node::Type;

/// Bits of NaNs that no text gives.
const MISSPELLED: i128 = u64::MAX as i128;
const OUT_OF_RANGE: i128 = MISSPELLED - 1;
/// The digits that fit a `U64`.
const LEADING_DIGITS: i128 = 19;
/// The product falls short by less than this. The digits left out are worth less than 1 in 2^59, so 16 of its units,
/// and the power's bits and the product's own that are left out are worth 1 each.
const SHORTFALL: i128 = 18;
/// No point halfway between two doubles has more digits than 768.
const HALFWAY_DIGITS: u32 = 776;
/// Ten times this power of five fits a `U32`.
const FACTORS_PER_PASS: i128 = 12;

pub fn parse_float(k: &mut Context, range: &Guard, form: &Guard, text: &View, to: Type) -> Val {
    let (layout, powers) = (Layout::of(to), powers_of_ten(k));
    let arguments = [("text", &text.bytes), ("len", &text.len), ("powers", &powers)];
    let bits = k.call(&format!("parse_{to}"), arguments, |k, arguments| parse(k, arguments, layout));
    check(k, form, bits.equals(MISSPELLED));
    check(k, range, bits.equals(OUT_OF_RANGE));
    Val::number(bits.to(layout.prim.unsigned()).reinterpret(layout.prim), range.valid.clone())
}

fn word(value: i128) -> Expr {
    Expr::int(Prim::U64, value)
}

/// Parses the text, and gives the float's bits.
fn parse(k: &mut Builder, [text, len, powers]: [Expr; 3], layout: Layout) -> Expr {
    let text = Cursor::new(k, text, len, word(MISSPELLED));
    let sign = text.sign(k).select(&word(layout.sign()), 0);
    let (infinity, nan) = (&sign | layout.infinity(), word(layout.infinity() | 1 << (layout.fraction_bits - 1)));
    k.when(!text.sees_digit(), |k| {
        for (name, bits) in [("infinity", &infinity), ("inf", &infinity), ("nan", &nan)] {
            let is_named = text.accept(k, name);
            k.return_if(is_named, text.is_done().select(bits, MISSPELLED));
        }
    });
    let numeral = text.numeral(k, false);
    k.return_if(numeral.digits.is_done(), sign.clone());
    let tens = k.bind("tens", &numeral.magnitude - LEADING_DIGITS);
    k.return_if(tens.below(LEAST_POWER) | numeral.magnitude.above(309), word(OUT_OF_RANGE));

    let first = k.bind("first", numeral.digits.at.get());
    let leading = numeral.take(k, Expr::int(Prim::I32, LEADING_DIGITS), Prim::U64);
    let spare = (60..64).fold(word(0), |spare, bits| spare + leading.below(1 << bits).to(Prim::U64));
    let (spare, power) = (k.bind("spare", spare), Power::of(&powers, &tens.to(Prim::I32)));
    let product = k.bind("product", (leading << &spare).multiply_high(power.high));
    // The value is about product * 2^twos, and the product has 63 or 64 bits.
    let twos = k.bind("twos", power.exponent + 1 - spare.to(Prim::I32));
    let surplus = (&product >> 63).to(Prim::I32) + (62 - layout.fraction_bits);
    let unit = k.bind("unit", (&twos + surplus).greater(layout.least_exponent));
    let dropped = k.bind("dropped", (&unit - twos).lesser(100).to(Prim::U128));
    let product = product.to(Prim::U128);
    let kept = k.bind("kept", &product >> &dropped);
    let halfway = k.bind("halfway", (&kept * 2 + 1) << (dropped - 1));
    let (kept, rounds_up) = (kept.to(Prim::U64), k.variable("rounds_up", product.above(&halfway)));
    k.when(!rounds_up.get() & (product + SHORTFALL).above(halfway), |k| {
        k.set(&numeral.digits.at, first);
        let order = compare(k, &numeral, &(&kept * 2 + 1), &(&unit - 1));
        k.set(&rounds_up, order.above(0) | (order.equals(0) & (&kept & 1).equals(1)));
    });
    // The leading bit of a normal float, and a carry out of it, add to the exponent.
    let exponent = (unit - layout.least_exponent).to(Prim::U64) << layout.fraction_bits;
    let bits = k.bind("bits", exponent + kept + rounds_up.to(Prim::U64));
    (bits.equals(0) | bits.at_least(layout.infinity())).select(&word(OUT_OF_RANGE), bits | sign)
}

/// Negative, zero or positive, as the numeral is below, at or above `odd * 2^twos`.
fn compare(k: &mut Builder, numeral: &Numeral, odd: &Expr, twos: &Expr) -> Expr {
    let (zero, one) = (Expr::zero(Prim::I32), Expr::int(Prim::U32, 1));
    // The lowest digit comes first.
    let (digits, count) =
        (k.array("halfway_digits", Prim::U8, HALFWAY_DIGITS, Space::Private), k.variable("count", zero.clone()));
    let append = |k: &mut Builder, number: &Expr| {
        let rest = k.variable("rest", number.clone());
        k.repeat(|k| {
            k.leave_if(rest.equals(0));
            k.store(&digits, &count, (rest.get() % 10).to(Prim::U8));
            k.set(&rest, rest.get() / 10);
            k.set(&count, count.get() + 1);
        });
    };
    append(k, odd);
    // 2^-n is 5^n / 10^n.
    let (base, factors) =
        (twos.below(0).select(&Expr::int(Prim::U32, 5), 2), k.bind("factors", twos.greater(&zero - twos)));
    k.stride("done", zero.clone(), &factors, FACTORS_PER_PASS, |k, done| {
        let (factor, carry) = (k.variable("factor", one.clone()), k.variable("carry", Expr::zero(Prim::U32)));
        let now = (&factors - done).lesser(FACTORS_PER_PASS);
        k.stride("each", zero.clone(), now, 1, |k, _| k.set(&factor, factor.get() * &base));
        k.stride("place", zero.clone(), &count, 1, |k, place| {
            let product = k.bind("product", digits.at(&place).to(Prim::U32) * &factor + &carry);
            k.store(&digits, place, (&product % 10).to(Prim::U8));
            k.set(&carry, product / 10);
        });
        append(k, &carry);
    });
    let order = k.variable("order", numeral.magnitude.to(Prim::I32) - (count.get() + twos.lesser(0)));
    k.repeat(|k| {
        k.leave_if(order.not_equals(0) | (count.equals(0) & numeral.digits.is_done()));
        let own = count.above(0).select(&digits.at((count.get() - 1).greater(0)).to(Prim::I32), 0);
        let written = numeral.next_digit(k);
        k.set(&order, written.to(Prim::I32) - own);
        k.set(&count, (count.get() - 1).greater(0));
    });
    order.get()
}
