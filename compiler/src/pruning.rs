//! What lets the runtime leave out pieces of a table that it streams. A kernel still makes every test on each row.

use serde::{Deserialize, Serialize};

use crate::node::{Comparison, Range, Value};
use crate::program::AllocationId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pruning {
    /// Only rows that pass all of these matter.
    pub tests: Vec<Test>,
    pub joins: Vec<JoinedKeys>,
    /// Only so many first rows matter.
    pub first_rows: Option<u64>,
    /// No later chunk matters once this allocation's counter has reached the number.
    pub enough: Option<(AllocationId, u64)>,
}

/// A condition on the fields of a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    Compare(usize, Comparison, Constant),
    IsNull(usize),
    IsNotNull(usize),
    All(Vec<Test>),
    Any(Vec<Test>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Constant {
    Value(Value),
    Parameter(String),
}

/// Only rows matter whose field lies among the keys that an earlier launch gave to a join.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinedKeys {
    pub field: usize,
    pub range: Range,
    /// Their counters say how far the keys reach down from the range's end, and up from its start.
    pub reaches: [AllocationId; 2],
}

impl JoinedKeys {
    pub fn tests(&self, counters: &[u64]) -> [Test; 2] {
        let [down, up] = self.reaches.map(|reach| i128::from(counters[reach.0]));
        [(Comparison::GreaterOrEqual, self.range.max - down), (Comparison::LessOrEqual, self.range.min + up)]
            .map(|(comparison, end)| Test::Compare(self.field, comparison, Constant::Value(Value::Exact(end))))
    }
}
