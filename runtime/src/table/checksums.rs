//! Checksums of a table's files, by which two machines tell whether their copies are the same.

use std::io;
use std::os::unix::ffi::OsStrExt;

use itertools::Itertools;
use rayon::prelude::*;

use super::Snapshot;
use crate::Result;
use crate::formats::Format;
use crate::storage::{DataFile, OpenFile};

/// A larger table whose files have footers is sampled, since a query may need little of it: only the footers and this
/// many bytes are read.
const MOST_READ_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 256 << 10;

/// A checksum for each file that has rows. It covers the file's path too, which may hold the values of partition keys.
pub(super) fn of(table: &Snapshot) -> Result<&[u32]> {
    let (Some(format), None) = (table.format(), table.checksums.get()) else {
        return Ok(table.checksums.get_or_init(Vec::new));
    };
    let files = (0..table.pieces().len()).filter_map(|piece| table.file(piece));
    let files = files.dedup_by(|a, b| std::ptr::eq(*a, *b)).collect_vec();
    let total: u64 = files.iter().map(|file| file.len).sum();
    let step = if format.has_metadata() { total.div_ceil(MOST_READ_BYTES).max(1) } else { 1 };
    let of_file = |file: &DataFile| {
        checksum(&file.open()?, format, step, file.path.as_os_str().as_bytes()).map_err(|cause| file.problem(cause))
    };
    let sums = files.into_par_iter().map(of_file).collect::<Result<_>>()?;
    Ok(table.checksums.get_or_init(|| sums))
}

/// Sums one in `step` of a file's bytes, spread evenly. A footer is summed whole: it has the size and the statistics of
/// every column of every row group, so few changes leave it as it was.
fn checksum(bytes: &OpenFile, format: &dyn Format, step: u64, path: &[u8]) -> io::Result<u32> {
    let block = |start: u64| start..start + (bytes.len - start).div_ceil(step).min(BLOCK_BYTES);
    let mut ranges = (0..bytes.len).step_by((step * BLOCK_BYTES) as usize).map(block).collect_vec();
    if step > 1 {
        ranges.push(format.footer(bytes)?);
    }
    let sums = ranges.into_par_iter().map(|range| Ok(crc32fast::hash(&bytes.range(range)?).to_le_bytes()));
    Ok(crc32fast::hash(&[sums.collect::<io::Result<Vec<_>>>()?.as_flattened(), path].concat()))
}
