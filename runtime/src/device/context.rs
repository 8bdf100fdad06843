//! Where and under what limits a query runs. A context is made at the top and passed down; nothing is ambient.

use std::any::{Any, TypeId};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::CudaStream;
use rustc_hash::FxHashMap;

use super::{Interrupt, Loaded, Queue};
use crate::device::cuda::Cuda;
use crate::device::metered::{Budget, ChargedStacks, Metered};
use crate::{Error, Result};

/// The device, stream, memory limit and deadline of a query.
///
/// Clones are cheap, and share the stream and the memory limit. Any number of threads may use a context at once.
///
/// ```
/// use std::time::Duration;
///
/// use planfuse::ExecutionContext;
///
/// let device = ExecutionContext::cuda(0).unwrap_or_else(|_| ExecutionContext::cpu());
/// let context = device.with_memory_limit(1 << 30).with_timeout(Duration::from_secs(5)).with_query_id("report");
/// assert_eq!(context.query_id(), Some("report"));
/// ```
#[derive(Clone)]
pub struct ExecutionContext {
    queue: Metered,
    /// The same queue, if it is a CUDA stream.
    cuda: Option<Arc<Cuda>>,
    cancellation: Option<CancellationToken>,
    deadline: Option<Instant>,
    query_id: Option<Arc<str>>,
    spill_folder: Option<Arc<Path>>,
    progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    extensions: Arc<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl ExecutionContext {
    /// Runs queries on the threads of rayon's pool.
    #[cfg(feature = "cpu")]
    pub fn cpu() -> Self {
        from_queue(Arc::new(crate::device::cpu::Cpu))
    }

    /// Runs queries on a GPU, in its primary context, on a new non-blocking stream.
    ///
    /// Fails with [`Error::Unavailable`] if the driver or the card is missing. NVRTC is not needed until a query has
    /// to be compiled; see [`Self::load_compiler`].
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let cuda = Arc::new(Cuda::new(ordinal)?);
        Ok(Self { cuda: Some(cuda.clone()), ..from_queue(cuda) })
    }

    /// Orders all work on the caller's stream.
    ///
    /// A stream of another device, or any stream on a CPU context, is an error when this context is used.
    #[must_use]
    pub fn with_stream(self, stream: Arc<CudaStream>) -> Self {
        self.with_cuda(|cuda| cuda.on_stream(stream))
    }

    /// Takes every further stream from `factory`. Scans copy and decode on up to seven, which the context keeps. Another
    /// stops a cancelled query's kernels, so none may wait for the context's own stream.
    #[must_use]
    pub fn with_stream_factory<E: fmt::Display>(
        self,
        factory: impl Fn() -> Result<Arc<CudaStream>, E> + Send + Sync + 'static,
    ) -> Self {
        let factory = move || factory().map_err(|cause| Error::Device(format!("the stream factory failed: {cause}")));
        self.with_cuda(|cuda| Ok(cuda.with_side_streams(Arc::new(factory))))
    }

    /// Bounds the device memory held at any one time through this context and the clones made of it from now on.
    /// A query that needs more runs in parts, and fails with [`Error::OutOfMemory`] only if they cannot be made to fit.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.queue.budget = Some(Arc::new(Budget::new(bytes)));
        self
    }

    /// Where a query that runs in parts keeps the rows for which the host has no room. By default that is the system's
    /// folder for temporary files. The files have no names, so none is ever left behind.
    #[must_use]
    pub fn with_spill_dir(self, folder: impl AsRef<Path>) -> Self {
        Self { spill_folder: Some(folder.as_ref().into()), ..self }
    }

    /// Queries fail with [`Error::Cancelled`] soon after the token is cancelled.
    #[must_use]
    pub fn with_cancellation(self, token: CancellationToken) -> Self {
        Self { cancellation: Some(token), ..self }
    }

    /// Queries fail with [`Error::DeadlineExceeded`] soon after this time.
    #[must_use]
    pub fn with_deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Sets the deadline to this long from now.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), ..self }
    }

    /// Names the query in traces and profiles.
    #[must_use]
    pub fn with_query_id(self, id: impl Into<Arc<str>>) -> Self {
        Self { query_id: Some(id.into()), ..self }
    }

    /// While a query reads tables that are not on the device, calls `report` with the rows that it has read and all
    /// that it expects to. The count starts again for each column that it loads to keep there, and if it must start over.
    #[must_use]
    pub fn with_progress(self, report: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// Attaches a value of the caller's, in place of any other of its type.
    #[must_use]
    pub fn with_extension<T: Any + Send + Sync>(mut self, value: T) -> Self {
        Arc::make_mut(&mut self.extensions).insert(TypeId::of::<T>(), Arc::new(value));
        self
    }

    /// The value of this type that [`Self::with_extension`] attached.
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<&T> {
        self.extensions.get(&TypeId::of::<T>())?.downcast_ref()
    }

    /// The name that [`Self::with_query_id`] gave.
    pub fn query_id(&self) -> Option<&str> {
        self.query_id.as_deref()
    }

    /// The bytes that [`Self::with_memory_limit`] allows.
    pub fn memory_limit(&self) -> Option<usize> {
        self.queue.budget.as_ref().map(|budget| budget.limit)
    }

    /// For people: `cpu`, or such as `cuda:0 (NVIDIA H100 80GB HBM3)`.
    pub fn device_name(&self) -> String {
        let device = self.queue.device();
        match &self.cuda {
            Some(cuda) => format!("{}:{} ({})", device.kind, device.ordinal, cuda.name()),
            None => device.kind.into(),
        }
    }

    /// Such as `sm_90`, for a GPU.
    pub fn architecture(&self) -> Option<String> {
        self.cuda.as_deref().map(Cuda::architecture)
    }

    /// Loads the device's compiler, which the first query that is not from a plan file would otherwise do.
    ///
    /// Fails with [`Error::Unavailable`] if NVRTC is missing, or suits neither the card nor the driver.
    pub fn load_compiler(&self) -> Result<()> {
        self.queue.load_compiler()
    }

    /// For the whole process, names a folder that holds the application's own NVRTC, or NVIDIA's wheel of it.
    ///
    /// Such folders are tried in the order of these calls, before the system's, unless `PLANFUSE_NVRTC` is set. NVRTC is
    /// sought once, when it is first needed, and a later call has no effect.
    pub fn seek_nvrtc_in(folder: impl Into<PathBuf>) {
        crate::device::nvrtc::BUNDLES.lock().push(folder.into());
    }

    /// The stream that orders this context's work, for a GPU. It is valid while this context lives.
    pub fn raw_stream(&self) -> Option<cudarc::driver::sys::CUstream> {
        self.as_cuda().map(Cuda::raw_stream)
    }

    pub(crate) fn as_cuda(&self) -> Option<&Cuda> {
        self.cuda.as_deref()
    }

    /// A context for the same device that has nothing else of the caller's.
    pub(crate) fn on_own_stream(&self) -> Result<Self> {
        match self.cuda {
            Some(_) => Self::cuda(self.queue.device().ordinal),
            None => Ok(from_queue(self.queue.inner.clone())),
        }
    }

    pub(crate) fn spill_folder(&self) -> PathBuf {
        self.spill_folder.as_deref().map_or_else(std::env::temp_dir, Path::to_path_buf)
    }

    pub(crate) fn queue(&self) -> &dyn Queue {
        &self.queue
    }

    /// Memory for a program's constants. Like its kernels they outlast the run, so they do not count against the limit.
    pub(crate) fn allocate_constants(&self, bytes: usize) -> Result<Box<dyn super::Memory>> {
        self.queue.usable()?.allocate(bytes)
    }

    pub(crate) fn charge_stacks(&self, kernel: &Loaded, charged: &mut Option<ChargedStacks>) -> Result<()> {
        self.queue.charge_stacks(kernel, charged)
    }

    /// What queries may use: the limit, or the device's own memory if that is less.
    pub(crate) fn memory_bytes(&self) -> Option<u64> {
        self.queue.memory_bytes().into_iter().chain(self.memory_limit()).min().map(|bytes| bytes as u64)
    }

    /// This context on one of its numbered side streams, if it has streams. Nothing orders the two.
    pub(crate) fn beside(&self, number: usize) -> Result<Self> {
        let side = self.clone();
        let side = if self.cuda.is_some() { side.with_cuda(|cuda| cuda.beside(number)) } else { side };
        side.check().map(|()| side)
    }

    pub(crate) fn report_progress(&self, count: impl FnOnce() -> (u64, u64)) {
        if let Some(report) = &self.progress {
            let (done, total) = count();
            report(done, total);
        }
    }

    /// Waits for the work on the context's stream.
    pub(crate) fn wait(&self) -> Result<()> {
        self.queue.download(&[], &Interrupt::NEVER).map(drop)
    }

    /// Fails if the query should stop, or if the context was set up wrongly.
    pub(crate) fn check(&self) -> Result<()> {
        self.queue.usable()?;
        if self.cancellation.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return Err(Error::Cancelled);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::DeadlineExceeded);
        }
        Ok(())
    }

    pub(crate) fn with_cuda(mut self, change: impl FnOnce(&Cuda) -> Result<Cuda>) -> Self {
        let misplaced = || {
            let device = self.device_name();
            Error::Unavailable(format!("CUDA streams were given to a context for {device}; use ExecutionContext::cuda"))
        };
        match self.cuda.as_deref().ok_or_else(misplaced).and_then(change).map(Arc::new) {
            Ok(cuda) => (self.queue.inner, self.cuda) = (cuda.clone(), Some(cuda)),
            Err(fault) => _ = self.queue.fault.get_or_insert(Arc::new(fault)),
        }
        self
    }
}

impl fmt::Debug for ExecutionContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExecutionContext")
            .field("device", &self.device_name())
            .field("memory_limit", &self.memory_limit())
            .field("deadline", &self.deadline)
            .field("query_id", &self.query_id)
            .finish_non_exhaustive()
    }
}

/// A context on any queue.
pub fn from_queue(queue: Arc<dyn Queue>) -> ExecutionContext {
    ExecutionContext {
        queue: Metered { inner: queue, budget: None, fault: None },
        cuda: None,
        cancellation: None,
        deadline: None,
        query_id: None,
        spill_folder: None,
        progress: None,
        extensions: Arc::default(),
    }
}

/// Stops queries from another thread. Clones share their state, and a cancelled token stays so.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken(Arc<AtomicBool>);

impl CancellationToken {
    /// One that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops the queries whose contexts have this token, and any that start later. It does not wait for them.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Whether it or a clone has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extensions_are_found_by_type_and_clones_keep_their_own() {
        let first = ExecutionContext::cpu().with_extension(1_u8).with_extension("tenant");
        let second = first.clone().with_extension(2_u8);
        assert_eq!((first.extension::<u8>(), second.extension::<u8>()), (Some(&1), Some(&2)));
        assert_eq!((second.extension::<&str>(), second.extension::<u16>()), (Some(&"tenant"), None));
    }

    #[test]
    fn check_reports_cancellation_and_deadlines() {
        let token = CancellationToken::new();
        let context = ExecutionContext::cpu().with_cancellation(token.clone()).with_timeout(Duration::MAX);
        assert!(context.check().is_ok());
        assert!(matches!(context.clone().with_timeout(Duration::ZERO).check(), Err(Error::DeadlineExceeded)));
        token.cancel();
        assert!(matches!(context.check(), Err(Error::Cancelled)));
    }

    #[test]
    fn streams_on_the_cpu_fail_when_the_context_is_used() {
        let context = ExecutionContext::cpu().with_stream_factory(|| Err("unused"));
        assert!(context.check().unwrap_err().to_string().contains("given to a context for cpu"));
        assert!(matches!(context.queue().allocate(8), Err(Error::Unavailable(_))));
    }

    #[test]
    fn a_missing_card_is_unavailable() {
        assert!(matches!(ExecutionContext::cuda(usize::MAX), Err(Error::Unavailable(_))));
    }
}
