//! Functions of JSON, which is held as text. A document is checked once, and each step of a path then narrows a view of it.

mod grammar;
mod values;

use super::signature::Parameter;
use super::signature::Takes::{Any, Text};
use super::{Entry, formula, named, scalar};
use crate::Result;
use crate::build::fluent::{Expr, case};
use crate::build::operand::{as_whole, constant_text};
use crate::build::{Builder, Typed};
use crate::node::{Function, NodeId, Op, Type, Value};

const JSON: Parameter = Text.named("json");
const AT_PATH: &[Parameter] = &[JSON, Any.named("path")];
const MAYBE_AT_PATH: &[Parameter] = &[JSON, Any.optional("path")];
const AT_KEYS: &[Parameter] = &[JSON, Any.repeated("key")];

pub const ENTRIES: &[Entry] = &[
    formula("json_valid", &[JSON], "Whether the text is JSON. The other functions fail unless it is.", |args| {
        is_json(args[0])
    })
    .around(&grammar::CHECK),
    formula("json", &[JSON], "Without white space between its tokens.", |args| compact(checked(args[0])))
        .around(&values::COMPACT),
    scalar("json_extract", AT_PATH, "The JSON at a [path](#json-paths), likewise, or else NULL.", |cx, args| {
        found(cx, args, Repeated::First, compact)
    })
    .around(&values::CHILD),
    scalar("json_extract_string", AT_PATH, "The same, but a string is its text, and `null` is NULL.", |cx, args| {
        found(cx, args, Repeated::First, |json| as_text(compact(json)))
    })
    .around(&values::AS_TEXT),
    scalar(
        "json_extract_path",
        AT_KEYS,
        "The JSON under those keys, as it is written. Also `json -> path`.",
        |cx, args| under_keys(cx, args, |json| json),
    ),
    scalar("json_extract_path_text", AT_KEYS, "The same, as text. Also `json ->> path`.", |cx, args| {
        under_keys(cx, args, as_text)
    }),
    scalar("json_exists", AT_PATH, "Whether there is a value, which may be `null`.", |cx, args| {
        let value = found(cx, args, Repeated::First, |json| json)?;
        Ok(cx.formula([value.node, args[0].node, args[1].node], |[value, json, path]| {
            value.is_valid().only_if(json.is_valid() & path.is_valid())
        }))
    }),
    scalar("json_array_length", MAYBE_AT_PATH, "The elements of an array, and 0 for any other value.", |cx, args| {
        found(cx, args, Repeated::First, length)
    })
    .around(&values::LENGTH),
    scalar(
        "json_type",
        MAYBE_AT_PATH,
        "`OBJECT`, `ARRAY`, `VARCHAR`, `UBIGINT`, `BIGINT` if negative, `DOUBLE`, `BOOLEAN` or `NULL`, as in DuckDB.",
        |cx, args| found(cx, args, Repeated::First, duckdb_type),
    ),
    scalar(
        "json_keys",
        MAYBE_AT_PATH,
        "The list of an object's keys, which is empty for any other value.",
        |cx, args| {
            found(cx, args, Repeated::First, |json| json.call(named("json_keys"), Type::list_of(Type::Text), []))
        },
    )
    .around(&values::KEYS),
    formula("json_typeof", &[JSON], "`object`, `array`, `string`, `number`, `boolean` or `null`.", |args| {
        let json = trimmed(checked(args[0]));
        by_first_sign(json, ["object", "array", "string", "boolean", "null"], json.cx.literal("number"))
    }),
];

/// One step of a path.
#[derive(Clone)]
pub enum Step {
    Key(String),
    /// From 0, or back from -1.
    Index(i64),
    /// A key of an object, which may also be the index of an array.
    Either(String),
    /// A key or an index that is not a constant.
    Computed(NodeId),
}

/// Which value counts if an object has a key twice.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeated {
    First,
    Last,
}

pub fn is_json(text: Expr) -> Expr {
    let (verdict, most) = (text.call(named("json_valid"), Type::Int32, []), grammar::MOST_DEPTH);
    let is_shallow = verdict.ne(i128::from(grammar::TOO_DEEP));
    verdict.eq(1).provided(is_shallow, &format!("JSON may nest at most {most} levels deep"))
}

/// The same text. The query fails unless it is JSON.
pub fn checked(text: Expr) -> Expr {
    let is_part = |op: &Op| ["json_extract", "json"].iter().any(|name| *op == Op::Call(named(name), Type::Text));
    if text.cx.with(|cx| is_part(&cx.dag[text.node].op)) {
        return text;
    }
    text.provided(is_json(text), "the text is not valid JSON")
}

/// A cast of text to `JSON`, which stays text.
pub fn cast(cx: &mut Builder, text: Typed, lenient: bool) -> Result<Typed> {
    let text = crate::build::operand::as_text(cx, text)?.node;
    Ok(cx.formula([text], |[text]| if lenient { text.only_if(is_json(text)) } else { checked(text) }))
}

fn trimmed(json: Expr) -> Expr {
    json.call(Function::Trim { start: true, end: true }, Type::Text, [json.cx.literal(" \t\r\n")])
}

fn compact(json: Expr) -> Expr {
    json.call(named("json"), Type::Text, [])
}

/// The text of a string, NULL for `null`, and any other value as it is written.
pub fn as_text(json: Expr) -> Expr {
    json.call(named("json_extract_string"), Type::Text, [])
}

fn length(json: Expr) -> Expr {
    json.call(named("json_array_length"), Type::Int32, [])
}

/// The name for an object, an array, a string, a boolean or `null`.
fn by_first_sign<'a>(json: Expr<'a>, [object, array, string, boolean, null]: [&str; 5], number: Expr<'a>) -> Expr<'a> {
    let names = [("{", object), ("[", array), ("\"", string), ("t", boolean), ("f", boolean), ("n", null)];
    let arms = names.map(|(sign, name)| (json.like(&[sign, ""]), json.cx.literal(name)));
    case(arms, number).only_if(json.is_valid())
}

fn duckdb_type(json: Expr) -> Expr {
    let fits = |ty| json.try_cast(ty).is_valid();
    let whole = json
        .like(&["-", ""])
        .choose(fits(Type::Int64).choose("BIGINT", "DOUBLE"), fits(Type::UInt64).choose("UBIGINT", "DOUBLE"));
    by_first_sign(json, ["OBJECT", "ARRAY", "VARCHAR", "BOOLEAN", "NULL"], whole)
}

/// The value at the end of a path, without white space around it, or else NULL.
pub fn follow<'a>(json: Expr<'a>, path: &[Step], repeated: Repeated) -> Expr<'a> {
    let cx = json.cx;
    let child =
        |json: Expr<'a>, step, is_first| json.call(named("json_extract"), Type::Text, [step, cx.literal(is_first)]);
    let member = |json, key| child(json, key, repeated == Repeated::First);
    let from_end = |json, index| (length(json) + index).int64();
    let element =
        |json, at: i64| child(json, if at < 0 { from_end(json, cx.literal(at)) } else { cx.literal(at) }, true);
    let step = |json, step: &Step| match step {
        Step::Either(key) if let Ok(at) = key.parse() => {
            member(json, cx.literal(key.as_str())).or_else(element(json, at))
        }
        Step::Key(key) | Step::Either(key) => member(json, cx.literal(key.as_str())),
        &Step::Index(at) => element(json, at),
        &Step::Computed(node) => match cx.expr(node) {
            key if key.ty() == Type::Text => member(json, key),
            index => child(json, index.lt(0).choose(from_end(json, index), index), true),
        },
    };
    if path.is_empty() { trimmed(json) } else { path.iter().fold(json, step) }
}

/// The steps of a path such as `$.a."b.c"[0][#-1]`. There are none if it has anything else, such as a wildcard.
pub fn steps_of(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, vec![]);
    while !rest.is_empty() {
        let (step, after) = if let Some(quoted) = rest.strip_prefix(".\"") {
            quoted
                .split_once('"')
                .filter(|it| !it.0.contains('\\'))
                .map(|(key, after)| (Step::Key(key.into()), after))?
        } else if let Some(plain) = rest.strip_prefix('.') {
            let (key, after) = plain.split_at(plain.find(['.', '[']).unwrap_or(plain.len()));
            (!key.is_empty() && !key.starts_with('*')).then(|| (Step::Key(key.into()), after))?
        } else {
            let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
            let back = index.strip_prefix('#').filter(|it| it.starts_with('-'));
            (Step::Index(back.unwrap_or(index).parse().ok().filter(|&at| at != 0 || index == "0")?), after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// A key, an index, a path that starts with `$`, or with `takes_pointer` one of RFC 6901.
fn path_of(cx: &mut Builder, path: &Typed, takes_pointer: bool) -> Result<Vec<Step>> {
    let node = if path.ty() == Type::Text { path.node } else { as_whole(cx, path.clone(), "a path that is not text")? };
    let written = match cx.constant_value(node) {
        Some(Value::Exact(index)) => return Ok(vec![Step::Index(index as i64)]),
        Some(Value::Bytes(written)) => String::from_utf8_lossy(&written).into_owned(),
        _ if path.ty() != Type::Text => return Ok(vec![Step::Computed(node)]),
        _ => {
            let key = cx.formula([node], |[key]| {
                let is_path = key.like(&["$", ""]) | (key.like(&["/", ""]) & key.cx.literal(takes_pointer));
                key.provided(!is_path, "a path into JSON must be a constant, unless it is one key")
            });
            return Ok(vec![Step::Computed(key.node)]);
        }
    };
    Ok(match written.as_bytes() {
        [b'$'] | [b'$', b'.' | b'[', ..] => steps_of(&written).unwrap_or_else(|| {
            cx.lacking(format!("the path {written}, which has more than keys and indexes"));
            vec![]
        }),
        [] | [b'/', ..] if takes_pointer => {
            written.split('/').skip(1).map(|key| Step::Either(key.replace("~1", "/").replace("~0", "~"))).collect()
        }
        _ => vec![Step::Key(written)],
    })
}

type Finish = for<'a> fn(Expr<'a>) -> Expr<'a>;

fn at_path(cx: &mut Builder, json: &Typed, path: &[Step], repeated: Repeated, finish: Finish) -> Typed {
    cx.formula([json.node], |[json]| finish(follow(checked(json), path, repeated)))
}

/// Of one of DuckDB's functions, which take the first of repeated keys, or of an operator.
fn found(cx: &mut Builder, args: &[Typed], repeated: Repeated, finish: Finish) -> Result<Typed> {
    let path = args.get(1).map_or(Ok(vec![]), |path| path_of(cx, path, repeated == Repeated::First))?;
    Ok(at_path(cx, &args[0], &path, repeated, finish))
}

fn under_keys(cx: &mut Builder, args: &[Typed], finish: Finish) -> Result<Typed> {
    let mut path = vec![];
    for key in &args[1..] {
        let steps = path_of(cx, key, false)?;
        path.extend(if let [Step::Key(key)] = &steps[..] { vec![Step::Either(key.clone())] } else { steps });
    }
    Ok(at_path(cx, &args[0], &path, Repeated::Last, finish))
}

/// `->` and `->>`, and `#>` and `#>>`, whose keys are listed as in `{a,0}`.
pub fn operator(cx: &mut Builder, symbol: &str, json: Typed, path: Typed) -> Result<Typed> {
    let json = crate::build::operand::as_text(cx, json)?;
    let finish: Finish = if symbol.ends_with(">>") { as_text } else { |json| json };
    if symbol.starts_with('-') {
        return found(cx, &[json, path], Repeated::Last, finish);
    }
    let Some(listed) = constant_text(cx, &path, "a list of keys")? else { return Ok(cx.null()) };
    let keys = listed.strip_prefix('{').and_then(|it| it.strip_suffix('}')).filter(|it| !it.contains(['"', '\\', '{']));
    let Some(keys) = keys else { return Ok(cx.lacking(format!("the list of keys {listed}"))) };
    let path: Vec<_> = keys.split_terminator(',').map(|key| Step::Either(key.trim().into())).collect();
    Ok(at_path(cx, &json, &path, Repeated::Last, finish))
}
