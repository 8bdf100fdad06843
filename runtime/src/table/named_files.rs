//! The files that a query names itself, in place of a registered table.

use std::path::Path;

use planfuse_compiler::file_function::FileFunction;

use super::Table;
use crate::{Result, formats};

/// What `FROM 'orders.csv'` or `FROM read_csv('orders.txt', header = false)` stands for.
///
/// A session that [allows files](crate::SessionBuilder::allow_files) opens these itself. Otherwise the query fails with
/// the name in its [`missing_table`](crate::Diagnostic::missing_table), and the caller may register a table under it.
#[derive(Clone, Debug)]
pub struct NamedFiles {
    /// Each is a file, a folder or a glob.
    pub paths: Vec<String>,
    /// Read options, each a name and a value. A later one overrides an earlier.
    pub options: Vec<(String, String)>,
}

impl NamedFiles {
    /// `None` if the name is more likely that of a table.
    pub fn parse(name: &str) -> Option<Self> {
        if let Some(FileFunction { format, paths, mut options }) = FileFunction::from_table_name(name) {
            options.push(("format".into(), format));
            return Some(Self { paths, options });
        }
        let is_path = name.contains(['/', '*']) || Path::new(name).is_file() || Self::stem(Path::new(name)).is_some();
        is_path.then(|| Self { paths: vec![name.into()], options: vec![] })
    }

    /// A file's name without its extensions, if they are those of a format that can be read: `t` for `t.csv.gz`.
    pub fn stem(path: &Path) -> Option<&std::ffi::OsStr> {
        formats::stem(path)
    }

    /// Fails if an option is unknown or has a wrong value.
    pub fn table(&self) -> Result<Table> {
        Table::from_paths(&self.paths).with_options(&self.options)
    }
}
