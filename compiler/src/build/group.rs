//! Calls of functions over many rows, and the `Aggregate` operator that computes them for groups.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::interval::over_lengths;
use super::relation::{Relation, SortKey};
use super::share::free_columns;
use super::window::Frame;
use super::{Builder, Typed};
use crate::node::{ColumnId, NodeId};
use crate::{Result, Span};

/// A call of an aggregate or a window function. [`crate::functions::Entry::call_over_rows`] makes one.
#[derive(Clone)]
pub struct Call {
    pub name: &'static str,
    pub expansion: Expansion,
    pub arguments: Vec<Typed>,
    pub distinct: bool,
    /// Only the rows for which this is true count.
    pub filter: Option<NodeId>,
    /// The order of a group's rows, for a function that looks at it.
    pub order: Vec<SortKey>,
    /// `IGNORE NULLS`.
    pub skips_nulls: bool,
    pub span: Option<Span>,
}

/// How a function over many rows becomes nodes.
#[derive(Clone, Copy)]
pub struct Expansion {
    /// For a group. A function that only a window can have lacks it.
    pub grouped: Option<ExpandInGroups>,
    /// For the frame of a window. A function that needs its whole partition lacks it.
    pub framed: Option<ExpandInFrame>,
    /// It gives the value in one row, and so a window's order matters to it even if the frame is the whole partition.
    pub picks_a_row: bool,
    /// It is expanded after the others, so that it can use the sums that the query has anyway.
    pub reuses_sums: bool,
}

/// Gives the value of a call, in terms of the aggregations that it adds.
pub type ExpandInGroups = fn(&mut Builder, &Call, &mut Groups) -> Result<Typed>;
/// Gives the value of a call, in terms of the functions that it adds to its window.
pub type ExpandInFrame = fn(&mut Builder, &Call, &mut Frame) -> Result<Typed>;

impl Call {
    fn operands_mut(&mut self) -> impl Iterator<Item = &mut NodeId> {
        let arguments = self.arguments.iter_mut().map(|argument| &mut argument.node);
        arguments.chain(self.order.iter_mut().map(|(key, _)| key)).chain(&mut self.filter)
    }

    /// Readies the call for groups of the input's rows.
    ///
    /// It computes the subqueries in its operands once, as columns of the input. Each grouping set and each pass of a
    /// statistic would otherwise have a copy, and nested ones would grow exponentially.
    pub(super) fn prepare(&mut self, cx: &mut Builder, input: &mut Relation) {
        let free = self.arguments.iter().flat_map(|value| free_columns(&cx.dag, value.node)).collect_vec();
        if !free.is_empty() && !cx.dag.output_columns(input.node).iter().any(|own| free.contains(own)) {
            cx.at(self.span, |cx| cx.lacking("an aggregate of only an enclosing query's columns"));
        }
        if !self.operands_mut().any(|operand| cx.has_subquery(*operand)) {
            return;
        }
        let mut hoist = |cx: &mut Builder, value: NodeId| {
            let column = input.materialize(cx, [("operand", cx.typed(value))])[0];
            cx.dag.column(column)
        };
        self.filter = self.filter.map(|filter| hoist(cx, filter));
        // A percentile has its key as an argument too.
        let (passes, mut hoisted) = (self.filter, FxHashMap::default());
        for operand in self.operands_mut() {
            if cx.has_subquery(*operand) {
                let value = passes.map_or(*operand, |passes| cx.only_if(passes, *operand));
                *operand = *hoisted.entry(value).or_insert_with(|| hoist(cx, value));
            }
        }
    }

    pub(super) fn add_to(&self, cx: &mut Builder, groups: &mut Groups) -> Result<Typed> {
        cx.at(self.span, |cx| match self.expansion.grouped {
            Some(expand) => over_lengths(cx, self, |cx, call| expand(cx, call, groups)),
            None => cx.invalid(format!("{} needs OVER", self.name)),
        })
    }
}

/// Another use of the rows of a [`Dag::share`]. It changes the keys and the calls to read that use's columns.
pub(super) fn read_again(cx: &mut Builder, shared: NodeId, keys: &mut [ColumnId], calls: &mut [Call]) -> NodeId {
    let mut used: FxHashSet<_> = keys.iter().copied().collect();
    used.extend(calls.iter_mut().flat_map(Call::operands_mut).flat_map(|operand| cx.dag.columns_used(*operand)));
    let renames = cx.dag.rename(cx.dag.output_columns(shared).into_iter().filter(|column| used.contains(column)));
    for key in keys {
        *key = renames.iter().find(|rename| rename.from == *key).map_or(*key, |rename| rename.to);
    }
    for operand in calls.iter_mut().flat_map(Call::operands_mut) {
        *operand = cx.dag.with_columns_renamed(*operand, &renames);
    }
    cx.dag.refer_again_as(shared, &renames)
}

/// The aggregations of one operator, each once.
pub type Aggregations = Vec<(ColumnId, NodeId)>;

/// One `Aggregate` in the making.
pub struct Groups {
    pub input: NodeId,
    /// The input's ordinal column, if it has one.
    pub order: Option<ColumnId>,
    pub keys: Vec<ColumnId>,
    pub aggregations: Aggregations,
    /// Those of a first pass over the same groups. Each input row gets its group's, for the others to use.
    pub earlier: Aggregations,
}

impl Groups {
    pub(crate) fn new(input: NodeId, order: Option<ColumnId>, keys: impl Iterator<Item = ColumnId>) -> Self {
        Self { input, order, keys: keys.unique().collect(), aggregations: vec![], earlier: vec![] }
    }

    pub(crate) fn finish(self, cx: &mut Builder) -> NodeId {
        let Self { input: mut rows, keys, aggregations, earlier, .. } = self;
        if !earlier.is_empty() {
            let shared = cx.dag.share(rows);
            rows = cx.dag.with_totals(shared, &keys, earlier);
        }
        cx.dag.aggregate(rows, keys, aggregations)
    }
}
