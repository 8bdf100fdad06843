//! Joins in which each probe row needs only its first match, as under a correlated `LIMIT 1`.
//!
//! If an aggregate groups by one side's columns and keeps only the first row by the other's, that other side is built in
//! that order, and a probe stops at a match. The aggregate stays, and has one row for each probe row to choose from.

use itertools::Itertools;

use super::join::{LEFT, RIGHT};
use super::split::{Splitter, Stream};
use super::{JoinIndex, JoinKey, JoinTable, SortKey};
use crate::node::{Aggregation, ColumnId, JoinKind, NodeId, Op, Slice, SortOrder};

/// Stopping early is worth a sort if the join gives this many rows for each row of its inputs.
const PAIRS_PER_ROW: f64 = 4.0;
/// With at least this many probe rows for each build row, a needless sort costs little beside the rest.
const PROBES_PER_ROW: f64 = 1.0 / 16.0;

pub(super) struct FirstMatch {
    /// The side to build.
    pub build: usize,
    /// The order that defines "first", over that side's columns. If it is empty, any match will do.
    order: Vec<SortKey>,
}

impl Splitter<'_> {
    /// The join beneath an aggregate, if only first matches matter to it.
    pub(super) fn first_match(&self, aggregate: NodeId, keys: &[ColumnId]) -> Option<(NodeId, FirstMatch)> {
        let (known, dag) = (self.known, self.known.dag);
        let below = std::iter::successors(Some(dag[aggregate].children[0]), |&input| {
            (dag[input].op == Op::Map).then(|| dag[input].children[0])
        });
        let mut maps = below.take_while(|&input| !self.is_shared(input)).collect_vec();
        let join = maps.pop()?;
        if dag[join].op != Op::Join(JoinKind::Inner) {
            return None;
        }
        let (mut grouped, mut orders) = (keys.to_vec(), vec![]);
        for (_, value) in dag.definitions(dag[aggregate].children[1]) {
            match (&dag[value].op, &dag[value].children[..]) {
                (Op::Aggregation { function: Aggregation::Any, .. }, _) => grouped.extend(dag.columns_used(value)),
                (Op::Aggregation { function: Aggregation::First, .. }, [_, condition, order @ ..])
                    if dag.conjuncts(*condition).is_empty() =>
                {
                    orders.push(order);
                }
                _ => return None,
            }
        }
        let mut order = dag.sort_keys(orders.into_iter().all_equal_value().ok()?);
        // A key that a map computes above the join is computed for the sort too.
        for (column, value) in maps.iter().flat_map(|&map| dag.definitions(dag[map].children[1])) {
            order.iter_mut().filter(|(key, _)| dag[*key].op == Op::Column(column)).for_each(|(key, _)| *key = value);
        }
        let columns = [LEFT, RIGHT].map(|side| dag.output_columns(dag[join].children[side]));
        let build = [RIGHT, LEFT].into_iter().find(|&build| {
            let is_built = |&(key, _): &(NodeId, _)| {
                !known.may_fail(key) && dag.columns_used(key).iter().all(|it| columns[build].contains(it))
            };
            order.iter().all(is_built) && grouped.iter().all(|key| columns[1 - build].contains(key))
        })?;
        let order = order.into_iter().map(|(key, order)| SortKey { value: known.as_operand(key), order }).collect();
        Some((join, FirstMatch { build, order }))
    }

    /// Whether stopping at the first match is worth building this side of its join.
    pub(super) fn first_match_pays(&self, table: &JoinTable, build: usize) -> bool {
        let (analysis, probed) = (&self.known.analysis, self.known.dag[table.node].children[1 - build]);
        let (probes, rows) = (analysis.rows(probed), table.size.estimate);
        let keys = table.keys.iter().filter_map(|key| self.as_column(key.probe)).collect_vec();
        // The estimate of a join on keys that nobody counted may be far too low.
        let may_repeat =
            !table.residual.is_empty() && !analysis.is_unique(probed, &keys) && probes >= rows * PROBES_PER_ROW;
        let pays = may_repeat || analysis.rows(table.node) > (probes + rows) * PAIRS_PER_ROW;
        !table.unique && (pays || self.known.tuning.large_sorts)
    }

    /// Makes probes stop at their first match. They walk from the last row of their key, so the order is reversed.
    pub(super) fn sort_for_first_match(
        &mut self,
        table: &mut JoinTable,
        first: FirstMatch,
        rows: Vec<Stream>,
    ) -> Vec<Stream> {
        table.first_only = true;
        if first.order.is_empty() {
            return self.sort_for_ranges(table, first.build, rows);
        }
        (table.index, table.inequalities) = (JoinIndex::Sorted, self.inequalities(table.node, first.build));
        let ascending =
            |key: &JoinKey| SortKey { value: self.known.as_operand(key.build), order: SortOrder::default() };
        let reversed = first.order.into_iter().map(|key| SortKey { order: key.order.reversed(), ..key });
        let keys = table.keys.iter().map(ascending).chain(reversed).collect();
        let input = self.known.dag[table.node].children[first.build];
        self.sort(rows, input, self.needed(input), keys, Slice::default(), None)
    }
}
