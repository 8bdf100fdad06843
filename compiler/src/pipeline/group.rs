//! Picks how an aggregate finds its groups.

use super::split::{Splitter, Stream};
use super::{Format, GroupIndex, GroupTable, JoinIndex, ProbeMode, Source, State, StateId, Step};
use crate::node::{ColumnId, NodeId};

/// A dense table is cleared and scanned whole, which pays while it has no more slots than this for each input row.
const DENSE_SLOTS_PER_ROW: f64 = 4.0;
const ALWAYS_DENSE_SLOTS: f64 = 4096.0;
/// About how many more groups a GPU's threads may add before they all see that there are enough.
const LATE_GROUPS: f64 = 150_000.0;

impl Splitter<'_> {
    pub(super) fn group_table(&self, relation: NodeId, keys: &[ColumnId], streams: &[Stream]) -> GroupTable {
        let (known, dag) = (self.known, self.known.dag);
        let (input, rows) = (known.size(dag[relation].children[0]), known.believed_rows(dag[relation].children[0]));
        let slots_per_row = if known.tuning.frugal { 0.0 } else { DENSE_SLOTS_PER_ROW };
        let affordable = (rows * slots_per_row).clamp(ALWAYS_DENSE_SLOTS, f64::from(u32::MAX));
        let formats: Vec<Format> = keys.iter().map(|&key| known.column(key)).map(|it| it.shared_with(&it)).collect();
        let index = match Format::combinations(&formats) {
            _ if keys.is_empty() => GroupIndex::Single,
            Some(slots) if slots as f64 <= affordable && !known.tuning.sparse_keys => GroupIndex::Dense(slots),
            // The join may outlast a round, and the groups may not.
            _ if self.round_of.is_some() => GroupIndex::Hashed,
            _ => self.group_join(keys, streams).map_or(GroupIndex::Hashed, GroupIndex::Joined),
        };
        let scanned = |key: &ColumnId, stream: &Stream| matches!(stream.source, Source::Leaf(leaf) if dag.output_columns(leaf).contains(key));
        let ascends = |key: &ColumnId| known.ascends(*key) && streams.iter().all(|stream| scanned(key, stream));
        let needed = self.needed(relation);
        let aggregations = dag.definitions(dag[relation].children[1]).filter(|(column, _)| needed.contains(column));
        let (aggregations, mut groups) = (aggregations.collect::<Vec<_>>(), known.size(relation));
        let enough = self.usages[&relation].enough.filter(|_| aggregations.is_empty() && !keys.is_empty());
        groups.estimate = enough.map_or(groups.estimate, |enough| groups.estimate.min(enough as f64 + LATE_GROUPS));
        let clustered = keys.iter().all(ascends);
        GroupTable { keys: keys.to_vec(), aggregations, index, clustered, enough, groups, input }
    }

    /// A hashed join whose build rows and the groups correspond one to one: the keys come from its build row, and
    /// no two build rows agree on them.
    fn group_join(&self, keys: &[ColumnId], streams: &[Stream]) -> Option<StateId> {
        let ([stream], known) = (streams, self.known) else { return None };
        stream.steps.iter().rev().find_map(|step| {
            let Step::Probe(join, ProbeMode::Inner) = *step else { return None };
            let State::Join(table) = &self.done.states[join.0] else { return None };
            let on_build_side = |key: &ColumnId| {
                let equated = table.keys.iter().find(|it| self.as_column(it.probe) == Some(*key));
                table.payload.columns().find(|column| column == key).or(equated.and_then(|it| self.as_column(it.build)))
            };
            let built: Vec<ColumnId> = keys.iter().map(on_build_side).collect::<Option<_>>()?;
            // Uniqueness leaves out NULLs, which a column cannot hold here if it is a key that they never match.
            let is_strict_key =
                |column| table.keys.iter().any(|it| !it.format.nullable && self.as_column(it.build) == Some(column));
            let never_null: Vec<ColumnId> =
                built.iter().copied().filter(|&it| is_strict_key(it) || !known.column(it).nullable).collect();
            let sides = &known.dag[table.node].children[..2];
            let build = *sides.iter().find(|&&side| known.dag.output_columns(side).contains(&built[0]))?;
            (table.index == JoinIndex::Hashed && known.analysis.is_unique(build, &never_null)).then_some(join)
        })
    }
}
