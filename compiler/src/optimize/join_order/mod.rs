//! Chooses the order of joins.
//!
//! A *region* is a tree of joins that may be taken in any order: inner joins, and *attached* joins (semi, anti, mark
//! and left), which may stand anywhere above the relations whose columns they test. `region` takes one apart, `graph`
//! estimates any subset of it, and `search` finds the cheapest tree.

mod graph;
mod region;
mod search;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::usage::{Usage, usages};
use crate::analysis::{Deriver, Properties};
use crate::node::{ColumnId, Comparison, Dag, JoinKind, NodeId, Op};
use graph::JoinGraph;
use region::Region;
use search::Splits;

/// Some of a region's inputs, a bit for each.
type Set = u64;

fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(member)
    })
}

fn within(part: Set, whole: Set) -> bool {
    part & !whole == 0
}

/// Reorders every region under `root`, and returns the new root.
pub(super) fn order_joins(dag: &mut Dag, root: NodeId, deriver: &mut Deriver) -> NodeId {
    let properties = deriver.analyse(dag, root);
    let known = Known { deriver, properties, usages: usages(dag, root) };
    Orderer { dag, known: &known, done: FxHashMap::default() }.order(root)
}

/// What is known of the plan as it was before reordering.
struct Known<'a, 'f> {
    deriver: &'a Deriver<'f>,
    properties: FxHashMap<NodeId, Properties>,
    usages: FxHashMap<NodeId, Usage>,
}

struct Orderer<'a, 'f> {
    dag: &'a mut Dag,
    known: &'a Known<'a, 'f>,
    done: FxHashMap<NodeId, NodeId>,
}

impl Orderer<'_, '_> {
    fn order(&mut self, node: NodeId) -> NodeId {
        if !self.dag[node].op.is_relation() {
            return node;
        } else if let Some(&done) = self.done.get(&node) {
            return done;
        }
        let ordered = crate::deeper(|| {
            let region = Region::at(self.dag, self.known, node).map(|it| (JoinGraph::new(self.known, &it), it));
            if let Some((graph, region)) = region.filter(|(graph, it)| it.inputs.len() > 2 || !graph.bridges.is_empty())
            {
                let streamed = self.streamed_inputs(node, &region);
                return self.build(&region, &graph, &search::cheapest(&graph, &streamed), graph.all);
            }
            let children = self.dag[node].children.clone().into_iter().map(|child| self.order(child)).collect_vec();
            self.dag.reuse_if_unchanged(node, &children)
        });
        self.done.insert(node, ordered);
        ordered
    }

    /// A limit ends the probes early, but a side that is built is made in full. So under a limit, joins that may outgrow
    /// their tables are all probed by the rows of one. These may be that one, the largest first.
    fn streamed_inputs(&self, top: NodeId, region: &Region) -> Vec<usize> {
        let estimate = |relation: NodeId| &self.known.properties[&relation].relation().estimate;
        let rows = region.inputs.iter().map(|input| estimate(input.relation).feared_rows).collect_vec();
        let free = region.inputs.iter().positions(|input| input.attached_by.is_none());
        let may_outgrow = estimate(top).feared_rows > rows.iter().sum();
        let free = free.filter(|_| may_outgrow && self.known.usages[&top].may_stop);
        free.sorted_by(|&a, &b| rows[b].total_cmp(&rows[a])).collect()
    }

    /// The joins of a set, with each predicate at the lowest one that has its columns.
    fn build(&mut self, region: &Region, graph: &JoinGraph, splits: &Splits, set: Set) -> NodeId {
        let Some(&(left, right)) = splits.get(&set) else {
            let input = set.trailing_zeros() as usize;
            let equalities = graph.equalities_within(input).map(|pair| self.equate(pair)).collect_vec();
            let relation = self.order(region.inputs[input].relation);
            return self.dag.filter(relation, equalities.into_iter().chain(graph.residuals(set, &[])));
        };
        let first = self.build(region, graph, splits, left);
        let input = &region.inputs[right.trailing_zeros() as usize];
        if let Some(join) = input.attached_by.filter(|_| right.is_power_of_two()) {
            let children = [first, self.order(input.relation), self.dag[join].children[2]];
            let joined = self.dag.reuse_if_unchanged(join, &children);
            return self.dag.filter(joined, graph.residuals(set, &[left]));
        }
        let second = self.build(region, graph, splits, right);
        let keys = graph.equalities_between(left, right).into_iter().map(|pair| self.equate(pair)).collect_vec();
        let mut residuals = graph.residuals(set, &[left, right]).collect_vec();
        // An equality that may fail can be a key only if it stands first. It may again where nothing else guarded it.
        let only_at_top = |conjunct: &NodeId| {
            region.top.contains(conjunct) && region.conjuncts.iter().filter(|&other| other == conjunct).count() <= 1
        };
        if keys.is_empty() && residuals.iter().all(only_at_top) {
            residuals = region.top.iter().copied().filter(|conjunct| residuals.contains(conjunct)).collect();
        }
        residuals.sort_by_key(|conjunct| !graph.bridges.contains(conjunct));
        let predicate = self.dag.and(keys.into_iter().chain(residuals));
        self.dag.join(JoinKind::Inner, first, second, predicate)
    }

    fn equate(&mut self, columns: [ColumnId; 2]) -> NodeId {
        let operands = columns.map(|column| self.dag.column(column));
        self.dag.add(Op::Compare(Comparison::Equal), operands)
    }
}
