//! Sorts entries whose prefixes are distinct and fill much of their range, as the row numbers of a filtered scan do.
//! Each goes to the slot that its prefix names, and the slots are then read in order.

use super::entries::{Entries, Entry, EntryArrays};
use crate::Result;
use crate::kernel::{Build, Effect, Expr, Prim, Space, Special, Target, Unary};
use crate::lower::context::{Context, Lane, grid, is_first_lane, running_sums, when_proved};
use crate::program::Work;

/// The slots that one warp reads.
const SEGMENT: u64 = 4096;

pub struct DirectSort {
    entries: Entries,
    /// Zero, or one more than the position of a row.
    slots: Lane,
    /// For each segment, how many entries it has, and later how many come before it.
    counts: Lane,
    segments: u64,
    threads: u32,
}

impl DirectSort {
    /// Prefixes lie below `slots`, and `index` holds any position.
    pub fn new(k: &mut Context, entries: &Entries, slots: u64, index: Prim) -> Self {
        let segments = slots.div_ceil(SEGMENT);
        let region = k.exact_region(segments * SEGMENT).zeroed();
        let (slots, region) = (k.add_lane(region, "slots", index), k.exact_region(segments));
        let (counts, threads) = (k.add_lane(region, "counts", index), if k.target == Target::Cuda { 256 } else { 1 });
        Self { entries: entries.clone(), slots, counts, segments, threads }
    }

    /// Leaves the entries in order where they were.
    pub fn launch(&self, k: &mut Context, pipeline: usize) -> Result<()> {
        let per_block = if k.target == Target::Cuda { self.threads / 32 } else { 16 }.into();
        let (limit, slots) = (k.number("slot_count", Prim::U64, self.segments * SEGMENT), k.pointer_mut(&self.slots));
        self.entries.launch_on_each(k, pipeline, "fill_slots", |k, entry| {
            let slot = k.bind("slot", entry.prefix().to(Prim::U64));
            when_proved(k, slot.below(limit), |k| k.store(&slots, slot, entry.row().to(slots.prim()) + 1));
        })?;

        self.each_segment(k, |k, segment| {
            let count = self.read_slots(k, segment, Expr::zero(self.counts.prim), |_, _, _, _| ());
            k.when(is_first_lane(k), |k| k.put(&self.counts, segment, count));
        });
        k.launch(pipeline, "count_slots", self.threads, Work::Fixed(self.segments), per_block)?;

        let (counts, len) = (k.pointer_mut(&self.counts), k.number("segments", Prim::U32, self.segments));
        // The interpreter runs no larger block.
        let threads = if k.target == Target::Cuda { 512 } else { 1 };
        running_sums(k, threads, &counts, &counts, &len);
        k.launch(pipeline, "sum_slot_counts", threads, Work::Fixed(1), 1)?;

        let (sorted, nowhere) = (self.entries.arrays_mut(k), self.entries.scratch(k, "unwanted", 1, Space::Private));
        self.each_segment(k, |k, segment| {
            let first = k.get(&self.counts, segment);
            self.read_slots(k, segment, first, |k, is_full, place, entry| match k.target {
                Target::Cuda => k.when(is_full.clone(), |k| sorted.put(k, place, entry)),
                // No branch, since it could not be predicted.
                Target::Cpu => {
                    let to =
                        sorted.0.iter().zip(&nowhere.0).map(|(to, nowhere)| is_full.select(&to.offset(place), nowhere));
                    EntryArrays(to.collect()).put(k, &Expr::zero(Prim::U32), entry);
                }
            });
        });
        k.launch(pipeline, "read_slots", self.threads, Work::Fixed(self.segments), per_block)
    }

    /// Runs `body` on each segment of this warp.
    fn each_segment(&self, k: &mut Context, body: impl FnOnce(&mut Context, &Expr)) {
        let ((thread, threads), lanes) = (grid(k, self.threads, 1, Prim::U64), i128::from(k.target.lanes()));
        let segments = k.number("segments", Prim::U64, self.segments);
        k.stride("segment", thread / lanes, segments, threads / lanes, |k, segment| body(k, &segment));
    }

    /// Runs `visit` on each slot, with whether it is full, its place counted from `first`, and its entry. Yields the
    /// place after the last.
    fn read_slots(
        &self,
        k: &mut Context,
        segment: &Expr,
        first: Expr,
        visit: impl FnOnce(&mut Context, &Expr, &Expr, &Entry),
    ) -> Expr {
        let (next, lane) = (k.variable("next", first), Expr::special(Special::Lane));
        k.stride("at", lane.clone(), i128::from(SEGMENT), i128::from(k.target.lanes()), |k, at| {
            let slot = k.bind("slot", segment * i128::from(SEGMENT) + at.to(Prim::U64));
            let held = k.get(&self.slots, &slot);
            let held = k.bind("held", held);
            let full = k.obtain("full", Prim::U32, Effect::Ballot(held.not_equals(0)));
            let count = |lanes: Expr| lanes.unary(Unary::CountOnes).to(next.prim());
            let place = k.bind("place", next.get() + count(&full & ((Expr::int(Prim::U32, 1) << &lane) - 1)));
            visit(k, &held.not_equals(0), &place, &Entry(vec![slot, &held - 1]));
            k.set(&next, next.get() + count(full));
        });
        next.get()
    }
}
