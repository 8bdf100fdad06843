//! Gives `*` over `USING` and `NATURAL` joins its standard order: the merged columns, then the rest of each side.
//!
//! The binder expands `*` in the order of its input's schema, and keeps one copy of a merged column, wherever that
//! stands. So such a join gets a marker in the syntax tree, and its schema is reordered once it is bound. Translation
//! finds a join's columns by name, and does not notice.

use std::mem;

use datafusion_common::{DFSchema, Result};
use datafusion_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion_expr::{Expr, JoinConstraint, LogicalPlan};
use datafusion_sql::sqlparser::ast::{Ident, Select, SelectItem, TableAlias, TableFactor, TableWithJoins};

use super::note::HIDDEN;
use super::using::{names_merged_in, which_are_natural};

pub(super) fn mark_joins(select: &mut Select) {
    if !select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_))) {
        return;
    }
    for from in select.from.iter_mut().filter(|from| !names_merged_in(from).is_empty()) {
        let joined = TableWithJoins { relation: from.relation.clone(), joins: mem::take(&mut from.joins) };
        from.relation = in_standard_order(joined);
    }
}

/// The join with its marker.
pub(super) fn in_standard_order(joined: TableWithJoins) -> TableFactor {
    let alias =
        TableAlias { explicit: true, name: Ident::with_quote('"', HIDDEN.to_string()), columns: vec![], at: None };
    TableFactor::NestedJoin { table_with_joins: joined.into(), alias: Some(alias) }
}

#[derive(Debug)]
pub(super) struct MergedFirst;

impl RelationPlanner for MergedFirst {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let joined = match relation {
            TableFactor::NestedJoin { table_with_joins, alias: Some(alias) }
                if alias.name.value.starts_with(HIDDEN) =>
            {
                table_with_joins
            }
            other => return Ok(RelationPlanning::Original(other.into())),
        };
        let mut natural = which_are_natural(&joined).into_iter();
        let mut plan = context.plan(TableFactor::NestedJoin { table_with_joins: joined, alias: None })?;
        let order = standard_order(&plan, &mut natural).concat();
        if let LogicalPlan::Join(join) = &mut plan {
            let field = |at| {
                let (table, field) = join.schema.qualified_field(at);
                (table.cloned(), field.clone())
            };
            let fields = order.into_iter().map(field).collect();
            join.schema = DFSchema::new_with_metadata(fields, join.schema.metadata().clone())?.into();
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()))
    }
}

/// For each column of `*`, the positions of its copies in the schema. A `NATURAL` join merges in the left side's
/// order, and `USING` in the order of its list. `natural` is from [`which_are_natural`].
fn standard_order(plan: &LogicalPlan, natural: &mut impl Iterator<Item = bool>) -> Vec<Vec<usize>> {
    let width = |plan: &LogicalPlan| plan.schema().fields().len();
    let join = match plan {
        LogicalPlan::Join(join) if width(&join.left) + width(&join.right) == width(plan) => join,
        _ => return (0..width(plan)).map(|at| vec![at]).collect(),
    };
    let [mut left, mut right] = [&join.left, &join.right].map(|side| crate::deeper(|| standard_order(side, natural)));
    right.iter_mut().flatten().for_each(|at| *at += width(&join.left));
    let find = |columns: &[Vec<usize>], key: &Expr| {
        let at = join.schema.maybe_index_of_column(key.try_as_col()?)?;
        columns.iter().position(|copies| copies.contains(&at))
    };
    let keys = join.on.iter().filter(|_| join.join_constraint == JoinConstraint::Using);
    let mut pairs: Vec<(usize, usize)> = keys.filter_map(|(a, b)| find(&left, a).zip(find(&right, b))).collect();
    if join.join_constraint == JoinConstraint::Using && natural.next() == Some(true) {
        pairs.sort_unstable();
    }
    let merge = |(a, b): (usize, usize)| [mem::take(&mut left[a]), mem::take(&mut right[b])].concat();
    let merged: Vec<Vec<usize>> = pairs.into_iter().map(merge).collect();
    [merged, left, right].concat()
}
