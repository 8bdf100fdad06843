//! Checks rewrites against the interpreter.

use itertools::Itertools;

use super::*;
use crate::eval::random::{for_all, order_rows};
use crate::eval::{Failure, Inputs, run};

/// Checks that a rewritten plan gives the answer of the original, if that has one. Returns whether it has.
fn check_same(before: &Plan, after: &Plan, inputs: &Inputs) -> bool {
    let answer = |plan: &Plan| {
        let is_ordered = matches!(plan.dag[plan.root].op, crate::node::Op::Output { order: Some(_), .. });
        run(plan, inputs).map(|mut rows| {
            rows.sort_by(|a, b| if is_ordered { std::cmp::Ordering::Equal } else { order_rows(a, b) });
            rows
        })
    };
    let (expected, actual) = (answer(before), answer(after));
    let malformed = [&expected, &actual].iter().any(|answer| matches!(answer, Err(Failure::Malformed(_))));
    let same = match (&expected, &actual) {
        (Ok(a), Ok(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| order_rows(a, b).is_eq()),
        _ => expected.is_err(),
    };
    assert!(same && !malformed, "{before}\ngives {expected:?}, but\n{after}\ngives {actual:?}\non {inputs:?}");
    expected.is_ok()
}

/// One stage in which every alternative is taken, since on small tables the extractor would take none.
fn with_alternatives(plan: &Plan, facts: &Facts) -> (Plan, Report) {
    let rules = rules::finishing().into_iter().map(|rule| Rule { replaces: true, ..rule }).collect_vec();
    let mut optimizer = Optimizer { deriver: Deriver::new(facts), report: Report::default() };
    (optimizer.once("alternatives", plan.clone(), &rules).unwrap().0, optimizer.report)
}

#[test]
fn random_plans_keep_their_answers() {
    let cases = std::env::var("PLANFUSE_RANDOM_PLANS").map_or(1500, |cases| cases.parse().unwrap());
    for_all(cases, |random| {
        let (inputs, plan) = (random.tables(), random.plan(4));
        let pruned = prune(plan.clone());
        if !check_same(&plan, &pruned, &inputs) {
            return;
        }
        let facts = random.facts(&plan, &inputs);
        let (optimized, report) = optimize_with_report(&pruned, &facts).unwrap();
        assert!(report.stages.iter().all(|stage| stage.stop == StopReason::Saturated), "{pruned}\n{report}");
        check_same(&pruned, &optimized, &inputs);
        check_same(&pruned, &with_alternatives(&optimized, &facts).0, &inputs);
    });
}
