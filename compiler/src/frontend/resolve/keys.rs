//! The keys of `GROUP BY`, `DISTINCT ON` and `ORDER BY`, which may be select items by their name or position.

use std::mem;

use datafusion_sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion_sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderBy, OrderByExpr, OrderByKind, Query, Select, SelectFlavor, SelectItem, SetExpr,
    Spanned, TableFactor, TableWithJoins, Value, ValueWithSpan,
};
use itertools::Itertools;

use super::Resolver;
use super::scope::Reach;
use crate::frontend::syntax::{take, unwrapped};
use crate::{Diagnostic, Error, Result};

/// It decides which a name on its own means, if both a column of the query's tables and a select item have it.
#[derive(Clone, Copy, PartialEq)]
enum Clause {
    /// The column.
    Group,
    /// The item.
    Sort,
}

fn position(at: usize) -> Expr {
    Expr::value(Value::Number((at + 1).to_string(), false))
}

fn is_all(key: &Expr) -> bool {
    matches!(key, Expr::Identifier(Ident { value, quote_style: None, .. }) if value.eq_ignore_ascii_case("all"))
}

impl Resolver<'_> {
    /// Resolves a key, and gives the first select item that has its value.
    fn key(&mut self, key: &mut Expr, clause: Clause) -> Result<Option<usize>> {
        *key = unwrapped(take(key));
        let item = match &*key {
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span }) => {
                let item = digits.parse::<usize>().ok().and_then(|at| self.frame.items.get(at.checked_sub(1)?));
                let problem = || Diagnostic::new(format!("the key {digits} is not the position of a select item"));
                Some(item.ok_or_else(|| Error::Invalid(problem().at(self.source.span(*span))))?)
            }
            Expr::Identifier(name)
                if clause == Clause::Sort || self.matching(name, self.frame.columns())?.is_empty() =>
            {
                self.item_named(name)?
            }
            _ => None,
        };
        let first_with = |resolver: &Self, value: &Expr| resolver.frame.items.iter().position(|it| it.value == *value);
        let (reach, at) = match item {
            Some(item) => (item.reach, first_with(self, &item.value)),
            None => (self.walk(key)?, first_with(self, key)),
        };
        if clause == Clause::Group && reach == Reach::ManyRows {
            let problem = Diagnostic::new("a key of GROUP BY cannot have an aggregate or a window function");
            return Err(Error::Invalid(problem.at(self.source.span(key.span()))));
        }
        Ok(at)
    }

    /// Writes equal keys alike.
    fn settle(&mut self, key: &mut Expr, clause: Clause) -> Result<()> {
        if let Some(at) = self.key(key, clause)? {
            *key = self.frame.items[at].reference();
        }
        Ok(())
    }

    pub(super) fn group_by(&mut self, clause: &mut GroupByExpr) -> Result<()> {
        let GroupByExpr::Expressions(keys, _) = clause else {
            let keys = self.frame.items.iter().positions(|it| it.reach == Reach::OneRow);
            *clause = GroupByExpr::Expressions(keys.map(position).collect(), vec![]);
            return Ok(());
        };
        for key in keys {
            if let Expr::GroupingSets(sets) = key {
                for set in sets {
                    set.iter_mut().try_for_each(|key| self.settle(key, Clause::Group))?;
                    *set = mem::take(set).into_iter().unique().collect();
                }
            } else if let Some(at) = self.key(key, Clause::Group)? {
                // Given the name of an item that is a number, the binder would take that for a position.
                *key = position(at);
            }
        }
        Ok(())
    }

    pub(super) fn sort_keys(&mut self, distinct_on: Option<&mut Vec<Expr>>, order: Option<&mut OrderBy>) -> Result<()> {
        let mut none = vec![];
        let order = match order {
            Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) => keys,
            _ => &mut none,
        };
        if let [key] = &order[..]
            && is_all(&key.expr)
        {
            *order = (0..self.frame.items.len()).map(|at| OrderByExpr { expr: position(at), ..key.clone() }).collect();
        }
        order.iter_mut().try_for_each(|key| self.settle(&mut key.expr, Clause::Sort))?;
        if let Some(keys) = distinct_on {
            keys.iter_mut().try_for_each(|key| self.settle(key, Clause::Sort))?;
            align(keys, order);
        }
        Ok(())
    }
}

/// The binder wants `ORDER BY` to start with all the keys of `DISTINCT ON`, each once and in their order.
fn align(keys: &mut Vec<Expr>, order: &mut Vec<OrderByExpr>) {
    *order = mem::take(order).into_iter().unique_by(|key| key.expr.clone()).collect();
    *keys = mem::take(keys).into_iter().unique().collect();
    keys.sort_by_key(|key| order.iter().position(|it| it.expr == *key).unwrap_or(usize::MAX));
    if order.iter().zip(&*keys).all(|(sorted, key)| sorted.expr == *key) {
        let rest = keys.iter().skip(order.len()).cloned();
        order.extend(rest.map(|expr| OrderByExpr { expr, options: Default::default(), with_fill: None }));
    }
}

fn unsorted(body: Box<SetExpr>) -> Query {
    Query {
        with: None,
        body,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: vec![],
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: vec![],
    }
}

/// `SELECT *`, of no table yet.
fn select_all() -> Select {
    Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: vec![],
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection: vec![SelectItem::Wildcard(Default::default())],
        exclude: None,
        into: None,
        from: vec![],
        lateral_views: vec![],
        prewhere: None,
        selection: None,
        connect_by: vec![],
        group_by: GroupByExpr::Expressions(vec![], vec![]),
        cluster_by: vec![],
        distribute_by: vec![],
        sort_by: vec![],
        having: None,
        named_window: vec![],
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: SelectFlavor::Standard,
    }
}

/// Makes a query with `ORDER BY` a `SELECT`: it drops parentheses that mean nothing, or else selects from the body.
pub(super) fn sort_a_select(query: &mut Query) {
    while query.order_by.is_some() && !matches!(*query.body, SetExpr::Select(_)) {
        let body = mem::replace(&mut *query.body, SetExpr::Select(select_all().into()));
        match (body, &mut *query.body) {
            (SetExpr::Query(inner), _)
                if inner.with.is_none() && inner.order_by.is_none() && inner.limit_clause.is_none() =>
            {
                query.body = inner.body;
            }
            (body, SetExpr::Select(select)) => {
                let subquery = unsorted(body.into()).into();
                let relation = TableFactor::Derived { lateral: false, subquery, alias: None, sample: None };
                select.from.push(TableWithJoins { relation, joins: vec![] });
            }
            _ => {}
        }
    }
}
