//! The select list, with its `*` written out, and the keys that stand for its items.

use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::{
    ExceptSelectItem, ExcludeSelectItem, Expr, Ident, ReplaceSelectElement, ReplaceSelectItem, SelectItem,
    SelectItemQualifiedWildcardKind, Spanned, ValueWithSpan, WildcardAdditionalOptions,
};

use super::Binder;
use super::scope::{Column, Fingerprint, Item, ItemRank, ItemValue, Level, Meaning, Name};
use super::syntax::{bare, dotted, idents, name_in};
use crate::build::Typed;
use crate::build::relation::{Field, Projected, Relation};
use crate::{Diagnostic, Error, Result};

/// A key of `GROUP BY`, `DISTINCT ON` or `ORDER BY`.
#[derive(Clone, Copy)]
pub enum Key<'q> {
    /// By its position in the select list.
    Item(usize),
    Expression(&'q Expr),
}

/// Which a name on its own means in a key, if both a column of the query's tables and a select item have it.
#[derive(Clone, Copy, PartialEq)]
pub enum Prefer {
    Columns,
    Items,
}

impl<'q> Binder<'q> {
    pub fn select_list(&mut self, items: &'q [SelectItem]) -> Result<()> {
        for item in items {
            self.scope.level.item_rank = ItemRank::Earlier(self.scope.level.items.len());
            match item {
                SelectItem::ExprWithAlias { expr, alias: _ } if let Some(fields) = self.unnested_fields(expr) => {
                    fields.into_iter().for_each(|(name, field)| self.add_written(name, field));
                }
                SelectItem::ExprWithAlias { expr, alias } => match self.for_each_column(expr, Some(alias))? {
                    Some(copies) => copies.into_iter().for_each(|(name, copy)| self.add_written(name, copy)),
                    None => self.add_written(Name::of(alias), expr),
                },
                SelectItem::UnnamedExpr(expression) => {
                    // Any other expression has been given its text as an alias.
                    let name = match name_in(bare(expression)).map(|parts| self.scope.meaning(parts)) {
                        Some(Ok(Meaning::Column(column, _))) => column.name.clone(),
                        Some(Ok(Meaning::Item(at))) => self.scope.level.items[at].name.clone(),
                        Some(Err(_)) if let Some([_, .., field]) = name_in(bare(expression)) => Name::of(field),
                        Some(Err(error @ Error::Invalid(_))) if !self.has_stand_ins() => return Err(error),
                        _ => Name::new(""),
                    };
                    self.add_written(name, expression);
                }
                SelectItem::Wildcard(_) if self.scope.level.from.is_empty() => {
                    return Err(Error::Invalid(Diagnostic::new("`*` needs a FROM").at(self.source.find("*"))));
                }
                SelectItem::Wildcard(options) => {
                    self.wildcard(self.scope.level.columns().cloned().collect(), 0, options)?
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                    if self.scope.table_named(&idents(name))?.is_none()
                        && let Some(fields) = self.fields_of_named(&idents(name)) =>
                {
                    self.refuse_clauses([(!options.to_string().is_empty(), "* of a struct with options")]);
                    fields.into_iter().for_each(|(name, field)| self.add_written(name, field));
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    let Some((found, distance)) = self.scope.table_named(&idents(table))? else {
                        let problem = Diagnostic::new(format!("FROM has no table `{}`", dotted(table)));
                        return Err(Error::Invalid(problem.at(self.source.span(table.span()))));
                    };
                    self.wildcard(found.columns.clone(), distance, options)?;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(_), _)
                | SelectItem::ExprWithAliases { .. } => {
                    self.refuse(format!("the select item `{item}`"));
                }
            }
        }
        self.scope.level.item_rank = ItemRank::Never;
        if self.scope.level.items.is_empty() && !self.has_stand_ins() {
            return Err(Error::Invalid(Diagnostic::new("the select list has no columns").at(self.source.find("*"))));
        }
        Ok(())
    }

    fn add_written(&mut self, name: Name, value: &'q Expr) {
        let rank = ItemRank::Earlier(self.scope.level.items.len());
        let fingerprint = self.with_item_rank(rank, |this| this.scope.fingerprint(value));
        self.scope.level.items.push(Item { name, value: ItemValue::Written(value), fingerprint, output: None });
    }

    pub fn add_starred(&mut self, column: Column, distance: usize) {
        let (name, fingerprint) = (column.name.clone(), Fingerprint::of_column(&column.origins, distance));
        self.scope.level.items.push(Item {
            name,
            value: ItemValue::Starred(column, distance),
            fingerprint,
            output: None,
        });
    }

    /// The columns of a `*` that one of its options names.
    fn chosen(&self, columns: &[Column], parts: &[Ident]) -> Result<Vec<Column>> {
        let Some((name, table)) = parts.split_last() else { return Ok(vec![]) };
        let mut found = self.scope.matching(name, columns)?;
        if !table.is_empty() {
            let meant = self.scope.column_named(table, name)?.map(|(column, _)| column);
            found.retain(|column| Some(*column) == meant);
        }
        if found.is_empty() {
            Err(self.scope.unknown_column(table, name))
        } else {
            Ok(found.into_iter().cloned().collect())
        }
    }

    fn wildcard(
        &mut self,
        columns: Vec<Column>,
        distance: usize,
        options: &'q WildcardAdditionalOptions,
    ) -> Result<()> {
        for (column, replacement) in self.starred(columns, options)? {
            match replacement {
                Some(value) => self.add_written(column.name, value),
                None => self.add_starred(column, distance),
            }
        }
        Ok(())
    }

    /// The columns that the options of a `*` leave, each with any expression that replaces it.
    pub fn starred(
        &mut self,
        mut columns: Vec<Column>,
        options: &'q WildcardAdditionalOptions,
    ) -> Result<Vec<(Column, Option<&'q Expr>)>> {
        let WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        self.refuse_clauses([(
            opt_alias.is_some() || opt_rename.is_some() || opt_ilike.is_some(),
            "* with AS, RENAME or ILIKE",
        )]);
        let mut excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![idents(name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(idents).collect(),
            None => vec![],
        };
        if let Some(ExceptSelectItem { first_element, additional_elements }) = opt_except {
            excluded.extend([first_element].into_iter().chain(additional_elements).map(|name| vec![name.clone()]));
        }
        let excluded: Vec<_> = excluded.iter().map(|parts| self.chosen(&columns, parts)).flatten_ok().try_collect()?;
        columns.retain(|column| !excluded.contains(column));
        let mut replaced = vec![];
        for item in opt_replace.iter().flat_map(|ReplaceSelectItem { items }| items) {
            let ReplaceSelectElement { expr, column_name, as_keyword: _ } = &**item;
            replaced.extend(self.chosen(&columns, std::slice::from_ref(column_name))?.into_iter().map(|it| (it, expr)));
        }
        let replacement = |column: &Column| replaced.iter().find(|(chosen, _)| chosen == column).map(|(_, it)| *it);
        Ok(columns.iter().map(|column| (column.clone(), replacement(column))).collect())
    }

    /// The expression of the item at this position, unless it comes from a `*`.
    pub fn written_item(&self, at: usize) -> Option<&'q Expr> {
        if let ItemValue::Written(expression) = self.scope.level.items[at].value { Some(expression) } else { None }
    }

    /// Each with what the names in it may mean.
    pub fn written_items(&self) -> impl Iterator<Item = (&'q Expr, ItemRank)> {
        (0..self.scope.level.items.len()).filter_map(|at| Some((self.written_item(at)?, ItemRank::Earlier(at))))
    }

    /// The value of the item at this position, over the rows as they are now.
    pub fn item(&mut self, at: usize) -> Result<Typed> {
        let item = &self.scope.level.items[at];
        if let Some(field) = &item.output {
            return Ok(field.read(&mut self.cx));
        }
        let Level { computed, item_values, .. } = &self.scope.level;
        match (computed.get(&item.fingerprint).or(item_values.get(&at)), item.value.clone()) {
            (Some(value), _) => Ok(value.clone()),
            (None, ItemValue::Written(expression)) => {
                let value = self.with_item_rank(ItemRank::Earlier(at), |this| this.value(expression))?;
                self.scope.level.item_values.insert(at, value.clone());
                Ok(value)
            }
            (None, ItemValue::Starred(column, distance)) => {
                let place = self.cx.span.or_else(|| self.source.find("*"));
                self.cx.at(place, |cx| self.scope.read(cx, &column, distance))
            }
        }
    }

    /// The field of `FROM` that an item merely names. It is passed on unread, so it may be of a type that we lack.
    fn named_field(&self, item: &Item) -> Option<Field> {
        let column = match &item.value {
            _ if self.scope.level.merged.is_some() => return None,
            ItemValue::Starred(column, 0) => column,
            ItemValue::Written(it) if let Ok(Meaning::Column(column, 0)) = self.scope.meaning(name_in(bare(it))?) => {
                column
            }
            _ => return None,
        };
        column.origins.iter().exactly_one().ok().map(|&at| self.scope.level.fields[at].clone())
    }

    /// Computes the select list.
    pub fn project(&mut self, rows: Relation) -> Result<Relation> {
        let mut items = vec![];
        for at in 0..self.scope.level.items.len() {
            let item = &self.scope.level.items[at];
            items.push(match (item.name.exact.clone(), self.named_field(item)) {
                (name, Some(field)) => (name, Projected::Field(field)),
                (name, None) => (name, Projected::Value(self.item(at)?)),
            });
        }
        let rows = rows.project(&mut self.cx, items);
        self.scope.level.items.iter_mut().zip(&rows.fields).for_each(|(item, field)| item.output = Some(field.clone()));
        self.scope.level.end_clause();
        Ok(rows)
    }

    /// What a key means. It is a select item if it has its position or its name, or is the same expression.
    pub fn key(&self, key: &'q Expr, prefer: Prefer) -> Result<Key<'q>> {
        let (scope, mut plain) = (&self.scope, key);
        while let Expr::Nested(inner) = plain {
            plain = inner;
        }
        let item = match plain {
            Expr::Value(ValueWithSpan { value: ast::Value::Number(digits, _), span }) => {
                let at = digits
                    .parse::<usize>()
                    .ok()
                    .and_then(|at| at.checked_sub(1))
                    .filter(|&at| at < scope.level.items.len());
                let problem = || Diagnostic::new(format!("the key {digits} is not the position of a select item"));
                Some(at.ok_or_else(|| Error::Invalid(problem().at(self.source.span(*span))))?)
            }
            Expr::Identifier(name)
                if prefer == Prefer::Items || scope.matching(name, scope.level.columns())?.is_empty() =>
            {
                scope.item_named(name)?
            }
            _ => None,
        };
        let same = || {
            let fingerprint = scope.fingerprint(key);
            scope.level.items.iter().position(|item| item.fingerprint == fingerprint)
        };
        Ok(item.or_else(same).map_or(Key::Expression(key), Key::Item))
    }

    pub fn key_fingerprint(&self, key: Key) -> Fingerprint {
        match key {
            Key::Item(at) => self.scope.level.items[at].fingerprint.clone(),
            Key::Expression(expression) => self.scope.fingerprint(expression),
        }
    }

    pub fn key_value(&mut self, key: Key<'q>) -> Result<Typed> {
        match key {
            Key::Item(at) => self.item(at),
            Key::Expression(expression) => self.value(expression),
        }
    }
}
