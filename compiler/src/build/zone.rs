//! Reading and placing times on the clocks of a [`TimeZone`].
//!
//! A *local* time takes the zone of a timestamp that it meets. Those are dates, timestamps without a zone, and literals
//! and parameters without an offset.

use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::arithmetic::{operate, with_constant};
use super::cast::coerce;
use super::{Builder, Typed};
use crate::Result;
use crate::eval::calendar::Zone;
use crate::node::{
    Arithmetic, Function, NodeId, Op, Scalar, TimeUnit, TimeZone, Type, Value, ZonedParameter, lacks_offset,
};
use crate::program::CLOCK_PARAMETER;

/// The Arrow form of a timestamp with another zone. Any other type stays as it is.
pub fn with_zone(arrow: &DataType, zone: TimeZone) -> DataType {
    match arrow {
        DataType::Timestamp(unit, _) => Type::Timestamp((*unit).into(), zone).to_arrow(),
        other => other.clone(),
    }
}

pub fn is_local(cx: &Builder, value: &Typed) -> bool {
    match value.ty() {
        Type::Date => true,
        Type::Timestamp(_, zone) => zone.is_local(),
        _ => cx.text_of(value.node).is_some_and(|text| lacks_offset(&text)),
    }
}

/// Whether some of the values are local and some are instants, and none has a zone of a column that settles it.
pub fn mixes_local_times(cx: &Builder, values: &[Typed]) -> bool {
    let (mut has_local, mut has_instant) = (false, false);
    for value in values.iter().filter(|value| !value.arrow.is_null() && users_parameter(cx, value.node).is_none()) {
        match cx.literal_of(value.node) {
            Some(scalar) if scalar.value == Value::Null => {}
            None if value.zone().name().is_some() => return false,
            _ if value.zone().is_mixed() => (has_local, has_instant) = (true, true),
            _ if is_local(cx, value) => has_local = true,
            _ => has_instant = true,
        }
    }
    has_local && has_instant
}

/// The name of a parameter that the user gives.
pub fn users_parameter(cx: &Builder, node: NodeId) -> Option<Arc<str>> {
    match &cx.dag[node].op {
        Op::Parameter(name, _) if **name != *CLOCK_PARAMETER && ZonedParameter::parse(name).is_none() => {
            Some(name.clone())
        }
        _ => None,
    }
}

/// If any of the dates and timestamps has a zone other than UTC, gives it to those that have none.
pub fn share_zone(cx: &mut Builder, mut values: Vec<Typed>) -> Result<Vec<Typed>> {
    // Not even a cast says that a parameter's value will have an offset.
    for value in values.iter_mut().filter(|value| value.zone().name().is_some()) {
        if users_parameter(cx, value.node).is_some() {
            value.arrow = with_zone(&value.arrow, TimeZone::AssumedUtc);
        }
    }
    let Some(zoned) = values.iter().map(Typed::ty).find(|ty| ty.zone().name_unless_utc().is_some()) else {
        return Ok(values);
    };
    if values.iter().any(|value| value.zone().is_mixed()) {
        return cx.invalid(
            "a column with a time zone meets values that mix times with and without an offset: \
             give each an offset, or write AT TIME ZONE after those that have none",
        );
    }
    let share = |value: Typed| {
        let ty = match value.ty() {
            Type::Date if cx.literal_of(value.node).is_some() => Type::Timestamp(TimeUnit::Second, zoned.zone()),
            Type::Date => zoned,
            Type::Timestamp(unit, zone) if zone.name().is_none() => Type::Timestamp(unit, zoned.zone()),
            _ => return Ok(value),
        };
        coerce(cx, value, &ty.to_arrow())
    };
    values.into_iter().map(share).try_collect()
}

/// Finishes the cast of the local time `original` to a timestamp with a zone, which so far has only changed its type.
pub fn place_in_zone(cx: &mut Builder, original: NodeId, cast: Typed) -> Result<Typed> {
    if zone_of(cx, &cast)?.is_none() {
        return Ok(cast);
    }
    if let Some(instant) = zoned_parameter(cx, original, cast.ty()) {
        return coerce(cx, instant, &cast.arrow);
    }
    // A parameter within an expression may be given an offset too, so it becomes what the zone's clocks show.
    let mut clocks = vec![];
    let parts = if cx.has_subquery(cast.node) { vec![] } else { cx.dag.pre_order(cast.node).collect_vec() };
    for part in parts {
        if matches!(cx.dag[part].op, Op::Parameter(_, Type::Timestamp(..)))
            && let Some(instant) = zoned_parameter(cx, part, cast.ty())
        {
            clocks.push((part, wall_clock(cx, &instant)?.node));
        }
    }
    let local = cx.dag.rewrite(cast.node, |_, node| clocks.iter().find(|it| it.0 == node).map_or(node, |it| it.1));
    let node = from_wall_clock(cx, local, &cast)?;
    // As a literal it can skip parts of a table.
    let folded = cx.literal_of(local).and_then(|_| cx.constant_value(node));
    Ok(Typed { node: folded.map_or(node, |value| cx.dag.literal(Scalar { ty: cast.ty(), value })), ..cast })
}

/// The instant that a parameter stands for in the zone of this type. Nothing for any other node.
fn zoned_parameter(cx: &mut Builder, node: NodeId, zoned: Type) -> Option<Typed> {
    let (name, zone, given) = (users_parameter(cx, node)?, zoned.zone().name()?, cx.typed(node).ty());
    let is_date = given == Type::Date;
    let name = ZonedParameter { name: &name, is_date, zone }.to_string();
    let ty = if is_date { zoned } else { given.with_zone(zoned.zone()) };
    cx.parameters.entry(name.clone()).or_insert(ty.to_arrow());
    Some(cx.parameter(&name))
}

/// The name of its zone, as a literal, unless it has none or UTC.
pub fn zone_of(cx: &mut Builder, value: &Typed) -> Result<Option<NodeId>> {
    match value.zone().name_unless_utc() {
        Some(zone) => match Zone::named(zone) {
            Some(_) => Ok(Some(cx.dag.literal(zone))),
            None => cx.invalid(format!("unknown time zone '{zone}': write an IANA name such as 'Europe/Paris'")),
        },
        None => Ok(None),
    }
}

/// The seconds by which the clocks of its zone are ahead of UTC.
pub fn utc_offset(cx: &mut Builder, value: &Typed) -> Result<NodeId> {
    Ok(match zone_of(cx, value)? {
        Some(zone) => cx.apply(Function::UtcOffset { of_local: false }, Type::Int32, &[value.node, zone]).node,
        None => cx.dag.literal(0),
    })
}

/// What the clocks of its zone show, without a zone.
pub fn wall_clock(cx: &mut Builder, value: &Typed) -> Result<Typed> {
    let node = by_offset(cx, value.node, value, false)?;
    Ok(cx.typed(node))
}

/// When the clocks of another value's zone show this time.
pub fn from_wall_clock(cx: &mut Builder, local: NodeId, zoned: &Typed) -> Result<NodeId> {
    by_offset(cx, local, zoned, true)
}

fn by_offset(cx: &mut Builder, moment: NodeId, zoned: &Typed, of_local: bool) -> Result<NodeId> {
    let (Some(zone), ty @ Type::Timestamp(unit, _)) = (zone_of(cx, zoned)?, cx.typed(moment).ty()) else {
        return Ok(moment);
    };
    let seconds = cx.apply(Function::UtcOffset { of_local }, Type::Int32, &[moment, zone]).node;
    let ticks = with_constant(cx, Type::Int64, seconds, Arithmetic::Multiply, unit.per_second().into());
    Ok(operate(cx, if of_local { Arithmetic::Subtract } else { Arithmetic::Add }, ty, moment, ticks))
}
