//! Joins and set operations.

use itertools::Itertools;
use substrait_prost::join_rel::JoinType;
use substrait_prost::set_rel::SetOp;
use substrait_prost::{CrossRel, JoinRel, SetRel};

use super::{Reader, required};
use crate::Result;
use crate::build::join::{Join, join, with_mark};
use crate::build::relation::Relation;
use crate::build::set::{except, intersect, union_all};
use crate::build::subquery::any_match;
use crate::frontend::import::{lacking, wrong};

impl Reader<'_> {
    pub(super) fn cross(&mut self, cross: &CrossRel) -> Result<Relation> {
        let (left, right) = (self.relation(cross.left.as_deref())?, self.relation(cross.right.as_deref())?);
        Ok(join(self.cx, Join::Inner, left, right, None))
    }

    pub(super) fn join(&mut self, it: &JoinRel) -> Result<Relation> {
        let (left, right) = (self.relation(it.left.as_deref())?, self.relation(it.right.as_deref())?);
        let condition = match &it.expression {
            Some(condition) => self.condition(condition, &[&left.fields[..], &right.fields].concat())?,
            None => self.cx.dag.literal(true),
        };
        // A mark join has no kind of its own.
        let (kind, first, second) = match it.r#type() {
            JoinType::Inner => (Some(Join::Inner), left, right),
            JoinType::Outer => (Some(Join::Full), left, right),
            JoinType::Left => (Some(Join::Left), left, right),
            JoinType::Right => (Some(Join::Right), left, right),
            JoinType::LeftSemi => (Some(Join::Semi), left, right),
            JoinType::RightSemi => (Some(Join::Semi), right, left),
            JoinType::LeftAnti => (Some(Join::Anti), left, right),
            JoinType::RightAnti => (Some(Join::Anti), right, left),
            JoinType::LeftMark => (None, left, right),
            JoinType::RightMark => (None, right, left),
            JoinType::Unspecified => return wrong("the type of a join is missing"),
            single @ (JoinType::LeftSingle | JoinType::RightSingle) => return lacking(single.as_str_name()),
        };
        let rows = if let Some(kind) = kind {
            let predicate = self.as_predicate(condition);
            join(self.cx, kind, first, second, Some(predicate))
        } else {
            let mark = any_match(self.cx, &second, condition);
            with_mark(self.cx, first, mark)
        };
        self.filter(rows, it.post_join_filter.as_deref())
    }

    pub(super) fn set(&mut self, set: &SetRel) -> Result<Relation> {
        let mut inputs: Vec<_> = set.inputs.iter().map(|input| self.relation(Some(input))).try_collect()?;
        required(inputs.get(1), "the second input of a set operation")?;
        let (subtracts, all) = match set.op() {
            SetOp::UnionAll => return union_all(self.cx, inputs),
            SetOp::UnionDistinct => return union_all(self.cx, inputs).map(|rows| rows.distinct(self.cx)),
            SetOp::Unspecified => return wrong("the kind of a set operation is missing"),
            SetOp::MinusMultiset => return lacking(SetOp::MinusMultiset.as_str_name()),
            SetOp::MinusPrimary => (true, false),
            SetOp::MinusPrimaryAll => (true, true),
            SetOp::IntersectionPrimary | SetOp::IntersectionMultiset => (false, false),
            SetOp::IntersectionMultisetAll => (false, true),
        };
        let (first, combine) = (inputs.remove(0), if subtracts { except } else { intersect });
        // Here a match in any of the other inputs counts.
        if inputs.len() > 1 && (subtracts || set.op() == SetOp::IntersectionPrimary) {
            inputs = vec![union_all(self.cx, inputs)?];
        }
        // Each further input makes the plan deeper.
        self.nested(inputs.len(), |this| inputs.into_iter().try_fold(first, |a, b| combine(this.cx, a, b, all)))
    }
}
