//! Brings an operand to the kind of value that an operation needs. `name` is the operation's, for the error.

use arrow::datatypes::DataType;

use super::cast::coerce;
use super::coerce::{adapt, is_number};
use super::zone::is_local;
use super::{Builder, Typed};
use crate::Result;
use crate::node::{NodeId, TimeUnit, TimeZone, Type, Value};

pub const MICROSECONDS: Type = Type::timestamp(TimeUnit::Microsecond);

pub fn as_condition(cx: &mut Builder, value: Typed) -> Result<NodeId> {
    let value = adapt(cx, value, &DataType::Boolean)?;
    match value.ty() {
        Type::Bool => Ok(value.node),
        other => cx.invalid(format!("a condition must be boolean, not {other}")),
    }
}

pub fn as_number(cx: &mut Builder, value: Typed, name: &str) -> Result<Typed> {
    let value = adapt(cx, value, &DataType::Float64)?;
    if is_number(value.ty()) { Ok(value) } else { cx.invalid(format!("{name} needs a number, not {}", value.ty())) }
}

pub fn as_double(cx: &mut Builder, value: Typed, name: &str) -> Result<NodeId> {
    let value = as_number(cx, value, name)?;
    Ok(coerce(cx, value, &DataType::Float64)?.node)
}

/// An `Int64`.
pub fn as_whole(cx: &mut Builder, value: Typed, name: &str) -> Result<NodeId> {
    let value = adapt(cx, value, &DataType::Int64)?;
    if !value.is_whole() {
        return cx.invalid(format!("{name} needs whole numbers, not {}", value.ty()));
    }
    Ok(coerce(cx, value, &DataType::Int64)?.node)
}

pub fn as_text(cx: &mut Builder, value: Typed) -> Result<Typed> {
    match value.ty() {
        Type::Text => Ok(value),
        // Some writers of Parquet do not mark their strings as text.
        Type::Binary => coerce(cx, value, &DataType::Utf8View),
        _ if value.arrow.is_null() => coerce(cx, value, &DataType::Utf8View),
        other => cx.invalid(format!("expected text, found {other}")),
    }
}

/// Text that has to be known before the query runs. If it is NULL or refused, there is none, and the call is NULL.
pub fn constant_text(cx: &mut Builder, value: &Typed, what: &str) -> Result<Option<String>> {
    let text = as_text(cx, value.clone())?;
    Ok(match cx.constant_value(text.node) {
        Some(Value::Bytes(bytes)) => Some(String::from_utf8_lossy(&bytes).into()),
        Some(_) => None,
        None => {
            cx.lacking(format!("{what} that is not a constant"));
            None
        }
    })
}

/// A date or a timestamp.
pub fn as_time(cx: &mut Builder, value: Typed, name: &str) -> Result<Typed> {
    match value.ty() {
        _ if value.arrow.is_null() || cx.text_of(value.node).is_some() => {
            let has_offset = !value.arrow.is_null() && !is_local(cx, &value);
            let zone = if has_offset { TimeZone::HiddenUtc } else { TimeZone::None };
            coerce(cx, value, &MICROSECONDS.with_zone(zone).to_arrow())
        }
        Type::Date | Type::Timestamp(..) => Ok(value),
        other => cx.invalid(format!("{name} needs a date or timestamp, not {other}")),
    }
}

pub fn as_timestamp(cx: &mut Builder, value: Typed, name: &str) -> Result<Typed> {
    let value = as_time(cx, value, name)?;
    if value.ty() == Type::Date { coerce(cx, value, &MICROSECONDS.to_arrow()) } else { Ok(value) }
}
