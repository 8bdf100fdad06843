//! Matches the names of columns across a table's files, whatever their letter case.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

/// The spelling that a table gives each name: the first that it met.
///
/// Where one row has two names that differ only in case, they are different columns, and are matched exactly everywhere.
#[derive(Default)]
pub(crate) struct Spellings {
    /// The first spelling of each name, by the name in lower case.
    first: FxHashMap<String, String>,
    exact: FxHashSet<String>,
}

impl Spellings {
    /// Adds names that stand side by side, as those of one header do.
    pub fn add<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        let mut own = FxHashSet::default();
        for name in names.into_iter().unique() {
            let folded = name.to_lowercase();
            self.first.entry(folded.clone()).or_insert_with(|| name.into());
            self.exact.extend(own.replace(folded));
        }
    }

    pub fn merge(&mut self, later: Self) {
        for (folded, name) in later.first {
            self.first.entry(folded).or_insert(name);
        }
        self.exact.extend(later.exact);
    }

    pub fn of<'a>(&'a self, name: &'a str) -> &'a str {
        let folded = name.to_lowercase();
        self.first.get(&folded).filter(|_| !self.exact.contains(&folded)).map_or(name, String::as_str)
    }
}
