//! What is proved of one operation from the facts about its operands. A primitive's `prove` works with these.

use std::sync::Arc;

use super::Expression;
use crate::eval::operate;
use crate::node::{Op, Range, Repr, Type, Value};

/// The least and greatest value of a float, both finite.
pub(crate) type Interval = (f64, f64);

#[derive(Clone, Copy)]
pub(crate) struct Proof {
    /// For an exact result: a range within its type's.
    pub(super) range: Option<Range>,
    /// For a float result.
    pub(super) interval: Option<Interval>,
    /// Whether the operation itself can raise an error.
    pub(super) may_fail: bool,
    /// Whether it can give NULL where no operand is NULL.
    pub(super) adds_nulls: bool,
}

impl Proof {
    /// It never fails, and may give any value of its type.
    pub const SAFE: Self = Self { range: None, interval: None, may_fail: false, adds_nulls: false };
    pub const MAY_FAIL: Self = Self { may_fail: true, ..Self::SAFE };
    pub const MAY_BE_NULL: Self = Self { adds_nulls: true, ..Self::SAFE };

    /// It never fails, and gives a float that lies in the interval if there is one.
    pub fn within(interval: Option<Interval>) -> Self {
        Self { interval, ..Self::SAFE }
    }

    pub fn or_null(self) -> Self {
        Self { adds_nulls: true, ..self }
    }

    pub fn failing_if(self, may_fail: bool) -> Self {
        Self { may_fail: self.may_fail || may_fail, ..self }
    }
}

pub(crate) struct Operands<'a, S = ()> {
    pub operands: &'a [Arc<Expression>],
    /// The type of the result.
    pub ty: Type,
    pub setting: S,
}

impl<S> Operands<'_, S> {
    /// The range of an exact operand.
    pub fn range(&self, at: usize) -> Range {
        self.operands[at].value.range.expect("the plan was verified")
    }

    pub fn interval(&self, at: usize) -> Option<Interval> {
        self.operands[at].interval
    }

    /// The type of the first operand.
    pub fn first(&self) -> Type {
        self.operands[0].value.ty
    }

    /// For an exact result that lies in this range, and fails if it does not fit its type.
    pub fn fit(&self, range: Range) -> Proof {
        let Some(limits) = self.ty.range() else { return Proof::MAY_FAIL };
        let fitting = range.intersect(limits).unwrap_or(Range::point(0));
        Proof { range: Some(fitting), may_fail: !limits.covers(range), ..Proof::SAFE }
    }

    /// For a result that is a count, and never fails.
    pub fn count(&self) -> Proof {
        Proof { range: self.ty.range().map(|limits| Range::new(0, limits.max)), ..Proof::SAFE }
    }

    /// For a conversion of the one operand. That never reverses the order of two values, so the interpreter's results at
    /// the ends bound all the others.
    pub fn converted_by(&self, op: &Op) -> Proof {
        let ends = match (self.operands[0].value.range, self.interval(0)) {
            (Some(range), _) => [range.min, range.max].map(|end| Some(Value::Exact(end))),
            (_, Some((min, max))) => [min, max].map(|end| Some(Value::float(end))),
            _ => [None, None],
        };
        let [min, max] =
            ends.map(|end| end.and_then(|end| operate(op, self.first(), 1, &mut |_| Ok(end.clone())).ok()));
        match self.ty.repr() {
            Repr::Exact if self.ty == Type::Bool => Proof::SAFE,
            Repr::Exact => {
                let [min, max] = [min, max].map(|end| end?.as_exact());
                self.fit(Range::new(min.unwrap_or(i128::MIN), max.unwrap_or(i128::MAX)))
            }
            Repr::Float => {
                let interval = min.as_ref().and_then(float).zip(max.as_ref().and_then(float));
                let narrows = self.first() == Type::Float64 && self.ty == Type::Float32;
                Proof::within(interval).failing_if(narrows && interval.is_none())
            }
            Repr::Bytes => Proof::SAFE,
        }
    }

    /// For a conversion that gives NULL where `strict` would fail.
    pub fn leniently_converted_by(&self, strict: &Op) -> Proof {
        let proof = self.converted_by(strict);
        // A row whose operand has failed goes on, with a value that may lie outside the operand's range.
        Proof { adds_nulls: proof.may_fail || self.operands[0].value.may_fail, may_fail: false, ..proof }
    }
}

pub(super) fn float(value: &Value) -> Option<f64> {
    if let Value::Float(value) = value { Some(value.get()) } else { None }
}
