//! Queries: their CTEs and set operations, and the sharing of those that are written or named more than once.

use std::mem;
use std::ops::ControlFlow;

use itertools::Itertools;
use sqlparser::ast::{
    Cte, Expr, Query, SetExpr, SetOperator, SetQuantifier, Spanned, TableWithJoins, Values, Visit, With,
    visit_relations,
};

use super::Binder;
use super::order::Tail;
use super::recursion::RecursiveCte;
use super::scope::{DefinedCte, Fingerprint, Level, Name};
use crate::build::relation::Relation;
use crate::build::set;
use crate::build::share::refer;
use crate::node::RecursionId;
use crate::{Diagnostic, Error, Result};

/// A relation as it is written, the CTEs that the names in it mean, and the work tables that it may read. Two that are
/// equal and use no enclosing query's columns have the same rows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Repeatable<'q>(Written<'q>, Vec<*const Cte>, Vec<RecursionId>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Written<'q> {
    /// A CTE, or a subquery in `FROM`.
    Query(&'q Query),
    Recursive(&'q Cte),
    /// `FROM` and `WHERE`.
    Rows(&'q Vec<TableWithJoins>, &'q Option<Expr>),
    /// The same, grouped. The keys and then the aggregates follow, and the positions of the keys of each set.
    Groups(&'q Vec<TableWithJoins>, &'q Option<Expr>, Vec<Fingerprint>, Option<Vec<Vec<usize>>>),
}

impl<'q> Binder<'q> {
    /// A query that may use the columns of the current one.
    pub fn query(&mut self, query: &'q Query) -> Result<Relation> {
        self.nested(|this| this.body_and_tails(query))
    }

    /// Binds a query at a level of its own.
    fn nested(&mut self, bind: impl FnOnce(&mut Self) -> Result<Relation>) -> Result<Relation> {
        let (known, around) = (self.scope.ctes.len(), self.cx.span.take());
        self.scope.outer.push(mem::take(&mut self.scope.level));
        let rows = crate::deeper(|| bind(self));
        self.scope.level = Level::default();
        // The last CTE comes first, since it may use the others.
        let checked = (known..self.scope.ctes.len()).rev().try_for_each(|at| self.check_if_unused(at));
        self.scope.level = self.scope.outer.pop().unwrap_or_default();
        self.scope.ctes.truncate(known);
        self.cx.span = around;
        rows.and_then(|rows| checked.map(|()| rows))
    }

    /// Parentheses around a query do not hide its tables from an `ORDER BY` after them.
    fn body_and_tails(&mut self, mut query: &'q Query) -> Result<Relation> {
        let mut tails = vec![];
        loop {
            let Query {
                with,
                body,
                order_by,
                limit_clause,
                fetch,
                locks,
                for_clause,
                settings,
                format_clause,
                pipe_operators,
            } = query;
            self.refuse_clauses([
                (!locks.is_empty(), "FOR UPDATE and FOR SHARE"),
                (for_clause.is_some(), "FOR XML, FOR JSON and FOR BROWSE"),
                (settings.is_some(), "SETTINGS"),
                (format_clause.is_some(), "FORMAT"),
                (!pipe_operators.is_empty(), "|> operators"),
            ]);
            with.iter().try_for_each(|with| self.define(with))?;
            tails.splice(..0, Tail::new(order_by, limit_clause, fetch));
            match &**body {
                SetExpr::Query(inner) => query = inner,
                SetExpr::Select(select) => return self.select(select, &tails),
                other => return self.operand(other).and_then(|rows| self.select_all(rows, &tails)),
            }
        }
    }

    /// The body of a query, or a side of a set operation. It leaves the query's level empty.
    pub fn operand(&mut self, body: &'q SetExpr) -> Result<Relation> {
        let rows = crate::deeper(|| match body {
            SetExpr::Select(select) => self.select(select, &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation(*op, *set_quantifier, left, right)
            }
            SetExpr::Values(Values { explicit_row: _, value_keyword: _, rows }) => {
                let rows: Vec<_> = rows.iter().map(|row| self.values(row.iter())).try_collect()?;
                let names = (1..=rows.first().map_or(0, Vec::len)).map(|at| format!("column{at}")).collect_vec();
                self.cx.at(self.source.find("values"), |cx| set::values(cx, &names, rows))
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) | SetExpr::Table(_) => {
                let problem = Diagnostic::new("a statement other than a query").at(self.source.span(body.span()));
                Err(Error::Unsupported(vec![problem]))
            }
        });
        self.scope.level = Level::default();
        rows
    }

    fn set_operation(
        &mut self,
        operator: SetOperator,
        quantifier: SetQuantifier,
        left: &'q SetExpr,
        right: &'q SetExpr,
    ) -> Result<Relation> {
        let by_position = matches!(quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None);
        self.refuse_clauses([(!by_position && operator != SetOperator::Union, "NAME matching, except in UNION")]);
        let all = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        let place = self.source.find(&operator.to_string());
        if operator != SetOperator::Union {
            let (left, right) = (self.operand(left)?, self.operand(right)?);
            let combine = if operator == SetOperator::Intersect { set::intersect } else { set::except };
            return self.cx.at(place, |cx| combine(cx, left, right, all));
        }
        // A flat run of UNION ALL copies each row once.
        let flat = if by_position { SetQuantifier::All } else { SetQuantifier::AllByName };
        let (mut inputs, mut stack) = (vec![], vec![right, left]);
        while let Some(side) = stack.pop() {
            match without_parentheses(side) {
                SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right }
                    if *set_quantifier == flat =>
                {
                    stack.extend([&**right, left])
                }
                _ => inputs.push(self.operand(side)?),
            }
        }
        let union = if by_position { set::union_all } else { set::union_by_name };
        self.cx.at(place, |cx| union(cx, inputs).map(|rows| if all { rows } else { rows.distinct(cx) }))
    }

    pub fn define(&mut self, With { with_token: _, recursive, cte_tables }: &'q With) -> Result<()> {
        let (known, depth) = (self.scope.ctes.len(), self.scope.outer.len());
        for syntax in cte_tables {
            // `MATERIALIZED` is a hint: every CTE that is used twice is shared.
            let Cte { alias, query: _, from, materialized: _, closing_paren_token: _ } = syntax;
            self.refuse_clauses([(from.is_some(), "FROM after a CTE")]);
            let name = Name::of(&alias.name);
            if self.scope.ctes[known..].iter().any(|other| other.name == name) {
                return Err(Error::Invalid(self.scope.problem(&alias.name, format!("WITH defines `{name}` twice"))));
            }
            self.scope.ctes.push(DefinedCte {
                name,
                syntax,
                depth,
                is_used: false,
                may_recur: *recursive,
                work_table: None,
            });
        }
        Ok(())
    }

    /// One use of the CTE at this position. It is bound in the scope of its definition.
    pub fn cte(&mut self, at: usize) -> Result<Relation> {
        self.scope.ctes[at].is_used = true;
        if let Some((_, work_table)) = &self.scope.ctes[at].work_table {
            return Ok(refer(&mut self.cx, work_table.clone()));
        }
        let DefinedCte { syntax, depth, may_recur, .. } = self.scope.ctes[at];
        let hidden =
            (mem::take(&mut self.scope.level), self.scope.outer.split_off(depth), self.scope.ctes.split_off(at));
        let rows = match RecursiveCte::of(syntax).filter(|_| may_recur) {
            Some(cte) => self.once(Written::Recursive(syntax), |this| this.nested(|this| this.recursive(&cte))),
            None => self.table_query(&syntax.query),
        };
        self.scope.level = hidden.0;
        self.scope.outer.extend(hidden.1);
        self.scope.ctes.extend(hidden.2);
        self.named_as(syntax, rows?)
    }

    /// The rows under any names that a CTE lists.
    pub fn named_as(&mut self, syntax: &Cte, mut rows: Relation) -> Result<Relation> {
        let names = self.listed_names(&syntax.alias, rows.fields.len())?;
        rows.fields.iter_mut().zip(names).for_each(|(field, name)| field.name = name.exact);
        Ok(rows)
    }

    /// A CTE that nothing uses must still be right.
    fn check_if_unused(&mut self, at: usize) -> Result<()> {
        if self.scope.ctes[at].is_used {
            return Ok(());
        }
        let (mark, lacking) = (self.repeats.mark(), self.cx.unsupported.len());
        self.cte(at)?;
        self.repeats.forget_since(mark);
        self.cx.unsupported.truncate(lacking);
        Ok(())
    }

    /// A query that stands for a table. It is computed once, however often it is written or named.
    pub fn table_query(&mut self, query: &'q Query) -> Result<Relation> {
        self.once(Written::Query(query), |this| this.query(query))
    }

    fn once(&mut self, written: Written<'q>, bind: impl FnOnce(&mut Self) -> Result<Relation>) -> Result<Relation> {
        let (key, mark) = (self.repeatable(written), self.repeats.mark());
        let may_be_correlated = self.scope.has_tables();
        if !may_be_correlated && let Some(rows) = self.repeats.use_again(&mut self.cx, &key) {
            return Ok(rows);
        }
        let rows = bind(self)?;
        Ok(self.repeats.share(&mut self.cx, key, mark, rows, may_be_correlated))
    }

    /// Some rows of the current query, bound since `mark`, or a use of the same rows if they are written elsewhere too.
    pub fn shared(&mut self, written: Written<'q>, mark: usize, rows: Relation) -> Relation {
        let may_be_correlated = self.scope.outer.iter().any(|level| level.tables().next().is_some());
        let key = self.repeatable(written);
        self.repeats.share(&mut self.cx, key, mark, rows, may_be_correlated)
    }

    fn repeatable(&self, written: Written<'q>) -> Repeatable<'q> {
        let mut ctes = vec![];
        match &written {
            _ if self.scope.ctes.is_empty() => {}
            Written::Query(query) => self.list_ctes(*query, &mut ctes),
            Written::Recursive(cte) => self.list_ctes(&cte.query, &mut ctes),
            Written::Rows(from, filter) | Written::Groups(from, filter, ..) => {
                self.list_ctes(*from, &mut ctes);
                self.list_ctes(*filter, &mut ctes);
                if let Written::Groups(_, _, computed, _) = &written {
                    computed.iter().for_each(|it| self.list_ctes(it.syntax(), &mut ctes));
                }
            }
        }
        Repeatable(written, ctes, self.scope.ctes.iter().filter_map(|cte| Some(cte.work_table.as_ref()?.0)).collect())
    }

    fn list_ctes(&self, syntax: &impl Visit, ctes: &mut Vec<*const Cte>) {
        _ = visit_relations(syntax, |name| {
            let cte = self.scope.cte_named(name).map(|at| self.scope.ctes[at].syntax);
            ctes.extend(cte.map(std::ptr::from_ref));
            ControlFlow::<()>::Continue(())
        });
    }
}

/// Drops the parentheses that have no clause of their own.
pub fn without_parentheses(mut body: &SetExpr) -> &SetExpr {
    while let SetExpr::Query(query) = body
        && let Query {
            with: None,
            body: inner,
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } = &**query
        && locks.is_empty()
        && pipe_operators.is_empty()
    {
        body = inner;
    }
    body
}
