//! The rows of a recursive query, and the loops over its launches.

use std::ops::Range;

use super::Layout;
use super::buffer::BufferLayout;
use super::context::Context;
use super::lowerer::Lowerer;
use super::source::Rows;
use super::value::{Columns, HashTable, Val};
use crate::kernel::{Build, Prim, Variable};
use crate::node::NodeId;
use crate::pipeline::{RecursiveRows, StateId};
use crate::program::{AllocationId, Argument, Capacity, Loop, Work};

pub struct RecursionLayout<'a> {
    state: &'a RecursiveRows,
    buffer: BufferLayout<'a>,
    /// The rows so far, if only distinct ones are added.
    seen: Option<HashTable>,
}

impl<'a> RecursionLayout<'a> {
    pub fn new(k: &mut Context, state: &'a RecursiveRows) -> Self {
        let formats: Vec<_> = state.rows.columns.iter().map(|&column| k.known.column(column)).collect();
        let seen = state.distinct.then(|| HashTable::for_grouping(k, formats, state.rows.size));
        Self { state, buffer: BufferLayout::new(k, &state.rows), seen }
    }

    /// Emits a pipeline that adds rows. `run` emits its loops around the code that it is given.
    pub fn add(&self, k: &mut Lowerer<'a>, run: impl FnOnce(&mut Lowerer<'a>, super::Emit<'a, '_>)) {
        let Some(seen) = &self.seen else { return run(k, &|k| self.buffer.consume(k)) };
        let inserted: Variable = seen.open(k);
        run(k, &|k| {
            let row: Vec<Val> = self.state.rows.columns.iter().map(|&column| k.column(column)).collect();
            let found = seen.find_or_insert(k, &row, &inserted);
            k.when(found.is_new, |k| self.buffer.consume(k));
        });
        seen.close(k, &inserted);
    }

    pub fn rows(&self, k: &mut Lowerer<'a>) -> Rows<'a> {
        let (columns, ordinal) = (self.buffer.columns.clone(), self.state.ordinal);
        self.buffer.sliced(k, move |k, position| {
            columns.attach(k, position);
            k.define(ordinal, Val::certain(position.clone()));
        })
    }

    /// The rows of a `WorkTable` node. The kernel that reads them may be adding others behind them.
    pub fn last_round(&self, k: &mut Lowerer<'a>, table: NodeId) -> Rows<'a> {
        let stored = self.buffer.columns.0.iter().map(|(_, stored)| stored.clone());
        let columns = Columns(k.known.dag.output_columns(table).into_iter().zip(stored).collect());
        let start = k.argument("round_start", Prim::U64, Argument::RoundStart);
        let count = k.argument("round_rows", Prim::U64, Argument::RoundRows);
        Rows::new(count, Work::LastRound(self.buffer.region.id), move |k, row| {
            let position = k.bind("position", &start + row);
            columns.attach(k, &position);
        })
    }
}

/// The loop of each recursive query. `of_states` and `of_pipelines` have the allocations that each of those has made.
pub fn loops(
    k: &Lowerer,
    of_states: &[Range<usize>],
    of_pipelines: &[Range<usize>],
    tallies: &[AllocationId],
) -> Vec<Loop> {
    let pipelines = &k.pipelines.pipelines;
    // Strings, scratch memory and the counts of `analyze` belong to the whole run.
    let is_of_round = |id: &AllocationId| {
        let allocation = &k.allocations[id.0];
        let is_cache = k.arena.copies.as_ref().is_some_and(|(region, _)| region.id == *id);
        !allocation.lasts && !is_cache && !matches!(allocation.capacity, Capacity::Scratch(_)) && !tallies.contains(id)
    };
    let of_state = |(number, layout): (usize, &Layout)| {
        let Layout::Recursion(recursion) = layout else { return None };
        let is_inside = |&pipeline: &usize| pipelines[pipeline].round_of == Some(StateId(number));
        let first = k.launches.iter().position(|launch| is_inside(&launch.pipeline))?;
        let last = k.launches.iter().rposition(|launch| is_inside(&launch.pipeline))?;
        let made = (0..pipelines.len()).filter(is_inside).flat_map(|pipeline| {
            let sink = pipelines[pipeline].sink.filter(|sink| sink.0 != number);
            of_pipelines[pipeline].clone().chain(sink.into_iter().flat_map(|sink| of_states[sink.0].clone()))
        });
        let cleared =
            std::collections::BTreeSet::from_iter(made).into_iter().map(AllocationId).filter(is_of_round).collect();
        Some(Loop {
            launches: first..last + 1,
            rows: recursion.buffer.region.id,
            cleared,
            enough: recursion.state.enough,
        })
    };
    k.layouts.iter().enumerate().filter_map(of_state).collect()
}
