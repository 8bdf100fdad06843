//! TPC-H's 22 queries at a small scale: their answers, which DuckDB computed, and the programs that they become.
//!
//! `INSTA_UPDATE=always` makes the `snapshots` trials record what they find. They need the source tree, so elsewhere
//! run with `--skip snapshots`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::{Error, ExecutionContext, Query, Session, Stage, Table, internals};
use planfuse_benches::tpch;
use planfuse_compiler::kernel::Target;
use planfuse_compiler::program::{Argument, Capacity, Work};
use planfuse_tests::{Mode, TestDevice, render_batches};
use sqllogictest::{DBOutput, DefaultColumnType, Runner};

/// Large enough that every query has rows. `answers.slt` depends on it.
pub const SCALE: f64 = 0.015;

static TABLES: LazyLock<Vec<(&str, SchemaRef, Vec<RecordBatch>)>> = LazyLock::new(|| tpch::tables(SCALE));
static QUERIES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| tpch::queries(SCALE).into_iter().collect());
static RESIDENT: LazyLock<Session> = LazyLock::new(|| session(Mode::named("resident")));

/// Between them: a filter, a hash table of groups, a probe, a sort, and text.
const SMALL_QUERIES: [(&str, &str); 3] = [
    ("groups", "SELECT o_custkey * 1000003, count(*) FROM orders GROUP BY 1"),
    ("join", "SELECT max(c_acctbal + o_totalprice) FROM orders JOIN customer ON o_custkey = c_custkey"),
    ("top", "SELECT s_suppkey FROM supplier WHERE s_nationkey = 3 ORDER BY s_acctbal DESC LIMIT 5"),
];

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let mut trials = vec![
        Trial::test("tpch::each_pipeline_is_one_kernel", each_pipeline_is_one_kernel),
        Trial::test("tpch::q06_is_one_pass_that_stores_no_column", q06_is_one_pass_that_stores_no_column),
    ];
    let modes = devices.iter().cartesian_product(["streamed", "resident", "large_scans", "general", "partitioned"]);
    // Emulation is slow. `large_scans` is resident too, and tasks are ordinary programs.
    for (device, name) in
        modes.filter(|(it, name)| it.name != "emulated" || !["resident", "partitioned"].contains(name))
    {
        trials
            .push(device.trial(&format!("tpch::answers::{name}"), move |context| answers(Mode::named(name), context)));
    }
    for (name, sql) in &*QUERIES {
        trials.push(snapshot(name.clone(), &RESIDENT, sql, &[Stage::Optimized, Stage::Pipelines]));
    }
    for (name, memory, workers) in [("q01", 1 << 20, 16), ("q03", 1 << 20, 1), ("q13", 1 << 20, 1), ("q18", 4 << 20, 2)]
    {
        trials.push(Trial::test(format!("snapshots::partitions_{name}"), move || {
            assert_snapshot(
                &format!("partitions_{name}"),
                &RESIDENT.sql(&QUERIES[name])?.explain_partitions(memory, workers)?,
            );
            Ok(())
        }));
    }
    static LARGE_SCANS: LazyLock<Session> = LazyLock::new(|| session(Mode::named("large_scans")));
    trials.push(snapshot("cuda_q06".into(), &LARGE_SCANS, &QUERIES["q06"], &[Stage::Cuda]));
    trials.extend(SMALL_QUERIES.map(|(name, sql)| snapshot(format!("cuda_{name}"), &RESIDENT, sql, &[Stage::Cuda])));
    trials
}

fn session(mode: Mode) -> Session {
    let session = mode.session();
    for (name, schema, batches) in &*TABLES {
        mode.register(&session, name, Table::from_batches(schema.clone(), batches.clone())).unwrap();
    }
    session
}

fn snapshot(name: String, session: &'static LazyLock<Session>, sql: &'static str, stages: &'static [Stage]) -> Trial {
    Trial::test(format!("snapshots::{name}"), move || {
        let query = session.sql(sql)?;
        let texts: Vec<String> = stages.iter().map(|&stage| query.explain(stage)).try_collect()?;
        assert_snapshot(&name, &texts.join("\n"));
        Ok(())
    })
}

pub fn assert_snapshot(name: &str, text: &str) {
    insta::with_settings!({ snapshot_path => "../snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

/// Takes a query's name for its SQL.
struct Connection(Session, ExecutionContext);

impl sqllogictest::DB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, name: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        Ok(crate::sql::output(render_batches(&self.0.sql(&QUERIES[name])?.collect(&self.1)?)))
    }
}

fn answers(mode: Mode, context: &ExecutionContext) -> Result<(), Failed> {
    let mut runner = Runner::new(|| std::future::ready(Ok(Connection(session(mode), context.clone()))));
    let script = include_str!("../sql/tpch/answers.slt");
    assert!(QUERIES.keys().all(|name| script.lines().contains(name.as_str())));
    runner.run_script_with_name(script, "tests/sql/tpch/answers.slt").map_err(|failure| failure.display(false).into())
}

fn each_pipeline_is_one_kernel() -> Result<(), Failed> {
    for ((name, sql), target) in QUERIES.iter().cartesian_product([Target::Cuda, Target::Cpu]) {
        let query = RESIDENT.sql(sql)?;
        let pipelines = query.explain(Stage::Pipelines)?.lines().filter(|line| line.starts_with("pipeline ")).count();
        let labels = internals::program(&query, target)?.launches.into_iter().map(|launch| launch.label).collect_vec();
        let sorts = |label: &&String| label.ends_with(": sort_tiles") || label.ends_with(": merge_runs");
        let numbers = labels.iter().filter(|label| !sorts(label)).filter_map(|label| Some(label.split_once(':')?.0));
        assert_eq!(numbers.collect_vec(), (0..pipelines).map(|it| format!("pipeline {it}")).collect_vec(), "{name}");
        assert!(labels.iter().filter(sorts).count() <= 2 * sql.matches("order by").count(), "{name}: {labels:?}");
    }
    Ok(())
}

fn q06_is_one_pass_that_stores_no_column() -> Result<(), Failed> {
    let queries: Vec<Query> =
        ["streamed", "large_scans"].iter().map(|name| session(Mode::named(name)).sql(&QUERIES["q06"])).try_collect()?;
    for (query, target) in queries.iter().cartesian_product([Target::Cuda, Target::Cpu]) {
        let program = internals::program(query, target)?;
        let [scan, finish] = &program.launches[..] else { return Err("there are not two kernels".into()) };
        assert!(matches!((scan.work, finish.work), (Work::Chunks(_), Work::Fixed(1))));
        let field =
            |argument: &Argument| if let Argument::Column { field, .. } = argument { Some(*field) } else { None };
        assert_eq!(scan.arguments.iter().filter_map(field).unique().count(), 4);
        for allocation in &program.allocations {
            assert!(
                matches!(allocation.capacity, Capacity::Exact(1) | Capacity::Guess { most: 1, .. }),
                "{allocation:?}"
            );
        }
    }
    Ok(())
}
