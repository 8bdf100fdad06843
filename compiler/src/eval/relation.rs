//! Whole plans over small tables in memory: nested loops, and a subquery run afresh for each row.

mod recursion;
mod window;

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::scalar::{boolean, connect, fit};
use super::{Failure, Outcome, Row, operate, order};
use crate::node::{
    Aggregation, ColumnId, Dag, JoinKind, Node, NodeId, Op, Plan, Rename, Slice, SortOrder, Type, Value,
};

/// What a plan reads.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// The rows of each table by its name, with values in the order of its schema.
    pub tables: BTreeMap<String, Vec<Vec<Value>>>,
    pub parameters: BTreeMap<String, Value>,
}

/// The plan's result: a row of output values each, in the plan's order if it has one.
pub fn run(plan: &Plan, inputs: &Inputs) -> Outcome<Vec<Vec<Value>>> {
    let rows = evaluate(&plan.dag, plan.root, inputs)?;
    rows.iter().map(|row| plan.outputs().iter().map(|output| get(row, output.column)).collect()).collect()
}

/// The rows of any relation that does not depend on an enclosing query.
pub fn evaluate(dag: &Dag, relation: NodeId, inputs: &Inputs) -> Outcome<Vec<Row>> {
    Scope { dag, inputs, row: &Row::new(), outer: None, lists: &Lists::default(), shared: None, work: &[] }
        .rows(relation)
}

/// The value of an expression for one row.
pub fn evaluate_expression(dag: &Dag, expression: NodeId, row: &Row, inputs: &Inputs) -> Outcome {
    let shared = shared_parts(dag, expression);
    Scope { dag, inputs, row, outer: None, lists: &Lists::default(), shared: Some(&shared), work: &[] }
        .value(expression)
}

/// The values of an expression for these values of its only column. A list of literals is not read again for each.
pub(crate) fn evaluate_for_each(
    dag: &Dag,
    expression: NodeId,
    column: ColumnId,
    values: &[&Value],
) -> Outcome<Vec<Value>> {
    let literal = |item: &NodeId| match &dag[*item].op {
        // Equal floats may differ in their bits.
        Op::Literal(scalar) if !scalar.ty.is_float() => Some(&scalar.value),
        _ => None,
    };
    let list = |node: NodeId| match (&dag[node].op, &dag[node].children[..]) {
        (Op::InList, [_, items @ ..]) if !items.is_empty() => {
            Some((node, items.iter().map(literal).collect::<Option<_>>()?))
        }
        _ => None,
    };
    let (lists, inputs) = (&dag.pre_order(expression).filter_map(list).collect(), &Inputs::default());
    let blank = shared_parts(dag, expression);
    let mut row = Row::new();
    let value = |&value: &&Value| {
        row.insert(column, value.clone());
        let shared = blank.clone();
        Scope { dag, inputs, row: &row, outer: None, lists, shared: Some(&shared), work: &[] }.value(expression)
    };
    values.iter().map(value).collect()
}

/// The items of some `InList` nodes.
type Lists<'a> = FxHashMap<NodeId, FxHashSet<&'a Value>>;

/// For one row, the value of each part of an expression that has several parents. Nesting can share a part
/// exponentially often.
type SharedParts = FxHashMap<NodeId, OnceCell<Outcome>>;

fn shared_parts(dag: &Dag, expression: NodeId) -> SharedParts {
    let operands = dag.pre_order(expression).flat_map(|node| &dag[node].children).copied();
    operands.filter(|&node| !dag[node].children.is_empty()).duplicates().map(|node| (node, OnceCell::new())).collect()
}

const NO_COLUMN: Failure = Failure::Malformed("a column is used where it does not exist");

fn get(row: &Row, column: ColumnId) -> Outcome {
    row.get(&column).cloned().ok_or(NO_COLUMN)
}

fn with(mut row: Row, more: impl IntoIterator<Item = (ColumnId, Value)>) -> Row {
    row.extend(more);
    row
}

/// The renamed columns of a row, or NULLs in place of a missing row.
fn renamed(row: Option<&Row>, renames: &[Rename]) -> Outcome<Row> {
    renames.iter().map(|rename| Ok((rename.to, row.map_or(Ok(Value::Null), |row| get(row, rename.from))?))).collect()
}

fn sliced(rows: impl IntoIterator<Item = Row>, slice: Slice) -> Vec<Row> {
    rows.into_iter().skip(slice.offset as usize).take(slice.fetch.map_or(usize::MAX, |fetch| fetch as usize)).collect()
}

fn ranked(mut rows: Vec<Row>, by: Option<ColumnId>) -> Outcome<Vec<Row>> {
    if let Some(by) = by {
        rows.iter().try_for_each(|row| get(row, by).map(drop))?;
        rows.sort_by(|a, b| order(&a[&by], &b[&by]));
    }
    Ok(rows)
}

/// The current row, inside those of the enclosing queries.
#[derive(Clone, Copy)]
struct Scope<'a> {
    dag: &'a Dag,
    inputs: &'a Inputs,
    row: &'a Row,
    outer: Option<&'a Scope<'a>>,
    lists: &'a Lists<'a>,
    shared: Option<&'a SharedParts>,
    /// The work table of the nearest recursive query.
    work: &'a [Vec<Value>],
}

impl Scope<'_> {
    fn at<'a>(&'a self, row: &'a Row) -> Scope<'a> {
        Scope { row, outer: Some(self), shared: None, ..*self }
    }

    fn value(&self, expression: NodeId) -> Outcome {
        match self.shared.and_then(|shared| shared.get(&expression)) {
            Some(known) => known.get_or_init(|| self.compute(expression)).clone(),
            None => self.compute(expression),
        }
    }

    fn compute(&self, expression: NodeId) -> Outcome {
        let Node { op, children } = &self.dag[expression];
        crate::deeper(|| match op {
            Op::Column(column) => std::iter::successors(Some(self), |scope| scope.outer)
                .find_map(|scope| scope.row.get(column).cloned())
                .ok_or(NO_COLUMN),
            Op::Parameter(name, _) => {
                self.inputs.parameters.get(&**name).cloned().ok_or(Failure::Malformed("a parameter has no value"))
            }
            Op::Exists => Ok(boolean(!self.rows(children[0])?.is_empty())),
            Op::ScalarSubquery(column) => match &self.rows(children[0])?[..] {
                [] => Ok(Value::Null),
                [row] => get(row, *column),
                _ => Err(Failure::SeveralRows),
            },
            Op::AnyRow => connect(true, self.rows(children[0])?.iter().map(|row| self.at(row).value(children[1]))),
            Op::Define(_) | Op::SortKey(_) => self.value(children[0]),
            Op::InList if self.lists.contains_key(&expression) => {
                let (value, items) = (self.value(children[0])?, &self.lists[&expression]);
                let is_found = items.contains(&value);
                let is_unknown = value == Value::Null || !is_found && items.contains(&Value::Null);
                Ok(if is_unknown { Value::Null } else { boolean(is_found) })
            }
            _ => {
                let first = children.first().and_then(|&child| self.dag.type_of(child)).unwrap_or(Type::Bool);
                operate(op, first, children.len(), &mut |at| self.value(children[at]))
            }
        })
    }

    fn holds(&self, predicate: NodeId) -> Outcome<bool> {
        for conjunct in self.dag.conjuncts(predicate) {
            if self.value(conjunct)? != boolean(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn rows(&self, relation: NodeId) -> Outcome<Vec<Row>> {
        let Node { op, children } = &self.dag[relation];
        let input = |at: usize| crate::deeper(|| self.rows(children[at]));
        match op {
            Op::Scan { table, columns, ordinal } => {
                let rows = self.inputs.tables.get(&self.dag[*table].name);
                let rows = rows.ok_or(Failure::Malformed("a table has no rows given"))?.iter().zip(0..);
                let row = |(values, number): (&Vec<Value>, i128)| {
                    let fields = columns.iter().map(|&(column, at)| Some((column, values.get(at)?.clone())));
                    let ordinal = ordinal.map(|ordinal| (ordinal, Value::Exact(number)));
                    Ok(with(fields.collect::<Option<_>>().ok_or(NO_COLUMN)?, ordinal))
                };
                rows.map(row).collect()
            }
            Op::Values { columns, rows } => {
                Ok(rows.iter().map(|row| columns.iter().copied().zip(row.iter().cloned()).collect()).collect())
            }
            Op::Filter => {
                let kept = |row: Row| Ok(self.at(&row).holds(children[1])?.then_some(row));
                input(0)?.into_iter().map(kept).flatten_ok().collect()
            }
            Op::Map => {
                let extended = |row: Row| {
                    let values = self.dag.definitions(children[1]);
                    let values = values.map(|(column, value)| Ok((column, self.at(&row).value(value)?)));
                    let values = values.collect::<Outcome<Row>>()?;
                    Ok(with(row, values))
                };
                input(0)?.into_iter().map(extended).collect()
            }
            Op::Repeat { number } => {
                let copies = |row: Row| {
                    let count = self.at(&row).value(children[1])?.as_exact().unwrap_or(0);
                    Ok((0..count).map(move |copy| with(row.clone(), [(*number, Value::Exact(copy))])))
                };
                input(0)?.into_iter().map(copies).flatten_ok().collect()
            }
            Op::Join(kind) => self.join(kind, input(0)?, &input(1)?, children[2]),
            Op::Aggregate { keys } => self.aggregate(input(0)?, keys, children[1]),
            Op::Sort { ordinal, slice } => {
                let rows = self.sort(input(0)?, &self.dag[children[1]].children)?.into_iter().zip(0..);
                Ok(sliced(rows.map(|(row, rank)| with(row, [(*ordinal, Value::Exact(rank))])), *slice))
            }
            Op::Window(window) => window::apply(self.dag, window, input(0)?),
            Op::Limit { slice, order } => Ok(sliced(ranked(input(0)?, *order)?, *slice)),
            Op::Union { columns, sources } => {
                let mut rows = vec![];
                for (at, source) in sources.iter().enumerate() {
                    let renames = Rename::pairs(source, columns);
                    for row in input(at)? {
                        rows.push(renamed(Some(&row), &renames)?);
                    }
                }
                Ok(rows)
            }
            Op::Reference(renames) => input(0)?.iter().map(|row| renamed(Some(row), renames)).collect(),
            Op::Series { ordinal, rows } => {
                Ok((0..*rows).map(|at| Row::from_iter([(*ordinal, Value::Exact(at.into()))])).collect())
            }
            Op::Recursive(recursion) => self.recursive(recursion, input(0)?, children[1]),
            Op::WorkTable(table) => Ok(self
                .work
                .iter()
                .map(|row| table.columns.iter().copied().zip(row.iter().cloned()).collect())
                .collect()),
            Op::Output { order, .. } => ranked(input(0)?, *order),
            _ => Err(Failure::Malformed("an expression stands in place of a relation")),
        }
    }

    fn join(&self, kind: &JoinKind, lefts: Vec<Row>, rights: &[Row], predicate: NodeId) -> Outcome<Vec<Row>> {
        if lefts.first().zip(rights.first()).is_some_and(|(a, b)| a.keys().any(|column| b.contains_key(column))) {
            return Err(Failure::Malformed("the sides of a join share a column"));
        }
        let (mut rows, mut matched) = (vec![], vec![false; rights.len()]);
        for row in lefts {
            let mut matches = vec![];
            for (other, matched) in rights.iter().zip(&mut matched) {
                if self.at(&row).at(other).holds(predicate)? {
                    matches.push(other);
                    *matched = true;
                }
            }
            let padded = || matches.iter().copied().map(Some).pad_using(1, |_| None);
            match kind {
                JoinKind::Inner => rows.extend(matches.iter().map(|&other| with(row.clone(), other.clone()))),
                JoinKind::Semi => rows.extend((!matches.is_empty()).then_some(row)),
                JoinKind::Anti => rows.extend(matches.is_empty().then_some(row)),
                JoinKind::Mark(mark) => rows.push(with(row, [(*mark, boolean(!matches.is_empty()))])),
                JoinKind::Single(_) if matches.len() > 1 => return Err(Failure::SeveralRows),
                JoinKind::Left(right) | JoinKind::Single(right) => {
                    for other in padded() {
                        rows.push(with(row.clone(), renamed(other, right)?));
                    }
                }
                JoinKind::Full { left, right } => {
                    for other in padded() {
                        rows.push(with(renamed(Some(&row), left)?, renamed(other, right)?));
                    }
                }
            }
        }
        if let JoinKind::Full { left, right } = kind {
            for (other, _) in rights.iter().zip(matched).filter(|(_, matched)| !matched) {
                rows.push(with(renamed(None, left)?, renamed(Some(other), right)?));
            }
        }
        Ok(rows)
    }

    fn aggregate(&self, mut rows: Vec<Row>, keys: &[ColumnId], list: NodeId) -> Outcome<Vec<Row>> {
        for &key in keys {
            rows = ranked(rows, Some(key))?;
        }
        let groups = match keys {
            [] => vec![&rows[..]],
            _ => rows.chunk_by(|a, b| keys.iter().all(|key| order(&a[key], &b[key]).is_eq())).collect(),
        };
        let summary = |group: &[Row]| {
            let keys = keys.iter().map(|key| Ok((*key, group[0][key].clone())));
            let values = self.dag.definitions(list).map(|(column, value)| Ok((column, self.fold(value, group)?)));
            keys.chain(values).collect()
        };
        groups.into_iter().map(summary).collect()
    }

    fn fold(&self, aggregation: NodeId, group: &[Row]) -> Outcome {
        let Node { op: Op::Aggregation { function, distinct, ty }, children } = &self.dag[aggregation] else {
            return Err(Failure::Malformed("an aggregate defines something other than an aggregation"));
        };
        if let (Aggregation::First, [value, condition, keys @ ..]) = (function, &children[..]) {
            let counted = |row: &Row| Ok(self.at(row).holds(*condition)?.then(|| row.clone()));
            let rows = self.sort(group.iter().map(counted).flatten_ok().collect::<Outcome<_>>()?, keys)?;
            let values: Vec<Value> = rows.iter().map(|row| self.at(row).value(*value)).try_collect()?;
            return Ok(values.into_iter().next().unwrap_or(Value::Null));
        }
        let argument = |row| children.first().map_or(Ok(boolean(true)), |&argument| self.at(row).value(argument));
        let values: Vec<Value> = group.iter().map(argument).try_collect()?;
        summarise(*function, *distinct, *ty, values)
    }

    fn sort(&self, mut rows: Vec<Row>, keys: &[NodeId]) -> Outcome<Vec<Row>> {
        for &key in keys.iter().rev() {
            let Op::SortKey(direction) = self.dag[key].op else {
                return Err(Failure::Malformed("a sort lists something other than a key"));
            };
            let keyed = rows.into_iter().map(|row| Ok((self.at(&row).value(key)?, row)));
            let mut keyed = keyed.collect::<Outcome<Vec<_>>>()?;
            keyed.sort_by(|(a, _), (b, _)| directed(a, b, direction));
            rows = keyed.into_iter().map(|(_, row)| row).collect();
        }
        Ok(rows)
    }
}

fn summarise(function: Aggregation, distinct: bool, ty: Type, mut values: Vec<Value>) -> Outcome {
    let rows = values.len();
    values.retain(|value| *value != Value::Null);
    values.sort_by(order);
    if distinct {
        values.dedup_by(|a, b| order(a, b).is_eq());
    }
    match (function, values.first().zip(values.last())) {
        (Aggregation::Count, _) => Ok(Value::Exact(values.len() as i128)),
        (Aggregation::First, _) => Err(Failure::Malformed("`first` has no condition")),
        (_, None) => Ok(Value::Null),
        (Aggregation::Any, Some((least, most))) if order(least, most).is_ne() || values.len() < rows => {
            Err(Failure::Malformed("the argument of `any` differs within a group"))
        }
        (Aggregation::Min | Aggregation::Any, Some((least, _))) => Ok(least.clone()),
        (Aggregation::Max, Some((_, most))) => Ok(most.clone()),
        (Aggregation::BitOr, _) => Ok(Value::Exact(values.iter().filter_map(Value::as_exact).fold(0, |a, b| a | b))),
        (Aggregation::BitXor, _) => Ok(Value::Exact(values.iter().filter_map(Value::as_exact).fold(0, |a, b| a ^ b))),
        (Aggregation::Product, _) => {
            Ok(Value::float(values.iter().map(|it| if let Value::Float(it) = it { it.get() } else { 1.0 }).product()))
        }
        (Aggregation::Sum, Some((Value::Float(_), _))) => {
            let float = |value: &Value| if let Value::Float(value) = value { value.get() } else { 0.0 };
            Ok(Value::float(values.iter().map(float).sum()))
        }
        (Aggregation::Sum, _) => {
            // Only the total has to fit, so wraps in opposite directions cancel.
            let (total, wraps) = values.iter().filter_map(Value::as_exact).fold((0_i128, 0), |(sum, wraps), next| {
                let (sum, wrapped) = sum.overflowing_add(next);
                (sum, wraps + i128::from(wrapped) * next.signum())
            });
            fit((wraps == 0).then_some(total), ty)
        }
    }
}

/// The order of two values under a sort key.
fn directed(a: &Value, b: &Value, direction: SortOrder) -> Ordering {
    let has_null = *a == Value::Null || *b == Value::Null;
    let reversed = if has_null { !direction.nulls_first } else { direction.descending };
    if reversed { order(b, a) } else { order(a, b) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::Arithmetic;

    #[test]
    fn a_shared_part_is_evaluated_once_for_each_row() {
        let mut dag = Dag::default();
        let column = dag.new_column("x", Type::Int64);
        let x = dag.column(column);
        let doubled = (0..60).fold(x, |x, _| dag.add(Op::Arithmetic(Arithmetic::Add, Type::Int64), [x, x]));
        let (one, three) = (Value::Exact(1), Value::Exact(3));
        let expected = vec![Value::Exact(1 << 60), Value::Null, Value::Exact(3 << 60)];
        assert_eq!(evaluate_for_each(&dag, doubled, column, &[&one, &Value::Null, &three]), Ok(expected));
        let row = Row::from([(column, one)]);
        assert_eq!(evaluate_expression(&dag, doubled, &row, &Inputs::default()), Ok(Value::Exact(1 << 60)));
    }
}
