//! Prepares dates and times for Arrow's formatter, whose rules for time zones are not those of queries.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, Schema, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, FixedOffset, SecondsFormat};
use itertools::Itertools;

use super::EncodeError;
use crate::Zone;

/// The same rows, with text in place of the timestamps that have a zone.
///
/// Fails on a year past about 262,000. Arrow cannot spell one, and its JSON writer would put the error where the value
/// belongs.
pub fn printable(batch: &RecordBatch) -> Result<RecordBatch, EncodeError> {
    let (mut fields, mut columns) = (vec![], vec![]);
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let column = if column.data_type().is_temporal() { prepared(column)? } else { Some(column.clone()) };
        let column = column.ok_or_else(|| EncodeError::DistantYear(field.name().clone()))?;
        fields.push(field.as_ref().clone().with_data_type(column.data_type().clone()));
        columns.push(column);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}

/// A temporal column as it is to be printed, or `None` if a year is too distant.
fn prepared(column: &ArrayRef) -> Result<Option<ArrayRef>, EncodeError> {
    let ticks = cast(column, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    if let DataType::Timestamp(unit, Some(zone)) = column.data_type()
        && let Some(zone) = Zone::named(zone)
    {
        return Ok(spelled(ticks, *unit, &zone).map(|texts| Arc::new(texts) as ArrayRef));
    }
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
    let ends = ticks.iter().zip(0..).filter_map(|(ticks, row)| Some((ticks?, row))).minmax().into_option();
    let fits = |(_, row)| formatter.value(row).try_to_string().is_ok();
    Ok(ends.is_none_or(|(least, greatest)| fits(least) && fits(greatest)).then(|| column.clone()))
}

fn spelled(ticks: &Int64Array, unit: TimeUnit, zone: &Zone) -> Option<StringViewArray> {
    let spell = |ticks: i64| {
        let moment = match unit {
            TimeUnit::Second => DateTime::from_timestamp(ticks, 0)?,
            TimeUnit::Millisecond => DateTime::from_timestamp_millis(ticks)?,
            TimeUnit::Microsecond => DateTime::from_timestamp_micros(ticks)?,
            TimeUnit::Nanosecond => DateTime::from_timestamp_nanos(ticks),
        };
        let offset = FixedOffset::east_opt(zone.offset_at(moment.timestamp()))?;
        moment.naive_utc().checked_add_offset(offset)?;
        Some(moment.with_timezone(&offset).to_rfc3339_opts(SecondsFormat::AutoSi, true))
    };
    ticks.iter().map(|ticks| ticks.map_or(Some(None), |ticks| spell(ticks).map(Some))).collect()
}
