//! Relations, and the operators that have at most one input.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::coerce::{DIGITS_KEY, plain_type};
use super::{Builder, Typed};
use crate::node::{ColumnId, Comparison, NodeId, Op, Rename, Scalar, Slice, SortOrder, TableSchema, Type, Value};
use crate::{Diagnostic, Result, node};

/// Rows with named and typed fields. Expressions over it may use any column that its node yields, not only those.
#[derive(Clone)]
pub struct Relation {
    pub node: NodeId,
    pub fields: Vec<Field>,
    /// The ordinal column, if the rows have an order.
    pub order: Option<ColumnId>,
}

#[derive(Clone, PartialEq)]
pub struct Field {
    /// Names may repeat, and so may columns.
    pub name: Arc<str>,
    /// There is none for a type that we lack. Such a field may pass through a query as long as nothing reads it.
    pub column: Option<ColumnId>,
    pub arrow: DataType,
}

/// A value to sort by, and the direction.
pub type SortKey = (NodeId, SortOrder);

pub fn sort_keys(ordering: Vec<(Typed, SortOrder)>) -> Vec<SortKey> {
    ordering.into_iter().map(|(key, direction)| (key.node, direction)).collect()
}

/// An item of a projection.
pub enum Projected {
    /// A field of the input, which is passed on without being read.
    Field(Field),
    Value(Typed),
}

pub fn table_schema(name: &str, schema: &Schema) -> TableSchema {
    let field = |it: &FieldRef| node::Field { name: it.name().clone(), ty: Type::from_arrow(it.data_type()) };
    TableSchema { name: name.into(), fields: schema.fields().iter().map(field).collect() }
}

impl Field {
    pub fn new(name: &str, column: ColumnId, arrow: DataType) -> Self {
        Self { name: name.into(), column: Some(column), arrow }
    }

    pub fn read(&self, cx: &mut Builder) -> Typed {
        match self.column {
            Some(column) => Typed { node: cx.dag.column(column), arrow: self.arrow.clone() },
            None => cx.lacking(format!("column `{}` of type {}", self.name, self.arrow)),
        }
    }
}

impl Relation {
    /// One row of no columns.
    pub fn one_row(cx: &mut Builder) -> Self {
        Self {
            node: cx.dag.add(Op::Values { columns: vec![], rows: [vec![]].into() }, []),
            fields: vec![],
            order: None,
        }
    }

    /// The columns of a stored table at these positions.
    pub fn scan(cx: &mut Builder, name: &str, schema: &Schema, positions: impl IntoIterator<Item = usize>) -> Self {
        let table = cx.dag.add_table(table_schema(name, schema));
        let (mut columns, mut fields) = (vec![], vec![]);
        for position in positions {
            let (name, arrow) = (schema.field(position).name(), plain_type(schema.field(position).data_type()));
            let column = Type::from_arrow(&arrow).map(|ty| cx.dag.new_column(name, ty));
            columns.extend(column.map(|column| (column, position)));
            cx.digit_columns.extend(column.filter(|_| schema.field(position).metadata().contains_key(DIGITS_KEY)));
            fields.push(Field { name: name.as_str().into(), column, arrow });
        }
        let order = Some(cx.dag.new_column("row", Type::Int64));
        Self { node: cx.dag.add(Op::Scan { table, columns, ordinal: order }, []), fields, order }
    }

    pub fn names(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.name.to_string()).collect()
    }

    /// Reads every field.
    pub fn values(&self, cx: &mut Builder) -> Vec<Typed> {
        self.fields.iter().map(|field| field.read(cx)).collect()
    }

    /// The ids behind the fields, each once.
    pub fn columns(&self) -> Vec<ColumnId> {
        self.fields.iter().filter_map(|field| field.column).unique().collect()
    }

    /// Gives new ids to the columns of the fields, and to some more. The caller's next node must carry out the renames.
    pub(super) fn rename(&mut self, cx: &mut Builder, more: Option<ColumnId>) -> Vec<Rename> {
        let renames = cx.dag.rename(self.columns().into_iter().chain(more));
        let new: FxHashMap<_, _> = renames.iter().map(|rename| (rename.from, rename.to)).collect();
        self.fields.iter_mut().flat_map(|field| &mut field.column).for_each(|column| *column = new[column]);
        renames
    }

    /// A column for each named value, which is computed unless the relation has it. The fields stay as they are.
    pub fn materialize<'n>(
        &mut self,
        cx: &mut Builder,
        values: impl IntoIterator<Item = (&'n str, Typed)>,
    ) -> Vec<ColumnId> {
        let own: FxHashSet<_> = cx.dag.output_columns(self.node).into_iter().collect();
        let mut computed = indexmap::IndexMap::<NodeId, ColumnId>::new();
        let column = |(name, value): (&str, Typed)| match cx.dag[value.node].op {
            Op::Column(column) if own.contains(&column) => column,
            _ => *computed.entry(value.node).or_insert_with(|| cx.dag.new_column(name, value.ty())),
        };
        let columns = values.into_iter().map(column).collect();
        self.node = cx.dag.map(self.node, computed.into_iter().map(|(value, column)| (column, value)));
        columns
    }

    /// These items in place of the fields.
    pub fn project(mut self, cx: &mut Builder, items: Vec<(Arc<str>, Projected)>) -> Self {
        let values = items.iter().filter_map(|(name, item)| match item {
            Projected::Value(value) => Some((&**name, value.clone())),
            Projected::Field(_) => None,
        });
        let mut columns = self.materialize(cx, values).into_iter();
        let field = |(name, item)| match item {
            Projected::Field(field) => Field { name, ..field },
            Projected::Value(value) => Field { name, column: columns.next(), arrow: value.arrow },
        };
        Self { fields: items.into_iter().map(field).collect(), ..self }
    }

    /// These items after the fields.
    pub fn extend(self, cx: &mut Builder, items: Vec<(Arc<str>, Projected)>) -> Self {
        let own = self.fields.iter().map(|field| (field.name.clone(), Projected::Field(field.clone())));
        let all = own.chain(items).collect();
        self.project(cx, all)
    }

    pub fn filter(self, cx: &mut Builder, condition: NodeId) -> Self {
        Self { node: cx.dag.filter(self.node, [condition]), ..self }
    }

    pub fn distinct(self, cx: &mut Builder) -> Self {
        // Reading the fields refuses those that cannot be compared.
        self.values(cx);
        Self { node: cx.dag.aggregate(self.node, self.columns(), []), order: None, ..self }
    }

    /// The first row of each value of `on`, by the sort keys or else in the input's own order.
    pub fn distinct_on(mut self, cx: &mut Builder, on: Vec<Typed>, keys: Vec<SortKey>) -> Self {
        let is_within = |(key, _): &SortKey| on.iter().all(|on| on.node != *key);
        let mut within = keys.iter().copied().unique_by(|(key, _)| *key).filter(is_within).collect_vec();
        within
            .extend(self.order.filter(|_| within.is_empty()).map(|order| (cx.dag.column(order), SortOrder::default())));
        let on = self.materialize(cx, on.into_iter().map(|key| ("key", key)));
        let number = cx.dag.new_column("number", Type::Int64);
        let numbered = cx.dag.number_rows(self.node, &on, within, number);
        let (number, zero) = (cx.dag.column(number), cx.dag.literal(0_i64));
        let is_first = cx.dag.compare(Comparison::Equal, number, zero);
        Self { node: numbered, order: None, ..self }.filter(cx, is_first).sort(cx, keys)
    }

    /// Without keys it changes nothing.
    pub fn sort(self, cx: &mut Builder, keys: Vec<SortKey>) -> Self {
        if keys.is_empty() {
            return self;
        }
        let (node, ordinal) = cx.dag.sort(self.node, keys.into_iter().unique_by(|(key, _)| *key), Slice::default());
        Self { node, order: Some(ordinal), ..self }
    }

    pub fn limit(self, cx: &mut Builder, slice: Slice) -> Self {
        let node = match cx.dag[self.node].op {
            _ if slice == Slice::default() => self.node,
            Op::Sort { ordinal, slice: whole } if whole == Slice::default() => {
                cx.dag.add(Op::Sort { ordinal, slice }, cx.dag[self.node].children.clone())
            }
            _ => cx.dag.add(Op::Limit { slice, order: self.order }, [self.node]),
        };
        Self { node, ..self }
    }
}

/// The rows that an `OFFSET` and a `LIMIT` keep.
pub fn slice(cx: &mut Builder, offset: Option<Typed>, count: Option<Typed>) -> Result<Slice> {
    let mut rows = |count: Option<Typed>, clause| count.map_or(Ok(None), |count| row_count(cx, &count, clause));
    Ok(Slice { offset: rows(offset, "OFFSET")?.unwrap_or(0), fetch: rows(count, "LIMIT")? })
}

/// The number of rows that the `LIMIT` or `OFFSET` named by `clause` gives, unless it is NULL.
pub fn row_count(cx: &mut Builder, count: &Typed, clause: &str) -> Result<Option<u64>> {
    match cx.literal_of(count.node) {
        Some(Scalar { value: Value::Null, .. }) => Ok(None),
        Some(&Scalar { value: Value::Exact(rows @ 0..), .. }) if count.is_whole() => {
            Ok(Some(rows.try_into().unwrap_or(u64::MAX)))
        }
        Some(other) => cx.invalid(format!("{clause} must be a whole number of rows, not {other}")),
        None => {
            let problem = Diagnostic::new(format!("{clause} with a parameter, or other than a constant"));
            cx.unsupported.push(problem.at(cx.span).with_help("write the number of rows into the query"));
            Ok(None)
        }
    }
}
