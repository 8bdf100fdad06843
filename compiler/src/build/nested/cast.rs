//! Casts to and from nested types, and the type that holds the values of two.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::loops::transform;
use super::{apply, field_at, field_position, fields, is_list, is_map, item_type, length, make, retype, written_parts};
use crate::Result;
use crate::build::cast::cast_to;
use crate::build::coerce::common_type;
use crate::build::zone::wall_clock;
use crate::build::{Builder, Typed};
use crate::node::nested::{arrow_list, arrow_map, arrow_parts, part_field};
use crate::node::{Function, NestedFunction, NodeId, Type};

/// As [`common_type`], for two that differ and of which the first is nested.
pub fn common_nested(left: &DataType, right: &DataType) -> Option<DataType> {
    let common_item = || common_type(&item_type(left), &item_type(right));
    match (left, right) {
        (DataType::FixedSizeList(_, size), DataType::FixedSizeList(_, other)) if size == other => {
            Some(DataType::FixedSizeList(part_field("item", &common_item()?), *size))
        }
        _ if is_list(left) && is_list(right) => Some(arrow_list(&common_item()?)),
        (DataType::Map(..), DataType::Map(..)) => match arrow_parts(&common_item()?) {
            [key, value] => Some(arrow_map(key.data_type(), value.data_type())),
            _ => None,
        },
        (DataType::Struct(ours), DataType::Struct(theirs)) if ours.len() == theirs.len() => {
            let other = Type::from_arrow(right)?;
            let fields = ours.iter().map(|field| {
                let twin = &theirs[field_position(other, field.name())?];
                Some(part_field(field.name(), &common_type(field.data_type(), twin.data_type())?))
            });
            Some(DataType::Struct(fields.collect::<Option<_>>()?))
        }
        _ => None,
    }
}

/// As [`cast_to`], where either type is nested and the value has a type.
pub fn cast_nested(cx: &mut Builder, value: Typed, arrow: &DataType, lenient: bool) -> Result<Typed> {
    let (from, to) = (value.ty(), Type::from_arrow_zoned(arrow).unwrap_or(Type::Bool));
    match (&value.arrow, arrow) {
        _ if from == to => Ok(Typed { node: value.node, arrow: arrow.clone() }),
        _ if to == Type::Text => Ok(Typed { node: print(cx, &value)?, arrow: arrow.clone() }),
        (own, _) if is_list(own) && is_list(arrow) || is_map(own) && is_map(arrow) => {
            cast_list(cx, &value, arrow, lenient)
        }
        (DataType::Struct(own), DataType::Struct(wanted)) => {
            let by_name: Option<Vec<_>> = wanted.iter().map(|field| field_position(from, field.name())).collect();
            let has_shared_name = wanted.iter().any(|field| field_position(from, field.name()).is_some());
            let in_order = (own.len() == wanted.len() && !has_shared_name).then(|| (0..own.len()).collect());
            let Some(positions) = by_name.or(in_order) else {
                return cx.invalid(format!("there is no cast from {from} to {to}"));
            };
            let mut parts = vec![];
            for (position, field) in positions.into_iter().zip(wanted) {
                let part = field_at(cx, &value, position);
                parts.push(cast_part(cx, part, field.data_type(), lenient)?.node);
            }
            let made = make(cx, arrow.clone(), &parts);
            if written_parts(cx, &value).is_some() {
                return Ok(made);
            }
            Ok(Typed {
                node: cx.formula([made.node, value.node], |[made, own]| made.only_if(own.is_valid())).node,
                ..made
            })
        }
        _ if let Some(text) = cx.text_of(value.node).filter(|_| is_list(arrow)) => match spelled_items(&text) {
            Some(items) => {
                let mut cast = |item: Option<String>| {
                    let item = if let Some(text) = item { cx.literal(text.as_str()) } else { cx.null() };
                    cast_to(cx, item, &item_type(arrow), lenient).map(|item| item.node)
                };
                let items: Vec<_> = items.into_iter().map(&mut cast).try_collect()?;
                let list = make(cx, arrow_list(&item_type(arrow)), &items);
                cast_list(cx, &list, arrow, lenient)
            }
            None if lenient => Ok(cx.literal_as(crate::node::Value::Null, arrow.clone())),
            None => cx.invalid(format!("'{text}' is not a valid {to}")),
        },
        _ if from == Type::Text => Ok(cx.lacking(format!("a cast to {to} from text that is not a literal list"))),
        _ => cx.invalid(format!("there is no cast from {from} to {to}")),
    }
}

/// As a cast of the part by itself would be: a timestamp that loses its zone keeps that zone's clock.
fn cast_part(cx: &mut Builder, part: Typed, arrow: &DataType, lenient: bool) -> Result<Typed> {
    let loses_zone = matches!((&part.arrow, arrow), (DataType::Timestamp(_, Some(_)), DataType::Timestamp(_, None)));
    let part = if loses_zone { wall_clock(cx, &part)? } else { part };
    cast_to(cx, part, arrow, lenient)
}

fn cast_list(cx: &mut Builder, list: &Typed, arrow: &DataType, lenient: bool) -> Result<Typed> {
    let (item, written) = (item_type(arrow), written_parts(cx, list));
    let size = if let DataType::FixedSizeList(_, size) = *arrow { Some(i128::from(size)) } else { None };
    let is_sized = size.is_none_or(|size| written.as_ref().is_some_and(|items| items.len() as i128 == size));
    let converted = match written {
        _ if list.ty().item() == Type::from_arrow_zoned(&item) => list.clone(),
        Some(items) => {
            let items: Vec<_> =
                items.into_iter().map(|it| cast_part(cx, it, &item, lenient).map(|it| it.node)).try_collect()?;
            make(cx, arrow_list(&item), &items)
        }
        None => transform(cx, list, |cx, own| cast_part(cx, own, &item, lenient))?,
    };
    let converted = retype(cx, &converted, arrow.clone());
    let Some(size) = size.filter(|_| !is_sized) else { return Ok(converted) };
    let count = length(cx, list);
    let sized = cx.formula([converted.node, count], |[list, count]| match lenient {
        true => list.only_if(count.eq(size)),
        false => list.provided(count.eq(size), &format!("a list that does not have {size} items")),
    });
    Ok(Typed { node: sized.node, ..converted })
}

/// The text of each item of `[a, b]` or `{a, b}`, without its quotes, or `None` for a NULL.
fn spelled_items(text: &str) -> Option<Vec<Option<String>>> {
    let inside = |open, close| text.trim().strip_prefix(open)?.strip_suffix(close);
    let inside = inside('[', ']').or_else(|| inside('{', '}'))?;
    let (mut items, mut item, mut depth, mut quote, mut was_quoted) = (vec![], String::new(), 0_u32, None, false);
    let mut characters = inside.chars().chain((!inside.trim().is_empty()).then_some(','));
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('\\', Some(_)) => item.extend((depth > 0).then_some('\\').into_iter().chain(characters.next())),
            (_, Some(open)) if character == open => {
                quote = None;
                item.extend((depth > 0).then_some(character));
            }
            (_, Some(_)) => item.push(character),
            ('"' | '\'', None) if depth > 0 || item.is_empty() => {
                (quote, was_quoted) = (Some(character), depth == 0);
                item.extend((depth > 0).then_some(character));
            }
            (',', None) if depth == 0 => {
                let text = if was_quoted { &item[..] } else { item.trim_end() };
                items.push((was_quoted || !text.eq_ignore_ascii_case("null")).then(|| text.to_string()));
                (item, was_quoted) = (String::new(), false);
            }
            _ if character.is_whitespace() && (item.is_empty() || was_quoted) => {}
            _ => {
                depth = (depth + u32::from("[{".contains(character))).checked_sub("]}".contains(character).into())?;
                item.push(character);
            }
        }
    }
    (depth == 0 && quote.is_none()).then_some(items)
}

fn concatenated(cx: &mut Builder, parts: &[NodeId]) -> NodeId {
    cx.apply(Function::Concat, Type::Text, parts).node
}

/// A nested value as DuckDB spells it: `[1, NULL]`, `{'a': 1}` or `{key=value}`.
fn print(cx: &mut Builder, value: &Typed) -> Result<NodeId> {
    let [comma, open, close] = [", ", "{", "}"].map(|text| cx.dag.literal(text));
    if let DataType::Struct(_) = value.arrow {
        let mut parts = vec![];
        for (name, field) in fields(cx, value) {
            let label = format!("'{}': ", name.replace('\\', "\\\\").replace('\'', "\\'"));
            parts.extend([if parts.is_empty() { open } else { comma }, cx.dag.literal(label.as_str())]);
            parts.push(print_part(cx, field)?);
        }
        let text = concatenated(cx, &[parts, vec![close]].concat());
        return Ok(cx.formula([text, value.node], |[text, own]| text.only_if(own.is_valid())).node);
    }
    let items = transform(cx, value, |cx, item| {
        if !is_map(&value.arrow) {
            return print_part(cx, item).map(|text| cx.typed(text));
        }
        let [key, value] = [0, 1].map(|at| field_at(cx, &item, at));
        let parts = [print_part(cx, key)?, cx.dag.literal("="), print_part(cx, value)?];
        let text = concatenated(cx, &parts);
        Ok(cx.typed(text))
    })?;
    let joined = apply(cx, NestedFunction::Join, DataType::Utf8View, &[items.node, comma]).node;
    let [open, close] = if is_map(&value.arrow) { [open, close] } else { ["[", "]"].map(|text| cx.dag.literal(text)) };
    Ok(concatenated(cx, &[open, joined, close]))
}

/// It is in quotes if it could be mistaken for NULL, or for several parts.
fn print_part(cx: &mut Builder, part: Typed) -> Result<NodeId> {
    let is_plain = part.ty().is_nested() || part.arrow.is_numeric() || part.ty() == Type::Bool;
    let text = cast_to(cx, part, &DataType::Utf8View, false)?.node;
    let printed = cx.formula([text], |[text]| {
        let (literal, empty) = (|it: &str| text.cx.literal(it), text.eq(""));
        let trimmed = |set| text.call(Function::Trim { start: true, end: true }, Type::Text, [literal(set)]);
        let signs = ["[", "]", "{", "}", "(", ")", ",", ":", "=", "'", "\""];
        let signs = signs.map(|sign| text.call(Function::Position, Type::Int32, [literal(sign)]).gt(0));
        let is_null_word = text.call(Function::Lower, Type::Text, []).eq("null");
        let needs_quotes = text.cx.any([empty, is_null_word, trimmed(" \t\n\r").ne(text)].into_iter().chain(signs));
        let escaped = [("\\", "\\\\"), ("'", "\\'")]
            .into_iter()
            .fold(text, |text, (old, new)| text.call(Function::Replace, Type::Text, [literal(old), literal(new)]));
        let quoted = literal("'").call(Function::Concat, Type::Text, [escaped, literal("'")]);
        if is_plain { text } else { needs_quotes.choose(quoted, text) }.or_else("NULL")
    });
    Ok(printed.node)
}
