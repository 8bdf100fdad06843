//! The walk that turns relations into pipelines.
//!
//! Asking a relation for its rows closes the pipelines beneath its breakers, and yields *streams*: pipelines that
//! still lack a sink. A union yields several, as does a join that must yield its unmatched build rows.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::first_match::FirstMatch;
use super::sort;
use super::zones::zone_tests;
use super::{
    Buffer, KeyFilter, Known, Operand, Pipeline, Pipelines, ResultRows, Sort, SortKey, Source, State, StateId, Step,
};
use crate::node::{ColumnId, NodeId, Op, Rename, Slice, SortOrder};
use crate::optimize::usage::{Usage, usages};
use crate::{Error, Result};

/// The most steps that each use of a shared relation repeats in order to stop early.
const MOST_REPEATED_STEPS: usize = 32;

pub fn split(known: &Known) -> Result<Pipelines> {
    let (plan, dag) = (known.plan, known.dag);
    let Op::Output { order, .. } = dag[plan.root].op else {
        return Err(Error::internal("the root of a plan is not an Output"));
    };
    let (shared, first_matches, done) = Default::default();
    let (usages, varying) = (usages(dag, plan.root), dag.varying_relations(plan.root));
    let mut splitter = Splitter { known, usages, shared, first_matches, varying, round_of: None, done };
    let input = dag[plan.root].children[0];
    let mut streams = splitter.streams(input, vec![])?;
    if let Some(order) = order
        && !splitter.is_in_order(&streams, order)
    {
        let columns = dag.output_columns(plan.root);
        streams = splitter.sort(streams, input, columns, vec![ascending(order)], Slice::default(), None);
    }
    splitter.close(streams, State::Result(ResultRows { positional: order.is_some(), size: known.size(input) }));
    Ok(splitter.done)
}

#[derive(Clone)]
pub(super) struct Stream {
    pub source: Source,
    pub steps: Vec<Step>,
    relations: Vec<NodeId>,
    /// An estimate, which takes no account of key filters.
    rows: f64,
}

pub(super) struct Splitter<'a> {
    pub known: &'a Known<'a>,
    pub usages: FxHashMap<NodeId, Usage>,
    pub shared: FxHashMap<NodeId, Vec<Stream>>,
    /// For joins that are yet to be split, what the aggregate above them allows.
    pub first_matches: FxHashMap<NodeId, FirstMatch>,
    /// The relations that depend on a work table, and the recursive query whose step is being split.
    pub varying: FxHashSet<NodeId>,
    pub round_of: Option<StateId>,
    pub done: Pipelines,
}

impl Splitter<'_> {
    /// The rows of a relation, less some that the filters reject. Each filter is applied as deep as it can go.
    pub fn streams(&mut self, relation: NodeId, filters: Vec<KeyFilter>) -> Result<Vec<Stream>> {
        crate::deeper(|| {
            // A streamed table can be read only once, so no round scans one.
            if self.is_invariant(relation) {
                let kept = self.before_rounds(|this| {
                    let streams = this.streams(relation, vec![]);
                    streams.map(|streams| this.buffer(streams, relation, this.needed(relation), Slice::default()))
                });
                return Ok(filtered(kept?, filters));
            }
            if !self.is_shared(relation) {
                let streams = self.unshared(relation, filters)?;
                let is_fusible = matches!(self.known.dag[relation].op, Op::Filter | Op::Map | Op::Join(_));
                if self.known.tuning.unfused && is_fusible {
                    return Ok(self.buffer(streams, relation, self.needed(relation), Slice::default()));
                }
                return Ok(streams);
            }
            if !self.shared.contains_key(&relation) {
                let mut streams = self.unshared(relation, vec![])?;
                // Reading a source again is cheaper than buffering it, but a probe should run once, unless each use stops early.
                let steps = streams.iter().flat_map(|stream| &stream.steps).collect_vec();
                let repeats = self.is_best_streamed(relation) && steps.len() <= MOST_REPEATED_STEPS;
                if !repeats && steps.iter().any(|step| matches!(step, Step::Probe(..))) {
                    streams = self.buffer(streams, relation, self.needed(relation), Slice::default());
                }
                self.shared.insert(relation, streams);
            }
            Ok(filtered(self.shared[&relation].clone(), filters))
        })
    }

    fn unshared(&mut self, relation: NodeId, filters: Vec<KeyFilter>) -> Result<Vec<Stream>> {
        let mut streams = self.operator(relation, filters)?;
        let scale = self.known.analysis.rows(relation) / streams.iter().map(|stream| stream.rows).sum::<f64>();
        for stream in &mut streams {
            stream.relations.push(relation);
            stream.rows = (stream.rows * scale).max(f64::EPSILON);
        }
        Ok(streams)
    }

    fn operator(&mut self, relation: NodeId, filters: Vec<KeyFilter>) -> Result<Vec<Stream>> {
        let (known, dag) = (self.known, self.known.dag);
        let children = &dag[relation].children;
        let on =
            |columns: &[ColumnId]| filters.iter().partition::<Vec<KeyFilter>, _>(|one| columns.contains(&one.column));
        Ok(match &dag[relation].op {
            Op::Scan { .. } | Op::Values { .. } | Op::Series { .. } => filtered(from(Source::Leaf(relation)), filters),
            Op::Recursive(recursion) => filtered(self.recursive(relation, recursion)?, filters),
            Op::WorkTable(_) => filtered(self.work_table(relation)?, filters),
            Op::Filter => {
                let share = known.analysis.rows(relation) / known.analysis.rows(children[0]).max(1.0);
                then(self.streams(children[0], filters)?, [Step::Filter { predicate: children[1], share }])
            }
            Op::Map => {
                let (below, here) = on(&dag.output_columns(children[0]));
                let needed = self.needed(relation);
                let computed = dag.definitions(children[1]).filter(|(column, _)| needed.contains(column));
                let steps = computed.map(|(column, value)| Step::Compute(column, value));
                filtered(then(self.streams(children[0], below)?, steps), here)
            }
            &Op::Repeat { number } => {
                let (here, below) = on(&[number]);
                filtered(then(self.streams(children[0], below)?, [Step::Repeat { number, count: children[1] }]), here)
            }
            Op::Reference(renames) => self.renamed(relation, children[0], renames, &filters)?,
            Op::Union { columns, sources } => {
                let mut streams = vec![];
                for (&input, source) in children.iter().zip(sources) {
                    streams.extend(self.renamed(relation, input, &Rename::pairs(source, columns), &filters)?);
                }
                streams
            }
            Op::Join(kind) => self.join(relation, kind, filters)?,
            Op::Aggregate { keys } => {
                let (below, here) = on(keys);
                self.first_matches.extend(self.first_match(relation, keys));
                let input = self.streams(children[0], below)?;
                let table = self.group_table(relation, keys, &input);
                filtered(from(Source::State(self.close(input, State::Groups(table)))), here)
            }
            Op::Sort { ordinal, slice } => {
                let input = self.streams(children[0], vec![])?;
                let columns = self.needed(relation).into_iter().filter(|column| column != ordinal).collect();
                let keys = known.sort_keys(&dag[children[1]].children);
                filtered(self.sort(input, children[0], columns, keys, *slice, Some(*ordinal)), filters)
            }
            Op::Window(window) => {
                let (below, here) = on(&window.partition);
                let (input, added) = (self.streams(children[0], below)?, window.outputs());
                let columns = self.needed(relation).into_iter().filter(|column| !added.contains(column));
                let columns = columns.chain(window.inputs()).unique().collect();
                let keys = window.keys().into_iter().map(|(key, order)| SortKey { value: Operand::Column(key), order });
                let sorted =
                    self.sort(input, children[0], columns, keys.collect(), Slice::default(), Some(window.ordinal));
                if let Some(State::Sort(sort)) = self.done.states.last_mut() {
                    sort.window = Some(relation);
                }
                filtered(sorted, here)
            }
            Op::Limit { slice, order } => {
                let (mut input, columns) = (self.streams(children[0], vec![])?, self.needed(relation));
                let Some(ordinal) = *order else {
                    let slice = self.usages[&relation].shortened(*slice);
                    return Ok(filtered(self.buffer(input, children[0], columns, slice), filters));
                };
                if self.is_in_order(&input, ordinal) {
                    self.stop_rounds_at(slice.end(), children[0], &input);
                }
                if self.is_in_order(&input, ordinal) && matches!(input[0].source, Source::Leaf(_)) {
                    input[0].steps.splice(0..0, slice.end().map(|end| Step::Before { ordinal, end }));
                }
                filtered(self.sort(input, children[0], columns, vec![ascending(ordinal)], *slice, None), filters)
            }
            other => return Err(Error::internal(format!("{other:?} stands where a relation should"))),
        })
    }

    fn renamed(
        &mut self,
        relation: NodeId,
        input: NodeId,
        renames: &[Rename],
        filters: &[KeyFilter],
    ) -> Result<Vec<Stream>> {
        let source = |filter: &KeyFilter| {
            let rename = renames.iter().find(|rename| rename.to == filter.column)?;
            Some(KeyFilter { column: rename.from, ..*filter })
        };
        let streams = self.streams(input, filters.iter().filter_map(source).collect())?;
        Ok(then(streams, [Step::Rename(self.needed_renames(relation, renames))]))
    }

    fn buffer(&mut self, streams: Vec<Stream>, input: NodeId, columns: Vec<ColumnId>, slice: Slice) -> Vec<Stream> {
        let mut size = self.known.size(input);
        if let Some(end) = slice.end() {
            (size.most, size.estimate) = (size.most.min(end), size.estimate.min(end as f64));
        }
        from(Source::State(self.close(streams, State::Buffer(Buffer { columns, slice, size }))))
    }

    pub fn sort(
        &mut self,
        streams: Vec<Stream>,
        input: NodeId,
        columns: Vec<ColumnId>,
        keys: Vec<SortKey>,
        slice: Slice,
        ordinal: Option<ColumnId>,
    ) -> Vec<Stream> {
        let mut size = self.known.size(input);
        if let [Stream { steps, .. }] = &streams[..]
            && let Some(Step::Before { end, .. }) = steps.first()
        {
            size.most = size.most.min(*end);
        }
        let (rows, positional) = (Buffer { columns, slice, size }, sort::is_positional(&self.done, &streams));
        let method = sort::method(self.known, &rows, &keys, &streams);
        let sort = Sort { method, rows, keys, ordinal, positional, window: None };
        from(Source::State(self.close(streams, State::Sort(sort))))
    }

    /// Whether the streams yield every row of one source, whose order is that of the ordinal.
    fn is_in_order(&self, streams: &[Stream], order: ColumnId) -> bool {
        let [Stream { source, steps, .. }] = streams else { return false };
        let source_is_ordered = match *source {
            Source::Leaf(leaf) => self.known.dag[leaf].op.source_ordinal() == Some(order),
            Source::State(state) if let State::Recursion(rows) = &self.done.states[state.0] => rows.ordinal == order,
            Source::State(state) => {
                matches!(&self.done.states[state.0], State::Sort(sort) if sort.ordinal == Some(order)
                || matches!(sort.keys[..], [only] if only.value == Operand::Column(order) && only.order == SortOrder::default()))
            }
            Source::BuildRows(..) | Source::LastRound(..) => false,
        };
        source_is_ordered && steps.iter().all(|step| matches!(step, Step::Compute(..)))
    }

    /// Ends the streams in a new piece of state.
    pub fn close(&mut self, streams: Vec<Stream>, state: State) -> StateId {
        let sink = StateId(self.done.states.len());
        self.done.states.push(state);
        self.finish(streams, Some(sink));
        sink
    }

    pub fn finish(&mut self, streams: Vec<Stream>, sink: Option<StateId>) {
        for Stream { source, steps, relations, rows } in streams {
            let zones = zone_tests(self.known, source, &steps);
            // The estimate of a join already counts the rows that its own filter drops.
            let is_probed = |join| steps.iter().any(|step| matches!(*step, Step::Probe(probed, _) if probed == join));
            let share = |step: &Step| match *step {
                Step::KeyFilter(KeyFilter { join, share, .. }) if !is_probed(join) => share,
                _ => 1.0,
            };
            let rows = rows * steps.iter().map(share).product::<f64>();
            self.done.pipelines.push(Pipeline { source, zones, steps, sink, relations, rows, round_of: self.round_of });
        }
    }

    pub fn is_shared(&self, relation: NodeId) -> bool {
        self.usages[&relation].is_shared
    }

    /// Whether a relation's joins may make more rows than the tables have, and a limit may spare most of them.
    pub fn is_best_streamed(&self, relation: NodeId) -> bool {
        self.usages[&relation].may_stop && self.known.may_outgrow_tables(relation)
    }

    /// The columns of a relation that the rest of the plan uses, in the order of their ids.
    pub fn needed(&self, relation: NodeId) -> Vec<ColumnId> {
        let used = &self.usages[&relation].columns;
        self.known.dag.output_columns(relation).into_iter().filter(|it| used.contains(it)).sorted().dedup().collect()
    }

    pub fn needed_renames(&self, relation: NodeId, renames: &[Rename]) -> Vec<Rename> {
        renames.iter().copied().filter(|rename| self.usages[&relation].columns.contains(&rename.to)).collect()
    }
}

pub(super) fn from(source: Source) -> Vec<Stream> {
    vec![Stream { source, steps: vec![], relations: vec![], rows: 1.0 }]
}

pub(super) fn then(mut streams: Vec<Stream>, steps: impl IntoIterator<Item = Step>) -> Vec<Stream> {
    let useful = |step: &Step| match step {
        Step::Rename(renames) => !renames.is_empty(),
        Step::Nulls(columns) => !columns.is_empty(),
        _ => true,
    };
    let steps: Vec<Step> = steps.into_iter().filter(useful).collect();
    streams.iter_mut().for_each(|stream| stream.steps.extend(steps.iter().cloned()));
    streams
}

/// Applies filters that can go no deeper, the most selective first.
pub(super) fn filtered(streams: Vec<Stream>, mut filters: Vec<KeyFilter>) -> Vec<Stream> {
    filters.sort_by(|a, b| a.share.total_cmp(&b.share));
    then(streams, filters.into_iter().map(Step::KeyFilter))
}

fn ascending(ordinal: ColumnId) -> SortKey {
    SortKey { value: Operand::Column(ordinal), order: SortOrder::default() }
}
