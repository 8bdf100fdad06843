//! The index of a range join. For each aligned block of 16, 256, ... build rows, and each inequality, it holds the
//! value that is likeliest to pass. A probe skips the blocks in which even that fails.
//!
//! Values are held as words that order as their chances do, and 0 stands for NULL. Wide values share words, which only
//! lets a few more rows through to the real test.

use crate::kernel::{Atomic, Build, Expr, Prim, Variable};
use crate::lower::context::{Context, Lane, Region};
use crate::lower::expr::evaluate;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, distance_in, float_rank, register_for, wider};
use crate::node::Range;
use crate::pipeline::Inequality;

/// A block of level `n` has `1 << n * LEVEL_BITS` rows.
const LEVEL_BITS: i128 = 4;
const LEVELS: i128 = 6;
/// The bits of a word that a value may take.
const VALUE_BITS: u32 = 62;

pub struct RangeIndex<'a> {
    region: Region,
    /// The word of the block that ends before row `end` lies at `end / 2 - level`.
    lanes: Vec<(&'a Inequality, Lane)>,
}

/// The word that the index holds for a value, and whether different values always have different words.
fn word(k: &mut Context, test: &Inequality, value: &Val) -> (Expr, bool) {
    let (rank, is_exact) = match k.known.expression(test.build).domain() {
        // One more at each end, for the probes that lie outside.
        Some(Range { min, max }) => {
            let range = Range::new(min.saturating_sub(1), max.saturating_add(1));
            let prim = wider(value.scalar().prim(), register_for(range));
            let inside = value
                .scalar()
                .to(prim)
                .greater(k.number("least", prim, range.min))
                .lesser(k.number("most", prim, range.max));
            let (distance, dropped) =
                (distance_in(k, &Val::certain(inside), range), (range.span().ilog2() + 1).saturating_sub(VALUE_BITS));
            ((&distance >> k.number("dropped", distance.prim(), dropped)).to(Prim::U64), dropped == 0)
        }
        None => (float_rank(k, value.scalar()) >> i128::from(64 - VALUE_BITS), false),
    };
    let word = if test.build_is_greater { rank + 1 } else { Expr::int(Prim::U64, 1_u64 << VALUE_BITS) - rank };
    (k.bind("word", value.valid.select(&word, 0)), is_exact)
}

impl<'a> RangeIndex<'a> {
    pub fn new(k: &mut Context, tests: &'a [Inequality], region: Region) -> Option<Self> {
        let lanes =
            tests.iter().map(|test| (test, k.add_short_lane(region.zeroed(), "stretches", Prim::U64, 4))).collect();
        (!tests.is_empty()).then_some(Self { region, lanes })
    }

    /// Takes in the current row, which lies at a position.
    pub fn insert(&self, k: &mut Lowerer, position: &Expr) {
        for (test, lane) in &self.lanes {
            let value = evaluate(k, test.build);
            let ((word, _), capacity) = (word(k, test, &value), k.capacity(self.region));
            let level = k.variable("level", Expr::int(Prim::U64, 1));
            k.repeat(|k| {
                let end = k.bind("end", ((position >> (level.get() * LEVEL_BITS)) + 1) << (level.get() * LEVEL_BITS));
                k.leave_if(level.above(LEVELS) | end.above(capacity));
                let address = k.address_mut(lane, &(end / 2 - &level));
                // Whoever wrote a word as good carries it further up.
                let so_far = k.load_relaxed("so_far", address.clone());
                k.leave_if(so_far.at_least(&word));
                k.atomic(Atomic::Max, address, &word);
                k.set(&level, level.get() + 1);
            });
        }
    }

    /// For each inequality, the least word that can match the current row.
    pub fn wanted(&self, k: &mut Lowerer) -> Vec<Expr> {
        let least = |(test, _): &(&Inequality, Lane)| {
            let value = evaluate(k, test.probe);
            let (word, is_exact) = word(k, test, &value);
            k.bind("wanted", value.valid.select(&(word + i128::from(is_exact && test.strict)), i128::from(u64::MAX)))
        };
        self.lanes.iter().map(least).collect()
    }

    /// Moves a cursor, which counts the rows that are left, down past blocks without a match.
    pub fn skip(&self, k: &mut Context, cursor: &Variable, wanted: &[Expr]) {
        let is_aligned =
            |level: Expr| (cursor.to(Prim::U64) & ((Expr::int(Prim::U64, 1) << (level * LEVEL_BITS)) - 1)).equals(0);
        k.when(is_aligned(Expr::int(Prim::U64, 1)), |k| {
            let level = k.variable("level", Expr::int(Prim::U64, LEVELS));
            k.repeat(|k| {
                k.leave_if(level.equals(0) | cursor.equals(0));
                let fails = k.variable("fails", Expr::bool(false));
                k.when(is_aligned(level.get()), |k| {
                    for ((_, lane), wanted) in self.lanes.iter().zip(wanted) {
                        let best = k.get(lane, &(cursor.to(Prim::U64) / 2 - &level));
                        k.set(&fails, fails.get() | best.below(wanted));
                    }
                });
                let rows = Expr::int(Prim::U64, 1) << (level.get() * LEVEL_BITS);
                k.set(cursor, cursor.get() - fails.select(&rows, 0).to(cursor.prim()));
                // A skip may end where a longer block does.
                let next = (fails.get() & is_aligned(level.get() + 1))
                    .select(&Expr::int(Prim::U64, LEVELS), level.get() - (!fails.get()).to(Prim::U64));
                k.set(&level, next);
            });
        });
    }
}
