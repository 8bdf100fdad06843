//! Composes each kind of join from a build and a probe, on whichever side costs less.

use super::split::{Splitter, Stream, filtered, from, then};
use super::{KeyFilter, Marked, ProbeMode, Source, State, Step};
use crate::Result;
use crate::node::{ColumnId, Comparison, JoinKind, Link, NodeId, Rename};

/// A join's sides, as positions among its children.
pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// An equality between the sides.
pub(super) struct Equality {
    pub conjunct: NodeId,
    pub sides: [NodeId; 2],
    pub nulls_match: bool,
}

impl Splitter<'_> {
    pub(super) fn join(&mut self, relation: NodeId, kind: &JoinKind, filters: Vec<KeyFilter>) -> Result<Vec<Stream>> {
        let children = &self.known.dag[relation].children;
        let (equalities, residual) = self.split_predicate(relation);
        let candidates = [RIGHT, LEFT].map(|side| self.join_table(relation, kind, side, &equalities, &residual));
        let [right_cost, left_cost] = [0, 1].map(|at| self.cost(&candidates[at], [RIGHT, LEFT][at]));
        let cheaper = match [LEFT, RIGHT].map(|side| self.is_best_streamed(children[side])) {
            _ if matches!(kind, JoinKind::Single(_)) => RIGHT,
            _ if self.is_invariant(children[RIGHT]) && !candidates[0].marks => RIGHT,
            _ if self.is_invariant(children[LEFT]) && !candidates[1].marks => LEFT,
            [true, false] => RIGHT,
            [false, true] => LEFT,
            _ if left_cost < right_cost => LEFT,
            _ => RIGHT,
        };
        let [right_table, left_table] = candidates;
        let first = self.first_matches.remove(&relation);
        let first = first.filter(|it| self.first_match_pays([&left_table, &right_table][it.build], it.build));
        let build = first.as_ref().map_or(cheaper, |first| first.build);
        let mut table = if build == LEFT { left_table } else { right_table };

        let (mut pushed, here) = self.distribute(relation, kind, &equalities, filters);
        // A table that no round changes is built once. Its rows then take no filters, which may be a round's own.
        let (round_of, mut build_filters) = (self.round_of, std::mem::take(&mut pushed[build]));
        if self.is_invariant(children[build]) && !table.marks {
            build_filters.clear();
            self.round_of = None;
        }
        let build_rows = self.streams(children[build], build_filters)?;
        let build_rows = match first {
            Some(first) => self.sort_for_first_match(&mut table, first, build_rows),
            None => self.sort_for_ranges(&mut table, build, build_rows),
        };
        let shares = self.filter_shares(kind, build, &table);
        let only_marks = build == LEFT && matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_));
        table.counts_marks = only_marks && self.known.analysis.rows(children[RIGHT]) > self.known.table_rows;
        self.fetch_late(&mut table, &build_rows);
        let join = self.close(build_rows, State::Join(table));
        self.round_of = round_of;
        pushed[1 - build].extend(shares.into_iter().map(|(key, column, share)| KeyFilter { join, key, column, share }));
        let probe_rows = self.streams(children[1 - build], std::mem::take(&mut pushed[1 - build]))?;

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
        let (mut equalities, mut residual) = (vec![], dag.conjuncts(dag[relation].children[2]));
        for Link { conjunct, position, comparison, sides } in dag.links(relation) {
            if matches!(comparison, Comparison::Equal | Comparison::Same)
                && (position == 0 || !known.may_fail(conjunct))
            {
                let nulls_match =
                    comparison == Comparison::Same && sides.iter().all(|&it| known.expression(it).nullable);
                equalities.push(Equality { conjunct, sides, nulls_match });
                residual.retain(|&other| other != conjunct);
            }
        }
        (equalities, residual)
    }

    /// Which filters from above go to each side, and which stop at this join's output.
    fn distribute(
        &self,
        relation: NodeId,
        kind: &JoinKind,
        equalities: &[Equality],
        filters: Vec<KeyFilter>,
    ) -> ([Vec<KeyFilter>; 2], Vec<KeyFilter>) {
        let dag = self.known.dag;
        let sides: &[usize] = match kind {
            JoinKind::Inner => &[LEFT, RIGHT],
            JoinKind::Full { .. } => &[],
            _ => &[LEFT],
        };
        let (mut pushed, mut here) = ([vec![], vec![]], vec![]);
        for filter in filters {
            let has_column =
                |side: &&usize| dag.output_columns(dag[relation].children[**side]).contains(&filter.column);
            let Some(&side) = sides.iter().find(has_column) else {
                here.push(filter);
                continue;
            };
            pushed[side].push(filter);
            // Rows of the other side that the filter rejects could match only rows that it has removed.
            let equated =
                equalities.iter().find(|equality| self.as_column(equality.sides[side]) == Some(filter.column));
            let equal_column = equated.and_then(|equality| self.as_column(equality.sides[1 - side]));
            pushed[1 - side].extend(equal_column.map(|column| KeyFilter { column, ..filter }));
        }
        (pushed, here)
    }

    pub(super) fn as_column(&self, expression: NodeId) -> Option<ColumnId> {
        self.known.dag[expression].op.column()
    }
}
