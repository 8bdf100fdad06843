//! The user's own functions.

use planfuse::Stage;

use super::*;

tests![
    a_call_means_its_body,
    a_call_leaves_the_plan_that_its_body_would,
    errors_point_at_the_call,
    a_wrong_function_is_refused,
    calls_cannot_grow_without_bound,
];

fn with_functions() -> planfuse::Result<Session> {
    let session = session();
    session.add_sql_function("less", &["b", "a"], "b - a -- a comment")?;
    session.add_sql_function("Ratio", &["X", "y"], "x / Y")?;
    session.add_sql_function("square", &["x"], "x * x")?;
    session.add_sql_function("norm", &["x", "y"], "square(y) + square(x)")?;
    session.add_sql_function("two", &[], "2")?;
    session.add_sql_function("same", &["x"], "x")?;
    session.add_sql_function("later", &["day", "by"], "day + by")?;
    session.add_sql_function("tiny", &["x"], "CASE WHEN x > 0 THEN CAST(abs(x) * 100 AS TINYINT) END")?;
    session.add_sql_function("shout", &["x"], "upper(x) || '!'")?;
    Ok(session)
}

fn a_call_means_its_body(context: &ExecutionContext) -> Outcome {
    let session = with_functions()?;
    for (sql, expected) in [
        ("SELECT less(a, b), less(b, a) FROM t LIMIT 2", "-9 9; 9 -9"),
        ("SELECT less(10, 3 - 1) * 2, square(1 + 2), -less(1, 3)", "16 9 2"),
        ("SELECT RATIO(7, 2), ratio(7.0, 2), ratio(7e0, 2), ratio(NULL, 2)", "3 3.5 3.5 NULL"),
        ("SELECT norm(3, 4), square(square(3)), shout(s) FROM t LIMIT 1", "25 81 AB!"),
        ("SELECT later(DATE '2020-01-31', INTERVAL '1' MONTH), later(1, 2)", "2020-02-29 3"),
        (
            "SELECT square(a), ratio(sum(b), count(*)) FROM t WHERE a < 3 GROUP BY square(a) ORDER BY square(a)",
            "1 10; 4 1",
        ),
        ("SELECT sum(square(b)) FROM t HAVING square(count(*)) = 36", "215"),
        ("SELECT b, -b FROM t WHERE a < 3 ORDER BY two(), same(2), less(b, 0)", "-7 7; 5 -5; 5 -5; 10 -10"),
        ("SELECT (SELECT max(less(t.b, u.a)) FROM u), square((SELECT min(a) FROM u)) FROM t LIMIT 1", "8 4"),
        ("WITH c AS (SELECT square(a) n FROM t) SELECT count(*) FROM c JOIN u ON n = square(a)", "6"),
        ("SELECT square(sum(less(b, 1)) OVER (ORDER BY same(b))) n FROM t QUALIFY n < 30 ORDER BY n", "9; 9; 25"),
        ("SELECT a FROM t LIMIT two()", "1; 2"),
    ] {
        assert_eq!(answer(&session.sql(sql)?, context)?, expected, "{sql}");
    }
    assert_eq!(answer(&session.sql("SELECT less(b, $n) FROM t LIMIT 1")?.bind("n", 4), context)?, "6");
    let schema = session.sql("SELECT square(a), (1 + two()), two() AS n FROM t")?.schema();
    assert_eq!(schema.fields().iter().map(|field| field.name()).collect_vec(), ["square(a)", "1 + two()", "n"]);

    let before = session.sql("SELECT square(3)")?;
    session.add_sql_function("square", &["x"], "-x")?;
    session.add_sql_function("abs", &["x"], "x + 1000")?;
    assert_eq!(answer(&before, context)?, "9");
    assert_eq!(answer(&session.sql("SELECT square(3), norm(3, 4), abs(1), tiny(1)")?, context)?, "-3 25 1001 100");
    Ok(())
}

fn a_call_leaves_the_plan_that_its_body_would(_: &ExecutionContext) -> Outcome {
    let session = with_functions()?;
    let plan = |sql: &str| session.sql(sql)?.explain(Stage::Cuda);
    assert_eq!(
        plan("SELECT sum(norm(a, b)) n FROM t WHERE less(b, a) > two()")?,
        plan("SELECT sum(b * b + a * a) n FROM t WHERE b - a > 2")?
    );
    Ok(())
}

fn errors_point_at_the_call(context: &ExecutionContext) -> Outcome {
    let session = with_functions()?;
    for (sql, words, place) in [
        ("SELECT 1 + ratio(b, a - 2) FROM t", "division by zero", "ratio(b, a - 2)"),
        ("SELECT max((tiny(b))) FROM t", "", "tiny(b)"),
        ("SELECT norm(b * 1000000000, 1) FROM t", "overflow", "norm(b * 1000000000, 1)"),
        ("SELECT square(ratio(b, 0)) FROM t", "division by zero", "ratio(b, 0)"),
        ("SELECT square(b / 0) FROM t", "division by zero", "b / 0"),
        ("SELECT a, shout(b) FROM t", "expected text", "shout(b)"),
        ("SELECT a, square(s) FROM t", "no operator text * text", "square(s)"),
        ("SELECT square(c) FROM t", "unknown column", "c"),
        ("SELECT a,\n square(a, b) FROM t", "square takes 1 argument, not 2", "square(a, b)"),
        ("SELECT square(DISTINCT a) FROM t", "scalar function", "square(DISTINCT a)"),
        ("SELECT square(a) OVER () FROM t", "scalar function", "square(a)"),
        ("SELECT square(x => a) FROM t", "scalar function", "square(x => a)"),
    ] {
        let error = assert_fails(session.sql(sql).and_then(|query| query.collect(context)), words);
        assert_eq!(error.diagnostics()[0].span.map(|span| &sql[span.start..span.end]), Some(place), "{error}");
    }
    Ok(())
}

fn a_wrong_function_is_refused(context: &ExecutionContext) -> Outcome {
    let session = with_functions()?;
    let cases: [(&str, &[&str], &str, &str); 20] = [
        ("f", &["x"], "x + b", "function f: `b` is not one of its parameters"),
        ("f", &["x"], "t.x", "`t.x` is not one"),
        ("f", &["x"], "x + $y", "`$y` is not one"),
        ("f", &["x", "y"], "x", "does not use the parameter `y`"),
        ("f", &["x", "X"], "x", "two parameters are named `x`"),
        ("f", &["x + 1"], "x", "cannot name a parameter"),
        ("f", &["x"], "f(x - 1)", "may not call itself"),
        ("square", &["x"], "norm(x, x)", "as it would through norm"),
        ("f", &["x"], "x + (SELECT 1)", "subquery"),
        ("f", &["x"], "sum(x)", "aggregate"),
        ("f", &["x"], "x + rank() OVER ()", "window"),
        ("f", &["x"], "sqare(x)", "unknown function `sqare`"),
        ("f", &["x"], "square(x, x)", "takes 1 argument"),
        ("f", &["x"], "x COLLATE de", "COLLATE"),
        ("f", &["x"], "x +", "syntax error"),
        ("f", &["x"], "x FROM t", "one expression"),
        ("f", &["x"], "x, x", "one expression"),
        ("a.f", &["x"], "x", "its name"),
        ("floor", &["x"], "x", "its name"),
        ("", &["x"], "x", "its name"),
    ];
    for (name, parameters, body, words) in cases {
        assert_fails(session.add_sql_function(name, parameters, body), words);
    }
    assert_fails(session.sql("SELECT f(1)"), "unknown function");
    assert_eq!(answer(&session.sql("SELECT square(3)")?, context)?, "9");
    Ok(())
}

fn calls_cannot_grow_without_bound(context: &ExecutionContext) -> Outcome {
    let session = with_functions()?;
    let nested =
        |name: &str, times| format!("SELECT {}b{} FROM t LIMIT 1", format!("{name}(").repeat(times), ")".repeat(times));
    session.add_sql_function("next", &["x"], "x + 1")?;
    session.add_sql_function("far", &["x"], &format!("x{}", " + 1".repeat(600)))?;
    assert_eq!(answer(&session.sql(&nested("next", 100))?, context)?, "110");
    assert!(matches!(assert_fails(session.sql(&nested("square", 60)), "over 200000 expressions"), Error::Limit(_)));
    for times in [2, 900] {
        assert_fails(session.sql(&nested("far", times)), "nests more than");
    }
    Ok(())
}
