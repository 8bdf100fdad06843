//! Builds what has several inputs: joins, set operations and subqueries.

use datafusion_common::{JoinConstraint, JoinType, NullEquality, Spans};
use datafusion_expr::expr::{Exists, InSubquery};
use datafusion_expr::{Expr, Join, LogicalPlan, Subquery, Union};
use itertools::Itertools;

use super::build::{Builder, Rows, schema_of};
use super::calls::all;
use super::wrong;
use crate::Result;

fn joined(left: Rows, right: Rows, kind: JoinType, filter: Option<Expr>, nulls: NullEquality) -> Result<Rows> {
    let sides: &[&Rows] = match kind {
        JoinType::LeftSemi | JoinType::LeftAnti => &[&left],
        JoinType::RightSemi | JoinType::RightAnti => &[&right],
        _ => &[&left, &right],
    };
    let columns = sides.iter().flat_map(|side| side.columns.clone()).collect();
    let schema = schema_of(&sides.iter().flat_map(|side| side.plan.schema().columns()).collect_vec())?;
    let join = Join {
        left: left.plan,
        right: right.plan,
        on: vec![],
        filter,
        join_type: kind,
        join_constraint: JoinConstraint::On,
        schema,
        null_equality: nulls,
        null_aware: false,
        null_aware_value_keys: 0,
    };
    Ok(Rows { plan: LogicalPlan::Join(join).into(), columns })
}

/// Any join but a mark join.
pub(super) fn join(left: Rows, right: Rows, kind: JoinType, conditions: Vec<Expr>) -> Result<Rows> {
    joined(left, right, kind, all(conditions), NullEquality::NullEqualsNothing)
}

fn check_widths<'r>(inputs: impl IntoIterator<Item = &'r Rows>) -> Result<()> {
    match inputs.into_iter().map(|input| input.columns.len()).dedup().collect_vec()[..] {
        [_] => Ok(()),
        [] => wrong("a set operation has no input"),
        [one, other, ..] => wrong(format!("the inputs of a set operation have {one} and {other} columns")),
    }
}

impl Builder<'_> {
    pub(super) fn union(&mut self, inputs: Vec<Rows>) -> Result<Rows> {
        check_widths(&inputs)?;
        let columns = inputs[0].columns.iter().map(|column| self.fresh(&column.name)).collect_vec();
        let inputs = inputs.into_iter().map(|input| self.exact(input).map(|it| it.plan)).try_collect()?;
        Ok(Rows { plan: LogicalPlan::Union(Union { inputs, schema: schema_of(&columns)? }).into(), columns })
    }

    /// `INTERSECT` for a semi join, and `EXCEPT` for an anti join. `translate` knows them by their equality of NULLs,
    /// and counts copies unless the left side is distinct.
    pub(super) fn compare_sets(&mut self, left: Rows, right: Rows, kind: JoinType, all: bool) -> Result<Rows> {
        check_widths([&left, &right])?;
        let left = if all { self.exact(left)? } else { self.distinct(left)? };
        joined(left, self.exact(right)?, kind, None, NullEquality::NullEqualsNull)
    }

    pub(super) fn subquery(&mut self, rows: Rows) -> Result<Subquery> {
        Ok(Subquery { subquery: self.exact(rows)?.plan, outer_ref_columns: vec![], spans: Spans::new() })
    }

    pub(super) fn exists(&mut self, rows: Rows) -> Result<Expr> {
        Ok(Expr::Exists(Exists::new(self.subquery(rows)?, false)))
    }

    /// `value IN (SELECT item FROM rows)`.
    pub(super) fn is_among(&mut self, value: Expr, item: Expr, rows: Rows) -> Result<Expr> {
        let items = self.project(rows, vec![item])?;
        Ok(Expr::InSubquery(InSubquery::new(value.into(), self.subquery(items)?, false)))
    }

    /// The rows with one more column.
    pub(super) fn marked(&mut self, rows: Rows, mark: Expr) -> Result<Rows> {
        let values = rows.values().into_iter().chain([mark.alias("mark")]).collect();
        self.project(rows, values)
    }
}
