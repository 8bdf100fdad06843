//! A concurrent set of keys with open addressing, whose slots can index further lanes: the heart of hashed grouping
//! and of `DISTINCT`. It has two slots for each item of capacity.

use super::lowerer::Lowerer;
use super::memory::{Lane, Room};
use super::stored::Stored;
use super::value::Val;
use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Variable};
use crate::pipeline::{Form, Format, Size};

/// A tag is 0 for an empty slot, this while its keys are being written, and afterwards part of their hash.
const BEING_WRITTEN: i128 = 1;
/// A search gives up, and the table grows, after this many slots plus one for so many that the table has.
const PATIENCE: i128 = 256;

pub(super) struct KeyTable {
    pub room: Room,
    formats: Vec<Format>,
    slots: Slots,
}

enum Slots {
    /// The packed keys plus one, or 0 for an empty slot.
    Packed(Lane),
    Tagged {
        tags: Lane,
        keys: Vec<Stored>,
    },
}

/// The outcome of looking for a key.
pub(super) struct Found {
    /// A `U64`.
    pub slot: Expr,
    /// False if the table is full, in which case the run will start again.
    pub placed: Expr,
    /// True for exactly one of the rows with this key.
    pub is_new: Expr,
}

impl KeyTable {
    pub fn new(k: &mut Lowerer, formats: impl IntoIterator<Item = Format>, size: Size) -> Self {
        // Equal strings in different rows have different row numbers, so those cannot be hashed.
        let comparable = |format: Format| match format.form {
            Form::Code(coding) if !coding.dictionary => Format { form: Form::View, ..format },
            _ => format,
        };
        let formats: Vec<Format> = formats.into_iter().map(comparable).collect();
        let room = k.growing_room(size).times(2).zeroed();
        // Collisions can call for more room than there are keys.
        k.lift_bound(room);
        let slots = if Format::combinations(formats.iter().copied()).is_some() && !k.known.tuning.sparse_keys {
            Slots::Packed(k.add_lane(room, "keys", Prim::U64))
        } else {
            let keys = formats.iter().map(|&format| Stored::new(k, room, "key", format, size.estimate)).collect();
            Slots::Tagged { tags: k.add_lane(room, "tags", Prim::U32), keys }
        };
        Self { room, formats, slots }
    }

    pub fn slot_count(&self, k: &mut Lowerer) -> Expr {
        k.capacity(self.room) * 2
    }

    /// Finds the keys' slot, taking an empty one if they are new, and then adding one to `inserted`.
    pub fn find_or_insert(&self, k: &mut Lowerer, keys: &[Val], inserted: &Variable) -> Found {
        let keys: Vec<Val> = keys.iter().zip(&self.formats).map(|(key, format)| k.conform(key, format)).collect();
        let packed = matches!(self.slots, Slots::Packed(_)).then(|| k.pack(&keys, &self.formats, Prim::U64));
        let hash = k.hash(&packed.clone().map_or(keys.clone(), |packed| vec![Val::certain(packed)]));
        let slots = self.slot_count(k);
        let (slot, tries) =
            (k.variable("slot", hash.multiply_high(&slots)), k.variable("tries", Expr::zero(Prim::U32)));
        let (placed, is_new) = (k.variable("placed", Expr::bool(false)), k.variable("is_new", Expr::bool(false)));
        k.repeat(|k| {
            let taken_by_other = match (&self.slots, &packed) {
                (Slots::Tagged { tags, keys: stored }, _) => {
                    try_tagged(k, tags, stored, &slot, (&keys, &hash), (&placed, &is_new))
                }
                (Slots::Packed(lane), packed) => {
                    packed.iter().for_each(|packed| try_packed(k, lane, &slot, &(packed + 1), (&placed, &is_new)));
                    Expr::bool(true)
                }
            };
            k.leave_if(placed.get());
            k.when(taken_by_other, |k| {
                k.set(&slot, (slot.get() + 1).below(&slots).select(&(slot.get() + 1), 0));
                k.set(&tries, tries.get() + 1);
                k.when((tries.get() % 64).equals(0), |k| self.give_up_if_full(k, &tries, &slots));
            });
        });
        k.set(inserted, inserted.get() + is_new.to(Prim::U64));
        Found { slot: k.bind("slot", slot.get()), placed: placed.get(), is_new: is_new.get() }
    }

    fn give_up_if_full(&self, k: &mut Lowerer, tries: &Expr, slots: &Expr) {
        k.when(tries.to(Prim::U64).above(slots / PATIENCE + PATIENCE), |k| {
            let counter = k.counter_mut(self.room);
            k.atomic(Atomic::Max, counter, slots * 2);
            k.halt_to_grow();
        });
        let halted = k.is_halted();
        k.leave_if(halted);
    }

    /// Tells the runtime how many keys this thread inserted. All threads call it.
    pub fn report(&self, k: &mut Lowerer, inserted: &Variable) {
        k.across_warp(|k, other_lane| {
            let other = k.shuffle("other", inserted, other_lane);
            k.set(inserted, inserted.get() + other);
        });
        let counter = k.counter_mut(self.room);
        k.when(k.is_first_lane() & inserted.not_equals(0), |k| k.atomic(Atomic::Add, counter, inserted));
    }

    pub fn is_occupied(&self, k: &mut Lowerer, slot: &Expr) -> Expr {
        let (Slots::Packed(lane) | Slots::Tagged { tags: lane, .. }) = &self.slots;
        k.get(lane, slot).not_equals(0)
    }

    /// One key of a slot. For an empty slot it is some value that is safe to use.
    pub fn key(&self, k: &mut Lowerer, slot: &Expr, position: usize) -> Val {
        match &self.slots {
            Slots::Packed(lane) => {
                let packed = k.get(lane, slot).greater(1) - 1;
                k.unpack(&packed, &self.formats, position)
            }
            Slots::Tagged { keys, .. } => keys[position].read(k, slot),
        }
    }
}

fn try_packed(k: &mut Lowerer, lane: &Lane, slot: &Expr, key: &Expr, (placed, is_new): (&Variable, &Variable)) {
    let address = k.address_mut(lane, slot);
    let seen = k.load_relaxed("seen", address.clone());
    k.set(placed, seen.equals(key));
    k.when(seen.equals(0), |k| {
        let before = k.compare_swap("before", address, 0, key);
        k.set(is_new, before.equals(0));
        k.set(placed, is_new.get() | before.equals(key));
    });
}

/// Yields whether the slot holds other keys. If neither that nor `placed`, the slot is to be tried again. The thread
/// that claims a slot publishes it in the same turn of the loop, so waiting for it cannot deadlock a warp.
fn try_tagged(
    k: &mut Lowerer,
    tags: &Lane,
    stored: &[Stored],
    slot: &Expr,
    (keys, hash): (&[Val], &Expr),
    (placed, is_new): (&Variable, &Variable),
) -> Expr {
    let (address, tag) = (k.address_mut(tags, slot), (hash >> 8).to(Prim::U32) | 2);
    let seen = k.obtain("seen", Prim::U32, Effect::LoadAcquire(address.clone()));
    k.when(seen.equals(0), |k| {
        let before = k.compare_swap("before", address.clone(), 0, BEING_WRITTEN);
        k.when(before.equals(0), |k| {
            stored.iter().zip(keys).for_each(|(stored, key)| stored.write(k, slot, key));
            k.perform(Effect::Fence);
            k.atomic(Atomic::Exchange, address, &tag);
            k.set(is_new, 1);
            k.set(placed, 1);
        });
    });
    k.when(seen.equals(&tag), |k| {
        let theirs = stored.iter().map(|stored| stored.read(k, slot)).collect::<Vec<_>>();
        let theirs = theirs.into_iter().map(|key| k.name("their_key", key)).collect::<Vec<_>>();
        let same = k.same_keys(keys, &theirs);
        k.set(placed, same);
    });
    seen.above(BEING_WRITTEN)
}
