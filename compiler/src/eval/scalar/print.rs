//! Values as text, spelled as PostgreSQL does.

use std::fmt::LowerExp;
use std::str::FromStr;

use crate::eval::calendar::extract;
use crate::node::{DatePart, Type, Value};

pub(crate) fn print(value: &Value, ty: Type) -> Option<String> {
    Some(match (value, ty.per_day()) {
        (&Value::Exact(ticks), Some(per_day)) => moment(ticks, per_day.into(), None),
        (&Value::Exact(number), None) => digits(number, 1, ty.scale().into()),
        (Value::Float(number), _) => match number.get() {
            number if number.is_nan() => "NaN".into(),
            f64::INFINITY => "Infinity".into(),
            f64::NEG_INFINITY => "-Infinity".into(),
            number if ty == Type::Float32 => float(number as f32, 6)?,
            number => float(number, 15)?,
        },
        _ => return None,
    })
}

/// At least so many digits, of which `places` come after a point.
pub(crate) fn digits(number: i128, least: usize, places: usize) -> String {
    let all = format!("{:0width$}", number.unsigned_abs(), width = least.max(places + 1));
    let (whole, fraction) = all.split_at(all.len() - places);
    format!("{}{whole}{}{fraction}", if number < 0 { "-" } else { "" }, if places > 0 { "." } else { "" })
}

/// A finite float. It has an exponent if that would be under -4, or `large` or more.
fn float<F: Copy + LowerExp + FromStr + PartialEq>(number: F, large: i32) -> Option<String> {
    // Of two shortest forms that are equally near, only rounding to a precision picks the even one.
    let shortest = format!("{number:e}");
    let places = shortest.split_once('e')?.0.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let rounded = format!("{number:.places$e}");
    let chosen = if rounded.parse().is_ok_and(|back: F| back == number) { rounded } else { shortest };
    let (mantissa, exponent) = chosen.split_once('e')?;
    let exponent: i32 = exponent.parse().ok()?;
    if !(-4..large).contains(&exponent) {
        return Some(format!("{mantissa}e{exponent:+03}"));
    }
    let (whole, places) = (mantissa.replace(['-', '.'], "").parse::<i128>().ok()?, places as i32 - exponent);
    let size = digits(whole * 10_i128.pow((-places).max(0) as u32), 1, places.max(0) as usize);
    Some(if mantissa.starts_with('-') { format!("-{size}") } else { size })
}

pub(crate) fn moment(ticks: i128, per_day: i128, offset: Option<i128>) -> String {
    use DatePart::*;
    let [year, month, day, hour, minute, second] =
        [Year, Month, Day, Hour, Minute, Second].map(|part| extract(part, ticks, per_day));
    let mut text = format!("{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year });
    if per_day > 1 {
        let per_second = per_day / 86_400;
        let fraction = format!(".{:09}", ticks.rem_euclid(per_second) * (1_000_000_000 / per_second));
        text += &format!(" {hour:02}:{minute:02}:{second:02}{}", fraction.trim_end_matches('0').trim_end_matches('.'));
    }
    if let Some(offset) = offset {
        let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
        text += format!("{sign}{:02}:{:02}:{:02}", size / 3600, size / 60 % 60, size % 60).trim_end_matches(":00");
    }
    if year > 0 { text } else { text + " BC" }
}
