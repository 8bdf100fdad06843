//! A result as the structures of Arrow's C Device Data Interface.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use arrow::datatypes::{DataType, Field};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};

use super::{ArrowDeviceArray, ArrowDeviceArrayStream, DeviceTable};
use crate::run::Column;

/// C's `struct ArrowArray`. The `arrow` crate builds one only from buffers that the host can read.
#[repr(C)]
struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut Self,
    dictionary: *mut Self,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

/// What an array points to. Each child holds the table too, since a consumer may keep one and release its parent.
struct Owned {
    buffers: Vec<*const c_void>,
    children: Vec<*mut Array>,
    _text_sizes: Vec<i64>,
    _table: DeviceTable,
}

unsafe extern "C" fn release_array(array: *mut Array) {
    // SAFETY: the consumer releases an array of `DeviceTable::array` once. A child that it has moved has no callback.
    unsafe {
        let owned = Box::from_raw((*array).private_data.cast::<Owned>());
        for &child in &owned.children {
            (*child).release.into_iter().for_each(|release| release(child));
            drop(Box::from_raw(child));
        }
        (*array).release = None;
    }
}

impl DeviceTable {
    /// All the rows, as a struct array of [`Self::schema`]. Nothing is copied, and there is no event to wait for.
    pub fn to_array(&self) -> ArrowDeviceArray {
        let columns = self.0.columns.iter().zip(self.0.schema.fields());
        let children = columns.map(|(column, field)| Box::into_raw(Box::new(self.child(column, field)))).collect();
        let mut array = self.array(0, vec![0], children, vec![]);
        // SAFETY: both types are C's structure, and this one is complete.
        ArrowDeviceArray::new(unsafe { FFI_ArrowArray::from_raw((&raw mut array).cast()) }, self.device())
    }

    /// A stream whose only batch is [`Self::to_array`].
    pub fn to_stream(&self) -> ArrowDeviceArrayStream {
        let state = Box::new(Streamed { table: self.clone(), is_done: false, last_error: None });
        ArrowDeviceArrayStream {
            device_type: self.device().device_type,
            get_schema: Some(get_schema),
            get_next: Some(get_next),
            get_last_error: Some(get_last_error),
            release: Some(release_stream),
            private_data: Box::into_raw(state).cast(),
        }
    }

    fn child(&self, column: &Column, field: &Field) -> Array {
        if let DataType::FixedSizeList(_, count) = field.data_type() {
            let mut items = self.array(0, vec![0, column.values], vec![], vec![]);
            items.length *= i64::from(*count);
            let children = vec![Box::into_raw(Box::new(items))];
            return self.array(column.nulls, vec![column.validity.unwrap_or(0)], children, vec![]);
        }
        let mut buffers = vec![column.validity.unwrap_or(0), column.bits.unwrap_or(column.values)];
        let mut text_sizes = vec![];
        if matches!(field.data_type(), DataType::Utf8View | DataType::BinaryView) {
            // The last buffer has the sizes of the others. Consumers need them to build an array, so it is on the host.
            text_sizes.extend(self.0.text.iter().map(|text| text.bytes as i64));
            buffers.extend(self.0.text.iter().map(|text| text.address).chain([text_sizes.as_ptr() as u64]));
        }
        self.array(column.nulls, buffers, vec![], text_sizes)
    }

    fn array(&self, nulls: usize, buffers: Vec<u64>, children: Vec<*mut Array>, text_sizes: Vec<i64>) -> Array {
        let buffers = buffers.into_iter().map(|address| address as *const c_void).collect();
        let mut owned = Box::new(Owned { buffers, children, _text_sizes: text_sizes, _table: self.clone() });
        Array {
            length: self.0.rows as i64,
            null_count: nulls as i64,
            offset: 0,
            n_buffers: owned.buffers.len() as i64,
            n_children: owned.children.len() as i64,
            buffers: owned.buffers.as_mut_ptr(),
            children: if owned.children.is_empty() { null_mut() } else { owned.children.as_mut_ptr() },
            dictionary: null_mut(),
            release: Some(release_array),
            private_data: Box::into_raw(owned).cast(),
        }
    }
}

struct Streamed {
    table: DeviceTable,
    is_done: bool,
    last_error: Option<CString>,
}

/// # Safety
/// The stream is one of [`DeviceTable::to_stream`], not yet released, and only this thread is calling it.
unsafe fn state<'a>(stream: *mut ArrowDeviceArrayStream) -> &'a mut Streamed {
    // SAFETY: as the caller promises.
    unsafe { &mut *(*stream).private_data.cast() }
}

unsafe extern "C" fn get_schema(stream: *mut ArrowDeviceArrayStream, out: *mut FFI_ArrowSchema) -> c_int {
    const EINVAL: c_int = 22;
    // SAFETY: the interface asks this of the consumer.
    let state = unsafe { state(stream) };
    match FFI_ArrowSchema::try_from(&*state.table.0.schema) {
        Ok(schema) => {
            // SAFETY: the consumer gives room for a schema.
            unsafe { out.write(schema) };
            0
        }
        Err(cause) => {
            state.last_error = CString::new(cause.to_string().replace('\0', " ")).ok();
            EINVAL
        }
    }
}

unsafe extern "C" fn get_next(stream: *mut ArrowDeviceArrayStream, out: *mut ArrowDeviceArray) -> c_int {
    // SAFETY: the interface asks this of the consumer, which also gives room for an array.
    unsafe {
        let state = state(stream);
        out.write(if state.is_done { ArrowDeviceArray::empty() } else { state.table.to_array() });
        state.is_done = true;
    }
    0
}

unsafe extern "C" fn get_last_error(stream: *mut ArrowDeviceArrayStream) -> *const c_char {
    // SAFETY: the interface asks this of the consumer.
    unsafe { state(stream) }.last_error.as_ref().map_or(null(), |words| words.as_ptr())
}

unsafe extern "C" fn release_stream(stream: *mut ArrowDeviceArrayStream) {
    // SAFETY: the consumer releases a stream of `DeviceTable::to_stream` once.
    unsafe {
        drop(Box::from_raw((*stream).private_data.cast::<Streamed>()));
        (*stream).release = None;
    }
}
