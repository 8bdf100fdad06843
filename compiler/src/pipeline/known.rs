//! A plan with all that is known of it, and the format in which kernels hold each of its values.

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Operand, Size, SortKey};
use crate::analysis::{Analysis, ValueFacts};
use crate::facts::{ColumnFacts, Facts};
use crate::node::{
    Aggregation, ColumnId, Dag, JoinKind, NodeId, Op, Plan, Range, Rename, Scalar, TableId, Type, Value, WindowCall,
};

/// However few rows the tables are known to have, an estimate is believed up to this many.
const ALWAYS_BELIEVED_ROWS: u64 = 1 << 15;

/// Switches for measurements, and with which tests reach on a few rows the code that large or unlucky data takes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tuning {
    /// Replaces the estimate from which state is sized.
    pub size_estimate: Option<f64>,
    /// Leaves hashes only two bits.
    pub colliding_hashes: bool,
    /// Schedules every scan as if it were large.
    pub large_scans: bool,
    /// Sorts any rows as if there were very many.
    pub large_sorts: bool,
    /// Treats no key as dense, and packs none into a word.
    pub sparse_keys: bool,
    /// Uses no state whose size follows a key's range instead of the number of rows, unless it is tiny or a bitmap.
    pub frugal: bool,
    /// Writes the rows of every filter, map and join to a buffer, to measure what fusion is worth.
    pub unfused: bool,
    /// Counts the rows that reach each pipeline's sink, in [`crate::program::Program::tallies`].
    pub counted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    pub ty: Type,
    pub nullable: bool,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Exact(Range),
    Float,
    /// A string, as its number among the strings of a resident column. The bytes are fetched only when needed.
    Code(Coding),
    /// A string, as an address and a length.
    View,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coding {
    pub table: TableId,
    pub field: usize,
    pub entries: u64,
    /// Codes are positions in a sorted dictionary, and so compare as their strings do. Otherwise they are row numbers.
    pub dictionary: bool,
}

impl Format {
    /// The range of the integers that stand for the values, if comparing those compares the values.
    pub fn domain(&self) -> Option<Range> {
        match self.form {
            Form::Exact(range) => Some(range),
            Form::Code(coding) if coding.dictionary => Some(Range::new(0, i128::from(coding.entries) - 1)),
            _ => None,
        }
    }

    /// The range of the integers that stand for the values, even if equal values may have different ones.
    pub fn codes(&self) -> Option<Range> {
        match self.form {
            Form::Code(coding) => Some(Range::new(0, i128::from(coding.entries) - 1)),
            _ => self.domain(),
        }
    }

    /// How many codes there are, with one for NULL.
    pub fn cardinality(&self) -> Option<u64> {
        u64::try_from(self.codes()?.span()).ok()?.checked_add(1 + u64::from(self.nullable))
    }

    /// How many combinations of codes there are, if they can be numbered from 1 in a word.
    pub fn combinations(formats: &[Self]) -> Option<u64> {
        formats.iter().try_fold(1_u64, |product, format| product.checked_mul(format.cardinality()?))
    }

    /// A format that holds the values of both, and in which equal values look the same.
    pub fn shared_with(&self, other: &Self) -> Self {
        let form = match (self.form, other.form) {
            (Form::Exact(a), Form::Exact(b)) => Form::Exact(a.hull(b)),
            (Form::Code(a), Form::Code(b)) if a == b && a.dictionary => self.form,
            (Form::Float, _) => Form::Float,
            _ => Form::View,
        };
        Self { ty: self.ty, nullable: self.nullable || other.nullable, form }
    }
}

pub struct Known<'a> {
    pub plan: &'a Plan,
    pub dag: &'a Dag,
    pub facts: &'a Facts,
    pub analysis: Analysis,
    pub tuning: Tuning,
    codings: FxHashMap<ColumnId, Coding>,
    /// The columns that are always NULL, which any coding can hold.
    nulls: FxHashSet<ColumnId>,
    /// The scan and field that a column's values come from.
    origins: FxHashMap<ColumnId, Origin>,
    /// The rows that the plan's scans are promised to have, in all.
    scanned_rows: u64,
    /// The same as an estimate, for tables of unknown size too.
    pub(super) table_rows: f64,
}

#[derive(Clone, Copy)]
struct Origin {
    scan: NodeId,
    column: ColumnId,
    table: TableId,
    field: usize,
}

impl<'a> Known<'a> {
    pub fn new(plan: &'a Plan, facts: &'a Facts, tuning: Tuning) -> Self {
        let (analysis, (codings, nulls, origins, scanned_rows)) = (Analysis::of(plan, facts), Default::default());
        let mut known = Self {
            plan,
            dag: &plan.dag,
            facts,
            analysis,
            tuning,
            codings,
            nulls,
            origins,
            scanned_rows,
            table_rows: 0.0,
        };
        for node in plan.dag.post_order(plan.root) {
            known.trace_columns(node);
        }
        known
    }

    fn trace_columns(&mut self, node: NodeId) {
        let dag = self.dag;
        match &dag[node].op {
            Op::Scan { table, columns, .. } => {
                let rows = self.facts.get(table).and_then(|facts| facts.rows);
                self.scanned_rows = self.scanned_rows.saturating_add(rows.unwrap_or(0));
                self.table_rows += self.analysis.rows(node);
                for &(column, field) in columns {
                    self.origins.insert(column, Origin { scan: node, column, table: *table, field });
                    if dag[column].ty.is_string() {
                        self.codings.extend(self.stored_coding(*table, field).map(|coding| (column, coding)));
                    }
                }
            }
            Op::Define(to) => {
                let value = &dag[dag[node].children[0]];
                let (source, needs_order) = match value.op {
                    Op::Aggregation { function: Aggregation::Any | Aggregation::First, .. } => {
                        (&dag[value.children[0]], false)
                    }
                    Op::Aggregation { function: Aggregation::Min | Aggregation::Max, .. } => {
                        (&dag[value.children[0]], true)
                    }
                    _ => (value, false),
                };
                if matches!(value.op, Op::Literal(Scalar { value: Value::Null, .. })) {
                    self.nulls.insert(*to);
                }
                if let Op::Column(from) = source.op
                    && (!needs_order || self.column(from).domain().is_some())
                {
                    self.inherit(&[Rename { from, to: *to }]);
                }
            }
            Op::Reference(renames) | Op::Join(JoinKind::Left(renames) | JoinKind::Single(renames)) => {
                self.inherit(renames);
            }
            Op::Union { columns, sources } => {
                for (at, &column) in columns.iter().enumerate() {
                    let feeds = sources.iter().map(|source| source[at]).filter(|feed| !self.nulls.contains(feed));
                    if let Ok(Some(&coding)) = feeds.map(|feed| self.codings.get(&feed)).all_equal_value() {
                        self.codings.insert(column, coding);
                    }
                }
            }
            Op::Window(window) => {
                let picked = |call: &WindowCall| Some((call.column, *self.codings.get(&call.picks()?)?));
                self.codings.extend(window.calls.iter().filter_map(picked).collect_vec());
            }
            Op::Join(JoinKind::Full { left, right }) => self.inherit(&[left.as_slice(), right].concat()),
            _ => {}
        }
    }

    fn inherit(&mut self, renames: &[Rename]) {
        for &Rename { from, to } in renames {
            self.codings.extend(self.codings.get(&from).map(|&coding| (to, coding)));
            self.origins.extend(self.origins.get(&from).map(|&origin| (to, origin)));
        }
    }

    fn stored_coding(&self, table: TableId, field: usize) -> Option<Coding> {
        let rows = self.facts.get(&table).filter(|facts| facts.resident)?.rows?;
        let dictionary = self.field(table, field).and_then(|facts| facts.dictionary.as_ref());
        let entries = dictionary.map_or(rows.max(1), |entries| entries.len() as u64);
        Some(Coding { table, field, entries, dictionary: dictionary.is_some() })
    }

    pub fn field(&self, table: TableId, field: usize) -> Option<&'a ColumnFacts> {
        self.facts.get(&table)?.columns.get(&field)
    }

    /// Some values of the table's column that this one comes from. It is empty if there is none.
    pub fn sample(&self, column: ColumnId) -> &'a [Value] {
        let facts = self.origins.get(&column).and_then(|origin| self.field(origin.table, origin.field));
        facts.map_or(&[], |facts| &facts.sample)
    }

    pub fn column(&self, column: ColumnId) -> Format {
        format(self.analysis.column(column), self.codings.get(&column))
    }

    pub fn expression(&self, node: NodeId) -> Format {
        match self.dag[node].op {
            Op::Column(column) => self.column(column),
            _ => format(self.analysis.value(node), None),
        }
    }

    pub fn operand(&self, operand: Operand) -> Format {
        match operand {
            Operand::Column(column) => self.column(column),
            Operand::Expression(node) => self.expression(node),
        }
    }

    pub fn as_operand(&self, expression: NodeId) -> Operand {
        match self.dag[expression].op {
            Op::Column(column) => Operand::Column(column),
            _ => Operand::Expression(expression),
        }
    }

    /// The `SortKey` nodes among some.
    pub fn sort_keys(&self, nodes: &[NodeId]) -> Vec<SortKey> {
        self.dag
            .sort_keys(nodes)
            .into_iter()
            .map(|(key, order)| SortKey { value: self.as_operand(key), order })
            .collect()
    }

    pub fn may_fail(&self, expression: NodeId) -> bool {
        self.analysis.value(expression).may_fail
    }

    pub fn size(&self, relation: NodeId) -> Size {
        Size { estimate: self.analysis.rows(relation), most: self.analysis.max_rows(relation) }
    }

    /// The rows that may pay for state whose size follows a key's range. Such state cannot start small and grow, and
    /// the estimate of a join, or of a table of unknown size, can be too large by any factor.
    pub(super) fn believed_rows(&self, relation: NodeId) -> f64 {
        self.analysis.rows(relation).min(self.scanned_rows.max(ALWAYS_BELIEVED_ROWS) as f64)
    }

    /// Estimate: the relation's joins may make more rows than all the tables have.
    pub(super) fn may_outgrow_tables(&self, relation: NodeId) -> bool {
        self.analysis.feared_rows(relation) > self.table_rows
    }

    /// Estimate: the distinct values of a column before any filter.
    pub(super) fn distinct_at_origin(&self, column: ColumnId) -> Option<f64> {
        self.origins.get(&column).map(|origin| self.analysis.distinct(origin.scan, origin.column))
    }

    /// Estimate: the share of rows that have the column's commonest value, if that stands out in the sample.
    pub(super) fn hottest_share(&self, column: ColumnId) -> Option<f64> {
        let facts = self.origins.get(&column).and_then(|origin| self.field(origin.table, origin.field));
        let sample = &facts.filter(|facts| !facts.unique)?.sample;
        let mut counts = FxHashMap::with_capacity_and_hasher(sample.len(), FxBuildHasher);
        sample.iter().filter(|value| **value != Value::Null).for_each(|value| *counts.entry(value).or_insert(0) += 1);
        let most: u32 = counts.into_values().max()?;
        (most >= 3).then(|| f64::from(most) / sample.len() as f64)
    }

    /// Hint: the column's values ascend in the table that they come from.
    pub(super) fn ascends(&self, column: ColumnId) -> bool {
        let facts = self.origins.get(&column).and_then(|origin| self.field(origin.table, origin.field));
        facts.is_some_and(|facts| facts.ascending)
    }
}

fn format(facts: &ValueFacts, coding: Option<&Coding>) -> Format {
    let form = match (facts.range, coding) {
        (Some(range), _) => Form::Exact(range),
        (None, Some(&coding)) => Form::Code(coding),
        (None, None) if facts.ty.is_float() => Form::Float,
        (None, None) => Form::View,
    };
    Format { ty: facts.ty, nullable: facts.nullable, form }
}
