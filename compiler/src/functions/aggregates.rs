//! The aggregates that are counts, sums and extremes, and those that pick one row's value.

mod combined;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::lists::collect::best_values;
use super::signature::Parameter;
use super::signature::Takes::{Any, Condition, Whole};
use super::windows::nth_in_frame;
use super::{Clauses, Entry, Kind, aggregate, entry, find, nodes};
use crate::build::arithmetic::nearest_ratio;
use crate::build::cast::coerce;
use crate::build::fluent::Expr;
use crate::build::group::{Aggregations, Call, ExpandInFrame, Expansion, Groups};
use crate::build::relation::SortKey;
use crate::build::window::Frame;
use crate::build::{Builder, Typed};
use crate::node::{Aggregation, Bound, NodeId, Op, SortOrder, Steps, Type, Value, WindowFunction};
use crate::{Error, Result};

const VALUE: &[Parameter] = &[Any.named("x")];
const CONDITION: &[Parameter] = &[Condition.named("condition")];
const WITH_KEY: &[Parameter] = &[Any.named("x"), Any.named("key"), Whole.optional("n")];
const WITH_COUNT: &[Parameter] = &[Any.named("x"), Whole.optional("n")];

const DISTINCT: Clauses = Clauses { distinct: true, ..Clauses::NONE };
const PLAIN: &str = "These, `sum` and `count` take `DISTINCT`.";
const EXTREME: &str = "These take `DISTINCT` too. With a count, a list of so many.";
const LOGICAL: &str = "Whether all are true, or any.";
const BY_KEY: &str = "Its value where the key is least or greatest, of the rows that have both. The input's first row wins a tie. \
    With a count, a list of so many.";

/// Computes another aggregate, by its name, over the same group or frame.
pub type Others<'a> = &'a mut dyn FnMut(&mut Builder, &str, Call) -> Result<Typed>;

/// The entry of an aggregate that follows from [`Others`].
macro_rules! derived {
    ($names:literal, $parameters:expr, $manual:expr, $derive:expr) => {{
        use $crate::functions::aggregates::{Derive, derive_in_frame, derive_in_groups};
        const DERIVE: Derive = $derive;
        $crate::functions::aggregate(
            $names,
            $parameters,
            $manual,
            |cx, call, groups| derive_in_groups(cx, call, groups, DERIVE),
            Some(|cx, call, frame| derive_in_frame(cx, call, frame, DERIVE)),
        )
    }};
}
pub(super) use derived;

pub type Derive = fn(&mut Builder, &Call, Others) -> Result<Typed>;

fn expansion_of(name: &str) -> Option<Expansion> {
    if let Kind::OverRows(expansion) = find(name)?.kind { Some(expansion) } else { None }
}

pub fn derive_in_groups(cx: &mut Builder, call: &Call, groups: &mut Groups, derive: Derive) -> Result<Typed> {
    let expand = |name: &str| expansion_of(name).and_then(|it| it.grouped).ok_or_else(|| Error::internal(name));
    derive(cx, call, &mut |cx, name, call| expand(name)?(cx, &call, groups))
}

pub fn derive_in_frame(cx: &mut Builder, call: &Call, frame: &mut Frame, derive: Derive) -> Result<Typed> {
    let expand = |name: &str| expansion_of(name).and_then(|it| it.framed).ok_or_else(|| Error::internal(name));
    derive(cx, call, &mut |cx, name, call| expand(name)?(cx, &call, frame))
}

pub const ENTRIES: &[Entry] = &[
    aggregate("count", VALUE, "The values that are not NULL, or with `*` the rows.", count, Some(count_in_frame))
        .taking(Clauses { star: true, ..DISTINCT }),
    derived!("count_if countif", CONDITION, "The rows for which it is true.", |cx, call, others| {
        let filter = Some(cx.dag.and(call.filter.into_iter().chain([call.arguments[0].node])));
        let arguments = vec![cx.literal(1)];
        others(cx, "count", Call { arguments, filter, ..call.clone() })
    }),
    aggregate("sum", VALUE, "The total.", sum, Some(sum_in_frame)).taking(DISTINCT),
    entry(
        "avg mean",
        VALUE,
        PLAIN,
        Kind::OverRows(Expansion {
            grouped: Some(average),
            framed: Some(average_in_frame),
            picks_a_row: false,
            reuses_sums: true,
        }),
    )
    .taking(DISTINCT),
    aggregate("min", WITH_COUNT, EXTREME, extreme::<false>, Some(extreme_in_frame::<false>)).taking(DISTINCT),
    aggregate("max", WITH_COUNT, EXTREME, extreme::<true>, Some(extreme_in_frame::<true>)).taking(DISTINCT),
    aggregate(
        "approx_distinct approx_count_distinct",
        VALUE,
        "`count(DISTINCT x)`, which is exact.",
        |cx, call, groups| count(cx, &Call { distinct: true, ..call.clone() }, groups),
        None,
    )
    .taking(DISTINCT),
    aggregate("bool_and every", CONDITION, LOGICAL, extreme::<false>, Some(extreme_in_frame::<false>)).taking(DISTINCT),
    aggregate("bool_or", CONDITION, LOGICAL, extreme::<true>, Some(extreme_in_frame::<true>)).taking(DISTINCT),
    combined::PRODUCT,
    combined::BIT_AND,
    combined::BIT_OR,
    combined::BIT_XOR,
    end_row::<false>("first first_value"),
    end_row::<true>("last last_value"),
    aggregate("any_value", VALUE, "The first that is not NULL.", any_value, None)
        .taking(Clauses { order_by: true, ..Clauses::NONE }),
    aggregate(
        "mode",
        VALUE,
        "The most frequent, and of those the least. Also `mode() WITHIN GROUP (ORDER BY x)`.",
        mode,
        None,
    )
    .taking(Clauses { within_group: true, ..Clauses::NONE }),
    aggregate("arg_min min_by argmin", WITH_KEY, BY_KEY, by_key::<false>, None),
    aggregate("arg_max max_by argmax", WITH_KEY, BY_KEY, by_key::<true>, None),
    entry(
        "grouping",
        &[Any.repeated("key")],
        "A bit for each key that the row's grouping set leaves out.",
        Kind::Grouping,
    ),
];

/// The entry of `first` or `last`.
const fn end_row<const LAST: bool>(names: &'static str) -> Entry {
    let manual =
        "Its value in that row by `first(x ORDER BY ...)`, even if it is NULL. Rows that tie keep the input's order.";
    let framed: ExpandInFrame =
        |cx, call, frame| nth_in_frame(cx, call, Steps::Fixed(if LAST { -1 } else { 1 }), frame);
    let expansion =
        Expansion { grouped: Some(in_end_row::<LAST>), framed: Some(framed), picks_a_row: true, reuses_sums: false };
    entry(names, VALUE, manual, Kind::OverRows(expansion)).taking(Clauses {
        order_by: true,
        ignore_nulls: true,
        ..Clauses::NONE
    })
}

/// The value of an aggregation, which is added unless the operator has it.
fn add_aggregation(
    cx: &mut Builder,
    all: &mut Aggregations,
    function: Aggregation,
    distinct: bool,
    ty: Type,
    argument: Option<NodeId>,
) -> NodeId {
    let node = cx.add_fallible(Op::Aggregation { function, distinct, ty }, argument);
    cx.dag.column_for(all, &format!("{function:?}").to_lowercase(), node)
}

/// The same in a formula. It has the type of its operand, unless it is a count.
pub fn aggregate_of<'a>(function: Aggregation, value: Expr<'a>, all: &mut Aggregations) -> Expr<'a> {
    let ty = if function == Aggregation::Count { Type::Int64 } else { value.ty() };
    value.cx.build(|cx| add_aggregation(cx, all, function, false, ty, Some(value.node)))
}

/// The condition that a row passes the call's filter, and has none of these values NULL.
pub fn passes_with(cx: &mut Builder, call: &Call, values: &[NodeId]) -> NodeId {
    let missing = values.iter().map(|&value| cx.dag.is_null(value)).collect_vec();
    let conditions = call.filter.into_iter().chain(missing.into_iter().map(|it| cx.dag.not(it))).collect_vec();
    cx.dag.and(conditions)
}

/// The value, but NULL in the rows that the call's filter leaves out.
pub fn filtered(cx: &mut Builder, call: &Call, value: NodeId) -> NodeId {
    call.filter.map_or(value, |passes| cx.only_if(passes, value))
}

/// The value to count, unless every row counts.
fn counted(cx: &Builder, call: &Call, value: NodeId) -> Option<NodeId> {
    let is_constant = cx.literal_of(value).is_some_and(|scalar| scalar.value != Value::Null);
    (call.distinct || !is_constant).then_some(value)
}

fn summand(cx: &mut Builder, call: &Call) -> Result<Typed> {
    let value = call.arguments[0].clone();
    let value = match value.arrow {
        DataType::Null => coerce(cx, value, &DataType::Int64)?,
        DataType::Float32 => coerce(cx, value, &DataType::Float64)?,
        _ if value.arrow.is_numeric() => value,
        _ => return cx.invalid(format!("{} needs a number, not {}", call.name, value.ty())),
    };
    Ok(Typed { node: filtered(cx, call, value.node), ..value })
}

/// The type of a sum. A `wide` one, for an average, is the widest there is.
fn sum_type(summand: &Typed, wide: bool) -> Type {
    match summand.ty() {
        Type::Float64 => Type::Float64,
        ty if wide => Type::Decimal { precision: 38, scale: ty.scale() },
        Type::Decimal { precision, scale } => Type::Decimal { precision: (precision + 10).min(38), scale },
        Type::UInt64 => Type::UInt64,
        _ => Type::Int64,
    }
}

fn count(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (value, all) = (filtered(cx, call, call.arguments[0].node), &mut groups.aggregations);
    let node = add_aggregation(cx, all, Aggregation::Count, call.distinct, Type::Int64, counted(cx, call, value));
    Ok(cx.typed(node))
}

fn sum(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (value, all) = (summand(cx, call)?, &mut groups.aggregations);
    let node = add_aggregation(cx, all, Aggregation::Sum, call.distinct, sum_type(&value, false), Some(value.node));
    Ok(cx.typed(node))
}

fn average(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (value, all, distinct) = (summand(cx, call)?, &mut groups.aggregations, call.distinct);
    let plain =
        cx.dag.add(Op::Aggregation { function: Aggregation::Sum, distinct, ty: sum_type(&value, false) }, [value.node]);
    let ty = sum_type(&value, all.iter().all(|(_, known)| *known != plain));
    let sum = add_aggregation(cx, all, Aggregation::Sum, distinct, ty, Some(value.node));
    let count = add_aggregation(cx, all, Aggregation::Count, distinct, Type::Int64, counted(cx, call, value.node));
    Ok(Typed { node: nearest_ratio(cx, sum, count), arrow: DataType::Float64 })
}

fn extreme<const GREATEST: bool>(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    if let [value, count] = &call.arguments[..] {
        return best_values(
            cx,
            call,
            groups,
            (value.node, SortOrder { descending: GREATEST, nulls_first: false }),
            count,
        );
    }
    let (value, function) = (&call.arguments[0], if GREATEST { Aggregation::Max } else { Aggregation::Min });
    let operand = filtered(cx, call, value.node);
    let node = add_aggregation(cx, &mut groups.aggregations, function, false, value.ty(), Some(operand));
    Ok(Typed { node, ..value.clone() })
}

/// The order, and then the input's own to settle ties.
fn with_ties(cx: &mut Builder, order: &[SortKey], groups: &Groups) -> Vec<SortKey> {
    let ties = groups.order.map(|ordinal| (cx.dag.column(ordinal), SortOrder::default()));
    order.iter().copied().unique_by(|(key, _)| *key).chain(ties).collect()
}

fn in_first_row(cx: &mut Builder, value: &Typed, passes: NodeId, order: &[SortKey], groups: &mut Groups) -> Typed {
    let first = cx.dag.first(value.node, passes, order);
    Typed { node: cx.dag.column_for(&mut groups.aggregations, "first", first), ..value.clone() }
}

fn in_end_row<const LAST: bool>(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (passes, mut order) = (passes_with(cx, call, &[]), with_ties(cx, &call.order, groups));
    order.iter_mut().filter(|_| LAST).for_each(|(_, order)| *order = order.reversed());
    Ok(in_first_row(cx, &call.arguments[0], passes, &order, groups))
}

fn any_value(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (passes, order) = (passes_with(cx, call, &nodes(&call.arguments)), with_ties(cx, &call.order, groups));
    Ok(in_first_row(cx, &call.arguments[0], passes, &order, groups))
}

/// Each row gets the number of its group's rows that have its value, and the row with the greatest is picked.
fn mode(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let (value, mut totals) = (filtered(cx, call, call.arguments[0].node), vec![]);
    let column = cx.dag.new_column("value", call.arguments[0].ty());
    let (rows, value) = (cx.dag.map(groups.input, [(column, value)]), cx.dag.column(column));
    let count = add_aggregation(cx, &mut totals, Aggregation::Count, false, Type::Int64, Some(value));
    let shared = cx.dag.share(rows);
    groups.input = cx.dag.with_totals(shared, &[&groups.keys[..], &[column]].concat(), totals);
    let direction = call.order.first().map_or(SortOrder::default(), |(_, direction)| *direction);
    let (order, always) =
        ([(count, SortOrder { descending: true, nulls_first: false }), (value, direction)], cx.dag.literal(true));
    Ok(in_first_row(cx, &Typed { node: value, ..call.arguments[0].clone() }, always, &order, groups))
}

fn by_key<const GREATEST: bool>(cx: &mut Builder, call: &Call, groups: &mut Groups) -> Result<Typed> {
    let key = (call.arguments[1].node, SortOrder { descending: GREATEST, nulls_first: false });
    if let Some(count) = call.arguments.get(2) {
        return best_values(cx, call, groups, key, count);
    }
    let (passes, order) = (passes_with(cx, call, &nodes(&call.arguments)), with_ties(cx, &[key], groups));
    Ok(in_first_row(cx, &call.arguments[0], passes, &order, groups))
}

/// The frame of a count or a sum, which cannot tell values apart there.
fn bounds_without_distinct(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<[Bound; 2]> {
    if call.distinct {
        cx.lacking(format!("DISTINCT in {} over less than the whole partition", call.name));
    }
    frame.bounds(cx)
}

fn count_in_frame(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let (bounds, value) = (bounds_without_distinct(cx, call, frame)?, filtered(cx, call, call.arguments[0].node));
    let column = counted(cx, call, value).map(|value| frame.operand(cx, value));
    Ok(Typed { node: frame.add(cx, WindowFunction::Count(column), bounds, Type::Int64), arrow: DataType::Int64 })
}

fn sum_in_frame(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let (bounds, value) = (bounds_without_distinct(cx, call, frame)?, summand(cx, call)?);
    let column = frame.operand(cx, value.node);
    let node = frame.add(cx, WindowFunction::Sum(column), bounds, sum_type(&value, false));
    Ok(cx.typed(node))
}

fn average_in_frame(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let (bounds, value) = (bounds_without_distinct(cx, call, frame)?, summand(cx, call)?);
    let column = frame.operand(cx, value.node);
    let sum = frame.add(cx, WindowFunction::Sum(column), bounds, sum_type(&value, true));
    let count = frame.add(cx, WindowFunction::Count(Some(column)), bounds, Type::Int64);
    Ok(Typed { node: nearest_ratio(cx, sum, count), arrow: DataType::Float64 })
}

fn extreme_in_frame<const GREATEST: bool>(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    if call.arguments.len() > 1 {
        return Ok(cx.lacking(format!("{} with a count over less than the whole partition", call.name)));
    }
    let (bounds, value) = (frame.bounds(cx)?, &call.arguments[0]);
    let operand = filtered(cx, call, value.node);
    let function = WindowFunction::Extreme { value: frame.operand(cx, operand), greatest: GREATEST };
    Ok(Typed { node: frame.add(cx, function, bounds, value.ty()), ..value.clone() })
}
