//! The parts of dates, timestamps and intervals: reading one, rounding down to one, and counting its boundaries.

use crate::Result;
use crate::eval::calendar::{self, MICROSECONDS_PER_DAY};
use crate::frontend::translate::arithmetic::interval::{Interval, Unit};
use crate::frontend::translate::coerce::decimal;
use crate::frontend::translate::{Translator, Typed};
use crate::node::Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
use crate::node::{Comparison, DatePart, Function, NodeId, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Plain(DatePart),
    /// A decade, a century or a millennium.
    Years(i128),
    IsoYear,
    IsoDay,
    Epoch,
    Offset,
}

impl Field {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim_matches(['\'', '"']).to_lowercase();
        Some(Self::Plain(match name.strip_suffix('s').unwrap_or(&name) {
            "millennium" | "millennia" | "millenium" => return Some(Self::Years(1000)),
            "century" | "centurie" => return Some(Self::Years(100)),
            "decade" => return Some(Self::Years(10)),
            "isoyear" => return Some(Self::IsoYear),
            "isodow" => return Some(Self::IsoDay),
            "epoch" => return Some(Self::Epoch),
            "timezone" => return Some(Self::Offset),
            "year" => DatePart::Year,
            "quarter" => DatePart::Quarter,
            "month" => DatePart::Month,
            "week" | "isoweek" => DatePart::Week,
            "day" => DatePart::Day,
            "dow" | "dayofweek" => DatePart::DayOfWeek,
            "doy" | "dayofyear" => DatePart::DayOfYear,
            "hour" => DatePart::Hour,
            "minute" => DatePart::Minute,
            "second" => DatePart::Second,
            "millisecond" => DatePart::Millisecond,
            "microsecond" => DatePart::Microsecond,
            _ => return None,
        }))
    }

    /// Whether it is a length of time.
    pub fn is_unit(self) -> bool {
        matches!(self, Self::Plain(_) | Self::Years(_))
            && !matches!(self, Self::Plain(DatePart::DayOfWeek | DatePart::DayOfYear))
    }
}

impl Translator<'_> {
    /// Of a time without a zone.
    pub(super) fn part(&mut self, part: DatePart, local: NodeId) -> NodeId {
        self.apply(Function::Extract(part), Type::Int32, &[local]).node
    }

    pub(super) fn start_of(&mut self, part: DatePart, local: NodeId) -> NodeId {
        self.apply(Function::Truncate(part), self.typed(local).ty(), &[local]).node
    }

    /// Months since January of year 0.
    pub(super) fn month_number(&mut self, local: NodeId) -> NodeId {
        let (year, month) = (self.part(DatePart::Year, local), self.part(DatePart::Month, local));
        let next = self.weighted_sum(Type::Int64, [(year, 12), (month, 1)].into_iter());
        self.with(Type::Int64, next, Subtract, 1)
    }

    /// 1 if a value exceeds a constant, else 0.
    fn exceeds(&mut self, value: NodeId, bound: i64) -> NodeId {
        let bound = self.dag.literal(bound);
        let is_greater = self.dag.compare(Comparison::Greater, value, bound);
        self.dag.cast(is_greater, Type::Int8)
    }

    /// Decades start with a year that ends in 0, and centuries and millennia with one that ends in 1.
    fn periods(&mut self, years: i128, local: NodeId) -> (NodeId, NodeId) {
        let year = self.part(DatePart::Year, local);
        let from_start = self.with(Type::Int64, year, Subtract, (years > 10).into());
        self.divide_down(from_start, years)
    }

    pub(super) fn extract(&mut self, field: Field, value: &Typed) -> Result<NodeId> {
        let (local, int) = (self.wall_clock(value)?.node, Type::Int32);
        Ok(match field {
            Field::Plain(part) => self.part(part, local),
            Field::Epoch => match value.ty() {
                Type::Timestamp(unit) => self.seconds(value.node, unit.per_second().into()),
                _ => self.with(Type::Int64, value.node, Multiply, 86_400),
            },
            Field::Offset => {
                let (offset, is_null) = (self.utc_offset(value)?, self.dag.is_null(value.node));
                let (offset, is_known) = (self.with(int, offset, Add, 0), self.dag.not(is_null));
                self.only_if(is_known, offset)
            }
            Field::IsoDay => {
                let day = self.part(DatePart::DayOfWeek, local);
                let from_monday = self.with(int, day, Add, 6);
                let from_monday = self.with(int, from_monday, Remainder, 7);
                self.with(int, from_monday, Add, 1)
            }
            // A week's number is about 4 for each month, unless the week belongs to the year before or after.
            Field::IsoYear => {
                let [year, month, week] =
                    [DatePart::Year, DatePart::Month, DatePart::Week].map(|it| self.part(it, local));
                let lead = self.weighted_sum(int, [(week, 1), (month, -4)].into_iter());
                let (is_earlier, is_not_later) = (self.exceeds(lead, 26), self.exceeds(lead, -26));
                let before =
                    self.weighted_sum(Type::Int64, [(year, 1), (is_earlier, -1), (is_not_later, -1)].into_iter());
                self.with(int, before, Add, 1)
            }
            Field::Years(10) => {
                let decade = self.periods(10, local).0;
                self.with(int, decade, Add, 0)
            }
            // There is no century 0.
            Field::Years(years) => {
                let before = self.periods(years, local).0;
                let is_after_christ = self.exceeds(before, -1);
                self.operate(Add, int, before, is_after_christ)
            }
        })
    }

    /// Ticks as an exact number of seconds.
    fn seconds(&mut self, ticks: NodeId, per_second: i128) -> NodeId {
        let places = per_second.ilog10() as u8;
        self.with(if places == 0 { Type::Int64 } else { decimal(20, places) }, ticks, Multiply, 1)
    }

    pub(super) fn extract_from_interval(&mut self, field: Field, interval: &Interval) -> Typed {
        let tick = if field == Field::Epoch { interval.tick() } else { interval.tick().min(1000) };
        let (ticks, per_second) = (self.length_in(interval, tick), 1_000_000_000 / tick);
        let node = match field {
            Field::Epoch if interval.has(Unit::Month) => return self.lacking("the epoch of an interval with months"),
            Field::Epoch => self.seconds(ticks, per_second),
            Field::Plain(DatePart::Day) if interval.is_elapsed => {
                self.with(Type::Int64, ticks, Divide, per_second * 86_400)
            }
            Field::Plain(part) if let Some((length, period)) = part.clock().filter(|_| interval.is_elapsed) => {
                let count = self.with(decimal(38, 0), ticks, Divide, length * per_second / 1_000_000);
                self.with(Type::Int32, count, Remainder, period)
            }
            _ => {
                return self
                    .lacking("a part of an interval other than its epoch, or the days and time of a difference");
            }
        };
        self.typed(node)
    }

    /// Of a timestamp.
    pub(super) fn truncate(&mut self, field: Field, value: Typed) -> Result<Typed> {
        let (local, ty) = (self.wall_clock(&value)?.node, value.ty());
        let part = if let Field::Plain(part) = field { part } else { DatePart::Year };
        let mut start = self.start_of(part, local);
        if let Field::Years(years) = field {
            let past = self.periods(years, local).1;
            let months = self.with(Type::Int32, past, Multiply, -12);
            start = self.add_months(start, months)?;
        }
        // Within a day the offset stays, so that the two runs of an hour that the clocks repeat stay apart.
        let node = if part.clock().is_some() && local != value.node {
            let past = self.operate(Subtract, Type::Int64, local, start);
            self.operate(Subtract, ty, value.node, past)
        } else {
            self.instant(start, &value)?
        };
        Ok(Typed { node, ..value })
    }

    pub(super) fn boundaries(&mut self, field: Field, start: Typed, end: Typed) -> Result<NodeId> {
        let (start, end) = (self.count_of(field, start)?, self.count_of(field, end)?);
        let count = self.operate(Subtract, Type::Int64, end, start);
        Ok(self.with(Type::Int64, count, Divide, if field == Field::Plain(DatePart::Week) { 7 } else { 1 }))
    }

    /// How many of a unit, or for weeks how many days, have started since some origin.
    pub(super) fn count_of(&mut self, field: Field, value: Typed) -> Result<NodeId> {
        let (local, per_day) = (self.wall_clock(&value)?.node, i128::from(value.ty().per_day().unwrap_or(1)));
        let months = match field {
            Field::Plain(DatePart::Month) => 1,
            Field::Plain(DatePart::Quarter) => 3,
            Field::Plain(DatePart::Year) => 12,
            Field::Years(years) => 12 * years,
            Field::Plain(part) if let Some((length, _)) = part.clock() => {
                let step = calendar::step(part, per_day);
                let steps = self.divide_down(value.node, step).0;
                return Ok(self.with(Type::Int64, steps, Multiply, step * MICROSECONDS_PER_DAY / per_day / length));
            }
            _ => return Ok(self.divide_down(local, per_day).0),
        };
        let month = self.month_number(local);
        Ok(self.divide_down(month, months).0)
    }
}
