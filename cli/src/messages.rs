//! Notes and warnings on standard error, one line each, and text that is safe to show on a terminal.

use std::fmt::{Debug, Write as _};
use std::io::Write as _;

use itertools::Itertools;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

pub fn install() {
    // A panic is caught and reported as an error, so the default hook would say it twice.
    std::panic::set_hook(Box::new(|_| {}));
    // This fails only if there is a subscriber already.
    _ = tracing::subscriber::set_global_default(Warnings);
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

/// Shows the library's warnings, and ignores everything else.
struct Warnings;

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN && metadata.target().starts_with("planfuse")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::WARN)
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => _ = write!(text, "{value:?}"),
            name => _ = write!(text, " {name}={value:?}"),
        });
        line("warning", &text);
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
