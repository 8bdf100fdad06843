//! Prefix sums that the threads of a block work out together. All of them must make each call.

use crate::kernel::{Build, Effect, Expr, Prim, Space, Special};
use crate::lower::lowerer::Lowerer;

fn thread() -> Expr {
    Expr::special(Special::Thread)
}

/// The block writes to `to` the sum of the numbers before each of the `len` at `from`, and yields the sum of all.
/// Element n is read and written by thread n modulo `threads`.
pub fn running_sums(k: &mut Lowerer, threads: u32, from: &Expr, to: &Expr, len: &Expr) -> Expr {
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
pub fn sum_over_block(k: &mut Lowerer, threads: u32, number: &Expr) -> (Expr, Expr) {
    let (prim, lane) = (number.prim(), Expr::special(Special::Lane));
    let (before, total) = (k.variable("before", Expr::zero(prim)), k.variable("sum", number.clone()));
    k.across_warp(|k, partner| {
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
