//! Binds a join that has an alias. The binder would show both copies of a merged column, and would make the join look
//! like a subquery, in which a `LATERAL` could not name the tables before it.

use datafusion_common::Result;
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::utils::expand_wildcard;
use datafusion_expr::{Filter, LogicalPlan, Projection, ScalarUDF, lit};
use datafusion_sql::sqlparser::ast::TableFactor;

use super::note::Note;
use super::star::in_standard_order;
use super::translate::has_lateral;
use super::using::names_merged_in;

/// The label of an always true filter that marks such a join, if it has a `LATERAL`.
const ALIASED_JOIN: &str = "aliased join";

/// The join, if the plan is a marked one below whatever renames its columns.
pub(super) fn lateral_join(mut plan: &LogicalPlan) -> Option<&LogicalPlan> {
    while let LogicalPlan::Projection(renaming) = plan {
        plan = &renaming.input;
    }
    let LogicalPlan::Filter(filter) = plan else { return None };
    Note::on(&filter.predicate).filter(|(note, _)| note.label == ALIASED_JOIN).map(|_| &*filter.input)
}

#[derive(Debug)]
pub(super) struct AliasedJoins;

impl RelationPlanner for AliasedJoins {
    fn plan_relation(&self, factor: TableFactor, binder: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        let TableFactor::NestedJoin { table_with_joins, alias: alias @ Some(_) } = factor else {
            return Ok(RelationPlanning::Original(factor.into()));
        };
        let merges = !names_merged_in(&table_with_joins).is_empty();
        let mut plan = binder.plan(in_standard_order(*table_with_joins))?;
        if has_lateral(&plan) {
            let mark = ScalarUDF::from(Note { span: None, label: ALIASED_JOIN.into() }).call(vec![lit(true)]);
            plan = LogicalPlan::Filter(Filter::try_new(mark, plan.into())?);
        }
        if merges {
            let columns = expand_wildcard(plan.schema(), &plan, None)?;
            plan = LogicalPlan::Projection(Projection::try_new(columns, plan.into())?);
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
    }
}
