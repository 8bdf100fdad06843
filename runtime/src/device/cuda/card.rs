//! What the process keeps for each GPU until it exits: the primary context, a memory pool and pinned buffers.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError};
use parking_lot::Mutex;
use planfuse_compiler::program::HALT_CANCELLED;

use super::current::{Restore, Restoring};
use super::download_pool::DownloadPool;
use super::stacks::Stacks;
use super::staging::Staging;
use crate::device::nvrtc::OLDEST_ARCHITECTURE;
use crate::{Error, Result};

/// Makes a driver's status an error of ours, which says what could not be done.
pub trait Doing<T> {
    fn doing(self, what: &str) -> Result<T>;
}

impl<T> Doing<T> for Result<T, DriverError> {
    fn doing(self, what: &str) -> Result<T> {
        self.map_err(|cause| {
            let detail = cause.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
            let message = format!("CUDA cannot {what}: {detail} ({:?})", cause.0);
            kind_of(cause.0)(message)
        })
    }
}

fn kind_of(status: CUresult) -> fn(String) -> Error {
    use CUresult::*;
    match status {
        CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory,
        // After any of these, every later call in the context fails in the same way.
        CUDA_ERROR_ECC_UNCORRECTABLE
        | CUDA_ERROR_NVLINK_UNCORRECTABLE
        | CUDA_ERROR_CONTAINED
        | CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_CONTEXT_IS_DESTROYED
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_TENSOR_MEMORY_LEAK
        | CUDA_ERROR_MPS_CLIENT_TERMINATED
        | CUDA_ERROR_EXTERNAL_DEVICE => Error::ContextLost,
        _ => Error::Device,
    }
}

impl Doing<()> for CUresult {
    fn doing(self, what: &str) -> Result<()> {
        self.result().doing(what)
    }
}

pub type Stream = Restoring<Arc<CudaStream>>;

pub struct Card {
    pub context: Arc<CudaContext>,
    pub name: String,
    /// Such as 90, for `sm_90`.
    pub arch: u32,
    /// The newest CUDA that the driver supports, such as 13000.
    pub driver: i32,
    pub multiprocessors: u64,
    pub memory_bytes: usize,
    /// The shared memory that one block can have, if its kernel asks for it.
    pub most_shared_bytes: u32,
    pub pool: sys::CUmemoryPool,
    /// Frees memory that has outlived its stream.
    pub housekeeping: Arc<CudaStream>,
    pub stacks: Stacks,
    pub staging: Staging,
    pub download_pool: DownloadPool,
    /// A pinned word with all bits set. Halting cannot use staging buffers, which may all be waiting on the kernel.
    pub all_ones: *const u32,
}

// SAFETY: the pool's handle and the pinned word may be used from any thread, and the other fields are `Send`.
unsafe impl Send for Card {}
// SAFETY: the driver serialises calls on a pool, the pinned word never changes, and the other fields are `Sync`.
unsafe impl Sync for Card {}

static CARDS: Mutex<BTreeMap<usize, &'static Card>> = Mutex::new(BTreeMap::new());

impl Card {
    /// Every failure is [`Error::Unavailable`].
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        let mut cards = CARDS.lock();
        if let Some(card) = cards.get(&ordinal) {
            return Ok(card);
        }
        let card =
            crate::isolate::guard(|| Self::open(ordinal)).map_err(|cause| Error::Unavailable(cause.to_string()))?;
        Ok(cards.entry(ordinal).or_insert(Box::leak(Box::new(card))))
    }

    /// The cards that the process has used.
    pub fn opened() -> Vec<&'static Self> {
        CARDS.lock().values().copied().collect()
    }

    /// Gives the driver what the pool holds unused, and what kernels have added to the stacks.
    pub fn trim(&self) -> Result<()> {
        let entered = self.enter()?;
        self.stacks.shrink(&entered)?;
        self.housekeeping.synchronize().doing("free memory")?;
        // SAFETY: the pool is live.
        unsafe { sys::cuMemPoolTrimTo(self.pool, 0) }.doing("trim its memory pool")
    }

    /// The driver's version, and the number of cards that it sees.
    pub fn driver() -> Result<(i32, usize)> {
        // SAFETY: this only tries to load the driver's library.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::Unavailable("no NVIDIA driver is installed: libcuda.so cannot be loaded".into()));
        }
        let (count, mut version) = (CudaContext::device_count().doing("start")?, 0);
        // SAFETY: the pointer is to a live variable.
        unsafe { sys::cuDriverGetVersion(&mut version) }.doing("tell its version")?;
        Ok((version, count as usize))
    }

    fn open(ordinal: usize) -> Result<Self> {
        let (driver, count) = Self::driver()?;
        if ordinal >= count {
            return Err(Error::Unavailable(format!("there is no CUDA device {ordinal}: the driver sees {count}")));
        }
        let _restore = Restore::new()?;
        Self::set_up(CudaContext::new(ordinal).doing("open the device")?, driver)
    }

    fn set_up(context: Arc<CudaContext>, driver: i32) -> Result<Self> {
        // SAFETY: tracking guards cudarc's own allocations, and this handle makes none. With it on, cudarc would
        // synchronise the device when the first stream is made.
        unsafe { context.disable_event_tracking() };
        let name = context.name().doing("name the device")?;
        let (major, minor) = context.compute_capability().doing("describe the device")?;
        let arch = (major * 10 + minor) as u32;
        if arch < OLDEST_ARCHITECTURE {
            return Err(Error::Unavailable(format!("{name} is sm_{arch}, older than sm_{OLDEST_ARCHITECTURE}")));
        }
        if !context.has_async_alloc() {
            return Err(Error::Unavailable(format!("{name} does not support stream-ordered memory pools")));
        }
        let attribute = |which| context.attribute(which).doing("describe the device");
        let multiprocessors = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u64;
        let threads = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let stacks = Stacks::new(threads as usize * multiprocessors as usize);
        let most_shared_bytes =
            attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as u32;
        let (mut pool, mut keep_all) = (null_mut(), u64::MAX);
        // SAFETY: zero is a valid value of each property, and the default of those that are not set. The threshold
        // attribute is a `u64`.
        unsafe {
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = context.ordinal() as i32;
            sys::cuMemPoolCreate(&mut pool, &properties).doing("create a memory pool")?;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut keep_all).cast()).doing("set up its memory pool")?;
        }
        let housekeeping = context.new_stream().doing("create a stream")?;
        let (memory_bytes, staging) = (context.total_mem().doing("describe the device")?, Staging::default());
        let mut all_ones: *mut u32 = null_mut();
        // SAFETY: the word is written only once it is allocated.
        unsafe {
            sys::cuMemHostAlloc((&raw mut all_ones).cast(), size_of::<u32>(), 0).doing("pin host memory")?;
            all_ones.write(HALT_CANCELLED);
        }
        let download_pool = DownloadPool::default();
        Ok(Self {
            context,
            name,
            arch,
            driver,
            multiprocessors,
            memory_bytes,
            most_shared_bytes,
            pool,
            housekeeping,
            stacks,
            staging,
            download_pool,
            all_ones,
        })
    }

    /// Fails if the driver is too old for what this major version of NVRTC compiles.
    pub fn check_driver(&self, nvrtc: i32, otherwise: impl FnOnce() -> String) -> Result<()> {
        match self.driver / 1000 {
            supported if supported < nvrtc => Err(Error::Unavailable(format!(
                "the driver supports CUDA {supported}, and cannot run what NVRTC {nvrtc} compiles; \
                 update the driver, or {}",
                otherwise()
            ))),
            _ => Ok(()),
        }
    }

    /// The memory's peak, in bytes a second.
    pub fn bandwidth(&self) -> Option<f64> {
        let attribute = |which| self.context.attribute(which).ok().filter(|&value| value > 0).map(f64::from);
        let kilohertz = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
        Some(2.0 * kilohertz * 1e3 * attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)? / 8.0)
    }

    pub fn new_stream(&self) -> Result<Stream> {
        let _entered = self.enter()?;
        self.context.new_stream().map(Restoring::new).doing("create a stream")
    }

    /// Refuses a stream that our work cannot be ordered on.
    pub fn admit(&self, stream: Arc<CudaStream>) -> Result<Stream> {
        const PER_THREAD: usize = 2;
        let stream = Restoring::new(stream);
        if stream.cu_stream() as usize == PER_THREAD {
            let reason = "CUDA's per-thread default stream cannot be used, since a query works from several threads";
            return Err(Error::Unavailable(reason.into()));
        }
        let (_entered, mut owner) = (self.enter()?, null_mut());
        // SAFETY: the stream is live.
        unsafe { sys::cuStreamGetCtx(stream.cu_stream(), &mut owner) }.doing("inspect the stream")?;
        if owner != self.context.cu_ctx() || stream.context().cu_ctx() != owner {
            let ordinal = self.context.ordinal();
            let reason = format!("the stream does not belong to the primary context of CUDA device {ordinal}");
            return Err(Error::Unavailable(reason));
        }
        Ok(stream)
    }
}
