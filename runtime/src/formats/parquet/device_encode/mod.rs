//! Encodes a slice of a result as one row group, on a GPU. Each kernel works on all columns at once.
//!
//! 1. `measure` finds each column's statistics and distinct values.
//! 2. `pages` encodes and compresses each column, both with a dictionary and without if either may be the smaller.
//! 3. `assemble` brings the smaller to the host, and adds the pages' headers and the metadata.

mod assemble;
mod measure;
mod pages;
mod statistics;

use std::sync::{Arc, LazyLock};

use parquet::schema::types::SchemaDescPtr;
use planfuse_compiler::kernel::Kernel;

use self::measure::Measured;
use self::pages::Pages;
use super::encode::{descriptor, stored_type};
use crate::Result;
use crate::device::{KernelCache, Queue, kernel};
use crate::formats::device_encode::{Kernels, MOST_ENCODED_BYTES, TOO_LONG};
use crate::formats::encode::{Compression, DeviceEncoder, DeviceSlice, EncodeOptions, Encoded};

/// The most that a row group takes before it is encoded.
const ROW_GROUP_BYTES: usize = 128 << 20;

const MEASURE_TILES: usize = 0;
const WRITE_DICTIONARIES: usize = 1;
const ENCODE_PAGES: usize = 2;
const COMPRESS_SNAPPY: usize = 3;
const CONCATENATE: usize = 4;

static SOURCES: LazyLock<[Arc<Kernel>; 5]> = LazyLock::new(|| {
    [
        kernel!(=> "measure_tiles", 4: "scan/measure.cuh" "sink/column.cuh" "sink/chunk.cuh" "sink/measure_tiles.cu"),
        kernel!(=> "write_dictionaries", 3: "sink/column.cuh" "sink/chunk.cuh" "sink/write_dictionaries.cu"),
        kernel!(=> "encode_pages", 2: "sink/column.cuh" "sink/chunk.cuh" "sink/encode_pages.cu"),
        kernel!(=> "compress_snappy", 2: "sink/column.cuh" "sink/compress_snappy.cu"),
        kernel!(=> "concatenate", 3: "sink/column.cuh" "sink/concatenate.cu"),
    ]
    .map(Arc::new)
});

struct RowGroupEncoder {
    kernels: Kernels,
    schema: SchemaDescPtr,
    compression: Compression,
    needs_casts: bool,
}

pub(super) fn encoder(
    options: &EncodeOptions,
    cache: &Arc<KernelCache>,
    queue: &dyn Queue,
) -> Result<Box<dyn DeviceEncoder>> {
    let (kernels, schema) = (Kernels::new(&*SOURCES, options, cache, queue), descriptor(&options.schema)?);
    let needs_casts = options.schema.fields().iter().any(|it| stored_type(it.data_type()) != *it.data_type());
    Ok(Box::new(RowGroupEncoder { kernels, schema, compression: options.compression, needs_casts }))
}

impl DeviceEncoder for RowGroupEncoder {
    fn slice_rows(&self, rows: usize, row_bytes: usize) -> Result<usize, &'static str> {
        if self.needs_casts {
            return Err("Parquet stores a column in another unit");
        }
        self.kernels.slice_rows(rows, row_bytes, ROW_GROUP_BYTES)
    }

    fn encode(&self, slice: &DeviceSlice, queue: &dyn Queue) -> Result<Result<Encoded, &'static str>> {
        let launcher = match self.kernels.on(queue)? {
            Ok(launcher) => launcher,
            Err(reason) => return Ok(Err(reason)),
        };
        let measured = Measured::new(slice, &self.schema, &launcher)?;
        if measured.columns.iter().map(|column| column.total.bytes).sum::<u64>() > MOST_ENCODED_BYTES {
            return Ok(Err(TOO_LONG));
        }
        let statistics = statistics::of_columns(slice, &measured.columns, &self.schema, queue)?;
        let pages = Pages::new(&measured, self.compression, &launcher)?;
        drop(measured);
        assemble::row_group(&pages, statistics, &self.schema, self.compression, &launcher).map(Ok)
    }
}
