//! Joins, including those into which DataFusion's optimiser turns subqueries.

use datafusion_common::{JoinType, NullEquality};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{BinaryExpr, Distinct, Expr, Join, LogicalPlan, Operator};
use itertools::Itertools;

use super::{Reader, Scope, invalid};
use crate::build::join::{Join as Kind, join, with_mark};
use crate::build::logic::compare;
use crate::build::relation::Relation;
use crate::build::subquery::{any_match, exists};
use crate::frontend::import::lacking;
use crate::node::Comparison;
use crate::{Diagnostic, Error, Result};

fn has_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => has_lateral(&alias.input),
        LogicalPlan::Join(join) => has_lateral(&join.left) || has_lateral(&join.right),
        _ => matches!(plan, LogicalPlan::Subquery(_)),
    }
}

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

impl<'p> Reader<'_, 'p> {
    pub(super) fn join(&mut self, plan: &'p Join) -> Result<Relation> {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi};
        check_set_operation(plan)?;
        let ((left, left_scope), enclosing) = (self.input(&plan.left)?, self.outer.len());
        if has_lateral(&plan.right) {
            if matches!(plan.join_type, Right | Full | RightSemi | RightAnti | RightMark) {
                return lacking("LATERAL in a RIGHT or FULL JOIN");
            }
            self.outer.push(left_scope.clone());
        }
        let (right, right_scope) = self.input(&plan.right)?;
        self.outer.truncate(enclosing);

        let mut keys = plan.on.iter().map(|(a, b)| (a, b)).collect_vec();
        let mut filters = plan.filter.as_ref().map(split_conjunction).unwrap_or_default();
        if plan.null_aware
            && keys.is_empty()
            && let Some(pair) = filters.first().and_then(|first| tested(plan, first))
        {
            keys.push(pair);
            filters.remove(0);
        }
        let (has_in, mut conditions) = (plan.null_aware && !keys.is_empty(), vec![]);
        for (at, (a, b)) in keys.into_iter().enumerate() {
            let matches_nulls = plan.null_equality == NullEquality::NullEqualsNull && !(has_in && at == 0);
            let (a, b) = (self.value(a, &left_scope)?, self.value(b, &right_scope)?);
            conditions.push(compare(self.cx, if matches_nulls { Comparison::Same } else { Comparison::Equal }, a, b)?);
        }
        if !filters.is_empty() {
            let schema = left_scope.schema.join(&right_scope.schema).map_err(invalid)?.into();
            let both = Scope { schema, fields: [left_scope.fields, right_scope.fields].concat() };
            for filter in filters {
                conditions.push(self.condition(filter, &both)?);
            }
        }

        let cx = &mut *self.cx;
        let equality_of_in = has_in.then(|| conditions.remove(0)).filter(|_| plan.null_aware_value_keys <= 1);
        let condition = cx.dag.and(conditions);
        let exchanges = matches!(plan.join_type, RightSemi | RightAnti | RightMark);
        let (first, second) = if exchanges { (right, left) } else { (left, right) };
        let kind = match (plan.join_type, equality_of_in) {
            (LeftAnti | LeftMark, Some(equality)) => {
                let candidates = second.filter(cx, condition);
                let found = any_match(cx, &candidates, equality);
                let missing = cx.dag.not(found);
                return Ok(if plan.join_type == LeftAnti {
                    first.filter(cx, missing)
                } else {
                    with_mark(cx, first, found)
                });
            }
            (kind, _) if plan.null_aware => {
                return lacking(format!("a null-aware {kind} join other than an IN of one value"));
            }
            (LeftMark | RightMark, _) => {
                let matches = second.filter(cx, condition);
                let found = exists(cx, &matches);
                return Ok(with_mark(cx, first, found));
            }
            (Inner, _) => Kind::Inner,
            (Left, _) => Kind::Left,
            (Right, _) => Kind::Right,
            (Full, _) => Kind::Full,
            (LeftSemi | RightSemi, _) => Kind::Semi,
            (LeftAnti | RightAnti, _) => Kind::Anti,
        };
        Ok(join(cx, kind, first, second, Some(condition)))
    }
}
