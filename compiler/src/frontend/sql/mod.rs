//! Binds SQL straight from sqlparser's tree.
//!
//! The text is parsed, checked against the limits, and has its shorthand and the user's functions written out. One walk
//! then resolves each name by PostgreSQL's rules and calls [`crate::build`], so every expression has its true type at
//! once. What we lack is recorded and gets a stand-in, so that one error can list all of it. The parser's structs are
//! taken apart field by field: a clause that a later parser adds breaks the build, and so cannot be ignored.

mod aggregates;
mod call;
mod columns;
pub(super) mod declare;
mod expression;
mod file_functions;
mod from;
mod inline;
mod items;
mod limits;
mod literal;
mod missing;
mod nested;
mod order;
mod query;
mod random;
mod recursion;
mod scope;
mod select;
pub(super) mod source;
mod spans;
mod syntax;
#[cfg(test)]
mod tests;
pub(super) mod user_function;
mod window;

use std::mem;

use itertools::Itertools;
use sqlparser::ast::Query;

use self::columns::Arena;
use self::from::StoredTables;
use self::query::Repeatable;
use self::scope::Scope;
use self::source::Source;
use self::spans::Spans;
use super::Catalog;
use crate::build::relation::Relation;
use crate::build::share::{Repeats, plan_with_repeats};
use crate::build::{Builder, Typed};
use crate::node::Plan;
use crate::{Diagnostic, Error, Result, Span};

/// The state of the walk over one query. `'q` is the life of its syntax tree.
struct Binder<'q> {
    cx: Builder,
    source: &'q Source<'q>,
    spans: Spans,
    /// Where the next expression that the binder writes will live.
    arena: &'q Arena,
    tables: StoredTables<'q>,
    scope: Scope<'q>,
    /// Those of the lambdas around the place that is being bound, the nearest last.
    lambda_parameters: Vec<(scope::Name, Typed)>,
    repeats: Repeats<Repeatable<'q>>,
    /// The syntax and the functions that we lack.
    refused: Vec<Diagnostic>,
    /// The calls of functions that may not exist at all.
    unknown: Vec<Diagnostic>,
    /// Only those two lists are wanted, of an expression whose names mean nothing yet.
    is_trial: bool,
}

pub(super) fn bind(sql: &str, catalog: &dyn Catalog) -> Result<Plan> {
    let source = Source::new(sql)?;
    let mut query = source.parse()?;
    limits::enforce(&mut query)?;
    syntax::write_out(&mut query)?;
    if inline::expand(&mut query, catalog, &source)? {
        limits::enforce(&mut query)?;
    }
    if catalog.cuda_function("random").is_none() {
        random::number_calls(&mut query);
    }
    let arena = Arena::default();
    let mut binder = Binder::new(&query, catalog, &source, &arena);
    let plan = plan_with_repeats(|cx, repeats| binder.attempt(&query, cx, repeats));
    binder.verdict(plan)
}

/// Fails if a query has syntax or functions that we lack, whatever its names mean.
fn check_forms(query: &Query, catalog: &dyn Catalog) -> Result<()> {
    let (source, arena) = (Source::new("")?, Arena::default());
    let mut binder = Binder { is_trial: true, ..Binder::new(query, catalog, &source, &arena) };
    _ = binder.query(query);
    binder.verdict(Ok(()))
}

impl<'q> Binder<'q> {
    fn new(query: &'q Query, catalog: &'q dyn Catalog, source: &'q Source<'q>, arena: &'q Arena) -> Self {
        Self {
            cx: Builder::default(),
            source,
            arena,
            spans: Spans::of(query, source),
            tables: StoredTables::new(query, catalog),
            scope: Scope::new(source),
            lambda_parameters: vec![],
            repeats: Repeats::default(),
            refused: vec![],
            unknown: vec![],
            is_trial: false,
        }
    }

    /// Binds the whole query. It is done again if that shows a parameter's type, or a relation that is worth sharing.
    fn attempt(
        &mut self,
        query: &'q Query,
        cx: &mut Builder,
        repeats: &mut Repeats<Repeatable<'q>>,
    ) -> Result<Relation> {
        (self.cx, self.repeats, self.refused, self.unknown) = (mem::take(cx), mem::take(repeats), vec![], vec![]);
        let rows = self.query(query).inspect(|rows| {
            for field in rows.fields.iter().filter(|field| field.column.is_none()) {
                self.cx.at(self.source.find(&field.name), |cx| field.read(cx));
            }
        });
        (*cx, *repeats) = (mem::take(&mut self.cx), mem::take(&mut self.repeats));
        rows
    }

    /// The outcome, unless something was refused. Then it is that of a query with parts missing, and means nothing.
    fn verdict<T>(self, outcome: Result<T>) -> Result<T> {
        let Self { mut refused, mut unknown, .. } = self;
        match outcome {
            Err(Error::Unsupported(more)) => refused.extend(more),
            outcome if refused.is_empty() && unknown.is_empty() => return outcome,
            _ => {}
        }
        // One unknown name and nothing else is most likely a slip of the pen.
        if refused.is_empty() && unknown.iter().map(|problem| &problem.message).all_equal() {
            return Err(Error::Invalid(unknown.remove(0)));
        }
        refused.extend(unknown);
        refused.sort_by_key(|problem| problem.span.map_or(usize::MAX, |span| span.start));
        Err(Error::Unsupported(refused.into_iter().unique_by(|problem| problem.message.clone()).collect()))
    }

    /// Does some work with errors pointing at this place, if it is known.
    fn at<T>(&mut self, span: Option<Span>, work: impl FnOnce(&mut Self) -> T) -> T {
        let around = self.cx.span;
        self.cx.span = span.or(around);
        let outcome = crate::deeper(|| work(self));
        self.cx.span = around;
        outcome
    }

    /// Records a form that we lack at the current place, and gives a stand-in for its value.
    fn refuse(&mut self, what: impl Into<String>) -> Typed {
        self.refused.push(Diagnostic::new(what).at(self.cx.span));
        self.cx.null()
    }

    /// Refuses each clause that is present, pointing at the first word of its name.
    fn refuse_clauses<const N: usize>(&mut self, clauses: [(bool, &str); N]) {
        for (_, name) in clauses.into_iter().filter(|(present, _)| *present) {
            self.refused.push(Diagnostic::new(name).at(name.split(' ').next().and_then(|word| self.source.find(word))));
        }
    }

    /// Whether a mistake may be only the effect of a stand-in, so that the walk should go on to list what else we lack.
    fn has_stand_ins(&self) -> bool {
        self.is_trial || !self.refused.is_empty() || !self.unknown.is_empty()
    }
}
