//! Casts, whether the user wrote them or a coercion chose them.

use arrow::datatypes::{DataType, TimeUnit};

use super::coerce::{convert, is_decimal, is_number};
use super::nested::cast::cast_nested;
use super::zone::{is_local, place_in_zone, users_parameter, utc_offset, wall_clock, with_zone, zone_of};
use super::{Builder, Typed, interval, time_of_day};
use crate::eval::Failure;
use crate::eval::calendar::Zone;
use crate::node::{Function, Kind, NodeId, Op, Scalar, TimeZone, Type, Value};
use crate::{Result, eval};

fn parsed(text: &str, to: Type) -> Result<Value, Failure> {
    eval::operate(&Op::Call(Function::Parse, to), Type::Text, 1, &mut |_| Ok(Value::bytes(text)))
}

/// A literal timestamp may also end in the name of a zone.
fn parsed_in_zone(text: &str, to: Type) -> Option<Value> {
    let (local, zone) = Zone::ending(text)?;
    zone.instant(parsed(local, to).ok()?.as_exact()?, to).map(Value::Exact)
}

/// Whether a double may fail to hold a decimal's underlying integer or its power of ten, before one divides the other.
fn would_round_twice(ty: Type) -> bool {
    matches!(ty, Type::Decimal { precision, scale: scale @ 1.. } if u32::from(precision.max(scale)) > f64::DIGITS)
}

/// Whether [`Op::Cast`] converts between two types that are not strings.
fn has_cast(from: Type, to: Type) -> bool {
    let is_numeric = |ty: Type| ty == Type::Bool || is_number(ty);
    is_numeric(from) && is_numeric(to) || from.kind() == Kind::Moment && to.kind() == Kind::Moment
}

/// A cast that fails on a value which it cannot convert.
pub fn coerce(cx: &mut Builder, value: Typed, arrow: &DataType) -> Result<Typed> {
    cast_to(cx, value, arrow, false)
}

/// If `lenient`, a value that cannot be converted becomes NULL.
pub fn cast_to(cx: &mut Builder, value: Typed, arrow: &DataType, lenient: bool) -> Result<Typed> {
    let (from, Some(to)) = (value.ty(), Type::from_arrow_zoned(arrow)) else {
        return Ok(cx.lacking(format!("values of type {arrow}")));
    };
    let local = is_local(cx, &value).then_some(value.node);
    let attempt = |op| if lenient { Op::Call(Function::TryCast, to) } else { op };
    let node = if arrow.is_null() {
        value.node
    } else if value.arrow.is_null() {
        if let Op::Parameter(name, _) = &cx.dag[value.node].op {
            let name = name.to_string();
            // Each use of it is in the zone that it meets there.
            let own = with_zone(arrow, to.zone().shown().name().map_or(TimeZone::None, |_| TimeZone::AssumedUtc));
            cx.parameters.entry(name.clone()).or_insert(own);
            let parameter = cx.parameter(&name);
            return cast_to(cx, parameter, arrow, lenient);
        }
        cx.check_typed(value.node)?;
        cx.dag.literal(Scalar::null(to))
    } else if from.is_nested() || to.is_nested() {
        return cast_nested(cx, value, arrow, lenient);
    } else if from.stored() == to.stored() {
        value.node
    } else if [from, to].iter().any(|ty| ty.kind() == Kind::Length) {
        return interval::cast(cx, value, to, lenient);
    } else if [from, to].iter().any(|ty| ty.kind() == Kind::TimeOfDay) {
        return time_of_day::cast(cx, value, to, lenient);
    } else if let Some(text) = cx.text_of(value.node) {
        parse_literal(cx, &text, to, lenient)?
    } else if (from, to) == (Type::Text, Type::Binary) {
        cx.dag.cast(value.node, to)
    } else if from == Type::Text || (from, to) == (Type::Binary, Type::Text) {
        cx.add_fallible(attempt(Op::Call(Function::Parse, to)), [value.node])
    } else if to == Type::Text {
        print_value(cx, value)?
    } else if !has_cast(from, to) {
        return cx.invalid(format!("there is no cast from {from} to {to}"));
    } else {
        let node = if to == Type::Date { wall_clock(cx, &value)?.node } else { value.node };
        match cx.literal_of(node).and_then(|scalar| convert(scalar, to)) {
            Some(converted) => cx.dag.literal(converted),
            None if from.is_float() && is_decimal(to) => cx.apply(Function::ToDecimal { lenient }, to, &[node]).node,
            None if to == Type::Float64 && would_round_twice(from) => {
                cx.apply(Function::NearestDouble, to, &[node]).node
            }
            None => cx.add_fallible(attempt(Op::Cast(to)), [node]),
        }
    };
    let cast = Typed { node, arrow: arrow.clone() };
    if let Some(original) = local { place_in_zone(cx, original, cast) } else { Ok(cast) }
}

/// Finishes a cast to text that the user wrote, which may keep only so many characters.
pub fn written_as_text(cx: &mut Builder, text: Typed, length: Option<i64>) -> Typed {
    if let Some(length) = length {
        let operands = [text.node, cx.dag.literal(1), cx.dag.literal(length)];
        return cx.apply(Function::Substring, Type::Text, &operands);
    }
    match cx.dag[text.node].op {
        Op::Literal(_) | Op::Parameter(..) => text,
        // This changes no value, but `categories` has to see that the user wants an ordered categorical as text.
        _ => Typed { node: cx.dag.add(Op::Cast(Type::Text), [text.node]), ..text },
    }
}

/// A cast to a timestamp that the user wrote. Its type may be one `with_time_zone`.
pub fn cast_to_timestamp(
    cx: &mut Builder,
    value: Typed,
    unit: TimeUnit,
    with_time_zone: bool,
    lenient: bool,
) -> Result<Typed> {
    let is_literal = cx.literal_of(value.node).is_some();
    let is_instant = !is_local(cx, &value) && (is_literal || matches!(value.ty(), Type::Timestamp(..)));
    let given = value.zone();
    let (value, zone) = match with_time_zone {
        true if given.is_mixed() => (value, TimeZone::ShownMixed),
        true if is_local(cx, &value) && users_parameter(cx, value.node).is_none() => (value, TimeZone::AssumedUtc),
        true => (value, TimeZone::named(given.name().unwrap_or("UTC"))),
        false if zone_of(cx, &value)?.is_some() => (wall_clock(cx, &value)?, TimeZone::None),
        false if given.is_mixed() => (value, TimeZone::HiddenMixed),
        false => (value, if is_instant { TimeZone::HiddenUtc } else { TimeZone::None }),
    };
    cast_to(cx, value, &Type::Timestamp(unit.into(), zone).to_arrow(), lenient)
}

fn print_value(cx: &mut Builder, value: Typed) -> Result<NodeId> {
    if value.ty() == Type::Bool {
        return Ok(cx.formula([value.node], |[x]| x.choose("true", x.cx.literal("false").only_if(!x))).node);
    }
    let operands = match value.zone().shown() {
        TimeZone::None => vec![value.node],
        _ => vec![wall_clock(cx, &value)?.node, utc_offset(cx, &value)?],
    };
    Ok(cx.apply(Function::Print, Type::Text, &operands).node)
}

fn parse_literal(cx: &mut Builder, text: &str, to: Type, lenient: bool) -> Result<NodeId> {
    let value = match parsed(text, to).or_else(|failure| parsed_in_zone(text, to).ok_or(failure)) {
        Ok(value) => value,
        Err(_) if lenient => Value::Null,
        Err(failure) => {
            return cx.invalid(match failure {
                Failure::Overflow => format!("{text} is out of range for {to}"),
                _ => format!("'{text}' is not a valid {to}"),
            });
        }
    };
    Ok(cx.dag.literal(Scalar { ty: to, value }))
}
