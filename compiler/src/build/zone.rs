//! Time zones. A timestamp with a zone counts from 1970 in UTC, and its calendar is that of the zone's clocks.
//!
//! A *local* time takes the zone of a timestamp that it meets. Those are dates, timestamps without a zone, and literals
//! and parameters without an offset. For some kinds of timestamp, the type that the user sees does not say whether they
//! are local. Until the output, each has a marker in place of a zone.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;

use super::arithmetic::{operate, with_constant};
use super::cast::coerce;
use super::{Builder, Typed};
use crate::Result;
use crate::eval::calendar::Zone;
use crate::node::{Arithmetic, Function, NodeId, Op, Scalar, Type, Value, ZonedParameter, lacks_offset, names_utc};
use crate::program::CLOCK_PARAMETER;

/// Marks an instant that is shown without a zone, such as `localtimestamp` or a `TIMESTAMP` literal with an offset.
pub const HIDDEN_UTC: &str = "hidden UTC";

/// Marks a local time that is in UTC unless it meets a zone, such as a `TIMESTAMPTZ` literal without an offset.
pub const ASSUMED_UTC: &str = "assumed UTC";

/// Mark values of which some were local and some instants, and which are shown without a zone or in UTC. Nothing tells them
/// apart any more, so they cannot meet a zone.
pub const HIDDEN_MIXED: &str = "hidden, partly local";

pub const SHOWN_MIXED: &str = "UTC, partly local";

pub fn is_mixed(arrow: &DataType) -> bool {
    matches!(arrow, DataType::Timestamp(_, Some(zone)) if [HIDDEN_MIXED, SHOWN_MIXED].contains(&&**zone))
}

/// The zone of a timestamp, unless it has none or a marker.
pub fn own_zone(arrow: &DataType) -> Option<&str> {
    match arrow {
        DataType::Timestamp(_, Some(zone)) if ![HIDDEN_UTC, ASSUMED_UTC].contains(&&**zone) && !is_mixed(arrow) => {
            Some(zone)
        }
        _ => None,
    }
}

/// The same, unless it is UTC.
fn named_zone(arrow: &DataType) -> Option<&str> {
    own_zone(arrow).filter(|zone| !names_utc(zone))
}

/// A timestamp with another zone. Any other type stays as it is.
pub fn with_zone(arrow: &DataType, zone: Option<&str>) -> DataType {
    match arrow {
        DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, zone.map(Into::into)),
        other => other.clone(),
    }
}

/// The type as the user sees it.
pub fn unmarked(arrow: &DataType) -> DataType {
    match arrow {
        DataType::Timestamp(_, Some(zone)) if [HIDDEN_UTC, HIDDEN_MIXED].contains(&&**zone) => with_zone(arrow, None),
        DataType::Timestamp(_, Some(zone)) if [ASSUMED_UTC, SHOWN_MIXED].contains(&&**zone) => {
            with_zone(arrow, Some("UTC"))
        }
        other => other.clone(),
    }
}

/// The type of values that are partly local. One with a zone other than UTC stays as it is.
pub fn marked_as_mixed(arrow: &DataType) -> DataType {
    match unmarked(arrow) {
        DataType::Timestamp(_, None) => with_zone(arrow, Some(HIDDEN_MIXED)),
        DataType::Timestamp(..) if named_zone(arrow).is_none() => with_zone(arrow, Some(SHOWN_MIXED)),
        _ => arrow.clone(),
    }
}

/// The zone in which two timestamps meet. Of two that have their own, it is the first's.
pub fn common_zone(a: &Option<Arc<str>>, b: &Option<Arc<str>>) -> Option<Arc<str>> {
    let firmness = |zone: &Option<Arc<str>>| match zone.as_deref() {
        Some(HIDDEN_UTC) => 0,
        None => 1,
        Some(HIDDEN_MIXED) => 2,
        Some(ASSUMED_UTC) => 3,
        Some(SHOWN_MIXED) => 4,
        Some(_) => 5,
    };
    if firmness(b) > firmness(a) { b.clone() } else { a.clone() }
}

pub fn is_local(cx: &Builder, value: &Typed) -> bool {
    match &value.arrow {
        DataType::Date32 => true,
        DataType::Timestamp(_, zone) => matches!(zone.as_deref(), None | Some(ASSUMED_UTC)),
        _ => cx.text_of(value.node).is_some_and(|text| lacks_offset(&text)),
    }
}

/// Whether some of the values are local and some are instants, and none has a zone of a column that settles it.
pub fn mixes_local_times(cx: &Builder, values: &[Typed]) -> bool {
    let (mut has_local, mut has_instant) = (false, false);
    for value in values.iter().filter(|value| !value.arrow.is_null() && users_parameter(cx, value.node).is_none()) {
        match cx.literal_of(value.node) {
            Some(scalar) if scalar.value == Value::Null => {}
            None if own_zone(&value.arrow).is_some() => return false,
            _ if is_mixed(&value.arrow) => (has_local, has_instant) = (true, true),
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
    for value in values.iter_mut().filter(|value| own_zone(&value.arrow).is_some()) {
        if users_parameter(cx, value.node).is_some() {
            value.arrow = with_zone(&value.arrow, Some(ASSUMED_UTC));
        }
    }
    let Some(zoned) = values.iter().map(|value| value.arrow.clone()).find(|arrow| named_zone(arrow).is_some()) else {
        return Ok(values);
    };
    if values.iter().any(|value| is_mixed(&value.arrow)) {
        return cx.invalid(
            "a column with a time zone meets values that mix times with and without an offset: \
             give each an offset, or write AT TIME ZONE after those that have none",
        );
    }
    let share = |value: Typed| match value.arrow {
        DataType::Date32 if cx.literal_of(value.node).is_some() => {
            coerce(cx, value, &DataType::Timestamp(TimeUnit::Second, own_zone(&zoned).map(Into::into)))
        }
        DataType::Date32 => coerce(cx, value, &zoned),
        DataType::Timestamp(..) if own_zone(&value.arrow).is_none() => {
            let arrow = with_zone(&value.arrow, own_zone(&zoned));
            coerce(cx, value, &arrow)
        }
        _ => Ok(value),
    };
    values.into_iter().map(share).try_collect()
}

/// Finishes the cast of the local time `original` to a timestamp with a zone, which so far has only changed its type.
pub fn place_in_zone(cx: &mut Builder, original: NodeId, cast: Typed) -> Result<Typed> {
    if zone_of(cx, &cast)?.is_none() {
        return Ok(cast);
    }
    if let Some(instant) = zoned_parameter(cx, original, &cast.arrow) {
        return coerce(cx, instant, &cast.arrow);
    }
    // A parameter within an expression may be given an offset too, so it becomes what the zone's clocks show.
    let mut clocks = vec![];
    let parts = if cx.has_subquery(cast.node) { vec![] } else { cx.dag.pre_order(cast.node).collect_vec() };
    for part in parts {
        if matches!(cx.dag[part].op, Op::Parameter(_, Type::Timestamp(_)))
            && let Some(instant) = zoned_parameter(cx, part, &cast.arrow)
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
fn zoned_parameter(cx: &mut Builder, node: NodeId, zoned: &DataType) -> Option<Typed> {
    let (name, zone, given) = (users_parameter(cx, node)?, own_zone(zoned)?, cx.typed(node).arrow);
    let is_date = given == DataType::Date32;
    let name = ZonedParameter { name: &name, is_date, zone }.to_string();
    let arrow = with_zone(if is_date { zoned } else { &given }, Some(zone));
    cx.parameters.entry(name.clone()).or_insert(arrow);
    Some(cx.parameter(&name))
}

/// The name of its zone, as a literal, unless it has none or UTC.
pub fn zone_of(cx: &mut Builder, value: &Typed) -> Result<Option<NodeId>> {
    match named_zone(&value.arrow) {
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
    let (Some(zone), ty @ Type::Timestamp(unit)) = (zone_of(cx, zoned)?, cx.typed(moment).ty()) else {
        return Ok(moment);
    };
    let seconds = cx.apply(Function::UtcOffset { of_local }, Type::Int32, &[moment, zone]).node;
    let ticks = with_constant(cx, Type::Int64, seconds, Arithmetic::Multiply, unit.per_second().into());
    Ok(operate(cx, if of_local { Arithmetic::Subtract } else { Arithmetic::Add }, ty, moment, ticks))
}
