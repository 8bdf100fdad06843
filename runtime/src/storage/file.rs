//! Reads byte ranges of a local file or of a spool, and notices when a file changes.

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

/// An open file, with the version that it must still have. Another process may write to it at any time.
struct Watched(File, FileVersion);

/// The granularity of the timestamps that Linux gives files.
const TICK: Duration = Duration::from_millis(10);

/// Identifies a file's contents. The inode and the ctime reveal a rewrite that kept the size and the mtime.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    len: u64,
    modified: Option<SystemTime>,
    inode: u64,
    changed: Duration,
}

impl FileVersion {
    fn of(file: &Metadata) -> Self {
        let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self { len: file.len(), modified: file.modified().ok(), inode: file.ino(), changed }
    }

    /// Waits until the tick of the file's last change is over, since a second write within it would not show.
    fn wait_for_tick(&self) {
        let age = SystemTime::UNIX_EPOCH.elapsed().ok().and_then(|now| now.checked_sub(self.changed));
        age.and_then(|age| TICK.checked_sub(age)).into_iter().for_each(std::thread::sleep);
    }
}

impl Watched {
    /// Fails if the file has changed. The inode is ignored, since some network file systems renumber them at any time.
    fn check(&self) -> io::Result<()> {
        match self.0.metadata().is_ok_and(|now| FileVersion { inode: self.1.inode, ..FileVersion::of(&now) } == self.1)
        {
            true => Ok(()),
            false => Err(io::Error::other(
                "the file changed while it was in use; run the query again, or prepare it again if its table is resident",
            )),
        }
    }
}

impl ByteRanges for Watched {
    /// A write updates the file's time before its bytes. So if the check passes after a read, that saw the old ones.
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
    version: FileVersion,
}

impl DataFile {
    pub fn new(path: &Path) -> Result<Self> {
        let found = fs::metadata(path).map_err(|cause| Error::file(path, cause))?;
        if !found.is_file() {
            let problem = "it is a pipe or a device, and a table is read more than once; save it first";
            return Err(Error::file(path, problem));
        }
        Ok(Self { path: path.into(), len: found.len(), version: FileVersion::of(&found) })
    }

    pub fn open(&self) -> Result<OpenFile> {
        let file = File::open(&self.path).map_err(|cause| self.problem(cause))?;
        let file = Watched(file, self.version);
        self.version.wait_for_tick();
        file.check().map_err(|cause| self.problem(cause))?;
        Ok(OpenFile::new(Arc::new(file), self.len))
    }

    pub fn problem(&self, cause: impl ToString) -> Error {
        Error::file(&self.path, cause)
    }
}

/// An open file or spool. It has a position for libraries that want a stream, and each clone has its own.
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

    /// Reads a range. A damaged file may name any range, so it is checked before memory is allocated for it.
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
        let opened = DataFile::new(file.path()).unwrap().open().unwrap();
        assert_eq!(opened.range(0..3).unwrap(), b"old");
        for contents in ["new", ""] {
            fs::write(&file, contents).unwrap();
            assert!(opened.range(0..3).unwrap_err().to_string().contains("the file changed"));
        }
    }
}
