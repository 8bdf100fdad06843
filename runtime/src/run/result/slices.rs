//! Hands a result to a sink, in slices of rows. Only a slice's own strings come to the host with it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN, RecordBatch, RecordBatchOptions};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use planfuse_compiler::program::{AllocationId, ResultColumn, VIEW_BUFFER_BYTES};

use super::{DeviceResult, bits, row_bytes, to_array};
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

impl Rows for DeviceResult {
    fn count(&self) -> usize {
        self.left.end
    }

    fn bytes(&self) -> usize {
        self.left.end * self.layout.columns.iter().map(row_bytes).sum::<usize>() + self.text_bytes()
    }

    fn on_host(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let range = |lane: usize, width: usize| (lane, rows.start * width..rows.end * width);
        let ranges = self.layout.columns.iter().flat_map(|column| {
            [range(column.values, row_bytes(column))].into_iter().chain(column.validity.map(|lane| range(lane, 1)))
        });
        let mut buffers = self.fetch(self.layout.rows, &ranges.collect_vec())?.into_iter();
        let array = |column: &ResultColumn| {
            let (mut column, mut values, mut text) = (column.clone(), buffers.next().unwrap_or_default(), vec![]);
            let nulls = column.validity.and_then(|_| buffers.next()).map(|bytes| NullBuffer::new(bits(&bytes)));
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            if column.ty.is_string() {
                (values, text) = self.fetch_strings(values.typed_data(), nulls.as_ref())?;
                if !matches!(column.output.arrow, DataType::FixedSizeBinary(_) | DataType::Null) {
                    column.output.arrow = column.ty.to_arrow();
                }
            }
            to_array(&column, rows.len(), values, nulls, &text)
                .map_err(|cause| Error::in_column(&column.output.name, cause))
        };
        let arrays: Vec<_> = self.layout.columns.iter().map(array).try_collect()?;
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
