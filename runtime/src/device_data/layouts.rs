//! Finds where the rows of arrays and tensors lie on a GPU. Only their descriptions are read, which are on the host.

use arrow::datatypes::DataType;
use arrow::ffi::FFI_ArrowArray;

use super::Tensor;
use crate::table::{Kind, Layout, Part};

/// The rows of a column that its struct array covers, or why they cannot be read.
pub(super) fn of_child(parent: &FFI_ArrowArray, position: usize, data_type: &DataType) -> Result<Part, String> {
    let child = parent.child(position);
    let covered = |whole: Layout| match parent.offset().checked_add(parent.len()) {
        Some(end) if end as u64 <= whole.rows => {
            Ok(Layout { first: whole.first + parent.offset() as u64, rows: parent.len() as u64, ..whole })
        }
        _ => Err(format!("it has {} rows, which is too few for its batch", whole.rows)),
    };
    Ok(match (data_type, child.dictionary()) {
        (DataType::Dictionary(keys, values), Some(dictionary)) => {
            Part { values: of_array(dictionary, values)?, keys: Some(covered(of_array(child, keys)?)?) }
        }
        (DataType::Dictionary(..), None) => return Err("its array lacks the dictionary".into()),
        _ => Part { values: covered(of_array(child, data_type)?)?, keys: None },
    })
}

pub(super) fn of_tensor(tensor: &Tensor) -> Result<Part, String> {
    let (kind, width) =
        if tensor.data_type == DataType::Boolean { (Kind::Bytes, 1) } else { cells(&tensor.data_type)? };
    let stride = (tensor.stride as i64).wrapping_mul(width as i64);
    let values = checked(Layout { stride, ..Layout::new(kind, width, tensor.address, tensor.rows as u64) })?;
    Ok(Part { values, keys: None })
}

fn of_array(array: &FFI_ArrowArray, data_type: &DataType) -> Result<Layout, String> {
    let ((kind, width), count) = (cells(data_type)?, array.num_buffers());
    if (array.len() as i64).min(array.offset() as i64) < 0 {
        return Err("its length or offset is negative".into());
    }
    let fits = match kind {
        Kind::Nulls => return Ok(Layout::new(kind, width, 0, array.len() as u64)),
        Kind::Offsets => count == 3,
        Kind::Views => count as i64 >= 3,
        _ => count == 2,
    };
    if !fits {
        return Err(format!("an array of {data_type} cannot have {} buffers", count as i64));
    }
    let address = |buffer: usize| array.buffer(buffer) as u64;
    checked(Layout {
        first: array.offset() as u64,
        validity: if array.null_count_opt() == Some(0) { 0 } else { address(0) },
        // After the buffers of views comes one with their sizes.
        text: (2..count - usize::from(kind == Kind::Views)).map(address).collect(),
        ..Layout::new(kind, width, address(1), array.len() as u64)
    })
}

/// The kind of a type's cells, and their width in bytes.
fn cells(data_type: &DataType) -> Result<(Kind, u64), String> {
    Kind::of(data_type)
        .ok_or_else(|| format!("{data_type} cannot be taken from a GPU; cast the column or leave it out"))
}

/// Refuses a null or misaligned address. Loading from one would ruin the CUDA context for every library in the process.
fn checked(layout: Layout) -> Result<Layout, String> {
    let alignment = if layout.kind == Kind::Views { 4 } else { layout.width.min(8) };
    match layout.cells {
        _ if layout.rows == 0 => Ok(layout),
        0 => Err("its values have no address".into()),
        cells if cells % alignment != 0 => Err(format!("its values are not aligned to {alignment} bytes")),
        _ => Ok(layout),
    }
}
