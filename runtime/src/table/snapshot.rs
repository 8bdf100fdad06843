//! A table as it was when opened: the facts about its columns, its resident copies, and its chunks.
//!
//! Facts that a file's footer claims are promises to the compiler, so each is checked against the values before any
//! result that rests on it is given out. A claim that fails is withdrawn, and the table's version rises.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::facts::{ColumnFacts, TableFacts};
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
    source: Box<dyn Source>,
    resident: bool,
    columns: Vec<Mutex<Column>>,
    version: AtomicU64,
}

#[derive(Default)]
struct Column {
    facts: Option<ColumnFacts>,
    /// Some facts are claims that have not been checked against every value.
    unchecked: bool,
    copies: FxHashMap<DeviceId, Arc<DeviceColumn>>,
}

/// Consecutive rows on a device.
pub(crate) struct Chunk {
    pub start: u64,
    pub rows: u64,
    pub columns: BTreeMap<usize, Arc<DeviceColumn>>,
}

impl Snapshot {
    pub(super) fn new(source: Box<dyn Source>, resident: bool) -> Self {
        let columns = source.schema().fields().iter().map(|_| Mutex::default()).collect();
        Self { source, resident, columns, version: AtomicU64::new(0) }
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
        self.columns.iter().filter_map(|column| Some(column.lock().copies.get(&device)?.bytes())).sum()
    }

    fn rows(&self) -> u64 {
        self.source.pieces().iter().sum()
    }

    /// With a context, resident columns are also loaded on its device, since they have to be read anyway.
    pub fn facts(&self, fields: &BTreeSet<usize>, context: Option<&ExecutionContext>) -> Result<TableFacts> {
        let columns =
            fields.iter().map(|&field| Ok::<_, Error>((field, self.prepare(field, context)?.0))).try_collect()?;
        Ok(TableFacts { rows: Some(self.rows()), resident: self.resident, columns })
    }

    /// All the rows, if the table is resident.
    pub fn whole(&self, fields: &BTreeSet<usize>, context: &ExecutionContext) -> Result<Option<Chunk>> {
        let mut columns = BTreeMap::new();
        for &field in fields.iter().filter(|_| self.resident) {
            columns.extend(self.prepare(field, Some(context))?.1.map(|copy| (field, copy)));
        }
        Ok(self.resident.then_some(Chunk { start: 0, rows: self.rows(), columns }))
    }

    fn prepare(
        &self,
        field: usize,
        context: Option<&ExecutionContext>,
    ) -> Result<(ColumnFacts, Option<Arc<DeviceColumn>>)> {
        let mut column = self.columns[field].lock();
        let (ty, mut cells) = (self.type_of(field)?, None);
        let read_all = || self.read(0..self.source.pieces().len(), field, context);
        if column.facts.is_none() && !self.resident {
            column.facts = self.source.claims(field)?;
            column.unchecked = column.facts.is_some();
        }
        let facts = match &column.facts {
            Some(facts) => facts.clone(),
            None => {
                let mut facts = measure(cells.insert(read_all()?), ty, self.resident);
                if facts.range.zip(ty.range()).is_some_and(|(found, allowed)| !allowed.covers(found)) {
                    return Err(self.outside_type(field));
                }
                if Without::from_environment()? == Some(Without::Narrowing) {
                    (facts.range, facts.zoned) = (None, false);
                }
                column.facts.insert(facts).clone()
            }
        };
        let Some(context) = context.filter(|_| self.resident) else { return Ok((facts, None)) };
        let device = context.queue().device();
        if let Entry::Vacant(place) = column.copies.entry(device) {
            let cells = cells.map_or_else(read_all, Ok)?;
            let packed =
                pack(&cells, ty, &facts).ok_or_else(|| self.problem(field, "its values changed while it was read"))?;
            let mut copy = packed.upload(context.queue())?;
            // Other streams may use it from now on.
            wait(context)?;
            copy.detach();
            place.insert(Arc::new(copy));
        }
        Ok((facts, column.copies.get(&device).cloned()))
    }

    /// Hands each chunk to `consume` until it says to stop. False if a claim failed, and the facts have changed.
    pub fn stream(
        &self,
        facts: &TableFacts,
        fields: &[usize],
        most_rows: Option<usize>,
        context: &ExecutionContext,
        mut consume: impl FnMut(&Chunk) -> Result<bool>,
    ) -> Result<bool> {
        let mut start = 0;
        for (pieces, rows) in self.chunks() {
            let _range = Range::new("read chunk");
            let read = |&field: &usize| self.read(pieces.clone(), field, Some(context));
            let decoded: Vec<Vec<Cells>> = fields.par_iter().map(read).collect::<Result<_>>()?;
            let step = most_rows.unwrap_or(usize::MAX).max(1);
            for first in (0..rows).step_by(step) {
                let count = (rows - first).min(step as u64);
                let pack =
                    |(&field, cells): (&usize, &Vec<Cells>)| self.pack(field, &stretch(cells, first, count), facts);
                let packed: Option<Vec<Packed>> = fields.par_iter().zip(&decoded).map(pack).collect::<Result<_>>()?;
                let Some(packed) = packed else { return Ok(false) };
                let upload = |(&field, packed): (&usize, Packed)| {
                    Ok::<_, Error>((field, Arc::new(packed.upload(context.queue())?)))
                };
                let columns = fields.iter().zip(packed).map(upload).try_collect()?;
                if !consume(&Chunk { start: start + first, rows: count, columns })? {
                    return Ok(true);
                }
            }
            start += rows;
        }
        fields.iter().for_each(|&field| self.columns[field].lock().unchecked = false);
        Ok(true)
    }

    /// Checks the claims that no scan has, because the optimiser dropped their columns or the run stopped early.
    pub fn check_claims(&self, facts: &TableFacts, context: &ExecutionContext) -> Result<()> {
        for (&field, _) in facts.columns.iter().filter(|(_, facts)| facts.never_null || facts.range.is_some()) {
            if self.columns[field].lock().unchecked {
                for (pieces, _) in self.chunks() {
                    if self.pack(field, &self.read(pieces, field, Some(context))?, facts)?.is_none() {
                        return Ok(());
                    }
                }
                self.columns[field].lock().unchecked = false;
            }
        }
        Ok(())
    }

    /// `None` if the values break a claim, which is then withdrawn.
    fn pack(&self, field: usize, cells: &[Cells], facts: &TableFacts) -> Result<Option<Packed>> {
        let facts = &facts.columns[&field];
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
