//! The folder of machine code and its sources. Many processes may share it, and no fault in it fails a query.
//!
//! A file of machine code ends in a checksum of its key and its bytes. Tools that read ELF files ignore that.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};

use super::Digest;
use super::compiler::Source;
use super::folder::{DRAFT_PREFIX, DiskCache};

/// The times of files may lag the clock by this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub struct Disk {
    cache: DiskCache,
    /// What may be written before the folder is trimmed again.
    allowance: Mutex<u64>,
    warning: Once,
    opened: SystemTime,
}

/// What the folder has of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDisk {
    MachineCode,
    /// Only the source, from before this cache was opened.
    Source,
    Nothing,
    /// Nothing, and it can keep nothing.
    NoFolder,
}

impl Disk {
    pub fn new(cache: DiskCache) -> Self {
        // Trimming looks at every file, so of many processes that each write little, only a few do it.
        let allowance = RandomState::new().hash_one(()) % cache.bytes_between_trims().max(1);
        Self { cache, allowance: Mutex::new(allowance), warning: Once::new(), opened: SystemTime::now() }
    }

    /// Nothing, if the folder cannot be made or trusted.
    pub(super) fn entry<'d>(&'d self, source: &'d Source) -> Option<Entry<'d>> {
        let [source_path, code_path] =
            source.extensions.map(|it| self.cache.path().join(&source.stem).with_extension(it));
        self.tolerate(self.cache.open()).map(|()| Entry { disk: self, source, source_path, code_path })
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let written =
            tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(self.cache.path()).and_then(|mut file| {
                parts.iter().try_for_each(|part| file.write_all(part))?;
                Ok(file.persist(path).map(drop)?)
            });
        match written {
            // Another process has cleared the cache, or removed it.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            written => written?,
        }
        let (bytes, mut allowance) = (parts.iter().map(|part| part.len() as u64).sum(), self.allowance.lock());
        let left = allowance.checked_sub(bytes);
        *allowance = left.unwrap_or(self.cache.bytes_between_trims());
        drop(allowance);
        if left.is_none() { self.cache.trim() } else { Ok(()) }
    }

    fn tolerate(&self, outcome: io::Result<()>) -> Option<()> {
        let warn = |cause| tracing::warn!("cannot keep compiled kernels in {}: {cause}", self.cache.path().display());
        outcome.map_err(|cause| self.warning.call_once(|| warn(cause))).ok()
    }
}

/// The place of one kernel's two files.
pub struct Entry<'d> {
    disk: &'d Disk,
    source: &'d Source,
    source_path: PathBuf,
    code_path: PathBuf,
}

impl Entry<'_> {
    /// Leaves the source there, as a sign that a process wanted this kernel.
    pub fn look(&self) -> OnDisk {
        match fs::metadata(&self.source_path).and_then(|source| source.modified()) {
            _ if self.code_path.exists() => OnDisk::MachineCode,
            Ok(written) if written < self.disk.opened - CLOCK_TICK => OnDisk::Source,
            _ => self.keep_source().filter(|path| path.exists()).map_or(OnDisk::NoFolder, |_| OnDisk::Nothing),
        }
    }

    pub fn keep_source(&self) -> Option<PathBuf> {
        let text = self.source.text.as_bytes();
        if !fs::read(&self.source_path).is_ok_and(|kept| kept == text) {
            self.disk.tolerate(self.disk.write(&self.source_path, &[text]))?;
        }
        Some(self.source_path.clone())
    }

    pub fn keep_code(&self, code: &[u8]) -> Option<PathBuf> {
        let written = self.disk.write(&self.code_path, &[code, &self.checksum(code)]);
        self.disk.tolerate(written).map(|()| self.code_path.clone())
    }

    /// Nothing, if the file is missing or damaged.
    pub fn read_code(&self) -> Option<(Vec<u8>, PathBuf)> {
        let mut code = fs::read(&self.code_path).ok()?;
        let checksum = code.split_off(code.len().checked_sub(size_of::<Digest>())?);
        // The time says which kernels to keep. A cache that is only read does without it.
        _ = File::open(&self.code_path).and_then(|file| file.set_modified(SystemTime::now()));
        (checksum == self.checksum(&code)).then(|| (code, self.code_path.clone()))
    }

    fn checksum(&self, code: &[u8]) -> Digest {
        Sha256::new_with_prefix(self.source.key).chain_update(code).finalize().into()
    }
}
