//! Queries bound, unnested and run by the reference interpreter.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use itertools::Itertools;

use super::{Catalog, bind_sql};
use crate::eval::{Inputs, run};
use crate::node::{Op, Plan, Scalar, Type, Value};
use crate::optimize::normalize;
use crate::{Error, Result};

/// `a(k, x)`, `b(k, y)` and `c(k, z)` of integers, and `m` with a column of each other kind.
pub(crate) struct Tables;

impl Catalog for Tables {
    fn schema(&self, name: &str) -> Result<Option<SchemaRef>> {
        let pair = |second| vec![("k", DataType::Int64), (second, DataType::Int64)];
        let fields = match name {
            "a" => pair("x"),
            "b" => pair("y"),
            "c" => pair("z"),
            "m" => vec![
                ("id", DataType::Int32),
                ("ratio", DataType::Float64),
                ("price", DataType::Decimal128(15, 2)),
                ("day", DataType::Date32),
                ("word", DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())),
                ("local", DataType::Timestamp(TimeUnit::Second, Some("Asia/Tokyo".into()))),
                ("nested", DataType::new_list(DataType::Struct(Default::default()), true)),
            ],
            _ => return Ok(None),
        };
        let fields = fields.into_iter().map(|(name, ty)| Field::new(name, ty, true)).collect_vec();
        Ok(Some(Arc::new(Schema::new(fields))))
    }

    fn names(&self) -> Vec<String> {
        ["a", "b", "c", "m"].map(String::from).into()
    }
}

fn inputs() -> Inputs {
    use Value::{Exact, Null};
    let pairs = |rows: &[[i128; 2]]| {
        rows.iter().map(|row| row.map(|it| if it < 0 { Null } else { Exact(it) }).into()).collect()
    };
    let m = vec![
        vec![Exact(1), Value::float(1e-30), Exact(150), Exact(30), Value::bytes("50%é"), Exact(0), Null],
        vec![Exact(2), Null, Exact(225), Exact(-1), Null, Null, Null],
    ];
    let tables = [
        ("a", pairs(&[[1, 10], [2, 20], [2, 20], [-1, 30]])),
        ("b", pairs(&[[2, 20], [3, 0], [-1, 30]])),
        ("c", pairs(&[[3, 7], [4, 8]])),
        ("m", m),
    ];
    let tables = tables.into_iter().map(|(name, rows)| (name.to_string(), rows)).collect();
    Inputs { tables, parameters: [("p".to_string(), Exact(20))].into() }
}

#[track_caller]
fn bind(sql: &str) -> Plan {
    bind_sql(sql, &Tables).unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// Checks queries against their rows, which are sorted as text unless the plan orders them.
pub(super) fn check(cases: &[(&str, &str)]) {
    let answer = |sql: &str| {
        let plan = bind_sql(sql, &Tables).and_then(normalize).map_err(|error| error.to_string())?;
        let text = |row: Vec<Value>| {
            row.into_iter()
                .zip(plan.outputs())
                .map(|(value, it)| Scalar { ty: plan.dag[it.column].ty, value })
                .join(" ")
        };
        let mut rows =
            run(&plan, &inputs()).map_err(|failure| failure.to_string())?.into_iter().map(text).collect_vec();
        if matches!(plan.dag[plan.root].op, Op::Output { order: None, .. }) {
            rows.sort();
        }
        Ok::<_, String>(rows.join("; "))
    };
    compare(cases, |sql| answer(sql).unwrap_or_else(|error| error));
}

/// Checks queries against their errors, each followed by the text that it points at.
pub(super) fn check_errors(cases: &[(&str, &str)]) {
    compare(cases, |sql| {
        let problems = match bind_sql(sql, &Tables) {
            Ok(plan) => return plan.to_string(),
            Err(Error::Invalid(problem)) => vec![problem],
            Err(Error::Unsupported(problems)) => problems,
            Err(other) => return other.to_string(),
        };
        problems.iter().map(|it| format!("{it} @ {}", it.span.map_or("", |span| &sql[span.start..span.end]))).join("; ")
    });
}

fn compare(cases: &[(&str, &str)], answer: impl Fn(&str) -> String) {
    let answers = cases.iter().map(|(sql, expected)| (sql, expected, answer(sql)));
    let wrong = answers.filter(|(_, expected, got)| *expected != got);
    let report = wrong.map(|(sql, expected, got)| format!("{sql}\n  expected {expected}\n  got      {got}")).join("\n");
    assert!(report.is_empty(), "{report}");
}

#[test]
fn numbers() {
    check(&[
        ("SELECT ratio > 0.0, ratio BETWEEN 0.4 AND 0.6, ratio IN (0.0, 1) FROM m LIMIT 1", "true false false"),
        ("SELECT coalesce(ratio, 1.5), ratio < 1e300, -1e2 FROM m", "1e-30 true -100.0; 1.5 NULL -100.0"),
        ("SELECT price * (1 - price), price / 3, price % 1, -price FROM m LIMIT 1", "-0.7500 0.5 0.50 -1.50"),
        ("SELECT 7 / 2, -7 % 2, abs(-3), 1 + NULL, CAST(2.5 AS INT), '12'::int", "3 -1 3 NULL 3 12"),
        ("SELECT price > 1.505, price = '1.5', id < 1.5, price IN (1.5, 2.251) FROM m LIMIT 1", "false true true true"),
        (
            "SELECT greatest(k, NULL, 2), least(k, x), nullif(k, 1), nvl(k, 0) FROM a",
            "2 1 NULL 1; 2 2 2 2; 2 2 2 2; 2 30 NULL 0",
        ),
        ("SELECT 0.00 = '1e-3', 0.0 < '1.0e-9', 1500.0 = '1.5E3', 0.1::real = '0.1'", "false true true true"),
        ("SELECT x / y FROM a, b", "division by zero"),
        ("SELECT k FROM a WHERE x = $p", "2; 2"),
    ]);
}

#[test]
fn logic() {
    check(&[
        ("SELECT NULL IS TRUE, NULL IS NOT FALSE, NULL IS UNKNOWN, 1 IS DISTINCT FROM NULL", "false true true true"),
        ("SELECT x FROM a WHERE k IS DISTINCT FROM 2 AND x > 10", "30"),
        ("SELECT x FROM a WHERE k IS NOT DISTINCT FROM 1 OR x = 30", "10; 30"),
        ("SELECT CASE k WHEN 1 THEN 'one' WHEN 2 THEN NULL ELSE 'other' END FROM a", "'one'; NULL; NULL; 'other'"),
        ("SELECT 1 NOT IN (2, NULL), 1 IN (1, NULL), 1 NOT BETWEEN 2 AND NULL", "NULL true true"),
        (
            "SELECT k IN (SELECT k FROM b), k > ALL (SELECT k FROM c), k < ANY (SELECT k FROM c) FROM a LIMIT 2",
            "NULL false true; true false true",
        ),
    ]);
}

#[test]
fn text_and_time() {
    check(&[
        (
            "SELECT word LIKE '50!%_' ESCAPE '!', starts_with(word, '5_'), ends_with(word, '%é') FROM m LIMIT 1",
            "true false true",
        ),
        ("SELECT substring(word FROM 3), length(word), octet_length(word) FROM m LIMIT 1", "'%é' 4 5"),
        ("SELECT word || '!', concat(word, '!') FROM m", "'50%é!' '50%é!'; NULL '!'"),
        (
            "SELECT day + INTERVAL '1' MONTH, day - 1, day - DATE '1970-01-01' FROM m LIMIT 1",
            "1970-02-28 1970-01-30 30",
        ),
        ("SELECT day + INTERVAL '25 hours' = TIMESTAMP '1970-02-01 01:00:00' FROM m LIMIT 1", "true"),
        (
            "SELECT DATE '2020-03-31' - INTERVAL '1 month 1 day', DATE '2020-01-01' + INTERVAL '1' DAY + INTERVAL '1' YEAR",
            "2020-02-28 2021-01-02",
        ),
        ("SELECT extract(year FROM day), date_trunc('month', day)::date FROM m", "1970 1970-01-01; 1969 1969-12-01"),
        ("SELECT id FROM m WHERE day < TIMESTAMP '9999-12-31 00:00:00' AND day > '1970-01-01'", "1"),
        ("SELECT id FROM m WHERE local = '1970-01-01 09:00:00+09:00'", "1"),
    ]);
}

#[test]
fn an_interval_without_a_unit_counts_seconds() {
    let start = "TIMESTAMP '2020-03-02 00:00:00'";
    let days = "(VALUES (DATE '2020-01-01'), (DATE '2020-01-02')) t(d)";
    check(&[
        (&format!("SELECT {start} + '5'::interval = TIMESTAMP '2020-03-02 00:00:05'"), "true"),
        (&format!("SELECT {start} + '1 day 5'::interval = TIMESTAMP '2020-03-03 00:00:05'"), "true"),
        (&format!("SELECT time_bucket('5', {start} + INTERVAL '7') = TIMESTAMP '2020-03-02 00:00:05'"), "true"),
        (&format!("SELECT count(*) OVER (ORDER BY d RANGE INTERVAL '5' PRECEDING) FROM {days}"), "1; 1"),
        (&format!("SELECT count(*) OVER (ORDER BY d RANGE INTERVAL '86400' PRECEDING) FROM {days}"), "1; 2"),
    ]);
}

#[test]
fn aggregates() {
    check(&[
        ("SELECT count(*), count(k), count(DISTINCT k), sum(x) FILTER (WHERE k = 2), avg(x) FROM a", "4 3 2 40 20.0"),
        ("SELECT count(*) FILTER (WHERE x > 10), avg(x), max(x) FROM a WHERE x > 99", "0 NULL NULL"),
        ("SELECT a.k + 1, sum(x) s FROM a GROUP BY k + 1 HAVING count(*) = 1 ORDER BY s DESC", "NULL 30; 2 10"),
        ("SELECT k, sum(x) FROM a GROUP BY 1 ORDER BY sum(x) DESC, 1 LIMIT 1", "2 40"),
        ("SELECT sum(price), sum(CAST(price AS INT)), avg(price) FROM m", "3.75 4 1.875"),
        ("SELECT avg(x) FROM (VALUES (9223372036854775807), (9223372036854775807)) t(x)", "9.223372036854776e18"),
        ("SELECT bool_or(k = 1 AND (x = 30 OR k = 2)), bool_or(k = 1 AND x = 30 OR k = 2) FROM a", "false true"),
        ("SELECT k = 3 AND (z = 0 OR k = 4), k = 3 AND z = 0 OR k = 4 FROM c GROUP BY 1, 2", "false false; false true"),
        ("SELECT DISTINCT k FROM a ORDER BY k DESC", "NULL; 2; 1"),
        ("SELECT k, (SELECT count(*) FROM b WHERE b.k = a.k) FROM a GROUP BY k", "1 0; 2 1; NULL 0"),
    ]);
}

#[test]
fn joins() {
    check(&[
        ("SELECT x, y FROM a RIGHT JOIN b ON a.k = b.k", "20 20; 20 20; NULL 0; NULL 30"),
        ("SELECT * FROM b NATURAL JOIN c", "3 0 7"),
        ("SELECT * FROM (VALUES (2, 1)) t(n, g) JOIN (VALUES (3, 1)) c(m, g) USING (g)", "1 2 3"),
        (
            "SELECT k FROM (SELECT * FROM (VALUES (1, 2)) t(g, n) JOIN (VALUES (1, 3)) c(g, m) USING (g)) j(k, p, q)",
            "1",
        ),
        ("SELECT * FROM (VALUES (1, 2, 3)) t(n, g, h) NATURAL JOIN (VALUES (3, 4, 2)) c(h, m, g)", "2 3 1 4"),
        ("SELECT * FROM (VALUES (1, 2, 3)) t(n, g, h) JOIN (VALUES (3, 4, 2)) c(h, m, g) USING (h, g)", "3 2 1 4"),
        (
            "SELECT * FROM (VALUES (9, 1)) t(n, g) FULL JOIN (VALUES (8, 2)) c(m, g) USING (g) ORDER BY 1",
            "1 9 NULL; 2 NULL 8",
        ),
        (
            "SELECT * FROM (VALUES (0)) z(o), (VALUES (2, 1)) t(n, g) JOIN (VALUES (3, 1)) c(m, g) USING (g) \
             JOIN (VALUES (4, 3)) d(p, m) USING (m)",
            "0 3 1 2 4",
        ),
        ("SELECT k, b.k, c.k FROM b FULL JOIN c USING (k)", "2 2 NULL; 3 3 3; 4 NULL 4; NULL NULL NULL"),
        ("SELECT * FROM b RIGHT JOIN c USING (k)", "3 0 7; 4 NULL 8"),
        ("SELECT k, z FROM c LEFT JOIN b USING (k)", "3 7; 4 8"),
        ("SELECT * FROM a FULL JOIN b USING (k) FULL JOIN c USING (k) WHERE z > 0", "3 NULL 0 7; 4 NULL NULL 8"),
        ("SELECT count(k), count(b.k) FROM b FULL JOIN c USING (k)", "3 2"),
        ("SELECT z, one FROM c LEFT JOIN (SELECT k, 1 AS one FROM b) t ON t.k = c.k", "7 1; 8 NULL"),
        ("SELECT z, n FROM c, LATERAL (SELECT count(*) n FROM b WHERE b.k >= c.k) t", "7 1; 8 0"),
        (
            "SELECT z, y FROM c LEFT JOIN LATERAL (SELECT y FROM b WHERE b.k < c.k ORDER BY y LIMIT 1) t ON true",
            "7 20; 8 0",
        ),
    ]);
}

#[test]
fn sets_and_order() {
    check(&[
        ("SELECT k FROM a EXCEPT ALL SELECT k FROM b", "1; 2"),
        ("SELECT k FROM a EXCEPT SELECT k FROM b", "1"),
        ("SELECT k, x FROM a INTERSECT ALL SELECT k, y FROM b", "2 20; NULL 30"),
        ("SELECT k, k FROM a INTERSECT SELECT k, 2 FROM b", "2 2"),
        ("SELECT k FROM c UNION SELECT 3.0 UNION ALL SELECT NULL", "3.0; 4.0; NULL"),
        ("SELECT day FROM m UNION SELECT '1970-01-31'", "1969-12-31; 1970-01-31"),
        ("VALUES (2, 'b'), (1.5, NULL), (abs(-1), 'a')", "2.0 'b'; 1.5 NULL; 1.0 'a'"),
        ("SELECT x FROM (SELECT x FROM a ORDER BY x DESC) s LIMIT 2", "30; 20"),
        ("SELECT x FROM a OFFSET 2 FETCH FIRST 1 ROW ONLY", "20"),
        ("SELECT x FROM a ORDER BY (SELECT y FROM b WHERE b.k = a.k), x DESC", "20; 20; 30; 10"),
        ("SELECT x, x, x + 1, x + 1 FROM a ORDER BY x LIMIT 1", "10 10 11 11"),
        ("SELECT DISTINCT k + 1 FROM a ORDER BY k + 1 DESC", "NULL; 3; 2"),
        ("SELECT DISTINCT (k) FROM c ORDER BY k DESC", "4; 3"),
        ("SELECT -z AS z FROM c ORDER BY z", "-8; -7"),
        ("SELECT -z AS z FROM c ORDER BY z + 0", "-7; -8"),
        ("SELECT 9 - z AS k FROM c ORDER BY (9 - z) * 2", "1; 2"),
        ("SELECT -z AS w FROM c ORDER BY w + 0", "-8; -7"),
        ("SELECT sum(z) AS z FROM c GROUP BY k ORDER BY sum(z) DESC", "8; 7"),
        ("SELECT *, k FROM c ORDER BY k DESC", "4 8 4; 3 7 3"),
        ("SELECT id FROM (SELECT * FROM m) t WHERE EXISTS (SELECT * FROM m)", "1; 2"),
    ]);
}

#[test]
fn a_set_operation_knows_whether_its_left_side_has_copies() {
    let tens = "SELECT DISTINCT ON (k) v FROM (VALUES (1, 10), (2, 10), (3, 10)) t(k, v)";
    check(&[
        (&format!("{tens} EXCEPT ALL SELECT 10"), "10; 10"),
        (&format!("{tens} INTERSECT ALL SELECT 10"), "10"),
        (&format!("{tens} INTERSECT SELECT 10"), "10"),
        (
            "SELECT count(*) FROM (SELECT * FROM (VALUES (9007199254740992), (9007199254740993)) t EXCEPT SELECT 1e0)",
            "1",
        ),
    ]);
}

#[test]
fn comments_end_where_postgresql_ends_them() {
    check(&[
        ("SELECT count(*) FROM a -- x\rWHERE k = 1", "1"),
        ("SELECT count(*)\nFROM a -- it's\r-- é\r\nWHERE k = 2 --\r", "2"),
        ("SELECT 'a--\rb' = 'a--\nb', '/*!' = '/* ', length('\r') -- '\r+ 1", "false false 2"),
        ("SELECT 1 /*! + 1 */ + /*!\r*/ 2", "3"),
    ]);
    check_errors(&[("SELECT '\r', -- é\r prise\rFROM m", "unknown column `prise` (did you mean `price`?) @ prise")]);
}

#[test]
fn a_repeated_cte_is_shared() {
    let sql = "WITH t AS (SELECT k, sum(x) s FROM a GROUP BY k) SELECT k FROM t WHERE s = (SELECT max(s) FROM t)";
    check(&[(sql, "2")]);
    let text = bind(sql).to_string();
    assert_eq!((text.matches("Scan a").count(), text.matches("Reference").count()), (1, 2), "{text}");
    assert!(!bind("WITH t AS (SELECT * FROM a) SELECT 1 FROM t, t u").to_string().contains("Reference"));
}

#[test]
fn names_and_types() {
    let plan =
        bind("SELECT id, id, m.word, id+1, price * price, price / 2 AS Half, sum(id) FROM m GROUP BY 1, 3, price");
    let outputs = plan.outputs().iter().map(|output| format!("{}: {}", output.name, output.arrow)).join(", ");
    let expected = "id: Int32, id: Int32, word: Utf8, id + 1: Int64, price * price: Decimal128(31, 4), half: Float64, \
        sum(id): Int64";
    assert_eq!(outputs, expected);
    let plan = bind(r#"SELECT *, x AS "x:1" FROM (SELECT * FROM a, b)"#);
    assert_eq!(plan.outputs().iter().map(|output| &output.name).join(" "), "k x k y x:1");
}

#[test]
fn parameters_take_wide_types() {
    let plan = bind("SELECT $1 || word FROM m WHERE ($n IS NULL OR id = $n) AND price > $least AND day < $last");
    let decimal = Type::Decimal { precision: 38, scale: 6 };
    let expected = [("1", Type::Text), ("last", Type::Date), ("least", decimal), ("n", Type::Int64)];
    assert_eq!(plan.parameters(), expected.map(|(name, ty)| (name.to_string(), ty)).into());
}

#[test]
fn what_may_fail_has_its_span() {
    let sql = "SELECT 'é',\n sum((x + 1) / k), CAST(k AS INT), (SELECT y FROM b) FROM a GROUP BY k";
    let plan = normalize(bind(sql)).unwrap();
    let spans = plan.dag.pre_order(plan.root).filter_map(|node| plan.dag.span(node));
    let texts = spans.map(|span| &sql[span.start..span.end]).sorted().collect_vec();
    assert_eq!(texts, ["(SELECT y FROM b)", "(x + 1) / k", "CAST(k AS INT)", "sum((x + 1) / k)", "x + 1"]);
}

#[test]
fn errors_point_at_their_cause() {
    check_errors(&[
        ("", "the query is empty @ "),
        ("SELECT 1; SELECT 2", "expected one query, found 2 @ SELECT"),
        ("DROP TABLE a", "expected a query: SELECT, VALUES or WITH @ DROP"),
        ("SELECT 1 +\n) FROM a", "syntax error: expected an expression, found ) @ )"),
        ("SELECT 'open", "syntax error: Unterminated string literal @ 'open"),
        ("SELECT 1 FROM mm", "unknown table `mm` @ mm"),
        ("SELECT pride FROM m", "unknown column `pride` (did you mean `price`?) @ pride"),
        ("SELECT coat(k) FROM a", "unknown function `coat` (did you mean `cot`?) @ coat"),
        ("SELECT cube2(k) FROM a", "unknown function `cube2` @ cube2"),
        ("SELECT COLUMNS('^z') FROM a", "COLUMNS matches no column @ COLUMNS"),
        ("SELECT COLUMNS('k') + COLUMNS('x') FROM a", "the COLUMNS of one expression must be the same @ COLUMNS"),
        ("SELECT 'é', prise FROM m", "unknown column `prise` (did you mean `price`?) @ prise"),
        ("SELECT k FROM a, b", "column `k` is ambiguous (put its table's name before it) @ k"),
        ("SELECT coalesc(k) FROM a", "unknown function `coalesc` (did you mean `coalesce`?) @ coalesc"),
        ("SELECT count(DISTINCT *) FROM a", "`*` is an argument only in count(*) @ count"),
        ("SELECT sum(*) OVER () FROM a", "`*` is an argument only in count(*) @ sum"),
        ("SELECT DATE '2020-02-30'", "'2020-02-30' is not a valid date @ DATE '2020-02-30'"),
        ("SELECT 1 FROM m WHERE day = id", "the types date and int32 do not match @ day = id"),
        ("SELECT 1 FROM a WHERE x + 1", "a condition must be boolean, not int64 @ x + 1"),
        ("SELECT x FROM a GROUP BY k", "column `a.x` must be in GROUP BY or in an aggregate @ x"),
        ("SELECT (SELECT x) FROM a GROUP BY k", "column `a.x` must be in GROUP BY or in an aggregate @ x"),
        ("SELECT $v", "cannot tell the type of parameter $v (give it one, as in CAST($v AS BIGINT)) @ $v"),
        ("SELECT 1 LIMIT -1", "LIMIT must be a whole number of rows, not -1 @ LIMIT"),
    ]);
}

#[test]
fn everything_unsupported_is_listed() {
    check_errors(&[
        (
            "SELECT sha1(x), gamma(x) FROM a PREWHERE x > 0 FOR UPDATE",
            "the function sha1 @ sha1(x); the function gamma @ gamma(x); \
            PREWHERE @ PREWHERE; FOR UPDATE and FOR SHARE @ FOR",
        ),
        (
            "SELECT bogus(x), sha1(x) FROM a PREWHERE x > 0",
            "unknown function `bogus` @ bogus; the function sha1 @ sha1(x); PREWHERE @ PREWHERE",
        ),
        (
            "SELECT unheard(bogus(x)), bogus(k) FROM a",
            "unknown function `unheard` @ unheard; unknown function `bogus` @ bogus",
        ),
        (
            "SELECT sha1(x), sum(x ORDER BY x) FROM a HAVING bogus(x) > 0",
            "the function sha1 @ sha1(x); ORDER BY or another clause among a function's arguments @ sum; unknown function `bogus` @ bogus",
        ),
        ("SELECT (SELECT 1 LIMIT x) FROM a", "LIMIT with a column of an enclosing query @ LIMIT"),
        ("SELECT * FROM repeat(1, 2)", "the table function repeat @ repeat"),
        ("SELECT approx_median(x) FROM a", "the aggregate function approx_median @ approx_median(x)"),
        ("SELECT ? + $1", "parameters other than $name, $1 and ?, of which the last two cannot be mixed @ ?"),
        ("SELECT nested FROM m", "column `nested` of type List(Struct()) @ nested"),
    ]);
}

#[test]
fn long_queries_bind_and_deep_ones_are_refused() {
    let ors = (0..5000).map(|value| format!("x = {value}")).join(" OR ");
    let sum = ["x"; 900].join(" + ");
    check(&[
        (&format!("SELECT count(*) FROM a WHERE {ors}"), "4"),
        (&format!("SELECT count(*) FROM a WHERE x IN ({})", (11..10_011).join(", ")), "3"),
        (&format!("SELECT {sum} FROM a LIMIT 1"), "9000"),
    ]);
    bind(&format!("SELECT {}true{}", "(SELECT bool_and(".repeat(30), "))".repeat(30)));
    let parentheses = format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000));
    let chains = [format!("SELECT {}", ["1"; 50_000].join("+")), ["SELECT 1"; 2000].join(" UNION ")];
    let doubling = (1..40).map(|n| format!("t{n} AS (SELECT 1 FROM t{0} l, t{0} r)", n - 1)).join(", ");
    let doubling = format!("WITH t0 AS (SELECT 1), {doubling} SELECT * FROM t39");
    for sql in chains.into_iter().chain([doubling, parentheses, format!("SELECT {} 1", "- ".repeat(50_000))]) {
        assert!(matches!(bind_sql(&sql, &Tables), Err(Error::Limit(_))), "{}", &sql[..40]);
    }
}
