//! Tables of evenly spaced numbers or times, as `generate_series` and `range` give.

use arrow::datatypes::DataType;

use super::cast::coerce;
use super::coerce::unify;
use super::fluent::fluently;
use super::interval::{Interval, NANOSECONDS_PER_DAY, Term, Unit, calculate, interval_of, length_in, value_of};
use super::logic::compare;
use super::nested::unnest::repeat_rows;
use super::operand::as_timestamp;
use super::relation::{Projected, Relation};
use super::zone::wall_clock;
use super::{Builder, Typed};
use crate::node::{Arithmetic, Comparison, DatePart, NodeId, Op, Type, Value};
use crate::{Error, Result, functions};

const MOST_ROWS: u64 = 1 << 32;
/// In nanoseconds, by how much the mean month is longer than 30 days.
const MONTH_PAST_30_DAYS: i128 = 37_746 * 1_000_000_000;

/// The values from a start, by a step, up to an end. They are constant numbers, or times and an interval.
pub fn series(
    cx: &mut Builder,
    name: &str,
    [start, end]: [Typed; 2],
    step: Term,
    includes_end: bool,
) -> Result<Relation> {
    if let Some(step) = interval_of(cx, &step).filter(|_| !start.arrow.is_numeric())
        && [start.node, end.node]
            .into_iter()
            .chain(step.parts.iter().map(|it| it.count))
            .any(|it| cx.constant_value(it).is_none())
    {
        return varying_times(cx, name, [start, end], &step, includes_end);
    }
    let (start, step) = match interval_of(cx, &step).filter(|_| !start.arrow.is_numeric()) {
        Some(interval) => {
            let start = as_timestamp(cx, start, name)?;
            let day = functions::call(cx, "day", vec![Term::Value(start.clone())]).map(|day| value_of(cx, day))?;
            let is_late = cx.constant_value(day.node).and_then(|day| day.as_exact()) > Some(28);
            // Other engines add each step to the last value, which then differs from adding a multiple to the first.
            if interval.has(Unit::Month) && (is_late || interval.parts.len() > 1) {
                cx.lacking(format!("{name} by months and days together, or by months from a day past the 28th"));
            }
            (start, Term::Interval(interval))
        }
        None if start.arrow.is_null() => (coerce(cx, start, &DataType::Int64)?, step),
        None if start.arrow.is_numeric() => (start, step),
        None => return cx.invalid(format!("{name} needs numbers, or times and an interval")),
    };
    let is_integer = start.arrow.is_integer() && matches!(&step, Term::Value(step) if step.arrow.is_integer());
    let value_at = |cx: &mut Builder, number: Typed| {
        if let (true, Term::Value(step)) = (is_integer, &step) {
            // The distance from the start may need more bits than the value does.
            let nodes = [start.node, step.node, number.node];
            return Ok(fluently(cx, |cx| {
                let [start, step, number] = nodes.map(|node| cx.expr(node));
                (start + step * number).int64().typed()
            }));
        }
        let distance = calculate(cx, step.clone(), Arithmetic::Multiply, Term::Value(number))?;
        calculate(cx, Term::Value(start.clone()), Arithmetic::Add, distance).map(|value| value_of(cx, value))
    };
    // Nothing if the test fails, as where the value overflows.
    let test = |cx: &mut Builder, number: u64, comparison, other: &Typed| {
        let number = cx.literal(number as i64);
        let value = value_at(cx, number)?;
        compare(cx, comparison, value, other.clone()).map(|holds| cx.constant_value(holds))
    };
    let is_true = |value: Option<Value>| value.and_then(|it| it.as_exact()) == Some(1);
    if test(cx, 0, Comparison::Equal, &end)?.is_none() {
        cx.lacking(format!("{name} with arguments that are not constants"));
    } else if is_true(test(cx, 1, Comparison::Equal, &start)?) {
        return cx.invalid(format!("the step of {name} must not be zero"));
    }
    let descends = match &step {
        Term::Value(step) => {
            let zero = cx.literal(0);
            compare(cx, Comparison::Less, step.clone(), zero).map(|holds| cx.constant_value(holds))?
        }
        Term::Interval(_) => test(cx, 1, Comparison::Less, &start)?,
    };
    let within = match (is_true(descends), includes_end) {
        (false, false) => Comparison::Less,
        (false, true) => Comparison::LessOrEqual,
        (true, false) => Comparison::Greater,
        (true, true) => Comparison::GreaterOrEqual,
    };
    let mut count = 0;
    for bit in (0..=MOST_ROWS.ilog2()).rev() {
        count += u64::from(is_true(test(cx, count + (1 << bit) - 1, within, &end)?)) << bit;
    }
    if count > MOST_ROWS {
        return Err(Error::Limit(format!("{name} may give at most {MOST_ROWS} rows")));
    }
    let ordinal = cx.dag.new_column("row", Type::Int64);
    let node = cx.dag.add(Op::Series { ordinal, rows: count }, []);
    let (rows, number) = (Relation { node, fields: vec![], order: Some(ordinal) }, cx.dag.column(ordinal));
    let value = value_at(cx, cx.typed(number))?;
    Ok(rows.project(cx, vec![(name.into(), Projected::Value(value))]))
}

/// Times whose ends or step are known only when the query runs.
fn varying_times(
    cx: &mut Builder,
    name: &str,
    ends: [Typed; 2],
    step: &Interval,
    includes_end: bool,
) -> Result<Relation> {
    let [start, end] = ends.map(|end| as_timestamp(cx, end, name));
    let (ends, arrow) = unify(cx, vec![start?, end?])?;
    let mut one_row = Relation::one_row(cx);
    let ends = one_row.materialize(cx, ends.into_iter().map(|node| ("end", Typed { node, arrow: arrow.clone() })));
    let [start, end] = [0, 1].map(|at| Typed { node: cx.dag.column(ends[at]), arrow: arrow.clone() });
    let (length, months, local) = (length_in(cx, step, 1), step.field(cx, Unit::Month, 1), wall_clock(cx, &start)?);
    let (certain, ascends) = fluently(cx, |cx| {
        let [start, end, length, months, local] =
            [start.node, end.node, length, months, local.node].map(|it| cx.expr(it));
        let is_plain = length.eq(months * (30 * NANOSECONDS_PER_DAY)) & local.part(DatePart::Day).le(28);
        let length = length.provided(length.ne(0), &format!("the step of {name} must not be zero")).provided(
            months.eq(0) | is_plain,
            &format!("{name} cannot step by months and days together, or by months from a day past the 28th"),
        );
        let mean_length = length + months * MONTH_PAST_30_DAYS;
        (((end - start) * start.tick() / mean_length - 1).int64().at_least(0).node, length.gt(0).node)
    });
    let value_at = |cx: &mut Builder, number: NodeId| {
        let distance =
            calculate(cx, Term::Interval(step.clone()), Arithmetic::Multiply, Term::Value(cx.typed(number)))?;
        calculate(cx, Term::Value(start.clone()), Arithmetic::Add, distance).map(|value| value_of(cx, value))
    };
    let (within, mut count) = (if includes_end { Comparison::LessOrEqual } else { Comparison::Less }, certain);
    // The calendar is never a whole step from its mean, so only the next few are in doubt.
    for ahead in 0..3 {
        let number = cx.formula([certain], |[certain]| certain + ahead).node;
        let value = value_at(cx, number)?;
        let [up, down] = [within, within.mirrored()].map(|within| compare(cx, within, value.clone(), end.clone()));
        let is_within = cx.choose(ascends, up?, down?);
        count = cx.formula([count, is_within], |[count, is_within]| count + is_within.indicator()).node;
    }
    let (rows, number) = repeat_rows(cx, one_row, count);
    let value = value_at(cx, number)?;
    Ok(rows.project(cx, vec![(name.into(), Projected::Value(value))]))
}
