//! Keeps `LATERAL` in the bound plan. The binder drops it if only a subquery within names the tables before it.

use std::mem;

use datafusion_common::{Result, Spans};
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{LogicalPlan, Subquery};
use datafusion_sql::sqlparser::ast::TableFactor;

#[derive(Debug)]
pub(super) struct LateralPlanner;

impl RelationPlanner for LateralPlanner {
    fn plan_relation(
        &self,
        mut factor: TableFactor,
        binder: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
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
