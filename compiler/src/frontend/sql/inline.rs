//! Puts the body of a user's function in the place of each call, so that it fuses with the rest of the query.
//!
//! The body has no place in the query's text, so errors in it point at the call. To tell them apart, the body and each
//! argument within it are marked as `Expr::Named`: the body with the call's name, and an argument with none.
//!
//! A call of a function in CUDA C gets an empty qualifier, so that no later pass takes it for a built-in one of its name.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectNamePart, Query, Visit, VisitMut,
    Visitor, VisitorMut,
};
use sqlparser::tokenizer;

use super::source::Source;
use super::syntax::normalized;
use super::user_function::SqlFunction;
use crate::frontend::{Catalog, MAX_DEPTH, too_deep};
use crate::{Diagnostic, Error, Result};

/// How many expressions the calls of one query may copy. A body that uses a parameter twice doubles its argument.
const MAX_COPIED: usize = 200_000;

/// Says whether the query has any call.
pub fn expand(query: &mut Query, catalog: &dyn Catalog, source: &Source) -> Result<bool> {
    let mut pass = Expand { catalog, source: Some(source), used: BTreeSet::new(), copied: 0 };
    VisitMut::visit(query, &mut pass).break_value().map_or(Ok(!pass.used.is_empty()), Err)
}

/// Expands the calls in another function's body, and returns the names of the functions that it thus uses.
pub fn expand_body(body: &mut Expr, catalog: &dyn Catalog) -> Result<BTreeSet<String>> {
    let mut pass = Expand { catalog, source: None, used: BTreeSet::new(), copied: 0 };
    VisitMut::visit(body, &mut pass).break_value().map_or(Ok(pass.used), Err)
}

pub fn called_name(call: &Function) -> Option<String> {
    let [only] = &call.name.0[..] else { return None };
    only.as_ident().map(normalized)
}

struct Expand<'a> {
    catalog: &'a dyn Catalog,
    /// The text of the calls, if they are a query's.
    source: Option<&'a Source<'a>>,
    used: BTreeSet<String>,
    copied: usize,
}

/// Nothing if the call has more than a list of values.
fn plain_arguments(call: &mut Function) -> Option<Vec<Expr>> {
    let FunctionArguments::List(list) = &mut call.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && call.parameters == FunctionArguments::None
        && call.within_group.is_empty()
        && (call.filter.is_none() && call.null_treatment.is_none() && call.over.is_none());
    let value = |argument: FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    };
    is_plain.then(|| list.args.drain(..).map(value).collect())?
}

impl Expand<'_> {
    fn mark(&self, value: Expr, call: tokenizer::Span) -> Expr {
        if self.source.is_some() { Expr::Named { expr: value.into(), name: Ident::with_span(call, "") } } else { value }
    }

    fn copy(&mut self, expression: &Expr) -> Result<Expr> {
        let mut size = Size { depth: 0, count: &mut self.copied };
        Visit::visit(expression, &mut size).break_value().map_or_else(|| Ok(expression.clone()), Err)
    }

    fn instantiate(&mut self, function: &SqlFunction, call: &mut Function) -> Result<Expr> {
        let place = call.name.0.last().and_then(|name| name.as_ident()).map_or(tokenizer::Span::empty(), |it| it.span);
        let whole = self.source.and_then(|source| Some(source.with_next(source.span(place)?)));
        let refuse = |why: String| Error::Invalid(Diagnostic::new(format!("{} {why}", function.name)).at(whole));
        let arguments = plain_arguments(call)
            .ok_or_else(|| refuse("is a scalar function, and takes only a list of values".into()))?;
        let wanted = function.parameters.len();
        if arguments.len() != wanted {
            let plural = if wanted == 1 { "" } else { "s" };
            return Err(refuse(format!("takes {wanted} argument{plural}, not {}", arguments.len())));
        }
        let mut body = self.copy(&function.body)?;
        let mut pass = Substitute { expand: self, parameters: &function.parameters, arguments: &arguments, place };
        if let Break(error) = VisitMut::visit(&mut body, &mut pass) {
            return Err(error);
        }
        self.used.extend(function.uses.iter().chain([&function.name]).cloned());
        Ok(self.mark(body, place))
    }
}

impl VisitorMut for Expand<'_> {
    type Break = Error;

    /// The arguments have been expanded by now, and what takes the call's place is not visited.
    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Function(call) = expression
            && let Some(function) = called_name(call).and_then(|name| self.catalog.function(&name))
        {
            *expression = self.instantiate(&function, call).map_or_else(Break, Continue)?;
        } else if let Expr::Function(call) = expression
            && called_name(call).is_some_and(|name| self.catalog.cuda_function(&name).is_some())
        {
            call.name.0.insert(0, ObjectNamePart::Identifier(Ident::new("")));
        }
        Continue(())
    }
}

struct Size<'a> {
    depth: usize,
    count: &'a mut usize,
}

impl Visitor for Size<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        (self.depth, *self.count) = (self.depth + 1, *self.count + 1);
        if *self.count > MAX_COPIED {
            return Break(Error::Limit(format!("writing out the functions takes over {MAX_COPIED} expressions")));
        }
        if self.depth > MAX_DEPTH { Break(too_deep()) } else { Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        Continue(())
    }
}

/// Replaces the parameters, and the places in the body's own text. It does not look into the arguments.
struct Substitute<'a, 'b> {
    expand: &'a mut Expand<'b>,
    parameters: &'a [String],
    arguments: &'a [Expr],
    place: tokenizer::Span,
}

impl VisitorMut for Substitute<'_, '_> {
    type Break = Error;

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Error> {
        ident.span = self.place;
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Identifier(name) = expression
            && let Some(at) = self.parameters.iter().position(|it| *it == normalized(name))
        {
            let argument = self.expand.copy(&self.arguments[at]).map_or_else(Break, Continue)?;
            *expression = self.expand.mark(argument, tokenizer::Span::empty());
        }
        Continue(())
    }
}
