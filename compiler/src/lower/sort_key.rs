//! The order of a sort. As much of the keys as fits is packed into a word, the *prefix*, which decides most
//! comparisons alone. The stored keys settle the rest.

use std::rc::Rc;

use super::keys::float_rank;
use super::lowerer::Lowerer;
use super::stored::Stored;
use super::strings::word_of;
use super::value::Val;
use crate::kernel::{Build, Expr, Prim};
use crate::node::{Comparison, SortOrder};
use crate::pipeline::{Format, SortKey};

/// The bits of a key's rank. A string has more than any word holds.
fn rank_bits(format: &Format) -> u32 {
    match format.domain() {
        Some(range) => range.span().max(1).ilog2() + 1,
        None if format.ty.is_float() => 64,
        None => 65,
    }
}

/// How many leading keys the prefix holds whole.
pub(super) fn keys_in_prefix(k: &Lowerer, keys: &[SortKey]) -> usize {
    let mut bits = 0;
    let fits = |key: &&SortKey| {
        let format = k.known.operand(key.value);
        bits += rank_bits(&format) + u32::from(format.nullable);
        bits <= 64
    };
    keys.iter().take_while(fits).count()
}

/// The current row's prefix. Widths are arguments, so only which keys take part shapes the kernel.
pub(super) fn prefix(k: &mut Lowerer, keys: &[SortKey]) -> Expr {
    let (mut prefix, mut free) = (Expr::zero(Prim::U64), 64);
    for key in keys {
        let format = k.known.operand(key.value);
        if free == 0 {
            break;
        }
        let value = k.operand(key.value);
        if format.nullable {
            free -= 1;
            let is_later = if key.order.nulls_first { value.valid.clone() } else { !&value.valid };
            prefix = prefix | (is_later.to(Prim::U64) << k.number("shift", Prim::U64, free));
        }
        let bits = if format.domain().is_some() { rank_bits(&format) } else { 64 };
        let kept = bits.min(free);
        if kept > 0 {
            free -= kept;
            let rank = rank(k, &value, &format, key.order.descending);
            let rank = (&rank >> k.number("dropped", rank.prim(), bits - kept)).to(Prim::U64);
            let placed = value.valid.select(&rank, 0) << k.number("shift", Prim::U64, free);
            prefix = k.bind("prefix", prefix | placed);
        }
    }
    prefix
}

/// An unsigned number that never decreases as the key comes later.
fn rank(k: &mut Lowerer, value: &Val, format: &Format, descending: bool) -> Expr {
    if let Some(range) = format.domain() {
        let distance = k.distance(value, range);
        return if descending {
            k.number("span", distance.prim(), range.span().cast_signed()) - distance
        } else {
            distance
        };
    }
    let rank = if format.ty.is_float() {
        float_rank(k, value.scalar())
    } else {
        let view = k.view(value);
        let word = word_of(k, &view.bytes, &view.len, &Expr::zero(Prim::U32));
        (0..8)
            .fold(Expr::zero(Prim::U64), |swapped, byte| swapped | (((&word >> (8 * byte)) & 0xFF) << (56 - 8 * byte)))
    };
    if descending { !rank } else { rank }
}

/// A row as the sort moves it about.
pub(super) struct Entry {
    pub prefix: Expr,
    pub row: Expr,
}

/// Whether `a` comes strictly before `b`, given the stored keys that the prefix does not hold whole.
pub(super) fn precedes(k: &mut Lowerer, rest: &[(Rc<Stored>, SortOrder)], a: &Entry, b: &Entry) -> Expr {
    if rest.is_empty() {
        return a.prefix.below(&b.prefix);
    }
    let (before, tied) =
        (k.variable("before", a.prefix.below(&b.prefix)), k.variable("tied", a.prefix.equals(&b.prefix)));
    for (stored, order) in rest {
        k.when(tied.get(), |k| {
            let [a, b] = [a, b].map(|entry| {
                let key = stored.read(k, &entry.row);
                k.name("key", key)
            });
            let (less, equal) = if stored.format.domain().is_none() && stored.format.ty.is_string() {
                let (a, b) = (k.view(&a), k.view(&b));
                let sign = k.string_order(&a, &b);
                (sign.below(0), sign.equals(0))
            } else {
                (k.relate(Comparison::Less, &a, &b), k.relate(Comparison::Equal, &a, &b))
            };
            let earlier = if order.descending { !less & !&equal } else { less };
            let by_null = if order.nulls_first { !&a.valid & &b.valid } else { &a.valid & !&b.valid };
            let both = &a.valid & &b.valid;
            k.set(&before, (&both & earlier) | by_null);
            k.set(&tied, (both & equal) | (!a.valid & !b.valid));
        });
    }
    before.get()
}
