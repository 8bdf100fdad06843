//! Single values: literals, parameters and samples.

mod list;

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Float64Type, Int64Type, UInt64Type};
use arrow::error::ArrowError;
use arrow::temporal_conversions::date32_to_datetime;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{IntervalFields, Type};

/// A double, held as its bits so that nodes can be hashed. The derived order is not the numeric one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Float(u64);

impl Float {
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// A value without its type. A `Float32` is held as the double that equals it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    Null,
    Exact(i128),
    Float(Float),
    Bytes(Arc<[u8]>),
}

impl Value {
    pub fn float(value: f64) -> Self {
        Self::Float(Float(value.to_bits()))
    }

    pub fn bytes(value: impl AsRef<[u8]>) -> Self {
        Self::Bytes(value.as_ref().into())
    }

    /// Strings that lie at the same address, as the rows of a dictionary do, share one copy.
    pub fn of_strings<'a>(strings: impl IntoIterator<Item = Option<&'a [u8]>>) -> Vec<Self> {
        let mut copies = rustc_hash::FxHashMap::<*const [u8], Self>::default();
        let mut copy = |string: &[u8]| copies.entry(string).or_insert_with(|| Self::bytes(string)).clone();
        strings.into_iter().map(|string| string.map_or(Self::Null, &mut copy)).collect()
    }

    pub fn as_exact(&self) -> Option<i128> {
        match self {
            Self::Exact(value) => Some(*value),
            _ => None,
        }
    }

    /// The values of a short array.
    pub fn from_array(array: &dyn Array) -> Result<Vec<Self>, ArrowError> {
        use arrow::compute::cast;
        fn all<T>(values: impl IntoIterator<Item = Option<T>>, make: impl Fn(T) -> Value) -> Vec<Value> {
            values.into_iter().map(|value| value.map_or(Value::Null, &make)).collect()
        }
        let unsupported = || ArrowError::NotYetImplemented(format!("values of type {}", array.data_type()));
        let ty = Type::from_arrow(array.data_type()).ok_or_else(unsupported)?;
        let array = match array.data_type() {
            _ if ty.is_nested() => Arc::new(super::nested::arrays::pack(array, ty)?),
            DataType::Timestamp(..) => array.slice(0, array.len()),
            _ => cast(array, &ty.to_arrow())?,
        };
        Ok(match ty {
            Type::Text => Self::of_strings(array.as_string_view().iter().map(|it| it.map(str::as_bytes))),
            Type::Binary | Type::Nested(_) => Self::of_strings(array.as_binary_view()),
            Type::Float32 | Type::Float64 => {
                all(cast(&array, &DataType::Float64)?.as_primitive::<Float64Type>(), Self::float)
            }
            Type::Decimal { .. } => all(array.as_primitive::<Decimal128Type>(), Self::Exact),
            Type::Interval => all(&IntervalFields::pack_array(&array)?, Self::Exact),
            Type::UInt64 => all(array.as_primitive::<UInt64Type>(), |value| Self::Exact(value.into())),
            Type::Bool
            | Type::Int8
            | Type::Int16
            | Type::Int32
            | Type::Int64
            | Type::UInt8
            | Type::UInt16
            | Type::UInt32
            | Type::Date
            | Type::Duration(_)
            | Type::Time(_)
            | Type::Timestamp(..) => {
                all(cast(&array, &DataType::Int64)?.as_primitive::<Int64Type>(), |value| Self::Exact(value.into()))
            }
        })
    }
}

/// A value with its type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Scalar {
    pub ty: Type,
    pub value: Value,
}

impl Scalar {
    pub fn null(ty: Type) -> Self {
        Self { ty, value: Value::Null }
    }

    pub fn exact(ty: Type, value: i128) -> Self {
        Self { ty, value: Value::Exact(value) }
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self::exact(Type::Bool, value.into())
    }
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self::exact(Type::Int64, value.into())
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self { ty: Type::Float64, value: Value::float(value) }
    }
}

impl From<&str> for Scalar {
    fn from(value: &str) -> Self {
        Self { ty: Type::Text, value: Value::bytes(value) }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.value, self.ty) {
            (Value::Null, _) => f.write_str("NULL"),
            (Value::Float(value), _) => write!(f, "{:?}", value.get()),
            (Value::Bytes(bytes), Type::Text) => write!(f, "'{}'", String::from_utf8_lossy(bytes).escape_debug()),
            (value, ty @ Type::Nested(_)) => {
                let types = ty.parts().collect_vec().into_iter().cycle();
                let parts = value.parts(ty).into_iter().zip(types).map(|(value, ty)| Self { ty, value }).format(", ");
                if ty.item().is_some() { write!(f, "[{parts}]") } else { write!(f, "{{{parts}}}") }
            }
            (Value::Bytes(bytes), _) => write!(f, "b'{}'", bytes.escape_ascii()),
            (&Value::Exact(value), Type::Bool) => write!(f, "{}", value != 0),
            (&Value::Exact(value), Type::Decimal { scale, .. }) => {
                f.write_str(&Decimal128Type::format_decimal(value, 38, scale.cast_signed()))
            }
            (&Value::Exact(days), Type::Date) => match i32::try_from(days).ok().and_then(date32_to_datetime) {
                Some(moment) => write!(f, "{}", moment.date()),
                None => write!(f, "{days}::date"),
            },
            (Value::Exact(ticks), ty @ Type::Timestamp(..)) => write!(f, "{ticks}::{ty}"),
            (&Value::Exact(ticks), Type::Duration(unit) | Type::Time(unit)) => {
                IntervalFields::of_duration(ticks, unit).fmt(f)
            }
            (&Value::Exact(value), Type::Interval) => IntervalFields::unpacked(value).fmt(f),
            (Value::Exact(value), _) => write!(f, "{value}"),
        }
    }
}
