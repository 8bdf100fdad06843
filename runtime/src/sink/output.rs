//! Appends encoded slices to one file or stream.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::mem;

use arrow::buffer::Buffer;
use itertools::Itertools;

use crate::formats::{Encoded, Placed};

/// What has been put in a file so far.
#[derive(Default)]
pub(super) struct Contents {
    pub bytes: u64,
    /// The slices that the footer lists.
    pub slices: Vec<Placed>,
}

impl Contents {
    /// Gives a slice its place at the end. Returns where that is, and the bytes to write there.
    pub fn place(&mut self, mut encoded: Encoded) -> (u64, Vec<Buffer>) {
        let (start, bytes) = (self.bytes, mem::take(&mut encoded.bytes));
        self.bytes += bytes.iter().map(|buffer| buffer.len() as u64).sum::<u64>();
        if encoded.block.is_some() || !encoded.row_groups.is_empty() {
            self.slices.push((start, encoded));
        }
        (start, bytes)
    }
}

/// Writes to a file from an offset on. Several threads may do so at once.
pub(super) struct At<'a>(pub &'a File, pub u64);

impl Write for At<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        let written = rustix::io::pwritev(self.0, slices, self.1)?;
        self.1 += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn write_buffers(mut to: impl Write, buffers: &[Buffer]) -> io::Result<()> {
    let mut slices = buffers.iter().filter(|it| !it.is_empty()).map(|it| IoSlice::new(it)).collect_vec();
    let mut left = &mut slices[..];
    while !left.is_empty() {
        match to.write_vectored(left) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut left, written),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
