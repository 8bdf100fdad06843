//! What the compiler made of a query, in words and as plain data, for `explain`.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::node::{NodeId, Op};
use crate::optimize::Report;
use crate::pipeline::{Known, Pipelines};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// The optimised plan's text form.
    pub plan: String,
    /// The rules that fired in each stage, and why it stopped.
    pub rules: String,
    /// Each after its inputs, so the root is last.
    pub relations: Vec<Relation>,
    pub pipelines: Vec<Pipeline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub text: String,
    /// Positions in [`Outline::relations`].
    pub inputs: Vec<usize>,
    /// The first pipeline that does its work.
    pub pipeline: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    /// The source, each step and the sink.
    pub lines: Vec<String>,
    /// An estimate of the rows that reach the sink, if there is one.
    pub rows: Option<u64>,
}

impl Outline {
    pub fn new(known: &Known, pipelines: &Pipelines, report: &Report) -> Self {
        let (plan, dag) = (known.plan, known.dag);
        let mut carriers = FxHashMap::<NodeId, usize>::default();
        for (number, pipeline) in pipelines.pipelines.iter().enumerate().rev() {
            carriers.extend(pipeline.relations.iter().map(|&relation| (relation, number)));
        }
        let nodes = dag.post_order(plan.root).into_iter().filter(|&node| dag[node].op.is_relation()).collect_vec();
        let positions: FxHashMap<NodeId, usize> = nodes.iter().copied().zip(0..).collect();
        let relation = |&node: &NodeId| {
            // The work of a breaker is that of the sink which takes its input.
            let is_breaker =
                matches!(dag[node].op, Op::Aggregate { .. } | Op::Sort { .. } | Op::Limit { .. } | Op::Window(_));
            let carrier = carriers.get(if is_breaker { &dag[node].children[0] } else { &node });
            Relation {
                text: dag.relation_text(node),
                inputs: dag[node].children.iter().filter_map(|child| positions.get(child).copied()).collect(),
                pipeline: carrier.copied().unwrap_or(pipelines.pipelines.len() - 1),
            }
        };
        let described = pipelines.lines(dag).into_iter().zip(&pipelines.pipelines);
        Self {
            plan: plan.to_string(),
            rules: report.to_string(),
            relations: nodes.iter().map(relation).collect(),
            pipelines: described
                .map(|(lines, it)| Pipeline { lines, rows: it.sink.map(|_| it.rows.round() as u64) })
                .collect(),
        }
    }

    pub fn pipelines_text(&self) -> String {
        let text = |(number, it): (usize, &Pipeline)| format!("pipeline {number}: {}\n", it.lines.join("\n  "));
        self.pipelines.iter().enumerate().map(text).collect()
    }
}
