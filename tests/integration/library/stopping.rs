//! Cancellation, deadlines and the memory limit. After each, the session still works.

use std::thread;
use std::time::{Duration, Instant};

use planfuse::CancellationToken;

use super::*;

tests![
    cancellation_stops_a_cross_join,
    a_deadline_stops_a_cross_join,
    a_deadline_stops_one_long_row,
    a_limit_or_a_deadline_stops_an_endless_recursion,
    the_memory_limit_is_kept
];

const SOON: Duration = Duration::from_millis(200);

/// A query that is only found to be late once it has ended fails with the same words.
fn assert_stops(run: impl FnOnce() -> planfuse::Result<String>, words: &str) {
    let started = Instant::now();
    assert_fails(run(), words);
    assert!((SOON..Duration::from_secs(30)).contains(&started.elapsed()), "it took {:?}", started.elapsed());
}

/// Runs a query of 10^15 rows on the context that `stopping` makes just before.
fn stop_a_cross_join(context: &ExecutionContext, stopping: impl Fn() -> ExecutionContext, words: &str) -> Outcome {
    for mode in streamed_and_resident() {
        let session = mode.session();
        mode.register(&session, "t", numbers(0..100_000))?;
        let query = session.sql(
            "SELECT count(*) FROM t a, t b, t c WHERE a.n < $end AND b.n < $end AND c.n < $end AND (a.n * b.n + c.n) % 2 = 0",
        )?;
        // Compiles it, so that a kernel is what gets stopped.
        assert_eq!(answer(&query.bind("end", 2), context)?, "4");
        assert_stops(|| answer(&query.bind("end", i64::MAX), &stopping()), words);
        assert_eq!(answer(&query.bind("end", 4), context)?, "32");
    }
    Ok(())
}

fn cancellation_stops_a_cross_join(context: &ExecutionContext) -> Outcome {
    let stopping = || {
        let token = CancellationToken::new();
        let context = context.clone().with_cancellation(token.clone());
        thread::spawn(move || {
            thread::sleep(SOON);
            token.cancel();
        });
        context
    };
    stop_a_cross_join(context, stopping, "the query was cancelled")
}

fn a_deadline_stops_a_cross_join(context: &ExecutionContext) -> Outcome {
    stop_a_cross_join(context, || context.clone().with_timeout(SOON), "past its deadline")
}

fn a_limit_or_a_deadline_stops_an_endless_recursion(context: &ExecutionContext) -> Outcome {
    let (session, endless) = (session(), "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r)");
    assert_eq!(answer(&session.sql(&format!("{endless} SELECT 2 * n FROM r LIMIT 2 OFFSET 1"))?, context)?, "4; 6");
    let query = session.sql(&format!("{endless} SELECT count(*) FROM r"))?;
    assert_stops(|| answer(&query, &context.clone().with_timeout(SOON)), "past its deadline");
    Ok(())
}

/// At the large size each of these would take seconds or minutes.
fn a_deadline_stops_one_long_row(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers([1]))?;
    let half = "repeat('a', n * $size)";
    let (text, part) = ("repeat('a', n * $size * 8)", format!("{half} || 'b' || {half}"));
    for (call, small_answer) in [
        (format!("strpos({text}, {part})"), "0"),
        (format!("length(replace({text}, {part}, ''))"), "8"),
        (format!("length(split_part({text}, {part}, 1))"), "8"),
        (format!("{text} LIKE '%' || {part} || '%'"), "false"),
        ("length(upper(reverse(repeat('a', n * $size * 200))))".into(), "200"),
        (format!("length(ltrim({text}, repeat('b', n * $size * 8) || 'a'))"), "0"),
    ] {
        let query = session.sql(&format!("SELECT {call} FROM t"))?;
        assert_eq!(answer(&query.bind("size", 1), context)?, small_answer);
        assert_stops(
            || answer(&query.bind("size", 1_000_000), &context.clone().with_timeout(SOON)),
            "past its deadline",
        );
        assert_eq!(answer(&query.bind("size", 1), context)?, small_answer);
    }
    // The compiler cannot be stopped, so it must not work these out itself.
    for call in [
        "repeat('a', 4000000) LIKE '%' || repeat('a_', 500000) || 'b%'",
        "length(ltrim(repeat('a', 4000000), repeat('b', 4000000) || 'a'))",
    ] {
        let query = session.sql(&format!("SELECT {call}"))?;
        assert_stops(|| answer(&query, &context.clone().with_timeout(SOON)), "past its deadline");
    }
    Ok(())
}

fn the_memory_limit_is_kept(context: &ExecutionContext) -> Outcome {
    let (session, limited) = (session(), context.clone().with_memory_limit(1 << 20));
    session.register("t", numbers(0..500))?;
    let query = session.sql("SELECT a.n, b.n FROM t a JOIN t b ON a.n + b.n < $end")?;
    let rows = |end: i64, context: &ExecutionContext| {
        query.bind("end", end).collect(context).map(|batches| batches.iter().map(RecordBatch::num_rows).sum::<usize>())
    };
    // The whole result takes 4 MB. Runs that fail, and runs in parts, give back what they took.
    for _ in 0..2 {
        assert!(matches!(query.bind("end", 1000).to_device(&limited), Err(Error::OutOfMemory(_))));
        assert_eq!(rows(1000, &limited)?, 250_000);
        assert_eq!(rows(200, &limited)?, 20_100);
    }
    assert_eq!(rows(1000, context)?, 250_000);
    // The room that an earlier run needed does not count against a later one.
    assert_eq!(query.bind("end", 200).to_device(&limited)?.num_rows(), 20_100);
    Ok(())
}
