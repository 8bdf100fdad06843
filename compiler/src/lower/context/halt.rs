//! The halt flag, by which a kernel reports a failure or a lack of memory, and learns that the run is over.
//!
//! One row's strings may take minutes to build or to search, so a thread counts the bytes that it goes through, and
//! looks at the flag after so many. Only a cancellation cuts a string short: after a mere failure, a wrong string could
//! raise a second failure that hides the true one.

use super::{Context, InKernel};
use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Space, Special, Ty, Variable};
use crate::node::NodeId;
use crate::program::{Argument, Failure, FailureKind, HALT_CANCELLED, HALT_TO_GROW};

/// Turns of an unbounded loop between two looks at the halt flag.
const TURNS_PER_POLL: i128 = 4096;

impl Context<'_> {
    pub fn halt_flag(&mut self) -> Expr {
        let flag = self.argument("halt", Ty::Ptr(Prim::U32), Argument::HaltFlag);
        self.writable(flag)
    }

    pub fn is_halted(&mut self) -> Expr {
        let flag = self.halt_flag();
        self.load_relaxed("halt_code", flag).not_equals(0)
    }

    /// A count, or 0 if the run is halted. The flag may go up at any moment, so the threads of a block ask as one.
    pub fn unless_halted(&mut self, count: &Expr) -> Expr {
        let halted = self.array("halted", Prim::Bool, 1, Space::Shared);
        self.when(Expr::special(Special::Thread).equals(0), |k| {
            let now = k.is_halted();
            k.store(&halted, 0, now);
        });
        self.perform(Effect::Barrier);
        self.bind("count", (!halted.at(0)).select(count, 0))
    }

    /// Ends the run, so that it starts again with more room.
    pub fn halt_to_grow(&mut self) {
        let flag = self.halt_flag();
        self.atomic(Atomic::Max, flag, i128::from(HALT_TO_GROW));
    }

    /// Fails the query. The thread goes on with whatever value it has, so no index may be trusted to a proof alone.
    pub fn fail_if(&mut self, condition: Expr, kind: FailureKind, node: NodeId) {
        if condition.is_false() {
            return;
        }
        let dag = self.known.dag;
        let expression = if dag[node].op.is_relation() { String::new() } else { dag.expression_text(node) };
        self.failures.push(Failure { kind, expression, span: dag.span(node) });
        let (flag, code) = (self.halt_flag(), self.number("failure", Prim::U32, self.failures.len() as u64));
        self.when(condition, |k| k.atomic(Atomic::Max, flag, code));
    }

    /// Leaves the innermost loop once the run is halted. For loops whose length the input's size does not bound.
    pub fn leave_if_halted(&mut self) {
        let (turns, halted) = self.draft.watchdog.clone().unwrap_or_else(|| {
            self.in_prologue(|k| (k.variable("turns", Expr::zero(Prim::U32)), k.variable("halted", Expr::bool(false))))
        });
        self.draft.watchdog = Some((turns.clone(), halted.clone()));
        count_turn(self, &turns, TURNS_PER_POLL, |k| {
            let now = k.is_halted();
            k.set(&halted, now);
        });
        self.leave_if(halted.get());
    }
}

/// Counts a turn of a loop, and runs `poll` on one of every so many.
pub fn count_turn<K: Build>(k: &mut K, turns: &Variable, period: i128, poll: impl FnOnce(&mut K)) {
    k.set(turns, turns.get() + 1);
    k.when((turns.get() % period).equals(0), poll);
}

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

fn poll(k: &mut Context) -> Poll {
    let poll = k.draft.poll.take().unwrap_or_else(|| {
        k.in_prologue(|k| Poll {
            bytes: k.variable("bytes_since_poll", Expr::zero(Prim::U32)),
            cancelled: k.variable("cancelled", Expr::bool(false)),
        })
    });
    k.draft.poll.insert(poll).clone()
}

/// Whether this thread has seen a cancellation, at the place where the expression is used.
pub fn is_cancelled(k: &mut Context) -> Expr {
    poll(k).cancelled.get()
}

/// Counts work on at most a string's bytes, which are a `U32`, and then gives [`is_cancelled`].
pub fn count_bytes(k: &mut Context, count: &Expr) -> Expr {
    let Poll { bytes, cancelled } = poll(k);
    k.set(&bytes, bytes.get() + count);
    k.when(bytes.at_least(BYTES_PER_POLL), |k| {
        let flag = k.halt_flag();
        let now = reads_cancelled(k, flag);
        k.set(&cancelled, now);
        k.set(&bytes, 0);
    });
    cancelled.get()
}

/// Covers the positions below `len` with calls of `visit(start, end)`, until it leaves or the run is cancelled.
pub fn in_slices(k: &mut Context, len: &Expr, visit: impl FnOnce(&mut Context, Expr, Expr)) {
    k.stride("slice", Expr::zero(Prim::U32), len, BYTES_PER_POLL, |k, start| {
        let end = k.bind("slice_end", (&start + BYTES_PER_POLL).lesser(len));
        let cancelled = count_bytes(k, &(&end - &start));
        k.leave_if(cancelled);
        visit(k, start, end);
    });
}

/// Runs `visit` on each position below `len`, until the run is cancelled.
pub fn for_each_byte(k: &mut Context, len: &Expr, visit: impl FnOnce(&mut Context, Expr)) {
    in_slices(k, len, |k, start, end| k.stride("at", start, end, 1, visit));
}

/// Runs `body` if an index that was proved to be in range is so.
pub fn when_proved<'a, K: InKernel<'a>>(k: &mut K, inside: Expr, body: impl FnOnce(&mut K)) {
    k.branch(inside, body, |k| {
        let flag = k.context().halt_flag();
        k.atomic(Atomic::Max, flag, 1);
    });
}
