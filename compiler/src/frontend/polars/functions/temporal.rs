//! Functions that take dates, times and durations apart, and put them together.

use super::casts::in_other_unit;
use super::prelude::*;
use super::zones::{Zone, ambiguous};
use crate::build::fluent::time::{date_of, time_of};

/// The days since 1970 that Polars' calendar has, from the year -262143 to 262142.
const CALENDAR: [i128; 2] = [-96_465_292, 95_026_236];

/// In nanoseconds, in the order of the arguments of `pl.duration`.
pub const LENGTHS: [(&str, i128); 8] = [
    ("week", 7 * DAY),
    ("day", DAY),
    ("hour", 3600 * SECOND),
    ("minute", 60 * SECOND),
    ("second", SECOND),
    ("millisecond", 1_000_000),
    ("microsecond", 1000),
    ("nanosecond", 1),
];

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("dt.millennium dt.century dt.year dt.iso_year dt.is_leap_year dt.quarter", 0, date_part),
    Elementwise.of("dt.month dt.days_in_month dt.week dt.day dt.ordinal_day", 0, date_part),
    Elementwise.of("dt.week_day", 0, |call| call.gives_number(call.cx.sql("isodow", [local_moment(&call)?])?)),
    Elementwise.of("dt.hour dt.minute dt.second dt.millisecond dt.microsecond dt.nanosecond", 0, |call| {
        call.gives_number(clock_part(in_calendar(local_time(&call)?), &call.name["dt.".len()..]))
    }),
    Elementwise.of("dt.date", 0, |call| call.gives_cast(local_moment(&call)?)),
    Elementwise.of("dt.time", 0, |call| call.gives(local_time(&call)?.past(DAY))),
    Elementwise.of("dt.total_days dt.total_hours dt.total_minutes dt.total_seconds", 1, total),
    Elementwise.of("dt.total_milliseconds dt.total_microseconds dt.total_nanoseconds", 1, total),
    Elementwise.of("dt.duration", 1, |call| {
        call.expect_all(|dtype| dtype == Int64)?;
        let tick = call.expr.option::<Unit>(0)?.tick();
        let parts = call.values.iter().zip(LENGTHS).map(|(count, (_, length))| in_other_unit(count.term, length, tick));
        call.gives(parts.fold(call.cx.literal(0), |total, part| total.plus(part)))
    }),
    Elementwise.of("dt.time_stamp", 1, |call| {
        call.expect(call.of(0).is_moment())?;
        call.gives(call.operand_as(0, Datetime(call.expr.option(0)?, None))?.int64())
    }),
    Elementwise.of("dt.cast_time_unit dt.convert_time_zone", 1, |call| {
        call.expect(matches!((call.of(0), call.name), (Datetime(..), _) | (Duration(_), "dt.cast_time_unit")))?;
        Zone::of(call.cx, call.dtype()?)?;
        call.gives(call.operand_as(0, call.dtype()?)?)
    }),
    Elementwise.of("dt.replace_time_zone", 2, replace_time_zone),
    Elementwise.of("dt.base_utc_offset dt.dstoffset", 0, offset),
    // Polars takes the date in UTC, and then the time on the zone's clocks.
    Elementwise.of("dt.combine", 1, |call| {
        call.expect(call.of(0).is_moment() && call.of(1) == Time)?;
        let local = call.x().cast(Type::Date).at_time(call.term(1), call.ty()?);
        call.gives(Zone::of(call.cx, call.dtype()?)?.instant(local, "raise", "raise"))
    }),
    Elementwise.of("dt.datetime_function", 2, |it| it.gives(assembled(&it, fields(&it, 0)?, ambiguous(&it, 7)?)?)),
    Elementwise.of("dt.replace", 0, replace),
];

fn is_in_calendar(moment: Expr) -> Expr {
    moment.between(CALENDAR[0] * moment.per_day(), (CALENDAR[1] + 1) * moment.per_day() - 1)
}

/// The same moment. The query fails if Polars has no date for it.
pub fn in_calendar(moment: Expr) -> Expr {
    moment.provided(is_in_calendar(moment), "a date beyond Polars' calendar")
}

/// The first operand, which is a date or a datetime, as the clocks of its zone show it.
pub fn local_moment<'a>(call: &Call<'a>) -> Result<Expr<'a>> {
    call.expect(call.of(0).is_moment())?;
    Ok(Zone::of(call.cx, call.of(0))?.local(call.x()))
}

/// The same, for a datetime or a time.
fn local_time<'a>(call: &Call<'a>) -> Result<Expr<'a>> {
    if call.of(0) == Time {
        return Ok(call.x());
    }
    call.expect(call.of(0) != Date)?;
    local_moment(call)
}

/// The hour, minute or second, or the fraction of the second in a smaller unit.
pub fn clock_part<'a>(moment: Expr<'a>, unit: &str) -> Expr<'a> {
    let at = LENGTHS.iter().position(|(name, _)| *name == unit).unwrap_or(1);
    moment.past(LENGTHS[at - 1].1.max(SECOND)) / LENGTHS[at].1
}

fn date_part(call: Call) -> Result<Value> {
    let moment = local_moment(&call)?;
    let era = |years| (moment.part(DatePart::Year) - 1).divide_down(years).0 + 1;
    let new_year = moment.cast(Type::Date).start_of(DatePart::Year);
    let part = match &call.name["dt.".len()..] {
        "millennium" => era(1000),
        "century" => era(100),
        "is_leap_year" => (new_year.plus_months(12) - new_year).eq(366),
        "days_in_month" => call.cx.sql("last_day", [moment])?.part(DatePart::Day),
        "iso_year" => call.cx.sql("isoyear", [moment])?,
        "ordinal_day" => moment.part(DatePart::DayOfYear),
        name => call.cx.sql(name, [moment])?,
    };
    call.gives(part.retype(call.ty()?).only_if(is_in_calendar(moment)))
}

fn total(call: Call) -> Result<Value> {
    call.expect(call.of(0).is_duration())?;
    let wanted = LENGTHS.iter().find(|(unit, _)| call.name == format!("dt.total_{unit}s")).map_or(1, |it| it.1);
    let tick = call.of(0).unit().tick();
    // Polars divides by a constant through its reciprocal, which shows in the last bit.
    let reciprocal = 1.0 / (wanted as f64 / tick as f64);
    call.gives(if call.expr.flag(0) { call.x().double() * reciprocal } else { in_other_unit(call.x(), tick, wanted) })
}

fn replace_time_zone(call: Call) -> Result<Value> {
    call.expect(call.of(0) != Date)?;
    let (local, ambiguous, zone) = (local_moment(&call)?, ambiguous(&call, 1)?, Zone::of(call.cx, call.dtype()?)?);
    let stays = zone.name == Zone::of(call.cx, call.of(0))?.name && ambiguous == "raise";
    call.gives(if stays { call.x() } else { zone.instant(in_calendar(local), ambiguous, call.expr.option(1)?) })
}

fn offset(call: Call) -> Result<Value> {
    call.expect(call.of(0).zone().is_some())?;
    let (instant, zone) = (call.x(), Zone::of(call.cx, call.of(0))?);
    let (standard, is_recent) = zone.standard_time(instant);
    let seconds = match call.name {
        "dt.dstoffset" => zone.offset(instant) - standard,
        _ => call.cx.number(standard, Type::Int64).only_if(instant.is_valid()),
    };
    let ticks = in_other_unit(seconds, SECOND, call.dtype()?.unit().tick());
    call.gives(ticks.provided(is_recent, "a time before its zone's present standard"))
}

/// The seven operands from the year to the microsecond, which is given in nanoseconds.
fn fields<'a>(call: &Call<'a>, first: usize) -> Result<[Expr<'a>; 7]> {
    call.expect(call.values[first..first + 7].iter().all(|value| value.dtype.is_integer() || value.dtype == Null))?;
    let fields: Vec<_> = (first..first + 7).map(|operand| call.operand_as(operand, Int64)).try_collect()?;
    Ok(std::array::from_fn(|at| if at == 6 { (fields[at] * 1000).int64() } else { fields[at] }))
}

fn assembled<'a>(call: &Call<'a>, [year, month, day, time @ ..]: [Expr<'a>; 7], ambiguous: &str) -> Result<Expr<'a>> {
    let date = date_of([year, month, day]);
    let exists = date.is_valid() | year.is_null() | month.is_null() | day.is_null();
    if call.dtype()? == Date {
        return Ok(date.provided(exists, "a date that does not exist"));
    }
    let fits = time.iter().zip([24, 60, 60, SECOND]).map(|(field, count)| field.between(0, count - 1));
    let exists = exists & call.cx.all(fits);
    let local = date.at_time(time_of(time), call.ty()?).provided(exists, "a date or a time that does not exist");
    Ok(Zone::of(call.cx, call.dtype()?)?.instant(local, ambiguous, "raise"))
}

fn replace(call: Call) -> Result<Value> {
    let (moment, ambiguous) = (in_calendar(local_moment(&call)?), ambiguous(&call, 8)?);
    refuse_if!(ambiguous == "null", "`dt.replace` with NULL for ambiguous times");
    refuse_if!(call.broadcasts_first(), "`dt.replace` of a scalar by series");
    let date = [DatePart::Year, DatePart::Month, DatePart::Day].map(|part| moment.part(part));
    let time = ["hour", "minute", "second", "nanosecond"].into_iter().filter(|_| call.of(0) != Date);
    let mut fields = fields(&call, 1)?;
    for (field, old) in fields.iter_mut().zip(date.into_iter().chain(time.map(|unit| clock_part(moment, unit)))) {
        *field = field.or_else(old.int64());
    }
    call.gives(assembled(&call, fields, ambiguous)?.only_if(moment.is_valid()))
}
