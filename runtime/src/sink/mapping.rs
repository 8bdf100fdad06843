//! Lets many threads write one file. Linux takes one `write` to a file at a time, which is slower than a GPU encodes, but
//! any number of threads may fill the file's mapped pages meanwhile.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use arrow::buffer::Buffer;
use itertools::Itertools;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::{FallocateFlags, fallocate};

use super::output::{At, write_buffers};
use crate::storage::readers;
use crate::table::starts;

/// Each thread takes a part of the file of this size, which is that of a huge page.
const PART_BYTES: u64 = 2 << 20;
const MOST_AHEAD: u64 = 256 << 20;

/// The state of one file, which is longer than its contents until [`Self::trim`].
#[derive(Default)]
pub(super) struct Mapping {
    len: Mutex<u64>,
    /// Held by the thread that is calling `write`.
    writing: Mutex<()>,
}

impl Mapping {
    /// Nothing unless the file system is known to reserve a page's room on the disk when the page is mapped. Elsewhere a
    /// full disk could end the process with a signal, as could a limit on the size of files.
    pub fn of(file: &File) -> Option<Self> {
        let kind = rustix::fs::fstatfs(file).ok()?.f_type;
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is to a live variable.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        (kind == libc::EXT4_SUPER_MAGIC && limit.rlim_cur == libc::RLIM_INFINITY).then(Self::default)
    }

    /// Writes the buffers end to end from `start` on.
    pub fn write(&self, file: &File, start: u64, buffers: &[Buffer]) -> io::Result<()> {
        let offsets = starts(buffers.iter().map(|it| it.len() as u64)).map(|offset| start + offset).collect_vec();
        let end = start + buffers.iter().map(|it| it.len() as u64).sum::<u64>();
        self.lengthen(file, end.next_multiple_of(PART_BYTES))?;
        let write_part = |number: u64| {
            let part = start.max(number * PART_BYTES)..end.min((number + 1) * PART_BYTES);
            let covered = |(buffer, &offset): (&Buffer, &u64)| {
                let (from, to) = (part.start.max(offset), part.end.min(offset + buffer.len() as u64));
                (from < to).then(|| buffer.slice_with_length((from - offset) as usize, (to - from) as usize))
            };
            let buffers = buffers.iter().zip(&offsets).filter_map(covered).collect_vec();
            let writing = self.writing.try_lock();
            // If the pages cannot be had, `write` says why.
            let is_copied = writing.is_none() && copy_to_pages(file, part.clone(), &buffers);
            if is_copied { Ok(()) } else { write_buffers(At(file, part.start), &buffers) }
        };
        match start / PART_BYTES..end.div_ceil(PART_BYTES) {
            mut parts if parts.end - parts.start <= 1 => parts.try_for_each(write_part),
            parts => readers().map_err(io::Error::other)?.install(|| parts.into_par_iter().try_for_each(write_part)),
        }
    }

    /// Only pages within the file can be mapped, and they are mapped sooner if they have their place on the disk. Each
    /// change of length waits for any `write`, so this makes room ahead of need.
    fn lengthen(&self, file: &File, least: u64) -> io::Result<()> {
        let mut len = self.len.lock();
        if *len < least {
            let wanted = least + (least - PART_BYTES).min(MOST_AHEAD);
            if least <= PART_BYTES {
                file.set_len(wanted)?;
            } else if fallocate(file, FallocateFlags::empty(), *len, wanted - *len).is_err() {
                // The disk may still have room for the rest of the file, once the failed call has given back what it took.
                // Only now may the file be cut: ext4 writes out one that was ever cut to nothing as soon as it is closed.
                file.set_len(*len)?;
                file.set_len(wanted)?;
            }
            *len = wanted;
        }
        Ok(())
    }

    /// Cuts the file to its contents. No thread may be writing.
    pub fn trim(&self, file: &File, bytes: u64) -> io::Result<()> {
        *self.len.lock() = bytes;
        file.set_len(bytes)
    }
}

/// Starts to put a file on the disk. ext4 does that itself for a file that is renamed over another, so that a crash soon
/// afterwards does not lose both, but not if the file's room was allocated beforehand.
pub(super) fn start_saving(file: &File) -> io::Result<()> {
    // SAFETY: it takes only numbers.
    let status = unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Copies buffers to a range within one part of the file. False if the system will not give its pages.
fn copy_to_pages(file: &File, range: Range<u64>, buffers: &[Buffer]) -> bool {
    let (skipped, len) = (range.start % PART_BYTES, PART_BYTES as usize);
    let (access, offset) = (libc::PROT_READ | libc::PROT_WRITE, (range.start - skipped) as libc::off_t);
    // SAFETY: the mapping is new, and only this function uses it. The buffers fill the range, which lies within it, and
    // which no other thread writes. Once its pages are populated, they have their room on the disk.
    unsafe {
        let pages = libc::mmap(null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), offset);
        if pages == libc::MAP_FAILED {
            return false;
        }
        libc::madvise(pages, len, libc::MADV_HUGEPAGE);
        let has_pages = libc::madvise(pages, len, libc::MADV_POPULATE_WRITE) == 0;
        let mut to = pages.cast::<u8>().add(skipped as usize);
        for buffer in buffers.iter().filter(|_| has_pages) {
            to.copy_from_nonoverlapping(buffer.as_ptr(), buffer.len());
            to = to.add(buffer.len());
        }
        libc::munmap(pages, len);
        has_pages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mapped_and_written_parts_make_the_same_file() {
        let bytes = (0..5 * PART_BYTES + 7).map(|at| (at % 251) as u8).collect_vec();
        for is_busy in [false, true] {
            let (file, mapping) = (tempfile::NamedTempFile::new().unwrap(), Mapping::default());
            let _writing = is_busy.then(|| mapping.writing.lock());
            let buffers = |range: Range<usize>| bytes[range].chunks(700_001).map(Buffer::from_slice_ref).collect_vec();
            mapping.write(file.as_file(), 3_000_000, &buffers(3_000_000..bytes.len())).unwrap();
            mapping.write(file.as_file(), 0, &buffers(0..3_000_000)).unwrap();
            mapping.trim(file.as_file(), bytes.len() as u64).unwrap();
            assert!(std::fs::read(file.path()).unwrap() == bytes);
        }
    }
}
