//! Chains of build rows that may share a key. Without a key, all the rows form one chain and need no links.

use std::rc::Rc;

use super::join::Match;
use super::keys::{position_in, values_in};
use super::lowerer::Lowerer;
use super::memory::{Lane, Room};
use super::stored::{Columns, Stored};
use super::stretches::Stretches;
use super::value::{Val, index_for};
use crate::kernel::{Atomic, Build, Expr, Prim, Variable};
use crate::node::{Comparison, Op};
use crate::pipeline::{Format, JoinIndex, JoinKey, JoinTable};

pub(super) struct Chains<'a> {
    table: &'a JoinTable,
    room: Room,
    /// Links are a row's position plus one, and 0 ends a chain.
    link: Prim,
    heads: Option<Lane>,
    next: Option<Lane>,
    /// The keys of each row, where the chain does not imply them, and whether the payload holds them already.
    keys: Vec<(Rc<Stored>, bool)>,
    stretches: Option<Stretches<'a>>,
}

/// A probe's progress along a chain.
pub(super) struct Walk {
    keys: Vec<Val>,
    cursor: Variable,
    /// From [`Stretches::wanted`].
    wanted: Vec<Expr>,
}

impl<'a> Chains<'a> {
    pub fn new(k: &mut Lowerer, table: &'a JoinTable, room: Room, payload: &Columns) -> Self {
        let link = index_for(table.size.most);
        let stored_key = |key: &JoinKey| match k.known.dag[key.build].op {
            Op::Column(column) if let Some(stored) = payload.find(column) => (stored, true),
            _ => (Rc::new(Stored::new(k, room, "key", k.known.expression(key.build), table.size.estimate)), false),
        };
        let keys = table.keys.iter().filter(|_| table.index == JoinIndex::HashChains).map(stored_key).collect();
        let (heads, chained) = match table.index {
            JoinIndex::DenseChains(range) => (Some(k.exact_room(values_in(range))), !table.unique),
            JoinIndex::HashChains => (Some(room.times(2)), true),
            _ => (None, false),
        };
        let heads = heads.map(|room| k.add_lane(room.zeroed(), "heads", link));
        let stretches = Stretches::new(k, &table.inequalities, room);
        Self { table, room, link, heads, next: chained.then(|| k.add_lane(room, "next", link)), keys, stretches }
    }

    /// Puts the row at a position at the front of its keys' chain.
    pub fn link(&self, k: &mut Lowerer, keys: &[Val], position: &Expr) {
        self.stretches.iter().for_each(|stretches| stretches.insert(k, position));
        let Some(heads) = &self.heads else { return };
        let own = self.keys.iter().zip(keys).filter(|((_, in_payload), _)| !in_payload);
        own.for_each(|((stored, _), key)| stored.write(k, position, key));
        let ((inside, chain), link) = (self.chain_of(k, keys), position.to(self.link) + 1);
        k.when_proved(inside, |k| match &self.next {
            None => k.put(heads, &chain, link),
            Some(next) => {
                let head = k.address_mut(heads, &chain);
                let previous = k.fetch("previous", Atomic::Exchange, head, link);
                k.put(next, position, previous);
            }
        });
    }

    /// Whether there is a chain for these keys, and which.
    fn chain_of(&self, k: &mut Lowerer, keys: &[Val]) -> (Expr, Expr) {
        if let JoinIndex::DenseChains(range) = self.table.index {
            return position_in(k, &keys[0], range);
        }
        let formats: Vec<Format> = self.table.keys.iter().map(|key| key.format).collect();
        let keys = k.conform_keys(keys, &formats);
        let (hash, chains) = (k.hash(&keys), k.capacity(self.room) * 2);
        (Expr::bool(true), k.bind("chain", hash.multiply_high(chains)))
    }

    pub fn begin(&self, k: &mut Lowerer, keys: Vec<Val>, matchable: Expr) -> Walk {
        let cursor = k.variable("cursor", Expr::zero(self.link));
        match &self.heads {
            None => {
                let rows = k.filled(self.room);
                k.set(&cursor, rows.to(self.link));
            }
            Some(heads) => {
                let (inside, chain) = self.chain_of(k, &keys);
                let head = k.get(heads, &chain);
                k.when(matchable & inside, |k| k.set(&cursor, head));
            }
        }
        Walk { keys, cursor, wanted: self.stretches.iter().flat_map(|stretches| stretches.wanted(k)).collect() }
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
            if let Some(stretches) = &self.stretches {
                k.when(!found.get(), |k| stretches.skip(k, &walk.cursor, &walk.wanted));
            }
            k.leave_if(found.get() | walk.cursor.equals(0));
            if !self.table.unique {
                k.leave_if_halted();
            }
            k.set(&row, walk.cursor.get() - 1);
            let following = match (&self.next, self.table.index) {
                (Some(next), _) => k.get(next, &row),
                (None, JoinIndex::Loop) => row.get(),
                (None, _) => Expr::zero(self.link),
            };
            k.set(&walk.cursor, following);
            let mut equal = Expr::bool(true);
            for (((stored, _), ours), key) in self.keys.iter().zip(&walk.keys).zip(&self.table.keys) {
                let theirs = stored.read(k, &row);
                let theirs = k.name("build_key", theirs);
                equal = equal
                    & match key.format.nullable {
                        true => k.comparison(Comparison::Same, ours, &theirs).holds(),
                        false => k.relate(Comparison::Equal, ours, &theirs),
                    };
            }
            k.when(equal, |k| {
                let passes = passes(k, &row);
                k.set(&found, passes);
            });
        });
        Match { found: found.get(), row: row.get() }
    }
}
