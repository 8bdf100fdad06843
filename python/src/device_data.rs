//! Tables on a device, to and from other libraries through DLPack and Arrow's device capsules.

use arrow::datatypes::SchemaRef;
use arrow::ffi::FFI_ArrowSchema;
use planfuse::Error;
use planfuse::device_data::{self, ArrowDeviceArray, ArrowDeviceArrayStream};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::call;
use crate::capsule::export_schema;
use crate::context::Context;
use crate::dlpack;
use crate::error::exception;
use crate::import::read_schema;
use crate::query::Query;
use crate::session::Session;

const CPU: i32 = 1;
const CUDA_HOST: i32 = 3;

/// A result on its device. Its memory is not freed on the query's stream, so it need not hold the context.
#[pyclass(frozen, module = "planfuse._native")]
pub struct DeviceTable(device_data::DeviceTable);

#[pymethods]
impl DeviceTable {
    #[new]
    fn new(py: Python<'_>, query: &Query, context: &Context) -> PyResult<Self> {
        context.run(py, &query.sql, |context| query.inner.to_device(context)).map(Self)
    }

    #[getter]
    fn num_rows(&self) -> usize {
        self.0.num_rows()
    }

    /// DLPack's device type and id.
    #[getter]
    fn device(&self) -> (i32, i32) {
        dlpack::numbers(self.0.device())
    }

    fn columns(&self) -> Vec<String> {
        self.0.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn export_schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export_schema(py, &self.0.schema())
    }

    fn export_array<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(py, self.0.to_array(), c"arrow_device_array")
    }

    fn export_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(py, self.0.to_stream(), c"arrow_device_array_stream")
    }

    fn export_tensor<'py>(&self, py: Python<'py>, position: usize, versioned: bool) -> PyResult<Bound<'py, PyCapsule>> {
        let tensor = self.0.tensor(position).map_err(|cause| PyBufferError::new_err(cause.to_string()))?;
        dlpack::export(py, &self.0, &tensor, versioned)
    }
}

/// The context's stream as `__dlpack__` takes it, where the default stream is 1.
#[pyfunction]
pub fn dlpack_stream(context: &Context) -> Option<usize> {
    context.inner.raw_stream().map(|stream| (stream as usize).max(1))
}

/// Each capsule's producer must have been given the context's stream.
#[pyfunction]
pub fn register_tensors(
    py: Python<'_>,
    session: &Session,
    name: &str,
    columns: Vec<(String, Bound<'_, PyAny>)>,
    context: &Context,
) -> PyResult<()> {
    let mut tensors = vec![];
    for (name, capsule) in &columns {
        let refused = |cause| exception(py, &Error::Table(format!("column {name:?}: {cause}")), "");
        tensors.push((name.as_str(), dlpack::borrow(capsule).map_err(refused)?));
    }
    // SAFETY: the capsules outlive the call, and their producers have ordered their work before the stream's.
    context.run(py, "", |context| unsafe { session.inner.register_tensors(name, &tensors, context) })
}

/// Takes the capsules of `__arrow_c_device_array__`. `context_for` gets a device's numbers.
#[pyfunction]
pub fn register_device_array(
    session: &Session,
    name: &str,
    schema: &Bound<'_, PyCapsule>,
    array: &Bound<'_, PyCapsule>,
    context_for: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let schema = schema.pointer_checked(Some(c"arrow_schema"))?;
    let array = array.pointer_checked(Some(c"arrow_device_array"))?;
    // SAFETY: capsules of these names hold such structures, which their consumer may move out.
    let (schema, array) = unsafe {
        (FFI_ArrowSchema::from_raw(schema.cast().as_ptr()), ArrowDeviceArray::from_raw(array.cast().as_ptr()))
    };
    let schema = call(context_for.py(), "", move || read_schema(&schema))?;
    register_arrays(session, name, schema, vec![array], context_for)
}

/// As [`register_device_array`], for the capsule of `__arrow_c_device_stream__`.
#[pyfunction]
pub fn register_device_stream(
    session: &Session,
    name: &str,
    stream: &Bound<'_, PyCapsule>,
    context_for: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let stream = stream.pointer_checked(Some(c"arrow_device_array_stream"))?;
    // SAFETY: a capsule of this name holds such a structure, which its consumer may move out.
    let mut stream = unsafe { ArrowDeviceArrayStream::from_raw(stream.cast().as_ptr()) };
    let (schema, arrays) =
        call(context_for.py(), "", move || Ok((stream.schema()?, stream.collect::<Result<_, _>>()?)))?;
    register_arrays(session, name, schema, arrays, context_for)
}

fn register_arrays(
    session: &Session,
    name: &str,
    schema: SchemaRef,
    arrays: Vec<ArrowDeviceArray>,
    context_for: &Bound<'_, PyAny>,
) -> PyResult<()> {
    // Pinned memory needs a GPU only to wait for its event.
    let needs_gpu =
        |it: &&ArrowDeviceArray| it.device_type != CPU && (it.device_type != CUDA_HOST || !it.sync_event.is_null());
    let device = arrays.iter().find(needs_gpu).map_or((CPU, 0), |array| dlpack::numbers(array.device()));
    let context = context_for.call1(device)?.cast_into::<Context>()?;
    context.get().run(context_for.py(), "", |context| {
        // SAFETY: the schema describes the arrays, since they were exported together.
        unsafe { session.inner.register_device_arrays(name, schema, arrays, context) }
    })
}
