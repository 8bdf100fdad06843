//! The columns that a session keeps of its files.

use super::*;

tests![
    a_second_query_reads_no_file,
    a_changed_file_drops_its_columns,
    the_cache_keeps_to_half_of_the_limit,
    the_cache_gives_way_to_a_query,
    a_selective_query_loads_nothing,
    threads_share_the_cache,
];

/// The columns `a`, `b` and `c` take eight bytes a row.
const ROWS: u64 = 20_000;
const COLUMN: u64 = 8 * ROWS.next_multiple_of(64);

fn session_over(path: &Path) -> Result<Session, Failed> {
    let column = |seed| {
        numbers((0..ROWS).map(|row| if row == 0 { i64::MAX } else { noise(row + seed) as i64 >> 1 })).column(0).clone()
    };
    let rising = numbers(0..ROWS as i64).column(0).clone();
    let batch = RecordBatch::try_from_iter([("a", column(0)), ("b", column(1)), ("c", column(2)), ("n", rising)])?;
    write(path, &batch, in_groups_of(1000).set_dictionary_enabled(false))?;
    let session = Session::builder().kernel_cache(None).allow_files(true).build();
    session.register("t", path)?;
    Ok(session)
}

fn greatest(session: &Session, column: &str, context: &ExecutionContext) -> Result<Metrics, Failed> {
    let (answer, metrics) = run(&session.sql(&format!("SELECT max({column}) FROM t"))?, context)?;
    assert_eq!(answer, i64::MAX.to_string());
    Ok(metrics)
}

fn a_second_query_reads_no_file(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let path = folder.path().join("t.parquet");
    let session = session_over(&path)?;
    let by_path = format!("SELECT sum(n) FROM '{}'", path.display());
    let (query, (sender, reports)) = (session.sql("SELECT max(a) FROM t")?, std::sync::mpsc::channel());
    let context = &context.clone().with_progress(move |done, _| sender.send(done).unwrap());
    // The CPU loads a column without a scan.
    let has_scanned = || reports.try_iter().count() > 0 || !has_decoders(context);
    query.collect(context)?;
    session.sql(&by_path)?.collect(context)?;
    let held = session.resident_bytes(context);
    assert!(has_scanned() && held > COLUMN);

    assert_eq!(greatest(&session, "a", context)?.resident_bytes, COLUMN);
    assert_eq!(run(&session.sql(&by_path)?, context)?.0, "199990000");
    assert_eq!((reports.try_iter().count(), session.resident_bytes(context)), (0, held));
    session.release_memory()?;
    assert_eq!(session.resident_bytes(context), 0);
    assert_eq!(run(&query, context)?.0, i64::MAX.to_string());
    assert!(has_scanned() && session.resident_bytes(context) == COLUMN);
    Ok(())
}

fn a_changed_file_drops_its_columns(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let path = folder.path().join("t.parquet");
    let session = session_over(&path)?;
    let query = session.sql("SELECT sum(n) FROM t")?;
    query.collect(context)?;
    write(&path, &numbers([5, 6]), in_groups_of(9))?;
    assert_eq!(run(&query, context)?.0, "11");
    assert!(session.resident_bytes(context) < ROWS);
    assert_eq!(run(&session.sql("SELECT sum(n) FROM t")?, context)?.0, "11");

    let (before, other) = (path.metadata()?, folder.path().join("other"));
    write(&other, &numbers([5, 7]), in_groups_of(9))?;
    File::open(&other)?.set_modified(before.modified()?)?;
    assert_eq!(other.metadata()?.len(), before.len());
    std::fs::rename(other, path)?;
    assert_eq!(run(&session.sql("SELECT sum(n) FROM t")?, context)?.0, "12");
    Ok(())
}

fn the_cache_keeps_to_half_of_the_limit(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let (session, context) =
        (session_over(&folder.path().join("t"))?, context.clone().with_memory_limit(5 * COLUMN as usize));
    for (column, held) in [("a", 1), ("b", 2), ("c", 2), ("a", 2)] {
        assert_eq!(greatest(&session, column, &context)?.pieces_read, 0);
        assert_eq!(session.resident_bytes(&context), held * COLUMN, "after {column}");
    }
    assert_eq!(
        greatest(&session, "greatest(a, b, c)", &context)?.pieces_read,
        20,
        "three do not fit, so they are streamed"
    );
    Ok(())
}

fn the_cache_gives_way_to_a_query(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let (session, context) =
        (session_over(&folder.path().join("t"))?, context.clone().with_memory_limit(5 * COLUMN as usize));
    greatest(&session, "greatest(a, b)", &context)?;
    assert_eq!(session.resident_bytes(&context), 2 * COLUMN);
    session.register("large", numbers((0..ROWS * 7 / 2).map(|row| noise(row) as i64)))?;
    session.keep_resident("large")?;
    assert_eq!(run(&session.sql("SELECT count(*) FROM large WHERE n % 2 = 7")?, &context)?.0, "0");
    assert!(session.resident_bytes(&context) < 4 * COLUMN);
    // Now there is room only to stream.
    assert_eq!(greatest(&session, "greatest(a, b)", &context)?.pieces_read, 20);
    Ok(())
}

fn a_selective_query_loads_nothing(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let session = session_over(&folder.path().join("t"))?;
    for sql in ["SELECT sum(n) FROM t WHERE n < 1500", "SELECT n FROM t LIMIT 1", "SELECT n FROM t WHERE a > 0 LIMIT 1"]
    {
        session.sql(sql)?.collect(context)?;
        assert_eq!(session.resident_bytes(context), 0, "{sql}");
    }
    let off = Session::builder().kernel_cache(None).column_cache(false).build();
    off.register("t", folder.path().join("t"))?;
    assert_eq!((greatest(&off, "a", context)?.pieces_read, off.resident_bytes(context)), (20, 0));
    Ok(())
}

fn threads_share_the_cache(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let session = &session_over(&folder.path().join("t"))?;
    std::thread::scope(|scope| {
        let work = |column| {
            (0..3).try_for_each(|_| greatest(session, column, context).and_then(|_| Ok(session.release_memory()?)))
        };
        ["a", "a", "b"]
            .map(|column| scope.spawn(move || work(column)))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}
