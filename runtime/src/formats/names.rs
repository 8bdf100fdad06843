//! Matches the names of columns across a table's files, whatever their letter case, and makes repeated names unique.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

/// Maps each column name to the spelling that the table uses for it, which is the first one that was seen.
///
/// Where one row has two names that differ only in case, they are different columns, and are matched exactly everywhere.
#[derive(Default)]
pub(crate) struct ColumnNames {
    /// The first spelling of each name, by the name in lower case.
    first: FxHashMap<String, String>,
    /// The names, in lower case, that are matched exactly.
    exact: FxHashSet<String>,
}

impl ColumnNames {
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

/// Gives a repeated name the first suffix, such as `_1`, that no other column has. `unnamed` names the nameless.
pub(super) fn unique_names(given: &[String], unnamed: impl Fn(usize) -> String) -> IndexSet<String> {
    let (reserved, mut suffixes, mut names) = (FxHashSet::from_iter(given), FxHashMap::default(), IndexSet::new());
    for (position, name) in given.iter().enumerate() {
        let base = if name.is_empty() { unnamed(position) } else { name.clone() };
        let untried = suffixes.entry(base.clone()).or_insert(1_usize..);
        let suffixed = untried.map(|suffix| format!("{base}_{suffix}")).filter(|name| !reserved.contains(name));
        let unused = [base.clone()].into_iter().chain(suffixed).find(|name| !names.contains(name));
        names.extend(unused);
    }
    names
}
