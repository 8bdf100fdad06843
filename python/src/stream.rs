//! A result that waits on its device, and comes to the host a batch at a time.

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use parking_lot::Mutex;
use planfuse::internals::guard;
use planfuse::{BatchStream, Result};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::call;
use crate::capsule::{Batches, export_stream};
use crate::context::Context;
use crate::offsets::{converted, schema_with_offsets};
use crate::process;

#[pyclass(frozen, module = "planfuse._native")]
pub struct Stream {
    schema: SchemaRef,
    /// The batches that are left. `None` once the stream has ended, been closed or been exported.
    rest: Mutex<Option<Rest>>,
}

struct Rest {
    batches: BatchStream,
    /// What the batches are converted to.
    schema: SchemaRef,
    /// Dropped last, since the batches' memory is freed on its CUDA stream.
    _context: Py<Context>,
}

impl Iterator for Rest {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = process::claim().and_then(|()| self.batches.next().transpose()).transpose()?;
        Some(batch.and_then(|batch| guard(|| converted(&batch, &self.schema))))
    }
}

impl Stream {
    pub fn new(batches: BatchStream, context: Py<Context>) -> Self {
        let schema = schema_with_offsets(&batches.schema(), &[]);
        Self { schema: schema.clone(), rest: Mutex::new(Some(Rest { batches, schema, _context: context })) }
    }
}

#[pymethods]
impl Stream {
    fn next_batch(&self, py: Python<'_>) -> PyResult<Option<Batches>> {
        call(py, "", || {
            let mut rest = self.rest.lock();
            let batch = rest.as_mut().and_then(Rest::next).transpose()?;
            rest.take_if(|_| batch.is_none());
            Ok(batch.map(|batch| Batches { schema: self.schema.clone(), batches: vec![batch] }))
        })
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        call(py, "", || {
            self.rest.lock().take();
            Ok(())
        })
    }

    /// Hands the batches that are left to another library.
    fn export<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let rest = call(py, "", || Ok(self.rest.lock().take()))?.into_iter().flatten();
        let batches = rest.map(|batch| batch.map_err(|cause| ArrowError::ExternalError(cause.into())));
        export_stream(py, RecordBatchIterator::new(batches, self.schema.clone()))
    }
}
