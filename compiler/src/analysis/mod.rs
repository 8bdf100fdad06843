//! What can be proved or estimated about each node and column of a plan.

use crate::facts::Facts;
use crate::node::{ColumnId, NodeId, Plan, Range, Type};

/// Facts about an expression or a column. All are proved.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueFacts {
    pub ty: Type,
    pub nullable: bool,
    /// Holds every value that is not NULL, and lies within the type's range. `Some` exactly for exact types.
    pub range: Option<Range>,
    /// Whether evaluating the expression, with its operands, can raise an error. False for a column.
    pub may_fail: bool,
}

/// The facts about every node that a plan's root reaches.
pub struct Analysis {}

#[allow(unused_variables)]
impl Analysis {
    pub fn of(plan: &Plan, facts: &Facts) -> Self {
        todo!()
    }

    /// Of an expression, an `Aggregation`, a `Define` or a `SortKey`.
    pub fn value(&self, expression: NodeId) -> &ValueFacts {
        todo!()
    }

    pub fn column(&self, column: ColumnId) -> &ValueFacts {
        todo!()
    }

    /// Estimate: the number of rows.
    pub fn rows(&self, relation: NodeId) -> f64 {
        todo!()
    }

    /// Proved: no more rows than this. `u64::MAX` if nothing is known.
    pub fn max_rows(&self, relation: NodeId) -> u64 {
        todo!()
    }

    /// Proved: no two rows are equal on all these columns, leaving out rows where one of them is NULL.
    pub fn is_unique(&self, relation: NodeId, columns: &[ColumnId]) -> bool {
        todo!()
    }

    /// Estimate: the number of distinct values of one of the relation's columns.
    pub fn distinct(&self, relation: NodeId, column: ColumnId) -> f64 {
        todo!()
    }
}
