//! `date_sub`, which counts the whole parts between two times.

use super::parts::{TimePart, constant_part};
use crate::Result;
use crate::build::fluent::time::{DAY, months_since_1970};
use crate::build::fluent::{Expr, fluently};
use crate::build::operand::as_timestamp;
use crate::build::zone::{share_zone, wall_clock};
use crate::build::{Builder, Typed};
use crate::node::DatePart;

pub fn whole_parts(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let ends = share_zone(cx, args[1..].to_vec())?;
    let Some(part) = constant_part(cx, "date_sub", &args[0], TimePart::is_unit)? else { return Ok(cx.null()) };
    let (months, nanoseconds) = match part {
        TimePart::Years(years) => (12 * years, 0),
        TimePart::Plain(DatePart::Year) => (12, 0),
        TimePart::Plain(DatePart::Quarter) => (3, 0),
        TimePart::Plain(DatePart::Month) => (1, 0),
        TimePart::Plain(DatePart::Week) => (0, 7 * DAY),
        TimePart::Plain(part) if let Some((microseconds, _)) = part.clock() => (0, 1000 * microseconds),
        _ => (0, DAY),
    };
    let mut nodes = vec![];
    for end in ends {
        // Days and months follow the local clocks.
        let end = as_timestamp(cx, end, "date_sub")?;
        nodes.push(if (1..DAY).contains(&nanoseconds) { end.node } else { wall_clock(cx, &end)?.node });
    }
    Ok(fluently(cx, |cx| {
        let (from, to) = (cx.expr(nodes[0]), cx.expr(nodes[1]));
        let count = match months {
            0 => (in_nanoseconds(to) - in_nanoseconds(from)) / nanoseconds,
            _ => {
                let goes_on = in_nanoseconds(from).le(in_nanoseconds(to));
                goes_on.choose(whole_months(from, to), cx.literal(0) - whole_months(to, from)) / months
            }
        };
        count.int64().typed()
    }))
}

fn in_nanoseconds(moment: Expr) -> Expr {
    moment * moment.tick()
}

/// The last day of a short month completes one that has started on a later day.
fn whole_months<'a>(from: Expr<'a>, to: Expr<'a>) -> Expr<'a> {
    let [first, last] = [from, to].map(|it| months_since_1970(it.part(DatePart::Year), it.part(DatePart::Month)));
    last - first - in_nanoseconds(from.plus_months(last - first)).gt(in_nanoseconds(to)).indicator()
}
