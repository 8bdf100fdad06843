//! The deriver: records what is known about each column where it is defined, and derives the properties of nodes.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::dependencies::Variable;
use super::estimate::{Hints, UNKNOWN_ROWS, WORK_ROWS, recursive_rows};
use super::ranges::{self, Interval};
use super::{Expression, Properties, Relation, ValueFacts};
use crate::facts::{ColumnFacts, Facts, TableFacts};
use crate::node::{ColumnId, Dag, JoinKind, NodeId, Op, Range, Rename, Type, WindowCall};

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub value: ValueFacts,
    pub(super) interval: Option<Interval>,
    /// Proved: it has no more distinct values than this, besides NULL.
    max_distinct: u64,
    pub hints: Hints,
}

impl Column {
    fn new(value: ValueFacts, max_distinct: u64, hints: Hints) -> Self {
        Self { value: ValueFacts { may_fail: false, ..value }, interval: None, max_distinct, hints }
    }

    /// Proved: the most groups that it can form.
    pub(super) fn most_values(&self) -> u64 {
        let in_range = self.value.range.and_then(|range| u64::try_from(range.span() + 1).ok());
        self.max_distinct.min(in_range.unwrap_or(u64::MAX)).saturating_add(self.value.nullable.into())
    }

    fn hull(&self, other: &Self) -> Self {
        let (value, interval) = (self.value.hull(&other.value), ranges::hull(self.interval, other.interval));
        Self { value, interval, max_distinct: u64::MAX, hints: self.hints.clone() }
    }
}

pub(crate) struct Deriver<'a> {
    pub(super) facts: &'a Facts,
    /// See [`super::Analysis::cautious`].
    pub(super) is_cautious: bool,
    columns: FxHashMap<ColumnId, Column>,
    /// The columns of `columns` whose definition the current walk has met.
    met: super::Columns,
    /// Whether a second definition of a column loosens its facts. Otherwise it is an equivalent of the first.
    widening: bool,
    widened: bool,
    hidden: Cell<u32>,
    /// By the predicate's fingerprint: which rows of its columns' sample pass.
    pub(super) trials: RefCell<FxHashMap<u64, BooleanBuffer>>,
    /// Likewise: how many values an expression takes on the sample, if they are few.
    pub(super) counts: RefCell<FxHashMap<u64, Option<f64>>>,
}

impl<'a> Deriver<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        let (columns, met, trials, counts) = Default::default();
        Self {
            facts,
            is_cautious: false,
            columns,
            met,
            widening: false,
            widened: false,
            hidden: Cell::new(0),
            trials,
            counts,
        }
    }

    /// Forgets all columns, and derives the properties of every node under `root`.
    pub fn analyse(&mut self, dag: &Dag, root: NodeId) -> FxHashMap<NodeId, Properties> {
        let order = dag.post_order(root);
        self.columns.clear();
        self.widening = true;
        // A fact about a column holds everywhere. So if two nodes define it, what relied on the first is derived again.
        loop {
            self.widened = false;
            self.met.clear();
            let mut nodes = FxHashMap::<NodeId, Properties>::with_capacity_and_hasher(order.len(), Default::default());
            for &node in &order {
                let children = dag[node].children.iter().map(|child| nodes[child].clone()).collect_vec();
                nodes.insert(node, self.derive(dag, &dag[node].op, &children));
            }
            if !self.widened {
                self.widening = false;
                return nodes;
            }
        }
    }

    /// A column's definition must be derived before its uses, as in a post-order walk. `dag` gives only its type.
    pub fn derive(&mut self, dag: &Dag, op: &Op, children: &[Properties]) -> Properties {
        if !op.is_relation() {
            return Properties::Expression(Arc::new(Expression::derive(self, dag, op, children)));
        }
        for (id, column) in self.defined_by(dag, op, children) {
            self.define(id, column);
        }
        Properties::Relation(Arc::new(Relation::derive(self, op, children)))
    }

    fn define(&mut self, id: ColumnId, column: Column) {
        let again = !self.met.insert(id);
        match self.columns.get_mut(&id) {
            None => drop(self.columns.insert(id, column)),
            Some(known) if self.widening => {
                let both = known.hull(&column);
                let same = (&both.value, both.interval) == (&known.value, known.interval);
                if !same || known.max_distinct < if again { u64::MAX } else { column.max_distinct } {
                    (*known, self.widened) = (both, true);
                }
            }
            Some(_) => {}
        }
    }

    pub fn column(&self, column: ColumnId) -> Option<&Column> {
        self.columns.get(&column)
    }

    pub fn value_of(&self, dag: &Dag, column: ColumnId) -> ValueFacts {
        self.column(column).map_or_else(|| ValueFacts::unknown(dag[column].ty), |column| column.value.clone())
    }

    /// The facts of an aggregation if it were taken over `input`.
    pub fn aggregated(aggregation: &Expression, input: &Relation, keyed: bool) -> ValueFacts {
        ranges::aggregated(aggregation, input.max_rows, keyed)
    }

    pub(super) fn hidden(&self) -> Variable {
        self.hidden.set(self.hidden.get() + 1);
        Variable::Hidden(self.hidden.get())
    }

    fn copy_of(&self, dag: &Dag, column: ColumnId) -> Column {
        let unknown = || Column::new(ValueFacts::unknown(dag[column].ty), u64::MAX, Hints::guess(column, UNKNOWN_ROWS));
        self.column(column).cloned().unwrap_or_else(unknown)
    }

    fn defined_by(&self, dag: &Dag, op: &Op, children: &[Properties]) -> Vec<(ColumnId, Column)> {
        let input = |at: usize| children[at].relation();
        let ordinal = |id: ColumnId, max_rows: u64, hints: Hints| {
            let range = Some(Range::new(0, (max_rows.clamp(1, i64::MAX as u64) - 1).into()));
            (id, Column::new(ValueFacts { ty: Type::Int64, nullable: false, range, may_fail: false }, max_rows, hints))
        };
        let unknown = |ids: &[ColumnId], rows: f64| {
            let column =
                |&id: &ColumnId| (id, Column::new(ValueFacts::unknown(dag[id].ty), u64::MAX, Hints::guess(id, rows)));
            ids.iter().map(column).collect_vec().into_iter()
        };
        match op {
            Op::Scan { table, columns, ordinal: number } => {
                let (table, unknown) = (self.facts.get(table), ColumnFacts::default());
                let max_rows = table.and_then(|table| table.rows);
                let rows = table.and_then(TableFacts::expected_rows).map_or(UNKNOWN_ROWS, |rows| rows as f64);
                let max_rows = max_rows.unwrap_or(u64::MAX);
                let field = |&(id, at): &(ColumnId, usize)| {
                    let (ty, facts) = (dag[id].ty, table.and_then(|table| table.columns.get(&at)).unwrap_or(&unknown));
                    let range = ty.range().map(|all| facts.range.and_then(|range| range.intersect(all)).unwrap_or(all));
                    let value = ValueFacts { ty, nullable: !facts.never_null, range, may_fail: false };
                    let max_distinct =
                        facts.dictionary.as_ref().map_or(max_rows, |entries| max_rows.min(entries.len() as u64));
                    (id, Column::new(value, max_distinct, Hints::scanned(columns[0].0, ty, facts, rows)))
                };
                // A task picks its share of a table by the numbers of the rows.
                let typical = Some(Range::new(0, (rows as i128 - 1).max(0)));
                let numbers = number.map(|id| ordinal(id, max_rows, Hints { typical, ..Hints::guess(id, rows) }));
                columns.iter().map(field).chain(numbers).collect()
            }
            Op::Values { columns, rows } => {
                let column = |(at, &id): (usize, &ColumnId)| {
                    let value = ranges::of_values(dag[id].ty, rows.iter().map(|row| &row[at]));
                    (id, Column::new(value, rows.len() as u64, Hints::guess(columns[0], rows.len() as f64)))
                };
                columns.iter().enumerate().map(column).collect()
            }
            Op::Series { ordinal: id, rows } => vec![ordinal(*id, *rows, Hints::guess(*id, *rows as f64))],
            Op::WorkTable(table) => unknown(&table.columns, WORK_ROWS).collect(),
            Op::Recursive(it) => {
                let rows = recursive_rows(children);
                let number = ordinal(it.ordinal, u64::MAX, Hints::guess(it.ordinal, rows));
                unknown(&it.columns, rows).chain([number]).collect()
            }
            Op::Map => {
                let column = |(id, value): (ColumnId, &Arc<Expression>)| {
                    let computed = || {
                        let hints = Hints::computed(self, id, value, input(0).estimate.rows);
                        let max_distinct = if value.is_constant() { 1 } else { u64::MAX };
                        Column { interval: value.interval, ..Column::new(value.value.clone(), max_distinct, hints) }
                    };
                    (id, value.column().map_or_else(computed, |original| self.copy_of(dag, original)))
                };
                children[1].expression().definitions().map(column).collect()
            }
            Op::Aggregate { keys } => {
                let groups = input(0).groups(self, keys);
                let column = |(id, aggregation): (ColumnId, &Arc<Expression>)| {
                    let value = Self::aggregated(aggregation, input(0), !keys.is_empty());
                    let hints = Hints::aggregated(self, id, aggregation, input(0).estimate.rows, groups);
                    (id, Column::new(value, u64::MAX, hints))
                };
                // A former key that is carried along as `Any` of itself keeps its facts.
                let is_new =
                    |(id, value): &(ColumnId, &Arc<Expression>)| keys.is_empty() || !value.columns.contains(id);
                children[1].expression().definitions().filter(is_new).map(column).collect()
            }
            Op::Sort { ordinal: id, slice } => {
                let max_rows = input(0).max_rows.min(slice.end().unwrap_or(u64::MAX));
                vec![ordinal(*id, max_rows, Hints::guess(*id, input(0).estimate.rows))]
            }
            Op::Repeat { number } => {
                let count = children[1].expression();
                vec![ordinal(*number, count.most_copies(), Hints::guess(*number, count.usual_copies()))]
            }
            Op::Window(window) => {
                let (max_rows, rows) = (input(0).max_rows, input(0).estimate.rows);
                let column = |call: &WindowCall| {
                    (
                        call.column,
                        Column::new(self.windowed(dag, call, input(0)), u64::MAX, Hints::guess(call.column, rows)),
                    )
                };
                window
                    .calls
                    .iter()
                    .map(column)
                    .chain([ordinal(window.ordinal, max_rows, Hints::guess(window.ordinal, rows))])
                    .collect()
            }
            Op::Union { columns, sources } => {
                let rows = children.iter().map(|input| input.relation().estimate.rows).sum();
                let column = |(at, &id): (usize, &ColumnId)| {
                    let feeds = sources.iter().map(|source| self.copy_of(dag, source[at])).collect_vec();
                    let max_distinct = feeds.iter().fold(0_u64, |sum, feed| sum.saturating_add(feed.max_distinct));
                    let hints = Hints::united(columns[0], feeds.iter().map(|feed| &feed.hints), rows);
                    Some((id, Column { max_distinct, hints, ..feeds.into_iter().reduce(|a, b| a.hull(&b))? }))
                };
                columns.iter().enumerate().filter_map(column).collect()
            }
            Op::Join(JoinKind::Mark(id)) => {
                let value = ValueFacts { nullable: false, ..ValueFacts::unknown(Type::Bool) };
                vec![(*id, Column::new(value, 2, Hints::guess(*id, 2.0)))]
            }
            Op::Join(JoinKind::Left(right) | JoinKind::Single(right)) => self.renamed(dag, right, true),
            Op::Join(JoinKind::Full { left, right }) => self.renamed(dag, &[&left[..], right].concat(), true),
            Op::Reference(renames) => self.renamed(dag, renames, false),
            _ => vec![],
        }
    }

    fn renamed(&self, dag: &Dag, renames: &[Rename], padded: bool) -> Vec<(ColumnId, Column)> {
        let mut sources = FxHashMap::default();
        let column = |rename: &Rename| {
            let mut column = self.copy_of(dag, rename.from);
            column.value.nullable |= padded;
            column.hints.source = *sources.entry(column.hints.source).or_insert(rename.to);
            if padded {
                column.hints.sample = None;
            }
            (rename.to, column)
        };
        renames.iter().map(column).collect()
    }
}
