//! Sorts. Rows stay where they were written, and entries of prefix and row number move: each block sorts a tile of
//! them, then passes merge pairs of runs. A top-k cuts every run to the rows that could still make it.

use std::rc::Rc;

use super::buffer::BufferLayout;
use super::lowerer::Lowerer;
use super::memory::Lane;
use super::sort_key::{Entry, keys_in_prefix, precedes, prefix};
use super::source::Rows;
use super::stored::Stored;
use super::value::{Val, index_for};
use crate::Result;
use crate::kernel::{Build, Effect, Expr, Prim, Space, Special, Target};
use crate::node::SortOrder;
use crate::pipeline::{Operand, Sort, SortKey};
use crate::program::{Argument, SORT_TILE, Work};

const TILE: i128 = SORT_TILE as i128;

pub(super) struct SortLayout<'a> {
    sort: &'a Sort,
    rows: BufferLayout<'a>,
    /// The keys that settle ties between prefixes, and those of them that are not among the columns.
    tie_breakers: Vec<(Rc<Stored>, SortOrder)>,
    extra: Vec<(Rc<Stored>, Operand)>,
    /// Each has two halves, and a merge pass reads one and writes the other.
    prefixes: Lane,
    order: Lane,
}

impl<'a> SortLayout<'a> {
    pub fn new(k: &mut Lowerer, sort: &'a Sort) -> Self {
        let (rows, mut extra) = (BufferLayout::new(k, &sort.rows), vec![]);
        let later_keys = &sort.keys[keys_in_prefix(k, &sort.keys)..];
        let stored = |&SortKey { value, order }: &SortKey| match value {
            Operand::Column(column) if let Some(stored) = rows.columns.find(column) => (stored, order),
            _ => {
                let stored = Rc::new(Stored::new(k, rows.room, "key", k.known.operand(value), sort.rows.size.estimate));
                extra.push((stored.clone(), value));
                (stored, order)
            }
        };
        let tie_breakers = later_keys.iter().map(stored).collect();
        let prefixes = k.add_lane(rows.room.times(2), "prefixes", Prim::U64);
        let order = k.add_lane(rows.room.times(2), "order", index_for(sort.rows.size.most));
        Self { sort, rows, tie_breakers, extra, prefixes, order }
    }

    pub fn consume(&self, k: &mut Lowerer) {
        let prefix = prefix(k, &self.sort.keys);
        let position = k.next_position(self.rows.room);
        k.when_fits(self.rows.room, &position, |k| {
            self.rows.columns.write(k, &position);
            for (stored, key) in &self.extra {
                let value = k.operand(*key);
                stored.write(k, &position, &value);
            }
            k.put(&self.prefixes, &position, prefix);
        });
    }

    /// Adds the launches that order the rows. They need not look at the halt flag, since every row that was
    /// counted and fits has been written whole.
    pub fn order_rows(&self, k: &mut Lowerer, pipeline: usize) -> Result<()> {
        let (room, gpu) = (self.rows.room.id, k.target == Target::Cuda);
        let threads = if gpu { SORT_TILE as u32 / 2 } else { 1 };
        self.sort_tiles(k, threads);
        k.launch(pipeline, "sort_tiles", threads, Work::Capacity(room, 1), SORT_TILE)?;
        if self.sort.rows.size.most <= SORT_TILE {
            return Ok(());
        }
        let (threads, share) = if gpu { (128, 4) } else { (1, 4096) };
        self.merge_runs(k, threads, share);
        k.launch(pipeline, "merge_runs", threads, Work::MergePasses(room), u64::from(threads * share))
    }

    /// The number of rows, and how many of any run can matter.
    fn counts(&self, k: &mut Lowerer) -> (Expr, Expr) {
        let count = k.filled(self.rows.room);
        let kept =
            self.sort.rows.slice.end().map_or(count.clone(), |end| count.lesser(k.number("end", Prim::U64, end)));
        (count, k.bind("kept", kept))
    }

    /// A bitonic network in the form whose comparators all point one way, so that a short tile needs no padding.
    fn sort_tiles(&self, k: &mut Lowerer, threads: u32) {
        let ((count, kept), thread, threads) = (self.counts(k), Expr::special(Special::Thread), i128::from(threads));
        let prefixes = k.array("tile_prefixes", Prim::U64, SORT_TILE as u32, Space::Shared);
        let rows = k.array("tile_rows", self.order.prim, SORT_TILE as u32, Space::Shared);
        let (start, step) =
            (Expr::special(Special::Block).to(Prim::U64) * TILE, Expr::special(Special::Blocks).to(Prim::U64) * TILE);
        k.stride("first", start, &count, step, |k, first| {
            let len = k.bind("len", (&count - &first).lesser(TILE).to(Prim::U32));
            k.stride("at", thread.clone(), &len, threads, |k, at| {
                let row = &first + at.to(Prim::U64);
                let prefix = k.get(&self.prefixes, &row);
                k.store(&prefixes, &at, prefix);
                k.store(&rows, at, row.to(rows.prim()));
            });
            k.perform(Effect::Barrier);
            let [run, gap] = ["run", "gap"].map(|name| k.variable(name, Expr::int(Prim::U32, 1)));
            k.repeat(|k| {
                k.leave_if(run.at_least(&len));
                let (below, pairs) = (k.bind("below", gap.get() - 1), k.bind("pairs", len.lesser(TILE / 2)));
                k.stride("pair", thread.clone(), pairs, threads, |k, pair| {
                    let low = k.bind("low", ((&pair & !&below) << 1) | (pair & &below));
                    let high = k.bind("high", &low ^ gap.equals(&run).select(&(gap.get() * 2 - 1), &gap));
                    k.when(high.below(&len), |k| {
                        let entry = |at: &Expr| Entry {
                            prefix: k.bind("prefix", prefixes.at(at)),
                            row: k.bind("row", rows.at(at)),
                        };
                        let [a, b] = [&low, &high].map(entry);
                        let inverted = precedes(k, &self.tie_breakers, &b, &a);
                        k.when(inverted, |k| {
                            for (at, entry) in [(&low, b), (&high, a)] {
                                k.store(&prefixes, at, entry.prefix);
                                k.store(&rows, at, entry.row);
                            }
                        });
                    });
                });
                k.perform(Effect::Barrier);
                k.set(&gap, gap.get() >> 1);
                k.when(gap.equals(0), |k| {
                    k.set(&run, run.get() * 2);
                    k.set(&gap, &run);
                });
            });
            let written = k.bind("written", kept.lesser(len.to(Prim::U64)).to(Prim::U32));
            k.stride("at", thread.clone(), written, threads, |k, at| {
                self.put(k, &(&first + at.to(Prim::U64)), Entry { prefix: prefixes.at(&at), row: rows.at(&at) });
            });
            k.perform(Effect::Barrier);
        });
    }

    /// Each thread finds where its `share` of the output begins in the two runs, and merges from there.
    fn merge_runs(&self, k: &mut Lowerer, threads: u32, share: u32) {
        let ((count, kept), share) = (self.counts(k), i128::from(share));
        let (pass, capacity) = (k.argument("pass", Prim::U64, Argument::Pass), k.capacity(self.rows.room));
        let (width, from) =
            (k.bind("width", Expr::int(Prim::U64, TILE) << &pass), k.bind("from", (pass & 1) * &capacity));
        let shares = k.bind("shares_per_pair", ((&width * 2).lesser(&kept) + (share - 1)) / share);
        let items = k.bind("items", (&count + &width * 2 - 1) / (&width * 2) * &shares);
        let (first, step) = k.grid(threads, 1, Prim::U64);
        k.stride("item", first, items, step, |k, item| {
            let (start, skip) = (k.bind("start", &item / &shares * &width * 2), k.bind("skip", item % &shares * share));
            let mut run_len =
                |name, start: Expr| k.bind(name, (count.greater(&start) - start).lesser(&width).lesser(&kept));
            let (a_len, b_len) = (run_len("a_len", start.clone()), run_len("b_len", &start + &width));
            let end = k.bind("end", (&a_len + &b_len).lesser(&kept).lesser(&skip + share));
            let (a, b) = (k.bind("a", &from + &start), k.bind("b", &from + &start + &width));
            let b_goes_first = |k: &mut Lowerer, in_a: &Expr, in_b: &Expr| {
                let (first, second) = (self.entry(k, &(&b + in_b)), self.entry(k, &(&a + in_a)));
                precedes(k, &self.tie_breakers, &first, &second)
            };
            k.when(skip.below(&end), |k| {
                let (low, high) = (skip.greater(&b_len) - &b_len, skip.lesser(&a_len));
                let taken = k.partition_point(low, high, |k, in_a| !b_goes_first(k, in_a, &(&skip - 1 - in_a)));
                let (in_b, in_a) = (k.variable("in_b", &skip - &taken), k.variable("in_a", taken));
                k.stride("at", skip.clone(), end, 1, |k, at| {
                    let take_b = k.variable("take_b", in_b.below(&b_len));
                    k.when(take_b.get() & in_a.below(&a_len), |k| {
                        let first = b_goes_first(k, &in_a, &in_b);
                        k.set(&take_b, first);
                    });
                    let entry = self.entry(k, &take_b.select(&(&b + &in_b), &a + &in_a));
                    self.put(k, &(&capacity - &from + &start + at), entry);
                    k.branch(take_b.get(), |k| k.set(&in_b, in_b.get() + 1), |k| k.set(&in_a, in_a.get() + 1));
                });
            });
        });
    }

    fn entry(&self, k: &mut Lowerer, at: &Expr) -> Entry {
        let (prefix, row) = (k.get(&self.prefixes, at), k.get(&self.order, at));
        Entry { prefix: k.bind("prefix", prefix), row: k.bind("row", row) }
    }

    fn put(&self, k: &mut Lowerer, at: &Expr, entry: Entry) {
        k.put(&self.prefixes, at, entry.prefix);
        k.put(&self.order, at, entry.row);
    }

    pub fn rows(self: Rc<Self>, k: &mut Lowerer<'a>) -> Rows<'a> {
        let room = self.rows.room;
        let half = (k.argument("passes", Prim::U64, Argument::Passes(room.id)) & 1) * k.capacity(room);
        self.clone().rows.sliced(k, move |k, rank| {
            let row = k.get(&self.order, &(&half + rank));
            let row = k.bind("sorted_row", row);
            self.rows.columns.attach(k, &row);
            self.sort.ordinal.iter().for_each(|&ordinal| k.define(ordinal, Val::certain(rank.clone())));
        })
    }
}
