//! Scratch space for the text of a table's files that had to be unpacked or converted.
//!
//! All the files of a table share one spool, so that thousands of them take one file descriptor and little memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::OpenFile;
use super::file::ByteRanges;

/// More than this goes to a temporary file.
const MOST_IN_MEMORY: u64 = if cfg!(test) { 100 } else { 16 << 20 };
/// Several files are spooled at the same time, so each is stored as extents of this size.
const EXTENT_BYTES: u64 = if cfg!(test) { 24 } else { 1 << 20 };

/// The bytes that have been stored so far, and the temporary file once it is needed.
#[derive(Default)]
pub(crate) struct Spool(Mutex<(u64, Option<Arc<File>>)>);

enum Extent {
    InMemory(Vec<u8>),
    /// The file, and an offset in it.
    InFile(Arc<File>, u64),
}

impl Spool {
    /// Copies a stream to its end.
    pub fn store(&self, mut stream: impl Read) -> io::Result<OpenFile> {
        let (mut extents, mut bytes, mut len) = (vec![], vec![], 0);
        while stream.by_ref().take(EXTENT_BYTES).read_to_end(&mut bytes)? > 0 {
            let failed = |cause| io::Error::other(format!("cannot write a temporary file: {cause}"));
            extents.push(self.store_extent(&bytes).map_err(failed)?);
            len += bytes.len() as u64;
            bytes.clear();
        }
        Ok(OpenFile::new(Arc::new(extents), len))
    }

    fn store_extent(&self, bytes: &[u8]) -> io::Result<Extent> {
        let mut locked = self.0.lock();
        let offset = locked.0;
        locked.0 += bytes.len() as u64;
        if locked.0 <= MOST_IN_MEMORY {
            return Ok(Extent::InMemory(bytes.into()));
        }
        let file = locked.1.take().map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
        locked.1 = Some(file.clone());
        drop(locked);
        file.write_all_at(bytes, offset).map(|()| Extent::InFile(file, offset))
    }
}

impl ByteRanges for Vec<Extent> {
    fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let (extent, within) = (&self[(offset / EXTENT_BYTES) as usize], offset % EXTENT_BYTES);
            let part;
            (part, buffer) = buffer.split_at_mut(buffer.len().min((EXTENT_BYTES - within) as usize));
            match extent {
                Extent::InMemory(bytes) => part.copy_from_slice(&bytes[within as usize..][..part.len()]),
                Extent::InFile(file, start) => file.read_exact_at(part, start + within)?,
            }
            offset += part.len() as u64;
        }
        Ok(())
    }
}
