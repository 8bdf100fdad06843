//! Copies between the host and the card, and the one place where the host waits for a query's kernels.

use std::thread;
use std::time::{Duration, Instant};

use arrow::buffer::Buffer;
use cudarc::driver::{CudaStream, sys};
use itertools::Itertools;
use rayon::prelude::*;

use super::Cuda;
use super::card::Doing;
use super::current::Entered;
use super::download_pool::DownloadBuffer;
use super::staging::{LARGE_BYTES, Lease};
use crate::device::host_memory::populate;
use crate::device::{Interrupt, Region, StagingBuffer, owned_buffer};
use crate::{Error, Result};

/// A smaller download is copied out of one staging buffer.
const SMALL_DOWNLOAD: usize = 1 << 20;
/// A sleep overshoots by about 60 µs, so the host spins until that is a small part of the wait.
const SPINNING: Duration = Duration::from_millis(20);
const PATIENT_POLL: Duration = Duration::from_micros(100);

struct PinnedBuffer<'a>(&'a Cuda, Lease<'a>);

impl StagingBuffer for PinnedBuffer<'_> {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the buffer is ours, has this size, and no copy is using it.
        unsafe { std::slice::from_raw_parts_mut(self.1.start, LARGE_BYTES) }
    }

    fn send(self: Box<Self>, address: u64, len: usize) -> Result<()> {
        self.0.send_leased(&self.1, address, len.min(LARGE_BYTES))
    }
}

impl Cuda {
    pub(super) fn send(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let send = |(index, chunk): (usize, &[u8])| self.send_chunk(address + (index * LARGE_BYTES) as u64, chunk);
        // One thread cannot fill buffers as fast as the bus drains them.
        if bytes.len() > LARGE_BYTES {
            bytes.par_chunks(LARGE_BYTES).enumerate().try_for_each(send)
        } else {
            bytes.chunks(LARGE_BYTES).enumerate().try_for_each(send)
        }
    }

    fn send_chunk(&self, address: u64, chunk: &[u8]) -> Result<()> {
        let lease = self.card.lease(chunk.len(), &self.card.enter()?)?;
        // SAFETY: the buffer is ours and has room for a chunk.
        unsafe { lease.start.copy_from_nonoverlapping(chunk.as_ptr(), chunk.len()) };
        self.send_leased(&lease, address, chunk.len())
    }

    fn send_leased(&self, lease: &Lease, address: u64, len: usize) -> Result<()> {
        let (_entered, stream) = (self.card.enter()?, &self.lane.stream);
        lease.enqueue(stream, || {
            // SAFETY: the buffer has so many bytes, as does the device's memory at the address.
            unsafe { sys::cuMemcpyHtoDAsync_v2(address, lease.start.cast(), len, stream.cu_stream()) }
                .doing("copy to the device")
        })
    }

    pub(super) fn lend_staging_buffer(&self) -> Result<Box<dyn StagingBuffer + '_>> {
        Ok(Box::new(PinnedBuffer(self, self.card.lease(LARGE_BYTES, &self.card.enter()?)?)))
    }

    /// With `may_pin`, the pool of pinned memory for downloads may grow.
    pub(super) fn fetch(&self, regions: &[Region], interrupt: &Interrupt, may_pin: bool) -> Result<Vec<Buffer>> {
        let (entered, total) = (self.card.enter()?, regions.iter().map(|region| region.bytes).sum());
        if total > SMALL_DOWNLOAD {
            return self.fetch_large(regions, interrupt, may_pin, &entered);
        }
        let lease = self.card.lease(total, &entered)?;
        let places = regions.iter().scan(lease.start as u64, |next, region| {
            Some((*region, std::mem::replace(next, *next + region.bytes as u64)))
        });
        self.receive(places.clone(), &lease, interrupt, &entered)?;
        // SAFETY: the copy into these bytes of our buffer has finished.
        let bytes =
            |(region, place): (Region, u64)| unsafe { std::slice::from_raw_parts(place as *const u8, region.bytes) };
        Ok(places.map(bytes).map(Buffer::from_slice_ref).collect())
    }

    fn fetch_large(
        &self,
        regions: &[Region],
        interrupt: &Interrupt,
        may_pin: bool,
        entered: &Entered,
    ) -> Result<Vec<Buffer>> {
        let targets: Vec<_> =
            regions.iter().map(|region| self.card.download_buffer(region.bytes, may_pin, entered)).try_collect()?;
        let places = |pinned: bool| {
            let chosen = regions.iter().zip(&targets).filter(move |(_, target)| target.is_pinned() == pinned);
            chosen.map(|(region, target)| (*region, target.address()))
        };
        // This also waits for the kernels, so that no other thread has to.
        self.receive(places(true), &self.card.lease(0, entered)?, interrupt, entered)?;
        // While some threads wait for the bus, the others empty their staging buffers and fault fresh pages in.
        let interrupt = Interrupt { check: interrupt.check, halt_flag: None };
        places(false).flat_map(pieces).collect_vec().into_par_iter().try_for_each(|(piece, place)| {
            populate(place, piece.bytes);
            let entered = self.card.enter()?;
            let lease = self.card.lease(piece.bytes, &entered)?;
            self.receive([(piece, lease.start as u64)], &lease, &interrupt, &entered)?;
            // SAFETY: the copy into our buffer has finished, and no other piece has this part of the target.
            unsafe { lease.start.copy_to_nonoverlapping(place as *mut u8, piece.bytes) };
            Ok::<_, Error>(())
        })?;
        let buffer = |(region, target): (&Region, DownloadBuffer)| {
            // SAFETY: the target has room for the region, and all copies into it have finished.
            unsafe { owned_buffer(target.address(), region.bytes, target) }.unwrap_or_default()
        };
        Ok(regions.iter().zip(targets).map(buffer).collect())
    }

    /// Copies each region to its place in pinned memory. Even if that fails it waits for what it began, by the lease's
    /// event, so that the places can be reused.
    fn receive(
        &self,
        places: impl IntoIterator<Item = (Region, u64)>,
        lease: &Lease,
        interrupt: &Interrupt,
        entered: &Entered,
    ) -> Result<()> {
        let stream = &self.lane.stream;
        let copy = |(Region { address, bytes }, place): (Region, u64)| {
            // SAFETY: the region is live memory of this device, and the caller holds room for it at the place.
            unsafe { sys::cuMemcpyDtoHAsync_v2(place as *mut _, address, bytes, stream.cu_stream()) }
                .doing("copy to the host")
        };
        let begun =
            lease.enqueue(stream, || places.into_iter().filter(|(region, _)| region.bytes > 0).try_for_each(copy));
        begun.and(self.wait(lease, interrupt, entered))
    }

    /// Polls an event rather than the stream, which its owner or another query may be keeping busy.
    fn wait(&self, last: &Lease, interrupt: &Interrupt, entered: &Entered) -> Result<()> {
        let start = Instant::now();
        let stopped_by = loop {
            match (interrupt.check)() {
                Err(cause) => break cause,
                Ok(()) if last.is_done()? => return Ok(()),
                Ok(()) if self.is_patient => thread::sleep(PATIENT_POLL),
                // With every core spinning, a thread that is woken to take one of the driver's locks would wait for milliseconds.
                Ok(()) if start.elapsed() < SPINNING => thread::yield_now(),
                Ok(()) => thread::sleep((start.elapsed() / 200).min(Duration::from_millis(1))),
            }
        };
        let (mut flag, mut side) = (interrupt.halt_flag, None);
        while !last.is_done()? {
            // The flag is raised again and again, since work on the stream may clear it.
            if let Some(address) = flag.filter(|&address| self.may_raise(address, entered)) {
                let stream = side.take().map_or_else(|| self.side_stream(), Ok);
                match stream.and_then(|stream| self.raise(address, &stream, entered).map(|()| stream)) {
                    Ok(stream) => side = Some(stream),
                    Err(cause) => {
                        tracing::warn!("cannot stop the query's kernels, so waiting for them to end: {cause}");
                        flag = None;
                    }
                }
            }
            thread::sleep(Duration::from_micros(200));
        }
        Err(stopped_by)
    }

    /// Copies, since a memset would need a multiprocessor, and the kernel may hold them all.
    fn raise(&self, flag: u64, side: &CudaStream, _: &Entered) -> Result<()> {
        // SAFETY: both words are live, and the copy ends before the flag's owner gets control back.
        let status = unsafe { sys::cuMemcpyHtoDAsync_v2(flag, self.card.all_ones.cast(), 4, side.cu_stream()) };
        status.result().and_then(|()| side.synchronize()).doing("raise the halt flag")
    }
}

/// Cuts a region and its place on the host into pieces that fit a staging buffer.
fn pieces((region, place): (Region, u64)) -> impl Iterator<Item = (Region, u64)> {
    (0..region.bytes).step_by(LARGE_BYTES).map(move |done| {
        let bytes = LARGE_BYTES.min(region.bytes - done);
        (Region { address: region.address + done as u64, bytes }, place + done as u64)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_a_region_in_order_and_fit_their_buffers() {
        let cut = |bytes| {
            pieces((Region { address: 1000, bytes }, 7))
                .map(|(piece, to)| (piece.address, piece.bytes, to))
                .collect_vec()
        };
        let large = LARGE_BYTES as u64;
        assert_eq!(cut(0), []);
        assert_eq!(cut(LARGE_BYTES), [(1000, LARGE_BYTES, 7)]);
        assert_eq!(cut(LARGE_BYTES + 5), [(1000, LARGE_BYTES, 7), (1000 + large, 5, 7 + large)]);
    }
}
