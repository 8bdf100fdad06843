//! When kernels are interpreted, and how a query gets from there to its compiled kernels.

use std::time::Duration;

use arrow::datatypes::DataType;
use planfuse::internals::{Stress, Tier, with_stress};

use super::*;

tests![
    a_new_query_is_interpreted_until_it_is_compiled,
    the_background_compiles_without_being_waited_for,
    much_work_waits_for_the_compiler,
    work_that_was_underestimated_starts_again_when_compiled,
    chunks_may_take_turns_at_being_interpreted,
    the_cpu_changes_to_machine_code_within_a_launch,
    a_kernel_with_thousands_of_registers_is_interpreted,
];

/// A session with a table `t`, on a device that is ready to interpret.
fn session_with(stress: Stress, rows: RecordBatch, context: &ExecutionContext) -> planfuse::Result<Session> {
    let interpreting = with_stress(Session::builder().kernel_cache(None), Stress { tier: Tier::Interpreted, ..stress });
    ask(&interpreting.build(), "SELECT 1", context)?;
    // A table in the column cache would come in one chunk.
    let builder = Session::builder().kernel_cache(None).column_cache(stress.chunk_rows.is_none());
    let session = with_stress(builder, stress).build();
    session.register("t", rows)?;
    Ok(session)
}

/// The answer, and how many launches were interpreted for it.
fn run(query: &Query, context: &ExecutionContext) -> planfuse::Result<(String, u64)> {
    let stream = query.stream(context)?;
    let (interpreted, batches) = (stream.metrics().interpreted_launches, stream.try_collect::<_, Vec<_>, _>()?);
    Ok((render_batches(&batches).concat().join(" "), interpreted))
}

fn a_new_query_is_interpreted_until_it_is_compiled(context: &ExecutionContext) -> Outcome {
    let session = session_with(Stress::default(), numbers(1..=100), context)?;
    let query = session.sql("SELECT sum(n) FROM t WHERE n > 50")?;
    assert_eq!(run(&query, context)?, ("3775".into(), 2));
    query.wait_for_kernels(context)?;
    assert_eq!((run(&query, context)?, session.cache_stats().compiled), (("3775".into(), 0), 2));
    assert_eq!(run(&session.sql("SELECT sum(n) FROM t WHERE n > 60")?, context)?, ("3220".into(), 0));
    let other = session.sql("SELECT sum(n * n) FROM t")?;
    assert_ne!(run(&other, context)?.1, 0);
    session.wait_for_kernels()?;
    assert_eq!(run(&other, context)?, ("338350".into(), 0));
    let report = session.sql("SELECT max(n) FROM t")?.analyze(context)?.to_string();
    assert!(analysis::figures(&report, "cache")[0] == "interpreted, miss", "{report}");
    Ok(())
}

fn the_background_compiles_without_being_waited_for(context: &ExecutionContext) -> Outcome {
    let session = session_with(Stress::default(), numbers(1..=100), context)?;
    let (query, context) =
        (session.sql("SELECT min(n) FROM t")?, context.clone().with_timeout(Duration::from_secs(600)));
    assert_eq!(run(&query, &context)?, ("1".into(), 2));
    while run(&query, &context)? != ("1".into(), 0) {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(session.cache_stats().compiled, 2);
    Ok(())
}

fn much_work_waits_for_the_compiler(context: &ExecutionContext) -> Outcome {
    if context.architecture().is_some() {
        // A GPU would need billions of rows. It does wait for a function that only NVRTC can read.
        let session = session_with(Stress::default(), numbers(1..=100), context)?;
        session.add_cuda_function("twice", &[("x", DataType::Int64)], DataType::Int64, "return 2 * x;")?;
        // The kernel of the result may be compiled meanwhile.
        let (answer, interpreted) = run(&session.sql("SELECT sum(twice(n)) FROM t")?, context)?;
        assert!(answer == "10100" && interpreted <= 1, "{answer}, with {interpreted} interpreted");
        return Ok(());
    }
    let session = session_with(Stress::default(), numbers(1..=4_000_000), context)?;
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let query = session.sql("SELECT sum(n % 7) FROM t")?;
    let report = one_thread.install(|| query.analyze(context))?.to_string();
    assert_eq!(analysis::figures(&report, "cache")[0], "miss", "{report}");
    Ok(())
}

/// The tables are small, so nothing shows that the join takes billions of steps.
fn work_that_was_underestimated_starts_again_when_compiled(context: &ExecutionContext) -> Outcome {
    let rows: i64 = if context.architecture().is_some() { 4000 } else { 700 };
    let session = session_with(Stress::default(), numbers(1..=rows), context)?;
    session.keep_resident("t")?;
    let query = session.sql("SELECT count(*) FROM t a, t b, t c WHERE (a.n + b.n + c.n) % 4 = 0")?;
    let (count, interpreted) = run(&query, context)?;
    assert_eq!(count, (rows.pow(3) / 4).to_string());
    // The first try interpreted both builds and the probe. The second may still interpret the kernel of the result.
    assert!(interpreted <= 1, "{interpreted}");
    Ok(())
}

fn chunks_may_take_turns_at_being_interpreted(context: &ExecutionContext) -> Outcome {
    let stress = Stress { tier: Tier::Alternating, chunk_rows: Some(10), ..Stress::default() };
    let session = session_with(stress, numbers(0..90), context)?;
    let query = session.sql("SELECT count(*) FROM (SELECT DISTINCT 'group ' || n % 20, n % 4 * 0.5e0 FROM t)")?;
    let (answer, interpreted) = run(&query, context)?;
    assert_eq!((&*answer, interpreted), ("20", 6));
    Ok(())
}

fn the_cpu_changes_to_machine_code_within_a_launch(_: &ExecutionContext) -> Outcome {
    let context = &ExecutionContext::cpu();
    let session = |tier| session_with(Stress { tier, ..Stress::default() }, numbers(0..100_000), context);
    let (mixed, compiled) = (session(Tier::Alternating)?, session(Tier::Compiled)?);
    for sql in [
        "SELECT sum(n), count(DISTINCT n % 977), max('text number ' || n) FROM t",
        "SELECT n * n % 5003, min(n), count(*) FROM t GROUP BY 1 ORDER BY 1",
        "SELECT 'a long string, number ' || n FROM t WHERE n % 3 = 0",
        "SELECT sum(a.n * b.n) FROM t a JOIN t b ON a.n * 7919 % 100003 = b.n",
        "SELECT n, sum(n) OVER (PARTITION BY n % 7 ORDER BY -n) FROM t ORDER BY n * 7919 % 100003",
    ] {
        let (answer, interpreted) = run(&mixed.sql(sql)?, context)?;
        assert!(interpreted > 0 && answer == run(&compiled.sql(sql)?, context)?.0, "{sql}");
    }
    Ok(())
}

fn a_kernel_with_thousands_of_registers_is_interpreted(context: &ExecutionContext) -> Outcome {
    let session = session_with(Stress { tier: Tier::Interpreted, ..Stress::default() }, numbers(1..=1000), context)?;
    let sums = (1..=700).map(|divisor| format!("sum(n / {divisor})")).join(", ");
    let expected = (1..=700).map(|divisor| (1..=1000).map(|n| n / divisor).sum::<i64>()).join(" ");
    assert_eq!(run(&session.sql(&format!("SELECT {sums} FROM t"))?, context)?, (expected, 2));
    Ok(())
}
