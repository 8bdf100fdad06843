//! Host memory for kernels. Large blocks are kept when freed, since faulting fresh pages in costs more than a scan.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use arrow::buffer::Buffer;
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::device::{Memory, owned_buffer};
use crate::{Error, Result};

/// The system's allocator reuses smaller blocks well enough.
const SMALLEST_KEPT: usize = 128 << 10;
const MOST_KEPT_BYTES: usize = 2 << 30;
const SMALLEST_PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

static KEPT: Mutex<Kept> = Mutex::new(Kept { blocks: VecDeque::new(), bytes: 0 });

struct Kept {
    /// Oldest first.
    blocks: VecDeque<Block>,
    bytes: usize,
}

impl Kept {
    fn take(&mut self, layout: Layout) -> Option<Block> {
        let block = self.blocks.remove(self.blocks.iter().rposition(|block| block.layout == layout)?)?;
        self.bytes -= layout.size();
        Some(block)
    }

    /// Yields what no longer fits, for the caller to free outside the lock.
    fn shrink_to(&mut self, bytes: usize) -> Vec<Block> {
        let mut evicted = Vec::new();
        while self.bytes > bytes
            && let Some(block) = self.blocks.pop_front()
        {
            self.bytes -= block.layout.size();
            evicted.push(block);
        }
        evicted
    }
}

struct Block {
    address: usize,
    layout: Layout,
}

impl Block {
    fn new(layout: Layout) -> Option<Self> {
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(layout) };
        #[cfg(target_os = "linux")]
        if layout.align() == HUGE_PAGE && !start.is_null() {
            // SAFETY: the range is ours, and the advice leaves its contents alone. A refusal costs only speed.
            unsafe { libc::madvise(start.cast(), layout.size(), libc::MADV_HUGEPAGE) };
        }
        (!start.is_null()).then(|| Self { address: start as usize, layout })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block was allocated with this layout.
        unsafe { alloc::dealloc(self.address as *mut u8, self.layout) };
    }
}

/// Frees the blocks that are kept for reuse, the oldest first, until they have at most so many bytes.
pub fn keep_at_most(bytes: usize) {
    let evicted = KEPT.lock().shrink_to(bytes);
    drop(evicted);
}

/// Holds its block until it is dropped.
pub struct HostMemory(Option<Block>);

pub fn allocate(bytes: usize) -> Result<HostMemory> {
    // Eight sizes to each power of two let blocks be reused, and waste an eighth at most.
    let step = (1 << bytes.max(1).ilog2() >> 3).max(16);
    let align = if bytes >= 2 * HUGE_PAGE { HUGE_PAGE } else { 256 };
    let layout = bytes.max(1).checked_next_multiple_of(step).and_then(|size| Layout::from_size_align(size, align).ok());
    let block = layout.and_then(|layout| {
        let kept = if layout.size() >= SMALLEST_KEPT { KEPT.lock().take(layout) } else { None };
        kept.or_else(|| Block::new(layout)).or_else(|| {
            keep_at_most(0);
            Block::new(layout)
        })
    });
    let block = block.ok_or_else(|| Error::OutOfMemory(format!("cannot allocate {bytes} bytes of host memory")))?;
    Ok(HostMemory(Some(block)))
}

impl Memory for HostMemory {
    fn address(&self) -> u64 {
        self.0.as_ref().map_or(0, |block| block.address as u64)
    }

    fn take_buffer(&mut self) -> Option<Buffer> {
        let block = self.0.take()?;
        // SAFETY: the new owner holds the block, and the caller has no more work on it.
        unsafe { owned_buffer(block.address as u64, block.layout.size(), Self(Some(block))) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        let worth_keeping = |block: &Block| (SMALLEST_KEPT..=MOST_KEPT_BYTES).contains(&block.layout.size());
        if let Some(block) = self.0.take().filter(worth_keeping) {
            let mut kept = KEPT.lock();
            kept.bytes += block.layout.size();
            kept.blocks.push_back(block);
            let evicted = kept.shrink_to(MOST_KEPT_BYTES);
            drop(kept);
            drop(evicted);
        }
    }
}

/// Bytes that the host fills, and that the CPU's kernels can then read where they are.
pub struct HostBytes {
    memory: HostMemory,
    len: usize,
}

impl HostBytes {
    /// Many threads clear the bytes, and so share the cost of faulting fresh pages in.
    pub fn zeroed(len: usize) -> Result<Self> {
        let memory = allocate(len)?;
        // SAFETY: the block is ours, and has at least so many bytes.
        let bytes = unsafe { std::slice::from_raw_parts_mut(memory.address() as *mut MaybeUninit<u8>, len) };
        bytes.par_chunks_mut(HUGE_PAGE).for_each(|page| page.fill(MaybeUninit::new(0)));
        Ok(Self { memory, len })
    }

    pub fn into_buffer(self) -> Buffer {
        // SAFETY: the memory has so many bytes, and nothing can write them once it is moved.
        unsafe { owned_buffer(self.memory.address(), self.len, self.memory) }.unwrap_or_default()
    }
}

impl Deref for HostBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are ours, and were initialised by `zeroed`.
        unsafe { std::slice::from_raw_parts(self.memory.address() as *const u8, self.len) }
    }
}

impl DerefMut for HostBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.memory.address() as *mut u8, self.len) }
    }
}

/// One buffer in place of several, if they are consecutive slices of one allocation. Nothing is copied.
pub fn rejoined(slices: Vec<Buffer>) -> Option<Buffer> {
    let adjoin = |pair: &[Buffer]| {
        pair[0].data_ptr() == pair[1].data_ptr() && pair[0].ptr_offset() + pair[0].len() == pair[1].ptr_offset()
    };
    let (start, bytes) = (slices.first()?.as_ptr() as u64, slices.iter().map(Buffer::len).sum());
    // SAFETY: the slices cover just these bytes, which they keep alive and unchanged.
    slices.windows(2).all(adjoin).then(|| unsafe { owned_buffer(start, bytes, slices) })?
}

/// Has the system map the pages of a range in one call, which is quicker than a fault for each.
pub fn populate(address: u64, bytes: usize) {
    #[cfg(target_os = "linux")]
    {
        let skipped = address as usize % SMALLEST_PAGE;
        // SAFETY: the advice leaves the contents of any memory alone. A refusal costs only speed.
        unsafe { libc::madvise((address as usize - skipped) as *mut _, bytes + skipped, libc::MADV_POPULATE_WRITE) };
    }
}
