//! Subqueries in a join's condition. One that uses a single side is computed on that side, before the join, so that its
//! value can be a key. Otherwise every pair of rows would be made first.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::subquery::Site;
use super::{Detached, Unnester};
use crate::node::{ColumnId, Comparison, JoinKind, Node, NodeId, Op, Rename};
use crate::{Diagnostic, Error, Result};

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The sides of a join. They are unnested, unless the right one is lateral.
type Sides = [NodeId; 2];

/// Which rows of its side reach a subquery. It must not fail for the others, and need not be computed for them.
#[derive(Clone, Copy)]
enum Reach<'a> {
    Every,
    /// Those that pass these conjuncts with some row of the other side.
    Passing(&'a [NodeId]),
    /// A condition on both sides decides, so a subquery that may fail stays where it is.
    Unknown,
}

impl Unnester {
    /// The predicate with columns of the sides in place of the subqueries that can be computed there.
    pub(super) fn on_own_sides(&mut self, kind: &JoinKind, sides: &mut Sides, predicate: NodeId) -> Result<NodeId> {
        if self.traits(sides[RIGHT]).free.is_empty() {
            sides[RIGHT] = self.relation(sides[RIGHT])?;
        }
        if let JoinKind::Full { .. } = kind {
            let predicate = self.hoist(sides, predicate, Reach::Every, false)?;
            let Some(&stuck) = self.subqueries_in(predicate).first() else { return Ok(predicate) };
            let problem = Diagnostic::new("a subquery in the ON clause of a FULL JOIN that uses both sides");
            return Err(Error::Unsupported(vec![problem.at(self.dag.span(stuck))]));
        }
        let (mut passed, late) = self.plain_first(predicate);
        for conjunct in late {
            let conjunct = self.hoist(sides, conjunct, Reach::Passing(&passed), true)?;
            let tests = self.in_as_join(sides, conjunct, &passed)?;
            passed.extend(tests.unwrap_or(vec![conjunct]));
        }
        Ok(self.dag.and(passed))
    }

    /// The outermost subqueries of an expression.
    fn subqueries_in(&mut self, expression: NodeId) -> Vec<NodeId> {
        let (mut found, mut seen, mut waiting) = (vec![], BTreeSet::new(), vec![expression]);
        while let Some(node) = waiting.pop() {
            if self.dag[node].op.is_subquery() {
                found.push(node);
            } else {
                waiting.extend(self.dag[node].children.iter().rev().filter(|&&child| seen.insert(child)));
            }
        }
        found
    }

    /// The side that has all the columns that a node uses, and can take a join.
    fn only_side(&mut self, sides: &Sides, node: NodeId) -> Option<usize> {
        [LEFT, RIGHT].into_iter().find(|&side| {
            let own = self.outputs(sides[side]);
            self.traits(node).free.is_subset(&own) && self.traits(sides[side]).free.is_empty()
        })
    }

    fn hoist(&mut self, sides: &mut Sides, expression: NodeId, reach: Reach, truth_only: bool) -> Result<NodeId> {
        if !self.traits(expression).has_subquery {
            return Ok(expression);
        }
        if let Some(side) = self.only_side(sides, expression) {
            let may_fail = self.subqueries_in(expression).into_iter().any(|subquery| self.traits(subquery).may_fail);
            return match self.site(sides, side, reach, may_fail)? {
                Some(site) => self.expression(&mut sides[side], expression, Site { truth_only, ..site }),
                None => Ok(expression),
            };
        }
        let Node { op, mut children } = self.dag[expression].clone();
        if op.is_subquery() {
            return Ok(expression);
        }
        for (position, child) in children.iter_mut().enumerate() {
            let is_conditional = position > 0 && matches!(op, Op::And | Op::Or | Op::Case | Op::Coalesce);
            let reach = if is_conditional && !matches!(reach, Reach::Every) { Reach::Unknown } else { reach };
            *child = crate::deeper(|| self.hoist(sides, *child, reach, false))?;
        }
        Ok(self.dag.reuse_if_unchanged(expression, &children))
    }

    /// Where a subquery stands on a side, if that can be said. The guard is a mark join with the other side, which is
    /// pruned if the subquery has no use for it.
    fn site(&mut self, sides: &mut Sides, side: usize, reach: Reach, may_fail: bool) -> Result<Option<Site>> {
        let unguarded = (!may_fail).then(Site::default);
        let passed = match reach {
            Reach::Every => return Ok(Some(Site::default())),
            Reach::Passing(passed) if may_fail || !passed.is_empty() => self.dag.and(passed.iter().copied()),
            Reach::Passing(_) | Reach::Unknown => return Ok(unguarded),
        };
        if self.traits(passed).has_subquery || !self.traits(sides[1 - side]).free.is_empty() {
            return Ok(unguarded);
        }
        let others = self.outputs(sides[1 - side]);
        let used = self.traits(passed).free.intersection(&others).copied().collect_vec();
        sides[1 - side] = self.dag.share(sides[1 - side]);
        let (again, ids) = self.dag.refer_again(sides[1 - side], &used);
        let passed = self.dag.with_columns_renamed(passed, &Rename::pairs(&used, &ids));
        let partners = self.dag.filter(again, [passed]);
        let has_partner = self.dag.add(Op::Exists, [partners]);
        let guard = Some(self.expression(&mut sides[side], has_partner, Site::default())?);
        Ok(Some(Site { guard, truth_only: false }))
    }

    /// For `x IN (subquery)`, where x is of one side and the subquery of the other: joins the subquery's distinct values
    /// to the right side, and gives the conjuncts that take its place. A pair of rows matches at most one of those values.
    fn in_as_join(&mut self, sides: &mut Sides, conjunct: NodeId, passed: &[NodeId]) -> Result<Option<Vec<NodeId>>> {
        let Node { op: Op::AnyRow, children } = self.dag[conjunct].clone() else { return Ok(None) };
        let Node { op: Op::Compare(Comparison::Equal), children: operands } = self.dag[children[1]].clone() else {
            return Ok(None);
        };
        let (subject, inner) = (operands[0], self.outputs(children[0]));
        let is_plain = !self.traits(children[1]).has_subquery
            && !self.uses_any(subject, &inner)
            && self.traits(operands[1]).free.is_subset(&inner)
            && self.traits(sides[RIGHT]).free.is_empty();
        let Some(side) = self.only_side(sides, children[0]).filter(|_| is_plain) else { return Ok(None) };
        let may_fail = self.traits(conjunct).may_fail;
        let Some(Site { guard, .. }) = self.site(sides, side, Reach::Passing(passed), may_fail)? else {
            return Ok(None);
        };

        let own = self.own_copy(conjunct);
        let (rows, item) = (self.dag[own].children[0], self.dag[self.dag[own].children[1]].children[1]);
        let ty = self.dag.type_of(item).ok_or_else(|| Error::internal("a subquery has no value"))?;
        let value = self.dag.new_column("item", ty);
        let rows = self.dag.map(rows, [(value, item)]);
        let values = self.dag.aggregate(rows, vec![value], []);
        let Detached { relation, conjuncts } = self.detach(&mut sides[side], values, guard)?;
        let (always, value) = (self.dag.literal(true), self.dag.column(value));
        sides[RIGHT] = self.dag.join(JoinKind::Inner, sides[RIGHT], relation, always);
        let is_item = self.dag.compare(Comparison::Equal, subject, value);
        Ok(Some(conjuncts.into_iter().chain([is_item]).collect()))
    }

    /// A filter over joined tables, as a join of those that a subquery uses with the others, if the subquery would otherwise
    /// have all the pairs made. The filter's predicate becomes its condition.
    pub(super) fn product_as_join(&mut self, input: NodeId, predicate: NodeId) -> Option<NodeId> {
        if !self.traits(predicate).has_subquery || self.dag[input].op != Op::Join(JoinKind::Inner) {
            return None;
        }
        let (mut tables, mut conjuncts, mut waiting) = (vec![], vec![], vec![input]);
        while let Some(relation) = waiting.pop() {
            let Node { op, children } = self.dag[relation].clone();
            if op == Op::Join(JoinKind::Inner) && self.is_plain(children[2]) && self.traits(children[1]).free.is_empty()
            {
                conjuncts.extend(self.dag.conjuncts(children[2]));
                waiting.extend([children[1], children[0]]);
            } else {
                tables.push((relation, self.outputs(relation)));
            }
        }
        conjuncts.extend(self.dag.conjuncts(predicate));
        let is_link = |&conjunct: &NodeId| {
            let is_equality = matches!(self.dag[conjunct].op, Op::Compare(Comparison::Equal | Comparison::Same));
            (is_equality && self.is_plain(conjunct)).then(|| self.traits(conjunct).free.clone())
        };
        let links = conjuncts.iter().filter_map(is_link).collect_vec();
        let (near, far) = self.subqueries_in(predicate).into_iter().find_map(|subquery| {
            let rows = self.dag[subquery].children[0];
            let (all, used) = (tables.iter().collect_vec(), self.traits(rows).free.clone());
            let (near, far) = linked(&all, &used, &links);
            if !near.is_empty() && !far.is_empty() {
                return Some((near, far));
            }
            // A domain would have to read all the pairs, where it can read one part of them that stands on its own.
            let (near, far) = linked(&all, &used, &[]);
            let is_whole =
                |part: &[&Table]| part.first().is_some_and(|first| linked(part, &first.1, &links).1.is_empty());
            (is_whole(&near) && is_whole(&far) && self.needs_domain(subquery)).then_some((near, far))
        })?;
        let always = self.dag.literal(true);
        let [left, right] = [near, far].map(|tables| {
            let own: BTreeSet<ColumnId> = tables.iter().flat_map(|(_, own)| own).copied().collect();
            let is_local = |it: &mut NodeId| self.is_plain(*it) && self.traits(*it).free.is_subset(&own);
            let local = conjuncts.extract_if(.., is_local).collect_vec();
            let product = tables.iter().map(|it| it.0).reduce(|a, b| self.dag.join(JoinKind::Inner, a, b, always))?;
            Some(self.dag.filter(product, local))
        });
        let predicate = self.dag.and(conjuncts);
        Some(self.dag.join(JoinKind::Inner, left?, right?, predicate))
    }

    /// Whether a predicate may be tested anywhere.
    fn is_plain(&mut self, predicate: NodeId) -> bool {
        let traits = self.traits(predicate);
        !traits.has_subquery && !traits.may_fail
    }
}

/// A relation and its columns.
type Table = (NodeId, BTreeSet<ColumnId>);

/// The tables that have some of these columns or that links among the tables lead to from there, and the others.
fn linked<'t>(
    tables: &[&'t Table],
    columns: &BTreeSet<ColumnId>,
    links: &[BTreeSet<ColumnId>],
) -> (Vec<&'t Table>, Vec<&'t Table>) {
    let (mut reached, all) = (columns.clone(), tables.iter().flat_map(|(_, own)| own).copied().collect());
    let mut left =
        tables.iter().map(|(_, own)| own).chain(links.iter().filter(|link| link.is_subset(&all))).collect_vec();
    while let Some(next) = left.iter().position(|columns| !columns.is_disjoint(&reached)) {
        reached.extend(left.swap_remove(next));
    }
    tables.iter().copied().partition(|(_, own)| !own.is_disjoint(&reached))
}
