//! Finds in the syntax tree the columns that `USING` and `NATURAL` joins merge.

use std::ops::ControlFlow::{self, Continue};

use datafusion_sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, Query, Select, TableFactor, TableWithJoins, Visit, Visitor,
};
use datafusion_sql::sqlparser::tokenizer::Location;

use super::syntax::normalized;

/// Whether a `USING` or `NATURAL` join here can give a bare name another value than a qualified one.
pub(super) fn merges_columns(from: &TableWithJoins) -> bool {
    let nested = |factor: &TableFactor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if merges_columns(table_with_joins));
    nested(&from.relation)
        || from.joins.iter().any(|join| {
            use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
            nested(&join.relation)
                || matches!(
                    &join.join_operator,
                    Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
                        if matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
                )
        })
}

/// Where the conditions of a `SELECT` have a bare name that its joins may have merged, and how many of them may have.
pub(super) fn merged_names(select: &Select) -> Vec<(Location, usize)> {
    let constraints: Vec<&JoinConstraint> = select.from.iter().flat_map(constraints).collect();
    let mut names = BareNames::default();
    let Continue(()) = select.selection.visit(&mut names);
    for constraint in &constraints {
        if let JoinConstraint::On(condition) = constraint {
            let Continue(()) = condition.visit(&mut names);
        }
    }
    let merges = |name: &Ident, constraint: &JoinConstraint| match constraint {
        JoinConstraint::Using(listed) => {
            listed.iter().filter_map(|it| it.0.last()?.as_ident()).any(|it| normalized(it) == normalized(name))
        }
        other => *other == JoinConstraint::Natural,
    };
    let count = |name: &Ident| (name.span.start, constraints.iter().filter(|it| merges(name, it)).count());
    names.found.iter().map(count).filter(|(_, joins)| *joins > 0).collect()
}

fn constraints(from: &TableWithJoins) -> Vec<&JoinConstraint> {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    let own = from.joins.iter().filter_map(|join| match &join.join_operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        _ => None,
    });
    let factors = [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation));
    let nested = factors.flat_map(|factor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => constraints(table_with_joins),
        _ => vec![],
    });
    own.chain(nested).collect()
}

/// Skips subqueries, which have names of their own.
#[derive(Default)]
struct BareNames {
    found: Vec<Ident>,
    depth: usize,
}

impl Visitor for BareNames {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Self::Break> {
        if let (Expr::Identifier(name), 0) = (expression, self.depth) {
            self.found.push(name.clone());
        }
        Continue(())
    }
}
