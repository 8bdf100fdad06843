//! Copies between the host and the card, and the one place where the host waits for a query's kernels.

use std::thread;
use std::time::{Duration, Instant};

use arrow::buffer::{Buffer, MutableBuffer};
use cudarc::driver::{CudaStream, sys};
use rayon::prelude::*;

use super::Cuda;
use super::card::{Doing, Entered};
use super::staging::{LARGE_BYTES, Lease};
use crate::Result;
use crate::device::{Interrupt, Region};

/// A download that needs more staging buffers than this waits once for each such batch.
const BUFFERS_PER_WAIT: usize = 16;
/// A sleep overshoots by about 60 µs, so the host spins until that is a small part of the wait.
const SPINNING: Duration = Duration::from_millis(20);

/// Bytes of one region, on their way through a staging buffer.
struct Piece {
    region: usize,
    from: u64,
    offset: usize,
    bytes: usize,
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
        let (entered, stream) = (self.card.enter()?, &self.lane.stream);
        let lease = self.card.lease(chunk.len(), &entered)?;
        lease.enqueue(stream, || {
            // SAFETY: the buffer is ours and has room for a chunk, as does the device's memory at the address.
            let status = unsafe {
                lease.start.copy_from_nonoverlapping(chunk.as_ptr(), chunk.len());
                sys::cuMemcpyHtoDAsync_v2(address, lease.start.cast(), chunk.len(), stream.cu_stream())
            };
            status.doing("copy to the device")
        })
    }

    pub(super) fn fetch(&self, regions: &[Region], interrupt: &Interrupt) -> Result<Vec<Buffer>> {
        let (entered, stream) = (self.card.enter()?, &self.lane.stream);
        let total: usize = regions.iter().map(|region| region.bytes).sum();
        let mut outputs: Vec<_> = regions.iter().map(|region| MutableBuffer::with_capacity(region.bytes)).collect();
        for batch in pack(regions).chunks(BUFFERS_PER_WAIT) {
            let mut leases = Vec::new();
            for pieces in batch {
                let lease = self.card.lease(total, &entered)?;
                let copy = |piece: &Piece| {
                    debug_assert!(piece.offset + piece.bytes <= lease.capacity);
                    // SAFETY: the piece lies in live memory of this device, and its place within the buffer.
                    unsafe {
                        let to = lease.start.add(piece.offset).cast();
                        sys::cuMemcpyDtoHAsync_v2(to, piece.from, piece.bytes, stream.cu_stream())
                    }
                };
                lease.enqueue(stream, || pieces.iter().try_for_each(|piece| copy(piece).doing("copy to the host")))?;
                leases.push(lease);
            }
            leases.last().map_or(Ok(()), |last| self.wait(last, interrupt, &entered))?;
            for (lease, pieces) in leases.iter().zip(batch) {
                for piece in pieces {
                    // SAFETY: the copy into these bytes of our buffer has finished.
                    let bytes = unsafe { std::slice::from_raw_parts(lease.start.add(piece.offset), piece.bytes) };
                    outputs[piece.region].extend_from_slice(bytes);
                }
            }
        }
        Ok(outputs.into_iter().map(Buffer::from).collect())
    }

    /// Polls an event rather than the stream, which its owner or another query may be keeping busy.
    fn wait(&self, last: &Lease, interrupt: &Interrupt, entered: &Entered) -> Result<()> {
        let start = Instant::now();
        let stopped_by = loop {
            match (interrupt.check)() {
                Err(cause) => break cause,
                Ok(()) if last.is_done()? => return Ok(()),
                Ok(()) if start.elapsed() < SPINNING => std::hint::spin_loop(),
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

/// The pieces for each staging buffer. There is always one buffer, whose event marks the end of earlier work.
fn pack(regions: &[Region]) -> Vec<Vec<Piece>> {
    let (mut full, mut open, mut offset) = (Vec::new(), Vec::new(), 0);
    for (region, &Region { address, bytes: len }) in regions.iter().enumerate() {
        let mut done = 0;
        while done < len {
            if offset == LARGE_BYTES {
                full.push(std::mem::take(&mut open));
                offset = 0;
            }
            let bytes = (len - done).min(LARGE_BYTES - offset);
            open.push(Piece { region, from: address + done as u64, offset, bytes });
            (done, offset) = (done + bytes, offset + bytes);
        }
    }
    full.push(open);
    full
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_regions_in_order_and_fit_their_buffers() {
        let regions = [(1000, 5), (0, 0), (1 << 30, 2 * LARGE_BYTES)].map(|(address, bytes)| Region { address, bytes });
        let describe = |piece: &Piece| (piece.region, piece.from, piece.offset, piece.bytes);
        let packed: Vec<Vec<_>> = pack(&regions).iter().map(|pieces| pieces.iter().map(describe).collect()).collect();
        let (start, large) = (1 << 30, LARGE_BYTES as u64);
        let expected = [
            vec![(0, 1000, 0, 5), (2, start, 5, LARGE_BYTES - 5)],
            vec![(2, start + large - 5, 0, LARGE_BYTES)],
            vec![(2, start + 2 * large - 5, 0, 5)],
        ];
        assert_eq!(packed, expected);
        assert_eq!(pack(&[]).len(), 1);
    }
}
