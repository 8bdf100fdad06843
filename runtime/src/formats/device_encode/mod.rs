//! What the encoders on a GPU share: their kernels, which are written in `codegen_templates/sink`, and how those see a column.

pub(super) mod text;

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use planfuse_compiler::kernel::Kernel;
use planfuse_compiler::node::Type;
use planfuse_compiler::program::VIEW_BUFFER_BYTES;

use super::encode::{EncodeOptions, SliceColumn};
use crate::Result;
use crate::device::{KernelCache, Launcher, OptionalKernels, Queue};

const MOST_SLICE_ROWS: usize = 1 << 20;
/// The kernels count a slice's bytes in 32 bits.
pub(super) const MOST_ENCODED_BYTES: u64 = 1 << 30;
pub(super) const TOO_LONG: &str = "some rows are far longer than the others";

/// One encoder's kernels, for one write.
pub(super) struct Kernels {
    set: OptionalKernels,
    types: Result<(), &'static str>,
}

impl Kernels {
    pub fn new(
        sources: &'static [Arc<Kernel>],
        options: &EncodeOptions,
        cache: &Arc<KernelCache>,
        queue: &dyn Queue,
    ) -> Self {
        let (set, types) =
            (OptionalKernels::new(sources, options.always_on_device, cache), check_types(&options.schema));
        if types.is_ok() {
            set.request_early(queue);
        }
        Self { set, types }
    }

    /// As [`DeviceEncoder::slice_rows`](super::encode::DeviceEncoder::slice_rows), for slices of up to `slice_bytes`.
    pub fn slice_rows(&self, rows: usize, row_bytes: usize, slice_bytes: usize) -> Result<usize, &'static str> {
        self.types?;
        let is_large = self.set.offer(rows.saturating_mul(row_bytes));
        is_large.then(|| even_slices(rows, row_bytes, slice_bytes)).ok_or("the result is small")
    }

    /// Gives the reason instead, while the host would be done before they are compiled.
    pub fn on<'a>(&self, queue: &'a dyn Queue) -> Result<Result<Launcher<'a>, &'static str>> {
        Ok(self.set.on(queue)?.ok_or("its kernels are still being compiled"))
    }
}

/// How many rows to encode at once, so that all slices of a result are about as long.
fn even_slices(rows: usize, row_bytes: usize, slice_bytes: usize) -> usize {
    let most = (slice_bytes / row_bytes.max(1)).clamp(1, MOST_SLICE_ROWS);
    rows.div_ceil(rows.div_ceil(most).max(1)).max(1)
}

/// Fails unless the kernels can read each column as it is stored, with no cast that could change a value or fail.
fn check_types(schema: &Schema) -> Result<(), &'static str> {
    let is_stored = |data_type: &DataType| match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => true,
        DataType::Timestamp(..) => true,
        DataType::Duration(_) | DataType::Interval(_) | DataType::Time32(_) | DataType::Time64(_) => false,
        other => Type::from_arrow(other).is_some_and(|ty| !ty.is_nested() && ty.to_arrow() == *other),
    };
    let fits = !schema.fields().is_empty() && schema.fields().iter().all(|field| is_stored(field.data_type()));
    fits.then_some(()).ok_or("a column has a type that only the host encodes")
}

/// As in `column.cuh`.
#[derive(Clone, Copy)]
enum Kind {
    Boolean,
    Signed,
    Unsigned,
    Float,
    Decimal,
    Date,
    Timestamp,
    Text,
    Binary,
}

/// The bytes of one row of a result's column on its device.
pub(crate) fn cell_bytes(ty: Type) -> usize {
    ty.to_arrow().primitive_width().unwrap_or(if ty.is_string() { 16 } else { 1 })
}

/// The words of a `Column` in `column.cuh`.
pub(crate) fn column_words(column: &SliceColumn, text: u64) -> [u64; 6] {
    let kind = match column.ty {
        Type::Bool => Kind::Boolean,
        Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64 => Kind::Signed,
        Type::Duration(_) | Type::Interval | Type::Time(_) => Kind::Signed,
        Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64 => Kind::Unsigned,
        Type::Float32 | Type::Float64 => Kind::Float,
        Type::Decimal { .. } => Kind::Decimal,
        Type::Date => Kind::Date,
        Type::Timestamp(..) => Kind::Timestamp,
        Type::Text => Kind::Text,
        Type::Binary | Type::Nested(_) => Kind::Binary,
    };
    [kind as u64, column.values, cell_bytes(column.ty) as u64, column.validity.unwrap_or(0), text, VIEW_BUFFER_BYTES]
}
