//! The primitives that take JSON apart. Their text has been checked, but they stay within any text that they are given.

use crate::analysis::Proof;
use crate::eval::{Outcome, Values};
use crate::functions::Primitive;
use crate::functions::pieces::{
    Emit, Piece, built_if, encoded, for_each_step, from_pieces, hexadecimal_digit, list_of_texts, measure, scan_bytes,
    write_pieces,
};
use crate::kernel::{Build, Expr, Prim, Variable};
use crate::lower::context::{Context, View};
use crate::lower::expr::Site;
use crate::lower::expr::arithmetic::bounded;
use crate::lower::expr::strings::string_of;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, position, strings_equal, word_of};
use crate::node::{Type, Value};

const NONE: u32 = u32::MAX;
/// The letters that may follow a backslash and do not stand for themselves, but for `u`.
const ESCAPES: [(u8, u8); 5] = [(b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t')];

fn is(byte: &Expr, sign: u8) -> Expr {
    byte.equals(i128::from(sign))
}

/// Each byte that is not white space between tokens, with its position and whether it lies within a string.
fn significant(json: &[u8]) -> impl Iterator<Item = (usize, u8, bool)> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.iter().enumerate().filter_map(move |(at, &byte)| {
        let was_in_string = in_string;
        (in_string, is_escaped) = (in_string ^ (byte == b'"' && !is_escaped), byte == b'\\' && !is_escaped);
        (was_in_string || byte > b' ').then_some((at, byte, was_in_string))
    })
}

/// As [`significant`]. `visit` gets a byte's position, and the byte itself unless it lies within a string, or else 0.
fn for_each_significant(k: &mut Context, json: &View, is_done: &Expr, visit: impl FnOnce(&mut Context, Expr, Expr)) {
    let [in_string, is_escaped] = ["in_string", "is_escaped"].map(|name| k.variable(name, Expr::bool(false)));
    scan_bytes(k, json, is_done, |k, at, byte| {
        let sign = k.bind("sign", in_string.select(&position(0), &byte));
        k.when(in_string.get() | byte.above(i128::from(b' ')), |k| visit(k, at, sign));
        k.set(&in_string, in_string.not_equals(is(&byte, b'"') & !is_escaped.get()));
        k.set(&is_escaped, is(&byte, b'\\') & !is_escaped.get());
    });
}

/// The key, in its quotes, and the value of each member or element. An element's key is empty.
fn children(json: &[u8]) -> Vec<[&[u8]; 2]> {
    let (mut all, mut depth, mut key, mut token) = (vec![], 0, &json[..0], None::<(usize, usize)>);
    for (at, byte, in_string) in significant(json) {
        let sign = if in_string { 0 } else { byte };
        match (depth, sign) {
            (1, b':') => key = token.take().map_or(key, |(start, end)| &json[start..end]),
            (1, b',' | b']' | b'}') => all.extend(token.take().map(|(start, end)| [key, &json[start..end]])),
            (1.., _) => token = Some((token.map_or(at, |it| it.0), at + 1)),
            _ => {}
        }
        depth += i32::from(matches!(sign, b'[' | b'{')) - i32::from(matches!(sign, b']' | b'}'));
    }
    all
}

/// As [`children`].
fn for_each_child(k: &mut Context, json: &View, is_done: &Expr, visit: impl FnOnce(&mut Context, View, View)) {
    let [depth, key_start, key_len, end] =
        ["depth", "key_start", "key_len", "end"].map(|it| k.variable(it, position(0)));
    let start = k.variable("start", position(NONE));
    let part = |start: &Variable, len| View { bytes: json.bytes.offset(start), len, ..json.clone() };
    for_each_significant(k, json, is_done, |k, at, sign| {
        // With this bit set, square brackets are braces.
        let [opens, closes] = [b'{', b'}'].map(|brace| k.bind("is_bracket", is(&(&sign | 0x20), brace)));
        k.branch(
            depth.equals(1) & (is(&sign, b':') | is(&sign, b',') | &closes),
            |k| {
                k.when(start.not_equals(i128::from(NONE)), |k| {
                    let len = k.bind("token_len", end.get() - &start);
                    let keep_key = |k: &mut Context| {
                        k.set(&key_start, &start);
                        k.set(&key_len, &len);
                    };
                    k.branch(is(&sign, b':'), keep_key, |k| {
                        visit(k, part(&key_start, key_len.get()), part(&start, len.clone()))
                    });
                });
                k.set(&start, position(NONE));
            },
            |k| {
                k.set(&start, depth.equals(0).select(&start, start.lesser(&at)));
                k.set(&end, &at + 1);
            },
        );
        k.set(&depth, depth.get() + opens.to(Prim::U32) - closes.to(Prim::U32));
    });
}

/// The text of a string that is given in its quotes.
fn unescaped(quoted: &[u8]) -> Vec<u8> {
    let (mut rest, mut text) = (quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default(), vec![]);
    let unit = |rest: &[u8]| u16::from_str_radix(str::from_utf8(rest.get(2..6)?).ok()?, 16).ok();
    while let [first, after @ ..] = rest {
        let len = match (first, after.first()) {
            (b'\\', Some(b'u')) => {
                let units = rest.chunks(6).take(2).map_while(unit);
                let character = char::decode_utf16(units).next().and_then(Result::ok).unwrap_or_default();
                text.extend(character.to_string().bytes());
                6 * character.len_utf16()
            }
            (b'\\', Some(letter)) => {
                text.push(ESCAPES.iter().find(|it| it.0 == *letter).map_or(*letter, |it| it.1));
                2
            }
            _ => {
                text.push(*first);
                1
            }
        };
        rest = rest.get(len..).unwrap_or_default();
    }
    text
}

fn within_quotes(k: &mut Context, quoted: &View) -> View {
    let bytes = k.bind("inner", quoted.bytes.offset(quoted.len.lesser(1)));
    View { bytes, len: k.bind("inner_len", quoted.len.greater(2) - 2), ..quoted.clone() }
}

fn has_backslash(k: &mut Context, text: &View) -> Expr {
    let found = k.variable("has_escapes", Expr::bool(false));
    scan_bytes(k, text, &found, |k, _, byte| k.set(&found, found.get() | is(&byte, b'\\')));
    found.get()
}

/// Gives `visit` the bytes that each byte or escape of a string stands for, as in [`Piece::Packed`].
fn for_each_unescaped(k: &mut Context, text: &View, visit: impl FnOnce(&mut Context, Expr, Expr)) {
    for_each_step(k, text, |k, at| {
        let bytes = k.variable("bytes", text.bytes.at(at).to(Prim::U32));
        let [len, taken] = ["len", "taken"].map(|name| k.variable(name, position(1)));
        k.when(is(&bytes, b'\\'), |k| {
            let letter = word_of(k, &text.bytes, &text.len, at);
            let letter = k.bind("letter", (letter.to(Prim::U32) >> 8) & 0xFF);
            let plain = |other, &(own, byte): &(u8, u8)| is(&letter, own).select(&position(byte.into()), other);
            k.set(&bytes, ESCAPES.iter().fold(letter.clone(), plain));
            k.set(&taken, 2);
            k.when(is(&letter, b'u'), |k| {
                let [high, low] = [2, 8].map(|ahead| {
                    let digits = word_of(k, &text.bytes, &text.len, &(at + ahead)).to(Prim::U32);
                    let digits = [0, 8, 16, 24].map(|shift| hexadecimal_digit(k, (&digits >> shift) & 0xFF));
                    k.bind("unit", digits.into_iter().fold(position(0), |unit, digit| (unit << 4) | (digit & 15)))
                });
                let is_pair = k.bind("is_pair", (&high & 0xFC00).equals(0xD800));
                let code =
                    k.bind("code", is_pair.select(&((((&high & 0x3FF) << 10) | (low & 0x3FF)) + 0x10000), &high));
                let (character, character_len) = encoded(k, &code);
                k.set(&bytes, character);
                k.set(&len, character_len);
                k.set(&taken, is_pair.select(&position(12), 6));
            });
        });
        visit(k, bytes.get(), len.get());
        taken.get()
    });
}

/// Whether a key, in its quotes, is this name. An escape is longer than what it stands for.
fn is_named(k: &mut Context, quoted: &View, name: &View) -> Expr {
    let (key, is_same) = (within_quotes(k, quoted), k.variable("is_named", Expr::bool(false)));
    k.when(quoted.len.above(0) & key.len.at_least(&name.len), |k| {
        let has_escapes = has_backslash(k, &key);
        let compare_plainly = |k: &mut Context| {
            let is_equal = strings_equal(k, &key, name);
            k.set(&is_same, is_equal);
        };
        k.branch(!has_escapes, compare_plainly, |k| {
            let (compared, differences) = (k.variable("compared", position(0)), k.variable("differences", position(0)));
            for_each_unescaped(k, &key, |k, bytes, len| {
                let own = word_of(k, &name.bytes, &name.len, &compared).to(Prim::U32);
                k.set(&differences, differences.get() | ((own ^ bytes) << (position(32) - &len * 8)));
                k.set(&compared, compared.get() + len);
            });
            k.set(&is_same, differences.equals(0) & compared.equals(&name.len));
        });
    });
    is_same.get()
}

/// `[json, key, first]`: the value of an object's member, or NULL. Of several with that key it is the last, unless `first` is
/// true. `[json, index, first]`: that of an array's element, from 0.
pub const CHILD: Primitive = Primitive {
    prove: |_| Proof::MAY_BE_NULL,
    ..Primitive::new("json_extract", &["sse s", "see s"], eval_child, child)
};

fn eval_child(it: &Values) -> Outcome {
    let is_wanted = |(at, [key, _]): &(usize, [&[u8]; 2])| match &it.operands[1] {
        Value::Bytes(name) => !key.is_empty() && unescaped(key) == **name,
        index => key.is_empty() && index.as_exact() == Some(*at as i128),
    };
    let mut wanted = children(it.bytes(0)?).into_iter().enumerate().filter(is_wanted);
    let found = if it.exact(2)? == 1 { wanted.next() } else { wanted.next_back() };
    Ok(found.map_or(Value::Null, |(_, [_, value])| Value::bytes(value)))
}

fn child(k: &mut Lowerer, it: &Site) -> Val {
    let ((json, json_valid), (first, first_valid)) = (string_of(k, it.operands[0]), bounded(k, it.operands[2]));
    let (bytes, len) = (k.variable("child", json.bytes.clone()), k.variable("child_len", position(0)));
    let is_done = k.variable("is_done", Expr::bool(false));
    let keep_if = |k: &mut Context, is_wanted: Expr, value: View| {
        k.when(is_wanted & !is_done.get(), |k| {
            k.set(&bytes, value.bytes);
            k.set(&len, value.len);
            k.set(&is_done, first.value.to(Prim::Bool));
        })
    };
    let step_valid = if k.known.dag.type_of(it.operands[1]) == Some(Type::Text) {
        let (name, valid) = string_of(k, it.operands[1]);
        for_each_child(k, &json, &is_done, |k, key, value| {
            let is_wanted = is_named(k, &key, &name);
            keep_if(k, is_wanted, value);
        });
        valid
    } else {
        let (index, valid) = bounded(k, it.operands[1]);
        let left = k.variable("elements_left", index.value.to(Prim::I64));
        for_each_child(k, &json, &is_done, |k, key, value| {
            keep_if(k, key.len.equals(0) & left.equals(0), value);
            k.set(&left, left.greater(0) - 1);
        });
        valid
    };
    let valid = json_valid & first_valid & step_valid & len.above(0);
    Val { data: Data::View(View { bytes: bytes.get(), len: len.get(), ..json }), valid }
}

/// `[json]`: the elements of an array. Any other value has none.
pub const LENGTH: Primitive =
    Primitive { prove: |it| it.count(), ..Primitive::new("json_array_length", &["s e"], eval_length, length) };

fn eval_length(it: &Values) -> Outcome {
    it.fit(children(it.bytes(0)?).iter().filter(|[key, _]| key.is_empty()).count() as i128)
}

fn length(k: &mut Lowerer, it: &Site) -> Val {
    let ((json, valid), count) = (string_of(k, it.operands[0]), k.variable("elements", position(0)));
    for_each_child(k, &json, &Expr::bool(false), |k, key, _| {
        k.set(&count, count.get() + key.len.equals(0).to(Prim::U32))
    });
    Val::number(count.get(), valid)
}

/// `[json]`: the list of an object's keys. Any other value has none.
pub const KEYS: Primitive =
    Primitive { builds_string: true, ..Primitive::new("json_keys", &["s ."], eval_keys, keys).never_failing() };

fn eval_keys(it: &Values) -> Outcome {
    let keys = children(it.bytes(0)?)
        .into_iter()
        .filter(|[key, _]| !key.is_empty())
        .map(|[key, _]| Value::bytes(unescaped(key)));
    Ok(Value::of_parts(it.ty, &keys.collect::<Vec<_>>()))
}

fn keys(k: &mut Lowerer, it: &Site) -> Val {
    let (json, valid) = string_of(k, it.operands[0]);
    list_of_texts(k, it.node, valid, &|k, push| {
        for_each_child(k, &json, &Expr::bool(false), |k, key, _| {
            k.when(key.len.above(0), |k| {
                let inner = within_quotes(k, &key);
                let data = Data::View(unescaped_if(k, it, Expr::bool(true), &inner));
                push(k, &Val { data, valid: Expr::bool(true) })
            })
        })
    })
}

/// `[json]`, without white space around it: the text of a string, NULL for `null`, and any other value as it is written.
pub const AS_TEXT: Primitive = Primitive {
    prove: |_| Proof::MAY_BE_NULL,
    builds_string: true,
    ..Primitive::new("json_extract_string", &["s s"], eval_as_text, as_text)
};

fn eval_as_text(it: &Values) -> Outcome {
    Ok(match it.bytes(0)? {
        [b'n', ..] => Value::Null,
        quoted @ [b'"', ..] => Value::bytes(unescaped(quoted)),
        other => Value::bytes(other),
    })
}

fn as_text(k: &mut Lowerer, it: &Site) -> Val {
    let (json, valid) = string_of(k, it.operands[0]);
    let first = word_of(k, &json.bytes, &json.len, &position(0)).to(Prim::U32) & 0xFF;
    let (is_string, inner) = (k.bind("is_string", is(&first, b'"')), within_quotes(k, &json));
    let valid = k.bind("is_valid", valid & !is(&first, b'n'));
    let (bytes, len) = (is_string.select(&inner.bytes, &json.bytes), is_string.select(&inner.len, &json.len));
    let kept = View { bytes: k.bind("value", bytes), len: k.bind("value_len", len), ..json };
    Val { data: Data::View(unescaped_if(k, it, is_string & &valid, &kept)), valid }
}

/// What the inside of a string stands for. Any other text stays as it is.
fn unescaped_if(k: &mut Context, it: &Site, is_string: Expr, text: &View) -> View {
    let has_escapes = has_backslash(k, text);
    built_if(k, is_string & has_escapes, text, |k| {
        from_pieces(k, it.node, Expr::bool(true), &|k, emit| {
            for_each_unescaped(k, text, |k, bytes, len| emit(k, Piece::Packed(bytes, len)))
        })
    })
}

/// `[json]`, without the white space between its tokens.
pub const COMPACT: Primitive =
    Primitive { builds_string: true, ..Primitive::new("json", &["s s"], eval_compact, compact).never_failing() };

fn eval_compact(it: &Values) -> Outcome {
    Ok(Value::bytes(significant(it.bytes(0)?).map(|(_, byte, _)| byte).collect::<Vec<_>>()))
}

fn compact(k: &mut Lowerer, it: &Site) -> Val {
    let (json, valid) = string_of(k, it.operands[0]);
    let each = |k: &mut Context, emit: Emit| {
        for_each_significant(k, &json, &Expr::bool(false), |k, at, _| {
            emit(k, Piece::Packed(json.bytes.at(at).to(Prim::U32), position(1)))
        })
    };
    let total = measure(k, &each);
    let has_spaces = total.not_equals(json.len.to(Prim::U64));
    let text = built_if(k, has_spaces, &json, |k| write_pieces(k, it.node, valid.clone(), &total, &each));
    Val { data: Data::View(text), valid }
}
