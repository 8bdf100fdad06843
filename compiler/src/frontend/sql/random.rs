//! `random`. Equal nodes are one node, so each draw is a hash of what tells it apart: its call, its row and its run.

use std::convert::Infallible;
use std::ops::ControlFlow::{Break, Continue};

use sqlparser::ast::{self, Expr, FunctionArguments, Ident, Query, Select, Visit};

use super::Binder;
use super::order::Tail;
use super::syntax::{dotted, operands, plain_argument};
use crate::build::Typed;
use crate::build::interval::{Term, value_of};
use crate::build::operand::as_whole;
use crate::build::relation::Relation;
use crate::build::share::free_columns;
use crate::build::slice::numbered;
use crate::{Result, functions};

/// Starts the name of a numbered call. No name that a query can spell has a zero byte.
const NUMBERED: &str = "random\0";
/// A double holds so many evenly spaced numbers below 1.
const DRAWS: i128 = 1 << 53;

/// Gives each call a name of its own, so that nothing takes two expressions or subqueries with one for the same.
pub fn number_calls(query: &mut Query) {
    let mut count = 0;
    let Continue(()) = ast::visit_expressions_mut::<_, Infallible, _>(query, |expression| {
        if let Expr::Function(call @ ast::Function { filter: None, over: None, null_treatment: None, .. }) = expression
            && let FunctionArguments::List(list) = &call.args
            && (list.args.len() <= 1
                && list.clauses.is_empty()
                && list.args.iter().all(|it| plain_argument(it).is_some()))
            && dotted(&call.name) == "random"
        {
            let span = ast::Spanned::span(&call.name);
            call.name = vec![Ident::with_span(span, format!("{NUMBERED}{count}"))].into();
            count += 1;
        }
        Continue(())
    });
}

/// The number that [`number_calls`] has given a call.
pub fn number_of(call: &ast::Function) -> Option<i64> {
    dotted(&call.name).strip_prefix(NUMBERED)?.parse().ok()
}

fn has_call(syntax: &impl Visit) -> bool {
    let is_call = |it: &Expr| matches!(it, Expr::Function(call) if number_of(call).is_some());
    ast::visit_expressions(syntax, |it| if is_call(it) { Break(()) } else { Continue(()) }).is_break()
}

impl<'q> Binder<'q> {
    /// Whether a `SELECT` may call `random`, and so needs its rows numbered.
    pub fn may_draw(&mut self, select: &Select, tails: &[Tail<'q>]) -> bool {
        if has_call(&select.group_by) {
            self.refuse("random in GROUP BY, which can name a select item that has it");
        }
        has_call(&select.projection)
            || [&select.selection, &select.having, &select.qualify].into_iter().any(has_call)
            || has_call(&select.named_window)
            || has_call(&select.distinct)
            || tails.iter().flat_map(Tail::keys).any(has_call)
    }

    /// From here on, `random` draws once for each of these rows.
    pub fn number_for_draws(&mut self, rows: Relation) -> Relation {
        let (rows, number) = match rows.order {
            Some(order) => (rows, self.cx.dag.column(order)),
            None => numbered(&mut self.cx, rows),
        };
        self.scope.level.row_number = Some(number);
        rows
    }

    /// Rows that are worked out again and again have the same numbers each time, and so would get the same draws.
    pub fn check_draws(&mut self, rows: &Relation) {
        let dag = &self.cx.dag;
        let is_repeated = || !free_columns(dag, rows.node).is_empty() || !dag.free_work_tables(rows.node).is_empty();
        if self.scope.level.has_drawn && is_repeated() {
            self.refuse("random in a correlated subquery, or in the step of a recursion");
        }
    }

    pub fn draw(&mut self, call: &'q Expr, number: i64) -> Result<Typed> {
        let Some(row) = self.scope.level.row_number.filter(|_| self.lambda_parameters.is_empty()) else {
            return Ok(self.refuse("random in FROM, in VALUES, in a lambda, or after DISTINCT or a set operation"));
        };
        self.scope.level.has_drawn = true;
        let (seed, cx) = (self.values(operands(call))?.pop(), &mut self.cx);
        let mut hashed = match seed {
            Some(seed) => vec![as_whole(cx, seed, "the seed of random").map(|seed| Term::Value(cx.typed(seed)))?],
            None => vec![functions::call(cx, "now", vec![])?, Term::Value(cx.literal(number))],
        };
        // The last operand keeps these draws apart from those of a sample with the same seed.
        hashed.extend([cx.typed(row), cx.literal(-1)].map(Term::Value));
        let bits = functions::call(cx, "hash64", hashed).map(|bits| value_of(cx, bits).node)?;
        Ok(cx.formula([bits], |[bits]| (bits % DRAWS).double() / DRAWS))
    }
}
