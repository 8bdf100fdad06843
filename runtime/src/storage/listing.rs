//! Finds the files that a path stands for.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::{Error, Result};

/// The deepest nesting of folders. Without a limit, a link to a parent folder would be followed for ever.
const MOST_LEVELS: usize = 32;

pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::file(path, cause))
}

fn is_pattern(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.contains(['*', '?', '['])) && !path.exists()
}

fn fixed_part(path: &Path) -> &Path {
    path.ancestors().find(|folder| !is_pattern(folder)).unwrap_or(path)
}

/// The path as a glob pattern. The part that exists is escaped, so a folder may have brackets in its name.
fn pattern(path: &Path) -> PathBuf {
    let fixed = fixed_part(path);
    Path::new(&glob::Pattern::escape(&fixed.to_string_lossy())).join(path.strip_prefix(fixed).unwrap_or(path))
}

/// The file itself, the files under a folder, or those that match a glob, in the order of their names.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let mut waiting: Vec<(PathBuf, usize)> = vec![(path.into(), 0)];
    if is_pattern(path) {
        let entries = glob::glob(&pattern(path).to_string_lossy()).map_err(|cause| Error::file(path, cause))?;
        let entries = entries.map(|entry| entry.map_err(|cause| Error::file(cause.path(), cause.error())));
        waiting =
            entries.filter_ok(|entry| below(path, entry).iter().all(is_data)).map_ok(|it| (it, 0)).try_collect()?;
    }
    let mut files = vec![];
    while let Some((found, level)) = waiting.pop() {
        if !fs::metadata(&found).map_err(|cause| Error::file(&found, cause))?.is_dir() {
            files.push(found);
            continue;
        }
        if level == MOST_LEVELS {
            return Err(Error::file(path, format!("its folders nest more than {MOST_LEVELS} deep")));
        }
        for entry in fs::read_dir(&found).map_err(|cause| Error::file(&found, cause))? {
            let entry = entry.map_err(|cause| Error::file(&found, cause))?;
            waiting.extend(is_data(&entry.file_name()).then(|| (entry.path(), level + 1)));
        }
    }
    // `**` matches a folder and its files too.
    let files = files.into_iter().sorted().dedup().collect_vec();
    if files.is_empty() { Err(Error::file(path, "there are no files here")) } else { Ok(files) }
}

/// The part of a file's path that the table's own path does not spell out.
pub(crate) fn below<'a>(table: &Path, file: &'a Path) -> &'a Path {
    let fixed = fixed_part(table);
    let relative = |path: &'a Path| path.strip_prefix(".").unwrap_or(path);
    relative(file).strip_prefix(fixed.strip_prefix(".").unwrap_or(fixed)).unwrap_or(Path::new(""))
}

/// Writers leave markers, checksums and drafts, such as `_SUCCESS`, `.part.crc` and `_temporary/`, beside their data.
fn is_data(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy();
    !name.starts_with('.') && (!name.starts_with('_') || name.contains('='))
}
