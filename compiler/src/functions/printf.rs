//! `printf` and `format`, each as one concatenation of the pieces that its constant format names.

use arrow::datatypes::DataType;

use super::signature::Parameter;
use super::signature::Takes::{Any, Text};
use super::{Entry, scalar};
use crate::build::cast::coerce;
use crate::build::fluent::{Expr, case, fluently};
use crate::build::operand::{as_double, as_whole, constant_text};
use crate::build::{Builder, Typed};
use crate::node::{Function, Math, Type};
use crate::{Diagnostic, Error, Result};

const PARAMETERS: &[Parameter] = &[Text.named("format"), Any.any_number("x")];
/// A double holds ten to this power times any number that is worth printing so.
const MOST_PLACES: u8 = 15;
const MOST_WIDTH: u16 = 10_000;

pub const ENTRIES: &[Entry] = &[
    scalar("printf", PARAMETERS, "The values in a [format with `%`](#formatting-values).", |cx, args| {
        let Some(format) = constant_text(cx, &args[0], "a format")? else { return Ok(cx.null()) };
        fill(cx, with_percents(&format), &args[1..], false)
    }),
    scalar("format", PARAMETERS, "The same with `{}`, or else as in PostgreSQL.", |cx, args| {
        let Some(format) = constant_text(cx, &args[0], "a format")? else { return Ok(cx.null()) };
        let Some(has_braces) = has_braces(&format, args.len() > 1) else {
            let help = "use printf for fields with `%`, or pass the other kind's signs as values";
            let problem = Diagnostic::new("this format has one meaning in PostgreSQL, and another in DuckDB");
            return Err(Error::Invalid(problem.with_help(help).at(cx.span)));
        };
        fill(cx, if has_braces { with_braces(&format) } else { with_percents(&format) }, &args[1..], !has_braces)
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Text,
    Whole,
    /// With so many places.
    Fixed(u8),
}

#[derive(Clone, Copy, PartialEq)]
enum Filling {
    Before,
    After,
    /// Between the sign and the digits.
    Zeros,
}

enum Piece {
    Plain(char),
    /// Without a `filling`, a number has its spaces before it, and text after it.
    Field {
        argument: usize,
        style: Style,
        width: u16,
        filling: Option<Filling>,
    },
}

/// The pieces of a format, or the field that we lack.
type Pieces = Result<Vec<Piece>, String>;

/// Whether the fields of a call of `format` are DuckDB's rather than PostgreSQL's, unless they could be either.
fn has_braces(format: &str, has_values: bool) -> Option<bool> {
    let has_fields = |pieces: &Vec<Piece>| pieces.iter().any(|piece| matches!(piece, Piece::Field { .. }));
    // PostgreSQL has more fields than we do, such as `%L` and `%1$s`.
    let is_field = |spelled: &str| spelled.ends_with(['s', 'I', 'L']) && !spelled.contains(' ');
    let has_percents = with_percents(format).map_or_else(|lacked| is_field(&lacked), |pieces| has_fields(&pieces));
    match with_braces(format) {
        Ok(pieces) if has_fields(&pieces) && has_values => (!has_percents).then_some(true),
        Ok(_) if !has_percents && (format.contains("{{") || format.contains("}}")) => None,
        Ok(_) => Some(false),
        Err(_) => Some(!has_percents && has_values),
    }
}

/// Reads the part of a field that both kinds of format have, such as `08.2f`.
fn field(argument: usize, spelled: &str, mut filling: Option<Filling>) -> Option<Piece> {
    let (numbers, letter) = spelled.split_at(spelled.trim_end_matches(char::is_alphabetic).len());
    let (width, places) = numbers.split_once('.').map_or((numbers, None), |(width, places)| (width, Some(places)));
    let style = match (letter, places) {
        ("s" | "", None) => Style::Text,
        ("d" | "i", None) => Style::Whole,
        ("f", _) => Style::Fixed(places.unwrap_or("6").parse().ok().filter(|&places| places <= MOST_PLACES)?),
        _ => return None,
    };
    if width.starts_with('0') {
        filling = Some(Filling::Zeros).filter(|_| filling.is_none())?.into();
    }
    numbers.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then_some(())?;
    let width = if width.is_empty() { 0 } else { width.parse().ok().filter(|&width| width <= MOST_WIDTH)? };
    Some(Piece::Field { argument, style, width, filling })
}

fn with_percents(mut format: &str) -> Pieces {
    let (mut pieces, mut arguments) = (vec![], 0..);
    while let Some((plain, rest)) = format.split_once('%') {
        pieces.extend(plain.chars().map(Piece::Plain));
        let spelled;
        (spelled, format) =
            rest.split_at(rest.find(|it: char| it.is_ascii_alphabetic() || it == '%').map_or(rest.len(), |at| at + 1));
        let piece = match spelled.strip_prefix('-') {
            _ if spelled == "%" => Some(Piece::Plain('%')),
            _ if !spelled.ends_with(char::is_alphabetic) => None,
            Some(rest) => arguments.next().and_then(|at| field(at, rest, Some(Filling::After))),
            None => arguments
                .next()
                .and_then(|at| field(at, spelled, (!spelled.starts_with('0')).then_some(Filling::Before))),
        };
        pieces.push(piece.ok_or_else(|| format!("%{spelled}"))?);
    }
    pieces.extend(format.chars().map(Piece::Plain));
    Ok(pieces)
}

fn with_braces(mut format: &str) -> Pieces {
    let (mut pieces, mut arguments) = (vec![], 0..);
    while let Some(first) = format.chars().next() {
        let is_doubled = format.starts_with("{{") || format.starts_with("}}");
        if is_doubled || !matches!(first, '{' | '}') {
            pieces.push(Piece::Plain(first));
            format = &format[first.len_utf8() + usize::from(is_doubled)..];
            continue;
        }
        let (within, rest) =
            format.strip_prefix('{').and_then(|it| it.split_once('}')).ok_or("a brace without its partner")?;
        let (number, spelled) = within.split_once(':').unwrap_or((within, ""));
        let argument = if number.is_empty() { arguments.next() } else { number.parse().ok() };
        let piece = argument.and_then(|at| match spelled.split_at_checked(1) {
            Some(("<", rest)) => field(at, rest, Some(Filling::After)),
            Some((">", rest)) => field(at, rest, Some(Filling::Before)),
            _ => field(at, spelled, None),
        });
        pieces.push(piece.ok_or_else(|| format!("{{{within}}}"))?);
        format = rest;
    }
    Ok(pieces)
}

fn fill(cx: &mut Builder, pieces: Pieces, values: &[Typed], skips_nulls: bool) -> Result<Typed> {
    let pieces = match pieces {
        Ok(pieces) => pieces,
        Err(lacked) => return Ok(cx.lacking(format!("{lacked} in a format"))),
    };
    let (mut parts, mut plain) = (vec![], String::new());
    for piece in pieces {
        let (argument, style, width, filling) = match piece {
            Piece::Plain(character) => {
                plain.push(character);
                continue;
            }
            Piece::Field { argument, style, width, filling } => (argument, style, width, filling),
        };
        let Some(value) = values.get(argument).cloned() else {
            return cx.invalid(format!("the format needs more values than the {} that it has", values.len()));
        };
        let is_number = value.arrow.is_numeric();
        let filling = filling.unwrap_or(if is_number { Filling::Before } else { Filling::After });
        if filling == Filling::Zeros && !is_number && !value.arrow.is_null() {
            return cx.invalid(format!("a format can put zeros before a number, but not before {}", value.ty()));
        }
        let text = printed(cx, value, style, !skips_nulls)?.node;
        parts.push(cx.dag.literal(std::mem::take(&mut plain).as_str()));
        parts.push(
            cx.formula([text], |[text]| padded(if skips_nulls { text.or_else("") } else { text }, width, filling)).node,
        );
    }
    parts.push(cx.dag.literal(plain.as_str()));
    Ok(fluently(cx, |cx| cx.concat(parts.into_iter().map(|part| cx.expr(part))).typed()))
}

/// With `keeps_a_place`, a float or a decimal has as few places as it needs, but at least one, as in DuckDB.
fn printed(cx: &mut Builder, value: Typed, style: Style, keeps_a_place: bool) -> Result<Typed> {
    if let Style::Fixed(places) = style {
        let double = as_double(cx, value, "a format with places")?;
        return Ok(fluently(cx, |cx| with_places(cx.expr(double), places).typed()));
    }
    let value = if style == Style::Whole && !value.is_whole() {
        as_whole(cx, value, "a format with `d`").map(|it| cx.typed(it))?
    } else {
        value
    };
    let (ty, text) = (value.ty(), coerce(cx, value, &DataType::Utf8View)?);
    Ok(cx.formula([text.node], |[text]| match ty {
        Type::Float32 | Type::Float64 if keeps_a_place => text.append(text.matches("^-?[0-9]+$").choose(".0", "")),
        Type::Decimal { scale: 1.., .. } if keeps_a_place => {
            let short = text.call(Function::Trim { start: false, end: true }, Type::Text, [text.cx.literal("0")]);
            short.append(short.like(&["", "."]).choose("0", ""))
        }
        // PostgreSQL writes `t` and `f` here.
        Type::Bool if !keeps_a_place => text.slice(0, 1),
        _ => text,
    }))
}

fn padded(text: Expr, width: u16, filling: Filling) -> Expr {
    let missing = || text.cx.literal(i64::from(width)) - text.characters();
    match filling {
        _ if width == 0 => text,
        Filling::Before => missing().copies_of(" ").append(text),
        Filling::After => text.append(missing().copies_of(" ")),
        Filling::Zeros => {
            let sign = text.like(&["-", ""]).choose("-", "");
            text.cx.concat([sign, missing().copies_of("0"), text.trim_start("-")])
        }
    }
}

/// As C prints a double: its exact binary value is rounded, and only a true tie goes to even.
fn with_places(x: Expr, places: u8) -> Expr {
    let (power, magnitude) = (10_i128.pow(places.into()), x.abs());
    let magnitude =
        magnitude.provided(magnitude.lt(1e18), "a number with places in a format must be finite and below 1e18");
    let whole = magnitude.math(Math::Floor, []);
    let fraction = magnitude - whole;
    let (scaled, unit) = (fraction * power, x.cx.literal(power as f64));
    // What the rounding of that product has lost, exactly, from the halves of its factors (Dekker, 1971).
    let [(a, b), (c, d)] = [fraction, unit].map(|factor| {
        let spread = factor * 134_217_729.0;
        let high = spread - (spread - factor);
        (high, factor - high)
    });
    let lost = a * c - scaled + a * d + b * c + b * d;
    let below = scaled.math(Math::Floor, []);
    let total = whole.cast(Type::Int64) * power + below.cast(Type::Int64);
    let (rest, is_odd) = (scaled - below, (total % 2).eq(1));
    let goes_up = case([(rest.ne(0.5), rest.gt(0.5)), (lost.ne(0), lost.gt(0))], is_odd);
    let total = total + goes_up.indicator();
    // The reciprocal shows the sign of a zero too.
    let text = (x.cx.literal(1.0) / x).lt(0).choose("-", "").append((total / power).digits(1));
    if places == 0 { text } else { text.append(".").append((total % power).digits(places)) }
}
