//! The CPU as a device. Each call does its work before it returns, on rayon's pool if there is enough of it.

mod watchdog;

use std::iter::from_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::buffer::{Buffer, MutableBuffer};
use planfuse_compiler::emit::llvm::MachineCode;
use planfuse_compiler::kernel::{Kernel, Target};
use rayon::prelude::*;

use super::interpreter::Interpreted;
use super::{
    CPU_BLOCKS_PER_THREAD, Compiler, DeviceId, Interrupt, KernelCache, Loaded, Memory, Queue, Region, check_arguments,
    unpack,
};
use crate::Result;

/// An interpreted launch can change to machine code only between blocks, so it has more.
const INTERPRETED_BLOCKS_PER_THREAD: usize = 64;
/// What one thread fills or copies at a time.
const SLICE_BYTES: usize = 2 << 20;

pub struct Cpu;

struct Compiled {
    code: MachineCode,
    params: usize,
}

impl Memory for Buffer {
    fn address(&self) -> u64 {
        self.as_ptr() as u64
    }
}

impl Queue for Cpu {
    fn device(&self) -> DeviceId {
        DeviceId { kind: "cpu", ordinal: 0 }
    }

    fn target(&self) -> Target {
        Target::Cpu
    }

    fn load(&self, kernels: &[&Kernel], cache: &KernelCache) -> Result<Vec<Loaded>> {
        cache.load_compiled(self.device(), &Compiler::Llvm, kernels, |kernel, object| {
            // SAFETY: the cache's key covers the kernel and the settings, and it checks what it reads from disk.
            let code = unsafe { MachineCode::load(kernel, object) }?;
            Ok(Arc::new(Compiled { code, params: kernel.entry.params.len() }))
        })
    }

    fn compiler(&self) -> Option<Compiler> {
        Some(Compiler::Llvm)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(super::host_memory::allocate(bytes)?))
    }

    fn zero(&self, region: Region) -> Result<()> {
        // SAFETY: the region is live memory of this device.
        in_slices(region.bytes, |start, len| unsafe { (region.address as *mut u8).add(start).write_bytes(0, len) });
        Ok(())
    }

    fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the address is live memory of this device with room for the bytes.
        unsafe { copy(bytes.as_ptr() as u64, address, bytes.len()) };
        Ok(())
    }

    fn adopt(&self, bytes: Buffer) -> Result<Box<dyn Memory>> {
        Ok(Box::new(bytes))
    }

    fn launch(&self, kernel: &Loaded, blocks: u64, arguments: &[u64], interrupt: &Interrupt) -> Result<()> {
        (interrupt.check)()?;
        let Some(interpreted) = Interpreted::of(kernel) else {
            return run_compiled(kernel, &Grid::new(blocks, CPU_BLOCKS_PER_THREAD), arguments, interrupt);
        };
        let grid = Grid::new(blocks, INTERPRETED_BLOCKS_PER_THREAD);
        run_interpreted(interpreted, &grid, arguments, interrupt)?;
        // The two forms never run at once, since a cancelled interpreter stops even while it holds a lock.
        match interpreted.handover.compiled.get().filter(|_| grid.has_more()) {
            Some(compiled) => run_compiled(compiled, &grid, arguments, interrupt),
            None => Ok(()),
        }
    }

    fn download(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        (interrupt.check)()?;
        let fetch = |region: &Region| {
            let mut buffer = MutableBuffer::with_capacity(region.bytes);
            // SAFETY: the region is live memory of this device, and the copy fills the buffer up to its new length.
            unsafe {
                copy(region.address, buffer.as_mut_ptr() as u64, region.bytes);
                buffer.set_len(region.bytes);
            }
            buffer.into()
        };
        Ok(regions.iter().map(fetch).collect())
    }
}

/// The blocks of one launch. They start in order, so one that waits for an earlier block waits for one that has started.
struct Grid {
    blocks: u32,
    next: AtomicU32,
}

impl Grid {
    fn new(most: u64, per_thread: usize) -> Self {
        Self { blocks: most.clamp(1, (rayon::current_num_threads() * per_thread) as u64) as u32, next: 0.into() }
    }

    fn take(&self) -> Option<u32> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&block| block < self.blocks)
    }

    fn has_more(&self) -> bool {
        self.next.load(Relaxed) < self.blocks
    }

    /// Calls `work` on as many threads as can have a block, each with its number.
    fn run(&self, interrupt: &Interrupt, work: impl Fn(usize) + Sync) -> Result<()> {
        watchdog::watch(interrupt, || match rayon::current_num_threads().min(self.blocks as usize) {
            1 => work(0),
            threads => (0..threads).into_par_iter().with_max_len(1).for_each(&work),
        })
    }
}

fn run_compiled(kernel: &Loaded, grid: &Grid, arguments: &[u64], interrupt: &Interrupt) -> Result<()> {
    let kernel: &Compiled = unpack(kernel)?;
    check_arguments(kernel.params, arguments)?;
    // SAFETY: there is a word for each parameter, and the kernel stays within what they describe.
    grid.run(interrupt, |_| unsafe { kernel.code.run(arguments, &mut from_fn(|| grid.take()), grid.blocks) })
}

/// Runs at least one block, and all others unless the kernel's machine code arrives.
fn run_interpreted(kernel: &Interpreted, grid: &Grid, arguments: &[u64], interrupt: &Interrupt) -> Result<()> {
    let (Interpreted { bytecode, handover, .. }, unused) = (kernel, AtomicU32::new(0));
    check_arguments(bytecode.params, arguments)?;
    // SAFETY: the flag is an aligned `u32` that lives as long as the launch, and is used atomically.
    let halt_flag = interrupt.halt_flag.map_or(&unused, |flag| unsafe { AtomicU32::from_ptr(flag as *mut u32) });
    handover.interpreting.fetch_add(1, Relaxed);
    let outcome = grid.run(interrupt, |thread| {
        let has_arrived = || handover.compiled.get().is_some() && grid.next.load(Relaxed) > 0;
        let goes_on = || !has_arrived() && (thread != 1 || !handover.is_awaited.load(Relaxed));
        // SAFETY: as in `run_compiled`.
        unsafe { bytecode.run(arguments, from_fn(|| goes_on().then(|| grid.take())?), grid.blocks, halt_flag) };
    });
    handover.interpreting.fetch_sub(1, Relaxed);
    outcome
}

/// # Safety
/// Both ranges are live and apart, unless they are empty.
unsafe fn copy(from: u64, to: u64, bytes: usize) {
    // SAFETY: the slices lie within the ranges.
    in_slices(bytes, |start, len| unsafe {
        (from as *const u8).add(start).copy_to_nonoverlapping((to as *mut u8).add(start), len);
    });
}

/// Covers `bytes` with calls of `work(start, len)`, none of them empty.
fn in_slices(bytes: usize, work: impl Fn(usize, usize) + Sync) {
    let slice = |index| work(index * SLICE_BYTES, SLICE_BYTES.min(bytes - index * SLICE_BYTES));
    match bytes.div_ceil(SLICE_BYTES) {
        0 => {}
        1 => slice(0),
        slices => (0..slices).into_par_iter().for_each(slice),
    }
}
