//! A join's table: how rows enter it, and how a probe finds its matches.

use std::rc::Rc;

use super::Emit;
use super::lowerer::Lowerer;
use super::memory::{Lane, Room};
use super::source::Rows;
use super::stored::{Columns, Stored};
use super::value::{Val, index_for};
use crate::kernel::{Atomic, Build, Expr, Prim, Variable};
use crate::node::{Comparison, Op, Range};
use crate::pipeline::{Format, JoinIndex, JoinKey, JoinTable, KeySet, Marked, ProbeMode, StateId};
use crate::program::{FailureKind, Work};

pub(super) struct JoinLayout<'a> {
    table: &'a JoinTable,
    room: Room,
    payload: Columns,
    /// The keys of each row, where the index does not imply them, and whether the payload holds them already.
    keys: Vec<(Rc<Stored>, bool)>,
    /// The bits of each key's filter.
    sets: Vec<Option<Lane>>,
    /// Links are a row's position plus one, and 0 ends a chain.
    link: Prim,
    heads: Option<Lane>,
    next: Option<Lane>,
    marks: Option<Lane>,
}

/// A probe's progress through the candidates for its key.
struct Search {
    keys: Vec<Val>,
    cursor: Variable,
}

/// Whether there is a match, and if so its position in the payload.
struct Match {
    found: Expr,
    row: Expr,
}

impl<'a> JoinLayout<'a> {
    pub fn new(k: &mut Lowerer, table: &'a JoinTable) -> Self {
        let (expected, link) = (table.size.estimate, index_for(table.size.most));
        let room = match (table.index, table.keys.first().and_then(|key| key.filter)) {
            (JoinIndex::Direct, Some(KeySet::Bitmap(range))) => k.exact_room(values_in(range)),
            _ => k.growing_room(table.size),
        };
        let payload = Columns::new(k, room, &table.payload, expected);
        let mut stored_key = |key: &JoinKey| match k.known.dag[key.build].op {
            Op::Column(column) if let Some(stored) = payload.find(column) => (stored, true),
            _ => (Rc::new(Stored::new(k, room, "key", k.known.expression(key.build), expected)), false),
        };
        let keys = table.keys.iter().filter(|_| table.index == JoinIndex::HashChains).map(&mut stored_key).collect();
        let set = |key: &JoinKey| {
            let room = match key.filter? {
                KeySet::Bitmap(range) => k.exact_room(values_in(range).div_ceil(32)),
                KeySet::Bloom => room,
            };
            Some(k.add_lane(room.zeroed(), "key_bits", Prim::U32))
        };
        let sets = table.keys.iter().map(set).collect();
        let (heads, chained) = match table.index {
            JoinIndex::DenseChains(range) => (Some(k.exact_room(values_in(range))), !table.unique),
            JoinIndex::HashChains => (Some(room.times(2)), true),
            JoinIndex::Loop | JoinIndex::Direct => (None, false),
        };
        let heads = heads.map(|room| k.add_lane(room.zeroed(), "heads", link));
        let next = chained.then(|| k.add_lane(room, "next", link));
        let marks = table.marks.then(|| k.add_lane(room.zeroed(), "marks", Prim::Bool));
        Self { table, room, payload, keys, sets, link, heads, next, marks }
    }

    /// The keys of the current row, and whether they can match anything.
    fn evaluate_keys(&self, k: &mut Lowerer, building: bool) -> (Vec<Val>, Expr) {
        let values: Vec<Val> =
            self.table.keys.iter().map(|key| k.evaluate(if building { key.build } else { key.probe })).collect();
        let strict = values.iter().zip(&self.table.keys).filter(|(_, key)| !key.format.nullable);
        let matchable = strict.fold(Expr::bool(true), |all, (value, _)| all & &value.valid);
        (values, matchable)
    }

    pub fn consume(&self, k: &mut Lowerer) {
        let (keys, matchable) = self.evaluate_keys(k, true);
        if let (JoinIndex::Direct, Some(KeySet::Bitmap(range))) = (self.table.index, self.filter(0)) {
            return k.when(matchable, |k| {
                let (inside, position) = position_in(k, &keys[0], range);
                k.when_proved(inside, |k| {
                    self.payload.write(k, &position);
                    self.set_bits(k, 0, &keys[0]);
                });
            });
        }
        // A row that cannot match is kept only if unmatched rows are read later.
        let (kept, linked) =
            if self.table.marks { (Expr::bool(true), matchable) } else { (matchable, Expr::bool(true)) };
        k.when(kept, |k| {
            let position = k.next_position(self.room);
            k.when_fits(self.room, &position, |k| {
                self.payload.write(k, &position);
                let own = self.keys.iter().zip(&keys).filter(|((_, in_payload), _)| !in_payload);
                own.for_each(|((stored, _), key)| stored.write(k, &position, key));
                k.when(linked, |k| {
                    keys.iter().enumerate().for_each(|(key, value)| self.set_bits(k, key, value));
                    self.link_row(k, &keys, &position);
                });
            });
        });
    }

    fn link_row(&self, k: &mut Lowerer, keys: &[Val], position: &Expr) {
        let Some(heads) = &self.heads else { return };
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
        let keys: Vec<Val> =
            keys.iter().zip(&self.table.keys).map(|(value, key)| hashable(k, value, &key.format)).collect();
        let (hash, chains) = (k.hash(&keys), k.capacity(self.room) * 2);
        (Expr::bool(true), k.bind("chain", hash.multiply_high(chains)))
    }

    fn filter(&self, key: usize) -> Option<KeySet> {
        self.table.keys.get(key)?.filter
    }

    /// Whether a value can be in a key's filter, the word for it, and its bits in that word.
    fn bits_of(&self, k: &mut Lowerer, key: usize, value: &Val) -> (Expr, Expr, Expr) {
        let bit = |position: Expr| Expr::int(Prim::U32, 1) << (position.to(Prim::U32) & 31);
        if let Some(KeySet::Bitmap(range)) = self.filter(key) {
            let (inside, position) = position_in(k, value, range);
            return (inside, &position >> 5, bit(position));
        }
        let value = hashable(k, value, &self.table.keys[key].format);
        let hash = k.hash(&[value]);
        (Expr::bool(true), hash.multiply_high(k.capacity(self.room)), bit(&hash >> 20) | bit(hash >> 25))
    }

    fn set_bits(&self, k: &mut Lowerer, key: usize, value: &Val) {
        let Some(set) = &self.sets[key] else { return };
        let (inside, word, bits) = self.bits_of(k, key, value);
        let word = k.address_mut(set, &word);
        k.when_proved(inside, |k| k.atomic(Atomic::Or, word, bits));
    }

    /// Whether a `live` row's value passes a key's filter. There is no branch, so the loads for several rows overlap.
    pub fn may_hold(&self, k: &mut Lowerer, key: usize, value: &Val, live: &Expr) -> Expr {
        let Some(set) = &self.sets[key] else { return live.clone() };
        let (inside, word, bits) = self.bits_of(k, key, value);
        let (candidate, bits) = (k.bind("candidate", live & &value.valid & inside), k.bind("bits", bits));
        let word = k.get(set, &candidate.select(&word, 0));
        k.bind("in_filter", candidate & (word & &bits).equals(bits))
    }

    pub fn probe(&self, k: &mut Lowerer<'a>, join: StateId, mode: ProbeMode, rest: Emit<'a, '_>) {
        let (keys, matchable) = self.evaluate_keys(k, false);
        if let (JoinIndex::Direct, Some(KeySet::Bitmap(range))) = (self.table.index, self.filter(0)) {
            let only = self.direct_match(k, join, &keys[0], range);
            return self.yield_match(k, mode, &only, rest);
        }
        let search = self.begin_search(k, keys, matchable);
        if self.table.unique || matches!(mode, ProbeMode::Keep(_) | ProbeMode::Mark(_) | ProbeMode::Single) {
            let first = self.next_match(k, &search);
            if mode == ProbeMode::Single && !self.table.unique {
                let second = self.next_match(k, &search);
                k.fail_if(second.found, FailureKind::SeveralRows, self.table.node);
            }
            return self.yield_match(k, mode, &first, rest);
        }
        let yielded = (mode == ProbeMode::Outer).then(|| k.variable("yielded", Expr::bool(false)));
        k.repeat(|k| {
            let mut next = self.next_match(k, &search);
            match &yielded {
                Some(yielded) => {
                    k.leave_if(!&next.found & yielded);
                    k.set(yielded, 1);
                }
                None => k.leave_if(!std::mem::replace(&mut next.found, Expr::bool(true))),
            }
            if let Some(marks) =
                self.marks.as_ref().filter(|_| mode == ProbeMode::MarkBuild && self.table.residual.is_empty())
            {
                // Whoever marked this row goes on to mark all the others with its key.
                let marked = k.get(marks, &next.row);
                k.leave_if(marked);
            }
            self.yield_match(k, mode, &next, rest);
        });
    }

    fn yield_match(&self, k: &mut Lowerer<'a>, mode: ProbeMode, Match { found, row }: &Match, rest: Emit<'a, '_>) {
        if let Some(marks) = &self.marks {
            k.when(found.clone(), |k| k.put(marks, row, Expr::bool(true)));
        }
        match mode {
            ProbeMode::Inner => k.when(found.clone(), |k| {
                self.payload.attach(k, row);
                rest(k);
            }),
            ProbeMode::Outer | ProbeMode::Single => {
                self.payload.attach_if(k, found, row);
                rest(k);
            }
            ProbeMode::Keep(matched) => k.when(if matched { found.clone() } else { !found }, rest),
            ProbeMode::Mark(mark) => {
                k.define(mark, Val::certain(found.clone()));
                rest(k);
            }
            ProbeMode::MarkBuild => {}
        }
    }

    fn direct_match(&self, k: &mut Lowerer<'a>, join: StateId, key: &Val, range: Range) -> Match {
        let tested = matches!(k.known.dag[self.table.keys[0].probe].op,
            Op::Column(column) if k.row.passed.contains(&(join, 0, column)));
        let mut found = if tested { Expr::bool(true) } else { self.may_hold(k, 0, key, &Expr::bool(true)) };
        let row = if self.table.payload.is_empty() { Expr::zero(Prim::U32) } else { position_in(k, key, range).1 };
        if !self.table.residual.is_empty() {
            let passes = k.variable("matches", found.clone());
            k.when(found, |k| {
                let residual = self.passes_residual(k, &row);
                k.set(&passes, residual);
            });
            found = passes.get();
        }
        Match { found, row }
    }

    fn passes_residual(&self, k: &mut Lowerer<'a>, row: &Expr) -> Expr {
        self.payload.attach(k, row);
        k.test_all(&self.table.residual)
    }

    fn begin_search(&self, k: &mut Lowerer, keys: Vec<Val>, matchable: Expr) -> Search {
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
        Search { keys, cursor }
    }

    /// Moves the search to just after its next match.
    fn next_match(&self, k: &mut Lowerer<'a>, Search { keys, cursor }: &Search) -> Match {
        let (found, row) = (k.variable("found", Expr::bool(false)), k.variable("build_row", Expr::zero(self.link)));
        k.repeat(|k| {
            k.leave_if(found.get() | cursor.equals(0));
            if !self.table.unique {
                k.leave_if_halted();
            }
            k.set(&row, cursor.get() - 1);
            let following = match (&self.next, self.table.index) {
                (Some(next), _) => k.get(next, &row),
                (None, JoinIndex::Loop) => row.get(),
                (None, _) => Expr::zero(self.link),
            };
            k.set(cursor, following);
            let mut equal = Expr::bool(true);
            for (((stored, _), ours), key) in self.keys.iter().zip(keys).zip(&self.table.keys) {
                let theirs = stored.read(k, &row);
                let theirs = k.name("build_key", theirs);
                equal = equal
                    & match key.format.nullable {
                        true => k.comparison(Comparison::Same, ours, &theirs).holds(),
                        false => k.relate(Comparison::Equal, ours, &theirs),
                    };
            }
            k.when(equal, |k| {
                let passes = self.passes_residual(k, &row);
                k.set(&found, passes);
            });
        });
        Match { found: found.get(), row: row.get() }
    }

    /// The build rows, after all probes have marked them.
    pub fn rows(self: Rc<Self>, k: &mut Lowerer<'a>, marked: Marked) -> Rows<'a> {
        let (count, work, marks) = (k.filled(self.room), Work::Capacity(self.room.id, 1), self.marks.clone());
        let is_marked =
            move |k: &mut Lowerer, row: &Expr| marks.as_ref().map_or(Expr::bool(false), |marks| k.get(marks, row));
        let mark = is_marked.clone();
        let mut rows = Rows::new(count, work, move |k, row| {
            self.payload.attach(k, row);
            if let Marked::Column(column) = marked {
                let mark = mark(k, row);
                k.define(column, Val::certain(mark));
            }
        });
        if let Marked::Keep(keep) = marked {
            rows.occupied =
                Some((Box::new(move |k, row| if keep { is_marked(k, row) } else { !is_marked(k, row) }), 0.5));
        }
        rows
    }
}

/// For a range of under 2^32 values.
fn values_in(range: Range) -> u64 {
    range.span() as u64 + 1
}

/// Whether a value lies in a range of under 2^32 values, and if so its `U32` position.
fn position_in(k: &mut Lowerer, value: &Val, range: Range) -> (Expr, Expr) {
    let distance = k.distance(value, range);
    (distance.below(k.number("key_count", distance.prim(), values_in(range))), distance.to(Prim::U32))
}

/// A key in the format that both sides share, so that equal keys have equal hashes.
fn hashable(k: &mut Lowerer, value: &Val, format: &Format) -> Val {
    let value = k.conform(value, format);
    if format.nullable { value } else { Val { valid: Expr::bool(true), ..value } }
}
