//! The types to which operands are brought.

use arrow::datatypes::DataType;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::arithmetic::with_constant;
use super::cast::coerce;
use super::interval::{Term, comparable_terms, taken_apart};
use super::nested::cast::common_nested;
use super::zone::{mixes_local_times, share_zone};
use super::{Builder, Typed};
use crate::Result;
use crate::eval::nearest_quotient;
use crate::node::nested::plain_arrow;
use crate::node::{Arithmetic, ColumnId, Kind, Node, NodeId, Op, Scalar, TimeUnit, Type, Value};

/// The least number of decimal places of a parameter that meets a decimal.
const PARAMETER_SCALE: u8 = 6;

pub fn is_number(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Integer | Kind::Decimal | Kind::Float)
}

/// The digits that the values of an exact number type can have before the point.
pub fn whole_digits(ty: Type) -> u8 {
    match ty {
        Type::Decimal { precision, scale } => precision.saturating_sub(scale),
        Type::Int8 | Type::UInt8 => 3,
        Type::Int16 | Type::UInt16 => 5,
        Type::Int32 | Type::UInt32 => 10,
        Type::Int64 | Type::UInt64 | Type::Duration(_) | Type::Interval | Type::Time(_) => 20,
        Type::Nested(_) => 0,
        Type::Bool | Type::Float32 | Type::Float64 | Type::Date | Type::Timestamp(..) | Type::Text | Type::Binary => 20,
    }
}

pub fn decimal(whole_digits: u8, scale: u8) -> Type {
    Type::Decimal { precision: (whole_digits + scale).clamp(1, 38), scale }
}

pub fn is_decimal(ty: Type) -> bool {
    matches!(ty, Type::Decimal { .. })
}

/// The decimal places that hold a written number, up to the most that a decimal can have.
fn places_in(number: &str) -> u8 {
    let (digits, exponent) = number.trim().split_once(['e', 'E']).unwrap_or((number.trim(), "0"));
    let places = digits.split_once('.').map_or(0, |(_, places)| places.len() as i64);
    places.saturating_sub(exponent.parse().unwrap_or(0)).clamp(0, 38) as u8
}

/// The type of a parameter that meets a value of this type: one that holds whatever a user is likely to pass.
pub fn widened(arrow: &DataType) -> DataType {
    match Type::from_arrow_zoned(arrow) {
        Some(Type::Decimal { scale, .. }) => decimal(38, scale.max(PARAMETER_SCALE)).to_arrow(),
        Some(Type::Float32) => DataType::Float64,
        Some(Type::Duration(unit)) => Type::Duration(unit.max(TimeUnit::Microsecond)).to_arrow(),
        Some(Type::Time(unit)) => Type::Time(unit.max(TimeUnit::Microsecond)).to_arrow(),
        Some(Type::Timestamp(unit, zone)) => Type::Timestamp(unit.max(TimeUnit::Microsecond), zone).to_arrow(),
        _ if arrow.is_integer() && *arrow != DataType::UInt64 => DataType::Int64,
        _ => arrow.clone(),
    }
}

/// The type without the details of its storage, which queries cannot observe.
pub fn plain_type(arrow: &DataType) -> DataType {
    match (arrow, Type::from_arrow(arrow)) {
        (DataType::Dictionary(_, values), _) => plain_type(values),
        (DataType::FixedSizeBinary(_), _) => DataType::Binary,
        (_, Some(Type::Nested(_))) => plain_arrow(arrow),
        (DataType::Null | DataType::Timestamp(..), _) | (_, None | Some(Type::Text | Type::Binary)) => arrow.clone(),
        (_, Some(ty)) => ty.to_arrow(),
    }
}

/// The wider float, or else the narrowest type that holds two integer types.
fn common_number(a: Type, b: Type) -> Type {
    use Type::{Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
    let holds = |wide: &Type| match (wide.range(), a.range().zip(b.range())) {
        (Some(wide), Some((a, b))) => wide.min <= a.min.min(b.min) && a.max.max(b.max) <= wide.max,
        _ => [a, b].contains(wide),
    };
    let all = [Float64, Float32, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64];
    all.into_iter().find(holds).unwrap_or(decimal(20, 0))
}

/// Bytes if either is, in the form that has room for both.
fn common_string(both: [&DataType; 2]) -> DataType {
    use DataType::{Binary, BinaryView, LargeBinary, LargeUtf8, Utf8, Utf8View};
    match [BinaryView, LargeBinary, Binary, Utf8View, LargeUtf8].into_iter().find(|form| both.contains(&form)) {
        Some(Binary) if !both.contains(&&Utf8) => LargeBinary,
        form => form.unwrap_or(Utf8),
    }
}

/// The type that holds the values of two others, if they are of one kind.
pub fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    let (a, b) = (Type::from_arrow_zoned(left)?, Type::from_arrow_zoned(right)?);
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        (DataType::Date32, it @ DataType::Timestamp(..)) | (it @ DataType::Timestamp(..), DataType::Date32) => {
            it.clone()
        }
        _ if let (Type::Timestamp(a, zone), Type::Timestamp(b, other)) = (a, b) => {
            Type::Timestamp(a.max(b), zone.common(other)).to_arrow()
        }
        _ if let (Type::Duration(a), Type::Duration(b)) = (a, b) => Type::Duration(a.max(b)).to_arrow(),
        _ if let (Type::Time(a), Type::Time(b)) = (a, b) => Type::Time(a.max(b)).to_arrow(),
        _ if a.kind() == Kind::Length && b.kind() == Kind::Length => Type::Interval.to_arrow(),
        _ if is_number(a) && is_number(b) && (is_decimal(a) || is_decimal(b)) => match a.is_float() || b.is_float() {
            true => DataType::Float64,
            false => decimal(whole_digits(a).max(whole_digits(b)), a.scale().max(b.scale())).to_arrow(),
        },
        _ if is_number(a) && is_number(b) => common_number(a, b).to_arrow(),
        _ if a.is_nested() || b.is_nested() => common_nested(left, right)?,
        _ if a.is_string() && b.is_string() => common_string([left, right]),
        _ => return None,
    })
}

/// The same value in another type, if that needs no rounding and fits. An exact number may become a double.
pub fn convert(scalar: &Scalar, to: Type) -> Option<Scalar> {
    let has_own_unit = |ty: Type| matches!(ty.kind(), Kind::Length | Kind::TimeOfDay);
    let value = match scalar.value {
        Value::Exact(_) if scalar.ty != to && (has_own_unit(scalar.ty) || has_own_unit(to)) => return None,
        Value::Exact(value) if is_number(scalar.ty) && to == Type::Float64 => {
            Value::float(nearest_quotient(value, 1, -scalar.ty.scale().cast_signed()))
        }
        Value::Exact(value) if to.is_exact() => {
            let (from, into) = (scalar.ty.unit(), to.unit());
            let same_kind = scalar.ty.per_day().is_some() == to.per_day().is_some() && to != Type::Bool;
            let value = if into >= from {
                value.checked_mul(into / from)?
            } else {
                (value % (from / into) == 0).then_some(value / (from / into))?
            };
            let range = to.range()?;
            (same_kind && range.min <= value && value <= range.max).then_some(Value::Exact(value))?
        }
        Value::Null => Value::Null,
        _ => return None,
    };
    Some(Scalar { ty: to, value })
}

/// Gives a type to a NULL, a parameter or a string literal that meets a value of the type `other`.
pub fn adapt(cx: &mut Builder, value: Typed, other: &DataType) -> Result<Typed> {
    let Some(ty) = Type::from_arrow(other).filter(|_| !other.is_null()) else { return Ok(value) };
    match cx.text_of(value.node) {
        Some(text) if is_decimal(ty) => {
            coerce(cx, value, &decimal(whole_digits(ty).max(20), ty.scale().max(places_in(&text))).to_arrow())
        }
        Some(_) if ty.is_float() => coerce(cx, value, other),
        Some(_) if ty.kind() != Kind::String => coerce(cx, value, &widened(other)),
        _ if !value.arrow.is_null() => Ok(value),
        _ if matches!(cx.dag[value.node].op, Op::Parameter(..)) => coerce(cx, value, &widened(other)),
        _ => coerce(cx, value, other),
    }
}

/// Adapts values to each other, and finds their common type.
fn meet(cx: &mut Builder, values: Vec<Typed>) -> Result<(Vec<Typed>, DataType)> {
    let values = share_zone(cx, values)?;
    let common = |cx: &Builder, values: Vec<&Typed>| {
        values.into_iter().try_fold(DataType::Null, |so_far, value| match common_type(&so_far, &value.arrow) {
            Some(arrow) => Ok(arrow),
            None => {
                let so_far = Type::from_arrow(&so_far).unwrap_or(Type::Bool);
                cx.invalid(format!("the types {so_far} and {} do not match", value.ty()))
            }
        })
    };
    let mut firm = common(cx, values.iter().filter(|value| cx.text_of(value.node).is_none()).collect())?;
    if firm.is_null() {
        firm = common(cx, values.iter().collect())?;
    }
    let values: Vec<_> = values.into_iter().map(|value| adapt(cx, value, &firm)).try_collect()?;
    let arrow = common(cx, values.iter().collect())?;
    Ok((values, arrow))
}

/// Gives the type to those of the values that are literals which it holds.
pub fn convert_literals<'v>(cx: &mut Builder, values: impl IntoIterator<Item = &'v mut Typed>, ty: Type) {
    for value in values {
        if let Some(literal) = cx.literal_of(value.node).and_then(|scalar| convert(scalar, ty)) {
            *value = Typed { node: cx.dag.literal(literal), arrow: ty.to_arrow() };
        }
    }
}

/// Brings values to one type.
pub fn unify(cx: &mut Builder, mut values: Vec<Typed>) -> Result<(Vec<NodeId>, DataType)> {
    // Only a decimal holds this type and a signed one, and `coalesce(u, 0) / 2` would then not truncate.
    if values.iter().any(|value| value.arrow == DataType::UInt64) {
        convert_literals(cx, values.iter_mut().filter(|value| value.arrow.is_signed_integer()), Type::UInt64);
    }
    let is_mixed = mixes_local_times(cx, &values);
    let (values, arrow) = meet(cx, values)?;
    let nodes = values.into_iter().map(|value| coerce(cx, value, &arrow).map(|it| it.node)).try_collect()?;
    match Type::from_arrow_zoned(&arrow) {
        Some(Type::Timestamp(unit, zone)) if is_mixed => Ok((nodes, Type::Timestamp(unit, zone.mixed()).to_arrow())),
        _ => Ok((nodes, arrow)),
    }
}

/// A key of a field's metadata, which marks text that is all digits, as the partition values `01` and `10` are.
pub const DIGITS_KEY: &str = "planfuse:digits";

/// Whether a column has the mark [`DIGITS_KEY`], or takes its values from columns that do.
fn holds_digits(cx: &Builder, column: ColumnId) -> bool {
    let mut marked: FxHashSet<_> = cx.digit_columns.iter().copied().collect();
    for Node { op, children } in cx.dag.nodes() {
        let derived = match *op {
            Op::Define(defined) => vec![(defined, cx.dag.columns_used(children[0]).into_iter().collect())],
            _ => op.copied_columns(),
        };
        for (derived, sources) in derived {
            if sources.iter().any(|source| marked.contains(source)) {
                marked.insert(derived);
            }
        }
    }
    marked.contains(&column)
}

/// A column of digits that meets only whole-number literals is cast to a number, so that `month = 1` finds `01`.
fn codes_as_numbers(cx: &mut Builder, mut values: Vec<Typed>) -> Result<Vec<Typed>> {
    let is_other = |value: &&mut Typed| !(value.arrow.is_integer() && cx.literal_of(value.node).is_some());
    let count = values.len();
    if let Ok(value) = values.iter_mut().filter(is_other).exactly_one().map_err(drop)
        && count > 1
        && value.ty() == Type::Text
        && cx.dag[value.node].op.column().is_some_and(|column| holds_digits(cx, column))
    {
        *value = coerce(cx, value.clone(), &DataType::Int64)?;
    }
    Ok(values)
}

/// Makes values comparable with the fewest casts: exact ones need only the same scale or unit.
pub fn comparable(cx: &mut Builder, values: Vec<Typed>) -> Result<Vec<NodeId>> {
    if values.iter().any(|value| value.ty().kind() == Kind::Length) {
        let terms = values.into_iter().map(|value| taken_apart(cx, Term::Value(value))).collect();
        return comparable_terms(cx, terms).and_then(|lengths| comparable(cx, lengths));
    }
    if values.iter().any(|value| value.ty().kind() == Kind::TimeOfDay) {
        return unify(cx, values).map(|(nodes, _)| nodes);
    }
    let values = codes_as_numbers(cx, values)?;
    let (mut values, mut arrow) = meet(cx, values)?;
    if arrow.is_floating() && values.iter().any(|value| value.arrow != arrow) {
        arrow = DataType::Float64;
    }
    if Type::from_arrow(&arrow).is_none_or(|ty| !ty.is_exact()) {
        return values.into_iter().map(|value| coerce(cx, value, &arrow).map(|it| it.node)).try_collect();
    }
    if let Some(varying) = values.iter().find(|value| cx.literal_of(value.node).is_none()).map(Typed::ty) {
        convert_literals(cx, &mut values, varying.stored());
    }
    let finest = values.iter().map(Typed::ty).max_by_key(|ty| (ty.scale(), ty.per_day())).unwrap_or(Type::Bool);
    let align = |value: Typed| match finest.per_day() {
        // Nanoseconds do not reach the year 9999, but its first day can still be a bound.
        Some(per_day) if cx.literal_of(value.node).is_some_and(|it| convert(it, finest).is_none()) => {
            let factor = per_day / value.ty().per_day().unwrap_or(1);
            Ok(with_constant(cx, decimal(38, 0), value.node, Arithmetic::Multiply, factor.into()))
        }
        Some(_) => coerce(cx, value, &finest.stored().to_arrow()).map(|it| it.node),
        None => rescale(cx, value, finest.scale()),
    };
    values.into_iter().map(align).try_collect()
}

/// An exact number with at least as many decimal places as it has.
pub fn rescale(cx: &mut Builder, value: Typed, scale: u8) -> Result<NodeId> {
    let ty = value.ty();
    if ty.scale() == scale {
        return Ok(value.node);
    }
    Ok(coerce(cx, value, &decimal(whole_digits(ty), scale).to_arrow())?.node)
}
