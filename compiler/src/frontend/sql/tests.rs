//! What names and clauses mean. The `names` fuzzer tries their combinations.

use crate::frontend::bind_sql;
use crate::frontend::tests::{Tables, check, check_errors};

#[test]
fn natural_joins() {
    check(&[
        ("SELECT * FROM c NATURAL LEFT JOIN (SELECT y FROM b WHERE y < 0) t", "3 7 NULL; 4 8 NULL"),
        ("SELECT * FROM (SELECT y FROM b WHERE y < 0) t NATURAL FULL JOIN c", "NULL 3 7; NULL 4 8"),
        ("SELECT * FROM c NATURAL JOIN (SELECT 1 AS one) t", "3 7 1; 4 8 1"),
        (
            "SELECT * FROM (VALUES (1, 2, 3)) t(n, g, h) NATURAL JOIN (VALUES (1)) u(n) \
             JOIN (VALUES (3, 4, 2)) c(h, m, g) USING (h, g)",
            "3 2 1 4",
        ),
    ]);
}

#[test]
fn a_position_means_its_select_item() {
    let rows = "(VALUES (1, 10), (2, 10), (2, 30), (3, 10)) t(k, x)";
    check(&[
        ("SELECT k, z FROM c ORDER BY (2) DESC", "4 8; 3 7"),
        (&format!("SELECT count(*) FROM (SELECT DISTINCT ON (2) k AS x, x AS y FROM {rows})"), "2"),
        (&format!("SELECT DISTINCT ON (2) k AS x, x AS y FROM {rows} ORDER BY 2, 1"), "1 10; 2 30"),
        (&format!("SELECT DISTINCT ON ((2)) k, x FROM {rows} ORDER BY 2, 1 DESC"), "3 10; 2 30"),
    ]);
}

#[test]
fn a_name_means_the_nearest_query_that_has_it() {
    check(&[
        ("SELECT (SELECT count(*) FROM b JOIN c USING (k) WHERE k = 3) FROM a", "1; 1; 1; 1"),
        ("SELECT (SELECT max(k) FROM b FULL JOIN c USING (k)) FROM a", "4; 4; 4; 4"),
        ("SELECT (SELECT (SELECT k) FROM b JOIN c USING (k)) FROM a", "3; 3; 3; 3"),
        ("SELECT (SELECT k) FROM b FULL JOIN c USING (k)", "2; 3; 4; NULL"),
        ("SELECT z FROM b RIGHT JOIN c USING (k) WHERE EXISTS (SELECT 1 FROM m WHERE id = k - 2 AND id > 1)", "8"),
        ("SELECT (SELECT (SELECT a.x) FROM (SELECT k FROM a) LIMIT 1) FROM a", "10; 20; 20; 30"),
        ("SELECT (SELECT max(k + a.k) FROM (SELECT k FROM a)) FROM a", "3; 4; 4; NULL"),
        ("SELECT (SELECT max(v) FROM c t, b JOIN LATERAL (SELECT t.k v) l ON true) FROM a t", "4; 4; 4; 4"),
        ("SELECT (SELECT max(v) FROM c t, (b CROSS JOIN LATERAL (SELECT t.k v) l) j) FROM a t", "4; 4; 4; 4"),
        ("SELECT (SELECT max(v) FROM c, LATERAL (SELECT k + x v) l) FROM a", "14; 24; 24; 34"),
        ("SELECT (SELECT max(v) FROM c t, (SELECT t.k v) l) FROM a t", "1; 2; 2; NULL"),
        ("SELECT (SELECT (SELECT t.k) FROM b t WHERE y = 0) + t.k FROM c t", "6; 7"),
        ("SELECT (WITH t AS (SELECT a.x v) SELECT (SELECT v FROM t) FROM a u WHERE x = 30) FROM a", "10; 20; 20; 30"),
        ("SELECT (WITH t AS (SELECT a.x v) SELECT (SELECT v FROM t) FROM a WHERE x = 30) FROM a", "10; 20; 20; 30"),
    ]);
    let ambiguous = "column `k` is ambiguous (put its table's name before it) @ k";
    check_errors(&[
        ("SELECT (SELECT count(*) FROM b, c WHERE k = 3) FROM a", ambiguous),
        ("SELECT (SELECT (SELECT k) FROM b, c) FROM a", ambiguous),
    ]);
}

#[test]
fn merged_keys_and_hidden_columns_are_not_ambiguous() {
    check(&[
        ("SELECT k, z FROM b JOIN c USING (k) JOIN b d USING (k) WHERE k = 3", "3 7"),
        ("SELECT k FROM a FULL JOIN b USING (k) FULL JOIN c USING (k) WHERE k > 2 ORDER BY k DESC", "4; 3"),
        (
            "SELECT count(*) FROM a FULL JOIN b USING (k) FULL JOIN c USING (k) GROUP BY k HAVING k > 1 ORDER BY k",
            "2; 1; 1",
        ),
        ("SELECT -z AS z FROM c ORDER BY c.z", "-7; -8"),
        ("SELECT -z AS z FROM c ORDER BY c.z + 1 DESC, z", "-8; -7"),
        ("SELECT sum(x) AS k FROM a GROUP BY a.k ORDER BY a.k", "10; 40; 30"),
        ("SELECT -sum(x) AS x FROM a GROUP BY k ORDER BY max(a.x)", "-10; -40; -30"),
        ("SELECT k + 1 AS k FROM c GROUP BY k + 1 ORDER BY (c.k + 1) * -1", "5; 4"),
        ("SELECT c.k FROM b FULL JOIN c USING (k) WHERE k > 0 ORDER BY b.k", "NULL; 3; 4"),
    ]);
}

#[test]
fn aliases_cannot_make_a_select_list_grow_exponentially() {
    let items: String = (0..60).map(|at| format!(", x{at} + x{at} AS x{}", at + 1)).collect();
    let error = bind_sql(&format!("SELECT x AS x0{items} FROM a"), &Tables).err().map(|error| error.to_string());
    assert!(error.is_some_and(|error| error.contains("over 500 parts")));
}

#[test]
fn question_marks_are_numbered_in_order() {
    let [marks, numbers] = ["k > ? AND x < ? + 1", "k > $1 AND x < $2 + 1"]
        .map(|filter| bind_sql(&format!("SELECT k FROM a WHERE {filter}"), &Tables).unwrap().to_string());
    assert_eq!(marks, numbers);
}

#[test]
fn a_star_stands_beside_anything() {
    check(&[
        ("SELECT *, -k AS k, c.* FROM c ORDER BY c.k DESC", "4 8 -4 4 8; 3 7 -3 3 7"),
        ("SELECT b.*, * FROM b RIGHT JOIN c USING (k)", "3 0 3 0 7; NULL NULL 4 NULL 8"),
        ("SELECT t.* FROM c, LATERAL (SELECT c.*, * FROM b WHERE b.k = c.k) t", "3 7 3 0"),
        ("SELECT * EXCLUDE (b.k) REPLACE (y + z AS y) FROM b JOIN c ON b.k = c.k", "7 3 7"),
        ("SELECT *, count(*) FROM c GROUP BY ROLLUP ((1, 2))", "3 7 1; 4 8 1; NULL NULL 2"),
        ("SELECT b.* EXCLUDE (k, y), * EXCLUDE (k, k) FROM b JOIN c USING (k)", "0 7"),
        ("SELECT * FROM (VALUES (1, 2, 3, 4)) t(p, q, r, s) JOIN (VALUES (3, 2)) u(r, q) USING (r, q)", "3 2 1 4"),
        ("SELECT * FROM b LEFT SEMI JOIN c USING (k)", "3 0"),
    ]);
}

#[test]
fn tables_columns_and_ctes_may_share_a_name() {
    check(&[
        ("SELECT (SELECT max(y) FROM b WHERE k = k.k) FROM c k", "0; NULL"),
        ("SELECT z, k FROM c t(z, k)", "3 7; 4 8"),
        (r#"WITH "C" AS (SELECT 1 z) SELECT z FROM c"#, "7; 8"),
        ("SELECT n, z FROM c t(n)", "3 7; 4 8"),
        ("WITH c AS (SELECT z FROM c) SELECT * FROM (WITH c AS (SELECT -z FROM c) SELECT * FROM c) t", "-7; -8"),
        ("SELECT (SELECT sum(y) AS z FROM b HAVING z = 7) FROM c", "50; NULL"),
        ("SELECT (SELECT row_number() OVER (ORDER BY y) AS z FROM b QUALIFY z = 2) FROM c", "2; 2"),
    ]);
}

#[test]
fn a_merged_column_has_the_type_of_the_side_that_gives_it() {
    let query =
        |kind: &str| format!("SELECT k / 2 FROM (SELECT * FROM (SELECT 3 k) t {kind} JOIN (SELECT 3e0 k) u USING (k))");
    check(&[(&query("INNER"), "1"), (&query("LEFT"), "1"), (&query("RIGHT"), "1.5"), (&query("FULL"), "1.5")]);
}

#[test]
fn a_constant_item_is_no_position() {
    check(&[
        ("SELECT 2 AS n, count(*) FROM c GROUP BY n", "2 2"),
        ("SELECT 5, count(*) FROM c GROUP BY 1", "5 2"),
        ("SELECT 'all', count(*) FROM c WHERE k < 0 GROUP BY ALL", "'all' 0"),
        ("SELECT (SELECT k) + 1, count(*) FROM c GROUP BY ALL", "4 1; 5 1"),
        ("SELECT k + 1, count(*) FROM c GROUP BY ALL ORDER BY -(k + 1)", "5 1; 4 1"),
    ]);
}

#[test]
fn an_order_after_parentheses_keeps_the_one_within() {
    let firsts = "SELECT DISTINCT ON (k) k, x FROM (VALUES (1, 10), (1, 30), (2, 20)) t(k, x) ORDER BY k, x DESC";
    check(&[
        (&format!("({firsts}) ORDER BY k"), "1 30; 2 20"),
        ("(SELECT k FROM c) ORDER BY z DESC", "4; 3"),
        ("(SELECT x FROM a ORDER BY x LIMIT 2) ORDER BY 2 - x", "20; 10"),
    ]);
}

#[test]
fn errors_show_the_names_that_the_user_wrote() {
    let alias = "give each table an alias of its own";
    check_errors(&[
        ("SELECT b.x FROM a, b", "unknown column `b.x` (did you mean `a.x`?) @ b.x"),
        ("SELECT b.k FROM (b JOIN c USING (k)) j", "unknown column `b.k` (did you mean `j.k`?) @ b.k"),
        ("SELECT 1 FROM a, (SELECT x) t", "unknown column `x` @ x"),
        ("SELECT n FROM a t(k, n) GROUP BY k", "column `t.n` must be in GROUP BY or in an aggregate @ n"),
        (
            "SELECT k n, x n FROM a ORDER BY n",
            "`n` is ambiguous: several select items have it (write the item's position) @ n",
        ),
        ("SELECT k FROM a ORDER BY 2", "the key 2 is not the position of a select item @ 2"),
        ("SELECT sum(x) s FROM a GROUP BY s", "a key of GROUP BY cannot have an aggregate or a window function @ s"),
        ("SELECT 1 FROM a, a", &format!("FROM has two tables named `a` ({alias}) @ a")),
        ("SELECT 1 FROM a JOIN b USING (x)", "the right side of the join has no column named `x` @ x"),
        (
            "SELECT 1 FROM a CROSS JOIN b NATURAL JOIN c",
            "the left side of the join has several columns named `k` @ NATURAL",
        ),
        ("SELECT 1 FROM a t(p, q, r)", "`t` is given 3 names for 2 columns @ t"),
        (
            "SELECT DISTINCT k FROM a ORDER BY x",
            "after SELECT DISTINCT, ORDER BY can use only the select items @ ORDER",
        ),
        ("SELECT * EXCLUDE (k, x) FROM a", "the select list has no columns @ *"),
        ("SELECT t.* FROM a", "FROM has no table `t` @ t"),
        ("SELECT nested.part FROM m", "column `nested` of type List(Struct()) @ nested.part"),
        ("WITH t AS (SELECT 1), t AS (SELECT 2) SELECT 3", "WITH defines `t` twice @ t"),
    ]);
}

#[test]
fn an_order_after_parentheses_sees_the_tables_within() {
    check(&[
        ("(SELECT k FROM c LIMIT 5) ORDER BY z DESC", "4; 3"),
        ("(SELECT k FROM a ORDER BY x LIMIT 2) ORDER BY a.x DESC", "2; 1"),
        ("(WITH t AS (SELECT * FROM c) SELECT k FROM t) ORDER BY t.z DESC", "4; 3"),
        ("(SELECT -z AS z FROM c LIMIT 5) ORDER BY z + 0", "-8; -7"),
    ]);
}

#[test]
fn an_expression_is_the_same_in_any_spelling() {
    check(&[
        ("SELECT (k) + 1 AS n, (c.K + (1)) AS n FROM c ORDER BY n DESC", "5 5; 4 4"),
        ("SELECT ABS(k::int) AS n, abs(CAST(k AS INTEGER)) AS n FROM c ORDER BY n DESC", "4 4; 3 3"),
        ("SELECT (k > 3 AND z > 0) AND true FROM c GROUP BY k > 3 AND z > 0", "false; true"),
        ("SELECT k FROM b FULL JOIN c USING (k) WHERE k > 2 GROUP BY coalesce(b.k, c.k)", "3; 4"),
    ]);
}

#[test]
fn keys_of_grouping_sets() {
    check(&[
        ("SELECT (SELECT k), count(*) FROM c GROUP BY ROLLUP ((SELECT k))", "3 1; 4 1; NULL 2"),
        ("SELECT count(*) FROM c GROUP BY CUBE (z, (SELECT 1))", "1; 1; 1; 1; 2; 2"),
        ("SELECT p, q FROM (SELECT k p, k q FROM c WHERE k = 3) GROUP BY ROLLUP (p, q)", "3 3; 3 NULL; NULL NULL"),
        ("SELECT 1, sum(z) + 1 FROM c GROUP BY ROLLUP (1)", "1 16; NULL 16"),
    ]);
}

#[test]
fn having_alone_makes_one_group() {
    check(&[
        ("SELECT 1 FROM a HAVING true", "1"),
        ("SELECT 1 FROM a WHERE false HAVING 1 < 2", "1"),
        ("SELECT 1 FROM a HAVING false", ""),
    ]);
    check_errors(&[("SELECT k FROM a HAVING true", "column `a.k` must be in GROUP BY or in an aggregate @ k")]);
}

#[test]
fn a_pattern_may_have_no_escape_character() {
    check(&[
        (
            r"SELECT 'a\b' LIKE 'a\_' ESCAPE '', 'a_' LIKE 'a\_' ESCAPE '', 'a\' SIMILAR TO 'a\' ESCAPE ''",
            "true false true",
        ),
        (r"SELECT 'a\b' LIKE p ESCAPE '' FROM (VALUES ('a\%'), ('a\\b')) t(p)", "true; false"),
    ]);
}

#[test]
fn an_interval_may_be_written_as_on_a_clock() {
    check(&[
        (
            "SELECT epoch(INTERVAL '01:30:00'), epoch(INTERVAL '-1:30'), epoch(INTERVAL '1 day 100:00:01')",
            "5400 -5400 446401",
        ),
        ("SELECT epoch(INTERVAL '01:30.5'), epoch('0:0:1.25'::interval)", "90.500 1.250"),
    ]);
    check_errors(&[("SELECT now() + INTERVAL '1:60'", "'1:60' is not a valid interval @ INTERVAL '1:60'")]);
}

#[test]
fn only_what_means_the_same_is_shared() {
    let total = "(SELECT sum(v) FROM t)";
    check(&[
        (&format!("SELECT (WITH t AS (SELECT 1 v) SELECT {total}), (WITH t AS (SELECT 2 v) SELECT {total})"), "1 2"),
        (
            "SELECT (SELECT sum(y + z) FROM b) FROM c UNION ALL SELECT (SELECT sum(y + z) FROM b) FROM (SELECT 0 z)",
            "50; 71; 74",
        ),
        ("SELECT (WITH t AS (SELECT z + 1 v) SELECT p.v + q.v FROM t p, t q) FROM c", "16; 18"),
    ]);
    check_errors(&[("WITH t AS (SELECT q FROM a) SELECT 1", "unknown column `q` @ q")]);
}
