//! Chains of build rows that may share a key. Without a key, all the rows form one chain and need no links. Nor do
//! rows that are sorted by their keys.

use std::rc::Rc;

use super::Match;
use super::range_index::RangeIndex;
use crate::kernel::{Atomic, Build, Expr, Prim, Variable};
use crate::lower::context::{Context, Lane, Region, when_proved};
use crate::lower::early_exit::leave_if_enough;
use crate::lower::expr::partition_point;
use crate::lower::lowerer::Lowerer;
use crate::lower::sort::{by_keys, key_order};
use crate::lower::value::{
    Columns, Stored, Val, bind_value, compare, conform_keys, hash_keys, index_for, position_in, relate, values_in,
};
use crate::node::{Comparison, Op, SortOrder};
use crate::pipeline::{Format, JoinIndex, JoinKey, JoinTable};

/// A walk this long starts to unlink the marked rows that it passes.
const LONG_WALK: i128 = 32;

pub struct Chains<'a> {
    table: &'a JoinTable,
    region: Region,
    /// Links are a row's position plus one, and 0 ends a chain.
    link: Prim,
    heads: Option<Lane>,
    next: Option<Lane>,
    /// The keys of each row, where the chain does not imply them, and whether the payload holds them already.
    keys: Vec<(Rc<Stored>, bool)>,
    range_index: Option<RangeIndex<'a>>,
}

/// A probe's progress along a chain.
pub struct Walk {
    keys: Vec<Val>,
    cursor: Variable,
    /// What a block of the range index must hold to have a match: see [`RangeIndex::wanted`].
    wanted: Vec<Expr>,
    unlinking: Option<Unlinking>,
}

/// A probe that only marks rows has no use for those that are marked, so it shortens a long chain for the probes after
/// it. Threads may undo each other's links, but every link that any of them writes passes over marked rows alone.
struct Unlinking {
    marks: Lane,
    steps: Variable,
    /// The last row of the walk that is still linked.
    previous: Variable,
}

impl<'a> Chains<'a> {
    pub fn new(k: &mut Context, table: &'a JoinTable, region: Region, payload: &Columns) -> Self {
        let link = index_for(table.size.most);
        let stored_key = |key: &JoinKey| match k.known.dag[key.build].op {
            Op::Column(column) if let Some(stored) = payload.find(column) => (stored, true),
            _ => (Rc::new(Stored::new(k, region, "key", k.known.expression(key.build), table.size.estimate)), false),
        };
        let compares = matches!(table.index, JoinIndex::HashChains | JoinIndex::Sorted);
        let keys = table.keys.iter().filter(|_| compares).map(stored_key).collect();
        let (heads, chained) = match table.index {
            JoinIndex::DenseChains(range) => (Some(k.exact_region(values_in(range))), !table.unique),
            JoinIndex::HashChains => (Some(region.times(2)), true),
            _ => (None, false),
        };
        let heads = heads.map(|region| k.add_lane(region.zeroed(), "heads", link));
        let range_index = RangeIndex::new(k, &table.inequalities, region);
        Self { table, region, link, heads, next: chained.then(|| k.add_lane(region, "next", link)), keys, range_index }
    }

    pub fn store_keys(&self, k: &mut Context, keys: &[Val], position: &Expr) {
        let own = self.keys.iter().zip(keys).filter(|((_, in_payload), _)| !in_payload);
        own.for_each(|((stored, _), key)| stored.write(k, position, key));
    }

    /// Puts the row at a position at the front of its keys' chain.
    pub fn link(&self, k: &mut Lowerer, keys: &[Val], position: &Expr) {
        self.range_index.iter().for_each(|range_index| range_index.insert(k, position));
        let Some(heads) = &self.heads else { return };
        self.store_keys(k, keys, position);
        let ((inside, chain), link) = (self.chain_of(k, keys), position.to(self.link) + 1);
        when_proved(k, inside, |k| match &self.next {
            None => k.put(heads, &chain, link),
            Some(next) => {
                let head = k.address_mut(heads, &chain);
                let previous = k.fetch("previous", Atomic::Exchange, head, link);
                k.put(next, position, previous);
            }
        });
    }

    /// Whether there is a chain for these keys, and which.
    fn chain_of(&self, k: &mut Context, keys: &[Val]) -> (Expr, Expr) {
        if let JoinIndex::DenseChains(range) = self.table.index {
            return position_in(k, &keys[0], range);
        }
        let formats: Vec<Format> = self.table.keys.iter().map(|key| key.format).collect();
        let keys = conform_keys(k, keys, &formats);
        let (hash, chains) = (hash_keys(k, &keys), k.capacity(self.region) * 2);
        (Expr::bool(true), k.bind("chain", hash.multiply_high(chains)))
    }

    pub fn begin(&self, k: &mut Lowerer, keys: Vec<Val>, matchable: Expr) -> Walk {
        let cursor = k.variable("cursor", Expr::zero(self.link));
        match &self.heads {
            None => {
                let rows = k.filled(self.region);
                k.when(matchable, |k| k.set(&cursor, rows.to(self.link)));
                if !self.keys.is_empty() {
                    self.skip_later_keys(k, &cursor, &keys);
                }
            }
            Some(heads) => {
                let (inside, chain) = self.chain_of(k, &keys);
                let head = k.get(heads, &chain);
                k.when(matchable & inside, |k| k.set(&cursor, head));
            }
        }
        let wanted = self.range_index.iter().flat_map(|range_index| range_index.wanted(k)).collect();
        Walk { keys, cursor, wanted, unlinking: None }
    }

    /// Lets a walk take the rows that have a mark out of their chain.
    pub fn unlink_marked(&self, k: &mut Context, walk: &mut Walk, marks: &Lane) {
        walk.unlinking = self.next.is_some().then(|| Unlinking {
            marks: marks.clone(),
            steps: k.variable("steps", Expr::zero(self.link)),
            previous: k.variable("previous_row", Expr::zero(self.link)),
        });
    }

    /// Lowers a cursor over sorted rows past those whose keys come after these, by a binary search.
    fn skip_later_keys(&self, k: &mut Context, cursor: &Variable, keys: &[Val]) {
        let end = partition_point(k, Expr::zero(self.link), cursor.get(), |k, middle| {
            let key = |position: usize, k: &mut Context| {
                let theirs = self.keys[position].0.read(k, middle);
                let theirs = bind_value(k, "build_key", theirs);
                key_order(k, &self.table.keys[position].format, SortOrder::default(), &keys[position], &theirs)
            };
            !by_keys(k, Expr::bool(false), Expr::bool(true), keys.len(), key)
        });
        k.set(cursor, end);
    }

    /// Moves the walk to just after the next row that has its keys and `passes`.
    pub fn next_match<'k>(
        &self,
        k: &mut Lowerer<'k>,
        walk: &Walk,
        passes: impl FnOnce(&mut Lowerer<'k>, &Expr) -> Expr,
    ) -> Match {
        let (found, row) = (k.variable("found", Expr::bool(false)), k.variable("build_row", Expr::zero(self.link)));
        k.repeat(|k| {
            if let Some(range_index) = &self.range_index {
                k.when(!found.get(), |k| range_index.skip(k, &walk.cursor, &walk.wanted));
            }
            k.leave_if(found.get() | walk.cursor.equals(0));
            if !self.table.unique {
                k.leave_if_halted();
                leave_if_enough(k);
            }
            k.set(&row, walk.cursor.get() - 1);
            let following = match (&self.next, self.table.index) {
                (Some(next), _) => k.get(next, &row),
                (None, JoinIndex::Loop | JoinIndex::Sorted) => row.get(),
                (None, _) => Expr::zero(self.link),
            };
            k.set(&walk.cursor, following);
            if let (Some(Unlinking { marks, steps, previous }), Some(next)) = (&walk.unlinking, &self.next) {
                k.set(steps, steps.get() + 1);
                let is_marked = k.variable("is_marked", Expr::bool(false));
                k.when(steps.above(LONG_WALK), |k| {
                    let mark = k.get(marks, &row).to(Prim::Bool);
                    k.set(&is_marked, mark);
                });
                k.branch(is_marked.get(), |k| k.put(next, previous, walk.cursor.get()), |k| k.set(previous, &row));
            }
            let mut equal = Expr::bool(true);
            for (((stored, _), ours), key) in self.keys.iter().zip(&walk.keys).zip(&self.table.keys) {
                let theirs = stored.read(k, &row);
                let theirs = bind_value(k, "build_key", theirs);
                equal = equal
                    & match key.format.nullable {
                        true => compare(k, Comparison::Same, ours, &theirs).holds(),
                        false => relate(k, Comparison::Equal, ours, &theirs),
                    };
            }
            if self.table.index == JoinIndex::Sorted {
                equal = k.bind("same_key", equal);
                k.when(!&equal, |k| k.set(&walk.cursor, 0));
            }
            k.when(equal, |k| {
                let passes = passes(k, &row);
                k.set(&found, passes);
            });
        });
        Match { found: found.get(), row: row.get() }
    }
}
