//! `OVER` and `WINDOW`.

use indexmap::IndexMap;
use sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowSpec, WindowType,
};

use super::Binder;
use super::aggregates::{Holder, calls_in};
use super::call::Callee;
use super::scope::Scope;
use super::source::split_exclusion;
use super::syntax::normalized;
use crate::build::relation::Relation;
use crate::build::window::{Edge, Over, Units, windows};
use crate::node::Exclusion;
use crate::{Error, Result};

/// A window with all that it takes over from the one that it names.
#[derive(Clone, Copy, Default)]
struct Complete<'q> {
    partition_by: &'q [Expr],
    order_by: &'q [OrderByExpr],
    frame: Option<&'q WindowFrame>,
    excluded: Exclusion,
}

/// The definitions of a `WINDOW` clause.
pub struct NamedWindows<'q>(Vec<(String, Complete<'q>)>);

fn mistake<T>(scope: &Scope, name: &Ident, what: &str) -> Result<T> {
    Err(Error::Invalid(scope.problem(name, format!("window `{}` {what}", name.value))))
}

impl<'q> NamedWindows<'q> {
    pub fn define(definitions: &'q [NamedWindowDefinition], scope: &Scope) -> Result<Self> {
        let mut known = Self(vec![]);
        for NamedWindowDefinition(name, definition) in definitions {
            if known.get(name, scope).is_ok() {
                return mistake(scope, name, "is defined twice");
            }
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => known.get(other, scope)?,
                NamedWindowExpr::WindowSpec(window) => known.complete(window, scope)?,
            };
            known.0.push((normalized(name), window));
        }
        Ok(known)
    }

    /// The keys by which they partition and sort.
    pub fn keys(&self) -> impl Iterator<Item = &'q Expr> {
        self.0.iter().flat_map(|(_, it)| it.partition_by.iter().chain(it.order_by.iter().map(|key| &key.expr)))
    }

    fn get(&self, name: &Ident, scope: &Scope) -> Result<Complete<'q>> {
        match self.0.iter().find(|(known, _)| *known == normalized(name)) {
            Some((_, window)) => Ok(*window),
            None => mistake(scope, name, "is not defined"),
        }
    }

    fn complete(&self, window: &'q WindowSpec, scope: &Scope) -> Result<Complete<'q>> {
        let WindowSpec { window_name, partition_by, order_by, window_frame } = window;
        let frame = window_frame.as_ref();
        let (name, excluded) = window_name.as_ref().map_or((None, Exclusion::Nothing), split_exclusion);
        let Some(name) = &name else { return Ok(Complete { partition_by, order_by, frame, excluded }) };
        let base = self.get(name, scope)?;
        if !partition_by.is_empty()
            || (!order_by.is_empty() && !base.order_by.is_empty())
            || frame.and(base.frame).is_some()
        {
            return mistake(scope, name, "can only be given an ORDER BY or a frame that it lacks");
        }
        Ok(Complete {
            order_by: if order_by.is_empty() { base.order_by } else { order_by },
            frame: frame.or(base.frame),
            excluded: if frame.is_some() { excluded } else { base.excluded },
            ..base
        })
    }
}

impl<'q> Binder<'q> {
    /// Computes the window calls in some expressions for each of the rows, and says how many are written.
    pub fn compute_windows(
        &mut self,
        rows: &mut Relation,
        holders: &[Holder<'q>],
        named: &NamedWindows<'q>,
    ) -> Result<usize> {
        let (written, mut calls) = (calls_in(holders, |call| call.over.is_some()), IndexMap::new());
        for &((expression, rank), call) in &written {
            let window = match &call.over {
                Some(WindowType::NamedWindow(name)) => named.get(name, &self.scope)?,
                Some(WindowType::WindowSpec(window)) => named.complete(window, &self.scope)?,
                None => Complete::default(),
            };
            let mut add = |this: &mut Self| {
                let fingerprint = this.scope.fingerprint(expression);
                if !calls.contains_key(&fingerprint)
                    && let Some(parts) = this.parts_of(call)?
                    && let Callee::BuiltIn(entry) = parts.callee
                {
                    calls.insert(fingerprint, (this.call_over_rows(entry, &parts)?, this.over(window)?));
                }
                Ok::<_, Error>(())
            };
            self.with_item_rank(rank, |this| this.at(this.spans.get(expression), &mut add))?;
        }
        if !calls.is_empty() {
            let (fingerprints, calls): (Vec<_>, _) = calls.into_iter().unzip();
            self.scope.level.computed.extend(fingerprints.into_iter().zip(windows(&mut self.cx, rows, calls)?));
            self.scope.level.end_clause();
        }
        Ok(written.len())
    }

    fn over(&mut self, Complete { partition_by, order_by, frame, excluded }: Complete<'q>) -> Result<Over> {
        let (partition, order) = (self.values(partition_by)?, self.ordering(order_by)?);
        let Some(WindowFrame { units, start_bound, end_bound }) = frame else {
            return Ok(Over {
                partition,
                order,
                units: Units::Range,
                edges: [Edge::Unbounded, Edge::CurrentRow],
                excluded,
            });
        };
        let units = match units {
            WindowFrameUnits::Rows => Units::Rows,
            WindowFrameUnits::Range => Units::Range,
            WindowFrameUnits::Groups if order.is_empty() => return self.cx.invalid("GROUPS needs an ORDER BY"),
            WindowFrameUnits::Groups => Units::Groups,
        };
        let edges = match (start_bound, end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow)) {
            (WindowFrameBound::Following(None), _) => {
                return self.cx.invalid("a frame cannot start at UNBOUNDED FOLLOWING");
            }
            (_, WindowFrameBound::Preceding(None)) => {
                return self.cx.invalid("a frame cannot end at UNBOUNDED PRECEDING");
            }
            (start, end) => [self.edge(start)?, self.edge(end)?],
        };
        Ok(Over { partition, order, units, edges, excluded })
    }

    fn edge(&mut self, bound: &'q WindowFrameBound) -> Result<Edge> {
        Ok(match bound {
            WindowFrameBound::CurrentRow => Edge::CurrentRow,
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => Edge::Unbounded,
            WindowFrameBound::Preceding(Some(rows)) => Edge::Preceding(self.term(rows)?),
            WindowFrameBound::Following(Some(rows)) => Edge::Following(self.term(rows)?),
        })
    }
}
