//! Windows, by testing for each row which rows of its partition lie in its frame.

use std::cmp::Ordering;

use itertools::Itertools;

use super::{directed, get, summarise, with};
use crate::eval::{Outcome, Row, order};
use crate::node::{
    Aggregation, Bound, ColumnId, Dag, Exclusion, Rounding, Steps, Value, Window, WindowCall, WindowFunction,
};

pub(super) fn apply(dag: &Dag, window: &Window, mut rows: Vec<Row>) -> Outcome<Vec<Row>> {
    rows.iter().cartesian_product(window.inputs()).try_for_each(|(row, column)| get(row, column).map(drop))?;
    for (key, direction) in window.keys().into_iter().rev() {
        rows.sort_by(|a, b| directed(&a[&key], &b[&key], direction));
    }
    let same = |key: &ColumnId, a: &Row, b: &Row| order(&a[key], &b[key]).is_eq();
    let mut output = vec![];
    for rows in rows.chunk_by(|a, b| window.partition.iter().all(|key| same(key, a, b))) {
        let peers = rows.chunk_by(|a, b| window.order.iter().all(|(key, _)| same(key, a, b)));
        let groups = peers.zip(1..).flat_map(|(peers, number)| vec![number; peers.len()]).collect();
        let partition = Partition { dag, window, rows, groups };
        for (at, row) in rows.iter().enumerate() {
            let values: Row = window
                .calls
                .iter()
                .map(|call| Ok((call.column, partition.value(call, at)?)))
                .collect::<Outcome<_>>()?;
            output.push(with(with(row.clone(), values), [(window.ordinal, Value::Exact(output.len() as i128))]));
        }
    }
    Ok(output)
}

struct Partition<'a> {
    dag: &'a Dag,
    window: &'a Window,
    rows: &'a [Row],
    /// The number of each row's group of peers.
    groups: Vec<i128>,
}

impl Partition<'_> {
    /// On which side of a bound of the row `at` another row lies.
    fn side(&self, bound: Bound, at: usize, other: usize) -> Ordering {
        match bound {
            Bound::Unbounded => Ordering::Equal,
            Bound::Rows(rows) => (other as i128 - at as i128).cmp(&rows.into()),
            Bound::Groups(groups) => (self.groups[other] - self.groups[at]).cmp(&groups.into()),
            Bound::Value { measure, limit } => {
                directed(&self.rows[other][&measure], &self.rows[at][&limit], self.window.order[0].1)
            }
        }
    }

    fn value(&self, call: &WindowCall, at: usize) -> Outcome {
        let is_inside =
            |&other: &usize| self.side(call.frame[0], at, other).is_ge() && self.side(call.frame[1], at, other).is_le();
        let is_kept = |&other: &usize| match call.excluded {
            Exclusion::Nothing => true,
            Exclusion::CurrentRow => other != at,
            Exclusion::Group => self.groups[other] != self.groups[at],
            Exclusion::Ties => other == at || self.groups[other] != self.groups[at],
        };
        let frame = (0..self.rows.len()).filter(is_inside).filter(is_kept).map(|other| &self.rows[other]).collect_vec();
        let values = |column: ColumnId| frame.iter().map(|row| row[&column].clone()).collect_vec();
        let over = |function, column| summarise(function, false, self.dag[call.column].ty, values(column));
        let count = |steps| match steps {
            Steps::Fixed(steps) => Some(steps.into()),
            Steps::Column(column) => self.rows[at][&column].as_exact(),
        };
        let picked = match call.function {
            WindowFunction::Count(None) => Some(Value::Exact(frame.len() as i128)),
            WindowFunction::Count(Some(value)) => Some(over(Aggregation::Count, value)?),
            WindowFunction::Sum(value) => Some(over(Aggregation::Sum, value)?),
            WindowFunction::Extreme { value, greatest } => {
                Some(over(if greatest { Aggregation::Max } else { Aggregation::Min }, value)?)
            }
            WindowFunction::Recurrence { factor, term } => recurrence(values(factor), term.map(values)),
            WindowFunction::Combined(function, value) => Some(over(function, value)?),
            WindowFunction::Quantile { value, fraction, rounding, .. } => {
                let sorted = values(value).into_iter().filter(|it| *it != Value::Null).sorted_by(order).collect_vec();
                let (fraction, count) = (fraction.get(), sorted.len() as f64);
                let position = match rounding {
                    Rounding::Down => (fraction * (count - 1.0)).floor(),
                    Rounding::Up => (fraction * (count - 1.0)).ceil(),
                    Rounding::Cumulative => (fraction * count).ceil() - 1.0,
                };
                sorted.get(position as usize).cloned()
            }
            WindowFunction::CoMoment(x, y) => co_moment(values(x), values(y)),
            WindowFunction::Nth { value, number, skips_nulls } => count(number).and_then(|number: i128| {
                let values =
                    values(value).into_iter().filter(|value| !skips_nulls || *value != Value::Null).collect_vec();
                let position = if number < 0 { values.len() as i128 + number } else { number - 1 };
                values.get(usize::try_from(position).ok()?).cloned()
            }),
            WindowFunction::Shifted { value, by } => {
                count(by).and_then(|by| Some(self.rows.get(usize::try_from(at as i128 + by).ok()?)?[&value].clone()))
            }
            WindowFunction::List { value, keep, most, once } => {
                let kept = frame.iter().filter(|row| keep.is_none_or(|keep| row[&keep] == Value::Exact(1)));
                let items = kept.take(most.unwrap_or(u64::MAX) as usize).map(|row| row[&value].clone()).collect_vec();
                (!items.is_empty() && (at == 0 || !once)).then(|| Value::of_parts(self.dag[call.column].ty, &items))
            }
            WindowFunction::PeerGroup => Some(Value::Exact(self.groups[at])),
        };
        Ok(picked.unwrap_or(Value::Null))
    }
}

fn recurrence(factors: Vec<Value>, terms: Option<Vec<Value>>) -> Option<Value> {
    let start = u8::from(terms.is_none());
    factors.iter().enumerate().fold(None, |so_far: Option<Value>, (at, factor)| {
        let float =
            |value: Option<&Value>, or: u8| if let Some(Value::Float(it)) = value { it.get() } else { or.into() };
        let whole = |value: Option<&Value>, or: u8| value.and_then(Value::as_exact).unwrap_or(or.into());
        match (factor, terms.as_ref().map(|terms| &terms[at])) {
            (Value::Null, _) | (_, Some(Value::Null)) => so_far,
            (Value::Exact(factor), term) => {
                Some(Value::Exact(((factor * whole(so_far.as_ref(), start) + whole(term, 0)) as i64).into()))
            }
            (_, term) => Some(Value::float(float(Some(factor), 0) * float(so_far.as_ref(), start) + float(term, 0))),
        }
    })
}

fn co_moment(xs: Vec<Value>, ys: Vec<Value>) -> Option<Value> {
    let both = |pair| if let (Value::Float(x), Value::Float(y)) = pair { Some([x.get(), y.get()]) } else { None };
    let pairs = xs.into_iter().zip(ys).filter_map(both).collect_vec();
    let [x, y] = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<f64>() / pairs.len() as f64);
    (!pairs.is_empty()).then(|| Value::float(pairs.iter().map(|pair| (pair[0] - x) * (pair[1] - y)).sum()))
}
