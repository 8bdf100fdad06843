//! The select list, with its `*` written out.

use std::mem;
use std::rc::Rc;

use datafusion_sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::from::idents;
use super::lookup::name_in;
use super::scope::{Column, Field, Frame, Item, Name, Reach, Relation};
use super::{Resolver, quoted};
use crate::frontend::syntax::{bare, normalized, unwrapped};
use crate::{Diagnostic, Error, Result};

/// What a `*` stands for.
struct Star {
    columns: Vec<Column>,
    /// How many queries further out they are.
    distance: usize,
    /// The bound name of the query's own table whose columns these are, if they are all of one.
    table: Option<Rc<str>>,
}

impl Resolver<'_> {
    pub(super) fn select_list(&mut self, items: Vec<SelectItem>) -> Result<()> {
        for item in items {
            match item {
                SelectItem::ExprWithAlias { expr, alias } => self.computed(Name::of(&alias), expr)?,
                SelectItem::UnnamedExpr(ref expression) if let Some(parts) = name_in(bare(expression)) => {
                    let reads = self.frame.reads;
                    let (name, value) = self.reference(parts)?;
                    self.add_item(name, value, self.frame.reach_since(reads));
                }
                SelectItem::Wildcard(options) => self.wildcard(self.all_columns()?, options)?,
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    self.wildcard(self.columns_of(&table)?, options)?;
                }
                other => return Err(Error::Unsupported(vec![Diagnostic::new(format!("the select item `{other}`"))])),
            }
        }
        Ok(())
    }

    fn computed(&mut self, name: Name, mut value: Expr) -> Result<()> {
        let reach = self.walk(&mut value)?;
        self.add_item(name, unwrapped(value), reach);
        Ok(())
    }

    fn add_item(&mut self, name: Name, value: Expr, reach: Reach) {
        let field = Field::made(name, self.frame.items.len(), self.frame.height + 1);
        self.frame.items.push(Item { field, value, reach, starred: None });
    }

    fn all_columns(&self) -> Result<Star> {
        if self.frame.parts.is_empty() {
            return Err(Error::Invalid(Diagnostic::new("`*` needs a FROM").at(self.source.find("*"))));
        }
        let table = self.frame.tables().exactly_one().ok().and_then(|table| table.bound.clone());
        Ok(Star { columns: self.frame.columns().cloned().collect(), distance: 0, table })
    }

    fn columns_of(&self, table: &ObjectName) -> Result<Star> {
        let parts = idents(table);
        let Some((table, distance)) = self.table_named(&parts)? else {
            let problem = Diagnostic::new(format!("FROM has no table `{}`", parts.iter().map(normalized).join(".")));
            return Err(Error::Invalid(problem.at(parts.last().and_then(|name| self.source.span(name.span)))));
        };
        Ok(Star { columns: table.columns.to_vec(), distance, table: table.bound.clone().filter(|_| distance == 0) })
    }

    /// The columns of a `*` that one of its options names.
    fn chosen(&self, columns: &[Column], parts: &[Ident]) -> Result<Vec<Column>> {
        let Some((name, table)) = parts.split_last() else { return Ok(vec![]) };
        let mut found = self.matching(name, columns)?;
        if !table.is_empty() {
            let meant = self.column_named(table, name)?.map(|(column, _)| column);
            found.retain(|column| Some(*column) == meant);
        }
        if found.is_empty() { Err(self.unknown_column(table, name)) } else { Ok(found.into_iter().cloned().collect()) }
    }

    fn wildcard(&mut self, star: Star, options: WildcardAdditionalOptions) -> Result<()> {
        let Star { mut columns, distance, table } = star;
        let mut excluded = match options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![idents(&name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(idents).collect(),
            None => vec![],
        };
        let excepted = options.opt_except.into_iter().flat_map(|it| [vec![it.first_element], it.additional_elements]);
        excluded.extend(excepted.flatten().map(|name| vec![name]));
        for parts in &excluded {
            let chosen = self.chosen(&columns, parts)?;
            columns.retain(|column| !chosen.contains(column));
        }
        if columns.is_empty() {
            return Err(Error::Invalid(Diagnostic::new("`*` stands for no columns").at(self.source.find("*"))));
        }
        let mut replaced = vec![];
        for item in options.opt_replace.into_iter().flat_map(|it| it.items) {
            let chosen = self.chosen(&columns, &[item.column_name])?;
            replaced.extend(chosen.into_iter().map(|column| (column, item.expr.clone())));
        }
        // The binder reads the whole plan for each listed item, so it is left one `*` that cannot go wrong.
        let is_first = self.frame.items.iter().all(|item| item.starred.is_none());
        let starred = table.filter(|_| is_first && excluded.is_empty() && replaced.is_empty());
        let place = Ident { span: options.wildcard_token.0.span, ..quoted("") };
        for column in columns {
            if let Some((_, value)) = replaced.iter().find(|(chosen, _)| *chosen == column) {
                self.computed(column.name, value.clone())?;
                continue;
            }
            let value = self.read(&column, distance, [&place, &place]);
            match (&starred, &column.origins[..]) {
                (Some(table), [origin]) => {
                    let field = Field { name: column.name, bound: origin.field.clone() };
                    self.frame.items.push(Item { field, value, reach: Reach::OneRow, starred: Some(table.clone()) });
                }
                _ => self.add_item(column.name, value, if distance == 0 { Reach::OneRow } else { Reach::Nothing }),
            }
        }
        Ok(())
    }
}

/// The select list as the binder is to see it, and its columns.
pub(super) fn finish(frame: Frame) -> (Vec<SelectItem>, Relation) {
    let fields = frame.items.iter().map(|item| item.field.clone()).collect();
    let mut has_star = false;
    let written = |Item { field, value, starred, .. }| match starred {
        None => Some(SelectItem::ExprWithAlias { expr: value, alias: quoted(&field.bound) }),
        Some(_) if mem::replace(&mut has_star, true) => None,
        Some(table) => {
            let table = SelectItemQualifiedWildcardKind::ObjectName(vec![quoted(&table)].into());
            Some(SelectItem::QualifiedWildcard(table, WildcardAdditionalOptions::default()))
        }
    };
    (frame.items.into_iter().filter_map(written).collect(), Relation { fields, height: frame.height + 1 })
}
