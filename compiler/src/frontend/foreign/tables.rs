//! Finds a plan's tables and columns among the session's, and reconciles their types.

use arrow::datatypes::DataType;
use datafusion_common::TableReference;
use datafusion_expr::{Expr, LogicalPlanBuilder};
use itertools::Itertools;

use super::build::{Builder, Rows};
use super::calls::cast;
use super::{lacking, wrong};
use crate::frontend::translate::with_tables;
use crate::node::Type;
use crate::{Diagnostic, Error, Result};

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

/// The column as the plan is to see it, unless its values are of another kind than the plan expects. A number is
/// widened to the plan's type but never narrowed, which could fail or round.
fn reconciled(column: Expr, own: &DataType, declared: &DataType) -> Option<Expr> {
    let (have, want) = match (Type::from_arrow(own), Type::from_arrow(declared)) {
        _ if own.is_null() => return Some(cast(column, declared)),
        (have, want) if have == want => return Some(column),
        (have, want) => have.zip(want)?,
    };
    let is_wider =
        have.range().zip(want.range()).is_some_and(|(have, want)| want.min <= have.min && have.max <= want.max);
    let converts = match (have, want) {
        _ if own.is_integer() && want.to_arrow().is_integer() => is_wider,
        (Type::Decimal { scale, .. }, Type::Decimal { .. }) if scale == want.scale() => is_wider,
        (Type::Decimal { scale, .. }, Type::Decimal { .. }) if scale < want.scale() => true,
        (_, Type::Decimal { .. }) if own.is_integer() => true,
        (Type::Float32, Type::Float64) => true,
        (Type::Float64, Type::Float32) | (Type::Timestamp(..), Type::Timestamp(..)) => false,
        _ => return None,
    };
    Some(if converts { cast(column, declared) } else { column })
}

impl Builder<'_> {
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
        match self.tables.iter_mut().find(|(table, _)| *table == name) {
            None => self.tables.push((name.clone(), parts)),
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
    pub(super) fn scan(&mut self, table: &[String], columns: &[(&str, DataType)]) -> Result<Rows> {
        let name = self.table_name(table)?;
        let plan = with_tables(self.catalog, |tables| {
            LogicalPlanBuilder::scan(TableReference::bare(&*name), tables(&name)?, None)?.build()
        })?;
        let (own, fields) = (plan.schema().columns(), plan.schema().fields());
        let names = own.iter().map(|column| column.name.clone()).collect_vec();
        let mut values = vec![];
        for (column, declared) in columns {
            let Some(at) = find("column", column, &names)? else {
                return Err(Error::invalid(format!("table `{name}` has no column `{column}`, which the plan reads")));
            };
            let (arrow, column) = (fields[at].data_type(), &names[at]);
            match reconciled(own[at].clone().into(), arrow, declared) {
                Some(value) => values.push(value.alias(column)),
                None if Type::from_arrow(declared).is_none() => {
                    return lacking(format!("column `{column}` of table `{name}` as {declared}"));
                }
                None => {
                    let types = format!("is {arrow}, but the plan takes it for {declared}");
                    return Err(Error::invalid(format!("column `{column}` of table `{name}` {types}")));
                }
            }
        }
        self.project(Rows { plan: plan.into(), columns: own }, values)
    }
}
