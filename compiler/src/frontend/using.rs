//! Finds in the syntax tree the columns that `USING` and `NATURAL` joins merge.

use datafusion_sql::sqlparser::ast::{JoinConstraint, JoinOperator, Select, TableFactor, TableWithJoins};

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

/// The name of each column that a join of a `SELECT` merges, or `None` for a `NATURAL` join, which may merge any.
pub(super) fn merged_names(select: &Select) -> Vec<Option<String>> {
    select.from.iter().flat_map(names_merged_in).collect()
}

pub(super) fn names_merged_in(from: &TableWithJoins) -> Vec<Option<String>> {
    let names = |constraint: &JoinConstraint| match constraint {
        JoinConstraint::Using(listed) => {
            listed.iter().filter_map(|it| it.0.last()?.as_ident()).map(|name| Some(normalized(name))).collect()
        }
        JoinConstraint::Natural => vec![None],
        _ => vec![],
    };
    constraints(from).into_iter().flat_map(names).collect()
}

pub(super) fn constraint_mut(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        _ => None,
    }
}

fn constraint(join: &JoinOperator) -> Option<&JoinConstraint> {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        _ => None,
    }
}

/// Whether each join that merges columns is `NATURAL`. A join follows those within its sides, and an alias hides them.
pub(super) fn which_are_natural(from: &TableWithJoins) -> Vec<bool> {
    let within = |factor: &TableFactor| match factor {
        TableFactor::NestedJoin { table_with_joins, alias: None } => which_are_natural(table_with_joins),
        _ => vec![],
    };
    let mut all = within(&from.relation);
    for join in &from.joins {
        all.extend(within(&join.relation));
        match constraint(&join.join_operator) {
            Some(JoinConstraint::Natural) => all.push(true),
            Some(JoinConstraint::Using(_)) => all.push(false),
            _ => {}
        }
    }
    all
}

fn constraints(from: &TableWithJoins) -> Vec<&JoinConstraint> {
    let own = from.joins.iter().filter_map(|join| constraint(&join.join_operator));
    let factors = [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation));
    let nested = factors.flat_map(|factor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => constraints(table_with_joins),
        _ => vec![],
    });
    own.chain(nested).collect()
}
