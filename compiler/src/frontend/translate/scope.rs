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

#[derive(Clone, Default)]
pub(super) struct Scope {
    /// As in the binder's schema.
    pub fields: Vec<Field>,
    /// Fields of the operators below, which a subquery in a sort key or over an aggregate may still name.
    pub behind: Vec<Field>,
}

#[derive(Clone)]
pub(super) struct Field {
    pub qualifier: Option<TableReference>,
    pub name: String,
    pub content: Content,
    /// What the bare name means, if that is the merged column of a `USING` join.
    pub merged: Option<Content>,
    /// Whether `USING` has made it one with an earlier field, so that it leaves the bare name unambiguous.
    pub is_twin: bool,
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
        let scope = Scope::new(schema, self.scope.fields.iter().map(|field| field.meaning(false).clone()));
        Self { scope, ..self }
    }
}

impl Scope {
    pub fn new(schema: &DFSchema, contents: impl IntoIterator<Item = Content>) -> Self {
        let field = |((qualifier, field), content): ((Option<&TableReference>, &arrow::datatypes::FieldRef), _)| {
            Field { qualifier: qualifier.cloned(), name: field.name().clone(), content, merged: None, is_twin: false }
        };
        Self { fields: schema.iter().zip(contents).map(field).collect(), behind: vec![] }
    }

    pub fn position(&self, column: &Column) -> Option<usize> {
        self.fields
            .iter()
            .position(|field| field.is(column, true))
            .or_else(|| self.fields.iter().position(|field| field.is(column, false)))
    }

    pub fn find(&self, column: &Column) -> Option<&Field> {
        let visible = self.position(column).map(|at| &self.fields[at]);
        visible.or_else(|| self.behind.iter().find(|field| field.is(column, false)))
    }

    fn is_ambiguous(&self, column: &Column) -> bool {
        let fields = if self.position(column).is_some() { &self.fields } else { &self.behind };
        let tables = fields.iter().filter(|field| field.is(column, false) && !field.is_twin).map(|it| &it.qualifier);
        tables.clone().all(Option::is_some) && !tables.clone().all_equal()
    }

    /// A column of this name that the select list could have used.
    pub fn input_named(&self, name: &str) -> Option<&Field> {
        self.behind
            .iter()
            .find(|field| field.name == name && field.qualifier.is_some() && field.content != Content::Ungrouped)
    }

    /// The ids behind the fields, each once.
    pub fn columns(&self) -> Vec<ColumnId> {
        let contents = self.fields.iter().flat_map(|field| [Some(&field.content), field.merged.as_ref()]).flatten();
        contents.filter_map(Content::column).unique().collect()
    }

    pub fn rename(&mut self, renames: &[Rename]) {
        self.behind.clear();
        for content in self.fields.iter_mut().flat_map(|it| [Some(&mut it.content), it.merged.as_mut()]).flatten() {
            if let Content::Column(column, _) = content {
                *column = renames.iter().find(|rename| rename.from == *column).map_or(*column, |rename| rename.to);
            }
        }
    }
}

impl Field {
    fn is(&self, column: &Column, exactly: bool) -> bool {
        self.name == column.name && (self.qualifier == column.relation || (!exactly && column.relation.is_none()))
    }

    pub fn meaning(&self, qualified: bool) -> &Content {
        self.merged.as_ref().filter(|_| !qualified).unwrap_or(&self.content)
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
    pub(super) fn read(&mut self, field: &Field, qualified: bool) -> Result<Typed> {
        let name = shown(&field.name);
        let problem = |message: String| Diagnostic::new(message).at(self.span.or_else(|| self.source.find(name)));
        match field.meaning(qualified) {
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

    pub(super) fn column(&mut self, column: &Column, scope: &Scope, qualified: bool) -> Result<Typed> {
        match scope.find(column) {
            Some(field) => self.read(field, qualified),
            None => self.outer_column(column, qualified),
        }
    }

    pub(super) fn outer_column(&mut self, column: &Column, qualified: bool) -> Result<Typed> {
        let mut scopes = self.outer.iter().enumerate().rev();
        let Some((level, field)) = scopes.find_map(|(level, scope)| Some((level, scope.find(column)?.clone()))) else {
            self.span = self.source.find(&column.name).or(self.span);
            return self.invalid(format!("column `{}` cannot be used here", column.flat_name()));
        };
        // The binder inlines a CTE, and so loses which of the queries around its use are around its definition too.
        if level < self.cte_level && scopes.any(|(_, scope)| scope.find(column).is_some()) {
            let what = format!("`{}` in a CTE, where several enclosing queries have it", column.flat_name());
            let problem =
                Diagnostic::new(what).with_help("give their tables different aliases, and qualify the column");
            self.unsupported.push(problem.at(self.span.or_else(|| self.source.find(&column.name))));
        }
        if self.outer[level].is_ambiguous(column) {
            let problem = Diagnostic::new(format!("column `{}` is ambiguous", column.name));
            let problem = problem.with_help("put its table's name before it");
            return Err(Error::Invalid(problem.at(self.span.or_else(|| self.source.find(&column.name)))));
        }
        self.outermost_used = self.outermost_used.min(level);
        self.read(&field, qualified)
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
