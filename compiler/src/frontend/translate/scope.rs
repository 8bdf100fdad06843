//! The link from the binder's column names to column ids.

use arrow::datatypes::DataType;
use datafusion_common::{Column, DFSchema, TableReference};
use datafusion_expr::Expr;
use itertools::Itertools;

use super::{Translator, Typed, shown};
use crate::node::{ColumnId, NodeId, Op, Rename};
use crate::{Diagnostic, Error, Result};

#[derive(Clone)]
pub(super) struct Relation {
    pub node: NodeId,
    pub scope: Scope,
    /// The ordinal column, if the rows have an order.
    pub order: Option<ColumnId>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Scope {
    /// As in the binder's schema.
    pub fields: Vec<Field>,
    /// Fields of the operators below, which a subquery in a sort key or over an aggregate may still name.
    pub behind: Vec<Field>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub qualifier: Option<TableReference>,
    pub name: String,
    pub content: Content,
}

#[derive(Clone, PartialEq)]
pub(super) enum Content {
    Column(ColumnId, DataType),
    /// Of a type that we lack. It may pass through a query as long as nothing looks at it.
    Opaque(DataType),
    /// An input of an aggregate that is not one of its keys.
    Ungrouped,
}

/// The column that an expression merely names.
pub(super) fn as_column(expression: &Expr) -> Option<&Column> {
    match expression {
        Expr::Column(column) => Some(column),
        Expr::Alias(alias) => as_column(&alias.expr),
        _ => None,
    }
}

impl Relation {
    /// The same columns under the names of an alias.
    pub fn renamed(self, schema: &DFSchema) -> Self {
        let scope = Scope::new(schema, self.scope.fields.iter().map(|field| field.content.clone()));
        Self { scope, ..self }
    }
}

impl Scope {
    pub fn new(schema: &DFSchema, contents: impl IntoIterator<Item = Content>) -> Self {
        let field = |((qualifier, field), content): ((Option<&TableReference>, &arrow::datatypes::FieldRef), _)| {
            Field { qualifier: qualifier.cloned(), name: field.name().clone(), content }
        };
        Self { fields: schema.iter().zip(contents).map(field).collect(), behind: vec![] }
    }

    pub fn find(&self, column: &Column) -> Option<&Field> {
        let is_it = |field: &&Field| field.name == column.name && field.qualifier == column.relation;
        let has_name = |field: &&Field| field.name == column.name && column.relation.is_none();
        let exact = self.fields.iter().find(is_it);
        exact.or_else(|| self.fields.iter().chain(&self.behind).find(|field| is_it(field) || has_name(field)))
    }

    /// The ids behind the fields, each once.
    pub fn columns(&self) -> Vec<ColumnId> {
        self.fields.iter().filter_map(|field| field.content.column()).unique().collect()
    }

    pub fn rename(&mut self, renames: &[Rename]) {
        self.behind.clear();
        for field in &mut self.fields {
            if let Content::Column(column, _) = &mut field.content {
                *column = renames.iter().find(|rename| rename.from == *column).map_or(*column, |rename| rename.to);
            }
        }
    }
}

impl Content {
    pub fn column(&self) -> Option<ColumnId> {
        match self {
            Self::Column(column, _) => Some(*column),
            _ => None,
        }
    }
}

impl Translator<'_> {
    pub(super) fn read(&mut self, field: &Field) -> Result<Typed> {
        let name = shown(&field.name);
        let problem = |message: String| Diagnostic::new(message).at(self.span.or_else(|| self.source.find(name)));
        match &field.content {
            Content::Column(column, arrow) => Ok(Typed { node: self.dag.column(*column), arrow: arrow.clone() }),
            Content::Opaque(arrow) => {
                self.unsupported.push(problem(format!("column `{name}` of type {arrow}")));
                Ok(self.null())
            }
            Content::Ungrouped => {
                Err(Error::Invalid(problem(format!("column `{name}` must be in GROUP BY or in an aggregate"))))
            }
        }
    }

    pub(super) fn column(&mut self, column: &Column, scope: &Scope) -> Result<Typed> {
        match scope.find(column) {
            Some(field) => self.read(field),
            None => self.outer_column(column),
        }
    }

    pub(super) fn outer_column(&mut self, column: &Column) -> Result<Typed> {
        let mut scopes = self.outer.iter().enumerate().rev();
        let Some((level, field)) = scopes.find_map(|(level, scope)| Some((level, scope.find(column)?.clone()))) else {
            let name = shown(&column.name);
            self.span = self.source.find(name).or(self.span);
            return self.invalid(format!("column `{name}` cannot be used here"));
        };
        self.outermost_used = self.outermost_used.min(level);
        self.read(&field)
    }

    /// Another use of a shared relation, with new ids for the columns of its scope. Also gives those of `more`.
    pub(super) fn refer_again(
        &mut self,
        shared: NodeId,
        scope: &Scope,
        more: &[ColumnId],
    ) -> (Relation, Vec<ColumnId>) {
        let used = scope.columns().into_iter().chain(more.iter().copied()).unique().collect_vec();
        let ((node, ids), mut scope) = (self.dag.refer_again(shared, &used), scope.clone());
        let renames = used.into_iter().zip(ids).map(|(from, to)| Rename { from, to }).collect_vec();
        scope.rename(&renames);
        let more = more.iter().filter_map(|column| renames.iter().find(|it| it.from == *column)).map(|it| it.to);
        (Relation { node, scope, order: None }, more.collect())
    }

    /// A column of the relation for each value, which is computed unless the relation has it.
    pub(super) fn materialize<'n>(
        &mut self,
        relation: &mut Relation,
        values: impl IntoIterator<Item = (&'n str, Typed)>,
    ) -> Vec<ColumnId> {
        let own = self.dag.output_columns(relation.node);
        let mut computed: Vec<(ColumnId, NodeId)> = vec![];
        let column = |(name, value): (&str, Typed)| match self.dag[value.node].op {
            Op::Column(column) if own.contains(&column) => column,
            _ => {
                computed.iter().find(|(_, node)| *node == value.node).map(|(column, _)| *column).unwrap_or_else(|| {
                    let column = self.dag.new_column(shown(name), value.ty());
                    computed.push((column, value.node));
                    column
                })
            }
        };
        let columns = values.into_iter().map(column).collect();
        relation.node = self.dag.map(relation.node, computed);
        columns
    }
}
