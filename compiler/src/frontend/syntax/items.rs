//! Gives select items the names that the binder is to know them by.

use datafusion_sql::sqlparser::ast::{Expr, Ident, Select, SelectItem, TableFactor, TableWithJoins};
use rustc_hash::FxHashMap;

use super::{bare, normalized, take};
use crate::frontend::note::HIDDEN;

/// Returns the names of the items that are not plain columns of the query's own tables. The binder refuses two items of
/// one name, so a repeated name gets a hidden suffix. With `merges`, a qualified column gets a note, and is not plain.
pub(super) fn name(select: &mut Select, is_nested: bool, merges: bool) -> Vec<String> {
    let is_wildcard = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    let may_repeat_wildcard = !is_nested && select.projection.iter().any(is_wildcard);
    let is_own = |table: &str| !is_nested || select.from.iter().any(|from| has_table(from, table));
    let (mut qualifiers, mut aliases) = (FxHashMap::<String, Vec<Option<String>>>::default(), vec![]);
    for (position, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(outer @ Expr::Nested(_)) = item {
            *outer = bare(outer).clone();
        }
        let (mut name, qualifier, is_column, expression) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (normalized(alias), None, false, expr),
            SelectItem::UnnamedExpr(expression) => match expression {
                Expr::Identifier(name) => (normalized(name), None, true, expression),
                Expr::CompoundIdentifier(parts) if parts.len() > 1 => {
                    let part = |back: usize| normalized(&parts[parts.len() - back]);
                    let is_plain = !merges && is_own(&part(2));
                    (part(1), is_plain.then(|| part(2)), is_plain, expression)
                }
                _ => (expression.to_string(), None, false, expression),
            },
            _ => continue,
        };
        let earlier = qualifiers.entry(name.clone()).or_default();
        let repeats = earlier.iter().any(|other| other.is_none() || qualifier.is_none() || *other == qualifier);
        earlier.push(qualifier);
        let needs_suffix = repeats || (is_column && may_repeat_wildcard);
        if needs_suffix {
            name = format!("{name}{HIDDEN}{position}");
        }
        if needs_suffix || !is_column {
            aliases.push(name.clone());
        }
        // The binder drops an alias that a column of the query's own has no need of. Any other would lose its name.
        *item = SelectItem::ExprWithAlias { expr: take(expression), alias: Ident::with_quote('"', name) };
    }
    aliases
}

fn has_table(from: &TableWithJoins, wanted: &str) -> bool {
    [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)).any(|factor| match factor {
        TableFactor::NestedJoin { table_with_joins, alias }
            if alias.as_ref().is_none_or(|alias| alias.name.value.starts_with(HIDDEN)) =>
        {
            has_table(table_with_joins, wanted)
        }
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } => normalized(&alias.name) == wanted,
        TableFactor::Table { name, .. } => {
            name.0.last().and_then(|part| part.as_ident()).is_some_and(|name| normalized(name) == wanted)
        }
        _ => false,
    })
}
