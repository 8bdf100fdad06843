//! The folder of cubins and their sources. Many processes may share it, and no fault in it fails a query.
//!
//! A cubin's file ends in a checksum of its key and its bytes. Tools that read ELF files ignore that.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Once;

use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

use super::Digest;

pub struct Disk {
    folder: PathBuf,
    warning: Once,
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, warning: Once::new() }
    }

    /// Nothing, if the folder cannot be made or trusted.
    pub fn entry(&self, stem: &str, key: Digest) -> Option<Entry<'_>> {
        self.tolerate(self.open()).map(|()| Entry { disk: self, stem: self.folder.join(stem), key })
    }

    fn open(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let folder = fs::metadata(&self.folder)?;
        let is_ours = fs::metadata("/proc/self").ok().is_none_or(|process| [0, process.uid()].contains(&folder.uid()));
        if !is_ours || folder.mode() & 0o002 != 0 {
            return Err(io::Error::other("other users could put code there"));
        }
        Ok(())
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.persist(path)?;
        Ok(())
    }

    fn tolerate(&self, outcome: io::Result<()>) -> Option<()> {
        let warn = |cause| tracing::warn!("cannot keep compiled kernels in {}: {cause}", self.folder.display());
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
        (checksum == self.checksum(&cubin)).then_some((cubin, path))
    }

    fn checksum(&self, cubin: &[u8]) -> Digest {
        Sha256::new_with_prefix(self.key).chain_update(cubin).finalize().into()
    }
}
