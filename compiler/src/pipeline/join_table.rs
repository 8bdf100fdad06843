//! The table that one side of a join would make: its index, payload and key filters, and what it would cost.

use std::collections::BTreeSet;

use super::join::{Equality, LEFT};
use super::split::Splitter;
use super::{Form, Format, JoinIndex, JoinKey, JoinTable, KeySet, Payload};
use crate::node::{ColumnId, JoinKind, NodeId, Op, Range};

/// A key filter is passed on only if it should drop at least half of the rows.
const USEFUL_SHARE: f64 = 0.5;
/// A bitmap is worth clearing if the key's range has at most this many values for each row of both sides.
const BITMAP_SPAN_PER_ROW: f64 = 64.0;
/// A payload is indexed by its key if the range has at most this many values for each build row. It needs no clearing.
const DIRECT_SPAN_PER_ROW: f64 = 256.0;
/// The same limit for the heads of chains, which do need clearing.
const CHAINS_SPAN_PER_ROW: f64 = 8.0;
const ALWAYS_DENSE_SPAN: f64 = 65536.0;
/// The bits that stay in a GPU's nearest cache beside a scan's own loads. Random tests there are five times as fast.
const CACHED_BITS: u64 = 1 << 19;
/// One thread walks a chain, and in the time of each step a GPU makes about this many independent probes.
const PROBES_PER_STEP: f64 = 10_000.0;
/// Each column of a payload adds code to two kernels, which costs more than a few rows do. So each column past this
/// many has a cost, and a long chain of small joins does not copy all its columns from each table to the next.
const FREE_COLUMNS: usize = 8;
const PROBES_PER_COLUMN: f64 = 100.0;

impl Splitter<'_> {
    pub(super) fn join_table(
        &self,
        relation: NodeId,
        kind: &JoinKind,
        build: usize,
        equalities: &[Equality],
        residual: &[NodeId],
    ) -> JoinTable {
        let (known, children) = (self.known, &self.known.dag[relation].children);
        let size = known.size(children[build]);
        let marks = matches!(kind, JoinKind::Full { .. }) || (build == LEFT && *kind != JoinKind::Inner);
        let (mut keys, mut residual): (Vec<JoinKey>, _) =
            (equalities.iter().map(|equality| self.join_key(equality, build)).collect(), residual.to_vec());
        let is_unique = |keys: &[JoinKey]| {
            let strict = keys.iter().filter(|key| !key.format.nullable);
            let columns: Vec<ColumnId> = strict.filter_map(|key| self.as_column(key.build)).collect();
            size.most <= 1 || known.analysis.is_unique(children[build], &columns)
        };
        let span_for =
            |per_row: f64| if known.tuning.frugal { 0.0 } else { known.believed_rows(children[build]) * per_row };
        let direct_span = span_for(DIRECT_SPAN_PER_ROW);
        let is_enough = |key: &JoinKey| is_unique(std::slice::from_ref(key)) && self.dense(key, direct_span).is_some();
        // If one key finds the row directly, the others need only be checked.
        if let Some(enough) = keys.iter().position(is_enough).filter(|_| !marks) {
            let others = equalities.iter().enumerate().filter(|(position, _)| *position != enough);
            residual.splice(0..0, others.map(|(_, equality)| equality.conjunct));
            keys = vec![keys.swap_remove(enough)];
        }

        let mut payload =
            Payload { copied: self.payload(relation, kind, children[build], &residual), ..Payload::default() };
        let unique = is_unique(&keys);
        let only_tests = payload.is_empty() && matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_));
        let one_row_per_key = !marks && (unique || only_tests);
        let bitmap_span = (known.believed_rows(children[0]) + known.believed_rows(children[1])) * BITMAP_SPAN_PER_ROW;
        let index = match &mut keys[..] {
            [] => JoinIndex::Loop,
            [key] if one_row_per_key => {
                let (own, stored): (Vec<ColumnId>, Vec<ColumnId>) =
                    payload.copied.iter().partition(|&&column| self.as_column(key.build) == Some(column));
                match self.dense(key, if stored.is_empty() { bitmap_span } else { direct_span }) {
                    Some(range) => {
                        (key.filter, payload.copied, payload.implied) =
                            (Some(KeySet::Bitmap(range)), stored, own.first().copied());
                        JoinIndex::Direct(range)
                    }
                    None => JoinIndex::Hashed,
                }
            }
            [key] => {
                self.dense(key, span_for(CHAINS_SPAN_PER_ROW)).map_or(JoinIndex::HashChains, JoinIndex::DenseChains)
            }
            _ if one_row_per_key => JoinIndex::Hashed,
            _ => JoinIndex::HashChains,
        };
        let mut table = JoinTable {
            node: relation,
            keys,
            residual,
            inequalities: vec![],
            payload,
            index,
            unique,
            first_only: false,
            marks,
            counts_marks: false,
            size,
        };
        for (key, column, _) in self.filter_shares(kind, build, &table) {
            let key = &mut table.keys[key];
            key.filter = key.filter.or(Some(self.dense(key, bitmap_span).map_or(KeySet::Bloom, KeySet::Bitmap)));
            key.summary_bits = self.summary_bits(key, children[build]).filter(|_| !known.ascends(column));
        }
        table
    }

    /// The range of a key's build values, if it has no more than `span` of them.
    fn dense(&self, key: &JoinKey, span: f64) -> Option<Range> {
        let span = span.clamp(ALWAYS_DENSE_SPAN, f64::from(u32::MAX - 1));
        let usable = key.format.domain().is_some() && !key.format.nullable && !self.known.tuning.sparse_keys;
        self.known.expression(key.build).domain().filter(|range| usable && range.span() as f64 <= span)
    }

    /// A summary pays if the bitmap is well past the cache, and the summary would still reject most rows.
    fn summary_bits(&self, key: &JoinKey, build: NodeId) -> Option<u64> {
        let Some(KeySet::Bitmap(range)) = key.filter else { return None };
        if self.known.tuning.large_scans {
            return Some(64);
        }
        let values = self.known.analysis.distinct(build, self.as_column(key.build)?) as u64;
        let pays = range.span() > u128::from(2 * CACHED_BITS) && values * 3 <= CACHED_BITS;
        pays.then(|| (values * 64).next_power_of_two().clamp(CACHED_BITS / 8, CACHED_BITS))
    }

    /// The columns of the build side that the residual or anything above the join reads.
    fn payload(&self, relation: NodeId, kind: &JoinKind, build: NodeId, residual: &[NodeId]) -> Vec<ColumnId> {
        let dag = self.known.dag;
        let mut wanted = BTreeSet::from_iter(self.needed(relation));
        let renames = match kind {
            JoinKind::Left(right) | JoinKind::Single(right) => right.clone(),
            JoinKind::Full { left, right } => [left.as_slice(), right].concat(),
            _ => vec![],
        };
        wanted.extend(self.needed_renames(relation, &renames).iter().map(|rename| rename.from));
        wanted.extend(residual.iter().flat_map(|&conjunct| dag.columns_used(conjunct)));
        dag.output_columns(build).into_iter().filter(|column| wanted.contains(column)).collect()
    }

    fn join_key(&self, equality: &Equality, side: usize) -> JoinKey {
        let (build, probe) = (equality.sides[side], equality.sides[1 - side]);
        let shared = self.known.expression(build).shared_with(&self.known.expression(probe));
        let format = Format { nullable: equality.nulls_match, ..shared };
        JoinKey { build, probe, format, filter: None, summary_bits: None }
    }

    /// The keys whose filters are worth passing down the probe side, each with the probe's column and the share of
    /// rows that should pass. There are none if probe rows without a match still matter.
    pub(super) fn filter_shares(
        &self,
        kind: &JoinKind,
        build: usize,
        table: &JoinTable,
    ) -> Vec<(usize, ColumnId, f64)> {
        let known = self.known;
        let drops_unmatched = match kind {
            JoinKind::Inner | JoinKind::Semi => true,
            JoinKind::Full { .. } => false,
            _ => build == LEFT,
        };
        let share = |(position, key): (usize, &JoinKey)| {
            let (built, probed) = (self.as_column(key.build)?, self.as_column(key.probe)?);
            let values = known.analysis.distinct(known.dag[table.node].children[build], built);
            let of = [built, probed].iter().filter_map(|&column| known.distinct_at_origin(column)).fold(1.0, f64::max);
            let usable = drops_unmatched && !key.format.nullable && matches!(key.format.form, Form::Exact(_));
            (usable && values / of <= USEFUL_SHARE).then_some((position, probed, values / of))
        };
        table.keys.iter().enumerate().filter_map(share).collect()
    }

    /// The join's cost, in units of one probe. Building a row takes an atomic or two and scattered writes, and marked
    /// rows are read again.
    pub(super) fn cost(&self, table: &JoinTable, build: usize) -> f64 {
        let (known, join, rows) = (self.known, &self.known.dag[table.node], table.size.estimate);
        let per_row = match table.index {
            JoinIndex::Direct(_) => 1.5,
            JoinIndex::Hashed => 3.0,
            _ => 4.0 + f64::from(u8::from(table.marks)),
        };
        let rows_of_commonest = |key: &JoinKey| {
            let column = self.as_column(key.build)?;
            let even = rows / known.analysis.distinct(join.children[build], column).max(1.0);
            Some(even.max(known.hottest_share(column).unwrap_or(0.0) * rows))
        };
        let only_tests = matches!(join.op, Op::Join(JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)));
        let stops_early = only_tests && !table.marks;
        let longest_chain = match table.index {
            _ if table.unique || stops_early => 0.0,
            _ => table.keys.iter().map(|key| rows_of_commonest(key).unwrap_or(1.0)).fold(rows, f64::min),
        };
        // A short walk hides behind the other threads' work.
        let (long_walk, probes) = ((longest_chain - 32.0).max(0.0), known.analysis.rows(join.children[1 - build]));
        // To mark build rows by a residual, each probe walks its whole chain. The other way round it stops at a match.
        let marks_only = table.marks && only_tests && !table.residual.is_empty();
        let stall = long_walk * if marks_only { PROBES_PER_STEP.max(probes) } else { PROBES_PER_STEP };
        let code = table.payload.copied.len().saturating_sub(FREE_COLUMNS) as f64 * PROBES_PER_COLUMN;
        rows * per_row + probes + stall + code
    }
}
