//! Rows that wait to be written, and how they are cut into slices.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::formats::DeviceSlice;
use crate::{Error, Result};

/// A slice whose rows turn out to take more than this is encoded in several pieces.
const MOST_PIECE_BYTES: usize = 96 << 20;

/// A result, or a part of one. Many threads take slices of it at once.
pub(crate) trait Rows: Sync {
    fn count(&self) -> usize;

    /// About the memory that all the rows take.
    fn bytes(&self) -> usize;

    /// The batch's names mean nothing, and its strings may be views whatever their type in the result.
    fn on_host(&self, rows: Range<usize>) -> Result<RecordBatch>;

    /// Nothing if the rows are not on a device.
    fn on_device(&self, _rows: Range<usize>) -> Option<DeviceSlice> {
        None
    }

    /// About the memory that one row takes, and at least 1.
    fn row_bytes(&self) -> usize {
        self.bytes().div_ceil(self.count().max(1)).max(1)
    }
}

impl Rows for Vec<RecordBatch> {
    fn count(&self) -> usize {
        self.iter().map(RecordBatch::num_rows).sum()
    }

    fn bytes(&self) -> usize {
        self.iter().map(own_bytes).sum()
    }

    fn on_host(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let (mut parts, mut start) = (vec![], 0);
        for batch in self {
            let own = rows.start.max(start)..rows.end.min(start + batch.num_rows());
            parts.extend((!own.is_empty()).then(|| batch.slice(own.start - start, own.len())));
            start += batch.num_rows();
        }
        concat_batches(self[0].schema_ref(), &parts).map_err(Error::internal)
    }
}

/// The size of a batch's own rows, though its buffers may hold others' too. Rows that share a string each count it.
pub(crate) fn own_bytes(batch: &RecordBatch) -> usize {
    let bytes = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8View => 16 * column.len() + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * column.len() + column.as_binary_view().total_buffer_bytes_used(),
        _ => column.to_data().get_slice_memory_size().unwrap_or(0),
    };
    batch.columns().iter().map(bytes).sum()
}

/// Cuts a range into the fewest of about equal length that have at most `most` rows.
pub(super) fn slices(rows: Range<usize>, most: usize) -> Vec<Range<usize>> {
    let length = rows.len().div_ceil(rows.len().div_ceil(most.max(1)).max(1)).max(1);
    rows.clone().step_by(length).map(|start| start..rows.end.min(start + length)).collect_vec()
}

/// Halves a batch until each piece is small. A few rows may have most of a result's text, or share one long string.
pub(super) fn pieces(batch: RecordBatch) -> Vec<RecordBatch> {
    let (rows, half) = (batch.num_rows(), batch.num_rows() / 2);
    if half == 0 || own_bytes(&batch) <= MOST_PIECE_BYTES {
        return vec![batch];
    }
    [batch.slice(0, half), batch.slice(half, rows - half)].into_iter().flat_map(pieces).collect()
}
