//! Sets of bits that say which values of one key a join's build side has.

use crate::kernel::{Atomic, Build, Effect, Expr, Prim};
use crate::lower::context::{Context, Lane, Region, when_proved};
use crate::lower::value::{Val, conform_keys, hash_keys, position_in, values_in};
use crate::pipeline::{Format, JoinKey, KeySet};

pub struct KeyFilter {
    set: KeySet,
    format: Format,
    region: Region,
    words: Lane,
    /// The bitmap folded onto so many bits, which are tested first.
    summary: Option<(Lane, u64)>,
}

/// Whether a value can be in the set, the word for it, and its bits in that word.
struct Bits {
    inside: Expr,
    word: Expr,
    mask: Expr,
}

impl KeyFilter {
    /// A Bloom filter has a word for each item of the join's `region`.
    pub fn new(k: &mut Context, key: &JoinKey, region: Region) -> Option<Self> {
        let set = key.filter?;
        let mut bitmap = |name, bits: u64| {
            let region = k.exact_region(bits.div_ceil(32)).zeroed();
            k.add_lane(region, name, Prim::U32)
        };
        let summary = key.summary_bits.map(|bits| (bitmap("key_summary", bits), bits));
        let words = match set {
            KeySet::Bitmap(range) => bitmap("key_bits", values_in(range)),
            KeySet::Bloom => k.add_lane(region.times(1).zeroed(), "key_bits", Prim::U32),
        };
        Some(Self { set, format: key.format, region, words, summary })
    }

    /// The bits in the summary, if there is one, and then in the set itself.
    fn levels(&self, k: &mut Context, value: &Val) -> Vec<(&Lane, Bits)> {
        let bit = |position: &Expr| Expr::int(Prim::U32, 1) << (position.to(Prim::U32) & 31);
        let KeySet::Bitmap(range) = self.set else {
            let keys = conform_keys(k, std::slice::from_ref(value), &[self.format]);
            let hash = hash_keys(k, &keys);
            let (word, mask) = (hash.multiply_high(k.capacity(self.region)), bit(&(&hash >> 20)) | bit(&(&hash >> 25)));
            return vec![(&self.words, Bits { inside: Expr::bool(true), word, mask: k.bind("bits", mask) })];
        };
        let (inside, position) = position_in(k, value, range);
        let (mask, word) = (k.bind("bit", bit(&position)), position >> 5);
        let bits = |word: Expr| Bits { inside: inside.clone(), word, mask: mask.clone() };
        let folded =
            self.summary.iter().map(|(lane, size)| (lane, bits(&word & k.number("fold", Prim::U32, size / 32 - 1))));
        folded.chain([(&self.words, bits(word.clone()))]).collect()
    }

    /// With `repeats`, looks before it writes, because atomics on one word wait for each other.
    pub fn insert(&self, k: &mut Context, value: &Val, repeats: bool) {
        for (lane, Bits { inside, word, mask }) in self.levels(k, value) {
            let address = k.address_mut(lane, &word);
            when_proved(k, inside, |k| {
                let missing = match repeats {
                    true => {
                        (k.obtain("known", Prim::U32, Effect::LoadRelaxed(address.clone())) & &mask).not_equals(&mask)
                    }
                    false => Expr::bool(true),
                };
                k.when(missing, |k| k.atomic(Atomic::Or, address, mask));
            });
        }
    }

    /// Whether a `live` row's value may be in the set. There is no branch, so the loads for several rows overlap.
    pub fn may_hold(&self, k: &mut Context, value: &Val, live: &Expr) -> Expr {
        let mut passes = live & &value.valid;
        for (level, (lane, Bits { inside, word, mask })) in self.levels(k, value).into_iter().enumerate() {
            let candidate = k.bind("candidate", if level == 0 { passes & inside } else { passes });
            let word = k.get(lane, &candidate.select(&word, 0));
            passes = k.bind("in_filter", candidate & (word & &mask).equals(mask));
        }
        passes
    }
}
