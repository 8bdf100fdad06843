//! The value of a given place among a frame's sorted values.
//!
//! A short frame is searched directly. For any other, the rows' ranks are held in a wavelet matrix (Claude and Navarro,
//! 2012): level after level, from the highest bit, the rows whose bit is clear move stably to the front. Marks on those
//! rows tell where a span of one level lies in the next, so finding a rank takes one step for each of its bits.

use super::marks::{self, Mark, Marks};
use super::{Open, Sorted, Span, launch_on_items};
use crate::Result;
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, Lane, Region};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{bind_value, relate};
use crate::node::{ColumnId, Comparison, Float, Rounding};

/// The place, from 0, of a fraction among so many values. There must be one.
pub fn place_of(k: &mut Context, fraction: Float, rounding: Rounding, count: &Expr) -> Expr {
    let steps = if rounding == Rounding::Cumulative { count.clone() } else { count.greater(1) - 1 };
    let exact = k.double("fraction", fraction.get()) * steps.to(Prim::F64);
    let exact = k.bind("exact_place", exact);
    let down = k.bind("place", exact.to(Prim::U64));
    let up = &down + down.to(Prim::F64).below(&exact).to(Prim::U64);
    match rounding {
        Rounding::Down => down,
        Rounding::Up => k.bind("place", up),
        Rounding::Cumulative => k.bind("place", up.greater(1) - 1),
    }
}

/// The position of the value at a place, by counting the values before each.
pub fn search<'a>(k: &mut Lowerer<'a>, rows: &Sorted<'a>, frame: &[Span], value: ColumnId, place: &Expr) -> Expr {
    let (found, is_found) = (k.variable("found", Expr::zero(Prim::U64)), k.variable("is_found", Expr::bool(false)));
    for span in frame {
        k.stride("candidate", span.start.clone(), &span.end, 1, |k, candidate| {
            k.leave_if(is_found.get());
            let own = rows.value(k, &candidate, value);
            let own = bind_value(k, "own", own);
            let [less, at_most] = ["less", "at_most"].map(|name| k.variable(name, Expr::zero(Prim::U64)));
            for span in frame {
                k.stride("other", span.start.clone(), &span.end, 1, |k, other| {
                    let other = rows.value(k, &other, value);
                    for (count, comparison) in [(&less, Comparison::Less), (&at_most, Comparison::LessOrEqual)] {
                        let holds = &other.valid & relate(k, comparison, &other, &own);
                        k.set(count, count.get() + holds.to(Prim::U64));
                    }
                });
            }
            k.set(&is_found, &own.valid & less.at_most(place) & place.below(&at_most));
            k.set(&found, &candidate);
        });
    }
    found.get()
}

pub struct WaveletMatrix {
    pub rank: ColumnId,
    /// Each row's rank above its position. The levels take turns in the two lanes.
    words: [Lane; 2],
    levels: Vec<Marks>,
}

impl WaveletMatrix {
    pub fn new(k: &mut Context, region: Region, rank: ColumnId, most_rows: u64) -> Self {
        let words = [(); 2].map(|()| k.add_lane(region, "ranked_rows", Prim::U64));
        let greatest = k.known.column(rank).domain().map_or(u32::MAX, |range| range.max as u32);
        let bits = (0..=greatest.max(1).ilog2()).rev().zip(words.iter().cycle());
        let levels = bits.map(|(bit, lane)| {
            Marks::new(k, region, Mark::ClearBit(lane.argument.clone(), 32 + bit), false, most_rows)
        });
        Self { rank, levels: levels.collect(), words }
    }

    pub fn build<'a>(&self, k: &mut Lowerer<'a>, pipeline: usize, region: Region, open: Open<'a, '_>) -> Result<()> {
        let rows = open(k);
        launch_on_items(k, pipeline, "list_ranks", (region, 1), &rows.count, |k, at| {
            let rank = rows.value(k, &at, self.rank).scalar().to(Prim::U64);
            k.put(&self.words[0], &at, (rank << 32) | &at);
        })?;
        for (number, level) in self.levels.iter().enumerate() {
            marks::build(k, pipeline, region, std::slice::from_ref(level), open)?;
            let count = open(k).count;
            launch_on_items(k, pipeline, "split_by_bit", (region, 1), &count, |k, at| {
                let [before, with, all] = [at.clone(), &at + 1, count.clone()].map(|end| level.before(k, &end));
                let to = k.bind("to", before.below(with).select(&before, all + &at - &before));
                let word = k.get(&self.words[number % 2], &at);
                k.put(&self.words[1 - number % 2], &to, word);
            })?;
        }
        Ok(())
    }

    /// The position of the row whose rank is at a place among the frame's, which must have that many rows.
    pub fn select(&self, k: &mut Context, count: &Expr, frame: &[Span], place: &Expr) -> Expr {
        let mut ends: Vec<Expr> = frame.iter().flat_map(|span| [span.start.clone(), span.end.clone()]).collect();
        let mut place = place.clone();
        for level in &self.levels {
            let (all, clear): (_, Vec<Expr>) =
                (level.before(k, count), ends.iter().map(|end| level.before(k, end)).collect());
            let within = clear.chunks(2).map(|span| &span[1] - &span[0]).reduce(|a, b| a + b);
            let within = k.bind("clear_within", within.unwrap_or(Expr::zero(Prim::U64)));
            let is_clear = k.bind("is_clear", place.below(&within));
            place = k.bind("place", is_clear.select(&place, &place - within));
            let moved = |(end, clear): (&Expr, &Expr)| k.bind("end", is_clear.select(clear, &all + end - clear));
            ends = ends.iter().zip(&clear).map(moved).collect();
        }
        // One span is left with one row.
        let last =
            ends.chunks(2).fold(Expr::zero(Prim::U64), |found, span| span[0].below(&span[1]).select(&span[0], found));
        let word = k.get(&self.words[self.levels.len() % 2], &last);
        k.bind("position", word & i128::from(u32::MAX))
    }
}
