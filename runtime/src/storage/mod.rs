//! Storage: listing files, telling when they change, and reading their bytes by range. It knows no format.

mod file;
mod listing;
mod readers;
mod spool;

pub(crate) use file::{DataFile, OpenFile};
pub(crate) use listing::{absolute, below, expand};
pub(crate) use readers::{Turn, TurnQueue, in_lanes, readers};
pub(crate) use spool::Spool;
