//! Picks a join's build side, keys, index and key filters, and composes each kind of join from a build and a probe.

use std::collections::BTreeSet;

use super::split::{Passed, Splitter, Stream, filtered, from, then};
use super::{Form, Format, JoinIndex, JoinKey, JoinTable, KeySet, Marked, ProbeMode, Source, State, Step};
use crate::Result;
use crate::node::{ColumnId, Comparison, JoinKind, NodeId, Op, Range, Rename};

/// A key filter is passed on only if it should drop at least half of the rows.
const USEFUL_SHARE: f64 = 0.5;
/// Values in a key's range, for each row of both sides, up to which a bitmap is worth clearing.
const BITMAP_SPAN_PER_ROW: f64 = 64.0;
/// Values in a key's range, for each build row, up to which a payload may be spread over it. It is never cleared.
const DIRECT_SPAN_PER_ROW: f64 = 256.0;
/// The same for the heads of chains, which are cleared.
const CHAINS_SPAN_PER_ROW: f64 = 8.0;
const ALWAYS_DENSE_SPAN: f64 = 65536.0;

/// A join's sides, as positions among its children.
const LEFT: usize = 0;
const RIGHT: usize = 1;

/// An equality between the sides.
struct Equality {
    sides: [NodeId; 2],
    nulls_match: bool,
}

impl Splitter<'_> {
    pub(super) fn join(&mut self, relation: NodeId, kind: &JoinKind, filters: Vec<Passed>) -> Result<Vec<Stream>> {
        let children = &self.known.dag[relation].children;
        let (equalities, residual) = self.split_predicate(relation);
        let candidates = [RIGHT, LEFT].map(|side| self.join_table(relation, kind, side, &equalities, &residual));
        let [right_cost, left_cost] = [0, 1].map(|at| cost(&candidates[at], candidates[1 - at].size.estimate));
        let build = if left_cost < right_cost && !matches!(kind, JoinKind::Single(_)) { LEFT } else { RIGHT };
        let [right_table, left_table] = candidates;
        let table = if build == LEFT { left_table } else { right_table };

        let (mut passed, here) = self.distribute(relation, kind, &equalities, filters);
        let build_rows = self.streams(children[build], std::mem::take(&mut passed[build]))?;
        let shares = self.filter_shares(kind, build, &table);
        let join = self.close(build_rows, State::Join(table));
        passed[1 - build].extend(shares.into_iter().map(|(key, column, share)| Passed { join, key, column, share }));
        let probe_rows = self.streams(children[1 - build], std::mem::take(&mut passed[1 - build]))?;

        let probe = |mode| Step::Probe(join, mode);
        let rename = |renames: &[Rename]| Step::Rename(self.needed_renames(relation, renames));
        let nulls =
            |renames: &[Rename]| Step::Nulls(self.needed_renames(relation, renames).iter().map(|r| r.to).collect());
        let build_rows = |marked| from(Source::BuildRows(join, marked));
        let streams = match (kind, build) {
            (JoinKind::Inner, _) => then(probe_rows, [probe(ProbeMode::Inner)]),
            (JoinKind::Single(right), _) => then(probe_rows, [probe(ProbeMode::Single), rename(right)]),
            (JoinKind::Left(right), RIGHT) => then(probe_rows, [probe(ProbeMode::Outer), rename(right)]),
            (JoinKind::Left(right), _) => {
                let matched = then(probe_rows, [probe(ProbeMode::Inner), rename(right)]);
                [matched, then(build_rows(Marked::Keep(false)), [nulls(right)])].concat()
            }
            (JoinKind::Full { left, right }, _) => {
                let (built, probed) = if build == LEFT { (left, right) } else { (right, left) };
                let matched = then(probe_rows, [probe(ProbeMode::Outer), rename(left), rename(right)]);
                [matched, then(build_rows(Marked::Keep(false)), [rename(built), nulls(probed)])].concat()
            }
            (JoinKind::Mark(mark), RIGHT) => then(probe_rows, [probe(ProbeMode::Mark(*mark))]),
            (_, RIGHT) => then(probe_rows, [probe(ProbeMode::Keep(*kind == JoinKind::Semi))]),
            _ => {
                self.finish(then(probe_rows, [probe(ProbeMode::MarkBuild)]), None);
                build_rows(match kind {
                    JoinKind::Mark(mark) => Marked::Column(*mark),
                    _ => Marked::Keep(*kind == JoinKind::Semi),
                })
            }
        };
        Ok(filtered(streams, here))
    }

    /// The equalities that can be keys, and the other conjuncts. A key is computed for every row of its side, so one
    /// that can fail must not be guarded by an earlier conjunct.
    fn split_predicate(&self, relation: NodeId) -> (Vec<Equality>, Vec<NodeId>) {
        let (known, dag) = (self.known, self.known.dag);
        let children = &dag[relation].children;
        let columns = [LEFT, RIGHT].map(|side| BTreeSet::from_iter(dag.output_columns(children[side])));
        let is_of = |side: usize, operand: NodeId| {
            let used = dag.columns_used(operand);
            !used.is_empty() && used.is_subset(&columns[side])
        };
        let (mut equalities, mut residual) = (vec![], vec![]);
        for (position, conjunct) in dag.conjuncts(children[2]).into_iter().enumerate() {
            let equality = match (&dag[conjunct].op, &dag[conjunct].children[..]) {
                (Op::Compare(comparison @ (Comparison::Equal | Comparison::Same)), &[a, b])
                    if position == 0 || !known.may_fail(conjunct) =>
                {
                    let nulls_match =
                        *comparison == Comparison::Same && known.expression(a).nullable && known.expression(b).nullable;
                    let sides = [[a, b], [b, a]].into_iter().find(|[a, b]| is_of(LEFT, *a) && is_of(RIGHT, *b));
                    sides.map(|sides| Equality { sides, nulls_match })
                }
                _ => None,
            };
            match equality {
                Some(equality) => equalities.push(equality),
                None => residual.push(conjunct),
            }
        }
        (equalities, residual)
    }

    /// The table that building this side would make.
    fn join_table(
        &self,
        relation: NodeId,
        kind: &JoinKind,
        build: usize,
        equalities: &[Equality],
        residual: &[NodeId],
    ) -> JoinTable {
        let (known, dag) = (self.known, self.known.dag);
        let children = &dag[relation].children;
        let size = known.size(children[build]);
        let marks = matches!(kind, JoinKind::Full { .. }) || (build == LEFT && *kind != JoinKind::Inner);
        let payload = self.payload(relation, kind, children[build], residual);
        let mut keys: Vec<JoinKey> = equalities.iter().map(|equality| self.join_key(equality, build)).collect();
        let strict_keys = keys.iter().filter(|key| !key.format.nullable);
        let unique_columns: Vec<ColumnId> = strict_keys.filter_map(|key| self.as_column(key.build)).collect();
        let unique = size.most <= 1 || known.analysis.is_unique(children[build], &unique_columns);

        let dense = |key: &JoinKey, span: f64| {
            let span = span.clamp(ALWAYS_DENSE_SPAN, f64::from(u32::MAX - 1));
            let usable = key.format.domain().is_some() && !key.format.nullable && !known.tuning.sparse_keys;
            known.expression(key.build).domain().filter(|range: &Range| usable && range.span() as f64 <= span)
        };
        let bitmap_span = (size.estimate + known.analysis.rows(children[1 - build])) * BITMAP_SPAN_PER_ROW;
        let only_tests = payload.is_empty() && matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_));
        let direct_span = if payload.is_empty() { bitmap_span } else { size.estimate * DIRECT_SPAN_PER_ROW };
        let index = match &mut keys[..] {
            [] => JoinIndex::Loop,
            [key] => match dense(key, direct_span).filter(|_| !marks && (unique || only_tests)) {
                Some(range) => {
                    key.filter = Some(KeySet::Bitmap(range));
                    JoinIndex::Direct
                }
                None => dense(key, size.estimate * CHAINS_SPAN_PER_ROW)
                    .map_or(JoinIndex::HashChains, JoinIndex::DenseChains),
            },
            _ => JoinIndex::HashChains,
        };
        let mut table =
            JoinTable { node: relation, keys, residual: residual.to_vec(), payload, index, unique, marks, size };
        for (key, ..) in self.filter_shares(kind, build, &table) {
            let key = &mut table.keys[key];
            key.filter = key.filter.or(Some(dense(key, bitmap_span).map_or(KeySet::Bloom, KeySet::Bitmap)));
        }
        table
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
        let (built, probed) = (self.known.expression(build), self.known.expression(probe));
        let form = match (built.form, probed.form) {
            (Form::Exact(a), Form::Exact(b)) => Form::Exact(a.hull(b)),
            (Form::Code(a), Form::Code(b)) if a == b && a.dictionary => built.form,
            (Form::Float, _) => Form::Float,
            _ => Form::View,
        };
        JoinKey { build, probe, format: Format { ty: built.ty, nullable: equality.nulls_match, form }, filter: None }
    }

    /// The keys whose filters are worth passing down the probe side, each with the probe's column and the share of
    /// rows that should pass. There are none if probe rows without a match still matter.
    fn filter_shares(&self, kind: &JoinKind, build: usize, table: &JoinTable) -> Vec<(usize, ColumnId, f64)> {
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

    /// Which filters from above go to each side, and which stop at this join's output.
    fn distribute(
        &self,
        relation: NodeId,
        kind: &JoinKind,
        equalities: &[Equality],
        filters: Vec<Passed>,
    ) -> ([Vec<Passed>; 2], Vec<Passed>) {
        let dag = self.known.dag;
        let sides: &[usize] = match kind {
            JoinKind::Inner => &[LEFT, RIGHT],
            JoinKind::Full { .. } => &[],
            _ => &[LEFT],
        };
        let (mut passed, mut here) = ([vec![], vec![]], vec![]);
        for filter in filters {
            let has_column =
                |side: &&usize| dag.output_columns(dag[relation].children[**side]).contains(&filter.column);
            let Some(&side) = sides.iter().find(has_column) else {
                here.push(filter);
                continue;
            };
            passed[side].push(filter);
            // Rows of the other side that the filter rejects could match only rows that it has removed.
            let equated =
                equalities.iter().find(|equality| self.as_column(equality.sides[side]) == Some(filter.column));
            let twin = equated.and_then(|equality| self.as_column(equality.sides[1 - side]));
            passed[1 - side].extend(twin.map(|column| Passed { column, ..filter }));
        }
        (passed, here)
    }

    fn as_column(&self, expression: NodeId) -> Option<ColumnId> {
        match self.known.dag[expression].op {
            Op::Column(column) => Some(column),
            _ => None,
        }
    }
}

/// In probes. Building a row costs an atomic or two and scattered writes, and marked rows are read again.
fn cost(table: &JoinTable, probe_rows: f64) -> f64 {
    let per_row = if table.index == JoinIndex::Direct { 1.5 } else { 4.0 } + f64::from(u8::from(table.marks));
    table.size.estimate * per_row + probe_rows
}
