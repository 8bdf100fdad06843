//! Substrait's literals.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use substrait_prost::expression::Literal;
use substrait_prost::expression::literal::interval_day_to_second::PrecisionMode;
use substrait_prost::expression::literal::{Decimal, IntervalDayToSecond, IntervalYearToMonth, LiteralType};

use super::{kind_of, required, types};
use crate::Result;
use crate::build::Builder;
use crate::build::interval::{Term, literal_interval};
use crate::frontend::import::{lacking, wrong};
use crate::node::Value;

#[expect(deprecated)]
pub(super) fn read(cx: &mut Builder, literal: &Literal) -> Result<Term> {
    let (value, arrow) = match required(literal.literal_type.as_ref(), "the value of a literal")? {
        LiteralType::Boolean(value) => (exact(*value), DataType::Boolean),
        LiteralType::I8(value) => (narrow::<i8>(*value)?, DataType::Int8),
        LiteralType::I16(value) => (narrow::<i16>(*value)?, DataType::Int16),
        LiteralType::I32(value) => (exact(*value), DataType::Int32),
        LiteralType::I64(value) => (exact(*value), DataType::Int64),
        LiteralType::Fp32(value) => (Value::float((*value).into()), DataType::Float32),
        LiteralType::Fp64(value) => (Value::float(*value), DataType::Float64),
        LiteralType::String(text) | LiteralType::FixedChar(text) => (Value::bytes(text), DataType::Utf8View),
        LiteralType::VarChar(text) => (Value::bytes(&text.value), DataType::Utf8View),
        LiteralType::Binary(bytes) | LiteralType::FixedBinary(bytes) => (Value::bytes(bytes), DataType::Binary),
        LiteralType::Date(days) => (exact(*days), DataType::Date32),
        LiteralType::Timestamp(ticks) => (exact(*ticks), types::timestamp(6, false)?),
        LiteralType::TimestampTz(ticks) => (exact(*ticks), types::timestamp(6, true)?),
        LiteralType::PrecisionTimestamp(it) => (exact(it.value), types::timestamp(it.precision, false)?),
        LiteralType::PrecisionTimestampTz(it) => (exact(it.value), types::timestamp(it.precision, true)?),
        LiteralType::Decimal(it) => decimal(it)?,
        LiteralType::Null(ty) => (Value::Null, types::arrow(ty)?),
        LiteralType::IntervalYearToMonth(months) => return interval(cx, Some(*months), None),
        LiteralType::IntervalDayToSecond(time) => return interval(cx, None, Some(*time)),
        LiteralType::IntervalCompound(it) => return interval(cx, it.interval_year_to_month, it.interval_day_to_second),
        other => return lacking(format!("literals of the type {}", kind_of(other))),
    };
    Ok(Term::Value(cx.literal_as(value, arrow)))
}

fn exact(value: impl Into<i128>) -> Value {
    Value::Exact(value.into())
}

fn narrow<T: TryFrom<i32> + Into<i128>>(value: i32) -> Result<Value> {
    T::try_from(value).map(exact).or_else(|_| wrong(format!("{value} is not an i{}", 8 * size_of::<T>())))
}

fn decimal(it: &Decimal) -> Result<(Value, DataType)> {
    let arrow = types::decimal(it.precision, it.scale)?;
    let Ok(value) = it.value[..].try_into().map(i128::from_le_bytes) else {
        return wrong(format!("a decimal has {} bytes, not 16", it.value.len()));
    };
    if value.unsigned_abs() >= 10_u128.pow(it.precision.unsigned_abs()) {
        return wrong(format!("a decimal of precision {} has the digits {value}", it.precision));
    }
    Ok((Value::Exact(value), arrow))
}

fn interval(cx: &mut Builder, months: Option<IntervalYearToMonth>, time: Option<IntervalDayToSecond>) -> Result<Term> {
    let (calendar, time) = (months.unwrap_or_default(), time.unwrap_or_default());
    #[expect(deprecated)]
    let fraction = match time.precision_mode {
        Some(PrecisionMode::Microseconds(microseconds)) => i128::from(microseconds) * 1000,
        _ if time.subseconds == 0 => 0,
        Some(PrecisionMode::Precision(digits @ 0..=9)) => i128::from(time.subseconds) * 10_i128.pow(9 - digits as u32),
        Some(PrecisionMode::Precision(digits)) => return lacking(format!("intervals of precision {digits}")),
        None => return wrong("the precision of an interval is missing"),
    };
    let months = i64::from(calendar.years) * 12 + i64::from(calendar.months);
    match (months.try_into(), (i128::from(time.seconds) * 1_000_000_000 + fraction).try_into()) {
        (Ok(months), Ok(nanoseconds)) => {
            Ok(Term::Interval(literal_interval(cx, IntervalMonthDayNano::new(months, time.days, nanoseconds))))
        }
        _ => wrong("an interval is too long"),
    }
}
