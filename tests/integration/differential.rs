//! Random SQL on random tables: the engine must agree with the reference interpreter on the plan as it was written.
//! It may succeed where the interpreter fails, since a rewrite may remove a failure, but not the other way round.
//!
//! `PLANFUSE_TEST_SEEDS=1000..6000` runs those cases in place of the usual few. A failure prints its seed.

mod expressions;
mod queries;
mod random;

use std::cmp::Ordering;
use std::ops::Range;

use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::{Error, ExecutionContext, Query};
use planfuse_compiler::eval::{self, Failure, Inputs, order};
use planfuse_compiler::node::{Scalar, Type, Value};
use planfuse_tests::{Database, Mode, Rows, TestDevice, rows_of};

use self::expressions::{Kind, Scope};
use self::random::{COLUMNS, Random};

/// One case, which says what went wrong. It gives false if it could not be compared.
type Case = fn(&mut Random, Mode, &ExecutionContext) -> Result<bool, String>;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let cases: [(&str, Case, u64); 3] =
        [("operations", operation, 150), ("expressions", expression, 60), ("queries", query, 60)];
    let trial = |(device, (name, case, usual)): (&TestDevice, (&str, Case, u64))| {
        let seeds = chosen_seeds().unwrap_or(0..usual);
        device.trial(&format!("differential::{name}"), move |context| run(case, seeds, context))
    };
    devices.iter().cartesian_product(cases).map(trial).collect()
}

pub fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("PLANFUSE_TEST_SEEDS").ok()?;
    let ends = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    Some(ends.expect("PLANFUSE_TEST_SEEDS is a range, such as 1000..6000"))
}

fn run(case: Case, seeds: Range<u64>, context: &ExecutionContext) -> Result<(), Failed> {
    let (mut compared, mut failures) = (0, vec![]);
    for seed in seeds.clone() {
        let mut random = Random::new(seed);
        let mode = random.mode();
        match case(&mut random, mode, context) {
            Ok(was_compared) => compared += u64::from(was_compared),
            Err(problem) => {
                // At once, since a long run may be stopped.
                eprintln!("seed {seed}, {mode:?}\n{problem}\n");
                failures.push(seed);
            }
        }
    }
    match failures.len() {
        0 if compared * 2 < seeds.end - seeds.start => Err(format!("only {compared} cases had an answer").into()),
        0 => Ok(()),
        _ => Err(format!("these seeds failed, as printed above: {failures:?}").into()),
    }
}

/// One operation on columns. There is nothing to rewrite, so each row that should fail must.
fn operation(random: &mut Random, mode: Mode, context: &ExecutionContext) -> Result<bool, String> {
    let kind = random.pick(&Kind::ALL);
    let value = Scope::of_row().strict_operation(random, kind);
    row_by_row(&value, true, random, mode, context)
}

fn expression(random: &mut Random, mode: Mode, context: &ExecutionContext) -> Result<bool, String> {
    let kind = random.pick(&Kind::ALL);
    let value = Scope::of_row().operation(random, kind, 2);
    row_by_row(&value, false, random, mode, context)
}

/// Extreme values make some row of most tables fail, so the rows that succeed run together, and the others alone.
fn row_by_row(
    value: &str,
    must_fail: bool,
    random: &mut Random,
    mode: Mode,
    context: &ExecutionContext,
) -> Result<bool, String> {
    const SUCCEEDS: i128 = -1;
    let (mut database, mut rows) = (Database::default(), random.rows(40, 3));
    let columns = || random::columns().into_iter().chain([("part".into(), Type::Int64)]).collect();
    database.define("t", columns(), vec![]);
    let plan = database.bind(&format!("SELECT {value} FROM t")).map_err(|error| format!("{value}\n{error}"))?;
    let (mut expected, mut failing) = (vec![], vec![]);
    for (number, row) in (0..).zip(&mut rows) {
        row.push(Value::Exact(SUCCEEDS));
        match eval::run(&plan, &Inputs { tables: [("t".into(), vec![row.clone()])].into(), ..Inputs::default() }) {
            Ok(result) => expected.push((result[0][0].clone(), row.clone())),
            Err(Failure::Malformed(how)) => return Err(format!("{value}\n{how}")),
            Err(failure) => {
                row[COLUMNS.len()] = Value::Exact(number);
                failing.push((number as i64, failure, row.clone()));
            }
        }
    }
    database.define("t", columns(), rows);
    let sql = format!("SELECT {value} FROM t WHERE part = $part");
    let query = prepare(&sql, &database, mode).map_err(|error| format!("{sql}\n{error}"))?;
    let part = |part: i64| query.bind("part", part).collect(context).map(|batches| rows_of(&batches));
    let found = part(SUCCEEDS as i64).map_err(|error| format!("{sql}\n{error}"))?;
    if found.len() != expected.len() {
        return Err(format!("{sql}\n{} rows, not {}", found.len(), expected.len()));
    }
    if let Some((found, (expected, row))) = found.iter().zip(&expected).find(|(a, b)| order(&a[0], &b.0).is_ne()) {
        let [found, expected] = [&found[0], expected].map(|value| spell(plan.dag[plan.outputs()[0].column].ty, value));
        return Err(format!("{sql}\n{found}, not {expected}, for {}", describe(row, &sql)));
    }
    for (number, failure, row) in failing {
        match part(number) {
            Err(Error::Failed(_)) => {}
            Ok(_) if !must_fail => {}
            other => return Err(format!("{sql}\n{other:?}, though {failure}, for {}", describe(&row, &sql))),
        }
    }
    Ok(!expected.is_empty())
}

fn query(random: &mut Random, mode: Mode, context: &ExecutionContext) -> Result<bool, String> {
    let mut database = Database::default();
    for name in queries::TABLES {
        let count = random.pick(&[5, 3, 8, 12, 2, 6, 20, 4, 9, 1, 7, 0]);
        database.define(name, random::columns(), random.rows(count, 12));
    }
    let (sql, is_ordered) = queries::query(random);
    let plan = database.bind(&sql).map_err(|error| format!("{sql}\n{error}"))?;
    let found = prepare(&sql, &database, mode).and_then(|query| query.collect(context));
    let (mut expected, mut found) = match (eval::run(&plan, &database.inputs), found) {
        (Err(Failure::Malformed(how)), _) => return Err(format!("{sql}\n{how}")),
        (Err(_), Ok(_) | Err(Error::Failed(_))) => return Ok(false),
        (_, Err(Error::Failed(problem))) if problem.span.is_some_and(|at| queries::is_in_key(&sql, at.start)) => {
            return Ok(false);
        }
        (_, Err(error)) => return Err(format!("{sql}\n{error}")),
        (Ok(expected), Ok(found)) => (expected, rows_of(&found)),
    };
    if !is_ordered {
        expected.sort_by(|a, b| order_rows(a, b));
        found.sort_by(|a, b| order_rows(a, b));
    }
    if expected.len() == found.len() && expected.iter().zip(&found).all(|(a, b)| order_rows(a, b).is_eq()) {
        return Ok(true);
    }
    let types = plan.outputs().iter().map(|output| plan.dag[output.column].ty).collect_vec();
    let list = |rows: &Rows| {
        rows.iter().take(30).map(|row| row.iter().zip(&types).map(|(it, ty)| spell(*ty, it)).join(" ")).join("; ")
    };
    Err(format!("{sql}\nexpected {}\nfound    {}", list(&expected), list(&found)))
}

fn prepare(sql: &str, database: &Database, mode: Mode) -> planfuse::Result<Query> {
    let session = mode.session();
    for name in database.inputs.tables.keys() {
        mode.register(&session, name, database.table(name, &mode))?;
    }
    session.sql(sql)
}

fn order_rows(a: &[Value], b: &[Value]) -> Ordering {
    a.iter().zip(b).map(|(a, b)| order(a, b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

fn spell(ty: Type, value: &Value) -> String {
    Scalar { ty, value: value.clone() }.to_string()
}

/// The values of a row that the query names.
fn describe(row: &[Value], sql: &str) -> String {
    let named = COLUMNS.iter().zip(row).filter(|((name, ..), _)| sql.contains(&format!("t.{name}")));
    named.map(|((name, ty, _), value)| format!("{name} = {}", spell(*ty, value))).join(", ")
}
