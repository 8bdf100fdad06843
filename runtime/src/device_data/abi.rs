//! The structures of Arrow's C Device Data Interface, and a consumer's side of its streams.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, null_mut};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};

use super::Device;
use crate::isolate::guard;
use crate::{Error, Result};

/// C's `struct ArrowDeviceArray`. Dropping it releases the array.
#[repr(C)]
#[derive(Debug)]
pub struct ArrowDeviceArray {
    /// Its buffers are on the device, and the rest of it on the host.
    pub array: FFI_ArrowArray,
    /// As in [`Device`].
    pub device_id: i64,
    /// As in [`Device`].
    pub device_type: i32,
    /// Null, or for CUDA the address of a `cudaEvent_t` after which the buffers may be read.
    pub sync_event: *mut c_void,
    reserved: [i64; 3],
}

// SAFETY: the event belongs to the array, which any thread may release.
unsafe impl Send for ArrowDeviceArray {}

impl ArrowDeviceArray {
    /// Wraps an array whose buffers may be read without waiting for an event.
    pub fn new(array: FFI_ArrowArray, Device { device_type, device_id }: Device) -> Self {
        Self { array, device_id, device_type, sync_event: null_mut(), reserved: [0; 3] }
    }

    /// An array in the released state, for a producer to fill.
    pub fn empty() -> Self {
        Self::new(FFI_ArrowArray::empty(), Device { device_type: 0, device_id: 0 })
    }

    /// Moves the array out, and leaves a released one.
    ///
    /// # Safety
    /// The pointer is to a valid structure that nothing else is using.
    pub unsafe fn from_raw(array: *mut Self) -> Self {
        // SAFETY: as the caller promises.
        unsafe { ptr::replace(array, Self::empty()) }
    }

    /// Where its buffers are.
    pub fn device(&self) -> Device {
        Device { device_type: self.device_type, device_id: self.device_id }
    }
}

/// C's `struct ArrowDeviceArrayStream`, as an iterator of its arrays. Dropping it releases the stream.
#[repr(C)]
#[derive(Debug)]
pub struct ArrowDeviceArrayStream {
    pub(super) device_type: i32,
    pub(super) get_schema: Option<unsafe extern "C" fn(*mut Self, *mut FFI_ArrowSchema) -> c_int>,
    pub(super) get_next: Option<unsafe extern "C" fn(*mut Self, *mut ArrowDeviceArray) -> c_int>,
    pub(super) get_last_error: Option<unsafe extern "C" fn(*mut Self) -> *const c_char>,
    pub(super) release: Option<unsafe extern "C" fn(*mut Self)>,
    pub(super) private_data: *mut c_void,
}

// SAFETY: any thread may call a stream, one at a time.
unsafe impl Send for ArrowDeviceArrayStream {}

impl ArrowDeviceArrayStream {
    /// A stream in the released state, for a producer to fill.
    pub fn empty() -> Self {
        Self {
            device_type: 0,
            get_schema: None,
            get_next: None,
            get_last_error: None,
            release: None,
            private_data: null_mut(),
        }
    }

    /// Moves the stream out, and leaves a released one.
    ///
    /// # Safety
    /// The pointer is to a valid structure that nothing else is using.
    pub unsafe fn from_raw(stream: *mut Self) -> Self {
        // SAFETY: as the caller promises.
        unsafe { ptr::replace(stream, Self::empty()) }
    }

    /// The columns of its batches.
    pub fn schema(&mut self) -> Result<SchemaRef> {
        let schema = self.call(self.get_schema, FFI_ArrowSchema::empty())?;
        let unreadable = |cause| Error::Table(format!("the stream's schema is not that of a table: {cause}"));
        guard(|| Schema::try_from(&schema).map(Arc::new).map_err(unreadable))
    }

    fn call<T>(&mut self, callback: Option<unsafe extern "C" fn(*mut Self, *mut T) -> c_int>, mut out: T) -> Result<T> {
        let callback = callback.filter(|_| self.release.is_some());
        let callback = callback.ok_or_else(|| Error::Table("the stream has been released".into()))?;
        // SAFETY: the stream is valid and not released, and `out` is a released structure.
        let code = unsafe { callback(self, &mut out) };
        if code == 0 {
            return Ok(out);
        }
        // SAFETY: the last call has failed. The text, if there is one, ends in a NUL and lives until the next.
        let words = unsafe {
            let words = self.get_last_error.map(|last_error| last_error(self)).filter(|words| !words.is_null());
            words.map(|words| CStr::from_ptr(words).to_string_lossy().into_owned())
        };
        Err(Error::Table(format!("the stream's producer failed: {}", words.unwrap_or(format!("error {code}")))))
    }
}

impl Iterator for ArrowDeviceArrayStream {
    type Item = Result<ArrowDeviceArray>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.call(self.get_next, ArrowDeviceArray::empty());
        next.map(|next| (!next.array.is_released()).then_some(next)).transpose()
    }
}

impl Drop for ArrowDeviceArrayStream {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the stream is valid and not yet released.
            unsafe { release(self) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn the_structures_are_laid_out_as_in_c() {
        let array = [offset_of!(ArrowDeviceArray, device_id), offset_of!(ArrowDeviceArray, sync_event)];
        assert_eq!((array, size_of::<ArrowDeviceArray>()), ([80, 96], 128));
        assert_eq!((offset_of!(ArrowDeviceArrayStream, release), size_of::<ArrowDeviceArrayStream>()), (32, 48));
    }

    #[test]
    fn a_released_stream_is_an_error() {
        assert!(ArrowDeviceArrayStream::empty().schema().unwrap_err().to_string().contains("released"));
    }
}
