//! A zone's offset from UTC, by a binary search of its changes. Those are arguments, so all zones share a kernel.

use crate::eval::calendar::Zone;
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::NodeId;

impl Lowerer<'_> {
    pub fn utc_offset(&mut self, moment: NodeId, zone: NodeId, of_local: bool) -> Val {
        let Some(zone) = Zone::of_operand(&self.known_text(zone)) else { unreachable!("a plan names an unknown zone") };
        let words = zone.spans(of_local).flat_map(|(start, offset)| [start, offset.into()]);
        let bytes: Vec<u8> = words.flat_map(i64::to_le_bytes).collect();
        let spans = self.constant_bytes("zone", &bytes).reinterpret(Ty::Ptr(Prim::I64));
        let (spans, count) = (self.bind("spans", spans), self.number("span_count", Prim::U32, bytes.len() as u64 / 16));

        let per_second = self.known.expression(moment).ty.per_day().unwrap_or(1) / 86_400;
        let (ticks, valid) = self.bounded(moment);
        let seconds = ticks.divide_down(self, per_second.into()).0.value.to(Prim::I64);
        let seconds = self.variable("seconds", seconds);
        let (start, cycle) = (i128::from(Zone::CYCLE_START), i128::from(Zone::CYCLE));
        self.when(seconds.above(start), |k| k.set(&seconds, (seconds.get() - start) % cycle + start));
        let first = Expr::int(Prim::U32, 1);
        let next = self.partition_point(first, count, |_, span| spans.at(span * 2).at_most(&seconds));
        Val::number(spans.at(next * 2 - 1), valid)
    }
}
