//! The type that a column takes when its files disagree.

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use arrow::error::ArrowError;
use planfuse_compiler::node::nested::{arrow_map, arrow_parts, part_field};
use planfuse_compiler::node::{Nested, Range, Type};

const BEYOND_NANOSECONDS: &str = "other files have nanoseconds here, which reach only the years 1678 to 2261; if they are \
                                  stored as INT96, set the read option int96=us";

/// A type that holds the values of both types, if there is one.
pub(crate) fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    let zone = |ty: &DataType| if let DataType::Timestamp(_, zone) = ty { zone.clone() } else { None };
    match (a, b) {
        _ if a == b => return Some(a.clone()),
        (DataType::Null, other) | (other, DataType::Null) => return Some(other.clone()),
        (DataType::Dictionary(_, values), other) | (other, DataType::Dictionary(_, values)) => {
            return wider(values, other);
        }
        _ if zone(a).is_some() != zone(b).is_some() => return None,
        _ => {}
    }
    let (x, y) = (Type::from_arrow(a)?, Type::from_arrow(b)?);
    if x.is_nested() || y.is_nested() {
        return wider_nested(a, b);
    }
    if x.per_day().is_some() && y.per_day().is_some() {
        // The instants are the same in any zone, and UTC is the one that they are stored in.
        return Some(match if x.per_day() >= y.per_day() { a } else { b } {
            DataType::Timestamp(unit, _) if zone(a) != zone(b) => DataType::Timestamp(*unit, Some("UTC".into())),
            finer => finer.clone(),
        });
    }
    match (x, y) {
        (Type::Duration(a), Type::Duration(b)) => return Some(Type::Duration(a.max(b)).to_arrow()),
        (Type::Time(a), Type::Time(b)) => return Some(Type::Time(a.max(b)).to_arrow()),
        _ => {}
    }
    // Some writers do not mark their strings as text.
    if x != y && x.is_string() && y.is_string() {
        return Some(Type::Text.to_arrow());
    }
    if x == y || !(a.is_numeric() && b.is_numeric()) {
        return (x == y).then(|| x.to_arrow());
    }
    let Some((first, second)) = x.range().zip(y.range()) else {
        return (x.scale() == 0 && y.scale() == 0).then_some(DataType::Float64);
    };
    let whole_digits = |ty: Type, range: Range| (range.max.ilog10() as u8 + 1).saturating_sub(ty.scale());
    let scale = x.scale().max(y.scale());
    let precision = whole_digits(x, first).max(whole_digits(y, second)) + scale;
    let holds_both =
        |ty: &Type| a.is_integer() && b.is_integer() && ty.range().is_some_and(|it| it.covers(first.hull(second)));
    let integer = [x, y, Type::Int16, Type::Int32, Type::Int64].into_iter().find(holds_both);
    integer.or((precision <= 38).then_some(Type::Decimal { precision, scale })).map(Type::to_arrow)
}

/// Lists of different forms become plain ones. Structs must have the same fields.
fn wider_nested(a: &DataType, b: &DataType) -> Option<DataType> {
    let (ours, theirs) = (arrow_parts(a), arrow_parts(b));
    let part = |(x, y): (&FieldRef, &FieldRef)| Some(part_field(x.name(), &wider(x.data_type(), y.data_type())?));
    let parts: Vec<_> = ours.iter().zip(theirs).map(part).collect::<Option<_>>()?;
    let [x, y] = [a, b].map(|it| Type::from_arrow(it).and_then(Type::nested));
    Some(match (x?, y?) {
        (Nested::Array(_, size), Nested::Array(_, other)) if size == other => {
            DataType::FixedSizeList(parts[0].clone(), *size as i32)
        }
        (Nested::List(_) | Nested::Array(..), Nested::List(_) | Nested::Array(..)) => DataType::List(parts[0].clone()),
        (Nested::Map(_), Nested::Map(_)) => {
            let [key, value] = arrow_parts(parts[0].data_type()) else { return None };
            arrow_map(key.data_type(), value.data_type())
        }
        (Nested::Struct(x), Nested::Struct(y)) if x.iter().map(|it| &it.0).eq(y.iter().map(|it| &it.0)) => {
            DataType::Struct(parts.into())
        }
        _ => return None,
    })
}

/// Casts an array to a column's common type, and fails rather than change a value.
pub(crate) fn converted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let (from, exactly) = (array.data_type(), CastOptions { safe: false, ..Default::default() });
    if from == to || (Type::from_arrow(from) == Type::from_arrow(to) && !from.is_null()) {
        return Ok(array.clone());
    }
    let wide = match (from, to) {
        (DataType::FixedSizeBinary(_), _) => {
            return converted(&cast_with_options(array, &DataType::Binary, &exactly)?, to);
        }
        (DataType::Timestamp(..), DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
            cast_with_options(array, to, &exactly).map_err(|_| ArrowError::CastError(BEYOND_NANOSECONDS.into()))?
        }
        _ => cast_with_options(array, to, &exactly)?,
    };
    let may_round = to.is_floating() && !from.is_floating() && !from.is_null();
    if may_round && cast_with_options(&wide, from, &exactly)? != array.clone() {
        return Err(ArrowError::CastError("other files have floats here, which cannot hold its whole numbers".into()));
    }
    Ok(wide)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_widen_without_loss_or_not_at_all() {
        for (a, b, expected) in [
            ("Int32", "Int64", Some("Int64")),
            ("UInt8", "Int8", Some("Int16")),
            ("UInt64", "Int8", Some("Decimal128(20, 0)")),
            ("Decimal128(5, 3)", "Int16", Some("Decimal128(8, 3)")),
            ("Decimal128(38, 0)", "Decimal128(3, 1)", None),
            ("Float32", "Int64", Some("Float64")),
            ("Float64", "Decimal128(5, 2)", None),
            ("Date32", "Timestamp(ms)", Some("Timestamp(ms)")),
            ("Timestamp(ms)", "Timestamp(ms, \"UTC\")", None),
            ("Dictionary(Int8, Utf8)", "LargeUtf8", Some("Utf8View")),
            ("Timestamp(ms, \"Asia/Tokyo\")", "Timestamp(s, \"+01:00\")", Some("Timestamp(ms, \"UTC\")")),
            ("Duration(s)", "Duration(ns)", Some("Duration(ns)")),
            ("Duration(s)", "Int64", None),
            ("Binary", "Utf8", Some("Utf8View")),
            ("Null", "Boolean", Some("Boolean")),
            ("Utf8", "Int64", None),
        ] {
            let ([a, b], expected) =
                ([a, b].map(|text| text.parse().unwrap()), expected.map(|text| text.parse().unwrap()));
            assert_eq!([wider(&a, &b), wider(&b, &a)], [expected.clone(), expected], "{a} and {b}");
        }
    }
}
