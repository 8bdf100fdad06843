//! The bound of a top-k: a prefix that k rows are known to reach, so that no row beyond it is wanted.
//!
//! A row's *score* is the complement of the leading word of its prefix, so higher is better and zeroed memory bounds
//! nothing. Each of k leaves holds the best score offered to it, and a row is offered to one leaf. A node of the binary
//! tree above them holds at most the lesser of its children, so k different rows score at least the root. Races and
//! skipped offers only leave a node lower than it could be.

use super::key::Prefix;
use crate::kernel::{Atomic, Build, Expr, Prim, Target, Variable};
use crate::lower::context::{Context, Lane};
use crate::lower::lowerer::Lowerer;
use crate::pipeline::{PREFIX_BITS, SortKey, key_bits};

/// If far more rows pass than chance explains, they come worst first, and only one round in so many is offered.
const ROUNDS_PER_OFFER: i128 = 64;
const EAGER_ROUNDS: u64 = 256;

pub struct TopKBound {
    /// The root is node 1, and the children of node n are 2n and 2n + 1.
    tree: Lane,
    wanted: u64,
    key_bits: u32,
    /// The leading word of the prefix, for which later keys need not be loaded.
    leading: Prefix,
}

impl TopKBound {
    pub fn new(k: &mut Context, wanted: u64, keys: &[SortKey]) -> Self {
        let (region, key_bits) = (k.exact_region(2 * wanted).zeroed(), key_bits(k.known, keys));
        Self { tree: k.add_lane(region, "bounds", Prim::U64), wanted, key_bits, leading: Prefix::new(k, keys, 64) }
    }

    /// Unless the current row is beyond the bound, runs `keep`, which yields the row's position. `seen` is the thread's
    /// copy of the root. It is read again only for a row that passes the copy, which few do.
    pub fn when_within(&self, k: &mut Lowerer, seen: &Variable, keep: impl FnOnce(&mut Lowerer) -> Expr) {
        let leading = self.leading.of_current_row(k);
        let score = k.bind("score", !leading.to(Prim::U64));
        // If the score holds all the keys, a row that ties with the bound is no better than the k that reach it.
        let passes = if self.key_bits <= 64 { score.above(seen) | seen.equals(0) } else { score.at_least(seen) };
        k.when(passes.clone(), |k| {
            let root = k.pointer_mut(&self.tree).offset(1);
            let root = k.load_relaxed("root", root);
            k.set(seen, root);
            k.when(passes, |k| {
                let position = keep(k);
                self.offer(k, &score, &position);
            });
        });
    }

    /// Tightens the bound with a row that was kept at this position.
    fn offer(&self, k: &mut Context, score: &Expr, position: &Expr) {
        // Every thread may keep a row before it hears of any bound.
        let first_rows = if k.target == Target::Cuda { 1 << 19 } else { 1 << 16 };
        let eager = k.number("eager", Prim::U64, self.wanted * EAGER_ROUNDS + first_rows);
        let (wanted, turn) = (k.number("wanted", Prim::U32, self.wanted), position.to(Prim::U32));
        k.when(position.below(eager) | (&turn / &wanted % ROUNDS_PER_OFFER).equals(0), |k| {
            let tree = k.pointer_mut(&self.tree);
            let (node, best) = (k.variable("node", &wanted + turn % &wanted), k.variable("best", score.clone()));
            k.repeat(|k| {
                let held = k.load_relaxed("held", tree.offset(&node));
                k.leave_if(held.at_least(&best));
                let held = k.fetch("held", Atomic::Max, tree.offset(&node), &best);
                k.leave_if(held.at_least(&best) | node.equals(1));
                let sibling = k.load_relaxed("sibling", tree.offset(node.get() ^ 1));
                k.set(&best, best.lesser(sibling));
                k.set(&node, node.get() >> 1);
            });
        });
    }

    /// Whether a kept row is within the final bound. Ties are, since the k rows that set it may be among them.
    pub fn admits(&self, k: &mut Context, prefix: &Expr) -> Expr {
        let leading = match self.key_bits.min(PREFIX_BITS) {
            ..=64 => prefix.clone(),
            bits => prefix >> k.number("unscored", prefix.prim(), bits - 64),
        };
        (!leading.to(Prim::U64)).at_least(k.pointer(&self.tree).at(1))
    }
}
