//! The functions that only a window can have, in terms of those of a plan.

use super::signature::Parameter;
use super::signature::Takes::{Any, Whole};
use super::{Clauses, Entry, window};
use crate::Result;
use crate::build::fluent::Expr;
use crate::build::group::Call;
use crate::build::logic::case;
use crate::build::window::Frame;
use crate::build::{Builder, Typed};
use crate::node::{Bound, Function, NodeId, Op, Steps, Type, Value, WindowFunction};

const WHOLE_PARTITION: [Bound; 2] = [Bound::Unbounded; 2];

const NEIGHBOUR: &[Parameter] = &[Any.named("x"), Whole.optional("offset"), Any.optional("default")];

const IGNORE_NULLS: Clauses = Clauses { ignore_nulls: true, ..Clauses::NONE };
const PLACE: &str = "The row's place, from 1. Ties differ, leave gaps, or leave none.";
const SHARE: &str = "The share of the other rows before its ties, or of all through them.";
const SHIFTED: &str = "Its value so many rows before or after.";

pub const ENTRIES: &[Entry] = &[
    window("row_number", &[], PLACE, |cx, _, frame| Ok(of_counts(cx, frame, [Bound::Rows(0)], |[so_far]| so_far))),
    window("rank", &[], PLACE, |cx, _, frame| Ok(of_counts(cx, frame, [Bound::Groups(-1)], |[earlier]| earlier + 1))),
    window("dense_rank", &[], PLACE, |cx, _, frame| {
        let rank = frame.add(cx, WindowFunction::PeerGroup, WHOLE_PARTITION, Type::Int64);
        Ok(cx.typed(rank))
    }),
    window("percent_rank", &[], SHARE, |cx, _, frame| {
        Ok(of_counts(cx, frame, [Bound::Groups(-1), Bound::Unbounded], |[earlier, all]| {
            earlier.double().share_of((all - 1).double()).or_else(0)
        }))
    }),
    window("cume_dist", &[], SHARE, |cx, _, frame| {
        Ok(of_counts(cx, frame, [Bound::Groups(0), Bound::Unbounded], |[so_far, all]| so_far.double() / all.double()))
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

/// A formula in the counts of the rows from the start of the partition to some bounds.
fn of_counts<const N: usize>(
    cx: &mut Builder,
    frame: &mut Frame,
    ends: [Bound; N],
    write: impl FnOnce([Expr; N]) -> Expr,
) -> Typed {
    let counts = ends.map(|end| frame.add(cx, WindowFunction::Count(None), [Bound::Unbounded, end], Type::Int64));
    cx.formula(counts, write)
}

/// A constant must be positive, and any other value is NULL unless it is.
fn as_positive(cx: &mut Builder, name: &str, number: NodeId) -> Result<NodeId> {
    match cx.literal_of(number).map(|scalar| &scalar.value) {
        Some(Value::Exact(..=0)) => cx.invalid(format!("{name} needs a number greater than zero")),
        Some(_) => Ok(number),
        None => Ok(cx.formula([number], |[number]| number.only_if(number.gt(0))).node),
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
    let tiles = as_positive(cx, call.name, call.arguments[0].node)?;
    Ok(of_counts(cx, frame, [Bound::Rows(-1), Bound::Unbounded], |[earlier, all]| {
        let (size, large) = (all / all.cx.expr(tiles), all % all.cx.expr(tiles));
        earlier.lt(large * (size + 1)).choose(earlier / (size + 1), (earlier - large) / size) + 1
    }))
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
    let always = cx.dag.literal(true);
    let witness = if skips_nulls && by != Steps::Fixed(0) { found.node } else { fetch(cx, always) };
    let is_missing = cx.formula([witness, distance], |[witness, distance]| witness.is_null() & distance.is_valid());
    case(cx, vec![(is_missing.node, otherwise.clone())], Some(found))
}
