//! What a query can name.

use std::fmt;
use std::rc::Rc;

use datafusion_sql::sqlparser::ast::{Expr, Ident};

use crate::frontend::note::HIDDEN;
use crate::frontend::syntax::normalized;

/// As the user knows it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub exact: Rc<str>,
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

/// A column of a stored table, or of a query's result.
#[derive(Clone)]
pub(super) struct Field {
    pub name: Name,
    pub bound: Rc<str>,
}

impl Field {
    pub fn plain(name: &str) -> Self {
        let name = Name::new(name);
        Self { bound: name.exact.clone(), name }
    }

    /// Its bound name is unlike those beside it, and those of any relation of a lesser height.
    pub fn made(name: Name, position: usize, height: usize) -> Self {
        Self { bound: format!("{name}{HIDDEN}{position}_{height}").into(), name }
    }
}

#[derive(Clone)]
pub(super) struct Relation {
    pub fields: Rc<[Field]>,
    /// How many select lists lie below it, its own included.
    pub height: usize,
}

/// A field of a table in `FROM`.
#[derive(Clone)]
pub(super) struct Origin {
    /// Its bound name.
    pub table: Rc<str>,
    pub fields: Rc<[Field]>,
    pub position: usize,
}

impl Origin {
    pub fn field(&self) -> &Field {
        &self.fields[self.position]
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position && self.table == other.table
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Column {
    pub name: Name,
    /// Its value is the first of them that is not NULL. Only a `FULL JOIN` that merges columns gives it several.
    pub origins: Vec<Origin>,
}

pub(super) struct Table {
    pub name: Name,
    /// What is before the name, as in `sales.orders`, in lower case.
    pub path: Vec<String>,
    pub columns: Vec<Column>,
}

/// What a table or a join shows.
pub(super) struct Part {
    pub tables: Vec<Table>,
    /// Those of `*`, which a bare name can mean.
    pub columns: Vec<Column>,
}

pub(super) struct Item {
    pub field: Field,
    pub value: Expr,
    pub reach: Reach,
    /// What it is, if the binder is given it as part of that table's `*`.
    pub starred: Option<Origin>,
}

/// What an expression takes from its query's tables.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Nothing,
    OneRow,
    /// It has an aggregate or a window.
    ManyRows,
}

/// When a name within an expression means a select item, if the query's tables lack it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum ItemRank {
    #[default]
    Never,
    /// PostgreSQL knows no items here, so an enclosing query's column comes first.
    AfterOuter,
    BeforeOuter,
}

/// One query's share of the scope.
#[derive(Default)]
pub(super) struct Frame {
    /// `FROM`, as far as it has been read.
    pub parts: Vec<Part>,
    /// How many of those cannot be seen from the place that is being resolved.
    pub hidden: usize,
    /// The names of all its tables, even of those under a join's alias.
    pub names: Vec<Name>,
    /// Of its highest table.
    pub height: usize,
    /// How often its columns have been named so far.
    pub reads: usize,
    pub items: Vec<Item>,
    pub item_rank: ItemRank,
}

impl Frame {
    /// The reach of the names that have been resolved since its count of reads was this.
    pub fn reach_since(&self, reads: usize) -> Reach {
        if self.reads > reads { Reach::OneRow } else { Reach::Nothing }
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.parts[self.hidden..].iter().flat_map(|part| &part.tables)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.parts[self.hidden..].iter().flat_map(|part| &part.columns)
    }
}
