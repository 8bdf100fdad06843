//! Prints values as CSV, JSON, the names of partitions and the command's table have them.
//!
//! The text is that of Arrow's formatter, which is several times slower, and whose rules for time zones are not those
//! of queries.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, downcast_integer_array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType, IntervalUnit,
    TimeUnit,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, SecondsFormat, Timelike};
use planfuse_compiler::node::IntervalFields;

use crate::{Diagnostic, Error, Result, Zone};

/// Rows of about this many bytes are printed together, so that they and their text stay in the processor's caches.
const SLICE_BYTES: usize = 4 << 20;

/// Appends the text of a row's value, which must not be NULL. It gives `None` for a year past about 262,000.
pub(crate) type Printer<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> Option<()> + 'a>;

/// Makes a [`Printer`] of a function that cannot fail.
pub(crate) fn always<'a>(mut print: impl FnMut(usize, &mut Vec<u8>) + 'a) -> Printer<'a> {
    Box::new(move |row, out| {
        print(row, out);
        Some(())
    })
}

/// The error for a printer that has given `None`.
pub(crate) fn too_distant(column: &str) -> Error {
    let problem = Diagnostic::new(format!("column {column:?} has a date or time too distant to be written as text"));
    Error::Failed(problem.with_help("filter such rows out, or write a .parquet or .arrow file"))
}

pub(super) fn slice_rows(row_bytes: usize) -> usize {
    SLICE_BYTES / row_bytes
}

/// The plain text of each value, without quotes or escapes.
pub(crate) fn printer(array: &dyn Array) -> Result<Printer<'_>> {
    if let DataType::Timestamp(unit, zone) = array.data_type()
        && let Some(zone) = zone.as_deref().map_or(Some(None), |name| Zone::named(name).map(Some))
    {
        let ticks = cast(array, &DataType::Int64).map_err(Error::internal)?.as_primitive::<Int64Type>().clone();
        return Ok(Box::new(move |row, out| timestamp(ticks.value(row), *unit, zone.as_deref(), out)));
    }
    if let DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) = *array.data_type() {
        let ticks = cast(array, &DataType::Int64).map_err(Error::internal)?.as_primitive::<Int64Type>().clone();
        return Ok(always(move |row, out| {
            out.extend(IntervalFields::of_duration(ticks.value(row).into(), unit.into()).to_string().bytes())
        }));
    }
    Ok(downcast_integer_array! {
        array => always(|row, out| out.extend_from_slice(itoa::Buffer::new().format(array.value(row)).as_bytes())),
        DataType::Boolean => {
            let values = array.as_boolean();
            always(|row, out| out.extend_from_slice(if values.value(row) { b"true" } else { b"false" }))
        }
        DataType::Float32 => floats(array.as_primitive::<Float32Type>().values()),
        DataType::Float64 => floats(array.as_primitive::<Float64Type>().values()),
        &DataType::Decimal128(_, scale @ 0..) => {
            let values = array.as_primitive::<Decimal128Type>();
            always(move |row, out| decimal(values.value(row), scale as usize, out))
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let values = array.as_primitive::<IntervalMonthDayNanoType>();
            always(|row, out| out.extend(IntervalFields::from(values.value(row)).to_string().bytes()))
        }
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>();
            Box::new(|row, out| date(NaiveDate::from_epoch_days(days.value(row))?, out))
        }
        _ => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new()).map_err(Error::internal)?;
            let mut text = String::new();
            Box::new(move |row, out| {
                text.clear();
                formatter.value(row).write(&mut text).ok().map(|()| out.extend_from_slice(text.as_bytes()))
            })
        }
    })
}

/// A column of any type of string or bytes, as text. Bytes are spelled in hexadecimal.
pub(super) fn strings(array: &dyn Array) -> Result<StringViewArray> {
    if array.data_type().is_string() {
        return Ok(cast(array, &DataType::Utf8View).map_err(Error::internal)?.as_string_view().clone());
    }
    printed(array, "")
}

fn printed(array: &dyn Array, name: &str) -> Result<StringViewArray> {
    let mut print = printer(array)?;
    let mut text = |row| {
        let mut bytes = vec![];
        print(row, &mut bytes).ok_or_else(|| too_distant(name))?;
        String::from_utf8(bytes).map_err(Error::internal)
    };
    (0..array.len()).map(|row| array.is_valid(row).then(|| text(row)).transpose()).collect()
}

/// The columns of a batch, with text in place of dates and timestamps.
pub fn printable(batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns
        .map(|(field, column)| match column.data_type().is_temporal() {
            true => Ok(Arc::new(printed(column, field.name())?) as ArrayRef),
            false => Ok(column.clone()),
        })
        .collect()
}

/// Prints a line for each row. `columns` has each column's name, the text before its cell, and its printer.
pub(super) fn lines(
    batch: &RecordBatch,
    columns: Vec<(&str, &[u8], Printer)>,
    null: &[u8],
    end: &[u8],
) -> Result<Vec<u8>> {
    let nulls = batch.columns().iter().map(|column| column.logical_nulls());
    let (mut columns, mut out) = (columns.into_iter().zip(nulls).collect::<Vec<_>>(), vec![]);
    for row in 0..batch.num_rows() {
        // The first rows tell how much room all will need.
        if row == 64 {
            out.reserve((out.len() * batch.num_rows() / 56).min(4 * SLICE_BYTES));
        }
        for ((name, before, print), nulls) in &mut columns {
            match **before {
                [byte] => out.push(byte),
                _ => out.extend_from_slice(before),
            }
            match nulls {
                Some(nulls) if nulls.is_null(row) => out.extend_from_slice(null),
                _ => print(row, &mut out).ok_or_else(|| too_distant(name))?,
            }
        }
        out.extend_from_slice(end);
    }
    Ok(out)
}

fn floats(values: &[impl ryu::Float]) -> Printer<'_> {
    always(|row, out| out.extend_from_slice(ryu::Buffer::new().format(values[row]).as_bytes()))
}

fn decimal(units: i128, scale: usize, out: &mut Vec<u8>) {
    let (mut buffer, size) = (itoa::Buffer::new(), units.unsigned_abs());
    let digits = match u64::try_from(size) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(size),
    };
    if units < 0 {
        out.push(b'-');
    }
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// The last `N` digits of a number.
fn digits<const N: usize>(mut number: u32) -> [u8; N] {
    let mut digits = [0; N];
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
    digits
}

fn date(date: NaiveDate, out: &mut Vec<u8>) -> Option<()> {
    let Ok(year @ ..10_000) = u32::try_from(date.year()) else { return write!(out, "{date:?}").ok() };
    let ([a, b, c, d], [e, f], [g, h]) = (digits(year), digits(date.month()), digits(date.day()));
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    Some(())
}

fn date_and_time(moment: NaiveDateTime, out: &mut Vec<u8>) -> Option<()> {
    date(moment.date(), out)?;
    let [[a, b], [c, d], [e, f]] = [moment.hour(), moment.minute(), moment.second()].map(digits);
    out.extend_from_slice(&[b'T', a, b, b':', c, d, b':', e, f]);
    if let nanos @ 1.. = moment.nanosecond() {
        let zeros = if nanos % 1_000_000 == 0 { 6 } else { 3 * usize::from(nanos % 1000 == 0) };
        out.push(b'.');
        out.extend_from_slice(&digits::<9>(nanos)[..9 - zeros]);
    }
    Some(())
}

fn timestamp(ticks: i64, unit: TimeUnit, zone: Option<&Zone>, out: &mut Vec<u8>) -> Option<()> {
    let moment = match unit {
        TimeUnit::Second => DateTime::from_timestamp(ticks, 0)?,
        TimeUnit::Millisecond => DateTime::from_timestamp_millis(ticks)?,
        TimeUnit::Microsecond => DateTime::from_timestamp_micros(ticks)?,
        TimeUnit::Nanosecond => DateTime::from_timestamp_nanos(ticks),
    };
    let Some(zone) = zone else { return date_and_time(moment.naive_utc(), out) };
    let seconds = zone.offset_at(moment.timestamp());
    let offset = FixedOffset::east_opt(seconds)?;
    let local = moment.naive_utc().checked_add_offset(offset)?;
    if seconds % 60 != 0 {
        return out
            .write_all(moment.with_timezone(&offset).to_rfc3339_opts(SecondsFormat::AutoSi, true).as_bytes())
            .ok();
    }
    date_and_time(local, out)?;
    let minutes = seconds.unsigned_abs() / 60;
    let ([a, b], [c, d]) = (digits(minutes / 60), digits(minutes % 60));
    match seconds {
        0 => out.push(b'Z'),
        _ => out.extend_from_slice(&[if seconds < 0 { b'-' } else { b'+' }, a, b, b':', c, d]),
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, Int64Array};

    use super::*;

    #[test]
    fn values_are_spelled_as_arrow_spells_them() {
        let powers =
            (0..63).flat_map(|bits| [1_i64 << bits, (1 << bits) / 7 * 5]).chain((0..19).map(|it| 10_i64.pow(it)));
        let numbers = Int64Array::from_iter_values(powers.flat_map(|it| [it, -it, it - 1]));
        let units = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
        let zones = [None, Some("UTC"), Some("-03:30"), Some("+14:00")];
        let mut arrays = [DataType::Int8, DataType::UInt64, DataType::Float32, DataType::Float64, DataType::Boolean]
            .map(|to| cast(&numbers, &to).unwrap())
            .to_vec();
        arrays.push(cast(&cast(&numbers, &DataType::Int32).unwrap(), &DataType::Date32).unwrap());
        for (unit, zone) in itertools::iproduct!(units, zones) {
            let data = numbers.to_data().into_builder().data_type(DataType::Timestamp(unit, zone.map(Into::into)));
            arrays.push(arrow::array::make_array(data.build().unwrap()));
        }
        for (scale, factor) in itertools::iproduct!([0, 1, 2, 19, 38], [1, 1 << 60]) {
            let units: Decimal128Array = numbers.unary(|it| i128::from(it) * factor);
            arrays.push(Arc::new(units.with_precision_and_scale(38, scale).unwrap()));
        }
        for array in arrays {
            let (mut print, theirs) =
                (printer(&array).unwrap(), ArrayFormatter::try_new(&array, &FormatOptions::new()));
            for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
                let mut ours = vec![];
                let ours = print(row, &mut ours).map(|()| String::from_utf8(ours).unwrap());
                assert_eq!(ours, theirs.as_ref().unwrap().value(row).try_to_string().ok(), "{}", array.data_type());
            }
        }
    }
}
