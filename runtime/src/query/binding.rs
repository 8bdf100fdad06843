//! The values that a run gives a query's parameters: the user's, and the time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::datatypes::DataType;
use itertools::Itertools;
use planfuse_compiler::node::{Nested, Plan, Type, Value, ZonedParameter};
use planfuse_compiler::program::CLOCK_PARAMETER;
use planfuse_compiler::storage::LONGEST_STRING;

use super::Query;
use crate::{Diagnostic, Error, Parameter, Result};

/// The parameters that a plan reads.
pub(crate) struct Parameters {
    /// The type of each parameter that the user binds.
    pub types: BTreeMap<String, Type>,
    /// The type of the items of each parameter that is a list.
    lists: BTreeMap<String, Type>,
    reads_clock: bool,
}

impl Parameters {
    pub(super) fn of(plan: &Plan) -> Self {
        let mut types = plan.parameters();
        Self { reads_clock: types.remove(CLOCK_PARAMETER).is_some(), types, lists: plan.list_parameters() }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Binding {
    One(Parameter),
    List(Arc<[Parameter]>),
}

/// The name by which the user knows a plan's parameter. Several can have the same, each for another time zone.
fn user_name(name: &str) -> &str {
    zoned(name).map_or(without_suffix(name), |zoned| zoned.name)
}

fn zoned(name: &str) -> Option<ZonedParameter<'_>> {
    ZonedParameter::parse(without_suffix(name))
}

fn without_suffix(name: &str) -> &str {
    name.strip_suffix(Value::LIST_SUFFIX).unwrap_or(name)
}

impl Query {
    /// The name, without its `$`, and the type of each parameter.
    pub fn parameters(&self) -> Vec<(String, DataType)> {
        if self.parameters.types.is_empty() {
            return vec![];
        }
        let parameters = self.settled().parameters;
        let arrow = |name: &str, ty: &Type| match parameters.lists.get(name) {
            Some(item) => DataType::new_list(item.to_arrow(), true),
            None if zoned(name).is_some_and(|zoned| zoned.is_date) => DataType::Date32,
            None => ty.to_arrow(),
        };
        let own = parameters.types.iter().unique_by(|(name, _)| user_name(name).to_owned());
        own.map(|(name, ty)| (user_name(name).into(), arrow(name, ty))).collect()
    }

    /// This query with a value for `$name`. Nothing is compiled again. A wrong name or value is an error of the run.
    ///
    /// A list may be given as text in the form of PostgreSQL's arrays, such as `{1, NULL}` or `{a, "b, c"}`.
    #[must_use]
    pub fn bind(&self, name: &str, value: impl Into<Parameter>) -> Self {
        self.with_binding(name, Binding::One(value.into()))
    }

    /// As [`Self::bind`], for the list in `x = ANY($name)` or `x <> ALL($name)`.
    #[must_use]
    pub fn bind_list(&self, name: &str, items: impl IntoIterator<Item = impl Into<Parameter>>) -> Self {
        self.with_binding(name, Binding::List(items.into_iter().map(Into::into).collect()))
    }

    fn with_binding(&self, name: &str, binding: Binding) -> Self {
        let mut query = self.clone();
        query.bound.insert(name.strip_prefix('$').unwrap_or(name).into(), binding);
        query
    }

    pub(crate) fn parameter_values(&self) -> Result<BTreeMap<&str, Value>> {
        let wanted = &self.parameters.types;
        let list = || wanted.keys().map(|name| format!("${}", user_name(name))).unique().join(", ");
        if let Some(name) = self.bound.keys().find(|name| wanted.keys().all(|known| user_name(known) != *name)) {
            let help = if wanted.is_empty() { "it has none".into() } else { format!("it has {}", list()) };
            return Err(Error::Invalid(Diagnostic::new(format!("the query has no parameter ${name}")).with_help(help)));
        }
        let clock = self.parameters.reads_clock.then(|| Ok((CLOCK_PARAMETER, Value::Exact(microseconds_now()))));
        wanted.iter().map(|(name, ty)| Ok((name.as_str(), self.value(name, *ty)?))).chain(clock).collect()
    }

    fn value(&self, own_name: &str, ty: Type) -> Result<Value> {
        let (name, item) = (user_name(own_name), self.parameters.lists.get(own_name).copied());
        let described = || item.map_or(format!("of type {ty}"), |item| format!("a list of {item}"));
        let refuse =
            |cause: &str| Error::Invalid(Diagnostic::new(format!("parameter ${name}, {}, {cause}", described())));
        let convert = |value: &Parameter, ty| match zoned(own_name) {
            Some(zoned) => value.to_instant(&zoned, ty),
            None => value.to_value(name, ty),
        };
        let (items, item) = match (self.bound.get(name), item) {
            (None, _) => return Err(refuse("has no value")),
            (Some(Binding::List(items)), None) if let Some(item) = ty.item() => {
                if matches!(ty.nested(), Some(Nested::Array(_, size)) if *size as usize != items.len()) {
                    return Err(refuse(&format!("was given {} items", items.len())));
                }
                let items: Vec<_> = items.iter().map(|value| convert(value, item)).try_collect()?;
                return Ok(Value::of_parts(ty, &items));
            }
            (Some(Binding::One(value)), None) => return convert(value, ty),
            (Some(Binding::List(_)), None) => return Err(refuse("was given a list")),
            (Some(Binding::List(items)), Some(item)) => (items.clone(), item),
            (Some(Binding::One(value)), Some(item)) => {
                let items = match value.to_value(name, Type::Text) {
                    Ok(Value::Null) => return Ok(Value::Null),
                    Ok(Value::Bytes(text)) => items_of(&String::from_utf8_lossy(&text)),
                    _ => None,
                };
                let items = items.ok_or_else(|| refuse("was given neither a list nor text such as {1, 2}"))?;
                (items.into_iter().map(Parameter::from).collect(), item)
            }
        };
        match Value::list(items.iter().map(|value| convert(value, item)).try_collect()?) {
            Value::Bytes(bytes) if bytes.len() > LONGEST_STRING as usize => Err(refuse("takes 2 GiB or more")),
            list => Ok(list),
        }
    }
}

/// Parses PostgreSQL's text form of an array. An item in double quotes is never NULL, and may have backslash escapes.
fn items_of(text: &str) -> Option<Vec<Option<String>>> {
    let (mut rest, mut items) = (text.trim().strip_prefix('{')?.strip_suffix('}')?.trim(), vec![]);
    while !rest.is_empty() {
        if !items.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
        if let Some(quoted) = rest.strip_prefix('"') {
            let (mut item, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => item.push(characters.next()?),
                    character => item.push(character),
                }
            }
            rest = characters.as_str().trim_start();
            items.push(Some(item));
        } else {
            let item;
            (item, rest) = rest.split_at(rest.find([',', '"', '\\', '{', '}']).unwrap_or(rest.len()));
            let item = Some(item.trim_end()).filter(|item| !item.is_empty())?;
            items.push((!item.eq_ignore_ascii_case("null")).then(|| item.into()));
        }
    }
    Some(items)
}

fn microseconds_now() -> i128 {
    match SystemTime::now().duration_since(UNIX_EPOCH) {
        Ok(since) => since.as_micros().cast_signed(),
        Err(before) => -before.duration().as_micros().cast_signed(),
    }
}
