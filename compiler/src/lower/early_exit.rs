//! Ends a kernel early once its sink, a buffer or the groups of a `DISTINCT`, has all the rows that a `LIMIT` wants, or
//! once the probes of a semi join have marked every build row.
//!
//! The sink's counter is the signal. A thread learns of it when it adds a row, and otherwise looks at it
//! now and then, in the loops over the source and over a join's matches. It then leaves all those loops.

use super::context::{Region, count_turn};
use super::lowerer::Lowerer;
use crate::kernel::{Build, Effect, Expr, Prim, Ty, Variable};

/// Turns of those loops between two looks at the counter.
const TURNS_PER_POLL: i128 = 256;

#[derive(Clone)]
pub struct EarlyExit {
    counter: Expr,
    wanted: Expr,
    turns: Variable,
    /// Whether this thread has seen that there are enough rows. Once true, it stays so.
    done: Variable,
}

/// Makes the kernel's loops end once the region's counter has reached `wanted`, as an earlier launch may have made it.
pub fn exit_when_counted(k: &mut Lowerer, region: Region, wanted: Expr) {
    let counter = k.counter_mut(region);
    let counted = k.load_relaxed("counted", counter.clone());
    let (turns, done) =
        (k.variable("exit_turns", Expr::zero(Prim::U32)), k.variable("has_enough", counted.at_least(&wanted)));
    k.row.early_exit = Some(EarlyExit { counter, wanted, turns, done });
}

/// As [`exit_when_counted`], for a number of rows that is known while compiling.
pub fn exit_after(k: &mut Lowerer, region: Region, rows: u64) {
    let wanted = k.number("wanted", Prim::U64, rows);
    exit_when_counted(k, region, wanted);
}

/// Adds one to the sink's counter, and gives what that held.
pub fn count_row(k: &mut Lowerer, region: Region) -> Expr {
    let position = k.next_position(region);
    note_counted(k, &(&position + 1));
    position
}

fn note_counted(k: &mut Lowerer, count: &Expr) {
    if let Some(exit) = k.row.early_exit.clone() {
        k.set(&exit.done, exit.done.get() | count.at_least(&exit.wanted));
    }
}

/// Whether this thread still looks for rows. If not, a probe may have missed its match, and must yield nothing.
pub fn wants_rows(k: &Lowerer) -> Expr {
    k.row.early_exit.as_ref().map_or(Expr::bool(true), |exit| !exit.done.get())
}

/// Counts a turn of the innermost loop, and leaves it if there are enough rows.
pub fn leave_if_enough(k: &mut Lowerer) {
    poll_counter(k);
    k.leave_if(!wants_rows(k));
}

/// As [`leave_if_enough`], for a loop that the lanes of a warp must leave together. All of them call it.
pub fn leave_together_if_enough(k: &mut Lowerer) {
    if k.row.early_exit.is_some() {
        poll_counter(k);
        let lanes = k.obtain("lanes_with_enough", Prim::U32, Effect::Ballot(!wants_rows(k)));
        k.leave_if(lanes.not_equals(0));
    }
}

fn poll_counter(k: &mut Lowerer) {
    let Some(EarlyExit { counter, turns, .. }) = k.row.early_exit.clone() else { return };
    count_turn(k, &turns, TURNS_PER_POLL, |k| {
        // The counter's low word is never more than the whole.
        let counted = k.obtain("counted", Prim::U32, Effect::Poll(counter.reinterpret(Ty::Ptr(Prim::U32))));
        note_counted(k, &counted.to(Prim::U64));
    });
}
