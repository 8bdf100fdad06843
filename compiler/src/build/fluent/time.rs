//! The calendar and the clock, for formulas. A *moment* is a date or a timestamp without a zone, and a *time of day* an
//! `Int64` of nanoseconds.

use super::{Expr, Operand};
use crate::node::{DatePart, Function, Type};

/// In nanoseconds.
pub const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;

impl<'a> Expr<'a> {
    /// The nanoseconds in one unit of a moment or of a time of day.
    pub fn tick(self) -> i128 {
        self.ty().per_day().map_or(1, |per_day| DAY / i128::from(per_day))
    }

    pub fn per_day(self) -> i128 {
        DAY / self.tick()
    }

    pub fn per_second(self) -> i128 {
        SECOND / self.tick()
    }

    pub fn part(self, part: DatePart) -> Self {
        self.call(Function::Extract(part), Type::Int32, [])
    }

    pub fn start_of(self, part: DatePart) -> Self {
        self.call(Function::Truncate(part), self.ty(), [])
    }

    /// The moment so many of its own units later.
    pub fn plus(self, ticks: impl Operand<'a>) -> Self {
        (self + ticks).retype(self.ty())
    }

    pub fn plus_seconds(self, seconds: Self) -> Self {
        self.plus(seconds * self.per_second())
    }

    pub fn plus_months(self, months: impl Operand<'a>) -> Self {
        self.call(Function::AddMonths, self.ty(), [months.beside(self).retype(Type::Int32)])
    }

    /// The nanoseconds by which a moment is past a multiple of this length, which is in nanoseconds too.
    pub fn past(self, length: i128) -> Self {
        (self.divide_down(length / self.tick()).1 * self.tick()).int64()
    }

    /// The timestamp of this type that a date has at a time of day.
    pub fn at_time(self, time: Self, ty: Type) -> Self {
        let midnight = self.cast(ty);
        midnight.plus(time / midnight.tick())
    }
}

pub fn months_since_1970<'a>(year: Expr<'a>, month: Expr<'a>) -> Expr<'a> {
    (year - 1970) * 12 + (month - 1)
}

/// NULL if there is no such date, or if its year does not fit 19 bits.
pub fn date_of<'a>([year, month, day]: [Expr<'a>; 3]) -> Expr<'a> {
    let date = year.cx.number(0, Type::Date).plus_months(months_since_1970(year, month)).plus(day - 1);
    let is_plausible = year.between(-262_143, 262_142) & month.between(1, 12) & day.between(1, 31);
    date.only_if(is_plausible & date.part(DatePart::Day).eq(day))
}

pub fn time_of<'a>([hour, minute, second, nanosecond]: [Expr<'a>; 4]) -> Expr<'a> {
    (((hour * 60 + minute) * 60 + second) * SECOND + nanosecond).int64()
}
