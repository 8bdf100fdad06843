//! How a sort's keys pack into a word, and how its rows are put in order.

use super::split::Stream;
use super::{Buffer, Format, Known, Pipelines, SortKey, SortMethod, Source, State, Step};
use crate::node::Type;

/// Below this many rows, a few merge passes take less time than the launches of a radix sort.
const RADIX_ROWS: f64 = 200_000.0;
/// A bound on a top-k pays if there are this many rows, and this many for each that is wanted.
const BOUNDED_ROWS: f64 = 4096.0;
const ROWS_PER_WANTED: f64 = 32.0;
const MOST_WANTED: u64 = 1 << 20;

impl Format {
    /// The bits of a number that orders as the value does. A string has more than any word holds.
    pub fn rank_bits(&self) -> u32 {
        match (self.domain(), self.ty) {
            (Some(range), _) => range.span().max(1).ilog2() + 1,
            (None, Type::Float32) => 32,
            (None, Type::Float64) => 64,
            (None, _) => 65,
        }
    }

    /// Whether NULL needs a bit beside the rank. A float has ranks to spare for it.
    pub fn has_null_bit(&self) -> bool {
        self.nullable && !self.ty.is_float()
    }
}

/// The bits that hold all the keys.
pub fn key_bits(known: &Known, keys: &[SortKey]) -> u32 {
    let formats = keys.iter().map(|key| known.operand(key.value));
    formats.map(|format| format.rank_bits() + u32::from(format.has_null_bit())).sum()
}

pub(super) fn method(known: &Known, rows: &Buffer, keys: &[SortKey]) -> SortMethod {
    let (estimate, forced) = (rows.size.estimate.min(rows.size.most as f64), known.tuning.large_sorts);
    let is_selective = |end: u64| forced || estimate >= BOUNDED_ROWS.max(end as f64 * ROWS_PER_WANTED);
    match (rows.slice.end(), key_bits(known, keys)) {
        (Some(end @ 1..=MOST_WANTED), _) if is_selective(end) => SortMethod::TopK(end),
        (_, bits @ 1..=64) if forced || estimate >= RADIX_ROWS => SortMethod::Radix(bits),
        _ => SortMethod::Merge,
    }
}

/// Whether the streams yield one row for each position of one source.
pub(super) fn is_positional(done: &Pipelines, streams: &[Stream]) -> bool {
    let [Stream { source, steps }] = streams else { return false };
    let has_no_gaps = match *source {
        Source::Leaf(_) => true,
        Source::State(state) => matches!(done.states[state.0], State::Buffer(_) | State::Sort(_)),
        Source::BuildRows(..) => false,
    };
    has_no_gaps && steps.iter().all(|step| matches!(step, Step::Compute(..) | Step::Rename(_)))
}
