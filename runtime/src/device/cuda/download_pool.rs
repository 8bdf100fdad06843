//! Pinned host memory that large downloads are copied to, and that the Arrow buffers of a result then own.
//!
//! Only pinned memory takes data without a second copy, but pinning is over ten times as slow as that copy, which many
//! threads share. So the pool grows only for a query that runs again, and only by as much as callers have dropped of
//! earlier downloads: a query's first run pins nothing, and one that keeps running soon copies nothing. Unpinning would
//! wait for the whole device, so the pool never shrinks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::null_mut;

use cudarc::driver::sys;
use parking_lot::Mutex;

use super::card::{Card, Doing};
use super::current::Entered;
use crate::Result;
use crate::device::Memory;
use crate::device::host_memory::{HostMemory, allocate};

const MOST_PINNED_BYTES: usize = 8 << 30;
/// An arena is as large as all before it, within these bounds, unless one buffer needs more.
const ARENA_BYTES: Range<usize> = 4 << 20..128 << 20;
const ALIGNMENT: usize = 256;

#[derive(Default)]
pub struct DownloadPool(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    /// The end of each free range, by its start. Free ranges of one arena never touch.
    free: BTreeMap<usize, usize>,
    /// Where arenas start. A copy must not cross from one to the next.
    arenas: Vec<usize>,
    pinned: usize,
    /// Bytes of ordinary memory that downloads took and callers dropped, less those pinned since.
    earned: usize,
}

impl Pool {
    /// Takes the bytes from the smallest free range that has enough.
    fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let fitting = self.free.iter().filter(|&(start, end)| end - start >= bytes);
        let (&start, &end) = fitting.min_by_key(|&(start, end)| end - start)?;
        self.free.remove(&start);
        self.free.extend((start + bytes < end).then_some((start + bytes, end)));
        Some(start..start + bytes)
    }

    fn give(&mut self, Range { mut start, mut end }: Range<usize>) {
        if !self.arenas.contains(&end) {
            end = self.free.remove(&end).unwrap_or(end);
        }
        if let Some((&before, _)) = self.free.range(..start).next_back().filter(|(_, end)| **end == start)
            && !self.arenas.contains(&start)
        {
            start = before;
        }
        self.free.insert(start, end);
    }

    /// `pin` makes an arena of a size, and gives its address.
    fn take_or_grow(&mut self, bytes: usize, pin: impl FnOnce(usize) -> Result<usize>) -> Option<Range<usize>> {
        self.take(bytes).or_else(|| {
            let size = self.pinned.clamp(ARENA_BYTES.start, ARENA_BYTES.end).max(bytes);
            if self.earned < bytes || self.pinned + size > MOST_PINNED_BYTES {
                return None;
            }
            self.earned -= bytes;
            let start = pin(size).inspect_err(|cause| tracing::warn!("results will be copied twice: {cause}")).ok()?;
            self.pinned += size;
            self.arenas.push(start);
            self.give(start..start + size);
            self.take(bytes)
        })
    }
}

/// Host memory for one downloaded region.
pub struct DownloadBuffer {
    pool: &'static DownloadPool,
    place: Place,
}

enum Place {
    Pinned(Range<usize>),
    Ordinary(HostMemory, usize),
}

impl Card {
    pub fn download_buffer(&'static self, bytes: usize, may_pin: bool, _: &Entered) -> Result<DownloadBuffer> {
        let (bytes, mut pool) = (bytes.max(1).next_multiple_of(ALIGNMENT), self.download_pool.0.lock());
        let pin = |size| {
            let mut start = null_mut();
            // SAFETY: the pointer is to a live variable.
            unsafe { sys::cuMemHostAlloc(&mut start, size, 0) }.doing("pin host memory")?;
            Ok(start as usize)
        };
        let pinned = if may_pin { pool.take_or_grow(bytes, pin) } else { pool.take(bytes) };
        drop(pool);
        let place = match pinned {
            Some(range) => Place::Pinned(range),
            None => Place::Ordinary(allocate(bytes)?, bytes),
        };
        Ok(DownloadBuffer { pool: &self.download_pool, place })
    }
}

impl DownloadBuffer {
    pub fn address(&self) -> u64 {
        match &self.place {
            Place::Pinned(range) => range.start as u64,
            Place::Ordinary(memory, _) => memory.address(),
        }
    }

    pub fn is_pinned(&self) -> bool {
        matches!(self.place, Place::Pinned(_))
    }
}

impl Drop for DownloadBuffer {
    fn drop(&mut self) {
        let mut pool = self.pool.0.lock();
        match &self.place {
            Place::Pinned(range) => pool.give(range.clone()),
            Place::Ordinary(_, bytes) => pool.earned = pool.earned.saturating_add(*bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARENA: usize = ARENA_BYTES.start;

    #[test]
    fn the_pool_grows_only_by_what_was_earned_and_within_its_bound() {
        let mut pool = Pool { earned: 1023, ..Pool::default() };
        assert_eq!(pool.take_or_grow(1024, |_| Ok(0)), None);
        pool.earned = usize::MAX;
        assert_eq!(pool.take_or_grow(1024, |_| Ok(0)), Some(0..1024));
        assert_eq!(pool.take_or_grow(1024, |_| unreachable!()), Some(1024..2048));
        assert_eq!(pool.take_or_grow(MOST_PINNED_BYTES, |_| unreachable!()), None);
    }

    #[test]
    fn free_ranges_join_within_an_arena_but_not_across_two() {
        let mut pool = Pool { earned: usize::MAX, ..Pool::default() };
        let quarters =
            [0, 0, 0, 0, 1, 1, 1, 1].map(|arena| pool.take_or_grow(ARENA / 4, |_| Ok(arena * ARENA)).unwrap());
        for at in [3, 4, 1, 0, 2, 6, 7, 5] {
            pool.give(quarters[at].clone());
        }
        assert_eq!(pool.free, BTreeMap::from([(0, ARENA), (ARENA, 2 * ARENA)]));
    }
}
