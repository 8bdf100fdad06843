//! Functions of an integer's bits, in two's complement.

use arrow::datatypes::DataType;

use super::signature::Parameter;
use super::signature::Takes::{Any, Whole};
use super::{Entry, scalar};
use crate::Result;
use crate::build::cast::coerce;
use crate::build::coerce::{adapt, convert_literals, unify};
use crate::build::fluent::{Expr, fluently};
use crate::build::{Builder, Typed};
use crate::node::{Bitwise, Function, Type};

const PAIR: &[Parameter] = &[Any.named("x"), Any.named("y")];
const WITH_COUNT: &[Parameter] = &[Any.named("x"), Whole.named("count")];
const LOGICAL: &str = "Of the bits of two integers. Also `x & y` and `x \\| y`.";
const SHIFTED: &str = "`x << count`, an error if that overflows, and `x >> count`. The count is from 0 to 63.";

pub const ENTRIES: &[Entry] = &[
    scalar("bitwise_and", PAIR, LOGICAL, |cx, args| combine(cx, Bitwise::And, args)),
    scalar("bitwise_or", PAIR, LOGICAL, |cx, args| combine(cx, Bitwise::Or, args)),
    scalar("xor bitwise_xor", PAIR, LOGICAL, |cx, args| combine(cx, Bitwise::Xor, args)),
    scalar("shift_left", WITH_COUNT, SHIFTED, |cx, args| shift(cx, args, |x, power| x * power)),
    scalar("shift_right", WITH_COUNT, SHIFTED, |cx, args| {
        // Division truncates, and a shift rounds down.
        shift(cx, args, |x, power| x / power - (x % power).lt(0).indicator())
    }),
];

pub fn as_integer(cx: &mut Builder, value: &Typed) -> Result<Typed> {
    match adapt(cx, value.clone(), &DataType::Int64)? {
        value if value.arrow.is_integer() => Ok(value),
        other => cx.invalid(format!("operations on bits need integers, not {}", other.ty())),
    }
}

fn combine(cx: &mut Builder, operation: Bitwise, args: &[Typed]) -> Result<Typed> {
    let mut pair = [as_integer(cx, &args[0])?, as_integer(cx, &args[1])?];
    if pair.iter().any(|it| it.ty() == Type::UInt64) {
        convert_literals(cx, &mut pair, Type::UInt64);
    }
    match unify(cx, pair.into())? {
        (nodes, arrow) if arrow.is_integer() => {
            Ok(cx.apply(Function::Bits(operation), cx.typed(nodes[0]).ty(), &nodes))
        }
        _ => cx.invalid("no integer type holds the bits of both operands; cast one to the other's type"),
    }
}

/// `by` gets the integer, and two to the power of the count. The result has 64 bits.
fn shift(cx: &mut Builder, args: &[Typed], by: for<'a> fn(Expr<'a>, Expr<'a>) -> Expr<'a>) -> Result<Typed> {
    let value = as_integer(cx, &args[0])?;
    let shifted = fluently(cx, |cx| {
        let count = cx.expr(args[1].node);
        let count = count.provided(count.between(0, 63), "the count of a shift must be from 0 to 63");
        // Each half of the power fits a signed integer.
        let two_to =
            |count: Expr<'_>| cx.literal(2).call(Function::IntegerPower, Type::Int64, [cx.expr(count.int64().node)]);
        by(cx.expr(value.node), two_to(count / 2) * two_to(count - count / 2)).typed()
    });
    coerce(cx, shifted, if value.ty() == Type::UInt64 { &DataType::UInt64 } else { &DataType::Int64 })
}
