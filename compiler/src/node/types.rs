//! The types of values. Every type admits NULL.

use std::fmt;

use arrow::datatypes::{DataType, TimeUnit as ArrowUnit};
use serde::{Deserialize, Serialize};

use super::Range;

/// A type is *exact* if its values are integers underneath: booleans (0 and 1), integers, decimals (unscaled),
/// dates (days since 1970) and timestamps (ticks since 1970). The others are floats and byte strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Type {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    Decimal { precision: u8, scale: u8 },
    Date,
    Timestamp(TimeUnit),
    Text,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TimeUnit {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl TimeUnit {
    pub fn per_second(self) -> i64 {
        1000_i64.pow(self as u32)
    }
}

impl Type {
    /// The values of an exact type, or `None` for floats and strings.
    pub fn range(self) -> Option<Range> {
        let unsigned = |bits: u32| Range::new(0, (1 << bits) - 1);
        Some(match self {
            Self::Bool => unsigned(1),
            Self::Int8 => Range::signed(8),
            Self::Int16 => Range::signed(16),
            Self::Int32 | Self::Date => Range::signed(32),
            Self::Int64 | Self::Timestamp(_) => Range::signed(64),
            Self::UInt8 => unsigned(8),
            Self::UInt16 => unsigned(16),
            Self::UInt32 => unsigned(32),
            Self::UInt64 => unsigned(64),
            Self::Decimal { precision, .. } => {
                let largest = 10_i128.pow(precision.into()) - 1;
                Range::new(-largest, largest)
            }
            Self::Float32 | Self::Float64 | Self::Text | Self::Binary => return None,
        })
    }

    pub fn is_exact(self) -> bool {
        !self.is_float() && !self.is_string()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }

    pub fn is_string(self) -> bool {
        matches!(self, Self::Text | Self::Binary)
    }

    /// Digits after the decimal point: zero for every type but a decimal.
    pub fn scale(self) -> u8 {
        match self {
            Self::Decimal { scale, .. } => scale,
            _ => 0,
        }
    }

    /// How many of a date's or timestamp's units make a day.
    pub fn per_day(self) -> Option<i64> {
        match self {
            Self::Date => Some(1),
            Self::Timestamp(unit) => Some(unit.per_second() * 86_400),
            _ => None,
        }
    }

    /// The type that holds the values of an Arrow type, if there is one. A column of Arrow's null type is boolean.
    pub fn from_arrow(arrow: &DataType) -> Option<Self> {
        Some(match arrow {
            DataType::Boolean | DataType::Null => Self::Bool,
            DataType::Int8 => Self::Int8,
            DataType::Int16 => Self::Int16,
            DataType::Int32 => Self::Int32,
            DataType::Int64 => Self::Int64,
            DataType::UInt8 => Self::UInt8,
            DataType::UInt16 => Self::UInt16,
            DataType::UInt32 => Self::UInt32,
            DataType::UInt64 => Self::UInt64,
            DataType::Float16 | DataType::Float32 => Self::Float32,
            DataType::Float64 => Self::Float64,
            &(DataType::Decimal32(precision @ 1..=38, scale)
            | DataType::Decimal64(precision @ 1..=38, scale)
            | DataType::Decimal128(precision @ 1..=38, scale)
            | DataType::Decimal256(precision @ 1..=38, scale)) => {
                Self::Decimal { precision, scale: u8::try_from(scale).ok().filter(|&scale| scale <= 38)? }
            }
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(unit, _) => Self::Timestamp(match unit {
                ArrowUnit::Second => TimeUnit::Second,
                ArrowUnit::Millisecond => TimeUnit::Millisecond,
                ArrowUnit::Microsecond => TimeUnit::Microsecond,
                ArrowUnit::Nanosecond => TimeUnit::Nanosecond,
            }),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Self::Binary
            }
            DataType::Dictionary(_, values) => return Self::from_arrow(values),
            _ => return None,
        })
    }

    /// The usual Arrow type for these values. Strings take the view form, which has no limit on their total size.
    pub fn to_arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt8 => DataType::UInt8,
            Self::UInt16 => DataType::UInt16,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
            Self::Date => DataType::Date32,
            Self::Timestamp(TimeUnit::Second) => DataType::Timestamp(ArrowUnit::Second, None),
            Self::Timestamp(TimeUnit::Millisecond) => DataType::Timestamp(ArrowUnit::Millisecond, None),
            Self::Timestamp(TimeUnit::Microsecond) => DataType::Timestamp(ArrowUnit::Microsecond, None),
            Self::Timestamp(TimeUnit::Nanosecond) => DataType::Timestamp(ArrowUnit::Nanosecond, None),
            Self::Text => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Timestamp(unit) => write!(f, "timestamp({})", *unit as u8 * 3),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}
