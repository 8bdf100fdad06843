//! Joins: `ON`, `USING`, `NATURAL` and `LATERAL`.

use datafusion_common::{JoinConstraint, JoinType, NullEquality};
use datafusion_expr::{Expr, Join, LogicalPlan};

use super::scope::{Content, Relation, Scope};
use super::{Translator, Typed};
use crate::Result;
use crate::frontend::aliased_join::lateral_join;
use crate::node::{Comparison, JoinKind, Op, Rename};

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
        _ => is_lateral(plan) || lateral_join(plan).is_some(),
    })
}

impl Translator<'_> {
    /// An input of a join. `before` has the columns of the tables before it in `FROM`, which only `LATERAL` can see.
    fn side(&mut self, plan: &LogicalPlan, before: &Scope) -> Result<Relation> {
        crate::deeper(|| match plan {
            _ if is_lateral(plan) => self.subquery(plan, before),
            LogicalPlan::Join(join) => self.join(join, before),
            LogicalPlan::SubqueryAlias(alias) if has_lateral(plan) => {
                Ok(self.side(&alias.input, before)?.renamed(&alias.schema))
            }
            LogicalPlan::Projection(renaming) if has_lateral(plan) => {
                let input = self.side(&renaming.input, before)?;
                self.project(input, &renaming.expr, &renaming.schema)
            }
            _ if let Some(join) = lateral_join(plan) => self.side(join, before),
            _ => self.relation(plan),
        })
    }

    pub(super) fn join(&mut self, join: &Join, before: &Scope) -> Result<Relation> {
        // No join that a user can write has this equality.
        if join.null_equality == NullEquality::NullEqualsNull {
            return self.intersect_or_except(join);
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
        let mut conjuncts = vec![];
        for (a, b) in &join.on {
            let (a, b) = (self.expression(a, &left.scope)?, self.expression(b, &right.scope)?);
            conjuncts.push(self.compare(Comparison::Equal, a, b)?);
        }
        if let Some(filter) = &join.filter {
            conjuncts.push(self.condition(filter, &both(&left, &right))?);
        }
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
        let predicate = self.dag.and(conjuncts);
        let mut joined = Relation { node: self.dag.join(kind, first.node, second.node, predicate), scope, order: None };
        if join.join_constraint == JoinConstraint::Using && yields_both {
            for (a, b) in &join.on {
                if let (Expr::Column(a), Expr::Column(b)) = (a, b)
                    && let (Some(a), Some(b)) = (left.scope.position(a), right.scope.position(b))
                {
                    self.merge(&mut joined, [a, left.scope.fields.len() + b], join.join_type)?;
                }
            }
        }
        Ok(joined)
    }

    /// Gives new ids to the columns of a side that a row may lack.
    fn null_extend(&mut self, side: &mut Relation) -> Vec<Rename> {
        let renames = self.dag.rename(side.scope.columns());
        side.scope.rename(&renames);
        renames
    }

    /// Makes the bare name of a `USING` column mean the side that a row has. The binder takes either side for it.
    fn merge(&mut self, joined: &mut Relation, sides: [usize; 2], join_type: JoinType) -> Result<()> {
        let [left, right] = sides.map(|side| joined.scope.fields[side].clone());
        joined.scope.fields[sides[1]].is_twin = true;
        let merged = match join_type {
            JoinType::Left => left.meaning(false).clone(),
            JoinType::Right => right.meaning(false).clone(),
            JoinType::Full => {
                let values = vec![self.read(&left, false)?, self.read(&right, false)?];
                let (nodes, arrow) = self.unify(values)?;
                let value = Typed { node: self.dag.add(Op::Coalesce, nodes), arrow: arrow.clone() };
                Content::Column(self.materialize(joined, [(left.name.as_str(), value)])[0], arrow)
            }
            _ => return Ok(()),
        };
        let earlier = [left.meaning(false), right.meaning(false)];
        for field in &mut joined.scope.fields {
            if field.name == left.name && earlier.contains(&field.meaning(false)) {
                field.merged = Some(merged.clone());
            }
        }
        Ok(())
    }
}
