//! A column in device memory.

use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::ROW_PADDING;

use super::{Memory, Queue, zeros};
use crate::Result;

/// The parts of a column, in device memory, and their sizes. Views may point into any number of `Bytes` parts.
#[derive(Default)]
pub(crate) struct DeviceColumn(Vec<(ColumnPart, Box<dyn Memory>, u64)>);

pub(crate) fn padded(rows: usize) -> usize {
    rows.max(1).next_multiple_of(ROW_PADDING as usize)
}

impl DeviceColumn {
    pub fn add(&mut self, part: ColumnPart, memory: Box<dyn Memory>, bytes: u64) {
        self.0.push((part, memory, bytes));
    }

    /// Adds a part of zeros, and gives its address.
    pub fn add_zeros(&mut self, part: ColumnPart, bytes: u64, queue: &dyn Queue) -> Result<u64> {
        self.add(part, zeros(bytes, queue)?, bytes);
        Ok(self.0[self.0.len() - 1].1.address())
    }

    /// As [`Self::add_zeros`], for a part with a cell for each row.
    pub fn add_cells(&mut self, part: ColumnPart, rows: u64, width: u64, queue: &dyn Queue) -> Result<u64> {
        self.add_zeros(part, (padded(rows as usize) as u64).saturating_mul(width), queue)
    }

    /// Moves the parts of one kind here.
    pub fn take(&mut self, from: &mut Self, wanted: ColumnPart) {
        self.0.extend(from.0.extract_if(.., |(part, ..)| *part == wanted));
    }

    pub fn address(&self, wanted: ColumnPart) -> Option<u64> {
        self.0.iter().find(|(part, ..)| *part == wanted).map(|(_, memory, _)| memory.address())
    }

    pub fn part_bytes(&self, wanted: ColumnPart) -> Option<u64> {
        self.0.iter().find(|(part, ..)| *part == wanted).map(|(.., bytes)| *bytes)
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(.., bytes)| bytes).sum()
    }

    /// See [`Memory::detach`].
    pub fn detach(&mut self) {
        self.0.iter_mut().for_each(|(_, memory, _)| memory.detach());
    }
}
