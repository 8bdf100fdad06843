//! The types of JSON's arrays and objects, and reading them as lists and structs.
//!
//! A shape is inferred from a sample of a column's values, since surveying a file only matches their brackets. Every value is
//! checked when it is read.

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder};
use indexmap::IndexMap;
use itertools::Itertools;
use planfuse_compiler::node::nested::{arrays, layout};
use planfuse_compiler::node::{Nested, Type};

use super::objects::{Objects, Quoted, Value};

/// Whatever lies deeper stays text.
const MOST_DEPTH: usize = 24;
/// Objects with more keys than this between them are not records, and stay text.
const MOST_FIELDS: usize = 200;

#[derive(Clone, Default, PartialEq)]
pub(in crate::formats) enum Shape {
    /// Only NULLs have been seen.
    #[default]
    Unknown,
    Bool,
    /// Whole numbers of 64 bits, and whether a double would round any of them.
    Integer {
        is_large: bool,
    },
    Float,
    /// Strings, or values of several kinds, which are kept as they are spelled.
    Text,
    List(Box<Shape>),
    Struct(IndexMap<String, Shape>),
}

enum Parts<'a> {
    Items(Vec<Value<'a>>),
    Members(Vec<(Quoted<'a>, Value<'a>)>),
}

/// `None` if the array or the object is not well formed.
fn parts_of(text: &str) -> Option<Parts<'_>> {
    let (mut reader, mut members) = (Objects::new(text, false), vec![]);
    match text.starts_with('[') {
        true => reader.items().ok().map(Parts::Items),
        false => reader.read(&mut members).ok().map(|()| Parts::Members(members)),
    }
}

fn is_large(number: i64) -> bool {
    number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS
}

impl Shape {
    fn of_literal(spelled: &str) -> Self {
        match spelled.parse::<i64>() {
            Ok(number) => Self::Integer { is_large: is_large(number) },
            _ if spelled == "true" || spelled == "false" => Self::Bool,
            _ if spelled.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()) => Self::Text,
            _ => Self::Float,
        }
    }

    /// Widens it to hold a value too.
    pub(super) fn add(&mut self, value: &Value) {
        self.add_within(value, MOST_DEPTH);
    }

    fn add_within(&mut self, value: &Value, depth: usize) {
        let parts = match *value {
            _ if *self == Self::Text => return,
            Value::Null => return,
            Value::Literal(spelled) => return self.merge(Self::of_literal(spelled)),
            Value::String(_) => None,
            Value::Nested(text) => parts_of(text).filter(|_| depth > 0),
        };
        match (&mut *self, parts) {
            (Self::Unknown, Some(parts)) => {
                *self = if let Parts::Items(_) = parts {
                    Self::List(Box::default())
                } else {
                    Self::Struct(IndexMap::new())
                };
                self.add_within(value, depth);
            }
            (Self::List(item), Some(Parts::Items(items))) => items.iter().for_each(|it| item.add_within(it, depth - 1)),
            (Self::Struct(fields), Some(Parts::Members(members))) if fields.len() <= MOST_FIELDS => {
                for (key, value) in members.iter().filter_map(|(key, value)| Some((key.text().ok()?, value))) {
                    let at =
                        fields.get_index_of(&*key).unwrap_or_else(|| fields.insert_full(key.into(), Self::Unknown).0);
                    fields[at].add_within(value, depth - 1);
                }
            }
            _ => *self = Self::Text,
        }
    }

    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Unknown)
            | (Self::Bool, Self::Bool)
            | (Self::Float, Self::Float | Self::Integer { is_large: false }) => {}
            (Self::Unknown, other) | (Self::Integer { is_large: false }, other @ Self::Float) => *self = other,
            (Self::Integer { is_large }, Self::Integer { is_large: other }) => *is_large |= other,
            (Self::List(item), Self::List(other)) => item.merge(*other),
            (Self::Struct(fields), Self::Struct(others)) => {
                others.into_iter().for_each(|(name, other)| fields.entry(name).or_default().merge(other));
            }
            _ => *self = Self::Text,
        }
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Integer { .. } => Type::Int64,
            Self::Float => Type::Float64,
            Self::List(item) => Type::list_of(item.ty()),
            Self::Struct(fields) if (1..=MOST_FIELDS).contains(&fields.len()) => {
                Nested::Struct(fields.iter().map(|(name, field)| (name.clone(), field.ty())).collect()).into()
            }
            Self::Unknown | Self::Text | Self::Struct(_) => Type::Text,
        }
    }
}

/// Appends the bytes of a value as a part of this type. Gives whether it is not NULL, or `None` if it does not fit.
fn write(value: &Value, ty: Type, out: &mut Vec<u8>) -> Option<bool> {
    match (value, ty) {
        (Value::Null, _) => return Some(false),
        (Value::String(text), Type::Text) => out.extend_from_slice(text.text().ok()?.as_bytes()),
        (Value::Literal(text) | Value::Nested(text), Type::Text) => out.extend_from_slice(text.as_bytes()),
        (Value::Literal(text), Type::Bool) => out.push(text.parse::<bool>().ok()?.into()),
        (Value::Literal(text), Type::Int64) => out.extend(text.parse::<i64>().ok()?.to_le_bytes()),
        (Value::Literal(text), Type::Float64) => {
            matches!(Shape::of_literal(text), Shape::Float | Shape::Integer { is_large: false }).then_some(())?;
            out.extend(text.parse::<f64>().ok()?.to_le_bytes());
        }
        (Value::Nested(text), Type::Nested(_)) => {
            let (mut bytes, fields) = (vec![], ty.fields());
            let mut place = |value: &Value, ty| {
                let start = bytes.len();
                write(value, ty, &mut bytes).map(|is_valid| is_valid.then_some(start..bytes.len()))
            };
            match (parts_of(text)?, ty.item()) {
                (Parts::Items(items), Some(item)) => {
                    let places: Vec<_> = items.iter().map(|value| place(value, item)).collect::<Option<_>>()?;
                    layout::write_list(out, places.iter().map(|it| Some(&bytes[it.clone()?])), layout::width(item));
                }
                (Parts::Members(members), None) => {
                    let (mut places, mut likely) = (vec![None; fields.len()], 0);
                    for (key, value) in &members {
                        // Most objects have the same keys in the same order.
                        let key = key.text().ok()?;
                        let at = (likely..fields.len()).chain(0..likely).find(|&at| fields[at].0 == key)?;
                        (places[at], likely) = (place(value, fields[at].1)?, at + 1);
                    }
                    layout::write_struct(out, places.iter().map(|it| Some(&bytes[it.clone()?])), &layout::slots(ty).0);
                }
                _ => return None,
            }
        }
        _ => return None,
    }
    Some(true)
}

/// The values of a column of arrays or objects, from their text. The error quotes one that does not fit.
pub(in crate::formats) fn read_nested(texts: &ArrayRef, ty: Type) -> Result<ArrayRef, String> {
    let (mut values, mut bytes) = (BinaryViewBuilder::with_capacity(texts.len()), vec![]);
    for text in texts.as_string_view() {
        bytes.clear();
        if let Some(text) = text.filter(|text| write(&Value::Nested(text), ty, &mut bytes).is_none()) {
            let start = text.chars().take(80).join("");
            return Err(format!(
                "{start} is not a {ty}, as the values in a sample were; the read option text keeps them as JSON"
            ));
        }
        values.append_option(text.map(|_| &bytes));
    }
    arrays::unpack(&values.finish(), ty, &ty.to_arrow()).map_err(|cause| cause.to_string())
}
