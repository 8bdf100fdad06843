//! Polars' data types, and how we hold each.

use std::fmt;

use serde::Deserialize;

use self::DType::*;
use super::{Result, refuse};
use crate::build::fluent::WIDE;
use crate::node::{Range, TimeUnit, Type};

/// The number in a variant tells apart types that differ in more than it says.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum DType<'a> {
    Null,
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    Int128,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    UInt128,
    Float32,
    Float64,
    /// The precision and the scale.
    Decimal(u8, u8),
    #[serde(rename = "String")]
    Text,
    Binary,
    Categorical(usize),
    Enum(usize),
    Date,
    Time,
    /// With the name of its zone.
    Datetime(Unit, Option<&'a str>),
    Duration(Unit),
    /// A `List`, an `Array` or a `Struct`, with that name and the type that holds it.
    Nested(&'a str, usize, Type),
    /// One that we cannot hold, such as a list of categories, with the name of its kind.
    Other(&'a str, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Ms,
    Us,
    Ns,
}

impl Unit {
    /// In nanoseconds.
    pub fn tick(self) -> i128 {
        1000_i128.pow(2 - self as u32)
    }

    pub fn timestamp(self) -> Type {
        Type::timestamp([TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond][self as usize])
    }
}

impl<'a> DType<'a> {
    /// An `Enum` is held as its codes, a `Categorical` as its text, and a `Duration` or a `Time` as its ticks.
    pub fn held(self) -> Result<Type> {
        Ok(match self {
            Null | Boolean => Type::Bool,
            Int8 => Type::Int8,
            Int16 => Type::Int16,
            Int32 => Type::Int32,
            Int64 | Time | Duration(_) => Type::Int64,
            UInt8 => Type::UInt8,
            UInt16 => Type::UInt16,
            UInt32 | Enum(_) => Type::UInt32,
            UInt64 => Type::UInt64,
            // Values of over 38 digits do not fit, and make the query fail.
            Int128 | UInt128 => WIDE,
            Float32 => Type::Float32,
            Float64 => Type::Float64,
            Decimal(precision, scale) => Type::Decimal { precision, scale },
            Text | Categorical(_) => Type::Text,
            Binary => Type::Binary,
            Date => Type::Date,
            Datetime(unit, _) => unit.timestamp(),
            Nested(.., ty) => ty,
            Other(name, _) => return refuse(format!("values of type {name}")),
        })
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Nested(..))
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Int128 | UInt128)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, UInt8 | UInt16 | UInt32 | UInt64 | UInt128)
    }

    pub fn is_integer(self) -> bool {
        self.is_unsigned() || matches!(self, Int8 | Int16 | Int32 | Int64 | Int128)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Float32 | Float64)
    }

    pub fn is_decimal(self) -> bool {
        matches!(self, Decimal(..))
    }

    /// An integer or a float, but not a decimal.
    pub fn is_number(self) -> bool {
        self.is_integer() || self.is_float()
    }

    /// A number, a decimal or a boolean.
    pub fn is_numeric(self) -> bool {
        self.is_number() || matches!(self, Boolean | Decimal(..))
    }

    pub fn is_moment(self) -> bool {
        matches!(self, Date | Datetime(..))
    }

    pub fn is_duration(self) -> bool {
        matches!(self, Duration(_))
    }

    pub fn is_temporal(self) -> bool {
        self.is_moment() || matches!(self, Time | Duration(_))
    }

    /// The values of an integer type that we hold.
    pub fn range(self) -> Option<Range> {
        let range = self.held().ok()?.range().filter(|_| self.is_integer())?;
        Some(Range::new(if self.is_unsigned() { 0 } else { range.min }, range.max))
    }

    /// That of a datetime, a duration or a time.
    pub fn unit(self) -> Unit {
        if let Datetime(unit, _) | Duration(unit) = self { unit } else { Unit::Ns }
    }

    pub fn zone(self) -> Option<&'a str> {
        if let Datetime(_, zone) = self { zone } else { None }
    }

    /// For a refusal. Whether a wide integer is held depends on its values, so its name alone would mislead.
    pub fn described(self, is_held: bool) -> String {
        format!("{self}{}", if self.is_wide() && !is_held { " with over 38 digits" } else { "" })
    }
}

/// Polars' name for it, without its parameters.
impl fmt::Display for DType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Text => f.write_str("String"),
            Nested(name, ..) | Other(name, _) => f.write_str(name),
            _ => f.write_str(format!("{self:?}").split('(').next().unwrap_or_default()),
        }
    }
}
