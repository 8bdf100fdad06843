//! What the caller knows about the tables of a plan.
//!
//! Fields marked *promise* may be relied on for correctness: whoever supplies the data must check them, and
//! compile again without them if they fail. Fields marked *hint* only steer choices.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::node::{Range, TableId, Value};

/// Facts about each table of a plan. A missing table or column is one of which nothing is known.
pub type Facts = BTreeMap<TableId, TableFacts>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableFacts {
    /// Promise: the exact number of rows.
    pub rows: Option<u64>,
    /// Promise: the table arrives as one chunk that outlives the query, so row numbers can stand for strings.
    pub resident: bool,
    /// Hint: about how many rows there are, where that is not promised.
    pub typical_rows: Option<u64>,
    /// By position in the table's schema.
    pub columns: BTreeMap<usize, ColumnFacts>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnFacts {
    /// Promise: no value is NULL.
    pub never_null: bool,
    /// Promise: every value of this exact-typed column lies in the range.
    pub range: Option<Range>,
    /// Promise: no two values that are not NULL are equal.
    pub unique: bool,
    /// Promise: the strings are stored as positions in this list, which is sorted, distinct and not empty.
    pub dictionary: Option<Arc<[Value]>>,
    /// Promise: the strings of the column total this many bytes.
    pub text_bytes: Option<u64>,
    /// Promise: the strings that are not NULL all start with the same so many bytes.
    pub shared_bytes: u32,
    /// Promise: the column has a zone map, as [`crate::storage`] describes.
    pub zoned: bool,
    /// Promise: no string has more bytes.
    pub longest_bytes: Option<u32>,
    /// Hint: the values ascend with the row number.
    pub ascending: bool,
    /// Hint: where the values lie, where no range is promised.
    pub typical_range: Option<Range>,
    /// Hint: the number of distinct values.
    pub distinct: Option<f64>,
    /// Hint: values of some rows spread over the table. Columns whose samples are not empty hold the same rows.
    pub sample: Arc<[Value]>,
}

impl TableFacts {
    /// Facts that promise nothing, and so hold of any table, but that steer choices as these would.
    pub fn as_hints(&self) -> Self {
        let hints = |(&field, facts): (&usize, &ColumnFacts)| {
            let ColumnFacts { ascending, distinct, .. } = *facts;
            let (typical_range, sample) = (facts.range.or(facts.typical_range), facts.sample.clone());
            (field, ColumnFacts { ascending, typical_range, distinct, sample, ..Default::default() })
        };
        let columns = self.columns.iter().map(hints).collect();
        Self { rows: None, resident: false, typical_rows: self.rows.or(self.typical_rows), columns }
    }

    pub fn expected_rows(&self) -> Option<u64> {
        self.rows.or(self.typical_rows)
    }
}
