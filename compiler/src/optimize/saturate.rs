//! Applies rules to a plan's e-graph until nothing changes or a bound is reached. No bound involves time.
//!
//! Nodes are visited from the leaves up, and what a rule adds is visited at once. So one iteration carries a filter
//! all the way down a plan, where egg's own runner would take an iteration for each level.

use std::collections::BTreeMap;
use std::fmt;

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use super::extract::extract;
use super::graph::Graph;
use super::rules::{Match, Rule};
use crate::Result;
use crate::analysis::Deriver;
use crate::node::{Dag, NodeId};

const MOST_ITERATIONS: usize = 8;
/// The graph may grow to this many nodes, and this many more for each node of the plan.
const NODE_ALLOWANCE: (usize, usize) = (20_000, 8);

/// One saturation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub name: &'static str,
    pub stop: StopReason,
    pub iterations: usize,
    /// The size that the e-graph reached.
    pub nodes: usize,
    /// How often each rule changed the graph.
    pub fired: BTreeMap<&'static str, usize>,
}

/// At a limit the stage yields the best plan that it has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Saturated,
    NodeLimit,
    IterationLimit,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["saturated", "reached the node limit", "reached the iteration limit"][*self as usize])
    }
}

/// The root of the cheapest plan that the rules lead to.
pub(super) fn saturate(
    name: &'static str,
    dag: &mut Dag,
    root: NodeId,
    deriver: &mut Deriver,
    rules: &[Rule],
) -> Result<(NodeId, Stage)> {
    let order = dag.post_order(root);
    let mut run = Run {
        graph: Graph::new(dag, root, deriver),
        rules,
        most_nodes: NODE_ALLOWANCE.0 + NODE_ALLOWANCE.1 * order.len(),
        offered: FxHashSet::default(),
        fired: BTreeMap::new(),
    };
    let (mut classes, mut changed) = (FxHashMap::default(), false);
    for node in order {
        let before = run.graph.size();
        classes.insert(node, run.graph.load(node, &classes));
        changed |= run.visit_from(before);
    }
    let mut iterations = 1;
    let stop = loop {
        run.graph.rebuild();
        match changed {
            _ if run.graph.size() >= run.most_nodes => break StopReason::NodeLimit,
            false => break StopReason::Saturated,
            true if iterations == MOST_ITERATIONS => break StopReason::IterationLimit,
            true => (changed, iterations) = (run.visit_from(0), iterations + 1),
        }
    };
    let stage = Stage { name, stop, iterations, nodes: run.graph.size(), fired: run.fired };
    Ok((extract(&mut run.graph, classes[&root])?, stage))
}

struct Run<'a, 'f> {
    graph: Graph<'a, 'f>,
    rules: &'a [Rule],
    most_nodes: usize,
    /// The alternatives that each e-node has been given. They make new columns, so hash-consing would miss a repeat.
    offered: FxHashSet<(Id, &'static str)>,
    fired: BTreeMap<&'static str, usize>,
}

impl Run<'_, '_> {
    /// Visits the e-nodes from this one on, and all that they lead to. Returns whether a rule fired.
    fn visit_from(&mut self, first: usize) -> bool {
        let (mut waiting, mut changed) = ((first..self.graph.size()).rev().collect::<Vec<_>>(), false);
        while let Some(member) = waiting.pop().filter(|_| self.graph.size() < self.most_nodes) {
            let before = self.graph.size();
            changed |= self.visit(member.into());
            waiting.extend((before..self.graph.size()).rev());
        }
        changed
    }

    fn visit(&mut self, id: Id) -> bool {
        if !self.graph.class(id).live.contains(&id) {
            return false;
        }
        let node = self.graph.member(id);
        self.graph.refresh(id, &node);
        let (at, mut changed) = (Match { id, op: &node.op, children: &node.children }, false);
        for rule in self.rules {
            if !rule.replaces && self.offered.contains(&(id, rule.name)) {
                continue;
            }
            let Some(result) = (rule.apply)(&mut self.graph, at) else { continue };
            if self.graph.unite(id, result, rule.replaces) {
                *self.fired.entry(rule.name).or_default() += 1;
                if rule.replaces {
                    return true;
                }
                self.offered.insert((id, rule.name));
                changed = true;
            }
        }
        changed
    }
}
