//! From bytes to messages.
//!
//! Protobuf skips the fields that it does not know, which could change what a plan means. So a plan is first read by
//! reflection, which shows them.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorSet};
use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, MessageDescriptor, ReflectMessage, Value};
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use substrait_prost::{FILE_DESCRIPTOR_SET, Plan};

use crate::frontend::import::{lacking, wrong};
use crate::{Diagnostic, Error, Result};

/// A function that the plan declares.
pub(super) struct Declared {
    /// Such as `add:i32_i32`, or just `add`.
    pub name: String,
    /// The URN or URI of its extension.
    pub origin: Option<String>,
}

/// The declared functions, by their anchors.
pub(super) type Functions = FxHashMap<u32, Declared>;

/// Fields of earlier and later versions of Substrait than the generated one: the message, the name and the number.
const OTHER_FIELDS: [(&str, &str, i32); 7] = [
    ("Plan", "extension_uris", 1),
    ("SimpleExtensionURI", "extension_uri_anchor", 1),
    ("SimpleExtensionURI", "uri", 2),
    ("ExtensionType", "extension_uri_reference", 1),
    ("ExtensionTypeVariation", "extension_uri_reference", 1),
    ("ExtensionFunction", "extension_uri_reference", 1),
    ("RelCommon", "rel_anchor", 5),
];

static PLAN: LazyLock<Option<MessageDescriptor>> = LazyLock::new(|| {
    let mut files = FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).ok()?;
    for file in &mut files.file {
        file.source_code_info = None;
        if file.message_type.iter().any(|message| message.name() == "Plan") {
            file.message_type.push(DescriptorProto { name: Some("SimpleExtensionURI".into()), ..Default::default() });
        }
        file.message_type.iter_mut().for_each(add_other_fields);
    }
    DescriptorPool::from_file_descriptor_set(files).ok()?.get_message_by_name("substrait.Plan")
});

fn add_other_fields(message: &mut DescriptorProto) {
    message.nested_type.iter_mut().for_each(add_other_fields);
    let own = message.name().to_owned();
    for (_, name, number) in OTHER_FIELDS.into_iter().filter(|(of, ..)| *of == own) {
        let (label, ty, type_name) = match name {
            "extension_uris" => (Label::Repeated, Type::Message, Some(".substrait.SimpleExtensionURI".into())),
            "uri" => (Label::Optional, Type::String, None),
            _ => (Label::Optional, Type::Uint32, None),
        };
        let (name, number, label, r#type) = (Some(name.into()), Some(number), Some(label.into()), Some(ty.into()));
        message.reserved_range.clear();
        message.field.push(FieldDescriptorProto { name, number, label, r#type, type_name, ..Default::default() });
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<(Plan, Functions)> {
    let descriptor = PLAN.clone().ok_or_else(|| Error::internal("Substrait's descriptors do not load"))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // A binary plan whose first field has 123 bytes starts as JSON can.
    let plan = if text.trim_ascii_start().starts_with(b"{") && !matches!(bytes, [b'\n', b'{', 0x08 | 0x12, ..]) {
        let mut json = serde_json::from_slice(text).map_err(unreadable)?;
        drop_payloads(&mut json)?;
        DynamicMessage::deserialize(descriptor, json).map_err(unreadable)?
    } else {
        DynamicMessage::decode(descriptor, bytes).map_err(unreadable)?
    };
    check(&plan)?;
    Ok((plan.transcode_to().map_err(unreadable)?, functions(&plan)?))
}

fn unreadable(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    match cause.strip_prefix("unrecognized ") {
        Some(what) => Error::Unsupported(vec![Diagnostic::new(format!("the Substrait {what}"))]),
        None if cause.contains("recursion limit") => {
            Error::Limit("the plan nests more than 100 messages, or 127 of JSON's objects and arrays".into())
        }
        None => Error::invalid(format!("not a Substrait plan, or a damaged one: {cause}")),
    }
}

fn enhancement<T>(url: Option<&str>) -> Result<T> {
    lacking(format!("the enhancement {}", url.unwrap_or_default()))
}

/// JSON's form of an `Any` cannot be read without its type. Hints change no answer, and what has a `detail` is refused
/// by its own name.
fn drop_payloads(json: &mut Json) -> Result<()> {
    match json {
        Json::Array(items) => items.iter_mut().try_for_each(drop_payloads),
        Json::Object(fields) => {
            if let Some(payload) = fields.get("enhancement").filter(|payload| !payload.is_null()) {
                return enhancement(payload["@type"].as_str());
            }
            fields.retain(|name, _| !matches!(name.as_str(), "hint" | "optimization" | "detail"));
            fields.values_mut().try_for_each(drop_payloads)
        }
        _ => Ok(()),
    }
}

/// Refuses what may stand in many places, and would otherwise be overlooked.
fn check(message: &DynamicMessage) -> Result<()> {
    if let Some(unknown) = message.unknown_fields().next() {
        return lacking(format!("field {} of the message {}", unknown.number(), message.descriptor().full_name()));
    }
    message.fields().try_for_each(|(field, value)| check_field(message, &field, value))
}

fn check_field(message: &DynamicMessage, field: &FieldDescriptor, value: &Value) -> Result<()> {
    match (field.name(), value) {
        ("hint", _) => Ok(()),
        ("enhancement", Value::Message(payload)) => enhancement(text(payload, "type_url").as_deref()),
        ("extension_type_variation", Value::Message(variation)) => {
            lacking(format!("the type variation {}", text(variation, "name").unwrap_or_default()))
        }
        // Without a declaration, DataFusion numbers Arrow's layouts of these so.
        ("type_variation_reference", Value::U32(variation)) => match message.descriptor().name() {
            "String" | "Binary" | "List" => Ok(()),
            "Literal" if message.has_field_by_name("string") || message.has_field_by_name("binary") => Ok(()),
            name => lacking(format!("variation {variation} of the type {name}")),
        },
        (_, Value::EnumNumber(number)) if field.kind().as_enum().is_some_and(|it| it.get_value(*number).is_none()) => {
            lacking(format!("the value {number} of {}", field.full_name()))
        }
        (_, Value::Message(inner)) => check(inner),
        (_, Value::List(items)) => items.iter().try_for_each(|item| check_field(message, field, item)),
        _ => Ok(()),
    }
}

fn text(message: &DynamicMessage, name: &str) -> Option<String> {
    message.get_field_by_name(name)?.as_str().map(String::from)
}

fn number(message: &DynamicMessage, name: &str) -> Option<u32> {
    message.get_field_by_name(name)?.as_u32()
}

fn functions(plan: &DynamicMessage) -> Result<Functions> {
    let list = |name: &str| -> Vec<DynamicMessage> {
        let items = plan.get_field_by_name(name);
        items.iter().filter_map(|it| it.as_list()).flatten().filter_map(|it| it.as_message().cloned()).collect()
    };
    let extensions = ["urn", "uri"].map(|form| {
        let entry = |it: &DynamicMessage| number(it, &format!("extension_{form}_anchor")).zip(text(it, form));
        (form, list(&format!("extension_{form}s")).iter().filter_map(entry).collect::<FxHashMap<_, _>>())
    });
    let mut functions = Functions::default();
    for declaration in list("extensions").iter().filter(|it| it.has_field_by_name("extension_function")) {
        let function = declaration.get_field_by_name("extension_function");
        let Some(function) = function.as_ref().and_then(|it| it.as_message()) else { continue };
        let references =
            extensions.each_ref().map(|(form, all)| (number(function, &format!("extension_{form}_reference")), all));
        let origin = references.iter().find_map(|(reference, all)| all.get(reference.as_ref()?)).cloned();
        let (name, anchor) =
            (text(function, "name").unwrap_or_default(), number(function, "function_anchor").unwrap_or(0));
        // Producers write these numbers for no extension. Any other may have been cut off with the plan's end.
        if origin.is_none() && !references.iter().all(|(reference, _)| matches!(reference, Some(0 | u32::MAX))) {
            return wrong(format!("the extension of {name} is missing"));
        }
        if functions.insert(anchor, Declared { name: name.to_ascii_lowercase(), origin }).is_some() {
            return wrong(format!("it declares function {anchor} twice"));
        }
    }
    Ok(functions)
}
