//! The Gregorian calendar over every date and timestamp, far past the years that chrono holds.
//!
//! The calendar repeats every 400 years, weekdays included, so chrono does the work within one such cycle.

mod zone;

use chrono::{Datelike, Days, Months, NaiveDate};

pub use self::zone::Zone;
use crate::node::DatePart;

const DAYS_PER_CYCLE: i128 = 146_097;
const MONTHS_PER_CYCLE: i128 = 4800;
pub(crate) const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;

/// The number of whole cycles since 1970, and the date within the first cycle.
fn split(days: i128) -> (i128, NaiveDate) {
    (days.div_euclid(DAYS_PER_CYCLE), NaiveDate::default() + Days::new(days.rem_euclid(DAYS_PER_CYCLE) as u64))
}

fn join(cycles: i128, date: NaiveDate) -> i128 {
    cycles * DAYS_PER_CYCLE + i128::from((date - NaiveDate::default()).num_days())
}

/// A part of a moment that is counted in `per_day` ticks to the day.
pub(crate) fn extract(part: DatePart, ticks: i128, per_day: i128) -> i128 {
    let (cycles, date) = split(ticks.div_euclid(per_day));
    let microseconds = ticks.rem_euclid(per_day) * MICROSECONDS_PER_DAY / per_day;
    match part {
        DatePart::Year => cycles * 400 + i128::from(date.year()),
        DatePart::Quarter => (date.month0() / 3 + 1).into(),
        DatePart::Month => date.month().into(),
        DatePart::Week => date.iso_week().week().into(),
        DatePart::Day => date.day().into(),
        DatePart::DayOfWeek => date.weekday().num_days_from_sunday().into(),
        DatePart::DayOfYear => date.ordinal().into(),
        _ => part.clock().map_or(0, |(length, period)| microseconds / length % period),
    }
}

/// Never decreases as `ticks` grows.
pub(crate) fn truncate(part: DatePart, ticks: i128, per_day: i128) -> i128 {
    let days = ticks.div_euclid(per_day);
    let date = split(days).1;
    let days_back = |back: u32| (days - i128::from(back)) * per_day;
    match part {
        DatePart::Year => days_back(date.ordinal0()),
        DatePart::Quarter => {
            let first = date - Days::new(date.day0().into()) - Months::new(date.month0() % 3);
            days_back(date.ordinal0() - first.ordinal0())
        }
        DatePart::Month => days_back(date.day0()),
        DatePart::Week => days_back(date.weekday().num_days_from_monday()),
        _ => ticks - ticks.rem_euclid(step(part, per_day)),
    }
}

/// The ticks to a multiple of which truncating brings the time of day.
pub(crate) fn step(part: DatePart, per_day: i128) -> i128 {
    part.clock().map_or(per_day, |(length, _)| (per_day * length / MICROSECONDS_PER_DAY).max(1))
}

/// The days since 1970, if there is such a date.
pub(super) fn days_of(year: i128, month: u32, day: u32) -> Option<i128> {
    Some(join(year.div_euclid(400), NaiveDate::from_ymd_opt(year.rem_euclid(400) as i32, month, day)?))
}

pub(crate) fn add_months(ticks: i128, months: i128, per_day: i128) -> i128 {
    let (cycles, date) = split(ticks.div_euclid(per_day));
    let moved = date + Months::new(months.rem_euclid(MONTHS_PER_CYCLE) as u32);
    join(cycles + months.div_euclid(MONTHS_PER_CYCLE), moved) * per_day + ticks.rem_euclid(per_day)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAP_DAY_2024: i128 = 19_782;

    #[test]
    fn parts_of_known_dates() {
        use DatePart::*;
        let parts = |days| [Year, Quarter, Month, Week, Day, DayOfWeek, DayOfYear].map(|part| extract(part, days, 1));
        assert_eq!(parts(LEAP_DAY_2024), [2024, 1, 2, 9, 29, 4, 60]);
        assert_eq!(parts(-1), [1969, 4, 12, 1, 31, 3, 365]);
        assert_eq!(parts(-719_528)[..3], [0, 1, 1]);
        assert_eq!(parts(i32::MAX.into())[..3], [5_881_580, 3, 7]);
        assert_eq!([Hour, Minute, Second].map(|part| extract(part, -1, 86_400_000)), [23, 59, 59]);
    }

    #[test]
    fn months_end_on_their_last_day() {
        assert_eq!(add_months(LEAP_DAY_2024, 12, 1), LEAP_DAY_2024 + 365);
        assert_eq!(add_months(LEAP_DAY_2024 + 31, -1, 1), LEAP_DAY_2024);
        assert_eq!(truncate(DatePart::Quarter, LEAP_DAY_2024, 1), LEAP_DAY_2024 - 59);
        assert_eq!(truncate(DatePart::Week, LEAP_DAY_2024, 1), LEAP_DAY_2024 - 3);
    }
}
