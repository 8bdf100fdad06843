//! Sums, averages and medians of durations and intervals.

use itertools::Itertools;

use super::value::{of_fields, of_fractions, parts_of};
use super::{Term, value_of};
use crate::Result;
use crate::build::fluent::{WIDE, fluently};
use crate::build::group::Call;
use crate::build::{Builder, Typed};
use crate::node::{NodeId, TimeUnit, Type};

/// The value of a call that `expand` computes. A function that adds numbers gets each field of a length on its own.
pub fn over_lengths(
    cx: &mut Builder,
    call: &Call,
    mut expand: impl FnMut(&mut Builder, &Call) -> Result<Typed>,
) -> Result<Typed> {
    let adds = matches!(call.name, "sum" | "avg");
    let mut of_field = |cx: &mut Builder, field: NodeId| {
        let mut call = call.clone();
        call.arguments[0] = fluently(cx, |cx| cx.expr(field).retype(WIDE).typed());
        expand(cx, &call)
    };
    match call.arguments.first().map(|argument| (argument, argument.ty())) {
        Some((value, Type::Duration(unit))) if adds || matches!(call.name, "median" | "percentile_cont") => {
            let ticks = of_field(cx, value.node)?;
            if ticks.ty().is_nested() {
                return Ok(cx.lacking(format!("{} of durations with a list of fractions", call.name)));
            }
            let finer = if ticks.ty().is_float() { unit.max(TimeUnit::Microsecond) } else { unit };
            Ok(fluently(cx, |cx| {
                let ticks = cx.expr(ticks.node) * (unit.nanoseconds() / finer.nanoseconds());
                if ticks.is_float() { ticks.cast(Type::Int64) } else { ticks }.retype(Type::Duration(finer)).typed()
            }))
        }
        Some((_, Type::Interval)) if adds && call.distinct => {
            Ok(cx.lacking(format!("DISTINCT in {} of intervals", call.name)))
        }
        Some((value, Type::Interval)) if adds => {
            let fields: Vec<_> = parts_of(cx, value).parts.iter().map(|part| of_field(cx, part.count)).try_collect()?;
            let total = fluently(cx, |cx| {
                let fields = [0, 1, 2].map(|at| cx.expr(fields[at].node));
                if fields[0].is_float() { of_fractions(fields) } else { of_fields(fields) }
            });
            Ok(value_of(cx, Term::Interval(total)))
        }
        _ => expand(cx, call),
    }
}
