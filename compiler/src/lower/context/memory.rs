//! Regions of memory, their lanes, and the arena that holds strings which must outlive their row.

use rustc_hash::FxHashMap;

use super::{Context, InKernel};
use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Stmt, Ty};
use crate::pipeline::Size;
use crate::program::{Allocation, AllocationId, Argument, Capacity, LARGEST_GUESS, LaneLayout, SPARE_ITEMS};

/// The guess at a string's length.
const BYTES_PER_STRING: f64 = 48.0;
/// The text of a result may be guessed at more bytes than [`LARGEST_GUESS`], up to this.
const LARGEST_TEXT_GUESS: u64 = 4 << 30;

/// A *lane* is an array that kernels can use: part of an allocation, of a table's column, or of the constants.
#[derive(Clone)]
pub struct Lane {
    pub name: String,
    pub prim: Prim,
    pub argument: Argument,
}

/// A *region* is an allocation with a capacity and a counter. A new lane gets `slots_per_item` elements per item.
#[derive(Clone, Copy)]
pub struct Region {
    pub id: AllocationId,
    pub slots_per_item: u64,
    pub zeroed: bool,
}

impl Region {
    pub fn zeroed(self) -> Self {
        Self { zeroed: true, ..self }
    }

    pub fn times(self, slots_per_item: u64) -> Self {
        Self { slots_per_item, ..self }
    }
}

#[derive(Default)]
pub struct Arena {
    bytes: Option<(Region, Lane)>,
    /// The addresses of recent copies of long strings.
    pub copies: Option<(Region, Lane)>,
    expected_strings: f64,
    /// By how many bytes a run may need more than earlier runs did: see [`Allocation::spare`].
    pub spare: u64,
}

/// Consecutive rows that a thread handles in one unrolled loop. Loads at `row` become one vector load per lane.
pub struct Tile {
    pub first: Expr,
    pub len: u32,
    pub row: Expr,
    pub position: Expr,
    pub vectors: FxHashMap<Argument, Expr>,
    pub loads: Vec<Stmt>,
}

/// A string in memory.
#[derive(Clone)]
pub struct View {
    pub bytes: Expr,
    /// The length in bytes, as a `U32`.
    pub len: Expr,
    /// The bytes may lie in a chunk or in scratch memory, and so be gone by the next row.
    pub transient: bool,
}

impl Context<'_> {
    pub fn allocate(&mut self, capacity: Capacity) -> Region {
        self.allocations.push(Allocation { capacity, lanes: vec![], lasts: false, spare: 0 });
        Region { id: AllocationId(self.allocations.len() - 1), slots_per_item: 1, zeroed: false }
    }

    pub fn exact_region(&mut self, items: u64) -> Region {
        self.allocate(Capacity::Exact(items))
    }

    /// A region that the runtime enlarges, for another run, if its counter passes its capacity.
    pub fn growing_region(&mut self, size: Size) -> Region {
        let capacity = self.guess(size);
        self.allocate(capacity)
    }

    /// Lets a growing region grow past the most items that it can be asked to hold.
    pub fn lift_bound(&mut self, region: Region) {
        if let Capacity::Guess { most, .. } = &mut self.allocations[region.id.0].capacity {
            *most = u64::MAX;
        }
    }

    /// Raises the guess at a region for text to so many bytes.
    pub fn guess_text(&mut self, text: Region, bytes: f64) {
        if let Capacity::Guess { items, .. } = &mut self.allocations[text.id.0].capacity
            && self.known.tuning.size_estimate.is_none()
        {
            *items = (*items).max(bytes as u64).min(LARGEST_TEXT_GUESS);
        }
    }

    fn guess(&self, size: Size) -> Capacity {
        let items = self.known.tuning.size_estimate.unwrap_or(size.estimate * 2.0 + SPARE_ITEMS as f64);
        Capacity::Guess { items: (items as u64).min(LARGEST_GUESS).min(size.most), most: size.most }
    }

    pub fn add_lane(&mut self, region: Region, name: &str, prim: Prim) -> Lane {
        let lanes = &mut self.allocations[region.id.0].lanes;
        lanes.push(LaneLayout {
            bytes_per_item: u64::from(prim.bytes()) * region.slots_per_item,
            zeroed: region.zeroed,
        });
        Lane { name: name.into(), prim, argument: Argument::Lane(region.id, lanes.len() - 1) }
    }

    /// A lane with only `bytes` for each item, and so with fewer elements than there are items.
    pub fn add_short_lane(&mut self, region: Region, name: &str, prim: Prim, bytes: u32) -> Lane {
        Lane { prim, ..self.add_lane(region.times(bytes.into()), name, Prim::U8) }
    }

    pub fn pointer(&mut self, lane: &Lane) -> Expr {
        self.argument(&lane.name, Ty::Ptr(lane.prim), lane.argument.clone())
    }

    pub fn pointer_mut(&mut self, lane: &Lane) -> Expr {
        let pointer = self.pointer(lane);
        self.writable(pointer)
    }

    pub fn address_mut(&mut self, lane: &Lane, index: &Expr) -> Expr {
        self.pointer_mut(lane).offset(index)
    }

    pub fn get(&mut self, lane: &Lane, index: &Expr) -> Expr {
        let pointer = self.pointer(lane);
        let Some(mut tile) = self.draft.tile.take_if(|tile| tile.row == *index) else { return pointer.at(index) };
        if !tile.vectors.contains_key(&lane.argument) {
            let name = format!("{}_tile", lane.name);
            let (load, vector) = self.capture(|k| k.load_vector(&name, pointer.offset(&tile.first), tile.len));
            tile.loads.extend(load);
            tile.vectors.insert(lane.argument.clone(), vector);
        }
        let element = tile.vectors[&lane.argument].at(&tile.position);
        self.draft.tile = Some(tile);
        element
    }

    pub fn put(&mut self, lane: &Lane, index: &Expr, value: Expr) {
        let pointer = self.pointer_mut(lane);
        self.store(&pointer, index, value);
    }

    pub fn capacity(&mut self, region: Region) -> Expr {
        self.argument("capacity", Prim::U64, Argument::Capacity(region.id))
    }

    pub fn slots(&mut self, region: Region) -> Expr {
        self.capacity(region) * i128::from(region.slots_per_item)
    }

    pub fn counter_mut(&mut self, region: Region) -> Expr {
        let counter = self.argument("count", Ty::Ptr(Prim::U64), Argument::Counter(region.id));
        self.writable(counter)
    }

    /// The items that earlier kernels put in a growing region.
    pub fn filled(&mut self, region: Region) -> Expr {
        let counter = self.argument("count", Ty::Ptr(Prim::U64), Argument::Counter(region.id));
        let capacity = self.capacity(region);
        self.bind("filled", counter.at(0).lesser(capacity))
    }

    /// The next position in a growing region. It may lie past the capacity.
    pub fn next_position(&mut self, region: Region) -> Expr {
        let counter = self.counter_mut(region);
        self.obtain("position", Prim::U64, Effect::Increment(counter))
    }

    pub fn text_region(&mut self, strings: f64) -> (Region, Lane) {
        let region = self.growing_region(Size { estimate: strings * BYTES_PER_STRING, most: u64::MAX });
        self.allocations[region.id.0].lasts = true;
        (region, self.add_lane(region, "text", Prim::U8))
    }

    /// Takes `bytes`, aligned to a word, from a region for text, and runs `fill` on their offset unless it is full.
    pub fn take_text(&mut self, region: Region, bytes: &Expr, fill: impl FnOnce(&mut Self, Expr)) {
        let (counter, capacity) = (self.counter_mut(region), self.capacity(region));
        let size = self.bind("size", (bytes.to(Prim::U64) + 7) >> 3 << 3);
        let offset = self.fetch("offset", Atomic::Add, counter, &size);
        self.branch((&offset + size).at_most(capacity), |k| fill(k, offset), Self::halt_to_grow);
    }

    /// Takes bytes that last as long as the run, and runs `fill` on their address unless there is no room.
    pub fn take_from_arena(&mut self, bytes: &Expr, fill: impl FnOnce(&mut Self, Expr)) {
        let (region, lane) = self.arena.bytes.clone().unwrap_or_else(|| self.text_region(0.0));
        self.arena.bytes = Some((region, lane.clone()));
        self.take_text(region, bytes, |k, offset| {
            let address = k.address_mut(&lane, &offset);
            let address = k.bind("copy", address);
            fill(k, address);
        });
    }

    pub fn expect_strings(&mut self, count: f64) {
        self.arena.expected_strings += count;
    }

    pub fn size_arena(&mut self) {
        if let Some((region, _)) = &self.arena.bytes {
            let estimate = self.arena.expected_strings.max(20_000.0) * BYTES_PER_STRING;
            self.allocations[region.id.0].capacity = self.guess(Size { estimate, most: u64::MAX });
            self.allocations[region.id.0].spare = self.arena.spare;
        }
    }
}

/// Runs `body` on each of `len` rows from `first`, unrolled, with the row and its position among them. What it
/// loads at the row is loaded beforehand, as vectors.
pub fn over_tile<'a, K: InKernel<'a>>(k: &mut K, first: &Expr, len: u32, body: impl FnOnce(&mut K, &Expr, &Expr)) {
    let (unrolled, ()) = k.capture(|k| {
        k.unrolled("i", len, |k, position| {
            let row = k.bind("row", first + position.to(first.prim()));
            let (first, vectors, loads) = (first.clone(), Default::default(), vec![]);
            k.context().draft.tile =
                Some(Tile { first, len, row: row.clone(), position: position.clone(), vectors, loads });
            body(k, &row, &position);
        });
    });
    let loads = k.context().draft.tile.take().into_iter().flat_map(|tile| tile.loads);
    loads.chain(unrolled).collect::<Vec<_>>().into_iter().for_each(|statement| k.push(statement));
}

/// Runs `first` in the one thread that first raises this flag, in a zeroed lane of `U32`.
pub fn claim<'a, K: InKernel<'a>>(k: &mut K, flags: &Lane, index: &Expr, first: impl FnOnce(&mut K)) {
    let flag = k.context().address_mut(flags, index);
    let claimed = k.load_relaxed("claimed", flag.clone());
    k.when(claimed.equals(0), |k| {
        let before = k.fetch("before", Atomic::Exchange, flag, 1);
        k.when(before.equals(0), first);
    });
}

/// Runs `write` if the position lies in the region, and otherwise asks for more.
pub fn when_fits<'a, K: InKernel<'a>>(k: &mut K, region: Region, position: &Expr, write: impl FnOnce(&mut K)) {
    let fits = position.below(k.context().capacity(region));
    k.branch(fits, write, |k| k.context().halt_to_grow());
}
