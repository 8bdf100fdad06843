//! Joins, and what a `LATERAL` subquery in one can see.

use datafusion_common::{JoinType, NullEquality};
use datafusion_expr::{Join, LogicalPlan};

use super::Translator;
use super::scope::{Relation, Scope};
use crate::node::{JoinKind, Rename};
use crate::{Error, Result};

fn is_lateral(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            _ => return matches!(plan, LogicalPlan::Subquery(_)),
        };
    }
}

pub(in crate::frontend) fn has_lateral(plan: &LogicalPlan) -> bool {
    crate::deeper(|| match plan {
        LogicalPlan::SubqueryAlias(alias) => has_lateral(&alias.input),
        LogicalPlan::Join(join) => has_lateral(&join.left) || has_lateral(&join.right),
        _ => is_lateral(plan),
    })
}

impl Translator<'_> {
    /// An input of a join. `before` has the columns of the tables before it in `FROM`, which only `LATERAL` can see.
    fn side(&mut self, plan: &LogicalPlan, before: &Scope) -> Result<Relation> {
        crate::deeper(|| match plan {
            _ if is_lateral(plan) => self.subquery(plan, before),
            LogicalPlan::Join(join) => self.join(join, before),
            _ => self.relation(plan),
        })
    }

    pub(super) fn join(&mut self, join: &Join, before: &Scope) -> Result<Relation> {
        // No join that a user can write has this equality.
        if join.null_equality == NullEquality::NullEqualsNull {
            return self.intersect_or_except(join);
        }
        if !join.on.is_empty() {
            return Err(Error::internal("a join has keys beside its condition"));
        }
        let mut left = self.side(&join.left, before)?;
        let mut visible = before.clone();
        if !matches!(join.join_type, JoinType::Right | JoinType::Full) && has_lateral(&join.right) {
            visible.fields.extend(left.scope.fields.iter().cloned());
        }
        let mut right = self.side(&join.right, &visible)?;
        let both = |left: &Relation, right: &Relation| Scope {
            fields: [&left.scope.fields[..], &right.scope.fields].concat(),
            behind: vec![],
        };
        let condition = join.filter.as_ref().map(|it| self.condition(it, &both(&left, &right))).transpose()?;
        let kind = match join.join_type {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left => JoinKind::Left(self.null_extend(&mut right)),
            JoinType::Right => JoinKind::Left(self.null_extend(&mut left)),
            JoinType::Full => JoinKind::Full { left: self.null_extend(&mut left), right: self.null_extend(&mut right) },
            JoinType::LeftSemi | JoinType::RightSemi => JoinKind::Semi,
            JoinType::LeftAnti | JoinType::RightAnti => JoinKind::Anti,
            JoinType::LeftMark | JoinType::RightMark => {
                self.lacking("mark joins");
                return Ok(self.stand_in(&join.schema));
            }
        };
        let (first, second) = match join.join_type {
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => (&right, &left),
            _ => (&left, &right),
        };
        let yields_both = !matches!(kind, JoinKind::Semi | JoinKind::Anti);
        let scope = if yields_both { both(&left, &right) } else { Scope { behind: vec![], ..first.scope.clone() } };
        let predicate = self.dag.and(condition);
        Ok(Relation { node: self.dag.join(kind, first.node, second.node, predicate), scope, order: None })
    }

    /// Gives new ids to the columns of a side that a row may lack.
    fn null_extend(&mut self, side: &mut Relation) -> Vec<Rename> {
        let renames = self.dag.rename(side.scope.columns());
        side.scope.rename(&renames);
        renames
    }
}
