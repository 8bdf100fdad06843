//! The start of the bin of equal width in which a time lies.

use arrow::datatypes::DataType;

use super::parts::month_number;
use crate::Result;
use crate::build::cast::coerce;
use crate::build::coerce::unify;
use crate::build::fluent::fluently;
use crate::build::interval::{NANOSECONDS_PER_DAY, Term, Unit, interval_of, length_in, value_of};
use crate::build::shift::{add_months, fine_enough};
use crate::build::{Builder, Typed};
use crate::node::{DatePart, Scalar, TimeZone, Type};

/// In days since 1970.
const FIRST_OF_2000: i128 = 10_957;

#[derive(Clone, Copy, PartialEq)]
pub enum Bins {
    /// Those of `date_bin`, which gives a timestamp.
    FromEpoch,
    /// Those of `time_bucket`, which gives a date for a date.
    Buckets,
}

/// The arguments are the width, the time and perhaps the origin.
pub fn bin(cx: &mut Builder, bins: Bins, args: &[Term]) -> Result<Typed> {
    let is_bucket = bins == Bins::Buckets;
    let name = if is_bucket { "time_bucket" } else { "date_bin" };
    let (given, origin) = (value_of(cx, args[1].clone()), args.get(2).map(|origin| value_of(cx, origin.clone())));
    let Some(width) = interval_of(cx, &args[0]) else {
        return cx.invalid(format!("{name} needs an interval as its first argument"));
    };
    let tick = width.tick();
    let length = length_in(cx, &width, tick);
    let nanoseconds = match cx.constant_value(length).and_then(|length| length.as_exact()) {
        Some(length @ 1..) => length.saturating_mul(tick),
        Some(_) => return cx.invalid(format!("{name} needs a width above zero")),
        None => return Ok(cx.lacking(format!("{name} with a width that is not a constant"))),
    };
    let mut value = fine_enough(cx, given.clone(), tick)?;
    if width.has(Unit::Month) {
        if !is_bucket || origin.is_some() || width.parts.iter().any(|part| part.unit != Unit::Month) {
            return Ok(cx.lacking("bins of months, other than whole ones in time_bucket without an origin"));
        }
        return bin_months(cx, given, nanoseconds / (30 * NANOSECONDS_PER_DAY));
    }
    let default = Scalar::exact(Type::Date, if is_bucket { FIRST_OF_2000 + 2 } else { 0 });
    let origin = match origin {
        Some(origin) => origin,
        // It is the same instant in every zone.
        None => {
            let date = Typed { node: cx.dag.literal(default), arrow: DataType::Date32 };
            coerce(cx, date, &value.ty().with_zone(TimeZone::HiddenUtc).to_arrow())?
        }
    };
    let (ends, arrow) = unify(cx, vec![value, origin])?;
    value = Typed { node: ends[0], arrow };
    let ticks = nanoseconds / (NANOSECONDS_PER_DAY / value.ty().unit());
    if i64::try_from(ticks).is_err() {
        return cx.invalid("the interval is too long");
    }
    value.node = fluently(cx, |cx| {
        // The origin's own remainder leaves the bins as they are, and keeps the difference small.
        let (time, phase) = (cx.expr(ends[0]), cx.expr(ends[1]).divide_down(ticks).1);
        (time - (time - phase).divide_down(ticks).1).retype(time.ty()).node
    });
    if is_bucket && given.ty() == Type::Date { coerce(cx, value, &DataType::Date32) } else { Ok(value) }
}

fn bin_months(cx: &mut Builder, value: Typed, months: i128) -> Result<Typed> {
    let first = cx.formula([value.node], |[time]| time.start_of(DatePart::Month));
    let back = cx.formula([value.node], |[time]| (month_number(time) - 2000 * 12).divide_down(months).1 * -1);
    Ok(Typed { node: add_months(cx, first.node, back.node)?, ..value })
}
