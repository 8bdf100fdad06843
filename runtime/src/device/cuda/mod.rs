//! A CUDA stream as a queue. All work is ordered on that stream, and nothing synchronises the device.

mod card;
mod current;
mod download_pool;
mod foreign;
mod module;
mod stacks;
mod staging;
mod transfer;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::buffer::Buffer;
use arrow::datatypes::ToByteSlice;
use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaEvent, CudaStream};
use parking_lot::Mutex;
use planfuse_compiler::emit::cuda::MOST_PARAMS;
use planfuse_compiler::kernel::{Kernel, Target};

pub(crate) use self::card::Card;
use self::card::{Doing, Stream};
use self::current::{Entered, Restoring};
use self::module::Module;
use super::interpreter::{Gpu, Interpreted};
use super::nvrtc::{Nvrtc, Wheel};
use super::{
    Compiler, DeviceId, Images, Interrupt, KernelCache, Loaded, Mark, Memory, Queue, Region, StagingBuffer, unpack,
};
use crate::{Error, ExecutionContext, Result};

pub type StreamFactory = Arc<dyn Fn() -> Result<Arc<CudaStream>> + Send + Sync>;

#[derive(Clone)]
pub struct Cuda {
    card: &'static Card,
    lane: Arc<Lane>,
    side_streams: Option<Arc<Restoring<StreamFactory>>>,
    /// The side streams that scans have taken from the factory so far.
    sides: Arc<Mutex<Vec<Arc<Lane>>>>,
    /// Whether a wait sleeps from the start, because other threads need the cores.
    is_patient: bool,
}

/// A stream, which its allocations keep alive.
struct Lane {
    stream: Stream,
    flags: Restoring<Mutex<Flags>>,
}

/// The halt flags that kernels on the stream poll.
///
/// Allocation is ordered on the stream, so until the stream reaches a flag's first kernel, the flag's bytes may still
/// belong to another query. Each flag therefore has an event, and is raised only after it.
#[derive(Default)]
struct Flags {
    in_use: Vec<(u64, CudaEvent)>,
    spare_events: Vec<CudaEvent>,
}

impl Cuda {
    pub fn new(ordinal: usize) -> Result<Self> {
        let card = Card::get(ordinal)?;
        Ok(Self {
            card,
            lane: Lane::new(card.new_stream()?),
            side_streams: None,
            sides: Arc::default(),
            is_patient: false,
        })
    }

    pub fn name(&self) -> &'static str {
        &self.card.name
    }

    pub fn architecture(&self) -> String {
        format!("sm_{}", self.card.arch)
    }

    pub fn on_stream(&self, stream: Arc<CudaStream>) -> Result<Self> {
        Ok(Self { lane: Lane::new(self.card.admit(stream)?), ..self.clone() })
    }

    pub fn with_side_streams(&self, factory: StreamFactory) -> Self {
        Self { side_streams: Some(Arc::new(Restoring::new(factory))), sides: Arc::default(), ..self.clone() }
    }

    /// A queue on one of the numbered side streams.
    pub fn beside(&self, number: usize) -> Result<Self> {
        let mut sides = self.sides.lock();
        while sides.len() <= number {
            sides.push(Lane::new(self.side_stream()?));
        }
        Ok(Self { lane: sides[number].clone(), is_patient: true, ..self.clone() })
    }

    /// Makes the card's context current for a series of calls, which saves each of them switching to it and back.
    pub fn enter(&self) -> Result<Entered> {
        self.card.enter()
    }

    fn side_stream(&self) -> Result<Stream> {
        let _entered = self.card.enter()?;
        self.side_streams.as_ref().map_or_else(|| self.card.new_stream(), |factory| self.card.admit(factory()?))
    }

    fn note_halt_flag(&self, flag: u64, _: &Entered) -> Result<()> {
        let mut flags = self.lane.flags.lock();
        if flags.in_use.iter().all(|(known, _)| *known != flag) {
            let event = flags.spare_events.pop().map_or_else(|| self.card.new_event(), Ok)?;
            event.record(&self.lane.stream).doing("record an event")?;
            flags.in_use.push((flag, event));
        }
        Ok(())
    }

    fn may_raise(&self, flag: u64, _: &Entered) -> bool {
        self.lane.flags.lock().in_use.iter().any(|(known, reached)| *known == flag && reached.is_complete())
    }
}

impl ExecutionContext {
    /// Orders all work on a stream that another library owns. planfuse never destroys it.
    ///
    /// A stream of another device or context is an error when this context is used.
    ///
    /// # Safety
    ///
    /// `stream` is a valid stream, and stays so while this context, a clone of it, or a query started on it lives.
    #[must_use]
    pub unsafe fn with_raw_stream(self, stream: sys::CUstream) -> Self {
        // SAFETY: the caller keeps the stream alive, and `on_stream` checks whose it is.
        self.with_cuda(|cuda| cuda.on_stream(unsafe { cuda.card.context.wrap_borrowed_stream(stream) }))
    }
}

impl Lane {
    fn new(stream: Stream) -> Arc<Self> {
        Arc::new(Self { stream, flags: Restoring::new(Mutex::default()) })
    }

    fn forget_flags(&self, within: &Range<u64>) {
        let Flags { in_use, spare_events } = &mut *self.flags.lock();
        spare_events.extend(in_use.extract_if(.., |(flag, _)| within.contains(flag)).map(|(_, event)| event));
    }
}

impl Queue for Cuda {
    fn device(&self) -> DeviceId {
        DeviceId { kind: "cuda", ordinal: self.card.context.ordinal() }
    }

    fn target(&self) -> Target {
        Target::Cuda
    }

    fn load(&self, kernels: &[&Kernel], cache: &KernelCache) -> Result<Vec<Loaded>> {
        let card = self.card;
        self.load_compiler()?;
        cache.load_compiled(self.device(), &Compiler::Nvrtc(self.architecture()), kernels, |kernel, cubin| {
            Ok(Arc::new(Module::load(card, kernel, cubin)?))
        })
    }

    fn load_compiler(&self) -> Result<()> {
        let nvrtc = Nvrtc::get()?;
        let older = || format!("install NVRTC 12: {}", Wheel::Cuda12.install_command());
        self.card.check_driver(nvrtc.version.0, older)?;
        nvrtc.options(&self.architecture()).map(drop)
    }

    fn compiler(&self) -> Option<Compiler> {
        self.load_compiler().ok().map(|()| Compiler::Nvrtc(self.architecture()))
    }

    fn load_images(&self, kernels: &[Images], cache: &KernelCache) -> Result<Vec<Loaded>> {
        let card = self.card;
        cache.load_images(self.device(), kernels, |images| {
            card.check_driver(images.cuda, || "compile the plan with an older NVRTC".into())?;
            let image = images.for_card(card.arch).ok_or_else(|| {
                let (name, arch) = (&card.name, self.architecture());
                Error::Unavailable(format!("the plan has no code that {name} can run; compile it with --arch {arch}"))
            })?;
            Ok(Arc::new(Module::load(card, images.kernel, image)?))
        })
    }

    fn registers(&self, kernel: &Loaded) -> Option<u32> {
        unpack(kernel).and_then(Module::registers).ok()
    }

    fn extra_stack_bytes(&self, kernel: &Loaded) -> usize {
        unpack(kernel).map_or(0, |module: &Module| self.card.stacks.extra_bytes(module.stack_bytes))
    }

    fn shrink_stacks(&self) -> Result<()> {
        self.card.stacks.shrink(&self.card.enter()?)
    }

    fn bandwidth(&self) -> Option<f64> {
        self.card.bandwidth()
    }

    fn memory_bytes(&self) -> Option<usize> {
        Some(self.card.memory_bytes)
    }

    fn staging_buffer(&self) -> Result<Box<dyn StagingBuffer + '_>> {
        self.lend_staging_buffer()
    }

    fn mark(&self) -> Result<Mark> {
        let _entered = self.card.enter()?;
        let event = self.card.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT)).doing("create an event")?;
        event.record(&self.lane.stream).doing("record an event")?;
        Ok(Mark::Cuda(Event { card: self.card, event: Restoring::new(event) }))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let (_entered, card, stream) = (self.card.enter()?, self.card, self.lane.stream.cu_stream());
        let no_room = || {
            let (free, total) = card.context.mem_get_info().unwrap_or_default();
            Error::OutOfMemory(format!("cannot allocate {bytes} bytes: {} has {free} of {total} free", card.name))
        };
        // Whole vectors, so that an aligned load of the last bytes stays inside.
        let size = (bytes <= card.memory_bytes).then(|| bytes.max(1).next_multiple_of(16)).ok_or_else(no_room)?;
        let mut address = 0;
        // SAFETY: the pool and the stream are live, and the pointer is to a live variable.
        let mut attempt = || unsafe { sys::cuMemAllocFromPoolAsync(&mut address, size, card.pool, stream) };
        let mut status = attempt();
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            // What the pool keeps may be in pieces. It can give them back once the stream has reached their frees.
            self.lane.stream.synchronize().doing("run the query")?;
            card.trim()?;
            status = attempt();
        }
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Err(no_room());
        }
        status.doing("allocate memory")?;
        Ok(Box::new(DeviceMemory {
            card,
            lane: Some(self.lane.clone()),
            range: address..address + size as u64,
            is_lent: false,
        }))
    }

    fn zero(&self, Region { address, bytes }: Region) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let _entered = self.card.enter()?;
        // SAFETY: the region is live memory of this device.
        unsafe { sys::cuMemsetD8Async(address, 0, bytes, self.lane.stream.cu_stream()) }.doing("clear memory")
    }

    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.send(address, bytes)
    }

    fn copy(&self, Region { address, bytes }: Region, to: u64) -> Result<()> {
        let _entered = self.card.enter()?;
        // SAFETY: both regions are live memory of this device.
        unsafe { sys::cuMemcpyDtoDAsync_v2(to, address, bytes, self.raw_stream()) }.doing("copy on the device")
    }

    fn launch(&self, kernel: &Loaded, blocks: u64, arguments: &[u64], interrupt: &Interrupt) -> Result<()> {
        let (entered, stream) = (self.card.enter()?, &self.lane.stream);
        if let Some(flag) = interrupt.halt_flag {
            self.note_halt_flag(flag, &entered)?;
        }
        if let Some(interpreted) = Interpreted::of(kernel) {
            return interpreted.launch(self, blocks, arguments, |interpreter, grid, arguments| {
                unpack::<Module>(interpreter)?.launch(stream, grid, arguments, None, &entered)
            });
        }
        let module: &Module = unpack(kernel)?;
        if arguments.len() <= MOST_PARAMS {
            return module.launch(stream, module.grid(blocks), arguments, None, &entered);
        }
        // It is freed on the stream, and so after the kernel.
        let later = arguments[MOST_PARAMS..].to_byte_slice();
        let memory = self.allocate(later.len())?;
        self.upload(memory.address(), later)?;
        module.launch(stream, module.grid(blocks), arguments, Some(memory.address()), &entered)
    }

    fn download(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        self.fetch(regions, interrupt, false)
    }

    fn download_recurring(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        self.fetch(regions, interrupt, true)
    }
}

impl Gpu for Cuda {
    fn most_shared_bytes(&self) -> u32 {
        self.card.most_shared_bytes
    }

    fn resident_blocks(&self, kernel: &Loaded, block_threads: u32, shared_bytes: u32) -> Result<u64> {
        unpack::<Module>(kernel)?.resident_blocks(block_threads, shared_bytes)
    }
}

/// An event that tells the time.
pub struct Event {
    card: &'static Card,
    event: Restoring<CudaEvent>,
}

impl Event {
    pub(super) fn since(&self, earlier: &Self) -> Result<Duration> {
        let (start, end) = (&earlier.event, &self.event);
        let (_entered, mut milliseconds) = (self.card.enter()?, 0.0);
        start.synchronize().and_then(|()| end.synchronize()).doing("run the query")?;
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        // cudarc calls a later form of this function, which drivers before CUDA 12.8 lack.
        // SAFETY: the driver is loaded, this is the type that cuda.h declares, and the events are live.
        unsafe {
            let elapsed = sys::culib().get::<Elapsed>(b"cuEventElapsedTime\0");
            let elapsed = elapsed.map_err(|cause| Error::Device(format!("CUDA cannot time a kernel: {cause}")))?;
            elapsed(&mut milliseconds, start.cu_event(), end.cu_event()).doing("time a kernel")?;
        }
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

struct DeviceMemory {
    card: &'static Card,
    /// Nothing once it is detached.
    lane: Option<Arc<Lane>>,
    range: Range<u64>,
    is_lent: bool,
}

impl Memory for DeviceMemory {
    fn address(&self) -> u64 {
        self.range.start
    }

    fn detach(&mut self) {
        if let Some(lane) = self.lane.take() {
            lane.forget_flags(&self.range);
        }
    }

    fn lend(&mut self) {
        self.detach();
        self.is_lent = true;
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        self.lane.iter().for_each(|lane| lane.forget_flags(&self.range));
        let stream = self.lane.as_ref().map_or(&self.card.housekeeping, |lane| &*lane.stream);
        let freed = self.card.enter().and_then(|entered| {
            if self.is_lent {
                self.card.hold_back_housekeeping(&entered)?;
            }
            // SAFETY: the memory is ours, and all work on it is finished or earlier on this stream.
            unsafe { sys::cuMemFreeAsync(self.range.start, stream.cu_stream()) }.doing("free memory")
        });
        if let Err(cause) = freed {
            tracing::debug!("{cause}");
        }
    }
}
