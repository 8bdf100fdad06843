//! Queries whose work must follow their answer, and not the pairs or the sorts that they could be written with.

use planfuse::Stage;

use super::analysis::figures;
use super::*;

tests![
    a_limit_stops_a_join,
    a_search_makes_no_pairs,
    a_subquery_in_on_makes_no_pairs,
    a_filter_moves_below_a_subquery,
    first_rows_need_no_sort,
    an_equality_that_may_fail_is_a_key,
];

const ROWS: i64 = 6000;
/// A GPU's threads may each add a row before they hear that there are enough.
const FEW_ROWS: i64 = 3 * ROWS;

/// The tables `a` to `d` each have the numbers below [`ROWS`], and `g` has their last digit.
fn with_tables(mode: Mode) -> planfuse::Result<Session> {
    let session = mode.session();
    let column = |of: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..ROWS).map(of))) as ArrayRef;
    let rows = RecordBatch::try_from_iter([("n", column(|n| n)), ("g", column(|n| n % 10))]).unwrap();
    ["a", "b", "c", "d"].into_iter().try_for_each(|name| mode.register(&session, name, rows.clone()))?;
    Ok(session)
}

/// Each query gives its answer, and no pipeline passes on more than so many rows.
fn assert_few_rows(context: &ExecutionContext, most: i64, cases: &[(&str, &str)]) -> Outcome {
    for mode in ["resident", "large_scans"].map(Mode::named) {
        let session = with_tables(mode)?;
        for (sql, expected) in cases {
            assert_eq!(ask(&session, sql, context)?, *expected, "{sql}");
            let report = session.sql(sql)?.analyze(context)?.to_string();
            let counts = figures(&report, "actual rows").into_iter().map(|rows| rows.replace(',', "").parse::<i64>());
            assert!(counts.flatten().max().is_some_and(|rows| rows <= most), "{sql}\n{report}");
        }
    }
    Ok(())
}

fn an_equality_that_may_fail_is_a_key(context: &ExecutionContext) -> Outcome {
    let session = with_tables(Mode::named("general"))?;
    for (condition, joins, expected) in [
        ("a, b, c, d WHERE a.n + 1 = b.n AND b.n + 1 = c.n AND c.n::TEXT::INT = d.n * 2", 3, "2999"),
        ("a, b, c, d WHERE a.n = c.n AND b.n = d.n AND a.g <> b.g AND a.n * 2 = b.n", 3, "2700"),
        ("a, b WHERE a.n * a.g > 0 AND a.n + 1 = b.n", 1, "5399"),
        // The join with c guards the division.
        ("a, b, c, d WHERE a.n = c.n AND c.g > 0 AND 9 / a.g = b.n AND b.n + 1 = d.n", 3, "5400"),
    ] {
        let query = session.sql(&format!("SELECT count(*) FROM {condition}"))?;
        let pipelines = query.explain(Stage::Pipelines)?;
        assert!(pipelines.matches("probe ").count() == joins && !pipelines.contains("nested loop"), "{pipelines}");
        assert_eq!(answer(&query, context)?, expected, "{condition}");
    }
    Ok(())
}

fn a_limit_stops_a_join(context: &ExecutionContext) -> Outcome {
    let limited = [
        "SELECT a.n + b.n AS x FROM a, b LIMIT 5",
        "SELECT a.n + b.n AS x FROM a JOIN b ON a.g = b.g WHERE a.n <> b.n LIMIT 5 OFFSET 100",
        "SELECT b.n AS x FROM a JOIN b ON a.n < b.n LIMIT 5",
        "SELECT coalesce(a.n, b.n) AS x FROM a FULL JOIN b ON a.g = b.g LIMIT 5",
        "SELECT a.n + b.n + c.n + d.n AS x FROM a, b, c, d LIMIT 5",
        "SELECT a.n AS x FROM a, b UNION ALL SELECT c.n FROM c, d LIMIT 5",
        "WITH w AS (SELECT a.n AS x FROM a, b) (SELECT x FROM w LIMIT 2) UNION ALL (SELECT x FROM w LIMIT 3)",
        "SELECT x FROM (SELECT a.n + b.n AS x FROM a, b OFFSET 7) r LIMIT 5",
        "SELECT a.n + b.n + row_number() OVER () AS x FROM a, b LIMIT 5",
        "SELECT (SELECT c.g FROM c WHERE c.n = a.n ORDER BY c.g LIMIT 1) + b.n AS x FROM a, b LIMIT 5",
        "SELECT b.n AS x FROM a JOIN b ON a.g = b.g WHERE (SELECT c.g FROM c WHERE c.n = a.n LIMIT 1) > 3 LIMIT 5",
        // Nothing tells how often these keys repeat.
        "SELECT a.n + b.n + c.g AS x FROM (SELECT * FROM a WHERE g <> 9) a JOIN b ON a.n / 3000 = b.n / 3000 \
         JOIN c ON c.n = (a.n + b.n) / 2 LIMIT 5",
        // A probe that was cut short has not shown that its row lacks a match.
        "SELECT a.n AS x FROM a, b WHERE CASE WHEN EXISTS (SELECT 1 FROM c WHERE c.n * 2 + b.g = a.g + b.g * 2 + a.g % 2 \
         + b.g % 2) THEN true ELSE 1 / (a.n - a.n) = 0 END LIMIT 5",
    ];
    let counted = limited.map(|sql| format!("SELECT count(x) FROM ({sql}) q"));
    assert_few_rows(context, FEW_ROWS, &counted.iter().map(|sql| (sql.as_str(), "5")).collect_vec())?;
    // A thread that meets only known groups goes on for some hundred rows, of the 36 million.
    let distinct = ["a.g * 10 + b.g", "a.n * 1000003 + b.n"]
        .map(|value| format!("SELECT count(x) FROM (SELECT DISTINCT {value} AS x FROM a, b LIMIT 5) q"));
    assert_few_rows(context, 300 * ROWS, &distinct.iter().map(|sql| (sql.as_str(), "5")).collect_vec())
}

fn a_search_makes_no_pairs(context: &ExecutionContext) -> Outcome {
    let cases = [
        ("SELECT EXISTS (SELECT 1 FROM a JOIN b ON a.g = b.g AND a.n <> b.n)", "true"),
        ("SELECT count(*) FROM a WHERE NOT EXISTS (SELECT 1 FROM b, c WHERE b.n < c.n)", "0"),
        ("SELECT count(*) FROM a WHERE n + 1 IN (SELECT b.n FROM b JOIN c ON b.g = c.g AND b.n <> c.n)", "5999"),
        (
            "SELECT count(*) FROM a WHERE EXISTS (SELECT 1 FROM b, c WHERE b.g = a.g AND c.g = a.g AND b.n < c.n)",
            "6000",
        ),
        ("SELECT count(*) FROM a WHERE NOT EXISTS (SELECT 1 FROM b, c WHERE b.n = a.g AND c.n > a.n)", "1"),
        (
            "SELECT count(*) FROM a WHERE EXISTS (SELECT 1 FROM b JOIN c ON b.g = c.g WHERE b.n = a.g AND c.n > a.n)",
            "5990",
        ),
        ("SELECT count(*) FROM a WHERE EXISTS (SELECT 1 FROM b LEFT JOIN c ON b.g = c.g WHERE b.n = a.n)", "6000"),
        ("SELECT sum((SELECT b.n FROM b WHERE b.g = a.g AND b.n <> a.n LIMIT 1)) FROM a", "27100"),
        ("SELECT sum(n - (SELECT b.n FROM b WHERE b.n < a.n ORDER BY b.n DESC LIMIT 1)) FROM a", "5999"),
        ("SELECT count((SELECT c.n FROM b JOIN c ON b.g = c.g WHERE b.n = a.n LIMIT 1)) FROM a", "6000"),
        ("SELECT 5 < ANY (SELECT nullif(a.n, 7) + b.g FROM a, b)", "true"),
        ("SELECT count(*) FROM a WHERE g IN (SELECT b.g + c.g FROM b, c, d WHERE c.n <> d.n AND b.n <> d.n)", "6000"),
        ("SELECT sum((SELECT b.n FROM b WHERE b.g = a.g AND b.n > a.n ORDER BY -b.n LIMIT 1) - 5990 - g) FROM a", "0"),
        ("SELECT max(a.n) FROM a JOIN b ON a.g = b.g", "5999"),
    ];
    assert_few_rows(context, FEW_ROWS, &cases)?;
    let session = with_tables(Mode::named("resident"))?;
    assert_fails(within(1 << 20, &session, "SELECT (SELECT a.n FROM a, b)", context), "more than one row");
    Ok(())
}

fn a_subquery_in_on_makes_no_pairs(context: &ExecutionContext) -> Outcome {
    let session = with_tables(Mode::named("streamed"))?;
    let conditions = [
        "b.n = (SELECT c.n + 1 FROM c WHERE c.n = a.n ORDER BY c.g LIMIT 1)",
        "a.n = (SELECT c.n - 1 FROM c WHERE c.n = b.n)",
        "a.n >= 0 AND b.n = coalesce((SELECT max(c.n) FROM c WHERE c.n = a.n + 1), -1)",
        "b.n IN (SELECT c.n FROM c WHERE c.n = a.n + 1)",
        "a.n IN (SELECT c.n FROM c WHERE c.n + 1 = b.n)",
    ];
    for (join, condition) in
        ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", ","].into_iter().cartesian_product(conditions)
    {
        if join == "FULL JOIN" && condition.contains(" IN ") {
            continue;
        }
        let sql =
            format!("SELECT sum(b.n - a.n) FROM a {join} b {} {condition}", if join == "," { "WHERE" } else { "ON" });
        assert_eq!(within(4 << 20, &session, &sql, context)?, "5999", "{sql}");
        // The only nested loop asks whether the other side has a row.
        let pipelines = session.sql(&sql)?.explain(Stage::Pipelines)?;
        assert!(!pipelines.contains("(nested loop) with"), "{sql}\n{pipelines}");
    }
    Ok(())
}

fn a_filter_moves_below_a_subquery(context: &ExecutionContext) -> Outcome {
    let rows = "(SELECT n, n % 2000 AS m, (SELECT count(*) FROM b WHERE b.n <> a.n) AS others FROM a) q";
    let queries = [
        format!("SELECT sum(others) FROM {rows} WHERE n < 2"),
        format!("SELECT sum(others) FROM {rows} JOIN c ON c.n = q.n AND m = 7 WHERE q.n > 7"),
        "SELECT sum(others) FROM a, LATERAL (SELECT count(*) AS others FROM b WHERE b.n <> a.n) q WHERE a.n < 2".into(),
    ];
    assert_few_rows(context, FEW_ROWS, &queries.iter().map(|sql| (sql.as_str(), "11998")).collect_vec())
}

/// Every row beats those before it, and the strings of all the rows are far over the limit.
fn first_rows_need_no_sort(context: &ExecutionContext) -> Outcome {
    let rows = "(SELECT n, g, repeat('x', 1000) || n + 10000 AS s FROM a) q";
    for mode in streamed_and_resident() {
        let session = with_tables(mode)?;
        for (sql, expected) in [
            ("SELECT right(arg_max(s, n), 5), arg_min(n, s), right(max(s), 5) FROM ?", "15999 0 15999"),
            ("SELECT sum(m) FROM (SELECT last(n ORDER BY g % 2, s) AS m FROM ? GROUP BY g) r", "59945"),
            (
                "SELECT sum(n), min(right(s, 5)) FROM (SELECT DISTINCT ON (g) * FROM ? ORDER BY g, s DESC) r",
                "59945 15990",
            ),
            ("SELECT sum(n) FROM (SELECT n FROM ? QUALIFY row_number() OVER (PARTITION BY g ORDER BY s) = 1) r", "45"),
            // Ties go to the first row of the table.
            ("SELECT arg_max(n, g), arg_min(n, g / 5), last(n ORDER BY g DESC) FROM ?", "9 0 5990"),
        ] {
            let sql = sql.replace('?', rows);
            assert_eq!(within(3 << 20, &session, &sql, context)?, expected, "{sql}");
            let pipelines = session.sql(&sql)?.explain(Stage::Pipelines)?;
            assert!(!pipelines.contains("sort"), "{sql}\n{pipelines}");
        }
    }
    Ok(())
}
