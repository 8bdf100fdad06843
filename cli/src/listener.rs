//! A `tracing` subscriber for the library's messages, which the command and the Python package share.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Passes on each of the library's messages of this level or a graver one, unless the process has a subscriber already.
pub fn listen(level: Level, on_message: fn(Level, String)) {
    _ = tracing::subscriber::set_global_default(Listener { level, on_message });
}

struct Listener {
    level: Level,
    on_message: fn(Level, String),
}

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= self.level && metadata.target().starts_with("planfuse")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => _ = write!(text, "{value:?}"),
            name => _ = write!(text, " {name}={value:?}"),
        });
        (self.on_message)(*event.metadata().level(), text);
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
