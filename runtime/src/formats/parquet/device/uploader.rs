//! Fills a range of device memory from its start, through staging buffers.

use crate::Result;
use crate::device::{Queue, STAGING_BYTES, StagingBuffer};

pub(super) struct Uploader<'a> {
    queue: &'a dyn Queue,
    buffer: Option<Box<dyn StagingBuffer + 'a>>,
    /// Where the buffer's bytes will go, and how many it has.
    start: u64,
    used: usize,
}

impl<'a> Uploader<'a> {
    pub fn new(queue: &'a dyn Queue, start: u64) -> Self {
        Self { queue, buffer: None, start, used: 0 }
    }

    /// Where the next byte will go.
    pub fn address(&self) -> u64 {
        self.start + self.used as u64
    }

    /// Returns the next part of the staging buffer for the caller to fill. It has from one to `wanted` bytes.
    pub fn take(&mut self, wanted: u64) -> Result<&mut [u8]> {
        if self.used == STAGING_BYTES {
            self.flush()?;
        }
        let buffer = self.buffer.take().map_or_else(|| self.queue.staging_buffer(), Ok)?;
        let first = self.used;
        self.used = STAGING_BYTES.min(first + wanted as usize);
        Ok(&mut self.buffer.insert(buffer).bytes()[first..self.used])
    }

    pub fn put(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let range = self.take(bytes.len() as u64)?;
            let (now, later) = bytes.split_at(range.len());
            range.copy_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.buffer.take().map_or(Ok(()), |buffer| buffer.send(self.start, self.used))?;
        (self.start, self.used) = (self.address(), 0);
        Ok(())
    }
}
