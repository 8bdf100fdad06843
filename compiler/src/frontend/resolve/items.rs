//! The select list, with its `*` written out.

use std::mem;

use datafusion_sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::from::idents;
use super::lookup::name_in;
use super::scope::{Column, Field, Frame, Item, Name, Origin, Reach, Relation};
use super::{Resolver, quoted};
use crate::frontend::syntax::{bare, normalized, unwrapped};
use crate::{Diagnostic, Error, Result};

/// What a `*` stands for.
struct Star {
    columns: Vec<Column>,
    /// How many queries further out they are.
    distance: usize,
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
        if self.frame.items.is_empty() {
            return Err(Error::Invalid(Diagnostic::new("the select list has no columns").at(self.source.find("*"))));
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
        Ok(Star { columns: self.frame.columns().cloned().collect(), distance: 0 })
    }

    fn columns_of(&self, table: &ObjectName) -> Result<Star> {
        let parts = idents(table);
        let Some((table, distance)) = self.table_named(&parts)? else {
            let problem = Diagnostic::new(format!("FROM has no table `{}`", parts.iter().map(normalized).join(".")));
            return Err(Error::Invalid(problem.at(parts.last().and_then(|name| self.source.span(name.span)))));
        };
        Ok(Star { columns: table.columns.clone(), distance })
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
        let Star { mut columns, distance } = star;
        let mut excluded = match options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![idents(&name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(idents).collect(),
            None => vec![],
        };
        let excepted = options.opt_except.into_iter().flat_map(|it| [vec![it.first_element], it.additional_elements]);
        excluded.extend(excepted.flatten().map(|name| vec![name]));
        let excluded: Vec<_> = excluded.iter().map(|parts| self.chosen(&columns, parts)).flatten_ok().try_collect()?;
        columns.retain(|column| !excluded.contains(column));
        let mut replaced = vec![];
        for item in options.opt_replace.into_iter().flat_map(|it| it.items) {
            let chosen = self.chosen(&columns, &[item.column_name])?;
            replaced.extend(chosen.into_iter().map(|column| (column, item.expr.clone())));
        }
        let mut taken: FxHashSet<_> = self.frame.items.iter().map(|item| item.field.bound.clone()).collect();
        let reach = if distance == 0 { Reach::OneRow } else { Reach::Nothing };
        let place = Ident { span: options.wildcard_token.0.span, ..quoted("") };
        for column in columns {
            if let Some((_, value)) = replaced.iter().find(|(chosen, _)| *chosen == column) {
                self.computed(column.name, value.clone())?;
                continue;
            }
            let value = self.read(&column, distance, [&place, &place]);
            match &column.origins[..] {
                // The binder reads the whole plan for each listed item, so what can keep its name is left to a `*`.
                [origin]
                    if distance == 0
                        && origin.field().name == column.name
                        && taken.insert(origin.field().bound.clone()) =>
                {
                    let (field, starred) = (origin.field().clone(), Some(origin.clone()));
                    self.frame.items.push(Item { field, value, reach, starred });
                }
                _ => self.add_item(column.name, value, reach),
            }
        }
        Ok(())
    }

    /// The select list as the binder is to see it, and its columns. It empties the frame.
    pub(super) fn finish(&mut self) -> (Vec<SelectItem>, Relation) {
        let Frame { items, height, .. } = mem::take(&mut self.frame);
        let fields = items.iter().map(|item| item.field.clone()).collect();
        let (mut items, mut written) = (items.into_iter().peekable(), vec![]);
        while let Some(Item { field, value, starred, .. }) = items.next() {
            let Some(first) = starred else {
                written.push(SelectItem::ExprWithAlias { expr: value, alias: quoted(&field.bound) });
                continue;
            };
            let mut left_out = vec![];
            for (position, field) in first.fields.iter().enumerate().filter(|(at, _)| *at != first.position) {
                let is_next = |item: &Item| item.starred.as_ref() == Some(&Origin { position, ..first.clone() });
                if position < first.position || items.next_if(is_next).is_none() {
                    self.used.insert(field.bound.clone());
                    left_out.push(vec![quoted(&field.bound)].into());
                }
            }
            let table = SelectItemQualifiedWildcardKind::ObjectName(vec![quoted(&first.table)].into());
            let opt_exclude = Some(ExcludeSelectItem::Multiple(left_out));
            written.push(SelectItem::QualifiedWildcard(
                table,
                WildcardAdditionalOptions { opt_exclude, ..Default::default() },
            ));
        }
        (written, Relation { fields, height: height + 1 })
    }
}
