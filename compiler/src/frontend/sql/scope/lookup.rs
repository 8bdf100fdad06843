//! Finds the table, column or select item that a name means.

use itertools::Itertools;
use sqlparser::ast::Ident;

use super::{Column, Item, ItemRank, Level, Name, Scope, Table};
use crate::frontend::catalog::suggest;
use crate::frontend::sql::syntax::normalized;
use crate::{Diagnostic, Error, Result};

/// An alias is written out where it is used, so a chain of items that each use the last twice would grow exponentially.
const LARGEST_REUSED: usize = 500;

pub enum Meaning<'s> {
    /// With how many queries further out it is.
    Column(&'s Column, usize),
    /// By its position in the select list.
    Item(usize),
}

pub trait Named {
    fn name(&self) -> &Name;

    /// The table that has it, if it is a column.
    fn table(&self) -> Option<usize> {
        None
    }
}

impl Named for Name {
    fn name(&self) -> &Name {
        self
    }
}

impl Named for Table {
    fn name(&self) -> &Name {
        &self.name
    }
}

impl Named for Item<'_> {
    fn name(&self) -> &Name {
        &self.name
    }
}

impl Named for Column {
    fn name(&self) -> &Name {
        &self.name
    }

    fn table(&self) -> Option<usize> {
        Some(self.table)
    }
}

impl Scope<'_> {
    /// All that have a name, in one spelling. Without quotes it matches any letter case.
    pub fn matching<'c, T: Named>(
        &self,
        name: &Ident,
        candidates: impl IntoIterator<Item = &'c T>,
    ) -> Result<Vec<&'c T>> {
        let (usual, folded) = (Name::of(name).exact, name.value.to_lowercase());
        let matches =
            |it: &&T| if name.quote_style.is_some() { it.name().exact == usual } else { *it.name().folded == folded };
        let mut found = candidates.into_iter().filter(matches).collect_vec();
        // Only within one table does the spelling in lower case win.
        let may_prefer = *usual == name.value && found.iter().map(|it| it.table()).all_equal();
        if may_prefer && found.iter().any(|it| it.name().exact == usual) {
            found.retain(|it| it.name().exact == usual);
        }
        if found.iter().map(|it| it.name()).all_equal() {
            return Ok(found);
        }
        let choices = found.iter().map(|it| format!("\"{}\"", it.name())).unique().join(" or ");
        let problem = self.problem(name, format!("`{}` is ambiguous", name.value));
        Err(Error::Invalid(problem.with_help(format!("write {choices}, in double quotes"))))
    }

    fn column_among<'c>(
        &self,
        name: &Ident,
        columns: impl IntoIterator<Item = &'c Column>,
    ) -> Result<Option<&'c Column>> {
        self.matching(name, columns)?.into_iter().at_most_one().map_err(|_| {
            let problem = self.problem(name, format!("column `{}` is ambiguous", normalized(name)));
            Error::Invalid(problem.with_help("put its table's name before it"))
        })
    }

    fn visible_items(&self) -> &[Item<'_>] {
        let items = &self.level.items[..];
        if let ItemRank::Earlier(count) = self.level.item_rank { &items[..count] } else { items }
    }

    /// The position of the select item of a name. Several may share a name if they are the same expression.
    pub fn item_named(&self, name: &Ident) -> Result<Option<usize>> {
        let found = self.matching(name, self.visible_items())?;
        if found.iter().map(|item| &item.fingerprint).all_equal() {
            return Ok(found.first().and_then(|first| self.level.items.iter().position(|it| it.name == first.name)));
        }
        let problem = self.problem(name, format!("`{}` is ambiguous: several select items have it", name.value));
        Err(Error::Invalid(problem.with_help("write the item's position")))
    }

    /// The nearest table of a name, and how many queries further out it is.
    pub fn table_named(&self, parts: &[Ident]) -> Result<Option<(&Table, usize)>> {
        let Some((name, path)) = parts.split_last() else { return Ok(None) };
        let path = path.iter().map(|part| part.value.to_lowercase()).collect_vec();
        for (distance, level) in self.levels().enumerate() {
            match self.matching(name, level.tables().filter(|table| table.path.ends_with(&path)))?[..] {
                [] => {}
                [table] => return Ok(Some((table, distance))),
                _ => {
                    let problem = self.problem(name, format!("table `{}` is ambiguous", name.value));
                    return Err(Error::Invalid(problem.with_help("give each table an alias of its own")));
                }
            }
        }
        Ok(None)
    }

    /// The nearest column of a name, and how many queries further out it is.
    pub fn column_named(&self, table: &[Ident], name: &Ident) -> Result<Option<(&Column, usize)>> {
        if !table.is_empty() {
            let Some((table, distance)) = self.table_named(table)? else { return Ok(None) };
            return Ok(self.column_among(name, &table.columns)?.map(|column| (column, distance)));
        }
        for (distance, level) in self.levels().enumerate() {
            if let Some(column) = self.column_among(name, level.columns())? {
                return Ok(Some((column, distance)));
            }
            if self.level.item_rank == ItemRank::BeforeOuter && distance == 0 && self.item_named(name)?.is_some() {
                break;
            }
        }
        Ok(None)
    }

    /// What a name in an expression means.
    pub fn meaning(&self, parts: &[Ident]) -> Result<Meaning<'_>> {
        let Some((name, table)) = parts.split_last() else { return Err(Error::internal("a name without parts")) };
        let rank = if table.is_empty() { self.level.item_rank } else { ItemRank::Never };
        if rank == ItemRank::First
            && let Some(at) = self.item_named(name)?
        {
            return Ok(Meaning::Item(at));
        }
        match self.column_named(table, name)? {
            Some((column, distance)) => Ok(Meaning::Column(column, distance)),
            None if rank != ItemRank::Never
                && let Some(at) = self.item_named(name)? =>
            {
                if matches!(rank, ItemRank::Earlier(_))
                    && self.level.items[at].fingerprint.is_larger_than(LARGEST_REUSED)
                {
                    let problem = self.problem(
                        name,
                        format!("the alias of an expression of over {LARGEST_REUSED} parts in its own select list"),
                    );
                    return Err(Error::Unsupported(vec![problem.with_help("compute it in a subquery")]));
                }
                Ok(Meaning::Item(at))
            }
            None => Err(self.unknown_column(table, name)),
        }
    }

    pub fn unknown_column(&self, table: &[Ident], name: &Ident) -> Error {
        let span = self.source.span(table.first().unwrap_or(name).span.union(&name.span));
        let (written, name) = (table.iter().chain([name]).map(normalized).join("."), normalized(name));
        let problem = Diagnostic::new(format!("unknown column `{written}`")).at(span);
        let has_it = |table: &&Table| table.columns.iter().any(|column| *column.name.exact == name);
        Error::Invalid(match self.levels().flat_map(Level::tables).find(has_it) {
            Some(table) if table.name.exact.is_empty() => problem.with_help(format!("did you mean `{name}`?")),
            Some(table) => problem.with_help(format!("did you mean `{}.{name}`?", table.name)),
            None => {
                let items = self.visible_items().iter().filter(|_| self.level.item_rank != ItemRank::Never);
                let known = self.levels().flat_map(Level::columns).map(Named::name).chain(items.map(Named::name));
                suggest(problem, &name, known.map(Name::to_string))
            }
        })
    }
}
