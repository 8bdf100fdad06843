//! A join's table: how rows enter it, and what a probe makes of its matches.

mod chains;
mod key_bounds;
mod key_filter;
mod payload;
mod range_index;

use std::rc::Rc;

use self::chains::Chains;
use self::key_bounds::KeyBounds;
use self::key_filter::KeyFilter;
use self::payload::PayloadLanes;
use super::Emit;
use super::context::{Lane, Region, claim, count_up_to, freeing_strings, own_position, when_fits, when_proved};
use super::early_exit::{count_row, exit_when_counted, wants_rows};
use super::expr::{evaluate, test_all};
use super::lowerer::Lowerer;
use super::source::Rows;
use super::value::{HashTable, Val, position_in, values_in};
use crate::kernel::{Build, Expr, Prim, Variable};
use crate::node::{Op, Range};
use crate::pipeline::{Format, JoinIndex, JoinKey, JoinTable, Marked, ProbeMode, StateId};
use crate::program::{FailureKind, Work};

pub struct JoinLayout<'a> {
    pub table: &'a JoinTable,
    /// Its slots are the positions of the build rows.
    pub region: Region,
    index: Index<'a>,
    payload: PayloadLanes,
    /// Each key may have a filter, and bounds that prune the scans which probe it.
    pub filters: Vec<Option<KeyFilter>>,
    pub key_bounds: Vec<Option<KeyBounds>>,
    marks: Option<Lane>,
    /// If marks are counted, this region's counter holds the number of marked rows.
    marked: Option<Region>,
}

enum Index<'a> {
    Direct(Range),
    Hashed(HashTable),
    Chains(Chains<'a>),
}

/// A key's position, its bounds, and the bounds of the keys that one thread has seen.
type Seen<'a> = (usize, &'a KeyBounds, [Variable; 2]);

/// Whether there is a match, and if so its position in the payload.
pub struct Match {
    pub found: Expr,
    pub row: Expr,
}

impl<'a> JoinLayout<'a> {
    pub fn new(k: &mut Lowerer, table: &'a JoinTable) -> Self {
        let (region, index) = match table.index {
            JoinIndex::Direct(range) => (k.exact_region(values_in(range)), Some(Index::Direct(range))),
            JoinIndex::Hashed => {
                let known = k.known;
                let formats = |key: &JoinKey| {
                    (Format { nullable: key.format.nullable, ..known.expression(key.build) }, key.format)
                };
                let keys = HashTable::new(k, table.keys.iter().map(formats), table.size);
                (Region { zeroed: false, ..keys.region }, Some(Index::Hashed(keys)))
            }
            _ => (k.growing_region(table.size), None),
        };
        let payload = PayloadLanes::new(k, region, table);
        let index = index.unwrap_or_else(|| Index::Chains(Chains::new(k, table, region, &payload.copied)));
        let filters = table.keys.iter().map(|key| KeyFilter::new(k, key, region)).collect();
        let (marked, mark) = if table.counts_marks { (Some(k.exact_region(1)), Prim::U32) } else { (None, Prim::Bool) };
        let marks = table.marks.then(|| k.add_lane(region.zeroed(), "marks", mark));
        let key_bounds = (0..table.keys.len()).map(|key| KeyBounds::new(k, table, key)).collect();
        Self { table, region, index, payload, filters, key_bounds, marks, marked }
    }

    /// The keys of the current row, and whether they can match anything.
    fn evaluate_keys(&self, k: &mut Lowerer, building: bool) -> (Vec<Val>, Expr) {
        let values: Vec<Val> =
            self.table.keys.iter().map(|key| evaluate(k, if building { key.build } else { key.probe })).collect();
        let strict = values.iter().zip(&self.table.keys).filter(|(_, key)| !key.format.nullable);
        let matchable = strict.fold(Expr::bool(true), |all, (value, _)| all & &value.valid);
        (values, matchable)
    }

    /// Runs `rows`, the loops of a kernel that builds this table, with the code that takes the current row.
    pub fn build(&self, k: &mut Lowerer<'a>, source: &Rows, rows: impl FnOnce(&mut Lowerer<'a>, Emit<'a, '_>)) {
        if self.table.is_sorted() {
            count_up_to(k, self.region, source.count.to(Prim::U64));
        }
        let hashed = if let Index::Hashed(keys) = &self.index { Some((keys, keys.open(k))) } else { None };
        let key_bounds = self.key_bounds.iter().enumerate().filter_map(|(key, bounds)| Some((key, bounds.as_ref()?)));
        let seen: Vec<Seen> = key_bounds.map(|(key, bounds)| (key, bounds, bounds.open(k))).collect();
        rows(k, &|k| self.consume(k, hashed.as_ref().map(|(_, inserted)| inserted), &seen));
        seen.iter().for_each(|(_, bounds, seen)| bounds.close(k, seen));
        hashed.iter().for_each(|(keys, inserted)| keys.close(k, inserted));
    }

    fn consume(&self, k: &mut Lowerer, inserted: Option<&Variable>, seen: &[Seen]) {
        let (keys, matchable) = self.evaluate_keys(k, true);
        let fill_filters = |k: &mut Lowerer| {
            let filters = self.filters.iter().zip(&keys).filter_map(|(filter, key)| Some((filter.as_ref()?, key)));
            filters.for_each(|(filter, key)| filter.insert(k, key, !self.table.unique || keys.len() > 1));
            seen.iter().for_each(|(key, bounds, seen)| bounds.note(k, seen, &keys[*key]));
        };
        let enter = |k: &mut Lowerer, position: &Expr| {
            self.payload.write(k, position);
            fill_filters(k);
        };
        match (&self.index, inserted) {
            (Index::Direct(range), _) => k.when(matchable, |k| {
                let (inside, position) = position_in(k, &keys[0], *range);
                when_proved(k, inside, |k| enter(k, &position));
            }),
            (Index::Hashed(table), Some(inserted)) => k.when(matchable, |k| {
                let found = table.find_or_insert(k, &keys, inserted);
                k.when(found.is_new, |k| enter(k, &found.slot));
            }),
            (Index::Hashed(_), None) => unreachable!("a hashed table was not opened"),
            (Index::Chains(chains), _) => {
                // A row that cannot match is kept only if unmatched rows are read later, or a search may meet it.
                let is_searched = self.table.index == JoinIndex::Sorted;
                let (kept, linked) = if self.table.marks || is_searched {
                    (Expr::bool(true), matchable)
                } else {
                    (matchable, Expr::bool(true))
                };
                k.when(kept, |k| {
                    // Sorted rows keep their places.
                    let position = match k.row.position.clone().filter(|_| self.table.is_sorted()) {
                        Some(position) => own_position(k, self.region, position),
                        None => k.next_position(self.region),
                    };
                    when_fits(k, self.region, &position, |k| {
                        self.payload.write(k, &position);
                        if is_searched {
                            chains.store_keys(k, &keys, &position);
                        }
                        k.when(linked, |k| {
                            fill_filters(k);
                            chains.link(k, &keys, &position);
                        });
                    });
                });
            }
        }
    }

    /// Comes before the loops of a kernel that only marks this table's rows.
    pub fn open_for_marking(&self, k: &mut Lowerer) {
        if let Some(marked) = self.marked {
            let rows = k.filled(self.region);
            exit_when_counted(k, marked, rows);
        }
    }

    pub fn probe(&self, k: &mut Lowerer<'a>, join: StateId, mode: ProbeMode, rest: Emit<'a, '_>) {
        let (keys, matchable) = self.evaluate_keys(k, false);
        let candidate = match &self.index {
            Index::Chains(chains) => return self.probe_chains(k, chains, (keys, matchable), mode, rest),
            Index::Hashed(table) => {
                let found = table.find(k, &keys, matchable);
                Match { found: found.placed, row: found.slot }
            }
            Index::Direct(range) => {
                let tested = matches!(k.known.dag[self.table.keys[0].probe].op,
                    Op::Column(column) if k.row.passed.contains(&(join, 0, column)));
                let bitmap = self.filters[0].as_ref().filter(|_| !tested);
                let found = bitmap.map_or(Expr::bool(true), |bitmap| bitmap.may_hold(k, &keys[0], &Expr::bool(true)));
                let row = if self.table.payload.is_empty() {
                    Expr::zero(Prim::U32)
                } else {
                    position_in(k, &keys[0], *range).1
                };
                Match { found, row }
            }
        };
        let mut only = candidate;
        if !self.table.residual.is_empty() {
            let passes = k.variable("matches", only.found.clone());
            k.when(only.found, |k| {
                let residual = self.passes_residual(k, &only.row);
                k.set(&passes, residual);
            });
            only.found = passes.get();
        }
        k.row.positions.push((self.table.node, only.row.clone()));
        self.yield_match(k, mode, &only, rest);
    }

    fn probe_chains(
        &self,
        k: &mut Lowerer<'a>,
        chains: &Chains,
        keys: (Vec<Val>, Expr),
        mode: ProbeMode,
        rest: Emit<'a, '_>,
    ) {
        let mut walk = chains.begin(k, keys.0, keys.1);
        if let Some(marks) =
            self.marks.as_ref().filter(|_| mode == ProbeMode::MarkBuild && !self.table.residual.is_empty())
        {
            chains.unlink_marked(k, &mut walk, marks);
        }
        let next_match = |k: &mut Lowerer<'a>| chains.next_match(k, &walk, |k, row| self.passes_residual(k, row));
        let stops = self.table.unique || self.table.first_only;
        if stops || matches!(mode, ProbeMode::Keep(_) | ProbeMode::Mark(_) | ProbeMode::Single) {
            let first = next_match(k);
            if mode == ProbeMode::Single && !self.table.unique {
                let second = next_match(k);
                k.fail_if(second.found, FailureKind::SeveralRows, self.table.node);
            }
            return k.when(wants_rows(k), |k| self.yield_match(k, mode, &first, rest));
        }
        let yielded = (mode == ProbeMode::Outer).then(|| k.variable("yielded", Expr::bool(false)));
        k.repeat(|k| {
            let mut next = next_match(k);
            k.leave_if(!wants_rows(k));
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
                let marked = k.get(marks, &next.row).to(Prim::Bool);
                k.leave_if(marked);
            }
            freeing_strings(k, |k| self.yield_match(k, mode, &next, rest));
        });
    }

    fn yield_match(&self, k: &mut Lowerer<'a>, mode: ProbeMode, Match { found, row }: &Match, rest: Emit<'a, '_>) {
        if let Some(marks) = &self.marks {
            k.when(found.clone(), |k| match self.marked {
                None => k.put(marks, row, Expr::bool(true)),
                Some(marked) => claim(k, marks, row, |k| drop(count_row(k, marked))),
            });
        }
        match mode {
            ProbeMode::Inner => k.when(found.clone(), |k| {
                self.payload.attach(k, &Expr::bool(true), row);
                rest(k);
            }),
            ProbeMode::Outer | ProbeMode::Single => {
                self.payload.attach(k, found, row);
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

    /// Whether a build row passes the join's other conditions. The current row stays as it was.
    fn passes_residual(&self, k: &mut Lowerer<'a>, row: &Expr) -> Expr {
        let mut passes = Expr::bool(true);
        freeing_strings(k, |k| {
            self.payload.attach(k, &passes, row);
            passes = test_all(k, &self.table.residual);
        });
        passes
    }

    /// The build rows, after all probes have marked them.
    pub fn rows(self: Rc<Self>, k: &mut Lowerer<'a>, marked: Marked) -> Rows<'a> {
        let (count, work, marks) = (k.filled(self.region), Work::Capacity(self.region.id, 1), self.marks.clone());
        let is_marked = move |k: &mut Lowerer, row: &Expr| {
            marks.as_ref().map_or(Expr::bool(false), |marks| k.get(marks, row).to(Prim::Bool))
        };
        let mark = is_marked.clone();
        let mut rows = Rows::new(count, work, move |k, row| {
            self.payload.attach(k, &Expr::bool(true), row);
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
