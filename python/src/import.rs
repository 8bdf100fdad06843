//! Reads the structs of Arrow's C interface into record batches.

use std::ffi::c_void;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, RecordBatch, RecordBatchOptions, StructArray, make_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use planfuse::{Error, Result};

/// The first fields of the interface's `ArrowArray`, which `FFI_ArrowArray` keeps private.
#[repr(C)]
struct ArrayHead {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const c_void,
    children: *const *mut ArrayHead,
}

pub fn read_stream(stream: FFI_ArrowArrayStream) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    // SAFETY: a stream's schema describes its arrays.
    read_all(stream, read_schema, |array, described, schema| unsafe { read_batch(array, described, schema) })
}

/// Reads the stream of a single column: its field, and its chunks.
pub fn read_column(stream: FFI_ArrowArrayStream) -> Result<(Field, Vec<ArrayRef>)> {
    // SAFETY: as above.
    read_all(stream, read_field, |array, described, _| unsafe { read_array(array, described) }.map(make_array))
}

/// Reads a stream's schema with `describe`, and then each of its arrays with `read`.
fn read_all<S, T>(
    mut stream: FFI_ArrowArrayStream,
    describe: impl FnOnce(&FFI_ArrowSchema) -> Result<S>,
    read: impl Fn(FFI_ArrowArray, &FFI_ArrowSchema, &S) -> Result<T>,
) -> Result<(S, Vec<T>)> {
    let (Some(_), Some(get_schema), Some(get_next)) = (stream.release(), stream.get_schema(), stream.get_next()) else {
        return Err(unreadable("its stream has been read already"));
    };
    let mut described = FFI_ArrowSchema::empty();
    // SAFETY: the stream is live, and the struct is empty, for it to fill.
    check(unsafe { get_schema(&mut stream, &mut described) }, &mut stream)?;
    let (schema, mut arrays) = (describe(&described)?, vec![]);
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as above.
        check(unsafe { get_next(&mut stream, &mut array) }, &mut stream)?;
        if array.is_released() {
            return Ok((schema, arrays));
        }
        arrays.push(read(array, &described, &schema)?);
    }
}

fn check(status: i32, stream: &mut FFI_ArrowArrayStream) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the stream's last call failed, so it gives a C string or null, which is copied before any other call.
    let message = unsafe {
        let text = stream.get_last_error().map(|get| get(stream)).filter(|text| !text.is_null());
        text.map(|text| std::ffi::CStr::from_ptr(text).to_string_lossy().into_owned())
    };
    Err(unreadable(message.unwrap_or_else(|| std::io::Error::from_raw_os_error(status).to_string())))
}

pub fn read_schema(described: &FFI_ArrowSchema) -> Result<SchemaRef> {
    if described.release().is_none() {
        return Err(unreadable("its schema has been read already"));
    }
    if described.format() != "+s" {
        let ty = DataType::try_from(described).map_err(unreadable)?;
        return Err(unreadable(format!("it is a single column of {ty}")));
    }
    described.children().try_for_each(|column| read_field(column).map(drop))?;
    Ok(Arc::new(Schema::try_from(described).map_err(unreadable)?))
}

fn read_field(column: &FFI_ArrowSchema) -> Result<Field> {
    Field::try_from(column).map_err(|_| {
        let (name, format) = (column.name().unwrap_or_default(), column.format());
        unreadable(format!("column {name:?} has a type, {format:?}, that is not Arrow's; drop it or cast it"))
    })
}

/// # Safety
/// `described` describes the array.
unsafe fn read_array(mut array: FFI_ArrowArray, described: &FFI_ArrowSchema) -> Result<ArrayData> {
    if array.is_released() {
        return Err(unreadable("its array has been read already"));
    }
    // SAFETY: the array is live and ours, and the caller vouches for its schema.
    unsafe {
        drop_buffers_of_nulls(&mut *(&raw mut array).cast(), described);
        from_ffi(array, described).map_err(unreadable)
    }
}

/// # Safety
/// `described` describes the array.
pub unsafe fn read_batch(
    array: FFI_ArrowArray,
    described: &FFI_ArrowSchema,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    // SAFETY: as the caller promises.
    let rows = StructArray::from(unsafe { read_array(array, described) }?);
    if rows.null_count() > 0 {
        return Err(unreadable("some of its structs are null"));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(schema.clone(), rows.into_parts().1, &options).map_err(unreadable)
}

/// Polars gives an array of the type Null a buffer, which the `arrow` crate refuses.
///
/// # Safety
/// The array is live.
unsafe fn drop_buffers_of_nulls(array: &mut ArrayHead, described: &FFI_ArrowSchema) {
    if described.format() == "n" {
        array.n_buffers = 0;
    }
    for (position, child) in (0..array.n_children as usize).zip(described.children()) {
        // SAFETY: a live array has that many live children.
        unsafe { drop_buffers_of_nulls(&mut **array.children.add(position), child) };
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Table(format!("cannot read the object as an Arrow table: {cause}"))
}
