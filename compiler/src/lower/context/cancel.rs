//! Cancellation within a row, whose strings may take minutes to build or to search.
//!
//! A thread counts the bytes that it goes through, and looks at the halt flag after so many. Only a cancellation cuts a
//! string short: after a mere failure, a wrong string could raise a second failure that hides the true one.

use crate::kernel::{Build, Effect, Expr, Prim, Variable};
use crate::lower::expr::position;
use crate::lower::lowerer::Lowerer;
use crate::program::HALT_CANCELLED;

/// The most bytes, or turns of a loop, between two looks at the halt flag.
pub const BYTES_PER_POLL: i128 = 1 << 16;

#[derive(Clone)]
pub struct Poll {
    bytes: Variable,
    /// Once true, it stays so.
    cancelled: Variable,
}

pub fn reads_cancelled(k: &mut impl Build, halt_flag: Expr) -> Expr {
    k.obtain("halt_code", Prim::U32, Effect::Poll(halt_flag)).equals(i128::from(HALT_CANCELLED))
}

impl Lowerer<'_> {
    fn poll(&mut self) -> Poll {
        let poll = self.poll.take().unwrap_or_else(|| {
            self.in_prologue(|k| Poll {
                bytes: k.variable("bytes_since_poll", position(0)),
                cancelled: k.variable("cancelled", Expr::bool(false)),
            })
        });
        self.poll.insert(poll).clone()
    }

    /// Whether this thread has seen a cancellation, at the place where the expression is used.
    pub fn is_cancelled(&mut self) -> Expr {
        self.poll().cancelled.get()
    }

    /// Counts work on at most a string's bytes, which are a `U32`, and then gives [`Self::is_cancelled`].
    pub fn count_bytes(&mut self, count: &Expr) -> Expr {
        let Poll { bytes, cancelled } = self.poll();
        self.set(&bytes, bytes.get() + count);
        self.when(bytes.at_least(BYTES_PER_POLL), |k| {
            let flag = k.halt_flag();
            let now = reads_cancelled(k, flag);
            k.set(&cancelled, now);
            k.set(&bytes, 0);
        });
        cancelled.get()
    }

    /// Covers the positions below `len` with calls of `visit(start, end)`, until it leaves or the run is cancelled.
    pub fn in_slices(&mut self, len: &Expr, visit: impl FnOnce(&mut Self, Expr, Expr)) {
        self.stride("slice", Expr::zero(Prim::U32), len, BYTES_PER_POLL, |k, start| {
            let end = k.bind("slice_end", (&start + BYTES_PER_POLL).lesser(len));
            let cancelled = k.count_bytes(&(&end - &start));
            k.leave_if(cancelled);
            visit(k, start, end);
        });
    }

    /// Runs `visit` on each position below `len`, until the run is cancelled.
    pub fn for_each_byte(&mut self, len: &Expr, visit: impl FnOnce(&mut Self, Expr)) {
        self.in_slices(len, |k, start, end| k.stride("at", start, end, 1, visit));
    }
}
