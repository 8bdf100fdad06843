//! The order of nested values, and sorting the items of a list.

use super::list_of;
use crate::kernel::{Build, Expr, Prim, Variable};
use crate::lower::context::{Context, build_string_within, for_each_byte};
use crate::lower::expr::evaluate;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::nested::{List, build_numbers, field, for_each_position};
use crate::lower::value::{Data, Val, float_rank, position, relate, view_of};
use crate::node::nested::layout::width;
use crate::node::{Comparison, NodeId, SortOrder, Type};
use crate::program::FailureKind;
use crate::storage::LONGEST_STRING;

/// Writes a key whose bytes compare as a value does.
///
/// Each part starts with a byte that says whether it is NULL, and a list ends in a lower one. A number is big-endian. A string
/// has a 1 after each zero byte, and ends in two zeros. So a key has at most twice the bytes of its value, and one more.
struct Key {
    to: Expr,
    room: Expr,
    len: Variable,
    nulls_first: bool,
}

impl Key {
    fn put(&self, k: &mut Context, byte: Expr) {
        k.when(self.len.below(&self.room), |k| {
            k.store(&self.to, &self.len, byte.to(Prim::U8));
            k.set(&self.len, self.len.get() + 1);
        });
    }

    fn put_part(&self, k: &mut Context, part: &Val, ty: Type) {
        self.put(k, part.valid.select(&position(2), if self.nulls_first { 1 } else { 3 }));
        k.when(part.valid.clone(), |k| self.put_value(k, part, ty));
    }

    fn put_value(&self, k: &mut Context, value: &Val, ty: Type) {
        if let Some(item) = ty.item() {
            List::open(k, value, ty).for_each(k, |k, part| self.put_part(k, &part, item));
            self.put(k, position(0));
        } else if ty.is_nested() {
            for (number, own) in ty.parts().enumerate() {
                let part = field(k, value, ty, number);
                self.put_part(k, &part, own);
            }
        } else if ty == Type::Interval {
            // Only its length counts, from which negative months or days have borrowed.
            let length = (value.scalar().to(Prim::I128) + (1_i128 << 63)) >> 64;
            self.put_value(k, &Val::certain(length.to(Prim::I64)), Type::Int64);
        } else if let Some(width) = width(ty) {
            let prim = if width == 16 { Prim::U128 } else { Prim::U64 };
            // As a double, a `Float32` has 35 bits that matter.
            let width = if ty == Type::Float32 { 5 } else { width };
            let rank = match ty.range() {
                None => float_rank(k, value.scalar()) >> (64 - 8 * width as i128),
                Some(range) if range.min < 0 => {
                    value.scalar().to(prim) ^ (Expr::int(prim, 1) << (8 * width as i128 - 1))
                }
                Some(_) => value.scalar().to(prim),
            };
            let rank = k.bind("rank", rank);
            k.unrolled("byte", width as u32, |k, byte| {
                self.put(k, &rank >> ((position(width as u32 - 1) - byte) * 8).to(prim));
            });
        } else {
            let text = view_of(k, value);
            for_each_byte(k, &text.len, |k, at| {
                let byte = k.bind("byte", text.bytes.at(at));
                self.put(k, byte.clone());
                k.when(byte.equals(0), |k| self.put(k, position(1)));
            });
            (0..2).for_each(|_| self.put(k, position(0)));
        }
    }
}

pub fn order_key(k: &mut Lowerer, node: NodeId, nulls_first: bool) -> Val {
    let operand = k.known.dag[node].children[0];
    let (value, ty) = (evaluate(k, operand), k.known.expression(operand).ty);
    let len = if ty.is_nested() { view_of(k, &value).len } else { position(8) };
    let too_long = k.bind("too_long", &value.valid & len.at_least(i128::from(LONGEST_STRING / 2)));
    k.fail_if(too_long.clone(), FailureKind::StringTooLong, node);
    let room = k.bind("room", (&value.valid & !too_long).select(&(len * 2 + 1), 0));
    let key = build_string_within(&mut k.context, &room, |k, to| {
        let key = Key { to: to.clone(), room: room.clone(), len: k.variable("key_len", position(0)), nulls_first };
        key.put_value(k, &value, ty);
        key.len.get()
    });
    Val { data: Data::View(key), valid: value.valid }
}

/// Whether the item at one position sorts before that at another. The positions settle a tie.
fn precedes(k: &mut Context, list: &List, order: SortOrder, [left, right]: [&Expr; 2]) -> Expr {
    let [a, b] = [left, right].map(|at| list.item(k, at, at.below(&list.count)));
    let by_value = relate(k, if order.descending { Comparison::Greater } else { Comparison::Less }, &a, &b);
    let (both, is_equal) = (&a.valid & &b.valid, relate(k, Comparison::Equal, &a, &b));
    let by_null = if order.nulls_first { !&a.valid & &b.valid } else { &a.valid & !&b.valid };
    let ties = (&both & is_equal) | (!&a.valid & !&b.valid);
    k.bind("precedes", (both & by_value) | by_null | (ties & left.below(right)))
}

/// A heap sort, which needs no more memory. Its first turns make the heap, and each later one takes the last item off it.
pub fn sorted_positions(k: &mut Lowerer, node: NodeId, order: SortOrder) -> Val {
    let operand = k.known.dag[node].children[0];
    let (list, valid) = list_of(k, operand);
    let count = &list.count;
    let sorted = build_numbers(k, node, count, |k, heap| {
        for_each_position(k, count, |k, at| k.store(heap, &at, &at));
        let parents = k.bind("parents", count / 2);
        let turns = k.bind("turns", &parents + count - 1);
        for_each_position(k, &turns, |k, turn| {
            let is_building = k.bind("is_building", turn.below(&parents));
            let end = k.bind("heap_end", is_building.select(count, &turns - &turn));
            let hole = k.variable("hole", is_building.select(&(&parents - &turn - 1), 0));
            let sinking = k.bind("sinking", heap.at(is_building.select(&hole, &end)));
            k.when(!is_building, |k| k.store(heap, &end, heap.at(0)));
            k.repeat(|k| {
                let child = k.variable("child", hole.get() * 2 + 1);
                k.leave_if(child.at_least(&end));
                k.when((child.get() + 1).below(&end), |k| {
                    let [left, right] = [0, 1].map(|step| k.bind("sibling", heap.at(child.get() + step)));
                    let is_right = precedes(k, &list, order, [&left, &right]);
                    k.set(&child, child.get() + is_right.to(Prim::U32));
                });
                let later = k.bind("later", heap.at(&child));
                let sinks = precedes(k, &list, order, [&sinking, &later]);
                k.leave_if(!sinks);
                k.store(heap, &hole, later);
                k.set(&hole, &child);
            });
            k.store(heap, &hole, sinking);
        });
    });
    Val { data: Data::View(sorted), valid }
}
