//! `ORDER BY`, `DISTINCT ON`, `LIMIT`, `OFFSET` and `FETCH`.

use std::mem;

use itertools::Itertools;
use sqlparser::ast::{
    Expr, Fetch, Ident, LimitClause, Offset, OrderBy, OrderByExpr, OrderByKind, OrderByOptions, OrderBySort,
};

use super::Binder;
use super::items::{Key, Prefer};
use super::scope::ItemRank;
use crate::build::relation::{Relation, SortKey};
use crate::build::slice::slice_by_values;
use crate::node::SortOrder;
use crate::{Diagnostic, Error, Result};

/// The clauses after the body of a query. Each pair of parentheses around it may be followed by more.
pub struct Tail<'q> {
    order_by: &'q Option<OrderBy>,
    limit: &'q Option<LimitClause>,
    fetch: &'q Option<Fetch>,
}

impl<'q> Tail<'q> {
    /// Nothing if there is no clause.
    pub fn new(
        order_by: &'q Option<OrderBy>,
        limit: &'q Option<LimitClause>,
        fetch: &'q Option<Fetch>,
    ) -> Option<Self> {
        (order_by.is_some() || limit.is_some() || fetch.is_some()).then_some(Self { order_by, limit, fetch })
    }

    /// The keys that `ORDER BY` lists.
    pub fn keys(&self) -> &'q [OrderByExpr] {
        match self.order_by {
            Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: _ }) => keys,
            _ => &[],
        }
    }
}

fn is_all(key: &Expr) -> bool {
    matches!(key, Expr::Identifier(Ident { value, quote_style: None, span: _ }) if value.eq_ignore_ascii_case("all"))
}

impl<'q> Binder<'q> {
    /// `is_sorted` says that the first tail's `ORDER BY` has been carried out.
    pub fn apply_tails(&mut self, mut rows: Relation, tails: &[Tail<'q>], is_sorted: bool) -> Result<Relation> {
        for (at, tail) in tails.iter().enumerate() {
            if at > 0 || !is_sorted {
                // A later tail sorts a finished result, whose columns are the items.
                let rank = if at == 0 { ItemRank::AfterOuter } else { ItemRank::First };
                let keys =
                    self.with_item_rank(rank, |this| this.order_by(tail).and_then(|keys| this.sort_keys(keys)))?;
                rows = rows.sort(&mut self.cx, keys);
                self.scope.level.end_clause();
            }
            // A count of rows cannot use the query's own columns.
            let level = mem::take(&mut self.scope.level);
            let sliced = self.slice(rows, tail);
            self.scope.level = level;
            rows = sliced?;
        }
        Ok(rows)
    }

    fn direction_of(&mut self, OrderByOptions { sort, nulls_first }: &OrderByOptions) -> SortOrder {
        self.refuse_clauses([(matches!(sort, Some(OrderBySort::Using(_))), "USING in ORDER BY")]);
        let descending = *sort == Some(OrderBySort::Desc);
        SortOrder { descending, nulls_first: nulls_first.unwrap_or(descending) }
    }

    pub fn direction(&mut self, OrderByExpr { expr: _, options, with_fill }: &OrderByExpr) -> SortOrder {
        self.refuse_clauses([(with_fill.is_some(), "FILL in ORDER BY")]);
        self.direction_of(options)
    }

    fn order_by(&mut self, tail: &Tail<'q>) -> Result<Vec<(Key<'q>, SortOrder)>> {
        let Some(OrderBy { kind, interpolate }) = tail.order_by else { return Ok(vec![]) };
        self.refuse_clauses([(interpolate.is_some(), "INTERPOLATE")]);
        let of_all = match kind {
            OrderByKind::All(options) => self.direction_of(options),
            OrderByKind::Expressions(keys)
                if let [key] = &keys[..]
                    && is_all(&key.expr) =>
            {
                self.direction(key)
            }
            OrderByKind::Expressions(keys) => {
                return keys.iter().map(|key| Ok((self.key(&key.expr, Prefer::Items)?, self.direction(key)))).collect();
            }
        };
        Ok((0..self.scope.level.items.len()).map(|at| (Key::Item(at), of_all)).collect())
    }

    fn sort_keys(&mut self, keys: Vec<(Key<'q>, SortOrder)>) -> Result<Vec<SortKey>> {
        keys.into_iter().map(|(key, direction)| Ok((self.key_value(key)?.node, direction))).collect()
    }

    /// Keeps the first row of each key, and sorts those by the tail's `ORDER BY`. The select list comes next, and a
    /// subquery that it shares with a key is joined once.
    pub fn distinct_on(&mut self, rows: Relation, on: &'q [Expr], tail: Option<&Tail<'q>>) -> Result<Relation> {
        self.with_item_rank(ItemRank::AfterOuter, |this| {
            let on: Vec<_> = on.iter().map(|key| this.key(key, Prefer::Items)).try_collect()?;
            let order = tail.map_or(Ok(vec![]), |tail| this.order_by(tail))?;
            let mut order = order.into_iter().unique_by(|(key, _)| this.key_fingerprint(*key)).collect_vec();
            let (mut rest, mut keys) =
                (on.into_iter().unique_by(|key| this.key_fingerprint(*key)).collect_vec(), vec![]);
            for (sorted, _) in order.iter().take(rest.len()) {
                let Some(at) = rest.iter().position(|key| this.key_fingerprint(*key) == this.key_fingerprint(*sorted))
                else {
                    let problem = Diagnostic::new("ORDER BY must start with the keys of DISTINCT ON");
                    return Err(Error::Invalid(problem.at(this.source.find("order"))));
                };
                keys.push(rest.remove(at));
            }
            if !order.is_empty() {
                order.extend(rest.iter().map(|key| (*key, SortOrder::default())));
            }
            let on = keys.into_iter().chain(rest).map(|key| this.key_value(key)).try_collect()?;
            let order = this.sort_keys(order)?;
            Ok(rows.distinct_on(&mut this.cx, on, order))
        })
    }

    fn slice(&mut self, rows: Relation, tail: &Tail<'q>) -> Result<Relation> {
        let (limit, offset) = match tail.limit {
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                self.refuse_clauses([(!limit_by.is_empty(), "LIMIT BY")]);
                (limit.as_ref(), offset.as_ref().map(|Offset { value, rows: _ }| value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let offset = self.values(offset)?.pop().map(|count| (count, "OFFSET"));
        let fetch = match tail.fetch {
            Some(Fetch { with_ties, percent, quantity }) => {
                self.refuse_clauses([
                    (*with_ties, "TIES in FETCH"),
                    (*percent, "PERCENT in FETCH"),
                    (limit.is_some(), "FETCH together with LIMIT"),
                ]);
                Some((self.values(quantity)?.pop().unwrap_or_else(|| self.cx.literal(1)), "FETCH"))
            }
            None => self.values(limit)?.pop().map(|count| (count, "LIMIT")),
        };
        let place = fetch.as_ref().or(offset.as_ref()).and_then(|(_, clause)| self.source.find(clause));
        self.cx.at(place, |cx| slice_by_values(cx, rows, offset, fetch))
    }
}
