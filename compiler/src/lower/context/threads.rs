//! How threads work together: they divide items, exchange values within a warp, and make prefix sums over a block.
//! All the threads of a block must reach each call of a sum.

use super::{Context, InKernel};
use crate::kernel::{Build, Effect, Expr, Prim, Space, Special};

/// This thread's first item, and the stride to its next, when each thread takes `items` at a time.
pub fn grid(k: &mut Context, block_threads: u32, items: u32, prim: Prim) -> (Expr, Expr) {
    let [block, blocks, thread] =
        [Special::Block, Special::Blocks, Special::Thread].map(|it| Expr::special(it).to(prim));
    let (threads, items) = (i128::from(block_threads), i128::from(items));
    ((block * threads + thread) * items, k.bind("stride", blocks * (threads * items)))
}

/// Runs `body` on each `U64` position below `count`, of which a thread takes `share` at a time.
pub fn share_out<'a, K: InKernel<'a>>(
    k: &mut K,
    count: &Expr,
    block_threads: u32,
    share: u32,
    body: impl FnOnce(&mut K, Expr),
) {
    let (first, step) = grid(k.context(), block_threads, share, Prim::U64);
    k.stride("first", first, count, step, |k, first| {
        k.stride("at", first.clone(), (first + i128::from(share)).lesser(count), 1, body);
    });
}

pub fn is_first_lane(k: &Context) -> Expr {
    if k.target.lanes() == 1 { Expr::bool(true) } else { Expr::special(Special::Lane).equals(0) }
}

/// Runs `exchange` with a partner lane, and again with others, until each lane has heard from all the warp.
pub fn across_warp(k: &mut Context, exchange: impl FnOnce(&mut Context, &Expr)) {
    let rounds = k.target.lanes().ilog2();
    if rounds > 0 {
        k.stride("round", Expr::zero(Prim::U32), i128::from(rounds), 1, |k, round| {
            let partner = k.bind("partner", Expr::special(Special::Lane) ^ (Expr::int(Prim::U32, 1) << round));
            exchange(k, &partner);
        });
    }
}

pub fn thread() -> Expr {
    Expr::special(Special::Thread)
}

/// The block writes to `to` the sum of the numbers before each of the `len` at `from`, and yields the sum of all.
/// Element n is read and written by thread n modulo `threads`.
pub fn running_sums(k: &mut Context, threads: u32, from: &Expr, to: &Expr, len: &Expr) -> Expr {
    let carried = k.variable("carried", Expr::zero(from.prim()));
    k.stride("first", Expr::zero(Prim::U32), len, i128::from(threads), |k, first| {
        let at = k.bind("at", first + thread());
        let number = k.bind("number", at.below(len).select(&from.at(at.lesser(len - 1)), 0));
        let (before, total) = sum_over_block(k, threads, &number);
        k.when(at.below(len), |k| k.store(to, &at, carried.get() + before));
        k.set(&carried, carried.get() + total);
    });
    carried.get()
}

/// The sum of a number over the block's earlier threads, and over all of them.
pub fn sum_over_block(k: &mut Context, threads: u32, number: &Expr) -> (Expr, Expr) {
    let (prim, lane) = (number.prim(), Expr::special(Special::Lane));
    let (before, total) = (k.variable("before", Expr::zero(prim)), k.variable("sum", number.clone()));
    across_warp(k, |k, partner| {
        let theirs = k.shuffle("theirs", &total, partner);
        k.set(&before, before.get() + partner.below(&lane).select(&theirs, 0));
        k.set(&total, total.get() + theirs);
    });
    if threads > 32 {
        let (sums, warp) = (k.in_prologue(|k| k.array("warp_sums", prim, threads / 32, Space::Shared)), thread() / 32);
        k.when(lane.equals(0), |k| k.store(&sums, &warp, &total));
        k.perform(Effect::Barrier);
        k.set(&total, 0);
        k.unrolled("warp", threads / 32, |k, other| {
            k.set(&before, before.get() + other.below(&warp).select(&sums.at(&other), 0));
            k.set(&total, total.get() + sums.at(other));
        });
        k.perform(Effect::Barrier);
    }
    (before.get(), total.get())
}
