//! Between days and the Gregorian calendar. It repeats every 400 years, an *era*, and years are counted from March so
//! that the leap day comes last.

use crate::kernel::{Build, Expr, Prim};
use crate::lower::expr::arithmetic::Bounded;
use crate::node::Range;

const DAYS_PER_ERA: i128 = 146_097;
/// From the first day of era 0, 0000-03-01, to 1970-01-01.
pub const DAYS_BEFORE_1970: i128 = 719_468;

/// A calendar date. Its parts have the integer type of the day number that it came from.
pub struct Civil {
    pub year: Expr,
    pub month: Expr,
    pub day: Expr,
}

/// The quotient, rounded down, and the remainder, both in the value's register.
pub fn floor_divide(k: &mut impl Build, value: &Expr, divisor: i128) -> (Expr, Expr) {
    let (quotient, remainder) = Bounded::new(value, Range::signed(value.prim().bits())).divide_down(k, divisor);
    (k.bind("quotient", quotient.value.to(value.prim())), k.bind("remainder", remainder.value.to(value.prim())))
}

pub fn civil(k: &mut impl Build, days: &Expr) -> Civil {
    let (era, day_of_era) = floor_divide(k, &(days + DAYS_BEFORE_1970), DAYS_PER_ERA);
    let d = k.bind("day_of_era", day_of_era.to(Prim::U32));
    let year = k.bind("year_of_era", (&d - &d / 1460 + &d / 36_524 - &d / 146_096) / 365);
    let day_of_year = k.bind("day_from_march", d - days_before_year(&year));
    let month = k.bind("month_from_march", (&day_of_year * 5 + 2) / 153);
    let in_next_year = k.bind("in_next_year", month.at_least(10));
    Civil {
        year: k.bind("year", era * 400 + (year + in_next_year.to(Prim::U32)).to(days.prim())),
        day: k.bind("day", (day_of_year - days_before_month(&month) + 1).to(days.prim())),
        month: k.bind("month", in_next_year.select(&(&month - 9), &month + 3).to(days.prim())),
    }
}

/// The day on which a month begins. Months are counted from January of year 0.
pub fn first_of_month(k: &mut impl Build, months: &Expr) -> Expr {
    let (era, month_of_era) = floor_divide(k, &(months - 2), 400 * 12);
    let month = k.bind("month_of_era", month_of_era.to(Prim::U32));
    let year = k.bind("year_of_era", &month / 12);
    let day_of_era = days_before_year(&year) + days_before_month(&(month % 12));
    k.bind("first_day", era * DAYS_PER_ERA + day_of_era.to(months.prim()) - DAYS_BEFORE_1970)
}

fn days_before_year(year_of_era: &Expr) -> Expr {
    year_of_era * 365 + year_of_era / 4 - year_of_era / 100
}

fn days_before_month(month_from_march: &Expr) -> Expr {
    (month_from_march * 153 + 2) / 5
}
