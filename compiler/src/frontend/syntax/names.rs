//! Lets an unquoted name match a table or column in any letter case, by writing it as that is spelled.
//!
//! That takes knowing the columns in scope, so `ORDER BY ALL` and `read_parquet` are settled on the way. A name that
//! matches nothing stays as it is, for the binder to report.

use std::convert::Infallible;
use std::mem;
use std::ops::ControlFlow::{self, Continue};

use datafusion_sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, FunctionArg, FunctionArgExpr, Ident, JoinConstraint, ObjectName, ObjectNamePart, OrderBy,
    OrderByExpr, OrderByKind, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableAlias,
    TableFactor, TableWithJoins, Value, VisitMut, VisitorMut, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::keys::{align_distinct_on, write_out_sets};
use super::{bare, normalized, take};
use crate::frontend::Catalog;
use crate::frontend::source::Source;
use crate::frontend::using::constraint_mut;
use crate::{Diagnostic, Error, Result};

const FILE_READERS: [&str; 6] =
    ["read_parquet", "parquet_scan", "read_csv", "read_csv_auto", "read_json", "read_json_auto"];

pub(in crate::frontend) fn respell(query: &mut Query, catalog: &dyn Catalog, source: &Source) -> Result<()> {
    let mut pass = Names { catalog, source, ctes: vec![], scopes: vec![], subqueries: 0, problem: None };
    pass.query(query);
    pass.problem.map_or(Ok(()), Err)
}

#[derive(Clone, PartialEq)]
struct Name {
    exact: String,
    folded: String,
}

impl From<String> for Name {
    fn from(exact: String) -> Self {
        Self { folded: exact.to_lowercase(), exact }
    }
}

#[derive(Default)]
struct Scope {
    /// Each with its columns.
    tables: Vec<(Name, Vec<Name>)>,
    items: Vec<Name>,
}

struct Names<'a> {
    catalog: &'a dyn Catalog,
    source: &'a Source<'a>,
    ctes: Vec<(String, Vec<Name>)>,
    /// The innermost last.
    scopes: Vec<Scope>,
    /// How many subqueries of an expression the walk is in. They have been dealt with on entry.
    subqueries: usize,
    problem: Option<Error>,
}

/// Writes an identifier as the one name that it matches. Says whether it matches any, or why it cannot choose.
fn spell<'n>(ident: &mut Ident, names: impl IntoIterator<Item = &'n Name>) -> std::result::Result<bool, String> {
    spell_among(ident, names, true)
}

fn spell_among<'n>(
    ident: &mut Ident,
    names: impl IntoIterator<Item = &'n Name>,
    prefers_lower_case: bool,
) -> std::result::Result<bool, String> {
    let (usual, folded) = (normalized(ident), ident.value.to_lowercase());
    let matches = |name: &&Name| if ident.quote_style.is_some() { name.exact == usual } else { name.folded == folded };
    match names.into_iter().filter(matches).map(|name| &name.exact).unique().collect_vec()[..] {
        [] => return Ok(false),
        [only] if *only == usual => {}
        [only] => (ident.value, ident.quote_style) = (only.clone(), Some('"')),
        ref several if prefers_lower_case && ident.value == usual && several.contains(&&usual) => {}
        ref several => return Err(several.iter().map(|name| format!("\"{name}\"")).join(" or ")),
    }
    Ok(true)
}

fn last_mut(name: &mut ObjectName) -> Option<&mut Ident> {
    if let Some(ObjectNamePart::Identifier(last)) = name.0.last_mut() { Some(last) } else { None }
}

/// The columns of a relation under an alias, which may rename them.
fn aliased(alias: Option<&TableAlias>, columns: Vec<Name>) -> Vec<Name> {
    let listed =
        alias.iter().flat_map(|alias| &alias.columns).map(|column| normalized(&column.name).into()).collect_vec();
    let rest = columns.into_iter().skip(listed.len());
    listed.into_iter().chain(rest).collect()
}

impl Names<'_> {
    fn note(&mut self, outcome: Result<()>) {
        self.problem = self.problem.take().or(outcome.err());
    }

    /// The binder merges only columns that are spelled alike.
    fn check_merged(&mut self, column: &Name, others: &[Name]) {
        if let Some(other) =
            others.iter().find(|other| other.folded == column.folded).filter(|_| !others.contains(column))
        {
            let problem = Diagnostic::new(format!(
                "USING or NATURAL between \"{}\" and \"{}\", which differ in letter case",
                column.exact, other.exact
            ));
            self.note(Err(Error::Unsupported(vec![
                problem.at(self.source.find(&column.exact)).with_help("compare them in ON"),
            ])));
        }
    }

    /// Whether the search for a name is over.
    fn settled(&mut self, ident: &Ident, outcome: std::result::Result<bool, String>) -> bool {
        outcome.unwrap_or_else(|choices| {
            let problem = Diagnostic::new(format!("`{}` is ambiguous", ident.value)).at(self.source.span(ident.span));
            self.note(Err(Error::Invalid(problem.with_help(format!("write {choices}, in double quotes")))));
            true
        })
    }

    fn among(&mut self, ident: &mut Ident, names: &[Name]) -> bool {
        let outcome = spell(ident, names);
        self.settled(ident, outcome)
    }

    /// Like all that follows, it gives the names of the result's columns.
    fn query(&mut self, query: &mut Query) -> Vec<Name> {
        let outer = self.ctes.len();
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let columns = self.query(&mut cte.query);
            self.ctes.push((normalized(&cte.alias.name), aliased(Some(&cte.alias), columns)));
        }
        let (columns, scope) = self.body(&mut query.body);
        self.scopes.push(Scope { items: columns.clone(), ..scope });
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            if let [key @ OrderByExpr { expr: Expr::Identifier(Ident { value, quote_style: None, .. }), .. }] =
                &keys[..]
                && value.eq_ignore_ascii_case("all")
            {
                let position =
                    |at: usize| OrderByExpr { expr: Expr::value(Value::Number(at.to_string(), false)), ..key.clone() };
                *keys = (1..=columns.len()).map(position).collect();
            }
            for key in keys {
                // The binder would take `(2)` for a constant.
                while let Expr::Nested(inner) = &mut key.expr {
                    key.expr = take(inner);
                }
                if !self.is_item(&mut key.expr, &columns) {
                    self.walk(key);
                }
            }
        }
        if let SetExpr::Select(select) = &mut *query.body {
            self.note(align_distinct_on(select, query.order_by.as_mut()));
        }
        self.scopes.pop();
        self.walk(&mut query.limit_clause);
        self.ctes.truncate(outer);
        columns
    }

    fn is_item(&mut self, key: &mut Expr, items: &[Name]) -> bool {
        if let Expr::Identifier(name) = key { self.among(name, items) } else { false }
    }

    fn walk(&mut self, part: &mut impl VisitMut) {
        let around = mem::take(&mut self.subqueries);
        let Continue(()) = part.visit(self);
        self.subqueries = around;
    }

    fn body(&mut self, body: &mut SetExpr) -> (Vec<Name>, Scope) {
        let columns = match body {
            SetExpr::Select(select) => return self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                let [_, columns] = [right, left].map(|side| {
                    let (columns, _) = self.body(side);
                    if let SetExpr::Select(select) = &mut **side {
                        self.note(align_distinct_on(select, None));
                    }
                    columns
                });
                columns
            }
            SetExpr::Values(values) => {
                self.walk(values);
                (1..=values.rows.first().map_or(0, |row| row.len())).map(|at| format!("column{at}").into()).collect()
            }
            _ => vec![],
        };
        (columns, Scope::default())
    }

    fn select(&mut self, select: &mut Select) -> (Vec<Name>, Scope) {
        self.scopes.push(Scope::default());
        let all = select.from.iter_mut().flat_map(|from| self.joins(from)).collect_vec();
        let columns = select.projection.iter_mut().flat_map(|item| self.item(item, &all)).collect_vec();
        self.walk(&mut select.selection);
        self.scopes.last_mut().into_iter().for_each(|scope| scope.items = columns.clone());
        self.walk(&mut select.distinct);
        self.walk(&mut select.group_by);
        self.note(write_out_sets(select));
        self.walk(&mut select.having);
        self.walk(&mut select.named_window);
        self.walk(&mut select.qualify);
        (columns, self.scopes.pop().unwrap_or_default())
    }

    fn item(&mut self, item: &mut SelectItem, all: &[Name]) -> Vec<Name> {
        // An expression is named by its text, before this pass or a later one changes that.
        if let SelectItem::UnnamedExpr(expression) = item
            && !matches!(bare(expression), Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        {
            let alias = Ident::with_quote('"', bare(expression).to_string());
            *item = SelectItem::ExprWithAlias { expr: take(expression), alias };
        }
        self.walk(item);
        let name = match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(&*alias),
            SelectItem::UnnamedExpr(expression) => match bare(expression) {
                Expr::CompoundIdentifier(parts) => parts.last(),
                Expr::Identifier(name) => Some(name),
                _ => None,
            },
            SelectItem::Wildcard(options) => return self.wildcard(all.into(), options),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                let columns = last_mut(table).and_then(|table| self.table_in_scope(table));
                let columns = columns.map(|(scope, table)| self.scopes[scope].tables[table].1.clone());
                return self.wildcard(columns.unwrap_or_default(), options);
            }
            _ => None,
        };
        name.map(|name| normalized(name).into()).into_iter().collect()
    }

    fn wildcard(&mut self, mut columns: Vec<Name>, options: &mut WildcardAdditionalOptions) -> Vec<Name> {
        let excluded = match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &mut [],
        };
        let excepted = options
            .opt_except
            .iter_mut()
            .flat_map(|it| [&mut it.first_element].into_iter().chain(&mut it.additional_elements));
        for name in excluded.iter_mut().filter_map(last_mut).chain(excepted) {
            self.among(name, &columns);
            columns.retain(|column| column.exact != normalized(name));
        }
        for replaced in options.opt_replace.iter_mut().flat_map(|it| &mut it.items) {
            self.among(&mut replaced.column_name, &columns);
        }
        columns
    }

    fn joins(&mut self, from: &mut TableWithJoins) -> Vec<Name> {
        let mut columns = self.factor(&mut from.relation);
        for join in &mut from.joins {
            let mut more = self.factor(&mut join.relation);
            match constraint_mut(&mut join.join_operator) {
                Some(natural @ JoinConstraint::Natural) => {
                    columns.iter().for_each(|column| self.check_merged(column, &more));
                    let width = more.len();
                    more.retain(|column| !columns.contains(column));
                    // With nothing to merge the binder makes a cross join, even of an outer one.
                    if more.len() == width {
                        *natural = JoinConstraint::On(Expr::value(Value::Boolean(true)));
                    }
                }
                Some(JoinConstraint::Using(names)) => {
                    for name in names.iter_mut().filter_map(last_mut) {
                        self.among(name, &columns);
                        self.check_merged(&normalized(name).into(), &more);
                        more.retain(|column| column.exact != normalized(name));
                    }
                }
                _ => self.walk(&mut join.join_operator),
            }
            columns.extend(more);
        }
        columns
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Vec<Name> {
        let (name, alias, columns) = match factor {
            TableFactor::Table { name, alias, args, .. } => {
                if let Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(path)))]) =
                    args.as_ref().map(|it| &it.args[..])
                    && let Value::SingleQuotedString(text) = &path.value
                    && FILE_READERS.contains(&name.to_string().to_ascii_lowercase().as_str())
                {
                    (*name, *args) = (vec![Ident::with_quote_and_span('\'', path.span, text)].into(), None);
                }
                let columns = if args.is_none() { self.table(name) } else { vec![] };
                (last_mut(name).map(|name| normalized(name)), &*alias, columns)
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let beside = if *lateral { None } else { self.scopes.pop() };
                let columns = self.query(subquery);
                self.scopes.extend(beside);
                (None, &*alias, columns)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joins(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias } => (None, &*alias, self.joins(table_with_joins)),
            _ => return vec![],
        };
        let (name, columns) =
            (alias.as_ref().map(|alias| normalized(&alias.name)).or(name), aliased(alias.as_ref(), columns));
        self.scopes
            .last_mut()
            .into_iter()
            .for_each(|scope| scope.tables.push((name.clone().unwrap_or_default().into(), columns.clone())));
        columns
    }

    fn table(&mut self, name: &mut ObjectName) -> Vec<Name> {
        let written = |name: &ObjectName| name.0.iter().filter_map(|part| part.as_ident().map(normalized)).join(".");
        if let Some((_, columns)) = self.ctes.iter().rfind(|(cte, _)| *cte == written(name)) {
            return columns.clone();
        }
        let mut schema = self.catalog.schema(&written(name));
        if let (Ok(None), [ObjectNamePart::Identifier(only)]) = (&schema, &mut name.0[..]) {
            let known = self.catalog.names().into_iter().map(Name::from).collect_vec();
            if self.among(only, &known) {
                schema = self.catalog.schema(&written(name));
            }
        }
        schema.iter().flatten().flat_map(|schema| schema.fields()).map(|field| field.name().clone().into()).collect()
    }

    /// The positions of the scope and of the table in it.
    fn table_in_scope(&mut self, name: &mut Ident) -> Option<(usize, usize)> {
        let scope = (0..self.scopes.len()).rfind(|&scope| {
            let outcome = spell(name, self.scopes[scope].tables.iter().map(|(table, _)| table));
            self.settled(name, outcome)
        })?;
        Some((scope, self.scopes[scope].tables.iter().position(|(table, _)| table.exact == normalized(name))?))
    }

    fn column(&mut self, name: &mut Ident) {
        for depth in (0..self.scopes.len()).rev() {
            let Scope { tables, items } = &self.scopes[depth];
            // Only within one table does the spelling in lower case win.
            let has_match = |(_, columns): &&(Name, Vec<Name>)| spell(&mut name.clone(), columns) != Ok(false);
            let may_prefer = tables.iter().filter(has_match).count() < 2;
            let outcome = match spell_among(name, tables.iter().flat_map(|(_, columns)| columns), may_prefer) {
                Ok(false) if depth + 1 == self.scopes.len() => spell(name, items),
                outcome => outcome,
            };
            if self.settled(name, outcome) {
                return;
            }
        }
    }
}

impl VisitorMut for Names<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if self.subqueries == 0 {
            self.query(query);
        }
        self.subqueries += 1;
        Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.subqueries -= 1;
        Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        match expression {
            _ if self.subqueries > 0 => {}
            Expr::Identifier(name) => self.column(name),
            Expr::CompoundIdentifier(parts) => {
                if let [.., table, name] = &mut parts[..]
                    && let Some((scope, table)) = self.table_in_scope(table)
                {
                    let outcome = spell(name, &self.scopes[scope].tables[table].1);
                    self.settled(name, outcome);
                }
            }
            _ => {}
        }
        Continue(())
    }
}
