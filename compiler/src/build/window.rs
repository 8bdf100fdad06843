//! Window functions. An aggregate of a whole partition is a grouping that is joined back, which needs no sort. All
//! else is said in the few functions of [`Window`].

use std::cmp::Reverse;

use itertools::Itertools;

use super::cast::coerce;
use super::coerce::{comparable, decimal};
use super::group::{Call, Groups, read_again};
use super::interval::{Part, Term, calculate, interval_of, over_lengths, value_of};
use super::relation::{Relation, SortKey};
use super::time_of_day::on_first_day;
use super::{Builder, Typed};
use crate::node::{
    Arithmetic, Bound, ColumnId, Exclusion, JoinKind, NodeId, Op, Slice, SortOrder, Type, Window, WindowCall,
    WindowFunction,
};
use crate::{Result, Span};

/// The rows that a call sees: SQL's `OVER`.
pub struct Over {
    pub partition: Vec<Typed>,
    pub order: Vec<(Typed, SortOrder)>,
    pub units: Units,
    /// The first and the last row of the frame.
    pub edges: [Edge; 2],
    pub excluded: Exclusion,
}

/// What the offsets of a frame count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Units {
    Rows,
    /// The distance from the row's sort key.
    Range,
    /// Groups of peers, which are rows with equal sort keys.
    Groups,
}

/// An offset is a constant number or interval, or text that spells one.
pub enum Edge {
    Unbounded,
    CurrentRow,
    Preceding(Term),
    Following(Term),
}

impl Over {
    fn is_whole_partition(&self) -> bool {
        let all_are_peers = self.order.is_empty() && self.units != Units::Rows;
        self.excluded == Exclusion::Nothing
            && self
                .edges
                .iter()
                .all(|edge| matches!((edge, all_are_peers), (Edge::Unbounded, _) | (Edge::CurrentRow, true)))
    }
}

/// Computes the calls for each row of the input, and gives their values. The input's fields stay as they are.
pub fn windows(cx: &mut Builder, input: &mut Relation, calls: Vec<(Call, Over)>) -> Result<Vec<Typed>> {
    let (mut results, ties) = (vec![cx.null(); calls.len()], input.order);
    let mut layers = indexmap::IndexMap::<Vec<SortKey>, (Vec<usize>, Vec<_>)>::new();
    for (at, (call, over)) in calls.into_iter().enumerate() {
        let partition = over.partition.iter().map(|key| (key.node, SortOrder::default()));
        let keys = partition.chain(over.order.iter().map(|(key, direction)| (key.node, *direction)));
        let (positions, calls) = layers.entry(keys.collect()).or_default();
        positions.push(at);
        calls.push((call, over));
    }
    // The sort with the most keys comes first, and so does not have to carry the results of the others.
    layers.sort_by_key(|keys, _| Reverse(keys.len()));
    for (positions, calls) in layers.into_values() {
        let values = layer(cx, input, ties, calls)?;
        positions.into_iter().zip(values).for_each(|(at, value)| results[at] = value);
    }
    Ok(results)
}

/// The same, for calls that have the same keys. Where they have no order, rows take that of the ordinal `ties`.
fn layer(
    cx: &mut Builder,
    input: &mut Relation,
    ties: Option<ColumnId>,
    calls: Vec<(Call, Over)>,
) -> Result<Vec<Typed>> {
    let (mut results, mut sorted) = (vec![cx.null(); calls.len()], Sorted::default());
    let mut whole = indexmap::IndexMap::<Vec<NodeId>, (Vec<usize>, Vec<Call>)>::new();
    for (at, (call, over)) in calls.into_iter().enumerate() {
        if over.is_whole_partition() && call.expansion.grouped.is_some() && !call.expansion.picks_a_row {
            let (positions, calls) = whole.entry(over.partition.iter().map(|key| key.node).collect()).or_default();
            positions.push(at);
            calls.push(call);
            continue;
        }
        results[at] = cx.at(call.span, |cx| match call.expansion.framed {
            _ if call.filter.is_some() && (call.expansion.grouped.is_none() || call.expansion.picks_a_row) => {
                cx.invalid(format!("{} is not an aggregate, and takes no FILTER", call.name))
            }
            Some(expand) => {
                let window = sorted.window_for(cx, &over, ties);
                let mut frame = Frame { over: &over, sorted: &mut sorted, window, excluded: Exclusion::Nothing };
                over_lengths(cx, &call, |cx, call| expand(cx, call, &mut frame))
            }
            None => Ok(cx.lacking(format!("{} over less than the whole partition", call.name))),
        })?;
    }
    for (keys, (positions, calls)) in whole {
        let values = join_partitions(cx, input, &keys, calls)?;
        positions.into_iter().zip(values).for_each(|(at, value)| results[at] = value);
    }
    input.node = cx.dag.map(input.node, sorted.operands);
    for (value, rank) in sorted.ranks {
        let key = (cx.dag.column(value), SortOrder::default());
        let (ranked, ordinal) = cx.dag.sort(input.node, [key], Slice::default());
        let ordinal = cx.dag.column(ordinal);
        let narrowed = cx.dag.cast(ordinal, Type::UInt32);
        input.node = cx.dag.map(ranked, [(rank, narrowed)]);
    }
    for (window, span) in sorted.windows {
        input.order = Some(window.ordinal);
        input.node = cx.dag.add(Op::Window(window.into()), [input.node]);
        cx.dag.set_span(input.node, span);
    }
    let columns = input.materialize(cx, results.iter().map(|value| ("windowed", value.clone())));
    Ok(columns.into_iter().zip(results).map(|(column, it)| Typed { node: cx.dag.column(column), ..it }).collect())
}

/// Gives each row the aggregates of its partition.
fn join_partitions(
    cx: &mut Builder,
    input: &mut Relation,
    keys: &[NodeId],
    mut calls: Vec<Call>,
) -> Result<Vec<Typed>> {
    let keys = keys.iter().map(|&key| ("key", cx.typed(key))).collect_vec();
    let keys = input.materialize(cx, keys).into_iter().unique().collect_vec();
    calls.iter_mut().for_each(|call| call.prepare(cx, input));
    input.node = cx.dag.share(input.node);
    let mut their_keys = keys.clone();
    let again = read_again(cx, input.node, &mut their_keys, &mut calls);
    let mut groups = Groups::new(again, None, their_keys.iter().copied());
    let results = calls.iter().map(|call| call.add_to(cx, &mut groups)).try_collect()?;
    let groups = groups.finish(cx);
    input.node = cx.dag.join_on_same(JoinKind::Inner, [input.node, groups], [&keys, &their_keys]);
    Ok(results)
}

/// The windows over one input that sort it, in the making.
#[derive(Default)]
struct Sorted {
    /// What is computed before them, since their operands are columns.
    operands: Vec<(ColumnId, NodeId)>,
    /// Some of those, each with the column that numbers the rows in its order.
    ranks: Vec<(ColumnId, ColumnId)>,
    /// Each with the call to blame if a sum overflows.
    windows: Vec<(Window, Option<Span>)>,
}

impl Sorted {
    /// Calls that partition and order their rows alike share one window. Gives its position.
    fn window_for(&mut self, cx: &mut Builder, over: &Over, input_order: Option<ColumnId>) -> usize {
        let partition = over.partition.iter().map(|key| self.operand(cx, key.node)).collect_vec();
        let order = over.order.iter().map(|(key, direction)| (self.operand(cx, key.node), *direction));
        let order = order.unique_by(|(key, _)| *key).collect_vec();
        let known = self.windows.iter().position(|(known, _)| (&known.partition, &known.order) == (&partition, &order));
        known.unwrap_or_else(|| {
            let (ties, ordinal) = (input_order.filter(|_| order.is_empty()), cx.dag.new_column("rank", Type::Int64));
            self.windows.push((Window { partition, order, ties, ordinal, calls: vec![] }, None));
            self.windows.len() - 1
        })
    }

    fn operand(&mut self, cx: &mut Builder, value: NodeId) -> ColumnId {
        self.operands.iter().find(|(_, known)| *known == value).map(|(column, _)| *column).unwrap_or_else(|| {
            let column = cx.dag.new_column(cx.name_of(value), cx.typed(value).ty());
            self.operands.push((column, value));
            column
        })
    }
}

/// The window of one call, to which its function adds what it needs.
pub struct Frame<'w> {
    over: &'w Over,
    sorted: &'w mut Sorted,
    window: usize,
    /// Nothing until the function asks for its frame, since ranks and offsets take no notice of one.
    excluded: Exclusion,
}

impl Frame<'_> {
    /// The column from which the window reads a value.
    pub fn operand(&mut self, cx: &mut Builder, value: NodeId) -> ColumnId {
        self.sorted.operand(cx, value)
    }

    /// A `UInt32` that numbers the rows in the order of an operand, NULLs last.
    pub fn rank_by(&mut self, cx: &mut Builder, operand: ColumnId) -> ColumnId {
        self.sorted.ranks.iter().find(|(known, _)| *known == operand).map(|(_, rank)| *rank).unwrap_or_else(|| {
            let rank = cx.dag.new_column("value_rank", Type::UInt32);
            self.sorted.ranks.push((operand, rank));
            rank
        })
    }

    /// Adds a function to the window, and gives its value.
    pub fn add(&mut self, cx: &mut Builder, function: WindowFunction, frame: [Bound; 2], ty: Type) -> NodeId {
        let ((window, span), excluded) = (&mut self.sorted.windows[self.window], self.excluded);
        if excluded != Exclusion::Nothing && matches!(function, WindowFunction::List { .. }) {
            cx.lacking("EXCLUDE in the frame of a list or of string_agg");
        }
        if matches!(function, WindowFunction::Sum(_)) && ty.is_exact() {
            // One node cannot tell which of several sums it was.
            let is_first = window.calls.iter().all(|call| !matches!(call.function, WindowFunction::Sum(_)));
            *span = cx.span.filter(|_| is_first);
        }
        let known = window.calls.iter().find(|call| {
            (call.function, call.frame, call.excluded, cx.dag[call.column].ty) == (function, frame, excluded, ty)
        });
        let column = known.map(|call| call.column).unwrap_or_else(|| {
            let column = cx.dag.new_column("windowed", ty);
            window.calls.push(WindowCall { column, function, frame, excluded });
            column
        });
        cx.dag.column(column)
    }

    /// The frame that the call was given.
    pub fn bounds(&mut self, cx: &mut Builder) -> Result<[Bound; 2]> {
        let [start, end] = &self.over.edges;
        self.excluded = self.over.excluded;
        Ok([self.bound(cx, start)?, self.bound(cx, end)?])
    }

    fn bound(&mut self, cx: &mut Builder, edge: &Edge) -> Result<Bound> {
        let Over { units, order, .. } = self.over;
        let (offset, precedes) = match edge {
            Edge::Unbounded => return Ok(Bound::Unbounded),
            Edge::CurrentRow => return Ok(if *units == Units::Rows { Bound::Rows(0) } else { Bound::Groups(0) }),
            Edge::Preceding(offset) => (offset, true),
            Edge::Following(offset) => (offset, false),
        };
        let text = match offset {
            Term::Interval(_) => "an interval".into(),
            Term::Value(value) => match cx.literal_of(value.node) {
                Some(scalar) => cx.text_of(value.node).unwrap_or(scalar.to_string()),
                None => {
                    cx.lacking("an offset of a frame that is not a constant");
                    return Ok(Bound::Unbounded);
                }
            },
        };
        let steps =
            text.parse::<u64>().map(|steps| i64::try_from(steps).unwrap_or(i64::MAX) * if precedes { -1 } else { 1 });
        match (units, steps, &order[..]) {
            (Units::Rows, Ok(steps), _) => Ok(Bound::Rows(steps)),
            (Units::Groups, Ok(steps), _) => Ok(Bound::Groups(steps)),
            (Units::Range, _, [(key, direction)]) => {
                let operation = if precedes == direction.descending { Arithmetic::Add } else { Arithmetic::Subtract };
                let offset = range_offset(cx, key, offset, &text)?;
                // A time of day would wrap round at midnight.
                let key = &if let Type::Time(_) = key.ty() { on_first_day(cx, key) } else { key.clone() };
                let limit = calculate(cx, Term::Value(key.clone()), operation, offset)?;
                let sides = vec![key.clone(), value_of(cx, limit)];
                let sides = comparable(cx, sides)?;
                Ok(Bound::Value { measure: self.operand(cx, sides[0]), limit: self.operand(cx, sides[1]) })
            }
            (Units::Range, ..) => cx.invalid("RANGE with an offset needs exactly one ORDER BY key"),
            _ => cx.invalid(format!("the offset of ROWS or GROUPS must be a count, not {text}")),
        }
    }
}

/// The offset of a `RANGE`, which is written as `text`, in the type in which it is added to the key.
fn range_offset(cx: &mut Builder, key: &Typed, offset: &Term, text: &str) -> Result<Term> {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        let (whole, places) = text.split_once('.').unwrap_or((text, ""));
        let [whole, places] = [whole, places].map(|digits| digits.len().min(38) as u8);
        let ty = match key.ty() {
            Type::Date if places == 0 => Type::Int64,
            Type::Float32 | Type::Float64 => Type::Float64,
            // As a decimal, the offset widens the sum, so that keys near the ends of their type do not overflow.
            _ => decimal(whole.max(1), places),
        };
        let literal = cx.literal(text);
        return coerce(cx, literal, &ty.to_arrow()).map(Term::Value);
    }
    let interval = interval_of(cx, offset);
    let is_forward = |part: &Part| {
        let count = cx.constant_value(part.count).and_then(|count| count.as_exact());
        count.is_some_and(|count| count.signum() * part.size.signum() >= 0)
    };
    match interval {
        Some(interval) if interval.parts.iter().all(is_forward) => Ok(Term::Interval(interval)),
        _ => cx
            .invalid(format!("the offset of a RANGE must be a number or an interval that is not negative, not {text}")),
    }
}
