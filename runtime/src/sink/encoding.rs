//! Encodes slices of rows on a GPU or on the host, and counts who did.

use std::ops::Range;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::rows::{Rows, pieces, slices};
use crate::formats::{DeviceEncoder, Encoded, Encoder};
use crate::profiling::nvtx_range;
use crate::{Error, ExecutionContext, Result};

/// What has been encoded so far.
#[derive(Default)]
pub(crate) struct Tally {
    pub device_rows: u64,
    pub host_rows: u64,
    pub escaped_cells: u64,
    /// The reasons that the device's encoder has given, each of which is logged once.
    declined: Vec<String>,
}

/// A format's encoders for one result.
pub(super) struct Encoding {
    pub host: Box<dyn Encoder>,
    pub device: Option<Box<dyn DeviceEncoder>>,
    pub context: ExecutionContext,
    /// For tests, a limit on the rows of a slice.
    pub most_rows: usize,
    pub tally: Mutex<Tally>,
}

/// Some rows of a slice.
pub(super) enum Piece {
    Encoded(Encoded),
    /// Part of a slice too large to hold encoded. It is encoded when its turn to be written has come.
    Waiting(RecordBatch),
}

impl Encoding {
    pub fn host_slice_rows(&self, row_bytes: usize) -> usize {
        self.host.slice_rows(row_bytes).clamp(1, self.most_rows)
    }

    /// The length of the device's slices, if it is to encode these rows.
    pub fn device_slice_rows(&self, rows: &dyn Rows) -> Option<usize> {
        let device = self.device.as_ref().filter(|_| rows.on_device(0..rows.count()).is_some())?;
        let most = device.slice_rows(rows.count(), rows.row_bytes()).inspect_err(|reason| self.note_declined(reason));
        Some(most.ok()?.clamp(1, self.most_rows))
    }

    /// Encodes a slice on a side stream of this number. Nothing if the device declines it.
    pub fn on_device(&self, rows: &dyn Rows, range: Range<usize>, stream: usize) -> Result<Option<Encoded>> {
        let Some((device, slice)) = self.device.as_ref().zip(rows.on_device(range)) else { return Ok(None) };
        let _range = nvtx_range("encode on the device");
        match device.encode(&slice, self.context.beside(stream)?.queue()) {
            Ok(Ok(encoded)) => {
                self.tally.lock().device_rows += slice.rows as u64;
                return Ok(Some(self.counted(encoded)));
            }
            Ok(Err(reason)) => self.note_declined(reason),
            Err(Error::OutOfMemory(reason) | Error::Unavailable(reason)) => self.note_declined(&reason),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Fetches some rows and encodes them, in parallel if they make several of the host's slices.
    pub fn on_host(&self, rows: &dyn Rows, range: Range<usize>, slice_rows: usize) -> Result<Vec<Piece>> {
        let slice = |range| self.start(rows.on_host(range)?);
        let pieces = slices(range, slice_rows).into_par_iter().map(slice).collect::<Result<Vec<_>>>()?;
        Ok(pieces.into_iter().flatten().collect())
    }

    /// Encodes a batch, unless it is so large that its pieces have to wait.
    pub fn start(&self, batch: RecordBatch) -> Result<Vec<Piece>> {
        match &pieces(batch)[..] {
            [whole] => Ok(vec![Piece::Encoded(self.encode(whole)?)]),
            several => Ok(several.iter().cloned().map(Piece::Waiting).collect()),
        }
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        let _range = nvtx_range("encode on the host");
        self.context.check()?;
        self.tally.lock().host_rows += batch.num_rows() as u64;
        self.host.encode(batch).map(|encoded| self.counted(encoded))
    }

    pub fn header(&self) -> Result<Encoded> {
        self.host.header().map(|encoded| self.counted(encoded))
    }

    fn counted(&self, encoded: Encoded) -> Encoded {
        self.tally.lock().escaped_cells += encoded.escaped_cells;
        encoded
    }

    fn note_declined(&self, reason: &str) {
        let declined = &mut self.tally.lock().declined;
        if !declined.iter().any(|known| known == reason) {
            tracing::info!("the host encodes rows in place of the GPU: {reason}");
            declined.push(reason.into());
        }
    }
}
