//! Rewrites a plan into one that gives the same answer at less cost.
//!
//! Rules saturate an e-graph in stages, and the cheapest plan is extracted and pruned after each. Join order is
//! chosen between stages by dynamic programming, since reordering by rules would flood the graph.

mod cost;
mod extract;
mod graph;
mod join_order;
mod members;
mod nested_keys;
mod prune;
mod rules;
mod saturate;
mod semi_joins;
mod shared;
#[cfg(test)]
mod tests;
pub mod unnest;
pub(crate) mod usage;

pub use members::{member_name, scan_members};
pub use saturate::{Stage, StopReason};

use std::fmt;

use itertools::Itertools;

use crate::Result;
use crate::analysis::Deriver;
use crate::facts::Facts;
use crate::node::Plan;
use prune::prune;
use rules::Rule;

/// Pruning can expose more work to the rules, so a stage is repeated, up to this many times in all.
const MOST_ROUNDS: usize = 4;

/// What needs no facts: turns subqueries into joins, and drops the columns that nothing uses.
pub fn normalize(plan: Plan) -> Result<Plan> {
    Ok(prune(unnest::unnest(nested_keys::compare_by_keys(plan)?)?))
}

/// Saturates with the rules and orders the joins of a normalised plan. The result scans no column that the input
/// does not, and the same input always gives the same result. The report tells what each stage did.
pub fn optimize(plan: &Plan, facts: &Facts) -> Result<(Plan, Report)> {
    let mut optimizer = Optimizer { deriver: Deriver::new(facts), report: Report::default() };
    let mut plan = optimizer.repeat("simplify", plan.clone(), &rules::simplifying())?;
    let filtered = shared::filter_shared(&mut plan.dag, plan.root, &mut optimizer.deriver);
    if filtered != plan.root {
        plan = optimizer.repeat("filter shared", Plan { root: filtered, ..plan }, &rules::simplifying())?;
    }
    plan = optimizer.once("derive", plan, &rules::deriving())?.0;
    plan.root = semi_joins::to_semi_joins(&mut plan.dag, plan.root, &mut optimizer.deriver, false);
    plan.root = join_order::order_joins(&mut plan.dag, plan.root, &mut optimizer.deriver);
    plan.root = semi_joins::to_semi_joins(&mut plan.dag, plan.root, &mut optimizer.deriver, true);
    plan = optimizer.repeat("finish", plan, &rules::finishing())?;
    Ok((plan, optimizer.report))
}

/// As [`optimize`], but with only the rules without which joins would be cross products, to measure the others.
pub fn optimize_barely(plan: &Plan, facts: &Facts) -> Result<(Plan, Report)> {
    let mut optimizer = Optimizer { deriver: Deriver::new(facts), report: Report::default() };
    let mut plan = optimizer.once("expose keys", plan.clone(), &rules::exposing_keys())?.0;
    plan.root = join_order::order_joins(&mut plan.dag, plan.root, &mut optimizer.deriver);
    Ok((prune(plan), optimizer.report))
}

/// The saturations that a plan went through, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub stages: Vec<Stage>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stages.iter().try_for_each(|Stage { name, stop, iterations, nodes, fired }| {
            let fired = fired.iter().map(|(rule, times)| format!("{rule} ×{times}")).join(", ");
            let fired = if fired.is_empty() { "no rule fired" } else { &fired };
            writeln!(f, "{name}: {stop} in iteration {iterations}, at {nodes} nodes; {fired}")
        })
    }
}

struct Optimizer<'a> {
    deriver: Deriver<'a>,
    report: Report,
}

impl Optimizer<'_> {
    /// Also tells whether pruning changed what the rules left.
    fn once(&mut self, name: &'static str, mut plan: Plan, rules: &[Rule]) -> Result<(Plan, bool)> {
        let (root, stage) = saturate::saturate(name, &mut plan.dag, plan.root, &mut self.deriver, rules)?;
        self.report.stages.push(stage);
        let plan = prune(Plan { root, ..plan });
        let pruned = plan.root != root;
        Ok((plan, pruned))
    }

    fn repeat(&mut self, name: &'static str, mut plan: Plan, rules: &[Rule]) -> Result<Plan> {
        for _ in 0..MOST_ROUNDS {
            let pruned;
            (plan, pruned) = self.once(name, plan, rules)?;
            if !pruned {
                break;
            }
        }
        Ok(plan)
    }
}
