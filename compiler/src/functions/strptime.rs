//! Reads dates and times from text. Where each field has its full width it lies at a known place, and any other text is first
//! rewritten so.
//!
//! Other libraries also take stray spaces and signs. Such text fails the query, even where a mismatch gives NULL.

use itertools::Itertools;

use super::regex::Query;
use super::signature::Parameter;
use super::signature::Takes::Text;
use super::{Entry, scalar};
use crate::Result;
use crate::build::fluent::text::{DIGITS, escaped};
use crate::build::fluent::time::{date_of, time_of};
use crate::build::fluent::{Expr, case, fluently};
use crate::build::operand::{MICROSECONDS, constant_text};
use crate::build::{Builder, Typed};
use crate::kernel::Preference;
use crate::node::{TimeZone, Type};

const PARAMETERS: &[Parameter] = &[Text.named("text"), Text.named("format")];
const MONTHS: &str = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec";
const FULL_MONTHS: &str = "January|February|March|April|May|June|July|August|September|October|November|December";
const OFFSET: &str = "[+-]([01][0-9]|2[0-3]):?[0-5][0-9]";

pub const ENTRIES: &[Entry] = &[
    scalar("strptime", PARAMETERS, "The timestamp that is written in a [format](#formats).", |cx, args| {
        strptime(cx, args, true)
    }),
    scalar("try_strptime", PARAMETERS, "The same, or NULL if the text is no such timestamp.", |cx, args| {
        strptime(cx, args, false)
    }),
];

/// A piece of a format.
#[derive(Clone, Copy, PartialEq)]
pub enum Piece {
    Plain(char),
    Year,
    /// Two digits, for one of the hundred years from this one on.
    ShortYear(i128),
    Month,
    /// The first three letters of its English name.
    MonthName,
    /// The whole name. [`read_format`] shortens it, so [`read_time`] does not take it.
    FullMonthName,
    Day,
    Hour,
    /// From 01 to 12.
    HourOfHalf,
    /// `AM` or `PM`.
    Half,
    Minute,
    Second,
    /// So many digits of a second, perhaps after a point.
    Fraction {
        digits: i128,
        has_point: bool,
    },
    /// Nothing, or a point and up to nine digits. Only `Z` or an offset may follow.
    AnyFraction,
    /// Such as `+0530` or `+05:30`. Nothing may follow.
    Offset {
        allows_z: bool,
    },
}

/// What a piece tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TimeField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Nanosecond,
    Half,
    Offset,
}

impl Piece {
    /// The piece that `%` and this letter stand for in every dialect.
    pub fn of_letter(letter: char) -> Option<Self> {
        Some(match letter {
            'Y' => Self::Year,
            'm' => Self::Month,
            'b' => Self::MonthName,
            'B' => Self::FullMonthName,
            'd' => Self::Day,
            'H' => Self::Hour,
            'I' => Self::HourOfHalf,
            'p' => Self::Half,
            'M' => Self::Minute,
            'S' => Self::Second,
            'z' => Self::Offset { allows_z: false },
            _ => return None,
        })
    }

    pub fn field(self) -> Option<TimeField> {
        self.layout().0
    }

    /// Its field, its regular expression, and its width unless that varies.
    fn layout(self) -> (Option<TimeField>, String, Option<i128>) {
        let (field, pattern, width) = match self {
            Self::Plain(plain) => return (None, escaped(plain), Some(1)),
            Self::Year => (TimeField::Year, "[0-9]{4}", Some(4)),
            Self::ShortYear(_) => (TimeField::Year, "[0-9]{2}", Some(2)),
            Self::Month => (TimeField::Month, "0[1-9]|1[0-2]", Some(2)),
            Self::MonthName | Self::FullMonthName => (TimeField::Month, MONTHS, Some(3)),
            Self::Day => (TimeField::Day, "0[1-9]|[12][0-9]|3[01]", Some(2)),
            Self::Hour => (TimeField::Hour, "[01][0-9]|2[0-3]", Some(2)),
            Self::HourOfHalf => (TimeField::Hour, "0[1-9]|1[0-2]", Some(2)),
            Self::Half => (TimeField::Half, "AM|PM", Some(2)),
            Self::Minute => (TimeField::Minute, "[0-5][0-9]", Some(2)),
            Self::Second => (TimeField::Second, "[0-5][0-9]", Some(2)),
            Self::Fraction { digits, has_point } => {
                let point = if has_point { r"\." } else { "" };
                (TimeField::Nanosecond, &*format!("{point}[0-9]{{{digits}}}"), Some(digits + i128::from(has_point)))
            }
            Self::AnyFraction => (TimeField::Nanosecond, r"(\.[0-9]{1,9})?", None),
            Self::Offset { allows_z } => {
                (TimeField::Offset, if allows_z { &*format!("Z|{OFFSET}") } else { OFFSET }, None)
            }
        };
        (Some(field), format!("({pattern})"), width)
    }

    /// A regular expression for all that another library might take for it, and more.
    fn loosely(self) -> String {
        match self {
            Self::Plain(plain) if plain.is_whitespace() => r"\s*".into(),
            Self::Plain(plain) => escaped(plain),
            Self::MonthName | Self::FullMonthName => r"\s*[A-Za-z](?s:.*)".into(),
            Self::Half | Self::Fraction { .. } | Self::AnyFraction | Self::Offset { .. } => "(?s:.*)".into(),
            _ => r"\s*[+-]?[0-9]+".into(),
        }
    }

    /// Whether it is a number of two digits that may be written with one.
    fn may_be_short(self) -> bool {
        matches!(self, Self::Month | Self::Day | Self::Hour | Self::HourOfHalf | Self::Minute | Self::Second)
    }

    /// A regular expression, without groups, for what every library takes for it or else rejects as out of range.
    fn freely(self, next: Option<Self>) -> String {
        let is_delimited = next.is_none_or(|next| matches!(next, Self::Plain(plain) if !plain.is_ascii_digit()));
        match self {
            Self::Month | Self::Day | Self::Minute => format!("[0-9]{{{},2}}", 2 - u8::from(is_delimited)),
            Self::FullMonthName => FULL_MONTHS.into(),
            _ if self.may_be_short() && is_delimited => format!("{}|[0-9]", self.layout().1.replace('(', "(?:")),
            Self::Plain(_) => self.layout().1,
            _ => self.layout().1.replace('(', "(?:"),
        }
    }

    /// Its number, from text that starts with it.
    fn read(self, text: Expr) -> Expr {
        match self {
            Self::ShortYear(first) => (text.try_cast(Type::Int64) + (100 - first % 100)) % 100 + first,
            Self::MonthName | Self::FullMonthName => (text.cx.literal(MONTHS).position(text) + 3) / 4,
            Self::Half => text.eq("PM").choose(12, 0),
            Self::Fraction { .. } | Self::AnyFraction => {
                let rest = text.trim_start(".");
                let digits = rest.slice(0, rest.octets() - rest.trim_start(DIGITS).octets());
                digits.append("000000000").slice(0, 9).try_cast(Type::Int64)
            }
            Self::Offset { .. } => {
                // A fraction of any width may come first.
                let text = text.trim_start(".0123456789");
                let number = text.eq("Z").choose(0, text.replace(":", "").try_cast(Type::Int64));
                (number / 100 * 60 + number % 100) * 60
            }
            _ => text.try_cast(Type::Int64),
        }
    }
}

/// What a text says.
pub struct Reading<'a> {
    /// NULL if there is no such date.
    pub date: Expr<'a>,
    /// In nanoseconds since midnight.
    pub time: Expr<'a>,
    /// In seconds east of UTC.
    pub offset: Option<Expr<'a>>,
}

impl<'a> Reading<'a> {
    /// The text has the format's pattern. A field that the format lacks is that of the start of 1900.
    fn of(text: Expr<'a>, format: &[Piece]) -> Self {
        let (mut fields, mut at) = ([None; TimeField::Offset as usize + 1], 0);
        for piece in format {
            let (field, _, width) = piece.layout();
            if let Some(field) = field {
                fields[field as usize] = Some(piece.read(width.map_or_else(|| text.skip(at), |it| text.slice(at, it))));
            }
            at += width.unwrap_or(0);
        }
        let [year, month, day, hour, minute, second, nanosecond, half, offset] = fields;
        let or = |field: Option<Expr<'a>>, default: i64| field.unwrap_or_else(|| text.cx.literal(default));
        let hour = half.map_or(or(hour, 0), |half| or(hour, 0) % 12 + half);
        let time = time_of([hour, or(minute, 0), or(second, 0), or(nanosecond, 0)]);
        Self { date: date_of([or(year, 1900), or(month, 1), or(day, 1)]), time, offset }
    }

    /// In UTC if the text has an offset, and otherwise as it is written.
    pub fn timestamp(&self, ty: Type) -> Expr<'a> {
        let written = self.date.at_time(self.time, ty);
        self.offset.map_or(written, |offset| written.plus_seconds(offset * -1))
    }
}

/// The value that `finish` makes of the text in the first of the formats that it has.
///
/// Unless `is_strict`, text that no library would read in the first format gives NULL, and so does a date that does not exist.
pub fn read_time<'a, F>(text: Expr<'a>, formats: &[Vec<Piece>], is_strict: bool, finish: F) -> Expr<'a>
where
    F: Fn(Reading<'a>) -> Expr<'a>,
{
    let arms = formats.iter().map(|format| (fits(text, format), finish(Reading::of(text, format)))).collect_vec();
    let result = case(arms.clone(), text.cx.null(arms[0].1.ty()));
    settled(result, text, (!is_strict).then(|| arms[0].0 | is_foreign(text, &formats[0])))
}

fn fits<'a>(text: Expr<'a>, format: &[Piece]) -> Expr<'a> {
    text.matches(&format!("^{}$", format.iter().map(|piece| piece.layout().1).join("")))
}

/// Whether no library would read the text in this format.
fn is_foreign<'a>(text: Expr<'a>, format: &[Piece]) -> Expr<'a> {
    !text.matches(&format!("^{}", format.iter().map(|piece| piece.loosely()).join("")))
}

/// Fails where some text has given no result, unless that is allowed for it.
fn settled<'a>(result: Expr<'a>, text: Expr<'a>, may_be_null: Option<Expr<'a>>) -> Expr<'a> {
    let is_settled = text.cx.any([result.is_valid(), text.is_null()].into_iter().chain(may_be_null));
    result.provided(is_settled, "a date or a time that is not in the form of its format")
}

/// The text with each field at its full width, and whether it had a form that allows that.
fn widened<'a>(text: Expr<'a>, format: &[Piece]) -> (Expr<'a>, Expr<'a>) {
    let nexts = format.iter().skip(1).copied().map(Some).chain([None]);
    let pattern =
        format!("^{}$", format.iter().zip(nexts).map(|(piece, next)| format!("({})", piece.freely(next))).join(""));
    // The first pass puts marks around the fields, and a zero before each number. The second cuts them to their widths.
    let marks = format.iter().map(|piece| match piece {
        Piece::FullMonthName => ["\x01", "\x02"],
        _ if piece.may_be_short() => ["\x010", "\x02"],
        _ => ["", ""],
    });
    let marks = [""].into_iter().chain(marks.flatten()).chain([""]).tuples().map(|(a, b)| [a, b].concat());
    let marking = Query { groups: (1..=format.len()).collect(), ..Query::new(&pattern, Preference::First) };
    let cutting = r"\x01(?:0?([0-9]{2})|([A-Z][a-z]{2})[a-z]*)\x02";
    let cutting = Query { takes_all: true, groups: vec![1, 2], ..Query::new(cutting, Preference::First) };
    if marking.check().is_err() {
        text.cx.with(|cx| cx.lacking("a format to read that is this long"));
    }
    let marked = marking.replace(text, marks.map(|mark| text.cx.literal(mark.as_str())).collect());
    (cutting.replace(marked, vec![text.cx.literal(""); 3]), text.matches(&pattern))
}

/// As [`read_time`], for one format whose numbers may lack their leading zeros.
pub fn read_format<'a, F>(text: Expr<'a>, format: Vec<Piece>, is_strict: bool, finish: F) -> Expr<'a>
where
    F: Fn(Reading<'a>) -> Expr<'a>,
{
    let (wide, can_widen) = widened(text, &format);
    let has_full_name = format.contains(&Piece::FullMonthName);
    let is_ready = if has_full_name { text.cx.literal(false) } else { fits(text, &format) };
    let ready = case([(is_ready, text), (can_widen, wide)], text.cx.null(Type::Text));
    let result = finish(Reading::of(ready, &format)).only_if(fits(ready, &format));
    settled(result, text, (!is_strict).then(|| can_widen | is_foreign(text, &format)))
}

/// The pieces of one of DuckDB's formats, or what we lack in it.
fn pieces_of(format: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut characters) = (vec![], format.chars());
    while let Some(character) = characters.next() {
        match (character, if character == '%' { characters.next() } else { None }) {
            ('%', None) => return Err("a format that ends with %".into()),
            (plain, None | Some('%')) => pieces.push(Piece::Plain(plain)),
            (_, Some('F' | 'x')) => pieces.extend(pieces_of("%Y-%m-%d")?),
            (_, Some('T' | 'X')) => pieces.extend(pieces_of("%H:%M:%S")?),
            (_, Some('c')) => pieces.extend(pieces_of("%F %T")?),
            (_, Some('y')) => pieces.push(Piece::ShortYear(1969)),
            (_, Some('g')) => pieces.push(Piece::Fraction { digits: 3, has_point: false }),
            (_, Some('f')) => pieces.push(Piece::Fraction { digits: 6, has_point: false }),
            (_, Some(letter)) => pieces.push(Piece::of_letter(letter).ok_or(format!("%{letter} in a format to read"))?),
        }
    }
    if !pieces.iter().filter_map(|piece| piece.field()).all_unique() {
        Err("a format to read that has a field twice".into())
    } else if pieces.iter().rev().skip(1).any(|piece| matches!(piece, Piece::Offset { .. })) {
        Err("%z before the end of a format to read".into())
    } else if pieces.contains(&Piece::Half) && !pieces.contains(&Piece::HourOfHalf) {
        Err("%p without %I in a format to read".into())
    } else {
        Ok(pieces)
    }
}

fn strptime(cx: &mut Builder, args: &[Typed], is_strict: bool) -> Result<Typed> {
    let Some(format) = constant_text(cx, &args[1], "a format")? else { return Ok(cx.null()) };
    let pieces = match pieces_of(&format) {
        Ok(pieces) => pieces,
        Err(lacked) => return Ok(cx.lacking(lacked)),
    };
    let zone =
        if matches!(pieces.last(), Some(Piece::Offset { .. })) { TimeZone::named("UTC") } else { TimeZone::None };
    let read = fluently(cx, |cx| {
        read_format(cx.expr(args[0].node), pieces, is_strict, |it| it.timestamp(MICROSECONDS)).typed()
    });
    Ok(read.with_zone(zone))
}
