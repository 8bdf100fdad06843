//! A query for each rule, on which the rule must fire and the answer must stay the same.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::*;
use crate::eval::random::true_facts;
use crate::node::{TableId, Value};

const CASES: &[(&str, &str)] = &[
    ("fold-constant", "SELECT CASE WHEN k IS NULL THEN 1 ELSE 2 END * 3, CASE WHEN k < 0 THEN 1 / 0 END FROM t"),
    ("null-operand", "SELECT a + NULL, f < NULL, a IS NOT DISTINCT FROM NULL FROM t"),
    ("never-null", "SELECT k IS NULL, a IS NULL, (k + a) IS NULL FROM t"),
    ("equals-self", "SELECT k = k, a = a, f = f, f IS NOT DISTINCT FROM f FROM t"),
    ("same-to-equal", "SELECT k IS NOT DISTINCT FROM n, k IS NOT DISTINCT FROM a FROM t"),
    ("constant-to-right", "SELECT 1 < a, 1 <= a, 1 > a, 1e0 >= f, 'a' = s FROM t"),
    ("decided-case", "SELECT CASE WHEN NULL THEN 1 WHEN a > 1 THEN 2 WHEN k = k THEN 3 ELSE 4 END FROM t"),
    ("decided-coalesce", "SELECT coalesce(a, NULL, k, 1 / a), coalesce(n, a) FROM t"),
    ("cast-to-own-type", "SELECT CAST(CAST(a AS BIGINT) AS INT) FROM t"),
    ("cast-of-cast", "SELECT CAST(CAST(b AS DECIMAL(9, 2)) AS SMALLINT), CAST(CAST(d AS INT) AS DECIMAL(9, 2)) FROM t"),
    ("drop-widening-cast", "SELECT sum(coalesce(CAST(n AS BIGINT), 0) + b) FROM t WHERE coalesce(n, 5000000000) < 2"),
    ("compare-in-own-scale", "SELECT a < 1.5, a <= -0.5, a > 1.5, a >= -0.5, a = 1.5, b = 1000.0, b <> 2.0 FROM t"),
    ("compare-in-own-scale", "SELECT w < TIMESTAMP '1970-01-02 12:00:00', w >= TIMESTAMP '1970-01-02' FROM t"),
    ("compare-without-float", "SELECT d < 1e-1, d <= 1e-1, d > -1e0, d >= 15e-1, n > 5e-1, a <= 1e300, a < 1e0 FROM t"),
    ("in-list-in-own-scale", "SELECT b IN (1.0, 2.0, 300.0), b IN (1.0, 2.5) FROM t"),
    ("flatten-connective", "SELECT a > 1 AND k = k AND f > 0, a > 1 OR k = k, NULL AND a > 1 FROM t"),
    ("push-not", "SELECT NOT (f < 1e0), NOT (a = 0 OR 1 / a > 0), NOT (a IS NOT NULL AND s >= 'a') FROM t"),
    ("factor-or", "SELECT (a > 1 AND b = 1) OR (f > 0 AND a > 1), b = 1 OR (b = 1 AND s = 'a') FROM t"),
    ("or-to-in-list", "SELECT a = 1 OR s = 'a' OR a IN (2, NULL) OR f = 0e0 OR f = 1e0 FROM t"),
    ("single-item-list", "SELECT a = 1 OR a IN (1, 1) FROM t"),
    ("part-of-made", "SELECT ({'x': a, 'y': s}).y, [a, n][2], [a, n][3] FROM t"),
    ("null-is-false", "SELECT k FROM t WHERE coalesce(a > 1, false) AND (b < 3) IS TRUE"),
    ("null-is-false", "SELECT t.k, u.k FROM t LEFT JOIN u ON t.a = NULL"),
    ("keep-all-rows", "SELECT a FROM t WHERE k IS NOT NULL"),
    ("no-rows", "SELECT count(*), sum(t.a) FROM t JOIN u ON t.k = u.k WHERE u.n IS NULL"),
    ("join-without-matches", "SELECT t.k, u.a, EXISTS (SELECT 1 FROM v WHERE false) FROM t LEFT JOIN u ON 1 = 2"),
    ("join-without-matches", "SELECT k FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.k IS NULL)"),
    ("drop-empty-branch", "SELECT a FROM t UNION ALL SELECT a FROM u WHERE k IS NULL"),
    ("drop-empty-branch", "SELECT a FROM t UNION ALL SELECT a FROM u WHERE k IS NULL UNION ALL SELECT n FROM v"),
    ("single-to-left", "SELECT (SELECT u.s FROM u WHERE u.q = t.a) FROM t"),
    ("left-always-matches", "SELECT t.k, u.a FROM t LEFT JOIN u ON true"),
    ("drop-unused-left-join", "SELECT t.a FROM t LEFT JOIN u ON t.a = u.q LEFT JOIN v ON t.a = v.n"),
    ("outer-to-inner", "SELECT t.k, u.k FROM t LEFT JOIN u ON t.a = u.a WHERE u.b > 1 OR u.b < t.b"),
    ("outer-to-inner", "SELECT t.k, u.k FROM t FULL JOIN u ON t.a = u.a JOIN v ON v.k = u.n"),
    ("outer-to-inner", "SELECT t.k, u.k FROM t FULL JOIN u ON t.a = u.a WHERE t.b IS NOT NULL"),
    ("left-to-anti", "SELECT t.k, u.b FROM t LEFT JOIN u ON t.a = u.a WHERE u.a IS NULL"),
    ("mark-to-semi", "SELECT k FROM (SELECT k, EXISTS (SELECT 1 FROM u WHERE u.a = t.a) AS m FROM t) WHERE m"),
    ("mark-to-semi", "SELECT m, k FROM (SELECT k, EXISTS (SELECT 1 FROM u WHERE u.a = t.a) AS m FROM t) WHERE NOT m"),
    ("semi-ignores-duplicates", "SELECT k FROM t WHERE a IN (SELECT DISTINCT n FROM u)"),
    ("merge-filters", "SELECT k FROM (SELECT * FROM t WHERE a <> 0) WHERE 6 / a > 2"),
    ("filter-into-join", "SELECT t.k, u.k FROM t, u WHERE t.a <> u.a AND 6 / (t.a - u.a) > 2"),
    ("filter-below-map", "SELECT x, y FROM (SELECT n + 1 AS x, s || s AS y FROM t) WHERE y <> '' AND x > 1"),
    ("filter-below-left-side", "SELECT u.k FROM t LEFT JOIN u ON t.a = u.a WHERE u.b IS NULL AND t.n > 0"),
    (
        "filter-below-aggregate",
        "SELECT a, count(*) FROM t GROUP BY a HAVING a > 0 AND count(*) > 1 AND 1 / (a - 1) = 0",
    ),
    ("filter-below-sort", "SELECT k FROM (SELECT k, a FROM t ORDER BY a DESC, k) WHERE a > 0"),
    (
        "filter-below-window",
        "SELECT r FROM (SELECT a, n, rank() OVER (PARTITION BY a ORDER BY n) AS r FROM t) WHERE a > 0 AND n > 0 ORDER BY r",
    ),
    ("filter-below-repeat", "SELECT k, x FROM t, unnest([a, n]) AS items(x) WHERE b > 1 AND x > 0"),
    ("filter-below-renames", "SELECT a FROM (SELECT a FROM t UNION ALL SELECT n FROM u) WHERE a > 1"),
    ("join-predicate-to-side", "SELECT t.k, u.k FROM t LEFT JOIN u ON t.a = u.a AND t.b > 1 AND u.b > 1"),
    ("join-predicate-to-side", "SELECT t.k FROM t JOIN u ON t.n = u.k + 1 AND t.b > 1 AND 1 / t.n > 0"),
    ("map-above-join", "SELECT x FROM (SELECT t.k, t.n + u.n AS x FROM t JOIN u ON t.a = u.a) JOIN v USING (k)"),
    ("limit-below-map", "SELECT x FROM (SELECT n + 1 AS x FROM (SELECT * FROM t ORDER BY a, k)) LIMIT 2"),
    ("limit-below-numbering", "SELECT k, row_number() OVER () FROM t LIMIT 1 OFFSET 1"),
    ("top-k", "SELECT k FROM (SELECT k FROM t ORDER BY f DESC, k LIMIT 3 OFFSET 1) LIMIT 3 OFFSET 1"),
    ("any-row-will-do", "SELECT k, EXISTS (SELECT 1 FROM u JOIN v ON u.a = v.a) FROM t"),
    (
        "predicate-through-key",
        "SELECT k FROM t WHERE EXISTS (SELECT 1 FROM u, v WHERE u.a = t.a AND v.a = t.a AND u.n < v.n)",
    ),
    (
        "predicate-through-key",
        "SELECT k, EXISTS (SELECT 1 FROM u JOIN v ON u.b = v.b WHERE u.n = t.n AND v.n <> t.n) FROM t",
    ),
    ("exists-in-each-factor", "SELECT k FROM t WHERE EXISTS (SELECT 1 FROM u, v WHERE u.a = t.a AND v.n > t.n)"),
    ("exists-in-each-factor", "SELECT k FROM t WHERE NOT EXISTS (SELECT 1 FROM u, v WHERE u.a = t.a AND v.n > t.n)"),
    ("exists-in-each-factor", "SELECT k, EXISTS (SELECT 1 FROM u, v WHERE u.a = t.a AND v.n > t.n) FROM t"),
    ("first-of-partition", "SELECT DISTINCT ON (a, f) k, s, f FROM t ORDER BY a, f, s DESC, k"),
    ("first-of-partition", "SELECT k, (SELECT s FROM u WHERE u.a = t.a ORDER BY f, k LIMIT 1) FROM t"),
    ("first-of-partition", "SELECT k, row_number() OVER (ORDER BY s, k) AS r FROM t QUALIFY r <= 1 AND a > 0"),
    ("groups-of-one", "SELECT k, arg_max(s, a), last(f ORDER BY b) FILTER (WHERE n > 0) FROM t GROUP BY k"),
    ("count-rows", "SELECT count(k), count(a), count(DISTINCT n) FROM t"),
    ("needless-distinct", "SELECT count(DISTINCT k), sum(DISTINCT a), max(DISTINCT f) FROM t GROUP BY n"),
    ("merge-aggregations", "SELECT count(*), count(n), sum(d) FROM t GROUP BY a"),
    ("groups-of-one", "SELECT k, count(*), count(a), sum(b), sum(d), min(s), sum(f) FROM t GROUP BY k"),
    ("drop-determined-keys", "SELECT t.a, u.s, u.f, count(*) FROM t LEFT JOIN u ON t.a = u.k GROUP BY 1, 2, 3"),
    ("drop-determined-keys", "SELECT u.k, u.q, u.s, t.a, count(*) FROM t JOIN u ON t.a = u.k GROUP BY 1, 2, 3, 4"),
    ("derive-from-or", "SELECT t.k, u.k FROM t, u WHERE (t.a = 1 AND u.b > 1) OR (t.a = 2 AND u.f < 2e0)"),
    ("transitive", "SELECT t.k, u.k, v.k FROM t JOIN u ON t.a = u.a LEFT JOIN v ON v.n = u.a WHERE t.a > 1"),
    ("order-conjuncts", "SELECT k FROM t WHERE s LIKE 'a%' AND a <> 0 AND 6 / a > 2 AND b = 1"),
    ("aggregate-before-join", "SELECT t.b, count(*), count(u.a), max(u.s) FROM t LEFT JOIN u ON t.a = u.n GROUP BY 1"),
    ("aggregate-before-join", "SELECT u.s, sum(t.d), min(u.f) FROM t JOIN u ON t.n = u.a GROUP BY 1"),
];

#[test]
fn every_rule_has_a_case() {
    let rules = [super::super::rules::deriving(), super::super::rules::finishing()].concat();
    let rules: BTreeSet<_> = rules.iter().map(|rule| rule.name).collect();
    assert_eq!(rules, CASES.iter().map(|(rule, _)| *rule).collect());
}

#[test]
fn each_rule_fires_on_its_case_and_keeps_the_answer() {
    let unfired = |(rule, sql): &&(&str, &str)| {
        let (plan, fired) = (normalized(sql), RefCell::new(0));
        for_all(40, |random| {
            let inputs = random.tables();
            let tables = plan.scanned_fields().into_keys();
            let facts = tables.map(|table| (table, true_facts(&inputs.tables[&plan.dag[table].name]))).collect();
            for (rewritten, report) in [optimize(&plan, &facts).unwrap(), with_alternatives(&plan, &facts)] {
                let compared = check_same(&plan, &rewritten, &inputs);
                let applied = report.stages.iter().any(|stage| stage.fired.contains_key(rule));
                *fired.borrow_mut() += usize::from(compared && applied);
            }
        });
        fired.into_inner() < 5
    };
    let unfired =
        CASES.iter().filter(unfired).map(|(rule, sql)| format!("{rule}: {sql}\n{}", normalized(sql))).join("\n");
    assert!(unfired.is_empty(), "too seldom exercised:\n{unfired}");
}

#[test]
fn what_tells_zeros_apart_does_not_cross_a_grouping() {
    let row = |f: f64| FIELDS.map(|(name, _)| if name == "f" { Value::float(f) } else { Value::Null }).to_vec();
    let tables = [("t".to_string(), vec![row(-1.0)]), ("u".to_string(), [0.0, -0.0, -0.0, 0.0].map(row).to_vec())];
    let inputs = Inputs { tables: tables.into(), ..Inputs::default() };
    for sql in [
        "SELECT count(*) FROM u GROUP BY f HAVING atan2(f, -1e0) > 0",
        "SELECT count(*) FROM t JOIN u ON atan2(u.f, t.f) > 0 GROUP BY t.f",
    ] {
        let plan = normalized(sql);
        let known = |table: TableId| {
            let mut facts = true_facts(&inputs.tables[&plan.dag[table].name]);
            facts.columns.values_mut().for_each(|column| column.distinct = Some(1.0));
            (table, facts)
        };
        let facts = plan.scanned_fields().into_keys().map(known).collect();
        let optimized = optimize(&plan, &facts).unwrap().0;
        assert!(check_same(&plan, &optimized, &inputs));
        check_same(&plan, &with_alternatives(&optimized, &facts).0, &inputs);
    }
}
