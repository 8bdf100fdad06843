//! Queries that do not fit their memory limit. The mode `partitioned` takes all the query tests through exchanges too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use parquet::file::properties::WriterProperties;
use planfuse::{CancellationToken, Error, ExecutionContext, Session, internals};
use planfuse_tests::{Mode, TestDevice, render_batches};
use tempfile::NamedTempFile;

type Outcome = Result<(), Failed>;

const ROWS: i64 = 200_000;
const LIMIT: usize = 4 << 20;

/// None of them fits the limit as one program.
const QUERIES: [(&str, &str); 9] = [
    ("groups", "SELECT sum(c * c), min(s) FROM (SELECT s, k, count(*) AS c FROM t GROUP BY s, k)"),
    (
        "distinct",
        "SELECT n % 3, count(DISTINCT s), count(DISTINCT k), sum(n) FROM t GROUP BY n % 3, n % 64 ORDER BY 1, 2, 3, 4",
    ),
    ("join", "SELECT count(*), sum(a.n - b.n), max(b.s) FROM t a FULL JOIN t b ON a.s = b.s AND a.n % 5 > 0"),
    ("hot_key", "SELECT count(*), max(a.s || b.s) FROM t a JOIN t b ON a.hot = b.k"),
    ("sort", "SELECT n, s FROM t ORDER BY hot DESC, s"),
    ("deep_slice", "SELECT s FROM t ORDER BY k LIMIT 5 OFFSET 150000"),
    (
        "window",
        "SELECT sum(r * n), max(before) FROM (SELECT n, rank() OVER w AS r, lag(s) OVER w AS before FROM t WINDOW w AS (PARTITION BY n % 1000 ORDER BY s))",
    ),
    ("result", "SELECT n, s || s FROM t"),
    // The filter is estimated to keep almost nothing, and keeps everything.
    (
        "wrong_estimate",
        "SELECT count(*), max(c) FROM (SELECT count(*) AS c FROM t WHERE n * $one = n AND k * $one = k AND hot * $one = hot GROUP BY s, k)",
    ),
];

/// Over a Parquet file, whose strings nobody has counted. None of them fits the limit as one program.
const FIRST_TRY: [(&str, &str); 6] = [
    ("equal_sort_keys", "SELECT hot FROM u ORDER BY hot"),
    (
        "numbers_without_an_order",
        "SELECT sum(r), sum(k) FROM (SELECT k, row_number() OVER () AS r FROM (SELECT DISTINCT k FROM u))",
    ),
    ("greatest_of_rising_strings", "SELECT max(rising), min(rising) FROM u"),
    ("greatest_of_rising_strings_in_few_groups", "SELECT n % 2, max(rising) FROM u GROUP BY 1 ORDER BY 1"),
    ("unique_strings", "SELECT count(*), max(c) FROM (SELECT count(*) AS c FROM u GROUP BY s)"),
    ("unique_built_strings", "SELECT count(*) FROM (SELECT DISTINCT upper(s) FROM u)"),
];

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let mut trials = vec![];
    for device in devices.iter().filter(|device| device.name != "emulated") {
        for (name, sql) in QUERIES {
            trials
                .push(device.trial(&format!("partitions::{name}"), move |context| same_under_the_limit(sql, context)));
        }
        for (name, sql) in FIRST_TRY {
            trials
                .push(device.trial(&format!("partitions::{name}"), move |context| fits_at_the_first_try(sql, context)));
        }
        trials.push(device.trial("partitions::memory_taken_meanwhile", memory_taken_meanwhile));
        trials.push(device.trial("partitions::one_large_row_group", one_large_row_group));
        trials.push(device.trial("partitions::what_cannot_be_split", what_cannot_be_split));
    }
    trials.extend(
        devices.iter().filter(|device| device.name == "cpu").map(|cpu| cpu.trial("partitions::spilling", spilling)),
    );
    trials.extend(devices.iter().map(|device| device.trial("partitions::equal_keys_meet", equal_keys_meet)));
    trials.extend(devices.iter().map(|device| device.trial("partitions::long_sort_keys", long_sort_keys)));
    trials
}

/// `k` and `s` are unique and sparse, and nine rows in ten have the same `hot`.
fn session() -> planfuse::Result<Session> {
    let key = |n: i64| n * 7_919_000_003 % 1_000_000_000_039;
    let numbers = |of: &dyn Fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..ROWS).map(of))) as ArrayRef;
    let text = Arc::new(StringArray::from_iter_values((0..ROWS).map(|n| format!("customer {:020}", key(n)))));
    let hot = numbers(&|n| if n % 10 == 0 { key(n) } else { 0 });
    let rows =
        RecordBatch::try_from_iter([("n", numbers(&|n| n)), ("k", numbers(&key)), ("hot", hot), ("s", text)]).unwrap();
    let session = Mode::named("streamed").session();
    session.register("t", (0..rows.num_rows()).step_by(4000).map(|start| rows.slice(start, 4000)).collect_vec())?;
    Ok(session)
}

fn is_all_free(context: &ExecutionContext) -> bool {
    internals::queue(context).allocate(LIMIT).is_ok()
}

fn same_under_the_limit(sql: &str, context: &ExecutionContext) -> Outcome {
    let (mut query, limited) = (session()?.sql(sql)?, context.clone().with_memory_limit(LIMIT));
    if sql.contains('$') {
        query = query.bind("one", 1);
    }
    let result = query.stream(&limited)?;
    assert!(result.metrics().tasks > 1, "{:?}", result.metrics());
    let (found, whole) = (result.try_collect::<_, Vec<_>, _>()?, query.stream(context)?);
    assert_eq!(whole.metrics().tasks, 0);
    assert!(render_batches(&found) == render_batches(&whole.try_collect::<_, Vec<_>, _>()?));
    drop(query);
    assert!(is_all_free(&limited));
    Ok(())
}

/// As when another process fills the card.
fn memory_taken_meanwhile(context: &ExecutionContext) -> Outcome {
    let (query, limited) = (session()?.sql(QUERIES[0].1)?, context.clone().with_memory_limit(16 * LIMIT));
    let expected = query.collect(context)?;
    let _taken = internals::queue(&limited).allocate(12 * LIMIT)?;
    let split = query.stream(&limited)?;
    assert!(split.metrics().tasks > 1, "{:?}", split.metrics());
    assert_eq!(render_batches(&split.try_collect::<_, Vec<_>, _>()?), render_batches(&expected));
    Ok(())
}

/// Registers the query's rows as the Parquet table `u`, in row groups of so many.
fn write_table(session: &Session, sql: &str, rows: usize, context: &ExecutionContext) -> Result<NamedTempFile, Failed> {
    let (all, file) = (session.sql(sql)?, tempfile::Builder::new().suffix(".parquet").tempfile()?);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(rows)).build();
    let mut writer = parquet::arrow::ArrowWriter::try_new(file.reopen()?, all.schema(), Some(properties))?;
    all.collect(context)?.iter().try_for_each(|batch| writer.write(batch))?;
    writer.close()?;
    session.register("u", file.path())?;
    Ok(file)
}

fn fits_at_the_first_try(sql: &str, context: &ExecutionContext) -> Outcome {
    let session = session()?;
    let _file = write_table(&session, "SELECT *, lpad(n::VARCHAR, 60, '0') AS rising FROM t", 4000, context)?;
    let (query, limited) = (session.sql(sql)?, context.clone().with_memory_limit(LIMIT));
    let result = query.stream(&limited)?;
    assert_eq!(result.metrics().restarts, 0, "{:?}", result.metrics());
    assert!(render_batches(&result.try_collect::<_, Vec<_>, _>()?) == render_batches(&query.collect(context)?));
    Ok(())
}

fn one_large_row_group(context: &ExecutionContext) -> Outcome {
    let session = session()?;
    let _file = write_table(&session, "SELECT * FROM t", ROWS as usize, context)?;
    let ask = |table, context| session.sql(&format!("SELECT n, s FROM {table} WHERE k % 999 = 0"))?.collect(context);
    let limited = context.clone().with_memory_limit(LIMIT);
    assert_eq!(render_batches(&ask("u", &limited)?), render_batches(&ask("t", context)?));
    Ok(())
}

/// Whole, the keys that are sampled would not fit either.
fn long_sort_keys(context: &ExecutionContext) -> Outcome {
    let (session, numbers) = (Session::builder().kernel_cache(None).build(), 0..200);
    let texts = StringArray::from_iter_values(numbers.clone().map(|n| format!("{n:03}").repeat(7000)));
    let columns: [(_, ArrayRef); 2] =
        [("n", Arc::new(Int64Array::from_iter_values(numbers.clone()))), ("s", Arc::new(texts))];
    session.register("t", vec![RecordBatch::try_from_iter(columns)?])?;
    let query = session.sql("SELECT n, s FROM t ORDER BY s DESC")?;
    let found = render_batches(&query.collect(&context.clone().with_memory_limit(1 << 20))?);
    assert_eq!(
        found.iter().map(|row| row[0].clone()).collect_vec(),
        numbers.rev().map(|n| n.to_string()).collect_vec()
    );
    Ok(())
}

fn what_cannot_be_split(context: &ExecutionContext) -> Outcome {
    let query = session()?.sql("SELECT max(before) FROM (SELECT lag(s) OVER (ORDER BY k) AS before FROM t)")?;
    let limited = context.clone().with_memory_limit(LIMIT);
    assert!(matches!(query.collect(&limited), Err(Error::OutOfMemory(cause)) if cause.contains("does not help")));
    assert_eq!(query.collect(context)?[0].num_rows(), 1);
    Ok(())
}

fn open_files_in(folder: &std::path::Path) -> usize {
    let open =
        std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    open.filter(|target| target.starts_with(folder)).count()
}

fn spilling(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempfile::tempdir()?, session()?);
    let limited = context.clone().with_memory_limit(LIMIT).with_spill_dir(folder.path());
    let query = session.sql("SELECT s, 1000 / (n - $last) FROM t")?;
    let result = query.bind("last", ROWS).stream(&limited)?;
    assert!(result.metrics().spilled_bytes > 29 * ROWS as u64);
    assert_eq!((open_files_in(folder.path()), std::fs::read_dir(folder.path())?.count()), (1, 0));
    drop(result);
    assert_eq!(open_files_in(folder.path()), 0);

    assert!(
        matches!(query.bind("last", ROWS - 1).collect(&limited), Err(Error::Failed(it)) if it.message.contains("1000 / (n - $last)"))
    );
    let (token, spilled, path) = (CancellationToken::new(), Arc::new(AtomicU64::new(0)), folder.path().to_owned());
    let (stop, seen) = (token.clone(), spilled.clone());
    let stopping = limited.clone().with_cancellation(token).with_progress(move |_, _| {
        if open_files_in(&path) > 0 {
            seen.fetch_add(1, Relaxed);
            stop.cancel();
        }
    });
    assert!(matches!(query.bind("last", ROWS).collect(&stopping), Err(Error::Cancelled)) && spilled.load(Relaxed) > 0);
    assert_eq!(open_files_in(folder.path()), 0);

    let missing = query.bind("last", ROWS).collect(&limited.with_spill_dir(folder.path().join("missing")));
    assert!(
        matches!(missing, Err(Error::File { path, cause, .. }) if path.ends_with("missing") && cause.contains("spill"))
    );
    Ok(())
}

/// The two sides of each join hold equal values in different ways.
fn equal_keys_meet(context: &ExecutionContext) -> Outcome {
    let session = Mode::named("partitioned").session();
    let rows = (-20..20)
        .map(|n| format!("({n}, '{}', {n}e0 * 0)", "long text ".repeat((n + 20) as usize % 4) + &n.to_string()));
    let made = session.sql(&format!("SELECT * FROM (VALUES {}) v(n, s, f)", rows.format(", ")))?;
    session.register("t", made.collect(context)?)?;
    let joins =
        [("a.n::TINYINT = b.n::DECIMAL(38, 0)", 40), ("a.s = b.s || '' AND a.n = b.n", 40), ("a.f = -b.f", 1600)];
    for (predicate, pairs) in joins {
        let query = session.sql(&format!("SELECT count(*) FROM t a FULL JOIN t b ON {predicate}"))?;
        assert_eq!(render_batches(&query.collect(context)?), [[pairs.to_string()]], "{predicate}");
    }
    Ok(())
}
