//! The folder of cubins and their sources. Many processes may share it, and no fault in it fails a query.
//!
//! A cubin's file ends in a checksum of its key and its bytes. Tools that read ELF files ignore that.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};

use super::Digest;
use super::folder::{DRAFT_PREFIX, DiskCache};

pub struct Disk {
    cache: DiskCache,
    /// What may be written before the folder is trimmed again.
    allowance: Mutex<u64>,
    warning: Once,
}

impl Disk {
    pub fn new(cache: DiskCache) -> Self {
        Self { cache, allowance: Mutex::new(0), warning: Once::new() }
    }

    /// Nothing, if the folder cannot be made or trusted.
    pub fn entry(&self, stem: &str, key: Digest) -> Option<Entry<'_>> {
        self.tolerate(self.cache.open()).map(|()| Entry { disk: self, stem: self.cache.path().join(stem), key })
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(self.cache.path())?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        match file.persist(path) {
            // Another process has cleared the cache.
            Err(cause) if cause.error.kind() == io::ErrorKind::NotFound => return Ok(()),
            renamed => drop(renamed?),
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
    stem: PathBuf,
    key: Digest,
}

impl Entry<'_> {
    pub fn keep_source(&self, source: &str) -> Option<PathBuf> {
        let path = self.stem.with_extension("cu");
        if !fs::read(&path).is_ok_and(|kept| kept == source.as_bytes()) {
            self.disk.tolerate(self.disk.write(&path, &[source.as_bytes()]))?;
        }
        Some(path)
    }

    pub fn keep_cubin(&self, cubin: &[u8]) -> Option<PathBuf> {
        let path = self.stem.with_extension("cubin");
        self.disk.tolerate(self.disk.write(&path, &[cubin, &self.checksum(cubin)])).map(|()| path)
    }

    /// Nothing, if the file is missing or damaged.
    pub fn read_cubin(&self) -> Option<(Vec<u8>, PathBuf)> {
        let path = self.stem.with_extension("cubin");
        let mut cubin = fs::read(&path).ok()?;
        let checksum = cubin.split_off(cubin.len().checked_sub(size_of::<Digest>())?);
        // The time says which kernels to keep. A cache that is only read does without it.
        _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        (checksum == self.checksum(&cubin)).then_some((cubin, path))
    }

    fn checksum(&self, cubin: &[u8]) -> Digest {
        Sha256::new_with_prefix(self.key).chain_update(cubin).finalize().into()
    }
}
