//! Ends a kernel early once its sink, a buffer or the groups of a `DISTINCT`, has all the rows that a `LIMIT` wants, or
//! once the probes of a semi join have marked every build row.
//!
//! The sink's counter is the signal. A thread learns of it when it adds a row, and otherwise looks at it
//! now and then, in the loops over the source and over a join's matches. It then leaves all those loops.

use super::context::Region;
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

impl Lowerer<'_> {
    /// Makes the kernel's loops end once the region's counter has reached `wanted`, as an earlier launch may have made it.
    pub fn exit_when_counted(&mut self, region: Region, wanted: Expr) {
        let counter = self.counter_mut(region);
        let counted = self.load_relaxed("counted", counter.clone());
        let (turns, done) = (
            self.variable("exit_turns", Expr::zero(Prim::U32)),
            self.variable("has_enough", counted.at_least(&wanted)),
        );
        self.row.early_exit = Some(EarlyExit { counter, wanted, turns, done });
    }

    /// The same for a number that is known now.
    pub fn exit_after(&mut self, region: Region, rows: u64) {
        let wanted = self.number("wanted", Prim::U64, rows);
        self.exit_when_counted(region, wanted);
    }

    /// Adds one to the sink's counter, and gives what that held.
    pub fn count_row(&mut self, region: Region) -> Expr {
        let position = self.next_position(region);
        self.note_counted(&(&position + 1));
        position
    }

    fn note_counted(&mut self, count: &Expr) {
        if let Some(exit) = self.row.early_exit.clone() {
            self.set(&exit.done, exit.done.get() | count.at_least(&exit.wanted));
        }
    }

    /// Whether this thread still looks for rows. If not, a probe may have missed its match, and must yield nothing.
    pub fn wants_rows(&self) -> Expr {
        self.row.early_exit.as_ref().map_or(Expr::bool(true), |exit| !exit.done.get())
    }

    /// Counts a turn of the innermost loop, and leaves it if there are enough rows.
    pub fn leave_if_enough(&mut self) {
        self.count_turn();
        self.leave_if(!self.wants_rows());
    }

    /// The same for a loop that the lanes of a warp must leave together. All of them call it.
    pub fn leave_together_if_enough(&mut self) {
        if self.row.early_exit.is_some() {
            self.count_turn();
            let lanes = self.obtain("lanes_with_enough", Prim::U32, Effect::Ballot(!self.wants_rows()));
            self.leave_if(lanes.not_equals(0));
        }
    }

    fn count_turn(&mut self) {
        let Some(EarlyExit { counter, turns, .. }) = self.row.early_exit.clone() else { return };
        self.set(&turns, turns.get() + 1);
        self.when((turns.get() % TURNS_PER_POLL).equals(0), |k| {
            // The counter's low word is never more than the whole.
            let counted = k.obtain("counted", Prim::U32, Effect::Poll(counter.reinterpret(Ty::Ptr(Prim::U32))));
            k.note_counted(&counted.to(Prim::U64));
        });
    }
}
