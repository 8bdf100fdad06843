//! Text as a boolean, an exact number, a date or a timestamp, and bytes as text.

use super::cursor::{Cursor, LOWER, packed};
use super::parse_float::parse_float;
use crate::kernel::{Build, Builder, Expr, Prim};
use crate::lower::context::{Context, View};
use crate::lower::expr::arithmetic::{Bounded, Guard, check, fit};
use crate::lower::expr::civil::first_of_month;
use crate::lower::value::{Data, Val, begins_character, character_len, position, view_of};
use crate::node::{Kind, Range, Type};
use crate::program::FailureKind;

/// The functions here give an `I128`. No type holds these two.
const MISSPELLED: i128 = i128::MIN;
const TOO_LARGE: i128 = i128::MAX;

pub fn parse(k: &mut Context, guard: &Guard, string: &Val, to: Type) -> Val {
    let (text, form) = (view_of(k, string), Guard { kind: FailureKind::Misspelled(to), ..guard.clone() });
    let arguments = [("text", &text.bytes), ("len", &text.len)];
    let read: fn(&mut Builder, &Cursor, Type) -> Expr = match to.kind() {
        Kind::Bool => |k, text, _| truth(k, text),
        Kind::Integer | Kind::Decimal => exact,
        Kind::Moment => moment,
        Kind::Float => return parse_float(k, guard, &form, &text, to),
        Kind::Nested | Kind::Length | Kind::TimeOfDay => unreachable!("the plan was verified"),
        Kind::String => {
            let is_text = k.call("is_utf8", arguments, is_utf8);
            check(k, &form, !&is_text);
            // A row that has failed goes on, and no function of text is safe on other bytes.
            return Val { data: Data::View(View { len: is_text.select(&text.len, 0), ..text }), valid: form.valid };
        }
    };
    let name = if to.kind() == Kind::Integer { "parse_integer".into() } else { format!("parse_{to}") };
    let number = k.call(&name, arguments, |k, [text, len]| {
        let text = Cursor::new(k, text, len, Expr::int(Prim::I128, MISSPELLED));
        read(k, &text, to)
    });
    let is_misspelled = k.bind("is_misspelled", number.equals(MISSPELLED));
    check(k, &form, is_misspelled.clone());
    let number = is_misspelled.select(&Expr::zero(Prim::I128), number);
    fit(k, guard, Bounded::new(&number, Range::signed(128)), to)
}

fn is_utf8(k: &mut Builder, [bytes, len]: [Expr; 2]) -> Expr {
    let at = k.variable("at", position(0));
    k.repeat(|k| {
        k.leave_if(at.at_least(&len));
        let first = k.bind("first", bytes.at(&at).to(Prim::U32));
        let end = k.bind("end", at.get() + character_len(&first));
        k.when(first.at_least(0x80), |k| {
            k.return_if(end.above(&len), Expr::bool(false));
            k.stride("next", at.get() + 1, &end, 1, |k, next| {
                k.return_if(begins_character(&bytes.at(next)), Expr::bool(false));
            });
            k.return_if(first.below(0xC2), Expr::bool(false));
            // Two bytes tell a form that is too long, a surrogate, and what lies past the last character.
            let pair = k.bind("pair", (&first << 8) | bytes.at(at.get() + 1).to(Prim::U32));
            let among = |from: i128, to: i128| (&pair - from).below(to - from);
            let is_barred = among(0xE080, 0xE0A0) | among(0xEDA0, 0xEE00) | among(0xF080, 0xF090);
            k.return_if(is_barred | pair.at_least(0xF490), Expr::bool(false));
        });
        k.set(&at, end);
    });
    Expr::bool(true)
}

fn truth(k: &mut Builder, text: &Cursor) -> Expr {
    let (word, len) = (text.word(k), k.bind("word_len", text.end.get() - &text.at));
    text.require(k, len.at_most(5));
    let mask = k.bind("mask", (Expr::int(Prim::U64, 1) << (&len * 8).to(Prim::U64)) - 1);
    let begins = |words: [&str; 4]| {
        words.into_iter().fold(Expr::bool(false), |any, spelled| {
            let letters = packed(spelled.bytes().map(|byte| if byte.is_ascii_digit() { 0 } else { LOWER as u8 }));
            any | (len.at_most(spelled.len() as i128)
                & (((&word | letters) ^ packed(spelled.bytes())) & &mask).equals(0))
        })
    };
    let yes = k.bind("yes", begins(["true", "yes", "on", "1"]));
    text.require(k, &yes ^ begins(["false", "no", "off", "0"]));
    yes.to(Prim::I128)
}

fn exact(k: &mut Builder, text: &Cursor, to: Type) -> Expr {
    let (is_negative, numeral) = (text.sign(k), text.numeral(k, !matches!(to, Type::Decimal { .. })));
    let count = k.bind("count", &numeral.magnitude + i128::from(to.scale()));
    k.return_if(numeral.digits.is_done() | count.below(0), Expr::zero(Prim::I128));
    k.return_if(count.above(38), Expr::int(Prim::I128, TOO_LARGE));
    let size = numeral.take(k, count.to(Prim::I32), Prim::I128) + numeral.next_digit(k).at_least(5).to(Prim::I128);
    is_negative.select(&(Expr::zero(Prim::I128) - &size), size)
}

fn moment(k: &mut Builder, text: &Cursor, to: Type) -> Expr {
    let (start, lead) = (k.bind("start", text.at.get()), text.number(k, 12));
    let lead_len = k.bind("lead_len", text.at.get() - start);
    let [year, month, day] = [("year", &lead / 10_000), ("month", &lead / 100 % 100), ("day", &lead % 100)]
        .map(|(name, part)| k.variable(name, part));
    let has_dashes = text.accept(k, "-");
    text.require(k, has_dashes.select(&lead_len.at_least(4), lead_len.equals(8)));
    k.when(has_dashes, |k| {
        k.set(&year, lead);
        let number = text.number(k, 2);
        k.set(&month, number);
        text.expect(k, "-");
        let number = text.number(k, 2);
        k.set(&day, number);
    });
    text.require(k, year.above(0) & month.above(0) & month.at_most(12) & day.above(0));

    let per_second = to.per_day().map_or(1, |per_day| i128::from(per_day / 86_400).max(1));
    let time = k.variable("time", Expr::zero(Prim::I64));
    let (is_joined, before) = (text.accept(k, "t"), k.bind("before", text.at.get()));
    text.skip_while(k, text.sees(b' '));
    k.when(is_joined | (text.at.above(before) & text.sees_digit()), |k| {
        let local = time_of_day(k, text, per_second);
        text.skip_while(k, text.sees(b' '));
        let offset = offset(k, text);
        k.set(&time, local - offset * per_second);
        text.skip_while(k, text.sees(b' '));
    });
    let year = text.accept(k, "bc").select(&(Expr::int(Prim::I64, 1) - &year), &year);
    let months = k.bind("months", year * 12 + &month);
    let (first, next) = (first_of_month(k, &(&months - 1)), first_of_month(k, &months));
    let days = k.bind("days", first + &day - 1);
    text.require(k, text.is_done() & days.below(next));
    let days = days.to(Prim::I128);
    if to == Type::Date { days } else { days * (86_400 * per_second) + time.to(Prim::I128) }
}

/// Parses a time of day into ticks since midnight, as an `I64`.
fn time_of_day(k: &mut Builder, text: &Cursor, per_second: i128) -> Expr {
    let hours = text.field(k, 24);
    text.expect(k, ":");
    let minutes = hours * 60 + text.field(k, 59);
    let ticks = k.variable("ticks", minutes * (60 * per_second));
    let has_seconds = text.accept(k, ":");
    k.when(has_seconds, |k| {
        let seconds = text.field(k, 60);
        let (part, has_point) = (k.variable("part", seconds), text.accept(k, "."));
        text.require(k, has_point | !text.sees_digit());
        k.stride("place", position(0), position(per_second.ilog10()), 1, |k, _| {
            let digit = text.next_digit(k);
            k.set(&part, part.get() * 10 + digit.to(Prim::I64));
        });
        let rounds_up = text.next_digit(k).at_least(5);
        k.set(&ticks, ticks.get() + &part + rounds_up.to(Prim::I64));
        text.skip_while(k, text.sees_digit());
    });
    text.require(k, ticks.at_most(86_400 * per_second));
    ticks.get()
}

/// Parses a zone's offset into seconds east of UTC, as an `I64`.
fn offset(k: &mut Builder, text: &Cursor) -> Expr {
    let offset = k.variable("offset", Expr::zero(Prim::I64));
    let signed = |k: &mut Builder| {
        let (is_negative, hours) = (text.sign(k), text.field(k, 15));
        k.set(&offset, hours * 3600);
        for unit in [60, 1] {
            let has_more = text.accept(k, ":") | text.sees_digit();
            k.when(has_more, |k| {
                let count = text.field(k, 59);
                k.set(&offset, offset.get() + count * unit);
            });
        }
        k.when(is_negative, |k| k.set(&offset, Expr::zero(Prim::I64) - &offset));
    };
    k.branch(text.sees(b'+') | text.sees(b'-'), signed, |k| {
        let is_zulu = text.accept(k, "z");
        k.when(!is_zulu, |k| drop(text.accept(k, "utc")));
    });
    offset.get()
}
