//! Brings a result to the host as record batches.

mod offsets;
pub mod on_device;
mod slices;
mod vectors;

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayData, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use itertools::Itertools;
use planfuse_compiler::kernel::Target;
use planfuse_compiler::node::{IntervalFields, Type, nested};
use planfuse_compiler::program::{AllocationId, ResultColumn, ResultLayout, VIEW_BUFFER_BYTES};

use rayon::prelude::*;

use self::offsets::{Gathered, offset_width};
use super::attempt::{Finished, Place};
use super::{Engine, Executor, Metrics};
use crate::device::{Interrupt, OptionalKernels, Region, written_array};
use crate::isolate::guard;
use crate::profiling::nvtx_range;
use crate::{Error, ExecutionContext, Result};

const BATCH_ROWS: usize = 1 << 20;
/// Fewer rows are not worth waking other threads for.
const PARALLEL_ROWS: usize = 1 << 15;

/// The batches of a result, in order. It holds the result's device memory until it is dropped.
pub(crate) struct DeviceResult {
    schema: SchemaRef,
    engine: Arc<Engine>,
    context: ExecutionContext,
    layout: ResultLayout,
    finished: Finished,
    /// Whether the query has given a result before.
    is_recurring: bool,
    /// The allocations that were in host memory already, so that batches can be slices of them.
    adopted: Vec<(AllocationId, Buffer)>,
    /// The bytes of the long strings, which all batches share.
    text: Option<Vec<Buffer>>,
    /// For each column, its strings with offsets. Empty unless the GPU has gathered all that are wanted so.
    gathered: Vec<Option<Gathered>>,
    /// The kernel that gathers them, and whether the result is large enough for it.
    gathering: OnceLock<(OptionalKernels, bool)>,
    batch_rows: usize,
    left: std::ops::Range<usize>,
}

impl DeviceResult {
    pub(super) fn new(
        executor: &Executor,
        layout: &ResultLayout,
        mut finished: Finished,
        is_recurring: bool,
        context: &ExecutionContext,
    ) -> Self {
        let adopt = |id: AllocationId| match (finished.is_worth_keeping(id), &mut finished.places[id.0]) {
            (true, Place::Own(memory)) => Some((id, memory.take_buffer()?)),
            _ => None,
        };
        let adopted = [layout.rows].into_iter().chain(layout.text).filter_map(adopt).collect();
        Self {
            schema: executor.schema.clone(),
            engine: executor.engine.clone(),
            context: context.clone(),
            layout: layout.clone(),
            left: 0..finished.counters[layout.rows.0] as usize,
            finished,
            is_recurring,
            adopted,
            text: None,
            gathered: vec![],
            gathering: OnceLock::new(),
            batch_rows: executor.engine.stress.chunk_rows.unwrap_or(BATCH_ROWS).max(1),
        }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Has large strings take the place of views.
    pub(crate) fn avoid_views(&mut self) {
        let field = |(column, field): (&mut ResultColumn, &arrow::datatypes::FieldRef)| {
            column.output.arrow = without_views(&column.output.arrow);
            field.as_ref().clone().with_data_type(without_views(field.data_type()))
        };
        let fields = self.layout.columns.iter_mut().zip(self.schema.fields()).map(field).collect_vec();
        self.schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
    }

    pub(crate) fn counter(&self, allocation: AllocationId) -> u64 {
        self.finished.counters[allocation.0]
    }

    /// The bytes that the run read and held.
    pub fn metrics(&self) -> Metrics {
        self.finished.metrics
    }

    /// Brings ranges of an allocation's bytes to the host. Each range comes with the lane that it is in.
    fn fetch(&self, AllocationId(at): AllocationId, ranges: &[(usize, std::ops::Range<usize>)]) -> Result<Vec<Buffer>> {
        let offsets = &self.finished.lanes[at].offsets;
        let ranges = ranges.iter().map(|(lane, bytes)| (offsets[*lane] + bytes.start as u64, bytes.len()));
        let slices = |whole: &Buffer, base: u64| {
            ranges.clone().map(|(start, bytes)| whole.slice_with_length((base + start) as usize, bytes)).collect()
        };
        if let Some((_, whole)) = self.adopted.iter().find(|(id, _)| id.0 == at) {
            return Ok(slices(whole, 0));
        }
        match &self.finished.places[at] {
            Place::Nowhere => Ok(ranges.map(|_| Buffer::default()).collect()),
            Place::Shared(base) => Ok(slices(&self.finished.returned, *base)),
            Place::Own(memory) => {
                let regions =
                    ranges.map(|(start, bytes)| Region { address: memory.address() + start, bytes }).collect_vec();
                self.download(&regions)
            }
        }
    }

    fn download(&self, regions: &[Region]) -> Result<Vec<Buffer>> {
        let interrupt = Interrupt { check: &|| self.context.check(), halt_flag: None };
        match self.is_recurring {
            true => self.context.queue().download_recurring(regions, &interrupt),
            false => self.context.queue().download(regions, &interrupt),
        }
    }

    /// Each column, with its strings if they have been gathered.
    fn columns(&self) -> impl Iterator<Item = (&ResultColumn, Option<&Gathered>)> {
        self.layout.columns.iter().enumerate().map(|(at, it)| (it, self.gathered.get(at).and_then(Option::as_ref)))
    }

    fn fetch_text(&self) -> Result<Vec<Buffer>> {
        let has_views = self.columns().any(|(column, gathered)| column.ty.is_string() && gathered.is_none());
        let Some(text) = self.layout.text.filter(|_| has_views) else { return Ok(vec![]) };
        Ok(view_buffers(&self.fetch(text, &[(0, 0..self.finished.counters[text.0] as usize)])?[0]))
    }

    fn ensure_text(&mut self) -> Result<()> {
        if self.text.is_none() {
            self.text = Some(self.fetch_text()?);
        }
        Ok(())
    }

    /// The batches that are left. Some threads convert theirs while others wait for the bus.
    pub(crate) fn into_batches(mut self) -> Result<Vec<RecordBatch>> {
        // Copying strings is slow enough to share out a smaller result too.
        if self.context.queue().target() == Target::Cpu
            && self.layout.columns.iter().any(|it| offset_width(it).is_some())
        {
            let share = self.left.len().div_ceil(rayon::current_num_threads());
            self.batch_rows = self.batch_rows.min(share.max(2 * PARALLEL_ROWS));
        }
        if self.left.start == 0 {
            self.gathered = guard(|| self.gather_strings())?;
        }
        if self.left.len() <= self.batch_rows {
            return self.collect();
        }
        guard(|| {
            self.ensure_text()?;
            let batches = |mut first: usize| {
                let (end, mut batches) = (self.left.end.min(first + self.batch_rows), vec![]);
                while first < end {
                    let batch = self.batch(first, end - first)?;
                    first += batch.num_rows();
                    batches.push(batch);
                }
                Ok(batches)
            };
            let starts = self.left.clone().into_par_iter().step_by(self.batch_rows).with_max_len(1);
            Ok(starts.map(batches).collect::<Result<Vec<_>>>()?.concat())
        })
    }

    /// It has fewer rows if their strings are too long for one array.
    fn batch(&self, first: usize, rows: usize) -> Result<RecordBatch> {
        let _range = nvtx_range("fetch a batch");
        self.context.check()?;
        let range = |lane: usize, width: usize| (lane, first * width..(first + rows) * width);
        let ranges = self.columns().flat_map(|(column, gathered)| {
            let values = gathered.is_none().then(|| range(column.values, row_bytes(column)));
            values.into_iter().chain(column.validity.map(|lane| range(lane, 1)))
        });
        let mut lanes = self.fetch(self.layout.rows, &ranges.collect_vec())?.into_iter();
        let regions = self.gathered.iter().flatten().flat_map(|it| it.regions(first / self.batch_rows, first, rows));
        let regions = regions.collect_vec();
        let mut strings = if regions.is_empty() { vec![] } else { self.download(&regions)? }.into_iter();
        let parts = |(column, gathered): (&ResultColumn, Option<_>)| {
            let values = match gathered {
                Some(_) => Values::Gathered(strings.by_ref().take(2).collect()),
                None => Values::Stored(lanes.next().unwrap_or_default()),
            };
            (values, column.validity.and_then(|_| lanes.next()))
        };
        let parts = self.columns().map(parts).collect_vec();
        let fitting = self.layout.columns.iter().zip(&parts).filter_map(|(column, (values, _))| match values {
            Values::Stored(views) => rows_that_fit(column, views),
            Values::Gathered(_) => None,
        });
        if let Some(fewer) = fitting.min() {
            return self.batch(first, fewer);
        }
        let array = |(column, (values, validity)): (&ResultColumn, (Values, Option<Buffer>))| {
            let nulls = validity.map(|bytes| NullBuffer::new(bits(&bytes))).filter(|nulls| nulls.null_count() > 0);
            let (name, wanted) = (&column.output.name, &column.output.arrow);
            match values {
                Values::Stored(values) => {
                    to_array(column, rows, values, nulls, self.text.as_deref().unwrap_or_default())
                }
                Values::Gathered(both) => {
                    written_array(ArrayData::builder(wanted.clone()).len(rows).nulls(nulls).buffers(both))
                }
            }
            .map_err(|cause| Error::Limit(format!("column {name:?} cannot be given as {wanted}: {cause}")))
        };
        let arrays = match rows < PARALLEL_ROWS {
            true => self.layout.columns.iter().zip(parts).map(array).collect::<Result<_>>()?,
            false => self.layout.columns.par_iter().zip(parts).map(array).collect::<Result<_>>()?,
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema(), arrays, &options)
            .map_err(|cause| Error::Internal(cause.to_string()))
    }
}

/// One column of a batch, on the host.
enum Values {
    /// As the query's kernel wrote them.
    Stored(Buffer),
    /// The offsets and the bytes of strings.
    Gathered(Vec<Buffer>),
}

/// The type that takes the place of views, which pyarrow cannot sort, filter or join.
pub fn without_views(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        other => other.clone(),
    }
}

impl Finished {
    /// A few rows must not keep a large allocation alive.
    fn is_worth_keeping(&self, AllocationId(at): AllocationId) -> bool {
        self.counters[at] >= self.lanes[at].capacity / 4
    }
}

/// The buffers through which views reach some text. They overlap, so that a string lies whole in the one where it starts.
fn view_buffers(text: &Buffer) -> Vec<Buffer> {
    let from = |start| text.slice_with_length(start, (text.len() - start).min(u32::MAX as usize));
    (0..text.len()).step_by(VIEW_BUFFER_BYTES as usize).map(from).collect()
}

fn row_bytes(column: &ResultColumn) -> usize {
    crate::formats::cell_bytes(column.ty)
}

/// If the column is wanted with offsets of 32 bits, which do not reach the end of these views: how many they reach.
fn rows_that_fit(column: &ResultColumn, views: &[u8]) -> Option<usize> {
    (column.ty.is_nested() || matches!(column.output.arrow, DataType::Utf8 | DataType::Binary)).then_some(())?;
    let mut bytes = 0;
    let overflows = |view: &[u8; 16]| {
        bytes += u64::from(u128::from_le_bytes(*view) as u32);
        bytes > i32::MAX as u64
    };
    // No one string is that long, but the view of a NULL may say anything.
    views.as_chunks().0.iter().position(overflows).map(|rows| rows.max(1)).filter(|rows| 16 * rows < views.len())
}

/// Packs bytes that are 0 or 1.
fn bits(bytes: &[u8]) -> BooleanBuffer {
    // The product moves the low bit of byte n to bit 56 + n, and no two terms meet.
    let pack = |eight: &[u8; 8]| (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let (whole, rest) = bytes.as_chunks();
    let last = rest.iter().rev().fold(0, |bits, byte| bits << 1 | byte);
    BooleanBuffer::new(Buffer::from_vec(whole.iter().map(pack).chain([last]).collect()), 0, bytes.len())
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
        Type::Interval => {
            let packed = ArrayData::builder(DataType::Decimal128(38, 0)).len(rows).nulls(nulls).add_buffer(values);
            Arc::new(IntervalFields::unpack_array(written_array(packed)?.as_primitive())?)
        }
        Type::Nested(_) => {
            let views = ArrayData::builder(DataType::BinaryView).len(rows).nulls(nulls);
            let views = written_array(views.add_buffer(values).add_buffers(text.iter().cloned()))?;
            return nested::arrays::unpack(views.as_binary_view(), column.ty, wanted);
        }
        ty => {
            // A cast would take a timestamp without a zone for local time, so the zone goes on directly.
            let stored = if matches!(wanted, DataType::Timestamp(..)) { wanted.clone() } else { ty.to_arrow() };
            let buffers = [values].into_iter().chain(text.iter().filter(|_| ty.is_string()).cloned());
            written_array(ArrayData::builder(stored).len(rows).nulls(nulls).buffers(buffers.collect()))?
        }
    };
    let cast = |array: &ArrayRef, to| cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() });
    match wanted {
        DataType::FixedSizeBinary(_) => cast(&cast(&array, &DataType::LargeBinary)?, wanted),
        _ => cast(&array, wanted),
    }
}

impl Iterator for DeviceResult {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (first, rows) = (self.left.start, self.left.len().min(self.batch_rows));
        let batch = (rows > 0).then(|| guard(|| self.ensure_text().and_then(|()| self.batch(first, rows))))?;
        self.left.start = batch.as_ref().map_or(self.left.end, |batch| first + batch.num_rows());
        Some(batch)
    }
}
