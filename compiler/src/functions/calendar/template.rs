//! `to_char` and `to_date`, whose templates are PostgreSQL's. They become the formats of `strftime` and `strptime`.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::format::format_time;
use super::parts::{TimePart, local_part};
use crate::Result;
use crate::build::cast::coerce;
use crate::build::fluent::fluently;
use crate::build::interval::{Term, value_of};
use crate::build::operand::{as_time, constant_text};
use crate::build::zone::wall_clock;
use crate::build::{Builder, Typed};
use crate::functions::call;
use crate::node::{DatePart, Function, Type};

/// Each pattern with its letter in a format. One that starts another comes after it.
const PATTERNS: [(&str, char); 22] = [
    ("YYYY", 'Y'),
    ("YY", 'y'),
    ("IYYY", 'G'),
    ("IW", 'V'),
    ("ID", 'u'),
    ("MONTH", 'B'),
    ("MON", 'b'),
    ("MM", 'm'),
    ("DAY", 'A'),
    ("DY", 'a'),
    ("DDD", 'j'),
    ("DD", 'd'),
    ("HH24", 'H'),
    ("HH12", 'I'),
    ("HH", 'I'),
    ("MI", 'M'),
    ("SSSS", '?'),
    ("SS", 'S'),
    ("MS", 'g'),
    ("US", 'f'),
    ("AM", 'p'),
    ("PM", 'p'),
];
/// The width to which the names of months and days are filled.
const LONGEST_NAME: i128 = 9;

enum Piece<'t> {
    Plain(&'t str),
    /// It `pads` unless `FM` precedes it.
    Field {
        letter: char,
        written: &'t str,
        pads: bool,
    },
}

/// Gives the text from the first pattern that we lack on, if there is one.
fn pieces_of(mut template: &str) -> Result<Vec<Piece<'_>>, &str> {
    let starts =
        |text: &str, pattern: &str| text.get(..pattern.len()).is_some_and(|it| it.eq_ignore_ascii_case(pattern));
    let mut pieces = vec![];
    while let Some(first) = template.chars().next() {
        let (piece, rest) = if first == '"' {
            let (plain, rest) =
                template[1..].split_once('"').filter(|(plain, _)| !plain.contains('\\')).ok_or(template)?;
            (Piece::Plain(plain), rest)
        } else if first.is_ascii_alphabetic() || first == '\\' {
            let (pads, own) = if starts(template, "FM") { (false, &template[2..]) } else { (true, template) };
            let found = PATTERNS.iter().find(|(pattern, _)| starts(own, pattern)).filter(|(_, letter)| *letter != '?');
            let &(pattern, letter) = found.ok_or(template)?;
            (Piece::Field { letter, written: &own[..pattern.len()], pads }, &own[pattern.len()..])
        } else {
            (Piece::Plain(&template[..first.len_utf8()]), &template[first.len_utf8()..])
        };
        pieces.push(piece);
        template = rest;
    }
    Ok(pieces)
}

fn lacking(cx: &mut Builder, rest: &str) -> Typed {
    let word: String =
        rest.chars().take(1).chain(rest.chars().skip(1).take_while(char::is_ascii_alphanumeric)).collect();
    cx.lacking(format!("{word} in a template"))
}

/// PostgreSQL counts the years before Christ from 1, and leaves out their sign.
fn year_of_era(cx: &mut Builder, time: &Typed, letter: char, pads: bool) -> Result<Typed> {
    let local = wall_clock(cx, time)?.node;
    Ok(cx.formula([local], |[local]| {
        let year = local_part(if letter == 'G' { TimePart::IsoYear } else { TimePart::Plain(DatePart::Year) }, local);
        let year = year.gt(0).choose(year.int64(), local.cx.literal(1) - year);
        let (year, digits) = if letter == 'y' { (year % 100, 2) } else { (year, 4) };
        year.digits(if pads { digits } else { 1 })
    }))
}

pub fn to_char(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    if args[0].arrow.is_numeric() {
        return Ok(cx.lacking("to_char of a number, for which there is printf"));
    }
    let Some(template) = constant_text(cx, &args[1], "a template")? else { return Ok(cx.null()) };
    let pieces = match pieces_of(&template) {
        Ok(pieces) => pieces,
        Err(rest) => return Ok(lacking(cx, rest)),
    };
    let (time, mut parts) = (as_time(cx, args[0].clone(), "to_char")?, vec![]);
    for piece in pieces {
        parts.push(match piece {
            Piece::Plain(plain) => cx.dag.literal(plain),
            Piece::Field { letter: letter @ ('Y' | 'y' | 'G'), pads, .. } => year_of_era(cx, &time, letter, pads)?.node,
            Piece::Field { letter, written, pads } => {
                let is_padded = pads || matches!(letter, 'g' | 'f');
                let text = format_time(cx, &time, &format!("%{}{letter}", if is_padded { "" } else { "-" }))?.node;
                let in_case = cx.formula([text], |[text]| {
                    let text = match written.bytes().take(2).map(|it| it.is_ascii_uppercase()).collect_tuple() {
                        _ if !"aAbBp".contains(letter) => text,
                        Some((true, true)) => text.call(Function::Upper, Type::Text, []),
                        Some((false, _)) => text.call(Function::Lower, Type::Text, []),
                        _ => text,
                    };
                    if pads && "AB".contains(letter) { text.append("      ").slice(0, LONGEST_NAME) } else { text }
                });
                in_case.node
            }
        });
    }
    Ok(fluently(cx, |cx| {
        cx.concat(parts.into_iter().map(|it| cx.expr(it))).only_if(cx.expr(time.node).is_valid()).typed()
    }))
}

pub fn to_date(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let time = to_timestamp(cx, args)?;
    coerce(cx, time, &DataType::Date32)
}

pub fn to_timestamp(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let Some(template) = constant_text(cx, &args[1], "a template")? else { return Ok(cx.null()) };
    let spelled = |piece: Piece| match piece {
        Piece::Plain(plain) => Ok(plain.replace('%', "%%")),
        // PostgreSQL puts a year of two digits in another century than `strptime` does.
        Piece::Field { letter: 'y', written, .. } => Err(written.to_string()),
        Piece::Field { letter, .. } => Ok(format!("%{letter}")),
    };
    let format: Result<String, _> =
        pieces_of(&template).map_err(String::from).and_then(|it| it.into_iter().map(spelled).collect());
    let format = match format {
        Ok(format) if format.contains("%Y") => cx.literal(format.as_str()),
        Ok(_) => return Ok(cx.lacking("a template to read without YYYY")),
        Err(rest) => return Ok(lacking(cx, &rest)),
    };
    let time = call(cx, "strptime", vec![Term::Value(args[0].clone()), Term::Value(format)])?;
    Ok(value_of(cx, time))
}
