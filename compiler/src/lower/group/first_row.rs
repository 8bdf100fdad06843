//! The first row of each group by some sort keys, found without a sort. It serves `arg_max`, `first` and `DISTINCT ON`,
//! and the least or greatest of values that no atomic can compare: strings and very wide numbers.
//!
//! A group keeps its best row so far, and a better row overwrites it, so memory follows the groups. Two words guard it:
//!
//! - The *score* is the complement of the leading bits of the keys, and the group has the highest that was offered. Most
//!   rows score less, and cost one load.
//! - The *version* is a sequence lock. It is 0 while there is no row, and odd while a thread writes one. Where scores tie
//!   and do not hold all the keys, a thread compares the stored keys, and believes them if the version has not moved.

use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Ty};
use crate::lower::context::{Context, Lane, Region, View};
use crate::lower::expr::test_all;
use crate::lower::lowerer::{COLUMNS_IN_FLIGHT, Lowerer};
use crate::lower::sort::{Prefix, by_keys, key_order};
use crate::lower::value::{Data, Stored, Val, bind_value, copy_words, position};
use crate::node::NodeId;
use crate::pipeline::{Form, Operand, SortKey};

/// With a bit to spare, every score is above the zero of a group that has no row.
const SCORE_BITS: u32 = 63;

pub struct FirstRow {
    /// Only the rows that pass all of these are offered.
    conjuncts: Vec<NodeId>,
    keys: Vec<SortKey>,
    prefix: Prefix,
    region: Region,
    /// An estimate of the number of groups.
    groups: f64,
    /// Each group's score, and beside it its version.
    guards: Lane,
    fields: Vec<Field>,
}

/// One value of each group's row.
struct Field {
    value: Operand,
    stored: Stored,
    /// For a string: the address and the size of the group's own buffer in the arena, which later rows use again.
    buffers: Option<[Lane; 2]>,
}

impl FirstRow {
    /// `region` must be zeroed, since a zero score and version mean that a group has no row yet.
    pub fn new(k: &mut Context, region: Region, groups: f64, conjuncts: Vec<NodeId>, keys: Vec<SortKey>) -> Self {
        let (prefix, guards) = (
            Prefix::new(k, &keys, SCORE_BITS),
            k.add_lane(region.times(2 * region.slots_per_item), "guards", Prim::U64),
        );
        let mut first = Self { conjuncts, keys, prefix, region, groups, guards, fields: vec![] };
        if !first.score_decides() {
            first.keys.clone().into_iter().for_each(|key| _ = first.keep(k, key.value));
        }
        first
    }

    pub fn is_for(&self, conjuncts: &[NodeId], keys: &[SortKey]) -> bool {
        self.conjuncts == conjuncts && self.keys == keys
    }

    fn score_decides(&self) -> bool {
        self.prefix.whole_keys == self.keys.len()
    }

    /// Stores this value with each row, and gives its position for [`Self::read`].
    pub fn keep(&mut self, k: &mut Context, value: Operand) -> usize {
        self.fields.iter().position(|field| field.value == value).unwrap_or_else(|| {
            let format = k.known.operand(value);
            let stored = Stored::new(k, self.region, "first", format, self.groups);
            let buffers = (format.form == Form::View).then(|| {
                [("buffers", Prim::U64), ("buffer_sizes", Prim::U32)]
                    .map(|(name, prim)| k.add_lane(self.region, name, prim))
            });
            self.fields.push(Field { value, stored, buffers });
            self.fields.len() - 1
        })
    }

    /// A value of the group's row, or NULL if it has none.
    pub fn read(&self, k: &mut Context, field: usize, slot: &Expr, may_lack_row: bool) -> Val {
        let mut value = self.fields[field].stored.read(k, slot);
        if may_lack_row {
            value.valid = value.valid & k.pointer(&self.guards).at(slot.to(Prim::U64) * 2).not_equals(0);
        }
        value
    }

    /// Makes the current row its group's, unless that has one which it does not come before.
    pub fn offer(&self, k: &mut Lowerer, slot: &Expr) {
        let counts = test_all(k, &self.conjuncts);
        k.when(counts, |k| {
            // Whether the query fails must not depend on which rows are ever the best.
            let operands = self.keys.iter().map(|key| key.value).chain(self.fields.iter().map(|field| field.value));
            operands.for_each(|operand| k.evaluate_if_fallible(operand));
            let prefix = self.prefix.of_current_row(k);
            let (score, best) =
                (k.bind("score", !prefix.to(Prim::U64)), k.address_mut(&self.guards, &(slot.to(Prim::U64) * 2)));
            let best = k.bind("best_score", best);
            let may_win = |held: &Expr| if self.score_decides() { score.above(held) } else { score.at_least(held) };
            // A stale score is only lower, so the nearest cache can turn most rows away.
            let cached = k.obtain("cached", Prim::U64, Effect::LoadCached(best.clone()));
            k.when(may_win(&cached), |k| {
                let held = k.obtain("held", Prim::U64, Effect::LoadAcquire(best.clone()));
                let held = k.variable("held", held);
                k.when(score.above(&held), |k| {
                    let before = k.fetch("before", Atomic::Max, best.clone(), &score);
                    k.set(&held, before);
                });
                k.when(may_win(&held), |k| self.contend(k, slot, &score, &best));
            });
        });
    }

    /// The thread that takes the lock frees it in the same turn of the loop, so waiting cannot deadlock a warp.
    fn contend(&self, k: &mut Lowerer, slot: &Expr, score: &Expr, best: &Expr) {
        let lock = k.bind("lock", best.offset(1));
        // Loading values before taking the lock shortens the time for which other threads wait.
        self.fields.iter().take(COLUMNS_IN_FLIGHT).for_each(|field| drop(k.operand(field.value)));
        k.repeat(|k| {
            let version = k.obtain("version", Prim::U64, Effect::LoadAcquire(lock.clone()));
            let held = k.load_relaxed("held", best.clone());
            k.leave_if(held.above(score));
            let wins = k.variable("wins", (&version & 1).equals(0));
            if !self.score_decides() {
                k.when(wins.get() & version.not_equals(0), |k| {
                    let is_current = |k: &mut Lowerer| {
                        k.perform(Effect::Fence);
                        k.load_relaxed("version_now", lock.clone()).equals(&version)
                    };
                    let precedes = self.precedes(k, slot, is_current);
                    k.set(&wins, precedes);
                    k.when(!wins.get(), |k| {
                        let has_lost = is_current(k);
                        k.leave_if(has_lost);
                    });
                });
            }
            k.when(wins.get(), |k| {
                let before = k.compare_swap("before", lock.clone(), &version, &version + 1);
                k.when(before.equals(&version), |k| {
                    self.fields.iter().for_each(|field| field.write(k, slot));
                    k.perform(Effect::Fence);
                    k.atomic(Atomic::Exchange, lock.clone(), &version + 2);
                    k.leave();
                });
            });
        });
    }

    /// Whether the current row comes strictly before the stored one, which another thread may be overwriting. A string is
    /// followed only if its address and its length are known to be of one row.
    fn precedes(&self, k: &mut Lowerer, slot: &Expr, is_current: impl Fn(&mut Lowerer) -> Expr) -> Expr {
        let mut pairs = vec![];
        for key in &self.keys {
            for field in self.fields.iter().filter(|field| field.value == key.value) {
                let theirs = field.stored.read(k, slot);
                pairs.push((field, key.order, bind_value(k, "their_key", theirs)));
            }
        }
        let is_safe =
            if pairs.iter().any(|(field, ..)| field.buffers.is_some()) { is_current(k) } else { Expr::bool(true) };
        by_keys(k, Expr::bool(false), is_safe, pairs.len(), |position, k| {
            let (field, order, theirs) = &pairs[position];
            let ours = k.operand(field.value);
            key_order(k, &field.stored.format, *order, &ours, theirs)
        })
    }
}

impl Field {
    fn write(&self, k: &mut Lowerer, slot: &Expr) {
        let value = k.operand(self.value);
        let (Some([buffers, sizes]), Data::View(view @ View { transient: true, .. })) = (&self.buffers, &value.data)
        else {
            return self.stored.write(k, slot, &value);
        };
        let size = k.get(sizes, slot);
        let size = k.variable("buffer_size", size);
        k.when(view.len.above(&size), |k| {
            // Doubling keeps all the buffers that a group has had within four times its longest string.
            let wanted = k.bind("wanted", (view.len.greater(size.get() * 2) + 7) >> 3 << 3);
            k.take_from_arena(&wanted, |k, address| {
                k.put(buffers, slot, address.reinterpret(Prim::U64));
                k.put(sizes, slot, wanted.clone());
                k.set(&size, &wanted);
            });
        });
        // The string is empty if there was no room, and the run starts again.
        let bytes = k.get(buffers, slot).reinterpret(Ty::Ptr(Prim::U8));
        let (bytes, len) =
            (k.bind("buffer", bytes), k.bind("kept_len", view.len.above(&size).select(&position(0), &view.len)));
        copy_words(k, &bytes, &View { len: len.clone(), ..view.clone() });
        let copy = Val { data: Data::View(View { bytes, len, transient: false }), valid: value.valid.clone() };
        self.stored.write(k, slot, &copy);
    }
}
