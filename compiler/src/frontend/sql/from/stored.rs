//! The catalog's tables. A scan lists only the columns that the query can reach.

use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use sqlparser::ast::{
    Expr, Ident, JoinConstraint, ObjectName, Query, Select, SelectItem, Spanned, TableFactor, TableWithJoins, Visit,
    Visitor,
};

use super::join::kind_of;
use crate::build::relation::Relation;
use crate::frontend::Catalog;
use crate::frontend::catalog::unknown_table;
use crate::frontend::sql::Binder;
use crate::frontend::sql::columns::columns_call;
use crate::frontend::sql::scope::Name;
use crate::frontend::sql::syntax::{dotted, idents};
use crate::{Error, Result};

/// A table's schema, and the names of its columns.
type NamedSchema = (SchemaRef, Rc<[Name]>);

pub struct StoredTables<'q> {
    pub catalog: &'q dyn Catalog,
    /// The catalog is asked once for each name, since it may have to open files.
    known: FxHashMap<String, Option<NamedSchema>>,
    /// Every name in the query, in lower case, unless it can reach a column without naming it.
    mentioned: Option<FxHashSet<String>>,
}

impl<'q> StoredTables<'q> {
    pub fn new(query: &Query, catalog: &'q dyn Catalog) -> Self {
        let mut names = Mentions(FxHashSet::default());
        let mentioned = Visit::visit(query, &mut names).is_continue().then_some(names.0);
        Self { catalog, known: FxHashMap::default(), mentioned }
    }

    fn get(&mut self, name: &str) -> Result<Option<NamedSchema>> {
        if !self.known.contains_key(name) {
            let named =
                |schema: SchemaRef| (schema.clone(), schema.fields().iter().map(|it| Name::new(it.name())).collect());
            self.known.insert(name.into(), self.catalog.schema(name)?.map(named));
        }
        Ok(self.known[name].clone())
    }
}

impl Binder<'_> {
    pub(super) fn add_stored_table(&mut self, written: &ObjectName) -> Result<()> {
        let (parts, mut name) = (idents(written), dotted(written));
        let mut path = parts.iter().map(Name::of).collect_vec();
        if let (None, [only]) = (self.tables.get(&name)?, &parts[..]) {
            let known = self.tables.catalog.names().iter().map(|name| Name::new(name)).collect_vec();
            if let Some(spelled) = self.scope.matching(only, &known)?.pop() {
                (name, path) = (spelled.to_string(), vec![spelled.clone()]);
            }
        }
        let (Some((schema, names)), Some(own)) = (self.tables.get(&name)?, path.pop()) else {
            return Err(Error::Invalid(unknown_table(&name, self.tables.catalog).at(self.source.span(written.span()))));
        };
        let (mut positions, mut columns) = (vec![], vec![]);
        for (position, name) in names.iter().enumerate() {
            let is_reached = self.tables.mentioned.as_ref().is_none_or(|all| all.contains(&*name.folded));
            columns.push((name.clone(), is_reached.then_some(positions.len())));
            positions.extend(is_reached.then_some(position));
        }
        let rows = Relation::scan(&mut self.cx, &name, &schema, positions);
        self.add_item(own, path.iter().map(|part| part.folded.to_string()).collect(), columns, rows);
        Ok(())
    }
}

/// Collects names, and stops at a `*`, `COLUMNS`, a `NATURAL` join, a pivot or an alias that renames a stored table's columns.
struct Mentions(FxHashSet<String>);

fn has_natural_join(from: &TableWithJoins) -> bool {
    from.joins.iter().any(|join| matches!(kind_of(&join.join_operator), Some((_, _, JoinConstraint::Natural))))
}

impl Visitor for Mentions {
    type Break = ();

    fn pre_visit_ident(&mut self, ident: &Ident) -> ControlFlow<()> {
        self.0.insert(ident.value.to_lowercase());
        Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        if columns_call(expression).is_some() { Break(()) } else { Continue(()) }
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        if select.projection.iter().any(is_star) || select.from.iter().any(has_natural_join) {
            Break(())
        } else {
            Continue(())
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => Break(()),
            TableFactor::NestedJoin { table_with_joins, .. } if has_natural_join(table_with_joins) => Break(()),
            TableFactor::Table { alias: Some(alias), args: None, .. }
            | TableFactor::NestedJoin { alias: Some(alias), .. }
                if !alias.columns.is_empty() =>
            {
                Break(())
            }
            _ => Continue(()),
        }
    }
}
