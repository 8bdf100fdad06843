//! Substrait's literals.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, lit};
use substrait_prost::expression::Literal;
use substrait_prost::expression::literal::interval_day_to_second::PrecisionMode;
use substrait_prost::expression::literal::{Decimal, IntervalDayToSecond, IntervalYearToMonth, LiteralType};

use super::{kind_of, required, types};
use crate::Result;
use crate::frontend::foreign::{bug, lacking, wrong};

#[expect(deprecated)]
pub(super) fn read(literal: &Literal) -> Result<Expr> {
    Ok(lit(match required(literal.literal_type.as_ref(), "the value of a literal")? {
        LiteralType::Boolean(value) => ScalarValue::from(*value),
        LiteralType::I8(value) => narrow::<i8>(*value)?,
        LiteralType::I16(value) => narrow::<i16>(*value)?,
        LiteralType::I32(value) => (*value).into(),
        LiteralType::I64(value) => (*value).into(),
        LiteralType::Fp32(value) => (*value).into(),
        LiteralType::Fp64(value) => (*value).into(),
        LiteralType::String(text) | LiteralType::FixedChar(text) => ScalarValue::Utf8View(Some(text.clone())),
        LiteralType::VarChar(text) => ScalarValue::Utf8View(Some(text.value.clone())),
        LiteralType::Binary(bytes) | LiteralType::FixedBinary(bytes) => ScalarValue::Binary(Some(bytes.clone())),
        LiteralType::Date(days) => ScalarValue::Date32(Some(*days)),
        LiteralType::Timestamp(ticks) => moment(*ticks, types::timestamp(6, false)?)?,
        LiteralType::TimestampTz(ticks) => moment(*ticks, types::timestamp(6, true)?)?,
        LiteralType::PrecisionTimestamp(it) => moment(it.value, types::timestamp(it.precision, false)?)?,
        LiteralType::PrecisionTimestampTz(it) => moment(it.value, types::timestamp(it.precision, true)?)?,
        LiteralType::Decimal(it) => decimal(it)?,
        LiteralType::IntervalYearToMonth(months) => interval(*months, Default::default())?,
        LiteralType::IntervalDayToSecond(time) => interval(Default::default(), *time)?,
        LiteralType::IntervalCompound(it) => {
            interval(it.interval_year_to_month.unwrap_or_default(), it.interval_day_to_second.unwrap_or_default())?
        }
        LiteralType::Null(ty) => ScalarValue::try_from(types::arrow(ty)?).map_err(bug)?,
        other => return lacking(format!("literals of the type {}", kind_of(other))),
    }))
}

fn narrow<T: TryFrom<i32> + Into<ScalarValue>>(value: i32) -> Result<ScalarValue> {
    T::try_from(value).map(T::into).or_else(|_| wrong(format!("{value} is not an i{}", 8 * size_of::<T>())))
}

fn moment(ticks: i64, ty: DataType) -> Result<ScalarValue> {
    ScalarValue::from(ticks).cast_to(&ty).map_err(bug)
}

fn decimal(it: &Decimal) -> Result<ScalarValue> {
    let (precision, scale) = types::decimal(it.precision, it.scale)?;
    let Ok(value) = it.value[..].try_into().map(i128::from_le_bytes) else {
        return wrong(format!("a decimal has {} bytes, not 16", it.value.len()));
    };
    if value.unsigned_abs() >= 10_u128.pow(precision.into()) {
        return wrong(format!("a decimal of precision {precision} has the digits {value}"));
    }
    Ok(ScalarValue::Decimal128(Some(value), precision, scale))
}

fn interval(calendar: IntervalYearToMonth, time: IntervalDayToSecond) -> Result<ScalarValue> {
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
            Ok(ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, time.days, nanoseconds))))
        }
        _ => wrong("an interval is too long"),
    }
}
