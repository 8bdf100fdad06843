//! The types of values. Every type admits NULL.

use std::fmt;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit as ArrowUnit};
use serde::{Deserialize, Serialize};

use super::interned::Interned;
use super::{IntervalFields, Nested, Range, TimeZone};

/// Code that treats types differently matches exhaustively on the type, its [`Kind`] or its [`Repr`], or else lists the
/// types that it accepts. So a new type is never taken for an old one.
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
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    /// The builder turns what a zone means into nodes of its own, so the types in a plan are all [`Self::stored`].
    #[serde(with = "unit_alone")]
    Timestamp(TimeUnit, TimeZone),
    Text,
    Binary,
    /// A list, a struct or a map.
    Nested(#[serde(with = "super::nested::by_value")] Interned<Nested>),
    /// An exact length of time, as between two timestamps.
    Duration(TimeUnit),
    /// Months, days and microseconds, packed as [`IntervalFields`] says.
    Interval,
    /// A time of day, in ticks since midnight.
    Time(TimeUnit),
}

/// The families of types that queries tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Integer,
    Decimal,
    Float,
    /// A date or a timestamp.
    Moment,
    /// A duration or an interval.
    Length,
    TimeOfDay,
    String,
    Nested,
}

/// What the values of a type are underneath.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repr {
    /// Integers: booleans (0 and 1), decimals (unscaled), dates (days since 1970) and timestamps (ticks since 1970) too.
    Exact,
    Float,
    /// Strings, and nested values.
    Bytes,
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

    pub fn nanoseconds(self) -> i128 {
        (1_000_000_000 / self.per_second()).into()
    }
}

impl From<ArrowUnit> for TimeUnit {
    fn from(unit: ArrowUnit) -> Self {
        match unit {
            ArrowUnit::Second => Self::Second,
            ArrowUnit::Millisecond => Self::Millisecond,
            ArrowUnit::Microsecond => Self::Microsecond,
            ArrowUnit::Nanosecond => Self::Nanosecond,
        }
    }
}

impl From<TimeUnit> for ArrowUnit {
    fn from(unit: TimeUnit) -> Self {
        [Self::Second, Self::Millisecond, Self::Microsecond, Self::Nanosecond][unit as usize]
    }
}

impl Type {
    /// A timestamp without a zone.
    pub const fn timestamp(unit: TimeUnit) -> Self {
        Self::Timestamp(unit, TimeZone::None)
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => Kind::Integer,
            Self::UInt8 | Self::UInt16 | Self::UInt32 | Self::UInt64 => Kind::Integer,
            Self::Float32 | Self::Float64 => Kind::Float,
            Self::Decimal { .. } => Kind::Decimal,
            Self::Date | Self::Timestamp(..) => Kind::Moment,
            Self::Duration(_) | Self::Interval => Kind::Length,
            Self::Time(_) => Kind::TimeOfDay,
            Self::Text | Self::Binary => Kind::String,
            Self::Nested(_) => Kind::Nested,
        }
    }

    pub fn repr(self) -> Repr {
        match self.kind() {
            Kind::Bool | Kind::Integer | Kind::Decimal | Kind::Moment | Kind::Length | Kind::TimeOfDay => Repr::Exact,
            Kind::Float => Repr::Float,
            Kind::String | Kind::Nested => Repr::Bytes,
        }
    }

    /// The values of an exact type, or `None` for floats and strings.
    pub fn range(self) -> Option<Range> {
        let unsigned = |bits: u32| Range::new(0, (1 << bits) - 1);
        Some(match self {
            Self::Bool => unsigned(1),
            Self::Int8 => Range::signed(8),
            Self::Int16 => Range::signed(16),
            Self::Int32 | Self::Date | Self::Time(TimeUnit::Second | TimeUnit::Millisecond) => Range::signed(32),
            Self::Int64 | Self::Timestamp(..) | Self::Duration(_) | Self::Time(_) => Range::signed(64),
            Self::Interval => IntervalFields::range(),
            Self::UInt8 => unsigned(8),
            Self::UInt16 => unsigned(16),
            Self::UInt32 => unsigned(32),
            Self::UInt64 => unsigned(64),
            Self::Decimal { precision, .. } => {
                let largest = 10_i128.pow(precision.into()) - 1;
                Range::new(-largest, largest)
            }
            Self::Float32 | Self::Float64 | Self::Text | Self::Binary | Self::Nested(_) => return None,
        })
    }

    pub fn is_exact(self) -> bool {
        self.repr() == Repr::Exact
    }

    pub fn is_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// Whether tables and kernels hold it as a string of bytes, as they do nested values too.
    pub fn is_string(self) -> bool {
        self.repr() == Repr::Bytes
    }

    /// Only a timestamp can have one.
    pub fn zone(self) -> TimeZone {
        if let Self::Timestamp(_, zone) = self { zone } else { TimeZone::None }
    }

    /// A timestamp with another zone. Any other type stays as it is.
    pub fn with_zone(self, zone: TimeZone) -> Self {
        if let Self::Timestamp(unit, _) = self { Self::Timestamp(unit, zone) } else { self }
    }

    /// The type as plans, tables and kernels know it, which is without a zone.
    pub fn stored(self) -> Self {
        self.nested().map_or(self.with_zone(TimeZone::None), |nested| nested.map_parts(Self::stored).into())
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
            Self::Timestamp(unit, _) => Some(unit.per_second() * 86_400),
            _ => None,
        }
    }

    /// The underlying integer of 1, or for a date or timestamp that of one day.
    pub fn unit(self) -> i128 {
        self.per_day().map_or(10_i128.pow(self.scale().into()), i128::from)
    }

    /// The [`Self::stored`] type that holds the values of an Arrow type, if there is one.
    pub fn from_arrow(arrow: &DataType) -> Option<Self> {
        Self::from_arrow_zoned(arrow).map(Self::stored)
    }

    /// The type that a query sees in an Arrow type, if there is one. A column of Arrow's null type is boolean.
    pub fn from_arrow_zoned(arrow: &DataType) -> Option<Self> {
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
            DataType::Duration(unit) => Self::Duration((*unit).into()),
            // Arrow's reader gives Parquet's intervals another unit, and drops their months.
            DataType::Interval(IntervalUnit::MonthDayNano) => Self::Interval,
            DataType::Time32(unit) | DataType::Time64(unit) => Self::Time((*unit).into()),
            DataType::Timestamp(unit, zone) => Self::Timestamp((*unit).into(), TimeZone::from_arrow(zone.as_deref())),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Self::Binary
            }
            DataType::Dictionary(_, values) => return Self::from_arrow_zoned(values),
            _ => Nested::from_arrow(arrow)?.into(),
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
            Self::Duration(unit) => DataType::Duration(unit.into()),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Time(unit @ (TimeUnit::Second | TimeUnit::Millisecond)) => DataType::Time32(unit.into()),
            Self::Time(unit) => DataType::Time64(unit.into()),
            Self::Timestamp(unit, zone) => DataType::Timestamp(unit.into(), zone.to_arrow().map(Into::into)),
            Self::Text => DataType::Utf8View,
            Self::Binary => DataType::BinaryView,
            Self::Nested(nested) => nested.get().to_arrow(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Duration(unit) => write!(f, "duration({})", *unit as u8 * 3),
            Self::Time(unit) => write!(f, "time({})", *unit as u8 * 3),
            Self::Timestamp(unit, _) => write!(f, "timestamp({})", *unit as u8 * 3),
            Self::Nested(nested) => nested.get().fmt(f),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

mod unit_alone {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{TimeUnit, TimeZone};

    pub fn serialize<S: Serializer>(unit: &TimeUnit, _: &TimeZone, serializer: S) -> Result<S::Ok, S::Error> {
        unit.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(TimeUnit, TimeZone), D::Error> {
        Ok((TimeUnit::deserialize(deserializer)?, TimeZone::None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::{Dag, Scalar};

    #[test]
    fn a_zone_is_in_a_type_but_never_in_a_plan() {
        let paris = Type::Timestamp(TimeUnit::Second, TimeZone::named("Europe/Paris"));
        assert_eq!(Type::from_arrow_zoned(&paris.to_arrow()), Some(paris));

        let (mut dag, stored) = (Dag::default(), Type::timestamp(TimeUnit::Second));
        assert_eq!(dag.literal(Scalar::null(paris)), dag.literal(Scalar::null(stored)));
        assert_eq!(serde_json::to_string(&stored).unwrap(), r#"{"Timestamp":"Second"}"#);
        assert_eq!(serde_json::from_str::<Type>(r#"{"Timestamp":"Second"}"#).unwrap(), stored);
    }
}
