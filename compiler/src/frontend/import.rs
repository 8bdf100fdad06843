//! Finds the tables and columns of another tool's plan among the session's, and words what is wrong with such a plan.

use std::fmt::Display;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::catalog::{Catalog, schema_of};
use crate::build::Builder;
use crate::build::cast::coerce;
use crate::build::coerce::plain_type;
use crate::build::relation::{Projected, Relation};
use crate::node::Type;
use crate::{Diagnostic, Error, Result};

pub fn lacking<T>(what: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(vec![Diagnostic::new(what)]))
}

pub fn wrong<T>(what: impl Display) -> Result<T> {
    Err(Error::invalid(format!("the plan is not valid: {what}")))
}

/// The plan's result, whose first fields get these names.
pub fn named_result<'n>(mut rows: Relation, names: impl IntoIterator<Item = &'n String>) -> Result<Relation> {
    rows.fields.iter_mut().zip(names).for_each(|(field, name)| field.name = name.as_str().into());
    if rows.fields.is_empty() { lacking("a result without columns") } else { Ok(rows) }
}

/// The position of the name, or else of the only one that differs from it just in letter case.
fn find(kind: &str, name: &str, known: &[String]) -> Result<Option<usize>> {
    let (exact, folded) = (known.iter().position(|it| it == name), name.to_lowercase());
    match known.iter().positions(|it| it.to_lowercase() == folded).collect_vec()[..] {
        _ if exact.is_some() => Ok(exact),
        [one, other, ..] => {
            Err(Error::invalid(format!("{kind} `{name}` could be `{}` or `{}`", known[one], known[other])))
        }
        ref found => Ok(found.first().copied()),
    }
}

/// Whether a column is cast to the type that the plan declares, or nothing if its values are of another kind. A number
/// is widened to the plan's type but never narrowed, which could fail or round.
fn needs_cast(own: &DataType, declared: &DataType) -> Option<bool> {
    let (have, want) = match (Type::from_arrow(own), Type::from_arrow(declared)) {
        _ if own.is_null() => return Some(!declared.is_null()),
        (have, want) if have == want => return Some(false),
        (Some(Type::Nested(_)), None) if declared.is_nested() => return Some(false),
        (have, want) => have.zip(want)?,
    };
    let is_wider =
        have.range().zip(want.range()).is_some_and(|(have, want)| want.min <= have.min && have.max <= want.max);
    Some(match (have, want) {
        _ if own.is_integer() && want.to_arrow().is_integer() => is_wider,
        (Type::Decimal { scale, .. }, Type::Decimal { .. }) if scale == want.scale() => is_wider,
        (Type::Decimal { scale, .. }, Type::Decimal { .. }) if scale < want.scale() => true,
        (_, Type::Decimal { .. }) if own.is_integer() => true,
        (Type::Float32, Type::Float64) => true,
        (Type::Float64, Type::Float32) | (Type::Timestamp(..), Type::Timestamp(..)) => false,
        _ => return None,
    })
}

/// The session's tables, as one plan names them.
pub struct Tables<'a> {
    catalog: &'a dyn Catalog,
    /// Each table that has been read, with the plan's fullest name for it.
    read: Vec<(String, Vec<String>)>,
}

impl<'a> Tables<'a> {
    pub fn new(catalog: &'a dyn Catalog) -> Self {
        Self { catalog, read: vec![] }
    }

    /// The session has no catalogs or schemas. So `a.b` means the table that is named so, or else `b`.
    fn table_name(&mut self, parts: &[String]) -> Result<String> {
        let Some(last) = parts.last() else { return wrong("a table has no name") };
        let (known, whole) = (self.catalog.names(), parts.join("."));
        let found = match find("table", &whole, &known)? {
            None => find("table", last, &known)?,
            found => found,
        };
        let name = found.map_or(whole, |at| known[at].clone());
        let parts = parts.iter().map(|part| part.to_lowercase()).collect_vec();
        match self.read.iter_mut().find(|(table, _)| *table == name) {
            None => self.read.push((name.clone(), parts)),
            Some((_, fullest)) if parts.ends_with(fullest) => *fullest = parts,
            Some((_, fullest)) if fullest.ends_with(&parts) => {}
            Some((_, other)) => {
                let both = format!("`{}` and `{}` would both be table `{name}`", other.join("."), parts.join("."));
                return Err(Error::Invalid(Diagnostic::new(both).with_help("register each under its full name")));
            }
        }
        Ok(name)
    }

    /// These columns of a table, each with the type that the plan declares.
    pub fn scan(&mut self, cx: &mut Builder, table: &[String], columns: &[(&str, DataType)]) -> Result<Relation> {
        let name = self.table_name(table)?;
        let schema = schema_of(&name, self.catalog)?;
        let rows = Relation::scan(cx, &name, &schema, 0..schema.fields().len());
        let (names, mut items) = (rows.names(), vec![]);
        for (column, declared) in columns {
            let Some(field) = find("column", column, &names)?.map(|at| &rows.fields[at]) else {
                return Err(Error::invalid(format!("table `{name}` has no column `{column}`, which the plan reads")));
            };
            let column = || format!("column `{}` of table `{name}`", field.name);
            let item = match needs_cast(&field.arrow, declared) {
                Some(false) => Projected::Field(field.clone()),
                Some(true) => {
                    let value = field.read(cx);
                    Projected::Value(coerce(cx, value, &plain_type(declared))?)
                }
                None if Type::from_arrow(declared).is_none() => return lacking(format!("{} as {declared}", column())),
                None => {
                    return cx.invalid(format!(
                        "{} is {}, but the plan takes it for {declared}",
                        column(),
                        field.arrow
                    ));
                }
            };
            items.push((field.name.clone(), item));
        }
        Ok(rows.project(cx, items))
    }
}
