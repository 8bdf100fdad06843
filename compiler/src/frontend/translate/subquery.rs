//! Queries within a query, which may use its columns.

use std::mem;
use std::sync::Arc;

use datafusion_expr::{Expr, LogicalPlan, Operator};

use super::expression::comparison_of;
use super::scope::{Relation, Scope};
use super::{Translator, Typed};
use crate::Result;
use crate::node::{NodeId, Op};

/// The subqueries of the expressions over one scope.
#[derive(Default)]
pub(super) struct Recent {
    scope: Scope,
    subqueries: Vec<(Arc<LogicalPlan>, Relation)>,
}

impl Translator<'_> {
    /// A query that may use the columns of `scope`.
    pub(super) fn subquery(&mut self, plan: &LogicalPlan, scope: &Scope) -> Result<Relation> {
        self.outer.push(scope.clone());
        let around = (self.span.take(), mem::take(&mut self.recent));
        let relation = self.relation(plan);
        (self.span, self.recent) = around;
        self.outer.pop();
        relation
    }

    /// A subquery in an expression. The binder copies one that is both a key and an item, and each copy would be joined.
    pub(super) fn nested(&mut self, plan: &Arc<LogicalPlan>, scope: &Scope) -> Result<Relation> {
        // Only the ids of its columns show that a scope is of the same rows.
        if self.recent.scope != *scope || scope.columns().is_empty() {
            self.recent = Recent { scope: scope.clone(), subqueries: vec![] };
        }
        if let Some((_, relation)) = self.recent.subqueries.iter().find(|(known, _)| known == plan) {
            return Ok(relation.clone());
        }
        let relation = self.subquery(plan, scope)?;
        self.recent.subqueries.push((plan.clone(), relation.clone()));
        Ok(relation)
    }

    pub(super) fn has_subquery(&self, value: NodeId) -> bool {
        self.dag
            .pre_order(value)
            .any(|node| matches!(self.dag[node].op, Op::Exists | Op::AnyRow | Op::ScalarSubquery(_)))
    }

    pub(super) fn one_column(&mut self, plan: &Arc<LogicalPlan>, scope: &Scope) -> Result<(Relation, Typed)> {
        let relation = self.nested(plan, scope)?;
        let [field] = &relation.scope.fields[..] else { return self.invalid("the subquery must have one column") };
        let value = self.read(field)?;
        Ok((relation, value))
    }

    pub(super) fn any_row(
        &mut self,
        left: &Expr,
        operator: Operator,
        plan: &Arc<LogicalPlan>,
        scope: &Scope,
    ) -> Result<NodeId> {
        let left = self.expression(left, scope)?;
        let (relation, right) = self.one_column(plan, scope)?;
        let Some(comparison) = comparison_of(operator) else {
            return Ok(self.lacking(format!("ANY and ALL with the operator {operator}")).node);
        };
        let predicate = self.compare(comparison, left, right)?;
        Ok(self.add_fallible(Op::AnyRow, [relation.node, predicate]))
    }
}
