//! The functions that only a window can have, in terms of those of a plan.

use arrow::datatypes::DataType;

use super::signature::Parameter;
use super::signature::Takes::{Any, Whole};
use super::{Clauses, Entry, window};
use crate::Result;
use crate::build::arithmetic::{in_doubles, operate, share_of, with_constant};
use crate::build::coerce::unify;
use crate::build::group::Call;
use crate::build::window::Frame;
use crate::build::{Builder, Typed};
use crate::node::Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
use crate::node::{Bound, Comparison, Function, NodeId, Op, Steps, Type, Value, WindowFunction};

const WHOLE_PARTITION: [Bound; 2] = [Bound::Unbounded; 2];

const NEIGHBOUR: &[Parameter] = &[Any.named("x"), Whole.optional("offset"), Any.optional("default")];

const IGNORE_NULLS: Clauses = Clauses { ignore_nulls: true, ..Clauses::NONE };
const PLACE: &str = "The row's place, from 1. Ties differ, leave gaps, or leave none.";
const SHARE: &str = "The share of the other rows before its ties, or of all through them.";
const SHIFTED: &str = "Its value so many rows before or after.";

pub const ENTRIES: &[Entry] = &[
    window("row_number", &[], PLACE, |cx, _, frame| Ok(bigint(rows_to(cx, Bound::Rows(0), frame)))),
    window("rank", &[], PLACE, |cx, _, frame| {
        let earlier = rows_to(cx, Bound::Groups(-1), frame);
        Ok(bigint(with_constant(cx, Type::Int64, earlier, Add, 1)))
    }),
    window("dense_rank", &[], PLACE, |cx, _, frame| {
        Ok(bigint(frame.add(cx, WindowFunction::PeerGroup, WHOLE_PARTITION, Type::Int64)))
    }),
    window("percent_rank", &[], SHARE, |cx, _, frame| {
        let [earlier, all] = [Bound::Groups(-1), Bound::Unbounded].map(|end| rows_to(cx, end, frame));
        let others = with_constant(cx, Type::Int64, all, Subtract, 1);
        let [earlier, others] = [earlier, others].map(|count| cx.dag.cast(count, Type::Float64));
        let operands = [share_of(cx, earlier, others), cx.dag.literal(0.0)];
        Ok(Typed { node: cx.dag.add(Op::Coalesce, operands), arrow: DataType::Float64 })
    }),
    window("cume_dist", &[], SHARE, |cx, _, frame| {
        let counts = [Bound::Groups(0), Bound::Unbounded].map(|end| rows_to(cx, end, frame));
        let [so_far, all] = counts.map(|count| cx.dag.cast(count, Type::Float64));
        Ok(Typed { node: in_doubles(cx, so_far, Divide, all), arrow: DataType::Float64 })
    }),
    window("ntile", &[Whole.named("count")], "Its number among so many even runs of rows.", ntile),
    window("lag", NEIGHBOUR, SHIFTED, neighbour::<true>).taking(IGNORE_NULLS),
    window("lead", NEIGHBOUR, SHIFTED, neighbour::<false>).taking(IGNORE_NULLS),
    window(
        "nth_value",
        &[Any.named("x"), Whole.named("number")],
        "Its value in that row of the frame. `first` and `last` take `OVER` too.",
        |cx, call, frame| {
            let number = as_positive(cx, call.name, call.arguments[1].node)?;
            let number = to_steps(cx, number, frame);
            nth_in_frame(cx, call, number, frame)
        },
    )
    .taking(IGNORE_NULLS),
];

fn bigint(node: NodeId) -> Typed {
    Typed { node, arrow: DataType::Int64 }
}

/// Counts the rows from the start of the partition to a bound.
fn rows_to(cx: &mut Builder, end: Bound, frame: &mut Frame) -> NodeId {
    frame.add(cx, WindowFunction::Count(None), [Bound::Unbounded, end], Type::Int64)
}

/// A constant must be positive, and any other value is NULL unless it is.
fn as_positive(cx: &mut Builder, name: &str, number: NodeId) -> Result<NodeId> {
    let zero = cx.dag.literal(0_i64);
    match cx.literal_of(number).map(|scalar| &scalar.value) {
        Some(Value::Exact(..=0)) => cx.invalid(format!("{name} needs a number greater than zero")),
        Some(_) => Ok(number),
        None => {
            let is_positive = cx.dag.compare(Comparison::Greater, number, zero);
            Ok(cx.only_if(is_positive, number))
        }
    }
}

fn to_steps(cx: &mut Builder, number: NodeId, frame: &mut Frame) -> Steps {
    match cx.literal_of(number).and_then(|scalar| i64::try_from(scalar.value.as_exact()?).ok()) {
        Some(steps) => Steps::Fixed(steps),
        None => Steps::Column(frame.operand(cx, number)),
    }
}

/// The first `large` tiles have a row more than the others.
fn ntile(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let [earlier, all] = [Bound::Rows(-1), Bound::Unbounded].map(|end| rows_to(cx, end, frame));
    let (tiles, one) = (as_positive(cx, call.name, call.arguments[0].node)?, cx.dag.literal(1_i64));
    let mut whole = |a, operation, b| operate(cx, operation, Type::Int64, a, b);
    let (size, large) = (whole(all, Divide, tiles), whole(all, Remainder, tiles));
    let (larger, without_extra) = (whole(size, Add, one), whole(earlier, Subtract, large));
    let in_large = whole(large, Multiply, larger);
    let (early, late) = (whole(earlier, Divide, larger), whole(without_extra, Divide, size));
    let is_early = cx.dag.compare(Comparison::Less, earlier, in_large);
    let tile = cx.choose(is_early, early, late);
    Ok(bigint(operate(cx, Add, Type::Int64, tile, one)))
}

/// The first argument in the frame's row of this number.
pub fn nth_in_frame(cx: &mut Builder, call: &Call, number: Steps, frame: &mut Frame) -> Result<Typed> {
    let (bounds, value) = (frame.bounds(cx)?, &call.arguments[0]);
    let function = WindowFunction::Nth { value: frame.operand(cx, value.node), number, skips_nulls: call.skips_nulls };
    Ok(Typed { node: frame.add(cx, function, bounds, value.ty()), ..value.clone() })
}

/// `lag`, which looks `BACK`, or `lead`.
fn neighbour<const BACK: bool>(cx: &mut Builder, call: &Call, frame: &mut Frame) -> Result<Typed> {
    let &Call { name, ref arguments, skips_nulls, .. } = call;
    let (value, distance) = (&arguments[0], arguments.get(1).map_or_else(|| cx.dag.literal(1_i64), |it| it.node));
    let by = match to_steps(cx, distance, frame) {
        Steps::Fixed(steps) if BACK => Steps::Fixed(steps.saturating_neg()),
        Steps::Column(_) if BACK => {
            let back = cx.add_fallible(Op::Call(Function::Negate, Type::Int64), [distance]);
            to_steps(cx, back, frame)
        }
        ahead => ahead,
    };
    let mut fetch = |cx: &mut Builder, node: NodeId| {
        let value = frame.operand(cx, node);
        let (function, bounds) = match by {
            Steps::Fixed(..=-1) if skips_nulls => {
                (WindowFunction::Nth { value, number: by, skips_nulls }, [Bound::Unbounded, Bound::Rows(-1)])
            }
            Steps::Fixed(1..) if skips_nulls => {
                (WindowFunction::Nth { value, number: by, skips_nulls }, [Bound::Rows(1), Bound::Unbounded])
            }
            _ => (WindowFunction::Shifted { value, by }, WHOLE_PARTITION),
        };
        frame.add(cx, function, bounds, cx.typed(node).ty())
    };
    if skips_nulls && matches!(by, Steps::Column(_)) {
        return Ok(cx.lacking(format!("IGNORE NULLS in {name} with a distance that is not a constant")));
    }
    let found = Typed { node: fetch(cx, value.node), ..value.clone() };
    let Some(otherwise) = arguments.get(2) else { return Ok(found) };
    let (always, no_distance) = (cx.dag.literal(true), cx.dag.is_null(distance));
    let witness = if skips_nulls && by != Steps::Fixed(0) { found.node } else { fetch(cx, always) };
    let conditions = [cx.dag.is_null(witness), cx.dag.not(no_distance)];
    let (is_missing, (choices, arrow)) = (cx.dag.and(conditions), unify(cx, vec![otherwise.clone(), found])?);
    Ok(Typed { node: cx.choose(is_missing, choices[0], choices[1]), arrow })
}
