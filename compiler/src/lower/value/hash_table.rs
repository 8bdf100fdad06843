//! A concurrent set of keys with open addressing, whose slots can index further lanes: the heart of hashed grouping,
//! of `DISTINCT`, and of joins on sparse keys. It has two slots for each item of capacity.

use super::keys::{conform_keys, hash_keys, pack, same_keys, unpack};
use super::stored::Stored;
use super::{Val, bind_value};
use crate::kernel::{Atomic, Build, Effect, Expr, Prim, Variable};
use crate::lower::context::{Context, Lane, Region, across_warp, is_first_lane};
use crate::pipeline::{Form, Format, Size};

/// A tag is 0 for an empty slot, this while its keys are being written, and afterwards part of their hash.
const BEING_WRITTEN: i128 = 1;
/// A search gives up, and the table grows, after this many slots plus one for so many that the table has.
const PATIENCE: i128 = 256;
/// The bits of a word that codes may take, so that some are left for the hash.
const CODE_BITS: u32 = 52;

pub struct HashTable {
    pub region: Region,
    /// The formats in which keys are hashed and compared.
    compared: Vec<Format>,
    /// The formats in which they are kept.
    kept: Vec<Format>,
    /// A word for each slot, which is 0 while it is empty.
    words: Lane,
    kind: Kind,
}

enum Kind {
    /// A word is the packed keys plus one, so equal keys have equal words.
    Packed,
    /// A word is part of the hash, above the packed codes plus one. Equal strings may have other codes.
    Coded,
    /// A word is a tag, and the keys have lanes of their own.
    Tagged(Vec<Stored>),
}

/// The outcome of looking for a key.
pub struct Found {
    /// The slot's number, as a `U64`.
    pub slot: Expr,
    /// Whether the slot holds the key. After an insertion it is false only if the run will start again.
    pub placed: Expr,
    /// True for exactly one of the rows that insert this key.
    pub is_new: Expr,
}

/// Keys on their way through the table.
struct Search {
    keys: Vec<Val>,
    /// What a word that holds these keys equals, or has above its codes.
    sign: Expr,
    slots: Expr,
    slot: Variable,
    placed: Variable,
}

impl HashTable {
    /// For keys that are only compared with others of their own formats.
    pub fn for_grouping(k: &mut Context, formats: impl IntoIterator<Item = Format>, size: Size) -> Self {
        Self::new(k, formats.into_iter().map(|format| (format, format.shared_with(&format))), size)
    }

    /// Takes the format in which each key is inserted, and the one in which it is compared.
    pub fn new(k: &mut Context, formats: impl IntoIterator<Item = (Format, Format)>, size: Size) -> Self {
        let (mut kept, compared): (Vec<Format>, Vec<Format>) = formats.into_iter().unzip();
        let region = k.growing_region(size).times(2).zeroed();
        // Collisions can call for more room than there are keys.
        k.lift_bound(region);
        let combinations = |formats: &[Format]| Format::combinations(formats).filter(|_| !k.known.tuning.sparse_keys);
        let (kind, word) = if combinations(&compared).is_some() {
            kept.clone_from(&compared);
            (Kind::Packed, Prim::U64)
        } else if combinations(&kept).is_some_and(|count| count < 1 << CODE_BITS) {
            (Kind::Coded, Prim::U64)
        } else {
            let keys = kept.iter().map(|&format| Stored::new(k, region, "key", format, size.estimate)).collect();
            (Kind::Tagged(keys), Prim::U32)
        };
        Self { region, compared, kept, words: k.add_lane(region, "key_words", word), kind }
    }

    fn begin(&self, k: &mut Context, keys: &[Val]) -> Search {
        let keys = conform_keys(k, keys, &self.compared);
        let (hash, sign) = if let Kind::Packed = self.kind {
            let packed = pack(k, &keys, &self.compared, Prim::U64);
            // A failed row's keys may pack to all ones, and must not then match the word of an empty slot.
            (hash_keys(k, &[Val::certain(packed.clone())]), (packed + 1).greater(1))
        } else {
            let hash = hash_keys(k, &keys);
            let low = &hash >> 8;
            (hash, if let Kind::Coded = self.kind { low << i128::from(CODE_BITS) } else { low.to(Prim::U32) | 2 })
        };
        let slots = k.slots(self.region);
        let (slot, placed) = (k.variable("slot", hash.multiply_high(&slots)), k.variable("placed", Expr::bool(false)));
        Search { keys, sign: k.bind("sign", sign), slots, slot, placed }
    }

    /// Sets `placed` if the word, which was read from the search's slot, stands for its keys.
    fn compare(&self, k: &mut Context, search: &Search, word: &Expr) {
        let likely = match self.kind {
            Kind::Packed => return k.set(&search.placed, word.equals(&search.sign)),
            Kind::Coded => word.not_equals(0) & ((word ^ &search.sign) >> i128::from(CODE_BITS)).equals(0),
            Kind::Tagged(_) => word.equals(&search.sign),
        };
        k.when(likely, |k| {
            let theirs = |position| {
                let key = self.key_of(k, word, &search.slot, position);
                bind_value(k, "their_key", key)
            };
            let theirs: Vec<Val> = (0..self.kept.len()).map(theirs).collect();
            let same = same_keys(k, &search.keys, &theirs);
            k.set(&search.placed, same);
        });
    }

    /// Looks for keys in a table that no thread is writing.
    pub fn find(&self, k: &mut Context, keys: &[Val], wanted: Expr) -> Found {
        let search = self.begin(k, keys);
        k.when(wanted, |k| {
            // A table may be completely full, so the search is bounded by its size too.
            k.stride("tries", Expr::zero(Prim::U64), &search.slots, 1, |k, _| {
                let word = k.get(&self.words, &search.slot);
                let word = k.bind("word", word);
                self.compare(k, &search, &word);
                k.leave_if(search.placed.get() | word.equals(0));
                search.advance(k);
            });
        });
        search.outcome(k, Expr::bool(false))
    }

    /// Finds the keys' slot, taking an empty one if they are new, and then adding one to `inserted`.
    pub fn find_or_insert(&self, k: &mut Context, keys: &[Val], inserted: &Variable) -> Found {
        let (search, own) = (self.begin(k, keys), conform_keys(k, keys, &self.kept));
        let claim = match self.kind {
            Kind::Packed => search.sign.clone(),
            Kind::Coded => &search.sign | (self.pack_codes(k, &own) + 1),
            Kind::Tagged(_) => Expr::int(Prim::U32, BEING_WRITTEN),
        };
        let (tries, is_new) = (k.variable("tries", Expr::zero(Prim::U32)), k.variable("is_new", Expr::bool(false)));
        k.repeat(|k| {
            let address = k.address_mut(&self.words, &search.slot);
            let word = self.read_word(k, &address);
            k.when(word.equals(0), |k| {
                let before = k.compare_swap("before", address.clone(), 0, &claim);
                k.set(&is_new, before.equals(0));
                // A tag that this did not acquire is read again.
                k.set(&word, if let Kind::Tagged(_) = self.kind { claim.clone() } else { before });
            });
            k.branch(is_new.get(), |k| self.publish(k, &search, &own, address), |k| self.compare(k, &search, &word));
            k.leave_if(search.placed.get());
            let is_tagged = matches!(self.kind, Kind::Tagged(_));
            k.when(if is_tagged { word.not_equals(BEING_WRITTEN) } else { Expr::bool(true) }, |k| {
                search.advance(k);
                k.set(&tries, tries.get() + 1);
                k.when((tries.get() % 64).equals(0), |k| self.give_up_if_full(k, &tries, &search.slots));
            });
        });
        k.set(inserted, inserted.get() + is_new.to(Prim::U64));
        search.outcome(k, is_new.get())
    }

    /// A row that has failed may have a number outside its range, which would carry into the codes after it. Other
    /// threads follow those codes to their strings before the kernel ends, so they must name some.
    fn pack_codes(&self, k: &mut Context, keys: &[Val]) -> Expr {
        let packed = pack(k, keys, &self.kept, Prim::U64);
        let has_number = self.kept.iter().any(|format| matches!(format.form, Form::Exact(_)));
        match Format::combinations(&self.kept).filter(|_| has_number) {
            Some(count) => packed.lesser(k.number("last_combination", Prim::U64, count - 1)),
            None => packed,
        }
    }

    fn read_word(&self, k: &mut Context, address: &Expr) -> Variable {
        if let Kind::Tagged(_) = self.kind {
            let tag = k.obtain("tag", Prim::U32, Effect::LoadAcquire(address.clone()));
            return k.variable("word", tag);
        }
        // A word is written once, so a cached copy is right unless it is 0, and the swap corrects that.
        let cached = k.obtain("cached", Prim::U64, Effect::LoadCached(address.clone()));
        k.variable("word", cached)
    }

    /// The thread that claims a slot publishes it in the same turn of the loop, so waiting cannot deadlock a warp.
    fn publish(&self, k: &mut Context, search: &Search, keys: &[Val], address: Expr) {
        if let Kind::Tagged(stored) = &self.kind {
            stored.iter().zip(keys).for_each(|(stored, key)| stored.write(k, &search.slot, key));
            k.perform(Effect::Fence);
            k.atomic(Atomic::Exchange, address, &search.sign);
        }
        k.set(&search.placed, 1);
    }

    fn give_up_if_full(&self, k: &mut Context, tries: &Expr, slots: &Expr) {
        k.when(tries.to(Prim::U64).above(slots / PATIENCE + PATIENCE), |k| {
            let counter = k.counter_mut(self.region);
            k.atomic(Atomic::Max, counter, slots * 2);
            k.halt_to_grow();
        });
        let halted = k.is_halted();
        k.leave_if(halted);
    }

    /// The variable in which a thread counts the keys that it inserts.
    pub fn open(&self, k: &mut Context) -> Variable {
        k.variable("inserted", Expr::zero(Prim::U64))
    }

    /// Tells the runtime how many keys this thread inserted. All threads call it.
    pub fn close(&self, k: &mut Context, inserted: &Variable) {
        across_warp(k, |k, other_lane| {
            let other = k.shuffle("other", inserted, other_lane);
            k.set(inserted, inserted.get() + other);
        });
        let counter = k.counter_mut(self.region);
        k.when(is_first_lane(k) & inserted.not_equals(0), |k| k.atomic(Atomic::Add, counter, inserted));
    }

    pub fn is_occupied(&self, k: &mut Context, slot: &Expr) -> Expr {
        k.get(&self.words, slot).not_equals(0)
    }

    /// One key of a slot. For an empty slot it is some value that is safe to use.
    pub fn key(&self, k: &mut Context, slot: &Expr, position: usize) -> Val {
        let word = if let Kind::Tagged(_) = self.kind { slot.clone() } else { k.get(&self.words, slot).greater(1) };
        self.key_of(k, &word, slot, position)
    }

    fn key_of(&self, k: &mut Context, word: &Expr, slot: &Expr, position: usize) -> Val {
        match &self.kind {
            Kind::Packed => unpack(k, &(word - 1), &self.kept, position),
            Kind::Coded => unpack(k, &((word & ((1 << CODE_BITS) - 1)) - 1), &self.kept, position),
            Kind::Tagged(stored) => stored[position].read(k, slot),
        }
    }
}

impl Search {
    fn advance(&self, k: &mut Context) {
        let next = self.slot.get() + 1;
        k.set(&self.slot, next.below(&self.slots).select(&next, 0));
    }

    fn outcome(&self, k: &mut Context, is_new: Expr) -> Found {
        Found { slot: k.bind("slot", self.slot.get()), placed: self.placed.get(), is_new }
    }
}
