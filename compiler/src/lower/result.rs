//! Writes the result in Arrow's layout, so that the host has only to copy it.

use super::context::{Context, Lane, Region, Reservation, View, WriteBuffer, count_up_to, own_position, when_fits};
use super::lowerer::Lowerer;
use super::source::Rows;
use super::value::{copy_words, view_of, word_of};
use crate::kernel::{Build, Expr, Prim, Target, Ty};
use crate::node::{OutputColumn, TimeUnit, Type, Value};
use crate::pipeline::ResultRows;
use crate::program::{ResultColumn, ResultLayout, VIEW_BUFFER_BYTES};

/// An Arrow view holds a string of up to this many bytes itself.
const INLINE_BYTES: i128 = 12;
/// With this many rows, an atomic for each takes longer than the code that avoids it.
const MANY_ROWS: f64 = 20_000.0;
/// Room for the gaps that threads leave in the text, for more rows than estimated, and for strings that the sample missed.
const TEXT_MARGIN: f64 = 2.0;

pub struct ResultLanes {
    pub layout: ResultLayout,
    positional: bool,
    is_large: bool,
    region: Region,
    text: Option<(Region, Lane)>,
    /// The values and the validity of each column.
    lanes: Vec<(Lane, Option<Lane>)>,
}

/// What a thread keeps while a pipeline writes to a large result.
pub struct ResultWriter {
    rows: Option<WriteBuffer>,
    text: Option<Reservation>,
}

impl ResultLanes {
    pub fn new(k: &mut Context, rows: &ResultRows) -> Self {
        let (region, outputs) = (k.growing_region(rows.size), k.known.plan.outputs());
        k.allocations[region.id.0].lasts = true;
        let strings = outputs.iter().filter(|output| k.known.dag[output.column].ty.is_string()).count();
        let text = (strings > 0).then(|| k.text_region(rows.size.estimate * strings as f64));
        if let Some((text, _)) = text {
            let sampled: f64 = outputs.iter().map(|output| text_per_row(k.known.sample(output.column))).sum();
            k.guess_text(text, rows.size.estimate.min(rows.size.most as f64) * sampled * TEXT_MARGIN);
        }
        let add_column = |output: &OutputColumn| {
            let (format, name) = (k.known.column(output.column), k.known.dag.column_label(output.column));
            let first = k.allocations[region.id.0].lanes.len();
            let words = if format.ty.is_string() { 2 } else { 1 };
            let values = k.add_lane(region.times(words), &format!("{name}_out"), arrow_prim(format.ty));
            let validity = format.nullable.then(|| k.add_lane(region, &format!("{name}_out_validity"), Prim::Bool));
            let (output, ty) = (output.clone(), format.ty);
            (
                ResultColumn { output, ty, values: first, validity: format.nullable.then_some(first + 1) },
                (values, validity),
            )
        };
        let (columns, lanes) = outputs.iter().map(add_column).unzip();
        let layout = ResultLayout { rows: region.id, text: text.as_ref().map(|(region, _)| region.id), columns };
        let is_large = rows.size.estimate >= MANY_ROWS || k.known.tuning.large_scans;
        Self { layout, positional: rows.positional, is_large, region, text, lanes }
    }

    pub fn open(&self, k: &mut Context, source: &Rows) -> ResultWriter {
        if self.positional {
            count_up_to(k, self.region, &source.start + source.count.to(Prim::U64));
        }
        let gathers = self.is_large && !self.positional && k.target == Target::Cpu;
        let rows = gathers.then(|| WriteBuffer::new(k, self.region, self.all_lanes()));
        let text = self.text.as_ref().filter(|_| self.is_large).map(|(region, _)| Reservation::new(k, *region));
        ResultWriter { rows, text }
    }

    /// Each lane, with the number of its elements that one row takes.
    fn all_lanes(&self) -> Vec<(Lane, u32)> {
        let lanes = self.layout.columns.iter().zip(&self.lanes).flat_map(|(column, (values, validity))| {
            [(values.clone(), 1 + u32::from(column.ty.is_string()))]
                .into_iter()
                .chain(validity.clone().map(|it| (it, 1)))
        });
        lanes.collect()
    }

    pub fn consume(&self, k: &mut Lowerer, writer: &ResultWriter) {
        if let Some(gathered) = &writer.rows {
            self.write(k, writer, &gathered.arrays, &gathered.len);
            return gathered.advance(k);
        }
        let position = match k.row.position.clone().filter(|_| self.positional) {
            Some(position) => own_position(k, self.region, position),
            None => k.next_position(self.region),
        };
        let arrays: Vec<Expr> = self.all_lanes().iter().map(|(lane, _)| k.pointer_mut(lane)).collect();
        when_fits(k, self.region, &position, |k| self.write(k, writer, &arrays, &position));
    }

    pub fn close(&self, k: &mut Context, writer: &ResultWriter) {
        writer.rows.iter().for_each(|gathered| gathered.close(k));
        writer.text.iter().for_each(|reserve| self.clear_unused_text(k, reserve));
    }

    /// Writes the current row to arrays that are laid out as the lanes are.
    fn write(&self, k: &mut Lowerer, writer: &ResultWriter, arrays: &[Expr], position: &Expr) {
        let columns: Vec<_> = self.layout.columns.iter().map(|column| column.output.column).collect();
        k.store_each(&columns, |k, at, value| {
            let column = &self.layout.columns[at];
            let array = &arrays[column.values];
            if column.ty.is_string() {
                let view = view_of(k, &value);
                let len = k.bind("len", value.valid.select(&view.len, 0));
                self.write_view(k, writer, array, &(position * 2), &View { len, ..view });
            } else {
                k.store(array, position, value.valid.select(&value.scalar().to(array.prim()), 0));
            }
            column.validity.iter().for_each(|&validity| k.store(&arrays[validity], position, &value.valid));
        });
    }

    /// Length and first four bytes; then the next eight, or else the buffer and the offset in it.
    fn write_view(&self, k: &mut Context, writer: &ResultWriter, views: &Expr, at: &Expr, view: &View) {
        let Some((region, text)) = &self.text else { return };
        let [head, tail] = [0, 4].map(|from| word_of(k, &view.bytes, &view.len, &Expr::int(Prim::U32, from)));
        k.store(views, at, view.len.to(Prim::U64) | (head << 32));
        let copy = |k: &mut Context, offset: Expr| {
            let (to, apart) = (k.address_mut(text, &offset), i128::from(VIEW_BUFFER_BYTES));
            copy_words(k, &to, view);
            k.store(views, at + 1, (&offset / apart) | ((&offset % apart) << 32));
        };
        k.branch(
            view.len.at_most(INLINE_BYTES),
            |k| k.store(views, at + 1, tail),
            |k| {
                let Some(reserve) = &writer.text else { return k.take_text(*region, &view.len, copy) };
                let size = k.bind("size", (view.len.to(Prim::U64) + 7) >> 3 << 3);
                let offset = reserve.take(k, &size, |k| self.clear_unused_text(k, reserve));
                when_fits(k, *region, &(&offset + size - 1), |k| copy(k, offset));
            },
        );
    }

    /// The user gets the gaps too, which must not show what the memory held before.
    fn clear_unused_text(&self, k: &mut Context, reserve: &Reservation) {
        let Some((region, text)) = &self.text else { return };
        let (words, end) =
            (k.pointer_mut(text).reinterpret(Ty::Ptr(Prim::U64)), reserve.end.lesser(k.capacity(*region)));
        k.stride("unused", reserve.next.get() / 8, end / 8, 1, |k, at| k.store(&words, at, 0));
    }
}

/// The mean bytes that these values take beside their views.
fn text_per_row(sample: &[Value]) -> f64 {
    let bytes = |value: &Value| match value {
        Value::Bytes(bytes) if bytes.len() > INLINE_BYTES as usize => bytes.len().next_multiple_of(8),
        _ => 0,
    };
    sample.iter().map(bytes).sum::<usize>() as f64 / sample.len().max(1) as f64
}

fn arrow_prim(ty: Type) -> Prim {
    match ty {
        Type::Bool => Prim::Bool,
        Type::Int8 => Prim::I8,
        Type::Int16 => Prim::I16,
        Type::Int32 | Type::Date | Type::Time(TimeUnit::Second | TimeUnit::Millisecond) => Prim::I32,
        Type::Int64 | Type::Timestamp(..) | Type::Duration(_) | Type::Time(_) => Prim::I64,
        Type::UInt8 => Prim::U8,
        Type::UInt16 => Prim::U16,
        Type::UInt32 => Prim::U32,
        Type::UInt64 | Type::Text | Type::Binary | Type::Nested(_) => Prim::U64,
        Type::Float32 => Prim::F32,
        Type::Float64 => Prim::F64,
        Type::Decimal { .. } | Type::Interval => Prim::I128,
    }
}
