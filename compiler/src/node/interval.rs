//! The values of intervals, durations and times of day, and their text.

use std::fmt;

use arrow::array::{Array, AsArray, Decimal128Array, IntervalMonthDayNanoArray};
use arrow::datatypes::{IntervalMonthDayNano, IntervalMonthDayNanoType};
use arrow::error::ArrowError;

use super::{Range, TimeUnit};

const DAY: i128 = 86_400_000_000_000;

/// An interval, or a length of time as one.
///
/// A value of [`super::Type::Interval`] is `length * 2^64 + months * 2^32 + days`. The length is that of all three fields in
/// microseconds, with months of 30 days, so the integers sort as the intervals do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntervalFields {
    pub months: i128,
    pub days: i128,
    pub nanoseconds: i128,
}

impl IntervalFields {
    /// What the days of an interval are multiplied by to pass to its months, and those to pass to its length.
    pub const FIELD: i128 = 1 << 32;

    /// About 73,000 years either way.
    pub fn range() -> Range {
        Range::signed(126)
    }

    /// Each whole 24 hours are a day.
    pub fn of_duration(ticks: i128, unit: TimeUnit) -> Self {
        let nanoseconds = ticks * unit.nanoseconds();
        Self { months: 0, days: nanoseconds / DAY, nanoseconds: nanoseconds % DAY }
    }

    pub fn unpacked(value: i128) -> Self {
        let days = i128::from(value as i32);
        let months = i128::from(((value - days) >> 32) as i32);
        let length = (value - days - months * Self::FIELD) >> 64;
        Self { months, days, nanoseconds: length * 1000 - (30 * months + days) * DAY }
    }

    fn packed(self) -> Option<i128> {
        let length = ((30 * self.months + self.days) * DAY + self.nanoseconds) / 1000;
        let value =
            length.checked_mul(Self::FIELD * Self::FIELD)?.checked_add(self.months * Self::FIELD + self.days)?;
        (self.nanoseconds % 1000 == 0 && Self::range().contains(value)).then_some(value)
    }

    /// The values of an array of Arrow's intervals.
    pub fn pack_array(array: &dyn Array) -> Result<Decimal128Array, ArrowError> {
        let unfit = || ArrowError::CastError("an interval has nanoseconds, or is over 73,000 years".into());
        array.as_primitive::<IntervalMonthDayNanoType>().try_unary(|it| Self::from(it).packed().ok_or_else(unfit))
    }

    pub fn unpack_array(values: &Decimal128Array) -> Result<IntervalMonthDayNanoArray, ArrowError> {
        values.try_unary(|value| {
            let Self { months, days, nanoseconds } = Self::unpacked(value);
            let unfit = |_| ArrowError::CastError("its hours add up to over 292 years".into());
            Ok(IntervalMonthDayNano::new(months as i32, days as i32, nanoseconds.try_into().map_err(unfit)?))
        })
    }
}

impl From<IntervalMonthDayNano> for IntervalFields {
    fn from(it: IntervalMonthDayNano) -> Self {
        Self { months: it.months.into(), days: it.days.into(), nanoseconds: it.nanoseconds.into() }
    }
}

/// As PostgreSQL writes it, such as `1 year 2 mons -3 days +04:05:06.5`. A time of day looks the same.
impl fmt::Display for IntervalFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut space, mut plus) = ("", "");
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                write!(
                    f,
                    "{space}{}{count} {unit}{}",
                    if count > 0 { plus } else { "" },
                    if count == 1 { "" } else { "s" }
                )?;
                (space, plus) = (" ", if count < 0 { "+" } else { "" });
            }
        }
        if self.nanoseconds == 0 && !space.is_empty() {
            return Ok(());
        }
        let (sign, seconds) = (if self.nanoseconds < 0 { "-" } else { plus }, self.nanoseconds.abs() / 1_000_000_000);
        let fraction = format!(".{:09}", self.nanoseconds.abs() % 1_000_000_000);
        let (minutes, fraction) = (seconds / 60, fraction.trim_end_matches(['0', '.']));
        write!(f, "{space}{sign}{:02}:{:02}:{:02}{fraction}", minutes / 60, minutes % 60, seconds % 60)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_come_back_and_sort_by_their_length() {
        let ascending =
            [(-1, 0, 0), (0, -1, 1000), (0, 0, 0), (1, -29, 0), (0, 0, 2 * DAY), (-1, 40, -1000), (13, 1, 0)];
        let ascending = ascending.map(|(months, days, nanoseconds)| IntervalFields { months, days, nanoseconds });
        let packed = ascending.map(|it| it.packed().unwrap());
        assert!(packed.is_sorted());
        assert_eq!(packed.map(IntervalFields::unpacked), ascending);
        assert_eq!(ascending[5].to_string(), "-1 mons +40 days -00:00:00.000001");
        assert_eq!(IntervalFields { months: 0, days: 0, nanoseconds: 1 }.packed(), None);
    }
}
