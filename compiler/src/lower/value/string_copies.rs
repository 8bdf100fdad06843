//! Copies strings to the arena, so that state can keep them after their row or chunk is gone.
//!
//! Many rows may have one long string, from a dictionary or from the other side of a join, and then share one copy. A
//! small cache finds the latest copy by the address of its original. That address may since have come to hold another
//! string, so a copy is believed only if its bytes are equal. No thread waits for another, and a miss only costs a copy.

use super::keys::GOLDEN;
use super::strings::{bytes_equal, copy_words, position};
use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Ty, Variable};
use crate::lower::context::{Context, View};
use crate::program::Capacity;

/// A shorter string is not worth looking up.
const SHORTEST_SHARED: i128 = 256;
const CACHE_SLOTS: u64 = 4096;
/// A copy that may be shared comes after a word that holds its length.
const HEADER: i128 = 8;

/// The same string, copied to the arena unless it lasts as long as the run. It is empty if there was no room, and
/// the run starts again.
pub fn make_lasting(k: &mut Context, view: View) -> View {
    if !view.transient {
        return view;
    }
    let bytes = k.variable("copied", Expr::zero(Ty::Ptr(Prim::U8)));
    k.when(view.len.above(0), |k| {
        k.branch(
            view.len.below(SHORTEST_SHARED),
            |k| {
                k.take_from_arena(&view.len, |k, address| {
                    copy_words(k, &address, &view);
                    k.set(&bytes, address);
                });
            },
            |k| share_copy(k, &view, &bytes),
        );
    });
    let len = k.bind("copied_len", bytes.reinterpret(Prim::U64).equals(0).select(&position(0), &view.len));
    View { bytes: bytes.get(), len, transient: false }
}

/// Sets `bytes` to an earlier copy of the string, or to a new one that later rows can find.
fn share_copy(k: &mut Context, view: &View, bytes: &Variable) {
    let (region, cache) = k.arena.copies.take().unwrap_or_else(|| {
        // As a guess, it shrinks where memory is short, or if no run has used it.
        let region = k.allocate(Capacity::Guess { items: CACHE_SLOTS, most: CACHE_SLOTS }).zeroed();
        (region, k.add_lane(region, "string_copies", Prim::U64))
    });
    let (hash, slots) = (((view.bytes.reinterpret(Prim::U64) * GOLDEN) >> 32).to(Prim::U32), k.capacity(region));
    let slot = k.address_mut(&cache, &(hash % slots.to(Prim::U32)));
    let slot = k.bind("copy_slot", slot);
    k.arena.copies = Some((region, cache));
    let known = k.obtain("known_copy", Prim::U64, Effect::LoadAcquire(slot.clone()));
    k.when(known.equals(0), |k| {
        let counter = k.counter_mut(region);
        k.atomic(Atomic::Max, counter, slots);
    });
    k.when(known.not_equals(0), |k| {
        k.when(known.reinterpret(Ty::Ptr(Prim::U64)).at(0).equals(view.len.to(Prim::U64)), |k| {
            let copy = k.bind("known_bytes", (&known + HEADER).reinterpret(Ty::Ptr(Prim::U8)));
            let is_equal = bytes_equal(k, &copy, &view.bytes, &view.len);
            k.when(is_equal, |k| k.set(bytes, copy));
        });
    });
    k.when(bytes.reinterpret(Prim::U64).equals(0), |k| {
        k.take_from_arena(&(&view.len + HEADER), |k, address| {
            let header = k.bind("header", address.reinterpret(Ty::Ptr(Prim::U64)));
            k.store(&header, 0, view.len.to(Prim::U64));
            copy_words(k, &address.offset(HEADER), view);
            k.set(bytes, address.offset(HEADER));
            k.perform(Effect::Fence);
            k.atomic(Atomic::Exchange, slot, address.reinterpret(Prim::U64));
        });
    });
}
