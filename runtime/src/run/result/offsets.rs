//! Has a GPU put a result's strings end to end, for the columns that are wanted with offsets in place of views.
//!
//! Fewer bytes then cross the bus, and the host neither copies them again nor fetches text that no view needs.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, ToByteSlice};
use itertools::Itertools;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::node::Type;
use planfuse_compiler::program::ResultColumn;

use super::DeviceResult;
use crate::device::{Launcher, Memory, OptionalKernels, Region, kernel, read_words, write_words};
use crate::formats::column_words;
use crate::sink::Rows;
use crate::table::starts;
use crate::{Error, Result};

/// The rows that one block takes.
pub(super) const TILE_ROWS: usize = 1 << 12;

static SOURCES: LazyLock<[Arc<Kernel>; 1]> =
    LazyLock::new(|| [Arc::new(kernel!(=> "gather_strings", 8: "sink/column.cuh" "exchange/gather_strings.cu"))]);

/// One column's offsets and bytes on the device, batch after batch.
pub(super) struct Gathered {
    offsets: Box<dyn Memory>,
    offset_width: usize,
    bytes: Box<dyn Memory>,
    /// Where the bytes of each batch start, and then where the last ends.
    starts: Vec<u64>,
}

impl Gathered {
    /// The two buffers of the batch with this number, which has so many rows from the first on.
    pub fn regions(&self, batch: usize, first: usize, rows: usize) -> [Region; 2] {
        let (start, end, width) = (self.starts[batch], self.starts[batch + 1], self.offset_width);
        [
            Region { address: self.offsets.address() + ((first + batch) * width) as u64, bytes: (rows + 1) * width },
            Region { address: self.bytes.address() + start, bytes: (end - start) as usize },
        ]
    }
}

/// The bytes of one offset, if the column is wanted with any.
pub(super) fn offset_width(column: &ResultColumn) -> Option<usize> {
    match (column.ty, &column.output.arrow) {
        (Type::Text, DataType::Utf8) | (Type::Binary, DataType::Binary) => Some(4),
        (Type::Text, DataType::LargeUtf8) | (Type::Binary, DataType::LargeBinary) => Some(8),
        _ => None,
    }
}

impl DeviceResult {
    /// Has an entry for each column, or none at all if this is work for the host. No row may have been read.
    pub(super) fn gather_strings(&self) -> Result<Vec<Option<Gathered>>> {
        let widths = self.layout.columns.iter().map(offset_width).collect_vec();
        self.gather_columns(0..self.left.end, &widths, self.batch_rows)
    }

    /// The same for some rows, and for those columns that are given the width of an offset.
    pub(super) fn gather_columns(
        &self,
        rows: Range<usize>,
        widths: &[Option<usize>],
        batch_rows: usize,
    ) -> Result<Vec<Option<Gathered>>> {
        let (queue, strings) = (self.context.queue(), widths.iter().flatten().count());
        // The kernel counts rows in 32 bits.
        if queue.target() == Target::Cpu || strings == 0 || rows.is_empty() || rows.len() > u32::MAX as usize {
            return Ok(vec![]);
        }
        let (kernels, is_large) = self.gathering.get_or_init(|| {
            let kernels =
                OptionalKernels::new(&*SOURCES, self.engine.stress.always_encode_on_device, &self.engine.kernels);
            let is_large = kernels.offer(16 * strings * self.left.end + self.text_bytes());
            (kernels, is_large)
        });
        let Some(slice) = self.on_device(rows).filter(|_| *is_large) else { return Ok(vec![]) };
        let gather_all = || {
            let Some(launcher) = kernels.on(queue)? else { return Ok(vec![]) };
            let gather = |(column, width): (_, &Option<usize>)| {
                let column = column_words(column, slice.text);
                width.map(|width| Gathered::new(column, slice.rows, batch_rows, width, &launcher)).transpose()
            };
            slice.columns.iter().zip(widths).map(gather).try_collect()
        };
        match gather_all() {
            Err(Error::OutOfMemory(reason) | Error::Unavailable(reason) | Error::Limit(reason)) => {
                tracing::info!("the host gives the result's strings their offsets: {reason}");
                Ok(vec![])
            }
            gathered => gathered,
        }
    }
}

impl Gathered {
    fn new(column: [u64; 6], rows: usize, batch_rows: usize, offset_width: usize, launcher: &Launcher) -> Result<Self> {
        let queue = launcher.queue;
        let tile_rows = if batch_rows.is_multiple_of(TILE_ROWS) { TILE_ROWS } else { batch_rows };
        let tiles = rows.div_ceil(tile_rows);
        let (column, tile_starts) = (write_words(&column, queue)?, queue.allocate(8 * tiles)?);
        let launch = |offsets, bytes| {
            let input = [column.address(), rows as u64, tile_rows as u64, batch_rows as u64];
            let output = [tile_starts.address(), offsets, offset_width as u64, bytes];
            launcher.launch(0, tiles as u64, &[input, output].concat())
        };
        launch(0, 0)?;

        let sizes = read_words(tile_starts.address(), tiles as u64, queue)?;
        let (words, total) = (starts(sizes.iter().copied()).collect_vec(), sizes.iter().sum());
        let starts = words.iter().copied().step_by(batch_rows / tile_rows).chain([total]).collect_vec();
        if offset_width == 4 && starts.windows(2).any(|batch| batch[1] - batch[0] > i32::MAX as u64) {
            return Err(Error::Limit("a batch has more bytes than its offsets reach".into()));
        }
        queue.upload(tile_starts.address(), words.to_byte_slice())?;
        let offsets = queue.allocate((rows + starts.len() - 1) * offset_width)?;
        let bytes = queue.allocate(total.max(1) as usize)?;
        launch(offsets.address(), bytes.address())?;
        Ok(Self { offsets, offset_width, bytes, starts })
    }
}
