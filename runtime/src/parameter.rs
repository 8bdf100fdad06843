//! Values for a query's `$name` parameters, and their conversion to the types that the query gives them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray, UInt64Array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use planfuse_compiler::node::{Kind, Scalar, TimeUnit, Type, Value, ZonedParameter, lacks_offset};

use crate::{Diagnostic, Error, Result, Zone};

/// A parameter's value: a boolean, a number, text, bytes, an Arrow array of one value, or `None` for NULL.
///
/// Text is parsed as the parameter's type, so `"1998-09-02"` serves for a date and `"0.05"` for a decimal. A value
/// that would have to be rounded is refused, unless the parameter is a float. A date, or a time without an offset or a
/// zone, is in the zone of the timestamps that it meets.
#[derive(Clone, Debug)]
pub struct Parameter(Option<ArrayRef>);

macro_rules! parameters_from {
    ($($from:ty => $array:ty as $element:ty),*) => {$(
        impl From<$from> for Parameter {
            fn from(value: $from) -> Self {
                Self(Some(Arc::new(<$array>::from(vec![<$element>::from(value)]))))
            }
        }
    )*};
}

parameters_from!(bool => BooleanArray as bool, i32 => Int64Array as i64, i64 => Int64Array as i64,
    u32 => UInt64Array as u64, u64 => UInt64Array as u64, f32 => Float64Array as f64, f64 => Float64Array as f64,
    &str => StringArray as String, String => StringArray as String, &[u8] => BinaryArray as &[u8]);

impl From<ArrayRef> for Parameter {
    fn from(array: ArrayRef) -> Self {
        Self(Some(array))
    }
}

impl<T: Into<Parameter>> From<Option<T>> for Parameter {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(None), Into::into)
    }
}

impl Parameter {
    /// A timestamp in UTC.
    pub(crate) fn to_instant(&self, parameter: &ZonedParameter, ty: Type) -> Result<Value> {
        let ZonedParameter { name, is_date, zone } = *parameter;
        let value = self.to_value(name, if is_date { Type::Date } else { ty })?;
        let is_local = is_date
            || match self.0.as_ref().map(|array| array.data_type()) {
                Some(DataType::Timestamp(_, zone)) => zone.is_none(),
                _ => self.text().is_none_or(|text| lacks_offset(&text)),
            };
        let Some(local) = value.as_exact().filter(|_| is_local) else { return Ok(value) };
        let ticks = local * ty.per_day().filter(|_| is_date).map_or(1, i128::from);
        in_zone(name, ticks, Zone::named(zone).as_deref(), ty)
    }

    fn text(&self) -> Option<String> {
        let array =
            self.0.as_ref().filter(|it| it.len() == 1 && Type::from_arrow(it.data_type()) == Some(Type::Text))?;
        let Ok(Value::Bytes(text)) = only_value(array) else { return None };
        Some(String::from_utf8_lossy(&text).into())
    }

    pub(crate) fn to_value(&self, name: &str, ty: Type) -> Result<Value> {
        let Some(array) = &self.0 else { return Ok(Value::Null) };
        // Arrow would read the name of a zone by rules of its own.
        if let (Type::Timestamp(..), Some(text)) = (ty, self.text())
            && let Some((local, zone)) = Zone::ending(&text).filter(|(local, _)| lacks_offset(local))
            && let Ok(Value::Exact(ticks)) = Self::from(local).to_value(name, ty)
        {
            return in_zone(name, ticks, Some(&zone), ty);
        }
        let refuse =
            |cause: String| Error::Invalid(Diagnostic::new(format!("${name} takes a value of type {ty}: {cause}")));
        if array.len() != 1 {
            return Err(refuse(format!("it was given an array of {} values", array.len())));
        }
        let given = Type::from_arrow(array.data_type()).filter(|&given| is_convertible(given, ty));
        let given = given.ok_or_else(|| refuse(format!("it was given one of type {}", array.data_type())))?;
        let spelled = || only_value(array).map_or(String::new(), |value| Scalar { ty: given, value }.to_string());
        match convert(array, given, ty) {
            Ok(Some(value)) => Ok(value),
            Ok(None) => Err(refuse(format!("{} would have to be rounded", spelled()))),
            Err(_) => Err(refuse(format!("{} is not one", spelled()))),
        }
    }
}

/// When a zone's clocks show the value of a parameter.
fn in_zone(name: &str, local: i128, zone: Option<&Zone>, ty: Type) -> Result<Value> {
    let instant = zone.and_then(|zone| zone.instant(local, ty)).map(Value::Exact);
    instant.ok_or_else(|| Error::Invalid(Diagnostic::new(format!("${name} is out of range for {ty} in its time zone"))))
}

fn is_convertible(from: Type, to: Type) -> bool {
    let is_number = |ty: Type| matches!(ty.kind(), Kind::Integer | Kind::Decimal | Kind::Float);
    if from.is_nested() || to.is_nested() {
        return from.is_nested() && to.is_nested();
    }
    // An interval's months and days have no fixed length.
    let is_mixed = (from == Type::Interval) != (to == Type::Interval);
    from == Type::Text || (from.kind() == to.kind() && !is_mixed) || is_number(from) && is_number(to)
}

/// `None` if the value would change.
fn convert(array: &ArrayRef, from: Type, to: Type) -> Result<Option<Value>, ArrowError> {
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
    };
    let converted = cast(array, &to.to_arrow())?;
    // Nanoseconds reach only the years 1678 to 2261.
    let finer = match to {
        _ if from == Type::Text && to.per_day().is_some() => {
            let nanoseconds = Type::timestamp(TimeUnit::Nanosecond).to_arrow();
            let microseconds = Type::timestamp(TimeUnit::Microsecond).to_arrow();
            Some(if cast(array, &nanoseconds).is_ok() { nanoseconds } else { microseconds })
        }
        Type::Decimal { .. } if from == Type::Text => Some(DataType::Decimal256(76, 38)),
        _ if to.is_nested() && !to.holds_floats() => Some(array.data_type().clone()),
        _ if to.is_exact() && from != Type::Text => Some(from.to_arrow()),
        _ => None,
    };
    let unchanged = match finer {
        Some(finer) => cast(array, &finer)?.to_data() == cast(&converted, &finer)?.to_data(),
        None => true,
    };
    let value = only_value(&converted)?;
    let is_lost =
        from == Type::Text && matches!(only_value(array)?, Value::Bytes(text) if loses_digits(&text, to, &value));
    Ok((unchanged && !is_lost).then_some(value))
}

/// Whether a number has digits past any that a finer type would keep, or is too large for a float.
fn loses_digits(text: &[u8], to: Type, value: &Value) -> bool {
    let text = String::from_utf8_lossy(text).trim().to_lowercase();
    let (digits, exponent) =
        text.split_once('e').map_or((&text[..], 0), |(digits, power)| (digits, power.parse().unwrap_or(0)));
    let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
    let zeros = digits.chars().rev().filter(|digit| *digit != '.').take_while(|digit| *digit == '0').count() as i64;
    let has_digits = digits.contains(|digit| matches!(digit, '1'..='9'));
    match (value, to) {
        (Value::Float(float), _) => has_digits && float.get().is_infinite(),
        (_, Type::Decimal { scale, .. }) => has_digits && (places - zeros).saturating_sub(exponent) > scale.into(),
        _ => false,
    }
}

fn only_value(array: &ArrayRef) -> Result<Value, ArrowError> {
    Ok(Value::from_array(array)?.pop().unwrap_or(Value::Null))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_no_type_could_hold_is_refused() {
        let value = |text: &str, ty| Parameter::from(text).to_value("p", ty).ok();
        let cents = Type::Decimal { precision: 38, scale: 2 };
        assert_eq!(["1e-50", &format!("1.{:0>50}", 1)].map(|text| value(text, cents)), [None, None]);
        assert_eq!(
            ["1.2500", "125e-2", "0e-50"].map(|text| value(text, cents)),
            [125, 125, 0].map(|it| Some(Value::Exact(it)))
        );
        assert_eq!(["1e400", "inf"].map(|text| value(text, Type::Float64)), [None, Some(Value::float(f64::INFINITY))]);
    }
}
