//! Recognises Delta Lake, Iceberg and their kin. Their folders keep files that a log has since removed or amended, so
//! reading all the files would bring deleted rows back.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use itertools::Itertools;

use super::{Options, PARQUET, format_of};
use crate::storage::DataFile;
use crate::{Error, Result};

/// The table format whose root this folder is.
fn rooted_at(folder: &Path) -> Option<&'static str> {
    let has = |inner: &str, is_sign: fn(&str) -> bool| {
        let mut entries = fs::read_dir(folder.join(inner)).into_iter().flatten().flatten();
        entries.any(|entry| is_sign(&entry.file_name().to_string_lossy()))
    };
    if folder.join("_delta_log").is_dir() {
        Some("a Delta Lake")
    } else if has("metadata", |name| name.contains(".metadata.json")) {
        Some("an Iceberg")
    } else if folder.join(".hoodie").is_dir() {
        Some("a Hudi")
    } else if has("snapshot", |name| name.starts_with("snapshot-")) && folder.join("manifest").is_dir() {
        Some("a Paimon")
    } else {
        None
    }
}

/// Fails if any of the files that `path` stands for lies in such a table. A path that names one file is always allowed.
pub(crate) fn refuse(path: &Path, files: &[DataFile], options: &Options) -> Result<()> {
    if options.ignores_table_format || files[0].path == path {
        return Ok(());
    }
    // Their data is never text, whereas a Delta log is, and may be read like any other JSON.
    let data = files.iter().filter(|file| format_of(&file.path, options) == PARQUET);
    let mut seen = BTreeSet::new();
    for folder in data.filter_map(|file| file.path.parent()).dedup() {
        // A link may lead into a table from outside it.
        let folder = fs::canonicalize(folder).map_err(|cause| Error::file(folder, cause))?;
        for root in folder.ancestors().take_while(|&above| seen.insert(above.to_owned())) {
            if let Some(format) = rooted_at(root) {
                let cause = format!(
                    "{} is {format} table, which planfuse cannot read: only its log says which of its rows are current. \
                     Export it to plain Parquet, or set the read option table-format=ignore to read every file, with \
                     the rows that were deleted or replaced",
                    root.display()
                );
                return Err(Error::file(path, cause));
            }
        }
    }
    Ok(())
}
