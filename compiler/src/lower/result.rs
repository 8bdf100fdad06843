//! Writes the result in Arrow's layout, so that the host has only to copy it.

use super::lowerer::Lowerer;
use super::memory::{Lane, Room};
use super::source::Rows;
use super::strings::word_of;
use super::value::View;
use crate::kernel::{Atomic, Build, Expr, Prim, Special};
use crate::node::{OutputColumn, Type};
use crate::pipeline::ResultRows;
use crate::program::{ResultColumn, ResultLayout, VIEW_BUFFER_BYTES};

/// An Arrow view holds a string of up to this many bytes itself.
const INLINE_BYTES: i128 = 12;

pub(super) struct ResultLanes {
    pub layout: ResultLayout,
    positional: bool,
    room: Room,
    text: Option<(Room, Lane)>,
    /// The values and the validity of each column.
    lanes: Vec<(Lane, Option<Lane>)>,
}

impl ResultLanes {
    pub fn new(k: &mut Lowerer, rows: &ResultRows) -> Self {
        let (room, outputs) = (k.growing_room(rows.size), k.known.plan.outputs());
        k.allocations[room.id.0].lasts = true;
        let strings = outputs.iter().filter(|output| k.known.dag[output.column].ty.is_string()).count();
        let text = (strings > 0).then(|| k.text_room(rows.size.estimate * strings as f64));
        let add_column = |output: &OutputColumn| {
            let (format, name) = (k.known.column(output.column), k.known.dag.column_label(output.column));
            let first = k.allocations[room.id.0].lanes.len();
            let words = if format.ty.is_string() { 2 } else { 1 };
            let values = k.add_lane(room.times(words), &format!("{name}_out"), arrow_prim(format.ty));
            let validity = format.nullable.then(|| k.add_lane(room, &format!("{name}_out_validity"), Prim::Bool));
            let (output, ty) = (output.clone(), format.ty);
            (
                ResultColumn { output, ty, values: first, validity: format.nullable.then_some(first + 1) },
                (values, validity),
            )
        };
        let (columns, lanes) = outputs.iter().map(add_column).unzip();
        let layout = ResultLayout { rows: room.id, text: text.as_ref().map(|(room, _)| room.id), columns };
        Self { layout, positional: rows.positional, room, text, lanes }
    }

    pub fn open(&self, k: &mut Lowerer, source: &Rows) {
        if self.positional {
            let counter = k.counter_mut(self.room);
            let is_first = (Expr::special(Special::Block) | Expr::special(Special::Thread)).equals(0);
            k.when(is_first, |k| k.atomic(Atomic::Max, counter, &source.start + source.count.to(Prim::U64)));
        }
    }

    pub fn consume(&self, k: &mut Lowerer) {
        let position = match k.row.position.clone().filter(|_| self.positional) {
            Some(position) => {
                let position = k.bind("position", position);
                // The thread that reports the count may see the halt before it has done so.
                let (counter, capacity) = (k.counter_mut(self.room), k.capacity(self.room));
                k.when(position.at_least(capacity), |k| k.atomic(Atomic::Max, counter, &position + 1));
                position
            }
            None => k.next_position(self.room),
        };
        k.when_fits(self.room, &position, |k| {
            let values: Vec<_> = self.layout.columns.iter().map(|column| k.column(column.output.column)).collect();
            for ((column, (lane, validity)), value) in self.layout.columns.iter().zip(&self.lanes).zip(values) {
                if column.ty.is_string() {
                    let view = k.view(&value);
                    let len = k.bind("len", value.valid.select(&view.len, 0));
                    self.write_view(k, lane, &(&position * 2), &View { len, ..view });
                } else {
                    k.put(lane, &position, value.valid.select(&value.scalar().to(lane.prim), 0));
                }
                validity.iter().for_each(|validity| k.put(validity, &position, value.valid.clone()));
            }
        });
    }

    /// Length and first four bytes; then the next eight, or else the buffer and the offset in it.
    fn write_view(&self, k: &mut Lowerer, lane: &Lane, at: &Expr, view: &View) {
        let Some((room, text)) = &self.text else { return };
        let [head, tail] = [0, 4].map(|from| word_of(k, &view.bytes, &view.len, &Expr::int(Prim::U32, from)));
        k.put(lane, at, view.len.to(Prim::U64) | (head << 32));
        let second = at + 1;
        k.branch(
            view.len.at_most(INLINE_BYTES),
            |k| k.put(lane, &second, tail),
            |k| {
                k.take_text(*room, &view.len, |k, offset| {
                    let (to, apart) = (k.address_mut(text, &offset), i128::from(VIEW_BUFFER_BYTES));
                    k.copy_words(&to, view);
                    k.put(lane, &second, (&offset / apart) | ((&offset % apart) << 32));
                });
            },
        );
    }
}

fn arrow_prim(ty: Type) -> Prim {
    match ty {
        Type::Bool => Prim::Bool,
        Type::Int8 => Prim::I8,
        Type::Int16 => Prim::I16,
        Type::Int32 | Type::Date => Prim::I32,
        Type::Int64 | Type::Timestamp(_) => Prim::I64,
        Type::UInt8 => Prim::U8,
        Type::UInt16 => Prim::U16,
        Type::UInt32 => Prim::U32,
        Type::UInt64 | Type::Text | Type::Binary => Prim::U64,
        Type::Float32 => Prim::F32,
        Type::Float64 => Prim::F64,
        Type::Decimal { .. } => Prim::I128,
    }
}
