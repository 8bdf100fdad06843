//! Late materialisation: a join keeps a row number in place of several columns of a resident table.

use std::collections::BTreeSet;

use super::split::{Splitter, Stream};
use super::{Form, JoinTable, Payload, ProbeMode, Source, State, StateId, Step};
use crate::node::{ColumnId, NodeId, Op};

/// Fetching by row number costs one more dependent load than a copy, so it pays only for this many columns or more.
const FEWEST_FETCHED: usize = 3;

impl Payload {
    pub fn is_empty(&self) -> bool {
        self.copied.is_empty() && self.fetched.is_empty() && self.implied.is_none()
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnId> {
        self.copied.iter().chain(self.fetched.iter().flat_map(|(_, columns)| columns)).copied().chain(self.implied)
    }
}

impl Splitter<'_> {
    /// Chooses the payload's columns that are fetched later and not copied. Those that a probe tests are always copied.
    pub(super) fn fetch_late(&self, table: &mut JoinTable, build_rows: &[Stream]) {
        let (known, dag) = (self.known, self.known.dag);
        let tests = table.residual.iter().chain(table.keys.iter().map(|key| &key.build));
        let tested: BTreeSet<ColumnId> = tests.flat_map(|&test| dag.columns_used(test)).collect();
        let common = build_rows.iter().map(|stream| self.scans_at_hand(stream)).reduce(|a, b| &a & &b);
        for scan in common.unwrap_or_default() {
            let own = dag.output_columns(scan);
            let is_field = |column: &ColumnId| {
                own.contains(column) && !matches!(dag[scan].op, Op::Scan { ordinal, .. } if ordinal == Some(*column))
            };
            let (late, early): (Vec<ColumnId>, Vec<ColumnId>) =
                table.payload.copied.iter().partition(|column| is_field(column) && !tested.contains(column));
            // Such a string is stored as its row number anyway.
            let by_row =
                |column: &ColumnId| matches!(known.column(*column).form, Form::Code(coding) if !coding.dictionary);
            if late.len() + usize::from(late.iter().any(by_row)) >= FEWEST_FETCHED {
                table.payload.copied = early;
                table.payload.fetched.push((scan, late));
            }
        }
    }

    /// The scans of resident tables whose row number a stream still knows at its end.
    fn scans_at_hand(&self, stream: &Stream) -> BTreeSet<NodeId> {
        let dag = self.known.dag;
        let mut scans = BTreeSet::new();
        if let Source::Leaf(leaf) = stream.source
            && matches!(dag[leaf].op, Op::Scan { table, .. } if self.known.facts.get(&table).is_some_and(|it| it.resident))
        {
            scans.insert(leaf);
        }
        let mut attach = |join: StateId, always: bool| {
            let State::Join(JoinTable { payload, .. }) = &self.done.states[join.0] else { return };
            // A shared scan may come again from another row.
            scans.retain(|&scan| !payload.columns().any(|column| dag.output_columns(scan).contains(&column)));
            scans.extend(payload.fetched.iter().map(|(scan, _)| *scan).filter(|_| always));
        };
        if let Source::BuildRows(join, _) = stream.source {
            attach(join, true);
        }
        for step in &stream.steps {
            if let Step::Probe(join, mode) = *step {
                attach(join, mode == ProbeMode::Inner);
            }
        }
        scans
    }
}
