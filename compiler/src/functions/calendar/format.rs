//! `strftime`, as one concatenation of the pieces that its format names.

use arrow::datatypes::DataType;

use super::parts::{TimePart, extract};
use crate::Result;
use crate::build::arithmetic::{divide_down, operate, with_constant};
use crate::build::operand::{as_time, constant_text};
use crate::build::{Builder, Typed};
use crate::node::Arithmetic::{Add, Divide, Multiply, Remainder};
use crate::node::{Comparison, DatePart, Function, NodeId, Op, Type};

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
    let (text, is_null) = (cx.apply(Function::Concat, Type::Text, &pieces).node, cx.dag.is_null(value.node));
    let is_known = cx.dag.not(is_null);
    Ok(Typed { node: cx.only_if(is_known, text), arrow: DataType::Utf8View })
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
    let (number, int) = (extract(cx, field, value)?, Type::Int64);
    let number = match letter {
        'a' | 'A' | 'b' | 'B' => {
            let names = if field == TimePart::IsoDay { DAYS } else { MONTHS }.split(' ');
            let names: Vec<_> = names.map(|name| if letter.is_lowercase() { &name[..3] } else { name }).collect();
            let operands = [cx.dag.literal(names.join(" ").as_str()), cx.dag.literal(" "), number];
            return Ok(cx.apply(Function::SplitPart, Type::Text, &operands).node);
        }
        'p' => {
            let (noon, am, pm) = (cx.dag.literal(12), cx.dag.literal("AM"), cx.dag.literal("PM"));
            let is_morning = cx.dag.compare(Comparison::Less, number, noon);
            return Ok(cx.dag.add(Op::Case, [is_morning, am, pm]));
        }
        'y' | 'g' | 'f' => divide_down(cx, number, 10_i128.pow(digits.into())).1,
        'I' => {
            let before = with_constant(cx, int, number, Add, 11);
            let before = with_constant(cx, int, before, Remainder, 12);
            with_constant(cx, int, before, Add, 1)
        }
        // The Sundays or the Mondays that the year has had.
        'U' | 'W' => {
            let weekday =
                extract(cx, if letter == 'U' { TimePart::Plain(DayOfWeek) } else { TimePart::IsoDay }, value)?;
            let back = with_constant(cx, int, weekday, Multiply, -1);
            let start = operate(cx, Add, int, number, back);
            let days = with_constant(cx, int, start, Add, if letter == 'U' { 6 } else { 7 });
            with_constant(cx, int, days, Divide, 7)
        }
        _ => number,
    };
    Ok(cx.apply(Function::PadDigits(if pads { digits } else { 1 }), Type::Text, &[number]).node)
}
