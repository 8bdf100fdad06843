//! `age`, and the functions that make a time of day.

use super::signature::Takes::{Number, Time, Whole};
use super::{Entry, scalar, temporal};
use crate::build::cast::coerce;
use crate::build::coerce::unify;
use crate::build::fluent::fluently;
use crate::build::fluent::time::months_since_1970;
use crate::build::interval::{Interval, Part, Term, Unit, value_of};
use crate::build::operand::as_timestamp;
use crate::build::zone::wall_clock;
use crate::build::{Builder, Typed};
use crate::node::{DatePart, TimeUnit, Type};
use crate::{Result, functions};

pub const ENTRIES: &[Entry] = &[
    temporal(
        "age",
        &[Time.optional("end"), Time.named("start")],
        "The years, months, days and time between them. The end is today's midnight by default.",
        age,
    ),
    scalar("localtime current_time", &[], "The time of day in UTC when the run started.", |cx, _| {
        time_of(cx, "localtimestamp", vec![])
    }),
    scalar(
        "make_time",
        &[Whole.named("hour"), Whole.named("minute"), Number.named("seconds")],
        "An error if there is no such time of day.",
        |cx, args| {
            let first_day = [1970, 1, 1].map(|field| cx.literal(field));
            time_of(cx, "make_timestamp", [&first_day, args].concat())
        },
    ),
];

/// The time of day of the timestamp that a function gives.
fn time_of(cx: &mut Builder, function: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let timestamp = functions::call(cx, function, arguments.into_iter().map(Term::Value).collect())?;
    let timestamp = value_of(cx, timestamp);
    coerce(cx, timestamp, &Type::Time(TimeUnit::Microsecond).to_arrow())
}

/// The fields are subtracted one by one. One that comes out negative borrows a day, or the days of the earlier month.
fn age(cx: &mut Builder, args: &[Term]) -> Result<Term> {
    let mut ends = if args.len() == 1 { vec![functions::call(cx, "current_date", vec![])?] } else { vec![] };
    ends.extend_from_slice(args);
    let mut timestamp = |end| {
        let end = value_of(cx, end);
        as_timestamp(cx, end, "age")
    };
    let ends = ends.into_iter().map(&mut timestamp).collect::<Result<_>>()?;
    let (ends, arrow) = unify(cx, ends)?;
    let [end, start] = [0, 1].map(|at| wall_clock(cx, &Typed { node: ends[at], arrow: arrow.clone() }));
    let (end, start) = (end?.node, start?.node);
    Ok(fluently(cx, |cx| {
        let (end, start) = (cx.expr(end), cx.expr(start));
        let is_negative = end.lt(start);
        let (later, earlier, per_day) = (is_negative.choose(start, end), is_negative.choose(end, start), end.per_day());
        let time = later.divide_down(per_day).1 - earlier.divide_down(per_day).1;
        let days = later.part(DatePart::Day) - earlier.part(DatePart::Day) - time.lt(0).indicator();
        let first = earlier.cast(Type::Date).start_of(DatePart::Month);
        let [last_month, first_month] =
            [later, earlier].map(|it| months_since_1970(it.part(DatePart::Year), it.part(DatePart::Month)));
        let fields = [
            (last_month - first_month - days.lt(0).indicator(), 1, Unit::Month),
            (days + days.lt(0).indicator() * (first.plus_months(1) - first), 1, Unit::Day),
            (time + time.lt(0).indicator() * per_day, end.tick(), Unit::Nanosecond),
        ];
        let sign = is_negative.choose(-1, 1);
        Term::Interval(Interval::of(
            fields.map(|(count, size, unit)| Part { count: (count * sign).node, size, unit }).into(),
        ))
    }))
}
