//! Pinned host buffers that copies pass through. Pinning is slow, so they are kept for the life of the process.

use std::collections::VecDeque;
use std::ptr::null_mut;

use cudarc::driver::{CudaEvent, CudaStream, sys};
use parking_lot::Mutex;

use super::card::{Card, Doing};
use super::current::Entered;
use crate::Result;

pub const LARGE_BYTES: usize = crate::device::STAGING_BYTES;
const SMALL_BYTES: usize = 64 << 10;
/// With this many buffers of one size, a copy waits for the oldest one instead of pinning another.
const ENOUGH_BUFFERS: usize = 64;

/// The small buffers, then the large.
#[derive(Default)]
pub struct Staging([Mutex<Shelf>; 2]);

#[derive(Default)]
struct Shelf {
    /// Those that no thread holds, oldest first. Their copies may be unfinished.
    buffers: VecDeque<Pinned>,
    made: usize,
}

struct Pinned {
    address: usize,
    /// Recorded after the last copy to or from the buffer.
    copied: CudaEvent,
}

/// A buffer in one thread's hands. The device is not using it until `enqueue`.
pub struct Lease<'c> {
    shelf: &'c Mutex<Shelf>,
    buffer: Option<Pinned>,
    pub start: *mut u8,
}

impl Card {
    /// A buffer with room for `bytes`, or for [`LARGE_BYTES`] if that is less.
    pub fn lease(&self, bytes: usize, _: &Entered) -> Result<Lease<'_>> {
        let is_large = bytes > SMALL_BYTES;
        let (shelf, capacity) =
            (&self.staging.0[usize::from(is_large)], if is_large { LARGE_BYTES } else { SMALL_BYTES });
        let buffer = loop {
            let mut locked = shelf.lock();
            let idle = locked.buffers.iter().position(|buffer| buffer.copied.is_complete());
            let oldest = (locked.made >= ENOUGH_BUFFERS).then_some(0);
            if let Some(buffer) = idle.or(oldest).and_then(|position| locked.buffers.remove(position)) {
                drop(locked);
                if idle.is_none() {
                    buffer.copied.synchronize().doing("finish a copy")?;
                }
                break buffer;
            }
            // Small buffers are cut from one allocation, since each call costs more than their bytes do.
            let count = if is_large { 1 } else { 16 };
            locked.made += count;
            drop(locked);
            let mut fresh = self.pin(count, capacity).inspect_err(|_| shelf.lock().made -= count)?;
            let first = fresh.pop();
            shelf.lock().buffers.extend(fresh);
            if let Some(buffer) = first {
                break buffer;
            }
        };
        Ok(Lease { shelf, start: buffer.address as *mut u8, buffer: Some(buffer) })
    }

    fn pin(&self, count: usize, capacity: usize) -> Result<Vec<Pinned>> {
        let mut start = null_mut();
        // SAFETY: the pointer is to a live variable.
        unsafe { sys::cuMemHostAlloc(&mut start, count * capacity, 0) }.doing("pin host memory")?;
        // SAFETY: the bytes are ours. Staging buffers lend them as slices, which must be initialised.
        unsafe { start.cast::<u8>().write_bytes(0, count * capacity) };
        let buffer = |index| Ok(Pinned { address: start as usize + index * capacity, copied: self.new_event()? });
        (0..count).map(buffer).collect()
    }

    pub fn new_event(&self) -> Result<CudaEvent> {
        self.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)).doing("create an event")
    }
}

impl Lease<'_> {
    /// Runs `copies`, which puts work on the stream that uses this buffer. Nobody else gets it before that work ends.
    pub fn enqueue(&self, stream: &CudaStream, copies: impl FnOnce() -> Result<()>) -> Result<()> {
        let outcome = copies();
        let recorded = self.buffer.iter().try_for_each(|buffer| buffer.copied.record(stream));
        outcome.and(recorded.doing("record an event"))
    }

    /// Whether the stream has got past the work of `enqueue`. A fault in any earlier work shows here.
    pub fn is_done(&self) -> Result<bool> {
        self.buffer.as_ref().map_or(Ok(true), |buffer| buffer.copied.try_is_complete()).doing("run the query")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.shelf.lock().buffers.extend(self.buffer.take());
    }
}
