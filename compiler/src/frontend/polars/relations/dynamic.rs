//! The windows of `group_by_dynamic`. They are numbered, and each row is repeated for those that may hold it.

use super::prelude::*;
use crate::build::fluent::time::months_since_1970;
use crate::frontend::polars::functions::{MOST_LISTED, Zone, expect_sorted, steps};
use crate::frontend::polars::plan::{Dynamic, Rolling};
use crate::node::Value as Folded;

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// The first Monday of 1970, from which Polars counts weeks.
const FIRST_MONDAY: i128 = 4;

/// A length in months, or in the steps of the index.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Months(i128),
    Steps(i128),
}

impl Length {
    fn of(period: Period, index: DType) -> Result<Self> {
        let is_months = period == Period { months: period.months, ..Period::default() } && period.months > 0;
        Ok(if is_months && index.is_moment() {
            Self::Months(period.months.into())
        } else {
            Self::Steps(steps(period, index)?)
        })
    }

    fn after(self, start: Expr) -> Expr {
        match self {
            Self::Months(months) => start.plus_months(months),
            Self::Steps(steps) => start.plus(steps),
        }
    }

    /// In steps, if a month has so many.
    fn at(self, month: i128) -> i128 {
        match self {
            Self::Months(months) => months * month,
            Self::Steps(steps) => steps,
        }
    }
}

/// Where windows start. Number 0 starts at the origin or, if they are months apart, that long after the start of 1970.
struct Starts<'a> {
    every: Length,
    origin: Expr<'a>,
    ty: Type,
}

impl<'a> Starts<'a> {
    fn of_number(&self, number: Expr<'a>) -> Expr<'a> {
        match self.every {
            Length::Months(months) => number.cx.number(0, self.ty).plus_months(number * months).plus(self.origin),
            Length::Steps(steps) => (number * steps + self.origin).retype(self.ty),
        }
    }

    /// The number of the last window that does not start after a place.
    fn last_until(&self, place: Expr<'a>) -> Expr<'a> {
        match self.every {
            Length::Months(months) => {
                let moment = (place - self.origin).retype(self.ty);
                months_since_1970(moment.part(DatePart::Year), moment.part(DatePart::Month)).divide_down(months).0
            }
            Length::Steps(steps) => (place - self.origin).divide_down(steps).0,
        }
    }
}

/// Repeats each row so many times, and gives the number of each copy.
fn repeated<'a>(groups: &Scope<'a>, times: i128) -> Result<Expr<'a>> {
    refuse_if!(times > MOST_LISTED as i128, "dynamic groups of which over {MOST_LISTED} overlap");
    let cx = groups.cx;
    if times == 1 {
        return Ok(cx.literal(0));
    }
    let (copy, rows) = (cx.new_column("copy", Type::Int64), (0..times).map(|it| vec![Folded::Exact(it)]).collect_vec());
    let copies = cx.with(|cx| cx.dag.add(Op::Values { columns: vec![copy], rows: rows.into() }, []));
    groups.frame().attach(JoinKind::Inner, copies, cx.literal(true));
    Ok(cx.column(copy))
}

/// Leaves the frame with a row for each window that a row lies in, and gives the start and the end of that window.
pub fn windows<'a>(groups: &Scope<'a>, dynamic: &Dynamic, index: Value<'a>) -> Result<[Expr<'a>; 2]> {
    let Dynamic { window: Rolling { offset, period, closed_window, .. }, every, start_by, .. } = dynamic;
    let (cx, closed, zone) = (groups.cx, closed_window.as_str(), Zone::of(groups.cx, index.dtype)?);
    refuse_if!(index.dtype.is_unsigned(), "dynamic groups of unsigned integers");
    refuse_if!(index.dtype == Date && dynamic.include_boundaries, "the boundaries of dynamic groups of dates");
    // Days and months follow the local clocks, and shorter lengths do not.
    let is_local = zone.name.is_some() && every.nanoseconds == 0;
    let axis = if is_local { Datetime(index.dtype.unit(), None) } else { index.dtype };
    let is_mixed = period.nanoseconds != 0 || (offset.nanoseconds != 0 && offset.days + offset.weeks != 0);
    refuse_if!(is_local && is_mixed, "dynamic groups of both days and hours in a time zone");
    let (counts_weeks, has_hours) = (every.weeks != 0, offset.nanoseconds != 0);
    refuse_if!(counts_weeks && (every.days, every.nanoseconds) != (0, 0), "dynamic groups of weeks and days");
    let (every, period, offset) = (Length::of(*every, axis)?, Length::of(*period, axis)?, steps(*offset, axis)?);
    let (ty, day) = (index.term.ty(), index.term.per_day());
    refuse_if!(every.at(1) <= 0 || period.at(1) <= 0, "dynamic groups with this length or offset");

    expect_sorted(groups, index.term, "dynamic groups");
    let instant = index.term.provided(index.term.is_valid(), "a window by a NULL");
    let on_axis = |instant| if is_local { zone.local(instant) } else { instant };
    let (place, earliest) = (on_axis(instant), || groups.extreme(instant, false, View::ALL));
    // The start of a group's first window, unless that would leave out its first row.
    let (origin, first): (_, &dyn Fn(&Starts<'a>) -> Expr<'a>) = match (every, start_by.as_str()) {
        (Length::Months(_), "window_bound") => {
            refuse_if!(!(0..28 * day).contains(&offset), "dynamic groups with this length or offset");
            (cx.number(offset, WIDE), &|starts| starts.last_until(on_axis(earliest()).plus(offset)))
        }
        (Length::Steps(size), "window_bound") if zone.name.is_some() && !is_local => {
            let local = zone.local(earliest());
            let start = zone.instant_like((local - local.divide_down(size).1).retype(ty), earliest());
            (start + offset, &|_| cx.literal(0))
        }
        (Length::Steps(_), "window_bound") => {
            let origin = offset + if counts_weeks { FIRST_MONDAY * day } else { 0 };
            (cx.number(origin, WIDE), &|starts| starts.last_until(on_axis(earliest()).plus(offset)))
        }
        (Length::Steps(_), "data_point") => (on_axis(earliest()), &|_| cx.literal(0)),
        (Length::Steps(_), name) if zone.name.is_none() && index.dtype.is_moment() => {
            let Some(weekday) = WEEKDAYS.iter().position(|it| *it == name) else {
                return refuse("these dynamic groups");
            };
            (earliest().start_of(DatePart::Week) + (weekday as i128 * day + offset), &|_| cx.literal(0))
        }
        _ => return refuse("dynamic groups of months, or in a time zone, that follow the data"),
    };
    let (starts, [has_start, has_end]) =
        (Starts { every, origin, ty }, ["left", "right"].map(|it| closed == it || closed == "both"));
    let latest = |place: Expr<'a>| starts.last_until(place - i128::from(!has_start));
    let (reach, stride) = match (every, period) {
        (Length::Months(every), Length::Months(period)) => (period, every),
        _ => (period.at(31 * day), every.at(28 * day)),
    };
    let times = (reach - i128::from(closed != "both")) / stride + 1;
    let mut tests = vec![];
    let mut least = (times > 1 || start_by == "data_point").then(|| first(&starts));
    if start_by != "data_point" {
        let earlier = |first: Expr<'a>| [first, latest(on_axis(earliest()))];
        least = least.map(earlier).map(|[first, needed]| first.le(needed).choose(first.int64(), needed));
    }
    if is_local && has_hours && start_by != "data_point" {
        // Polars adds the offset to an instant, so a change of the clocks on the first day would move every window.
        let start = starts.of_number(first(&starts));
        let [a, b] = [start, start.plus(-offset)].map(|local| zone.instant(local, "raise", "raise"));
        tests.push((a - b).eq(offset).required("dynamic groups whose offset spans a change of the clocks"));
    }
    // The aggregates of the whole group come before its rows are repeated.
    let own = cx.column(groups.column(latest(place)));
    let number = own - repeated(groups, times)?;
    let start = starts.of_number(number);
    let end = period.after(start);
    tests.extend(least.map(|least| number.ge(least)));
    if times > 1 || period != every || closed == "none" {
        tests.push(if has_end { place.le(end) } else { place.lt(end) });
    }
    if !tests.is_empty() {
        groups.frame().keep(cx.all(tests));
    }
    Ok([start, end].map(|edge| if is_local { zone.instant(edge, "raise", "raise") } else { edge }))
}
