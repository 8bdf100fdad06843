//! Fills a stretch of device memory from its start, through stages.

use crate::Result;
use crate::device::{Queue, STAGE_BYTES, Stage};

pub(super) struct Sender<'a> {
    queue: &'a dyn Queue,
    stage: Option<Box<dyn Stage + 'a>>,
    /// Where the stage's bytes will go, and how many it has.
    start: u64,
    used: usize,
    end: u64,
    most: usize,
}

impl<'a> Sender<'a> {
    pub fn new(queue: &'a dyn Queue, place: std::ops::Range<u64>) -> Self {
        Self {
            queue,
            stage: None,
            start: place.start,
            used: 0,
            end: place.end,
            most: crate::scan::knob("PF_STAGE", STAGE_BYTES as u64) as usize,
        }
    }

    /// Where the next byte will go.
    pub fn address(&self) -> u64 {
        self.start + self.used as u64
    }

    /// Callers check this, since nothing else does.
    pub fn has_room(&self, bytes: u64) -> bool {
        bytes <= self.end - self.address()
    }

    /// The next bytes, to be filled: all that are wanted if a stage can hold them and `whole`, or else at least one.
    pub fn take(&mut self, wanted: u64, whole: bool) -> Result<&mut [u8]> {
        let least = if whole { STAGE_BYTES.min(wanted as usize) } else { 1 };
        let most = if whole { STAGE_BYTES } else { self.most };
        if self.used + least > most {
            self.flush()?;
        }
        let stage = self.stage.take().map_or_else(|| self.queue.stage(), Ok)?;
        let first = self.used;
        self.used = most.min(first + wanted as usize);
        Ok(&mut self.stage.insert(stage).bytes()[first..self.used])
    }

    pub fn put(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = self.take(bytes.len() as u64, false)?;
            let (now, later) = bytes.split_at(room.len());
            room.copy_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.stage.take().map_or(Ok(()), |stage| stage.send(self.start, self.used))?;
        (self.start, self.used) = (self.address(), 0);
        Ok(())
    }
}
