//! Scratch space for the text of a table's files that had to be unpacked or converted.
//!
//! All the files of a table share one spool, so that thousands of them take one file descriptor and little memory.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use super::OpenFile;
use super::file::ByteRanges;

/// More than this goes to a temporary file.
const MOST_IN_MEMORY: usize = if cfg!(test) { 100 } else { 16 << 20 };
/// Several files are spooled at the same time, so each is stored as extents of this size.
const EXTENT_BYTES: u64 = if cfg!(test) { 24 } else { 1 << 20 };

#[derive(Clone)]
pub(crate) struct Spool(Arc<Mutex<SpooledTempFile>>);

/// The bytes of one file in a spool.
struct Spooled {
    spool: Spool,
    /// Where each extent starts.
    extents: Vec<u64>,
}

impl Default for Spool {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(tempfile::spooled_tempfile(MOST_IN_MEMORY))))
    }
}

impl Spool {
    /// Copies a stream to its end.
    pub fn store(&self, mut stream: impl Read) -> io::Result<OpenFile> {
        let (mut stored, mut extent, mut len) = (Spooled { spool: self.clone(), extents: vec![] }, vec![], 0);
        while stream.by_ref().take(EXTENT_BYTES).read_to_end(&mut extent)? > 0 {
            let mut file = self.0.lock();
            stored.extents.push(file.seek(SeekFrom::End(0))?);
            file.write_all(&extent)
                .map_err(|cause| io::Error::other(format!("cannot write a temporary file: {cause}")))?;
            len += extent.len() as u64;
            extent.clear();
        }
        Ok(OpenFile::new(Arc::new(stored), len))
    }
}

impl ByteRanges for Spooled {
    fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let (extent, within) = (self.extents[(offset / EXTENT_BYTES) as usize], offset % EXTENT_BYTES);
            let part;
            (part, buffer) = buffer.split_at_mut(buffer.len().min((EXTENT_BYTES - within) as usize));
            let mut file = self.spool.0.lock();
            file.seek(SeekFrom::Start(extent + within))?;
            file.read_exact(part)?;
            offset += part.len() as u64;
        }
        Ok(())
    }
}
