//! Proves the type, nullability, range and safety of an operator's value from those of its operands.

use std::sync::Arc;

pub(super) use super::proof::Interval;
use super::proof::float;
use super::{Expression, Operands, Proof, ValueFacts};
use crate::eval::operate;
use crate::node::{Aggregation, Arithmetic, Comparison, Op, Range, Type, Value};

/// What holds for a column of exactly these values.
pub(super) fn of_values<'a>(ty: Type, values: impl Iterator<Item = &'a Value> + Clone) -> ValueFacts {
    let hull = values.clone().filter_map(Value::as_exact).map(Range::point).reduce(Range::hull);
    let range = ty.is_exact().then(|| hull.unwrap_or(Range::point(0)));
    ValueFacts { ty, nullable: values.into_iter().any(|value| *value == Value::Null), range, may_fail: false }
}

/// The facts are the operator's own: they say that it may fail only if it can where its operands do not.
pub(super) fn of_operator(op: &Op, operands: &[Arc<Expression>]) -> (ValueFacts, Option<Interval>) {
    let nullable = operands.iter().any(|operand| operand.value.nullable);
    let plain = |ty: Type, nullable: bool| (ValueFacts { nullable, ..ValueFacts::unknown(ty) }, None);
    let proved = |ty: Type, proof: Proof| {
        let (nullable, range) = (nullable || proof.adds_nulls, proof.range.or(ty.range()));
        (ValueFacts { ty, nullable, range, may_fail: proof.may_fail }, proof.interval)
    };
    match *op {
        Op::Literal(ref scalar) => {
            let interval = float(&scalar.value).filter(|value| value.is_finite()).map(|value| (value, value));
            (of_values(scalar.ty, [&scalar.value].into_iter()), interval)
        }
        Op::Parameter(_, ty) => plain(ty, true),
        Op::IsNull | Op::Exists | Op::Compare(Comparison::Same) => plain(Type::Bool, false),
        Op::Define(_) | Op::SortKey(_) => (ValueFacts { may_fail: false, ..operands[0].value }, operands[0].interval),
        Op::Aggregation { ty, .. } => (ValueFacts { may_fail: ty.is_exact(), ..ValueFacts::unknown(ty) }, None),
        Op::Case => {
            let results = operands.iter().skip(1).step_by(2).chain(operands.last());
            one_of(results.clone(), results.into_iter().any(|result| result.value.nullable))
        }
        Op::Coalesce => one_of(operands.iter(), operands.iter().all(|operand| operand.value.nullable)),
        Op::Cast(ty) => proved(ty, Operands { operands, ty, setting: () }.converted_by(op)),
        Op::Arithmetic(setting, ty) if ty.is_float() => {
            proved(ty, float_arithmetic(&Operands { operands, ty, setting }))
        }
        Op::Arithmetic(setting, ty) => proved(ty, exact_arithmetic(&Operands { operands, ty, setting })),
        Op::Call(function, ty) => proved(ty, function.ask(|it| it.prove(operands, ty))),
        _ => plain(Type::Bool, nullable),
    }
}

fn one_of<'a>(
    choices: impl Iterator<Item = &'a Arc<Expression>> + Clone,
    nullable: bool,
) -> (ValueFacts, Option<Interval>) {
    let ty = choices.clone().next().map_or(Type::Bool, |choice| choice.value.ty);
    let choices = choices.filter(|choice| choice.literal() != Some(&Value::Null));
    let range = choices.clone().filter_map(|choice| choice.value.range).reduce(Range::hull);
    let interval = choices.map(|choice| choice.interval).reduce(hull).flatten();
    (
        ValueFacts { ty, nullable, range: ty.is_exact().then(|| range.unwrap_or(Range::point(0))), may_fail: false },
        interval,
    )
}

pub(super) fn hull(a: Option<Interval>, b: Option<Interval>) -> Option<Interval> {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)))
}

/// Bounds saturate, which is sound because no type holds the ends of `i128`.
fn exact_arithmetic(it: &Operands<Arithmetic>) -> Proof {
    let (a, b) = (it.range(0), it.range(1));
    let result = match it.setting {
        Arithmetic::Add => a.corners(b, i128::saturating_add),
        Arithmetic::Subtract => a.corners(b, i128::saturating_sub),
        Arithmetic::Multiply => a.corners(b, i128::saturating_mul),
        Arithmetic::Divide => {
            let signs = [Range::new(i128::MIN, -1), Range::new(1, i128::MAX)];
            let quotients = signs.into_iter().filter_map(|sign| Some(a.corners(b.intersect(sign)?, |a, b| a / b)));
            quotients.reduce(Range::hull).unwrap_or(Range::point(0))
        }
        Arithmetic::Remainder => {
            let largest = (b.max.max(-b.min) - 1).max(0);
            Range::new(a.min.clamp(-largest, 0), a.max.clamp(0, largest))
        }
    };
    it.fit(result).failing_if(matches!(it.setting, Arithmetic::Divide | Arithmetic::Remainder) && b.contains(0))
}

fn float_arithmetic(it: &Operands<Arithmetic>) -> Proof {
    let (first, second, divides) = (it.interval(0), it.interval(1), it.setting == Arithmetic::Divide);
    if divides && second.is_none_or(|(min, max)| min <= 0.0 && max >= 0.0) {
        return Proof::MAY_FAIL;
    }
    let corner = |a: f64, b: f64| {
        let result = operate(&Op::Arithmetic(it.setting, it.ty), it.ty, 2, &mut |at| Ok(Value::float([a, b][at]))).ok();
        result.as_ref().and_then(float).map(|result| (result, result))
    };
    let interval = first
        .zip(second)
        .and_then(|(a, b)| hull(hull(corner(a.0, b.0), corner(a.0, b.1)), hull(corner(a.1, b.0), corner(a.1, b.1))));
    let at_most_one = |factor: Option<Interval>| factor.is_some_and(|(min, max)| min >= -1.0 && max <= 1.0);
    let shrinks = match it.setting {
        Arithmetic::Multiply => at_most_one(first) || at_most_one(second),
        _ => divides && second.is_some_and(|(min, max)| min >= 1.0 || max <= -1.0),
    };
    Proof::within(interval).failing_if(interval.is_none() && !shrinks)
}

/// The facts of an aggregation over at most `max_rows` rows. A group with keys has at least one row.
pub(super) fn aggregated(aggregation: &Expression, max_rows: u64, keyed: bool) -> ValueFacts {
    of_aggregation(aggregation, max_rows, keyed).over(&aggregation.operands)
}

/// The same, without the failures of its operands.
pub(super) fn of_aggregation(aggregation: &Expression, max_rows: u64, keyed: bool) -> ValueFacts {
    let Op::Aggregation { function, ty, .. } = aggregation.op else { return aggregation.value.clone() };
    let argument = aggregation.operands.first().map(|argument| &argument.value);
    let takes_every_row = aggregation.operands.get(1).is_none_or(|condition| condition.conjuncts().is_empty());
    let has_value = keyed && takes_every_row && argument.is_none_or(|argument| !argument.nullable);
    let counts = Range::new(1, max_rows.clamp(1, i64::MAX as u64).into());
    let values = argument.and_then(|argument| argument.range);
    let range = match function {
        Aggregation::Count => Some(Range::new(has_value.into(), counts.max)),
        Aggregation::Sum => values.map(|values| values.corners(counts, i128::saturating_mul)),
        Aggregation::Min | Aggregation::Max | Aggregation::Any | Aggregation::First => values,
        Aggregation::BitOr | Aggregation::BitXor | Aggregation::Product => ty.range(),
    };
    let overflows = ty.range().is_some_and(|limits| range.is_none_or(|range| !limits.covers(range)));
    ValueFacts {
        ty,
        nullable: function != Aggregation::Count && !has_value,
        range: ty.range().map(|limits| range.and_then(|range| range.intersect(limits)).unwrap_or(limits)),
        may_fail: overflows,
    }
}
