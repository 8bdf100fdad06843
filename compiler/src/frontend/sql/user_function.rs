//! A user's own scalar function: a SQL expression over named parameters.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use itertools::Itertools;
use sqlparser::ast::{Expr, Query, SelectItem, SetExpr, Visit, Visitor};

use super::inline::{called_name, expand_body};
use super::source::Source;
use super::syntax::normalized;
use super::{check_forms, limits};
use crate::frontend::{Catalog, guarded};
use crate::{Diagnostic, Error, Result, functions};

/// A function whose body takes the place of each call.
#[derive(Debug)]
pub struct SqlFunction {
    pub(super) name: String,
    pub(super) parameters: Vec<String>,
    /// Its only names are the parameters, and the user's other functions are already written out in it.
    pub(super) body: Expr,
    /// Those functions, and the ones that they use.
    pub(super) uses: BTreeSet<String>,
}

impl SqlFunction {
    /// The body may call the catalog's functions, as they are now.
    pub fn define(name: &str, parameters: &[&str], body: &str, catalog: &dyn Catalog) -> Result<Self> {
        let within = |problem: Diagnostic| Diagnostic {
            message: format!("function {name}: {}", problem.message),
            span: None,
            ..problem
        };
        guarded(body, || Self::checked(name, parameters, body, catalog)).map_err(|error| match error {
            Error::Invalid(problem) => Error::Invalid(within(problem)),
            Error::Unsupported(problems) => Error::Unsupported(problems.into_iter().map(within).collect()),
            other => other,
        })
    }

    fn checked(name: &str, parameters: &[&str], body: &str, catalog: &dyn Catalog) -> Result<Self> {
        let parameters: Vec<_> = parameters.iter().map(|parameter| parameter_name(parameter)).try_collect()?;
        if let Some(twice) = parameters.iter().duplicates().next() {
            return Err(Error::invalid(format!("two parameters are named `{twice}`")));
        }
        let name = callable_name(name, parameters.len())?;
        let (mut query, mut body) = parse(body)?;
        let mut names = Names { own: &name, parameters: &parameters, catalog, unused: parameters.iter().collect() };
        if let Break(problem) = body.visit(&mut names) {
            return Err(Error::invalid(problem));
        }
        if let Some(unused) = names.unused.first() {
            return Err(Error::invalid(format!("its body does not use the parameter `{unused}`")));
        }
        let uses = expand_body(&mut body, catalog)?;

        if let SetExpr::Select(select) = &mut *query.body {
            select.projection = vec![SelectItem::UnnamedExpr(body.clone())];
        }
        check_forms(&query, catalog).map(|()| Self { name, parameters, body, uses })
    }

    /// As a query spells it, after its letter case is folded.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// One expression, and a query that only selects it.
fn parse(text: &str) -> Result<(Box<Query>, Expr)> {
    let sql = format!("SELECT\n{text}");
    let mut query = Source::new(&sql)?.parse()?;
    limits::enforce(&mut query)?;
    if let SetExpr::Select(select) = &*query.body
        && let [SelectItem::UnnamedExpr(only)] = &select.projection[..]
        && query.to_string() == format!("SELECT {only}")
    {
        return Ok((query.clone(), only.clone()));
    }
    Err(Error::invalid("its body must be one expression"))
}

/// The name as a query spells it, if a query can call it.
pub fn callable_name(name: &str, parameters: usize) -> Result<String> {
    let call = parse(&format!("{name}({})", vec!["a"; parameters].join(", ")));
    match call.as_ref().map(|(_, call)| call) {
        Ok(Expr::Function(call))
            if call.name.to_string() == name
                && let Some(name) = called_name(call) =>
        {
            Ok(name)
        }
        _ => Err(Error::invalid("its name must be one word, to which SQL gives no syntax of its own")),
    }
}

fn parameter_name(text: &str) -> Result<String> {
    match parse(text) {
        Ok((_, Expr::Identifier(name))) => Ok(normalized(&name)),
        _ => Err(Error::invalid(format!("`{text}` cannot name a parameter"))),
    }
}

/// Finds what in a body would take its meaning from the query that calls it.
struct Names<'a> {
    own: &'a str,
    parameters: &'a [String],
    catalog: &'a dyn Catalog,
    unused: BTreeSet<&'a String>,
}

impl Visitor for Names<'_> {
    type Break = String;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<String> {
        Break("its body may not have a subquery".into())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<String> {
        match expression {
            Expr::Identifier(name) if self.parameters.contains(&normalized(name)) => {
                self.unused.remove(&normalized(name));
                Continue(())
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => {
                Break(format!("`{expression}` is not one of its parameters"))
            }
            Expr::Value(value) if matches!(value.value, sqlparser::ast::Value::Placeholder(_)) => {
                Break(format!("`{expression}` is not one of its parameters"))
            }
            Expr::Function(call) if let Some(name) = called_name(call) => match self.catalog.function(&name) {
                _ if name == self.own => Break("it may not call itself".into()),
                Some(other) if other.uses.contains(self.own) => {
                    Break(format!("it may not call itself, as it would through {name}"))
                }
                None if self.catalog.cuda_function(&name).is_some() => Continue(()),
                None if call.over.is_some() || functions::find(&name).is_some_and(|entry| entry.is_aggregate()) => {
                    Break(format!("its body may not have an aggregate or a window function, such as {name}"))
                }
                _ => Continue(()),
            },
            _ => Continue(()),
        }
    }
}
