//! Aggregates that need more than one pass over a group: those of its spread, and its percentiles.

use arrow::datatypes::DataType;

use super::aggregates::{add_aggregation, passes_with};
use super::signature::Parameter;
use super::signature::Takes::{Any, Double, Number};
use super::{Clauses, Entry, aggregate, nodes};
use crate::Result;
use crate::build::arithmetic::{apply_math, in_doubles, share_of};
use crate::build::group::{Aggregations, Call, Groups};
use crate::build::operand::as_double;
use crate::build::window::Frame;
use crate::build::{Builder, Typed};
use crate::node::Arithmetic::{Add, Multiply, Subtract};
use crate::node::{Aggregation, Comparison, Math, NodeId, Scalar, SortOrder, Type, Value, WindowFunction};

const VALUE: &[Parameter] = &[Number.named("x")];
const PAIR: &[Parameter] = &[Number.named("x"), Number.named("y")];
const FRACTION: Parameter = Double.named("fraction");

const WITHIN_GROUP: Clauses = Clauses { within_group: true, ..Clauses::NONE };
const OF_ONE: &str = "Of a sample or a population.";
const OF_TWO: &str = "Over the rows that have both.";

/// The entry of a statistic that follows from co-moments.
macro_rules! spread {
    ($names:literal, $parameters:expr, $manual:expr, $statistic:expr) => {
        aggregate(
            $names,
            $parameters,
            $manual,
            |cx, call, groups| spread_in_group(cx, $statistic, call, groups),
            Some(|cx, call, frame| spread_in_frame(cx, $statistic, call, frame)),
        )
    };
}

pub const ENTRIES: &[Entry] = &[
    spread!("var_samp variance var", VALUE, OF_ONE, Spread::Covariance { of_sample: true }),
    spread!("var_pop", VALUE, OF_ONE, Spread::Covariance { of_sample: false }),
    spread!("stddev_samp stddev", VALUE, OF_ONE, Spread::Deviation { of_sample: true }),
    spread!("stddev_pop", VALUE, OF_ONE, Spread::Deviation { of_sample: false }),
    spread!("covar_samp covar", PAIR, OF_TWO, Spread::Covariance { of_sample: true }),
    spread!("covar_pop", PAIR, OF_TWO, Spread::Covariance { of_sample: false }),
    spread!("corr", PAIR, OF_TWO, Spread::Correlation),
    aggregate("median", VALUE, "The exact middle.", continuous_percentile, None),
    aggregate(
        "percentile_cont quantile_cont",
        &[Number.named("x"), FRACTION],
        "Between two values. Also `WITHIN GROUP (ORDER BY x)`.",
        continuous_percentile,
        None,
    )
    .taking(WITHIN_GROUP),
    aggregate(
        "percentile_disc quantile_disc",
        &[Any.named("x"), FRACTION],
        "Likewise, but one of the values.",
        discrete_percentile,
        None,
    )
    .taking(WITHIN_GROUP),
];

#[derive(Clone, Copy)]
enum Spread {
    /// That of a value with itself is its variance.
    Covariance {
        of_sample: bool,
    },
    Deviation {
        of_sample: bool,
    },
    Correlation,
}

fn aggregate_of(cx: &mut Builder, function: Aggregation, value: NodeId, all: &mut Aggregations) -> NodeId {
    let ty = if function == Aggregation::Count { Type::Int64 } else { cx.typed(value).ty() };
    add_aggregation(cx, all, function, false, ty, Some(value))
}

/// How many rows meet a condition, as a double.
fn count_where(cx: &mut Builder, counts: NodeId, all: &mut Aggregations) -> NodeId {
    let marked = cx.only_if(counts, counts);
    let count = aggregate_of(cx, Aggregation::Count, marked, all);
    cx.dag.cast(count, Type::Float64)
}

/// The first and the last argument, as doubles.
fn pair_of(cx: &mut Builder, call: &Call) -> Result<[NodeId; 2]> {
    let [x, y] = [0, call.arguments.len() - 1].map(|at| as_double(cx, call.arguments[at].clone(), call.name));
    Ok([x?, y?])
}

/// By two passes, the second over distances from the mean, so that a large offset costs no digits.
fn spread_in_group(cx: &mut Builder, statistic: Spread, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (counts, values) = (passes_with(cx, call, &nodes(&call.arguments)), pair_of(cx, call)?);
    let [x, y] = values.map(|value| {
        let value = cx.only_if(counts, value);
        let (sum, count) = (
            aggregate_of(cx, Aggregation::Sum, value, &mut groups.earlier),
            count_where(cx, counts, &mut groups.earlier),
        );
        let mean = share_of(cx, sum, count);
        in_doubles(cx, value, Subtract, mean)
    });
    let (count, zero) = (count_where(cx, counts, &mut groups.aggregations), cx.dag.literal(0.0));
    let node = of_moments(cx, statistic, [x, y], count, |cx, a, b| {
        let product = in_doubles(cx, a, Multiply, b);
        let [products, sum_a, sum_b] =
            [product, a, b].map(|it| aggregate_of(cx, Aggregation::Sum, it, &mut groups.aggregations));
        // What the rounding of the means has added.
        let mean_b = share_of(cx, sum_b, count);
        let excess = in_doubles(cx, sum_a, Multiply, mean_b);
        let moment = in_doubles(cx, products, Subtract, excess);
        if a == b { cx.at_least(moment, zero) } else { moment }
    });
    Ok(cx.typed(node))
}

/// A variance, covariance, deviation or correlation, from a count as a double and the co-moments of two values.
fn of_moments<T: Copy>(
    cx: &mut Builder,
    statistic: Spread,
    [x, y]: [T; 2],
    count: NodeId,
    mut moment: impl FnMut(&mut Builder, T, T) -> NodeId,
) -> NodeId {
    let (joint, one) = (moment(cx, x, y), cx.dag.literal(1.0));
    let (Spread::Covariance { of_sample } | Spread::Deviation { of_sample }) = statistic else {
        let [a, b] = [moment(cx, x, x), moment(cx, y, y)].map(|moment| apply_math(cx, Math::Sqrt, moment));
        let scale = in_doubles(cx, a, Multiply, b);
        return share_of(cx, joint, scale);
    };
    let freedom = if of_sample { in_doubles(cx, count, Subtract, one) } else { count };
    let variance = share_of(cx, joint, freedom);
    if matches!(statistic, Spread::Deviation { .. }) { apply_math(cx, Math::Sqrt, variance) } else { variance }
}

fn spread_in_frame(cx: &mut Builder, statistic: Spread, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let (bounds, pair) = (frame.bounds(cx)?, pair_of(cx, call)?);
    let counts = passes_with(cx, call, &pair);
    let [x, y] = pair.map(|value| {
        let value = cx.only_if(counts, value);
        frame.operand(cx, value)
    });
    let count = frame.add(cx, WindowFunction::Count(Some(x)), bounds, Type::Int64);
    let count = cx.dag.cast(count, Type::Float64);
    let node = of_moments(cx, statistic, [x, y], count, |cx, a, b| {
        frame.add(cx, WindowFunction::CoMoment(a, b), bounds, Type::Float64)
    });
    Ok(cx.typed(node))
}

/// The rows of each group in the order of a percentile.
struct Ranked {
    /// The condition that a row counts.
    counts: NodeId,
    /// The row's number among those, from 0 and as a double. The others have NULL.
    number: NodeId,
    fraction: NodeId,
}

fn rank_rows(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Ranked> {
    let counts = passes_with(cx, call, &nodes(&call.arguments));
    let fraction = call.arguments.get(1).map_or_else(|| cx.dag.literal(0.5), |fraction| fraction.node);
    match cx.literal_of(fraction) {
        Some(Scalar { value: Value::Float(it), .. }) if (0.0..=1.0).contains(&it.get()) => {}
        _ => return cx.invalid(format!("{} needs a literal fraction from 0 to 1", call.name)),
    }
    let (key, direction) = call.order.first().copied().unwrap_or((call.arguments[0].node, SortOrder::default()));
    let leading = (cx.dag.is_true(counts), SortOrder { descending: true, nulls_first: false });
    let (keys, number) =
        (vec![leading, (cx.only_if(counts, key), direction)], cx.dag.new_column("number", Type::Int64));
    groups.input = cx.dag.number_rows(groups.input, &groups.keys, keys, number);
    let number = cx.dag.column(number);
    let number = cx.dag.cast(number, Type::Float64);
    Ok(Ranked { counts, number: cx.only_if(counts, number), fraction })
}

fn value_at(cx: &mut Builder, value: NodeId, number: NodeId, wanted: NodeId, groups: &mut Groups) -> NodeId {
    let is_wanted = cx.dag.compare(Comparison::Equal, number, wanted);
    let only = cx.only_if(is_wanted, value);
    aggregate_of(cx, Aggregation::Max, only, &mut groups.aggregations)
}

/// The first value that has at least this fraction of the rows at or before it.
fn discrete_percentile(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (Ranked { counts, number, fraction }, value) = (rank_rows(cx, call, groups)?, &call.arguments[0]);
    let (count, one) = (count_where(cx, counts, &mut groups.earlier), cx.dag.literal(1.0));
    let rows = in_doubles(cx, fraction, Multiply, count);
    let rows = apply_math(cx, Math::Ceil, rows);
    let rows = cx.at_least(rows, one);
    let wanted = in_doubles(cx, rows, Subtract, one);
    Ok(Typed { node: value_at(cx, value.node, number, wanted, groups), ..value.clone() })
}

fn continuous_percentile(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let Ranked { counts, number, fraction } = rank_rows(cx, call, groups)?;
    let value = as_double(cx, call.arguments[0].clone(), call.name)?;
    let one = cx.dag.literal(1.0);
    // For the input rows, and for the finished group.
    let [place, final_place] = [&mut groups.earlier, &mut groups.aggregations].map(|all| {
        let count = count_where(cx, counts, all);
        let last = in_doubles(cx, count, Subtract, one);
        in_doubles(cx, fraction, Multiply, last)
    });
    let [low, high] = [Math::Floor, Math::Ceil].map(|way| {
        let wanted = apply_math(cx, way, place);
        value_at(cx, value, number, wanted, groups)
    });
    let whole = apply_math(cx, Math::Floor, final_place);
    let weight = in_doubles(cx, final_place, Subtract, whole);
    let rest = in_doubles(cx, one, Subtract, weight);
    let parts = [in_doubles(cx, low, Multiply, rest), in_doubles(cx, high, Multiply, weight)];
    let (between, are_equal) = (in_doubles(cx, parts[0], Add, parts[1]), cx.dag.compare(Comparison::Equal, low, high));
    Ok(Typed { node: cx.choose(are_equal, low, between), arrow: DataType::Float64 })
}
