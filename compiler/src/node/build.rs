//! The Rust builder: a method for each common node, for front ends, rewrites and plans written by hand.
//!
//! ```
//! # use planfuse_compiler::node::*;
//! let mut dag = Dag::default();
//! let fields = vec![Field { name: "price".into(), ty: Some(Type::Int64) }];
//! let table = dag.add_table(TableSchema { name: "orders".into(), fields });
//! let (orders, columns) = dag.scan(table);
//! let (price, floor) = (dag.column(columns[0]), dag.literal(100));
//! let dear = dag.compare(Comparison::Greater, price, floor);
//! let filtered = dag.filter(orders, [dear]);
//! let plan = dag.into_plan(filtered, &columns, None);
//! assert_eq!(plan.to_string(), "Output price#0\n  Filter price#0 > 100\n    Scan orders [price#0]\n");
//! ```

use itertools::Itertools;

use super::{
    Aggregation, ColumnId, Comparison, Dag, JoinKind, NodeId, Op, OutputColumn, Plan, Rename, Scalar, Slice, SortOrder,
    TableId, Type,
};

impl Dag {
    /// Like [`Dag::add`], but keeps `And` and `Or` flat.
    pub fn add_flat(&mut self, op: Op, children: &[NodeId]) -> NodeId {
        if !matches!(op, Op::And | Op::Or) {
            return self.add(op, children.iter().copied());
        }
        let neutral = self.literal(op == Op::And);
        let operands =
            |child: &NodeId| if self[*child].op == op { self[*child].children.clone() } else { vec![*child] };
        let flat = children.iter().flat_map(operands).filter(|&operand| operand != neutral).unique().collect_vec();
        match flat[..] {
            [] => neutral,
            [only] => only,
            _ => self.add(op, flat),
        }
    }

    pub fn literal(&mut self, value: impl Into<Scalar>) -> NodeId {
        self.add(Op::Literal(value.into()), [])
    }

    pub fn column(&mut self, column: ColumnId) -> NodeId {
        self.add(Op::Column(column), [])
    }

    pub fn cast(&mut self, value: NodeId, ty: Type) -> NodeId {
        if self.type_of(value) == Some(ty.stored()) { value } else { self.add(Op::Cast(ty), [value]) }
    }

    pub fn compare(&mut self, comparison: Comparison, a: NodeId, b: NodeId) -> NodeId {
        self.add(Op::Compare(comparison), [a, b])
    }

    pub fn and(&mut self, operands: impl IntoIterator<Item = NodeId>) -> NodeId {
        self.add_flat(Op::And, &operands.into_iter().collect_vec())
    }

    pub fn or(&mut self, operands: impl IntoIterator<Item = NodeId>) -> NodeId {
        self.add_flat(Op::Or, &operands.into_iter().collect_vec())
    }

    pub fn not(&mut self, value: NodeId) -> NodeId {
        self.add(Op::Not, [value])
    }

    pub fn is_null(&mut self, value: NodeId) -> NodeId {
        self.add(Op::IsNull, [value])
    }

    pub fn aggregation(&mut self, function: Aggregation, argument: Option<NodeId>, ty: Type) -> NodeId {
        self.add(Op::Aggregation { function, distinct: false, ty }, argument)
    }

    /// An [`Aggregation::First`] of the type of its value.
    pub fn first(&mut self, value: NodeId, condition: NodeId, keys: &[(NodeId, SortOrder)]) -> NodeId {
        let ty = self.type_of(value).unwrap_or(Type::Bool);
        let keys = keys.iter().map(|&(key, order)| self.add(Op::SortKey(order), [key])).collect_vec();
        let first = Op::Aggregation { function: Aggregation::First, distinct: false, ty };
        self.add(first, [value, condition].into_iter().chain(keys))
    }

    /// The column that some definitions have for a value. They get one if they have none.
    pub(crate) fn column_for(
        &mut self,
        definitions: &mut Vec<(ColumnId, NodeId)>,
        name: &str,
        value: NodeId,
    ) -> NodeId {
        let column = definitions.iter().find(|(_, known)| *known == value).map(|it| it.0).unwrap_or_else(|| {
            let column = self.new_column(name, self.type_of(value).unwrap_or(Type::Bool));
            definitions.push((column, value));
            column
        });
        self.column(column)
    }

    /// A `List` of `Define`.
    pub fn define(&mut self, definitions: impl IntoIterator<Item = (ColumnId, NodeId)>) -> NodeId {
        let items = definitions.into_iter().map(|(column, value)| self.add(Op::Define(column), [value])).collect_vec();
        self.add(Op::List, items)
    }

    /// A scan of every usable column of a table, with their new ids.
    pub fn scan(&mut self, table: TableId) -> (NodeId, Vec<ColumnId>) {
        let fields = self[table].fields.clone().into_iter().enumerate();
        let columns = fields.filter_map(|(at, field)| Some((self.new_column(field.name, field.ty?), at))).collect_vec();
        let ids = columns.iter().map(|(column, _)| *column).collect();
        (self.add(Op::Scan { table, columns, ordinal: None }, []), ids)
    }

    /// The input itself if there is nothing to test.
    pub fn filter(&mut self, input: NodeId, conjuncts: impl IntoIterator<Item = NodeId>) -> NodeId {
        let predicate = self.and(conjuncts);
        if self.conjuncts(predicate).is_empty() { input } else { self.add(Op::Filter, [input, predicate]) }
    }

    /// The input itself if there is nothing to compute.
    pub fn map(&mut self, input: NodeId, definitions: impl IntoIterator<Item = (ColumnId, NodeId)>) -> NodeId {
        let list = self.define(definitions);
        if self[list].children.is_empty() { input } else { self.add(Op::Map, [input, list]) }
    }

    pub fn join(&mut self, kind: JoinKind, left: NodeId, right: NodeId, predicate: NodeId) -> NodeId {
        self.add(Op::Join(kind), [left, right, predicate])
    }

    pub fn aggregate(
        &mut self,
        input: NodeId,
        keys: Vec<ColumnId>,
        aggregations: impl IntoIterator<Item = (ColumnId, NodeId)>,
    ) -> NodeId {
        let list = self.define(aggregations);
        self.add(Op::Aggregate { keys }, [input, list])
    }

    /// A sort, with its new ordinal column.
    pub fn sort(
        &mut self,
        input: NodeId,
        keys: impl IntoIterator<Item = (NodeId, SortOrder)>,
        slice: Slice,
    ) -> (NodeId, ColumnId) {
        let keys = keys.into_iter().map(|(key, order)| self.add(Op::SortKey(order), [key])).collect_vec();
        let (list, ordinal) = (self.add(Op::List, keys), self.new_column("rank", Type::Int64));
        (self.add(Op::Sort { ordinal, slice }, [input, list]), ordinal)
    }

    /// One more use of a relation, with new ids for all its columns.
    pub fn reference(&mut self, shared: NodeId) -> (NodeId, Vec<Rename>) {
        let renames = self.rename(self.output_columns(shared));
        (self.add(Op::Reference(renames.clone()), [shared]), renames)
    }

    /// Ends a plan whose outputs have their columns' own names and the usual Arrow types.
    pub fn into_plan(mut self, input: NodeId, columns: &[ColumnId], order: Option<ColumnId>) -> Plan {
        let output = |&column: &ColumnId| OutputColumn {
            column,
            name: self[column].name.clone(),
            arrow: self[column].ty.to_arrow(),
        };
        let columns = columns.iter().map(output).collect();
        let root = self.add(Op::Output { columns, order }, [input]);
        Plan { dag: self, root }
    }
}
