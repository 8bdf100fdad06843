//! The store of nodes, with the columns and tables that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::{ColumnId, Exchange, JoinKind, Op, OutputColumn, Rename, SortOrder, TableId, Type};
use crate::Span;

/// A node of a [`Dag`], or a class of an e-graph: egg works on the same [`Node`] type.
pub type NodeId = egg::Id;

/// A relation or an expression.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Node {
    pub op: Op,
    #[serde(with = "ids_as_numbers")]
    pub children: Vec<NodeId>,
}

impl egg::Language for Node {
    type Discriminant = std::mem::Discriminant<Op>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(&self.op)
    }

    fn matches(&self, other: &Self) -> bool {
        self.op == other.op && self.children.len() == other.children.len()
    }

    fn children(&self) -> &[NodeId] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [NodeId] {
        &mut self.children
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnInfo {
    /// For people only: names need not be unique.
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableSchema {
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// `None` for a column, such as a nested one, that no plan can use.
    pub ty: Option<Type>,
}

/// Hash-consed nodes: equal sub-plans have the same id, and a child's id is below its parent's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dag {
    nodes: IndexSet<Node, FxBuildHasher>,
    columns: Vec<ColumnInfo>,
    tables: Vec<TableSchema>,
    spans: BTreeMap<usize, Span>,
}

impl Dag {
    /// The node with this operator and these children, which is added unless it exists. It gets the
    /// [`Type::stored`] form of its type, as a new column does.
    pub fn add(&mut self, mut op: Op, children: impl IntoIterator<Item = NodeId>) -> NodeId {
        if let Some(ty) = op.type_mut() {
            *ty = ty.stored();
        }
        self.nodes.insert_full(Node { op, children: children.into_iter().collect() }).0.into()
    }

    /// Every node, whether or not a plan uses it.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    pub fn new_column(&mut self, name: impl Into<String>, ty: Type) -> ColumnId {
        self.columns.push(ColumnInfo { name: name.into(), ty: ty.stored() });
        ColumnId(self.columns.len() as u32 - 1)
    }

    /// Every column that the DAG has named, in order.
    pub fn column_ids(&self) -> impl Iterator<Item = ColumnId> + use<> {
        (0..self.columns.len() as u32).map(ColumnId)
    }

    /// A new id, with the same name and type, for each of the columns.
    pub fn rename(&mut self, columns: impl IntoIterator<Item = ColumnId>) -> Vec<Rename> {
        let rename = |from: ColumnId| {
            let ColumnInfo { name, ty } = self[from].clone();
            Rename { from, to: self.new_column(name, ty) }
        };
        columns.into_iter().map(rename).collect()
    }

    /// The id of this table, which is added unless it exists.
    pub fn add_table(&mut self, table: TableSchema) -> TableId {
        let position = self.tables.iter().position(|known| *known == table).unwrap_or_else(|| {
            self.tables.push(table);
            self.tables.len() - 1
        });
        TableId(position as u32)
    }

    /// The position of this field in a table's schema, at whose end it is added unless it is there.
    pub(crate) fn add_field(&mut self, table: TableId, field: Field) -> usize {
        let fields = &mut self.tables[table.0 as usize].fields;
        fields.iter().rposition(|known| *known == field).unwrap_or_else(|| {
            fields.push(field);
            fields.len() - 1
        })
    }

    pub(crate) fn table_count(&self) -> usize {
        self.tables.len()
    }

    /// Every id names something, and so no walk can go round or astray.
    pub(super) fn check_ids(&self, root: NodeId) -> Result<(), String> {
        let Dag { nodes, columns, tables, .. } = self;
        for (number, node) in nodes.iter().enumerate() {
            let scans_its_table = match &node.op {
                Op::Scan { table, columns, .. } => tables
                    .get(table.0 as usize)
                    .is_some_and(|table| columns.iter().all(|(_, field)| *field < table.fields.len())),
                _ => true,
            };
            let is_sound = scans_its_table
                && node.children.iter().all(|&child| usize::from(child) < number)
                && node.op.clone().column_ids_mut().into_iter().all(|column| (column.0 as usize) < columns.len());
            if !is_sound {
                return Err(format!("node {number} names a node, column or table that there is not"));
            }
        }
        if usize::from(root) < nodes.len() { Ok(()) } else { Err("it has no root".into()) }
    }

    /// Where the query's source first spells this node.
    pub fn span(&self, node: NodeId) -> Option<Span> {
        self.spans.get(&node.into()).copied()
    }

    /// Records where a node came from, unless that is known.
    pub fn set_span(&mut self, node: NodeId, span: Option<Span>) {
        if let Some(span) = span {
            self.spans.entry(node.into()).or_insert(span);
        }
    }

    /// The type of an expression, or `None` for a relation or a list.
    pub fn type_of(&self, mut node: NodeId) -> Option<Type> {
        loop {
            let Node { op, children } = &self[node];
            return Some(match op {
                Op::Literal(scalar) => scalar.ty,
                Op::Column(column) | Op::Define(column) | Op::ScalarSubquery(column) => self[*column].ty,
                Op::Parameter(_, ty) | Op::Cast(ty) | Op::Arithmetic(_, ty) | Op::Call(_, ty) => *ty,
                Op::Aggregation { ty, .. } => *ty,
                Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::IsNull | Op::InList => Type::Bool,
                Op::Exists | Op::AnyRow => Type::Bool,
                Op::Case | Op::Coalesce | Op::SortKey(_) => {
                    node = *children.last()?;
                    continue;
                }
                _ => return None,
            });
        }
    }

    /// The columns and expressions of a `List` of `Define`.
    pub fn definitions(&self, list: NodeId) -> impl Iterator<Item = (ColumnId, NodeId)> + '_ {
        self[list].children.iter().filter_map(|&item| match self[item].op {
            Op::Define(column) => Some((column, self[item].children[0])),
            _ => None,
        })
    }

    /// The expression and the order of each `SortKey` among some nodes.
    pub fn sort_keys(&self, nodes: &[NodeId]) -> Vec<(NodeId, SortOrder)> {
        let key = |&node: &NodeId| match self[node].op {
            Op::SortKey(order) => Some((self[node].children[0], order)),
            _ => None,
        };
        nodes.iter().filter_map(key).collect()
    }

    /// The operands of an `And`, nothing for `true`, or else the predicate itself.
    pub fn conjuncts(&self, predicate: NodeId) -> Vec<NodeId> {
        match &self[predicate].op {
            Op::And => self[predicate].children.clone(),
            Op::Literal(scalar) if *scalar == true.into() => vec![],
            _ => vec![predicate],
        }
    }

    /// The columns that appear as expressions anywhere under a node.
    pub fn columns_used(&self, node: NodeId) -> BTreeSet<ColumnId> {
        let column = |node: NodeId| match self[node].op {
            Op::Column(column) => Some(column),
            _ => None,
        };
        self.pre_order(node).filter_map(column).collect()
    }

    /// The columns that a relation yields.
    pub fn output_columns(&self, relation: NodeId) -> Vec<ColumnId> {
        let Node { op, children } = &self[relation];
        let input = |side: usize| crate::deeper(|| self.output_columns(children[side]));
        let defined = || self.definitions(children[1]).map(|(column, _)| column).collect::<Vec<_>>();
        let renamed = |renames: &[Rename]| renames.iter().map(|rename| rename.to).collect::<Vec<_>>();
        match op {
            Op::Scan { columns, ordinal, .. } => columns.iter().map(|(column, _)| *column).chain(*ordinal).collect(),
            Op::Values { columns, .. } | Op::Union { columns, .. } => columns.clone(),
            Op::Filter | Op::Limit { .. } | Op::Join(JoinKind::Semi | JoinKind::Anti) => input(0),
            Op::Exchange(Exchange::Gather { ordinal: Some(added) }) => [input(0), vec![*added]].concat(),
            Op::Exchange(_) => input(0),
            Op::Map => [input(0), defined()].concat(),
            Op::Window(window) => [input(0), window.outputs()].concat(),
            Op::Join(JoinKind::Inner) => [input(0), input(1)].concat(),
            Op::Join(JoinKind::Mark(added)) | Op::Sort { ordinal: added, .. } | Op::Repeat { number: added } => {
                [input(0), vec![*added]].concat()
            }
            Op::Join(JoinKind::Left(right) | JoinKind::Single(right)) => [input(0), renamed(right)].concat(),
            Op::Join(JoinKind::Full { left, right }) => [renamed(left), renamed(right)].concat(),
            Op::Aggregate { keys } => [keys.clone(), defined()].concat(),
            Op::Reference(renames) => renamed(renames),
            Op::Series { ordinal, .. } => vec![*ordinal],
            Op::Recursive(recursion) => recursion.outputs(),
            Op::WorkTable(table) => table.columns.clone(),
            Op::Output { columns, .. } => columns.iter().map(|output| output.column).collect(),
            _ => vec![],
        }
    }
}

impl Index<NodeId> for Dag {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[usize::from(node)]
    }
}

impl Index<ColumnId> for Dag {
    type Output = ColumnInfo;

    fn index(&self, column: ColumnId) -> &ColumnInfo {
        &self.columns[column.0 as usize]
    }
}

impl Index<TableId> for Dag {
    type Output = TableSchema;

    fn index(&self, table: TableId) -> &TableSchema {
        &self.tables[table.0 as usize]
    }
}

/// A whole query: a DAG and its `Output` node. Nodes that the root does not reach mean nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub dag: Dag,
    #[serde(with = "id_as_number")]
    pub root: NodeId,
}

impl Plan {
    pub fn outputs(&self) -> &[OutputColumn] {
        match &self.dag[self.root].op {
            Op::Output { columns, .. } => columns,
            _ => &[],
        }
    }

    /// A call of a user's function in CUDA C, if there is one.
    pub fn cuda_call(&self) -> Option<NodeId> {
        self.dag.pre_order(self.root).find(|&node| matches!(self.dag[node].op, Op::Call(super::Function::Cuda, _)))
    }

    /// Each table that the plan scans, with the positions of the columns that it scans.
    pub fn scanned_fields(&self) -> BTreeMap<TableId, BTreeSet<usize>> {
        let mut fields = BTreeMap::<_, BTreeSet<_>>::new();
        for node in self.dag.pre_order(self.root) {
            if let Op::Scan { table, columns, .. } = &self.dag[node].op {
                fields.entry(*table).or_default().extend(columns.iter().map(|(_, field)| *field));
            }
        }
        fields
    }

    /// The name and type of each parameter. A name has one type throughout a plan.
    pub fn parameters(&self) -> BTreeMap<String, Type> {
        let parameter = |node: NodeId| match &self.dag[node].op {
            Op::Parameter(name, ty) => Some((name.to_string(), *ty)),
            _ => None,
        };
        self.dag.pre_order(self.root).filter_map(parameter).collect()
    }
}

mod id_as_number {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(id: &super::NodeId, serializer: S) -> Result<S::Ok, S::Error> {
        usize::from(*id).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<super::NodeId, D::Error> {
        Ok(usize::deserialize(deserializer)?.into())
    }
}

mod ids_as_numbers {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(ids: &[super::NodeId], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ids.iter().map(|&id| usize::from(id)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<super::NodeId>, D::Error> {
        Ok(Vec::<usize>::deserialize(deserializer)?.into_iter().map(Into::into).collect())
    }
}
