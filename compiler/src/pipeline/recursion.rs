//! The pipelines of a recursive query. What does not depend on its work table is computed once, before the rounds.

use super::split::{Splitter, Stream, from, then};
use super::{Buffer, RecursiveRows, Source, State, StateId, Step};
use crate::node::{NodeId, Op, Recursion, Rename, Slice};
use crate::{Error, Result};

/// A walk over a table often reaches a good share of its rows. If the guess is too small, the query starts again.
const SHARE_OF_TABLES: f64 = 0.25;

impl Splitter<'_> {
    pub(super) fn recursive(&mut self, relation: NodeId, recursion: &Recursion) -> Result<Vec<Stream>> {
        let (inputs, Recursion { columns, sources, distinct, ordinal, .. }) =
            (&self.known.dag[relation].children, recursion);
        let renamed = |streams, input: usize| then(streams, [Step::Rename(Rename::pairs(&sources[input], columns))]);
        let initial = renamed(self.streams(inputs[0], vec![])?, 0);
        let mut size = self.known.size(relation);
        size.estimate = size.estimate.max(self.known.table_rows * SHARE_OF_TABLES);
        let rows = Buffer { columns: columns.clone(), slice: Slice::default(), size };
        let rows = RecursiveRows { rows, distinct: *distinct, ordinal: *ordinal, enough: None };
        let state = self.close(initial, State::Recursion(rows));

        let (first, known) = (self.done.pipelines.len(), self.shared.keys().copied().collect::<Vec<_>>());
        self.round_of = Some(state);
        let step = renamed(self.streams(inputs[1], vec![])?, 1);
        self.finish(step, Some(state));
        self.round_of = None;
        // A copy of the query may have the same nodes in its step, but has other rows there.
        self.shared.retain(|shared, _| !self.varying.contains(shared) || known.contains(shared));
        self.done.pipelines[first..].sort_by_key(|pipeline| pipeline.round_of == Some(state));
        Ok(from(Source::State(state)))
    }

    pub(super) fn work_table(&self, relation: NodeId) -> Result<Vec<Stream>> {
        let state = self.round_of.ok_or_else(|| Error::internal("a work table is outside its recursive query"))?;
        Ok(from(Source::LastRound(state, relation)))
    }

    /// Whether a relation stands in the step of a recursive query, and yet has the same rows in each round.
    pub(super) fn is_invariant(&self, relation: NodeId) -> bool {
        self.round_of.is_some() && !self.varying.contains(&relation)
    }

    /// Makes pipelines that run only once, before the current recursive query's rounds.
    pub(super) fn before_rounds<T>(&mut self, split: impl FnOnce(&mut Self) -> T) -> T {
        let around = self.round_of.take();
        let outcome = split(self);
        self.round_of = around;
        outcome
    }

    /// Lets a recursive query end early if a limit takes just its first rows, which are these streams of `relation`.
    pub(super) fn stop_rounds_at(&mut self, end: Option<u64>, mut relation: NodeId, streams: &[Stream]) {
        let dag = self.known.dag;
        while !self.is_shared(relation) && dag[relation].op == Op::Map {
            relation = dag[relation].children[0];
        }
        if let (false, Op::Recursive(_), Source::State(StateId(state))) =
            (self.is_shared(relation), &dag[relation].op, streams[0].source)
            && let State::Recursion(rows) = &mut self.done.states[state]
        {
            rows.enough = end;
        }
    }
}
