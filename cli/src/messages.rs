//! Notes and warnings on standard error, one line each, and text that is safe to show on a terminal.

use std::io::Write as _;

use itertools::Itertools;
use tracing::Level;

pub fn install() {
    // A panic is caught and reported as an error, so the default hook would say it twice.
    std::panic::set_hook(Box::new(|_| {}));
    crate::listen(Level::WARN, |_, text| line("warning", &text));
}

pub fn line(kind: &str, text: &str) {
    write(&format!("{kind}: {}\n", escape(&text.lines().join(" "))));
}

/// Unlike `eprint!`, does not panic if standard error is closed.
pub fn write(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

/// Whether a terminal would act on the character: a control, or one that reorders the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) { escaped.extend(character.escape_default()) } else { escaped.push(character) }
    }
    escaped
}
