//! `VALUES`, `UNION`, `INTERSECT` and `EXCEPT`.

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, JoinType};
use datafusion_expr::{Distinct, Expr, Join, LogicalPlan, Union, Values};
use itertools::Itertools;

use super::scope::{Content, Relation, Scope};
use super::{Translator, Typed, shown};
use crate::Result;
use crate::node::{ColumnId, JoinKind, Op, Type};

/// Relations whose columns have been brought to common types.
struct Aligned {
    sources: Vec<Vec<ColumnId>>,
    types: Vec<DataType>,
}

impl Translator<'_> {
    pub(super) fn values(&mut self, values: &Values) -> Result<Relation> {
        let mut rows = vec![];
        for (number, row) in (0..).zip(&values.values) {
            let mut items = vec![];
            for item in row {
                // The user's casts lie under notes. A bare one is the binder's coercion, which we do ourselves.
                let item = if let Expr::Cast(cast) = item { &cast.expr } else { item };
                items.push(self.expression(item, &Scope::default())?);
            }
            items.push(Typed { node: self.dag.literal(number), arrow: DataType::Int64 });
            rows.push(items);
        }
        let types = self.unify_columns(&mut rows)?;
        let columns = self.new_columns(&values.schema, &types);
        let constant = |item: &Typed| self.literal_of(item.node).map(|scalar| scalar.value.clone());
        let node = match rows.iter().map(|row| row.iter().map(constant).collect()).collect() {
            Some(rows) => self.dag.add(Op::Values { columns: columns.clone(), rows }, []),
            None => {
                let (mut inputs, mut sources) = (vec![], vec![]);
                for row in rows {
                    let mut input = self.one_row();
                    sources.push(self.materialize(&mut input, row.into_iter().map(|item| ("value", item))));
                    inputs.push(input.node);
                }
                self.dag.add(Op::Union { columns: columns.clone(), sources }, inputs)
            }
        };
        Ok(Relation { node, order: columns.last().copied(), scope: scope_of(&values.schema, &columns, types) })
    }

    pub(super) fn union(&mut self, union: &Union) -> Result<Relation> {
        // The binder nests a run of UNION ALL, and a flat one copies each row once.
        let (mut inputs, mut stack) = (vec![], union.inputs.iter().rev().collect_vec());
        while let Some(input) = stack.pop() {
            match &**input {
                LogicalPlan::Union(inner) => stack.extend(inner.inputs.iter().rev()),
                input => inputs.push(self.relation(input)?),
            }
        }
        let Aligned { sources, types } = self.align(&mut inputs)?;
        let columns = self.new_columns(&union.schema, &types);
        let scope = scope_of(&union.schema, &columns, types);
        let node = self.dag.add(Op::Union { columns, sources }, inputs.iter().map(|input| input.node));
        Ok(Relation { node, scope, order: None })
    }

    /// The binder gives a semi or anti join, whose left side is distinct unless the operation has `ALL`. With `ALL`,
    /// the n-th copy of a row matches only the n-th copy on the other side.
    pub(super) fn intersect_or_except(&mut self, join: &Join) -> Result<Relation> {
        let mut sides = [self.relation(&join.left)?, self.relation(&join.right)?];
        let left: Vec<_> = sides[0].scope.fields.iter().map(|field| self.read(field)).try_collect()?;
        let Aligned { mut sources, types } = self.align(&mut sides)?;
        let is_rounded = left.iter().zip(&types).any(|(own, to)| own.ty().is_exact() && to.is_floating());
        let scope = scope_of(&join.schema, &sources[0], types);
        if !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_))) {
            for (side, source) in sides.iter_mut().zip(&mut sources) {
                let copy = self.dag.new_column("copy", Type::Int64);
                side.node = self.dag.number_rows(side.node, source, vec![], copy);
                source.push(copy);
            }
        } else if is_rounded {
            // Distinct numbers may have become one float.
            sides[0].node = self.dag.aggregate(sides[0].node, sources[0].iter().copied().unique().collect(), []);
        }
        let same = self.dag.all_same(&sources[0], &sources[1]);
        let predicate = self.dag.and(same);
        let kind = if join.join_type == JoinType::LeftSemi { JoinKind::Semi } else { JoinKind::Anti };
        Ok(Relation { node: self.dag.join(kind, sides[0].node, sides[1].node, predicate), scope, order: None })
    }

    fn align(&mut self, inputs: &mut [Relation]) -> Result<Aligned> {
        let mut rows = vec![];
        for input in inputs.iter() {
            let mut row: Vec<Typed> = input.scope.fields.iter().map(|field| self.read(field)).try_collect()?;
            // A literal or a parameter in the select list takes its type from the other inputs.
            if self.dag[input.node].op == Op::Map {
                for (column, value) in self.dag.definitions(self.dag[input.node].children[1]) {
                    if matches!(self.dag[value].op, Op::Literal(_) | Op::Parameter(..)) {
                        let items = row.iter_mut().filter(|item| self.dag[item.node].op == Op::Column(column));
                        items.for_each(|item| item.node = value);
                    }
                }
            }
            rows.push(row);
        }
        let types = self.unify_columns(&mut rows)?;
        let mut sources = vec![];
        for (input, row) in inputs.iter_mut().zip(rows) {
            let names = input.scope.fields.iter().map(|field| field.name.clone()).collect_vec();
            sources.push(self.materialize(input, names.iter().map(String::as_str).zip(row)));
        }
        Ok(Aligned { sources, types })
    }

    fn unify_columns(&mut self, rows: &mut [Vec<Typed>]) -> Result<Vec<DataType>> {
        let mut types = vec![];
        for at in 0..rows.first().map_or(0, Vec::len) {
            let (nodes, arrow) = self.unify(rows.iter().map(|row| row[at].clone()).collect())?;
            rows.iter_mut().zip(nodes).for_each(|(row, node)| row[at] = Typed { node, arrow: arrow.clone() });
            types.push(arrow);
        }
        Ok(types)
    }

    /// A type past the schema's end is the ordinal's.
    fn new_columns(&mut self, schema: &DFSchema, types: &[DataType]) -> Vec<ColumnId> {
        let names = schema.fields().iter().map(|field| shown(field.name())).chain(["row"]);
        let column = |(name, arrow)| self.dag.new_column(name, Type::from_arrow(arrow).unwrap_or(Type::Bool));
        names.zip(types).map(column).collect()
    }
}

fn scope_of(schema: &DFSchema, columns: &[ColumnId], types: Vec<DataType>) -> Scope {
    Scope::new(schema, columns.iter().zip(types).map(|(&column, arrow)| Content::Column(column, arrow)))
}
