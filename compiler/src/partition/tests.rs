//! Runs the tasks of random plans through the interpreter.

use itertools::Itertools;

use super::*;
use crate::eval::random::{for_all, order_rows};
use crate::eval::{Failure, Inputs, run};
use crate::node::{Op, Value};
use crate::optimize::normalize;

type Rows = Vec<Vec<Value>>;

/// With `halves`, each task runs in two parts wherever its stage allows that.
fn run_stages(partitioned: &Partitioned, inputs: &Inputs, halves: bool) -> Result<Rows, Failure> {
    let (stages, mut made) = (partitioned.stages().unwrap(), Vec::<Vec<Vec<Rows>>>::new());
    for stage in &stages {
        let parts = if halves && stage.inputs.iter().any(|input| input.divides) { 2 } else { 1 };
        let mut own = vec![vec![vec![]; stage.fan_out.unwrap_or(1)]; stage.tasks];
        for (task, part) in (0..stage.tasks).cartesian_product(0..parts) {
            let (mut given, mut kept) =
                (Inputs { parameters: inputs.parameters.clone(), ..Default::default() }, vec![]);
            for input in &stage.inputs {
                let (table, partition) =
                    (&stage.plan.dag[input.table], if input.takes == Takes::Partition { task } else { 0 });
                let share = |count: usize| match input.takes {
                    Takes::Share => count * task / stage.tasks..count * (task + 1) / stage.tasks,
                    _ => 0..count,
                };
                let (rows, mut range, before) = match input.origin {
                    Origin::Table(id) => {
                        let rows = inputs.tables[&stage.plan.dag[id].name].clone();
                        (rows.clone(), share(rows.len()), 0)
                    }
                    Origin::Stage(earlier) => {
                        let (tasks, outputs) =
                            (&made[earlier][share(made[earlier].len())], stages[earlier].plan.outputs());
                        let at = table
                            .fields
                            .iter()
                            .map(|it| outputs.iter().position(|out| out.name == it.name))
                            .collect_vec();
                        let row = |row: &Vec<Value>| {
                            at.iter().map(|at| at.map_or(Value::Null, |at| row[at].clone())).collect()
                        };
                        let rows: Rows = tasks.iter().flat_map(|it| &it[partition]).map(row).collect();
                        (rows.clone(), 0..rows.len(), tasks.iter().flat_map(|it| &it[..partition]).map(Vec::len).sum())
                    }
                };
                if input.divides {
                    range = range.start + range.len() * part / parts..range.start + range.len() * (part + 1) / parts;
                }
                kept.push((Some(range.start as u64..range.end as u64), before as u64));
                given.tables.insert(table.name.clone(), rows);
            }
            for row in run(&stage.plan_of_task(&kept), &given)? {
                let partition = stage.fan_out.and(row.last()).and_then(Value::as_exact).unwrap_or(0);
                own[task][partition as usize].push(row);
            }
        }
        made.push(own);
    }
    Ok(made.pop().unwrap().concat().concat())
}

#[test]
fn random_plans_keep_their_answers_in_partitions() {
    let cases = std::env::var("PLANFUSE_RANDOM_PLANS").map_or(600, |cases| cases.parse().unwrap());
    for_all(cases, |random| {
        let (inputs, plan) = (random.tables(), normalize(random.plan(4)).unwrap());
        let Ok(mut expected) = run(&plan, &inputs) else { return };
        let facts = random.facts(&plan, &inputs);
        let is_ordered = matches!(plan.dag[plan.root].op, Op::Output { order: Some(_), .. });
        for (bytes, workers, most_partitions) in [(0, 1, 3), (150, 1, 4), (400, 2, 2), (100, 10, 10)] {
            let partitioned = partition(&plan, &facts, Budget { bytes, workers, most_partitions }).unwrap();
            let mut found =
                run_stages(&partitioned, &inputs, workers == 1).unwrap_or_else(|it| panic!("{it} in\n{partitioned}"));
            for rows in [&mut expected, &mut found].into_iter().filter(|_| !is_ordered) {
                rows.sort_by(|a, b| order_rows(a, b));
            }
            let same =
                expected.len() == found.len() && expected.iter().zip(&found).all(|(a, b)| order_rows(a, b).is_eq());
            assert!(same, "{plan}\ngives {expected:?}, but\n{partitioned}\ngives {found:?}\non {inputs:?}");
        }
    });
}
