//! The text form of pipelines, for `explain`, snapshots and the comments in kernels.

use itertools::Itertools;

use super::{
    GroupIndex, JoinIndex, JoinTable, KeyFilter, KeySet, Marked, Operand, Pipeline, Pipelines, ProbeMode, SortMethod,
    Source, State, StateId, Step,
};
use crate::node::{ColumnId, Dag, NodeId, Op, Slice};

/// Describes the parts of pipelines.
#[derive(Clone, Copy)]
pub(crate) struct Describer<'a> {
    dag: &'a Dag,
    states: &'a [State],
    /// Whether to show literals, column ids and state numbers, none of which may enter a kernel's source.
    specific: bool,
}

impl Pipelines {
    /// For each pipeline, a line for its source, each step and its sink.
    pub(crate) fn lines(&self, dag: &Dag) -> Vec<Vec<String>> {
        let words = Describer { dag, states: &self.states, specific: true };
        let lines = |pipeline: &Pipeline| {
            let zoned = pipeline.zones.iter().map(|test| &test.column).unique().collect_vec();
            let zones = (!zoned.is_empty()).then(|| format!("skip zones by {}", words.columns(zoned)));
            let steps = zones.into_iter().chain(pipeline.steps.iter().map(|step| words.step(step)));
            [words.source(pipeline.source)]
                .into_iter()
                .chain(steps)
                .chain(pipeline.sink.map(|sink| words.sink(sink)))
                .collect()
        };
        self.pipelines.iter().map(lines).collect()
    }

    pub(crate) fn describer<'a>(&'a self, dag: &'a Dag) -> Describer<'a> {
        Describer { dag, states: &self.states, specific: false }
    }
}

impl Describer<'_> {
    /// A short name, such as `lineitem_to_groups`.
    pub fn name(self, pipeline: &Pipeline) -> String {
        let source = match pipeline.source {
            Source::Leaf(leaf) => match self.dag[leaf].op {
                Op::Scan { table, .. } => self.dag[table].name.clone(),
                Op::Series { .. } => "series".into(),
                _ => "values".into(),
            },
            Source::LastRound(..) => "round".into(),
            Source::State(state) | Source::BuildRows(state, _) => self.state(state),
        };
        format!("{source}_to_{}", pipeline.sink.map_or("marks".into(), |sink| self.state(sink)))
    }

    pub fn source(self, source: Source) -> String {
        match source {
            Source::Leaf(leaf) => match &self.dag[leaf].op {
                Op::Scan { table, .. } => format!("scan {}", self.dag[*table].name.escape_debug()),
                Op::Series { .. } => "series".into(),
                _ => "values".into(),
            },
            Source::LastRound(state, _) => format!("read the last round of {}", self.state(state)),
            Source::State(state) => format!("read {}", self.state(state)),
            Source::BuildRows(join, marked) => match marked {
                Marked::Keep(true) => format!("read the matched rows of {}", self.state(join)),
                Marked::Keep(false) => format!("read the unmatched rows of {}", self.state(join)),
                Marked::Column(mark) => format!("read the rows of {}, marked {}", self.state(join), self.column(mark)),
            },
        }
    }

    pub fn step(self, step: &Step) -> String {
        match step {
            Step::Filter { predicate, .. } => format!("filter {}", self.expression(*predicate)),
            Step::KeyFilter(KeyFilter { join, key, column, .. }) => {
                let set = match self.join(*join).map(|table| &table.keys[*key]) {
                    Some(key) if key.filter == Some(KeySet::Bloom) => "Bloom filter",
                    Some(key) if key.summary_bits.is_some() => "folded and full bitmaps",
                    _ => "bitmap",
                };
                format!("filter {} by the {set} of {}", self.column(*column), self.state(*join))
            }
            Step::Before { ordinal, .. } => format!("stop at the limit of {}", self.column(*ordinal)),
            Step::Compute(column, value) => format!("compute {} = {}", self.column(*column), self.expression(*value)),
            Step::Repeat { number, count } => {
                format!("repeat for {} < {}", self.column(*number), self.expression(*count))
            }
            Step::Rename(renames) => format!("rename {}", self.columns(renames.iter().map(|rename| &rename.to))),
            Step::Nulls(columns) => format!("set to NULL {}", self.columns(columns)),
            Step::Probe(join, mode) => {
                let mode = match mode {
                    ProbeMode::Inner if self.join(*join).is_some_and(|table| table.first_only) => "first match".into(),
                    ProbeMode::Inner => "inner".into(),
                    ProbeMode::Outer => "outer".into(),
                    ProbeMode::Single => "single".into(),
                    ProbeMode::Keep(true) => "semi".into(),
                    ProbeMode::Keep(false) => "anti".into(),
                    ProbeMode::Mark(mark) => format!("mark {}", self.column(*mark)),
                    ProbeMode::MarkBuild => "mark build rows".into(),
                };
                let parts = self.join(*join).into_iter().flat_map(|table| {
                    let keys = table.keys.iter().map(|key| self.expression(key.probe)).join(", ");
                    [("on", keys), ("where", self.conjuncts(&table.residual))]
                });
                format!("probe {} ({mode}){}", self.state(*join), clauses(parts))
            }
        }
    }

    pub fn sink(self, sink: StateId) -> String {
        let name = self.state(sink);
        let slice = |slice: Slice| if self.specific { slice.to_string() } else { String::new() };
        match &self.states[sink.0] {
            State::Buffer(buffer) => format!("write {name}: {}{}", self.columns(&buffer.columns), slice(buffer.slice)),
            State::Recursion(it) => {
                format!(
                    "add to {name}{}: {}",
                    if it.distinct { " (distinct)" } else { "" },
                    self.columns(&it.rows.columns)
                )
            }
            State::Sort(sort) => {
                let keys = sort.keys.iter().map(|key| match key.value {
                    Operand::Column(column) => format!("{}{}", self.column(column), key.order),
                    Operand::Expression(value) => format!("{}{}", self.expression(value), key.order),
                });
                let method = match sort.method {
                    SortMethod::Merge => "merge".into(),
                    SortMethod::Radix(bits) if self.specific => format!("radix, {bits} bits"),
                    SortMethod::Radix(_) => "radix".into(),
                    SortMethod::Direct(_) => "direct".into(),
                    SortMethod::TopK(_) => "top-k under a bound".into(),
                };
                let window = if sort.window.is_some() { ", for a window" } else { "" };
                format!("write {name} ({method}) by {}{}{window}", keys.format(", "), slice(sort.rows.slice))
            }
            State::Join(table) => {
                let index = match table.index {
                    JoinIndex::Loop if table.inequalities.is_empty() => "nested loop",
                    JoinIndex::Loop => "sorted ranges",
                    JoinIndex::Direct(_) if table.payload.copied.is_empty() && table.payload.fetched.is_empty() => {
                        "bitmap"
                    }
                    JoinIndex::Direct(_) => "direct",
                    JoinIndex::Hashed => "hashed",
                    JoinIndex::DenseChains(_) => "dense chains",
                    JoinIndex::HashChains => "hash chains",
                    JoinIndex::Sorted => "sorted",
                };
                let keys = table.keys.iter().map(|key| self.expression(key.build)).join(", ");
                let fetched = self.columns(table.payload.fetched.iter().flat_map(|(_, columns)| columns));
                let parts =
                    [("on", keys), ("with", self.columns(&table.payload.copied)), ("and row numbers for", fetched)];
                format!("build {name} ({index}){}", clauses(parts))
            }
            State::Groups(table) => {
                let index = match table.index {
                    GroupIndex::Single => "one group".into(),
                    GroupIndex::Dense(_) => "dense".into(),
                    GroupIndex::Hashed => "hashed".into(),
                    GroupIndex::Joined(join) => format!("in the slots of {}", self.state(join)),
                };
                let values = table.aggregations.iter().map(|&(_, value)| self.expression(value)).join(", ");
                let (parts, fetch) = ([("by", self.columns(&table.keys)), ("with", values)], table.enough);
                format!("aggregate {name} ({index}){}{}", clauses(parts), slice(Slice { offset: 0, fetch }))
            }
            State::Result(result) => format!("write the result{}", if result.positional { " in order" } else { "" }),
        }
    }

    pub fn conjuncts(self, conjuncts: &[NodeId]) -> String {
        let enclosed = |&conjunct: &NodeId| match self.dag[conjunct].op {
            Op::Or if conjuncts.len() > 1 => format!("({})", self.expression(conjunct)),
            _ => self.expression(conjunct),
        };
        conjuncts.iter().map(enclosed).join(" AND ")
    }

    fn join(&self, state: StateId) -> Option<&JoinTable> {
        match &self.states[state.0] {
            State::Join(table) => Some(table),
            _ => None,
        }
    }

    fn state(self, state: StateId) -> String {
        let kind = match self.states[state.0] {
            State::Buffer(_) => "buffer",
            State::Sort(_) => "sort",
            State::Recursion(_) => "recursion",
            State::Join(_) => "join",
            State::Groups(_) => "groups",
            State::Result(_) => "result",
        };
        if self.specific { format!("{kind}{}", state.0) } else { kind.into() }
    }

    fn expression(self, node: NodeId) -> String {
        if self.specific { self.dag.expression_text(node) } else { self.dag.expression_shape(node) }
    }

    fn column(self, column: ColumnId) -> String {
        if self.specific { self.dag.column_text(column) } else { self.dag.column_label(column) }
    }

    fn columns<'c>(self, columns: impl IntoIterator<Item = &'c ColumnId>) -> String {
        columns.into_iter().map(|&column| self.column(column)).join(", ")
    }
}

fn clauses(parts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    parts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(word, text)| format!(" {word} {text}")).join("")
}
