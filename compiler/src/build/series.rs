//! Tables of evenly spaced numbers or times, as `generate_series` and `range` give.

use arrow::datatypes::DataType;

use super::cast::coerce;
use super::fluent::fluently;
use super::interval::{Term, Unit, calculate, interval_of, value_of};
use super::logic::compare;
use super::operand::as_timestamp;
use super::relation::{Projected, Relation};
use super::{Builder, Typed};
use crate::node::{Arithmetic, Comparison, Op, Type, Value};
use crate::{Error, Result, functions};

const MOST_ROWS: u64 = 1 << 32;

/// The values from a constant start, by a constant step, up to a constant end. Each may be numbers, or times and an interval.
pub fn series(
    cx: &mut Builder,
    name: &str,
    [start, end]: [Typed; 2],
    step: Term,
    includes_end: bool,
) -> Result<Relation> {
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
