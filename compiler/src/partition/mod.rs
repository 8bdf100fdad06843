//! Makes a plan partition-aware, for data that is larger than a device and for clusters alike.
//!
//! Exchanges cut the DAG into *stages*. A stage is an ordinary plan that runs as some *tasks*, each over a part of its
//! inputs. Sizes are estimates, so they decide only how long a run takes and whether a task fits, never the answer.

mod aggregate;
mod join;
mod order;
mod placer;
mod stage;
#[cfg(test)]
mod tests;
mod uses;

use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::placer::{Closed, Placer};
pub use self::stage::{Origin, Stage, StageInput, Takes};
use crate::Result;
use crate::facts::Facts;
use crate::node::{ColumnId, NodeId, Plan, TableId};
use crate::optimize::optimize;

/// What tasks are sized for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// The most that one relation should take in one task.
    pub bytes: u64,
    /// How many tasks can run at once.
    pub workers: usize,
    pub most_partitions: usize,
}

/// How a relation's rows are distributed over the tasks of its stage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitioning {
    /// The number of partitions. It is 1 if every task has all the rows.
    pub count: usize,
    /// The keys whose hash gives the partition. Each key lists the columns that are known to hold it.
    pub hashed_on: Vec<Vec<ColumnId>>,
    /// Columns that ascend from each partition to the next.
    pub ranged_on: Vec<ColumnId>,
}

/// A plan with exchanges.
pub struct Partitioned {
    pub plan: Plan,
    /// The partitioning of every relation.
    pub partitioning: FxHashMap<NodeId, Partitioning>,
    /// Each stage, by the exchange or the output that ends it.
    stages: BTreeMap<NodeId, Closed>,
    /// Each scan has a table of its own, since a task may read a share for one scan and all for another.
    aliases: BTreeMap<TableId, TableId>,
    /// For some exchanges, the parameter that stands for the rows in the partitions before a task's own.
    rows_before: FxHashMap<NodeId, String>,
}

fn hints(facts: &Facts) -> Facts {
    facts.iter().map(|(&table, facts)| (table, facts.as_hints())).collect()
}

/// Optimises a plan that has no subqueries, and adds its exchanges. The facts serve only as hints, since no task checks
/// the promises about a whole table.
pub fn partition(plan: &Plan, facts: &Facts, budget: Budget) -> Result<Partitioned> {
    let mut plan = optimize(plan, &hints(facts))?.0;
    plan.root = uses::separate(&mut plan.dag, plan.root);
    Ok(Placer::place(plan, facts, budget))
}

impl fmt::Display for Partitioned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = |node: NodeId| {
            let Partitioning { count, hashed_on, ranged_on } = &self.partitioning[&node];
            let columns = |columns: Vec<&ColumnId>| self.plan.dag.columns_text(columns);
            match (count, hashed_on.is_empty(), ranged_on.first()) {
                (1, ..) => "  {whole}".into(),
                (_, false, _) => {
                    format!("  {{{count} by hash of {}}}", columns(hashed_on.iter().map(|key| &key[0]).collect()))
                }
                (_, _, Some(key)) => format!("  {{{count} by range of {}}}", columns(vec![key])),
                _ => format!("  {{{count}}}"),
            }
        };
        self.plan.write_tree(f, &note)
    }
}
