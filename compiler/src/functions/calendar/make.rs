//! Makes dates and timestamps of their fields.

use arrow::datatypes::DataType;

use crate::Result;
use crate::build::arithmetic::weighted_sum;
use crate::build::cast::coerce;
use crate::build::coerce::decimal;
use crate::build::fluent::{Expr, Operand, WIDE};
use crate::build::operand::MICROSECONDS;
use crate::build::{Builder, Typed};
use crate::node::Arithmetic::Multiply;
use crate::node::{Function, NodeId, Type};

/// A node whose underlying integer counts the microseconds in a number of seconds.
pub fn count_microseconds(cx: &mut Builder, seconds: Typed) -> Result<NodeId> {
    if seconds.ty().is_exact() {
        return Ok(coerce(cx, seconds, &decimal(20, 6).to_arrow())?.node);
    }
    let double = coerce(cx, seconds, &DataType::Float64)?.node;
    let ticks = cx.formula([double], |[seconds]| seconds * 1e6);
    Ok(coerce(cx, ticks, &DataType::Int64)?.node)
}

/// So many units after 1970, each of which has this many microseconds.
pub fn timestamp_at(cx: &mut Builder, count: NodeId, microseconds: i128) -> Typed {
    cx.formula([count], |[count]| count.with_constant(MICROSECONDS, Multiply, microseconds))
}

/// The field, as an `Int32`. It fails outside the bounds.
fn within<'a>(field: Expr<'a>, least: i128, greatest: impl Operand<'a>) -> Expr<'a> {
    field.call(Function::Within, Type::Int32, [least.beside(field), greatest.beside(field)])
}

pub fn make_date<'a>(args: &[Expr<'a>]) -> Expr<'a> {
    let months = within(args[0], -5_000_000, 5_000_000) * 12 + within(args[1], 1, 12);
    let epoch = months.cx.number(0, Type::Date);
    let [first, next] = [0, 1].map(|later| epoch.plus_months(months + (later - 1970 * 12 - 1)));
    (first - 1).retype(Type::Date).plus(within(args[2], 1, (next - first).retype(Type::Int32)))
}

pub fn make_timestamp(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let (date, ticks) = (cx.formula_of(args, make_date).node, count_microseconds(cx, args[5].clone())?);
    let [hour, minute, ticks] = [(args[3].node, 23), (args[4].node, 59), (ticks, 60_000_000)]
        .map(|(field, greatest)| cx.formula([field], |[field]| within(field, 0, greatest)).node);
    let parts = [(date, 86_400_000_000), (hour, 3_600_000_000), (minute, 60_000_000), (ticks, 1)];
    let ticks = weighted_sum(cx, WIDE, parts.into_iter());
    Ok(timestamp_at(cx, ticks, 1))
}
