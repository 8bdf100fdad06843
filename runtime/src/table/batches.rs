//! Record batches in host memory as a source, and how their columns are loaded.

#[cfg(feature = "sql")]
mod borrow;

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Type, Value};

use super::cells::Cells;
use super::members::{self, Member};
use super::side_by_side::COLUMNS_AT_ONCE;
use super::statistics::{sampled_positions, values_of};
use super::{Loader, Residence, Snapshot, Source, imported};
use crate::device::DeviceColumn;
use crate::formats::{Categories, categories, uuid};
use crate::{Error, Result};

/// Batches are cut into about so many pieces, so that threads can share them, if the pieces then have so many rows.
const PIECES: usize = 64;
const PIECE_ROWS: std::ops::Range<usize> = 1 << 13..1 << 17;
/// With fewer rows, the host measures and packs a column in less time than a GPU's launches and waits take.
const UPLOADED_ROWS: u64 = 1 << 20;
/// With so many rows, measuring takes longer than starting threads does, or planning a query once more.
const MANY_ROWS: u64 = 1 << 15;

#[derive(Clone)]
pub(crate) struct Batches {
    schema: SchemaRef,
    /// Those that have rows.
    batches: Vec<RecordBatch>,
    members: Vec<Member>,
    /// The batch of each piece, and the piece's first row in it.
    pieces: Vec<(usize, usize)>,
    rows: Vec<u64>,
    samples: Vec<OnceLock<Arc<[Value]>>>,
    /// Whether a column's facts come from its sample, and not from all its values.
    is_sampled: bool,
}

impl Batches {
    pub fn new(schema: Option<SchemaRef>, batches: &[RecordBatch]) -> Result<Self> {
        let nothing = || Error::Table("a table without batches needs a schema; use Table::from_batches".into());
        let schema = schema.or(batches.first().map(RecordBatch::schema)).ok_or_else(nothing)?;
        let describe = |schema: &SchemaRef| {
            schema.fields().iter().map(|field| format!("{:?} {}", field.name(), field.data_type())).join(", ")
        };
        let differs = |it: &&RecordBatch| *it.schema_ref() != schema && describe(it.schema_ref()) != describe(&schema);
        if let Some((position, batch)) = batches.iter().find_position(differs) {
            let (found, columns) = (describe(batch.schema_ref()), describe(&schema));
            let problem = format!("batch {position} has the columns ({found}), but the table has ({columns})");
            return Err(Error::Table(problem));
        }
        let batches = batches.iter().filter(|batch| batch.num_rows() > 0).cloned().collect_vec();
        let even = batches.iter().map(RecordBatch::num_rows).sum::<usize>() / PIECES;
        let most = even.next_power_of_two().clamp(PIECE_ROWS.start, PIECE_ROWS.end);
        let cut = |(at, batch): (usize, &RecordBatch)| {
            let rows = batch.num_rows();
            (0..rows).step_by(most).map(move |first| ((at, first), most.min(rows - first) as u64))
        };
        let (pieces, rows) = batches.iter().enumerate().flat_map(cut).unzip();
        let (schema, members) = members::extended(uuid::text_schema(&schema));
        let samples = vec![OnceLock::new(); schema.fields().len()];
        Ok(Self { schema, batches, members, pieces, rows, samples, is_sampled: false })
    }

    fn arrays(&self, field: usize) -> Vec<ArrayRef> {
        self.batches.iter().map(|batch| self.column(batch, field, 0, batch.num_rows())).collect()
    }

    /// Some rows of a column or a member.
    fn column(&self, batch: &RecordBatch, field: usize, first: usize, rows: usize) -> ArrayRef {
        match field.checked_sub(batch.num_columns()).map(|at| &self.members[at]) {
            None => batch.column(field).slice(first, rows),
            Some(Member { column, path }) => members::pick(&batch.column(*column).slice(first, rows), path)
                .expect("each batch has the table's types"),
        }
    }

    /// Reads only the sampled rows. It is empty if they cannot be read, which reading the column will explain.
    pub(super) fn sample(&self, field: usize) -> Arc<[Value]> {
        let sample = || {
            let (arrays, described) = (self.arrays(field), self.schema.field(field));
            let ty = Type::from_arrow(described.data_type())?;
            let pick = |(at, positions): (usize, _)| {
                Cells::new(&uuid::converted_for(take(&arrays[at], &positions, None).ok()?, described), ty).ok()
            };
            let positions = sampled_positions(arrays.iter().map(|array| array.len()).collect());
            Some(values_of(&positions.map(pick).collect::<Option<Vec<_>>>()?, ty))
        };
        self.samples[field].get_or_init(|| sample().unwrap_or_default()).clone()
    }
}

impl Source for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize) -> Result<Vec<ArrayRef>> {
        let (batch, first) = self.pieces[piece];
        let rows = self.column(&self.batches[batch], field, first, self.rows[piece] as usize);
        Ok(vec![uuid::converted_for(rows, self.schema.field(field))])
    }

    fn claims(&self, field: usize) -> Result<Option<ColumnFacts>> {
        Ok(self.is_sampled.then(|| ColumnFacts {
            never_null: !self.arrays(field).iter().any(|array| array.is_nullable()),
            sample: self.sample(field),
            ..Default::default()
        }))
    }

    fn categories(&self, field: usize) -> Option<Categories> {
        categories::of_field(self.schema.field(field), || Ok(self.arrays(field)))
    }

    fn batches(&self) -> Option<&Batches> {
        Some(self)
    }
}

impl Snapshot {
    /// Whether its rows are record batches in host memory.
    pub fn is_in_memory(&self) -> bool {
        self.source.batches().is_some()
    }

    /// Whether it is in memory, and measuring it takes long enough to be worth shortening or avoiding.
    pub fn has_many_rows_in_memory(&self) -> bool {
        self.is_in_memory() && (self.rows() >= Some(MANY_ROWS) || self.stress.tuning.large_scans)
    }

    /// For a query that reads few rows of a table in memory: the table, streamed, with facts that take no time to find.
    pub fn sampled(&self) -> Option<Arc<Self>> {
        let batches = Batches { is_sampled: true, ..self.source.batches()?.clone() };
        Some(Arc::new(Self::new(Arc::new(batches), Residence::Streamed, self.stress)))
    }

    /// Its batches, if a GPU is to take their buffers as they lie, and to measure and pack the columns itself.
    pub fn to_upload(&self) -> Option<&Batches> {
        let is_large = || self.rows() >= Some(UPLOADED_ROWS) || self.stress.tuning.large_scans;
        self.source.batches().filter(|_| self.is_resident() && is_large())
    }

    /// Loads a column of [`Self::to_upload`]. `None` if the host has to measure and pack it.
    pub(super) fn upload_and_measure(
        &self,
        field: usize,
        loader: &dyn Loader,
    ) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
        let Some((batches, kernels)) = self.to_upload().zip(loader.kernels()) else { return Ok(None) };
        let (ty, context) = (self.type_of(field)?, loader.context().beside(field % COLUMNS_AT_ONCE)?);
        let reason =
            match imported::load_arrays(&batches.arrays(field), ty, self.text_per_row(field), kernels, &context) {
                Ok(Ok(loaded)) => return Ok(Some(loaded)),
                Ok(Err(reason)) => reason,
                Err(Error::OutOfMemory(_)) => "the device has no room for it as it lies",
                Err(error) => return Err(error),
            };
        tracing::info!("the host packs column {:?}: {reason}", self.schema().field(field).name());
        Ok(None)
    }
}
