//! A zone's offset from UTC, by a binary search of its changes. Those are arguments, so all zones share a kernel.

use super::Primitive;
use crate::eval::scalar::WRONG_OPERANDS;
use crate::eval::{Outcome, Values, Zone};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::expr::arithmetic::bounded;
use crate::lower::expr::{Site, known_text, partition_point};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::{Range, Value};

/// `[timestamp, zone]`: the seconds by which the zone's clocks are ahead of UTC. The setting says whether the timestamp
/// is a local time. One that clocks skip has the offset from before the change, and one that they repeat that from after.
/// The zone is a literal: a name, or `=` and its first offset, and then for each change its second since 1970 and the new
/// offset, with spaces between.
pub const UTC_OFFSET: Primitive<bool> = Primitive {
    prove: |it| it.fit(Range::new(-86_400, 86_400)),
    label: Some(|of_local| if of_local { "utc_offset_of_local" } else { "utc_offset" }.into()),
    ..Primitive::new("utc_offset", &["es e"], eval, utc_offset)
};

fn eval(it: &Values<bool>) -> Outcome {
    let zone = Zone::of_operand(it.text(1)?).ok_or(WRONG_OPERANDS)?;
    let seconds = (it.exact(0)? * 86_400).div_euclid(it.per_day()?);
    Ok(Value::Exact(zone.offset(seconds as i64, it.setting).into()))
}

fn utc_offset(k: &mut Lowerer, it: &Site<bool>) -> Val {
    let (moment, zone) = (it.operands[0], it.operands[1]);
    let Some(zone) = Zone::of_operand(&known_text(k, zone)) else { unreachable!("a plan names an unknown zone") };
    let words = zone.spans(it.setting).flat_map(|(start, offset)| [start, offset.into()]);
    let bytes: Vec<u8> = words.flat_map(i64::to_le_bytes).collect();
    let spans = k.constant_bytes("zone", &bytes).reinterpret(Ty::Ptr(Prim::I64));
    let (spans, count) = (k.bind("spans", spans), k.number("span_count", Prim::U32, bytes.len() as u64 / 16));

    let per_second = k.known.expression(moment).ty.unit() / 86_400;
    let (ticks, valid) = bounded(k, moment);
    let seconds = ticks.divide_down(k, per_second).0.value.to(Prim::I64);
    let seconds = k.variable("seconds", seconds);
    let (start, cycle) = (i128::from(Zone::CYCLE_START), i128::from(Zone::CYCLE));
    k.when(seconds.above(start), |k| k.set(&seconds, (seconds.get() - start) % cycle + start));
    let first = Expr::int(Prim::U32, 1);
    let next = partition_point(k, first, count, |_, span| spans.at(span * 2).at_most(&seconds));
    Val::number(spans.at(next * 2 - 1), valid)
}
