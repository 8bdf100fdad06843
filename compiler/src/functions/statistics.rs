//! Aggregates that need more than one pass over a group: those of its spread, and its percentiles.

use super::aggregates::{aggregate_of, filtered, passes_with};
use super::lists::unless_null;
use super::signature::Parameter;
use super::signature::Takes::{Any, Number};
use super::{Clauses, Entry, aggregate, nodes};
use crate::Result;
use crate::build::fluent::Expr;
use crate::build::group::{Aggregations, Call, Groups};
use crate::build::nested::{is_list, make_list, written_parts};
use crate::build::operand::as_double;
use crate::build::window::Frame;
use crate::build::{Builder, Typed};
use crate::node::Aggregation::{Count, Max, Sum};
use crate::node::{Bound, Float, Math, NodeId, Rounding, Scalar, SortOrder, Type, Value, WindowFunction};

const VALUE: &[Parameter] = &[Number.named("x")];
const PAIR: &[Parameter] = &[Number.named("x"), Number.named("y")];
const FRACTION: Parameter = Any.named("fraction");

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
    aggregate("median", &[Any.named("x")], "The exact middle.", continuous_percentile, Some(continuous_in_frame)),
    aggregate(
        "percentile_cont quantile_cont",
        &[Any.named("x"), FRACTION],
        "Between two values. A list of fractions gives a list. Also `WITHIN GROUP (ORDER BY x)`.",
        continuous_percentile,
        Some(continuous_in_frame),
    )
    .taking(WITHIN_GROUP),
    aggregate(
        "percentile_disc quantile_disc",
        &[Any.named("x"), FRACTION],
        "Likewise, but one of the values.",
        discrete_percentile,
        Some(discrete_in_frame),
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

impl Spread {
    /// From a count as a double, and the co-moments of two values.
    fn of<'a, T: Copy>(self, [x, y]: [T; 2], count: Expr<'a>, mut moment: impl FnMut(T, T) -> Expr<'a>) -> Expr<'a> {
        let joint = moment(x, y);
        let covariance = |of_sample| joint.share_of(if of_sample { count - 1 } else { count });
        match self {
            Self::Covariance { of_sample } => covariance(of_sample),
            Self::Deviation { of_sample } => covariance(of_sample).sqrt(),
            Self::Correlation => joint.share_of(moment(x, x).sqrt() * moment(y, y).sqrt()),
        }
    }
}

/// How many rows meet a condition, as a double.
fn count_where<'a>(counts: Expr<'a>, all: &mut Aggregations) -> Expr<'a> {
    aggregate_of(Count, counts.only_if(counts), all).double()
}

/// The first and the last argument, as doubles.
fn pair_of(cx: &mut Builder, call: &Call) -> Result<[NodeId; 2]> {
    let [x, y] = [0, call.arguments.len() - 1].map(|at| as_double(cx, call.arguments[at].clone(), call.name));
    Ok([x?, y?])
}

/// By two passes, the second over distances from the mean, so that a large offset costs no digits.
fn spread_in_group(cx: &mut Builder, statistic: Spread, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (counts, [x, y]) = (passes_with(cx, call, &nodes(&call.arguments)), pair_of(cx, call)?);
    let (first, second) = (&mut groups.earlier, &mut groups.aggregations);
    Ok(cx.formula([counts, x, y], |[counts, x, y]| {
        let distances = [x, y].map(|value| {
            let value = value.only_if(counts);
            value - aggregate_of(Sum, value, first).share_of(count_where(counts, first))
        });
        let count = count_where(counts, second);
        statistic.of(distances, count, |a, b| {
            let [products, sum_a, sum_b] = [a * b, a, b].map(|it| aggregate_of(Sum, it, second));
            // This takes off what the rounding of the means has added.
            let moment = products - sum_a * sum_b.share_of(count);
            if a.node == b.node { moment.at_least(0) } else { moment }
        })
    }))
}

fn spread_in_frame(cx: &mut Builder, statistic: Spread, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let (bounds, pair) = (frame.bounds(cx)?, pair_of(cx, call)?);
    let counts = passes_with(cx, call, &pair);
    let [x, y] = pair.map(|value| {
        let value = cx.only_if(counts, value);
        frame.operand(cx, value)
    });
    let count = frame.add(cx, WindowFunction::Count(Some(x)), bounds, Type::Int64);
    Ok(cx.formula([count], |[count]| {
        let moment = |a, b| count.cx.build(|cx| frame.add(cx, WindowFunction::CoMoment(a, b), bounds, Type::Float64));
        statistic.of([x, y], count.double(), moment)
    }))
}

/// The rows of each group in the order of a percentile.
struct Ranked {
    /// The condition that a row counts.
    counts: NodeId,
    /// The row's number among those, from 0 and as a double. The others have NULL.
    number: NodeId,
    fractions: Vec<NodeId>,
    /// Whether the fractions were given as a list.
    gives_list: bool,
}

impl Ranked {
    /// The percentile that `at` gives for each fraction. A list of them is NULL without rows.
    fn each(&self, cx: &mut Builder, mut at: impl FnMut(&mut Builder, NodeId) -> Typed) -> Result<Typed> {
        let mut values: Vec<_> = self.fractions.iter().map(|&fraction| at(cx, fraction)).collect();
        if !self.gives_list {
            return Ok(values.remove(0));
        }
        let (first, list) = (values[0].clone(), make_list(cx, values)?);
        Ok(unless_null(cx, list, &first))
    }
}

fn fraction_of(cx: &mut Builder, call: &Call) -> Result<(NodeId, Float)> {
    let fraction = call.arguments.get(1).cloned().unwrap_or_else(|| cx.literal(0.5));
    let fraction = as_double(cx, fraction, call.name)?;
    match cx.literal_of(fraction) {
        Some(&Scalar { value: Value::Float(it), .. }) if (0.0..=1.0).contains(&it.get()) => Ok((fraction, it)),
        _ => cx.invalid(format!("{} needs a literal fraction from 0 to 1", call.name)),
    }
}

fn rank_rows(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Ranked> {
    let counts = passes_with(cx, call, &nodes(&call.arguments[..1]));
    let given = call.arguments.get(1).cloned().unwrap_or_else(|| cx.literal(0.5));
    let listed = written_parts(cx, &given).filter(|items| is_list(&given.arrow) && !items.is_empty());
    let (gives_list, mut fractions) = (listed.is_some(), vec![]);
    for fraction in listed.unwrap_or(vec![given]) {
        let fraction = as_double(cx, fraction, call.name)?;
        match cx.literal_of(fraction) {
            Some(Scalar { value: Value::Float(it), .. }) if (0.0..=1.0).contains(&it.get()) => fractions.push(fraction),
            _ => return cx.invalid(format!("{} needs a literal fraction from 0 to 1", call.name)),
        }
    }
    let (key, direction) = call.order.first().copied().unwrap_or((call.arguments[0].node, SortOrder::default()));
    let leading = (cx.dag.is_true(counts), SortOrder { descending: true, nulls_first: false });
    let (keys, number) =
        (vec![leading, (cx.only_if(counts, key), direction)], cx.dag.new_column("number", Type::Int64));
    groups.input = cx.dag.number_rows(groups.input, &groups.keys, keys, number);
    let number = cx.formula([counts], |[counts]| counts.cx.column(number).double().only_if(counts)).node;
    Ok(Ranked { counts, number, fractions, gives_list })
}

/// The first value that has at least this fraction of the rows at or before it.
fn discrete_percentile(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (ranked, value) = (rank_rows(cx, call, groups)?, &call.arguments[0]);
    ranked.each(cx, |cx, fraction| {
        let found =
            cx.formula([value.node, ranked.counts, ranked.number, fraction], |[value, counts, number, fraction]| {
                let rows = (fraction * count_where(counts, &mut groups.earlier)).math(Math::Ceil, []).at_least(1);
                aggregate_of(Max, value.only_if(number.eq(rows - 1)), &mut groups.aggregations)
            });
        Typed { node: found.node, ..value.clone() }
    })
}

fn continuous_percentile(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let ranked = rank_rows(cx, call, groups)?;
    let value = as_double(cx, call.arguments[0].clone(), call.name)?;
    ranked.each(cx, |cx, fraction| {
        cx.formula([value, ranked.counts, ranked.number, fraction], |[value, counts, number, fraction]| {
            // For the input rows, and for the finished group.
            let [place, final_place] =
                [&mut groups.earlier, &mut groups.aggregations].map(|all| fraction * (count_where(counts, all) - 1));
            let [low, high] = [Math::Floor, Math::Ceil]
                .map(|way| aggregate_of(Max, value.only_if(number.eq(place.math(way, []))), &mut groups.aggregations));
            interpolated(low, high, final_place)
        })
    })
}

/// The value at a place between two whole ones, which have these values.
fn interpolated<'a>(low: Expr<'a>, high: Expr<'a>, place: Expr<'a>) -> Expr<'a> {
    let weight = place - place.math(Math::Floor, []);
    low.eq(high).choose(low, low * (low.cx.literal(1.0) - weight) + high * weight)
}

/// A frame of up to so many rows is searched without the sort that ranks the values.
const SHORT_FRAME: i64 = 16;

/// The frame's value for each rounding of the call's fraction, and the number of its values.
fn quantiles_in_frame<const N: usize>(
    cx: &mut Builder,
    call: &Call,
    frame: &mut Frame,
    roundings: [Rounding; N],
) -> Result<([NodeId; N], NodeId)> {
    let (bounds, (_, fraction), argument) = (frame.bounds(cx)?, fraction_of(cx, call)?, &call.arguments[0]);
    let value = filtered(cx, call, argument.node);
    let value = frame.operand(cx, value);
    let is_short =
        matches!(bounds, [Bound::Rows(first), Bound::Rows(last)] if last.saturating_sub(first) < SHORT_FRAME);
    let rank = (!is_short).then(|| frame.rank_by(cx, value));
    let quantile =
        |rounding| frame.add(cx, WindowFunction::Quantile { value, rank, fraction, rounding }, bounds, argument.ty());
    Ok((roundings.map(quantile), frame.add(cx, WindowFunction::Count(Some(value)), bounds, Type::Int64)))
}

fn discrete_in_frame(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let ([node], _) = quantiles_in_frame(cx, call, frame, [Rounding::Cumulative])?;
    Ok(Typed { node, ..call.arguments[0].clone() })
}

fn continuous_in_frame(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let (ends, count) = quantiles_in_frame(cx, call, frame, [Rounding::Down, Rounding::Up])?;
    let [low, high] = ends.map(|node| as_double(cx, Typed { node, ..call.arguments[0].clone() }, call.name));
    let operands = [low?, high?, fraction_of(cx, call)?.0, count];
    Ok(cx.formula(operands, |[low, high, fraction, count]| interpolated(low, high, fraction * (count - 1).double())))
}
