//! A relation under construction, with Polars' named columns and its order of rows.
//!
//! An order is a list of keys, which cost nothing until a slice, a window or the result looks at them.

use std::mem::take;

use indexmap::IndexMap;

use super::plan::Bounds;
use super::prelude::*;
use crate::build::join::{Join, join};
use crate::build::relation::{Field, Relation};
use crate::node::{Rename, Slice, SortOrder, Window};

/// A column of a frame in memory: the position of its table in the plain data, and its own in that table.
pub type Origin = (usize, usize);

pub type Columns<'a> = IndexMap<String, Value<'a>>;

/// Polars' length for "all the rest".
pub const NO_END: u64 = u32::MAX as u64;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub term: Expr<'a>,
    pub dtype: DType<'a>,
    /// A scalar, of which a group has one, has none.
    pub view: Option<View>,
    /// Values that we cannot hold, such as lists, stay in this column, and the term is a position in it.
    pub origin: Option<Origin>,
}

impl<'a> Value<'a> {
    /// A series of all the frame's rows.
    pub fn new(term: Expr<'a>, dtype: DType<'a>) -> Self {
        Self { term, dtype, view: Some(View::ALL), origin: None }
    }

    pub fn with(self, term: Expr<'a>) -> Self {
        Self { term, ..self }
    }

    pub fn seen(self, view: impl Into<Option<View>>) -> Self {
        Self { view: view.into(), ..self }
    }

    pub fn is_series(&self) -> bool {
        self.view.is_some()
    }

    /// For one of a frame's columns.
    pub fn column(&self) -> ColumnId {
        self.term.as_column().expect("a frame's columns are not computed")
    }

    /// Its type, for a refusal.
    pub fn described(&self) -> String {
        self.dtype.described(self.origin.is_none())
    }

    /// Refuses a value that we cannot compare, since we have only its position.
    pub fn as_key(self) -> Result<Self> {
        refuse_if!(self.origin.is_some(), "a key of type {}", self.described());
        Ok(self)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub column: ColumnId,
    pub direction: SortOrder,
    /// The column is an `Int64` that is never NULL.
    pub is_ordinal: bool,
}

impl Key {
    pub fn ordinal(column: ColumnId) -> Self {
        Self { column, direction: SortOrder::default(), is_ordinal: true }
    }

    pub fn new(column: ColumnId, descending: bool, nulls_last: bool) -> Self {
        Self { column, direction: SortOrder { descending, nulls_first: !nulls_last }, is_ordinal: false }
    }

    pub fn reversed_if(self, reverses: bool) -> Self {
        Self { direction: if reverses { self.direction.reversed() } else { self.direction }, ..self }
    }
}

/// A window's partition and order.
type WindowKeys = (Vec<ColumnId>, Vec<(ColumnId, SortOrder)>);

#[derive(Clone)]
pub struct Frame<'a> {
    pub cx: &'a Context<'a>,
    node: NodeId,
    /// Each term is a column.
    pub columns: Columns<'a>,
    pub order: Vec<Key>,
    /// Whether no two rows tie under the order.
    pub is_total: bool,
    pub height: Option<u64>,
    /// Numbers the rows from 0 without a gap.
    pub numbers: Option<ColumnId>,
    computed: FxHashMap<NodeId, ColumnId>,
    pending: Pending,
}

/// Calls that wait until their columns are used, so that those over the same groups or in the same order share one pass.
#[derive(Clone, Default)]
struct Pending {
    totals: IndexMap<Vec<ColumnId>, Vec<(ColumnId, NodeId)>>,
    windows: IndexMap<WindowKeys, Vec<WindowCall>>,
    columns: FxHashSet<ColumnId>,
}

impl<'a> Frame<'a> {
    /// Rows in no order.
    pub fn new(cx: &'a Context<'a>, node: NodeId) -> Self {
        let (columns, order, computed, pending) = Default::default();
        Self { cx, node, columns, order, is_total: false, height: None, numbers: None, computed, pending }
    }

    pub fn one_row(cx: &'a Context<'a>) -> Self {
        Self::new(cx, cx.with(|cx| Relation::one_row(cx).node))
    }

    /// Computes the pending calls.
    pub fn node(&mut self) -> NodeId {
        let Pending { totals, windows, .. } = take(&mut self.pending);
        for (keys, totals) in totals {
            let shared = self.shared();
            self.node = self.cx.with(|cx| cx.dag.with_totals(shared, &keys, totals));
        }
        for (keys, calls) in windows {
            self.add_window(keys, calls);
        }
        self.node
    }

    fn add_window(&mut self, (partition, order): WindowKeys, calls: Vec<WindowCall>) -> ColumnId {
        let ordinal = self.cx.new_column("row", Type::Int64);
        let window = Op::Window(Window { partition, order, ties: None, ordinal, calls }.into());
        self.node = self.cx.with(|cx| cx.dag.add(window, [self.node]));
        ordinal
    }

    pub fn get(&self, name: &str) -> Result<Value<'a>> {
        refuse_if!(!self.columns.contains_key(name), "the column '{name}', which is not in the frame");
        Ok(self.columns[name])
    }

    /// A column that has the term's values.
    pub fn column(&mut self, term: Expr<'a>, name: &str) -> ColumnId {
        let pending = &self.pending.columns;
        let used = || self.cx.with(|cx| cx.dag.columns_used(term.node));
        if !pending.is_empty() && used().iter().any(|column| pending.contains(column)) {
            self.node();
        }
        term.as_column().unwrap_or_else(|| {
            *self.computed.entry(term.node).or_insert_with(|| {
                let column = self.cx.new_column(name, term.ty());
                self.node = self.cx.with(|cx| cx.dag.map(self.node, [(column, term.node)]));
                column
            })
        })
    }

    /// The values as columns.
    pub fn named<N: AsRef<str>>(&mut self, values: impl IntoIterator<Item = (N, Value<'a>)>) -> Columns<'a> {
        let (cx, mut definitions) = (self.cx, vec![]);
        let column = |(name, value): (N, Value<'a>)| {
            let column = value.term.as_column().unwrap_or_else(|| {
                definitions.push((cx.new_column(name.as_ref(), value.term.ty()), value.term.node));
                definitions[definitions.len() - 1].0
            });
            (name.as_ref().into(), value.with(cx.column(column)).seen(View::ALL))
        };
        let (columns, rows) = (values.into_iter().map(column).collect(), self.node());
        self.node = cx.with(|cx| cx.dag.map(rows, definitions));
        columns
    }

    /// Adds columns, or replaces those of the same names.
    pub fn extend(&mut self, values: impl IntoIterator<Item = (impl AsRef<str>, Value<'a>)>) {
        let columns = self.named(values);
        self.columns.extend(columns);
    }

    pub fn keep(&mut self, condition: Expr<'a>) {
        let rows = self.node();
        (self.node, self.height, self.numbers) = (self.cx.with(|cx| cx.dag.filter(rows, [condition.node])), None, None);
    }

    /// Has each row so many times, one after another, and gives the number of each copy, from 0.
    pub fn repeat(&mut self, count: Expr<'a>) -> Expr<'a> {
        let (order, number, rows) = (self.sequence(), self.cx.new_column("position", Type::Int64), self.node());
        self.node = self.cx.with(|cx| cx.dag.add(Op::Repeat { number }, [rows, count.node]));
        (self.order, self.height, self.numbers) = ([order, vec![Key::ordinal(number)]].concat(), None, None);
        self.cx.column(number)
    }

    /// Ties keep their order.
    pub fn sort(&mut self, keys: impl IntoIterator<Item = Key>) {
        self.order = keys.into_iter().chain(take(&mut self.order)).unique_by(|key| key.column).collect();
        self.numbers = None;
    }

    pub fn reverse(&mut self) {
        (self.order, self.numbers) = (self.order.iter().map(|key| key.reversed_if(true)).collect(), None);
    }

    /// The order, with its ties settled once and for all.
    pub fn sequence(&mut self) -> Vec<Key> {
        if !self.is_total {
            self.positions();
        }
        self.order.clone()
    }

    /// An `Int64` that rises from row to row.
    pub fn ordinal(&mut self) -> ColumnId {
        self.plain_ordinal().unwrap_or_else(|| self.positions())
    }

    /// The same, if it takes no sort.
    pub fn plain_ordinal(&self) -> Option<ColumnId> {
        let [key] = self.order[..] else { return None };
        (self.is_total && key == Key::ordinal(key.column)).then_some(key.column)
    }

    /// The rows' [`Self::numbers`], which are made if need be.
    pub fn positions(&mut self) -> ColumnId {
        match self.numbers {
            Some(numbers) => numbers,
            None if !self.order.is_empty() => self.number(Slice::default()),
            None => {
                self.node();
                let ordinal = self.add_window(WindowKeys::default(), vec![]);
                self.numbered_by(ordinal)
            }
        }
    }

    pub fn numbered_by(&mut self, numbers: ColumnId) -> ColumnId {
        (self.order, self.is_total, self.numbers) = (vec![Key::ordinal(numbers)], true, Some(numbers));
        numbers
    }

    fn number(&mut self, slice: Slice) -> ColumnId {
        let keys = self.order.iter().map(|key| (self.cx.column(key.column).node, key.direction)).collect_vec();
        let rows = self.node();
        let (sorted, ordinal) = self.cx.with(|cx| cx.dag.sort(rows, keys, slice));
        self.node = sorted;
        self.numbered_by(ordinal)
    }

    pub fn sliced(mut self, bounds: Bounds) -> Self {
        let Some((offset, length)) = bounds else { return self };
        let (distance, length) = (offset.unsigned_abs(), length.filter(|&length| length < NO_END));
        if offset >= 0 {
            self.slice(Slice { offset: distance, fetch: length });
        } else {
            let skipped = length.map_or(0, |length| distance.saturating_sub(length));
            self.reverse();
            self.slice(Slice { offset: skipped, fetch: Some(distance - skipped) });
            self.reverse();
        }
        self
    }

    fn slice(&mut self, slice: Slice) {
        let (order, rows) = (self.plain_ordinal(), self.node());
        if order.is_some() || self.order.is_empty() {
            self.node = self.cx.with(|cx| cx.dag.add(Op::Limit { slice, order }, [rows]));
        } else {
            self.number(slice);
        }
        self.numbers = self.numbers.filter(|_| slice.offset == 0);
        self.height =
            self.height.map(|height| height.saturating_sub(slice.offset).min(slice.fetch.unwrap_or(u64::MAX)));
    }

    /// For each row, an aggregation of the rows that have its keys. The operand must have come from [`Self::column`].
    pub fn total(&mut self, keys: &[ColumnId], aggregation: Expr<'a>) -> Expr<'a> {
        let column = self.cx.new_column("total", aggregation.ty());
        self.pending.totals.entry(keys.into()).or_default().push((column, aggregation.node));
        self.pending.columns.insert(column);
        self.cx.column(column)
    }

    /// The call's operands must have come from [`Self::column`].
    pub fn window(&mut self, partition: Vec<ColumnId>, order: &[Key], call: WindowCall) -> Expr<'a> {
        let order = order.iter().map(|key| (key.column, key.direction)).unique_by(|key| key.0).collect();
        self.pending.windows.entry((partition, order)).or_default().push(call);
        self.pending.columns.insert(call.column);
        self.cx.column(call.column)
    }

    /// Makes the rows available to further uses.
    fn shared(&mut self) -> NodeId {
        let rows = self.node();
        self.node = self.cx.with(|cx| if let Op::Reference(_) = cx.dag[rows].op { rows } else { cx.dag.share(rows) });
        self.node
    }

    /// The same rows once more, with new ids for some columns.
    pub fn again(&mut self, columns: impl IntoIterator<Item = ColumnId>) -> (NodeId, Vec<Rename>) {
        let (shared, columns) = (self.shared(), columns.into_iter().unique().collect_vec());
        let renames = self.cx.with(|cx| cx.dag.rename(columns));
        (self.cx.with(|cx| cx.dag.refer_again_as(shared, &renames)), renames)
    }

    /// Another use of the same rows, in the same order.
    pub fn copy(&mut self) -> Self {
        let (node, renames) = self.again(self.visible());
        let mut copy = Self { node, ..self.clone() };
        copy.rename(renames.iter().map(|rename| (rename.from, rename.to)).collect());
        copy
    }

    fn visible(&self) -> Vec<ColumnId> {
        self.columns.values().map(Value::column).chain(self.order.iter().map(|key| key.column)).unique().collect()
    }

    fn rename(&mut self, new: FxHashMap<ColumnId, ColumnId>) {
        self.columns.values_mut().for_each(|value| value.term = self.cx.column(new[&value.column()]));
        self.order.iter_mut().for_each(|key| key.column = new[&key.column]);
        (self.numbers, self.computed) = (self.numbers.map(|numbers| new[&numbers]), FxHashMap::default());
    }

    /// The rows as the builder takes them, with a field for each of these columns.
    pub fn relation(&mut self, columns: impl IntoIterator<Item = ColumnId>) -> Relation {
        let (node, columns) = (self.node(), columns.into_iter().collect_vec());
        let field = |id: ColumnId| self.cx.with(|cx| Field::new(&cx.dag[id].name, id, cx.dag[id].ty.to_arrow()));
        Relation { node, fields: columns.into_iter().map(field).collect(), order: self.plain_ordinal() }
    }

    /// Takes the node of a relation that has the same rows, and perhaps more columns.
    pub fn widen(&mut self, node: NodeId) {
        self.node = node;
    }

    /// Adds the columns of a join in which each row stays once.
    pub fn attach(&mut self, kind: JoinKind, other: NodeId, condition: Expr<'a>) {
        let rows = self.node();
        self.node = self.cx.with(|cx| cx.dag.join(kind, rows, other, condition.node));
    }

    /// The joined rows, as yet without columns or an order. Both sides' columns and keys get their ids there.
    pub fn join(&mut self, kind: Join, right: &mut Self, condition: Expr<'a>) -> Self {
        let (mine, theirs) = (self.visible(), right.visible());
        let sides = (self.relation(mine.clone()), right.relation(theirs.clone()));
        let joined = self.cx.with(|cx| join(cx, kind, sides.0, sides.1, Some(condition.node)));
        let mut new = joined.fields.iter().filter_map(|field| field.column);
        self.rename(mine.into_iter().zip(&mut new).collect());
        right.rename(theirs.into_iter().map(|old| (old, new.next().unwrap_or(old))).collect());
        Self::new(self.cx, joined.node)
    }
}
