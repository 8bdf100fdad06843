//! Proves a relation's columns, row bound and dependencies from those of its inputs.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;

use super::dependencies::{Dependencies, Variable, variables};
use super::estimate::Estimate;
use super::{Columns, Deriver, Expression, Properties};
use crate::node::{Aggregation, ColumnId, JoinKind, Op, Rename, Slice};

#[derive(Clone, Debug)]
pub(crate) struct Relation {
    pub columns: Columns,
    pub max_rows: u64,
    /// Proved: there is at least one row.
    pub never_empty: bool,
    dependencies: Dependencies,
    pub estimate: Estimate,
}

impl Relation {
    /// The columns that the operator defines must be known to the deriver.
    pub(super) fn derive(deriver: &Deriver, op: &Op, children: &[Properties]) -> Self {
        let input = |at: usize| &**children[at].relation();
        let expression = |at: usize| children[at].expression();
        let mut relation = match op {
            Op::Scan { table, columns, ordinal } => {
                let facts = deriver.facts.get(table);
                let rows = facts.and_then(|facts| facts.rows);
                let all = columns.iter().map(|(column, _)| *column).chain(*ordinal).collect();
                let mut scan = Self::source(deriver, all, rows.unwrap_or(u64::MAX), rows > Some(0));
                let keys = columns.iter().filter_map(|(column, at)| {
                    facts?.columns.get(at).filter(|facts| facts.unique).map(|facts| (*column, !facts.never_null))
                });
                for (key, nullable) in keys.chain(ordinal.map(|ordinal| (ordinal, false))) {
                    scan.dependencies.add_from_column(key, nullable, scan.dependencies.identity.clone());
                }
                scan
            }
            Op::Values { columns, rows } => {
                Self::source(deriver, columns.iter().copied().collect(), rows.len() as u64, !rows.is_empty())
            }
            Op::Series { ordinal, rows } => {
                Self::source(deriver, [*ordinal].into(), *rows, *rows > 0).numbered(*ordinal)
            }
            Op::WorkTable(table) => Self::source(deriver, table.columns.iter().copied().collect(), u64::MAX, false),
            Op::Recursive(recursion) => {
                let columns = recursion.outputs().into_iter().collect();
                Self::source(deriver, columns, u64::MAX, input(0).never_empty).numbered(recursion.ordinal)
            }
            Op::Filter => input(0).filtered(expression(1)),
            Op::Map => expression(1).definitions().fold(input(0).clone(), |mut map, (column, value)| {
                map.columns.insert(column);
                map.dependencies.define(column, value);
                if let Some(original) = value.column() {
                    map.dependencies.add(variables([&column]), variables([&original]));
                } else if !value.functional {
                    map.dependencies.add(map.dependencies.identity.clone(), variables([&column]));
                }
                map
            }),
            Op::Join(kind) => input(0).joined(deriver, kind, input(1), expression(2)),
            Op::Aggregate { keys } => input(0).grouped(deriver, keys, expression(1)),
            Op::Sort { ordinal, slice } => {
                let mut sort = input(0).sliced(*slice);
                sort.columns.insert(*ordinal);
                sort.dependencies.add(variables([ordinal]), sort.dependencies.identity.clone());
                sort.dependencies.add(sort.dependencies.identity.clone(), variables([ordinal]));
                sort
            }
            Op::Window(window) => {
                let (mut wider, added) = (input(0).clone(), window.outputs());
                wider.columns.extend(&added);
                wider.dependencies.add(variables([&window.ordinal]), wider.dependencies.identity.clone());
                wider.dependencies.add(wider.dependencies.identity.clone(), variables(&added));
                wider
            }
            Op::Repeat { number } => {
                let numbers = Self::source(deriver, [*number].into_iter().collect(), u64::MAX, false);
                let max_rows = input(0).max_rows.saturating_mul(expression(1).most_copies());
                let dependencies = input(0).dependencies.product(&numbers.dependencies);
                Self::new(&input(0).columns | &numbers.columns, max_rows, false, dependencies)
            }
            Op::Limit { slice, .. } => input(0).sliced(*slice),
            Op::Union { columns, .. } => {
                let inputs = children.iter().map(Properties::relation);
                let max_rows = inputs.clone().fold(0_u64, |sum, input| sum.saturating_add(input.max_rows));
                let never_empty = inputs.into_iter().any(|input| input.never_empty);
                Self::source(deriver, columns.iter().copied().collect(), max_rows, never_empty)
            }
            Op::Reference(renames) => input(0).renamed(deriver, renames),
            _ => input(0).clone(),
        };
        if relation.max_rows > 1 && relation.dependencies.is_key(&[], &[]) {
            relation.max_rows = 1;
        }
        relation.estimate = Estimate::derive(deriver, op, children, relation.max_rows);
        relation
    }

    /// Stands for a relation of which nothing is known.
    pub(super) fn opaque() -> &'static Arc<Self> {
        static OPAQUE: LazyLock<Arc<Relation>> = LazyLock::new(|| {
            let dependencies = Dependencies::source(Variable::Hidden(0), &Columns::new());
            Arc::new(Relation::new(Columns::new(), u64::MAX, false, dependencies))
        });
        &OPAQUE
    }

    fn new(columns: Columns, max_rows: u64, never_empty: bool, dependencies: Dependencies) -> Self {
        Self { columns, max_rows, never_empty, dependencies, estimate: Estimate::default() }
    }

    fn source(deriver: &Deriver, columns: Columns, max_rows: u64, never_empty: bool) -> Self {
        let mut dependencies = Dependencies::source(deriver.hidden(), &columns);
        if max_rows <= 1 {
            dependencies.add(vec![], dependencies.identity.clone());
        }
        Self::new(columns, max_rows, never_empty, dependencies)
    }

    fn numbered(mut self, ordinal: ColumnId) -> Self {
        self.dependencies.add_from_column(ordinal, false, self.dependencies.identity.clone());
        self
    }

    fn filtered(&self, predicate: &Arc<Expression>) -> Self {
        let mut filtered = self.clone();
        filtered.dependencies.restrict(predicate);
        filtered.never_empty &= predicate.conjuncts().is_empty();
        filtered
    }

    fn sliced(&self, slice: Slice) -> Self {
        let left = if self.max_rows == u64::MAX { u64::MAX } else { self.max_rows.saturating_sub(slice.offset) };
        let max_rows = left.min(slice.fetch.unwrap_or(u64::MAX));
        let mut sliced = Self { max_rows, ..self.clone() };
        sliced.never_empty &= slice.offset == 0 && max_rows > 0;
        if max_rows <= 1 {
            sliced.dependencies.add(vec![], sliced.dependencies.identity.clone());
        }
        sliced
    }

    fn renamed(&self, deriver: &Deriver, renames: &[Rename]) -> Self {
        let columns = renames.iter().map(|rename| rename.to).collect();
        Self::new(columns, self.max_rows, self.never_empty, self.dependencies.renamed(deriver, renames))
    }

    /// A relation without columns can lie under both sides of a join, where its rows need two identities.
    fn apart_from(&self, deriver: &Deriver, other: &Self) -> Cow<'_, Self> {
        if self.dependencies.identity.iter().all(|variable| !other.dependencies.identity.contains(variable)) {
            return Cow::Borrowed(self);
        }
        Cow::Owned(self.renamed(deriver, &self.columns.iter().map(|&at| Rename { from: at, to: at }).collect_vec()))
    }

    fn joined(&self, deriver: &Deriver, kind: &JoinKind, right: &Self, predicate: &Arc<Expression>) -> Self {
        let right = &*right.apart_from(deriver, self);
        let mut pairs = self.dependencies.product(&right.dependencies);
        pairs.restrict(predicate);
        let bound = |side: &Self| pairs.is_key(&side.dependencies.identity, &[]).then_some(side.max_rows);
        let (by_left, by_right) = (bound(self), bound(right));
        let matches = by_left.into_iter().chain(by_right).fold(self.max_rows.saturating_mul(right.max_rows), u64::min);
        match kind {
            JoinKind::Inner => {
                let never_empty = self.never_empty && right.never_empty && predicate.conjuncts().is_empty();
                Self::new(&self.columns | &right.columns, matches, never_empty, pairs)
            }
            JoinKind::Semi => Self { max_rows: self.max_rows.min(matches), never_empty: false, ..self.clone() },
            JoinKind::Anti => Self { never_empty: false, ..self.clone() },
            JoinKind::Mark(mark) => {
                let mut marked = self.clone();
                marked.columns.insert(*mark);
                marked.dependencies.add(self.dependencies.identity.clone(), variables([mark]));
                marked
            }
            JoinKind::Left(renames) | JoinKind::Single(renames) => {
                let dependencies =
                    self.dependencies.left_join(&right.dependencies, predicate, &self.columns, deriver.hidden());
                let kept = self.columns.iter().map(|&column| Rename { from: column, to: column });
                let mut joined = Self { dependencies, ..self.clone() }
                    .renamed(deriver, &kept.chain(renames.iter().copied()).collect_vec());
                if by_left.is_some() || matches!(kind, JoinKind::Single(_)) {
                    let dependencies = &mut joined.dependencies;
                    let (left, right) = dependencies.identity.split_at(self.dependencies.identity.len());
                    let (left, right) = (left.to_vec(), right.to_vec());
                    dependencies.add(left, right);
                } else {
                    let product = self.max_rows.saturating_mul(right.max_rows.max(1));
                    joined.max_rows = product.min(matches.saturating_add(self.max_rows));
                }
                joined
            }
            JoinKind::Full { left, right: others } => {
                let columns = left.iter().chain(others).map(|rename| rename.to).collect();
                let lone = self.max_rows.saturating_add(right.max_rows);
                let max_rows = if by_left.or(by_right).is_some() { lone } else { lone.saturating_add(matches) };
                Self::source(deriver, columns, max_rows, self.never_empty || right.never_empty)
            }
        }
    }

    fn grouped(&self, deriver: &Deriver, keys: &[ColumnId], list: &Expression) -> Self {
        let columns: Columns = keys.iter().copied().chain(list.definitions().map(|(column, _)| column)).collect();
        if keys.is_empty() {
            return Self::source(deriver, columns, 1, true);
        }
        // A group stands for any one of its rows, so what holds between rows holds between groups.
        let carried = list.definitions().filter_map(|(to, value)| match value.op {
            Op::Aggregation { function: Aggregation::Any, .. } => {
                Some(Rename { from: value.operands[0].column()?, to })
            }
            _ => None,
        });
        let kept = keys.iter().map(|&key| Rename { from: key, to: key }).chain(carried).collect_vec();
        let mut dependencies = self.dependencies.renamed(deriver, &kept);
        dependencies.identity = vec![deriver.hidden()];
        dependencies.add(variables(keys), dependencies.identity.clone());
        dependencies.add(dependencies.identity.clone(), variables(&columns));
        let most_values = |key: &ColumnId| deriver.column(*key).map_or(u64::MAX, |column| column.most_values());
        let groups = self.minimal_keys(keys).iter().map(most_values).fold(1, u64::saturating_mul);
        Self::new(columns, groups.min(self.max_rows), self.never_empty, dependencies)
    }

    /// No two rows are equal on all these columns, leaving out rows where one of them is NULL.
    pub fn is_unique(&self, columns: &[ColumnId]) -> bool {
        self.max_rows <= 1 || self.dependencies.is_key(&variables(columns), &variables(columns))
    }

    /// No two rows are equal on all these columns, even if NULL equals NULL.
    pub fn is_distinct(&self, columns: &[ColumnId]) -> bool {
        self.max_rows <= 1 || self.dependencies.is_key(&variables(columns), &[])
    }

    /// Whether no row of this relation matches more than one of `right`.
    pub fn matches_at_most_one(&self, deriver: &Deriver, right: &Self, predicate: &Arc<Expression>) -> bool {
        let mut pairs = self.dependencies.product(&right.apart_from(deriver, self).dependencies);
        pairs.restrict(predicate);
        right.max_rows <= 1
            || pairs.is_key(&[variables(&self.columns), self.dependencies.identity.clone()].concat(), &[])
    }

    /// Some of the keys that form the same groups as all of them, and at least one. Earlier keys are dropped first.
    pub fn minimal_keys(&self, keys: &[ColumnId]) -> Vec<ColumnId> {
        let mut kept = keys.iter().copied().unique().collect_vec();
        for key in keys {
            let others = variables(kept.iter().filter(|&other| other != key));
            if !others.is_empty() && self.dependencies.closure(&others, &[]).contains(&Variable::Column(*key)) {
                kept.retain(|other| other != key);
            }
        }
        kept
    }
}
