//! Merge sort of entries: each block sorts a tile, then passes merge pairs of runs. Under a limit, every run is cut
//! to the entries that could still make it.

use super::entries::{Entries, EntryArrays};
use super::key::{TieBreakers, precedes};
use crate::Result;
use crate::kernel::{Build, Effect, Expr, Prim, Space, Special, Target};
use crate::lower::context::{Context, grid};
use crate::lower::expr::partition_point;
use crate::program::{Argument, SORT_TILE, Work};

const TILE: i128 = SORT_TILE as i128;

pub struct MergeSort<'a> {
    /// The entries' lanes have two halves. A pass reads one and writes the other.
    pub entries: &'a Entries,
    pub tie_breakers: &'a TieBreakers,
    /// How many of the first entries are wanted.
    pub end: Option<u64>,
    /// A halted run may have counted rows that it did not write, whose keys must not be read.
    pub may_have_gaps: bool,
}

/// Entries in order, and how many of them have been merged.
struct Run {
    start: Expr,
    len: Expr,
    taken: Expr,
}

/// Where the sorted entries start.
pub fn sorted_half(k: &mut Context, entries: &Entries) -> Expr {
    (k.argument("passes", Prim::U64, Argument::Passes(entries.region.id)) & 1) * k.capacity(entries.region)
}

impl MergeSort<'_> {
    pub fn launch(&self, k: &mut Context, pipeline: usize, most: u64) -> Result<()> {
        let (region, gpu) = (self.entries.region.id, k.target == Target::Cuda);
        let threads = if gpu { SORT_TILE as u32 / 2 } else { 1 };
        self.sort_tiles(k, threads);
        k.launch(pipeline, "sort_tiles", threads, Work::Capacity(region, 1), SORT_TILE)?;
        if most <= SORT_TILE {
            return Ok(());
        }
        let (threads, share) = if gpu { (128, 4) } else { (1, 4096) };
        self.merge_runs(k, threads, share);
        k.launch(pipeline, "merge_runs", threads, Work::MergePasses(region), u64::from(threads * share))
    }

    /// The number of entries, and how many of any run can matter.
    fn counts(&self, k: &mut Context) -> (Expr, Expr) {
        let mut count = k.filled(self.entries.region);
        if self.may_have_gaps {
            count = k.unless_halted(&count);
        }
        let kept = self.end.map_or(count.clone(), |end| count.lesser(k.number("end", Prim::U64, end)));
        (count, k.bind("kept", kept))
    }

    fn sort_tiles(&self, k: &mut Context, threads: u32) {
        let ((count, kept), thread) = (self.counts(k), Expr::special(Special::Thread));
        // Two halves of the widest entries would not fit the memory that a block may share.
        let (halves, space) = if threads == 1 { (2, Space::Private) } else { (1, Space::Shared) };
        let entries = self.entries.arrays_mut(k);
        let (tile, threads) = (self.entries.scratch(k, "tile", halves * SORT_TILE as u32, space), i128::from(threads));
        let [start, step] = [Special::Block, Special::Blocks].map(|it| Expr::special(it).to(Prim::U64) * TILE);
        k.stride("first", start, &count, step, |k, first| {
            let len = k.bind("len", (&count - &first).lesser(TILE).to(Prim::U32));
            let kept = k.bind("kept_here", kept.lesser(len.to(Prim::U64)).to(Prim::U32));
            k.stride("at", thread.clone(), &len, threads, |k, at| {
                tile.copy(k, &at, &entries, &(&first + at.to(Prim::U64)));
            });
            k.perform(Effect::Barrier);
            let half = if threads == 1 { self.merge_tile(k, &tile, &len, &kept) } else { self.network(k, &tile, &len) };
            k.stride("at", thread.clone(), kept, threads, |k, at| {
                entries.copy(k, &(&first + at.to(Prim::U64)), &tile, &(&half + &at));
            });
            k.perform(Effect::Barrier);
        });
    }

    /// A bitonic network in the form whose comparators all point one way, so that a short tile needs no padding. It
    /// has a thread for each pair, and sorts in place. Yields where the sorted entries start.
    fn network(&self, k: &mut Context, tile: &EntryArrays, len: &Expr) -> Expr {
        let [run, gap] = ["run", "gap"].map(|name| k.variable(name, Expr::int(Prim::U32, 1)));
        k.repeat(|k| {
            k.leave_if(run.at_least(len));
            let (below, pair) = (k.bind("below", gap.get() - 1), Expr::special(Special::Thread));
            let low = k.bind("low", ((&pair & !&below) << 1) | (pair & &below));
            let high = k.bind("high", &low ^ gap.equals(&run).select(&(gap.get() * 2 - 1), &gap));
            k.when(high.below(len), |k| {
                let [a, b] = [&low, &high].map(|at| tile.get(k, at));
                let inverted = precedes(k, self.tie_breakers, &b, &a);
                k.when(inverted, |k| {
                    tile.put(k, &low, &b);
                    tile.put(k, &high, &a);
                });
            });
            k.perform(Effect::Barrier);
            k.set(&gap, gap.get() >> 1);
            k.when(gap.equals(0), |k| {
                k.set(&run, run.get() * 2);
                k.set(&gap, &run);
            });
        });
        Expr::zero(Prim::U32)
    }

    /// A lone thread merges between the tile's halves, with a third of the network's comparisons. Yields where the
    /// sorted entries start.
    fn merge_tile(&self, k: &mut Context, tile: &EntryArrays, len: &Expr, kept: &Expr) -> Expr {
        let zero = Expr::zero(Prim::U32);
        let (width, from) = (k.variable("width", Expr::int(Prim::U32, 1)), k.variable("from", zero.clone()));
        k.repeat(|k| {
            k.leave_if(width.at_least(len));
            let pair = k.bind("pair", width.get() * 2);
            k.stride("start", zero.clone(), len, &pair, |k, start| {
                let [a, b] = runs(k, &from, &start, &width, len, kept);
                let end = k.bind("end", (&a.len + &b.len).lesser(kept));
                let to = k.bind("to", (from.get() ^ TILE) + start);
                self.merge(k, tile, [a, b], &to, &end);
            });
            k.set(&from, from.get() ^ TILE);
            k.set(&width, pair);
        });
        from.get()
    }

    /// Each thread finds where its `share` of the output begins in the two runs, and merges from there.
    fn merge_runs(&self, k: &mut Context, threads: u32, share: u32) {
        let ((count, kept), share, entries) = (self.counts(k), i128::from(share), self.entries.arrays_mut(k));
        let (pass, capacity) = (k.argument("pass", Prim::U64, Argument::Pass), k.capacity(self.entries.region));
        let width = k.bind("width", Expr::int(Prim::U64, TILE) << &pass);
        let from = k.bind("from", (pass & 1) * &capacity);
        let shares = k.bind("shares_per_pair", ((&width * 2).lesser(&kept) + (share - 1)) / share);
        let items = k.bind("items", (&count + &width * 2 - 1) / (&width * 2) * &shares);
        let (first, step) = grid(k, threads, 1, Prim::U64);
        k.stride("item", first, items, step, |k, item| {
            let (start, skip) = (k.bind("start", &item / &shares * &width * 2), k.bind("skip", item % &shares * share));
            let [a, b] = runs(k, &from, &start, &width, &count, &kept);
            let end = k.bind("end", (&a.len + &b.len).lesser(&kept).lesser(&skip + share));
            k.when(skip.below(&end), |k| {
                let (low, high) = (skip.greater(&b.len) - &b.len, skip.lesser(&a.len));
                let taken = partition_point(k, low, high, |k, in_a| {
                    !self.goes_before(k, &entries, &(&b.start + &skip - 1 - in_a), &(&a.start + in_a))
                });
                let to = k.bind("to", &capacity - &from + &start);
                let rest = [Run { taken: taken.clone(), ..a }, Run { taken: &skip - taken, ..b }];
                self.merge(k, &entries, rest, &to, &end);
            });
        });
    }

    /// Goes on merging two runs into the one that starts at `to`, until that has `end` entries.
    fn merge(&self, k: &mut Context, entries: &EntryArrays, [a, b]: [Run; 2], to: &Expr, end: &Expr) {
        let (in_a, in_b) = (k.variable("in_a", &a.start + &a.taken), k.variable("in_b", &b.start + &b.taken));
        let (a_end, b_end) = (k.bind("a_end", a.start + a.len), k.bind("b_end", b.start + b.len));
        k.stride("at", a.taken + b.taken, end, 1, |k, at| {
            let take_b = k.variable("take_b", in_b.below(&b_end));
            k.when(take_b.get() & in_a.below(&a_end), |k| {
                let is_first = self.goes_before(k, entries, &in_b, &in_a);
                k.set(&take_b, is_first);
            });
            entries.copy(k, &(to + at), entries, &take_b.select(&in_b, &in_a));
            // No branch, since it could not be predicted.
            k.set(&in_b, in_b.get() + take_b.to(end.prim()));
            k.set(&in_a, in_a.get() + (!take_b.get()).to(end.prim()));
        });
    }

    fn goes_before(&self, k: &mut Context, entries: &EntryArrays, first: &Expr, second: &Expr) -> Expr {
        let [first, second] = [first, second].map(|at| entries.get(k, at));
        precedes(k, self.tie_breakers, &first, &second)
    }
}

/// The two runs of up to `width` entries from `start`, among `count` entries that lie at `from`.
fn runs(k: &mut Context, from: &Expr, start: &Expr, width: &Expr, count: &Expr, kept: &Expr) -> [Run; 2] {
    [("a", start.clone()), ("b", start + width)].map(|(name, start)| Run {
        len: k.bind(&format!("{name}_len"), (count.greater(&start) - &start).lesser(width).lesser(kept)),
        start: k.bind(name, from + start),
        taken: Expr::zero(count.prim()),
    })
}
