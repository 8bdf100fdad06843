//! A table as it was when opened: the facts about its columns, its resident copies, and its chunks.
//!
//! Facts that a file's footer claims are promises to the compiler, so each is checked against the values before any
//! result that rests on it is given out. A claim that fails is withdrawn, and the table's version rises.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::Type;
use planfuse_compiler::storage::LONGEST_STRING;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Source;
use super::cells::Cells;
use super::pack::{DeviceColumn, Packed, pack};
use super::statistics::measure;
use crate::ablation::Without;
use crate::context::Range;
use crate::device::DeviceId;
use crate::run::wait;
use crate::{Error, ExecutionContext, Result};

/// Pieces are gathered into a chunk until it has this many rows.
const CHUNK_ROWS: u64 = 1 << 22;

pub(crate) struct Snapshot {
    source: Arc<dyn Source>,
    resident: bool,
    columns: Vec<Mutex<Column>>,
    version: AtomicU64,
    /// The same rows, resident if these are not and streamed if they are.
    twin: OnceLock<Arc<Snapshot>>,
}

#[derive(Default)]
struct Column {
    facts: Option<ColumnFacts>,
    /// Whether the facts' claim that there is no NULL, and their range, have been checked against every value.
    nulls_checked: bool,
    range_checked: bool,
    /// By device, and by whether the copy is stored as narrowly as the facts allow or as if nothing were known.
    copies: FxHashMap<(DeviceId, bool), Arc<DeviceColumn>>,
}

impl Column {
    fn note_checked(&mut self, facts: &ColumnFacts) {
        self.nulls_checked |= facts.never_null;
        self.range_checked |= facts.range.is_some();
    }
}

/// Consecutive rows on a device.
pub(crate) struct Chunk {
    pub start: u64,
    pub rows: u64,
    pub columns: BTreeMap<usize, Arc<DeviceColumn>>,
}

impl Snapshot {
    pub(super) fn new(source: Arc<dyn Source>, resident: bool) -> Self {
        let columns = source.schema().fields().iter().map(|_| Mutex::default()).collect();
        let resident = resident && source.has_data();
        Self { source, resident, columns, version: AtomicU64::new(0), twin: OnceLock::new() }
    }

    /// The table as it would be if it were, or were not, kept resident.
    pub fn with_residence(self: &Arc<Self>, resident: bool) -> Arc<Self> {
        match resident == self.resident {
            true => self.clone(),
            false => self.twin.get_or_init(|| Arc::new(Self::new(self.source.clone(), resident))).clone(),
        }
    }

    pub fn is_resident(&self) -> bool {
        self.resident
    }

    pub fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.source.is_unchanged()
    }

    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(super) fn resident_bytes(&self, device: DeviceId) -> u64 {
        let bytes = |column: &Mutex<Column>| {
            column.lock().copies.iter().filter(|((on, _), _)| *on == device).map(|(_, copy)| copy.bytes()).sum::<u64>()
        };
        self.columns.iter().map(bytes).sum()
    }

    /// Unknown if there is only a schema.
    pub fn rows(&self) -> Option<u64> {
        self.source.has_data().then(|| self.source.pieces().iter().sum())
    }

    /// With a context, a resident column that has to be read is also loaded on its device.
    pub(super) fn column_facts(&self, field: usize, context: Option<&ExecutionContext>) -> Result<ColumnFacts> {
        let mut column = self.columns[field].lock();
        if column.facts.is_none() && !self.resident {
            column.facts = self.source.claims(field)?;
        }
        if let Some(facts) = &column.facts {
            return Ok(facts.clone());
        }
        let (ty, cells) = (self.type_of(field)?, self.read(0..self.source.pieces().len(), field, context)?);
        let mut facts = measure(&cells, ty, self.resident);
        if facts.range.zip(ty.range()).is_some_and(|(found, allowed)| !allowed.covers(found)) {
            return Err(self.outside_type(field));
        }
        if Without::from_environment()? == Some(Without::Narrowing) {
            (facts.range, facts.zoned) = (None, false);
        }
        column.note_checked(&facts);
        column.facts = Some(facts.clone());
        if let Some(context) = context.filter(|_| self.resident) {
            column.copies.insert((context.queue().device(), true), self.upload(field, &cells, &facts, context)?);
        }
        Ok(facts)
    }

    /// A resident column on the context's device, stored as its facts allow if `narrow`, or else as any column could be.
    pub(super) fn copy(&self, field: usize, narrow: bool, context: &ExecutionContext) -> Result<Arc<DeviceColumn>> {
        let facts = if narrow { self.column_facts(field, Some(context))? } else { ColumnFacts::default() };
        let (mut column, device) = (self.columns[field].lock(), context.queue().device());
        if let Some(copy) = column.copies.get(&(device, narrow)) {
            return Ok(copy.clone());
        }
        // Gathering facts may have left a narrow copy that no query wants.
        column.copies.retain(|&key, copy| key != (device, true) || Arc::strong_count(copy) > 1);
        let cells = self.read(0..self.source.pieces().len(), field, Some(context))?;
        let copy = self.upload(field, &cells, &facts, context)?;
        column.copies.insert((device, narrow), copy.clone());
        Ok(copy)
    }

    fn upload(
        &self,
        field: usize,
        cells: &[Cells],
        facts: &ColumnFacts,
        context: &ExecutionContext,
    ) -> Result<Arc<DeviceColumn>> {
        let packed =
            pack(cells, self.type_of(field)?, facts).ok_or_else(|| match *facts == ColumnFacts::default() {
                true => self.outside_type(field),
                false => self.problem(field, "its values changed while it was read"),
            })?;
        let mut copy = packed.upload(context.queue())?;
        // Other streams may use it from now on.
        wait(context)?;
        copy.detach();
        Ok(Arc::new(copy))
    }

    /// Gives `consume` the first row, the number of rows and the columns of each chunk, until it says to stop. Each
    /// column is packed under the facts beside it. False if a claim failed, and the facts have changed.
    pub(super) fn stream(
        &self,
        columns: &[(usize, &ColumnFacts)],
        most_rows: Option<usize>,
        context: &ExecutionContext,
        mut consume: impl FnMut(u64, u64, Vec<DeviceColumn>) -> Result<bool>,
    ) -> Result<bool> {
        let mut start = 0;
        for (pieces, rows) in self.chunks() {
            let _range = Range::new("read chunk");
            let read = |&(field, _): &(usize, _)| self.read(pieces.clone(), field, Some(context));
            let decoded: Vec<Vec<Cells>> = columns.par_iter().map(read).collect::<Result<_>>()?;
            let step = most_rows.unwrap_or(usize::MAX).max(1);
            for first in (0..rows).step_by(step) {
                let count = (rows - first).min(step as u64);
                let pack = |(&(field, facts), cells): (&(usize, _), &Vec<Cells>)| {
                    self.pack(field, &stretch(cells, first, count), facts)
                };
                let packed: Option<Vec<Packed>> = columns.par_iter().zip(&decoded).map(pack).collect::<Result<_>>()?;
                let Some(packed) = packed else { return Ok(false) };
                let uploaded = packed.into_iter().map(|packed| packed.upload(context.queue())).try_collect()?;
                if !consume(start + first, count, uploaded)? {
                    return Ok(true);
                }
            }
            start += rows;
        }
        columns.iter().for_each(|&(field, facts)| self.columns[field].lock().note_checked(facts));
        Ok(true)
    }

    /// Reads the column, unless what the facts claim of it has been checked.
    pub(super) fn check_claims(&self, field: usize, facts: &ColumnFacts, context: &ExecutionContext) -> Result<()> {
        let column = self.columns[field].lock();
        if (column.nulls_checked || !facts.never_null) && (column.range_checked || facts.range.is_none()) {
            return Ok(());
        }
        drop(column);
        for (pieces, _) in self.chunks() {
            if self.pack(field, &self.read(pieces, field, Some(context))?, facts)?.is_none() {
                return Ok(());
            }
        }
        self.columns[field].lock().note_checked(facts);
        Ok(())
    }

    /// `None` if the values break a claim, which is then withdrawn.
    fn pack(&self, field: usize, cells: &[Cells], facts: &ColumnFacts) -> Result<Option<Packed>> {
        let packed = pack(cells, self.type_of(field)?, facts);
        if packed.is_none() {
            if facts.range.is_none() && !facts.never_null {
                return Err(self.outside_type(field));
            }
            tracing::warn!("{}", self.problem(field, "its statistics are wrong, so they are not used"));
            self.columns[field].lock().facts = Some(ColumnFacts::default());
            self.version.fetch_add(1, Ordering::AcqRel);
        }
        Ok(packed)
    }

    /// The pieces and the number of rows of each chunk.
    fn chunks(&self) -> Vec<(std::ops::Range<usize>, u64)> {
        let mut chunks: Vec<(std::ops::Range<usize>, u64)> = vec![];
        for (piece, &rows) in self.source.pieces().iter().enumerate() {
            match chunks.last_mut().filter(|(_, total)| *total < CHUNK_ROWS) {
                Some((pieces, total)) => (pieces.end, *total) = (piece + 1, *total + rows),
                None => chunks.push((piece..piece + 1, rows)),
            }
        }
        chunks
    }

    fn read(
        &self,
        pieces: std::ops::Range<usize>,
        field: usize,
        context: Option<&ExecutionContext>,
    ) -> Result<Vec<Cells>> {
        let ty = self.type_of(field)?;
        let read_piece = |piece| {
            context.map_or(Ok(()), ExecutionContext::check)?;
            let convert = |array| Cells::new(&array, ty).map_err(|cause| self.problem(field, &cause.to_string()));
            let cells: Vec<Cells> = self.source.read(piece, field)?.into_iter().map(convert).try_collect()?;
            if ty.is_string() && cells.iter().any(|part| part.longest_string() > LONGEST_STRING) {
                return Err(self.problem(field, "it holds a string of 2 GiB or more"));
            }
            Ok(cells)
        };
        Ok(pieces.into_par_iter().map(read_piece).collect::<Result<Vec<_>>>()?.concat())
    }

    fn type_of(&self, field: usize) -> Result<Type> {
        Type::from_arrow(self.schema().field(field).data_type())
            .ok_or_else(|| self.problem(field, "its type is not supported"))
    }

    fn outside_type(&self, field: usize) -> Error {
        self.problem(
            field,
            &format!("it holds a value that does not fit its type, {}", self.schema().field(field).data_type()),
        )
    }

    fn problem(&self, field: usize, what: &str) -> Error {
        Error::Table(format!("column {:?}: {what}", self.schema().field(field).name()))
    }
}

/// `count` rows from `first`.
fn stretch(cells: &[Cells], first: u64, count: u64) -> Vec<Cells> {
    let (mut skip, mut left) = (first as usize, count as usize);
    let overlap = |part: &Cells| {
        let start = skip.min(part.len());
        let len = left.min(part.len() - start);
        (skip, left) = (skip - start, left - len);
        (len > 0).then(|| part.slice(start, len))
    };
    cells.iter().filter_map(overlap).collect()
}
