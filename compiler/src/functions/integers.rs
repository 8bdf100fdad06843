//! Divisors, factorials and bits of whole numbers, and the rarer functions of doubles.

use std::f64::consts::LN_2;

use super::signature::Parameter;
use super::signature::Takes::{Any, Double, Whole};
use super::{Entry, Primitive, formula, named, scalar};
use crate::build::fluent::{Expr, WIDE, case, fluently};
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Prim, Unary};
use crate::lower::expr::Site;
use crate::lower::expr::arithmetic::bounded;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::{Math, Type};

const PAIR: &[Parameter] = &[Whole.named("x"), Whole.named("y")];
const DOUBLE: &[Parameter] = &[Double.named("x")];
const INVERSE: &str = "The inverses of `sinh`, `cosh` and `tanh`.";
/// Past this, the square of a double is too large for adding 1 to change it.
const LARGE: f64 = 1e9;
/// The last whose factorial has at most 38 digits.
const MOST_FACTORS: i128 = 33;

pub const ENTRIES: &[Entry] = &[
    formula("asinh", DOUBLE, INVERSE, |args| {
        let (x, size) = (args[0], args[0].abs());
        let moderate = ln_1p(size + size * size / ((size * size + 1).sqrt() + 1));
        let result = size.lt(LARGE).choose(moderate, size.math(Math::Log, []) + LN_2);
        x.lt(0).choose(-result, result)
    }),
    formula("acosh", DOUBLE, INVERSE, |args| {
        let (x, excess) = (args[0], (args[0] - 1).provided(args[0].ge(1), "acosh needs a number of at least 1"));
        x.lt(LARGE).choose(ln_1p(excess + (excess * (excess + 2)).sqrt()), x.math(Math::Log, []) + LN_2)
    }),
    formula("atanh", DOUBLE, INVERSE, |args| {
        let (x, size, one) = (args[0], args[0].abs(), args[0].cx.literal(1.0));
        let size = size.provided(size.le(1) | size.is_nan(), "atanh needs a number from -1 to 1");
        let result = size.eq(1).choose(f64::INFINITY, ln_1p(size * 2 / (one - size)) * 0.5);
        x.lt(0).choose(-result, result)
    }),
    formula("even", DOUBLE, "The nearest even number that is no nearer to zero.", |args| {
        let size = (args[0].abs().math(Math::Ceil, []) * 0.5).math(Math::Ceil, []) * 2;
        args[0].lt(0).choose(-size, size)
    }),
    formula("nanvl", &[Double.named("x"), Double.named("y")], "`y` if `x` is NaN, and else `x`.", |args| {
        args[0].is_nan().choose(args[1], args[0])
    }),
    // SQL's binder takes the calls that it can run, since only it knows their rows.
    scalar(
        "random",
        &[Whole.optional("seed")],
        "From 0 to just below 1, [anew for each row](#random-numbers).",
        |cx, _| Ok(cx.lacking("random in this place")),
    ),
    formula("gcd greatest_common_divisor", PAIR, "The greatest common divisor, which is not negative.", |args| {
        divisor(args).cast(Type::Int64)
    })
    .around(&GCD),
    formula("lcm least_common_multiple", PAIR, "The least common multiple, likewise.", |args| {
        divisor(args).eq(0).choose(0, (args[0] / divisor(args) * args[1]).abs())
    }),
    scalar("factorial", &[Whole.named("n")], "As a `DECIMAL(38, 0)`, so `n` is from 0 to 33.", |cx, args| {
        Ok(fluently(cx, |cx| {
            let n = cx.expr(args[0].node);
            let arms = (0..=MOST_FACTORS).map(|last| (n.eq(last), cx.number((1..=last).product(), WIDE)));
            let complaint = "factorial needs a number from 0 to 33";
            case(arms, cx.null(WIDE)).provided(n.between(0, MOST_FACTORS), complaint).typed()
        }))
    }),
    scalar("bit_count", &[Any.named("x")], "The bits of an integer that are set, in its own width.", |cx, args| {
        let unsigned = match args[0].ty() {
            Type::Int8 | Type::UInt8 => Type::UInt8,
            Type::Int16 | Type::UInt16 => Type::UInt16,
            Type::Int32 | Type::UInt32 => Type::UInt32,
            Type::Int64 | Type::UInt64 => Type::UInt64,
            _ if args[0].arrow.is_null() => return Ok(cx.null()),
            other => return cx.invalid(format!("bit_count needs an integer, not {other}")),
        };
        Ok(cx.formula([args[0].node], |[x]| x.wrap(unsigned).call(named("bit_count"), Type::Int32, [])))
    })
    .around(&BIT_COUNT),
];

/// `ln(1 + x)`. The rounding error of the sum cancels in the ratio.
fn ln_1p(x: Expr) -> Expr {
    (x + 1).eq(1).choose(x, (x + 1).math(Math::Log, []) * (x / (x + 1 - 1)))
}

fn divisor<'a>(args: &[Expr<'a>]) -> Expr<'a> {
    args[0].call(named("gcd"), Type::UInt64, [args[1]])
}

/// `[x, y]`, which are `Int64`, as a `UInt64`.
const GCD: Primitive = Primitive::new("gcd", &["ee e"], eval_gcd, gcd).never_failing();

fn eval_gcd(it: &Values) -> Outcome {
    let (mut a, mut b) = (it.exact(0)?.abs(), it.exact(1)?.abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    it.fit(a)
}

fn gcd(k: &mut Lowerer, it: &Site) -> Val {
    let [(a, a_valid), (b, b_valid)] = [0, 1].map(|at| {
        let (number, valid) = bounded(k, it.operands[at]);
        let signed = k.bind("signed", number.value.to(Prim::I64));
        let bits = signed.to(Prim::U64);
        (k.variable("magnitude", signed.below(0).select(&(!&bits + 1), bits)), valid)
    });
    k.repeat(|k| {
        k.leave_if(b.equals(0));
        let rest = k.bind("rest", a.get() % &b);
        k.set(&a, &b);
        k.set(&b, rest);
    });
    Val::number(a.get(), a_valid & b_valid)
}

/// `[x]`, which is unsigned.
const BIT_COUNT: Primitive =
    Primitive { prove: |it| it.count(), ..Primitive::new("bit_count", &["e e"], eval_bit_count, bit_count) };

fn eval_bit_count(it: &Values) -> Outcome {
    it.fit(i128::from(it.exact(0)?.count_ones()))
}

fn bit_count(k: &mut Lowerer, it: &Site) -> Val {
    let (number, valid) = bounded(k, it.operands[0]);
    Val::number(number.value.to(Prim::U64).unary(Unary::CountOnes).to(Prim::U32), valid)
}
