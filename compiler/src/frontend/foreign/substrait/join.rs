//! Joins and set operations.

use datafusion_common::JoinType;
use datafusion_expr::{BinaryExpr, Expr, Operator, lit};
use itertools::Itertools;
use substrait_prost::join_rel::JoinType as Kind;
use substrait_prost::set_rel::SetOp;
use substrait_prost::{CrossRel, JoinRel, SetRel};

use super::function::as_predicate;
use super::{Reader, required};
use crate::Result;
use crate::frontend::foreign::build::Rows;
use crate::frontend::foreign::{combine, lacking, wrong};

impl Reader<'_, '_> {
    pub(super) fn cross(&mut self, cross: &CrossRel) -> Result<Rows> {
        let (left, right) = (self.relation(cross.left.as_deref())?, self.relation(cross.right.as_deref())?);
        combine::join(left, right, JoinType::Inner, vec![])
    }

    pub(super) fn join(&mut self, join: &JoinRel) -> Result<Rows> {
        let (left, right) = (self.relation(join.left.as_deref())?, self.relation(join.right.as_deref())?);
        let both = [&left.columns[..], &right.columns].concat();
        let condition = join.expression.as_deref().map(|it| self.expression(it, &both)).transpose()?;
        let condition = condition.unwrap_or(lit(true));
        let kind = match join.r#type() {
            Kind::Inner => JoinType::Inner,
            Kind::Outer => JoinType::Full,
            Kind::Left => JoinType::Left,
            Kind::Right => JoinType::Right,
            Kind::LeftSemi => JoinType::LeftSemi,
            Kind::RightSemi => JoinType::RightSemi,
            Kind::LeftAnti => JoinType::LeftAnti,
            Kind::RightAnti => JoinType::RightAnti,
            Kind::LeftMark => JoinType::LeftMark,
            Kind::RightMark => JoinType::RightMark,
            Kind::Unspecified => return wrong("the type of a join is missing"),
            single @ (Kind::LeftSingle | Kind::RightSingle) => return lacking(single.as_str_name()),
        };
        let rows = match kind {
            JoinType::LeftMark => self.mark(left, right, condition)?,
            JoinType::RightMark => self.mark(right, left, condition)?,
            _ => combine::join(left, right, kind, vec![as_predicate(condition)])?,
        };
        self.filter(rows, join.post_join_filter.as_deref())
    }

    /// The mark is NULL if the condition is true for no row and NULL for some, as the value of an `IN` is.
    fn mark(&mut self, kept: Rows, other: Rows, condition: Expr) -> Result<Rows> {
        let is_of = |value: &Expr, side: &Rows| value.try_as_col().is_some_and(|column| side.columns.contains(column));
        let (value, item) = match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_of(&left, &kept) => (*left, *right),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_of(&right, &kept) => (*right, *left),
            condition => (lit(true), condition),
        };
        let found = self.builder.is_among(value, item, other)?;
        self.builder.marked(kept, found)
    }

    pub(super) fn set(&mut self, set: &SetRel) -> Result<Rows> {
        let mut inputs: Vec<_> = set.inputs.iter().map(|input| self.relation(Some(input))).try_collect()?;
        required(inputs.get(1), "the second input of a set operation")?;
        let (kind, all) = match set.op() {
            SetOp::UnionAll => return self.builder.union(inputs),
            SetOp::UnionDistinct => {
                let union = self.builder.union(inputs)?;
                return self.builder.distinct(union);
            }
            SetOp::Unspecified => return wrong("the kind of a set operation is missing"),
            SetOp::MinusMultiset => return lacking(SetOp::MinusMultiset.as_str_name()),
            SetOp::MinusPrimary => (JoinType::LeftAnti, false),
            SetOp::MinusPrimaryAll => (JoinType::LeftAnti, true),
            SetOp::IntersectionPrimary | SetOp::IntersectionMultiset => (JoinType::LeftSemi, false),
            SetOp::IntersectionMultisetAll => (JoinType::LeftSemi, true),
        };
        let mut rows = inputs.remove(0);
        // Here a match in any of the other inputs counts.
        if inputs.len() > 1 && (kind == JoinType::LeftAnti || set.op() == SetOp::IntersectionPrimary) {
            inputs = vec![self.builder.union(inputs)?];
        }
        // Each further input makes the plan deeper.
        let levels = inputs.len();
        for other in inputs {
            self.builder.enter()?;
            rows = self.builder.compare_sets(rows, other, kind, all)?;
        }
        (0..levels).for_each(|_| self.builder.leave());
        Ok(rows)
    }
}
