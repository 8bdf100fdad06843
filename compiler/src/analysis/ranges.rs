//! Proves the type, nullability, range and safety of an operator's value from those of its operands.

use std::sync::Arc;

use super::{Expression, ValueFacts};
use crate::eval::{calendar, drop_digits, nearest_quotient, operate};
use crate::node::{Aggregation, Arithmetic, Comparison, DatePart, Function, Op, Range, Type, Value};

/// The least and greatest value of a float, both finite.
pub(super) type Interval = (f64, f64);

/// What holds for a column of exactly these values.
pub(super) fn of_values<'a>(ty: Type, values: impl Iterator<Item = &'a Value> + Clone) -> ValueFacts {
    let hull = values.clone().filter_map(Value::as_exact).map(Range::point).reduce(Range::hull);
    let range = ty.is_exact().then(|| hull.unwrap_or(Range::point(0)));
    ValueFacts { ty, nullable: values.into_iter().any(|value| *value == Value::Null), range, may_fail: false }
}

pub(super) fn of_operator(op: &Op, operands: &[Arc<Expression>]) -> (ValueFacts, Option<Interval>) {
    let nullable = operands.iter().any(|operand| operand.value.nullable);
    let may_fail = operands.iter().any(|operand| operand.value.may_fail);
    let plain = |ty: Type, nullable: bool| (ValueFacts { ty, nullable, range: ty.range(), may_fail }, None);
    match op {
        Op::Literal(scalar) => {
            let interval = float(&scalar.value).filter(|value| value.is_finite()).map(|value| (value, value));
            (of_values(scalar.ty, [&scalar.value].into_iter()), interval)
        }
        Op::Parameter(_, ty) => plain(*ty, true),
        Op::IsNull | Op::Exists | Op::Compare(Comparison::Same) => plain(Type::Bool, false),
        Op::Define(_) | Op::SortKey(_) => (operands[0].value.clone(), operands[0].interval),
        Op::Aggregation { ty, .. } => {
            (ValueFacts { may_fail: may_fail || ty.is_exact(), ..ValueFacts::unknown(*ty) }, None)
        }
        Op::Case => {
            let results = operands.iter().skip(1).step_by(2).chain(operands.last());
            one_of(results.clone(), results.into_iter().any(|result| result.value.nullable), may_fail)
        }
        Op::Coalesce => one_of(operands.iter(), operands.iter().all(|operand| operand.value.nullable), may_fail),
        Op::Call(Function::Cuda, ty) => (ValueFacts { nullable, may_fail: true, ..ValueFacts::unknown(*ty) }, None),
        Op::Call(Function::Among(_), ty) => plain(*ty, true),
        Op::Call(Function::TryCast, ty) if operands[0].value.ty.is_string() => plain(*ty, true),
        Op::Call(function @ (Function::TryCast | Function::ToDecimal { lenient: true }), ty) => {
            let strict = match function {
                Function::TryCast => Op::Cast(*ty),
                _ => Op::Call(Function::ToDecimal { lenient: false }, *ty),
            };
            let (cast, interval) = of_operator(&strict, operands);
            (ValueFacts { nullable: nullable || cast.may_fail, may_fail, ..cast }, interval)
        }
        Op::Cast(ty) | Op::Arithmetic(_, ty) | Op::Call(_, ty) => {
            let (range, interval, fails) = match ty.range() {
                Some(limits) => {
                    let (range, fails) = exact(op, operands, *ty);
                    let fits = range.is_some_and(|range| limits.covers(range));
                    let range = range.map_or(limits, |range| range.intersect(limits).unwrap_or(Range::point(0)));
                    (Some(range), None, fails || !fits)
                }
                None if ty.is_float() => {
                    let (interval, fails) = inexact(op, operands, *ty);
                    (None, interval, fails)
                }
                None => (None, None, string_may_fail(op, operands)),
            };
            (ValueFacts { ty: *ty, nullable, range, may_fail: may_fail || fails }, interval)
        }
        _ => plain(Type::Bool, nullable),
    }
}

fn string_may_fail(op: &Op, operands: &[Arc<Expression>]) -> bool {
    let third = |is_bad: fn(Range) -> bool| operands.get(2).is_some_and(|number| number.value.range.is_none_or(is_bad));
    match op {
        Op::Call(Function::Substring, _) => third(|count| count.min < 0),
        Op::Call(Function::SplitPart, _) => third(|number| number.contains(0)),
        _ => matches!(op, Op::Call(function, _) if function.may_fail()),
    }
}

fn float(value: &Value) -> Option<f64> {
    if let Value::Float(value) = value { Some(value.get()) } else { None }
}

fn one_of<'a>(
    choices: impl Iterator<Item = &'a Arc<Expression>> + Clone,
    nullable: bool,
    may_fail: bool,
) -> (ValueFacts, Option<Interval>) {
    let ty = choices.clone().next().map_or(Type::Bool, |choice| choice.value.ty);
    let choices = choices.filter(|choice| choice.literal() != Some(&Value::Null));
    let range = choices.clone().filter_map(|choice| choice.value.range).reduce(Range::hull);
    let interval = choices.map(|choice| choice.interval).reduce(hull).flatten();
    (ValueFacts { ty, nullable, range: ty.is_exact().then(|| range.unwrap_or(Range::point(0))), may_fail }, interval)
}

pub(super) fn hull(a: Option<Interval>, b: Option<Interval>) -> Option<Interval> {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)))
}

/// The hull of a function over the corners of a box. It holds all values if the function is monotonic along each side.
fn corners(a: Range, b: Range, function: impl Fn(i128, i128) -> i128) -> Range {
    let at = |a, b| Range::point(function(a, b));
    at(a.min, b.min).hull(at(a.min, b.max)).hull(at(a.max, b.min)).hull(at(a.max, b.max))
}

/// The range of an exact result before it must fit its type, if known, and whether it can fail for another reason.
/// Bounds saturate, which is sound because no type holds the ends of `i128`.
fn exact(op: &Op, operands: &[Arc<Expression>], ty: Type) -> (Option<Range>, bool) {
    let range = |at: usize| operands.get(at).and_then(|operand| operand.value.range);
    let per_day = operands.first().and_then(|operand| operand.value.ty.per_day()).map_or(1, i128::from);
    let result = match (op, range(0), range(1)) {
        (Op::Cast(Type::Bool) | Op::Call(Function::Like | Function::Matches, _), ..) => ty.range(),
        (Op::Call(Function::UtcOffset { .. }, _), ..) => Some(Range::new(-86_400, 86_400)),
        (Op::Call(Function::Within, _), Some(a), Some(least)) if let Some(greatest) = range(2) => {
            let passing = a.intersect(Range::new(least.min, greatest.max.max(least.min)));
            return (passing.or(Some(Range::point(0))), a.min < least.max || a.max > greatest.min);
        }
        (Op::Call(Function::Require, _), _, condition) => return (ty.range(), condition.is_none_or(|it| it.min == 0)),
        (Op::Call(Function::Wrap, _), Some(a), _) => ty.range().map(|all| if all.covers(a) { a } else { all }),
        (Op::Call(Function::DropDigits(digits), _), Some(a), _) => Some(corners(a, a, |a, _| drop_digits(a, *digits))),
        (Op::Call(Function::Bits(_) | Function::Hash, _), ..) => ty.range(),
        (Op::Cast(_) | Op::Call(Function::ToDecimal { .. }, _), ..) => return cast(op, &operands[0]),
        (Op::Arithmetic(operation, _), Some(a), Some(b)) => return arithmetic(*operation, a, b),
        (Op::Call(Function::Negate, _), Some(a), _) => Some(Range::new(-a.max, -a.min)),
        (Op::Call(Function::Abs, _), Some(a), _) => Some(Range::new(a.min.max(-a.max).max(0), a.max.max(-a.min))),
        (Op::Call(Function::CharLength | Function::OctetLength | Function::Position, _), ..) => {
            ty.range().map(|limits| Range::new(0, limits.max))
        }
        (Op::Call(Function::Extract(part), _), Some(a), _) => Some(extracted(*part, a, per_day)),
        (Op::Call(Function::Truncate(part), _), Some(a), _) => {
            Some(corners(a, a, |ticks, _| calendar::truncate(*part, ticks, per_day)))
        }
        // Several days can land on a month's last, so the order holds between days and not within them.
        (Op::Call(Function::AddMonths, _), Some(a), Some(months)) => {
            let days = corners(a, months, |ticks, months| calendar::add_months(ticks.div_euclid(per_day), months, 1));
            Some(Range::new(days.min * per_day, (days.max + 1) * per_day - 1))
        }
        _ => None,
    };
    (result, false)
}

fn arithmetic(operation: Arithmetic, a: Range, b: Range) -> (Option<Range>, bool) {
    let result = match operation {
        Arithmetic::Add => corners(a, b, i128::saturating_add),
        Arithmetic::Subtract => corners(a, b, i128::saturating_sub),
        Arithmetic::Multiply => corners(a, b, i128::saturating_mul),
        Arithmetic::Divide => {
            let signs = [Range::new(i128::MIN, -1), Range::new(1, i128::MAX)];
            let quotients = signs.into_iter().filter_map(|sign| Some(corners(a, b.intersect(sign)?, |a, b| a / b)));
            quotients.reduce(Range::hull).unwrap_or(Range::point(0))
        }
        Arithmetic::Remainder => {
            let largest = (b.max.max(-b.min) - 1).max(0);
            Range::new(a.min.clamp(-largest, 0), a.max.clamp(0, largest))
        }
    };
    (Some(result), matches!(operation, Arithmetic::Divide | Arithmetic::Remainder) && b.contains(0))
}

/// A cast never reverses the order of two values, so the interpreter's results at the ends bound all the others.
fn cast_ends(op: &Op, operand: &Expression) -> [Option<Value>; 2] {
    let ends = match (operand.value.range, operand.interval) {
        (Some(range), _) => [range.min, range.max].map(Value::Exact),
        (_, Some((min, max))) => [min, max].map(Value::float),
        _ => return [None, None],
    };
    ends.map(|end| operate(op, operand.value.ty, 1, &mut |_| Ok(end.clone())).ok())
}

fn cast(op: &Op, operand: &Expression) -> (Option<Range>, bool) {
    let [min, max] = cast_ends(op, operand).map(|end| end.and_then(|end| end.as_exact()));
    (Some(Range::new(min.unwrap_or(i128::MIN), max.unwrap_or(i128::MAX))), false)
}

fn extracted(part: DatePart, ticks: Range, per_day: i128) -> Range {
    match part {
        DatePart::Year => {
            let years = corners(ticks, ticks, |ticks, _| calendar::extract(part, ticks, per_day));
            if Range::signed(32).covers(years) { years } else { Range::signed(32) }
        }
        DatePart::Quarter => Range::new(1, 4),
        DatePart::Month => Range::new(1, 12),
        DatePart::Week => Range::new(1, 53),
        DatePart::Day => Range::new(1, 31),
        DatePart::DayOfWeek => Range::new(0, 6),
        DatePart::DayOfYear => Range::new(1, 366),
        _ => Range::new(0, part.clock().map_or(0, |(_, period)| period - 1)),
    }
}

/// The interval of a float result, and whether the operator can fail.
fn inexact(op: &Op, operands: &[Arc<Expression>], ty: Type) -> (Option<Interval>, bool) {
    let first = operands[0].interval;
    match op {
        Op::Call(Function::Quotient(tens), _) => match (operands[0].value.range, operands[1].value.range) {
            (Some(a), Some(b)) if !b.contains(0) => {
                let ends = [a.min, a.max].map(|a| [b.min, b.max].map(|b| nearest_quotient(a, b, *tens)));
                (ends.as_flattened().iter().map(|&end| Some((end, end))).reduce(hull).flatten(), false)
            }
            _ => (None, true),
        },
        Op::Cast(_) | Op::Call(Function::NearestDouble, _) => {
            let [min, max] = cast_ends(op, &operands[0]).map(|end| end.as_ref().and_then(float));
            let narrows = operands[0].value.ty == Type::Float64 && ty == Type::Float32;
            (min.zip(max), narrows && min.zip(max).is_none())
        }
        Op::Call(Function::Math(math), _) => (None, math.may_fail()),
        Op::Call(Function::Ieee(_) | Function::IeeeMath(_) | Function::IeeeNarrow, _) => (None, false),
        Op::Call(Function::Negate, _) => (first.map(|(min, max)| (-max, -min)), false),
        Op::Call(Function::Abs, _) => (first.map(|(min, max)| (min.max(-max).max(0.0), max.max(-min))), false),
        Op::Arithmetic(operation, _) => {
            let second = operands[1].interval;
            let divides = *operation == Arithmetic::Divide;
            if divides && second.is_none_or(|(min, max)| min <= 0.0 && max >= 0.0) {
                return (None, true);
            }
            let corner = |a: f64, b: f64| {
                let result = operate(op, ty, 2, &mut |at| Ok(Value::float([a, b][at]))).ok();
                result.as_ref().and_then(float).map(|result| (result, result))
            };
            let interval = first.zip(second).and_then(|(a, b)| {
                hull(hull(corner(a.0, b.0), corner(a.0, b.1)), hull(corner(a.1, b.0), corner(a.1, b.1)))
            });
            let at_most_one = |factor: Option<Interval>| factor.is_some_and(|(min, max)| min >= -1.0 && max <= 1.0);
            let shrinks = match operation {
                Arithmetic::Multiply => at_most_one(first) || at_most_one(second),
                _ => divides && second.is_some_and(|(min, max)| min >= 1.0 || max <= -1.0),
            };
            (interval, interval.is_none() && !shrinks)
        }
        _ => (None, true),
    }
}

/// The facts of an aggregation over at most `max_rows` rows. A group with keys has at least one row.
pub(super) fn aggregated(aggregation: &Expression, max_rows: u64, keyed: bool) -> ValueFacts {
    let Op::Aggregation { function, ty, .. } = aggregation.op else { return aggregation.value.clone() };
    let argument = aggregation.operands.first().map(|argument| &argument.value);
    let takes_every_row = aggregation.operands.get(1).is_none_or(|condition| condition.conjuncts().is_empty());
    let has_value = keyed && takes_every_row && argument.is_none_or(|argument| !argument.nullable);
    let counts = Range::new(1, max_rows.clamp(1, i64::MAX as u64).into());
    let values = argument.and_then(|argument| argument.range);
    let range = match function {
        Aggregation::Count => Some(Range::new(has_value.into(), counts.max)),
        Aggregation::Sum => values.map(|values| corners(values, counts, i128::saturating_mul)),
        Aggregation::Min | Aggregation::Max | Aggregation::Any | Aggregation::First => values,
    };
    let overflows = ty.range().is_some_and(|limits| range.is_none_or(|range| !limits.covers(range)));
    ValueFacts {
        ty,
        nullable: function != Aggregation::Count && !has_value,
        range: ty.range().map(|limits| range.and_then(|range| range.intersect(limits)).unwrap_or(limits)),
        may_fail: overflows || aggregation.operands.iter().any(|operand| operand.value.may_fail),
    }
}
