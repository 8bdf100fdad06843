//! Functions that measure, search or make text.

use arrow::datatypes::DataType;

use super::primitives::letter_case::INITCAP;
use super::signature::Parameter;
use super::signature::Takes::{Any, Text, Whole};
use super::{Entry, formula, primitive, scalar};
use crate::Result;
use crate::build::cast::coerce;
use crate::build::coerce::unify;
use crate::build::fluent::Expr;
use crate::build::nested::{is_list, length};
use crate::build::operand::as_text;
use crate::build::{Builder, Typed};
use crate::node::{Function, Op, Scalar, Type, Value};
use crate::storage::LONGEST_STRING;

pub(super) const TEXT: Parameter = Text.named("text");
const WITH_START: &[Parameter] = &[TEXT, Whole.named("start"), Whole.optional("count")];
const WITH_COUNT: &[Parameter] = &[TEXT, Whole.named("count")];
const WITH_CHARACTERS: &[Parameter] = &[TEXT, Text.optional("characters")];
const WITH_FILLING: &[Parameter] = &[TEXT, Whole.named("length"), Text.optional("filling")];
const WITH_PART: &[Parameter] = &[TEXT, Text.named("part")];

const AT_END: &str = "A negative count leaves out so many at the other end.";
const IN_CASE: &str = "A character changes if Unicode maps it to one other, so `ß` stays.";
const TRIMMED: &str = "Without those, or spaces, at both ends or one.";
const PADDED: &str = "Filled, with spaces by default, or cut to the length.";
const AFFIX: &str = "Whether it occurs there.";

pub const ENTRIES: &[Entry] = &[
    scalar(
        "character_length char_length length len",
        &[Any.named("text")],
        "Its characters, or a list's items.",
        |cx, args| {
            if is_list(&args[0].arrow) {
                let count = length(cx, &args[0]);
                return Ok(cx.typed(count));
            }
            as_text(cx, args[0].clone()).map(|text| measure(cx, Function::CharLength, &text))
        },
    ),
    scalar("octet_length strlen", &[Any.named("string")], "Its bytes.", |cx, args| {
        let string = as_string(cx, &args[0])?;
        Ok(measure(cx, Function::OctetLength, &string))
    }),
    scalar("bit_length", &[Any.named("string")], "Its bits.", |cx, args| {
        let string = as_string(cx, &args[0])?;
        Ok(cx.formula([string.node], |[string]| string.octets() * 8))
    }),
    scalar("concat", &[Any.repeated("x")], "Casts each to text, and skips NULLs.", |cx, args| {
        concat(cx, args.to_vec(), true)
    }),
    scalar(
        "concat_ws",
        &[Text.named("separator"), Any.repeated("x")],
        "The same, with a separator between them.",
        concat_with,
    ),
    formula("substr substring", WITH_START, "Characters count from 1.", |args| edit(Function::Substring, args)),
    formula(
        "overlay",
        &[TEXT, Text.named("new"), Whole.named("start"), Whole.optional("count")],
        "`new` in the place of so many characters, or as many as it has. Also `overlay(text PLACING new FROM start FOR count)`.",
        overlay,
    ),
    formula("left", WITH_COUNT, AT_END, |args| take_from(End::Left, args[0], args[1])),
    formula("right", WITH_COUNT, AT_END, |args| take_from(End::Right, args[0], args[1])),
    formula("upper ucase", &[TEXT], IN_CASE, |args| edit(Function::Upper, args)),
    formula("lower lcase", &[TEXT], IN_CASE, |args| edit(Function::Lower, args)),
    primitive("initcap", &[TEXT], "Each word's first letter in upper case, and its others in lower.", &INITCAP, |_| {
        Type::Text
    }),
    formula("btrim trim", WITH_CHARACTERS, TRIMMED, |args| trim(true, true, args)),
    formula("ltrim", WITH_CHARACTERS, TRIMMED, |args| trim(true, false, args)),
    formula("rtrim", WITH_CHARACTERS, TRIMMED, |args| trim(false, true, args)),
    formula("lpad", WITH_FILLING, PADDED, |args| pad(End::Left, args)),
    formula("rpad", WITH_FILLING, PADDED, |args| pad(End::Right, args)),
    formula(
        "strpos instr position",
        WITH_PART,
        "Where it first occurs, from 1, or else 0. Also `position(part IN text)`.",
        |args| args[0].position(args[1]),
    ),
    formula("contains", WITH_PART, "Whether it occurs.", |args| args[0].position(args[1]).gt(0)),
    formula("starts_with prefix", WITH_PART, AFFIX, |args| has_affix(End::Left, args[0], args[1])),
    formula("ends_with suffix", WITH_PART, AFFIX, |args| has_affix(End::Right, args[0], args[1])),
];

#[derive(Clone, Copy, PartialEq)]
enum End {
    Left,
    Right,
}

/// A primitive that gives text.
pub(super) fn edit<'a>(function: Function, args: &[Expr<'a>]) -> Expr<'a> {
    args[0].call(function, Type::Text, args[1..].iter().copied())
}

/// Text, or bytes as they are.
pub(super) fn as_string(cx: &mut Builder, value: &Typed) -> Result<Typed> {
    if value.ty() == Type::Binary { Ok(value.clone()) } else { as_text(cx, value.clone()) }
}

/// A length, in a type that suits the form of the string.
fn measure(cx: &mut Builder, function: Function, string: &Typed) -> Typed {
    let is_large = matches!(string.arrow, DataType::LargeUtf8 | DataType::LargeBinary);
    cx.apply(function, if is_large { Type::Int64 } else { Type::Int32 }, &[string.node])
}

fn or_space<'a>(args: &[Expr<'a>], at: usize) -> Expr<'a> {
    args.get(at).copied().unwrap_or_else(|| args[0].cx.literal(" "))
}

fn trim<'a>(start: bool, end: bool, args: &[Expr<'a>]) -> Expr<'a> {
    edit(Function::Trim { start, end }, &[args[0], or_space(args, 1)])
}

/// A count of characters, cut to just over the length of any text, so that sums with it cannot overflow.
fn bounded_count(count: Expr) -> Expr {
    let most = i128::from(LONGEST_STRING) + 1;
    let count = count.at_least(-most);
    count.gt(most).choose(most, count)
}

fn overlay<'a>(args: &[Expr<'a>]) -> Expr<'a> {
    let (text, new, count) =
        (args[0], args[1], args.get(3).map_or_else(|| args[1].characters(), |&it| bounded_count(it)));
    let before = bounded_count(args[2].provided(args[2].gt(0), "overlay needs a start of at least 1")) - 1;
    text.cx.concat([text.slice(0, before), new, text.skip(before + count)])
}

fn take_from<'a>(end: End, text: Expr<'a>, count: Expr<'a>) -> Expr<'a> {
    let (count, length) = (bounded_count(count), text.characters());
    match end {
        End::Left => text.slice(0, count.lt(0).choose(length + count, count).at_least(0)),
        End::Right => text.skip(count.lt(0).choose(text.cx.literal(0) - count, length - count)),
    }
}

fn pad<'a>(end: End, args: &[Expr<'a>]) -> Expr<'a> {
    let (text, length) = (args[0], bounded_count(args[1]));
    let missing = length - text.characters();
    let filling = edit(Function::Repeat, &[or_space(args, 2), missing]).slice(0, missing.at_least(0));
    let kept = text.slice(0, length.at_least(0));
    if end == End::Left { filling.append(kept) } else { kept.append(filling) }
}

fn has_affix<'a>(end: End, text: Expr<'a>, affix: Expr<'a>) -> Expr<'a> {
    match (text.cx.with(|cx| cx.text_of(affix.node)), end) {
        (Some(affix), End::Left) => text.like(&[&affix, ""]),
        (Some(affix), End::Right) => text.like(&["", &affix]),
        (None, _) => take_from(end, text, affix.characters()).eq(affix),
    }
}

/// Each value that is not NULL follows a separator, and the first of those is then cut off.
fn concat_with(cx: &mut Builder, args: &[Typed]) -> Result<Typed> {
    let mut parts = vec![];
    for value in &args[1..] {
        let text = coerce(cx, value.clone(), &DataType::Utf8View)?.node;
        parts.push(cx.formula([args[0].node, text], |[separator, text]| text.is_null().choose("", separator)).node);
        parts.push(cx.formula([text], |[text]| text.or_else("")).node);
    }
    Ok(cx.formula([args[0].node], |[separator]| {
        separator.cx.concat(parts.into_iter().map(|part| separator.cx.expr(part))).skip(separator.characters())
    }))
}

/// The function `concat`, which `skips_nulls`, or the operator `||`.
pub fn concat(cx: &mut Builder, parts: Vec<Typed>, skips_nulls: bool) -> Result<Typed> {
    if parts.iter().any(|part| is_list(&part.arrow)) && parts.iter().all(|part| !skips_nulls || is_list(&part.arrow)) {
        return super::lists::concatenate_any(cx, parts);
    }
    let mut strings = vec![];
    for part in parts {
        strings.push(if part.ty().is_string() && !part.ty().is_nested() {
            part
        } else {
            coerce(cx, part, &DataType::Utf8)?
        });
    }
    let (nodes, arrow) = unify(cx, strings)?;
    let ty = Type::from_arrow(&arrow).unwrap_or(Type::Text);
    let mut operands = vec![];
    for node in nodes {
        match cx.dag[node].op {
            Op::Literal(Scalar { value: Value::Bytes(_), .. }) => operands.push(node),
            _ if skips_nulls => {
                let empty = cx.dag.literal(Scalar { ty, value: Value::bytes("") });
                operands.push(cx.dag.add(Op::Coalesce, [node, empty]));
            }
            Op::Call(Function::Concat, _) => operands.extend(&cx.dag[node].children),
            _ => operands.push(node),
        }
    }
    Ok(Typed { node: cx.dag.add(Op::Call(Function::Concat, ty), operands), arrow })
}
