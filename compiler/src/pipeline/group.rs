//! Picks how an aggregate finds its groups.

use super::split::{Splitter, Stream};
use super::{Format, GroupIndex, GroupTable, Source};
use crate::node::{ColumnId, NodeId};

/// A dense table is cleared and scanned whole, which pays while it has no more slots than this for each input row.
const DENSE_SLOTS_PER_ROW: f64 = 4.0;
const ALWAYS_DENSE_SLOTS: f64 = 4096.0;

impl Splitter<'_> {
    pub(super) fn group_table(&self, relation: NodeId, keys: &[ColumnId], streams: &[Stream]) -> GroupTable {
        let (known, dag) = (self.known, self.known.dag);
        let input = known.size(dag[relation].children[0]);
        let affordable = (input.estimate * DENSE_SLOTS_PER_ROW).clamp(ALWAYS_DENSE_SLOTS, f64::from(u32::MAX));
        let index = match Format::combinations(keys.iter().map(|&key| known.column(key))) {
            _ if keys.is_empty() => GroupIndex::Single,
            Some(slots) if slots as f64 <= affordable && !known.tuning.sparse_keys => GroupIndex::Dense(slots),
            _ => GroupIndex::Hashed,
        };
        let scanned = |key: &ColumnId, stream: &Stream| matches!(stream.source, Source::Leaf(leaf) if dag.output_columns(leaf).contains(key));
        let ascends = |key: &ColumnId| known.ascends(*key) && streams.iter().all(|stream| scanned(key, stream));
        let needed = self.needed(relation);
        let aggregations = dag.definitions(dag[relation].children[1]).filter(|(column, _)| needed.contains(column));
        GroupTable {
            keys: keys.to_vec(),
            aggregations: aggregations.collect(),
            index,
            clustered: keys.iter().all(ascends),
            groups: known.size(relation),
            input,
        }
    }
}
