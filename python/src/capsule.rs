//! Tables in host memory, to and from other libraries through Arrow's PyCapsule interface.

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use planfuse::internals::guard;
use planfuse::{Error, Table};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rayon::prelude::*;

use crate::call::call;
use crate::columns::{coded, into_batches};
use crate::error::exception;
use crate::import::{read_batch, read_column, read_schema, read_stream};
use crate::offsets::{converted, schema_with_offsets};

/// Record batches of one schema. They can be exported any number of times, and are never copied.
#[pyclass(frozen, module = "planfuse._native")]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Batches {
    pub fn to_table(&self) -> Table {
        Table::from_batches(self.schema.clone(), self.batches.iter().cloned())
    }
}

#[pymethods]
impl Batches {
    /// Reads the capsule of `__arrow_c_stream__` to its end.
    #[staticmethod]
    fn from_stream(py: Python<'_>, stream: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = take_stream(stream)?;
        call(py, "", || read_stream(stream).map(|(schema, batches)| Self { schema, batches }))
    }

    /// Reads the stream of each column. If it comes with that of a dictionary, it has valid positions in that.
    #[staticmethod]
    fn from_columns(
        py: Python<'_>,
        columns: Vec<(Bound<'_, PyCapsule>, Option<Bound<'_, PyCapsule>>)>,
    ) -> PyResult<Self> {
        let take = |(own, dictionary): &(_, Option<_>)| {
            Ok((take_stream(own)?, dictionary.as_ref().map(take_stream).transpose()?))
        };
        let streams = columns.iter().map(take).collect::<PyResult<Vec<_>>>()?;
        let read = |(own, dictionary)| match dictionary {
            // SAFETY: the positions are trusted as the offsets in any array of the C interface are.
            Some(dictionary) => unsafe { coded(read_column(own)?, read_column(dictionary)?) },
            None => read_column(own),
        };
        call(py, "", || {
            let (schema, batches) = into_batches(streams.into_iter().map(read).collect::<planfuse::Result<_>>()?)?;
            Ok(Self { schema, batches })
        })
    }

    /// Takes the capsules of `__arrow_c_array__`.
    #[staticmethod]
    fn from_array(py: Python<'_>, schema: &Bound<'_, PyCapsule>, array: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let schema = schema.pointer_checked(Some(c"arrow_schema"))?;
        let array = array.pointer_checked(Some(c"arrow_array"))?;
        // SAFETY: capsules of these names hold such structs, which their consumer may move out.
        let (schema, array) = unsafe {
            (FFI_ArrowSchema::from_raw(schema.cast().as_ptr()), FFI_ArrowArray::from_raw(array.cast().as_ptr()))
        };
        call(py, "", move || {
            let columns = read_schema(&schema)?;
            // SAFETY: the schema describes the array, since they were exported as a pair.
            Ok(Self { batches: vec![unsafe { read_batch(array, &schema, &columns) }?], schema: columns })
        })
    }

    /// The same rows with strings as offsets and bytes, in place of views.
    fn with_offsets(&self, py: Python<'_>) -> PyResult<Self> {
        call(py, "", || {
            let schema = schema_with_offsets(&self.schema, &self.batches);
            let batches = self.batches.par_iter().map(|batch| converted(batch, &schema));
            Ok(Self { batches: batches.collect::<planfuse::Result<_>>()?, schema })
        })
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface leaves casting to the consumer, if the producer does not.
        _ = requested_schema;
        export_stream(py, RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone()))
    }
}

fn take_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<FFI_ArrowArrayStream> {
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds such a struct, which its consumer may move out.
    Ok(unsafe { FFI_ArrowArrayStream::from_raw(stream.cast().as_ptr()) })
}

pub fn export_stream(
    py: Python<'_>,
    reader: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    // The consumer's call cannot unwind, so a name that a C string cannot hold must be found here.
    if let Some(field) = reader.schema().fields().iter().find(|field| field.name().contains('\0')) {
        let message = format!("column {:?} has a NUL in its name, which Arrow's C interface cannot pass", field.name());
        return Err(exception(py, &Error::Limit(message), ""));
    }
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
}

pub fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    let exported = guard(|| FFI_ArrowSchema::try_from(schema).map_err(|cause| Error::Limit(cause.to_string())));
    PyCapsule::new_with_value(py, exported.map_err(|cause| exception(py, &cause, ""))?, c"arrow_schema")
}
