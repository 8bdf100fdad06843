//! Finds the files that a path stands for, and notices when they change.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;

use crate::{Error, Result};

/// The file itself, the files in a folder, or those that match a glob, in the order of their names.
pub(super) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let pattern = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists());
    let matches: Vec<PathBuf> = match pattern {
        Some(pattern) => {
            let entries = glob::glob(pattern).map_err(|cause| Error::file(path, cause))?;
            let entries = entries.map(|entry| entry.map_err(|cause| Error::file(cause.path(), cause.error())));
            entries.filter_ok(|entry| is_data(entry)).try_collect()?
        }
        None => vec![path.into()],
    };
    let mut files = vec![];
    for found in matches {
        if !fs::metadata(&found).map_err(|cause| Error::file(&found, cause))?.is_dir() {
            files.push(found);
            continue;
        }
        let entries = fs::read_dir(&found).and_then(|entries| entries.map_ok(|entry| entry.path()).collect());
        let entries: Vec<PathBuf> = entries.map_err(|cause| Error::file(&found, cause))?;
        files.extend(entries.into_iter().filter(|entry| is_data(entry)));
    }
    files.sort();
    if files.is_empty() { Err(Error::file(path, "there are no files here")) } else { Ok(files) }
}

/// Writers leave markers and checksums, such as `_SUCCESS` and `.part.crc`, beside their data.
fn is_data(path: &Path) -> bool {
    !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

/// Differs once a file has been written again.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    bytes: u64,
    modified: Option<SystemTime>,
}

impl From<fs::Metadata> for Stamp {
    fn from(metadata: fs::Metadata) -> Self {
        Self { bytes: metadata.len(), modified: metadata.modified().ok() }
    }
}
