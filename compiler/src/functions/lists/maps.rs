//! Functions of maps and structs.

use super::{distinct, unless_null};
use crate::Result;
use crate::build::nested::loops::{tabulate, transform};
use crate::build::nested::{
    as_list, field_at, is_map, item, item_type, key_position, length, look_up, make, make_struct, retype, subscript,
};
use crate::build::{Builder, Typed};
use crate::functions::signature::Parameter;
use crate::functions::signature::Takes::{Any, Text};
use crate::functions::{Entry, scalar};
use crate::node::nested::{arrow_list, arrow_map, arrow_parts};

const MAP: &[Parameter] = &[Any.named("map")];
const WITH_KEY: &[Parameter] = &[Any.named("map"), Any.named("key")];
const AS_LIST: &str = "As a list. An entry is a struct of a `key` and a `value`.";

pub const ENTRIES: &[Entry] = &[
    scalar("struct_pack", &[Any.repeated("name := x")], "The same as `{'name': x, ...}`.", |cx, _| {
        cx.invalid("each field of struct_pack needs a name, as in struct_pack(total := a + b)")
    }),
    scalar("struct_extract", &[Any.named("struct"), Text.named("name")], "The same as `struct.name`.", |cx, args| {
        subscript(cx, &args[0], &args[1])
    }),
    scalar(
        "map",
        &[Any.named("keys"), Any.named("values")],
        "Of two lists. It fails if a key is NULL or occurs twice.",
        |cx, args| make_map(cx, &args[0], &args[1]),
    ),
    scalar("map_from_entries", &[Any.named("entries")], "Of a list of structs that have two fields.", |cx, args| {
        let entries = as_list(cx, &args[0], "map_from_entries")?;
        if entries.ty().item().is_none_or(|entry| entry.fields().len() != 2) {
            return cx.invalid(format!("the entries of a map are structs of two fields, not {}", entries.ty()));
        }
        let (keys, values) = (column(cx, &entries, 0)?, column(cx, &entries, 1)?);
        make_map(cx, &keys, &values)
    }),
    scalar("map_keys", MAP, AS_LIST, |cx, args| as_map(cx, &args[0]).and_then(|map| column(cx, map, 0))),
    scalar("map_values", MAP, AS_LIST, |cx, args| as_map(cx, &args[0]).and_then(|map| column(cx, map, 1))),
    scalar("map_entries", MAP, AS_LIST, |cx, args| {
        as_map(cx, &args[0]).map(|map| retype(cx, map, arrow_list(&item_type(&map.arrow))))
    }),
    scalar("cardinality", MAP, "The number of its entries, or of a list's items.", |cx, args| {
        let whole = if is_map(&args[0].arrow) { args[0].clone() } else { as_list(cx, &args[0], "cardinality")? };
        let count = length(cx, &whole);
        Ok(cx.typed(count))
    }),
    scalar("map_contains", WITH_KEY, "Whether it has the key.", |cx, args| {
        let position = as_map(cx, &args[0]).and_then(|map| key_position(cx, map, &args[1]))?;
        let found = cx.formula([position], |[position]| position.is_valid());
        let found = unless_null(cx, found, &args[0]);
        Ok(unless_null(cx, found, &args[1]))
    }),
    scalar("map_extract_value", WITH_KEY, "The same as `map[key]`: the key's value, or NULL.", |cx, args| {
        as_map(cx, &args[0]).and_then(|map| look_up(cx, map, &args[1]))
    }),
    scalar("map_extract element_at", WITH_KEY, "A list of that value, which is empty without the key.", |cx, args| {
        let position = as_map(cx, &args[0]).and_then(|map| key_position(cx, map, &args[1]))?;
        let count = cx.formula([position, args[0].node], |[at, map]| at.is_valid().indicator().only_if(map.is_valid()));
        tabulate(cx, count.node, |cx, _| look_up(cx, &args[0], &args[1]))
    }),
];

fn as_map<'v>(cx: &Builder, value: &'v Typed) -> Result<&'v Typed> {
    if is_map(&value.arrow) { Ok(value) } else { cx.invalid(format!("expected a map, found {}", value.ty())) }
}

/// One field of each entry.
fn column(cx: &mut Builder, entries: &Typed, position: usize) -> Result<Typed> {
    transform(cx, entries, |cx, entry| Ok(field_at(cx, &entry, position)))
}

pub fn make_map(cx: &mut Builder, keys: &Typed, values: &Typed) -> Result<Typed> {
    let (keys, values) = (as_list(cx, keys, "map")?, as_list(cx, values, "map")?);
    let arrow = arrow_map(&item_type(&keys.arrow), &item_type(&values.arrow));
    if keys.ty().item().is_some() && arrow_parts(&keys.arrow)[0].data_type().is_null() {
        if cx.constant_value(keys.node).is_some_and(|keys| keys == crate::node::Value::bytes("")) {
            return Ok(make(cx, arrow_map(&arrow::datatypes::DataType::Utf8, &item_type(&values.arrow)), &[]));
        }
        return cx.invalid("the keys of a map must not be NULL");
    }
    let unique = distinct(cx, &keys, false)?;
    let counts = [&keys, &values, &unique].map(|list| length(cx, list));
    let count = cx.formula(counts, |[keys, values, unique]| {
        let count =
            keys.only_if(values.is_valid()).provided(keys.eq(values), "a map of more keys than values, or fewer");
        count.provided(keys.eq(unique), "a key of a map that is NULL or occurs twice")
    });
    let entries = tabulate(cx, count.node, |cx, position| {
        let fields = vec![("key".into(), item(cx, &keys, position)), ("value".into(), item(cx, &values, position))];
        make_struct(cx, fields)
    })?;
    Ok(retype(cx, &entries, arrow))
}
