//! A queue that counts its memory, and fails when it is told to.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use arrow::buffer::Buffer;
use planfuse::internals::{self, DeviceId, Interrupt, KernelCache, Loaded, Memory, Queue, Region};
use planfuse::{ExecutionContext, Result};
use planfuse_compiler::kernel::{Kernel, Target};

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Allocate,
    Other,
}

/// Is asked before each call, and may fail it.
type Fault = Box<dyn FnMut(Call) -> Result<()> + Send>;

pub struct Faulty {
    beneath: ExecutionContext,
    fault: Mutex<Option<Fault>>,
    held: Arc<AtomicUsize>,
}

impl Faulty {
    pub fn over(context: &ExecutionContext) -> (Arc<Self>, ExecutionContext) {
        let queue = Arc::new(Self { beneath: context.clone(), fault: Mutex::default(), held: Arc::default() });
        (queue.clone(), internals::context_from_queue(queue))
    }

    pub fn inject(&self, fault: impl FnMut(Call) -> Result<()> + Send + 'static) {
        *self.fault.lock().unwrap() = Some(Box::new(fault));
    }

    pub fn heal(&self) {
        self.fault.lock().unwrap().take();
    }

    /// The bytes that are allocated now.
    pub fn held(&self) -> usize {
        self.held.load(SeqCst)
    }

    fn inner(&self) -> &dyn Queue {
        internals::queue(&self.beneath)
    }

    fn ask(&self, call: Call) -> Result<&dyn Queue> {
        self.fault.lock().unwrap().as_mut().map_or(Ok(()), |fault| fault(call)).map(|()| self.inner())
    }
}

impl Queue for Faulty {
    fn device(&self) -> DeviceId {
        self.inner().device()
    }

    fn target(&self) -> Target {
        self.inner().target()
    }

    fn load(&self, kernels: &[&Kernel], cache: &KernelCache) -> Result<Vec<Loaded>> {
        self.ask(Call::Other)?.load(kernels, cache)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let memory = self.ask(Call::Allocate)?.allocate(bytes)?;
        self.held.fetch_add(bytes, SeqCst);
        Ok(Box::new(Counted { memory, bytes, held: self.held.clone() }))
    }

    fn zero(&self, region: Region) -> Result<()> {
        self.ask(Call::Other)?.zero(region)
    }

    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.ask(Call::Other)?.upload(address, bytes)
    }

    fn launch(&self, kernel: &Loaded, blocks: u64, arguments: &[u64], interrupt: &Interrupt) -> Result<()> {
        self.ask(Call::Other)?.launch(kernel, blocks, arguments, interrupt)
    }

    /// A real device, too, has stopped its work by the time that it reports a fault here.
    fn download(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        let buffers = self.inner().download(regions, interrupt)?;
        self.ask(Call::Other).map(|_| buffers)
    }
}

struct Counted {
    memory: Box<dyn Memory>,
    bytes: usize,
    held: Arc<AtomicUsize>,
}

impl Memory for Counted {
    fn address(&self) -> u64 {
        self.memory.address()
    }

    fn detach(&mut self) {
        self.memory.detach();
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes, SeqCst);
    }
}
