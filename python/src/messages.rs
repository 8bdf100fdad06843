//! Carries the library's warnings and notes to Python.
//!
//! They arise on any thread, perhaps under a lock, where waiting for the GIL could deadlock. So they are queued, and the
//! next call to return delivers them.

use std::fmt::{Debug, Write};

use parking_lot::Mutex;
use pyo3::prelude::*;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Each with whether it is a warning.
static WAITING: Mutex<Vec<(bool, String)>> = Mutex::new(Vec::new());

/// This module has its own copies of `std` and `tracing`, so other extension modules are not affected.
pub fn install() {
    // A panic is raised as `InternalError`, so the default hook would say it twice.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    // This fails only if there is a subscriber already.
    _ = tracing::subscriber::set_global_default(Queue);
}

pub fn deliver(py: Python<'_>) -> PyResult<()> {
    let waiting = std::mem::take(&mut *WAITING.lock());
    waiting.into_iter().try_for_each(|(is_warning, text)| {
        py.import("planfuse._messages")?.call_method1(if is_warning { "warn" } else { "note" }, (text,)).map(drop)
    })
}

struct Queue;

impl Subscriber for Queue {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO && metadata.target().starts_with("planfuse")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => _ = write!(text, "{value:?}"),
            name => _ = write!(text, " {name}={value:?}"),
        });
        WAITING.lock().push((*event.metadata().level() <= Level::WARN, text));
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
