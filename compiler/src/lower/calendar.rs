//! Dates and times. The calendar repeats every 400 years, an *era*, and years are counted from March so that the
//! leap day comes last.

use super::arithmetic::{Bounded, Guard};
use super::lowerer::Lowerer;
use super::value::{Val, register_for};
use crate::kernel::{Binary, Build, Expr, Prim};
use crate::node::{DatePart, NodeId, Range, Type};
use crate::program::FailureKind;

const DAYS_PER_ERA: i128 = 146_097;
/// From the first day of era 0, 0000-03-01, to 1970-01-01.
const DAYS_BEFORE_1970: i128 = 719_468;
/// How far, in days, the calculations here stray from their input, not counting added months.
const SLACK: i128 = 2 * DAYS_BEFORE_1970;

/// A date or timestamp taken apart.
struct Moment {
    guard: Guard,
    /// Since 1970, in a register with room for `range`.
    days: Expr,
    range: Range,
    /// Ticks since midnight.
    time: Bounded,
    per_day: i128,
}

/// In the register of the days that it came from.
struct Civil {
    year: Expr,
    month: Expr,
    day: Expr,
}

impl Lowerer<'_> {
    /// `reach` is how many days may be added to the first operand of `node`.
    fn moment(&mut self, node: NodeId, ty: Type, reach: i128) -> Moment {
        let operand = self.known.dag[node].children[0];
        let per_day = self.known.expression(operand).ty.per_day().unwrap_or(1).into();
        let (ticks, valid) = self.bounded(operand);
        let (days, time) = ticks.divide_down(self, per_day);
        let range = Range::new(days.range.min - SLACK - reach, days.range.max + SLACK + reach);
        let days = self.bind("days", days.value.to(register_for(range)));
        Moment { guard: Guard { node, kind: FailureKind::Overflow(ty), valid }, days, range, time, per_day }
    }

    pub fn extract(&mut self, node: NodeId, part: DatePart) -> Val {
        let moment = self.moment(node, Type::Int32, 0);
        let days = &moment.days;
        let clock = |seconds: i128, period: i128| match moment.per_day {
            1 => Expr::zero(Prim::I32),
            per_day => &moment.time.value / (per_day / 86_400 * seconds) % period,
        };
        let value = match part {
            DatePart::Year => {
                let range = Range::new(moment.range.min.min(0) / 365, moment.range.max.max(0) / 365 + 1970);
                let year = Bounded::new(&self.civil(days).year, range);
                return self.fit(&moment.guard, year, Type::Int32);
            }
            DatePart::Quarter => (self.civil(days).month + 2) / 3,
            DatePart::Month => self.civil(days).month,
            DatePart::Day => self.civil(days).day,
            DatePart::DayOfWeek => self.floor_divide(&(days + 4), 7).1,
            DatePart::DayOfYear => days - self.start_of(days, DatePart::Year) + 1,
            DatePart::Week => {
                // A week belongs to the year of its Thursday.
                let thursday = self.start_of(days, DatePart::Week) + 3;
                let thursday = self.bind("thursday", thursday);
                (&thursday - self.start_of(&thursday, DatePart::Year)) / 7 + 1
            }
            DatePart::Hour => clock(3600, 24),
            DatePart::Minute => clock(60, 60),
            DatePart::Second => clock(1, 60),
        };
        Val::number(value, moment.guard.valid)
    }

    pub fn truncate(&mut self, node: NodeId, part: DatePart, ty: Type) -> Val {
        let moment = self.moment(node, ty, 0);
        let seconds = match part {
            DatePart::Hour => 3600,
            DatePart::Minute => 60,
            DatePart::Second => 1,
            _ => 86_400,
        };
        let step = (moment.per_day * seconds / 86_400).max(1);
        let time = Bounded::new(&(&moment.time.value / step * step), moment.time.range);
        let days = self.start_of(&moment.days, part);
        self.assemble(&moment, &days, &time, ty)
    }

    pub fn add_months(&mut self, node: NodeId, ty: Type) -> Val {
        let (months, months_valid) = self.bounded(self.known.dag[node].children[1]);
        let mut moment = self.moment(node, ty, months.range.max.abs().max(months.range.min.abs()) * 31);
        moment.guard.valid = moment.guard.valid & months_valid;
        let date = self.civil(&moment.days);
        let count = self.bind("months", date.year * 12 + date.month - 1 + months.value.to(moment.days.prim()));
        let (first, next) = (self.first_of_month(&count), self.first_of_month(&(&count + 1)));
        self.assemble(&moment, &((first + date.day).lesser(next) - 1), &moment.time, ty)
    }

    fn assemble(&mut self, moment: &Moment, days: &Expr, time: &Bounded, ty: Type) -> Val {
        let (guard, days) = (&moment.guard, Bounded::new(days, moment.range));
        let midnight = self.exactly(guard, &days, Binary::Multiply, &Bounded::constant(moment.per_day));
        let ticks = self.exactly(guard, &midnight, Binary::Add, time);
        self.fit(guard, ticks, ty)
    }

    /// The first day of the year, quarter, month or week that holds a day. For shorter parts, the day itself.
    fn start_of(&mut self, days: &Expr, part: DatePart) -> Expr {
        let months = match part {
            DatePart::Year => 12,
            DatePart::Quarter => 3,
            DatePart::Month => 1,
            DatePart::Week => return days - self.floor_divide(&(days + 3), 7).1,
            _ => return days.clone(),
        };
        let date = self.civil(days);
        self.first_of_month(&(date.year * 12 + (date.month - 1) / months * months))
    }

    fn floor_divide(&mut self, value: &Expr, divisor: i128) -> (Expr, Expr) {
        let (quotient, remainder) = Bounded::new(value, Range::signed(value.prim().bits())).divide_down(self, divisor);
        (
            self.bind("quotient", quotient.value.to(value.prim())),
            self.bind("remainder", remainder.value.to(value.prim())),
        )
    }

    fn civil(&mut self, days: &Expr) -> Civil {
        let (era, day_of_era) = self.floor_divide(&(days + DAYS_BEFORE_1970), DAYS_PER_ERA);
        let d = self.bind("day_of_era", day_of_era.to(Prim::U32));
        let year = self.bind("year_of_era", (&d - &d / 1460 + &d / 36_524 - &d / 146_096) / 365);
        let day_of_year = self.bind("day_from_march", d - days_before_year(&year));
        let month = self.bind("month_from_march", (&day_of_year * 5 + 2) / 153);
        let in_next_year = self.bind("in_next_year", month.at_least(10));
        Civil {
            year: self.bind("year", era * 400 + (year + in_next_year.to(Prim::U32)).to(days.prim())),
            day: self.bind("day", (day_of_year - days_before_month(&month) + 1).to(days.prim())),
            month: self.bind("month", in_next_year.select(&(&month - 9), &month + 3).to(days.prim())),
        }
    }

    /// The day on which a month begins. Months are counted from January of year 0.
    fn first_of_month(&mut self, months: &Expr) -> Expr {
        let (era, month_of_era) = self.floor_divide(&(months - 2), 400 * 12);
        let month = self.bind("month_of_era", month_of_era.to(Prim::U32));
        let year = self.bind("year_of_era", &month / 12);
        let day_of_era = days_before_year(&year) + days_before_month(&(month % 12));
        self.bind("first_day", era * DAYS_PER_ERA + day_of_era.to(months.prim()) - DAYS_BEFORE_1970)
    }
}

fn days_before_year(year_of_era: &Expr) -> Expr {
    year_of_era * 365 + year_of_era / 4 - year_of_era / 100
}

fn days_before_month(month_from_march: &Expr) -> Expr {
    (month_from_march * 153 + 2) / 5
}
