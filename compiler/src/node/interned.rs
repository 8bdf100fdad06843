//! Handles to the parts of a type that have no fixed size, so that [`super::Type`] can stay `Copy`.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

/// The one copy of a value, which lasts as long as the process. Handles compare as their values do, so the order in
/// which they were made never shows.
pub type Interned<T> = Unaligned<&'static T>;

/// A type is part of nearly everything that the compiler copies, and an aligned reference would more than double its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed)]
pub struct Unaligned<R>(R);

impl<T> Interned<T> {
    pub fn get(self) -> &'static T {
        self.0
    }
}

pub(super) struct Interner<T: 'static>(Mutex<BTreeSet<&'static T>>);

impl<T: Ord> Interner<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeSet::new()))
    }

    pub fn intern(&self, value: T) -> Interned<T> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = known.get(&value).copied().unwrap_or_else(|| Box::leak(Box::new(value)));
        known.insert(handle);
        Unaligned(handle)
    }
}
