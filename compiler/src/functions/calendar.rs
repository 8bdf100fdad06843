//! Functions of dates, timestamps and intervals.

mod bins;
mod elapsed;
pub mod format;
mod make;
mod parts;
mod template;

use arrow::datatypes::DataType;

use self::bins::{Bins, bin};
use self::format::{format_time, strftime};
use self::make::{count_microseconds, make_date, make_timestamp, timestamp_at};
use self::parts::TimePart::{self, Epoch, IsoDay, IsoYear, Plain, Years};
use self::parts::{constant_part, count_boundaries, count_of, local_part, part_of, truncate};
use super::signature::Parameter;
use super::signature::Takes::{Any, AnyOrInterval, Number, Text, Time, TimeOrInterval, Whole};
use super::{Entry, formula, scalar, temporal};
use crate::Result;
use crate::build::cast::coerce;
use crate::build::interval::{Interval, Part, Term, Unit, calculate, scale_interval, value_of};
use crate::build::operand::{MICROSECONDS, as_number, as_time, as_timestamp, as_whole, constant_text};
use crate::build::zone::{from_wall_clock, share_zone, users_parameter, wall_clock};
use crate::build::{Builder, Typed};
use crate::node::{Arithmetic, DatePart, Op, TimeZone, Type, names_utc};
use crate::program::CLOCK_PARAMETER;

const TIME: Parameter = Time.named("time");
const PART: Parameter = Text.named("part");
const WHEN: &[Parameter] = &[TimeOrInterval.named("time")];
const BINS: &[Parameter] = &[AnyOrInterval.named("width"), TIME, Time.optional("origin")];
const COUNT: &[Parameter] = &[Any.named("count")];
const SCALED: &[Parameter] = &[AnyOrInterval.named("interval"), Any.named("number")];
const YEAR: Parameter = Whole.named("year");
const MONTH: Parameter = Whole.named("month");
const DAY: Parameter = Whole.named("day");

const THAT_PART: &str = "That part.";
const TICKS: &str = "Whole microseconds or nanoseconds since 1970.";
const UNITS: &str = "`INTERVAL (count) unit`.";
const MULTIPLE: &str = "`interval * number` and `interval / number`.";

pub const ENTRIES: &[Entry] = &[
    scalar(
        "now current_timestamp transaction_timestamp get_current_timestamp",
        &[],
        "When the run started, in the zone UTC.",
        |cx, _| Ok(clock(cx).with_zone(TimeZone::utc())),
    ),
    scalar("localtimestamp", &[], "The same, without a zone.", |cx, _| Ok(clock(cx).with_zone(TimeZone::HiddenUtc))),
    scalar("current_date today", &[], "Its date in UTC.", |cx, _| {
        let now = clock(cx);
        coerce(cx, now, &DataType::Date32)
    }),
    temporal(
        "date_part datepart",
        &[PART, TimeOrInterval.named("time")],
        "One of its [parts](#parts). Also `extract(part FROM time)`.",
        |cx, args| {
            let part = value_of(cx, args[0].clone());
            match constant_part(cx, "date_part", &part, |_| true)? {
                Some(part) => part_of(cx, part, &args[1]),
                None => Ok(Term::Value(cx.null())),
            }
        },
    ),
    temporal("millennium", WHEN, THAT_PART, |cx, args| part_of(cx, Years(1000), &args[0])),
    temporal("century", WHEN, THAT_PART, |cx, args| part_of(cx, Years(100), &args[0])),
    temporal("decade", WHEN, THAT_PART, |cx, args| part_of(cx, Years(10), &args[0])),
    temporal("year", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Year), &args[0])),
    temporal("isoyear", WHEN, THAT_PART, |cx, args| part_of(cx, IsoYear, &args[0])),
    temporal("quarter", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Quarter), &args[0])),
    temporal("month", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Month), &args[0])),
    temporal("week weekofyear", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Week), &args[0])),
    temporal("day dayofmonth", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Day), &args[0])),
    temporal("dayofweek weekday", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::DayOfWeek), &args[0])),
    temporal("isodow", WHEN, THAT_PART, |cx, args| part_of(cx, IsoDay, &args[0])),
    temporal("dayofyear", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::DayOfYear), &args[0])),
    temporal("hour", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Hour), &args[0])),
    temporal("minute", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Minute), &args[0])),
    temporal("second", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Second), &args[0])),
    temporal("millisecond", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Millisecond), &args[0])),
    temporal("microsecond", WHEN, THAT_PART, |cx, args| part_of(cx, Plain(DatePart::Microsecond), &args[0])),
    temporal("epoch", WHEN, "Seconds since 1970, exactly, or those of an interval.", |cx, args| {
        part_of(cx, Epoch, &args[0])
    }),
    scalar(
        "epoch_ms",
        &[Any.named("x")],
        "Milliseconds since 1970 of a time, rounded down, or the timestamp of so many.",
        epoch_ms,
    ),
    scalar("epoch_us", &[TIME], TICKS, |cx, args| count_of(cx, Plain(DatePart::Microsecond), &args[0])),
    formula("epoch_ns", &[TIME], TICKS, |args| args[0] * args[0].tick()),
    scalar(
        "to_timestamp",
        &[Any.named("x"), Text.optional("template")],
        "So many seconds after 1970, to the microsecond, in the zone UTC. Or the timestamp that a text has by a [template](#templates).",
        |cx, args| {
            if args.len() == 2 {
                return template::to_timestamp(cx, args);
            }
            let ticks = as_number(cx, args[0].clone(), "to_timestamp").and_then(|it| count_microseconds(cx, it))?;
            Ok(timestamp_at(cx, ticks, 1).with_zone(TimeZone::utc()))
        },
    ),
    scalar("yearweek", &[TIME], "100 times its ISO year, plus its week.", |cx, args| {
        let local = wall_clock(cx, &args[0])?.node;
        Ok(cx.formula([local], |[local]| {
            let (year, week) = (local_part(IsoYear, local), local.part(DatePart::Week));
            year * 100 + year.gt(0).choose(week, -week)
        }))
    }),
    scalar("dayname", &[TIME], "In English.", |cx, args| format_time(cx, &args[0], "%A")),
    scalar("monthname", &[TIME], "In English.", |cx, args| format_time(cx, &args[0], "%B")),
    scalar(
        "strftime",
        &[Any.named("time"), Any.named("format")],
        "Text in a [format](#formats). The arguments may be swapped.",
        strftime,
    ),
    scalar(
        "to_char",
        &[Any.named("time"), Text.named("template")],
        "Text by a [template](#templates).",
        template::to_char,
    ),
    scalar("to_date", &[Text.named("text"), Text.named("template")], "The date that is written so.", template::to_date),
    scalar("date_trunc datetrunc", &[PART, TIME], "The timestamp at which that part starts.", |cx, args| {
        let Some(part) = constant_part(cx, "date_trunc", &args[0], TimePart::is_unit)? else { return Ok(cx.null()) };
        let timestamp = as_timestamp(cx, args[1].clone(), "date_trunc")?;
        truncate(cx, part, timestamp)
    }),
    temporal(
        "date_bin",
        BINS,
        "The start of its bin. Bins have no months, and start at 1970 by default.",
        |cx, args| bin(cx, Bins::FromEpoch, args).map(Term::Value),
    ),
    temporal(
        "time_bucket",
        BINS,
        "The same, from Monday 2000-01-03. Bins may be months, from January 2000.",
        |cx, args| bin(cx, Bins::Buckets, args).map(Term::Value),
    ),
    scalar(
        "date_diff datediff",
        &[PART, Time.named("from"), Time.named("to")],
        "The boundaries of that part between them, but whole weeks of days, as in DuckDB.",
        |cx, args| {
            let ends = share_zone(cx, args[1..].to_vec())?;
            let Some(part) = constant_part(cx, "date_diff", &args[0], TimePart::is_unit)? else { return Ok(cx.null()) };
            count_boundaries(cx, part, &ends[0], &ends[1])
        },
    ),
    scalar(
        "date_sub datesub",
        &[PART, Time.named("from"), Time.named("to")],
        "How many of that part have passed in full, as in DuckDB.",
        elapsed::whole_parts,
    ),
    temporal("date_add", &[Any.named("time"), AnyOrInterval.named("interval")], "`time + interval`.", |cx, args| {
        calculate(cx, args[0].clone(), Arithmetic::Add, args[1].clone())
    }),
    scalar("last_day", &[TIME], "The last date of its month.", |cx, args| {
        let date = coerce(cx, args[0].clone(), &DataType::Date32)?.node;
        Ok(cx.formula([date], |[date]| (date.start_of(DatePart::Month).plus_months(1) - 1).retype(Type::Date)))
    }),
    scalar("days_in_month", &[TIME], "The length of its month.", |cx, args| {
        let date = coerce(cx, args[0].clone(), &DataType::Date32)?.node;
        Ok(cx.formula([date], |[date]| date.start_of(DatePart::Month).plus_months(1) - date.start_of(DatePart::Month)))
    }),
    formula("make_date", &[YEAR, MONTH, DAY], "An error if there is no such date.", make_date),
    scalar(
        "make_timestamp",
        &[YEAR, MONTH, DAY, Whole.named("hour"), Whole.named("minute"), Number.named("seconds")],
        "Likewise.",
        make_timestamp,
    ),
    scalar("timezone", &[Text.named("zone"), Any.named("timestamp")], "`timestamp AT TIME ZONE zone`.", |cx, args| {
        at_time_zone(cx, &args[0], args[1].clone())
    }),
    temporal("to_years", COUNT, UNITS, |cx, args| units(cx, 12, Unit::Month, args)),
    temporal("to_months", COUNT, UNITS, |cx, args| units(cx, 1, Unit::Month, args)),
    temporal("to_weeks", COUNT, UNITS, |cx, args| units(cx, 7, Unit::Day, args)),
    temporal("to_days", COUNT, UNITS, |cx, args| units(cx, 1, Unit::Day, args)),
    temporal("to_hours", COUNT, UNITS, |cx, args| units(cx, 3_600_000_000_000, Unit::Nanosecond, args)),
    temporal("to_minutes", COUNT, UNITS, |cx, args| units(cx, 60_000_000_000, Unit::Nanosecond, args)),
    temporal("to_seconds", COUNT, UNITS, |cx, args| units(cx, 1_000_000_000, Unit::Nanosecond, args)),
    temporal("to_milliseconds", COUNT, UNITS, |cx, args| units(cx, 1_000_000, Unit::Nanosecond, args)),
    temporal("to_microseconds", COUNT, UNITS, |cx, args| units(cx, 1000, Unit::Nanosecond, args)),
    temporal("multiply_interval", SCALED, MULTIPLE, |cx, args| multiple(cx, &args[0], Arithmetic::Multiply, &args[1])),
    temporal("divide_interval", SCALED, MULTIPLE, |cx, args| multiple(cx, &args[0], Arithmetic::Divide, &args[1])),
];

/// When the run started.
fn clock(cx: &mut Builder) -> Typed {
    cx.parameters.insert(CLOCK_PARAMETER.into(), MICROSECONDS.to_arrow());
    cx.parameter(CLOCK_PARAMETER)
}

fn epoch_ms(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    if !args[0].is_whole() {
        let time = as_time(cx, args[0].clone(), "epoch_ms")?;
        return count_of(cx, Plain(DatePart::Millisecond), &time);
    }
    let count = as_whole(cx, args[0].clone(), "epoch_ms")?;
    Ok(timestamp_at(cx, count, 1000).with_zone(TimeZone::HiddenUtc))
}

/// As many times `size` of a unit as the argument says.
fn units(cx: &mut Builder, size: i128, unit: Unit, args: &[Term]) -> Result<Term> {
    let one = Interval::of(vec![Part { count: cx.dag.literal(1), size, unit }]);
    multiple(cx, &Term::Interval(one), Arithmetic::Multiply, &args[0])
}

fn multiple(cx: &mut Builder, interval: &Term, operation: Arithmetic, number: &Term) -> Result<Term> {
    let (Term::Interval(interval), Term::Value(number)) = (interval, number) else {
        return cx.invalid("a multiple of an interval needs an interval and a number");
    };
    scale_interval(cx, interval.clone(), operation, number.clone()).map(Term::Interval)
}

fn at_time_zone(cx: &mut Builder, zone: &Typed, value: Typed) -> Result<Typed> {
    // PostgreSQL takes a date or a bare literal for an instant, in the session's zone.
    let is_instant = !matches!(value.ty(), Type::Timestamp(_, zone) if zone.shown() == TimeZone::None);
    let value = as_timestamp(cx, value, "AT TIME ZONE")?;
    let Some(zone) = constant_text(cx, zone, "a time zone")? else {
        return Ok(cx.null());
    };
    if zone.starts_with(['+', '-']) && !names_utc(&zone) {
        return cx.invalid(format!("'{zone}' is east of UTC to some and west to others: write an IANA name"));
    }
    let zoned = value.clone().with_zone(TimeZone::named(&zone));
    if is_instant {
        return wall_clock(cx, &zoned);
    }
    let mut node = from_wall_clock(cx, value.node, &zoned)?;
    if users_parameter(cx, node).is_some() {
        // A bare parameter would take the zone that it meets, in place of this one.
        node = cx.dag.add(Op::Cast(value.ty()), [node]);
    }
    Ok(Typed { node, ..value }.with_zone(TimeZone::utc()))
}
