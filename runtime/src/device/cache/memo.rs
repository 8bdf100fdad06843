//! A bounded map whose values are each made once, however many threads ask at the same time.

use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Result;

/// Locked while its value is being made.
type Slot<V> = Arc<Mutex<Option<V>>>;

pub struct Memo<K, V>(Mutex<Slots<K, V>>);

struct Slots<K, V> {
    /// Past this, the values not used among the latest requests are forgotten.
    capacity: usize,
    requests: usize,
    /// Each value comes with the number of its latest request.
    by_key: FxHashMap<K, (usize, Slot<V>)>,
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(Slots { capacity, requests: 0, by_key: FxHashMap::default() }))
    }

    /// The value, if it is ready.
    pub fn get(&self, key: &K) -> Option<V> {
        let slots = &mut *self.0.lock();
        let (latest, slot) = slots.by_key.get_mut(key)?;
        slots.requests += 1;
        *latest = slots.requests;
        slot.try_lock()?.clone()
    }

    /// A failure is not remembered.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let slot = self.slot(key);
        let mut value = slot.lock();
        match &*value {
            Some(value) => Ok(value.clone()),
            None => Ok(value.insert(make()?).clone()),
        }
    }

    fn slot(&self, key: K) -> Slot<V> {
        let slots = &mut *self.0.lock();
        slots.requests += 1;
        if slots.by_key.len() >= slots.capacity {
            let mut uses: Vec<usize> = slots.by_key.values().map(|(latest, _)| *latest).collect();
            let oldest_kept = *uses.select_nth_unstable(slots.capacity / 4).1;
            slots.by_key.retain(|_, (latest, _)| *latest >= oldest_kept);
        }
        let (latest, slot) = slots.by_key.entry(key).or_default();
        *latest = slots.requests;
        slot.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    const CAPACITY: usize = 64;

    #[test]
    fn forgets_the_least_recently_used() {
        let memo = Memo::new(CAPACITY);
        for key in 0..2 * CAPACITY {
            memo.get_or_make(key, || Ok(key)).unwrap();
            assert_eq!(memo.get(&0), Some(0));
        }
        assert_eq!(memo.get(&1), None);
        assert!(memo.0.lock().by_key.len() <= CAPACITY);
    }

    #[test]
    fn tries_again_after_a_failure() {
        let memo = Memo::new(CAPACITY);
        assert!(memo.get_or_make(1, || Err(Error::Cancelled)).is_err());
        assert_eq!(memo.get_or_make(1, || Ok(7)).unwrap(), 7);
        assert_eq!(memo.get_or_make(1, || Ok(8)).unwrap(), 7);
    }
}
