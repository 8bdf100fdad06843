//! Devices: memory, compiled kernels and an ordered queue of work. `unsafe` code lives here and in `device_data`.

mod cache;
mod column;
#[warn(missing_docs)]
mod context;
#[cfg(feature = "cpu")]
pub(crate) mod cpu;
pub(crate) mod cuda;
mod fixed_kernels;
mod host_memory;
pub(crate) mod interpreter;
pub(crate) mod metered;
pub(crate) mod nvrtc;
mod optional_kernels;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayDataBuilder, ArrayRef, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::ToByteSlice;
use arrow::error::ArrowError;
use planfuse_compiler::kernel::{Kernel, Target};

pub use self::cache::{CacheStats, CachedCode, CachedKernel, Compiler, DiskCache, KernelCache};
pub(crate) use self::cache::{Digest, OnDisk, fingerprint, on_compiler_threads};
pub(crate) use self::column::{DeviceColumn, padded};
pub use self::context::{CancellationToken, ExecutionContext, from_queue};
pub(crate) use self::fixed_kernels::{FixedKernel, FixedKernels};
pub(crate) use self::host_memory::{HostBytes, rejoined};
pub(crate) use self::optional_kernels::{Launcher, OptionalKernels, kernel};
use crate::{Error, Result};

/// A launch on the CPU has more blocks than threads, so that a slow block does not leave the other threads idle.
pub(crate) const CPU_BLOCKS_PER_THREAD: usize = 4;

/// Queues with the same id can use each other's memory and kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId {
    pub kind: &'static str,
    pub ordinal: usize,
}

/// An allocation: aligned to 256 bytes, and not initialised. It counts against its context's limit while it lives.
///
/// Dropping it frees it after the work already put on the queue that allocated it, and is safe at any time on any
/// thread, even when the context is gone.
pub trait Memory: Send + Sync {
    fn address(&self) -> u64;

    /// Says that no queue has unfinished work on this memory when it is dropped, so freeing it must not touch the
    /// stream that allocated it, which its owner may have destroyed by then. For memory that outlives a query.
    fn detach(&mut self) {}

    /// As [`Self::detach`], for memory that other libraries will use on streams of their own. It is freed after all the
    /// work that the device has been given when it is dropped.
    fn lend(&mut self) {}

    /// If the host can read this memory, hands it over as a buffer, after which this value must only be dropped.
    /// No work on it may be unfinished, and only the bytes that work has written may be read.
    fn take_buffer(&mut self) -> Option<Buffer> {
        None
    }
}

/// A device's own form of a compiled kernel.
pub type DeviceCode = Arc<dyn Any + Send + Sync>;

/// A kernel that is ready to launch on a device.
#[derive(Clone)]
pub struct Loaded {
    pub code: DeviceCode,
    pub(crate) origin: CodeSource,
    /// The time that it took to compile or read it, and to load it.
    pub(crate) took: Duration,
}

/// Where a kernel's machine code came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CodeSource {
    Compiled,
    Disk,
    Memory,
    PlanFile,
    /// It has none, and runs as bytecode.
    Interpreted,
}

/// A kernel that was compiled ahead of time.
pub struct Images<'a> {
    pub(crate) kernel: &'a Kernel,
    /// The major version of the NVRTC that compiled it.
    pub(crate) cuda: i32,
    /// Each cubin comes with its architecture, such as 90. The oldest is first.
    pub(crate) cubins: Vec<(u32, &'a [u8])>,
    /// The PTX for the oldest of those architectures.
    pub(crate) ptx: &'a [u8],
}

impl Images<'_> {
    /// A cubin runs on later cards of its generation, and PTX on any later card.
    fn for_card(&self, arch: u32) -> Option<&[u8]> {
        let cubin = self.cubins.iter().rfind(|(built, _)| *built <= arch && built / 10 == arch / 10);
        let ptx = self.cubins.first().filter(|(oldest, _)| *oldest <= arch).map(|_| self.ptx);
        cubin.map(|(_, cubin)| *cubin).or(ptx)
    }
}

/// The moment at which a queue gets past the work before it.
pub enum Mark {
    Host(Instant),
    Cuda(cuda::Event),
}

impl Mark {
    /// Waits for both moments.
    pub(crate) fn since(&self, earlier: &Self) -> Result<Duration> {
        match (self, earlier) {
            (Self::Host(later), Self::Host(earlier)) => Ok(*later - *earlier),
            (Self::Cuda(later), Self::Cuda(earlier)) => later.since(earlier),
            _ => Err(Error::Internal("two marks are of different devices".into())),
        }
    }
}

/// Device bytes to bring to the host.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub address: u64,
    pub bytes: usize,
}

/// What lets a waiting host stop running kernels.
pub struct Interrupt<'a> {
    /// Fails once the query should stop.
    pub check: &'a (dyn Fn() -> Result<()> + Sync),
    /// The address of a `u32` that long-running kernels poll. They end soon after all its bits are set.
    pub halt_flag: Option<u64>,
}

impl Interrupt<'_> {
    pub(crate) const NEVER: Self = Self { check: &|| Ok(()), halt_flag: None };
}

/// The size of a [`StagingBuffer`].
pub(crate) const STAGING_BYTES: usize = 2 << 20;

/// Host memory from which a device copies at full speed.
pub trait StagingBuffer {
    fn bytes(&mut self) -> &mut [u8];

    /// Copies its first `len` bytes.
    fn send(self: Box<Self>, address: u64, len: usize) -> Result<()>;
}

struct PlainStagingBuffer<'a, Q: ?Sized>(&'a Q, Vec<u8>);

impl<Q: Queue + ?Sized> StagingBuffer for PlainStagingBuffer<'_, Q> {
    fn bytes(&mut self) -> &mut [u8] {
        &mut self.1
    }

    fn send(self: Box<Self>, address: u64, len: usize) -> Result<()> {
        self.0.upload(address, &self.1[..len])
    }
}

/// Work on one device, carried out in the order of the calls: a CUDA stream, or the CPU's thread pool.
///
/// Addresses come from live [`Memory`] of this device, and kernels stay within what their arguments describe. The
/// trait is private to the workspace because it relies on that.
pub trait Queue: Send + Sync {
    fn device(&self) -> DeviceId;

    fn target(&self) -> Target;

    /// Compiles those kernels that `cache` lacks, in parallel.
    fn load(&self, kernels: &[&Kernel], cache: &KernelCache) -> Result<Vec<Loaded>>;

    /// Fails with [`Error::Unavailable`] unless [`Self::load`] can compile.
    fn load_compiler(&self) -> Result<()> {
        Ok(())
    }

    /// What can compile for this device in the background. [`Self::load`] then finds its output in the cache.
    fn compiler(&self) -> Option<Compiler> {
        None
    }

    /// Compiles nothing, on a device that can run the images. If none fits it, fails with [`Error::Unavailable`].
    fn load_images(&self, kernels: &[Images], cache: &KernelCache) -> Result<Vec<Loaded>> {
        self.load(&kernels.iter().map(|images| images.kernel).collect::<Vec<_>>(), cache)
    }

    /// The registers that one thread of the kernel uses.
    fn registers(&self, _: &Loaded) -> Option<u32> {
        None
    }

    /// The memory that the device reserves by itself once it launches this kernel, for unusually large stacks.
    fn extra_stack_bytes(&self, _: &Loaded) -> usize {
        0
    }

    /// Gives that memory back. It waits for all the device's work.
    fn shrink_stacks(&self) -> Result<()> {
        Ok(())
    }

    /// The memory's peak, in bytes a second.
    fn bandwidth(&self) -> Option<f64> {
        None
    }

    /// The size of the memory, if the device has its own.
    fn memory_bytes(&self) -> Option<usize> {
        None
    }

    /// The default suits a queue whose calls do their work before they return.
    fn mark(&self) -> Result<Mark> {
        Ok(Mark::Host(Instant::now()))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>>;

    fn zero(&self, region: Region) -> Result<()>;

    /// `bytes` may be dropped as soon as this returns.
    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()>;

    /// Memory that holds these bytes, for kernels to read but not to write. The CPU reads them where they are.
    fn adopt(&self, bytes: Buffer) -> Result<Box<dyn Memory>> {
        let memory = self.allocate(bytes.len())?;
        self.upload(memory.address(), &bytes).map(|()| memory)
    }

    /// Between regions that lie apart. The default suits a device whose memory is the host's.
    fn copy(&self, from: Region, to: u64) -> Result<()> {
        self.download(&[from], &Interrupt::NEVER)?.iter().try_for_each(|bytes| self.upload(to, bytes))
    }

    /// For bytes that can be made in place, which saves [`Self::upload`]'s copy.
    fn staging_buffer(&self) -> Result<Box<dyn StagingBuffer + '_>> {
        Ok(Box::new(PlainStagingBuffer(self, vec![0; STAGING_BYTES])))
    }

    /// Runs between 1 and `blocks` blocks: kernels stride over their work, so the device picks how many keep it busy.
    fn launch(&self, kernel: &Loaded, blocks: u64, arguments: &[u64], interrupt: &Interrupt) -> Result<()>;

    /// Waits for all earlier work, then yields each region, aligned to 16 bytes. If it is interrupted, it raises the
    /// halt flag and still waits before it fails.
    fn download(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>>;

    /// As [`Self::download`], for the result of a query that runs again and again. It may take long to prepare memory
    /// that makes later ones faster.
    fn download_recurring(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        self.download(regions, interrupt)
    }
}

/// The start of each of some consecutive runs with these lengths: their exclusive prefix sums.
pub(crate) fn starts<T: Copy + Default + std::ops::Add<Output = T>>(
    lengths: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = T> {
    lengths.into_iter().scan(T::default(), |start, length| Some(std::mem::replace(start, *start + length)))
}

pub(crate) fn zeros(bytes: u64, queue: &dyn Queue) -> Result<Box<dyn Memory>> {
    let memory = queue.allocate(bytes.max(1) as usize)?;
    queue.zero(Region { address: memory.address(), bytes: bytes as usize }).map(|()| memory)
}

/// Waits for the queue, and reads words.
pub(crate) fn read_words(address: u64, words: u64, queue: &dyn Queue) -> Result<Vec<u64>> {
    let region = Region { address, bytes: 8 * words as usize };
    let buffers = queue.download(&[region], &Interrupt::NEVER)?;
    Ok(buffers.iter().flat_map(|buffer| buffer.as_chunks().0).map(|word| u64::from_le_bytes(*word)).collect())
}

pub(crate) fn write_words(words: &[u64], queue: &dyn Queue) -> Result<Box<dyn Memory>> {
    let memory = queue.allocate(8 * words.len().max(1))?;
    queue.upload(memory.address(), words.to_byte_slice()).map(|()| memory)
}

/// A buffer of host memory, which `owner` frees.
///
/// # Safety
/// The bytes at the address live as long as the owner does, and nothing writes them any more.
unsafe fn owned_buffer(address: u64, bytes: usize, owner: impl Send + Sync + 'static) -> Option<Buffer> {
    let (start, owner) = (NonNull::new(address as *mut u8)?, Arc::new(AssertUnwindSafe(owner)));
    // SAFETY: as the caller promises.
    Some(unsafe { Buffer::from_custom_allocation(start, bytes, owner) })
}

/// The device's own form of a loaded kernel.
fn unpack<T: 'static>(kernel: &Loaded) -> Result<&T> {
    kernel.code.downcast_ref().ok_or_else(|| Error::Internal("a kernel was loaded on another kind of device".into()))
}

fn check_arguments(params: usize, arguments: &[u64]) -> Result<()> {
    if arguments.len() == params {
        return Ok(());
    }
    Err(Error::Internal(format!("a kernel with {params} parameters was given {} arguments", arguments.len())))
}

/// An array of what a result kernel wrote. Only its layout is checked, because checking each string would take ten
/// times as long as fetching it. The tests check them all.
pub(crate) fn written_array(parts: ArrayDataBuilder) -> Result<ArrayRef, ArrowError> {
    // SAFETY: the layout is checked before any use. The kernel writes a whole view for each row, into the text that
    // came with it, and its text is valid UTF-8 because the input's is and strings are cut only between characters.
    let data = unsafe { parts.build_unchecked() };
    data.validate().map(|()| make_array(data))
}

#[cfg(test)]
mod tests {
    use planfuse_compiler::kernel::Builder;

    use super::*;

    #[test]
    fn a_card_gets_the_nearest_cubin_of_its_generation_or_else_ptx() {
        let kernel = Builder::default().finish("empty", 32);
        let images =
            Images { kernel: &kernel, cuda: 13, cubins: vec![(80, b"80"), (86, b"86"), (103, b"103")], ptx: b"ptx" };
        let chosen = [75, 80, 89, 90, 100, 103, 120]
            .map(|arch| str::from_utf8(images.for_card(arch).unwrap_or(b"none")).unwrap());
        assert_eq!(chosen, ["none", "80", "86", "ptx", "ptx", "103", "ptx"]);
    }
}
