//! Rows that are kept for a later pipeline, in any order.

use super::context::{Context, Region, when_fits};
use super::early_exit::{count_row, exit_after};
use super::lowerer::Lowerer;
use super::source::Rows;
use super::value::Columns;
use crate::kernel::{Build, Expr, Prim};
use crate::pipeline::Buffer;
use crate::program::Work;

pub struct BufferLayout<'a> {
    pub buffer: &'a Buffer,
    pub region: Region,
    pub columns: Columns,
}

impl<'a> BufferLayout<'a> {
    pub fn new(k: &mut Context, buffer: &'a Buffer) -> Self {
        let region = k.growing_region(buffer.size);
        Self { buffer, region, columns: Columns::new(k, region, &buffer.columns, buffer.size.estimate) }
    }

    /// Comes before the loops of a kernel that writes here.
    pub fn open(&self, k: &mut Lowerer) {
        self.buffer.slice.end().into_iter().for_each(|end| exit_after(k, self.region, end));
    }

    pub fn consume(&self, k: &mut Lowerer) {
        let position = count_row(k, self.region);
        let wanted =
            self.buffer.slice.end().map_or(Expr::bool(true), |end| position.below(k.number("end", Prim::U64, end)));
        k.when(wanted, |k| when_fits(k, self.region, &position, |k| self.columns.write(k, &position)));
    }

    /// The rows in the slice. `attach` gets the position of each among all the rows.
    pub fn sliced(&self, k: &mut Lowerer<'a>, attach: impl Fn(&mut Lowerer<'a>, &Expr) + 'a) -> Rows<'a> {
        let (slice, mut count) = (self.buffer.slice, k.filled(self.region));
        if let Some(end) = slice.end() {
            count = count.lesser(k.number("end", Prim::U64, end));
        }
        let offset = if slice.offset > 0 { k.number("offset", Prim::U64, slice.offset) } else { Expr::zero(Prim::U64) };
        if slice.offset > 0 {
            count = count.greater(&offset) - &offset;
        }
        let work = match slice.fetch {
            Some(fetch) if fetch < 1 << 20 => Work::Fixed(fetch),
            _ => Work::Capacity(self.region.id, 1),
        };
        Rows::new(count, work, move |k, row| {
            let position = k.bind("position", row + &offset);
            attach(k, &position);
        })
    }

    pub fn rows(&self, k: &mut Lowerer<'a>) -> Rows<'a> {
        let columns = self.columns.clone();
        self.sliced(k, move |k, position| columns.attach(k, position))
    }
}
