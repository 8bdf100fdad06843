//! The session's cache of decoded columns, from which the least recently used are evicted.
//!
//! The columns themselves belong to each table's snapshot in [`Residence::Cached`]. No executable holds one between
//! runs, so evicting it frees it.

use std::sync::{Arc, Weak};

use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::storage::Encoding;

use super::{Input, Inputs, Residence, Snapshot};
use crate::device::DeviceId;
use crate::formats::{Format, PieceMetadata};
use crate::{Error, ExecutionContext, Result};

/// The memory that the CPU is assumed to have if it has no limit. The host holds a column whole while it decodes it, so
/// this also bounds a column that a GPU cannot decode.
const HOST_BYTES: u64 = 2 << 30;
/// The most bytes that Arrow takes for a value, apart from its text.
const ARROW_BYTES: u64 = 16;

pub(crate) struct ColumnCache {
    pub is_enabled: bool,
    /// The least recently used first.
    entries: Mutex<Vec<Entry>>,
}

struct Entry {
    table: Weak<Snapshot>,
    field: usize,
    device: DeviceId,
}

impl Entry {
    fn bytes(&self) -> u64 {
        self.table.upgrade().map_or(0, |table| table.copied_bytes(self.field, self.device))
    }

    fn evict(self) {
        self.table.upgrade().inspect(|table| table.drop_copies(self.field, self.device));
    }

    fn is_of(&self, query: &Inputs) -> bool {
        let has = |input: &Input| {
            self.table.as_ptr() == Arc::as_ptr(&input.table) && input.positions.values().contains(&self.field)
        };
        query.values().any(has)
    }
}

/// The most bytes that the cache may hold on the context's device.
pub(crate) fn allowance(context: &ExecutionContext) -> u64 {
    context.memory_bytes().unwrap_or(HOST_BYTES) / 2
}

impl ColumnCache {
    pub fn new(is_enabled: bool) -> Self {
        Self { is_enabled, entries: Mutex::default() }
    }

    /// Marks the query's columns as the most recently used, and evicts columns until there is room for `more` bytes.
    /// False if some of the query's own had to go.
    pub fn note_use(&self, query: &Inputs, more: u64, context: &ExecutionContext) -> bool {
        let (device, mut entries) = (context.queue().device(), self.entries.lock());
        entries.retain(|entry| entry.table.strong_count() > 0 && !(entry.device == device && entry.is_of(query)));
        let cached = query.values().filter(|input| input.table.residence == Residence::Cached);
        let columns = cached.flat_map(|input| input.positions.values().map(|&field| (&input.table, field)));
        let columns = columns.unique_by(|&(table, field)| (Arc::as_ptr(table), field));
        entries.extend(columns.map(|(table, field)| Entry { table: Arc::downgrade(table), field, device }));
        let mut bytes = more + entries.iter().filter(|entry| entry.device == device).map(Entry::bytes).sum::<u64>();
        let mut fits = true;
        while bytes > allowance(context)
            && let Some(oldest) = entries.iter().position(|entry| entry.device == device && entry.bytes() > 0)
        {
            let entry = entries.remove(oldest);
            (bytes, fits) = (bytes.saturating_sub(entry.bytes()), fits && !entry.is_of(query));
            entry.evict();
        }
        fits
    }

    /// Evicts the columns on one device or on all, except those of a query. False if that freed nothing.
    pub fn release(&self, device: Option<DeviceId>, except: Option<&Inputs>) -> bool {
        let goes =
            |entry: &mut Entry| device.is_none_or(|it| it == entry.device) && !except.is_some_and(|it| entry.is_of(it));
        let dropped = self.entries.lock().extract_if(.., goes).collect_vec();
        let bytes: u64 = dropped.iter().map(Entry::bytes).sum();
        dropped.into_iter().for_each(Entry::evict);
        bytes > 0
    }

    /// If `work` lacks memory, drops the cached columns that are not the query's, and calls it again.
    pub fn making_room<T>(
        &self,
        context: &ExecutionContext,
        query: Option<&Inputs>,
        work: impl Fn() -> Result<T>,
    ) -> Result<T> {
        match work() {
            Err(Error::OutOfMemory(_)) if self.release(Some(context.queue().device()), query) => work(),
            outcome => outcome,
        }
    }
}

/// The bytes of an input's cached columns, and an estimate for its others. `None` if a column is too large to cache.
pub(crate) fn sizes(input: &Input, context: &ExecutionContext) -> Result<Option<(u64, u64)>> {
    let (table, queue, mut held, mut missing) = (&input.table, context.queue(), 0, 0_u64);
    let cached = table.with_residence(Residence::Cached);
    for &field in input.positions.values() {
        let bytes = cached.copied_bytes(field, queue.device());
        held += bytes;
        if bytes > 0 {
            continue;
        }
        let (rows, metadata, claims) = (table.rows().unwrap_or(0), table.metadata(field), table.claims(field)?);
        let total = |bytes: fn(&PieceMetadata) -> u64| metadata.iter().map(bytes).fold(0, u64::saturating_add);
        let (inflated, sampled) = (total(|it| it.uncompressed_bytes), rows.saturating_mul(table.text_per_row(field)));
        let (width, text) = match Encoding::of(table.type_of(field)?, &claims) {
            Encoding::Narrow { prim, .. } | Encoding::Plain(prim) => (prim.bytes().into(), 0),
            _ if table.type_of(field)?.is_nested() => (4, sampled),
            // Strings that are small in their pages are dictionary-encoded there, and will probably be here too.
            _ => (4, if table.format().is_some_and(Format::has_metadata) { inflated } else { sampled }),
        };
        let is_for_host =
            queue.memory_bytes().is_none() || width > 8 || metadata.iter().any(|it| it.stored.is_for_host());
        let decoded = sampled.max(total(|it| it.text_bytes)).max(inflated);
        if is_for_host && rows.saturating_mul(ARROW_BYTES).saturating_add(decoded) > HOST_BYTES {
            return Ok(None);
        }
        missing = missing
            .saturating_add(rows.saturating_mul(width + u64::from(!claims.never_null)).saturating_add(text).max(1));
    }
    Ok(Some((held, missing.min(u64::MAX - held))))
}
