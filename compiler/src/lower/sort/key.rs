//! The order of a sort. As much of the keys as fits is packed into a number, the *prefix*, which decides most
//! comparisons alone. The stored keys settle the rest.

use std::rc::Rc;

use super::entries::Entry;
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, from_words};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Stored, Val, at_distance, bind_value, distance_in, relate, string_order, view_of, word_of};
use crate::node::{ColumnId, Comparison, SortOrder};
use crate::pipeline::{Format, LENGTH_BITS, Operand, PREFIX_BITS, SortKey, key_bits, rank_bits, string_span};

/// The stored keys that the prefix does not hold whole.
pub type TieBreakers = [(Rc<Stored>, SortOrder)];

/// Where the keys lie in the prefix, whose low bits they fill. Widths are arguments, so only which keys take part
/// shapes the kernel.
pub struct Prefix {
    pub prim: Prim,
    /// How many leading keys it holds whole.
    pub whole_keys: usize,
    fields: Vec<Field>,
}

/// The leading `bits` of a key's rank, and just above them the bit for NULL if it has one.
#[derive(Clone, Copy)]
pub struct Field {
    key: SortKey,
    format: Format,
    shift: u32,
    bits: u32,
}

impl Prefix {
    pub fn new(k: &Context, keys: &[SortKey], most_bits: u32) -> Self {
        let mut free = key_bits(k.known, keys).min(most_bits);
        let prim = [Prim::U32, Prim::U64].into_iter().find(|prim| prim.bits() >= free).unwrap_or(Prim::U128);
        let mut prefix = Self { prim, whole_keys: 0, fields: vec![] };
        for &key in keys {
            if free == 0 {
                break;
            }
            let format = k.known.operand(key.value);
            free -= u32::from(format.has_null_bit());
            let bits = rank_bits(k.known, &format).min(free);
            free -= bits;
            prefix.whole_keys += usize::from(bits == rank_bits(k.known, &format));
            prefix.fields.push(Field { key, format, shift: free, bits });
        }
        prefix
    }

    pub fn of_current_row(&self, k: &mut Lowerer) -> Expr {
        let (prim, mut prefix) = (self.prim, Expr::zero(self.prim));
        for &Field { key, format, shift, bits } in &self.fields {
            let value = k.operand(key.value);
            if format.has_null_bit() {
                let is_later = if key.order.nulls_first { value.valid.clone() } else { !&value.valid };
                prefix = prefix | (is_later.to(prim) << k.number("shift", prim, shift + bits));
            }
            if bits > 0 {
                let (mut rank, width) = rank(k, &value, &format, key);
                if bits < width {
                    rank = &rank >> k.number("dropped", rank.prim(), width - bits);
                }
                prefix = prefix | (rank.to(prim) << k.number("shift", prim, shift));
            }
            prefix = k.bind("prefix", prefix);
        }
        prefix
    }

    /// The field from which a column can be read back, so that it need not be stored.
    pub fn field_of(&self, column: ColumnId) -> Option<Field> {
        let holds = |field: &Field| field.key.value == Operand::Column(column) && field.format.domain().is_some();
        self.fields[..self.whole_keys].iter().copied().find(holds)
    }
}

impl Field {
    pub fn read(&self, k: &mut Context, prefix: &Expr) -> Val {
        let (prim, order) = (prefix.prim(), self.key.order);
        let mut distance = (prefix >> k.number("shift", prim, self.shift)) & k.number("mask", prim, ones(self.bits));
        if let Some(range) = self.format.domain().filter(|_| order.descending) {
            distance = k.number("span", prim, range.span().cast_signed()) - distance;
        }
        let valid = match self.format.has_null_bit() {
            true => ((prefix >> k.number("shift", prim, self.shift + self.bits)) & 1).equals(order.nulls_first as i128),
            false => Expr::bool(true),
        };
        at_distance(k, &distance, &self.format, valid)
    }
}

fn ones(bits: u32) -> i128 {
    (u128::MAX >> (128 - bits)).cast_signed()
}

/// An unsigned number that never decreases as the key comes later, and its width. All NULLs have the same.
fn rank(k: &mut Context, value: &Val, format: &Format, key: SortKey) -> (Expr, u32) {
    let directed = |rank: Expr| if key.order.descending { !rank } else { rank };
    if let Some(range) = format.domain() {
        let mut distance = distance_in(k, value, range);
        if key.order.descending {
            distance = k.number("span", distance.prim(), range.span().cast_signed()) - distance;
        }
        return (value.valid.select(&distance, 0), rank_bits(k.known, format));
    }
    if format.ty.is_float() {
        let (float, prim) = (k.bind("float", value.scalar().clone()), value.scalar().prim().unsigned());
        let (sign, last): (i128, _) = (1 << (prim.bits() - 1), ones(prim.bits()));
        let bits = k.bind("bits", float.equals(0).select(&Expr::zero(prim), float.reinterpret(prim)));
        // Only patterns of NaN would get the first and the last rank, so those are free for NULL.
        let number = bits.at_least(sign).select(&!&bits, &bits | sign);
        let rank = directed(float.not_equals(&float).select(&Expr::int(prim, last - 1), number));
        return (value.valid.select(&rank, if key.order.nulls_first { 0 } else { last }), prim.bits());
    }
    let (view, (shared, rest)) = (view_of(k, value), string_span(k.known, format));
    let shared = k.number("shared_bytes", Prim::U32, shared);
    let [high, low] = [0, 8].map(|from| {
        let word = word_of(k, &view.bytes, &view.len, &(&shared + from));
        k.call("reverse_bytes", [("word", &word)], |_, [word]| {
            let placed = |byte: i128| ((&word >> (8 * byte)) & 0xFF) << (56 - 8 * byte);
            (0..8).fold(Expr::zero(Prim::U64), |reversed, byte| reversed | placed(byte))
        })
    });
    let (mut rank, width) = (from_words(&low, &high), rest.map_or(PREFIX_BITS, |bytes| 8 * bytes + LENGTH_BITS));
    if rest.is_some() {
        // The length tells a string from one that goes on with zeros.
        rank = (rank >> k.number("unused", Prim::U128, PREFIX_BITS - width)) | (view.len - shared).to(Prim::U128);
    }
    if key.order.descending {
        rank = k.number("last", Prim::U128, ones(width)) - rank;
    }
    (value.valid.select(&rank, 0), width)
}

/// Whether `a` comes strictly before `b`, given the stored keys that the prefix does not hold whole.
pub fn precedes(k: &mut Context, rest: &TieBreakers, a: &Entry, b: &Entry) -> Expr {
    if rest.is_empty() {
        return a.prefix().below(b.prefix());
    }
    by_keys(k, a.prefix().below(b.prefix()), a.prefix().equals(b.prefix()), rest.len(), |position, k| {
        let (stored, order) = &rest[position];
        let [a, b] = [a, b].map(|entry| {
            let key = stored.read(k, &entry.row());
            bind_value(k, "key", key)
        });
        key_order(k, &stored.format, *order, &a, &b)
    })
}

/// Whether one row comes strictly before another. While they are `tied`, `compare` gives the next key's [`key_order`].
pub fn by_keys<K: Build>(
    k: &mut K,
    before: Expr,
    tied: Expr,
    keys: usize,
    compare: impl Fn(usize, &mut K) -> (Expr, Expr),
) -> Expr {
    let (before, tied) = (k.variable("before", before), k.variable("tied", tied));
    for position in 0..keys {
        k.when(tied.get(), |k| {
            let (earlier, same) = compare(position, k);
            k.set(&before, earlier);
            k.set(&tied, same);
        });
    }
    before.get()
}

/// Whether one value of a key comes strictly before another, and whether they tie.
pub fn key_order(k: &mut Context, format: &Format, order: SortOrder, a: &Val, b: &Val) -> (Expr, Expr) {
    let (less, equal) = if format.domain().is_none() && format.ty.is_string() {
        let (a, b) = (view_of(k, a), view_of(k, b));
        let sign = string_order(k, &a, &b);
        (sign.below(0), sign.equals(0))
    } else {
        (relate(k, Comparison::Less, a, b), relate(k, Comparison::Equal, a, b))
    };
    let earlier = if order.descending { !less & !&equal } else { less };
    let by_null = if order.nulls_first { !&a.valid & &b.valid } else { &a.valid & !&b.valid };
    let both = &a.valid & &b.valid;
    ((&both & earlier) | by_null, (both & equal) | (!&a.valid & !&b.valid))
}
