//! Ways to fill a growing region without an atomic on its counter for every item.

use super::Context;
use super::memory::{Lane, Region};
use crate::kernel::{Atomic, Build, Expr, Prim, Space, Special, Variable};

/// The most items that a thread gathers, and the most bytes of its stack that they take.
const GATHERED_ITEMS: u32 = 512;
const GATHERED_BYTES: u32 = 32 << 10;
/// The most items that a thread reserves beyond those that it needs.
const MOST_AHEAD: i128 = 1 << 14;
/// How many more items than in earlier runs threads may leave unused.
const SPARE_ITEMS: u64 = 1 << 16;

/// Sets the counter of a region whose items know their own positions, which are all below `end`.
pub fn count_up_to(k: &mut Context, region: Region, end: Expr) {
    let counter = k.counter_mut(region);
    let is_first = (Expr::special(Special::Block) | Expr::special(Special::Thread)).equals(0);
    k.when(is_first, |k| k.atomic(Atomic::Max, counter, end));
}

/// Takes an item's own position. The thread in [`count_up_to`] may halt first, so an item that does not fit counts too.
pub fn own_position(k: &mut Context, region: Region, position: Expr) -> Expr {
    let (position, counter, capacity) = (k.bind("position", position), k.counter_mut(region), k.capacity(region));
    k.when(position.at_least(capacity), |k| k.atomic(Atomic::Max, counter, &position + 1));
    position
}

/// Items that a CPU thread holds back, to add them to a region together. The region has no gaps.
pub struct WriteBuffer {
    region: Region,
    /// Each lane, with the number of its elements that one item takes.
    lanes: Vec<(Lane, u32)>,
    /// One for each lane. The next item goes at `len`.
    pub arrays: Vec<Expr>,
    pub len: Variable,
    most: u32,
}

impl WriteBuffer {
    pub fn new(k: &mut Context, region: Region, lanes: Vec<(Lane, u32)>) -> Self {
        let item_bytes: u32 = lanes.iter().map(|(lane, slots)| lane.prim.bytes() * slots).sum();
        let most = (GATHERED_BYTES / item_bytes.max(1)).clamp(1, GATHERED_ITEMS);
        let array = |(lane, slots): &(Lane, u32)| {
            k.array(&format!("gathered_{}", lane.name), lane.prim, most * slots, Space::Private)
        };
        let arrays = lanes.iter().map(array).collect();
        Self { region, lanes, arrays, len: k.variable("gathered", Expr::zero(Prim::U64)), most }
    }

    /// Counts the item that was just written.
    pub fn advance(&self, k: &mut Context) {
        k.set(&self.len, self.len.get() + 1);
        k.when(self.len.equals(i128::from(self.most)), |k| self.add_all(k));
    }

    pub fn close(&self, k: &mut Context) {
        k.when(self.len.above(0), |k| self.add_all(k));
    }

    fn add_all(&self, k: &mut Context) {
        let (counter, capacity) = (k.counter_mut(self.region), k.capacity(self.region));
        let first = k.fetch("first_added", Atomic::Add, counter, &self.len);
        let fitting = k.bind("fitting", (capacity.greater(&first) - &first).lesser(&self.len));
        for ((lane, slots), array) in self.lanes.iter().zip(&self.arrays) {
            let slots = i128::from(*slots);
            k.stride("at", Expr::zero(Prim::U64), &fitting * slots, 1, |k, at| {
                k.put(lane, &(&first * slots + &at), array.at(&at));
            });
        }
        k.when(fitting.below(&self.len), Context::halt_to_grow);
        k.set(&self.len, 0);
    }
}

/// Items that a thread has taken from a region ahead of need. The region has gaps, which are fewer than its used items.
pub struct Reservation {
    region: Region,
    /// The reserved items that are still unused lie from `next` up to `end`.
    pub next: Variable,
    pub end: Variable,
    used: Variable,
}

impl Reservation {
    pub fn new(k: &mut Context, region: Region) -> Self {
        k.allocations[region.id.0].spare = SPARE_ITEMS;
        let [next, end, used] =
            ["reserved", "reserved_end", "used"].map(|name| k.variable(name, Expr::zero(Prim::U64)));
        Self { region, next, end, used }
    }

    /// The first of `count` items, which may lie past the capacity. `abandon` runs before what is left is given up.
    pub fn take(&self, k: &mut Context, count: &Expr, abandon: impl FnOnce(&mut Context)) -> Expr {
        k.when((self.next.get() + count).above(&self.end), |k| {
            abandon(k);
            // A multiple of 8, so that strings stay aligned.
            let taken = k.bind("taken", count + (self.used.get() >> 6 << 3).lesser(MOST_AHEAD));
            let counter = k.counter_mut(self.region);
            let first = k.fetch("first_taken", Atomic::Add, counter, &taken);
            k.set(&self.next, &first);
            k.set(&self.end, first + taken);
            // Even if the thread never gets that far, since the host takes the counter for the length.
            let capacity = k.capacity(self.region);
            k.when(self.end.above(capacity), Context::halt_to_grow);
        });
        let first = k.bind("position", self.next.get());
        k.set(&self.next, &first + count);
        k.set(&self.used, self.used.get() + count);
        first
    }
}
