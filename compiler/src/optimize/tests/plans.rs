//! Checks which plans the optimiser chooses, and that large queries stay within its bounds.

use super::*;
use crate::eval::random::true_facts;
use crate::facts::{ColumnFacts, TableFacts};
use crate::node::{JoinKind, NodeId, Op, Range};

/// `t` has 10 million rows, `u` 100,000 and `v` 100. `k` is a table's key, and `a` refers to that of the next.
fn large(plan: &Plan) -> Facts {
    let table = |name: &str| {
        let (rows, referred) =
            [(10_000_000, 100_000), (100_000, 100), (100, 10)][usize::from(name.as_bytes()[0] - b't')];
        let column = |values: u64| ColumnFacts {
            never_null: true,
            range: Some(Range::new(1, values.into())),
            unique: values == rows,
            distinct: Some(values as f64),
            ..ColumnFacts::default()
        };
        let columns = [(0, column(rows)), (2, column(50)), (3, column(referred)), (5, column(50))].into();
        TableFacts { rows: Some(rows), resident: true, typical_rows: None, columns }
    };
    plan.scanned_fields().into_keys().map(|id| (id, table(&plan.dag[id].name))).collect()
}

fn optimized(sql: &str) -> (Plan, Report) {
    let plan = normalized(sql);
    optimize(&plan, &large(&plan)).unwrap()
}

/// The relations of a plan on one line, without maps and expressions.
fn outline(plan: &Plan, relation: NodeId) -> String {
    let node = &plan.dag[relation];
    let inputs = node.children.iter().filter(|&&child| plan.dag[child].op.is_relation());
    let inputs = inputs.map(|&input| outline(plan, input)).join(", ");
    match &node.op {
        Op::Scan { table, .. } => plan.dag[*table].name.clone(),
        Op::Map | Op::Output { .. } => inputs,
        _ => format!("{}({inputs})", plan.dag.relation_text(relation).split(' ').next().unwrap()),
    }
}

fn check(sql: &str, expected: &str) {
    let (plan, report) = optimized(sql);
    assert_eq!(outline(&plan, plan.root), expected, "\n{plan}{report}");
}

#[test]
fn small_selective_joins_come_first_and_cross_products_never() {
    check(
        "SELECT sum(t.d) FROM t, v, u WHERE t.a = u.k AND u.a = v.k AND v.n = 1",
        "Aggregate(InnerJoin(t, InnerJoin(u, Filter(v))))",
    );
}

#[test]
fn a_semi_join_goes_where_it_is_cheapest() {
    check(
        "SELECT sum(t.d) FROM t, u WHERE t.a = u.k AND u.a IN (SELECT k FROM v WHERE n = 1)",
        "Aggregate(InnerJoin(t, SemiJoin(u, Filter(v))))",
    );
    check(
        "SELECT count(*) FROM t, u WHERE t.a = u.k AND u.n = 1 AND EXISTS (SELECT 1 FROM t x WHERE x.k = t.k + 1)",
        "Aggregate(SemiJoin(InnerJoin(t, Filter(u)), t))",
    );
}

#[test]
fn aggregation_goes_before_a_join_only_where_that_pays() {
    check("SELECT u.k, count(t.k) FROM u LEFT JOIN t ON t.a = u.k GROUP BY u.k", "LeftJoin(u, Aggregate(t))");
    check(
        "SELECT u.a, sum(t.d) FROM t JOIN u ON t.a = u.k WHERE u.n = 1 GROUP BY u.a",
        "Aggregate(InnerJoin(t, Filter(u)))",
    );
}

#[test]
fn a_shared_relation_stays_one_node_with_the_columns_of_all_its_uses() {
    let (plan, _) = optimized(
        "WITH g AS (SELECT a, sum(d) AS x, min(n) AS y, max(f) AS unused FROM t GROUP BY a)
         SELECT p.x, q.y FROM g p JOIN g q ON p.a = q.a + 1 WHERE p.a < 10",
    );
    let aggregates = plan.dag.pre_order(plan.root).filter(|&node| matches!(plan.dag[node].op, Op::Aggregate { .. }));
    assert_eq!(aggregates.map(|node| plan.dag.output_columns(node).len()).collect_vec(), [3], "{plan}");
    assert_eq!(plan.scanned_fields().into_values().flatten().collect_vec(), [2, 3, 5]);
}

#[test]
fn other_constants_give_the_same_plan() {
    let shapes = [(5, 20), (0, 45), (900, 10)].map(|(n, d)| {
        let (plan, _) = optimized(&format!("SELECT k FROM t WHERE n = {n} AND a <> 7 AND d < 0.{d:02}"));
        let filter = plan.dag.pre_order(plan.root).find(|&node| plan.dag[node].op == Op::Filter).unwrap();
        plan.dag.expression_shape(plan.dag[filter].children[1])
    });
    assert!(shapes.iter().all_equal(), "{shapes:?}");
}

#[test]
fn an_expression_that_may_fail_keeps_its_source_span() {
    let sql = "SELECT x FROM (SELECT t.k / (u.b + (1 - 1)) AS x, u.n FROM t LEFT JOIN u ON t.a = u.k) WHERE n > 1";
    let spans = [normalized(sql), optimized(sql).0].map(|plan| {
        let is_division =
            |&node: &NodeId| matches!(plan.dag[node].op, Op::Arithmetic(crate::node::Arithmetic::Divide, _));
        plan.dag.span(plan.dag.pre_order(plan.root).find(is_division).unwrap())
    });
    assert!(spans[0].is_some() && spans[0] == spans[1], "{spans:?}");
}

#[test]
fn a_key_that_may_fail_stays_first_in_its_join() {
    let (plan, _) = optimized("SELECT 1 FROM t JOIN u ON t.a = u.k JOIN v ON 9 / u.q = v.k AND u.d < v.d");
    let join = plan.dag.pre_order(plan.root).find(|&node| matches!(plan.dag[node].op, Op::Join(_))).unwrap();
    assert_eq!(plan.dag.expression_shape(plan.dag[join].children[2]), "? / q = k AND d < d");
}

fn chain(tables: usize) -> String {
    let from = (0..tables).map(|at| format!("{} x{at}", TABLES[at % 3])).join(", ");
    let links = (1..tables).map(|at| format!("x{}.{} = x{at}.k", at / 2, ["k", "n"][at % 2])).join(" AND ");
    format!("SELECT x0.s, x{}.d FROM {from} WHERE {links} AND x1.k < 2", tables - 1)
}

#[test]
fn large_queries_saturate() {
    let queries = [
        format!("SELECT k FROM t WHERE a IN ({})", (0..10_000).join(", ")),
        format!("SELECT k FROM t WHERE {}", (0..1000).map(|at| format!("a = {at}")).join(" OR ")),
        format!(
            "SELECT 1 FROM t, u WHERE {}",
            (0..1000).map(|at| format!("t.a = u.k AND t.n = {at} AND u.n > {at}")).join(" OR ")
        ),
        chain(12),
        chain(30),
        chain(70),
    ];
    for sql in queries {
        let plan = normalized(&sql);
        let (plan, report) = optimize(&plan, &large(&plan)).unwrap();
        assert!(report.stages.iter().all(|stage| stage.stop == StopReason::Saturated), "{report}");
        let is_cross = |node: NodeId| {
            plan.dag[node].op == Op::Join(JoinKind::Inner) && plan.dag.conjuncts(plan.dag[node].children[2]).is_empty()
        };
        assert!(!plan.dag.pre_order(plan.root).any(is_cross), "{plan}");
    }
}

#[test]
fn greedy_join_orders_keep_the_answer() {
    // Written so that the interpreter never forms the product of all the tables.
    let joins = (1..16).map(|at| {
        let kind = if at % 5 == 0 { "LEFT JOIN" } else { "JOIN" };
        format!("{kind} {} x{at} ON x{}.{} = x{at}.k", TABLES[at % 3], at / 3, ["k", "n"][at % 2])
    });
    let sql = format!("SELECT x0.s, x5.k, x14.d, x15.a FROM t x0 {} WHERE x3.k <= x7.k + 1", joins.format(" "));
    let plan = normalized(&sql);
    for_all(20, |random| {
        let inputs = random.tables();
        let tables = plan.scanned_fields().into_keys();
        let facts = tables.map(|table| (table, true_facts(&inputs.tables[&plan.dag[table].name]))).collect();
        assert!(check_same(&plan, &optimize(&plan, &facts).unwrap().0, &inputs));
    });
}
