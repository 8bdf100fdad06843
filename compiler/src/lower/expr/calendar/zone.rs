//! A zone's offset from UTC, by a binary search of its changes. Those are arguments, so all zones share a kernel.

use crate::eval::calendar::Zone;
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::expr::arithmetic::bounded;
use crate::lower::expr::known_text;
use crate::lower::expr::logic::partition_point;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::NodeId;

pub fn utc_offset(k: &mut Lowerer, moment: NodeId, zone: NodeId, of_local: bool) -> Val {
    let Some(zone) = Zone::of_operand(&known_text(k, zone)) else { unreachable!("a plan names an unknown zone") };
    let words = zone.spans(of_local).flat_map(|(start, offset)| [start, offset.into()]);
    let bytes: Vec<u8> = words.flat_map(i64::to_le_bytes).collect();
    let spans = k.constant_bytes("zone", &bytes).reinterpret(Ty::Ptr(Prim::I64));
    let (spans, count) = (k.bind("spans", spans), k.number("span_count", Prim::U32, bytes.len() as u64 / 16));

    let per_second = k.known.expression(moment).ty.per_day().unwrap_or(1) / 86_400;
    let (ticks, valid) = bounded(k, moment);
    let seconds = ticks.divide_down(k, per_second.into()).0.value.to(Prim::I64);
    let seconds = k.variable("seconds", seconds);
    let (start, cycle) = (i128::from(Zone::CYCLE_START), i128::from(Zone::CYCLE));
    k.when(seconds.above(start), |k| k.set(&seconds, (seconds.get() - start) % cycle + start));
    let first = Expr::int(Prim::U32, 1);
    let next = partition_point(k, first, count, |_, span| spans.at(span * 2).at_most(&seconds));
    Val::number(spans.at(next * 2 - 1), valid)
}
