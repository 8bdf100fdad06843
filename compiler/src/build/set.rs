//! `VALUES`, `UNION`, `INTERSECT` and `EXCEPT`. The result of a set operation has the names of its first input.

use arrow::datatypes::DataType;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::coerce::{plain_type, unify};
use super::interval::{Term, cast_term, value_of};
use super::relation::{Field, Projected, Relation};
use super::{Builder, Typed};
use crate::Result;
use crate::node::{ColumnId, JoinKind, Op, Type};

/// One or more rows of expressions, in order, with a value for each name.
pub fn values(cx: &mut Builder, names: &[String], mut rows: Vec<Vec<Typed>>) -> Result<Relation> {
    if let Some(row) = rows.iter().find(|row| row.len() != names.len()) {
        return cx.invalid(format!("the rows of VALUES have {} and {} values", names.len(), row.len()));
    }
    (0_i64..).zip(&mut rows).for_each(|(number, row)| row.push(cx.literal(number)));
    let types = unify_columns(cx, &mut rows)?;
    let columns = new_columns(cx, names, &types);
    let constant = |item: &Typed| cx.literal_of(item.node).map(|scalar| scalar.value.clone());
    let node = match rows.iter().map(|row| row.iter().map(constant).collect()).collect() {
        Some(rows) => cx.dag.add(Op::Values { columns: columns.clone(), rows }, []),
        None => {
            let (mut inputs, mut sources) = (vec![], vec![]);
            for row in rows {
                let mut input = Relation::one_row(cx);
                sources.push(input.materialize(cx, row.into_iter().map(|item| ("value", item))));
                inputs.push(input.node);
            }
            cx.dag.add(Op::Union { columns: columns.clone(), sources }, inputs)
        }
    };
    Ok(Relation { node, order: columns.last().copied(), fields: fields_of(names, &columns, types) })
}

/// Any number of rows, whose values are cast to the types of their named columns.
pub fn typed_values(cx: &mut Builder, columns: &[(&str, DataType)], rows: Vec<Vec<Term>>) -> Result<Relation> {
    if rows.is_empty() {
        let (nulls, never) = (vec![Term::Value(cx.null()); columns.len()], cx.dag.literal(false));
        return typed_values(cx, columns, vec![nulls]).map(|row| row.filter(cx, never));
    }
    if let Some(row) = rows.iter().find(|row| row.len() != columns.len()) {
        return cx.invalid(format!("a row of {} values is in a table of {} columns", row.len(), columns.len()));
    }
    let mut cast =
        |(term, (_, to)): (_, &(_, _))| cast_term(cx, term, &plain_type(to), false).map(|it| value_of(cx, it));
    let rows = rows.into_iter().map(|row| row.into_iter().zip(columns).map(&mut cast).collect()).try_collect()?;
    values(cx, &columns.iter().map(|(name, _)| name.to_string()).collect_vec(), rows)
}

/// All the rows of one or more inputs.
pub fn union_all(cx: &mut Builder, mut inputs: Vec<Relation>) -> Result<Relation> {
    let (Aligned { sources, types }, names) = (align(cx, &mut inputs)?, inputs[0].names());
    let columns = new_columns(cx, &names, &types);
    let fields = fields_of(&names, &columns, types);
    let node = cx.dag.add(Op::Union { columns, sources }, inputs.iter().map(|input| input.node));
    Ok(Relation { node, fields, order: None })
}

/// The same, with the columns matched by their names in any letter case. An input has NULLs in those that it lacks.
pub fn union_by_name(cx: &mut Builder, inputs: Vec<Relation>) -> Result<Relation> {
    if let Some(name) =
        inputs.iter().find_map(|it| it.names().into_iter().duplicates_by(|name| name.to_lowercase()).next())
    {
        return cx.invalid(format!("a side of UNION BY NAME has two columns named `{name}`"));
    }
    let names = inputs.iter().flat_map(Relation::names).unique_by(|name| name.to_lowercase()).collect_vec();
    let widen = |input: Relation| {
        let mut own: FxHashMap<_, _> = input.fields.iter().map(|it| (it.name.to_lowercase(), it.clone())).collect();
        let item = |name: &String| match own.remove(&name.to_lowercase()) {
            Some(field) => (name.as_str().into(), Projected::Field(field)),
            None => (name.as_str().into(), Projected::Value(cx.null())),
        };
        let items = names.iter().map(item).collect();
        input.project(cx, items)
    };
    let inputs = inputs.into_iter().map(widen).collect();
    union_all(cx, inputs)
}

pub fn intersect(cx: &mut Builder, left: Relation, right: Relation, all: bool) -> Result<Relation> {
    match_rows(cx, JoinKind::Semi, left, right, all)
}

pub fn except(cx: &mut Builder, left: Relation, right: Relation, all: bool) -> Result<Relation> {
    match_rows(cx, JoinKind::Anti, left, right, all)
}

/// With `all`, the n-th copy of a row matches only the n-th copy on the other side.
fn match_rows(cx: &mut Builder, kind: JoinKind, left: Relation, right: Relation, all: bool) -> Result<Relation> {
    let mut sides = [if all { left } else { left.distinct(cx) }, right];
    let own = sides[0].values(cx);
    let Aligned { mut sources, types } = align(cx, &mut sides)?;
    let is_rounded = own.iter().zip(&types).any(|(own, to)| own.ty().is_exact() && to.is_floating());
    let fields = fields_of(&sides[0].names(), &sources[0], types);
    if all {
        for (side, source) in sides.iter_mut().zip(&mut sources) {
            let copy = cx.dag.new_column("copy", Type::Int64);
            side.node = cx.dag.number_rows(side.node, source, vec![], copy);
            source.push(copy);
        }
    } else if is_rounded {
        // Distinct numbers may have become one float.
        sides[0].node = cx.dag.aggregate(sides[0].node, sources[0].iter().copied().unique().collect(), []);
    }
    let node = cx.dag.join_on_same(kind, sides.map(|side| side.node), [&sources[0], &sources[1]]);
    Ok(Relation { node, fields, order: None })
}

/// Relations whose columns have been brought to common types.
pub(super) struct Aligned {
    pub sources: Vec<Vec<ColumnId>>,
    pub types: Vec<DataType>,
}

pub(super) fn align(cx: &mut Builder, inputs: &mut [Relation]) -> Result<Aligned> {
    if let Some((a, b)) = inputs.iter().map(|input| input.fields.len()).tuple_windows().find(|(a, b)| a != b) {
        return cx.invalid(format!("the sides of a set operation have {a} and {b} columns"));
    }
    let mut rows = vec![];
    for input in inputs.iter() {
        let mut row = input.values(cx);
        // A literal or a parameter in the select list takes its type from the other inputs.
        if cx.dag[input.node].op == Op::Map {
            for (column, value) in cx.dag.definitions(cx.dag[input.node].children[1]) {
                if matches!(cx.dag[value].op, Op::Literal(_) | Op::Parameter(..)) {
                    let items = row.iter_mut().filter(|item| cx.dag[item.node].op == Op::Column(column));
                    items.for_each(|item| item.node = value);
                }
            }
        }
        rows.push(row);
    }
    let types = unify_columns(cx, &mut rows)?;
    let mut sources = vec![];
    for (input, row) in inputs.iter_mut().zip(rows) {
        let names = input.names();
        sources.push(input.materialize(cx, names.iter().map(String::as_str).zip(row)));
    }
    Ok(Aligned { sources, types })
}

fn unify_columns(cx: &mut Builder, rows: &mut [Vec<Typed>]) -> Result<Vec<DataType>> {
    let mut types = vec![];
    for at in 0..rows.first().map_or(0, Vec::len) {
        let (nodes, arrow) = unify(cx, rows.iter().map(|row| row[at].clone()).collect())?;
        rows.iter_mut().zip(nodes).for_each(|(row, node)| row[at] = Typed { node, arrow: arrow.clone() });
        types.push(arrow);
    }
    Ok(types)
}

/// A type past the last name is the ordinal's.
pub(super) fn new_columns(cx: &mut Builder, names: &[String], types: &[DataType]) -> Vec<ColumnId> {
    let column = |(name, arrow)| cx.dag.new_column(name, Type::from_arrow(arrow).unwrap_or(Type::Bool));
    names.iter().map(String::as_str).chain(["row"]).zip(types).map(column).collect()
}

pub(super) fn fields_of(names: &[String], columns: &[ColumnId], types: Vec<DataType>) -> Vec<Field> {
    names.iter().zip(columns).zip(types).map(|((name, &column), arrow)| Field::new(name, column, arrow)).collect()
}
