//! Writes Substrait plans.

use itertools::Itertools;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use serde_json::{Value, json};

/// A function's anchor is its position here.
const FUNCTIONS: &str = "and:bool or:bool not:bool equal:any_any lt:any_any gt:any_any is_null:any add:i64_i64 \
                         multiply:i64_i64 divide:i64_i64 like:str_str concat:str extract:req_date round:fp64_i32 \
                         substring:str_i32_i32 sum:i64 sum0:i64 avg:i64 count: max:i64 variance:fp64 greatest:any \
                         median:req_i64 frobnicate:i64 rank: lag:any power:i64_i64 sign:fp64 \
                         between:any_any_any";

pub fn ty(name: &str) -> Value {
    json!({name: {"nullability": "NULLABILITY_NULLABLE"}})
}

pub fn table(name: &str, columns: &[(&str, &str)]) -> Value {
    let (names, types): (Vec<&str>, Vec<Value>) = columns.iter().map(|&(name, of)| (name, ty(of))).unzip();
    json!({"read": {"baseSchema": {"names": names, "struct": {"types": types}}, "namedTable": {"names": [name]}}})
}

/// Its first column is narrower in the session.
pub fn t() -> Value {
    table("T", &[("A", "i64"), ("B", "i64"), ("S", "string")])
}

/// Its first column is wider in the session.
pub fn u() -> Value {
    table("U", &[("A", "i32"), ("X", "fp64")])
}

pub fn field(at: i32) -> Value {
    json!({"selection": {"directReference": {"structField": {"field": at}}, "rootReference": {}}})
}

pub fn outer(steps: u32, at: i32) -> Value {
    json!({"selection": {"directReference": {"structField": {"field": at}}, "outerReference": {"stepsOut": steps}}})
}

pub fn literal(kind: &str, value: impl Into<Value>) -> Value {
    json!({"literal": {kind: value.into()}})
}

pub fn int(value: i64) -> Value {
    literal("i64", value)
}

/// A string among the arguments is an enumeration.
pub fn function(name: &str, arguments: &[Value]) -> Value {
    let anchor = FUNCTIONS.split_whitespace().position(|it| it.split(':').next() == Some(name)).unwrap();
    let argument = |it: &Value| if it.is_string() { json!({"enum": it}) } else { json!({"value": it}) };
    json!({"functionReference": anchor, "arguments": arguments.iter().map(argument).collect_vec()})
}

pub fn call(name: &str, arguments: &[Value]) -> Value {
    json!({"scalarFunction": function(name, arguments)})
}

pub fn measure(name: &str, arguments: &[Value]) -> Value {
    json!({"measure": function(name, arguments)})
}

/// Sets a field of the one message in a wrapper, such as a relation.
pub fn with(mut wrapper: Value, name: &str, value: Value) -> Value {
    wrapper.as_object_mut().unwrap().values_mut().next().unwrap()[name] = value;
    wrapper
}

pub fn option(call: Value, name: &str, preference: &[&str]) -> Value {
    with(call, "options", json!([{"name": name, "preference": preference}]))
}

pub fn emit(relation: Value, fields: &[usize]) -> Value {
    with(relation, "common", json!({"emit": {"outputMapping": fields}}))
}

/// The values, without the input's `width` columns.
pub fn select(input: Value, width: usize, values: &[Value]) -> Value {
    emit(json!({"project": {"input": input, "expressions": values}}), &(width..width + values.len()).collect_vec())
}

pub fn filter(input: Value, condition: Value) -> Value {
    json!({"filter": {"input": input, "condition": condition}})
}

pub fn join(kind: &str) -> Value {
    let (kind, on) = (format!("JOIN_TYPE_{kind}"), call("equal", &[field(0), field(3)]));
    json!({"join": {"left": t(), "right": u(), "type": kind, "expression": on}})
}

pub fn set(op: &str, inputs: &[Value]) -> Value {
    json!({"set": {"op": format!("SET_OP_{op}"), "inputs": inputs}})
}

pub fn aggregate(input: Value, keys: &[Value], sets: &[&[usize]], measures: &[Value]) -> Value {
    let groupings = sets.iter().map(|set| json!({"expressionReferences": set})).collect_vec();
    json!({"aggregate": {"input": input, "groupingExpressions": keys, "groupings": groupings, "measures": measures}})
}

pub fn plan(relation: Value) -> Value {
    let declare = |(anchor, name)| json!({"extensionFunction": {"extensionUrnReference": 1, "functionAnchor": anchor, "name": name}});
    json!({
        "extensionUrns": [{"extensionUrnAnchor": 1, "urn": "extension:io.substrait:functions_arithmetic"}],
        "extensions": FUNCTIONS.split_whitespace().enumerate().map(declare).collect_vec(),
        "relations": [{"root": {"input": relation}}],
    })
}

pub fn binary(plan: &Value) -> Vec<u8> {
    let pool = DescriptorPool::decode(substrait_prost::FILE_DESCRIPTOR_SET).unwrap();
    DynamicMessage::deserialize(pool.get_message_by_name("substrait.Plan").unwrap(), plan).unwrap().encode_to_vec()
}

pub fn text(plan: &Value) -> Vec<u8> {
    plan.to_string().into()
}
