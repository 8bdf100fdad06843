//! The one way in which a scan gets at bytes: by range. A local file or a spool stands behind it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::{Error, Result};

pub(super) trait ByteRanges: Send + Sync {
    /// Fills the buffer from this offset.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

/// A file that someone may write to while it is open.
struct Watched(File, Stamp);

/// The kernel's clock for the times of files stands still for at most so long.
const TICK: Duration = Duration::from_millis(10);

/// What changes with a file's bytes. The inode and the time of its last change tell of a rewrite that kept the others.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
    inode: u64,
    changed: Duration,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self { len: file.len(), modified: file.modified().ok(), inode: file.ino(), changed }
    }

    /// A second write within one tick would leave the stamp as it is, so a file is not read until its tick is over.
    fn settle(&self) {
        let age = SystemTime::UNIX_EPOCH.elapsed().ok().and_then(|now| now.checked_sub(self.changed));
        age.and_then(|age| TICK.checked_sub(age)).into_iter().for_each(std::thread::sleep);
    }
}

impl Watched {
    /// Some network file systems number their inodes anew at any time, which must not fail a run.
    fn check(&self) -> io::Result<()> {
        match self.0.metadata().is_ok_and(|now| Stamp { inode: self.1.inode, ..Stamp::of(&now) } == self.1) {
            true => Ok(()),
            false => Err(io::Error::other(
                "the file changed while it was in use; run the query again, or prepare it again if its table is resident",
            )),
        }
    }
}

impl ByteRanges for Watched {
    /// A write sets the time before it changes a byte, so bytes that are read before a check that passes are the old ones.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let read = self.0.read_exact_at(buffer, offset);
        self.check().and(read)
    }
}

/// A file as it was when its table was opened. It is not held open, since a table may have thousands.
#[derive(Clone, PartialEq)]
pub(crate) struct DataFile {
    pub path: PathBuf,
    pub len: u64,
    stamp: Stamp,
}

impl DataFile {
    pub fn new(path: &Path) -> Result<Self> {
        let found = fs::metadata(path).map_err(|cause| Error::file(path, cause))?;
        if !found.is_file() {
            return Err(Error::file(
                path,
                "it is a pipe or a device, and a table is read more than once; save it first",
            ));
        }
        Ok(Self { path: path.into(), len: found.len(), stamp: Stamp::of(&found) })
    }

    pub fn open(&self) -> Result<OpenFile> {
        let file = File::open(&self.path).map_err(|cause| self.problem(cause))?;
        let file = Watched(file, self.stamp);
        self.stamp.settle();
        file.check().map_err(|cause| self.problem(cause))?;
        Ok(OpenFile { bytes: Arc::new(file), len: self.len, position: 0 })
    }

    pub fn problem(&self, cause: impl ToString) -> Error {
        Error::file(&self.path, cause)
    }
}

/// Open bytes, with a position for libraries that want a stream. Clones move on their own.
#[derive(Clone)]
pub(crate) struct OpenFile {
    bytes: Arc<dyn ByteRanges>,
    pub len: u64,
    pub position: u64,
}

impl OpenFile {
    pub(super) fn new(bytes: Arc<dyn ByteRanges>, len: u64) -> Self {
        Self { bytes, len, position: 0 }
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.bytes.read_at(buffer, offset)
    }

    /// A damaged file may name any range, so it is checked before memory is taken for it.
    pub fn range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if range.start > range.end || range.end > self.len {
            return Err(io::Error::other(format!("bytes {range:?} are wanted, but there are {}", self.len)));
        }
        let mut buffer = vec![0; (range.end - range.start) as usize];
        self.bytes.read_at(&mut buffer, range.start).map(|()| buffer)
    }
}

impl Read for OpenFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.len.saturating_sub(self.position).min(buffer.len() as u64);
        self.bytes.read_at(&mut buffer[..count as usize], self.position)?;
        self.position += count;
        Ok(count as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_file_that_is_written_to_is_not_read_further() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "old").unwrap();
        file.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let window = DataFile::new(file.path()).unwrap().open().unwrap();
        assert_eq!(window.range(0..3).unwrap(), b"old");
        for contents in ["new", ""] {
            fs::write(&file, contents).unwrap();
            assert!(window.range(0..3).unwrap_err().to_string().contains("the file changed"));
        }
    }
}
