//! Statements. A variable is in scope from its definition to the end of the enclosing list.

use serde::{Deserialize, Serialize};

use super::{Expr, Var};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stmt {
    /// Any text, perhaps the user's. Emitters keep it from escaping the comment.
    Comment(String),
    Let(Var, Expr),
    Assign(Var, Expr),
    /// Defines the pointer `var` to `len` uninitialised elements, aligned to 16 bytes.
    Array {
        var: Var,
        len: u32,
        space: Space,
    },
    /// Defines the pointer `var` to a private copy of the `len` elements at `from`, read in as few loads as possible.
    /// Their total size is a power of two, and `from` is aligned to it or to 16 bytes.
    LoadVector {
        var: Var,
        from: Expr,
        len: u32,
    },
    Store {
        pointer: Expr,
        index: Expr,
        value: Expr,
    },
    /// Defines the variable, if there is one, as the effect's result.
    Do(Option<Var>, Effect),
    If {
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    /// `for (var = start; var < end; var += step)`, where `end` and `step` do not change in the loop. `unroll` asks
    /// for full unrolling, and needs constant bounds.
    For {
        var: Var,
        start: Expr,
        end: Expr,
        step: Expr,
        unroll: bool,
        body: Vec<Stmt>,
    },
    /// Runs until a `Break`.
    Loop(Vec<Stmt>),
    /// Leaves the innermost loop.
    Break,
    Return(Option<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    /// One for each thread.
    Private,
    /// One for each block. Only at the top level of a kernel's entry, and at most 48 KiB in all.
    Shared,
}

/// Memory effects take the address of a `U32` or `U64`, in global or shared memory, and are relaxed unless they say
/// otherwise. Warp effects need all lanes of the warp to reach them together, and `Barrier` all threads of the block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Effect {
    Call {
        function: usize,
        arguments: Vec<Expr>,
    },
    /// Yields the old value. `Add` also takes an `F64`.
    Atomic {
        op: Atomic,
        address: Expr,
        value: Expr,
    },
    /// Yields the old value.
    CompareSwap {
        address: Expr,
        expected: Expr,
        new: Expr,
    },
    /// Adds one to a global `U64` and yields the old value. Any lanes may call it, with the same address, and those
    /// that do so together share one atomic.
    Increment(Expr),
    /// A load that sees other threads' writes in the end, however often it is repeated.
    LoadRelaxed(Expr),
    /// A load that may race with writes, and may go on seeing an old value. A GPU serves it from its nearest cache.
    LoadCached(Expr),
    /// A load of a global `U32` that is only ever polled. It sees other threads' writes in the end, and orders nothing.
    Poll(Expr),
    /// As `LoadRelaxed`. If it sees a write made after a `Fence`, later loads see all that came before that fence.
    LoadAcquire(Expr),
    /// Orders this thread's earlier writes before its later atomics, for the whole device.
    Fence,
    /// The `value`, of 32 or 64 bits, that the `U32` lane `from` holds.
    Shuffle {
        value: Expr,
        from: Expr,
    },
    /// The sum of a `U32` over the lanes up to and including this one.
    WarpPrefixSum(Expr),
    /// A `U32` whose bit n says whether the `Bool` is true in lane n.
    Ballot(Expr),
    /// Makes the warp's writes to shared memory visible within it.
    WarpSync,
    /// Makes the block's writes visible within it.
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Atomic {
    Add,
    Max,
    Or,
    Exchange,
}
