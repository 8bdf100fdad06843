//! Loads and measures several of a query's columns at once.

use std::cmp::Reverse;

use itertools::Itertools;
use parking_lot::Mutex;

use super::{Inputs, Loader, Snapshot};
use crate::Error;
use crate::formats::ChunkColumn;
use crate::isolate::guard;
use crate::storage::in_lanes;

/// While one column keeps the bus or the threads busy, others wait for their kernels or sort their dictionaries.
pub(super) const COLUMNS_AT_ONCE: usize = 4;

/// Finds the facts of those columns that gain by it, as [`Snapshot::column_facts`] does for one.
///
/// It reports no failure. Asking for that column's facts tries again, with the memory that the others have freed.
pub(crate) fn measure_side_by_side(inputs: &Inputs, loader: Option<&dyn Loader>) {
    // The threads would need rayon's pool, and all of that might be waiting here.
    if rayon::current_thread_index().is_some() {
        return;
    }
    // A GPU parses all the columns of a text in one pass.
    let is_decoded_there = |table: &Snapshot| {
        let has_decoder = loader.is_some_and(|it| it.kernels().is_some()) && table.device_decoder().is_some();
        has_decoder && table.is_resident() && !table.is_text()
    };
    let gaining = inputs.values().filter(|it| it.table.has_many_rows_in_memory() || is_decoded_there(&it.table));
    let columns = gaining.flat_map(|input| input.positions.values().map(|&field| (&*input.table, field)));
    // The largest start first, so that none of them is left to load alone at the end.
    let file_bytes = |&(table, field): &(&Snapshot, usize)| {
        Reverse(table.metadata(field).iter().fold(0, |bytes: u64, piece| bytes.saturating_add(piece.file_bytes)))
    };
    // The host measures a column of a file that needs 128 bits, and has room for only one.
    let is_wide = |table: &Snapshot, field| {
        let width = |ty| Ok::<_, Error>(ChunkColumn::width_and_base(ty, &table.claims(field)?).0);
        !table.is_in_memory() && table.type_of(field).and_then(width).is_ok_and(|width| width > 8)
    };
    let left = columns
        .filter(|&(table, field)| !table.has_facts(field) && !is_wide(table, field))
        .sorted_by_cached_key(file_bytes);
    let (lanes, left) = (left.len().min(COLUMNS_AT_ONCE), Mutex::new(left));
    in_lanes(lanes, "planfuse-load", |_| {
        let mut columns = std::iter::from_fn(|| left.lock().next());
        drop(guard(|| columns.try_for_each(|(table, field)| table.column_facts(field, loader).map(drop))));
    });
}
