//! An output file or folder, which appears whole or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use planfuse::internals::Draft;

use super::signals;
use crate::failure::{Failure, Result};

/// A path that the command is to write.
#[derive(Clone)]
pub struct Target {
    path: PathBuf,
}

impl Target {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Finds out before a long query that the file could not be written.
    pub fn check(&self) -> Result<()> {
        // The reader of a pipe would take its being opened and closed for the end.
        let is_special = self.path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_special { Ok(()) } else { self.try_draft(Draft::of_file) }
    }

    /// As [`Self::check`], for a folder.
    pub fn check_folder(&self) -> Result<()> {
        self.try_draft(Draft::of_folder)
    }

    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        let write = |draft: Draft| draft.file().write_all(bytes).and_then(|()| draft.publish());
        Draft::of_file(&self.path).and_then(write).map_err(|cause| Failure::failed(self.cannot_write(&cause)))
    }

    fn try_draft(&self, make: fn(&Path) -> io::Result<Draft>) -> Result<()> {
        let tried = signals::remove_drafts_if_ended().and_then(|()| make(&self.path));
        tried.map(drop).map_err(|cause| Failure::usage(self.cannot_write(&cause)))
    }

    fn cannot_write(&self, cause: &io::Error) -> String {
        format!("cannot write {}: {cause}", self.path.display())
    }
}
