//! Sorts. Rows stay where they were written, and only their entries move, by the plan's method. A top-k writes
//! only the rows within a bound that tightens as they come, and sorts those that are within it at the end.

mod direct;
mod entries;
mod key;
mod merge;
mod radix;
mod top_k;

use std::rc::Rc;

use itertools::{Either, Itertools};

use self::direct::DirectSort;
use self::entries::{Entries, Entry, EntryArrays};
use self::key::Field;
pub use self::key::{Prefix, by_keys, key_order};
use self::merge::{MergeSort, sorted_half};
use self::radix::RadixSort;
use self::top_k::TopKBound;
use super::buffer::BufferLayout;
use super::context::{Context, Region, Reservation, WriteBuffer, count_up_to, own_position, when_fits};
use super::lowerer::Lowerer;
use super::source::Rows;
use super::value::{Columns, Stored, Val, index_for};
use super::window::{Attach, WindowLayout};
use crate::Result;
use crate::kernel::{Build, Expr, Prim, Target, Variable};
use crate::node::{ColumnId, SortOrder};
use crate::pipeline::{Operand, PREFIX_BITS, Size, Sort, SortKey, SortMethod};
use crate::program::{Argument, SORT_TILE, Work};

/// About how many rows a top-k writes before the bound takes hold, and for each wanted row after that.
const ROWS_BEFORE_BOUND: f64 = 500_000.0;
const ROWS_PER_WANTED: f64 = 100.0;
/// By how many items a count that depends on timing may exceed what earlier runs suggest.
const SPARE_ROWS: u64 = 1 << 16;

pub struct SortLayout<'a> {
    sort: &'a Sort,
    prefix: Prefix,
    /// The columns that are read back from the prefix. The others are stored in `region`.
    packed: Vec<(ColumnId, Field)>,
    columns: Columns,
    region: Region,
    /// The keys that settle ties between prefixes, and those of them that are not among the columns.
    tie_breakers: Vec<(Rc<Stored>, SortOrder)>,
    extra: Vec<(Rc<Stored>, Operand)>,
    written: Entries,
    placing: Placing,
    method: Method,
    window: Option<Rc<WindowLayout<'a>>>,
}

/// How a row gets its position.
#[derive(Clone, Copy, PartialEq)]
enum Placing {
    /// The row keeps the position that it has in its source.
    Positional,
    Counted,
    /// CPU threads would fight over a counter, so each takes positions for rows many at a time, and leaves some unused.
    /// It gathers the entries and adds them many at a time, so that those have no gaps.
    Batched,
}

enum Method {
    Merge,
    Radix(RadixSort),
    Direct(DirectSort),
    /// The bound, and the entries that are still within it at the end.
    TopK(TopKBound, Entries),
}

/// What a thread keeps while a pipeline writes to the sort.
pub struct SortWriter {
    /// The offset from a row's position in its source to its position in the sort.
    start: Expr,
    bound_seen: Option<Variable>,
    batch: Option<(Reservation, WriteBuffer)>,
}

impl<'a> SortLayout<'a> {
    pub fn new(k: &mut Context<'a>, sort: &'a Sort) -> Self {
        let (prefix, mut size) = (Prefix::new(k, &sort.keys, PREFIX_BITS), sort.rows.size);
        let placing = match sort.method {
            SortMethod::Merge | SortMethod::Radix(_) if sort.positional => Placing::Positional,
            _ if k.target == Target::Cpu && size.most > SORT_TILE => Placing::Batched,
            _ => Placing::Counted,
        };
        if let SortMethod::TopK(wanted) = sort.method {
            size.estimate = size.estimate.min(ROWS_BEFORE_BOUND + ROWS_PER_WANTED * wanted as f64);
        }
        // A thread leaves fewer positions unused than it uses.
        let (entry_region, with_gaps) = (k.growing_region(size), Size { most: size.most.saturating_mul(2), ..size });
        let region = if placing == Placing::Batched { k.growing_region(with_gaps) } else { entry_region };

        let in_prefix = |&column: &ColumnId| match prefix.field_of(column) {
            Some(field) => Either::Left((column, field)),
            None => Either::Right(column),
        };
        let (packed, unpacked): (Vec<_>, Vec<_>) = sort.rows.columns.iter().partition_map(in_prefix);
        let (columns, mut extra) = (Columns::new(k, region, &unpacked, size.estimate), vec![]);
        let stored = |&SortKey { value, order }: &SortKey| match value {
            Operand::Column(column) if let Some(stored) = columns.find(column) => (stored, order),
            _ => {
                let stored = Rc::new(Stored::new(k, region, "key", k.known.operand(value), size.estimate));
                extra.push((stored.clone(), value));
                (stored, order)
            }
        };
        let tie_breakers: Vec<_> = sort.keys[prefix.whole_keys..].iter().map(stored).collect();

        let (index, has_rows) = (index_for(with_gaps.most), !unpacked.is_empty() || !extra.is_empty());
        let prims = [prefix.prim].into_iter().chain(has_rows.then_some(index)).collect_vec();
        let written = Entries::new(k, entry_region.times(if sort.method == SortMethod::Merge { 2 } else { 1 }), &prims);
        let method = match sort.method {
            SortMethod::Merge => Method::Merge,
            SortMethod::Radix(bits) => Method::Radix(RadixSort::new(k, &written, bits, index)),
            SortMethod::Direct(slots) => Method::Direct(DirectSort::new(k, &written, slots, index)),
            SortMethod::TopK(wanted) => {
                let last = k.growing_region(Size { estimate: size.estimate.min(16.0 * wanted as f64), ..size });
                k.allocations[entry_region.id.0].spare = SPARE_ROWS;
                k.allocations[last.id.0].spare = SORT_TILE / 2;
                k.arena.spare = SPARE_ROWS * 16;
                Method::TopK(TopKBound::new(k, wanted, &sort.keys), Entries::new(k, last.times(2), &prims))
            }
        };
        let window = sort.window.map(|node| Rc::new(WindowLayout::new(k, node, entry_region, size.most)));
        Self { sort, prefix, packed, columns, region, tie_breakers, extra, written, placing, method, window }
    }

    pub fn open(&self, k: &mut Context, source: &Rows) -> SortWriter {
        let zero = Expr::zero(Prim::U64);
        let mut start = zero.clone();
        if self.placing == Placing::Positional {
            if matches!(source.work, Work::Chunks(_)) {
                start = k.argument("chunk_start", Prim::U64, Argument::ChunkStart);
            }
            count_up_to(k, self.region, &start + source.count.to(Prim::U64));
            start = start - &source.start;
        }
        let bound_seen = matches!(self.method, Method::TopK(..)).then(|| k.variable("bound", zero.clone()));
        let batch =
            (self.placing == Placing::Batched).then(|| (Reservation::new(k, self.region), self.written.gathered(k)));
        SortWriter { start, bound_seen, batch }
    }

    pub fn consume(&self, k: &mut Lowerer, writer: &SortWriter) {
        let (Method::TopK(bound, _), Some(seen)) = (&self.method, &writer.bound_seen) else {
            self.write(k, writer);
            return;
        };
        // Whether the query fails must not depend on which rows the bound drops.
        self.sort.keys.iter().for_each(|key| k.evaluate_if_fallible(key.value));
        bound.when_within(k, seen, |k| self.write(k, writer));
    }

    /// Writes the current row and its entry, and yields its position.
    fn write(&self, k: &mut Lowerer, writer: &SortWriter) -> Expr {
        let prefix = self.prefix.of_current_row(k);
        let position = match (&writer.batch, k.row.position.clone()) {
            (Some((reserve, _)), _) => reserve.take(k, &Expr::int(Prim::U64, 1), |_| ()),
            (_, Some(position)) if self.placing == Placing::Positional => {
                own_position(k, self.region, position + &writer.start)
            }
            _ => k.next_position(self.region),
        };
        when_fits(k, self.region, &position, |k| {
            self.columns.write(k, &position);
            for (stored, key) in &self.extra {
                let value = k.operand(*key);
                stored.write(k, &position, &value);
            }
            let entry = Entry(vec![prefix, position.clone()]);
            let Some((_, gathered)) = &writer.batch else {
                return self.written.arrays_mut(k).put(k, &position, &entry);
            };
            EntryArrays(gathered.arrays.clone()).put(k, &gathered.len, &entry);
            gathered.advance(k);
        });
        position
    }

    pub fn close(&self, k: &mut Context, writer: &SortWriter) {
        writer.batch.iter().for_each(|(_, gathered)| gathered.close(k));
    }

    /// Adds the launches that follow the last write.
    pub fn finish(self: Rc<Self>, k: &mut Lowerer<'a>, pipeline: usize) -> Result<()> {
        self.order_rows(k, pipeline)?;
        self.window.iter().try_for_each(|window| window.prepare(k, pipeline, &|k| self.clone().sorted(k)))
    }

    /// Adds the launches that order the entries. They run even after a halt: every entry that was counted and fits
    /// has been written whole, unless rows are placed by position, and a radix sort is safe on any bits.
    fn order_rows(&self, k: &mut Context, pipeline: usize) -> Result<()> {
        let entries = match &self.method {
            Method::Radix(radix) => return radix.launch(k, pipeline),
            Method::Direct(direct) => return direct.launch(k, pipeline),
            Method::Merge => &self.written,
            Method::TopK(bound, last) => {
                self.prune(k, pipeline, bound, last)?;
                last
            }
        };
        let may_have_gaps = self.placing == Placing::Positional && !self.tie_breakers.is_empty();
        let merge =
            MergeSort { entries, tie_breakers: &self.tie_breakers, end: self.sort.rows.slice.end(), may_have_gaps };
        merge.launch(k, pipeline, self.sort.rows.size.most)
    }

    /// Most rows of a top-k were written under a looser bound than the last.
    fn prune(&self, k: &mut Context, pipeline: usize, bound: &TopKBound, last: &Entries) -> Result<()> {
        self.written.launch_on_each(k, pipeline, "prune_by_bound", |k, entry| {
            let admitted = bound.admits(k, entry.prefix());
            k.when(admitted, |k| {
                let position = k.next_position(last.region);
                when_fits(k, last.region, &position, |k| last.arrays_mut(k).put(k, &position, &entry));
            });
        })
    }

    fn final_entries(&self) -> &Entries {
        match &self.method {
            Method::Radix(radix) => radix.sorted(),
            Method::Direct(_) | Method::Merge => &self.written,
            Method::TopK(_, last) => last,
        }
    }

    /// Gives the function that makes the row of a given rank the current row.
    fn sorted(self: Rc<Self>, k: &mut Lowerer<'a>) -> Attach<'a> {
        let is_merged = matches!(self.method, Method::Merge | Method::TopK(..));
        let half = if is_merged { sorted_half(k, self.final_entries()) } else { Expr::zero(Prim::U64) };
        let entries = self.final_entries().arrays(k);
        Rc::new(move |k, rank| {
            let entry = entries.get(k, &(&half + rank));
            self.columns.attach(k, &entry.row());
            for &(column, field) in &self.packed {
                let prefix = entry.prefix().clone();
                k.defer(column, move |k| field.read(k, &prefix));
            }
            self.sort.ordinal.iter().for_each(|&ordinal| k.define(ordinal, Val::certain(rank.clone())));
        })
    }

    pub fn rows(self: Rc<Self>, k: &mut Lowerer<'a>) -> Rows<'a> {
        let buffer = BufferLayout {
            buffer: &self.sort.rows,
            region: self.final_entries().region,
            columns: self.columns.clone(),
        };
        let mut attach = self.clone().sorted(k);
        if let Some(window) = &self.window {
            attach = window.clone().extend(k, attach);
        }
        buffer.sliced(k, move |k, rank| attach(k, rank))
    }
}
