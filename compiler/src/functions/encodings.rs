//! Bytes and numbers written in other alphabets: hexadecimal, Base64, any base, and the escapes of URLs.

use super::pieces::{Piece, for_each_step, from_pieces};
use super::regex::Query;
use super::signature::Parameter;
use super::signature::Takes::{Any, Text, Whole};
use super::text::{TEXT, as_string};
use super::{Entry, Primitive, formula, named, primitive, scalar};
use crate::Result;
use crate::build::fluent::Expr;
use crate::build::operand::constant_text;
use crate::build::{Builder, Typed};
use crate::eval::scalar::WRONG_OPERANDS;
use crate::eval::{Outcome, Values};
use crate::kernel::{self, Build, Preference, Prim};
use crate::lower::context::{Context, View, build_string, for_each_byte};
use crate::lower::expr::arithmetic::bounded;
use crate::lower::expr::strings::{build_checked, string_of};
use crate::lower::expr::{Site, known_text};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, position, word_of};
use crate::node::{Function, Type, Value};

const DIGITS: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const SMALL_HEXADECIMAL: &str = "0123456789abcdef";
const BASE64: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const STRING: Parameter = Any.named("string");
const ENCODING: Parameter = Text.named("encoding");
/// PostgreSQL breaks Base64 into lines of this length.
const BASE64_LINE: usize = 76;

pub const ENTRIES: &[Entry] = &[
    scalar("hex", &[Any.named("x")], "An integer or a string's bytes in hexadecimal, in upper case.", |cx, args| {
        hexadecimal(cx, &args[0], &DIGITS[..16])
    }),
    scalar("to_hex", &[Any.named("x")], "The same in lower case.", |cx, args| {
        hexadecimal(cx, &args[0], SMALL_HEXADECIMAL)
    }),
    formula("unhex from_hex", &[TEXT], "The bytes that it has in hexadecimal.", |args| from_hexadecimal(args[0])),
    scalar("to_base64 base64", &[STRING], "Its bytes in Base64.", |cx, args| {
        let string = as_string(cx, &args[0])?;
        Ok(cx.formula([string.node], |[string]| to_base64(string)))
    }),
    formula("from_base64", &[TEXT], "The bytes that it has in Base64.", |args| from_base64(args[0])),
    scalar("encode", &[STRING, ENCODING], "As `to_hex` for `'hex'`, and in lines of Base64 for `'base64'`.", encode)
        .around(&ENCODE),
    scalar("decode", &[TEXT, ENCODING], "The reverse.", decode).around(&DECODE),
    formula("to_base", &[Whole.named("x"), Whole.named("base")], "Its digits in a base from 2 to 36.", |args| {
        let is_valid = args[0].ge(0) & args[1].between(2, 36);
        in_base(args[0], args[1])
            .provided(is_valid, "to_base needs a number that is not negative, and a base from 2 to 36")
    })
    .around(&TO_BASE),
    primitive("url_encode", &[TEXT], "Each byte but a letter, a digit and `-._~` becomes `%XX`.", &URL_ENCODE, |_| {
        Type::Text
    }),
];

fn in_base<'a>(number: Expr<'a>, base: Expr<'a>) -> Expr<'a> {
    number.call(named("to_base"), Type::Text, [base])
}

fn encoded<'a>(string: Expr<'a>, alphabet: &str) -> Expr<'a> {
    string.call(named("encode"), Type::Text, [string.cx.literal(alphabet)])
}

fn decoded<'a>(text: Expr<'a>, alphabet: &str) -> Expr<'a> {
    text.call(named("decode"), Type::Binary, [text.cx.literal(alphabet)])
}

/// A negative number is written as its two's complement, of 32 bits if its type has no more.
fn hexadecimal(cx: &mut Builder, value: &Typed, alphabet: &str) -> Result<Typed> {
    if !value.arrow.is_integer() {
        let string = as_string(cx, value)?;
        return Ok(cx.formula([string.node], |[string]| encoded(string, alphabet)));
    }
    let unsigned = if matches!(value.ty(), Type::Int64 | Type::UInt64) { Type::UInt64 } else { Type::UInt32 };
    Ok(cx.formula([value.node], |[number]| {
        let digits = in_base(number.wrap(unsigned), number.cx.literal(16));
        if alphabet == SMALL_HEXADECIMAL { digits.call(Function::Lower, Type::Text, []) } else { digits }
    }))
}

pub(super) fn from_hexadecimal(text: Expr) -> Expr {
    let bytes = decoded(text.call(Function::Lower, Type::Text, []), SMALL_HEXADECIMAL);
    bytes.provided(text.matches("^([0-9A-Fa-f]{2})*$"), "the text is not pairs of hexadecimal digits")
}

fn to_base64(string: Expr) -> Expr {
    encoded(string, BASE64).append((string.octets() * 2 % 3).copies_of("="))
}

fn from_base64(text: Expr) -> Expr {
    let is_base64 = text.matches("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/]=))?$");
    let digits = text.call(Function::Trim { start: false, end: true }, Type::Text, [text.cx.literal("=")]);
    decoded(digits, BASE64).provided(is_base64, "the text is not Base64")
}

/// Whether it names Base64 rather than hexadecimal. Any other is refused.
fn is_base64(cx: &mut Builder, encoding: &Typed) -> Result<Option<bool>> {
    Ok(constant_text(cx, encoding, "an encoding")?.map(|name| {
        if !["hex", "base64"].contains(&&*name.to_lowercase()) {
            cx.lacking(format!("the encoding '{name}'"));
        }
        name.eq_ignore_ascii_case("base64")
    }))
}

fn encode(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let (string, Some(is_base64)) = (as_string(cx, &args[0])?, is_base64(cx, &args[1])?) else { return Ok(cx.null()) };
    Ok(cx.formula([string.node], |[string]| {
        let line = Query::new(&format!("[+/-9A-Za-z]{{{BASE64_LINE}}}"), Preference::First);
        let (lines, around) =
            (Query { takes_all: true, groups: vec![0], ..line }, ["", "\n"].map(|it| string.cx.literal(it)));
        if is_base64 { lines.replace(to_base64(string), around.into()) } else { encoded(string, SMALL_HEXADECIMAL) }
    }))
}

fn decode(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let Some(is_base64) = is_base64(cx, &args[1])? else { return Ok(cx.null()) };
    Ok(cx.formula(
        [args[0].node],
        |[text]| if is_base64 { from_base64(text.replace("\n", "")) } else { from_hexadecimal(text) },
    ))
}

/// Cuts the bits of some units into units of another size, the highest first. The last is filled with zeros, or dropped.
fn regrouped(units: impl Iterator<Item = u8>, from: u32, to: u32, fills: bool) -> Vec<u8> {
    let bits: Vec<_> = units.flat_map(|unit| (0..from).rev().map(move |bit| unit >> bit & 1)).collect();
    let unit = |bits: &[u8]| bits.iter().fold(0, |unit, bit| unit << 1 | bit) << (to as usize - bits.len());
    bits.chunks(to as usize).filter(|bits| fills || bits.len() == to as usize).map(unit).collect()
}

/// As [`regrouped`], where `read` and `write` turn bytes into units and back.
fn regroup(
    k: &mut Context,
    it: &Site,
    (string, valid): (View, kernel::Expr),
    [from, to]: [i128; 2],
    read: impl Fn(kernel::Expr) -> kernel::Expr,
    write: impl Fn(kernel::Expr) -> kernel::Expr,
) -> Val {
    let len = k.bind("new_len", (string.len.to(Prim::U64) * from + if to < from { to - 1 } else { 0 }) / to);
    build_checked(k, it.node, &len, valid, |k, new| {
        for_each_byte(k, &len.to(Prim::U32), |k, at| {
            // No unit spans more than two of the others.
            let bit = k.bind("bit", at.to(Prim::U64) * to);
            let word = word_of(k, &string.bytes, &string.len, &(&bit / from).to(Prim::U32)).to(Prim::U32);
            let both = (read(&word & 0xFF) << from) | read((&word >> 8) & 0xFF);
            let unit = (both >> (position((2 * from - to) as u32) - (bit % from).to(Prim::U32))) & ((1 << to) - 1);
            k.store(new, at, write(unit).to(Prim::U8));
        })
    })
}

/// `[string, alphabet]`: a letter of the literal alphabet, which has 16 or 64, for each four or six bits.
const ENCODE: Primitive =
    Primitive { builds_string: true, ..Primitive::new("encode", &["ss s"], eval_encode, encode_bits).never_failing() };

fn eval_encode(it: &Values) -> Outcome {
    let alphabet = it.bytes(1)?;
    let bits = alphabet.len().checked_ilog2().filter(|bits| (1..8).contains(bits)).ok_or(WRONG_OPERANDS)?;
    let units = regrouped(it.bytes(0)?.iter().copied(), 8, bits, true);
    Ok(Value::bytes(units.into_iter().map(|unit| alphabet[usize::from(unit)]).collect::<Vec<_>>()))
}

fn encode_bits(k: &mut Lowerer, it: &Site) -> Val {
    let (string, alphabet) = (string_of(k, it.operands[0]), known_text(k, it.operands[1]));
    let letters = k.constant_bytes("alphabet", alphabet.as_bytes());
    regroup(k, it, string, [8, alphabet.len().ilog2().into()], |byte| byte, |unit| letters.at(unit))
}

/// `[text, alphabet]`: the reverse. Any other byte counts as the first letter.
const DECODE: Primitive =
    Primitive { builds_string: true, ..Primitive::new("decode", &["ss s"], eval_decode, decode_bits).never_failing() };

fn unit_of(alphabet: &[u8], letter: u8) -> u8 {
    alphabet.iter().position(|&own| own == letter).unwrap_or(0) as u8
}

fn eval_decode(it: &Values) -> Outcome {
    let alphabet = it.bytes(1)?;
    let bits = alphabet.len().checked_ilog2().filter(|bits| (1..8).contains(bits)).ok_or(WRONG_OPERANDS)?;
    Ok(Value::bytes(regrouped(it.bytes(0)?.iter().map(|&letter| unit_of(alphabet, letter)), bits, 8, false)))
}

fn decode_bits(k: &mut Lowerer, it: &Site) -> Val {
    let (text, alphabet) = (string_of(k, it.operands[0]), known_text(k, it.operands[1]));
    let units: Vec<_> = (0..=u8::MAX).map(|letter| unit_of(alphabet.as_bytes(), letter)).collect();
    let units = k.constant_bytes("units", &units);
    regroup(k, it, text, [alphabet.len().ilog2().into(), 8], |letter| units.at(letter).to(Prim::U32), |byte| byte)
}

/// `[number, base]`, of which the low 64 bits count. The base is brought within 2 to 36.
const TO_BASE: Primitive =
    Primitive { builds_string: true, ..Primitive::new("to_base", &["ee s"], eval_to_base, to_base).never_failing() };

fn eval_to_base(it: &Values) -> Outcome {
    let (number, base) = (it.exact(0)? as u64, (it.exact(1)? as u64).clamp(2, 36));
    let rests = std::iter::successors(Some(number), |rest| (*rest >= base).then(|| rest / base));
    let mut digits: Vec<_> = rests.map(|rest| DIGITS.as_bytes()[(rest % base) as usize]).collect();
    digits.reverse();
    Ok(Value::bytes(digits))
}

/// The character of a `U32` below 36.
fn digit(value: kernel::Expr) -> kernel::Expr {
    value.below(10).select(&position(b'0'.into()), i128::from(b'A') - 10) + value
}

fn to_base(k: &mut Lowerer, it: &Site) -> Val {
    let [(number, number_valid), (base, base_valid)] = [0, 1].map(|at| bounded(k, it.operands[at]));
    let (number, base) = (number.value.to(Prim::U64), k.bind("base", base.value.to(Prim::U64).greater(2).lesser(36)));
    let (len, rest) = (k.variable("digits", position(1)), k.variable("rest", number.clone()));
    k.repeat(|k| {
        k.leave_if(rest.below(&base));
        k.set(&rest, rest.get() / &base);
        k.set(&len, len.get() + 1);
    });
    k.set(&rest, number);
    let text = build_string(k, &len, |k, to| {
        k.stride("at", position(0), &len, 1, |k, at| {
            let value = k.bind("digit", (rest.get() % &base).to(Prim::U32));
            k.store(to, len.get() - 1 - at, digit(value).to(Prim::U8));
            k.set(&rest, rest.get() / &base);
        })
    });
    Val { data: Data::View(text), valid: number_valid & base_valid }
}

/// `[text]`
const URL_ENCODE: Primitive = Primitive {
    builds_string: true,
    ..Primitive::new("url_encode", &["s s"], eval_url_encode, url_encode).never_failing()
};

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

fn eval_url_encode(it: &Values) -> Outcome {
    let spelled = |&byte: &u8| if is_unreserved(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    Ok(Value::bytes(it.bytes(0)?.iter().map(spelled).collect::<String>()))
}

fn url_encode(k: &mut Lowerer, it: &Site) -> Val {
    let (text, valid) = string_of(k, it.operands[0]);
    let lengths: Vec<_> = (0..=u8::MAX).map(|byte| if is_unreserved(byte) { 1 } else { 3 }).collect();
    let lengths = k.constant_bytes("lengths", &lengths);
    from_pieces(k, it.node, valid, &|k, emit| {
        for_each_step(k, &text, |k, at| {
            let byte = k.bind("byte", text.bytes.at(at).to(Prim::U32));
            let len = k.bind("escaped_len", lengths.at(&byte).to(Prim::U32));
            let escape = (digit(&byte & 15) << 16) | (digit(&byte >> 4) << 8) | i128::from(b'%');
            emit(k, Piece::Packed(len.equals(1).select(&byte, escape), len));
            position(1)
        })
    })
}
