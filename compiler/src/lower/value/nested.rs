//! Reads and builds nested values, which lie as [`crate::node::nested::layout`] says.
//!
//! Each read is checked against the value's length, since a NULL or a failed row may have any bytes. New values are built in
//! scratch memory, as strings are.

use super::{Data, Holder, Val, position, view_of};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::context::{Context, InKernel, View, build_string_within, count_bytes, for_each_byte, from_words};
use crate::lower::expr::strings::{build_checked, copy_bytes};
use crate::node::nested::layout::{self, Slot, slots, width};
use crate::node::{NodeId, Type};
use crate::pipeline::{Form, Format};
use crate::program::FailureKind;
use crate::storage::LONGEST_STRING;

const FLAG: i128 = layout::FLAG as i128;
const WORD: i128 = layout::WORD as i128;

/// How a part is held, of which nothing is known but its type.
pub fn part_format(ty: Type) -> Format {
    let form = ty.range().map_or(if ty.is_float() { Form::Float } else { Form::View }, Form::Exact);
    Format { ty, nullable: true, form }
}

fn word_at(bytes: &Expr, at: &Expr) -> Expr {
    bytes.word_at(at).to(Prim::U32)
}

fn number_at(bytes: &Expr, at: &Expr, ty: Type, width: usize) -> Expr {
    let word = bytes.word_at(at);
    let signed = [Prim::I8, Prim::I16, Prim::I32, Prim::I64, Prim::I128][width.ilog2() as usize];
    match ty {
        Type::Float32 => word.to(Prim::U32).reinterpret(Prim::F32),
        Type::Float64 => word.reinterpret(Prim::F64),
        _ if width == 16 => from_words(&word, &bytes.word_at(at + 8)).to(Prim::I128),
        _ if ty.range().is_some_and(|range| range.min < 0) => word.to(signed),
        _ => word.to(signed.unsigned()),
    }
}

/// The bits of a number as one or two `U64`, which are zero for a NULL.
fn words_of(k: &mut Context, value: &Val, ty: Type, width: usize) -> Vec<Expr> {
    let number = value.scalar();
    let words = match ty {
        Type::Float32 => vec![number.to(Prim::F32).reinterpret(Prim::U32).to(Prim::U64)],
        Type::Float64 => vec![number.reinterpret(Prim::U64)],
        _ if width == 16 => vec![number.to(Prim::U64), (number.to(Prim::I128) >> 64).to(Prim::U64)],
        _ => vec![number.to(Prim::U64)],
    };
    words.iter().map(|word| k.bind("bits", value.valid.select(word, 0))).collect()
}

/// Stores the low bytes of a `U64` at an address of any alignment.
fn store_bytes(k: &mut Context, to: &Expr, at: usize, word: &Expr, bytes: usize) {
    k.unrolled("byte", bytes as u32, |k, byte| {
        k.store(to, &byte + at as i128, (word >> (&byte * 8).to(Prim::U64)).to(Prim::U8));
    });
}

/// Runs `body` on each `U32` below `count`, until it leaves or the run is cancelled.
pub fn for_each_position<'a, K: InKernel<'a>>(k: &mut K, count: &Expr, body: impl FnOnce(&mut K, Expr)) {
    k.stride("position", position(0), count, 1, |k, at| {
        let cancelled = count_bytes(k.context(), &position(1));
        k.leave_if(cancelled);
        body(k, at);
    });
}

/// A list that is being read.
#[derive(Clone)]
pub struct List {
    view: View,
    item: Type,
    /// A `U32`, which is zero for a NULL.
    pub count: Expr,
    has_nulls: Expr,
}

impl List {
    pub fn open(k: &mut Context, list: &Val, ty: Type) -> Self {
        let (view, item) = (view_of(k, list), ty.item().expect("the plan was verified"));
        let header = k.variable("list_header", position(0));
        k.when(&list.valid & view.len.at_least(WORD), |k| k.set(&header, word_at(&view.bytes, &position(0))));
        let (stated, has_nulls) = (k.bind("stated", header.get() & (FLAG - 1)), header.at_least(FLAG));
        let has_nulls = k.bind("has_nulls", has_nulls);
        let each = width(item).map_or(Expr::int(Prim::U64, WORD), |it| has_nulls.to(Prim::U64) + it as i128);
        let fits = (stated.to(Prim::U64) * each + WORD).at_most(view.len.to(Prim::U64));
        Self { count: k.bind("item_count", fits.select(&stated, 0)), view, item, has_nulls }
    }

    /// The item at a `U32` position, or NULL unless it is `present`. That must be false past the end.
    pub fn item(&self, k: &mut Context, at: &Expr, present: Expr) -> Val {
        let (mut item, bytes) = (Holder::new(k, "item", part_format(self.item)), &self.view.bytes);
        k.when(present, |k| match width(self.item) {
            Some(width) => {
                let (valid, size) = (k.variable("is_present", Expr::bool(true)), width as i128);
                k.when(self.has_nulls.clone(), |k| {
                    k.set(&valid, bytes.at(&self.count * size + WORD + at).not_equals(0))
                });
                item.fill(k, &Val::number(number_at(bytes, &(at * size + WORD), self.item, width), valid.get()));
            }
            None => {
                // The count lies where the end of an item before the first would.
                let ends = k.bind("ends", bytes.word_at(at * WORD));
                let (start, end) = (at.equals(0).select(&position(0), ends.to(Prim::U32)), (ends >> 32).to(Prim::U32));
                let part = part_between(k, &self.view, &(&self.count * WORD + WORD), start, end);
                item.fill(k, &part);
            }
        });
        item.value()
    }

    pub fn for_each(&self, k: &mut Context, visit: impl FnOnce(&mut Context, Val)) {
        for_each_position(k, &self.count, |k, at| {
            let item = self.item(k, &at, Expr::bool(true));
            visit(k, item);
        });
    }
}

/// The part that lies between two ends, which count from `base`. That must be within the whole.
fn part_between(k: &mut Context, whole: &View, base: &Expr, start: Expr, end: Expr) -> Val {
    let (flagged, base) = (k.bind("flagged_end", end), k.bind("base", base.clone()));
    let end = k.bind("end", (&flagged & (FLAG - 1)).lesser(&whole.len - &base));
    let start = k.bind("start", (start & (FLAG - 1)).lesser(&end));
    let view = View { bytes: whole.bytes.offset(base + &start), len: end - start, transient: whole.transient };
    Val { data: Data::View(view), valid: flagged.below(FLAG) }
}

/// The field at a position of a struct of this type.
pub fn field(k: &mut Context, whole: &Val, ty: Type, number: usize) -> Val {
    let ((slots, base), own, view) = (slots(ty), ty.fields()[number].1, view_of(k, whole));
    let (Slot { at, width, previous_end }, place) = (slots[number], |at: usize| position(at as u32));
    let mut field = Holder::new(k, "field", part_format(own));
    k.when(&whole.valid & view.len.at_least(base as i128), |k| {
        let value = match width {
            Some(width) => {
                Val::number(number_at(&view.bytes, &place(at + 1), own, width), view.bytes.at(place(at)).not_equals(0))
            }
            None => {
                let start = previous_end.map_or(position(0), |at| word_at(&view.bytes, &place(at)));
                part_between(k, &view, &place(base), start, word_at(&view.bytes, &place(at)))
            }
        };
        field.fill(k, &value);
    });
    field.value()
}

/// The bytes of a part of variable size, of which a NULL has none.
fn bytes_of(k: &mut Context, part: &Val) -> View {
    let view = view_of(k, part);
    View { len: k.bind("part_len", part.valid.select(&view.len, 0)), ..view }
}

pub fn build_struct(k: &mut Context, node: NodeId, ty: Type, fields: &[Val]) -> Val {
    let (slots, base) = slots(ty);
    let (mut end, mut variable) = (Expr::zero(Prim::U64), vec![]);
    let mut ends = vec![];
    for (field, slot) in fields.iter().zip(&slots) {
        if slot.width.is_none() {
            let view = bytes_of(k, field);
            let next = k.bind("end", &end + view.len.to(Prim::U64));
            variable.push((std::mem::replace(&mut end, next), view));
        }
        ends.push(end.clone());
    }
    build_checked(k, node, &(end + base as i128), Expr::bool(true), |k, to| {
        for (((field, slot), end), ty) in fields.iter().zip(&slots).zip(ends).zip(ty.parts()) {
            let Some(width) = slot.width else {
                let end = k.bind("flagged_end", field.valid.select(&end, &end | FLAG));
                store_bytes(k, to, slot.at, &end, layout::WORD);
                continue;
            };
            k.store(to, slot.at as i128, field.valid.to(Prim::U8));
            for (number, word) in words_of(k, field, ty, width).iter().enumerate() {
                store_bytes(k, to, slot.at + 1 + 8 * number, word, width.min(8));
            }
        }
        for (start, view) in variable {
            copy_bytes(k, &to.offset(start + base as i128), &view.bytes, &view.len);
        }
    })
}

/// Scratch memory of at most so many bytes, a `U64`, whose second word of four bytes is aligned for any number. `fill`
/// writes it and gives its length.
fn build_aligned<'a, K: InKernel<'a>>(
    k: &mut K,
    node: NodeId,
    most: Expr,
    fill: impl FnOnce(&mut K, &Expr) -> Expr,
) -> View {
    let gap = |start: &Expr| (position(4) - start.reinterpret(Prim::U64).to(Prim::U32)) & 7;
    let most = k.bind("most_bytes", most);
    let too_long = k.bind("too_long", most.above(i128::from(LONGEST_STRING) - 8));
    k.context().fail_if(too_long.clone(), FailureKind::StringTooLong, node);
    let room = k.bind("room", (too_long | most.equals(0)).select(&position(0), most.to(Prim::U32) + 7));
    let view = build_string_within(k, &room, |k, start| {
        let gap = k.bind("gap", gap(start));
        let to = k.bind("aligned", start.offset(&gap));
        gap + fill(k, &to)
    });
    let gap = k.bind("gap", gap(&view.bytes).lesser(&view.len));
    View { bytes: k.bind("list", view.bytes.offset(&gap)), len: k.bind("list_len", &view.len - gap), ..view }
}

/// Adds an item to the list that is being built.
pub type Push<'p> = &'p dyn Fn(&mut Context, &Val);

/// A list of at most so many items, a `U64`, which `produce` pushes. Unless they are of a fixed width, their bytes must last until
/// it returns. Only `nullable` ones may be NULL.
pub fn build_list<'a, K: InKernel<'a>>(
    k: &mut K,
    node: NodeId,
    Format { ty, nullable, .. }: Format,
    most: &Expr,
    produce: impl FnOnce(&mut K, Push),
) -> View {
    let most = k.bind("most_items", most.lesser(i128::from(u32::MAX)));
    let (count, limit) = (k.variable("pushed", position(0)), k.bind("limit", most.to(Prim::U32)));
    let with_header = |each: i128| most.equals(0).select(&most, &most * each + WORD);
    let items_in = |to: &Expr, prim: Prim| to.offset(WORD).reinterpret(Ty::Ptr(prim));
    let Some(width) = width(ty) else {
        // The address and the length of each item are noted first, and then all are copied.
        let notes = build_aligned(k, node, with_header(16), |_, _| &limit * 16 + WORD);
        let (noted, total) = (items_in(&notes.bytes, Prim::U64), k.variable("item_bytes", Expr::zero(Prim::U64)));
        k.when(notes.len.above(0), |k| {
            produce(k, &|k, item| {
                k.when(count.below(&limit), |k| {
                    let view = bytes_of(k, item);
                    k.set(&total, total.get() + view.len.to(Prim::U64));
                    k.store(&noted, count.get() * 2, view.bytes.reinterpret(Prim::U64));
                    k.store(&noted, count.get() * 2 + 1, item.valid.select(&view.len, FLAG).to(Prim::U64));
                    k.set(&count, count.get() + 1);
                });
            });
        });
        let base = k.bind("base", count.get() * WORD + WORD);
        let len = k.bind("list_bytes", count.equals(0).select(&total, total.get() + base.to(Prim::U64)));
        return build_aligned(k.context(), node, len.clone(), |k, to| {
            let (words, end) = (k.bind("words", to.reinterpret(Ty::Ptr(Prim::U32))), k.variable("end", position(0)));
            k.store(&words, 0, &count);
            for_each_position(k, &count, |k, at| {
                let flagged = k.bind("flagged_len", noted.at(&at * 2 + 1).to(Prim::U32));
                let (from, len) = (noted.at(&at * 2).reinterpret(Ty::Ptr(Prim::U8)), &flagged & (FLAG - 1));
                copy_bytes(k, &to.offset(&base + &end), &from, &len);
                k.set(&end, end.get() + len);
                k.store(&words, at + 1, end.get() | (flagged & FLAG));
            });
            len.to(Prim::U32)
        });
    };
    let (size, prim) = (width as i128, [Prim::U8, Prim::U16, Prim::U32, Prim::U64][width.min(8).ilog2() as usize]);
    build_aligned(k, node, with_header(size + i128::from(nullable)), |k, to| {
        let (items, has_nulls) = (k.bind("items", items_in(to, prim)), k.variable("has_nulls", Expr::bool(false)));
        // The bytes that tell NULLs wait behind the room for all items, until it is known how many there are.
        let validity = k.bind("validity", to.offset(&limit * size + WORD));
        produce(k, &|k, item| {
            k.when(count.below(&limit), |k| {
                let words = words_of(k, item, ty, width);
                for (number, word) in words.iter().enumerate() {
                    k.store(&items, count.get() * words.len() as i128 + number as i128, word.to(prim));
                }
                if nullable {
                    k.store(&validity, &count, item.valid.to(Prim::U8));
                    k.set(&has_nulls, has_nulls.get() | !&item.valid);
                }
                k.set(&count, count.get() + 1);
            });
        });
        let end = k.bind("items_end", count.get() * size + WORD);
        if nullable {
            k.when(has_nulls.get(), |k| {
                for_each_byte(k.context(), &count, |k, at| k.store(to, &end + &at, validity.at(&at)));
            });
        }
        k.store(&to.reinterpret(Ty::Ptr(Prim::U32)), 0, has_nulls.select(&(count.get() | FLAG), &count));
        count.equals(0).select(&count, has_nulls.select(&(&end + &count), &end))
    })
}

/// A list of so many `Int32` that are not NULL, which `fill` writes to an array.
pub fn build_numbers(k: &mut Context, node: NodeId, count: &Expr, fill: impl FnOnce(&mut Context, &Expr)) -> View {
    let len = count.equals(0).select(&Expr::zero(Prim::U64), count.to(Prim::U64) * 4 + WORD);
    build_aligned(k, node, len.clone(), |k, to| {
        let words = k.bind("words", to.reinterpret(Ty::Ptr(Prim::U32)));
        k.store(&words, 0, count);
        let numbers = k.bind("numbers", words.offset(1));
        fill(k, &numbers);
        len.to(Prim::U32)
    })
}
