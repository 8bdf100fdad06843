//! Copies strings to the arena, so that state can keep them after their row or chunk is gone.
//!
//! Many rows may have one long string, from a dictionary or from the other side of a join, and then share one copy. A
//! small cache finds the latest copy by the address of its original. That address may since have come to hold another
//! string, so a copy is believed only if its bytes are equal. No thread waits for another, and a miss only costs a copy.

use super::View;
use super::keys::GOLDEN;
use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Ty, Variable};
use crate::lower::expr::{bytes_equal, position};
use crate::lower::lowerer::Lowerer;
use crate::program::Capacity;

/// A shorter string is not worth looking up.
const SHORTEST_SHARED: i128 = 256;
const CACHE_SLOTS: u64 = 4096;
/// A copy that may be shared comes after a word that holds its length.
const HEADER: i128 = 8;

impl Lowerer<'_> {
    /// The same string, copied to the arena unless it lasts as long as the run. It is empty if there was no room, and
    /// the run starts again.
    pub fn make_lasting(&mut self, view: View) -> View {
        if !view.transient {
            return view;
        }
        let bytes = self.variable("copied", Expr::zero(Ty::Ptr(Prim::U8)));
        self.when(view.len.above(0), |k| {
            k.branch(
                view.len.below(SHORTEST_SHARED),
                |k| {
                    k.take_from_arena(&view.len, |k, address| {
                        k.copy_words(&address, &view);
                        k.set(&bytes, address);
                    });
                },
                |k| k.share_copy(&view, &bytes),
            );
        });
        let len = self.bind("copied_len", bytes.reinterpret(Prim::U64).equals(0).select(&position(0), &view.len));
        View { bytes: bytes.get(), len, transient: false }
    }

    /// Sets `bytes` to an earlier copy of the string, or to a new one that later rows can find.
    fn share_copy(&mut self, view: &View, bytes: &Variable) {
        let (region, cache) = self.arena.copies.take().unwrap_or_else(|| {
            // As a guess, it shrinks where memory is short, or if no run has used it.
            let region = self.allocate(Capacity::Guess { items: CACHE_SLOTS, most: CACHE_SLOTS }).zeroed();
            (region, self.add_lane(region, "string_copies", Prim::U64))
        });
        let (hash, slots) = (((view.bytes.reinterpret(Prim::U64) * GOLDEN) >> 32).to(Prim::U32), self.capacity(region));
        let slot = self.address_mut(&cache, &(hash % slots.to(Prim::U32)));
        let slot = self.bind("copy_slot", slot);
        self.arena.copies = Some((region, cache));
        let known = self.obtain("known_copy", Prim::U64, Effect::LoadAcquire(slot.clone()));
        self.when(known.equals(0), |k| {
            let counter = k.counter_mut(region);
            k.atomic(Atomic::Max, counter, slots);
        });
        self.when(known.not_equals(0), |k| {
            k.when(known.reinterpret(Ty::Ptr(Prim::U64)).at(0).equals(view.len.to(Prim::U64)), |k| {
                let copy = k.bind("known_bytes", (&known + HEADER).reinterpret(Ty::Ptr(Prim::U8)));
                let is_equal = bytes_equal(k, &copy, &view.bytes, &view.len);
                k.when(is_equal, |k| k.set(bytes, copy));
            });
        });
        self.when(bytes.reinterpret(Prim::U64).equals(0), |k| {
            k.take_from_arena(&(&view.len + HEADER), |k, address| {
                let header = k.bind("header", address.reinterpret(Ty::Ptr(Prim::U64)));
                k.store(&header, 0, view.len.to(Prim::U64));
                k.copy_words(&address.offset(HEADER), view);
                k.set(bytes, address.offset(HEADER));
                k.perform(Effect::Fence);
                k.atomic(Atomic::Exchange, slot, address.reinterpret(Prim::U64));
            });
        });
    }
}
