//! Functional dependencies, and the unique keys that follow from them.
//!
//! Keys are never listed, since a join can have exponentially many. Instead each source of rows has a hidden variable
//! that stands for which of its rows this is, and columns are a key if they determine all such variables.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Columns, Deriver, Expression};
use crate::node::{ColumnId, Rename};

/// Forgetting a dependency is always sound, and keeps deep plans from growing quadratically.
const MOST_DEPENDENCIES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Variable {
    Column(ColumnId),
    Hidden(u32),
}

pub(super) fn variables<'a>(columns: impl IntoIterator<Item = &'a ColumnId>) -> Vec<Variable> {
    columns.into_iter().map(|&column| Variable::Column(column)).collect()
}

/// Two rows that agree on `from`, where NULL equals NULL, agree on `to`.
#[derive(Clone, Debug)]
struct Dependency {
    from: Vec<Variable>,
    to: Vec<Variable>,
    /// Rows in which this is NULL are exempt.
    unless_null: Option<Variable>,
}

/// Every variable is a column of the relation or is hidden, so the sides of a join never mean two things by one.
#[derive(Clone, Debug)]
pub(super) struct Dependencies {
    list: Vec<Arc<Dependency>>,
    /// No two rows agree on all of these, and they determine every column.
    pub identity: Vec<Variable>,
}

impl Dependencies {
    /// Of rows that nothing is known to tell apart.
    pub fn source(identity: Variable, columns: &Columns) -> Self {
        let mut dependencies = Self { list: vec![], identity: vec![identity] };
        dependencies.add(vec![identity], variables(columns));
        dependencies
    }

    pub fn add(&mut self, from: Vec<Variable>, to: Vec<Variable>) {
        self.push(Dependency { from, to, unless_null: None });
    }

    fn push(&mut self, dependency: Dependency) {
        if self.list.len() < MOST_DEPENDENCIES {
            self.list.push(Arc::new(dependency));
        }
    }

    /// Records that a column determines `to` wherever it is not NULL.
    pub fn add_from_column(&mut self, column: ColumnId, nullable: bool, to: Vec<Variable>) {
        let column = Variable::Column(column);
        self.push(Dependency { from: vec![column], to, unless_null: nullable.then_some(column) });
    }

    /// Records that a column has the value of an expression.
    pub fn define(&mut self, column: ColumnId, value: &Expression) {
        if value.functional || value.column().is_some() {
            self.add(variables(&value.columns), variables([&column]));
        }
    }

    /// Records that a predicate is true for every row.
    pub fn restrict(&mut self, predicate: &Arc<Expression>) {
        for [a, b] in predicate.conjuncts().iter().filter_map(|conjunct| conjunct.equated()) {
            for (column, value) in [(a.column(), b), (b.column(), a)] {
                column.into_iter().for_each(|column| self.define(column, value));
            }
        }
        self.never_null(&predicate.rejects_nulls());
    }

    fn never_null(&mut self, columns: &Columns) {
        for dependency in &mut self.list {
            if matches!(dependency.unless_null, Some(Variable::Column(column)) if columns.contains(&column)) {
                Arc::make_mut(dependency).unless_null = None;
            }
        }
    }

    /// Of all pairs of rows.
    pub fn product(&self, other: &Self) -> Self {
        let list = self.list.iter().chain(&other.list).take(MOST_DEPENDENCIES).cloned().collect();
        Self { list, identity: [&self.identity[..], &other.identity].concat() }
    }

    /// With these columns renamed, and every other variable replaced by a new hidden one.
    pub fn renamed(&self, deriver: &Deriver, renames: &[Rename]) -> Self {
        let mut names = FxHashMap::default();
        let mut renamed = Self { list: vec![], identity: vec![] };
        for rename in renames {
            let to = Variable::Column(rename.to);
            let first = *names.entry(Variable::Column(rename.from)).or_insert(to);
            if first != to {
                renamed.add(vec![first], vec![to]);
                renamed.add(vec![to], vec![first]);
            }
        }
        let mut name = |old: &Variable| *names.entry(*old).or_insert_with(|| deriver.hidden());
        renamed.identity = self.identity.iter().map(&mut name).collect();
        for old in &self.list {
            let (from, to) = (old.from.iter().map(&mut name).collect(), old.to.iter().map(&mut name).collect());
            renamed.push(Dependency { from, to, unless_null: old.unless_null.as_ref().map(&mut name) });
        }
        renamed
    }

    /// Of a left join. `matched` stands for whether a row has a right side: what holds for the right rows and the
    /// predicate holds between two rows that agree on it, because rows without a match are NULL alike.
    pub fn left_join(
        &self,
        right: &Self,
        predicate: &Arc<Expression>,
        left_columns: &Columns,
        matched: Variable,
    ) -> Self {
        let mut right = right.clone();
        right.restrict(predicate);
        let on_right = |variable: &Variable| !matches!(variable, Variable::Column(at) if left_columns.contains(at));
        let mut joined = self.clone();
        for dependency in right.list.iter().filter(|dependency| dependency.to.iter().all(on_right)) {
            joined.push(Dependency { from: [&dependency.from[..], &[matched]].concat(), ..(**dependency).clone() });
        }
        joined.add(self.identity.clone(), vec![matched]);
        if predicate.functional {
            joined.add(variables(predicate.columns.intersection(left_columns)), vec![matched]);
        }
        joined.identity.extend(right.identity);
        joined
    }

    /// All that two rows agree on if they agree on `given` and are not NULL in `present`.
    pub fn closure(&self, given: &[Variable], present: &[Variable]) -> FxHashSet<Variable> {
        let most = given.len() + self.list.iter().map(|dependency| dependency.to.len()).sum::<usize>();
        let mut known = FxHashSet::with_capacity_and_hasher(most, Default::default());
        known.extend(given);
        let applies = |dependency: &&Arc<Dependency>| dependency.unless_null.is_none_or(|at| present.contains(&at));
        let mut waiting: Vec<_> = self.list.iter().collect();
        waiting.retain(applies);
        loop {
            let before = waiting.len();
            waiting.retain(|dependency| {
                let ready = dependency.from.iter().all(|variable| known.contains(variable));
                if ready {
                    known.extend(&dependency.to);
                }
                !ready
            });
            if waiting.len() == before {
                return known;
            }
        }
    }

    pub fn is_key(&self, given: &[Variable], present: &[Variable]) -> bool {
        let known = self.closure(given, present);
        self.identity.iter().all(|variable| known.contains(variable))
    }
}
