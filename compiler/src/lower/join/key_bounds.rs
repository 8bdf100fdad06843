//! The least and the greatest of a join's keys, by which the runtime leaves out pieces of the tables that probe it.

use crate::kernel::{Atomic, Build, Expr, Prim, Variable};
use crate::lower::context::{Context, Region};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, distance_in};
use crate::node::Range;
use crate::pipeline::{Form, JoinTable, State};
use crate::pruning::JoinedKeys;

/// The bounds are kept in two counters, as [`JoinedKeys`] describes.
pub struct KeyBounds {
    range: Range,
    counters: [Region; 2],
}

impl KeyBounds {
    /// Gives `None` unless the bounds can prune a streamed scan.
    pub fn new(k: &mut Lowerer, table: &JoinTable, key: usize) -> Option<Self> {
        let (known, all) = (k.known, k.pipelines);
        let Form::Exact(range) = table.keys[key].format.form else { return None };
        u64::try_from(range.span()).ok()?;
        table.keys[key].filter?;
        let mut wanted = all.pipelines.iter().flat_map(|pipeline| all.piece_tests(known, pipeline).joins);
        wanted.find(|&(join, used, _)| {
            used == key && matches!(&all.states[join.0], State::Join(it) if std::ptr::eq(it, table))
        })?;
        Some(Self { range, counters: [k.exact_region(1), k.exact_region(1)] })
    }

    pub fn of_field(&self, field: usize) -> JoinedKeys {
        JoinedKeys { field, range: self.range, reaches: self.counters.map(|region| region.id) }
    }

    /// Declares the variables for the bounds of the keys that one thread sees.
    pub fn open(&self, k: &mut Context) -> [Variable; 2] {
        ["keys_down", "keys_up"].map(|name| k.variable(name, Expr::zero(Prim::U64)))
    }

    pub fn note(&self, k: &mut Context, [down, up]: &[Variable; 2], key: &Val) {
        let (distance, span) =
            (distance_in(k, key, self.range).to(Prim::U64), k.number("span", Prim::U64, self.range.span() as u64));
        k.set(down, down.get().greater(span - &distance));
        k.set(up, up.get().greater(distance));
    }

    pub fn close(&self, k: &mut Context, seen: &[Variable; 2]) {
        for (region, seen) in self.counters.into_iter().zip(seen) {
            let counter = k.counter_mut(region);
            let so_far = k.load_relaxed("reach", counter.clone());
            k.when(seen.above(so_far), |k| k.atomic(Atomic::Max, counter, seen.get()));
        }
    }
}
