//! Joins, including those into which DataFusion's optimiser turns subqueries.

use datafusion_common::{JoinType, NullEquality};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{BinaryExpr, Distinct, Expr, Join, LogicalPlan, Operator, binary_expr};

use super::{Reader, Scope, invalid};
use crate::frontend::foreign::build::Rows;
use crate::frontend::foreign::{combine, lacking};
use crate::frontend::translate::has_lateral;
use crate::{Diagnostic, Error, Result};

fn is_distinct(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_distinct(&alias.input),
        LogicalPlan::Aggregate(aggregate) => !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]),
        LogicalPlan::Join(join) => {
            matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti) && is_distinct(&join.left)
        }
        _ => matches!(plan, LogicalPlan::Distinct(Distinct::All(_))),
    }
}

/// DataFusion plans `INTERSECT ALL` and `EXCEPT ALL` as joins that do not count copies. Neither the join nor the set
/// operation is then sure to be what was meant.
fn check_set_operation(join: &Join) -> Result<()> {
    let name = match join.join_type {
        JoinType::LeftSemi => "INTERSECT ALL",
        JoinType::LeftAnti => "EXCEPT ALL",
        _ => return Ok(()),
    };
    let compares_rows = [&join.left, &join.right].iter().all(|side| side.schema().fields().len() == join.on.len());
    if join.null_equality == NullEquality::NullEqualsNull
        && compares_rows
        && join.filter.is_none()
        && !is_distinct(&join.left)
    {
        let problem = Diagnostic::new(format!("{name} as DataFusion plans it, with a join that does not count copies"));
        return Err(Error::Unsupported(vec![problem.with_help("give the query as SQL")]));
    }
    Ok(())
}

/// The two sides of the `IN` that a null-aware join stands for, if it still leads the filter.
fn tested<'j>(join: &Join, first: &'j Expr) -> Option<(&'j Expr, &'j Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = first else { return None };
    let is_of = |value: &Expr, side: &LogicalPlan| value.column_refs().iter().all(|it| side.schema().has_column(it));
    let mut orders = [(&**left, &**right), (right, left)].into_iter();
    orders.find(|(value, item)| is_of(value, &join.left) && is_of(item, &join.right))
}

impl Reader<'_, '_> {
    pub(super) fn join(&mut self, join: &Join) -> Result<Rows> {
        check_set_operation(join)?;
        let (left, left_scope) = self.input(&join.left)?;
        let enclosing = self.outer.len();
        self.outer.extend(has_lateral(&join.right).then(|| left_scope.clone()));
        let (right, right_scope) = self.input(&join.right)?;
        self.outer.truncate(enclosing);

        let mut keys = join.on.iter().map(|(a, b)| (a, b)).collect::<Vec<_>>();
        let mut filters = join.filter.as_ref().map(split_conjunction).unwrap_or_default();
        if join.null_aware
            && keys.is_empty()
            && let Some(pair) = filters.first().and_then(|first| tested(join, first))
        {
            keys.push(pair);
            filters.remove(0);
        }
        let mut pairs = vec![];
        for (a, b) in keys {
            pairs.push((self.expression(a, &left_scope)?, self.expression(b, &right_scope)?));
        }
        let test = (join.null_aware && !pairs.is_empty()).then(|| pairs.remove(0));
        let equals = match join.null_equality {
            NullEquality::NullEqualsNothing => Operator::Eq,
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        };
        let mut conditions: Vec<_> = pairs.into_iter().map(|(a, b)| binary_expr(a, equals, b)).collect();
        if !filters.is_empty() {
            let schema = left_scope.schema.join(&right_scope.schema).map_err(invalid)?.into();
            let both = Scope { schema, columns: [left_scope.columns, right_scope.columns].concat() };
            conditions.extend(self.expressions(filters, &both)?);
        }

        match (join.join_type, test) {
            (JoinType::LeftAnti | JoinType::LeftMark, Some((value, item))) if join.null_aware_value_keys <= 1 => {
                let found = self.builder.is_among(value, item, right.filter(conditions))?;
                match join.join_type {
                    JoinType::LeftAnti => Ok(left.filter([datafusion_expr::not(found)])),
                    _ => self.builder.marked(left, found),
                }
            }
            (kind, _) if join.null_aware => lacking(format!("a null-aware {kind} join other than an IN of one value")),
            (kind @ (JoinType::LeftMark | JoinType::RightMark), _) => {
                let (kept, other) = if kind == JoinType::LeftMark { (left, right) } else { (right, left) };
                let found = self.builder.exists(other.filter(conditions))?;
                self.builder.marked(kept, found)
            }
            (kind, _) => combine::join(left, right, kind, conditions),
        }
    }
}
