//! One `SELECT`, clause by clause in the order in which they take effect.

use std::mem;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use sqlparser::ast::{Distinct, Expr, GroupByExpr, Select};

use super::Binder;
use super::order::Tail;
use super::query::Written;
use super::scope::{ItemRank, Merged, Name};
use super::source::sample_in;
use super::window::NamedWindows;
use crate::build::relation::Relation;
use crate::{Diagnostic, Error, Result};

impl<'q> Binder<'q> {
    /// `tails` are the clauses that follow it, the nearest first.
    pub fn select(&mut self, select: &'q Select, tails: &[Tail<'q>]) -> Result<Relation> {
        let Select {
            select_token: _,
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor: _,
        } = select;
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = group_by;
        self.refuse_clauses([
            (projection.is_empty(), "SELECT without columns"),
            (!modifiers.is_empty(), "WITH ROLLUP, WITH CUBE and WITH TOTALS"),
            (select_modifiers.is_some(), "SELECT modifiers"),
            (top.is_some(), "TOP"),
            (exclude.is_some(), "EXCLUDE after the select list"),
            (into.is_some(), "INTO"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.as_ref().is_some_and(|it| sample_in(it).is_none()), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (value_table_mode.is_some(), "AS STRUCT and AS VALUE"),
        ]);

        let mark = self.repeats.mark();
        let mut rows = self.product(from)?;
        if let Some(sample) = prewhere.as_ref().and_then(sample_in) {
            rows = self.sample(rows, sample)?;
        }
        let draws = self.may_draw(select, tails);
        if draws {
            rows = self.number_for_draws(rows);
        }
        let conditions = selection.as_ref().map(|condition| self.for_all_columns(condition)).transpose()?;
        rows = self.filter(rows, conditions, ItemRank::Never)?;
        if selection.is_some()
            && prewhere.is_none()
            && !draws
            && from.iter().map(|item| 1 + item.joins.len()).sum::<usize>() > 1
        {
            rows = self.shared(Written::Rows(from, selection), mark, rows);
            self.scope.level.fields.clone_from(&rows.fields);
        }
        self.select_list(projection)?;
        let named_windows = NamedWindows::define(named_window, &self.scope)?;
        let on = if let Some(Distinct::On(keys)) = distinct { &keys[..] } else { &[] };

        // Aggregates and window calls are computed before the expressions that hold them.
        let mut holders = self.written_items().collect_vec();
        holders.extend(having.iter().map(|having| (having, ItemRank::AfterOuter)));
        holders.extend(qualify.iter().map(|qualify| (qualify, ItemRank::BeforeOuter)));
        let keys = tails.iter().flat_map(Tail::keys).map(|key| &key.expr).chain(on).chain(named_windows.keys());
        holders.extend(keys.map(|key| (key, ItemRank::AfterOuter)));
        rows = self.grouped(rows, select, &holders, mark)?;
        if draws && self.scope.level.merged.is_some() {
            rows = self.number_for_draws(rows);
        }
        rows = self.filter(rows, having.as_ref(), ItemRank::AfterOuter)?;
        if self.compute_windows(&mut rows, &holders, &named_windows)? == 0 && qualify.is_some() {
            return Err(Error::Invalid(
                Diagnostic::new("QUALIFY needs a window function").at(self.source.find("qualify")),
            ));
        }
        rows = self.filter(rows, qualify.as_ref(), ItemRank::BeforeOuter)?;
        let whole = rows.node;
        rows = self.unnest_items(rows)?;
        if draws && rows.node != whole {
            rows = self.number_for_draws(rows);
        }

        if let Some(Distinct::On(_)) = distinct {
            rows = self.distinct_on(rows, on, tails.first())?;
        }
        rows = self.project(rows)?;
        if let Some(Distinct::Distinct) = distinct {
            rows = rows.distinct(&mut self.cx);
            self.scope.level.row_number = None;
            (self.scope.level.computed, self.scope.level.merged) = (FxHashMap::default(), Some(Merged::ByDistinct));
        }
        if self.scope.level.merged.is_some() {
            let level = &mut self.scope.level;
            let values = level.items.iter().map(|item| item.fingerprint.clone()).zip(rows.values(&mut self.cx));
            level.computed.extend(values);
        }
        self.apply_tails(rows, tails, !on.is_empty()).inspect(|rows| self.check_draws(rows))
    }

    /// Applies the clauses after a set operation or `VALUES`, as if to a `SELECT *` of it.
    pub fn select_all(&mut self, rows: Relation, tails: &[Tail<'q>]) -> Result<Relation> {
        if !tails.is_empty() {
            self.add_table(Name::new(""), rows.clone());
            let columns = self.scope.level.columns().cloned().collect_vec();
            columns.into_iter().for_each(|column| self.add_starred(column, 0));
        }
        self.apply_tails(rows, tails, false)
    }

    /// Does some work while a name may mean a select item as this rank says.
    pub fn with_item_rank<T>(&mut self, rank: ItemRank, work: impl FnOnce(&mut Self) -> T) -> T {
        let around = mem::replace(&mut self.scope.level.item_rank, rank);
        let outcome = work(self);
        self.scope.level.item_rank = around;
        outcome
    }

    fn filter(&mut self, rows: Relation, condition: Option<&'q Expr>, rank: ItemRank) -> Result<Relation> {
        let Some(condition) = condition else { return Ok(rows) };
        let condition = self.with_item_rank(rank, |this| this.condition(condition))?;
        self.scope.level.end_clause();
        Ok(rows.filter(&mut self.cx, condition))
    }
}
