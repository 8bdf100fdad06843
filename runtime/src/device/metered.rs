//! A queue as a context sees it: held to the context's memory limit, and unusable if the context was set up wrongly.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::buffer::Buffer;
use planfuse_compiler::kernel::{Kernel, Target};

use super::{
    Compiler, DeviceId, Images, Interrupt, KernelCache, Loaded, Mark, Memory, Queue, Region, StagingBuffer, host_memory,
};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Metered {
    pub inner: Arc<dyn Queue>,
    pub budget: Option<Arc<Budget>>,
    /// What every call fails with. Builder methods cannot fail, so their mistakes wait here.
    pub fault: Option<Arc<Error>>,
}

impl Metered {
    pub fn usable(&self) -> Result<&dyn Queue> {
        self.fault.as_deref().map_or(Ok(&*self.inner), |fault| Err(fault.clone()))
    }

    /// Counts the memory that `make` gives against the limit, for as long as it lives.
    fn charged(
        &self,
        bytes: usize,
        make: impl FnOnce(&dyn Queue) -> Result<Box<dyn Memory>>,
    ) -> Result<Box<dyn Memory>> {
        let queue = self.usable()?;
        let Some(budget) = &self.budget else { return make(queue) };
        let charge = budget.charge(bytes)?;
        let memory = make(queue)?;
        // Where the device's memory is the host's, the freed blocks that wait for reuse count against the limit too.
        if queue.memory_bytes().is_none() {
            host_memory::keep_at_most(budget.limit.saturating_sub(budget.used.load(Relaxed)));
        }
        Ok(Box::new(Charged { memory, _charge: charge }))
    }

    /// Under a limit, counts against it what the kernel's stacks need beyond those that are charged already.
    pub fn charge_stacks(&self, kernel: &Loaded, charged: &mut Option<ChargedStacks>) -> Result<()> {
        let Some(budget) = &self.budget else { return Ok(()) };
        let before = charged.iter().flat_map(|stacks| &stacks.charges).map(|charge| charge.bytes).sum();
        let more = self.inner.extra_stack_bytes(kernel).saturating_sub(before);
        if more > 0 {
            let charge = budget.charge(more).map_err(|cause| {
                Error::OutOfMemory(format!(
                    "the query holds so many values for each row that they need stacks: {cause}"
                ))
            })?;
            charged
                .get_or_insert_with(|| ChargedStacks { queue: self.inner.clone(), charges: vec![] })
                .charges
                .push(charge);
        }
        Ok(())
    }
}

impl Queue for Metered {
    fn device(&self) -> DeviceId {
        self.inner.device()
    }

    fn target(&self) -> Target {
        self.inner.target()
    }

    fn load(&self, kernels: &[&Kernel], cache: &KernelCache) -> Result<Vec<Loaded>> {
        self.usable()?.load(kernels, cache)
    }

    fn load_compiler(&self) -> Result<()> {
        self.usable()?.load_compiler()
    }

    fn compiler(&self) -> Option<Compiler> {
        self.inner.compiler()
    }

    fn load_images(&self, kernels: &[Images], cache: &KernelCache) -> Result<Vec<Loaded>> {
        self.usable()?.load_images(kernels, cache)
    }

    fn registers(&self, kernel: &Loaded) -> Option<u32> {
        self.inner.registers(kernel)
    }

    fn bandwidth(&self) -> Option<f64> {
        self.inner.bandwidth()
    }

    fn memory_bytes(&self) -> Option<usize> {
        self.inner.memory_bytes()
    }

    fn staging_buffer(&self) -> Result<Box<dyn StagingBuffer + '_>> {
        self.usable()?.staging_buffer()
    }

    fn mark(&self) -> Result<Mark> {
        self.usable()?.mark()
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        self.charged(bytes, |queue| queue.allocate(bytes))
    }

    fn adopt(&self, bytes: Buffer) -> Result<Box<dyn Memory>> {
        self.charged(bytes.len(), |queue| queue.adopt(bytes))
    }

    fn zero(&self, region: Region) -> Result<()> {
        self.usable()?.zero(region)
    }

    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.usable()?.upload(address, bytes)
    }

    fn copy(&self, from: Region, to: u64) -> Result<()> {
        self.usable()?.copy(from, to)
    }

    fn launch(&self, kernel: &Loaded, blocks: u64, arguments: &[u64], interrupt: &Interrupt) -> Result<()> {
        self.usable()?.launch(kernel, blocks, arguments, interrupt)
    }

    fn download(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        self.usable()?.download(regions, interrupt)
    }

    fn download_recurring(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        self.usable()?.download_recurring(regions, interrupt)
    }
}

pub struct Budget {
    pub limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    fn charge(self: &Arc<Self>, bytes: usize) -> Result<Charge> {
        let limit = self.limit;
        match self.used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|&sum| sum <= limit)) {
            Ok(_) => Ok(Charge { budget: self.clone(), bytes }),
            Err(used) => Err(Error::OutOfMemory(format!(
                "cannot allocate {bytes} bytes: the memory limit is {limit} bytes, and {used} are in use"
            ))),
        }
    }
}

struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

pub struct ChargedStacks {
    queue: Arc<dyn Queue>,
    charges: Vec<Charge>,
}

impl Drop for ChargedStacks {
    fn drop(&mut self) {
        if let Err(cause) = self.queue.shrink_stacks() {
            tracing::warn!("{cause}");
        }
    }
}

struct Charged {
    memory: Box<dyn Memory>,
    _charge: Charge,
}

impl Memory for Charged {
    fn address(&self) -> u64 {
        self.memory.address()
    }

    fn detach(&mut self) {
        self.memory.detach();
    }

    fn lend(&mut self) {
        self.memory.lend();
    }

    fn take_buffer(&mut self) -> Option<Buffer> {
        self.memory.take_buffer()
    }
}
