//! Unnested plans against the reference interpreter, which runs a subquery afresh for each row.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::eval::{Failure, Inputs, run};
use crate::frontend::bind_sql;
use crate::frontend::tests::Tables;
use crate::node::{NodeId, Op, Plan, Value};
use crate::optimize::normalize;

/// Subqueries of one column, which may use `a.k` and `a.x`.
const SUBQUERIES: &[&str] = &[
    "SELECT y FROM b",
    "SELECT max(y) FROM b",
    "SELECT a.x",
    "SELECT y FROM b WHERE b.k = a.k",
    "SELECT y + 1 FROM b WHERE b.k = a.k AND y <> x",
    "SELECT coalesce(y, x, 1) FROM b WHERE b.k = a.k",
    "SELECT y FROM b WHERE b.k = a.k OR y < x",
    "SELECT 2 / y FROM b WHERE b.k = a.k",
    "SELECT y FROM b WHERE b.k = a.k AND 2 / y > 0",
    "SELECT y FROM b WHERE 2 / y > 0",
    "SELECT sum(2 / y) FROM b",
    "SELECT sum(2 / y) FROM b WHERE b.k = a.k",
    "SELECT count(*) FROM b WHERE b.k = a.k",
    "SELECT count(*) + x FROM b WHERE b.k IS NOT DISTINCT FROM a.k AND x > 0",
    "SELECT count(y) FROM b WHERE x > 0",
    "SELECT sum(y) FROM b WHERE b.k = a.k AND y = a.k",
    "SELECT avg(y) FROM b WHERE b.k + 1 = a.k",
    "SELECT count(DISTINCT y) FROM b WHERE b.k < a.k",
    "SELECT sum(y * x) FROM b",
    "SELECT count(*) FROM b WHERE b.k = a.k HAVING count(*) < 2",
    "SELECT count(*) FROM b WHERE b.k = a.k GROUP BY y",
    "SELECT min(y) FROM b WHERE y <> x GROUP BY b.k HAVING count(*) > a.k",
    "SELECT max(n) FROM (SELECT count(*) n FROM b WHERE y = x GROUP BY b.k) t",
    "SELECT DISTINCT y FROM b WHERE b.k >= a.k",
    "SELECT y FROM b WHERE b.k = a.k ORDER BY y DESC LIMIT 1",
    "SELECT y FROM b WHERE b.k <> a.k LIMIT 2 OFFSET 1",
    "SELECT y FROM (SELECT y FROM b WHERE b.k <> a.k ORDER BY y) t LIMIT 1",
    "SELECT y FROM b WHERE b.k = a.k UNION ALL SELECT z FROM c",
    "SELECT y FROM b WHERE b.k = a.k UNION SELECT x",
    "SELECT y FROM b WHERE b.k <> a.k EXCEPT ALL SELECT z FROM c WHERE z <> x",
    "SELECT y FROM b INTERSECT SELECT z FROM c WHERE c.k = a.k",
    "SELECT z FROM b JOIN c ON b.k = c.k AND y = x",
    "SELECT count(*) FROM (SELECT y FROM b WHERE b.k = a.k) s, (SELECT z FROM c WHERE z > x) t",
    "SELECT z FROM b LEFT JOIN c ON b.k = c.k AND z = x",
    "SELECT v FROM b LEFT JOIN (SELECT c.k, x AS v FROM c WHERE z <> x) t ON b.k = t.k",
    "SELECT count(*) FROM (SELECT y FROM b WHERE b.k = a.k) s FULL JOIN c ON y = z",
    "SELECT y FROM b WHERE EXISTS (SELECT 1 FROM c WHERE c.k = b.k AND z = x)",
    "SELECT y FROM b WHERE b.k = a.k AND y NOT IN (SELECT z FROM c WHERE c.k = b.k)",
    "SELECT count(*) FROM b WHERE y > (SELECT count(*) FROM c WHERE c.k = a.k AND z < y)",
    "SELECT (SELECT max(z) FROM c WHERE z < x OR c.k = b.k) FROM b WHERE y = a.k",
    "SELECT sum((SELECT count(*) FROM c WHERE z = y)) FROM b WHERE b.k = a.k",
    "WITH t AS (SELECT k, sum(y) s FROM b GROUP BY k) SELECT t.s FROM t, t u WHERE t.k = a.k AND u.s = x",
    "WITH t AS (SELECT y FROM b WHERE b.k = a.k) SELECT count(*) FROM t, t u WHERE t.y < u.y",
];

/// Queries with `?` for a subquery.
const USES: &[&str] = &[
    "SELECT k, x, (?) FROM a",
    "SELECT k, x FROM a WHERE x > 0 AND x >= (?)",
    "SELECT k, x FROM a WHERE (?) BETWEEN k AND x",
    "SELECT k, x, CASE WHEN k = 1 THEN nullif((?), 0) END, coalesce(x, nullif((?), 1)) FROM a",
    "SELECT k, x, least(k, (?), x) FROM a WHERE coalesce((?), 1) > 0",
    "SELECT DISTINCT ON (1) (?), k, x FROM a ORDER BY 1, 2, 3",
    "SELECT k, x FROM a WHERE (x IN (?)) BETWEEN (k > 0) AND (x > 1)",
    "SELECT k, sum((?)) FILTER (WHERE x > 0), avg((?)) FILTER (WHERE k > 0) FROM a GROUP BY ROLLUP (k)",
    "SELECT k, x FROM a WHERE EXISTS (?)",
    "SELECT k, x FROM a WHERE NOT EXISTS (?) AND k > 0",
    "SELECT k, x FROM a WHERE x IN (?)",
    "SELECT k, x FROM a WHERE x NOT IN (?)",
    "SELECT k, x FROM a WHERE k = 1 OR x > ALL (?)",
    "SELECT k, x, x IN (?), 1 < ANY (?), EXISTS (?) FROM a",
    "SELECT k, x, (SELECT max(z) FROM c WHERE c.k = a.k) NOT IN (?) FROM a",
    "SELECT k, x, CASE WHEN k = 1 THEN (?) WHEN x IN (?) THEN 1 END FROM a",
    "SELECT k, x, coalesce(x, (?)), k > 0 AND 2 / k IN (?) FROM a",
    "SELECT k, count((?)) FROM a GROUP BY k",
    "SELECT k, x FROM a GROUP BY k, x HAVING count(*) > (?)",
    "SELECT a.k, x, d.z FROM a JOIN c d ON d.z IN (?)",
    "SELECT a.k, x, d.z FROM a LEFT JOIN c d ON d.k = a.k AND d.z NOT IN (?)",
    "SELECT a.k, x, d.z FROM a FULL JOIN c d ON d.k = a.k AND EXISTS (?)",
    "SELECT a.k, x, d.z FROM a LEFT JOIN c d ON d.z = (?)",
    "SELECT a.k, x, d.z FROM a LEFT JOIN c d ON d.k > a.k AND d.z IN (?)",
    "SELECT a.k, x, d.z FROM a RIGHT JOIN c d ON d.k = a.k AND x > 0 AND d.z = (?)",
    "SELECT a.k, x, d.z FROM a RIGHT JOIN c d ON d.z IN (?) AND x >= (?)",
    "SELECT a.k, x, d.z FROM a JOIN c d ON d.k = 1 OR d.z = (?)",
    "SELECT a.k, x, d.z FROM c d, a, c e WHERE e.k = a.k AND d.k <> e.z AND d.z = (?)",
    "SELECT * FROM (SELECT k + 1 AS j, x, (?) AS v FROM a) s JOIN c ON x = z AND j > 1 WHERE x > 0 AND 2 / x > 0",
    "SELECT * FROM (SELECT k, count((?)) n FROM a GROUP BY k UNION ALL SELECT k, z FROM c) s WHERE k > 0 AND n > 0",
];

fn unnested(sql: &str) -> (Plan, Plan) {
    let plan = bind_sql(sql, &Tables).unwrap_or_else(|error| panic!("{sql}: {error}"));
    (plan.clone(), normalize(plan).unwrap_or_else(|error| panic!("{sql}: {error}")))
}

/// Small tables of few values, so that NULLs, zeros, duplicates and empty tables are all common.
fn databases(count: usize) -> Vec<Inputs> {
    let value = (-1..3_i128).prop_map(|value| if value < 0 { Value::Null } else { Value::Exact(value) });
    let table = prop::collection::vec(prop::collection::vec(value, 2), 0..5);
    let mut runner = TestRunner::deterministic();
    let mut table = |name: &str| (name.to_string(), table.new_tree(&mut runner).unwrap().current());
    (0..count).map(|_| Inputs { tables: ["a", "b", "c"].map(&mut table).into(), ..Inputs::default() }).collect()
}

/// A fact about a column holds wherever its id appears only if a single operator makes the column.
fn assert_ids_are_defined_once(plan: &Plan) {
    let dag = &plan.dag;
    let made = |node: NodeId| {
        let given = dag[node].children.iter().flat_map(|&input| dag.output_columns(input)).collect_vec();
        dag.output_columns(node).into_iter().filter(move |column| !given.contains(column))
    };
    assert!(dag.pre_order(plan.root).flat_map(made).all_unique(), "{plan}");
}

#[test]
fn answers_stay_the_same() {
    let (databases, mut wrong, mut compared) = (databases(24), vec![], 0);
    for (query, subquery) in USES.iter().cartesian_product(SUBQUERIES) {
        let sql = query.replace('?', subquery);
        let (before, after) = unnested(&sql);
        let is_subquery = |node: NodeId| matches!(after.dag[node].op, Op::Exists | Op::ScalarSubquery(_) | Op::AnyRow);
        assert!(!after.dag.pre_order(after.root).any(is_subquery), "{sql}");
        assert_ids_are_defined_once(&after);
        for inputs in &databases {
            let sorted = |plan| run(plan, inputs).map(|rows| rows.into_iter().sorted().collect_vec());
            let (expected, got) = (sorted(&before), sorted(&after));
            // What no outer column decides is evaluated once, even if no row gets as far as the subquery. A full
            // join's subquery is evaluated for every row of its side.
            let is_eager = (!subquery.contains("a.k") || query.contains("FULL")) && got == Err(Failure::DivisionByZero);
            // A failure may go away, but not one that picks among rows where the subquery's value is shown.
            let may_differ = match expected {
                Err(Failure::DivisionByZero) => !matches!(got, Err(Failure::Malformed(_))),
                Err(Failure::SeveralRows) => *query != USES[0] && !matches!(got, Err(Failure::Malformed(_))),
                _ => is_eager,
            };
            compared += usize::from(expected.is_ok());
            if expected != got && !may_differ {
                wrong.push(format!("{sql}\n  expected {expected:?}\n  got {got:?}\n  on {:?}", inputs.tables));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{} queries differ:\n{}", wrong.len(), wrong.iter().take(10).join("\n"));
    assert!(compared > USES.len() * SUBQUERIES.len() * databases.len() / 2);
}

#[test]
fn a_guard_keeps_an_uncorrelated_subquery_from_failing() {
    let rows = |values: &[i128]| values.iter().map(|&value| vec![Value::Exact(value); 2]).collect_vec();
    let tables = [("a".to_string(), rows(&[1])), ("b".to_string(), rows(&[0, 1]))].into();
    let inputs = Inputs { tables, ..Inputs::default() };
    for subquery in ["SELECT y FROM b", "SELECT sum(1 / y) FROM b", "SELECT y FROM b WHERE 1 / y > 0"] {
        let (_, plan) = unnested(&format!("SELECT CASE WHEN x = 2 THEN ({subquery}) ELSE 5 END FROM a"));
        assert_eq!(run(&plan, &inputs), Ok(vec![vec![Value::Exact(5)]]), "{plan}");
    }
}

#[test]
fn a_subquery_sees_the_sign_of_each_zero() {
    let row = |ratio: f64| [vec![Value::Exact(0), Value::float(ratio)], vec![Value::Null; 4]].concat();
    let tables = [("m".to_string(), vec![row(0.0), row(-0.0)]), ("a".to_string(), vec![vec![Value::Exact(-1); 2]])];
    let inputs = Inputs { tables: tables.into(), ..Inputs::default() };
    for sql in [
        "SELECT count(*) FROM m WHERE (SELECT max(atan2(ratio, x)) FROM a) > 0",
        "SELECT (SELECT count(*) FROM m WHERE atan2(ratio, x) > 0 GROUP BY ratio) FROM a",
    ] {
        let (_, plan) = unnested(sql);
        assert_eq!(run(&plan, &inputs), Ok(vec![vec![Value::Exact(1)]]), "{plan}");
    }
}

/// Checks the joins and aggregates of a plan, from the top.
#[track_caller]
fn check(sql: &str, expected: &str) {
    let text = unnested(sql).1.to_string();
    let words = text.split_whitespace().filter(|word| word.ends_with("Join") || *word == "Aggregate");
    assert_eq!(words.collect_vec().join(" "), expected, "{text}");
}

#[test]
fn common_shapes_need_no_domain() {
    check("SELECT x FROM a WHERE EXISTS (SELECT * FROM b WHERE b.k = a.k AND y <> x)", "SemiJoin");
    check("SELECT x FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE b.k = a.k)", "AntiJoin");
    check("SELECT x FROM a WHERE x NOT IN (SELECT y FROM b)", "AntiJoin AntiJoin AntiJoin");
    check("SELECT x FROM a WHERE x = 1 OR x IN (SELECT y FROM b)", "MarkJoin");
    check("SELECT x FROM a WHERE x < (SELECT 0.2 * avg(y) FROM b WHERE b.k = a.k)", "LeftJoin Aggregate");
    check("SELECT x FROM a WHERE x < (SELECT sum(y) FROM b WHERE b.k = a.k)", "LeftJoin Aggregate");
    check("SELECT x FROM a WHERE x < (SELECT avg(y) FROM b)", "InnerJoin Aggregate");
    check("SELECT (SELECT y + 1 FROM b WHERE b.k = a.k) FROM a", "SingleJoin");
}

#[test]
fn a_value_that_is_used_twice_is_joined_once() {
    check("SELECT x FROM a WHERE (SELECT sum(y) FROM b WHERE b.k = a.k) BETWEEN k AND x", "LeftJoin Aggregate");
    let nested = format!("SELECT {}(SELECT max(y) FROM b){} FROM a", "nullif(".repeat(12), ", x)".repeat(12));
    check(&nested, "InnerJoin Aggregate");
}

#[test]
fn nested_subqueries_are_not_copied() {
    for level in [
        "(SELECT var_pop(y + ?) FROM b t# WHERE t#.k < a.k)",
        "(SELECT median(y) FILTER (WHERE y > ?) FROM b t# WHERE t#.k < t@.k)",
        "(SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY y + ?) FROM b t# WHERE t#.k < a.k)",
        "(SELECT greatest(k, ?, y) FROM b t# WHERE t#.k = 2)",
        "(SELECT DISTINCT ON (1) y + ? FROM b t# ORDER BY 1 LIMIT 1)",
        "(SELECT max(y) OVER (ORDER BY y + ? RANGE 1 PRECEDING) FROM b t# ORDER BY 1 LIMIT 1)",
        "(SELECT corr(k, y + ?) OVER () FROM b t# WHERE t#.k = t@.k)",
        "(SELECT max(n) FROM (SELECT count(DISTINCT y + ?) n FROM b t# WHERE t#.k < a.k GROUP BY ROLLUP (k, y)))",
    ] {
        let scans = |levels: usize| {
            let around = |inner: String, at: usize| {
                level.replace('#', &at.to_string()).replace('@', &(at + 1).to_string()).replace('?', &inner)
            };
            let plan = unnested(&format!("SELECT {} FROM a, c t{levels}", (0..levels).fold("1".into(), around))).1;
            plan.dag.post_order(plan.root).into_iter().filter(|&it| matches!(plan.dag[it].op, Op::Scan { .. })).count()
        };
        assert_eq!(scans(5), 7, "{level}");
    }
}
