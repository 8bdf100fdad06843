//! Checks rewrites against the interpreter.

mod plans;
mod rules;

use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;

use super::*;
use crate::eval::random::{FIELDS, TABLES, for_all, order_rows};
use crate::eval::{Failure, Inputs, run};
use crate::frontend::{Catalog, bind_sql};

/// The tables that `eval::random` fills.
struct Tables;

impl Catalog for Tables {
    fn schema(&self, name: &str) -> Result<Option<SchemaRef>> {
        let fields = FIELDS.map(|(name, ty)| Field::new(name, ty.to_arrow(), true));
        Ok(TABLES.contains(&name).then(|| Schema::new(fields.to_vec()).into()))
    }

    fn names(&self) -> Vec<String> {
        TABLES.map(String::from).to_vec()
    }
}

fn normalized(sql: &str) -> Plan {
    normalize(bind_sql(sql, &Tables).unwrap_or_else(|error| panic!("{sql}: {error}"))).unwrap()
}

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
    let rules = super::rules::finishing().into_iter().map(|rule| Rule { replaces: true, ..rule }).collect_vec();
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
        let (optimized, report) = optimize(&pruned, &facts).unwrap();
        assert!(report.stages.iter().all(|stage| stage.stop == StopReason::Saturated), "{pruned}\n{report}");
        check_same(&pruned, &optimized, &inputs);
        check_same(&pruned, &with_alternatives(&optimized, &facts).0, &inputs);
    });
}
