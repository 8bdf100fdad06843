//! An output file, which appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use planfuse::internals::EncodeError;
use tempfile::NamedTempFile;

use super::{failure_of, signals};
use crate::failure::{Failure, Result};

/// A path that is written by filling a temporary file beside it, the *draft*, and renaming that into place.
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

    /// Finds out before a long query that its result could not be written.
    pub fn check(&self) -> Result<()> {
        let checked = match fs::metadata(&self.path) {
            Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => Ok(()),
            Ok(found) if found.permissions().readonly() => Err(io::Error::other("it is read-only")),
            _ => draft_beside(&self.resolved()).map(drop),
        };
        checked.map_err(|cause| Failure::usage(self.cannot_write(&cause)))
    }

    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.write(|mut file| Ok(file.write_all(bytes)?))
    }

    pub(super) fn write(&self, fill: impl FnOnce(&File) -> Result<(), EncodeError>) -> Result<()> {
        self.replace(fill).map_err(|error| failure_of(error, |cause| Failure::failed(self.cannot_write(&cause))))
    }

    fn replace(&self, fill: impl FnOnce(&File) -> Result<(), EncodeError>) -> Result<(), EncodeError> {
        let old = fs::metadata(&self.path).ok();
        // A pipe or a device is written to, since a rename would put a plain file in its place.
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return fill(&File::options().write(true).open(&self.path)?);
        }
        let target = self.resolved();
        let draft = draft_beside(&target)?;
        if let Some(old) = old {
            keep_access(draft.as_file(), &old)?;
        }
        fill(draft.as_file())?;
        draft.persist(target).map_err(|cause| cause.error)?;
        Ok(())
    }

    /// The path after following links, so that the rename replaces a link's target and not the link.
    fn resolved(&self) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone())
    }

    fn cannot_write(&self, cause: &io::Error) -> String {
        format!("cannot write {}: {cause}", self.path.display())
    }
}

/// Gives the draft the owner, group and mode of the file that it replaces, so that no more people may use it.
fn keep_access(draft: &File, old: &fs::Metadata) -> io::Result<()> {
    // Only root may give a file away, and only a group's members may give it to the group.
    let has_group = fchown(draft, None, Some(old.gid())).is_ok() || draft.metadata()?.gid() == old.gid();
    _ = fchown(draft, Some(old.uid()), None);
    draft.set_permissions(fs::Permissions::from_mode(if has_group { old.mode() } else { old.mode() & !0o070 }))
}

/// Creates the draft. Its name starts with a dot, so no table that is a folder or a glob takes it for data.
fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".planfuse-").make_in(folder, |path| {
        signals::remove_if_ended(path)?;
        File::create_new(path)
    });
    // The full error would name the draft, which the user never asked for.
    draft.map_err(|cause| cause.kind().into())
}
