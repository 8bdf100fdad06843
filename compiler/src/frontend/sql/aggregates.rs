//! `GROUP BY`, its grouping sets, and the aggregates of a query.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use sqlparser::ast;
use sqlparser::ast::{Expr, GroupByExpr, Select};

use super::Binder;
use super::call::Callee;
use super::items::{Key, Prefer};
use super::query::Written;
use super::scope::{Fingerprint, ItemRank, Merged};
use super::syntax::{dotted, operands};
use crate::build::Typed;
use crate::build::grouping_sets::{Measure, bounded_sets, cube, group_by, rollup};
use crate::build::relation::Relation;
use crate::functions::{self, Kind};
use crate::{Error, Result};

/// An expression that may hold aggregates or window calls, and what the names in its clause may mean.
pub type Holder<'q> = (&'q Expr, ItemRank);

type Sets<'q> = Vec<Vec<&'q Expr>>;

/// The keys of `GROUP BY` that differ, each with its value over the rows that are grouped.
type Keys = IndexMap<Fingerprint, Typed>;

fn is_aggregate(call: &ast::Function) -> bool {
    call.over.is_none() && functions::find(&dotted(&call.name)).is_some_and(|entry| entry.is_aggregate())
}

/// The outermost calls of a kind in some expressions, from left to right and outside their subqueries.
pub fn calls_in<'q>(
    holders: &[Holder<'q>],
    is_wanted: fn(&ast::Function) -> bool,
) -> Vec<(Holder<'q>, &'q ast::Function)> {
    let (mut found, mut stack) = (vec![], holders.iter().rev().copied().collect_vec());
    while let Some((expression, rank)) = stack.pop() {
        match expression {
            Expr::Function(call) if is_wanted(call) => found.push(((expression, rank), call)),
            // A fingerprint spells `coalesce` so.
            Expr::Tuple(items) => stack.extend(items.iter().rev().map(|item| (item, rank))),
            _ => stack.extend(operands(expression).into_iter().rev().map(|operand| (operand, rank))),
        }
    }
    found
}

/// Whether an expression has an aggregate or a window call.
fn spans_rows(expression: &Expr) -> bool {
    !calls_in(&[(expression, ItemRank::Never)], |call| call.over.is_some() || is_aggregate(call)).is_empty()
}

/// The keys that stand together, as in `(a, b)`.
fn unit(keys: &Expr) -> Vec<&Expr> {
    if let Expr::Tuple(keys) = keys { keys.iter().collect() } else { vec![keys] }
}

/// The sets that one element of `GROUP BY` stands for.
fn sets_of(element: &Expr) -> Result<Sets<'_>> {
    fn listed(units: &[Vec<Expr>]) -> Sets<'_> {
        units.iter().map(|unit| unit.iter().collect()).collect()
    }
    match element {
        Expr::Rollup(units) => rollup(listed(units)),
        Expr::Cube(units) => cube(listed(units)),
        Expr::GroupingSets(sets) => {
            let nested =
                listed(sets).into_iter().map(|set| if let [only] = set[..] { sets_of(only) } else { Ok(vec![set]) });
            bounded_sets(nested.collect::<Result<Vec<_>>>()?.into_iter().flatten())
        }
        // Within GROUPING SETS the parser takes these for calls.
        Expr::Function(call) if dotted(&call.name) == "rollup" => {
            rollup(operands(element).into_iter().map(unit).collect())
        }
        Expr::Function(call) if dotted(&call.name) == "cube" => cube(operands(element).into_iter().map(unit).collect()),
        keys => Ok(vec![unit(keys)]),
    }
}

impl<'q> Binder<'q> {
    /// The groups of the rows, if the query has `GROUP BY`, `HAVING` or an aggregate, and else the rows themselves.
    /// `mark` is from before the query's `FROM` was bound.
    pub fn grouped(
        &mut self,
        rows: Relation,
        select: &'q Select,
        holders: &[Holder<'q>],
        mark: usize,
    ) -> Result<Relation> {
        let (mut keys, mut constants) = (Keys::new(), vec![]);
        let sets = match &select.group_by {
            GroupByExpr::All(_) => self.group_by_all(&rows, &mut keys, &mut constants).map(|()| None)?,
            GroupByExpr::Expressions(elements, _) => {
                self.with_item_rank(ItemRank::AfterOuter, |this| this.group_by(elements, &mut keys))?
            }
        };
        let mut measures = IndexMap::new();
        for ((expression, rank), call) in calls_in(holders, is_aggregate) {
            self.with_item_rank(rank, |this| {
                if let indexmap::map::Entry::Vacant(place) = measures.entry(this.scope.fingerprint(expression)) {
                    place.insert(this.at(this.spans.get(expression), |this| this.measure(call, &keys))?);
                }
                Ok::<_, Error>(())
            })?;
        }
        if keys.is_empty() && sets.is_none() && measures.is_empty() && select.having.is_none() {
            return Ok(rows);
        }
        let computed = keys.keys().chain(measures.keys()).cloned().collect_vec();
        let (keys, measures) = (keys.into_values().collect_vec(), measures.into_values().collect());
        let groups = group_by(&mut self.cx, rows, &keys, sets.clone(), measures)?;
        let written = Written::Groups(&select.from, &select.selection, computed.clone(), sets);
        // The groups of a sample, or of rows with random draws, are their own.
        let is_own = select.prewhere.is_some() || self.scope.level.has_drawn;
        let groups = if is_own { groups } else { self.shared(written, mark, groups) };
        let level = &mut self.scope.level;
        level.computed = computed.into_iter().zip(groups.values(&mut self.cx)).chain(constants).collect();
        level.merged = Some(Merged::ByGrouping);
        level.end_clause();
        Ok(groups)
    }

    /// The keys are the items that use a column of the rows, and have no aggregate or window. Others are `constants`.
    fn group_by_all(
        &mut self,
        rows: &Relation,
        keys: &mut Keys,
        constants: &mut Vec<(Fingerprint, Typed)>,
    ) -> Result<()> {
        let own: FxHashSet<_> = rows.columns().into_iter().collect();
        for at in 0..self.scope.level.items.len() {
            if !spans_rows(self.scope.level.items[at].fingerprint.syntax()) {
                let (fingerprint, value) = (self.key_fingerprint(Key::Item(at)), self.item(at)?);
                if self.cx.dag.columns_used(value.node).iter().any(|column| own.contains(column)) {
                    keys.entry(fingerprint).or_insert(value);
                } else {
                    constants.push((fingerprint, value));
                }
            }
        }
        Ok(())
    }

    /// Gives the positions of the keys of each set, unless the elements are a plain list of keys.
    fn group_by(&mut self, elements: &'q [Expr], keys: &mut Keys) -> Result<Option<Vec<Vec<usize>>>> {
        let mut sets = vec![vec![]];
        for element in elements {
            sets = bounded_sets(sets.into_iter().cartesian_product(sets_of(element)?).map(|(a, b)| [a, b].concat()))?;
        }
        let positions = |set: Vec<&'q Expr>| -> Result<Vec<usize>> {
            let positions: Vec<_> = set.into_iter().map(|key| self.group_key(key, keys)).try_collect()?;
            Ok(positions.into_iter().sorted().dedup().collect())
        };
        let sets: Vec<_> = sets.into_iter().map(positions).try_collect()?;
        let has_sets =
            |it: &Expr| matches!(it, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) | Expr::Tuple(_));
        Ok((sets.len() > 1 || elements.iter().any(has_sets)).then_some(sets))
    }

    /// The position of a key, which is added unless it is known.
    fn group_key(&mut self, written: &'q Expr, keys: &mut Keys) -> Result<usize> {
        let key = self.key(written, Prefer::Columns)?;
        let fingerprint = self.key_fingerprint(key);
        if let Some(at) = keys.get_index_of(&fingerprint) {
            return Ok(at);
        }
        self.at(self.spans.get(written), |this| {
            if spans_rows(fingerprint.syntax()) {
                return this.cx.invalid("a key of GROUP BY cannot have an aggregate or a window function");
            }
            Ok(keys.insert_full(fingerprint, this.key_value(key)?).0)
        })
    }

    fn measure(&mut self, call: &'q ast::Function, keys: &Keys) -> Result<Measure> {
        let Some(parts) = self.parts_of(call)? else { return Ok(Measure::Grouping(vec![])) };
        match parts.callee {
            Callee::BuiltIn(entry) if !matches!(entry.kind, Kind::Grouping) => {
                self.call_over_rows(entry, &parts).map(Measure::Call)
            }
            _ => {
                let positions = parts.arguments.iter().map(|key| keys.get_index_of(&self.scope.fingerprint(key)));
                Measure::grouping(&self.cx, positions)
            }
        }
    }
}
