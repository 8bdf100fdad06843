//! The steps between a source and a sink. Each wraps the rest of the pipeline in its own condition or loop.

use rustc_hash::FxHashSet;

use super::Emit;
use super::context::freeing_strings;
use super::early_exit::leave_if_enough;
use super::expr::{compute, evaluate, is_true};
use super::lowerer::{COLUMNS_IN_FLIGHT, Lowerer};
use super::value::{Val, bind_value};
use crate::kernel::{Build, Expr, Prim};
use crate::node::{ColumnId, NodeId};
use crate::pipeline::{KeyFilter, Pipeline, State, Step};

/// The computed columns of a wide row that wait until the sink stores them, since they would not all fit in registers.
/// They come after the last filter and probe, and no other step uses them.
pub fn computed_late(k: &Lowerer, pipeline: &Pipeline) -> FxHashSet<ColumnId> {
    let takes_every_row = match pipeline.sink.map(|sink| &k.pipelines.states[sink.0]) {
        Some(State::Result(_) | State::Buffer(_)) => true,
        Some(State::Sort(_) | State::Join(_)) => false,
        Some(State::Groups(_) | State::Recursion(_)) | None => return FxHashSet::default(),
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

pub fn run_step<'a>(k: &mut Lowerer<'a>, step: &Step, rest: Emit<'a, '_>) {
    if !matches!(step, Step::Rename(_)) {
        k.comment(k.words().step(step));
    }
    match step {
        Step::Filter { .. } | Step::KeyFilter(_) | Step::Before { .. } => {
            let passes = passes_step(k, step, &Expr::bool(true));
            return k.when(passes, |k| {
                note_passed(k, step);
                rest(k);
            });
        }
        Step::Probe(join, mode) => return k.join(*join).probe(k, *join, *mode, rest),
        &Step::Repeat { number, count } => return repeat(k, number, count, rest),
        &Step::Compute(column, value) if k.row.computed_late.contains(&column) => {
            k.defer(column, move |k| compute(k, value));
        }
        Step::Compute(column, value) => {
            let value = compute(k, *value);
            let value = bind_value(k, &k.known.dag.column_label(*column), value);
            k.define(*column, value);
        }
        Step::Rename(renames) => k.rename(renames),
        Step::Nulls(columns) => {
            columns.iter().for_each(|&column| k.define(column, Val::null(&k.known.column(column))));
        }
    }
    rest(k);
}

fn repeat<'a>(k: &mut Lowerer<'a>, number: ColumnId, count: NodeId, rest: Emit<'a, '_>) {
    let count = evaluate(k, count);
    let count = k.bind("copies", count.valid.select(count.scalar(), 0));
    k.stride("copy", Expr::zero(count.prim()), count, 1, |k, copy| {
        k.leave_if_halted();
        leave_if_enough(k);
        k.define(number, Val::certain(copy));
        freeing_strings(k, rest);
    });
}

/// Whether a row that is `live` passes a step that only drops rows. A row that is not loads no filter's bits.
pub fn passes_step(k: &mut Lowerer, step: &Step, live: &Expr) -> Expr {
    match *step {
        Step::Filter { predicate, .. } => live & is_true(k, predicate),
        Step::Before { ordinal, end } => {
            live & k.column(ordinal).scalar().to(Prim::U64).below(k.number("end", Prim::U64, end))
        }
        Step::KeyFilter(KeyFilter { join, key, column, .. }) => {
            let (table, value) = (k.join(join), k.column(column));
            table.filters[key].as_ref().map_or(live.clone(), |filter| filter.may_hold(k, &value, live))
        }
        _ => live.clone(),
    }
}

/// Spares the probe from testing a key filter again.
pub fn note_passed(k: &mut Lowerer, step: &Step) {
    if let Step::KeyFilter(KeyFilter { join, key, column, .. }) = *step {
        k.row.passed.push((join, key, column));
    }
}
