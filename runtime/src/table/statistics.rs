//! Exact facts about a column whose every value is at hand.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arrow::array::UInt64Array;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, Value};
use planfuse_compiler::storage::ZONE_ROWS;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::cells::{Cells, LONG_STRING, RunVisitor, slice_rows};
use super::views::{Views, is_worth_sharing};

const SAMPLE_ROWS: u64 = 1024;
/// The most strings in a dictionary. Each predicate on the column is tried on all of them while compiling.
pub(super) const LARGEST_DICTIONARY: usize = 1 << 14;
/// Distinct values are counted exactly, in a bitmap, if it needs no more bits than this for each row.
const BITS_PER_ROW: u128 = 64;
const JUDGED_ZONES: u64 = 64;

/// Measures a column. Only a `resident` one gets a dictionary, a zone map, or what a sort wants to know of its strings.
pub(super) fn measure(cells: &[Cells], ty: Type, resident: bool) -> ColumnFacts {
    let rows: u64 = cells.iter().map(|part| part.len() as u64).sum();
    let values = rows - cells.iter().filter_map(Cells::nulls).map(|nulls| nulls.null_count() as u64).sum::<u64>();
    let mut facts = ColumnFacts { never_null: values == rows, sample: sample(cells, ty), ..Default::default() };
    let mut exactly_distinct = None;
    if ty.is_string() {
        let distinct = few_strings(cells);
        exactly_distinct = distinct.as_ref().map(|distinct| distinct.len() as u64);
        match distinct.filter(|distinct| resident && !distinct.is_empty()) {
            Some(distinct) => {
                facts.text_bytes = Some(distinct.iter().map(|string| string.len() as u64).sum());
                facts.dictionary = Some(distinct.into_iter().sorted().map(Value::bytes).collect());
            }
            None => {
                let total = cells.par_iter().map(|part| text_bytes(part) as u64).sum();
                let is_shared =
                    is_worth_sharing(total, 0, rows) && is_worth_sharing(total, Views::of(cells).stored_bytes(), rows);
                facts.text_bytes = (!is_shared).then_some(total);
                if resident {
                    facts.shared_bytes = common_prefix(cells).len() as u32;
                    facts.longest_bytes = cells.par_iter().map(Cells::longest_string).max().filter(|_| values > 0);
                }
            }
        }
    } else if ty.is_exact() {
        let order = cells.par_iter().filter_map(Summary::of).reduce_with(Summary::then);
        let range = order.map_or(Range::point(0), |order| order.range);
        (facts.range, facts.ascending) = (Some(range), order.is_none_or(|order| order.ascends));
        let zone_span = |zone: u64| {
            let parts = slice_rows(cells, zone * u64::from(ZONE_ROWS), ZONE_ROWS.into());
            parts.iter().filter_map(Summary::of).reduce(Summary::then).map(|zone| zone.range.span())
        };
        facts.zoned = resident && is_worth_zoning(ty, rows, range, zone_span);
        exactly_distinct = match order {
            None => Some(0),
            Some(order) if order.ascends => Some(order.changes + 1),
            Some(_) => fits_bitmap(range, rows).then(|| count_in_bitmap(cells, range)),
        };
    }
    facts.unique = exactly_distinct == Some(values);
    facts.distinct =
        Some(exactly_distinct.map_or_else(|| estimate_distinct(cells, ty).min(values as f64), |count| count as f64));
    facts
}

pub(super) fn text_bytes(cells: &Cells) -> usize {
    cells.fold_lengths(0, |sum, length| sum + length as usize)
}

/// The longest prefix that all the strings share.
fn common_prefix(cells: &[Cells]) -> &[u8] {
    fn common<'a>(a: &'a [u8], b: &'a [u8]) -> &'a [u8] {
        &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]
    }
    fn of_part(part: &Cells) -> Option<&[u8]> {
        let mut prefix = part.strings().flatten().next()?;
        part.all_strings(|string| {
            prefix = common(prefix, string);
            !prefix.is_empty()
        });
        Some(prefix)
    }
    cells.par_iter().filter_map(of_part).reduce_with(common).unwrap_or_default()
}

/// The range and the order of some consecutive numbers.
#[derive(Clone, Copy)]
struct Summary {
    range: Range,
    first: i128,
    last: i128,
    ascends: bool,
    /// How many neighbouring numbers differ.
    changes: u64,
}

/// The summary of the runs so far, if there has been one.
struct Summarizer(Option<Summary>);

impl RunVisitor for Summarizer {
    fn visit<T: Copy + Ord + Into<i128>>(&mut self, _: usize, values: &[T]) {
        let (first, last) = (values[0], values[values.len() - 1]);
        let (mut least, mut greatest, mut ascends, mut changes) = (first, first, true, 0);
        for (&before, &value) in values.iter().zip(&values[1..]) {
            (least, greatest) = (least.min(value), greatest.max(value));
            (ascends, changes) = (ascends & (before <= value), changes + u64::from(before != value));
        }
        let range = Range { min: least.into(), max: greatest.into() };
        let run = Summary { range, first: first.into(), last: last.into(), ascends, changes };
        self.0 = Some(self.0.map_or(run, |earlier| earlier.then(run)));
    }
}

impl Summary {
    fn of(cells: &Cells) -> Option<Self> {
        let mut summarizer = Summarizer(None);
        cells.for_each_run(&mut summarizer);
        summarizer.0
    }

    fn then(self, next: Self) -> Self {
        Self {
            range: self.range.hull(next.range),
            first: self.first,
            last: next.last,
            ascends: self.ascends & next.ascends & (self.last <= next.first),
            changes: self.changes + next.changes + u64::from(self.last != next.first),
        }
    }
}

/// Whether a zone usually spans little of the column's range. A zone of NULLs has no span.
pub(super) fn is_worth_zoning(ty: Type, rows: u64, range: Range, span: impl Fn(u64) -> Option<u128>) -> bool {
    let zones = rows.div_ceil(ZONE_ROWS.into());
    let judged = (0..zones).step_by(zones.div_ceil(JUDGED_ZONES).max(1) as usize).filter_map(span);
    let votes = judged.map(|span| if span < range.span().div_ceil(2) { 1 } else { -1 });
    ty != Type::Bool && zones > 2 && votes.sum::<i64>() > 0
}

pub(super) fn fits_bitmap(range: Range, rows: u64) -> bool {
    range.span() < u128::from(rows) * BITS_PER_ROW
}

fn count_in_bitmap(cells: &[Cells], range: Range) -> u64 {
    const WORDS_PER_TASK: usize = 1 << 16;
    // Threads that share a bitmap take its cache lines from one another, so each has its own if they are small enough.
    let (len, rows) = ((range.span() / 64) as usize + 1, cells.iter().map(Cells::len).sum::<usize>());
    let copies = (rows / 2 / len).clamp(1, rayon::current_num_threads());
    let words = (0..len * copies).into_par_iter().with_min_len(WORDS_PER_TASK);
    let words: Vec<AtomicU64> = words.map(|_| AtomicU64::new(0)).collect();
    let count_at = |at: usize| {
        let merged = words[at..].iter().step_by(len).fold(0, |merged, word| merged | word.load(Ordering::Relaxed));
        u64::from(merged.count_ones())
    };
    // Once every value of the range has been seen, no later row can add one.
    let (may_fill, is_full) = (words.len() <= WORDS_PER_TASK / 4, AtomicBool::new(false));
    let count = || u128::from((0..len).map(count_at).sum::<u64>());
    let runs = |part| (0..Cells::len(part)).step_by(WORDS_PER_TASK).map(move |first| (part, first));
    cells.par_iter().flat_map_iter(runs).for_each(|(part, first)| {
        if is_full.load(Ordering::Relaxed) {
            return;
        }
        let own = &words[rayon::current_thread_index().unwrap_or(0) % copies * len..][..len];
        let (least, rows) = (range.min as usize, WORDS_PER_TASK.min(part.len() - first));
        part.slice(first, rows).for_each_run(&mut move |_, value: i128| {
            let position = (value as usize).wrapping_sub(least);
            let (word, bit) = (&own[position / 64], 1 << (position % 64));
            if word.load(Ordering::Relaxed) & bit == 0 {
                word.fetch_or(bit, Ordering::Relaxed);
            }
        });
        is_full.fetch_or(may_fill && words.len() <= rows && count() > range.span(), Ordering::Relaxed);
    });
    (0..len).into_par_iter().with_min_len(WORDS_PER_TASK / copies).map(count_at).sum()
}

/// The distinct strings, unless there are too many for a dictionary.
fn few_strings(cells: &[Cells]) -> Option<FxHashSet<&[u8]>> {
    fn add<'a>(set: &mut FxHashSet<&'a [u8]>, string: &'a [u8]) -> bool {
        !set.insert(string) || set.len() <= LARGEST_DICTIONARY
    }
    // A column of many strings mostly shows that at its start, before each thread has filled a set of its own.
    const TRIED: usize = 1024;
    const NEARLY_ALL: usize = 1000;
    let start = cells.iter().flat_map(Cells::strings).take(LARGEST_DICTIONARY + LARGEST_DICTIONARY / 4).flatten();
    let mut first = FxHashSet::default();
    for (seen, string) in start.take_while(|string| string.len() < LONG_STRING).enumerate() {
        if seen == TRIED && first.len() < NEARLY_ALL {
            break;
        }
        first.reserve(if seen == TRIED { LARGEST_DICTIONARY } else { 0 });
        add(&mut first, string).then_some(())?;
    }
    cells
        .par_iter()
        .try_fold(FxHashSet::default, |mut set, part| part.all_strings(|it| add(&mut set, it)).then_some(set))
        .try_reduce(FxHashSet::default, |mut set, more| more.into_iter().all(|it| add(&mut set, it)).then_some(set))
}

/// A k-minimum-values sketch: if the k-th smallest hash lies a fraction f into the range, there are about k / f values.
struct Sketch<'a> {
    hashes: Vec<u64>,
    /// Enough smaller hashes than this have been seen.
    limit: u64,
    /// Some hashes that it has, by their low bits. Without them, a column of few values would have all its rows sorted.
    recent: Box<[u64; Sketch::KEPT]>,
    /// The least limit of any thread's sketch.
    shared_limit: &'a AtomicU64,
}

impl Sketch<'_> {
    const KEPT: usize = 1024;

    #[inline]
    fn offer(&mut self, value: impl Hash) {
        let once = FxBuildHasher.hash_one(value);
        let hash = FxBuildHasher.hash_one(once ^ (once >> 32)).rotate_right(26);
        if hash < self.limit && std::mem::replace(&mut self.recent[hash as usize % Self::KEPT], hash) != hash {
            self.hashes.push(hash);
            if self.hashes.len() > 2 * Self::KEPT {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        self.hashes.sort_unstable();
        self.hashes.dedup();
        self.hashes.truncate(Self::KEPT);
        let own = self.hashes.get(Self::KEPT - 1).copied().unwrap_or(self.limit);
        self.limit = self.shared_limit.fetch_min(own, Ordering::Relaxed).min(own);
    }
}

fn estimate_distinct(cells: &[Cells], ty: Type) -> f64 {
    let (shared_limit, kept) = (&AtomicU64::new(u64::MAX), Sketch::KEPT);
    let empty = || {
        let limit = shared_limit.load(Ordering::Relaxed);
        Sketch { hashes: vec![], limit, recent: Box::new([u64::MAX; Sketch::KEPT]), shared_limit }
    };
    let sketches = cells.par_iter().fold(empty, |mut sketch, part| {
        match ty.is_string() {
            true => part.map_strings(|string| sketch.offer(string)).for_each(drop),
            false => part.for_each_run(&mut |_, value: i128| sketch.offer(value)),
        }
        sketch
    });
    let smallest_of = |mut sketch: Sketch| {
        sketch.trim();
        sketch.hashes
    };
    let merged = |a: Vec<u64>, b| a.into_iter().merge(b).dedup().take(kept).collect();
    let smallest = sketches.map(smallest_of).reduce(Vec::new, merged);
    smallest.get(kept - 1).map_or(smallest.len() as f64, |&last| kept as f64 / (last as f64 / u64::MAX as f64))
}

/// A stratified sample: one row from each of equal ranges, at a hashed place so as not to follow periodic data.
pub(super) fn sampled_rows(rows: u64) -> impl Iterator<Item = u64> {
    let count = rows.min(SAMPLE_ROWS);
    (0..count).map(move |position| {
        let [first, next] = [position, position + 1].map(|position| position * rows / count);
        first + FxBuildHasher.hash_one(position) % (next - first)
    })
}

/// The value of a number from a cell, which holds a float as its bits.
pub(super) fn value_of(number: i128, ty: Type) -> Value {
    match ty {
        Type::Float32 => Value::float(f32::from_bits(number as u32).into()),
        Type::Float64 => Value::float(f64::from_bits(number as u64)),
        _ => Value::Exact(number),
    }
}

/// For each of a column's parts that has rows of the sample: its number, and the positions of those rows in it.
pub(super) fn sampled_positions(lengths: Vec<usize>) -> impl Iterator<Item = (usize, UInt64Array)> {
    let (mut wanted, mut end) = (sampled_rows(lengths.iter().sum::<usize>() as u64).peekable(), 0);
    lengths.into_iter().enumerate().filter_map(move |(part, length)| {
        let start = end;
        end += length as u64;
        let own = wanted.peeking_take_while(|&row| row < end).map(|row| row - start).collect_vec();
        (!own.is_empty()).then(|| (part, own.into()))
    })
}

fn sample(cells: &[Cells], ty: Type) -> Arc<[Value]> {
    let positions = sampled_positions(cells.iter().map(Cells::len).collect());
    values_of(&positions.filter_map(|(part, positions)| cells[part].take(&positions)).collect_vec(), ty)
}

pub(super) fn values_of(picked: &[Cells], ty: Type) -> Arc<[Value]> {
    if ty.is_string() {
        return Value::of_strings(picked.iter().flat_map(Cells::strings)).into();
    }
    let numbers = |part: &Cells| {
        let mut values = vec![Value::Null; part.len()];
        part.for_each_run(&mut |at: usize, number| values[at] = value_of(number, ty));
        values
    };
    picked.iter().flat_map(numbers).collect()
}
