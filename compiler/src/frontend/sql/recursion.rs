//! `WITH RECURSIVE`.

use std::ops::ControlFlow::{Break, Continue};

use itertools::Itertools;
use sqlparser::ast::{Cte, Query, SetExpr, SetOperator, SetQuantifier, visit_relations};

use super::Binder;
use super::query::without_parentheses;
use super::scope::{DefinedCte, Name};
use super::syntax::{dotted, normalized};
use crate::Result;
use crate::build::recursion::Pending;
use crate::build::relation::Relation;
use crate::build::set::union_all;

/// A CTE that is a union, of which the last sides name the CTE itself.
pub struct RecursiveCte<'q> {
    syntax: &'q Cte,
    initial: &'q SetExpr,
    steps: Vec<&'q SetExpr>,
    distinct: bool,
}

impl<'q> RecursiveCte<'q> {
    pub fn of(syntax: &'q Cte) -> Option<Self> {
        let own = normalized(&syntax.alias.name);
        let names_itself = |side: &SetExpr| {
            visit_relations(side, |name| if dotted(name) == own { Break(()) } else { Continue(()) }).is_break()
        };
        let mut found = Self { syntax, initial: &syntax.query.body, steps: vec![], distinct: false };
        while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } =
            without_parentheses(found.initial)
            && let SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None = set_quantifier
            && names_itself(right)
            && (found.steps.is_empty() || found.distinct == (*set_quantifier != SetQuantifier::All))
        {
            found.steps.insert(0, right);
            (found.initial, found.distinct) = (left, *set_quantifier != SetQuantifier::All);
        }
        (!found.steps.is_empty()).then_some(found)
    }
}

impl<'q> Binder<'q> {
    pub fn recursive(
        &mut self,
        &RecursiveCte { syntax, initial, ref steps, distinct }: &RecursiveCte<'q>,
    ) -> Result<Relation> {
        let Query {
            with,
            body: _,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = &*syntax.query;
        let place = self.source.span(syntax.alias.name.span);
        if order_by.is_some()
            || limit_clause.is_some()
            || fetch.is_some()
            || for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some()
            || !locks.is_empty()
            || !pipe_operators.is_empty()
        {
            self.at(place, |this| {
                this.refuse("ORDER BY, LIMIT or another clause after the UNION of a recursive query")
            });
        }
        with.iter().try_for_each(|with| self.define(with))?;
        let initial = self.operand(initial).and_then(|rows| self.named_as(syntax, rows))?;
        let mut pending = Pending::new(&mut self.cx, initial.clone());
        loop {
            let (name, depth, mark) = (Name::of(&syntax.alias.name), self.scope.outer.len(), self.repeats.mark());
            let work_table = Some((pending.id, pending.work_table.clone()));
            self.scope.ctes.push(DefinedCte { name, syntax, depth, is_used: false, may_recur: true, work_table });
            let sides: Result<Vec<_>> = steps.iter().map(|step| self.operand(step)).try_collect();
            let is_recursive = self.scope.ctes.pop().is_some_and(|own| own.is_used);
            let mut sides = sides?;
            let rows = self.cx.at(place, |cx| {
                // The name was that of a CTE within the step.
                if !is_recursive {
                    sides.insert(0, initial.clone());
                    return union_all(cx, sides).map(|rows| Some(if distinct { rows.distinct(cx) } else { rows }));
                }
                let step = if sides.len() == 1 { sides.remove(0) } else { union_all(cx, sides)? };
                pending.finish(cx, step, distinct)
            })?;
            match rows {
                Some(rows) => return Ok(rows),
                None => self.repeats.forget_since(mark),
            }
        }
    }
}
