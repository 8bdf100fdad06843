//! Replaces each subquery of an expression by a column of a join: semi, anti, mark, left or single.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::traits::has_at_most_one_row;
use super::{Detached, Unnester};
use crate::node::{Aggregation, ColumnId, Comparison, JoinKind, Node, NodeId, Op, Rename, Scalar, Slice, Type, Value};
use crate::{Error, Result};

/// Where an expression stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    /// True for the rows that reach it, and otherwise false. `None` if all do.
    pub guard: Option<NodeId>,
    /// Whether NULL has the same effect here as false.
    pub truth_only: bool,
}

/// The right side and the predicate of a join that looks for a matching row.
type Probe = (NodeId, NodeId);

impl Unnester {
    /// The rows of `input` for which a conjunct is true.
    pub(super) fn keep_rows(&mut self, mut input: NodeId, conjunct: NodeId) -> Result<NodeId> {
        let (mut test, mut negated) = (conjunct, false);
        while self.dag[test].op == Op::Not {
            (test, negated) = (self.dag[test].children[0], !negated);
        }
        if !matches!(self.dag[test].op, Op::Exists | Op::AnyRow) {
            let conjunct = self.expression(&mut input, conjunct, Site { guard: None, truth_only: true })?;
            return Ok(self.dag.filter(input, [conjunct]));
        }
        let kind = if negated { JoinKind::Anti } else { JoinKind::Semi };
        let test = self.own_copy(test);
        let probes = self.probes(&mut input, test, Site { guard: None, truth_only: !negated })?;
        Ok(probes.into_iter().fold(input, |left, (right, on)| self.dag.join(kind.clone(), left, right, on)))
    }

    /// An expression without subqueries, over `input` joined with what they need.
    pub(super) fn expression(&mut self, input: &mut NodeId, expression: NodeId, site: Site) -> Result<NodeId> {
        if !self.traits(expression).has_subquery {
            return Ok(expression);
        }
        if let Some(known) = self.already_joined(*input, expression, site) {
            return Ok(known);
        }
        let result = crate::deeper(|| {
            if !self.dag[expression].op.is_subquery() {
                return self.operands(input, expression, site);
            }
            let subquery = self.own_copy(expression);
            match self.dag[subquery].op {
                Op::ScalarSubquery(column) => self.scalar(input, subquery, column, site.guard),
                _ => self.marked(input, subquery, site),
            }
        })?;
        self.replaced.entry(expression).or_default().push((site, result));
        Ok(result)
    }

    /// An expression can occur several times, as in `nullif((SELECT ...), 0)`. An earlier result serves if the input
    /// has its columns, and every row that reaches this site reached that one.
    fn already_joined(&mut self, input: NodeId, expression: NodeId, site: Site) -> Option<NodeId> {
        let earlier = self.replaced.get(&expression)?;
        let tests = |site: Site| site.guard.map_or(vec![], |guard| self.dag.conjuncts(guard));
        let (columns, passed) = (self.outputs(input), tests(site));
        let covers = |it: Site| (site.truth_only || !it.truth_only) && tests(it).iter().all(|it| passed.contains(it));
        let results = earlier.iter().filter(|(earlier, _)| covers(*earlier)).map(|(_, result)| *result).collect_vec();
        results.into_iter().find(|&result| self.traits(result).free.is_subset(&columns))
    }

    /// A subquery that becomes several joins gets column ids of its own for each after the first.
    pub(super) fn own_copy(&mut self, subquery: NodeId) -> NodeId {
        // Ids tell, where nodes cannot: binding the outer columns of each occurrence makes different nodes.
        let columns = self.dag.output_columns(self.dag[subquery].children[0]);
        if columns.first().is_some_and(|&column| self.joined.insert(column)) {
            return subquery;
        }
        let (mut defined, mut seen, mut stack) = (BTreeSet::new(), FxHashSet::default(), vec![subquery]);
        while let Some(node) = stack.pop() {
            defined.extend(self.dag.output_columns(node));
            let stays_shared = matches!(self.dag[node].op, Op::Reference(_)) && self.traits(node).free.is_empty();
            if !stays_shared {
                stack.extend(self.dag[node].children.iter().filter(|&&child| seen.insert(child)));
            }
        }
        let renames = self.dag.rename(defined);
        self.dag.with_columns_renamed(subquery, &renames)
    }

    fn operands(&mut self, input: &mut NodeId, expression: NodeId, site: Site) -> Result<NodeId> {
        let Node { op, mut children } = self.dag[expression].clone();
        let (mut guard, count) = (site.guard, children.len());
        let last = children.iter().rposition(|&child| self.traits(child).has_subquery).unwrap_or(0);
        // A guard is computed outside any loop, and so cannot use its variables.
        if self.dag.pre_order(expression).any(|node| self.dag[node].op.is_variable())
            && !self.dag.free_variables(expression)[&expression].is_empty()
        {
            for child in &mut children {
                *child = self.expression(input, *child, Site { guard, truth_only: false })?;
            }
            return Ok(self.dag.reuse_if_unchanged(expression, &children));
        }
        for at in 0..=last {
            let is_condition = op == Op::Case && at % 2 == 0 && at + 1 < count;
            let mut here =
                Site { guard, truth_only: is_condition || (site.truth_only && matches!(op, Op::And | Op::Or)) };
            if op == Op::Case && at % 2 == 1 {
                let chosen = self.dag.is_true(children[at - 1]);
                let passed_over = self.dag.not(chosen);
                here.guard = Some(self.dag.and(guard.into_iter().chain([chosen])));
                guard = Some(self.dag.and(guard.into_iter().chain([passed_over])));
            }
            children[at] = self.expression(input, children[at], here)?;
            let goes_on = match op {
                Op::Coalesce => self.dag.is_null(children[at]),
                Op::And | Op::Or => {
                    let deciding = if op == Op::And { self.dag.not(children[at]) } else { children[at] };
                    let decided = self.dag.is_true(deciding);
                    self.dag.not(decided)
                }
                _ => continue,
            };
            guard = Some(self.dag.and(guard.into_iter().chain([goes_on])));
        }
        Ok(self.dag.reuse_if_unchanged(expression, &children))
    }

    /// `Exists` or `AnyRow` as a value.
    fn marked(&mut self, input: &mut NodeId, test: NodeId, site: Site) -> Result<NodeId> {
        let mut marks = vec![];
        for (right, predicate) in self.probes(input, test, site)? {
            let mark = self.dag.new_column("mark", Type::Bool);
            *input = self.dag.join(JoinKind::Mark(mark), *input, right, predicate);
            marks.push(self.dag.column(mark));
        }
        if marks.len() == 1 {
            return Ok(marks[0]);
        }
        let (some_null, null) = (self.dag.or(marks[1..].iter().copied()), self.dag.literal(Scalar::null(Type::Bool)));
        let null_or_false = self.dag.and([some_null, null]);
        Ok(self.dag.or([marks[0], null_or_false]))
    }

    /// The first probe finds a row that makes an `Exists` or `AnyRow` true. If it does not, the others find a row
    /// exactly when the result is NULL.
    fn probes(&mut self, input: &mut NodeId, test: NodeId, site: Site) -> Result<Vec<Probe>> {
        let Node { op, children } = self.dag[test].clone();
        let predicate = children.get(1).copied().unwrap_or_else(|| self.dag.literal(true));
        let (relation, predicate) = self.peel(children[0], predicate, true);
        let predicate = self.outer_subqueries(input, relation, predicate, site.guard)?;
        let (relation, predicate) = if self.traits(predicate).has_subquery {
            let holds = self.dag.new_column("holds", Type::Bool);
            (self.dag.map(relation, [(holds, predicate)]), self.dag.column(holds))
        } else {
            (relation, predicate)
        };
        let Detached { relation: mut right, mut conjuncts } = self.detach(input, relation, site.guard)?;
        if conjuncts.iter().chain([&predicate]).any(|&test| self.traits(test).may_fail) {
            conjuncts.splice(0..0, site.guard);
        }
        let null_tests = if op == Op::Exists || site.truth_only { vec![] } else { self.null_tests(predicate) };
        if !null_tests.is_empty() {
            right = self.dag.share(right);
        }
        let mut probes = vec![(right, self.dag.and(conjuncts.iter().copied().chain([predicate])))];
        let columns = self.dag.output_columns(right);
        for test in null_tests {
            let (mut again, ids) = self.dag.refer_again(right, &columns);
            let mut on = self.dag.and(conjuncts.iter().copied().chain([test]));
            let inner = columns.iter().copied().collect();
            let (uses_inner, only_inner) = (self.uses_any(on, &inner), self.traits(on).free.is_subset(&inner));
            on = self.dag.with_columns_renamed(on, &Rename::pairs(&columns, &ids));
            // With no key to hash on, the join would compare every pair of rows.
            if !uses_inner {
                let slice = Slice { offset: 0, fetch: Some(1) };
                again = self.dag.add(Op::Limit { slice, order: None }, [again]);
            } else if only_inner {
                (again, on) = (self.dag.filter(again, [on]), self.dag.literal(true));
            }
            probes.push((again, on));
        }
        Ok(probes)
    }

    /// Tests of which one is true exactly when the predicate is NULL.
    fn null_tests(&mut self, predicate: NodeId) -> Vec<NodeId> {
        let Node { op, children } = self.dag[predicate].clone();
        let operands = match op {
            Op::Compare(Comparison::Same) => vec![],
            Op::Compare(_) => children,
            _ => vec![predicate],
        };
        let is_constant = |node: &NodeId| matches!(&self.dag[*node].op, Op::Literal(it) if it.value != Value::Null);
        let nullable = operands.into_iter().filter(|operand| !is_constant(operand)).collect_vec();
        nullable.into_iter().rev().map(|operand| self.dag.is_null(operand)).collect()
    }

    /// Unnests the operands of a predicate that do not use the relation's rows.
    fn outer_subqueries(
        &mut self,
        input: &mut NodeId,
        relation: NodeId,
        predicate: NodeId,
        guard: Option<NodeId>,
    ) -> Result<NodeId> {
        let Node { op: Op::Compare(_), mut children } = self.dag[predicate].clone() else { return Ok(predicate) };
        let inner = self.outputs(relation);
        for child in &mut children {
            if !self.uses_any(*child, &inner) {
                *child = self.expression(input, *child, Site { guard, truth_only: false })?;
            }
        }
        Ok(self.dag.reuse_if_unchanged(predicate, &children))
    }

    /// Strips from the top of a subquery what `value` can do without, and inlines the maps there into it. They are
    /// then evaluated after the join, and only for rows that are asked for.
    fn peel(&mut self, mut relation: NodeId, mut value: NodeId, as_set: bool) -> (NodeId, NodeId) {
        loop {
            let Node { op, children } = self.dag[relation].clone();
            let used = self.traits(value).free.clone();
            let uses_no_row = used.is_disjoint(&self.outputs(relation));
            match op {
                Op::Map => {
                    let definitions: FxHashMap<_, _> = self.dag.definitions(children[1]).collect();
                    let mut needed = used.iter().filter_map(|column| definitions.get(column));
                    if needed.any(|&definition| self.traits(definition).has_subquery) || self.traits(value).has_subquery
                    {
                        return (relation, value);
                    }
                    value = self.inline(value, &definitions);
                }
                Op::Sort { ordinal, slice } if slice == Slice::default() && !used.contains(&ordinal) => {}
                Op::Limit { slice, .. } | Op::Sort { slice, .. }
                    if as_set && uses_no_row && slice.offset == 0 && slice.fetch != Some(0) => {}
                Op::Aggregate { keys } if as_set && uses_no_row && !keys.is_empty() => {}
                _ => return (relation, value),
            }
            relation = children[0];
        }
    }

    /// Whether a subquery's use of outer columns cannot be lifted.
    pub(super) fn needs_domain(&mut self, subquery: NodeId) -> bool {
        let Node { op, children } = self.dag[subquery].clone();
        let (value, as_set) = match op {
            Op::ScalarSubquery(column) => (self.dag.column(column), false),
            _ => (children.get(1).copied().unwrap_or_else(|| self.dag.literal(true)), true),
        };
        let (relation, _) = self.peel(children[0], value, as_set);
        let outer = self.traits(relation).free.clone();
        self.lift(relation, &outer, !as_set).is_none()
    }

    fn scalar(
        &mut self,
        input: &mut NodeId,
        subquery: NodeId,
        column: ColumnId,
        guard: Option<NodeId>,
    ) -> Result<NodeId> {
        let (whole, column) = (self.dag[subquery].children[0], self.dag.column(column));
        let (relation, value) = self.peel(whole, column, false);
        if matches!(&self.dag[relation].op, Op::Aggregate { keys } if keys.is_empty()) {
            let traits = self.traits(whole);
            if traits.free.is_empty() && !(guard.is_some() && traits.may_fail) {
                let (row, always) = (self.relation(whole)?, self.dag.literal(true));
                *input = self.dag.join(JoinKind::Inner, *input, row, always);
                return Ok(column);
            }
            return self.scalar_aggregate(input, relation, value, guard);
        }
        let at_most_one = has_at_most_one_row(&self.dag, relation);
        let Detached { relation: mut right, mut conjuncts } = self.detach(input, relation, guard)?;
        if !at_most_one || conjuncts.iter().any(|&test| self.traits(test).may_fail) {
            conjuncts.splice(0..0, guard);
        }
        let inner = self.outputs(right);
        let value = match self.dag[value].op {
            Op::Column(column) if inner.contains(&column) => value,
            // Where no row matches, the result is NULL whatever the value would make of NULL columns.
            _ => {
                let (found, yes) = (self.dag.new_column("found", Type::Bool), self.dag.literal(true));
                right = self.dag.map(right, [(found, yes)]);
                let ty = self.dag.type_of(value).ok_or_else(|| Error::internal("a subquery has no value"))?;
                let arms = [self.dag.column(found), value, self.dag.literal(Scalar::null(ty))];
                self.dag.add(Op::Case, arms)
            }
        };
        let inner = self.outputs(right);
        let used = self.traits(value).free.intersection(&inner).copied().collect_vec();
        let (renames, predicate) = (self.dag.rename(used), self.dag.and(conjuncts));
        let value = self.dag.with_columns_renamed(value, &renames);
        let kind = if at_most_one { JoinKind::Left(renames) } else { JoinKind::Single(renames) };
        *input = self.dag.join(kind, *input, right, predicate);
        self.dag.set_span(*input, self.dag.span(subquery));
        Ok(value)
    }

    /// A value computed from an aggregate without keys, which has a row even where its input has none.
    fn scalar_aggregate(
        &mut self,
        input: &mut NodeId,
        aggregate: NodeId,
        value: NodeId,
        guard: Option<NodeId>,
    ) -> Result<NodeId> {
        // An integer sum is narrowed after the join, so that it cannot overflow in a group that no row asks for.
        let Node { children, .. } = self.dag[aggregate].clone();
        let (mut definitions, mut results) = (vec![], FxHashMap::default());
        for (column, mut aggregation) in self.dag.definitions(children[1]).collect_vec() {
            let (name, ty, span) = (self.dag[column].name.clone(), self.dag[column].ty, self.dag.span(aggregation));
            let Node { op, children: arguments } = self.dag[aggregation].clone();
            let mut wide = ty;
            if let Op::Aggregation { function: function @ Aggregation::Sum, distinct, ty: Type::Int64 | Type::UInt64 } =
                op
                && self.traits.get(&self.dag, aggregation).may_fail
            {
                wide = Type::Decimal { precision: 38, scale: 0 };
                aggregation = self.dag.add(Op::Aggregation { function, distinct, ty: wide }, arguments);
            }
            let fresh = self.dag.new_column(name, wide);
            definitions.push((fresh, aggregation));
            let result = self.dag.column(fresh);
            let result = self.dag.cast(result, ty);
            self.dag.set_span(result, span);
            results.insert(column, result);
        }
        let aggregate = self.dag.aggregate(children[0], vec![], definitions);
        let list = self.dag[aggregate].children[1];
        let mut groups = self.detach_with(input, aggregate, guard, true)?;
        if groups.conjuncts.iter().any(|&test| self.traits(test).may_fail) {
            groups.conjuncts.splice(0..0, guard);
        }
        *input = self.join_groups(*input, groups, list);
        Ok(self.inline(value, &results))
    }

    /// Gives each left row the `aggregations` of its group, under their own ids, or their values over no rows.
    pub(super) fn join_groups(&mut self, left: NodeId, groups: Detached, aggregations: NodeId) -> NodeId {
        let definitions = self.dag.definitions(aggregations).collect_vec();
        let inside = self.dag.rename(definitions.iter().map(|(column, _)| *column));
        let right = self.dag.with_columns_renamed(groups.relation, &inside);
        let (mut renames, mut counts) = (vec![], vec![]);
        for ((column, aggregation), inside) in definitions.into_iter().zip(inside) {
            if matches!(self.dag[aggregation].op, Op::Aggregation { function: Aggregation::Count, .. }) {
                let found = self.dag.rename([inside.to])[0];
                let operands = [self.dag.column(found.to), self.dag.literal(0)];
                counts.push((column, self.dag.add(Op::Coalesce, operands)));
                renames.push(found);
            } else {
                renames.push(Rename { from: inside.to, to: column });
            }
        }
        let predicate = self.dag.and(groups.conjuncts);
        let joined = self.dag.join(JoinKind::Left(renames), left, right, predicate);
        self.dag.map(joined, counts)
    }
}
