//! A session remembers statements by their text, for as long as they would be prepared in the same way.

use std::fs;

use arrow::datatypes::DataType;

use super::*;

tests![
    the_same_text_is_not_planned_again,
    only_the_latest_statements_are_remembered,
    a_statement_follows_the_names_of_tables,
    a_statement_follows_functions_and_rules,
    a_statement_follows_its_files,
    a_statement_keeps_no_table_alive,
    statements_take_nothing_from_a_memory_limit,
    a_thread_sees_the_table_that_it_registered,
];

const SUM: &str = "SELECT sum(n) FROM t";

/// Whether preparing the text again gives this very query.
fn is_remembered(session: &Session, sql: &str, query: &Query) -> bool {
    Arc::ptr_eq(&session.sql(sql).unwrap().schema(), &query.schema())
}

fn the_same_text_is_not_planned_again(context: &ExecutionContext) -> Outcome {
    const SQL: &str = "SELECT sum(n) FROM t WHERE n < $end";
    for mode in streamed_and_resident().map(Mode::compiled) {
        let session = mode.session();
        mode.register(&session, "t", numbers(0..10))?;
        assert_eq!(answer(&session.sql(SQL)?.bind("end", 3), context)?, "3");
        let before = session.cache_stats();
        session.register("unrelated", numbers(0..1))?;
        assert_eq!(answer(&session.sql(SQL)?.bind("end", 5), context)?, "10");
        assert_fails(ask(&session, SQL, context), "has no value");
        assert_eq!(session.cache_stats(), before);
        assert_ne!(ask(&session, "SELECT now()", context)?, ask(&session, "SELECT now()", context)?);
    }
    Ok(())
}

fn only_the_latest_statements_are_remembered(_: &ExecutionContext) -> Outcome {
    let session = session();
    let (used, unused) = (session.sql("SELECT 'used'")?, session.sql("SELECT 'unused'")?);
    for number in 0..200 {
        session.sql(&format!("SELECT {number}"))?;
        assert!(is_remembered(&session, "SELECT 'used'", &used));
    }
    assert!(!is_remembered(&session, "SELECT 'unused'", &unused));
    let long = |number| format!("SELECT {number} -- {}", " ".repeat(600_000));
    let (first, second) = (session.sql(&long(1))?, session.sql(&long(2))?);
    assert!(is_remembered(&session, &long(2), &second) && !is_remembered(&session, &long(1), &first));
    let last = session.sql("SELECT 1")?;
    session.release_memory()?;
    assert!(!is_remembered(&session, "SELECT 1", &last));
    Ok(())
}

fn a_statement_follows_the_names_of_tables(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("Ab", numbers([1]))?;
    let sum = || ask(&session, "SELECT sum(n) FROM ab", context);
    assert_eq!(sum()?, "1");
    session.register("Ab", numbers([2]))?;
    assert_eq!(sum()?, "2");
    session.register("ab", numbers([3]))?;
    assert_eq!(sum()?, "3");
    session.keep_resident("ab")?;
    assert!(sum()? == "3" && session.resident_bytes(context) > 0);
    session.persist("ab", &session.sql("SELECT n + 1 AS n FROM ab")?, context)?;
    assert_eq!(sum()?, "4");
    session.deregister("ab")?;
    assert_eq!(sum()?, "2");
    session.register("aB", numbers([5]))?;
    assert!(sum().is_err(), "the name could mean either table");
    session.deregister("aB").and(session.deregister("Ab"))?;
    assert_fails(sum(), "unknown table");
    Ok(())
}

fn a_statement_follows_functions_and_rules(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers([-3]))?;
    let value = || ask(&session, "SELECT abs(n) FROM t", context);
    assert_eq!(value()?, "3");
    session.add_sql_function("abs", &["x"], "x * x")?;
    assert_eq!(value()?, "9");
    session.add_sql_function("abs", &["x"], "x + x")?;
    assert_eq!(value()?, "-6");
    session.add_rule("untrue", &[("x", DataType::Int64)], "x + x", "x")?;
    assert_eq!(value()?, "-3");
    Ok(())
}

fn a_statement_follows_its_files(context: &ExecutionContext) -> Outcome {
    for caches_columns in [true, false] {
        let session = Session::builder().kernel_cache(None).allow_files(true).column_cache(caches_columns).build();
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("t.csv");
        fs::write(&path, "")?;
        session.register("t", &path).and(session.register("kept", &path)).and(session.keep_resident("kept"))?;
        let tables =
            ["t".into(), "kept".into(), format!("'{}'", path.display()), format!("read_csv('{}')", path.display())];
        let answers = || tables.iter().map(|table| ask(&session, &format!("SELECT * FROM {table}"), context));
        for (text, expected) in [("a,b\n1,2\n", "1 2"), ("a,b\n3,4\n", "3 4"), ("a,b,c\n1.5,x,7\n", "1.5 x 7")] {
            fs::write(&path, text)?;
            assert_eq!(answers().chain(answers()).collect::<Result<Vec<_>, _>>()?, [expected; 8]);
        }
        fs::remove_file(&path)?;
        assert!(answers().all(|answer| answer.is_err()));
    }
    Ok(())
}

fn a_statement_keeps_no_table_alive(context: &ExecutionContext) -> Outcome {
    let session = session();
    let removals: [fn(&Session) -> planfuse::Result<()>; 2] =
        [|it| it.register("t", numbers([])), |it| it.deregister("t")];
    for remove in removals {
        let values = Int64Array::from(vec![1, 2]);
        let buffer = values.values().inner().clone();
        session.register("t", RecordBatch::try_from_iter([("n", Arc::new(values) as ArrayRef)])?)?;
        assert_eq!(ask(&session, SUM, context)?, "3");
        remove(&session)?;
        assert_eq!(buffer.strong_count(), 1);
    }
    // The resident columns of files that have changed go too, though their statement is not used again.
    let (folder, context) = (tempfile::tempdir()?, context.clone().with_memory_limit(3 << 19));
    let path = folder.path().join("t.csv");
    for round in 0..8 {
        fs::write(&path, format!("n\n{}", format!("{round}.5\n").repeat(40_000)))?;
        if round == 0 {
            session.register("t", &path).and(session.keep_resident("t"))?;
        }
        session.sql(&format!("SELECT sum(n) + {round} FROM t"))?.load(&context)?;
    }
    Ok(())
}

fn statements_take_nothing_from_a_memory_limit(context: &ExecutionContext) -> Outcome {
    let (session, context) = (session(), context.clone().with_memory_limit(256 << 10));
    session.register("t", numbers(0..10))?;
    for number in 0..20 {
        let sql = format!("SELECT count(*) FROM t WHERE CAST(n AS TEXT) <> '{number}{}'", "x".repeat(30_000));
        session.sql(&sql)?.to_device(&context).map(drop)?;
    }
    Ok(())
}

fn a_thread_sees_the_table_that_it_registered(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers([0]))?;
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for value in 1..30 {
                session.register("t", numbers([value])).unwrap();
                assert_eq!(ask(&session, SUM, context).unwrap(), value.to_string());
            }
        });
        while !writer.is_finished() {
            session.sql(SUM).unwrap();
        }
    });
    Ok(())
}
