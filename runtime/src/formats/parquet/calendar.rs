//! Spark's legacy calendar, which is Julian before 15 October 1582. Arrow's and SQL's is Gregorian throughout.
//!
//! *Rebasing* gives a value the number that its year, month and day have in the Gregorian calendar.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::ArrowError;
use parquet::file::metadata::FileMetaData;
use planfuse_compiler::node::{Type, names_utc};

/// 1582-10-15, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1900-01-01. Before it, Spark's legacy writer also has other offsets from UTC than the zones' rules have.
const FIRST_ZONED_DAY: i64 = -25_567;
/// 1 March of the year 0 in the Julian calendar.
const JULIAN_EPOCH: i64 = -719_470;

/// How a column in the legacy calendar is read.
#[derive(Clone, Copy)]
pub(super) struct LegacyCalendar {
    units_per_day: i64,
    /// It holds timestamps that were not written in UTC, whose early values cannot be rebased.
    is_zoned: bool,
}

impl LegacyCalendar {
    /// `None` unless the column is in the legacy calendar. `is_julian` is the read option `calendar`.
    pub fn of(file: &FileMetaData, ty: &DataType, is_int96: bool, is_julian: Option<bool>) -> Option<Self> {
        let units_per_day = Type::from_arrow(ty)?.per_day()?;
        let spark = |key: &str| {
            let pairs = file.key_value_metadata()?;
            let pair = pairs.iter().find(|pair| pair.key.strip_prefix("org.apache.spark.") == Some(key))?;
            Some(pair.value.as_deref().unwrap_or_default())
        };
        // These releases changed the calendar, and the keys mark files that were written in the old one since.
        let (release, key) = if is_int96 { ("3.1.0", "legacyINT96") } else { ("3.0.0", "legacyDateTime") };
        let is_legacy = match spark("version") {
            Some(version) => version < release || spark(key).is_some(),
            None => spark(key).is_some() || is_from_spark(file),
        };
        // Spark's timestamps without a zone have always been Gregorian.
        let is_legacy = is_legacy && (is_int96 || !matches!(ty, DataType::Timestamp(_, None)));
        let is_in_utc = spark("timeZone").is_some_and(|zone| names_utc(zone) || ["GMT", "Z"].contains(&zone));
        let is_zoned = units_per_day > 1 && !is_in_utc && is_julian.is_none();
        is_julian.unwrap_or(is_legacy).then_some(Self { units_per_day, is_zoned })
    }

    /// Whether this value, and so every later one, means the same in both calendars.
    pub fn is_unaffected(self, value: i128) -> bool {
        let first = if self.is_zoned { FIRST_ZONED_DAY } else { FIRST_GREGORIAN_DAY };
        value >= i128::from(first) * i128::from(self.units_per_day)
    }

    pub fn rebase(self, array: &ArrayRef) -> Result<ArrayRef, String> {
        let failed = |cause: ArrowError| cause.to_string();
        let ty = Type::from_arrow(array.data_type()).map_or(DataType::Null, Type::to_arrow);
        let ty = if let DataType::Timestamp(..) = array.data_type() { array.data_type().clone() } else { ty };
        let numbers = cast(array, &ty).and_then(|plain| cast(&plain, &DataType::Int64)).map_err(failed)?;
        let numbers = numbers.as_primitive::<Int64Type>();
        if numbers.iter().flatten().all(|value| self.is_unaffected(value.into())) {
            return Ok(array.clone());
        }
        if self.is_zoned {
            return Err("it has a time before 1900 in Spark's legacy calendar, whose meaning depends on the writer's \
                        time zone; set the read option calendar=julian to convert it as if that were UTC, or \
                        calendar=gregorian to take it as it is stored"
                .into());
        }
        let rebased = numbers.unary::<_, Int64Type>(|value| {
            value.saturating_add(shift(value.div_euclid(self.units_per_day)).saturating_mul(self.units_per_day))
        });
        cast(&(Arc::new(rebased) as ArrayRef), &ty).map_err(failed)
    }
}

/// Whether Spark wrote the file. Its keys alone do not tell, since other writers copy them when they rewrite a file.
pub(super) fn is_from_spark(file: &FileMetaData) -> bool {
    file.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"))
        && file.key_value_metadata().into_iter().flatten().any(|pair| pair.key.starts_with("org.apache.spark."))
}

/// The days to add to a day of the legacy calendar. A 29 February that only it has becomes 1 March.
fn shift(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return 0;
    }
    // A year that starts in March ends with its leap day, which the Gregorian calendar drops in three centuries of four.
    let year = (4 * (day - JULIAN_EPOCH) + 3).div_euclid(4 * 365 + 1);
    2 - year.div_euclid(100) + year.div_euclid(400)
}
