//! Recursive queries: a step that runs on the rows which it last gave, until it gives none.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{ColumnId, Dag, NodeId, Op};

/// The most rounds of one recursive query. A query that needs more fails.
pub const MOST_ROUNDS: u64 = 1_000_000;

/// Ties a [`WorkTable`] to the [`Recursion`] above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecursionId(pub u32);

/// The rows of the initial input, and of the step in each round. The first round's work table holds the initial rows,
/// and a later one's those that the round before has added. It ends when the work table is empty.
///
/// It uses no enclosing query's column, and no work table but its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Recursion {
    pub id: RecursionId,
    pub columns: Vec<ColumnId>,
    /// The columns of each input that feed them.
    pub sources: [Vec<ColumnId>; 2],
    /// Whether a row is dropped if an equal one has been added. NULLs are equal.
    pub distinct: bool,
    /// An `Int64` that numbers the rows from 0, round after round.
    pub ordinal: ColumnId,
}

/// The rows that a recursive query's step runs on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkTable {
    pub id: RecursionId,
    /// One for each column of the [`Recursion`].
    pub columns: Vec<ColumnId>,
    /// The initial input's columns as they were bound, from which these inherit such marks as an order of categories.
    pub bound_from: Vec<ColumnId>,
}

impl Recursion {
    pub fn outputs(&self) -> Vec<ColumnId> {
        self.columns.iter().copied().chain([self.ordinal]).collect()
    }
}

impl Dag {
    /// The relations under `root` whose rows change from round to round of a recursive query.
    pub fn varying_relations(&self, root: NodeId) -> FxHashSet<NodeId> {
        let mut varying = FxHashSet::default();
        for relation in self.relations(root) {
            let varies = match self[relation].op {
                Op::WorkTable(_) => true,
                Op::Recursive(_) => false,
                _ => self.inputs(relation).any(|input| varying.contains(&input)),
            };
            varying.extend(varies.then_some(relation));
        }
        varying
    }

    /// The work tables under a node that belong to no recursive query under it.
    pub fn free_work_tables(&self, root: NodeId) -> Vec<&WorkTable> {
        let ops = || self.pre_order(root).map(|node| &self[node].op);
        let own: FxHashSet<_> =
            ops().filter_map(|op| if let Op::Recursive(it) = op { Some(it.id) } else { None }).collect();
        let tables = ops().filter_map(|op| if let Op::WorkTable(it) = op { Some(&**it) } else { None });
        tables.filter(|table| !own.contains(&table.id)).collect()
    }
}
