//! A plain interpreter of the operators, written for clarity rather than speed.
//!
//! It folds constants, tries predicates on samples, and is the reference that rewrites and kernels are tested
//! against. It never answers a user's query.

pub(crate) mod calendar;
#[cfg(test)]
pub(crate) mod random;
mod relation;
pub(crate) mod scalar;
mod values;

pub use calendar::Zone;
pub(crate) use relation::evaluate_for_each;
pub use relation::{Inputs, evaluate, evaluate_expression, run};
pub(crate) use scalar::{compare, nearest_quotient};
pub use scalar::{operate, order};
pub(crate) use values::Values;

use std::collections::BTreeMap;

use crate::node::{ColumnId, Value};

/// A value for each column of a relation.
pub type Row = BTreeMap<ColumnId, Value>;

/// Why an evaluation has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the value does not fit its type")]
    Overflow,
    #[error("division by zero")]
    DivisionByZero,
    #[error("the length of a substring is negative")]
    NegativeLength,
    #[error("a function has no result for its operands")]
    OutsideDomain,
    #[error("a subquery used as a value has more than one row")]
    SeveralRows,
    /// Nothing can cancel the interpreter, so it leaves long work to a kernel.
    #[error("the value would take too long to work out")]
    TooCostly,
    /// The plan breaks the operators' contract, or an input is missing.
    #[error("malformed plan: {0}")]
    Malformed(&'static str),
}

pub(crate) type Outcome<T = Value> = Result<T, Failure>;
