//! Keeps from the binder a query that is too deep or too large for it.

use std::ops::ControlFlow::{self, Break, Continue};

use rustc_hash::FxHashMap;
use sqlparser::ast::{BinaryOperator, Expr, ObjectName, Query, Select, SetExpr, TableFactor, VisitMut, VisitorMut};

use super::syntax::{normalized, take};
use crate::frontend::{MAX_DEPTH, MAX_TABLES, too_deep};
use crate::{Error, Result};

/// Balances each run of `AND` or `OR` on the way, so that its length adds little depth.
pub fn enforce(query: &mut Query) -> Result<()> {
    query.visit(&mut Limits::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct Limits {
    /// The depth of each part that has been entered and not left.
    levels: Vec<usize>,
    queries: Vec<OpenQuery>,
    /// How many tables each CTE names, through other CTEs too.
    ctes: FxHashMap<String, usize>,
}

struct OpenQuery {
    tables: usize,
    /// Its CTEs that are yet to be visited, the next one last. They come before any other query in it.
    ctes: Vec<String>,
}

impl Limits {
    fn enter(&mut self, more: usize) -> ControlFlow<Error> {
        let depth = self.levels.last().unwrap_or(&0) + more;
        self.levels.push(depth);
        if depth > MAX_DEPTH { Break(too_deep()) } else { Continue(()) }
    }

    /// A correlated CTE is bound again at each use, so a chain that each use the last twice takes exponential time.
    fn count(&mut self, tables: usize) -> ControlFlow<Error> {
        let Some(query) = self.queries.last_mut() else { return Continue(()) };
        query.tables += tables;
        if query.tables > MAX_TABLES {
            return Break(Error::Limit(format!("with its CTEs written out, the query names over {MAX_TABLES} tables")));
        }
        Continue(())
    }

    fn leave(&mut self) -> ControlFlow<Error> {
        self.levels.pop();
        Continue(())
    }
}

impl VisitorMut for Limits {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let (mut body, mut depth) = (&*query.body, 1 + query.with.as_ref().map_or(0, |with| with.cte_tables.len()));
        while let SetExpr::SetOperation { left, .. } = body {
            (body, depth) = (left, depth + 1);
        }
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables).rev().map(|cte| normalized(&cte.alias.name));
        self.queries.push(OpenQuery { tables: 0, ctes: ctes.collect() });
        self.enter(depth)
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        let tables = self.queries.pop().map_or(0, |query| query.tables);
        match self.queries.last_mut().and_then(|outer| outer.ctes.pop()) {
            Some(name) => {
                let most = self.ctes.entry(name).or_default();
                *most = tables.max(*most);
            }
            None => self.count(tables)?,
        }
        self.leave()
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Error> {
        let cte = name.0.last().and_then(|part| self.ctes.get(&normalized(part.as_ident()?)));
        self.count(1 + cte.unwrap_or(&0))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.enter(matches!(factor, TableFactor::Pivot { .. } | TableFactor::Unpivot { .. }).into())
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<Error> {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        self.enter(select.from.iter().map(|from| 1 + from.joins.len()).sum::<usize>().saturating_sub(1))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Error> {
        self.leave()
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        if let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expression {
            let (run, mut operands, mut stack) = (op.clone(), vec![], vec![]);
            stack.push(take(expression));
            while let Some(next) = stack.pop() {
                match next {
                    Expr::BinaryOp { left, op, right } if op == run => stack.extend([*right, *left]),
                    operand => operands.push(operand),
                }
            }
            *expression = balanced(&mut operands, &run);
        }
        self.enter(1)
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.leave()
    }
}

pub fn balanced(operands: &mut [Expr], op: &BinaryOperator) -> Expr {
    if let [only] = operands {
        return take(only);
    }
    let (left, right) = operands.split_at_mut(operands.len() / 2);
    Expr::BinaryOp { left: balanced(left, op).into(), op: op.clone(), right: balanced(right, op).into() }
}
