//! Arrays and tensors in host memory, which become record batches.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, FixedSizeListArray, RecordBatch, RecordBatchOptions, StructArray, make_array,
};
use arrow::buffer::{BooleanBuffer, MutableBuffer};
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, from_ffi_and_data_type};

use super::Tensor;

/// Imports a batch without copying its buffers.
///
/// # Safety
/// The array is a struct array of the schema's columns, in host memory.
pub(super) unsafe fn batch(array: FFI_ArrowArray, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    // SAFETY: as the caller promises.
    let data = unsafe { from_ffi_and_data_type(array, DataType::Struct(schema.fields().clone())) }?;
    data.validate_full()?;
    let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
    RecordBatch::try_new_with_options(schema.clone(), StructArray::from(data).into_parts().1, &options)
}

/// Copies a tensor into an array.
///
/// # Safety
/// The tensor's rows are readable host memory.
pub(super) unsafe fn column(tensor: &Tensor) -> Result<ArrayRef, ArrowError> {
    let width = tensor.data_type.primitive_width().unwrap_or(1);
    let too_large = |cause: String| ArrowError::MemoryError(format!("{} rows: {cause}", tensor.rows));
    let (count, item_stride) = tensor.items.unwrap_or((1, 1));
    let bytes = MutableBuffer::try_from_len_zeroed(tensor.rows.saturating_mul(count * width));
    let mut bytes = bytes.map_err(|cause| too_large(cause.to_string()))?;
    let run = match (item_stride == 1, tensor.stride == count as isize) {
        (true, true) => (tensor.rows * count).max(1),
        (true, false) => count,
        (false, _) => 1,
    };
    for (position, to) in bytes.chunks_exact_mut(run * width).enumerate() {
        let (row, item) = if run == count { (position, 0) } else { (position / count, position % count) };
        let element = tensor.stride.wrapping_mul(row as isize).wrapping_add(item_stride.wrapping_mul(item as isize));
        let from = (tensor.address as *const u8).wrapping_offset(element.wrapping_mul(width as isize));
        // SAFETY: a run is one element of the tensor, or a row or all the rows if their elements lie end to end.
        unsafe { from.copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) };
    }
    if tensor.data_type == DataType::Boolean {
        return Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(tensor.rows, |row| bytes[row] != 0), None)));
    }
    let elements = ArrayData::builder(tensor.data_type.clone()).len(tensor.rows * count).add_buffer(bytes.into());
    let elements = make_array(elements.build()?);
    if tensor.items.is_none() {
        return Ok(elements);
    }
    let item = Arc::new(Field::new_list_field(tensor.data_type.clone(), true));
    Ok(Arc::new(FixedSizeListArray::try_new(item, count as i32, elements, None)?))
}
