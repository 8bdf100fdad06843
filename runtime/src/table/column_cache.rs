//! The session's cache of decoded columns. A query over files runs as if they were resident, if their columns fit.
//!
//! Such a table is a twin of the streamed one, and the query is prepared a second time over it. No executable holds a
//! kept column between runs, so dropping it here frees it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::node::{TableId, Value};
use planfuse_compiler::storage::Encoding;

use crate::device::DeviceId;
use crate::formats::{PieceMetadata, Stored};
use crate::query::Prepared;
use crate::scan::Scan;
use crate::table::{Input, Residence, Snapshot};
use crate::{ExecutionContext, Result};

/// What a device without memory of its own counts as having. The host holds a column whole while it decodes it, so this
/// also bounds a column that a GPU cannot decode.
const HOST_BYTES: u64 = 2 << 30;
/// What Arrow takes for a cell, at most.
const ARROW_BYTES: u64 = 16;

/// The least recently used first.
#[derive(Default)]
pub(crate) struct Kept(Mutex<Vec<Entry>>);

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

    fn is_of(&self, query: &Prepared) -> bool {
        let has = |input: &Input| {
            self.table.as_ptr() == Arc::as_ptr(&input.table) && input.positions.values().contains(&self.field)
        };
        query.inputs.values().any(has)
    }
}

pub(crate) fn allowance(context: &ExecutionContext) -> u64 {
    context.memory_bytes().unwrap_or(HOST_BYTES) / 2
}

impl Kept {
    /// Makes the query's columns the most recently used, and drops the least until there is room for `more` bytes.
    /// False if some of its own had to go.
    pub fn note_use(&self, query: &Prepared, more: u64, context: &ExecutionContext) -> bool {
        let (device, mut entries) = (context.queue().device(), self.0.lock());
        entries.retain(|entry| entry.table.strong_count() > 0 && !(entry.device == device && entry.is_of(query)));
        let kept = query.inputs.values().filter(|input| input.table.residence() == Residence::Kept);
        let columns = kept.flat_map(|input| input.positions.values().map(|&field| (&input.table, field)));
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

    /// Drops the columns on one device or on all, but for those of a query. False if there were none.
    pub fn release(&self, device: Option<DeviceId>, except: Option<&Prepared>) -> bool {
        let goes =
            |entry: &mut Entry| device.is_none_or(|it| it == entry.device) && !except.is_some_and(|it| entry.is_of(it));
        let dropped = self.0.lock().extract_if(.., goes).collect_vec();
        let bytes: u64 = dropped.iter().map(Entry::bytes).sum();
        dropped.into_iter().for_each(Entry::evict);
        bytes > 0
    }
}

impl Prepared {
    /// The same query over the tables that the cache has or can take, and the bytes that are yet to be loaded.
    pub fn over_kept(
        &self,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
    ) -> Result<Option<(Arc<Self>, u64)>> {
        if !self.session.0.caches_columns || self.outgrown.load(Relaxed) >= allowance(context) {
            return Ok(None);
        }
        let mut candidates = vec![];
        for (&id, input) in
            self.inputs.iter().filter(|(_, input)| !input.table.is_resident() && input.table.file(0).is_some())
        {
            candidates.extend(sizes(input, context)?.map(|(held, missing)| (held + missing, missing, id)));
        }
        if candidates.iter().any(|&(_, missing, _)| missing > 0) {
            let sparse = self.sparsely_read(parameters, context)?;
            candidates.retain(|(_, missing, id)| *missing == 0 || !sparse.contains(id));
        }
        let (mut room, mut more, mut tables) = (allowance(context), 0, vec![]);
        for (bytes, missing, id) in candidates.into_iter().sorted() {
            let Some(left) = room.checked_sub(bytes) else { break };
            (room, more) = (left, more + missing);
            tables.push(id);
        }
        tables.sort();
        Ok((!tables.is_empty()).then(|| (self.with_kept(tables), more)))
    }

    /// The tables of which the streamed query would read under half. Loading those whole would slow it down.
    fn sparsely_read(&self, parameters: &BTreeMap<&str, Value>, context: &ExecutionContext) -> Result<Vec<TableId>> {
        let choice = match self.streamed.get() {
            Some(choice) => choice,
            None => {
                let choice = self.choose(context.queue().target(), Some(&self.site(context)?))?;
                self.streamed.get_or_init(|| choice)
            }
        };
        let mut read: BTreeMap<TableId, u64> = self.inputs.keys().map(|&id| (id, 0)).collect();
        for ((_, table), scan) in Scan::of_program(choice, &self.inputs, parameters, None) {
            *read.entry(table).or_default() += if scan.may_stop() { 0 } else { scan.rows() };
        }
        Ok(read
            .into_iter()
            .filter(|(id, rows)| Some(2 * rows) < self.inputs[id].table.rows())
            .map(|(id, _)| id)
            .collect())
    }
}

/// The bytes of an input's columns that the cache has, and an estimate for the others. Nothing if one is too large.
fn sizes(input: &Input, context: &ExecutionContext) -> Result<Option<(u64, u64)>> {
    let (table, queue, mut held, mut missing) = (&input.table, context.queue(), 0, 0_u64);
    let kept = table.with_residence(Residence::Kept);
    for &field in input.positions.values() {
        let bytes = kept.copied_bytes(field, queue.device());
        held += bytes;
        if bytes > 0 {
            continue;
        }
        let (rows, metadata, claims) = (table.rows().unwrap_or(0), table.metadata(field), table.claims(field)?);
        let total = |bytes: fn(&PieceMetadata) -> u64| metadata.iter().map(bytes).fold(0, u64::saturating_add);
        let (inflated, sampled) = (total(|it| it.inflated_bytes), rows.saturating_mul(table.text_per_row(field)));
        let (width, text) = match Encoding::of(table.type_of(field)?, &claims) {
            Encoding::Narrow { prim, .. } | Encoding::Plain(prim) => (prim.bytes().into(), 0),
            // What is short in its pages has a dictionary there, and probably gets one here.
            _ => (4, if table.is_parquet() { inflated } else { sampled }),
        };
        let is_for_host = queue.memory_bytes().is_none()
            || width > 8
            || metadata.iter().any(|it| matches!(it.stored, Stored::ForHost(_)));
        let decoded = sampled.max(total(|it| it.text_bytes)).max(inflated);
        if is_for_host && rows.saturating_mul(ARROW_BYTES).saturating_add(decoded) > HOST_BYTES {
            return Ok(None);
        }
        missing = missing
            .saturating_add(rows.saturating_mul(width + u64::from(!claims.never_null)).saturating_add(text).max(1));
    }
    Ok(Some((held, missing.min(u64::MAX - held))))
}
