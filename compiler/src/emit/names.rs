//! Makes identifiers and comments of arbitrary text, so that a user's text stays text.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

const LONGEST_IDENTIFIER: usize = 48;

/// Lower-case ASCII words joined by single underscores, beginning with a letter. That shape alone avoids the names
/// that C++ reserves, macros in capitals, and CUDA's built-ins in camel case.
pub fn identifier(text: &str) -> String {
    let mut name = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert(0, 'v');
    }
    name.truncate(LONGEST_IDENTIFIER);
    name.trim_end_matches('_').to_ascii_lowercase()
}

/// `//` comments that end where their lines do.
pub fn comment_lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| {
        let mut comment = String::from("// ");
        for c in line.trim_end().chars() {
            match c {
                ' '..='~' => comment.push(c),
                '\t' => comment.push(' '),
                _ if c.is_alphanumeric() => comment.push(c),
                _ => comment += &format!("<U+{:04X}>", u32::from(c)),
            }
        }
        // A backslash, or its trigraph, would join the next line to the comment.
        if comment.ends_with('\\') || comment.ends_with("??/") {
            comment += " //";
        }
        comment.trim_end().into()
    })
}

/// Hands out identifiers that differ from all that are in scope.
#[derive(Clone)]
pub struct Names {
    is_reserved: fn(&str) -> bool,
    taken: FxHashSet<String>,
    /// What `taken` holds, oldest first.
    scope: Vec<String>,
    last_suffix: FxHashMap<String, u32>,
}

impl Names {
    pub fn new(is_reserved: fn(&str) -> bool) -> Self {
        Self { is_reserved, taken: FxHashSet::default(), scope: Vec::new(), last_suffix: FxHashMap::default() }
    }

    pub fn claim(&mut self, text: &str) -> String {
        let base = identifier(text);
        let mut name = if (self.is_reserved)(&base) { format!("{base}_") } else { base.clone() };
        while self.taken.contains(&name) {
            let suffix = self.last_suffix.entry(base.clone()).or_insert(1);
            *suffix += 1;
            name = format!("{base}_{suffix}");
        }
        self.take(name.clone());
        name
    }

    /// Keeps an identifier from being handed out.
    pub fn take(&mut self, name: String) {
        self.taken.insert(name.clone());
        self.scope.push(name);
    }

    pub fn open_scope(&self) -> usize {
        self.scope.len()
    }

    pub fn close_scope(&mut self, opened: usize) {
        for name in self.scope.drain(opened..) {
            self.taken.remove(&name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_plain_and_distinct() {
        let mut names = Names::new(|name| name == "int");
        let texts = ["Sum(l_price * 2)", "__x__", "X", "x 2", "9 lives", "", "列", "int", "int", "a\0b"];
        let expected = ["sum_l_price_2", "x", "x_2", "x_2_2", "v9_lives", "v", "v_2", "int_", "int_2", "a_b"];
        assert_eq!(texts.map(|text| names.claim(text)), expected);
        let scope = names.open_scope();
        assert_eq!(names.claim("row"), "row");
        names.close_scope(scope);
        assert_eq!([names.claim("row"), names.claim("x")], ["row", "x_3"]);
    }

    #[test]
    fn comments_end_with_their_lines() {
        let lines = comment_lines("a\nb\\ \t\r\nc??/\nd\re\0\u{2028}\u{202e}é */").collect_vec();
        assert_eq!(lines, ["// a", "// b\\ //", "// c??/ //", "// d<U+000D>e<U+0000><U+2028><U+202E>é */"]);
    }
}
