//! Functions that move a moment by a period, or to the edge of one.

use super::prelude::*;
use super::temporal::{in_calendar, local_moment};
use super::zones::Zone;
use crate::build::fluent::time::months_since_1970;

/// A period's months, weeks, days and nanoseconds.
type Parts<T> = [T; 4];

/// Each unit of a period, with the position of the part that it counts in, and its size there.
const UNITS: [(&str, usize, i128); 11] = [
    ("y", 0, 12),
    ("q", 0, 3),
    ("mo", 0, 1),
    ("w", 1, 1),
    ("d", 2, 1),
    ("h", 3, 3600 * SECOND),
    ("m", 3, 60 * SECOND),
    ("s", 3, SECOND),
    ("ms", 3, 1_000_000),
    ("us", 3, 1000),
    ("ns", 3, 1),
];
const ANY_UNIT: &str = "(y|q|mo|w|d|h|ms|m|s|us|ns)";

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("dt.offset_by", 0, offset_by),
    Elementwise.of("dt.truncate dt.round", 0, truncate),
    // These keep the time of day.
    Elementwise.of("dt.month_start dt.month_end", 0, |call| {
        let local = in_calendar(local_moment(&call)?);
        let day = if call.name == "dt.month_end" {
            call.cx.sql("last_day", [local])?.part(DatePart::Day)
        } else {
            call.cx.literal(1)
        };
        let local = local.plus((day - local.part(DatePart::Day)) * local.per_day());
        call.gives(Zone::of(call.cx, call.dtype()?)?.instant(local, "raise", "raise"))
    }),
];

/// In nanoseconds. Polars counts 28 days for a month where it needs a length.
fn length([months, weeks, days, nanoseconds]: Parts<i128>) -> i128 {
    (28 * months + 7 * weeks + days) * DAY + nanoseconds
}

/// The sign and the size of a literal such as "-1mo2d".
fn period(call: &Call) -> Result<(i128, Parts<i128>)> {
    call.expect(call.of(0).is_moment())?;
    let (text, mut parts) = (call.text(1)?, [0; 4]);
    refuse_if!(!regex!("^[+-]?([0-9]+{ANY_UNIT})+$").is_match(text), "`{}` with this period", call.name);
    let counts = text.split(|it: char| !it.is_ascii_digit()).filter(|count| !count.is_empty());
    for (count, unit) in counts.zip(text.split(|it: char| !it.is_ascii_lowercase()).filter(|unit| !unit.is_empty())) {
        let count = i128::from(count.parse().unwrap_or(u64::MAX));
        UNITS.iter().filter(|it| it.0 == unit).for_each(|&(_, part, size)| parts[part] += count * size);
    }
    // Polars' own arithmetic wraps at 64 bits of nanoseconds.
    let is_long = parts.iter().any(|&part| part >> 63 > 0) || length(parts) >> 63 > 0;
    refuse_if!(is_long, "`{}` with a period of centuries", call.name);
    Ok((if text.starts_with('-') { -1 } else { 1 }, parts))
}

fn offset_by(call: Call) -> Result<Value> {
    call.expect(call.of(0).is_moment() && call.of(1) == Text)?;
    let zone = Zone::of(call.cx, call.of(0))?;
    let mut moment = if call.of(0) == Date { call.x().cast(Unit::Us.timestamp()) } else { call.x() };
    if !call.expr.operand(1).is_scalar || call.expr.operand(1).name != "lit" {
        return call.gives_cast(offset_by_text(moment, zone, call.term(1)));
    }
    let (sign, [months, weeks, days, nanoseconds]) = period(&call)?;
    let steps = [(months, 0), (0, 7 * weeks), (0, days)].into_iter().filter(|&step| step != (0, 0)).collect_vec();
    for &(months, days) in &steps {
        let local = zone.local(moment);
        let local = if months > 0 {
            in_calendar(in_calendar(local).plus_months(sign * months))
        } else {
            local.plus(sign * days * local.per_day())
        };
        // Releases differ in whether they look at the clocks between the steps, which matters only at a change.
        moment =
            if steps.len() == 1 { zone.instant_like(local, moment) } else { zone.instant(local, "raise", "raise") };
    }
    call.gives_cast(moment.plus(sign * nanoseconds / moment.tick()))
}

/// By periods of one unit each, such as `pl.format("{}d", days)` gives.
fn offset_by_text<'a>(moment: Expr<'a>, zone: Zone<'a>, text: Expr<'a>) -> Expr<'a> {
    let (cx, unit) = (text.cx, text.trim_start("+-0123456789"));
    let is_simple = text.matches(&format!("^[+-]?[0-9]{{1,9}}{ANY_UNIT}$"));
    let count = text.slice(0, text.characters() - unit.characters()).try_cast(Type::Int64);
    let count = count.provided(is_simple, "a period in a column that is not one number and one unit");
    let [months, weeks, days, nanoseconds]: Parts<Expr> = std::array::from_fn(|part| {
        let sizes = UNITS.iter().filter(|it| it.1 == part).map(|it| (unit.eq(it.0), cx.number(it.2, Type::Int64)));
        (count * case(sizes, cx.literal(0))).int64()
    });
    let (days, local) = (weeks * 7 + days, in_calendar(in_calendar(zone.local(moment)).plus_months(months)));
    let moved = zone.instant_like(local.plus((days * local.per_day()).int64()), moment);
    (months.eq(0) & days.eq(0)).choose(moment, moved).plus(nanoseconds / moment.tick())
}

/// Periods are counted from 1970, and weeks from its first Monday.
fn truncate(call: Call) -> Result<Value> {
    let ((sign, parts @ [months, weeks, ..]), zone, is_date) =
        (period(&call)?, Zone::of(call.cx, call.of(0))?, call.of(0) == Date);
    let moment = if is_date { call.x().cast(Unit::Ms.timestamp()) } else { call.x() };
    let ticks = length(parts) / moment.tick();
    let may_mix = !is_date && zone.name.is_none() && months == 0 && weeks == 0;
    let is_mixed = parts.iter().filter(|&&part| part > 0).count() > 1 && !may_mix;
    refuse_if!(sign < 0 || is_mixed || ticks == 0, "`{}` with this period", call.name);
    let moment = if call.name == "dt.round" { moment.plus(ticks / 2) } else { moment };
    let local = zone.local(moment);
    let start = if months > 0 {
        let first = in_calendar(local).start_of(DatePart::Month);
        let number = months_since_1970(local.part(DatePart::Year), local.part(DatePart::Month));
        if months == 1 { first } else { first.plus_months(number.divide_down(months).1 * -1) }
    } else {
        let since = if weeks > 0 { local - 4 * local.per_day() } else { local };
        (local - since.divide_down(ticks).1).retype(local.ty())
    };
    let start = zone.instant_like(start, moment);
    // Polars rounds towards 1970 here, and not down.
    call.gives(if is_date { (start / start.per_day()).retype(Type::Date) } else { start })
}
