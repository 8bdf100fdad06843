//! Where a kernel keeps its partial aggregates before they reach the group table. Atomics on a few addresses are
//! ruinous, so rows that share a group should meet closer to the thread.

use super::accumulator::{Accumulator, Cell};
use crate::kernel::{Build, Effect, Expr, Prim, SHARED_BYTES, Space, Target, Variable};
use crate::lower::context::{Context, across_warp, is_first_lane, thread};
use crate::lower::schedule::{Schedule, Shape};
use crate::pipeline::{GroupIndex, GroupTable};

/// Words of shared memory that a block gives to per-thread slots, and to a cache.
const PER_THREAD_WORDS: u64 = 4608;
const CACHE_WORDS: u64 = 2048;
/// Shared memory is taken from a GPU's L1 cache, which the bitmaps of a prefilter this selective need more.
const SELECTIVE: f64 = 0.1;
const SELECTIVE_WORDS: u64 = 768;
/// A cache that nearly fills a block's shared memory, with the threads that keep a multiprocessor full beside it.
const LARGE_CACHE_WORDS: u64 = 6000;
const LARGE_CACHE_THREADS: u32 = 512;
/// The smallest GPU block that per-thread slots may call for.
const FEWEST_THREADS: u32 = 64;

/// Something for each word of each accumulator.
type PerWord<T> = Vec<Vec<T>>;

pub struct Partials {
    threads: u32,
    place: Place,
}

enum Place {
    /// The only group is in registers.
    Registers(PerWord<Variable>),
    /// The group of the thread's last row is in registers, until a row of another comes.
    Run { slot: Variable, words: PerWord<Variable> },
    /// Each thread has its own copy of a tiny table.
    PerThread { slots: u32, arrays: PerWord<Expr> },
    /// The block shares entries, each of which belongs to the first slot that asks for it. Frequent groups come early.
    Cache { entries: u32, owners: Expr, arrays: PerWord<Expr> },
    /// The accumulators are too many for any of those.
    Table,
}

impl Partials {
    /// May make the schedule's blocks smaller. Slots are numbers of type `slot`.
    pub fn open(k: &mut Context, table: &GroupTable, all: &[Accumulator], slot: Prim, schedule: &mut Schedule) -> Self {
        let words = all.iter().map(|one| one.lanes.len() as u64).sum::<u64>();
        let tiny = match table.index {
            GroupIndex::Dense(slots) => Some(size_class(slots)),
            _ => None,
        };
        // A prefiltered pipeline sends few rows here, and needs its threads more.
        let fewest = if schedule.shape == Shape::Prefiltered { schedule.block_threads } else { FEWEST_THREADS };
        let sizes = std::iter::successors(Some(schedule.block_threads), |threads| {
            Some(threads / 2).filter(|&half| half >= fewest)
        });
        let is_selective = k.target == Target::Cuda && schedule.passing_share <= SELECTIVE;
        let cache_words = if is_selective { SELECTIVE_WORDS } else { CACHE_WORDS };
        let budget = if schedule.shape == Shape::Prefiltered { cache_words } else { PER_THREAD_WORDS };
        // Arrays take whole pairs of words, which tells when there are hundreds of short ones.
        let per_thread = tiny.and_then(|slots| {
            sizes
                .into_iter()
                .find(|&threads| (slots * u64::from(threads)).next_multiple_of(2) * words <= budget)
                .map(|threads| (slots as u32, threads))
        });
        let sees_runs = table.clustered && (k.target == Target::Cpu || schedule.shape == Shape::Vectors);
        let place = if words == 0 {
            Place::Table
        } else if table.index == GroupIndex::Single {
            Place::Registers(registers(k, all))
        } else if let Some((slots, threads)) = per_thread {
            schedule.block_threads = threads;
            Place::PerThread { slots, arrays: zeroed_arrays(k, all, slots * threads, threads) }
        } else if sees_runs {
            Place::Run { slot: k.variable("run_slot", Expr::zero(slot)), words: registers(k, all) }
        } else if let Some(bits @ 1..) = (cache_words / (words + 1)).checked_ilog2() {
            let mut entries = 1 << bits;
            // More entries help while they hold a good share of the groups, and many rows share the cost of clearing them.
            let crowded = (f64::from(entries) / 2.0..f64::from(entries) * 64.0).contains(&table.groups.estimate);
            if crowded && schedule.shape != Shape::Prefiltered && table.input.estimate >= 1e7 {
                let pairs = SHARED_BYTES / 16 / (words + 1);
                entries = (LARGE_CACHE_WORDS / (words + 1)).min(2 * pairs) as u32;
                schedule.block_threads = if k.target == Target::Cuda { LARGE_CACHE_THREADS } else { 1 };
            }
            let threads = schedule.block_threads;
            let (owners, arrays) =
                (zeroed_array(k, "owners", slot, entries, threads), zeroed_arrays(k, all, entries, threads));
            k.perform(Effect::Barrier);
            Place::Cache { entries, owners, arrays }
        } else {
            Place::Table
        };
        Self { threads: schedule.block_threads, place }
    }

    /// Adds a row's contributions to its slot.
    pub fn add(&self, k: &mut Context, all: &[Accumulator], slot: &Expr, row: &PerWord<Expr>) {
        match &self.place {
            Place::Registers(words) => merge(k, all, map(words, |word| Cell::Register(word.clone())), row),
            Place::Run { slot: current, words } => {
                k.when(slot.not_equals(current), |k| {
                    flush(k, all, current, &map(words, Variable::get));
                    words.iter().flatten().for_each(|word| k.set(word, 0));
                    k.set(current, slot);
                });
                merge(k, all, map(words, |word| Cell::Register(word.clone())), row);
            }
            Place::PerThread { arrays, .. } => {
                let at = k.bind("cell", self.own_cell(slot));
                merge(k, all, map(arrays, |array| Cell::Owned(array.offset(&at))), row);
            }
            Place::Cache { entries, owners, arrays } => {
                let (entry, tag) =
                    (k.bind("entry", slot.to(Prim::U32) % i128::from(*entries)), k.bind("tag", slot + 1));
                let seen = k.load_relaxed("seen", owners.offset(&entry));
                let cached = k.variable("cached", seen.equals(&tag));
                k.when(seen.equals(0), |k| {
                    let before = k.compare_swap("before", owners.offset(&entry), 0, &tag);
                    k.set(&cached, before.equals(0) | before.equals(&tag));
                });
                let cell = if self.threads == 1 { Cell::Owned } else { Cell::Shared };
                let cells = map(arrays, |array| cell(array.offset(&entry)));
                k.branch(cached.get(), |k| merge(k, all, cells, row), |k| flush(k, all, slot, row));
            }
            Place::Table => flush(k, all, slot, row),
        }
    }

    /// Merges what is left into the table. All threads call it.
    pub fn close(&self, k: &mut Context, all: &[Accumulator]) {
        let zero = Expr::zero(Prim::U32);
        match &self.place {
            Place::Registers(words) => flush_warp(k, all, &zero, words),
            Place::Run { slot, words } => flush(k, all, slot, &map(words, Variable::get)),
            // Slots past the table's end hold zeros, which change nothing in its padding.
            Place::PerThread { slots, arrays } => k.stride("slot", zero, i128::from(*slots), 1, |k, slot| {
                let words = map(arrays, |array| k.variable("partial", array.at(self.own_cell(&slot))));
                flush_warp(k, all, &slot, &words);
            }),
            Place::Cache { entries, owners, arrays } => {
                k.perform(Effect::Barrier);
                let (entries, threads) = (i128::from(*entries), i128::from(self.threads));
                k.stride("entry", thread(), entries, threads, |k, entry| {
                    let tag = k.bind("tag", owners.at(&entry));
                    k.when(tag.not_equals(0), |k| {
                        let words = map(arrays, |array| k.bind("partial", array.at(&entry)));
                        flush(k, all, &(&tag - 1), &words);
                    });
                });
            }
            Place::Table => {}
        }
    }

    /// Neighbouring threads use neighbouring words, so no two of a warp share a bank.
    fn own_cell(&self, slot: &Expr) -> Expr {
        slot.to(Prim::U32) * i128::from(self.threads) + thread()
    }
}

/// Rounds up, by at most half, so that similar tables share a kernel, and never past the padding of a table's lanes.
fn size_class(slots: u64) -> u64 {
    let power = slots.next_power_of_two();
    if slots > 64 {
        slots.next_multiple_of(64)
    } else if power / 4 * 3 >= slots {
        power / 4 * 3
    } else {
        power
    }
}

fn map<A, B>(words: &PerWord<A>, mut each: impl FnMut(&A) -> B) -> PerWord<B> {
    words.iter().map(|words| words.iter().map(&mut each).collect()).collect()
}

fn for_each_word<T>(all: &[Accumulator], mut make: impl FnMut(&str, Prim) -> T) -> PerWord<T> {
    let kinds = all.iter().map(|one| one.input.kind);
    kinds.map(|kind| kind.words().into_iter().map(|prim| make(kind.name(), prim)).collect()).collect()
}

fn registers(k: &mut Context, all: &[Accumulator]) -> PerWord<Variable> {
    for_each_word(all, |name, prim| k.variable(&format!("partial_{name}"), Expr::zero(prim)))
}

fn zeroed_arrays(k: &mut Context, all: &[Accumulator], len: u32, threads: u32) -> PerWord<Expr> {
    for_each_word(all, |name, prim| zeroed_array(k, &format!("partial_{name}s"), prim, len, threads))
}

fn zeroed_array(k: &mut Context, name: &str, prim: Prim, len: u32, threads: u32) -> Expr {
    let array = k.array(name, prim, len, Space::Shared);
    k.stride("at", thread(), i128::from(len), i128::from(threads), |k, at| k.store(&array, at, 0));
    array
}

fn merge(k: &mut Context, all: &[Accumulator], cells: PerWord<Cell>, words: &PerWord<Expr>) {
    all.iter().zip(cells).zip(words).for_each(|((one, cells), words)| one.input.kind.merge(k, &cells, words));
}

fn flush(k: &mut Context, all: &[Accumulator], slot: &Expr, words: &PerWord<Expr>) {
    all.iter().zip(words).for_each(|(one, words)| one.merge_into_table(k, slot, words));
}

/// Merges the registers of a whole warp into one slot.
fn flush_warp(k: &mut Context, all: &[Accumulator], slot: &Expr, words: &PerWord<Variable>) {
    k.comment("merge the warp's partial aggregates into the table");
    across_warp(k, |k, partner| {
        let theirs = map(words, |word| k.shuffle("other", word, partner));
        merge(k, all, map(words, |word| Cell::Register(word.clone())), &theirs);
    });
    k.when(is_first_lane(k), |k| flush(k, all, slot, &map(words, Variable::get)));
}
