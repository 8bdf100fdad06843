//! How a sort's keys pack into a number, and how its rows are put in order.

use super::split::Stream;
use super::{Buffer, Form, Format, Known, Operand, Pipelines, ProbeMode, SortKey, SortMethod, Source, State, Step};
use crate::node::Type;

/// Below this many rows, a few merge passes take less time than the launches of a radix sort.
const RADIX_ROWS: f64 = 200_000.0;
/// A top-k pays if there are at least `BOUNDED_ROWS` rows, and `ROWS_PER_WANTED` for each that is wanted.
const BOUNDED_ROWS: f64 = 4096.0;
const ROWS_PER_WANTED: f64 = 32.0;
const MOST_WANTED: u64 = 1 << 20;
/// A direct sort pays if at least this share of its slots is filled.
const FILLED_SLOTS: f64 = 0.125;

/// The most bits of the keys that are packed.
pub const PREFIX_BITS: u32 = 128;
/// The bits that hold the length of a string that is packed whole.
pub const LENGTH_BITS: u32 = 4;

/// The length of the strings' common prefix, and that of the longest rest if it is short enough to be packed whole.
pub fn string_span(known: &Known, format: &Format) -> (u32, Option<u32>) {
    let facts = if let Form::Code(coding) = format.form { known.field(coding.table, coding.field) } else { None };
    let (shared, longest) = facts.map_or((0, None), |facts| (facts.shared_bytes, facts.longest_bytes));
    (shared, longest.map(|longest| longest - shared).filter(|rest| *rest < 1 << LENGTH_BITS))
}

/// The bits of a number that orders as the value does. A long string has more than any prefix holds.
pub fn rank_bits(known: &Known, format: &Format) -> u32 {
    match (format.domain(), format.ty) {
        (Some(range), _) => range.span().max(1).ilog2() + 1,
        (None, Type::Float32) => 32,
        (None, Type::Float64) => 64,
        (None, _) => string_span(known, format).1.map_or(PREFIX_BITS + 1, |bytes| 8 * bytes + LENGTH_BITS),
    }
}

impl Format {
    /// Whether NULL needs a bit beside the rank. A float has ranks to spare for it.
    pub fn has_null_bit(&self) -> bool {
        self.nullable && !self.ty.is_float()
    }
}

/// The bits that hold all the keys.
pub fn key_bits(known: &Known, keys: &[SortKey]) -> u32 {
    let formats = keys.iter().map(|key| known.operand(key.value));
    formats.map(|format| rank_bits(known, &format) + u32::from(format.has_null_bit())).sum()
}

pub(super) fn method(known: &Known, rows: &Buffer, keys: &[SortKey], streams: &[Stream]) -> SortMethod {
    let (estimate, forced) = (rows.size.estimate.min(rows.size.most as f64), known.tuning.large_sorts);
    let is_selective = |end: u64| forced || estimate >= BOUNDED_ROWS.max(end as f64 * ROWS_PER_WANTED);
    match (rows.slice.end(), key_bits(known, keys)) {
        (Some(end @ 1..=MOST_WANTED), _) if is_selective(end) => SortMethod::TopK(end),
        (_, bits @ 1..=PREFIX_BITS) if forced || estimate >= RADIX_ROWS => match row_numbers(known, keys, streams) {
            Some(slots) if estimate >= slots as f64 * FILLED_SLOTS => SortMethod::Direct(slots),
            _ => SortMethod::Radix(bits),
        },
        _ => SortMethod::Merge,
    }
}

/// If the only key is the number of a row in its scan, and no row comes twice: how many values it has.
fn row_numbers(known: &Known, keys: &[SortKey], streams: &[Stream]) -> Option<u64> {
    let ([key], [Stream { source: Source::Leaf(leaf), steps, .. }]) = (keys, streams) else { return None };
    let ordinal = known.dag[*leaf].op.source_ordinal()?;
    let keeps_or_drops = |step: &Step| match step {
        Step::Probe(_, mode) => matches!(mode, ProbeMode::Keep(_) | ProbeMode::Mark(_)),
        step => matches!(step, Step::Filter { .. } | Step::KeyFilter(_) | Step::Before { .. } | Step::Compute(..)),
    };
    let format = known.column(ordinal);
    let is_plain = key.value == Operand::Column(ordinal) && !key.order.descending && !format.nullable;
    format.cardinality().filter(|_| is_plain && steps.iter().all(keeps_or_drops))
}

/// Whether the streams yield one row for each position of one source.
pub(super) fn is_positional(done: &Pipelines, streams: &[Stream]) -> bool {
    let [Stream { source, steps, .. }] = streams else { return false };
    let has_no_gaps = match *source {
        Source::Leaf(_) | Source::LastRound(..) => true,
        Source::State(state) => matches!(done.states[state.0], State::Buffer(_) | State::Sort(_) | State::Recursion(_)),
        Source::BuildRows(..) => false,
    };
    has_no_gaps && steps.iter().all(|step| matches!(step, Step::Compute(..) | Step::Rename(_)))
}
