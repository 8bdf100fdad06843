//! Keeps `LATERAL` in the bound plan. The binder drops it if only a subquery within names the tables before it, and
//! makes a join with an alias look like a subquery, which could not name them.

use std::mem;

use datafusion_common::{Result, Spans};
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{Filter, LogicalPlan, ScalarUDF, Subquery, lit};
use datafusion_sql::sqlparser::ast::TableFactor;

use super::note::Note;
use super::translate::has_lateral;

/// The label of an always true filter that marks a join with an alias.
const ALIASED_JOIN: &str = "aliased join";

/// The join, if the plan is one that has an alias and a `LATERAL`, below whatever renames its columns.
pub(super) fn aliased_join(mut plan: &LogicalPlan) -> Option<&LogicalPlan> {
    while let LogicalPlan::Projection(renaming) = plan {
        plan = &renaming.input;
    }
    let LogicalPlan::Filter(filter) = plan else { return None };
    Note::on(&filter.predicate).filter(|(note, _)| note.label == ALIASED_JOIN).map(|_| &*filter.input)
}

#[derive(Debug)]
pub(super) struct LateralPlanner;

impl RelationPlanner for LateralPlanner {
    fn plan_relation(
        &self,
        mut factor: TableFactor,
        binder: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::NestedJoin { alias: alias @ Some(_), .. } = &mut factor {
            let alias = alias.take();
            let mut plan = binder.plan(factor)?;
            if has_lateral(&plan) {
                let mark = ScalarUDF::from(Note { span: None, label: ALIASED_JOIN.into() }).call(vec![lit(true)]);
                plan = LogicalPlan::Filter(Filter::try_new(mark, plan.into())?);
            }
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()));
        }
        let was_lateral =
            if let TableFactor::Derived { lateral, .. } = &mut factor { mem::take(lateral) } else { false };
        if !was_lateral {
            return Ok(RelationPlanning::Original(factor.into()));
        }
        let mut plan = binder.plan(factor)?;
        // Otherwise the binder marks it so itself.
        if plan.all_out_ref_exprs().is_empty() {
            let (subquery, spans) = (plan.into(), Spans::new());
            plan = LogicalPlan::Subquery(Subquery { subquery, outer_ref_columns: vec![], spans });
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()))
    }
}
