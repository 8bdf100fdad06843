//! Brings a result to the host as record batches.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use itertools::Itertools;
use planfuse_compiler::node::Type;
use planfuse_compiler::program::{AllocationId, ResultColumn, ResultLayout, VIEW_BUFFER_BYTES};

use super::Metrics;
use super::attempt::{Finished, Place};
use crate::context::Range;
use crate::device::{Interrupt, Region};
use crate::isolate::guard;
use crate::query::Prepared;
use crate::{Error, ExecutionContext, Result};

const BATCH_ROWS: usize = 1 << 20;

/// The batches of a result, in order. It holds the result's device memory until it is dropped.
pub struct BatchStream {
    schema: SchemaRef,
    context: ExecutionContext,
    layout: ResultLayout,
    finished: Finished,
    /// The bytes of the long strings, which all batches share.
    text: Option<Vec<Buffer>>,
    batch_rows: usize,
    left: std::ops::Range<usize>,
}

impl BatchStream {
    pub(super) fn new(query: &Prepared, layout: &ResultLayout, finished: Finished, context: &ExecutionContext) -> Self {
        Self {
            schema: query.schema.clone(),
            context: context.clone(),
            layout: layout.clone(),
            left: 0..finished.counters[layout.rows.0] as usize,
            finished,
            text: None,
            batch_rows: query.session.0.stress.chunk_rows.unwrap_or(BATCH_ROWS).max(1),
        }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The bytes that the run read and held.
    pub fn metrics(&self) -> Metrics {
        self.finished.metrics
    }

    /// For each lane of an allocation, the given stretch of its bytes.
    fn fetch(
        &self,
        AllocationId(at): AllocationId,
        stretches: &[(usize, std::ops::Range<usize>)],
    ) -> Result<Vec<Buffer>> {
        let offsets = &self.finished.lanes[at].offsets;
        let stretches = stretches.iter().map(|(lane, bytes)| (offsets[*lane] + bytes.start as u64, bytes.len()));
        match &self.finished.places[at] {
            Place::Nowhere => Ok(stretches.map(|_| Buffer::default()).collect()),
            Place::Shared(base) => Ok(stretches
                .map(|(start, bytes)| self.finished.returned.slice_with_length((base + start) as usize, bytes))
                .collect()),
            Place::Own(memory) => {
                let regions =
                    stretches.map(|(start, bytes)| Region { address: memory.address() + start, bytes }).collect_vec();
                self.context.queue().download(&regions, &Interrupt { check: &|| self.context.check(), halt_flag: None })
            }
        }
    }

    fn fetch_text(&self) -> Result<Vec<Buffer>> {
        let Some(text) = self.layout.text else { return Ok(vec![]) };
        let whole = self.fetch(text, &[(0, 0..self.finished.counters[text.0] as usize)])?.remove(0);
        // The buffers overlap, so that a string lies whole in the one where it starts.
        let from = |start| whole.slice_with_length(start, (whole.len() - start).min(u32::MAX as usize));
        Ok((0..whole.len()).step_by(VIEW_BUFFER_BYTES as usize).map(from).collect())
    }

    fn batch(&mut self, first: usize, rows: usize) -> Result<RecordBatch> {
        let _range = Range::new("fetch a batch");
        if self.text.is_none() {
            self.text = Some(self.fetch_text()?);
        }
        let stretch = |lane: usize, width: usize| (lane, first * width..(first + rows) * width);
        let stretches = self.layout.columns.iter().flat_map(|column| {
            let width = column.ty.to_arrow().primitive_width().unwrap_or(if column.ty.is_string() { 16 } else { 1 });
            [stretch(column.values, width)].into_iter().chain(column.validity.map(|lane| stretch(lane, 1)))
        });
        let mut buffers = self.fetch(self.layout.rows, &stretches.collect_vec())?.into_iter();
        let array = |column: &ResultColumn| {
            let (values, validity) = (buffers.next().unwrap_or_default(), column.validity.and_then(|_| buffers.next()));
            let nulls = validity.map(|bytes| NullBuffer::new(bits(&bytes))).filter(|nulls| nulls.null_count() > 0);
            to_array(column, rows, values, nulls, self.text.as_deref().unwrap_or_default()).map_err(|cause| {
                Error::Limit(format!(
                    "column {:?} cannot be given as {}: {cause}",
                    column.output.name, column.output.arrow
                ))
            })
        };
        let arrays = self.layout.columns.iter().map(array).try_collect()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema(), arrays, &options)
            .map_err(|cause| Error::Internal(cause.to_string()))
    }
}

fn bits(bytes: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(bytes.len(), |position| bytes[position] != 0)
}

fn to_array(
    column: &ResultColumn,
    rows: usize,
    values: Buffer,
    nulls: Option<NullBuffer>,
    text: &[Buffer],
) -> Result<ArrayRef, ArrowError> {
    let wanted = &column.output.arrow;
    let array: ArrayRef = match column.ty {
        _ if *wanted == DataType::Null => return Ok(arrow::array::new_null_array(wanted, rows)),
        Type::Bool => Arc::new(BooleanArray::new(bits(&values), nulls)),
        ty => {
            // A cast would take a timestamp without a zone for local time, so the zone goes on directly.
            let stored = if matches!(wanted, DataType::Timestamp(..)) { wanted.clone() } else { ty.to_arrow() };
            let buffers = [values].into_iter().chain(text.iter().filter(|_| ty.is_string()).cloned());
            make_array(ArrayData::builder(stored).len(rows).nulls(nulls).buffers(buffers.collect()).build()?)
        }
    };
    let cast = |array: &ArrayRef, to| cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() });
    match wanted {
        DataType::FixedSizeBinary(_) => cast(&cast(&array, &DataType::LargeBinary)?, wanted),
        _ => cast(&array, wanted),
    }
}

impl Iterator for BatchStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (first, rows) = (self.left.start, self.left.len().min(self.batch_rows));
        let batch = (rows > 0).then(|| guard(|| self.batch(first, rows)))?;
        self.left.start = if batch.is_ok() { first + rows } else { self.left.end };
        Some(batch)
    }
}

impl std::fmt::Debug for BatchStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BatchStream").field("rows_left", &self.left.len()).finish_non_exhaustive()
    }
}
