//! What the rest of a plan asks of each relation. Rules see only what lies beneath a node, so they cannot know it.

use rustc_hash::FxHashMap;

use super::prune::needs;
use crate::analysis::Columns;
use crate::node::{Dag, JoinKind, NodeId, Op, Slice};

#[derive(Clone, Default)]
pub(crate) struct Usage {
    /// It may name columns that the relation lacks.
    pub columns: Columns,
    /// It is an input more than once.
    pub is_shared: bool,
    /// How often a row comes makes no difference.
    pub ignores_duplicates: bool,
    /// Its rows flow to a limit without an order, which ends the work once it has enough.
    pub may_stop: bool,
    /// Any so many of its rows will do.
    pub enough: Option<u64>,
}

impl Usage {
    /// The slice of a limit without an order that is used like this, less the rows that nothing takes.
    pub fn shortened(&self, slice: Slice) -> Slice {
        Slice { fetch: slice.fetch.into_iter().chain(self.enough).min(), ..slice }
    }

    fn merge(&mut self, other: Self) {
        self.columns.extend(other.columns);
        self.is_shared = true;
        self.ignores_duplicates &= other.ignores_duplicates;
        self.may_stop &= other.may_stop;
        self.enough = self.enough.zip(other.enough).map(|(a, b)| a.max(b));
    }

    /// What a relation that is used like this asks of one of its inputs.
    fn of_input(&self, dag: &Dag, relation: NodeId, input: usize) -> Self {
        let node = &dag[relation];
        let all = Self { columns: needs(dag, node, input, &self.columns), ..Self::default() };
        match (&node.op, input) {
            (Op::Map | Op::Reference(_) | Op::Union { .. }, _) => {
                Self { columns: all.columns, is_shared: false, ..*self }
            }
            (Op::Join(JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)), 1) => {
                Self { ignores_duplicates: true, ..all }
            }
            (Op::Join(JoinKind::Single(_)), 1) => all,
            (Op::Filter | Op::Join(_) | Op::Repeat { .. }, _) => {
                Self { columns: all.columns, is_shared: false, enough: None, ..*self }
            }
            (Op::Limit { slice, order: None }, _) => {
                let enough = self.shortened(*slice).end();
                Self { ignores_duplicates: enough == Some(1), may_stop: enough.is_some(), enough, ..all }
            }
            (Op::Aggregate { .. }, _) => {
                let counts = |value: NodeId| {
                    let op = &dag[value].op;
                    matches!(
                        op,
                        Op::Aggregation { function, distinct: false, .. } if function.counts_duplicates()
                    )
                };
                Self { ignores_duplicates: !dag.definitions(node.children[1]).any(|(_, value)| counts(value)), ..all }
            }
            _ => all,
        }
    }
}

/// The usage of every relation under `root`.
pub(crate) fn usages(dag: &Dag, root: NodeId) -> FxHashMap<NodeId, Usage> {
    let mut usages = FxHashMap::from_iter([(root, Usage::default())]);
    // Parents come before their inputs, so a shared relation has heard from all its uses.
    for relation in dag.relations(root).into_iter().rev() {
        for (at, input) in dag.inputs(relation).enumerate() {
            let usage = usages[&relation].of_input(dag, relation, at);
            usages.entry(input).and_modify(|known| known.merge(usage.clone())).or_insert(usage);
        }
    }
    usages
}
