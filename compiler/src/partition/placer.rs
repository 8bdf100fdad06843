//! Places relations in stages, from the leaves up, and adds an exchange wherever an operator needs its rows moved.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::uses::count_uses;
use super::{Budget, Partitioned, Partitioning, hints};
use crate::analysis::Analysis;
use crate::facts::Facts;
use crate::node::{ColumnId, Dag, Exchange, Kind, Node, NodeId, Op, Plan, Rename, TableId, TableSchema, Type};

/// The most tasks that a stage of [`Distribution::Free`] starts with. A task that does not fit is divided as it runs.
const MOST_SHARES: usize = 64;

/// How a stage's rows are distributed over its tasks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Distribution {
    /// One task has all the rows.
    Whole,
    /// Any number of tasks may each take a share of the drivers. The size of the stage's output decides how many.
    Free,
    /// This many tasks each take a share of the drivers.
    Shared(usize),
    /// This many tasks each read one partition of the shuffles beneath.
    Shuffled(usize),
}

/// A relation in a stage that no exchange has ended yet.
#[derive(Clone)]
pub(super) struct Placed {
    pub node: NodeId,
    pub spread: Distribution,
    /// The leaves that may be split: running the stage on each part of them in turn gives the same rows as one run.
    pub drivers: Vec<NodeId>,
    pub hashed_on: Vec<Vec<ColumnId>>,
    pub ranged_on: Vec<ColumnId>,
    /// Whether it is small, cheap and deterministic, so that every task can compute it for itself without a broadcast.
    pub is_cheap: bool,
    /// The estimated size of all its rows.
    pub bytes: f64,
}

/// A stage that an exchange or the output has ended.
pub(super) struct Closed {
    pub tasks: usize,
    pub drivers: Vec<NodeId>,
    /// Whether the tasks share out the drivers.
    pub is_shared: bool,
}

pub(super) struct Placer {
    pub dag: Dag,
    pub budget: Budget,
    /// The analysis of the original plan, from hints alone. It does not cover the nodes that are added here.
    pub analysis: Analysis,
    /// The same, but using the tables' promises too. No answer may depend on it, since no task checks them all.
    pub promised: Analysis,
    /// The columns that something reads.
    pub used: BTreeSet<ColumnId>,
    pub rows_before: FxHashMap<NodeId, String>,
    partitioning: FxHashMap<NodeId, Partitioning>,
    stages: BTreeMap<NodeId, Closed>,
    aliases: BTreeMap<TableId, TableId>,
}

/// The relations of the stage that ends in `top`, with the inputs before their parents. Its leaves may be exchanges.
pub(super) fn stage_relations(dag: &Dag, top: NodeId) -> Vec<NodeId> {
    let (mut found, mut stack) = (vec![], vec![top]);
    while let Some(relation) = stack.pop() {
        found.push(relation);
        stack.extend(dag.inputs(relation).filter(|_| exchange_read(dag, relation).is_none()));
    }
    found.into_iter().sorted().dedup().collect()
}

/// The exchange that a leaf of a stage reads.
pub(super) fn exchange_read(dag: &Dag, relation: NodeId) -> Option<NodeId> {
    let read = if let Op::Reference(_) = dag[relation].op { dag[relation].children[0] } else { relation };
    matches!(dag[read].op, Op::Exchange(_)).then_some(read)
}

impl Placer {
    pub fn place(plan: Plan, facts: &Facts, budget: Budget) -> Partitioned {
        let (analysis, promised) = (Analysis::cautious(&plan, &hints(facts)), Analysis::of(&plan, facts));
        let Plan { dag, root } = plan;
        let mentions = dag
            .pre_order(root)
            .flat_map(|node| dag[node].op.clone().column_ids_mut().into_iter().map(|it| *it).collect_vec());
        let (used, uses) = (mentions.duplicates().collect(), count_uses(&dag, root));
        let (rows_before, partitioning, stages, aliases) = Default::default();
        let mut placer = Self { dag, budget, analysis, promised, used, rows_before, partitioning, stages, aliases };
        let (mut done, varying) = (FxHashMap::<NodeId, Placed>::default(), placer.dag.varying_relations(root));
        for relation in placer.dag.relations(root) {
            let inputs = placer.dag.inputs(relation).map(|input| done[&input].clone()).collect();
            let varies = varying.contains(&relation);
            let mut placed =
                if varies { placer.in_one_task(relation, inputs) } else { placer.operator(relation, inputs) };
            placed.bytes = placer.bytes(relation);
            if uses.get(&relation) > Some(&1) && !varies {
                placed = placer.gather(placed, None);
            }
            done.insert(relation, placed);
        }
        let (output, root) = (&done[&root], done[&root].node);
        placer.close(root, output);
        let Self { dag, partitioning, stages, aliases, rows_before, .. } = placer;
        Partitioned { plan: Plan { dag, root }, partitioning, stages, aliases, rows_before }
    }

    fn operator(&mut self, relation: NodeId, mut inputs: Vec<Placed>) -> Placed {
        let bytes = self.bytes(relation);
        match self.dag[relation].op.clone() {
            Op::Scan { table, columns, ordinal } => {
                let ordinal = ordinal.unwrap_or_else(|| self.dag.new_column("row", Type::Int64));
                let op = Op::Scan { table: self.alias(table), columns, ordinal: Some(ordinal) };
                let scan = self.dag.add(op, []);
                self.record(Placed { ranged_on: vec![ordinal], ..self.leaf(scan, Distribution::Free, bytes) })
            }
            Op::Recursive(_) => self.in_one_task(relation, inputs),
            Op::Values { .. } | Op::Series { .. } => {
                Placed { drivers: vec![], ..self.leaf(relation, Distribution::Whole, bytes) }
            }
            Op::Filter | Op::Map => self.over(relation, inputs.remove(0)),
            Op::Repeat { .. } => self.over(relation, Placed { is_cheap: false, ..inputs.remove(0) }),
            Op::Reference(renames) => {
                let input = inputs.remove(0);
                let is_leaf = matches!(self.dag[input.node].op, Op::Exchange(_));
                let mut placed = self.over(relation, input);
                placed.drivers = if is_leaf { vec![placed.node] } else { placed.drivers };
                placed.rename(&renames);
                self.record(placed)
            }
            Op::Union { .. } => self.union(relation, inputs),
            Op::Join(kind) => self.join(relation, &kind, inputs.remove(0), inputs.remove(0)),
            Op::Aggregate { keys } => self.aggregate(relation, &keys, inputs.remove(0)),
            Op::Sort { ordinal, slice } => self.sort(relation, ordinal, slice, inputs.remove(0)),
            Op::Limit { slice, order } => self.limit(relation, slice, order, inputs.remove(0)),
            Op::Window(window) => self.window(relation, *window, inputs.remove(0)),
            Op::Output { order, .. } => self.output(relation, order, inputs.remove(0)),
            other => unreachable!("{other:?} stands where a relation should"),
        }
    }

    /// A recursive query, or a part of its step. No exchange can stand within its rounds.
    fn in_one_task(&mut self, relation: NodeId, inputs: Vec<Placed>) -> Placed {
        let inputs = inputs.into_iter().map(|input| self.whole(input).node).collect_vec();
        let node = self.with_inputs(relation, &inputs);
        self.record(self.leaf(node, Distribution::Whole, 0.0).indivisible())
    }

    fn alias(&mut self, table: TableId) -> TableId {
        let scans = self.aliases.values().filter(|&&original| original == table).count();
        let TableSchema { name, fields } = self.dag[table].clone();
        let mut alias = table;
        for number in (scans + 1..).take_while(|_| scans > 0) {
            // A user's table may have such a name.
            let known = self.dag.table_count();
            alias = self.dag.add_table(TableSchema { name: format!("{name} ({number})"), fields: fields.clone() });
            if self.dag.table_count() > known {
                break;
            }
        }
        self.aliases.insert(alias, table);
        alias
    }

    fn union(&mut self, relation: NodeId, inputs: Vec<Placed>) -> Placed {
        let is_whole =
            inputs.iter().all(|input| input.spread == Distribution::Whole) && self.fits(self.bytes(relation));
        let free = |input: Placed| {
            if is_whole || input.spread == Distribution::Free { input } else { self.gather(input, None) }
        };
        let inputs = inputs.into_iter().map(free).collect_vec();
        let node = self.with_inputs(relation, &inputs.iter().map(|input| input.node).collect_vec());
        let drivers = inputs.iter().flat_map(|input| input.drivers.clone()).filter(|_| !is_whole).collect();
        Placed { drivers, is_cheap: false, ..self.leaf(node, inputs[0].spread, 0.0) }
    }

    pub fn row_bytes(&self, relation: NodeId) -> f64 {
        let width = |column: &ColumnId| match self.dag[*column].ty.kind() {
            Kind::String => 48.0,
            Kind::Nested => 128.0,
            Kind::Decimal => 16.0,
            Kind::Bool | Kind::Integer | Kind::Float | Kind::Moment | Kind::Length | Kind::TimeOfDay => 8.0,
        };
        self.dag.output_columns(relation).iter().map(width).sum::<f64>().max(1.0)
    }

    pub fn bytes(&self, relation: NodeId) -> f64 {
        self.analysis.rows(relation) * self.row_bytes(relation)
    }

    pub fn fits(&self, bytes: f64) -> bool {
        bytes <= self.budget.bytes as f64
    }

    /// How many partitions it takes to hold this many bytes, and to keep the workers busy.
    pub fn partitions(&self, bytes: f64) -> usize {
        let needed = (bytes / self.budget.bytes.max(1) as f64).ceil() as usize;
        needed.max(self.budget.workers).clamp(1, self.budget.most_partitions.max(1))
    }

    pub fn leaf(&self, node: NodeId, spread: Distribution, bytes: f64) -> Placed {
        let is_cheap = !matches!(spread, Distribution::Shuffled(_)) && self.fits(bytes);
        Placed { node, spread, drivers: vec![node], hashed_on: vec![], ranged_on: vec![], is_cheap, bytes }
    }

    pub fn with_inputs(&mut self, relation: NodeId, inputs: &[NodeId]) -> NodeId {
        let Node { op, mut children } = self.dag[relation].clone();
        children[..inputs.len()].copy_from_slice(inputs);
        let node = self.dag.add(op, children);
        self.dag.set_span(node, self.dag.span(relation));
        node
    }

    /// Rebuilds a relation over a placed input, whose partitioning it keeps.
    pub fn over(&mut self, relation: NodeId, input: Placed) -> Placed {
        let node = self.with_inputs(relation, &[input.node]);
        self.record(Placed { node, ..input })
    }

    /// Records a relation's partitioning, for `explain`.
    pub fn record(&mut self, placed: Placed) -> Placed {
        let (hashed_on, ranged_on) = (placed.hashed_on.clone(), placed.ranged_on.clone());
        self.partitioning.insert(placed.node, Partitioning { count: 1, hashed_on, ranged_on });
        placed
    }

    pub fn tasks(&self, placed: &Placed) -> usize {
        match placed.spread {
            Distribution::Whole => 1,
            Distribution::Free if placed.is_cheap => 1,
            Distribution::Free => self.partitions(placed.bytes).min(MOST_SHARES.max(self.budget.workers)),
            Distribution::Shared(tasks) | Distribution::Shuffled(tasks) => tasks,
        }
    }

    /// Ends the stage of `placed`, whose rows go to an exchange or are the output.
    fn close(&mut self, end: NodeId, placed: &Placed) {
        let (tasks, is_shared) =
            (self.tasks(placed), matches!(placed.spread, Distribution::Free | Distribution::Shared(_)));
        let mut spread = BTreeSet::new();
        for relation in stage_relations(&self.dag, placed.node) {
            let is_spread = match self.dag[relation].op {
                Op::Exchange(Exchange::Hash(_) | Exchange::Range(_)) => true,
                _ if exchange_read(&self.dag, relation).is_some() => placed.drivers.contains(&relation),
                _ => {
                    placed.drivers.contains(&relation)
                        || self.dag[relation].children.iter().any(|it| spread.contains(it))
                }
            };
            spread.extend(is_spread.then_some(relation));
            self.partitioning.entry(relation).or_default().count = if is_spread { tasks } else { 1 };
        }
        self.partitioning.entry(end).or_default().count = tasks;
        self.stages.insert(end, Closed { tasks, drivers: placed.drivers.clone(), is_shared });
    }

    pub fn exchange(&mut self, input: &Placed, exchange: Exchange, keys: Option<&[NodeId]>) -> Placed {
        let list = keys.map(|keys| self.dag.add(Op::List, keys.iter().copied()));
        let node = self.dag.add(Op::Exchange(exchange), [input.node].into_iter().chain(list));
        self.close(node, input);
        match exchange {
            Exchange::Hash(count) | Exchange::Range(count) => {
                self.leaf(node, Distribution::Shuffled(count), input.bytes)
            }
            _ => self.leaf(node, Distribution::Free, input.bytes),
        }
    }

    pub fn gather(&mut self, input: Placed, ordinal: Option<ColumnId>) -> Placed {
        self.exchange(&input, Exchange::Gather { ordinal }, None)
    }

    pub fn shuffle(&mut self, input: Placed, keys: &[NodeId], count: usize) -> Placed {
        let column = |key: &NodeId| Some(vec![self.dag[*key].op.column()?]);
        let hashed_on = keys.iter().map(column).collect::<Option<_>>().unwrap_or_default();
        let placed = self.exchange(&input, Exchange::Hash(count), Some(keys));
        self.record(Placed { hashed_on, ..placed })
    }

    /// Whether rows with equal keys are in the same task already, and there are enough tasks for this many bytes.
    pub fn is_grouped(&self, input: &Placed, keys: &[ColumnId], bytes: f64) -> bool {
        !input.hashed_on.is_empty()
            && input.hashed_on.iter().all(|key| key.iter().any(|it| keys.contains(it)))
            && self.tasks(input) >= self.partitions(bytes)
    }

    /// Brings rows with equal keys into the same task, by a shuffle unless they are there already.
    pub fn grouped(&mut self, input: Placed, keys: &[ColumnId], bytes: f64) -> Placed {
        if self.is_grouped(&input, keys, bytes) {
            return input.indivisible();
        }
        let keys = keys.iter().map(|&key| self.dag.column(key)).collect_vec();
        self.shuffle(input, &keys, self.partitions(bytes)).indivisible()
    }

    /// Whether one task can take all the rows without an exchange, and without leaving workers idle.
    pub fn can_be_whole(&self, placed: &Placed) -> bool {
        placed.spread == Distribution::Whole
            || placed.spread == Distribution::Free && (placed.is_cheap || self.budget.workers == 1)
    }

    /// Brings all the rows into one task.
    pub fn whole(&mut self, input: Placed) -> Placed {
        let input = if self.can_be_whole(&input) { input } else { self.gather(input, None) };
        Placed { spread: Distribution::Whole, hashed_on: vec![], ranged_on: vec![], ..input.indivisible() }
    }

    /// Makes all the rows available to every task.
    pub fn broadcast(&mut self, input: Placed) -> NodeId {
        if input.is_cheap { input.node } else { self.exchange(&input, Exchange::Broadcast, None).node }
    }
}

impl Placed {
    /// Forbids dividing the task further, for an operator that has to see all its rows at once.
    pub fn indivisible(self) -> Self {
        Self { drivers: vec![], is_cheap: false, ..self }
    }

    fn rename(&mut self, renames: &[Rename]) {
        let renamed =
            |columns: &[ColumnId]| renames.iter().filter(|it| columns.contains(&it.from)).map(|it| it.to).collect_vec();
        self.hashed_on = self.hashed_on.iter().map(|key| renamed(key)).collect();
        self.ranged_on = renamed(&self.ranged_on);
        if self.hashed_on.iter().any(Vec::is_empty) {
            self.hashed_on.clear();
        }
    }

    /// Forgets the columns that a relation no longer has.
    pub fn keeping(mut self, columns: &[ColumnId]) -> Self {
        self.rename(&columns.iter().map(|&column| Rename { from: column, to: column }).collect_vec());
        self
    }
}
