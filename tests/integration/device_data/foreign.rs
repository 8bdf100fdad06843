//! Stands in for another library: it puts arrays on a device, and reads exported ones.

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{Field, SchemaRef};
use arrow::ffi::FFI_ArrowArray;
use planfuse::device_data::{ArrowDeviceArray, Device};
use planfuse::internals::{Interrupt, Region, queue};

use super::*;

/// A copy on the device, which the host must not read.
pub fn upload(bytes: &[u8], context: &ExecutionContext) -> Buffer {
    let memory = queue(context).allocate(bytes.len().max(1)).unwrap();
    queue(context).upload(memory.address(), bytes).unwrap();
    let start = NonNull::new(memory.address() as *mut u8).unwrap();
    // SAFETY: the buffer owns the memory, and only its address is used.
    unsafe { Buffer::from_custom_allocation(start, bytes.len(), Arc::new(AssertUnwindSafe(memory))) }
}

pub fn download(address: *const u8, bytes: usize, context: &ExecutionContext) -> Buffer {
    let (region, interrupt) =
        (Region { address: address as u64, bytes }, Interrupt { check: &|| Ok(()), halt_flag: None });
    queue(context).download(&[region], &interrupt).unwrap().remove(0)
}

/// It keeps its offset.
fn moved(data: &ArrayData, context: &ExecutionContext) -> ArrayData {
    let nulls = data.nulls().map(|nulls| {
        let shifted: BooleanBuffer = std::iter::repeat_n(false, data.offset()).chain(nulls).collect();
        let bits = BooleanBuffer::new(upload(shifted.values(), context), data.offset(), data.len());
        // SAFETY: the count is that of the same bits.
        unsafe { NullBuffer::new_unchecked(bits, nulls.null_count()) }
    });
    let parts = ArrayData::builder(data.data_type().clone()).len(data.len()).offset(data.offset()).nulls(nulls);
    let parts = parts.buffers(data.buffers().iter().map(|buffer| upload(buffer, context)).collect());
    // SAFETY: it is laid out as the original is.
    unsafe { parts.child_data(data.child_data().iter().map(|child| moved(child, context)).collect()).build_unchecked() }
}

pub fn on_device(data: &ArrayData, context: &ExecutionContext) -> ArrowDeviceArray {
    ArrowDeviceArray::new(FFI_ArrowArray::new(&moved(data, context)), Device::of(context))
}

/// Some rows of a batch, chosen by offsets: of the struct for three rows, and of its children for the others.
pub fn rows_at(batch: &RecordBatch, first: usize, rows: usize) -> ArrayData {
    let own = first.min(3);
    let children = batch.columns().iter().map(|column| column.to_data().slice(first - own, own + rows));
    let parts = ArrayData::builder(DataType::Struct(batch.schema().fields().clone())).len(rows).offset(own);
    parts.child_data(children.collect()).build().unwrap()
}

pub fn register(
    session: &Session,
    schema: SchemaRef,
    batches: &[ArrayData],
    context: &ExecutionContext,
) -> planfuse::Result<()> {
    // SAFETY: every buffer is on the device, and as large as its array says.
    unsafe { session.register_device_arrays("t", schema, batches.iter().map(|it| on_device(it, context)), context) }
}

pub fn read(exported: &ArrowDeviceArray, schema: &SchemaRef, context: &ExecutionContext) -> RecordBatch {
    assert_eq!((exported.device(), exported.sync_event), (Device::of(context), std::ptr::null_mut()));
    let column = |(position, field): (usize, &Arc<Field>)| {
        let (array, ty) = (exported.array.child(position), field.data_type());
        let (rows, last) = (array.len(), array.num_buffers() - 1);
        let bytes = if *ty == DataType::Boolean { rows.div_ceil(8) } else { rows * ty.primitive_width().unwrap_or(16) };
        // SAFETY: the last buffer of views is on the host, and has a size for each buffer of text.
        let size = |buffer: usize| unsafe { array.buffer(last).cast::<i64>().add(buffer - 2).read() as usize };
        let sizes = [(1, bytes)].into_iter().chain((2..last).map(|buffer| (buffer, size(buffer))));
        let buffers = sizes.map(|(buffer, bytes)| download(array.buffer(buffer), bytes, context)).collect();
        let validity = (!array.buffer(0).is_null()).then(|| download(array.buffer(0), rows.div_ceil(8), context));
        let data = ArrayData::builder(ty.clone()).len(rows).buffers(buffers).null_bit_buffer(validity).build().unwrap();
        assert_eq!(data.null_count(), array.null_count());
        make_array(data)
    };
    RecordBatch::try_new(schema.clone(), schema.fields().iter().enumerate().map(column).collect()).unwrap()
}
