//! Picks the cheapest plan out of an e-graph.
//!
//! egg's extractor costs trees, and would charge a shared relation to each of its uses. No rule copies or enters a
//! shared relation, so it is computed once whichever alternatives win, and its uses are charged only for reading it.

use egg::Id;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cost::{self, Side};
use super::graph::Graph;
use crate::node::{Node, NodeId, Op};
use crate::{Error, Result};

/// Adds the plan to the graph's DAG, and returns its root.
pub(super) fn extract(graph: &mut Graph, root: Id) -> Result<NodeId> {
    let mut extractor = Extractor { graph, best: FxHashMap::default(), open: FxHashSet::default() };
    let root = extractor.graph.find(root);
    extractor.choose(root).ok_or_else(|| Error::internal("the e-graph holds no finite plan"))?;
    let best = extractor.best;
    Ok(build(graph, root, &best, &mut FxHashMap::default()))
}

struct Extractor<'g, 'a, 'f> {
    graph: &'g Graph<'a, 'f>,
    /// Each class's cheapest e-node and its cost.
    best: FxHashMap<Id, (Id, f64)>,
    /// The classes on the current path. An e-node that leads back to one of them is of no use there.
    open: FxHashSet<Id>,
}

impl Extractor<'_, '_, '_> {
    /// What the class costs a parent.
    fn choose(&mut self, class: Id) -> Option<f64> {
        let members = self.graph.class(class);
        if !self.best.contains_key(&class) && self.open.insert(class) {
            let best = crate::deeper(|| self.cheapest(&members.live).or_else(|| self.cheapest(&members.replaced)));
            self.best.extend(best.map(|best| (class, best)));
            self.open.remove(&class);
        }
        let (_, cost) = self.best.get(&class)?;
        Some(if members.shared { 0.0 } else { *cost })
    }

    fn cheapest(&mut self, members: &[Id]) -> Option<(Id, f64)> {
        let total = |&member: &Id| {
            let node = self.graph.member(member);
            let inputs = node.children.iter().map(|&child| self.choose(child)).sum::<Option<f64>>()?;
            Some((member, inputs + own_cost(self.graph, member, &node)))
        };
        members.iter().filter_map(total).min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// An expression's cost is only to choose among its forms: a relation pays for evaluating it on each row.
fn own_cost(graph: &Graph, member: Id, Node { op, children }: &Node) -> f64 {
    if !op.is_relation() {
        return 1e-3;
    }
    let (deriver, output) = (graph.deriver(), graph.relation(member));
    let (rows, width) = (output.estimate.rows, cost::width(deriver, &output.columns));
    let input = |at: usize| graph.relation(children[at]);
    let per_row = |at: usize| cost::ROW + cost::expression(deriver, &graph.expression(children[at]));
    match op {
        Op::Filter | Op::Map => input(0).estimate.rows * per_row(1),
        Op::Join(_) => {
            let (left, right, predicate) = (input(0), input(1), graph.expression(children[2]));
            let keys = predicate.conjuncts().iter().filter_map(|test| test.join_key(&left.columns)).collect_vec();
            let side =
                |relation, at: usize| Side::new(deriver, relation, &keys.iter().map(|key| &**key[at]).collect_vec());
            cost::BREAKER + cost::join(side(&left, 0), side(&right, 1), !keys.is_empty(), rows)
        }
        Op::Aggregate { .. } => cost::aggregate(input(0).estimate.rows, rows, width),
        Op::Sort { .. } | Op::Window(_) => cost::sort(input(0).estimate.rows, rows, width),
        Op::Reference(_) => rows * width,
        _ => rows * cost::ROW,
    }
}

fn build(graph: &mut Graph, class: Id, best: &FxHashMap<Id, (Id, f64)>, built: &mut FxHashMap<Id, NodeId>) -> NodeId {
    if let Some(&node) = built.get(&class) {
        return node;
    }
    let (member, _) = best[&class];
    let (Node { op, children }, span) = (graph.member(member), graph.span(member));
    let children = children.iter().map(|&child| crate::deeper(|| build(graph, child, best, built))).collect_vec();
    let node = graph.dag_mut().add_flat(op, &children);
    graph.dag_mut().set_span(node, span);
    built.insert(class, node);
    node
}
