//! A call such as `read_csv('a.csv', separator = ';')`, and the name of the table that it stands for.
//!
//! Plans name tables and know nothing of files. So the call becomes a table's name, in one fixed spelling, from which
//! whoever supplies the tables reads the paths and the options again.

use std::fmt;

use itertools::Itertools;

/// The files that a function in `FROM` reads.
#[derive(Clone, Debug, PartialEq)]
pub struct FileFunction {
    /// What follows `read_` in the function's name.
    pub format: String,
    pub paths: Vec<String>,
    /// Read options, each a name and a value.
    pub options: Vec<(String, String)>,
}

impl fmt::Display for FileFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &String| format!("'{}'", text.replace('\'', "''"));
        let options = self.options.iter().map(|(name, value)| format!("{name} = {}", quoted(value)));
        write!(f, "read_{}({})", self.format, self.paths.iter().map(quoted).chain(options).join(", "))
    }
}

impl FileFunction {
    /// The call that is displayed as this name, if there is one.
    pub fn from_table_name(name: &str) -> Option<Self> {
        let (format, mut rest) = name.strip_prefix("read_")?.strip_suffix(')')?.split_once('(')?;
        let mut call = Self { format: format.into(), paths: vec![], options: vec![] };
        while let Some((label, quoted)) = rest.split_once('\'') {
            let mut end = quoted.find('\'')?;
            while quoted[end..].starts_with("''") {
                end += 2 + quoted[end + 2..].find('\'')?;
            }
            let value = quoted[..end].replace("''", "'");
            match label.trim_start_matches(", ").strip_suffix(" = ") {
                Some(option) => call.options.push((option.into(), value)),
                None => call.paths.push(value),
            }
            rest = &quoted[end + 1..];
        }
        (!call.paths.is_empty() && call.to_string() == name).then_some(call)
    }
}
