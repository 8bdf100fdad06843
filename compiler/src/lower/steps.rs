//! The steps between a source and a sink. Each wraps the rest of the pipeline in its own condition or loop.

use rustc_hash::FxHashSet;

use super::Emit;
use super::lowerer::Lowerer;
use super::row::COLUMNS_IN_FLIGHT;
use super::value::Val;
use crate::kernel::{Build, Expr, Prim};
use crate::node::ColumnId;
use crate::pipeline::{Pipeline, State, Step};

/// The computed columns of a wide row that wait until the sink stores them, since they would not all fit in registers.
/// They come after the last filter and probe, and no other step uses them.
pub fn computed_late(k: &Lowerer, pipeline: &Pipeline) -> FxHashSet<ColumnId> {
    let takes_every_row = match pipeline.sink.map(|sink| &k.pipelines.states[sink.0]) {
        Some(State::Result(_) | State::Buffer(_)) => true,
        Some(State::Sort(_) | State::Join(_)) => false,
        Some(State::Groups(_)) | None => return FxHashSet::default(),
    };
    let (mut late, mut used) = (FxHashSet::default(), FxHashSet::default());
    for step in pipeline.steps.iter().rev().filter(|step| !matches!(step, Step::Rename(_) | Step::Nulls(_))) {
        let &Step::Compute(column, value) = step else { break };
        if !used.contains(&column) && (takes_every_row || !k.known.may_fail(value)) {
            late.insert(column);
        }
        used.extend(k.known.dag.columns_used(value));
    }
    if late.len() > COLUMNS_IN_FLIGHT { late } else { FxHashSet::default() }
}

impl<'a> Lowerer<'a> {
    pub fn run_step(&mut self, step: &Step, rest: Emit<'a, '_>) {
        if !matches!(step, Step::Rename(_)) {
            self.comment(self.words().step(step));
        }
        match step {
            Step::Filter { .. } | Step::KeyFilter { .. } | Step::Before { .. } => {
                let passes = self.passes(step, &Expr::bool(true));
                return self.when(passes, |k| {
                    k.note_passed(step);
                    rest(k);
                });
            }
            Step::Probe(join, mode) => return self.join(*join).probe(self, *join, *mode, rest),
            &Step::Compute(column, value) if self.computed_late.contains(&column) => {
                self.defer(column, move |k| k.compute(value));
            }
            Step::Compute(column, value) => {
                let value = self.compute(*value);
                let value = self.name(&self.known.dag.column_label(*column), value);
                self.define(*column, value);
            }
            Step::Rename(renames) => self.rename(renames),
            Step::Nulls(columns) => {
                columns.iter().for_each(|&column| self.define(column, Val::null(&self.known.column(column))));
            }
        }
        rest(self);
    }

    /// Whether a row that is `live` passes a step that only drops rows. A row that is not loads no filter's bits.
    pub fn passes(&mut self, step: &Step, live: &Expr) -> Expr {
        match *step {
            Step::Filter { predicate, .. } => live & self.test(predicate),
            Step::Before { ordinal, end } => {
                live & self.column(ordinal).scalar().to(Prim::U64).below(self.number("end", Prim::U64, end))
            }
            Step::KeyFilter { join, key, column, .. } => {
                let (table, value) = (self.join(join), self.column(column));
                table.filters[key].as_ref().map_or(live.clone(), |filter| filter.may_hold(self, &value, live))
            }
            _ => live.clone(),
        }
    }

    /// Spares the probe from testing a key filter again.
    pub fn note_passed(&mut self, step: &Step) {
        if let Step::KeyFilter { join, key, column, .. } = *step {
            self.row.passed.push((join, key, column));
        }
    }
}
