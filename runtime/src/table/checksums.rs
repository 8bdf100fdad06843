//! Checksums of a table's files, by which two machines tell whether their copies are the same.

use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use itertools::Itertools;
use rayon::prelude::*;

use super::{FileTable, Source};
use crate::Result;
use crate::formats::Format;
use crate::storage::{DataFile, OpenFile};

/// Of a larger table whose files have footers, only those and so many bytes are read, since a query may need
/// little of it.
const MOST_READ_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 256 << 10;

/// One for each file that has rows. It covers the file's path too, which may hold the values of partition keys.
pub(super) fn of(table: &FileTable) -> Result<Vec<u32>> {
    let files = (0..table.pieces().len()).filter_map(|piece| table.file(piece));
    let files = files.dedup_by(|a, b| std::ptr::eq(*a, *b)).collect_vec();
    let total: u64 = files.iter().map(|file| file.len).sum();
    let step = if table.format.has_metadata() { total.div_ceil(MOST_READ_BYTES).max(1) } else { 1 };
    let of_file = |file: &DataFile| {
        let bytes = file.open()?;
        checksum(&bytes, table.format, step, file.path.as_os_str().as_bytes()).map_err(|cause| file.problem(cause))
    };
    files.into_par_iter().map(of_file).collect()
}

/// Of one in `step` of the bytes, spread evenly. A footer is taken whole: it has the size and the statistics of every
/// column of every row group, so few changes leave it as it was.
fn checksum(bytes: &OpenFile, format: &dyn Format, step: u64, path: &[u8]) -> io::Result<u32> {
    let block = |start: u64| start..start + (bytes.len - start).div_ceil(step).min(BLOCK_BYTES);
    let mut ranges: Vec<Range<u64>> = (0..bytes.len).step_by((step * BLOCK_BYTES) as usize).map(block).collect();
    if step > 1 {
        ranges.push(format.footer(bytes)?);
    }
    let sums = ranges.into_par_iter().map(|range| Ok(crc32fast::hash(&bytes.range(range)?).to_le_bytes()));
    Ok(crc32fast::hash(&[sums.collect::<io::Result<Vec<_>>>()?.as_flattened(), path].concat()))
}
