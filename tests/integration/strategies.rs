//! Each strategy for joins, groups and scans is chosen where it should be, and gives the interpreter's answer.

use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::{ExecutionContext, Query, Stage};
use planfuse_compiler::eval;
use planfuse_compiler::node::{Type, Value};
use planfuse_tests::{Database, Mode, Strings, TestDevice, rows_of};

/// More than two zones of facts, and more names than a dictionary holds.
const FACTS: i128 = 17_000;
const ITEMS: i128 = 12;
const SPARSE: i128 = 1_000_000_007_000;

/// A name, what the pipelines must say, and the query.
const CASES: &[(&str, &str, &str)] = &[
    (
        "zone_edges",
        "skip zones by moment",
        "SELECT count(*), min(id), max(id) FROM facts WHERE moment >= 4095 AND moment <= 8192",
    ),
    ("zone_equal", "skip zones by moment", "SELECT id FROM facts WHERE 12288 = moment"),
    ("zone_list", "skip zones by moment", "SELECT id FROM facts WHERE moment IN (4095, 4096, 16999)"),
    ("zone_of_nulls", "skip zones by late", "SELECT count(*), sum(id) FROM facts WHERE late < 8200"),
    ("bitmap_implies_key", "(bitmap) on k", "SELECT i.k, f.id FROM facts f JOIN items i ON f.k = i.k WHERE i.a < 2"),
    (
        "direct_checks_other_key",
        "(direct) on k",
        "SELECT sum(i.b) FROM facts f JOIN items i ON f.k = i.k AND f.hot = i.a",
    ),
    ("hashed_join", "(hashed) on sparse", "SELECT sum(i.a), count(*) FROM facts f JOIN items i ON f.sparse = i.sparse"),
    (
        "hashed_semi_join",
        "(hashed) on",
        "SELECT count(*) FROM facts WHERE sparse IN (SELECT a * 1000000007000 FROM items)",
    ),
    (
        "late_fetch",
        "row numbers for",
        "SELECT f.id, i.a, i.b, i.label FROM facts f JOIN items i ON f.k = i.k WHERE f.id % 16 = 1",
    ),
    (
        "late_fetch_outer",
        "row numbers for",
        "SELECT f.id, i.a, i.b, i.label FROM facts f LEFT JOIN items i ON f.k = i.k WHERE f.id % 16 = 1",
    ),
    (
        "group_join",
        "in the slots of",
        "SELECT i.sparse, i.label, sum(f.id * i.a), count(DISTINCT f.hot), max(f.name) \
         FROM facts f JOIN items i ON f.sparse = i.sparse GROUP BY i.sparse, i.label",
    ),
    (
        "row_numbers_as_keys",
        "(hashed) by name",
        "SELECT name, count(*) AS n FROM facts GROUP BY name ORDER BY n DESC, name LIMIT 9",
    ),
    (
        "hot_side_probes",
        "build join0 (direct) on id",
        "SELECT count(*), sum(b.moment) FROM (SELECT hot FROM facts WHERE k < 2) a JOIN facts b ON a.hot = b.id",
    ),
];

/// Queries in which a row goes on with a value outside its range.
const FAILED_CASTS: &[(&str, &str)] = &[
    (
        "failed_key_beside_row_numbers",
        "SELECT CAST(id % 100 * 20000000 AS TINYINT), name, count(*) FROM facts GROUP BY 1, 2",
    ),
    (
        "failed_key_just_below_its_range",
        "SELECT a.id, b.name FROM facts a LEFT JOIN (SELECT sparse, max(name) AS name FROM facts GROUP BY sparse) b \
         ON CAST(a.k * 10 - 129 AS TINYINT) = b.sparse",
    ),
    ("failed_count_of_repeats", "SELECT max(repeat('abcdefgh', CAST(id * 10000 AS TINYINT))) FROM facts"),
];

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let trial = |(device, &(name, shown, sql)): (&TestDevice, &(&str, &'static str, &'static str))| {
        device.trial(&format!("strategies::{name}"), move |context| check(shown, sql, context))
    };
    let mut trials = devices.iter().cartesian_product(CASES).map(trial).collect_vec();
    for device in devices {
        trials.push(device.trial("strategies::dense_state_gives_way", dense_state_gives_way));
        for &(name, sql) in FAILED_CASTS {
            trials.push(device.trial(&format!("strategies::{name}"), move |context| cast_fails(sql, context)));
        }
        trials.push(device.trial("strategies::constants_past_the_arguments", constants_past_the_arguments));
    }
    trials.push(Trial::test("strategies::wide_cache_fits", wide_cache_fits));
    trials.push(Trial::test("strategies::many_marks_fit", many_marks_fit));
    trials
}

/// Prepares a query on the resident facts.
fn on_facts(database: &Database, sql: &str) -> Result<Query, Failed> {
    let mode = Mode::named("resident");
    let session = mode.session();
    mode.register(&session, "facts", database.table("facts", &Mode { strings: Strings::Plain, ..mode }))?;
    Ok(session.sql(sql)?)
}

fn cast_fails(sql: &str, context: &ExecutionContext) -> Result<(), Failed> {
    let error = on_facts(&database(), sql)?.collect(context).err().ok_or("the query did not fail")?.to_string();
    assert!(error.contains("does not fit int8"), "{error}");
    Ok(())
}

/// The list is the first constant, and the arms leave no arguments for the later ones.
fn constants_past_the_arguments(context: &ExecutionContext) -> Result<(), Failed> {
    let (list, arms) =
        ((1..20_000).step_by(1000).join(", "), (0..250).map(|n| format!("WHEN id = {n} THEN {n}e0")).join(" "));
    let sql = format!(
        "SELECT CASE {arms} END, CAST(k * 0.5e0 AS TEXT), CASE WHEN k > 3 THEN 'x' ELSE 'y' END \
         FROM facts WHERE id IN ({list}) ORDER BY id"
    );
    let database = database();
    let got = on_facts(&database, &sql)?.collect(context)?;
    assert_eq!(rows_of(&got), eval::run(&database.bind(&sql)?, &database.inputs)?);
    Ok(())
}

/// So many sums of so many rows get a large cache with an odd number of entries, unless its padding is counted.
fn wide_cache_fits() -> Result<(), Failed> {
    let sums = (2..240).map(|n| format!("sum((a.id + b.id) * 1e0 / {n})")).join(", ");
    let query = on_facts(&database(), &format!("SELECT a.k, {sums} FROM facts a, facts b GROUP BY a.k"))?;
    assert!(query.explain(Stage::Cuda)?.contains("owners[24]"));
    Ok(())
}

/// A window marks the rows that have a value in each column that it counts.
fn many_marks_fit() -> Result<(), Failed> {
    let counts = (1..=800).map(|n| format!("count(late % {n}) OVER (ORDER BY id ROWS 1 PRECEDING)")).join(", ");
    let query = on_facts(&database(), &format!("SELECT {counts} FROM facts"))?;
    assert!(query.explain(Stage::Cuda)?.contains("sum_marks"));
    Ok(())
}

fn dense_state_gives_way(context: &ExecutionContext) -> Result<(), Failed> {
    let database = database();
    let sql = "SELECT k * 3000 AS spread, count(*), sum(id), min(id), max(id) FROM facts GROUP BY 1 ORDER BY 1";
    let query = on_facts(&database, sql)?;
    assert!(query.explain(Stage::Pipelines)?.contains("(dense)"));
    let got = query.collect(&context.clone().with_memory_limit(1 << 20))?;
    assert_eq!(rows_of(&got), eval::run(&database.bind(sql)?, &database.inputs)?);
    assert!(query.explain(Stage::Pipelines)?.contains("(hashed)"));
    Ok(())
}

fn check(shown: &str, sql: &str, context: &ExecutionContext) -> Result<(), Failed> {
    let database = database();
    let want = match sql.contains("JOIN facts b") {
        // The interpreter joins by nested loops, and `moment` equals `id`.
        true => eval::run(&database.bind("SELECT count(*), sum(hot) FROM facts WHERE k < 2")?, &database.inputs)?,
        false => eval::run(&database.bind(sql)?, &database.inputs)?,
    };
    assert!(!want.is_empty());
    for mode in ["resident", "large_scans"].map(Mode::named) {
        let session = mode.session();
        for table in ["facts", "items"] {
            mode.register(&session, table, database.table(table, &Mode { strings: Strings::Plain, ..mode }))?;
        }
        let query = session.sql(sql)?;
        let pipelines = query.explain(Stage::Pipelines)?;
        assert!(pipelines.contains(shown), "{shown:?} is not in\n{pipelines}");
        let got = rows_of(&query.collect(context)?);
        assert_eq!(got.iter().sorted().collect_vec(), want.iter().sorted().collect_vec(), "in mode {}", mode.name);
    }
    Ok(())
}

fn database() -> Database {
    let columns = |numbers: &[&str], text: &str| {
        numbers.iter().map(|name| (name.to_string(), Type::Int64)).chain([(text.into(), Type::Text)]).collect()
    };
    let fact = |id: i128| {
        let k = id * 7919 % 23;
        let late = if id < 8192 { Value::Null } else { Value::Exact(id) };
        let numbers = [id, id, k, k * SPARSE, if id % 3 > 0 { 1 } else { id }].map(Value::Exact);
        numbers.into_iter().chain([late, Value::bytes(format!("name of fact {}", id % 16_900))]).collect()
    };
    let item = |k: i128| {
        let b = if k == 5 { Value::Null } else { Value::Exact(k * k) };
        [k + 3, k * SPARSE, k % 4]
            .map(Value::Exact)
            .into_iter()
            .chain([b, Value::bytes(format!("item {}", k % 5))])
            .collect()
    };
    let mut database = Database::default();
    database.define(
        "facts",
        columns(&["id", "moment", "k", "sparse", "hot", "late"], "name"),
        (0..FACTS).map(fact).collect(),
    );
    database.define("items", columns(&["k", "sparse", "a", "b"], "label"), (0..ITEMS).map(item).collect());
    database
}
