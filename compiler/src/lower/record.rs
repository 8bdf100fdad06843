//! The least or greatest of values that no atomic can compare: strings and very wide numbers.
//!
//! A group holds the address of a two-word record in the arena, or 0. Records never change, so a better value is
//! written to a new one and swapped in.

use super::lowerer::Lowerer;
use super::memory::Lane;
use super::value::{Data, Holder, Val, View, from_words};
use crate::kernel::{Build, Effect, Expr, Prim, Ty};
use crate::node::Comparison;
use crate::pipeline::{Form, Format};

/// Makes `value` the group's unless the group has one that it does not beat.
pub(super) fn offer(k: &mut Lowerer, records: &Lane, slot: &Expr, value: &Val, beats: Comparison) {
    let (address, ours) = (k.address_mut(records, slot), k.variable("our_record", Expr::zero(Prim::U64)));
    k.repeat(|k| {
        let best = k.obtain("best", Prim::U64, Effect::LoadAcquire(address.clone()));
        k.when(best.not_equals(0), |k| {
            let theirs = contents(&best, !matches!(value.data, Data::Number(_)));
            let better = k.relate(beats, value, &theirs);
            k.leave_if(!better);
        });
        k.when(ours.equals(0), |k| {
            let words = match &value.data {
                Data::Number(number) => [number.to(Prim::U64), (number >> 64).to(Prim::U64)],
                _ => {
                    let view = k.view(value);
                    let view = k.make_lasting(view);
                    [view.bytes.reinterpret(Prim::U64), view.len.to(Prim::U64)]
                }
            };
            k.take_from_arena(&Expr::int(Prim::U32, 16), |k, record| {
                (0..).zip(words).for_each(|(at, word)| k.store(&record.reinterpret(Ty::Ptr(Prim::U64)), at, word));
                k.perform(Effect::Fence);
                k.set(&ours, record.reinterpret(Prim::U64));
            });
            k.leave_if(ours.equals(0));
        });
        let before = k.compare_swap("before", address, &best, &ours);
        k.leave_if(before.equals(best));
    });
}

pub(super) fn read(k: &mut Lowerer, records: &Lane, slot: &Expr, format: Format) -> Val {
    let (record, mut best) = (k.get(records, slot), Holder::new(k, "best", format));
    k.when(record.not_equals(0), |k| best.fill(k, &contents(&record, format.form == Form::View)));
    best.value()
}

fn contents(record: &Expr, is_string: bool) -> Val {
    let [low, high] = [0, 1].map(|at| record.reinterpret(Ty::Ptr(Prim::U64)).at(at));
    let data = match is_string {
        true => {
            Data::View(View { bytes: low.reinterpret(Ty::Ptr(Prim::U8)), len: high.to(Prim::U32), transient: false })
        }
        false => Data::Number(from_words(&low, &high).to(Prim::I128)),
    };
    Val { data, valid: Expr::bool(true) }
}
