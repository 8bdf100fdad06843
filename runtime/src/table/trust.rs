//! Tracks which of a table's statistics have proved false, and which are still to be checked.
//!
//! The ranges of integers, decimals and times are promises to the compiler, and are checked as columns are decoded. The
//! bounds of floats and strings serve only to skip pieces. So they are *audited*, which means checked on the host, only
//! once they have caused a piece to be skipped.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use planfuse_compiler::node::{Type, Value};

use super::cells::Cells;
use super::statistics::value_of;
use crate::formats::Bounds;

pub(crate) struct Trust {
    /// Rises whenever a claim fails, so that programs which were compiled earlier are compiled again.
    version: AtomicU64,
    columns: Vec<Column>,
}

#[derive(Default)]
struct Column {
    /// Whether a claim has failed, after which none of the column's statistics are used.
    is_distrusted: AtomicBool,
    /// `None` until the column's bounds have ruled out a piece.
    audit: Mutex<Option<Audit>>,
}

struct Audit {
    first_ruled_out: usize,
    /// The pieces whose values lie within their bounds.
    passed: BTreeSet<usize>,
}

impl Trust {
    pub fn new(columns: usize) -> Self {
        Self { version: AtomicU64::new(0), columns: (0..columns).map(|_| Column::default()).collect() }
    }

    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub fn is_distrusted(&self, field: usize) -> bool {
        self.columns[field].is_distrusted.load(Ordering::Acquire)
    }

    /// Stops trusting a column's statistics. False if they were distrusted already.
    pub fn distrust(&self, field: usize) -> bool {
        let was_distrusted = self.columns[field].is_distrusted.swap(true, Ordering::AcqRel);
        self.version.fetch_add(1, Ordering::AcqRel);
        !was_distrusted
    }

    /// The bounds of a column of floats or strings have ruled out this piece, so they are audited from now on.
    pub fn note_ruled_out(&self, field: usize, piece: usize) {
        self.columns[field].audit.lock().get_or_insert(Audit { first_ruled_out: piece, passed: BTreeSet::new() });
    }

    pub fn first_ruled_out(&self, field: usize) -> Option<usize> {
        self.columns[field].audit.lock().as_ref().map(|audit| audit.first_ruled_out)
    }

    pub fn awaits_audit(&self, field: usize, piece: usize) -> bool {
        !self.is_distrusted(field)
            && self.columns[field].audit.lock().as_ref().is_some_and(|it| !it.passed.contains(&piece))
    }

    pub fn note_passed(&self, field: usize, piece: usize) {
        self.columns[field].audit.lock().iter_mut().for_each(|audit| _ = audit.passed.insert(piece));
    }
}

/// Whether the floats or strings of a piece are as its bounds say.
pub(super) fn matches_bounds(cells: &[Cells], ty: Type, bounds: &Bounds) -> bool {
    let nulls: usize = cells.iter().filter_map(Cells::nulls).map(|nulls| nulls.null_count()).sum();
    let is_within = |part: &Cells| match &bounds.min_max {
        Some((Value::Bytes(least), Value::Bytes(greatest))) => part.strings().flatten().all(|string| {
            string >= &least[..] && (string <= &greatest[..] || (bounds.is_inexact && string.starts_with(greatest)))
        }),
        Some((Value::Float(least), Value::Float(greatest))) => {
            let (range, mut holds) = (least.get()..=greatest.get(), true);
            part.for_each_run(&mut |_, bits| {
                let Value::Float(value) = value_of(bits, ty) else { return };
                holds &= range.contains(&value.get()) || (bounds.is_inexact && value.get().is_nan());
            });
            holds
        }
        _ => true,
    };
    bounds.nulls.is_none_or(|stated| stated == nulls as u64) && cells.iter().all(is_within)
}
