//! Columns to and from DLPack's capsules, in its first and its versioned form.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use arrow::datatypes::DataType;
use planfuse::device_data::{Device, DeviceTable, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;

/// The types that DLPack and Arrow share, each with DLPack's code and number of bits.
const TYPES: [(DataType, u8, u8); 12] = [
    (DataType::Boolean, BOOL, 8),
    (DataType::Int8, INT, 8),
    (DataType::Int16, INT, 16),
    (DataType::Int32, INT, 32),
    (DataType::Int64, INT, 64),
    (DataType::UInt8, UINT, 8),
    (DataType::UInt16, UINT, 16),
    (DataType::UInt32, UINT, 32),
    (DataType::UInt64, UINT, 64),
    (DataType::Float16, FLOAT, 16),
    (DataType::Float32, FLOAT, 32),
    (DataType::Float64, FLOAT, 64),
];

/// C's `DLTensor`, with its device and its type written out.
#[repr(C)]
struct DlTensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

/// C's `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    tensor: DlTensor,
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// C's `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: DlTensor,
}

trait Managed: Sized {
    /// The name of a capsule that no consumer has taken yet.
    const NAME: &CStr;

    fn new(tensor: DlTensor) -> Self;
}

impl Managed for Legacy {
    const NAME: &CStr = c"dltensor";

    fn new(tensor: DlTensor) -> Self {
        Self { tensor, manager: std::ptr::null_mut(), deleter: Some(delete::<Self>) }
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn new(tensor: DlTensor) -> Self {
        Self { major: 1, minor: 0, manager: std::ptr::null_mut(), deleter: Some(delete::<Self>), flags: 0, tensor }
    }
}

/// What a capsule holds, or why that is no column. It stays valid while the capsule lives, which still owns it.
pub fn borrow(capsule: &Bound<'_, PyAny>) -> Result<Tensor, String> {
    let pointer = |name| capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(name)).ok();
    // SAFETY: capsules of these names hold such structures. Every version starts with its number.
    let tensor = unsafe {
        match (pointer(Versioned::NAME), pointer(Legacy::NAME)) {
            (Some(versioned), _) => match versioned.cast::<u32>().read() {
                1 => &versioned.cast::<Versioned>().as_ref().tensor,
                major => return Err(format!("it came in version {major} of DLPack, and planfuse knows version 1")),
            },
            (_, Some(legacy)) => &legacy.cast::<Legacy>().as_ref().tensor,
            _ => return Err("its __dlpack__ gave no unused DLPack capsule".into()),
        }
    };
    let DlTensor { code, bits, lanes, dimensions, device_type, device_id, .. } = *tensor;
    if !matches!(dimensions, 1 | 2) {
        return Err(format!(
            "it has {dimensions} dimensions, and a column has one or two, as x.reshape(len(x), -1) does"
        ));
    }
    let data_type = TYPES.into_iter().find(|it| (it.1, it.2, 1) == (code, bits, lanes)).ok_or_else(|| match code {
        BFLOAT => "planfuse has no bfloat16; convert it to float32".into(),
        COMPLEX => "planfuse has no complex numbers; give x.real and x.imag".into(),
        _ => format!("planfuse has no type for DLPack's code {code} with {lanes} lanes of {bits} bits"),
    })?;
    // SAFETY: a tensor has a size for each dimension, and as many strides unless it has none.
    let each = |words: *mut i64| unsafe { std::slice::from_raw_parts(words, dimensions as usize) };
    let shape = each(tensor.shape);
    let dense = [shape.get(1).copied().unwrap_or(1), 1];
    let strides = if tensor.strides.is_null() { &dense } else { each(tensor.strides) };
    let (device, address) =
        (Device { device_type, device_id: device_id.into() }, (tensor.data as u64).wrapping_add(tensor.byte_offset));
    let size = |dimension: usize| usize::try_from(shape[dimension]).map_err(|_| format!("its shape is {shape:?}"));
    let column = Tensor::new(device, data_type.0, address, size(0)?, strides[0] as isize);
    Ok(if dimensions == 2 { column.with_items(size(1)?, strides[1] as isize) } else { column })
}

/// An exported tensor and what it keeps alive. It holds no Python object, so deleting it needs no GIL.
#[repr(C)]
struct Exported<M> {
    managed: M,
    _shape_and_stride: Vec<i64>,
    _table: DeviceTable,
}

unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: the structure starts a box from `capsule`, and its owner deletes it once.
    drop(unsafe { Box::from_raw(managed.cast::<Exported<M>>()) });
}

/// The capsule's destructor. A consumer renames the capsule when it takes the tensor over, and then deletes it itself.
unsafe extern "C" fn delete_if_unused<M: Managed>(capsule: *mut pyo3::ffi::PyObject) {
    // SAFETY: Python passes the capsule that it is destroying. Neither call sets an exception for a valid one.
    unsafe {
        if pyo3::ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0 {
            delete::<M>(pyo3::ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}

/// A capsule of one of the table's tensors, which keeps the table.
pub fn export<'py>(
    py: Python<'py>,
    table: &DeviceTable,
    tensor: &Tensor,
    versioned: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    if versioned { capsule::<Versioned>(py, table, tensor) } else { capsule::<Legacy>(py, table, tensor) }
}

/// DLPack numbers the host as 0, where Arrow has -1.
pub fn numbers(device: Device) -> (i32, i32) {
    (device.device_type, device.device_id.max(0) as i32)
}

fn capsule<'py, M: Managed>(py: Python<'py>, table: &DeviceTable, tensor: &Tensor) -> PyResult<Bound<'py, PyCapsule>> {
    let unknown = || pyo3::exceptions::PyBufferError::new_err(format!("DLPack has no {}", tensor.data_type));
    let (_, code, bits) = TYPES.into_iter().find(|it| it.0 == tensor.data_type).ok_or_else(unknown)?;
    let ((device_type, device_id), (count, item_stride)) = (numbers(tensor.device), tensor.items.unwrap_or((1, 1)));
    let mut words = vec![tensor.rows as i64, count as i64, tensor.stride as i64, item_stride as i64];
    let (data, shape) = (tensor.address as *mut c_void, words.as_mut_ptr());
    let (strides, dimensions) = (shape.wrapping_add(2), if tensor.items.is_some() { 2 } else { 1 });
    let described =
        DlTensor { data, device_type, device_id, dimensions, code, bits, lanes: 1, shape, strides, byte_offset: 0 };
    let exported = Box::new(Exported { managed: M::new(described), _shape_and_stride: words, _table: table.clone() });
    let exported = NonNull::from(Box::leak(exported)).cast::<c_void>();
    // SAFETY: the box lives until the capsule or its consumer deletes it. If there is no capsule, nothing else has it.
    unsafe {
        let capsule = PyCapsule::new_with_pointer_and_destructor(py, exported, M::NAME, Some(delete_if_unused::<M>));
        capsule.inspect_err(|_| delete::<M>(exported.as_ptr().cast()))
    }
}
