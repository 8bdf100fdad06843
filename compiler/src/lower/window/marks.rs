//! Some of the sorted rows, marked so that two questions take constant time: how many marked rows lie before a
//! position, and where the marked row of a number lies.

use super::{Open, Sorted, launch_on_items};
use crate::Result;
use crate::kernel::{Build, Expr, Prim, Special, Target};
use crate::lower::context::{Context, Lane, Region, running_sums, sum_over_block};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{index_for, same_keys};
use crate::node::ColumnId;
use crate::program::{Argument, Work};

/// Rows that one block counts.
const TILE: i128 = 2048;
/// Each kind of mark takes up to 64 bytes of a block's shared memory for its sums.
pub const MARKS_PER_KERNEL: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// The first row, and each that differs from the one before it in these columns.
    Changes(Vec<ColumnId>),
    /// The rows where this is not NULL.
    Present(ColumnId),
    /// The positions at which the `U64` in this lane has this bit clear.
    ClearBit(Argument, u32),
}

impl Mark {
    /// The mark for the rows where a column is not NULL, or `None` if it never is.
    pub fn present(k: &Context, column: ColumnId) -> Option<Self> {
        k.known.column(column).nullable.then_some(Self::Present(column))
    }

    fn is_on<'a>(&self, k: &mut Lowerer<'a>, rows: &Sorted<'a>, at: &Expr) -> Expr {
        match self {
            Self::Present(column) => rows.value(k, at, *column).valid,
            Self::ClearBit(lane, bit) => {
                let words = Lane { name: "words".into(), prim: Prim::U64, argument: lane.clone() };
                ((k.get(&words, at) >> k.number("bit", Prim::U64, *bit)) & 1).equals(0)
            }
            Self::Changes(keys) => {
                let [own, previous] = [at.clone(), at.greater(1) - 1].map(|at| rows.values(k, &at, keys));
                at.equals(0) | !same_keys(k, &own, &previous)
            }
        }
    }
}

pub struct Marks {
    pub mark: Mark,
    /// For each row, the marked rows of its tile up to and with it.
    in_tile: Lane,
    before_tile: Lane,
    /// The position of each marked row, if any will be asked for.
    places: Option<Lane>,
}

impl Marks {
    pub fn new(k: &mut Context, region: Region, mark: Mark, finds: bool, most_rows: u64) -> Self {
        let in_tile = k.add_lane(region, "marks_in_tile", Prim::U16);
        let before_tile = k.add_short_lane(region, "marks_before_tile", Prim::U64, 1);
        let places = finds.then(|| k.add_lane(region, "marked_rows", index_for(most_rows)));
        Self { mark, in_tile, before_tile, places }
    }

    /// How many marked rows lie before a position, which may be one past the last. There must be at least one row.
    pub fn before(&self, k: &mut Context, position: &Expr) -> Expr {
        let last = k.bind("last", position.greater(1) - 1);
        let count = k.get(&self.before_tile, &(&last / TILE)) + k.get(&self.in_tile, &last).to(Prim::U64);
        k.bind("marks_before", position.not_equals(0).select(&count, 0))
    }

    /// The position of the marked row of this number, from 0, or else the `count` of all rows.
    pub fn place(&self, k: &mut Context, number: &Expr, count: &Expr) -> Expr {
        let Some(places) = &self.places else { unreachable!("the places of {:?} were not planned", self.mark) };
        let (total, place) = (self.before(k, count), k.variable("place", count.clone()));
        k.when(number.below(total), |k| {
            let found = k.get(places, number).to(Prim::U64);
            k.set(&place, found);
        });
        k.bind("marked_row", place.get())
    }
}

/// Adds the launches that index from one to [`MARKS_PER_KERNEL`] kinds of mark.
pub fn build<'a>(
    k: &mut Lowerer<'a>,
    pipeline: usize,
    region: Region,
    all: &[Marks],
    open: Open<'a, '_>,
) -> Result<()> {
    let threads = if k.target == Target::Cuda { 256 } else { 1 };
    let rows = open(k);
    count_in_tiles(k, threads, &rows, all);
    k.launch(pipeline, "mark_rows", threads, Work::Capacity(region.id, 1), TILE as u64)?;

    let count = open(k).count;
    let tiles = k.bind("tiles", ((count + (TILE - 1)) / TILE).to(Prim::U32));
    for marks in all {
        let counts = k.pointer_mut(&marks.before_tile);
        running_sums(k, threads, &counts, &counts, &tiles);
    }
    k.launch(pipeline, "sum_marks", threads, Work::Fixed(1), 1)?;

    if all.iter().all(|marks| marks.places.is_none()) {
        return Ok(());
    }
    let count = open(k).count;
    launch_on_items(k, pipeline, "place_marks", (region, 1), &count, |k, at| {
        for (marks, places) in all.iter().filter_map(|marks| Some((marks, marks.places.as_ref()?))) {
            let (before, with) = (marks.before(k, &at), marks.before(k, &(&at + 1)));
            k.when(before.below(with), |k| k.put(places, &before, at.to(places.prim)));
        }
    })
}

/// Leaves each tile's own count in `before_tile`.
fn count_in_tiles<'a>(k: &mut Lowerer<'a>, threads: u32, rows: &Sorted<'a>, all: &[Marks]) {
    let [block, blocks, thread] =
        [Special::Block, Special::Blocks, Special::Thread].map(|it| Expr::special(it).to(Prim::U64));
    k.stride("tile_start", block * TILE, &rows.count, blocks * TILE, |k, start| {
        let counts: Vec<_> = all.iter().map(|_| k.variable("marked", Expr::zero(Prim::U32))).collect();
        k.stride("first", start.clone(), (&start + TILE).lesser(&rows.count), i128::from(threads), |k, first| {
            let at = k.bind("at", first + &thread);
            let (is_row, safe) = (k.bind("is_row", at.below(&rows.count)), k.bind("safe", at.lesser(&rows.count - 1)));
            for (marks, count) in all.iter().zip(&counts) {
                let is_marked = &is_row & marks.mark.is_on(k, rows, &safe);
                let own = k.bind("is_marked", is_marked.to(Prim::U32));
                let (before, total) = sum_over_block(k, threads, &own);
                k.when(is_row.clone(), |k| k.put(&marks.in_tile, &at, (count.get() + before + own).to(Prim::U16)));
                k.set(count, count.get() + total);
            }
        });
        k.when(thread.equals(0), |k| {
            all.iter()
                .zip(&counts)
                .for_each(|(marks, count)| k.put(&marks.before_tile, &(&start / TILE), count.to(Prim::U64)));
        });
    });
}
