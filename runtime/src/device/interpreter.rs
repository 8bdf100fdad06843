//! Kernels as bytecode, which need no compiler. The CPU runs it itself, and a GPU runs it through one fixed kernel.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use planfuse_compiler::emit::bytecode::Bytecode;
use planfuse_compiler::emit::bytecode::cuda::{self, Encoded, Workspace};
use planfuse_compiler::kernel::{Kernel, Target};
use rustc_hash::FxHashMap;

use super::{CodeSource, DeviceId, Loaded, Queue, check_arguments};
use crate::{Error, Result};

/// A launch runs fewer blocks rather than take more than this for their arrays and registers. It stands in for the
/// threads' stacks, which are larger, and like them it does not count against a memory limit.
const WORKSPACE_BYTES: u64 = 64 << 20;

pub static INTERPRETER: LazyLock<Arc<Kernel>> = LazyLock::new(|| Arc::new(cuda::interpreter()));
/// The interpreter stays on each GPU for as long as the process lasts, since every session has a use for it.
static LOADED: LazyLock<Mutex<FxHashMap<DeviceId, Loaded>>> = LazyLock::new(Mutex::default);

pub fn interpreter_on(device: DeviceId) -> Option<Loaded> {
    LOADED.lock().get(&device).cloned()
}

pub fn keep_interpreter(device: DeviceId, loaded: impl IntoIterator<Item = Loaded>) {
    for interpreter in loaded {
        LOADED.lock().entry(device).or_insert(interpreter);
    }
}

/// The code of a [`Loaded`] kernel that is interpreted.
pub struct Interpreted {
    pub bytecode: Bytecode,
    /// Nothing on the CPU.
    encoded: Option<Encoded>,
    pub(crate) handover: Handover,
}

/// How a launch on the CPU changes to machine code between two of its blocks.
#[derive(Default)]
pub(crate) struct Handover {
    /// The kernel is being compiled, for which a launch leaves one core free.
    pub is_awaited: AtomicBool,
    pub compiled: OnceLock<Loaded>,
    /// How many launches, in all runs, still have interpreted blocks.
    pub interpreting: AtomicUsize,
}

/// The shape of one launch on a GPU.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: u32,
    pub block_threads: u32,
    /// What a block has beyond the shared arrays that the kernel declares.
    pub shared_bytes: u32,
}

/// What differs between the GPUs that the interpreter runs on.
pub trait Gpu: Queue {
    /// The most shared memory that one block can have.
    fn most_shared_bytes(&self) -> u32;

    /// How many such blocks run at once.
    fn resident_blocks(&self, kernel: &Loaded, block_threads: u32, shared_bytes: u32) -> Result<u64>;
}

impl Interpreted {
    /// Nothing if the kernel has to be compiled.
    pub fn load(kernel: &Kernel, target: Target) -> Result<Option<Loaded>> {
        let start = Instant::now();
        kernel.verify()?;
        let Some(bytecode) = Bytecode::new(kernel, target) else { return Ok(None) };
        let encoded = match target {
            Target::Cpu => None,
            Target::Cuda => match Encoded::new(&bytecode) {
                None => return Ok(None),
                encoded => encoded,
            },
        };
        let code = Arc::new(Self { bytecode, encoded, handover: Handover::default() });
        Ok(Some(Loaded { code, origin: CodeSource::Interpreted, took: start.elapsed() }))
    }

    pub fn of(kernel: &Loaded) -> Option<&Self> {
        kernel.code.downcast_ref()
    }

    /// Copies the bytecode to a GPU, and calls `start` to launch the interpreter on it.
    pub fn launch(
        &self,
        gpu: &impl Gpu,
        blocks: u64,
        arguments: &[u64],
        start: impl FnOnce(&Loaded, Grid, &[u64]) -> Result<()>,
    ) -> Result<()> {
        let (bytecode, block_threads) = (&self.bytecode, self.bytecode.block_threads);
        let (Some(encoded), Some(interpreter)) = (&self.encoded, interpreter_on(gpu.device())) else {
            return Err(Error::internal("a device has no interpreter for a kernel"));
        };
        check_arguments(bytecode.params, arguments)?;
        let with_slots = u64::from(bytecode.shared_bytes) + encoded.slot_bytes;
        let slots_are_shared = with_slots <= gpu.most_shared_bytes().into();
        let shared_bytes = if slots_are_shared { with_slots as u32 } else { bytecode.shared_bytes };
        let block_bytes = encoded.global_bytes(bytecode, slots_are_shared);
        let most = gpu.resident_blocks(&interpreter, block_threads, shared_bytes)?;
        let blocks = blocks.min(most).min(WORKSPACE_BYTES / block_bytes.max(1)).max(1) as u32;

        let image = encoded.image(bytecode, arguments, blocks);
        let image = arrow::datatypes::ToByteSlice::to_byte_slice(&image[..]);
        let image_bytes = image.len().next_multiple_of(256);
        // It is freed on the stream, and so after the kernel.
        let memory = gpu.allocate(image_bytes + block_bytes as usize * blocks as usize)?;
        gpu.upload(memory.address(), image)?;
        let workspace =
            Workspace { slots_are_shared, image: memory.address(), global: memory.address() + image_bytes as u64 };
        start(&interpreter, Grid { blocks, block_threads, shared_bytes }, &encoded.arguments(bytecode, &workspace))
    }
}
