//! A device that runs the very CUDA C of a kernel on the host, so that a machine without a GPU can find bugs in it.
//!
//! It reports stray and misaligned accesses, and barriers or warp operations that not all threads reach. It does not
//! reorder memory accesses, so a missing fence goes unnoticed.

mod memory;
mod toolchain;

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use arrow::buffer::Buffer;
use libloading::os::unix::Library;
use planfuse::internals::{DeviceId, Gpu, Interpreted, Interrupt, KernelCache, Loaded, Memory, Queue, Region};
use planfuse::{Error, Result};
use planfuse_compiler::kernel::{Kernel, Target};

pub(crate) use self::toolchain::Toolchain;

const MOST_BLOCKS: u64 = 3;

type Poll = extern "C" fn(&mut Poller);
type Launch = unsafe extern "C" fn(*mut c_void, *const u64, u32, u32, Poll, &mut Poller, &mut [u8; 512]) -> bool;

pub(crate) struct Emulated {
    /// If there is one, NVRTC also compiles each kernel, through this cache.
    nvrtc: Option<KernelCache>,
}

struct Compiled {
    library: Library,
    name: String,
    params: usize,
    block_threads: u32,
}

struct Poller<'a> {
    interrupt: &'a Interrupt<'a>,
    stopped_by: Option<Error>,
}

extern "C" fn poll(poller: &mut Poller) {
    if let (Some(address), Err(cause)) = (poller.interrupt.halt_flag, (poller.interrupt.check)()) {
        let raised = memory::with_bytes(Region { address, bytes: 4 }, |flag| flag.fill(0xff));
        poller.stopped_by.get_or_insert(raised.err().unwrap_or(cause));
    }
}

impl Emulated {
    pub fn new(with_nvrtc: bool) -> Self {
        let folder = || Toolchain::get().ok().map(|toolchain| toolchain.folder.join("cubins"));
        Self { nvrtc: with_nvrtc.then(|| KernelCache::new(folder())) }
    }
}

impl Queue for Emulated {
    fn device(&self) -> DeviceId {
        DeviceId { kind: "emulated", ordinal: self.nvrtc.is_some().into() }
    }

    fn target(&self) -> Target {
        Target::Cuda
    }

    fn load(&self, kernels: &[&Kernel], cache: &KernelCache) -> Result<Vec<Loaded>> {
        let toolchain = Toolchain::get().map_err(Error::Unavailable)?;
        cache.load(self.device(), kernels, |kernel| {
            let (name, block_threads) = (kernel.entry.name.clone(), kernel.block_threads);
            if block_threads == 1 {
                return Err(Error::Internal(format!("kernel {name:?} is scheduled for the CPU")));
            }
            self.nvrtc.iter().try_for_each(|nvrtc| nvrtc.cubin(kernel, "sm_90").map(drop))?;
            let library = toolchain.compile(kernel).map_err(Error::Internal)?;
            Ok(Arc::new(Compiled { library, name, params: kernel.entry.params.len(), block_threads }))
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(memory::Fenced::new(bytes)?))
    }

    fn zero(&self, region: Region) -> Result<()> {
        memory::with_bytes(region, |bytes| bytes.fill(0))
    }

    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        memory::with_bytes(Region { address, bytes: bytes.len() }, |place| place.copy_from_slice(bytes))
    }

    fn launch(&self, kernel: &Loaded, blocks: u64, arguments: &[u64], interrupt: &Interrupt) -> Result<()> {
        let Some(interpreted) = Interpreted::of(kernel) else { return run(kernel, blocks, None, arguments, interrupt) };
        interpreted.launch(self, blocks, arguments, |interpreter, grid, arguments| {
            run(interpreter, grid.blocks.into(), Some(grid.block_threads), arguments, interrupt)
        })?;
        memory::check_margins(arguments).map_err(Error::Device)
    }

    fn download(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        (interrupt.check)()?;
        regions.iter().map(|&region| memory::with_bytes(region, |bytes| Buffer::from_slice_ref(bytes))).collect()
    }
}

impl Gpu for Emulated {
    /// As in `interpret.cu`. It is little enough that some kernels keep their registers in global memory.
    fn most_shared_bytes(&self) -> u32 {
        64 << 10
    }

    fn resident_blocks(&self, _: &Loaded, _: u32, _: u32) -> Result<u64> {
        Ok(MOST_BLOCKS)
    }
}

/// Runs blocks of the kernel's own size, unless `block_threads` gives another.
fn run(
    kernel: &Loaded,
    blocks: u64,
    block_threads: Option<u32>,
    arguments: &[u64],
    interrupt: &Interrupt,
) -> Result<()> {
    let kernel: &Compiled = kernel.code.downcast_ref().ok_or(Error::Internal("a kernel of another device".into()))?;
    let failure = |cause: &str| Error::Device(format!("kernel {:?}: {cause}", kernel.name));
    if arguments.len() != kernel.params {
        return Err(failure(&format!("{} arguments for {} parameters", arguments.len(), kernel.params)));
    }
    let runtime = &Toolchain::get().map_err(Error::Unavailable)?.runtime;
    let (mut poller, mut message) = (Poller { interrupt, stopped_by: None }, [0; 512]);
    let (blocks, missing) = (blocks.clamp(1, MOST_BLOCKS) as u32, |cause| failure(&format!("{cause}")));
    // SAFETY: the symbols have these types in runtime.cpp and shim.h, and there is a word for each parameter.
    let ended = unsafe {
        let launch = runtime.get::<Launch>("emulated_launch").map_err(missing)?;
        let description = kernel.library.get::<*mut c_void>("emulatedKernel").map_err(missing)?;
        launch(
            *description,
            arguments.as_ptr(),
            blocks,
            block_threads.unwrap_or(kernel.block_threads),
            poll,
            &mut poller,
            &mut message,
        )
    };
    if !ended {
        return Err(failure(&CStr::from_bytes_until_nul(&message).unwrap_or_default().to_string_lossy()));
    }
    memory::check_margins(arguments).map_err(|cause| failure(&cause))?;
    poller.stopped_by.map_or(Ok(()), Err)
}
