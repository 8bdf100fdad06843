//! The aggregates that combine a group's values by another operation than addition.

use super::{DISTINCT, Others, add_aggregation, bounds_without_distinct, filtered};
use crate::Result;
use crate::build::group::{Call, Groups};
use crate::build::window::Frame;
use crate::build::{Builder, Typed};
use crate::functions::bits::as_integer;
use crate::functions::signature::Parameter;
use crate::functions::signature::Takes::{Any, Double};
use crate::functions::{Entry, aggregate};
use crate::node::{Aggregation, Bitwise, Function, Scalar, WindowFunction};

const INTEGER: &[Parameter] = &[Any.named("x")];
const OF_BITS: &str = "Of the bits of integers, in their type.";

macro_rules! combined {
    ($name:literal, $parameters:expr, $manual:expr, $function:expr) => {
        aggregate(
            $name,
            $parameters,
            $manual,
            |cx, call, groups| in_groups(cx, $function, call, groups),
            Some(|cx, call, frame| in_frame(cx, $function, call, frame)),
        )
        .taking(DISTINCT)
    };
}

pub const PRODUCT: Entry = combined!(
    "product",
    &[Double.named("x")],
    "A `DOUBLE`, which is infinite if it is too large.",
    Aggregation::Product
);
pub const BIT_AND: Entry = super::derived!("bit_and", INTEGER, OF_BITS, bit_and).taking(DISTINCT);
pub const BIT_OR: Entry = combined!("bit_or", INTEGER, OF_BITS, Aggregation::BitOr);
pub const BIT_XOR: Entry = combined!("bit_xor", INTEGER, OF_BITS, Aggregation::BitXor);

/// The bits that no value lacks.
fn bit_and(cx: &mut Builder, call: &Call, others: Others) -> Result<Typed> {
    let arguments = vec![inverted(cx, &call.arguments[0])?];
    let lacking = others(cx, "bit_or", Call { arguments, ..call.clone() })?;
    inverted(cx, &lacking)
}

fn inverted(cx: &mut Builder, value: &Typed) -> Result<Typed> {
    let value = as_integer(cx, value)?;
    let ones = value.ty().range().map_or(0, |range| if range.min < 0 { -1 } else { range.max });
    let ones = cx.dag.literal(Scalar::exact(value.ty(), ones));
    Ok(cx.apply(Function::Bits(Bitwise::Xor), value.ty(), &[value.node, ones]))
}

fn operand(cx: &mut Builder, function: Aggregation, call: &Call) -> Result<Typed> {
    let value = &call.arguments[0];
    let value = if function == Aggregation::Product { value.clone() } else { as_integer(cx, value)? };
    Ok(Typed { node: filtered(cx, call, value.node), ..value })
}

fn in_groups(cx: &mut Builder, function: Aggregation, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (value, distinct) = (operand(cx, function, call)?, call.distinct && function.counts_duplicates());
    let node = add_aggregation(cx, &mut groups.aggregations, function, distinct, value.ty(), Some(value.node));
    Ok(Typed { node, ..value })
}

fn in_frame(cx: &mut Builder, function: Aggregation, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let bounds =
        if function.counts_duplicates() { bounds_without_distinct(cx, call, frame)? } else { frame.bounds(cx)? };
    let value = operand(cx, function, call)?;
    let function = WindowFunction::Combined(function, frame.operand(cx, value.node));
    Ok(Typed { node: frame.add(cx, function, bounds, value.ty()), ..value })
}
