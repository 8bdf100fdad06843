//! Decides what each name means, by PostgreSQL's rules, and leaves DataFusion's binder no choice.
//!
//! Afterwards every table and select item has a *bound name*, which is the user's with a hidden suffix, and every column
//! is qualified. `USING` has become `ON`, and `*` a list. The binder's own rules differ wherever two things share a name.

mod from;
mod items;
mod keys;
mod lookup;
mod scope;
#[cfg(test)]
mod tests;

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;

use datafusion_sql::sqlparser::ast::{
    Distinct, Expr, Ident, OrderBy, Query, Select, SetExpr, VisitMut, VisitorMut, With,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::scope::{Field, Frame, ItemRank, Name, Reach, Relation};
use super::Catalog;
use super::binder::is_aggregate_function;
use super::narrow::Used;
use super::note::HIDDEN;
use super::source::Source;
use crate::{Diagnostic, Error, Result};

/// Returns the bound names of the columns that the query uses.
pub(super) fn resolve(query: &mut Query, catalog: &dyn Catalog, source: &Source) -> Result<Used> {
    let mut resolver = Resolver {
        catalog,
        source,
        stored: FxHashMap::default(),
        ctes: vec![],
        frame: Frame::default(),
        outer: vec![],
        used: Used::default(),
        depthless: Depthless::default(),
        correlated: FxHashSet::default(),
    };
    resolver.query(query)?;
    let Resolver { used, mut depthless, correlated, .. } = resolver;
    depthless.0.retain(|table, _| !correlated.contains(table));
    let Continue(()) = query.visit(&mut depthless);
    Ok(used)
}

struct Resolver<'a> {
    catalog: &'a dyn Catalog,
    source: &'a Source<'a>,
    /// The catalog's tables that have been looked up.
    stored: FxHashMap<String, Relation>,
    /// Those in scope, the nearest last.
    ctes: Vec<Cte>,
    frame: Frame,
    /// The enclosing queries, the nearest last.
    outer: Vec<Frame>,
    used: Used,
    depthless: Depthless,
    /// The tables that a subquery names from within.
    correlated: FxHashSet<Rc<str>>,
}

struct Cte {
    name: Name,
    bound: String,
    relation: Relation,
}

/// The length of each table's bound name without the depth of its query. Only a table that a subquery names needs the
/// depth. Without it, a subquery that is written twice is bound alike, and so is computed once.
#[derive(Default)]
struct Depthless(FxHashMap<Rc<str>, usize>);

impl VisitorMut for Depthless {
    type Break = std::convert::Infallible;

    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Self::Break> {
        if let Some(&length) = self.0.get(ident.value.as_str()) {
            ident.value.truncate(length);
        }
        Continue(())
    }
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

impl Resolver<'_> {
    fn problem(&self, place: &Ident, message: String) -> Diagnostic {
        Diagnostic::new(message).at(self.source.span(place.span))
    }

    fn query(&mut self, query: &mut Query) -> Result<Relation> {
        let known = self.ctes.len();
        self.outer.push(mem::take(&mut self.frame));
        query.with.iter_mut().try_for_each(|with| self.define(with))?;
        keys::sort_a_select(query);
        let relation = match &mut *query.body {
            SetExpr::Select(select) => self.select(select, query.order_by.as_mut())?,
            body => self.body(body)?,
        };
        self.walk(&mut query.limit_clause)?;
        self.frame = self.outer.pop().unwrap_or_default();
        self.ctes.truncate(known);
        Ok(relation)
    }

    fn define(&mut self, with: &mut With) -> Result<()> {
        let known = self.ctes.len();
        for cte in &mut with.cte_tables {
            let name = Name::of(&cte.alias.name);
            if self.ctes[known..].iter().any(|other| other.name == name) {
                return Err(Error::Invalid(self.problem(&cte.alias.name, format!("WITH defines `{name}` twice"))));
            }
            let relation = self.query(&mut cte.query)?;
            let relation = self.with_listed_names(relation, &mut cte.alias)?;
            let bound = format!("{name}{HIDDEN}{}", self.ctes.len());
            cte.alias.name = quoted(&bound);
            self.ctes.push(Cte { name, bound, relation });
        }
        Ok(())
    }

    fn body(&mut self, body: &mut SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                let (relation, _) = (self.body(left)?, self.body(right)?);
                Ok(relation)
            }
            SetExpr::Values(values) => {
                self.walk(values)?;
                let width = values.rows.first().map_or(0, |row| row.len());
                Ok(Relation { fields: (1..=width).map(|at| Field::plain(&format!("column{at}"))).collect(), height: 0 })
            }
            _ => Err(Error::invalid("expected a query")),
        }
    }

    /// Leaves the frame empty, as it finds it.
    fn select(&mut self, select: &mut Select, order: Option<&mut OrderBy>) -> Result<Relation> {
        self.tables(&mut select.from)?;
        self.walk(&mut select.selection)?;
        self.select_list(mem::take(&mut select.projection))?;
        self.frame.item_rank = ItemRank::AfterOuter;
        self.group_by(&mut select.group_by)?;
        self.walk(&mut select.having)?;
        let distinct_on = if let Some(Distinct::On(keys)) = &mut select.distinct { Some(keys) } else { None };
        self.sort_keys(distinct_on, order)?;
        self.frame.item_rank = ItemRank::BeforeOuter;
        self.walk(&mut select.qualify)?;
        let relation;
        (select.projection, relation) = self.finish();
        Ok(relation)
    }

    /// Resolves the names in some expressions.
    fn walk(&mut self, part: &mut impl VisitMut) -> Result<Reach> {
        let reads = self.frame.reads;
        let mut walk = Walk { resolver: self, subqueries: 0, spans_rows: false };
        match part.visit(&mut walk) {
            Break(error) => Err(error),
            Continue(()) if walk.spans_rows => Ok(Reach::ManyRows),
            Continue(()) => Ok(self.frame.reach_since(reads)),
        }
    }
}

struct Walk<'r, 'a> {
    resolver: &'r mut Resolver<'a>,
    /// How many subqueries the walk is in. They have been resolved on entry.
    subqueries: usize,
    spans_rows: bool,
}

impl VisitorMut for Walk<'_, '_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.subqueries += 1;
        match self.subqueries {
            1 => self.resolver.query(query).map_or_else(Break, |_| Continue(())),
            _ => Continue(()),
        }
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.subqueries -= 1;
        Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        match expression {
            _ if self.subqueries > 0 => {}
            Expr::Function(call) => {
                self.spans_rows |= call.over.is_some() || is_aggregate_function(&call.name.to_string());
            }
            _ if let Some(parts) = lookup::name_in(expression) => {
                (_, *expression) = self.resolver.reference(parts).map_or_else(Break, Continue)?;
            }
            _ => {}
        }
        Continue(())
    }
}
