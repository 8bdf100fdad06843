//! Makes dates and timestamps of their fields.

use arrow::datatypes::DataType;

use crate::Result;
use crate::build::arithmetic::{in_doubles, operate, weighted_sum, with_constant};
use crate::build::cast::coerce;
use crate::build::coerce::decimal;
use crate::build::operand::MICROSECONDS;
use crate::build::shift::add_months;
use crate::build::{Builder, Typed};
use crate::node::Arithmetic::{Add, Multiply, Subtract};
use crate::node::{Function, NodeId, Scalar, Type};

/// A node whose underlying integer counts the microseconds in a number of seconds.
pub fn count_microseconds(cx: &mut Builder, seconds: Typed) -> Result<NodeId> {
    if seconds.ty().is_exact() {
        return Ok(coerce(cx, seconds, &decimal(20, 6).to_arrow())?.node);
    }
    let (double, million) = (coerce(cx, seconds, &DataType::Float64)?.node, cx.dag.literal(1e6));
    let ticks = in_doubles(cx, double, Multiply, million);
    Ok(coerce(cx, cx.typed(ticks), &DataType::Int64)?.node)
}

/// The field, as an `Int32`. It fails outside the bounds.
fn within_range(cx: &mut Builder, field: NodeId, least: i64, greatest: NodeId) -> NodeId {
    let least = cx.dag.literal(least);
    cx.apply(Function::Within, Type::Int32, &[field, least, greatest]).node
}

fn within_constants(cx: &mut Builder, field: NodeId, least: i64, greatest: i64) -> NodeId {
    let greatest = cx.dag.literal(greatest);
    within_range(cx, field, least, greatest)
}

pub fn make_date(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let year = within_constants(cx, args[0].node, -5_000_000, 5_000_000);
    let month = within_constants(cx, args[1].node, 1, 12);
    let months = weighted_sum(cx, Type::Int32, [(year, 12), (month, 1)].into_iter());
    let mut first_of = |later: i128| {
        let months = with_constant(cx, Type::Int32, months, Add, later - 1970 * 12 - 1);
        let epoch = cx.dag.literal(Scalar::exact(Type::Date, 0));
        add_months(cx, epoch, months)
    };
    let (first, next) = (first_of(0)?, first_of(1)?);
    let days_in_month = operate(cx, Subtract, Type::Int32, next, first);
    let day = within_range(cx, args[2].node, 1, days_in_month);
    let before = with_constant(cx, Type::Date, first, Subtract, 1);
    Ok(Typed { node: operate(cx, Add, Type::Date, before, day), arrow: DataType::Date32 })
}

pub fn make_timestamp(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let (date, ticks) = (make_date(cx, args)?.node, count_microseconds(cx, args[5].clone())?);
    let [hour, minute, ticks] = [(args[3].node, 23), (args[4].node, 59), (ticks, 60_000_000)]
        .map(|(field, greatest)| within_constants(cx, field, 0, greatest));
    let parts = [(date, 86_400_000_000), (hour, 3_600_000_000), (minute, 60_000_000), (ticks, 1)];
    let ticks = weighted_sum(cx, decimal(38, 0), parts.into_iter());
    let node = with_constant(cx, MICROSECONDS, ticks, Multiply, 1);
    Ok(cx.typed(node))
}
