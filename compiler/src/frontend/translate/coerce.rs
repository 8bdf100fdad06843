//! The types to which operands are brought.

mod cast;
mod list;
pub(super) mod zone;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_expr::type_coercion::binary::comparison_coercion;
use itertools::Itertools;

use self::zone::{common_zone, marked_as_mixed};
use super::{Translator, Typed};
use crate::Result;
use crate::eval::nearest_quotient;
use crate::node::{Arithmetic, Comparison, NodeId, Op, Scalar, Type, Value};

/// The least number of decimal places of a parameter that meets a decimal.
const PARAMETER_SCALE: u8 = 6;

pub(super) fn is_number(ty: Type) -> bool {
    !ty.is_string() && ty != Type::Bool && ty.per_day().is_none()
}

/// The digits that the values of an exact number type can have before the point.
pub(super) fn whole_digits(ty: Type) -> u8 {
    match ty {
        Type::Decimal { precision, scale } => precision.saturating_sub(scale),
        Type::Int8 | Type::UInt8 => 3,
        Type::Int16 | Type::UInt16 => 5,
        Type::Int32 | Type::UInt32 => 10,
        _ => 20,
    }
}

pub(super) fn decimal(whole_digits: u8, scale: u8) -> Type {
    Type::Decimal { precision: (whole_digits + scale).clamp(1, 38), scale }
}

pub(super) fn is_decimal(ty: Type) -> bool {
    matches!(ty, Type::Decimal { .. })
}

/// The decimal places that hold a written number, up to the most that a decimal can have.
fn places_in(number: &str) -> u8 {
    let (digits, exponent) = number.trim().split_once(['e', 'E']).unwrap_or((number.trim(), "0"));
    let places = digits.split_once('.').map_or(0, |(_, places)| places.len() as i64);
    places.saturating_sub(exponent.parse().unwrap_or(0)).clamp(0, 38) as u8
}

/// The type of a parameter that meets a value of this type: one that holds whatever a user is likely to pass.
fn widened(arrow: &DataType) -> DataType {
    match Type::from_arrow(arrow) {
        Some(Type::Decimal { scale, .. }) => decimal(38, scale.max(PARAMETER_SCALE)).to_arrow(),
        Some(Type::Float32) => DataType::Float64,
        _ if let DataType::Timestamp(unit, zone) = arrow => {
            DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
        }
        _ if arrow.is_integer() && *arrow != DataType::UInt64 => DataType::Int64,
        _ => arrow.clone(),
    }
}

/// The type that holds the values of two others, if they are of one kind.
pub(super) fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    let (a, b) = (Type::from_arrow(left)?, Type::from_arrow(right)?);
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        (DataType::Date32, it @ DataType::Timestamp(..)) | (it @ DataType::Timestamp(..), DataType::Date32) => {
            it.clone()
        }
        (DataType::Timestamp(a, zone), DataType::Timestamp(b, other)) => {
            DataType::Timestamp(*a.max(b), common_zone(zone, other))
        }
        _ if is_number(a) && is_number(b) && (is_decimal(a) || is_decimal(b)) => match a.is_float() || b.is_float() {
            true => DataType::Float64,
            false => decimal(whole_digits(a).max(whole_digits(b)), a.scale().max(b.scale())).to_arrow(),
        },
        _ if (is_number(a) && is_number(b)) || (a.is_string() && b.is_string()) => comparison_coercion(left, right)?,
        _ => return None,
    })
}

/// The same value in another type, if that needs no rounding and fits. An exact number may become a double.
fn convert(scalar: &Scalar, to: Type) -> Option<Scalar> {
    let value = match scalar.value {
        Value::Exact(value) if is_number(scalar.ty) && to == Type::Float64 => {
            Value::float(nearest_quotient(value, 1, -scalar.ty.scale().cast_signed()))
        }
        Value::Exact(value) if to.is_exact() => {
            let units = |ty: Type| ty.per_day().map_or(10_i128.pow(ty.scale().into()), i128::from);
            let (from, into) = (units(scalar.ty), units(to));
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

impl Translator<'_> {
    /// What has no type is taken to be NULL, which an expression of parameters need not be.
    pub(super) fn check_typed(&self, node: NodeId) -> Result<()> {
        let defining = |node: NodeId| match &self.dag[node].op {
            Op::Parameter(name, _) if !self.parameters.contains_key(&**name) => Some(name),
            _ => None,
        };
        match self.dag.pre_order(node).find_map(defining) {
            Some(name) => Err(super::untyped_parameter(name, self.source)),
            None => Ok(()),
        }
    }

    pub(super) fn parameter(&mut self, name: &str) -> Typed {
        let arrow = self.parameters.get(name).cloned().unwrap_or(DataType::Null);
        let ty = Type::from_arrow(&arrow).unwrap_or(Type::Bool);
        Typed { node: self.dag.add(Op::Parameter(name.into(), ty), []), arrow }
    }

    /// Gives a type to a NULL, a parameter or a string literal that meets a value of the type `other`.
    pub(super) fn adapt(&mut self, value: Typed, other: &DataType) -> Result<Typed> {
        let Some(ty) = Type::from_arrow(other).filter(|_| !other.is_null()) else { return Ok(value) };
        match self.text_of(value.node) {
            Some(text) if is_decimal(ty) => {
                self.coerce(value, &decimal(whole_digits(ty).max(20), ty.scale().max(places_in(&text))).to_arrow())
            }
            Some(_) if ty.is_float() => self.coerce(value, other),
            Some(_) if !ty.is_string() => self.coerce(value, &widened(other)),
            _ if !value.arrow.is_null() => Ok(value),
            _ if matches!(self.dag[value.node].op, Op::Parameter(..)) => self.coerce(value, &widened(other)),
            _ => self.coerce(value, other),
        }
    }

    /// Adapts values to each other, and finds their common type.
    fn meet(&mut self, values: Vec<Typed>) -> Result<(Vec<Typed>, DataType)> {
        let values = self.share_zone(values)?;
        let common = |this: &Self, values: Vec<&Typed>| {
            values.into_iter().try_fold(DataType::Null, |so_far, value| match common_type(&so_far, &value.arrow) {
                Some(arrow) => Ok(arrow),
                None => {
                    let so_far = Type::from_arrow(&so_far).unwrap_or(Type::Bool);
                    this.invalid(format!("the types {so_far} and {} do not match", value.ty()))
                }
            })
        };
        let mut firm = common(self, values.iter().filter(|value| self.text_of(value.node).is_none()).collect())?;
        if firm.is_null() {
            firm = common(self, values.iter().collect())?;
        }
        let values: Vec<_> = values.into_iter().map(|value| self.adapt(value, &firm)).try_collect()?;
        let arrow = common(self, values.iter().collect())?;
        Ok((values, arrow))
    }

    /// Gives the type to those of the values that are literals which it holds.
    pub(super) fn convert_literals<'v>(&mut self, values: impl IntoIterator<Item = &'v mut Typed>, ty: Type) {
        for value in values {
            if let Some(literal) = self.literal_of(value.node).and_then(|scalar| convert(scalar, ty)) {
                *value = Typed { node: self.dag.literal(literal), arrow: ty.to_arrow() };
            }
        }
    }

    /// Brings values to one type.
    pub(super) fn unify(&mut self, mut values: Vec<Typed>) -> Result<(Vec<NodeId>, DataType)> {
        // Only a decimal holds this type and a signed one, and `coalesce(u, 0) / 2` would then not truncate.
        if values.iter().any(|value| value.arrow == DataType::UInt64) {
            self.convert_literals(values.iter_mut().filter(|value| value.arrow.is_signed_integer()), Type::UInt64);
        }
        let is_mixed = self.mixes_local_times(&values);
        let (values, arrow) = self.meet(values)?;
        let nodes = values.into_iter().map(|value| self.coerce(value, &arrow).map(|it| it.node)).try_collect()?;
        Ok((nodes, if is_mixed { marked_as_mixed(&arrow) } else { arrow }))
    }

    /// Makes values comparable with the fewest casts: exact ones need only the same scale or unit.
    pub(super) fn comparable(&mut self, values: Vec<Typed>) -> Result<Vec<NodeId>> {
        let (mut values, mut arrow) = self.meet(values)?;
        if arrow.is_floating() && values.iter().any(|value| value.arrow != arrow) {
            arrow = DataType::Float64;
        }
        if Type::from_arrow(&arrow).is_none_or(|ty| !ty.is_exact()) {
            return values.into_iter().map(|value| self.coerce(value, &arrow).map(|it| it.node)).try_collect();
        }
        if let Some(varying) = values.iter().find(|value| self.literal_of(value.node).is_none()).map(Typed::ty) {
            self.convert_literals(&mut values, varying);
        }
        let finest = values.iter().map(Typed::ty).max_by_key(|ty| (ty.scale(), ty.per_day())).unwrap_or(Type::Bool);
        let align = |value: Typed| match finest.per_day() {
            // Nanoseconds do not reach the year 9999, but its first day can still be a bound.
            Some(per_day) if self.literal_of(value.node).is_some_and(|it| convert(it, finest).is_none()) => {
                let factor = per_day / value.ty().per_day().unwrap_or(1);
                Ok(self.with(decimal(38, 0), value.node, Arithmetic::Multiply, factor.into()))
            }
            Some(_) => self.coerce(value, &finest.to_arrow()).map(|it| it.node),
            None => self.rescale(value, finest.scale()),
        };
        values.into_iter().map(align).try_collect()
    }

    /// An exact number with at least as many decimal places as it has.
    pub(super) fn rescale(&mut self, value: Typed, scale: u8) -> Result<NodeId> {
        let ty = value.ty();
        if ty.scale() == scale {
            return Ok(value.node);
        }
        Ok(self.coerce(value, &decimal(whole_digits(ty), scale).to_arrow())?.node)
    }

    pub(super) fn compare(&mut self, comparison: Comparison, a: Typed, b: Typed) -> Result<NodeId> {
        let operands = self.comparable(vec![a, b])?;
        Ok(self.dag.add(Op::Compare(comparison), operands))
    }
}
