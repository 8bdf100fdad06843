//! Hands a result to a sink, in slices of rows. Only a slice's own strings come to the host with it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN, RecordBatch, RecordBatchOptions, make_view};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use planfuse_compiler::program::{AllocationId, ResultColumn, VIEW_BUFFER_BYTES};

use super::offsets::{Gathered, TILE_ROWS};
use super::{DeviceResult, bits, row_bytes, to_array, view_buffers};
use crate::formats::{DeviceSlice, SliceColumn};
use crate::run::attempt::Place;
use crate::sink::Rows;
use crate::{Error, Result};

/// A result's text is fetched in pages of this size.
const PAGE_BYTES: usize = 16 << 10;

impl DeviceResult {
    fn lane_address(&self, AllocationId(at): AllocationId, lane: usize) -> Option<u64> {
        let Place::Own(memory) = &self.finished.places[at] else { return None };
        Some(memory.address() + self.finished.lanes[at].offsets[lane])
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.layout.text.map_or(0, |text| self.counter(text) as usize)
    }

    /// Fetches the pages of text that some views point into. Gives them, and the views changed to point into them.
    fn fetch_strings(&self, views: &[u128], nulls: Option<&NullBuffer>) -> Result<(Buffer, Vec<Buffer>)> {
        let is_valid = |row| nulls.is_none_or(|nulls| nulls.is_valid(row));
        let place = |view: u128| {
            let ByteView { length, buffer_index, offset, .. } = view.into();
            let start = buffer_index as usize * VIEW_BUFFER_BYTES as usize + offset as usize;
            (length > MAX_INLINE_VIEW_LEN).then(|| start..start + length as usize)
        };
        let places = (0..views.len()).filter(|&row| is_valid(row)).filter_map(|row| place(views[row]));
        let pages = places.map(|it| (it.start / PAGE_BYTES, it.end.div_ceil(PAGE_BYTES))).dedup().sorted_unstable();
        let mut runs: Vec<(usize, Range<usize>)> = vec![];
        for (start, end) in pages.map(|(first, end)| (first * PAGE_BYTES, self.text_bytes().min(end * PAGE_BYTES))) {
            match runs.last_mut() {
                // A view's offset must reach the start of its string.
                Some((_, run)) if start <= run.end && start - run.start < VIEW_BUFFER_BYTES as usize => {
                    run.end = run.end.max(end);
                }
                _ => runs.push((0, start..end)),
            }
        }
        let moved = |(row, &view): (usize, &u128)| match place(view) {
            _ if !is_valid(row) => 0,
            Some(Range { start, .. }) => {
                let run = runs.partition_point(|(_, run)| run.start <= start) - 1;
                let offset = (start - runs[run].1.start) as u32;
                ByteView::from(view).with_buffer_index(run as u32).with_offset(offset).into()
            }
            None => view,
        };
        let text = self.layout.text.filter(|_| !runs.is_empty()).map(|text| self.fetch(text, &runs)).transpose()?;
        Ok((Buffer::from_vec(views.iter().enumerate().map(moved).collect()), text.unwrap_or_default()))
    }
}

/// The views of strings that lie end to end, given their offsets and bytes, and the buffers that the views point into.
fn views_of(gathered: &[Buffer]) -> (Buffer, Vec<Buffer>) {
    let (offsets, bytes): (&[u64], _) = (gathered[0].typed_data(), &gathered[1]);
    let view = |ends: &[u64]| {
        let (buffer, offset) = (ends[0] / VIEW_BUFFER_BYTES, ends[0] % VIEW_BUFFER_BYTES);
        make_view(&bytes[ends[0] as usize..ends[1] as usize], buffer as u32, offset as u32)
    };
    (Buffer::from_vec(offsets.windows(2).map(view).collect()), view_buffers(bytes))
}

impl Rows for DeviceResult {
    fn count(&self) -> usize {
        self.left.end
    }

    fn bytes(&self) -> usize {
        self.left.end * self.layout.columns.iter().map(row_bytes).sum::<usize>() + self.text_bytes()
    }

    fn on_host(&self, rows: Range<usize>) -> Result<RecordBatch> {
        // The strings of neighbouring rows may lie all over the text, so a GPU puts them end to end if it can.
        let widths = self.layout.columns.iter().map(|column| column.ty.is_string().then_some(8)).collect_vec();
        let gathered = self.gather_columns(rows.clone(), &widths, rows.len().next_multiple_of(TILE_ROWS))?;
        let columns =
            || self.layout.columns.iter().enumerate().map(|(at, it)| (it, gathered.get(at).and_then(Option::as_ref)));
        let range = |lane: usize, width: usize| (lane, rows.start * width..rows.end * width);
        let ranges = columns().flat_map(|(column, gathered)| {
            let values = gathered.is_none().then(|| range(column.values, row_bytes(column)));
            values.into_iter().chain(column.validity.map(|lane| range(lane, 1)))
        });
        let mut buffers = self.fetch(self.layout.rows, &ranges.collect_vec())?.into_iter();
        let array = |(column, gathered): (&ResultColumn, Option<&Gathered>)| {
            let values = if gathered.is_none() { buffers.next() } else { None };
            let (mut column, mut values, mut text) = (column.clone(), values.unwrap_or_default(), vec![]);
            let nulls = column.validity.and_then(|_| buffers.next()).map(|bytes| NullBuffer::new(bits(&bytes)));
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            if column.ty.is_string() {
                (values, text) = match gathered {
                    Some(gathered) => views_of(&self.download(&gathered.regions(0, 0, rows.len()))?),
                    None => self.fetch_strings(values.typed_data(), nulls.as_ref())?,
                };
                if !column.ty.is_nested()
                    && !matches!(column.output.arrow, DataType::FixedSizeBinary(_) | DataType::Null)
                {
                    column.output.arrow = column.ty.to_arrow();
                }
            }
            to_array(&column, rows.len(), values, nulls, &text)
                .map_err(|cause| Error::in_column(&column.output.name, cause))
        };
        let arrays: Vec<_> = columns().map(array).try_collect()?;
        let fields = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(Arc::new(Schema::new(fields.collect_vec())), arrays, &options)
            .map_err(Error::internal)
    }

    fn on_device(&self, rows: Range<usize>) -> Option<DeviceSlice> {
        // A device whose memory is the host's hands that over to the result's buffers.
        let address = |id: AllocationId, lane: usize| match self.adopted.iter().find(|(adopted, _)| *adopted == id) {
            Some((_, whole)) => Some(whole.as_ptr() as u64 + self.finished.lanes[id.0].offsets[lane]),
            None => self.lane_address(id, lane),
        };
        let first = |lane, width: usize| Some(address(self.layout.rows, lane)? + (rows.start * width) as u64);
        let column = |column: &ResultColumn| {
            let validity = column.validity.and_then(|lane| first(lane, 1));
            Some(SliceColumn { ty: column.ty, values: first(column.values, row_bytes(column))?, validity })
        };
        let text = self.layout.text.filter(|_| self.text_bytes() > 0).map_or(Some(0), |text| address(text, 0))?;
        Some(DeviceSlice {
            rows: rows.len(),
            columns: self.layout.columns.iter().map(column).collect::<Option<_>>()?,
            text,
        })
    }
}
