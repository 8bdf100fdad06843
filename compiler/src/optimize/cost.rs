//! The cost of relational work, as the bytes that a GPU could stream in the same time.
//!
//! Bytes moved and random accesses set the time. A random access costs more as its table outgrows each cache.

use crate::analysis::{Deriver, Expression, Relation};
use crate::node::{ColumnId, Op};

/// Ending one pipeline and launching the next.
pub(super) const BREAKER: f64 = 4e6;
/// Passing one row through one more operator in registers.
pub(super) const ROW: f64 = 1.0;

/// Table sizes in bytes, and the cost of one access into a table of that size.
const ACCESS: [(f64, f64); 5] = [(64e3, 4.5), (1e6, 23.0), (16e6, 25.0), (64e6, 63.0), (1e9, 100.0)];

fn access(table_bytes: f64) -> f64 {
    let steps = ACCESS.iter().zip(&ACCESS[1..]);
    let rise = |(from, to): (&(f64, f64), &(f64, f64))| {
        (to.1 - from.1) * ((table_bytes / from.0).ln() / (to.0 / from.0).ln()).clamp(0.0, 1.0)
    };
    ACCESS[0].1 + steps.take_while(|(from, _)| table_bytes > from.0).map(rise).sum::<f64>()
}

/// One input of a join.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    pub rows: f64,
    /// The size of the key's range, if the key is one integer column that can index a table directly.
    pub dense: Option<f64>,
}

impl Side {
    pub fn new(deriver: &Deriver, relation: &Relation, keys: &[&Expression]) -> Self {
        let dense = match keys {
            [key] => key.column().filter(|&key| relation.is_unique(&[key])).and_then(|key| range_size(deriver, key)),
            _ => None,
        };
        Self { rows: relation.estimate.rows, dense }
    }
}

pub(super) fn range_size(deriver: &Deriver, column: ColumnId) -> Option<f64> {
    Some(deriver.column(column)?.value.range?.span() as f64 + 1.0)
}

/// A join that builds its smaller side and gives `output` rows. Without keys it tries every pair.
pub(super) fn join(a: Side, b: Side, keyed: bool, output: f64) -> f64 {
    let (build, probe) = if a.rows <= b.rows { (a, b) } else { (b, a) };
    if !keyed {
        return build.rows * (probe.rows * 4.0 * ROW + 16.0) + output * 4.0 * ROW;
    }
    let entry = access(build.rows * 16.0);
    let chained = build.rows * 5.0 * entry.max(ACCESS[1].1) + probe.rows * entry + output * 2.0 * entry;
    let direct = |size: f64| {
        let (bit, payload) = (access(size / 8.0), access(size * 4.0));
        build.rows * 2.0 * (bit + payload).max(ACCESS[1].1) + probe.rows * bit + output * payload
    };
    build.dense.filter(|&size| size < 1e10).map_or(chained, |size| direct(size).min(chained))
}

/// Grouping `rows` rows into `groups` states of `width` bytes.
pub(super) fn aggregate(rows: f64, groups: f64, width: f64) -> f64 {
    BREAKER + rows * (2.0 * access(groups * width) + width) + 2.0 * groups * width
}

pub(super) fn sort(rows: f64, kept: f64, width: f64) -> f64 {
    BREAKER + 2.0 * rows * width + 8.0 * kept * width
}

pub(super) fn width<'a>(deriver: &Deriver, columns: impl IntoIterator<Item = &'a ColumnId>) -> f64 {
    columns.into_iter().map(|&column| deriver.column(column).map_or(8.0, |column| column.hints.bytes)).sum()
}

/// Evaluating an expression for one row.
pub(super) fn expression(deriver: &Deriver, expression: &Expression) -> f64 {
    let per_node = if expression.op == Op::InList { 0.05 } else { 0.1 };
    width(deriver, &expression.columns) + per_node * f64::from(expression.size)
}
