//! Dates and times as text, in the formats of Rust's `chrono`.

use super::prelude::*;
use super::temporal::clock_part;
use super::zones::{Zone, ambiguous};
use crate::functions::calendar::format::format_piece;
use crate::functions::strptime::{Piece, Reading, TimeField, read_format, read_time};

pub const FUNCTIONS: &[Function] = &[
    Elementwise.of("dt.to_string", 1, |call| {
        call.expect(call.of(0).is_moment() || call.of(0) == Time)?;
        call.gives(formatted(call.cx, call.values[0], call.expr.option(0)?)?)
    }),
    Elementwise.of("str.strptime", 4, strptime),
];

/// The directives, such as `%-d`, and each plain character.
fn directives(format: &str) -> Vec<&str> {
    let tokens = regex!(r"(?s)%[-_0:#]?\.?[369]?.?|.").find_iter(format).map(|found| &format[found.range()]);
    let expanded = |token| {
        directives(match token {
            "%F" => "%Y-%m-%d",
            "%D" | "%x" => "%m/%d/%y",
            "%T" | "%X" => "%H:%M:%S",
            "%R" => "%H:%M",
            "%r" => "%I:%M:%S %p",
            "%c" => "%a %b %e %H:%M:%S %Y",
            "%+" => "%Y-%m-%dT%H:%M:%S%.f%:z",
            "%h" => "%b",
            "%t" => "\t",
            "%n" => "\n",
            _ => return vec![token],
        })
    };
    tokens.flat_map(expanded).collect()
}

pub fn formatted<'a>(cx: &'a Context<'a>, value: Value<'a>, format: &str) -> Result<Expr<'a>> {
    let format = match (format, value.dtype) {
        ("polars", _) => return refuse("the format 'polars'"),
        ("iso" | "iso:strict", Date) => "%F",
        ("iso" | "iso:strict", Time) => "%T%.f",
        ("iso" | "iso:strict", Datetime(unit, zone)) => {
            let (separator, offset) = (if format == "iso" { ' ' } else { 'T' }, zone.map_or("", |_| "%:z"));
            &format!("%F{separator}%T%.{}f{offset}", 9 - unit.tick().ilog10())
        }
        _ => format,
    };
    let zone = Zone::of(cx, value.dtype)?;
    // A time of day is written as that of the first day of 1970.
    let local = if value.dtype == Time { value.term.retype(Unit::Ns.timestamp()) } else { zone.local(value.term) };
    let pieces: Vec<_> = directives(format).into_iter().map(|token| written(cx, value, local, token)).try_collect()?;
    let has_four_digits = local.part(DatePart::Year).between(1, 9998);
    let text = cx.concat(pieces).provided(has_four_digits, "a year that is not from 1 to 9998 as text");
    Ok(text.only_if(local.is_valid()))
}

/// The text of a directive or a plain character.
fn written<'a>(cx: &'a Context<'a>, value: Value<'a>, local: Expr<'a>, token: &str) -> Result<Expr<'a>> {
    let Some(directive) = token.strip_prefix('%').filter(|&rest| rest != "%") else {
        return Ok(cx.literal(token.strip_prefix('%').unwrap_or(token)));
    };
    let (has_date, has_time, typed) = (value.dtype != Time, value.dtype != Date, local.typed());
    let as_in_sql = |letter, pads| Ok(cx.expr(cx.with(|cx| format_piece(cx, &typed, letter, pads))?));
    let (padding, letters) = directive.split_at(directive.starts_with(['-', '_', '0']).into());
    let letter = letters.chars().exactly_one().unwrap_or('%');
    if has_date && "YGygCmdeVjqwuUW".contains(letter) || has_time && "HkIlMS".contains(letter) {
        let width = [("YG", 4), ("j", 3), ("qwu", 1)].into_iter().find(|it| it.0.contains(letter)).map_or(2, |it| it.1);
        let has_spaces = padding == "_" || padding.is_empty() && "ekl".contains(letter);
        let least = if has_spaces || padding == "-" { 1 } else { width };
        let digits = match letter {
            'g' => (cx.sql("isoyear", [local])? % 100).digits(least),
            'C' => (local.part(DatePart::Year) / 100).digits(least),
            'q' => local.part(DatePart::Quarter).digits(least),
            _ => as_in_sql("ekl".find(letter).map_or(letter, |at| ['d', 'H', 'I'][at]), least > 1)?,
        };
        return Ok(if has_spaces {
            (cx.literal(i64::from(width)) - digits.octets()).copies_of(" ").append(digits)
        } else {
            digits
        });
    }
    let fraction = |unit, places| clock_part(local, unit).digits(places);
    let point = cx.literal(if directive.starts_with('.') { "." } else { "" });
    Ok(match directive {
        "a" | "A" | "b" | "B" if has_date => return as_in_sql(letter, true),
        "p" if has_time => return as_in_sql(letter, true),
        "P" if has_time => local.part(DatePart::Hour).lt(12).choose("am", "pm"),
        "3f" | ".3f" if has_time => point.append(fraction("millisecond", 3)),
        "6f" | ".6f" if has_time => point.append(fraction("microsecond", 6)),
        "f" | "9f" | ".9f" if has_time => point.append(fraction("nanosecond", 9)),
        // As many groups of three digits as it takes.
        ".f" if has_time => {
            let arm = |(unit, length)| ((clock_part(local, "nanosecond") % unit).eq(0), cx.literal(length));
            let length = case([(1_000_000_000, 0), (1_000_000, 4), (1000, 7)].map(arm), cx.literal(10));
            point.append(fraction("nanosecond", 9)).slice(0, length)
        }
        "s" if has_date && has_time => value.term.divide_down(local.per_second()).0.digits(1),
        "z" | ":z" if value.dtype.zone().is_some() => {
            let zone = Zone::of(cx, value.dtype)?;
            let seconds = if zone.name.is_some() { zone.offset(value.term) } else { cx.literal(0) };
            let (sign, minutes) = (seconds.lt(0).choose("-", "+"), (seconds.abs() + 30) / 60);
            cx.concat([
                sign,
                (minutes / 60).digits(2),
                cx.literal(directive.trim_end_matches('z')),
                (minutes % 60).digits(2),
            ])
        }
        _ => return refuse(format!("{token} in the format of a {}", value.dtype)),
    })
}

fn strptime<'a>(call: Call<'a>) -> Result<Value<'a>> {
    call.expect(call.of(0) == Text)?;
    refuse_if!(!call.expr.flag(2), "`str.strptime` with `exact=False`");
    let (format, to) = (call.expr.option::<Option<&str>>(0)?, call.dtype()?);
    let ambiguous = if let Datetime(..) = to { ambiguous(&call, 1)? } else { "raise" };
    let formats = format.map_or_else(|| usual_formats(to), |format| Ok(vec![pieces_to_read(format, to)?]))?;
    let (ty, is_strict) = (to.held()?, call.expr.flag(1) || format.is_none());
    // Text with an offset is an instant already.
    let zone = Zone::of(call.cx, if let Some(Piece::Offset { .. }) = formats[0].last() { Date } else { to })?;
    let finish = |reading: Reading<'a>| match to {
        Time => reading.time,
        Date => reading.date,
        _ => zone.instant(reading.timestamp(ty), ambiguous, "raise"),
    };
    call.gives(match format {
        Some(_) => read_format(call.x(), formats.concat(), is_strict, finish),
        None => read_time(call.x(), &formats, is_strict, finish),
    })
}

/// Those that are tried where none is given.
pub fn usual_formats(to: DType) -> Result<Vec<Vec<Piece>>> {
    let formats: &[_] = match to {
        Date => &["%F"],
        Time => &["%T%.f"],
        _ => &["%F %T%.f", "%FT%T%.f", "%F"],
    };
    formats.iter().map(|format| pieces_to_read(format, to)).collect()
}

fn piece_to_read(token: &str) -> Result<Piece> {
    let piece = match token.chars().collect_vec()[..] {
        [plain] => Some(Piece::Plain(plain)).filter(|_| plain != '%' && !plain.is_numeric()),
        [_, 'y'] => Some(Piece::ShortYear(1970)),
        [_, letter] => Piece::of_letter(letter),
        [_, '.', 'f'] => Some(Piece::AnyFraction),
        [_, flag @ (':' | '#'), 'z'] => Some(Piece::Offset { allows_z: flag == '#' }),
        [_, digit @ ('3' | '6' | '9'), 'f'] | [_, '.', digit, 'f'] => {
            digit.to_digit(10).map(|digits| Piece::Fraction { digits: digits.into(), has_point: token.contains('.') })
        }
        _ => None,
    };
    piece.map_or_else(|| refuse(format!("{token} in a format to read")), Ok)
}

/// Refuses a format that Polars reads in a way of its own.
fn pieces_to_read(format: &str, to: DType) -> Result<Vec<Piece>> {
    use TimeField::*;
    let pieces: Vec<_> = directives(format).into_iter().map(piece_to_read).try_collect()?;
    let fields = pieces.iter().filter_map(|piece| piece.field()).collect_vec();
    let has = |field| fields.contains(&field);
    let (date, clock) = ([Year, Month, Day].map(has), [Hour, Minute, Second, Nanosecond].map(has));
    let has_clock = matches!(clock, [true, true, false, false] | [true, true, true, _]);
    // Only Polars' own parser fills in a missing month or day, and it does not know every directive.
    let has_date = date == [true; 3] || has(Year) && !regex!("%[^YymbdHMS369FTRD]").is_match(format);
    let is_whole = match to {
        Time => has_clock && date == [false; 3] && !has(Offset),
        _ if has(Offset) => has_date && has_clock && to != Date && regex!("%[:#]?z$").is_match(format),
        _ => has_date && (has_clock || clock == [false; 4]),
    };
    // Polars checks that these come together before it expands the shorthands.
    let is_mixed = regex!("(?s)%[RTX].*%[HIMSp]|%[HIMSp].*%[RTX]|%[hxtnr+]").is_match(format);
    let after_fraction = pieces.splitn(2, |piece| *piece == Piece::AnyFraction).nth(1).unwrap_or_default();
    let is_placed = matches!(after_fraction, [] | [Piece::Plain('Z') | Piece::Offset { .. }]);
    let is_known = pieces.contains(&Piece::HourOfHalf) == has(Half) && fields.iter().all_unique();
    refuse_if!(!is_whole || is_mixed || !is_placed || !is_known, "this format to read");
    Ok(pieces)
}
