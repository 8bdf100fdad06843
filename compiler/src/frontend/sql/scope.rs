//! What a query can name, and the rules by which a name finds its table, column or select item.

mod fingerprint;
mod lookup;

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use sqlparser::ast::{Cte, Expr, Ident, ObjectName, Query};

pub use self::fingerprint::Fingerprint;
pub use self::lookup::Meaning;
use super::source::Source;
use super::syntax::normalized;
use crate::build::logic::coalesce;
use crate::build::relation::{Field, Relation};
use crate::build::{Builder, Typed};
use crate::node::{ColumnId, NodeId, RecursionId};
use crate::{Diagnostic, Error, Result};

pub struct Scope<'q> {
    source: &'q Source<'q>,
    /// The current query's share of the scope.
    pub level: Level<'q>,
    /// Those of the enclosing queries, the nearest last.
    pub outer: Vec<Level<'q>>,
    /// The nearest last.
    pub ctes: Vec<DefinedCte<'q>>,
}

pub struct DefinedCte<'q> {
    pub name: Name,
    pub syntax: &'q Cte,
    /// How many queries enclose the one that defines it.
    pub depth: usize,
    pub is_used: bool,
    /// Whether its `WITH` is `RECURSIVE`.
    pub may_recur: bool,
    /// What its name means within its own step.
    pub work_table: Option<(RecursionId, Relation)>,
}

/// A name as the user knows it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub exact: Arc<str>,
    /// In lower case.
    pub folded: Rc<str>,
}

impl Name {
    pub fn new(exact: &str) -> Self {
        Self { exact: exact.into(), folded: exact.to_lowercase().into() }
    }

    /// The name that an alias gives.
    pub fn of(alias: &Ident) -> Self {
        Self::new(&normalized(alias))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.exact)
    }
}

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: Name,
    /// Tells the tables of one `FROM` apart.
    pub table: usize,
    /// Positions in [`Level::fields`]. Its value is the first of them that is not NULL. Only a `FULL JOIN` that merges
    /// columns gives it several, and a stored column that the query cannot reach has none.
    pub origins: Vec<usize>,
}

pub struct Table {
    pub name: Name,
    /// What is before the name, as in `sales.orders`, in lower case.
    pub path: Vec<String>,
    pub columns: Vec<Column>,
}

/// A table or a join in `FROM`.
pub struct FromItem {
    pub node: NodeId,
    pub order: Option<ColumnId>,
    /// The position in [`Level::fields`] of its first field.
    pub start: usize,
    pub tables: Vec<Table>,
    /// Those of `*`, which a bare name can mean.
    pub columns: Vec<Column>,
}

/// An item of the select list.
pub struct Item<'q> {
    pub name: Name,
    pub value: ItemValue<'q>,
    pub fingerprint: Fingerprint,
    /// Its field, once the select list has been computed.
    pub output: Option<Field>,
}

#[derive(Clone)]
pub enum ItemValue<'q> {
    Written(&'q Expr),
    /// One of the columns of a `*`, and how many queries further out it is.
    Starred(Column, usize),
}

/// When a name within an expression means a select item.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ItemRank {
    #[default]
    Never,
    /// If no query has such a column. PostgreSQL knows no items here, so its meaning comes first.
    AfterOuter,
    /// The same, but only one of the items before this position.
    Earlier(usize),
    /// If the query's own tables have no such column.
    BeforeOuter,
    First,
}

/// What has merged a query's rows, so that only what it computed is left.
#[derive(Clone, Copy, PartialEq)]
pub enum Merged {
    ByGrouping,
    ByDistinct,
}

/// One query's share of the scope.
#[derive(Default)]
pub struct Level<'q> {
    /// `FROM`, as far as it has been read.
    pub from: Vec<FromItem>,
    /// How many of its first items cannot be seen from the place that is being bound.
    pub hidden: usize,
    /// The fields of all its tables, in order. An outer join gives them new ids, but leaves them in their places.
    pub fields: Vec<Field>,
    pub items: Vec<Item<'q>>,
    pub item_rank: ItemRank,
    /// The value of each key of `GROUP BY`, aggregate and window call, and then of each item. `DISTINCT` leaves only the items.
    pub computed: FxHashMap<Fingerprint, Typed>,
    pub merged: Option<Merged>,
    /// The subqueries of the clause that is being bound. One that is written twice is then joined once.
    pub subqueries: FxHashMap<&'q Query, Relation>,
    /// Likewise the values of items, by their positions, so that a chain of aliases is bound once.
    pub item_values: FxHashMap<usize, Typed>,
    /// What tells its rows apart, where `random` may be called, and whether it has been.
    pub row_number: Option<NodeId>,
    pub has_drawn: bool,
}

impl Level<'_> {
    /// Forgets what was bound for one clause, since the next has other rows.
    pub fn end_clause(&mut self) {
        self.subqueries.clear();
        self.item_values.clear();
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.from[self.hidden..].iter().flat_map(|item| &item.tables)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.from[self.hidden..].iter().flat_map(|item| &item.columns)
    }
}

impl<'q> Scope<'q> {
    pub fn new(source: &'q Source<'q>) -> Self {
        Self { source, level: Level::default(), outer: vec![], ctes: vec![] }
    }

    /// The nearest first.
    fn levels(&self) -> impl Iterator<Item = &Level<'q>> {
        [&self.level].into_iter().chain(self.outer.iter().rev())
    }

    /// Whether any table can be seen, and so a query that starts here may be correlated.
    pub fn has_tables(&self) -> bool {
        self.levels().any(|level| level.tables().next().is_some())
    }

    /// The position of the nearest CTE of a name.
    pub fn cte_named(&self, name: &ObjectName) -> Option<usize> {
        let name = normalized(name.0.iter().exactly_one().ok()?.as_ident()?);
        self.ctes.iter().rposition(|cte| *cte.name.exact == name)
    }

    pub fn problem(&self, place: &Ident, message: String) -> Diagnostic {
        Diagnostic::new(message).at(self.source.span(place.span))
    }

    /// The value of a column of the query that is so many further out.
    pub fn read(&self, cx: &mut Builder, column: &Column, distance: usize) -> Result<Typed> {
        let level = self.levels().nth(distance).unwrap_or(&self.level);
        let Some(merged) = level.merged else {
            let values = column.origins.iter().map(|&at| level.fields[at].read(cx)).collect_vec();
            return if let [only] = &values[..] { Ok(only.clone()) } else { coalesce(cx, values) };
        };
        let computed = |origins: &[usize]| level.computed.get(&Fingerprint::of_column(origins, 0)).cloned();
        if let Some(value) = computed(&column.origins) {
            return Ok(value);
        }
        match (column.origins.chunks(1).map(computed).collect(), merged) {
            (Some(values), _) => coalesce(cx, values),
            (None, Merged::ByDistinct) => Err(self.not_selected()),
            (None, Merged::ByGrouping) => {
                let table = level.tables().find(|table| table.columns.contains(column) && !table.name.exact.is_empty());
                let name = table.map(|table| &table.name).into_iter().chain([&column.name]).join(".");
                cx.invalid(format!("column `{name}` must be in GROUP BY or in an aggregate"))
            }
        }
    }

    /// The error for a sort key that `DISTINCT` has dropped.
    pub fn not_selected(&self) -> Error {
        let problem = Diagnostic::new("after SELECT DISTINCT, ORDER BY can use only the select items");
        Error::Invalid(problem.at(self.source.find("order")))
    }
}
