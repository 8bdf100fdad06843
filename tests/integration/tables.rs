//! Tables that are persisted, replaced and removed, and results that come in many batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use libtest_mimic::{Failed, Trial};
use planfuse::{Error, ExecutionContext, Query, Session, Stage};
use planfuse_tests::{Mode, TestDevice, rows_of};

type Outcome = Result<(), Failed>;
type Test = fn(&ExecutionContext) -> Outcome;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let tests: [(&str, Test); 7] = [
        ("persist", persist),
        ("failed_persist", failed_persist),
        ("freed_with_the_last_query", freed_with_the_last_query),
        ("replaced_while_read", replaced_while_read),
        ("unordered_result", unordered_result),
        ("large_result", large_result),
        ("few_rows_for_a_general_program", few_rows_for_a_general_program),
    ];
    let on = |device: &TestDevice| tests.map(|(name, test)| device.trial(&format!("tables::{name}"), test));
    devices.iter().flat_map(on).collect()
}

fn sample(rows: i64) -> RecordBatch {
    let text = |row: i64| (row % 7 != 3).then(|| format!("{}{row}", "é".repeat(row as usize % 13)));
    let columns: [(&str, ArrayRef, bool); 3] = [
        ("n", Arc::new(Int64Array::from_iter_values(0..rows)), true),
        ("b", Arc::new(BooleanArray::from_iter((0..rows).map(|row| (row % 5 != 1).then_some(row % 3 == 0)))), true),
        ("s", Arc::new(StringArray::from_iter((0..rows).map(text))), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn session(rows: i64) -> planfuse::Result<Session> {
    let session = Mode::named("streamed").session();
    session.register("source", sample(rows)).map(|()| session)
}

fn number(query: &Query, context: &ExecutionContext) -> planfuse::Result<i64> {
    Ok(query.collect(context)?[0].column(0).as_primitive::<Int64Type>().value(0))
}

fn persist(context: &ExecutionContext) -> Outcome {
    let session = session(3000)?;
    let query = session.sql("SELECT n, b, s FROM source WHERE n < $end")?;
    session.persist("t", &query.bind("end", 200), context)?;
    session.deregister("source")?;
    let loaded = session.resident_bytes(context);
    for context in [context, &ExecutionContext::cpu()] {
        assert_eq!(rows_of(&session.sql("SELECT * FROM t")?.collect(context)?), rows_of(&[sample(200)]));
    }
    assert_eq!(session.resident_bytes(context), loaded, "every column was on the device already");
    let pipelines = session.sql("SELECT n, count(s) FROM t GROUP BY n")?.explain(Stage::Pipelines)?;
    assert!(!pipelines.contains("hashed"), "the range of the numbers is known: {pipelines}");
    let sum = session.sql("SELECT sum(n) FROM t")?;
    assert!(sum.stream(context)?.metrics().input_bytes < 2 * 200, "the numbers take a byte each");

    session.persist("t", &session.sql("SELECT n + 1 AS n FROM t")?, context)?;
    assert_eq!(number(&session.sql("SELECT max(n) FROM t")?, context)?, 200);
    session.persist("empty", &query.bind("end", 0), context)?;
    assert_eq!(number(&session.sql("SELECT count(s) FROM empty")?, context)?, 0);
    Ok(())
}

fn failed_persist(context: &ExecutionContext) -> Outcome {
    let session = session(10)?;
    for (sql, cause) in
        [("SELECT 1 / n AS n FROM source", "division by zero"), ("SELECT n, n FROM source", "two columns")]
    {
        let error = session.persist("source", &session.sql(sql)?, context).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(number(&session.sql("SELECT count(b) FROM source")?, context)?, 8);
    }
    session.deregister("source")?;
    assert!(session.sql("SELECT * FROM source").is_err());
    assert!(matches!(session.deregister("source"), Err(Error::Table(cause)) if cause.contains("no table is named")));
    Ok(())
}

/// A table counts against the limit of the context that loaded it, so the limit shows whether it is still there.
fn freed_with_the_last_query(context: &ExecutionContext) -> Outcome {
    const LIMIT: usize = 64 << 20;
    let (session, context) = (session(1000)?, context.clone().with_memory_limit(LIMIT));
    let is_all_free = || planfuse::internals::queue(&context).allocate(LIMIT).is_ok();
    let removals: [&dyn Fn() -> planfuse::Result<()>; 2] =
        [&|| session.register("t", sample(1)), &|| session.deregister("t")];
    for remove in removals {
        session.persist("t", &session.sql("SELECT n FROM source")?, &context)?;
        assert!(!is_all_free());
        let query = session.sql("SELECT max(n + n) FROM t WHERE n % 2 = 0")?;
        remove()?;
        assert!(!is_all_free());
        assert_eq!(number(&query, &context)?, 1996);
        drop(query);
        assert!(is_all_free());
    }
    Ok(())
}

/// Version v of the table has 100 + v rows that all hold v, so a mixture of two versions shows.
fn replaced_while_read(context: &ExecutionContext) -> Outcome {
    let (session, done) = (session(200)?, AtomicBool::new(false));
    let version = session.sql("SELECT n * 0 + $v AS v FROM source WHERE n < 100 + $v")?;
    session.persist("t", &version.bind("v", 0), context)?;
    let read = || {
        let mut last = false;
        while !last {
            last = done.load(Relaxed);
            let rows = rows_of(&session.sql("SELECT count(*), min(v), sum(v) FROM t")?.collect(context)?);
            let [count, v, sum] = [0, 1, 2].map(|at| rows[0][at].as_exact().unwrap());
            assert_eq!((count, sum), (100 + v, v * count));
            assert!(!last || v == 12);
        }
        Ok::<_, Error>(())
    };
    let replace = |v: i64| match v % 2 {
        0 => session.persist("t", &version.bind("v", v), context),
        _ => session.register("t", version.bind("v", v).collect(context)?).and_then(|()| session.keep_resident("t")),
    };
    thread::scope(|scope| {
        let readers = [(); 3].map(|()| scope.spawn(read));
        let replaced = (1..=12).try_for_each(replace);
        done.store(true, Relaxed);
        readers.into_iter().try_for_each(|reader| reader.join().unwrap()).and(replaced)
    })?;
    Ok(())
}

/// Threads add rows and text many at a time, to room that is at first too small.
fn unordered_result(context: &ExecutionContext) -> Outcome {
    let mut mode = Mode::named("chunks").for_many_rows();
    mode.stress.tuning.large_scans = true;
    let session = mode.session();
    for rows in [1, 511, 512, 513, 20_000] {
        session.register("t", sample(rows))?;
        let mut found = rows_of(&session.sql("SELECT DISTINCT n, b, s FROM t")?.collect(context)?);
        found.sort_by_key(|row| row[0].as_exact());
        assert!(found == rows_of(&[sample(rows)]), "{rows} rows");
    }
    Ok(())
}

/// The runs reuse the memory of results that were dropped, and must leave alone the one that is kept.
fn large_result(context: &ExecutionContext) -> Outcome {
    let (mut mode, expected) = (Mode::named("resident"), sample(300_001));
    mode.stress.chunk_rows = Some(131_075);
    let session = mode.session();
    mode.register(&session, "t", expected.clone())?;
    let (query, other) = (session.sql("SELECT * FROM t")?, session.sql("SELECT -n, NOT b, s FROM t")?);
    let mut kept = vec![];
    for _ in 0..2 {
        drop(other.collect(context)?);
        kept.push(query.collect(context)?);
    }
    kept.push(query.stream(context)?.collect::<Result<_, _>>()?);
    drop((other.collect(context)?, query, session));
    for batches in kept {
        assert_eq!(batches.len(), 3);
        let whole = concat_batches(batches[0].schema_ref(), &batches)?;
        for (found, expected) in whole.columns().iter().zip(expected.columns()) {
            assert!(arrow::compute::cast(found, expected.data_type())? == expected.clone());
        }
    }
    Ok(())
}

/// It expects a million rows in each table, and gigabytes of pairs. A large sort has some fixed state on a GPU.
fn few_rows_for_a_general_program(context: &ExecutionContext) -> Outcome {
    let session = Mode::named("general").session();
    session.register("t", sample(10))?;
    let (pairs, key) = ("FROM t a JOIN t b ON a.n < b.n", "CAST(a.n AS DECIMAL(9, 0))");
    let keys = format!("(SELECT {key} AS k, count(*) AS c {pairs} GROUP BY 1)");
    for (sql, rows) in [
        (format!("SELECT a.n, b.n AS m {pairs} ORDER BY 1, 2"), 45),
        (format!("SELECT * FROM {keys}"), 9),
        (format!("SELECT x.c + y.c FROM {keys} x JOIN {keys} y ON x.k = y.k"), 9),
        (format!("SELECT a.n {pairs} WHERE {key} IN (SELECT {key} {pairs})"), 45),
    ] {
        let result = session.sql(&sql)?.stream(context)?;
        assert!(result.metrics().peak_state_bytes < 32 << 20, "{sql}: {:?}", result.metrics());
        assert_eq!(result.map(|batch| Ok(batch?.num_rows())).sum::<planfuse::Result<usize>>()?, rows, "{sql}");
    }
    Ok(())
}
