//! How many items each allocation of a program gets: a guess at first, more if that proves too small, and in later
//! runs what earlier ones needed.

use parking_lot::Mutex;
use planfuse_compiler::program::{Allocation, Capacity, LARGEST_GUESS, SPARE_ITEMS};
use planfuse_compiler::storage::ROW_PADDING;

use super::PhysicalPlan;
use crate::{Error, Result};

/// The most that a guess made without the tables' sizes may ask for each of their rows. Bytes of text are items too.
const MOST_ITEMS_PER_ROW: u64 = 128;

pub(super) struct Capacities {
    /// The program's, with guesses that suit the tables at hand.
    allocations: Vec<Allocation>,
    /// The most items that any run has put in each allocation, once one has finished.
    needed: Mutex<Option<Vec<u64>>>,
}

impl Capacities {
    /// The tables have so many rows in all, which a plan file's program may not have known.
    pub fn new(physical: &PhysicalPlan, rows: u64) -> Self {
        let mut allocations = physical.program.allocations.clone();
        if physical.assumed.values().any(|table| table.rows.is_none()) {
            let typical_rows = physical.stored.as_ref().and_then(|it| it.typical_rows());
            allocations.iter_mut().for_each(|allocation| fit_guess(allocation, rows, typical_rows));
        }
        Self { allocations, needed: Mutex::default() }
    }

    /// The capacities to start with. What earlier runs needed is only a guess too, since parameters may differ.
    pub fn first(&self) -> Vec<u64> {
        match &*self.needed.lock() {
            Some(needed) => self.each(|at, _| match self.allocations[at].capacity {
                Capacity::Scratch(_) => needed[at],
                _ => room_for(&self.allocations[at], needed[at]),
            }),
            None => self.each(|_, guess| guess),
        }
    }

    pub fn least(&self) -> Vec<u64> {
        self.each(|_, _| 0)
    }

    /// A counter stops early when its kernel is halted, so it may understate the need.
    pub fn grown(&self, capacities: &[u64], counters: &[u64]) -> Result<Vec<u64>> {
        let grown = self.each(|at, _| match (counters[at], capacities[at]) {
            (wanted, capacity) if wanted > capacity => {
                // Threads go on counting their scratch after a halt.
                let is_scratch = matches!(self.allocations[at].capacity, Capacity::Scratch(_));
                room_for(&self.allocations[at], wanted).max(if is_scratch {
                    capacity + capacity / 2
                } else {
                    capacity * 4
                })
            }
            (_, capacity) => capacity,
        });
        if grown == capacities { Err(Error::Internal("state outgrew its proved bound".into())) } else { Ok(grown) }
    }

    /// Takes the counters of a run that finished. Returns whether one had finished before.
    pub fn record(&self, counters: &[u64]) -> bool {
        let mut needed = self.needed.lock();
        let is_repeated = needed.is_some();
        let needed = needed.get_or_insert_with(|| counters.to_vec());
        needed.iter_mut().zip(counters).for_each(|(most, &now)| *most = now.max(*most));
        is_repeated
    }

    /// `choose` gets the number and the guess of each allocation that can grow.
    fn each(&self, choose: impl Fn(usize, u64) -> u64) -> Vec<u64> {
        let items = self.allocations.iter().enumerate().map(|(at, allocation)| match allocation.capacity {
            Capacity::Exact(items) => items,
            Capacity::Guess { items, most } => choose(at, items).min(most),
            Capacity::Scratch(bytes) => choose(at, bytes),
        });
        items.map(|items| items.max(1).next_multiple_of(ROW_PADDING)).collect()
    }
}

/// Raises a guess that was made for fewer rows, since each one that is too small costs another run. Lowers one that
/// was made for far more.
fn fit_guess(allocation: &mut Allocation, rows: u64, typical_rows: Option<u64>) {
    let plausible = room_for(allocation, rows.min(u32::MAX.into()) * MOST_ITEMS_PER_ROW + SPARE_ITEMS);
    if let Capacity::Guess { items, .. } = &mut allocation.capacity {
        let growth = typical_rows.map_or(1, |typical| rows / typical.max(1));
        let scaled = items.saturating_sub(SPARE_ITEMS).saturating_mul(growth).min(LARGEST_GUESS).min(rows);
        *items = scaled.max(*items).min(plausible);
    }
}

/// The capacity that should do for the next run, if one run had so many items.
fn room_for(allocation: &Allocation, items: u64) -> u64 {
    let timing = if allocation.spare == 0 { 0 } else { (2 * items).min(1 << 20) + allocation.spare };
    items + items / 8 + timing
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(items: u64, rows: u64, typical_rows: Option<u64>) -> Capacity {
        let capacity = Capacity::Guess { items, most: u64::MAX };
        let mut allocation = Allocation { capacity, lanes: vec![], lasts: false, spare: 0 };
        fit_guess(&mut allocation, rows, typical_rows);
        allocation.capacity
    }

    #[test]
    fn guesses_follow_the_tables_at_hand() {
        let guess = |items| Capacity::Guess { items, most: u64::MAX };
        assert_eq!(fitted(3000, 10_000, Some(10_000)), guess(3000));
        assert_eq!(fitted(3000, 1_000_000, Some(10_000)), guess(200_000));
        assert_eq!(fitted(3000, 1 << 40, Some(10_000)), guess(LARGEST_GUESS));
        assert_eq!(fitted(3000, 1_000_000, None), guess(3000));
        assert_eq!(fitted(2_000_000, 10, Some(1_000_000)), guess(2565));
    }
}
