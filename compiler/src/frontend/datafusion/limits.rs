//! Refuses a plan that is too deep or too large, before anything recurses over it, as DataFusion's hashing does.

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use crate::Result;
use crate::frontend::{MAX_DEPTH, MAX_SIZE, too_deep, too_large};

/// So many operators in a run of `AND` or `OR` count as one level.
const LEVEL: usize = 20;

pub(super) fn enforce(plan: &LogicalPlan) -> Result<()> {
    let mut size = Size(Ok(0));
    size.plan(plan, 0);
    size.0.map(drop)
}

struct Size(Result<usize>);

impl Size {
    /// Says whether to go on.
    fn count(&mut self, depth: usize) -> bool {
        match &mut self.0 {
            Ok(_) if depth > MAX_DEPTH * LEVEL => self.0 = Err(too_deep()),
            Ok(MAX_SIZE) => self.0 = Err(too_large()),
            Ok(size) => *size += 1,
            Err(_) => {}
        }
        self.0.is_ok()
    }

    fn plan(&mut self, plan: &LogicalPlan, depth: usize) {
        if self.count(depth) {
            // The visit has no error of its own.
            let _ = plan.apply_expressions(|expression| Ok(self.expression(expression, depth + LEVEL)));
            plan.inputs().into_iter().for_each(|input| self.plan(input, depth + LEVEL));
        }
    }

    fn expression(&mut self, expression: &Expr, depth: usize) -> TreeNodeRecursion {
        if !self.count(depth) {
            return TreeNodeRecursion::Stop;
        }
        let (subquery, step) = match expression {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => (None, 1),
            Expr::ScalarSubquery(subquery) => (Some(subquery), LEVEL),
            Expr::Exists(it) => (Some(&it.subquery), LEVEL),
            Expr::InSubquery(it) => (Some(&it.subquery), LEVEL),
            Expr::SetComparison(it) => (Some(&it.subquery), LEVEL),
            _ => (None, LEVEL),
        };
        subquery.into_iter().for_each(|subquery| self.plan(&subquery.subquery, depth + step));
        let _ = crate::deeper(|| expression.apply_children(|operand| Ok(self.expression(operand, depth + step))));
        TreeNodeRecursion::Continue
    }
}
