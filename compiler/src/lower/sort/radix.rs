//! Radix sort of entries, least significant digit first, over the bits of the prefix that are in use.
//!
//! The entries are cut into *segments*. A pass counts each digit in each segment, sums the counts into offsets, and
//! moves each segment's entries to their offsets in order. No block waits for another.

use super::entries::{Entries, EntryArrays};
use crate::Result;
use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Space, Special, Target, Unary};
use crate::lower::context::{Context, Lane, running_sums, sum_over_block, thread};
use crate::program::Work;

const DIGIT_BITS: u32 = 8;
const DIGITS: u32 = 1 << DIGIT_BITS;
/// A GPU block has a thread for each digit.
const WARPS: u32 = DIGITS / 32;
/// The shared memory in which a GPU block orders a tile, and the most entries that a thread holds in registers.
const TILE_BYTES: u32 = 36 << 10;
const MOST_PER_THREAD: u32 = 16;
const CPU_TILE: u32 = 16_384;

pub struct RadixSort {
    /// Even passes move entries from the first to the second, and odd ones back.
    sides: [Entries; 2],
    bits: u32,
    /// For each digit, a number for each segment; and then the total of each digit.
    counts: Lane,
    threads: u32,
    /// A segment is a whole number of tiles.
    tile: u32,
    most_segments: u32,
}

/// What the kernels of a pass share.
struct Pass {
    count: Expr,
    segments: Expr,
    segment_len: Expr,
}

/// The bits of the prefix that a pass looks at.
struct Digit {
    shift: Expr,
    mask: Expr,
}

impl Digit {
    fn of(&self, prefix: &Expr) -> Expr {
        (prefix >> &self.shift).to(Prim::U32) & &self.mask
    }
}

impl RadixSort {
    /// `index` holds twice the number of entries.
    pub fn new(k: &mut Context, entries: &Entries, bits: u32, index: Prim) -> Self {
        let entry_bytes: u32 = entries.prims().iter().map(|prim| prim.bytes()).sum();
        let (threads, tile, most_segments) = match k.target {
            Target::Cuda => (DIGITS, DIGITS * (TILE_BYTES / DIGITS / entry_bytes).min(MOST_PER_THREAD), 4096),
            Target::Cpu => (1, CPU_TILE, 256),
        };
        // A few rows then make segments of several tiles, as very many do.
        let most_segments = if k.known.tuning.large_sorts { 2 } else { most_segments };
        let region = k.exact_region(u64::from(DIGITS * (most_segments + 1)));
        let sides = [entries.clone(), Entries::new(k, entries.region, &entries.prims())];
        Self { sides, bits, counts: k.add_lane(region, "digit_counts", index), threads, tile, most_segments }
    }

    fn passes(&self) -> u32 {
        self.bits.div_ceil(DIGIT_BITS)
    }

    pub fn sorted(&self) -> &Entries {
        &self.sides[self.passes() as usize % 2]
    }

    /// Every pass has the same three kernels, with other arguments.
    pub fn launch(&self, k: &mut Context, pipeline: usize) -> Result<()> {
        // Equal digits, since fewer places to write to make longer runs.
        let (width, threads) = (self.bits.div_ceil(self.passes()), self.threads);
        let (work, tile) = (Work::Capacity(self.sides[0].region.id, 1), u64::from(self.tile));
        for pass in 0..self.passes() {
            let (from, to) = (&self.sides[pass as usize % 2], &self.sides[1 - pass as usize % 2]);
            let digit = |k: &mut Context| Digit {
                shift: k.number("shift", from.prims()[0], pass * width),
                mask: k.number("mask", Prim::U32, (1 << width) - 1),
            };
            let counted = digit(k);
            self.count_digits(k, from, &counted);
            k.launch(pipeline, "count_digits", threads, work, tile)?;
            self.sum_counts(k);
            k.launch(pipeline, "sum_digit_counts", threads, Work::Fixed(DIGITS.into()), (DIGITS / threads).into())?;
            let moved = digit(k);
            self.move_entries(k, from, to, &moved);
            k.launch(pipeline, "move_by_digit", threads, work, tile)?;
        }
        Ok(())
    }

    fn pass(&self, k: &mut Context) -> Pass {
        let (count, tile) = (k.filled(self.sides[0].region), i128::from(self.tile));
        let len = k.bind("len", (&count / (tile * i128::from(self.most_segments)) + 1) * tile);
        let segments = k.bind("segments", ((&count + &len - 1) / &len).to(Prim::U32));
        let [count, segment_len] = [count, len].map(|number| number.to(self.counts.prim));
        Pass { count: k.bind("entries", count), segments, segment_len: k.bind("segment_len", segment_len) }
    }

    /// Runs `body` on each segment of this block, with its first entry and its end.
    fn each_segment(&self, k: &mut Context, body: impl FnOnce(&mut Context, &Expr, &Expr, &Expr)) {
        let (pass, [block, blocks]) = (self.pass(k), [Special::Block, Special::Blocks].map(Expr::special));
        k.stride("segment", block, pass.segments, blocks, |k, segment| {
            let start = k.bind("start", segment.to(self.counts.prim) * &pass.segment_len);
            let end = k.bind("end", (&start + pass.segment_len).lesser(pass.count));
            body(k, &segment, &start, &end);
        });
    }

    fn each_digit(&self, k: &mut Context, body: impl FnOnce(&mut Context, Expr)) {
        k.stride("digit", thread(), i128::from(DIGITS), i128::from(self.threads), body);
    }

    fn slot(&self, digit: &Expr, segment: &Expr) -> Expr {
        digit * i128::from(self.most_segments) + segment
    }

    fn total_slot(&self, digit: &Expr) -> Expr {
        digit + i128::from(DIGITS * self.most_segments)
    }

    fn count_digits(&self, k: &mut Context, entries: &Entries, digit: &Digit) {
        let (prefixes, index) = (entries.prefixes(k), self.counts.prim);
        let seen = k.array("seen", Prim::U32, DIGITS, Space::Shared);
        self.each_segment(k, |k, segment, start, end| {
            self.each_digit(k, |k, digit| k.store(&seen, digit, 0));
            k.perform(Effect::Barrier);
            match k.target {
                Target::Cpu => k.stride("at", start.clone(), end, 1, |k, at| {
                    let digit = k.bind("digit", digit.of(&prefixes.at(at)));
                    k.store(&seen, &digit, seen.at(&digit) + 1);
                }),
                Target::Cuda => {
                    k.stride("first", start + thread().to(index), end, i128::from(self.tile), |k, first| {
                        // All loads go first, so that they are in flight together.
                        let (each, at) = (self.tile / DIGITS, |i: &Expr| &first + (i * i128::from(DIGITS)).to(index));
                        let held = k.array("held", prefixes.prim(), each, Space::Private);
                        k.unrolled("i", each, |k, i| k.store(&held, &i, prefixes.at(at(&i).lesser(end - 1))));
                        k.unrolled("i", each, |k, i| {
                            k.when(at(&i).below(end), |k| {
                                k.atomic(Atomic::Add, seen.offset(digit.of(&held.at(&i))), 1)
                            });
                        });
                    })
                }
            }
            k.perform(Effect::Barrier);
            self.each_digit(k, |k, digit| k.put(&self.counts, &self.slot(&digit, segment), seen.at(digit).to(index)));
        });
    }

    /// Replaces each count with the sum of those for the same digit in earlier segments.
    fn sum_counts(&self, k: &mut Context) {
        let (pass, counts) = (self.pass(k), k.pointer_mut(&self.counts));
        let [block, blocks] = [Special::Block, Special::Blocks].map(Expr::special);
        k.stride("digit", block, i128::from(DIGITS), blocks, |k, digit| {
            let row = k.bind("of_digit", counts.offset(self.slot(&digit, &Expr::zero(Prim::U32))));
            let total = running_sums(k, self.threads, &row, &row, &pass.segments);
            k.when(thread().equals(0), |k| k.store(&counts, self.total_slot(&digit), total));
        });
    }

    fn move_entries(&self, k: &mut Context, from: &Entries, to: &Entries, digit: &Digit) {
        let (source, target, counts) = (from.arrays(k), to.arrays_mut(k), k.pointer(&self.counts));
        let [starts, next] = ["digit_starts", "next"].map(|name| k.array(name, counts.prim(), DIGITS, Space::Shared));
        let totals = counts.offset(self.total_slot(&Expr::zero(Prim::U32)));
        running_sums(k, self.threads, &totals, &starts, &Expr::int(Prim::U32, DIGITS));
        let tile = (k.target == Target::Cuda).then(|| Tile {
            entries: from.scratch(k, "tile", self.tile, Space::Shared),
            places: k.array("places", Prim::U16, WARPS * DIGITS, Space::Shared),
            jumps: k.array("jumps", counts.prim(), DIGITS, Space::Shared),
            held: from.scratch(k, "held", self.tile / DIGITS, Space::Private),
            each: self.tile / DIGITS,
        });
        self.each_segment(k, |k, segment, start, end| {
            self.each_digit(k, |k, digit| {
                k.store(&next, &digit, starts.at(&digit) + counts.at(self.slot(&digit, segment)));
            });
            match &tile {
                Some(tile) => k.stride("first", start.clone(), end, i128::from(self.tile), |k, first| {
                    let len = k.bind("len", (end - &first).lesser(i128::from(self.tile)).to(Prim::U32));
                    let source = source.offset(k, "unsorted", &first);
                    tile.move_entries(k, &source, &len, digit, &next, &target);
                }),
                None => k.stride("at", start.clone(), end, 1, |k, at| {
                    let entry = source.get(k, &at);
                    let digit = k.bind("digit", digit.of(entry.prefix()));
                    let place = k.bind("place", next.at(&digit));
                    k.store(&next, digit, &place + 1);
                    target.put(k, &place, &entry);
                }),
            }
        });
    }
}

/// A GPU block orders a tile by digit in shared memory first, so that neighbouring threads write neighbouring entries.
struct Tile {
    entries: EntryArrays,
    /// For each warp and digit: how many entries it has, and later where in the tile they go.
    places: Expr,
    /// For each digit, the offset from a place in the tile to its place in the output.
    jumps: Expr,
    /// A thread's `each` entries. A warp holds consecutive ones, a row of 32 at a time.
    held: EntryArrays,
    each: u32,
}

impl Tile {
    /// `next` has the place in `to` of each digit's next entry.
    fn move_entries(
        &self,
        k: &mut Context,
        from: &EntryArrays,
        len: &Expr,
        digit: &Digit,
        next: &Expr,
        to: &EntryArrays,
    ) {
        let (lane, warp, digits) = (Expr::special(Special::Lane), thread() / 32, i128::from(DIGITS));
        let first = k.bind("mine", &warp * i128::from(32 * self.each) + &lane);
        let (ours, at) = (k.bind("ours", self.places.offset(warp * digits)), |i: &Expr| &first + i * 32);
        k.unrolled("i", self.each, |k, i| self.held.copy(k, &i, from, &at(&i).lesser(len - 1)));
        // Only the last tile of all is short. What lies past its end takes the last digit, and so the last places.
        let digit_of = |i: &Expr| at(i).below(len).select(&digit.of(&self.held.0[0].at(i)), digits - 1);
        k.unrolled("i", DIGITS / 32, |k, i| k.store(&ours, i * 32 + &lane, 0));

        k.comment("rank each entry among the warp's entries with its digit");
        let ranks = k.array("ranks", Prim::U32, self.each, Space::Private);
        k.unrolled("i", self.each, |k, i| {
            let (digit, peers) = (k.bind("digit", digit_of(&i)), k.variable("peers", Expr::int(Prim::U32, u32::MAX)));
            k.unrolled("bit", DIGIT_BITS, |k, bit| {
                let is_set = k.bind("is_set", ((&digit >> bit) & 1).not_equals(0));
                let votes = k.obtain("votes", Prim::U32, Effect::Ballot(is_set.clone()));
                k.set(&peers, peers.get() & is_set.select(&votes, !&votes));
            });
            let earlier = (peers.get() & ((Expr::int(Prim::U32, 1) << &lane) - 1)).unary(Unary::CountOnes);
            k.perform(Effect::WarpSync);
            let rank = k.bind("rank", ours.at(&digit).to(Prim::U32) + earlier);
            k.perform(Effect::WarpSync);
            k.when((peers.get() >> &lane).equals(1), |k| k.store(&ours, digit, (&rank + 1).to(Prim::U16)));
            k.store(&ranks, i, rank);
        });
        k.perform(Effect::Barrier);

        k.comment("each thread lays out the entries of one digit");
        let (total, slot) = (k.variable("total", Expr::zero(Prim::U32)), |warp: &Expr| warp * digits + thread());
        k.unrolled("warp", WARPS, |k, warp| k.set(&total, total.get() + self.places.at(slot(&warp)).to(Prim::U32)));
        let (start, _) = sum_over_block(k, DIGITS, &total);
        k.store(&self.jumps, thread(), next.at(thread()) - start.to(next.prim()));
        k.store(next, thread(), next.at(thread()) + total.to(next.prim()));
        let place = k.variable("place", start);
        k.unrolled("warp", WARPS, |k, warp| {
            let count = k.bind("count", self.places.at(slot(&warp)).to(Prim::U32));
            k.store(&self.places, slot(&warp), place.to(Prim::U16));
            k.set(&place, place.get() + count);
        });
        k.perform(Effect::Barrier);
        k.unrolled("i", self.each, |k, i| {
            let place = k.bind("place", ours.at(digit_of(&i)).to(Prim::U32) + ranks.at(&i));
            self.entries.copy(k, &place, &self.held, &i);
        });
        k.perform(Effect::Barrier);
        k.stride("at", thread(), len, digits, |k, at| {
            let entry = self.entries.get(k, &at);
            let place = k.bind("place", self.jumps.at(digit.of(entry.prefix())) + at.to(next.prim()));
            to.put(k, &place, &entry);
        });
    }
}
