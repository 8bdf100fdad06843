//! What [`super::Op::Window`] computes. All its operands are columns of its input.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Aggregation, ColumnId, Dag, Float, SortOrder};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// NULL keys are equal.
    pub partition: Vec<ColumnId>,
    /// Rows of a partition that are equal on these are *peers*.
    pub order: Vec<(ColumnId, SortOrder)>,
    /// Orders peers, which otherwise come in any order.
    pub ties: Option<ColumnId>,
    /// Numbers all rows from 0, partition after partition.
    pub ordinal: ColumnId,
    pub calls: Vec<WindowCall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub column: ColumnId,
    pub function: WindowFunction,
    /// The first and the last row of the *frame*, which never reaches past the partition and may be empty.
    pub frame: [Bound; 2],
    #[serde(default)]
    pub excluded: Exclusion,
}

/// The rows that are left out of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Exclusion {
    #[default]
    Nothing,
    CurrentRow,
    /// The current row and its peers.
    Group,
    /// Only its peers.
    Ties,
}

/// Which of `n` sorted values, counted from 0, stands for a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Rounding {
    /// `fraction * (n - 1)`, rounded down or up.
    Down,
    Up,
    /// The first that has at least this fraction of the values at or before it.
    Cumulative,
}

/// Those that sum up a frame skip NULLs, and all but a count are NULL if nothing is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WindowFunction {
    /// Of values, or of rows.
    Count(Option<ColumnId>),
    /// As [`super::Aggregation::Sum`].
    Sum(ColumnId),
    Extreme {
        value: ColumnId,
        greatest: bool,
    },
    /// Of two `Float64`, where neither is NULL: the sum of the products of their distances from their means.
    CoMoment(ColumnId, ColumnId),
    /// The value on the frame's row of this number, from 1, or from the end if it is negative. NULL if there is none.
    Nth {
        value: ColumnId,
        number: Steps,
        skips_nulls: bool,
    },
    /// The value so many rows later in the partition, whatever the frame. NULL if there is no such row.
    Shifted {
        value: ColumnId,
        by: Steps,
    },
    /// The number of the row's group of peers in its partition, from 1, whatever the frame.
    PeerGroup,
    /// The list of the values, with NULLs, on the frame's rows where `keep` is true, or of the first `most` of them. It is NULL if
    /// there are none. If it is built only `once`, it is also NULL on all rows but the first of the partition.
    List {
        value: ColumnId,
        keep: Option<ColumnId>,
        most: Option<u64>,
        once: bool,
    },
    /// Starts at 0, and on each of the frame's rows that has both becomes `factor * itself + term`. Without a term it starts
    /// at 1, and so is the product. All are `Float64`, or else `Int64`, which wraps.
    Recurrence {
        factor: ColumnId,
        term: Option<ColumnId>,
    },
    /// As an aggregation of bits, or a product.
    Combined(Aggregation, ColumnId),
    /// The value that stands for a fraction of the sorted values. `rank` is a `UInt32` that differs between the rows of a
    /// partition and ascends with the value, NULLs last. Without it, the time grows with the square of the frame.
    Quantile {
        value: ColumnId,
        rank: Option<ColumnId>,
        fraction: Float,
        rounding: Rounding,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Steps {
    Fixed(i64),
    /// An `Int64` of the current row. A NULL makes the result NULL.
    Column(ColumnId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Bound {
    Unbounded,
    /// So many rows after the current one.
    Rows(i64),
    /// The start or the end of the group of peers so many after the current one.
    Groups(i64),
    /// The first row whose `measure` does not sort before the current row's `limit`, or the last whose does not sort
    /// after it. The window has one order key, and `measure` sorts as that does.
    Value {
        measure: ColumnId,
        limit: ColumnId,
    },
}

impl Window {
    /// The order in which rows are numbered.
    pub fn keys(&self) -> Vec<(ColumnId, SortOrder)> {
        let ascending = |&column: &ColumnId| (column, SortOrder::default());
        let keys =
            self.partition.iter().map(ascending).chain(self.order.clone()).chain(self.ties.iter().map(ascending));
        keys.unique_by(|(column, _)| *column).collect()
    }

    /// The columns that it adds.
    pub fn outputs(&self) -> Vec<ColumnId> {
        self.calls.iter().map(|call| call.column).chain([self.ordinal]).collect()
    }

    /// The columns that it reads, some perhaps twice.
    pub fn inputs(&self) -> Vec<ColumnId> {
        let mut copy = self.clone();
        copy.columns_mut().0.into_iter().map(|column| *column).collect()
    }

    /// Every mention of an input, and of an output.
    pub(crate) fn columns_mut(&mut self) -> (Vec<&mut ColumnId>, Vec<&mut ColumnId>) {
        let order = self.order.iter_mut().map(|(column, _)| column);
        let (mut inputs, mut outputs) =
            (self.partition.iter_mut().chain(order).chain(&mut self.ties).collect_vec(), vec![&mut self.ordinal]);
        for WindowCall { column, function, frame, .. } in &mut self.calls {
            outputs.push(column);
            match function {
                WindowFunction::Count(value) => inputs.extend(value),
                WindowFunction::Sum(value) | WindowFunction::Extreme { value, .. } => inputs.push(value),
                WindowFunction::Recurrence { factor, term } => inputs.extend([factor].into_iter().chain(term)),
                WindowFunction::Combined(_, value) => inputs.push(value),
                WindowFunction::Quantile { value, rank, .. } => inputs.extend([value].into_iter().chain(rank)),
                WindowFunction::CoMoment(x, y) => inputs.extend([x, y]),
                WindowFunction::Nth { value, number: steps, .. } | WindowFunction::Shifted { value, by: steps } => {
                    inputs.push(value);
                    if let Steps::Column(steps) = steps {
                        inputs.push(steps);
                    }
                }
                WindowFunction::List { value, keep, .. } => inputs.extend([value].into_iter().chain(keep)),
                WindowFunction::PeerGroup => {}
            }
            for bound in frame {
                if let Bound::Value { measure, limit } = bound {
                    inputs.extend([measure, limit]);
                }
            }
        }
        (inputs, outputs)
    }
}

impl WindowCall {
    pub fn new(column: ColumnId, function: WindowFunction, frame: [Bound; 2]) -> Self {
        Self { column, function, frame, excluded: Exclusion::Nothing }
    }

    /// The column of which it yields one row's value.
    pub fn picks(&self) -> Option<ColumnId> {
        match self.function {
            WindowFunction::Extreme { value, .. }
            | WindowFunction::Nth { value, .. }
            | WindowFunction::Quantile { value, .. }
            | WindowFunction::Shifted { value, .. } => Some(value),
            _ => None,
        }
    }

    /// Whether the frame surely holds the current row.
    pub fn holds_own_row(&self) -> bool {
        matches!(self.excluded, Exclusion::Nothing | Exclusion::Ties)
            && matches!(self.frame[0], Bound::Unbounded | Bound::Rows(..=0) | Bound::Groups(..=0))
            && matches!(self.frame[1], Bound::Unbounded | Bound::Rows(0..) | Bound::Groups(0..))
    }
}

impl Dag {
    pub(super) fn window_text(&self, window: &Window) -> String {
        let name = |column: ColumnId| self.column_text(column);
        let steps = |steps| match steps {
            Steps::Fixed(steps) => steps.to_string(),
            Steps::Column(column) => name(column),
        };
        let bound = |bound| match bound {
            Bound::Unbounded => "edge".into(),
            Bound::Rows(rows) => format!("row {rows:+}"),
            Bound::Groups(groups) => format!("group {groups:+}"),
            Bound::Value { limit, .. } => name(limit),
        };
        let call = |&WindowCall { column, function, frame, excluded }: &WindowCall| {
            let function = match function {
                WindowFunction::Count(value) => format!("count({})", value.map_or("*".into(), name)),
                WindowFunction::Sum(value) => format!("sum({})", name(value)),
                WindowFunction::Extreme { value, greatest } => {
                    format!("{}({})", if greatest { "max" } else { "min" }, name(value))
                }
                WindowFunction::Recurrence { factor, term } => {
                    format!("recurrence({})", [factor].into_iter().chain(term).map(name).format(", "))
                }
                WindowFunction::Combined(function, value) => {
                    format!("{function:?}").to_lowercase() + &format!("({})", name(value))
                }
                WindowFunction::Quantile { value, rank, fraction, rounding } => {
                    let by = rank.map(|rank| format!(" BY {}", name(rank))).unwrap_or_default();
                    format!("quantile({}{by}, {}, {rounding:?})", name(value), fraction.get())
                }
                WindowFunction::CoMoment(x, y) => format!("comoment({}, {})", name(x), name(y)),
                WindowFunction::Nth { value, number, skips_nulls } => {
                    format!("nth({}, {}{})", name(value), steps(number), if skips_nulls { " IGNORE NULLS" } else { "" })
                }
                WindowFunction::Shifted { value, by } => {
                    return format!("{} = shifted({}, {})", name(column), name(value), steps(by));
                }
                WindowFunction::List { value, keep, most, once } => {
                    let keep = keep.map(|keep| format!(" WHERE {}", name(keep))).unwrap_or_default();
                    let most = most.map(|most| format!(" LIMIT {most}")).unwrap_or_default();
                    format!("list({}{keep}{most}){}", name(value), if once { " ONCE" } else { "" })
                }
                WindowFunction::PeerGroup => return format!("{} = peer_group()", name(column)),
            };
            let excluded =
                if excluded == Exclusion::Nothing { String::new() } else { format!(" EXCLUDE {excluded:?}") };
            format!("{} = {function} FROM {} TO {}{excluded}", name(column), bound(frame[0]), bound(frame[1]))
        };
        let order = window.order.iter().map(|&(column, order)| format!("{}{order}", name(column)));
        let ties = window.ties.map(|ties| format!(" THEN {}", name(ties))).unwrap_or_default();
        let (partition, calls) = (self.columns_text(&window.partition), window.calls.iter().map(call).join(", "));
        format!("Window {} IN [{partition}] BY [{}]{ties} {calls}", name(window.ordinal), order.format(", "))
    }
}
