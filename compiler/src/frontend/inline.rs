//! Puts the body of a user's function in the place of each call, so that it fuses with the rest of the query.
//!
//! The body has no place in the query's text. So it goes between marks, until `syntax` has put its notes on the tree
//! and [`point_at_calls`] has given those of the body the place of the call.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::ControlFlow::{self, Break, Continue};

use datafusion_sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion_sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, ValueWithSpan, Visit, VisitMut,
    Visitor, VisitorMut,
};
use datafusion_sql::sqlparser::tokenizer;

use super::note::{HIDDEN, Note, note_on};
use super::source::{Source, too_deep};
use super::syntax::{normalized, take};
use super::user_function::SqlFunction;
use super::{Catalog, MAX_DEPTH};
use crate::{Diagnostic, Error, Result, Span};

/// How many expressions the calls of one query may copy. A body that uses a parameter twice doubles its argument.
const MAX_COPIED: usize = 200_000;

/// The quote of a mark's name tells its kind.
const BODY: char = '`';
const ARGUMENT: char = '"';

/// Says whether the query has any call.
pub(super) fn expand(query: &mut Query, catalog: &dyn Catalog, source: &Source) -> Result<bool> {
    let mut pass = Expand { catalog, source: Some(source), used: BTreeSet::new(), copied: 0 };
    VisitMut::visit(query, &mut pass).break_value().map_or(Ok(!pass.used.is_empty()), Err)
}

/// Expands the calls in another function's body, and returns the names of the functions that it thus uses.
pub(super) fn expand_body(body: &mut Expr, catalog: &dyn Catalog) -> Result<BTreeSet<String>> {
    let mut pass = Expand { catalog, source: None, used: BTreeSet::new(), copied: 0 };
    VisitMut::visit(body, &mut pass).break_value().map_or(Ok(pass.used), Err)
}

pub(super) fn called_name(call: &Function) -> Option<String> {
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
    fn mark(&self, value: Expr, kind: char, span: tokenizer::Span) -> Expr {
        match self.source {
            Some(_) => Expr::Prefixed { prefix: Ident::with_quote_and_span(kind, span, HIDDEN), value: value.into() },
            None => value,
        }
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
        Ok(self.mark(body, BODY, place))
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

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Error> {
        value.span = tokenizer::Span::empty();
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        match expression {
            Expr::Case { case_token, end_token, .. } => {
                (*case_token, *end_token) = (AttachedToken::empty(), AttachedToken::empty())
            }
            Expr::Identifier(name) if let Some(at) = self.parameters.iter().position(|it| *it == normalized(name)) => {
                let argument = self.expand.copy(&self.arguments[at]).map_or_else(Break, Continue)?;
                *expression = self.expand.mark(argument, ARGUMENT, tokenizer::Span::empty());
            }
            _ => {}
        }
        Continue(())
    }
}

/// Takes the marks away, and moves each note in a body to the call.
pub(super) fn point_at_calls(query: &mut Query, notes: &mut [Note], source: &Source) {
    let Continue(()) = VisitMut::visit(query, &mut Point { notes, source, calls: vec![] });
}

struct Point<'a> {
    notes: &'a mut [Note],
    source: &'a Source<'a>,
    /// For each mark around the walk, the place of the call if it is a body's.
    calls: Vec<Option<Span>>,
}

fn mark_of(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Prefixed { prefix, .. } if prefix.value.starts_with(HIDDEN) => Some(prefix),
        _ => None,
    }
}

impl Point<'_> {
    fn call_at(&self, mark: &Ident) -> Option<Span> {
        self.source.span(mark.span).map(|name| self.source.with_next(name))
    }
}

impl VisitorMut for Point<'_> {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        if let Some((number, inner)) = note_on(expression) {
            let call = match mark_of(inner) {
                // The binder knows some arguments by their form, such as intervals, so they must stay bare.
                Some(mark) if mark.quote_style == Some(ARGUMENT) => {
                    *expression = take(inner);
                    None
                }
                Some(mark) => self.call_at(mark),
                None => self.calls.last().copied().flatten(),
            };
            if let Some(note) = self.notes.get_mut(number) {
                note.span = call.or(note.span);
            }
        }
        self.calls.extend(mark_of(expression).map(|mark| self.call_at(mark)));
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        if mark_of(expression).is_some()
            && let Expr::Prefixed { value, .. } = expression
        {
            self.calls.pop();
            *expression = take(value);
        }
        Continue(())
    }
}
