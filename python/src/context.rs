//! A device, with the stream and the limits of a `device_context` block.

use std::path::PathBuf;
use std::time::Duration;

use planfuse::{CancellationToken, ExecutionContext, Result};
use pyo3::prelude::*;

use crate::call::call;
use crate::interrupt::Interrupt;

/// Whatever outlives a call and uses the stream, such as a result on the device, must hold this and drop it last.
#[pyclass(frozen, weakref, module = "planfuse._native")]
pub struct Context {
    pub inner: ExecutionContext,
    /// `cpu` or `cuda:N`.
    #[pyo3(get)]
    device: String,
    /// How long each run may take.
    timeout: Option<Duration>,
    /// The object that destroys the stream when it is collected.
    stream_owner: Option<Py<PyAny>>,
}

/// Stops the runs of the contexts that have it, from any thread.
#[pyclass(frozen, module = "planfuse._native")]
pub struct Cancellation(CancellationToken);

#[pymethods]
impl Cancellation {
    #[new]
    fn new() -> Self {
        Self(CancellationToken::new())
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

impl Context {
    /// As [`call`], for work on the device. The timeout and Ctrl-C stop it.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        sql: &str,
        work: impl FnOnce(&ExecutionContext) -> Result<T> + Send,
    ) -> PyResult<T> {
        let interrupt = Interrupt::watch();
        // A signal that came just before would otherwise wait for the query's end.
        py.check_signals()?;
        call(py, sql, move || {
            let context = self.timeout.into_iter().fold(self.inner.clone(), ExecutionContext::with_timeout);
            let outcome =
                work(&interrupt.iter().map(Interrupt::token).fold(context, ExecutionContext::with_cancellation));
            // Python's handlers run next, and may install others.
            drop(interrupt);
            outcome
        })
    }

    fn with(&self, py: Python<'_>, inner: ExecutionContext) -> Self {
        let stream_owner = self.stream_owner.as_ref().map(|owner| owner.clone_ref(py));
        Self { inner, device: self.device.clone(), timeout: self.timeout, stream_owner }
    }
}

#[pymethods]
impl Context {
    /// A GPU on a new stream, or the CPU.
    #[new]
    fn new(py: Python<'_>, gpu: Option<usize>) -> PyResult<Self> {
        let inner = call(py, "", || gpu.map_or_else(|| Ok(ExecutionContext::cpu()), ExecutionContext::cuda))?;
        let device = gpu.map_or("cpu".into(), |ordinal| format!("cuda:{ordinal}"));
        Ok(Self { inner, device, timeout: None, stream_owner: None })
    }

    fn with_stream(&self, py: Python<'_>, handle: usize, owner: Py<PyAny>) -> PyResult<Self> {
        // SAFETY: the stream lives as long as its owner, which is kept. For a bare handle the user vouches.
        let inner = call(py, "", || Ok(unsafe { self.inner.clone().with_raw_stream(handle as _) }))?;
        Ok(Self { stream_owner: Some(owner), ..self.with(py, inner) })
    }

    fn with_memory_limit(&self, py: Python<'_>, bytes: usize) -> Self {
        self.with(py, self.inner.clone().with_memory_limit(bytes))
    }

    fn with_spill_dir(&self, py: Python<'_>, folder: PathBuf) -> Self {
        self.with(py, self.inner.clone().with_spill_dir(folder))
    }

    fn with_timeout(&self, py: Python<'_>, seconds: f64) -> Self {
        // Too long to count is as good as none.
        Self { timeout: Duration::try_from_secs_f64(seconds).ok(), ..self.with(py, self.inner.clone()) }
    }

    fn with_cancellation(&self, py: Python<'_>, cancellation: &Cancellation) -> Self {
        self.with(py, self.inner.clone().with_cancellation(cancellation.0.clone()))
    }

    #[getter]
    fn timeout(&self) -> Option<f64> {
        self.timeout.as_ref().map(Duration::as_secs_f64)
    }

    fn load_compiler(&self, py: Python<'_>) -> PyResult<()> {
        call(py, "", || self.inner.load_compiler())
    }

    #[getter]
    fn memory_limit(&self) -> Option<usize> {
        self.inner.memory_limit()
    }

    /// The bytes that a cluster's tasks are sized for.
    fn memory(&self, py: Python<'_>) -> PyResult<u64> {
        call(py, "", || Ok(planfuse::internals::remote::memory(&self.inner)))
    }

    fn __repr__(&self) -> String {
        format!("<context for {}>", self.inner.device_name())
    }
}
