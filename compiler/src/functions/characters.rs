//! Functions that go through a text character by character, or byte by byte.

use super::pieces::{Piece, encoded, for_each_step, from_pieces, hexadecimal_digit};
use super::signature::Takes::{Text, Whole};
use super::text::TEXT;
use super::{Entry, Primitive, formula, named, primitive, scalar};
use crate::build::cast::coerce;
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, View, build_string};
use crate::lower::expr::Site;
use crate::lower::expr::arithmetic::bounded;
use crate::lower::expr::search::{NOT_FOUND, skip_past};
use crate::lower::expr::strings::{count_characters, string_of};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, character_len, position, skip_characters, word_of};
use crate::node::{Type, Value};

pub const ENTRIES: &[Entry] = &[
    primitive("ascii", &[TEXT], "The code point of its first character, or else 0.", &ASCII, |_| Type::Int32),
    formula("unicode ord", &[TEXT], "The same, or else -1.", |args| {
        args[0].eq("").choose(args[0].cx.number(-1, Type::Int32), args[0].call(named("ascii"), Type::Int32, []))
    }),
    formula("chr", &[Whole.named("code")], "The character of a code point, which is not 0.", |args| {
        let code = args[0];
        let is_character = code.between(1, char::MAX as i128) & !code.between(0xD800, 0xDFFF);
        code.provided(is_character, "chr needs the code point of a character").call(named("chr"), Type::Text, [])
    })
    .around(&CHR),
    primitive(
        "translate",
        &[TEXT, Text.named("old"), Text.named("new")],
        "Each character of `old` becomes the one at its place in `new`, or is dropped if there is none.",
        &TRANSLATE,
        |_| Type::Text,
    ),
    scalar("url_decode", &[TEXT], "Each `%XX` becomes that byte. The result must be UTF-8.", |cx, args| {
        let bytes = cx.apply(named("url_decode"), Type::Binary, &[args[0].node]);
        coerce(cx, bytes, &Type::Text.to_arrow())
    })
    .around(&URL_DECODE),
];

/// `[text]`
const ASCII: Primitive = Primitive { prove: |it| it.count(), ..Primitive::new("ascii", &["s e"], eval_ascii, ascii) };

fn eval_ascii(it: &Values) -> Outcome {
    Ok(Value::Exact(it.text(0)?.chars().next().map_or(0, u32::from).into()))
}

fn ascii(k: &mut Lowerer, it: &Site) -> Val {
    let (text, valid) = string_of(k, it.operands[0]);
    let word = word_of(k, &text.bytes, &text.len, &position(0));
    let word = k.bind("word", word.to(Prim::U32));
    let len = k.bind("character_len", character_len(&(&word & 0xFF)));
    let code = k.variable("code", &word & len.equals(1).select(&position(0x7F), position(0x7F) >> &len));
    k.stride("at", position(1), &len, 1, |k, at| k.set(&code, (code.get() << 6) | ((&word >> (at * 8)) & 0x3F)));
    Val::number(code.get().to(Prim::I32), valid)
}

/// `[code]`: its character. A number that is no code point gives the empty text.
const CHR: Primitive =
    Primitive { builds_string: true, ..Primitive::new("chr", &["e s"], eval_chr, chr).never_failing() };

fn eval_chr(it: &Values) -> Outcome {
    Ok(Value::bytes(u32::try_from(it.exact(0)?).ok().and_then(char::from_u32).map(String::from).unwrap_or_default()))
}

fn chr(k: &mut Lowerer, it: &Site) -> Val {
    let (number, valid) = bounded(k, it.operands[0]);
    let whole = k.bind("whole", number.value.to(Prim::I128));
    let code = k.bind("code", whole.to(Prim::U32));
    let is_character = whole.at_least(0) & whole.at_most(char::MAX as i128) & (&code - 0xD800).at_least(0x800);
    let (bytes, len) = encoded(k, &code);
    let len = k.bind("len", is_character.select(&len, 0));
    let text = build_string(k, &len, |k, to| {
        k.stride("at", position(0), &len, 1, |k, at| k.store(to, &at, (&bytes >> (&at * 8)).to(Prim::U8)));
    });
    Val { data: Data::View(text), valid }
}

/// Replaces each piece of a text. `next` gets the position of a piece, and gives its length and what takes its place.
fn rebuilt(
    k: &mut Context,
    it: &Site,
    (text, valid): (&View, Expr),
    next: &dyn Fn(&mut Context, &Expr) -> (Expr, Piece),
) -> Val {
    from_pieces(k, it.node, valid, &|k, emit| {
        for_each_step(k, text, |k, at| {
            let (len, piece) = next(k, at);
            emit(k, piece);
            len
        })
    })
}

/// `[text, old, new]`
const TRANSLATE: Primitive = Primitive {
    builds_string: true,
    ..Primitive::new("translate", &["sss s"], eval_translate, translate).never_failing()
};

fn eval_translate(it: &Values) -> Outcome {
    it.unless_quadratic()?;
    let (old, new) = (it.text(1)?, it.text(2)?);
    let changed = |own: char| old.chars().position(|it| it == own).map_or(Some(own), |at| new.chars().nth(at));
    Ok(Value::bytes(it.text(0)?.chars().filter_map(changed).collect::<String>()))
}

fn translate(k: &mut Lowerer, it: &Site) -> Val {
    let [(text, a), (old, b), (new, c)] = [0, 1, 2].map(|at| string_of(k, it.operands[at]));
    let valid = k.bind("all_valid", a & b & c);
    rebuilt(k, it, (&text, valid), &|k, at| {
        let len = k.bind("character_len", character_len(&text.bytes.at(at)).lesser(&text.len - at));
        let own = View { bytes: text.bytes.offset(at), len: len.clone(), ..text.clone() };
        let after = skip_past(k, &old.bytes, &position(0), &old.len, &own);
        let (start, kept) = (k.variable("piece", own.bytes.clone()), k.variable("piece_len", len.clone()));
        k.when(after.not_equals(NOT_FOUND), |k| {
            let before = k.bind("before", &after - &len);
            let place = count_characters(k, &old.bytes, &before);
            let first = skip_characters(k, &new.bytes, &new.len, &position(0), &place);
            let end = skip_characters(k, &new.bytes, &new.len, &first, &position(1));
            k.set(&start, new.bytes.offset(&first));
            k.set(&kept, end - first);
        });
        (len, Piece::Bytes(start.get(), kept.get()))
    })
}

/// `[text]`, as bytes. A `%` without two hexadecimal digits stays.
const URL_DECODE: Primitive = Primitive {
    builds_string: true,
    ..Primitive::new("url_decode", &["s s"], eval_url_decode, url_decode).never_failing()
};

fn eval_url_decode(it: &Values) -> Outcome {
    let (mut rest, mut bytes, digit) = (it.bytes(0)?, vec![], |byte: &u8| char::from(*byte).to_digit(16));
    while let [first, after @ ..] = rest {
        let (byte, len) = match after {
            [a, b, ..] if let (b'%', Some(high), Some(low)) = (first, digit(a), digit(b)) => {
                ((16 * high + low) as u8, 3)
            }
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
    Ok(Value::bytes(bytes))
}

fn url_decode(k: &mut Lowerer, it: &Site) -> Val {
    let (text, valid) = string_of(k, it.operands[0]);
    rebuilt(k, it, (&text, valid), &|k, at| {
        let word = word_of(k, &text.bytes, &text.len, at);
        let word = k.bind("word", word.to(Prim::U32));
        let [high, low] = [8, 16].map(|shift| hexadecimal_digit(k, (&word >> shift) & 0xFF));
        let is_escape = k.bind("is_escape", (&word & 0xFF).equals(i128::from(b'%')) & (&high | &low).below(16));
        (is_escape.select(&position(3), 1), Piece::Packed(is_escape.select(&(high * 16 + low), &word), position(1)))
    })
}
