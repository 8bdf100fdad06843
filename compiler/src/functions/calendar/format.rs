//! `strftime`, as one concatenation of the pieces that its format names.

use itertools::Itertools;

use super::parts::{TimePart, local_part};
use crate::Result;
use crate::build::operand::{as_time, constant_text};
use crate::build::zone::wall_clock;
use crate::build::{Builder, Typed};
use crate::node::{DatePart, Function, NodeId, Type};

const MONTHS: &str = "January February March April May June July August September October November December";

const DAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

pub fn strftime(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let (time, format) = if args[1].ty().per_day().is_some() { (&args[1], &args[0]) } else { (&args[0], &args[1]) };
    let Some(format) = constant_text(cx, format, "a format")? else { return Ok(cx.null()) };
    let time = as_time(cx, time.clone(), "strftime")?;
    format_time(cx, &time, &format)
}

pub fn format_time(cx: &mut Builder, value: &Typed, format: &str) -> Result<Typed> {
    let mut pieces = vec![];
    format_into(cx, &mut pieces, value, format)?;
    let text = cx.apply(Function::Concat, Type::Text, &pieces).node;
    Ok(cx.formula([text, value.node], |[text, time]| text.only_if(time.is_valid())))
}

fn format_into(cx: &mut Builder, pieces: &mut Vec<NodeId>, value: &Typed, mut format: &str) -> Result<()> {
    while let Some((plain, rest)) = format.split_once('%') {
        pieces.extend((!plain.is_empty()).then(|| cx.dag.literal(plain)));
        let mut rest = rest.chars();
        let (pads, letter) = match rest.next() {
            Some('-') => (false, rest.next()),
            letter => (true, letter),
        };
        match letter {
            Some('F' | 'x') => format_into(cx, pieces, value, "%Y-%m-%d")?,
            Some('T' | 'X') => format_into(cx, pieces, value, "%H:%M:%S")?,
            Some('c') => format_into(cx, pieces, value, "%F %T")?,
            Some(letter) => pieces.push(format_piece(cx, value, letter, pads)?),
            None => return cx.invalid("a format must not end with %"),
        }
        format = rest.as_str();
    }
    pieces.push(cx.dag.literal(format));
    Ok(())
}

/// The text of `%` and a letter. Unless it `pads`, a number has no leading zeros.
pub fn format_piece(cx: &mut Builder, value: &Typed, letter: char, pads: bool) -> Result<NodeId> {
    use DatePart::*;
    let (field, digits) = match letter {
        '%' => return Ok(cx.dag.literal("%")),
        'Y' => (TimePart::Plain(Year), 4),
        'y' => (TimePart::Plain(Year), 2),
        'G' => (TimePart::IsoYear, 4),
        'm' | 'b' | 'B' => (TimePart::Plain(Month), 2),
        'V' => (TimePart::Plain(Week), 2),
        'd' => (TimePart::Plain(Day), 2),
        'j' => (TimePart::Plain(DayOfYear), 3),
        'U' | 'W' => (TimePart::Plain(DayOfYear), 2),
        'u' | 'a' | 'A' => (TimePart::IsoDay, 1),
        'w' => (TimePart::Plain(DayOfWeek), 1),
        'H' | 'I' | 'p' => (TimePart::Plain(Hour), 2),
        'M' => (TimePart::Plain(Minute), 2),
        'S' => (TimePart::Plain(Second), 2),
        'g' => (TimePart::Plain(Millisecond), 3),
        'f' => (TimePart::Plain(Microsecond), 6),
        _ => {
            cx.lacking(format!("%{letter} in a format"));
            return Ok(cx.dag.literal(""));
        }
    };
    let local = wall_clock(cx, value)?.node;
    let text = cx.formula([local], |[local]| {
        let (cx, number) = (local.cx, local_part(field, local));
        let number = match letter {
            'a' | 'A' | 'b' | 'B' => {
                let names = if field == TimePart::IsoDay { DAYS } else { MONTHS }.split(' ');
                let names = names.map(|name| if letter.is_lowercase() { &name[..3] } else { name }).join(" ");
                return cx.literal(names.as_str()).call(Function::SplitPart, Type::Text, [cx.literal(" "), number]);
            }
            'p' => return number.lt(12).choose("AM", "PM"),
            'y' | 'g' | 'f' => number.divide_down(10_i128.pow(digits.into())).1,
            'I' => (number + 11) % 12 + 1,
            // The Sundays or the Mondays that the year has had.
            'U' => (number + local.part(DayOfWeek) * -1 + 6) / 7,
            'W' => (number + local_part(TimePart::IsoDay, local) * -1 + 7) / 7,
            _ => number,
        };
        number.call(Function::PadDigits(if pads { digits } else { 1 }), Type::Text, [])
    });
    Ok(text.node)
}
