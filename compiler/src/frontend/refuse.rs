//! Finds the syntax that we lack or that DataFusion's binder would ignore.
//!
//! Each such part is removed, so that binding can go on and find what else is unsupported.

mod joins;
mod named_windows;

use std::convert::Infallible;
use std::mem;
use std::ops::ControlFlow::{self, Continue};

use datafusion_sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    GroupByExpr, LimitClause, OrderBy, OrderByExpr, OrderBySort, Query, Select, SelectFlavor, SelectItem, SetExpr,
    SetOperator, SetQuantifier, Spanned, TableAlias, TableFactor, Value, VisitMut, VisitorMut,
};
use itertools::Itertools;

use super::Catalog;
use super::binder::lacking_function;
use super::binder::{function_name, is_scalar_function, is_window_function, unknown_function};
use super::source::Source;
use super::syntax::{normalized, take};
use crate::{Diagnostic, Span};

/// Returns what we lack, and then what is wrong in any SQL, such as a call of a function that may not exist at all.
pub(super) fn remove_unsupported(
    query: &mut Query,
    catalog: &dyn Catalog,
    source: &Source,
) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    let mut pass = Refuse { catalog, source, found: vec![], unknown: vec![] };
    let Continue(()) = query.visit(&mut pass);
    (pass.found, pass.unknown)
}

struct Refuse<'a> {
    catalog: &'a dyn Catalog,
    source: &'a Source<'a>,
    found: Vec<Diagnostic>,
    unknown: Vec<Diagnostic>,
}

/// Empties a clause, and says whether it was there.
fn cleared<T: Default + PartialEq>(clause: &mut T) -> bool {
    mem::take(clause) != T::default()
}

impl Refuse<'_> {
    fn refuse(&mut self, what: impl Into<String>, span: Option<Span>) {
        self.found.push(Diagnostic::new(what).at(span));
    }

    /// Refuses each clause that is present, pointing at the first word of its name.
    fn clauses<const N: usize>(&mut self, clauses: [(bool, &str); N]) {
        for (_, name) in clauses.into_iter().filter(|(present, _)| *present) {
            self.refuse(name, name.split(' ').next().and_then(|word| self.source.find(word)));
        }
    }

    fn alias(&mut self, alias: Option<&mut TableAlias>) {
        let Some(alias) = alias else { return };
        let typed = alias.columns.iter().any(|column| column.data_type.is_some());
        self.clauses([(cleared(&mut alias.at), "AT in an alias"), (typed, "column types in an alias")]);
    }

    fn set_operations(&mut self, body: &mut SetExpr) {
        match body {
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                if *op == SetOperator::Minus {
                    *op = SetOperator::Except;
                }
                let by_position =
                    matches!(set_quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None);
                self.clauses([(!by_position, "NAME matching in a set operation")]);
                self.set_operations(left);
                self.set_operations(right);
            }
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
            _ => self.refuse("a statement other than a query", self.source.span(body.span())),
        }
    }

    /// Says whether the call must go.
    fn call(&mut self, call: &mut Function) -> bool {
        let name = self.source.span(call.name.span());
        let called = call.name.0.iter().map(|part| part.as_ident().map_or(part.to_string(), normalized)).join(".");
        let known = function_name(&called);
        let (is_percentile, takes_order) =
            (known.is_some_and(|it| it.starts_with("percentile")), matches!(known, Some("first" | "last")));
        let is_users = self.catalog.cuda_function(&called).is_some();
        let (is_scalar, is_windowed) = (is_users || is_scalar_function(&called), call.over.is_some());
        let takes_nulls = is_windowed && (takes_order || matches!(called.as_str(), "lag" | "lead" | "nth_value"));
        if let FunctionArguments::List(list) = &mut call.args
            && let [FunctionArgumentClause::IgnoreOrRespectNulls(treatment)] = list.clauses[..]
        {
            (call.null_treatment, list.clauses) = (Some(treatment), vec![]);
        }
        let mut parts = vec![
            ((!is_percentile || is_windowed) && cleared(&mut call.within_group), "WITHIN GROUP"),
            (!takes_nulls && cleared(&mut call.null_treatment), "IGNORE NULLS and RESPECT NULLS in this call"),
            (call.parameters != FunctionArguments::None, "a second list of arguments"),
        ];
        if let FunctionArguments::List(list) = &mut call.args {
            let plain = |argument: &FunctionArg| matches!(argument, FunctionArg::Unnamed(_));
            let is_order =
                takes_order && !is_windowed && matches!(list.clauses[..], [FunctionArgumentClause::OrderBy(_)]);
            parts.push((
                !is_order && cleared(&mut list.clauses),
                "ORDER BY or another clause among a function's arguments",
            ));
            parts.push((!list.args.iter().all(plain), "named arguments"));
            let whole_row =
                |it: &FunctionArg| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)));
            parts.push((list.args.iter().any(whole_row), "a table's `*` as an argument"));
            let modified = call.filter.is_some() || list.duplicate_treatment.is_some();
            parts.push((modified && is_scalar, "DISTINCT or FILTER in a call that is not an aggregate"));
        }
        parts.into_iter().filter(|(present, _)| *present).for_each(|(_, what)| self.refuse(what, name));
        if let (Some(known), FunctionArguments::List(list)) = (known, &call.args)
            && list.args.contains(&FunctionArg::Unnamed(FunctionArgExpr::Wildcard))
            && (known != "count" || list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
        {
            self.unknown.push(Diagnostic::new("`*` is an argument only in count(*)").at(name));
            return true;
        }
        if is_window_function(&called) && known.is_none() {
            self.unknown.extend((!is_windowed).then(|| Diagnostic::new(format!("{called} needs OVER")).at(name)));
            return !is_windowed;
        }
        if is_windowed && is_scalar {
            self.unknown.push(Diagnostic::new(format!("{called} is not an aggregate or a window function")).at(name));
            return true;
        }
        let Some(known) = known else {
            self.unknown.extend((!is_users).then(|| unknown_function(&called).at(name)));
            return !is_users;
        };
        // The binder takes this call, but may stop at something else before the call is translated.
        let whole =
            name.map(|name| if call.args == FunctionArguments::None { name } else { self.source.with_next(name) });
        self.found.extend(lacking_function(known).map(|problem| problem.at(whole)));
        false
    }
}

impl VisitorMut for Refuse<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        self.unknown.extend(named_windows::write_out(query, self.source));
        // FETCH FIRST n ROWS ONLY is a LIMIT.
        if let Some(fetch) = query.fetch.take() {
            self.clauses([(fetch.with_ties, "TIES in FETCH"), (fetch.percent, "PERCENT in FETCH")]);
            let rows = fetch.quantity.unwrap_or_else(|| Expr::value(Value::Number("1".into(), false)));
            let none = LimitClause::LimitOffset { limit: None, offset: None, limit_by: vec![] };
            match query.limit_clause.get_or_insert(none) {
                LimitClause::LimitOffset { limit: limit @ None, .. } => *limit = Some(rows),
                _ => self.clauses([(true, "FETCH together with LIMIT")]),
            }
        }
        if let Some(LimitClause::LimitOffset { limit_by, .. }) = &mut query.limit_clause {
            self.clauses([(cleared(limit_by), "LIMIT BY")]);
        }
        if let Some(with) = &mut query.with {
            self.clauses([(cleared(&mut with.recursive), "RECURSIVE queries")]);
            for cte in &mut with.cte_tables {
                // A hint: every CTE that is used twice is shared.
                cte.materialized = None;
                self.clauses([(cleared(&mut cte.from), "FROM after a CTE")]);
                self.alias(Some(&mut cte.alias));
            }
        }
        self.clauses([
            (cleared(&mut query.locks), "FOR UPDATE and FOR SHARE"),
            (cleared(&mut query.for_clause), "FOR XML, FOR JSON and FOR BROWSE"),
            (cleared(&mut query.settings), "SETTINGS"),
            (cleared(&mut query.format_clause), "FORMAT"),
            (cleared(&mut query.pipe_operators), "|> operators"),
        ]);
        self.set_operations(&mut query.body);
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &mut select.group_by;
        let grouping_modifiers = cleared(modifiers);
        let options = select.projection.iter().filter_map(|item| match item {
            SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => Some(options),
            _ => None,
        });
        let renames =
            options.into_iter().any(|it| it.opt_alias.is_some() || it.opt_rename.is_some() || it.opt_ilike.is_some());
        self.clauses([
            (select.projection.is_empty(), "SELECT without columns"),
            (grouping_modifiers, "WITH ROLLUP, WITH CUBE and WITH TOTALS"),
            (renames, "* with AS, RENAME or ILIKE"),
            (select.flavor == SelectFlavor::FromFirstNoSelect, "FROM without SELECT"),
            (cleared(&mut select.select_modifiers), "SELECT modifiers"),
            (cleared(&mut select.top), "TOP"),
            (cleared(&mut select.exclude), "EXCLUDE after the select list"),
            (cleared(&mut select.into), "INTO"),
            (cleared(&mut select.lateral_views), "LATERAL VIEW"),
            (cleared(&mut select.prewhere), "PREWHERE"),
            (cleared(&mut select.connect_by), "CONNECT BY"),
            (cleared(&mut select.cluster_by), "CLUSTER BY"),
            (cleared(&mut select.distribute_by), "DISTRIBUTE BY"),
            (cleared(&mut select.sort_by), "SORT BY"),
            (cleared(&mut select.value_table_mode), "AS STRUCT and AS VALUE"),
        ]);
        select.from.iter_mut().for_each(|from| self.joins(from));
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                if cleared(args) {
                    self.refuse("table functions", self.source.span(name.span()));
                }
                self.clauses([
                    (cleared(sample), "TABLESAMPLE"),
                    (cleared(with_hints) | cleared(index_hints), "table hints"),
                    (cleared(version), "table versions"),
                    (cleared(with_ordinality), "ORDINALITY"),
                    (cleared(partitions), "PARTITION after a table"),
                    (cleared(json_path), "a path after a table"),
                ]);
                self.alias(alias.as_mut());
            }
            TableFactor::Derived { alias, sample, .. } => {
                self.clauses([(cleared(sample), "TABLESAMPLE")]);
                self.alias(alias.as_mut());
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joins(table_with_joins);
                self.alias(alias.as_mut());
            }
            other => self.refuse(format!("`{other}` in FROM"), self.source.span(other.span())),
        }
        Continue(())
    }

    fn pre_visit_order_by(&mut self, order: &mut OrderBy) -> ControlFlow<Infallible> {
        self.clauses([(cleared(&mut order.interpolate), "INTERPOLATE")]);
        Continue(())
    }

    fn pre_visit_order_by_expr(&mut self, key: &mut OrderByExpr) -> ControlFlow<Infallible> {
        let using = key.options.sort.take_if(|sort| matches!(sort, OrderBySort::Using(_))).is_some();
        self.clauses([(cleared(&mut key.with_fill), "FILL in ORDER BY"), (using, "USING in ORDER BY")]);
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        if let Some(what) = super::scalar_syntax::settle(expression) {
            let span = self.source.span(take(expression).span());
            self.refuse(what, span.map(|span| self.source.balanced(span, 0)));
        } else if let Expr::Function(call) = expression
            && self.call(call)
        {
            take(expression);
        }
        Continue(())
    }
}
