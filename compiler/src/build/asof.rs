//! As-of joins, which match each left row with the one right row whose key is closest to its own.
//!
//! Both sides' keys are sorted together, and each left row takes the latest right row that it has passed.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::fluent::{Expr, Fluent, fluently};
use super::relation::{Field, Relation};
use super::set::union_all;
use super::{Builder, Typed};
use crate::Result;
use crate::node::{Bound, ColumnId, JoinKind, NodeId, Op, SortOrder, Steps, Type, Window, WindowCall, WindowFunction};

/// Where the right row's key lies, seen from the left row's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Below it. Of several rows with that key, the last is taken.
    Backward,
    /// Above it. Of several rows with that key, the first is taken.
    Forward,
    /// On either side, and above it if that is as near. The keys must be numbers or times.
    Nearest,
}

pub struct AsOf {
    /// For each side, its key and then the values that must equal the other side's. A NULL in any matches nothing.
    pub keys: [Vec<Typed>; 2],
    pub direction: Direction,
    /// Whether an equal key matches.
    pub allows_equal: bool,
    /// The greatest distance between two keys that match, as a float of their type or in their own units.
    pub tolerance: Option<NodeId>,
    /// If it is given, the query fails in these words unless each side's keys ascend, and none is NaN.
    pub unsorted: Option<&'static str>,
}

/// Finds each left row's match. Gives the condition for [`super::join::join`], which may then be of any kind.
pub fn as_of_condition(cx: &mut Builder, left: &mut Relation, right: &mut Relation, as_of: &AsOf) -> Result<NodeId> {
    let (mine, left_row) = candidates(cx, left, as_of, true);
    let (theirs, right_row) = candidates(cx, right, as_of, false);
    let mut both = union_all(cx, vec![mine, theirs])?;
    let (found, columns) = (fluently(cx, |cx| closest(cx, &mut both, as_of)), both.columns());
    let found = both.materialize(cx, [("match", cx.typed(found))]);
    let (renames, is_left) = (cx.dag.rename(found), cx.dag.column(columns[0]));
    let (matches, matched) = (both.filter(cx, is_left).node, renames[0].to);
    let [same_row, condition] = fluently(cx, |cx| {
        [(left_row, columns[1]), (matched, right_row)].map(|(a, b)| cx.column(a).eq(cx.column(b)).node)
    });
    left.node = cx.dag.join(JoinKind::Left(renames), left.node, matches, same_row);
    Ok(condition)
}

/// Another use of a side's rows that can match, and the side's ordinal, which it gets if it has none.
///
/// The fields are whether it is the left side, that ordinal, and the keys.
fn candidates(cx: &mut Builder, side: &mut Relation, as_of: &AsOf, is_left: bool) -> (Relation, ColumnId) {
    let ordinal = side.order.unwrap_or_else(|| {
        let number = cx.dag.new_column("row", Type::Int64);
        side.node = cx.dag.number_rows(side.node, &[], vec![], number);
        number
    });
    let row = cx.dag.column(ordinal);
    let values = [cx.literal(is_left), cx.typed(row)].into_iter().chain(as_of.keys[usize::from(!is_left)].clone());
    let values = values.collect_vec();
    let own = side.materialize(cx, values.iter().map(|value| ("key", value.clone())));
    side.node = cx.dag.share(side.node);
    let distinct = own.iter().copied().unique().collect_vec();
    let (node, again) = cx.dag.refer_again(side.node, &distinct);
    let again: FxHashMap<_, _> = distinct.into_iter().zip(again).collect();
    let columns = own.iter().map(|column| again[column]).collect_vec();
    let fields = columns.iter().zip(values).map(|(&column, value)| Field::new("key", column, value.arrow)).collect();
    let mut rows = Relation { node, fields, order: None };
    let can_match = fluently(cx, |cx| {
        let (key, order) = (cx.column(columns[2]), vec![(columns[1], SortOrder::default())]);
        let is_sorted = as_of.unsorted.map(|complaint| {
            let [before] = latest(cx, &mut rows, &columns[3..], order, [columns[2]], -1);
            let ascends = before.le(key).or_else(cx.literal(true));
            (if key.is_float() { ascends & !key.is_nan().is_true() } else { ascends }).required(complaint)
        });
        cx.all(is_sorted.into_iter().chain(columns[2..].iter().map(|&it| cx.column(it).is_valid()))).node
    });
    (rows.filter(cx, can_match), ordinal)
}

/// For each row of both sides' [`candidates`], the ordinal of the closest right row.
fn closest(cx: &Fluent, both: &mut Relation, as_of: &AsOf) -> NodeId {
    let columns = both.columns();
    let ([is_left, row, key], groups) = ([0, 1, 2].map(|at| columns[at]), &columns[3..]);
    let of_right = [row, key].map(|it| ("right", cx.column(it).only_if(!cx.column(is_left)).typed()));
    let of_right = cx.with(|cx| both.materialize(cx, of_right));
    let is_forward = as_of.direction == Direction::Forward;
    let mut look = |ahead: bool| {
        let order = [(key, ahead), (is_left, !as_of.allows_equal), (row, is_forward)];
        let order = order.map(|(column, descending)| (column, SortOrder { descending, nulls_first: false }));
        latest(cx, both, groups, order.into(), [of_right[0], of_right[1]], 0)
    };
    let distance = |other| (cx.column(key) - other).abs();
    let [mut found, mut value] = look(is_forward);
    if as_of.direction == Direction::Nearest {
        let [later, later_value] = look(true);
        let stays = later.is_null() | distance(value).lt(distance(later_value));
        (found, value) = (stays.choose(found, later), stays.choose(value, later_value));
    }
    as_of.tolerance.map_or(found, |tolerance| found.only_if(distance(value).le(cx.expr(tolerance)))).node
}

/// For each column, its last value that is not NULL, in the row's partition and at most `last` rows after it.
fn latest<'a, const N: usize>(
    cx: &'a Fluent,
    rows: &mut Relation,
    partition: &[ColumnId],
    order: Vec<(ColumnId, SortOrder)>,
    values: [ColumnId; N],
    last: i64,
) -> [Expr<'a>; N] {
    let calls = values.map(|value| {
        WindowCall::new(
            cx.with(|cx| cx.dag.rename([value])[0].to),
            WindowFunction::Nth { value, number: Steps::Fixed(-1), skips_nulls: true },
            [Bound::Unbounded, Bound::Rows(last)],
        )
    });
    cx.with(|cx| {
        let (partition, ordinal) =
            (partition.iter().copied().unique().collect(), cx.dag.new_column("rank", Type::Int64));
        let window = Window { partition, order, ties: None, ordinal, calls: calls.into() };
        rows.node = cx.dag.add(Op::Window(window.into()), [rows.node]);
    });
    calls.map(|call| cx.column(call.column))
}
