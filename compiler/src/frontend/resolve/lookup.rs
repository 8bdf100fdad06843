//! Finds the table, column or select item that a name means.

use std::{iter, slice};

use datafusion_sql::sqlparser::ast::{Expr, Ident};
use itertools::Itertools;

use super::scope::{Column, Frame, Item, ItemRank, Name, Origin, Table};
use super::{Resolver, quoted};
use crate::frontend::binder::{ambiguous_column, suggest};
use crate::frontend::scalar_syntax::{PART_OF_NESTED, call};
use crate::frontend::syntax::normalized;
use crate::{Diagnostic, Error, Result};

pub(super) trait Named {
    fn name(&self) -> &Name;

    /// The table that has it, if it is a column.
    fn table(&self) -> Option<&str> {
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

impl Named for Item {
    fn name(&self) -> &Name {
        &self.field.name
    }
}

impl Named for Column {
    fn name(&self) -> &Name {
        &self.name
    }

    fn table(&self) -> Option<&str> {
        self.origins.first().map(|origin| &*origin.table)
    }
}

/// The parts of the name that an expression is.
pub(super) fn name_in(expression: &Expr) -> Option<&[Ident]> {
    match expression {
        Expr::Identifier(name) => Some(slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

impl Item {
    /// What stands for it in a later clause.
    pub fn reference(&self) -> Expr {
        if self.starred.is_some() { self.value.clone() } else { Expr::Identifier(quoted(&self.field.bound)) }
    }
}

impl Resolver<'_> {
    /// The nearest first.
    fn frames(&self) -> impl Iterator<Item = &Frame> {
        iter::once(&self.frame).chain(self.outer.iter().rev())
    }

    /// All that have a name, in one spelling. Without quotes it matches any letter case.
    pub(super) fn matching<'c, T: Named>(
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

    pub(super) fn column_among<'c>(
        &self,
        name: &Ident,
        columns: impl IntoIterator<Item = &'c Column>,
    ) -> Result<Option<&'c Column>> {
        let found = self.matching(name, columns)?.into_iter().at_most_one();
        found.map_err(|_| Error::Invalid(ambiguous_column(&normalized(name)).at(self.source.span(name.span))))
    }

    /// Several items may share a name if they have one value.
    pub(super) fn item_named(&self, name: &Ident) -> Result<Option<&Item>> {
        let found = self.matching(name, &self.frame.items)?;
        if found.iter().map(|item| &item.value).all_equal() {
            return Ok(found.first().copied());
        }
        let problem = self.problem(name, format!("`{}` is ambiguous: several select items have it", name.value));
        Err(Error::Invalid(problem.with_help("write the item's position")))
    }

    /// The nearest table of a name, and how many queries further out it is.
    pub(super) fn table_named(&self, parts: &[Ident]) -> Result<Option<(&Table, usize)>> {
        let Some((name, path)) = parts.split_last() else { return Ok(None) };
        let path = path.iter().map(|part| part.value.to_lowercase()).collect_vec();
        for (distance, frame) in self.frames().enumerate() {
            match self.matching(name, frame.tables().filter(|table| table.path.ends_with(&path)))?[..] {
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
    pub(super) fn column_named(&self, table: &[Ident], name: &Ident) -> Result<Option<(&Column, usize)>> {
        if !table.is_empty() {
            let Some((table, distance)) = self.table_named(table)? else { return Ok(None) };
            return Ok(self.column_among(name, &table.columns)?.map(|column| (column, distance)));
        }
        for (distance, frame) in self.frames().enumerate() {
            if let Some(column) = self.column_among(name, frame.columns())? {
                return Ok(Some((column, distance)));
            }
            if self.frame.item_rank == ItemRank::BeforeOuter && distance == 0 && self.item_named(name)?.is_some() {
                break;
            }
        }
        Ok(None)
    }

    /// What a name in an expression means, and how that spells itself.
    pub(super) fn reference(&mut self, parts: &[Ident]) -> Result<(Name, Expr)> {
        let Some((name, table)) = parts.split_last() else { return Err(Error::internal("a name without parts")) };
        if let Some((column, distance)) = self.column_named(table, name)? {
            let column = column.clone();
            let value = self.read(&column, distance, [&parts[0], name]);
            return Ok((column.name, value));
        }
        if table.is_empty()
            && self.frame.item_rank != ItemRank::Never
            && let Some(item) = self.item_named(name)?
        {
            let reference = match item.reference() {
                Expr::Identifier(alias) => Expr::Identifier(Ident { span: name.span, ..alias }),
                column => column,
            };
            return Ok((item.field.name.clone(), reference));
        }
        Err(self.unknown_column(table, name))
    }

    /// A column's value, which takes the place in the text from one identifier to another.
    pub(super) fn read(&mut self, column: &Column, distance: usize, [first, last]: [&Ident; 2]) -> Expr {
        self.used.extend(column.origins.iter().map(|origin| origin.field().bound.clone()));
        match self.outer.len().checked_sub(distance).and_then(|at| self.outer.get_mut(at)) {
            Some(frame) => {
                frame.reads += 1;
                self.correlated.extend(column.origins.iter().map(|origin| origin.table.clone()));
            }
            None => self.frame.reads += 1,
        }
        let value = |origin: &Origin| {
            let part = |bound: &str, place: &Ident| Ident { span: place.span, ..quoted(bound) };
            Expr::CompoundIdentifier(vec![part(&origin.table, first), part(&origin.field().bound, last)])
        };
        column.origins.iter().map(value).exactly_one().unwrap_or_else(|values| call("coalesce", values))
    }

    pub(super) fn unknown_column(&self, table: &[Ident], name: &Ident) -> Error {
        let span = self.source.span(table.first().unwrap_or(name).span.union(&name.span));
        if let (Some(first), Ok(None)) = (table.first(), self.table_named(table))
            && matches!(self.column_named(&[], first), Ok(Some(_)))
        {
            return Error::Unsupported(vec![Diagnostic::new(PART_OF_NESTED).at(span)]);
        }
        let (written, name) = (table.iter().chain([name]).map(normalized).join("."), normalized(name));
        let problem = Diagnostic::new(format!("unknown column `{written}`")).at(span);
        let has_it = |table: &&Table| table.columns.iter().any(|column| *column.name.exact == name);
        Error::Invalid(match self.frames().flat_map(Frame::tables).find(has_it) {
            Some(table) if table.name.exact.is_empty() => problem.with_help(format!("did you mean `{name}`?")),
            Some(table) => problem.with_help(format!("did you mean `{}.{name}`?", table.name)),
            None => {
                let items = self.frame.items.iter().filter(|_| self.frame.item_rank != ItemRank::Never);
                let known = self.frames().flat_map(Frame::columns).map(Named::name).chain(items.map(Named::name));
                suggest(problem, &name, known.map(Name::to_string))
            }
        })
    }
}
