//! Functions that measure, search or make text.

use arrow::datatypes::DataType;

use super::signature::Parameter;
use super::signature::Takes::{Any, Text, Whole};
use super::{Entry, nodes, scalar};
use crate::Result;
use crate::build::arithmetic::{operate, with_constant};
use crate::build::cast::coerce;
use crate::build::coerce::unify;
use crate::build::operand::as_text;
use crate::build::{Builder, Typed};
use crate::node::{Arithmetic, Comparison, Function, NodeId, Op, Scalar, Type, Value};
use crate::storage::LONGEST_STRING;

pub(super) const TEXT: Parameter = Text.named("text");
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
    scalar("character_length char_length length", &[TEXT], "Its characters.", |cx, args| {
        Ok(measure(cx, Function::CharLength, &args[0]))
    }),
    scalar("octet_length", &[Any.named("string")], "Its bytes.", |cx, args| {
        let string = if args[0].ty() == Type::Binary { args[0].clone() } else { as_text(cx, args[0].clone())? };
        Ok(measure(cx, Function::OctetLength, &string))
    }),
    scalar("concat", &[Any.repeated("x")], "Casts each to text, and skips NULLs.", |cx, args| {
        concat(cx, args.to_vec(), true)
    }),
    scalar(
        "substr substring",
        &[TEXT, Whole.named("start"), Whole.optional("count")],
        "Characters count from 1.",
        |cx, args| edit(cx, Function::Substring, args),
    ),
    scalar("left", WITH_COUNT, AT_END, |cx, args| Ok(take_from(cx, End::Left, args[0].node, args[1].node))),
    scalar("right", WITH_COUNT, AT_END, |cx, args| Ok(take_from(cx, End::Right, args[0].node, args[1].node))),
    scalar("upper ucase", &[TEXT], IN_CASE, |cx, args| edit(cx, Function::Upper, args)),
    scalar("lower lcase", &[TEXT], IN_CASE, |cx, args| edit(cx, Function::Lower, args)),
    scalar("btrim trim", WITH_CHARACTERS, TRIMMED, |cx, args| Ok(trim(cx, true, true, args))),
    scalar("ltrim", WITH_CHARACTERS, TRIMMED, |cx, args| Ok(trim(cx, true, false, args))),
    scalar("rtrim", WITH_CHARACTERS, TRIMMED, |cx, args| Ok(trim(cx, false, true, args))),
    scalar("lpad", WITH_FILLING, PADDED, |cx, args| Ok(pad(cx, End::Left, args))),
    scalar("rpad", WITH_FILLING, PADDED, |cx, args| Ok(pad(cx, End::Right, args))),
    scalar(
        "strpos instr position",
        WITH_PART,
        "Where it first occurs, from 1, or else 0. Also `position(part IN text)`.",
        |cx, args| Ok(position(cx, args)),
    ),
    scalar("contains", WITH_PART, "Whether it occurs.", |cx, args| {
        let (found, zero) = (position(cx, args), cx.dag.literal(0));
        let node = cx.dag.compare(Comparison::Greater, found.node, zero);
        Ok(cx.typed(node))
    }),
    scalar("starts_with", WITH_PART, AFFIX, |cx, args| Ok(has_affix(cx, End::Left, args[0].node, args[1].node))),
    scalar("ends_with", WITH_PART, AFFIX, |cx, args| Ok(has_affix(cx, End::Right, args[0].node, args[1].node))),
];

#[derive(Clone, Copy, PartialEq)]
enum End {
    Left,
    Right,
}

pub(super) fn edit(cx: &mut Builder, function: Function, args: &[Typed]) -> Result<Typed> {
    Ok(cx.apply(function, Type::Text, &nodes(args)))
}

/// A length, in a type that suits the form of the string.
fn measure(cx: &mut Builder, function: Function, string: &Typed) -> Typed {
    let is_large = matches!(string.arrow, DataType::LargeUtf8 | DataType::LargeBinary);
    let node = cx.dag.add(Op::Call(function, if is_large { Type::Int64 } else { Type::Int32 }), [string.node]);
    cx.typed(node)
}

fn position(cx: &mut Builder, args: &[Typed]) -> Typed {
    let node = cx.dag.add(Op::Call(Function::Position, Type::Int32), nodes(args));
    cx.typed(node)
}

fn or_space(cx: &mut Builder, given: Option<&Typed>) -> NodeId {
    given.map_or_else(|| cx.dag.literal(" "), |text| text.node)
}

fn trim(cx: &mut Builder, start: bool, end: bool, args: &[Typed]) -> Typed {
    let characters = or_space(cx, args.get(1));
    cx.apply(Function::Trim { start, end }, Type::Text, &[args[0].node, characters])
}

/// A count of characters, cut to just over the length of any text, so that sums with it cannot overflow.
fn bounded_count(cx: &mut Builder, count: NodeId) -> NodeId {
    let longest = i64::from(LONGEST_STRING) + 1;
    let (least, most) = (cx.dag.literal(-longest), cx.dag.literal(longest));
    let count = cx.at_least(count, least);
    let is_huge = cx.dag.compare(Comparison::Greater, count, most);
    cx.choose(is_huge, most, count)
}

fn count_characters(cx: &mut Builder, text: NodeId) -> NodeId {
    cx.dag.add(Op::Call(Function::CharLength, Type::Int64), [text])
}

fn first_characters(cx: &mut Builder, text: NodeId, count: NodeId) -> Typed {
    let (zero, one) = (cx.dag.literal(0), cx.dag.literal(1));
    let count = cx.at_least(count, zero);
    cx.apply(Function::Substring, Type::Text, &[text, one, count])
}

fn take_from(cx: &mut Builder, end: End, text: NodeId, count: NodeId) -> Typed {
    let (count, length, zero) = (bounded_count(cx, count), count_characters(cx, text), cx.dag.literal(0));
    let is_negative = cx.dag.compare(Comparison::Less, count, zero);
    if end == End::Left {
        let all_but = operate(cx, Arithmetic::Add, Type::Int64, length, count);
        let kept = cx.choose(is_negative, all_but, count);
        return first_characters(cx, text, kept);
    }
    let [skipped, all_but] = [zero, length].map(|from| operate(cx, Arithmetic::Subtract, Type::Int64, from, count));
    let skipped = cx.choose(is_negative, skipped, all_but);
    let start = with_constant(cx, Type::Int64, skipped, Arithmetic::Add, 1);
    cx.apply(Function::Substring, Type::Text, &[text, start])
}

fn pad(cx: &mut Builder, end: End, args: &[Typed]) -> Typed {
    let (text, filling) = (args[0].node, or_space(cx, args.get(2)));
    let (count, length) = (bounded_count(cx, args[1].node), count_characters(cx, text));
    let missing = operate(cx, Arithmetic::Subtract, Type::Int64, count, length);
    let filling = cx.apply(Function::Repeat, Type::Text, &[filling, missing]).node;
    let (filling, text) = (first_characters(cx, filling, missing).node, first_characters(cx, text, count).node);
    cx.apply(Function::Concat, Type::Text, &if end == End::Left { [filling, text] } else { [text, filling] })
}

fn has_affix(cx: &mut Builder, end: End, text: NodeId, affix: NodeId) -> Typed {
    let node = if let Some(affix) = cx.text_of(affix) {
        let plain = affix.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
        let pattern = if end == End::Left { format!("{plain}%") } else { format!("%{plain}") };
        let pattern = cx.dag.literal(pattern.as_str());
        cx.dag.add(Op::Call(Function::Like, Type::Bool), [text, pattern])
    } else {
        let length = count_characters(cx, affix);
        let own = take_from(cx, end, text, length);
        cx.dag.compare(Comparison::Equal, own.node, affix)
    };
    cx.typed(node)
}

/// The function `concat`, which `skips_nulls`, or the operator `||`.
pub fn concat(cx: &mut Builder, parts: Vec<Typed>, skips_nulls: bool) -> Result<Typed> {
    let mut strings = vec![];
    for part in parts {
        strings.push(if part.ty().is_string() { part } else { coerce(cx, part, &DataType::Utf8)? });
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
