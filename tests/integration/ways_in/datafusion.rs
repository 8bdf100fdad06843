//! Plans from DataFusion's own binder and optimiser give the answers of their SQL.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{JoinType, NullEquality, Result, TableReference};
use datafusion_expr::logical_plan::builder::LogicalTableSource;
use datafusion_expr::planner::{ContextProvider, ExprPlanner};
use datafusion_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, Volatility, WindowUDF,
    col, create_udf, lit, table_scan,
};
use datafusion_optimizer::{Analyzer, Optimizer, OptimizerContext};
use datafusion_sql::parser::DFParser;
use datafusion_sql::planner::{ParserOptions, SqlToRel};
use planfuse_benches::tpch;

use super::*;
use crate::tpch::SCALE;

tests![
    datafusion_plans_mean_what_their_sql_does,
    datafusion_plans_of_tpch_are_right,
    datafusion_scans_and_joins_are_honoured,
    a_datafusion_plan_that_we_would_get_wrong_is_refused,
];

/// DataFusion, with the schemas of a session's tables.
struct Planner<'a>(&'a Session, ConfigOptions, Vec<Arc<dyn ExprPlanner>>);

fn source(session: &Session, name: &str) -> Arc<dyn TableSource> {
    Arc::new(LogicalTableSource::new(session.sql(&format!("SELECT * FROM {name}")).unwrap().schema()))
}

impl ContextProvider for Planner<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        // The binder asks for the names of CTEs too.
        match self.0.table_names().iter().any(|known| known == name.table()) {
            true => Ok(source(self.0, name.table())),
            false => datafusion_common::plan_err!("no table {name}"),
        }
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.2
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let mut all = datafusion_functions::all_default_functions().into_iter();
        all.find(|it| it.name() == name || it.aliases().iter().any(|alias| alias == name))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        datafusion_functions_aggregate::all_default_aggregate_functions().into_iter().find(|it| it.name() == name)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        datafusion_functions_window::all_default_window_functions().into_iter().find(|it| it.name() == name)
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.1
    }

    fn udf_names(&self) -> Vec<String> {
        vec![]
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        vec![]
    }

    fn udaf_names(&self) -> Vec<String> {
        vec![]
    }

    fn udwf_names(&self) -> Vec<String> {
        vec![]
    }
}

fn bound(session: &Session, sql: &str) -> Result<LogicalPlan> {
    let planners: Vec<Arc<dyn ExprPlanner>> = vec![
        Arc::new(datafusion_functions::core::planner::CoreFunctionPlanner::default()),
        Arc::new(datafusion_functions::datetime::planner::DatetimeFunctionPlanner),
        Arc::new(datafusion_functions::unicode::planner::UnicodeFunctionPlanner),
        Arc::new(datafusion_functions_aggregate::planner::AggregateFunctionPlanner),
    ];
    let planner = Planner(session, ConfigOptions::default(), planners);
    let binder = SqlToRel::new_with_options(&planner, ParserOptions::new().with_parse_float_as_decimal(true));
    binder.statement_to_plan(DFParser::parse_sql(sql)?.remove(0).unwrap())
}

/// As it was bound, and after the analyser and the optimiser.
fn plans(session: &Session, sql: &str) -> Result<[LogicalPlan; 2]> {
    let bound = bound(session, sql)?;
    let coerced = Analyzer::new().execute_and_check(bound.clone(), &ConfigOptions::default(), |_, _| {})?;
    Ok([bound, Optimizer::new().optimize(coerced, &OptimizerContext::new(), |_, _| {})?])
}

fn check(session: &Session, sql: &str, context: &ExecutionContext) {
    for plan in plans(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}")) {
        assert_agrees(session.datafusion(&plan), session, sql, context);
    }
}

fn datafusion_plans_mean_what_their_sql_does(context: &ExecutionContext) -> Outcome {
    let session = session();
    for sql in [
        "SELECT s, a + b FROM t WHERE b > 4 AND s LIKE 'A%' OR a IS NULL",
        "SELECT b FROM t LIMIT 2 OFFSET 1",
        "SELECT s FROM t ORDER BY b DESC NULLS LAST, a LIMIT 3",
        "SELECT count(*) FROM t",
        "SELECT count(*), max(a) FROM t WHERE false",
        "SELECT 1 + 2, upper('a'), DATE '2020-01-31' + INTERVAL '1' MONTH",
        "SELECT a + b + 1, (a + b) * 2, coalesce(s, 'none'), CASE a WHEN 1 THEN 0.5 ELSE b END FROM t",
        "SELECT a, count(DISTINCT b), sum(b) FILTER (WHERE b > 0), avg(b), stddev(b) FROM t GROUP BY a HAVING count(*) < 9",
        "SELECT s, count(DISTINCT a) FROM t GROUP BY s",
        "SELECT a, s, count(*) FROM t GROUP BY ROLLUP (a, s)",
        "SELECT a, s, sum(b) FROM t GROUP BY GROUPING SETS ((s), (a, s), (s))",
        "SELECT a, s, max(b) FROM t GROUP BY CUBE (a, s)",
        "SELECT DISTINCT a, s FROM t",
        "SELECT b, rank() OVER (PARTITION BY s ORDER BY b), sum(a) OVER (), lag(b, 1, 0) OVER (ORDER BY b) FROM t",
        "SELECT b, count(*) OVER (ORDER BY b RANGE BETWEEN 5 PRECEDING AND 1 FOLLOWING) FROM t",
        "SELECT x, max(x) OVER (ORDER BY x ROWS 1 PRECEDING), count(*) OVER (ORDER BY x RANGE 4.5 PRECEDING) FROM u",
        "SELECT a, count(*) OVER (ORDER BY d RANGE INTERVAL '1 day' PRECEDING) \
         FROM (VALUES (1, DATE '2020-01-01'), (2, DATE '2020-01-02'), (3, DATE '2020-01-04')) v(a, d)",
        "SELECT * FROM (VALUES (1, 'a'), (2.5, NULL)) v(n, w)",
        "SELECT t.a, x FROM t JOIN u ON t.a = u.a AND x < b",
        "SELECT t.a, u.a FROM t FULL JOIN u ON t.a + 1 = u.a",
        "SELECT b, x FROM t RIGHT JOIN u USING (a)",
        "SELECT b, x FROM t JOIN u ON t.a IS NOT DISTINCT FROM u.a",
        "SELECT p.b, q.b FROM t p, t q WHERE p.a = q.a + 1",
        "SELECT b FROM t WHERE a IN (SELECT a FROM u)",
        "SELECT b FROM t WHERE a NOT IN (SELECT a FROM u)",
        "SELECT b FROM t WHERE a NOT IN (SELECT a FROM u WHERE x < 5)",
        "SELECT b FROM t WHERE a NOT IN (SELECT a FROM u WHERE x < b)",
        "SELECT b FROM t WHERE 3 NOT IN (SELECT a FROM u WHERE u.a = t.a)",
        "SELECT b FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.a = t.a)",
        "SELECT b FROM t WHERE b = 10 OR EXISTS (SELECT 1 FROM u WHERE u.a = t.a AND x < b)",
        "SELECT b FROM t WHERE b = 10 OR a NOT IN (SELECT a FROM u WHERE x < b)",
        "SELECT a, a IN (SELECT a FROM u WHERE x < 5), a IN (SELECT a FROM u) AS n FROM t",
        "SELECT b FROM t WHERE b > ALL (SELECT a FROM u WHERE a > 0)",
        "SELECT a, (SELECT count(*) FROM u WHERE u.a = t.a), (SELECT max(x) FROM u) FROM t",
        "SELECT b, n FROM t, LATERAL (SELECT count(*) n FROM u WHERE u.a = t.a) c",
        "WITH c AS (SELECT a, sum(b) n FROM t GROUP BY a) SELECT p.a FROM c p, c q WHERE p.n = q.n + 7 AND p.n = (SELECT max(n) FROM c)",
        "SELECT a FROM t UNION ALL SELECT a FROM u UNION ALL SELECT 7",
        "SELECT a FROM t UNION SELECT a FROM u",
        "SELECT a FROM t INTERSECT SELECT a FROM u",
        "SELECT a FROM t EXCEPT SELECT a FROM u EXCEPT SELECT 1",
    ] {
        check(&session, sql, context);
    }
    for sql in [
        "SELECT a, s, grouping(s, a) FROM t GROUP BY CUBE (a, s)",
        "SELECT DISTINCT ON (s) s, b FROM t ORDER BY s, b DESC",
    ] {
        assert_agrees(session.datafusion(&bound(&session, sql)?), &session, sql, context);
    }
    for plan in plans(&session, r#"SELECT CAST(x AS INT) AS "N:1", a FROM u WHERE a = $1"#)? {
        let query = session.datafusion(&plan)?.bind("1", 2);
        assert_eq!((answer(&query, context)?.as_str(), query.schema().field(0).name().as_str()), ("1 2; -2 2", "N:1"));
    }
    Ok(())
}

fn datafusion_plans_of_tpch_are_right(context: &ExecutionContext) -> Outcome {
    let session = Mode::named("resident").session();
    for (name, schema, batches) in tpch::tables(SCALE) {
        session.register(name, planfuse::Table::from_batches(schema, batches))?;
    }
    tpch::queries(SCALE).iter().for_each(|(_, sql)| check(&session, sql, context));
    Ok(())
}

fn datafusion_scans_and_joins_are_honoured(context: &ExecutionContext) -> Outcome {
    let session = session();
    let ask = |plan: Result<LogicalPlanBuilder>| -> Result<String, Failed> {
        Ok(rows(&session.datafusion(&plan?.build()?)?, context)?.into_iter().sorted().join("; "))
    };
    let scan = |name: &str| LogicalPlanBuilder::scan(name, source(&session, name), None);

    let pushed = LogicalPlanBuilder::scan("t", source(&session, "t"), Some(vec![2]))?.build()?;
    let LogicalPlan::TableScan(mut pushed) = pushed else { unreachable!() };
    pushed.filters = vec![col("t.b").gt(lit(0)), col("a").is_not_null()];
    for (skip, fetch, expected) in [(None, Some(2), "A%; ab"), (Some(1), None, "A%; A%")] {
        (pushed.skip, pushed.fetch) = (skip, fetch);
        assert_eq!(ask(Ok(LogicalPlan::TableScan(pushed.clone()).into()))?, expected);
    }
    let other_order =
        Schema::new(vec![Field::new("B", DataType::Int16, false), Field::new("a", DataType::Int64, true)]);
    let scaled = table_scan(Some("db.public.t"), &other_order, None)?.project([col("a") * lit(i32::MAX)])?;
    assert_eq!(ask(scaled.limit(1, Some(1)))?, "4294967294");

    for (kind, nulls, expected) in [
        (JoinType::LeftSemi, NullEquality::NullEqualsNull, "2 -7; 2 5; 2 5; NULL 4"),
        (JoinType::LeftAnti, NullEquality::NullEqualsNull, "1 10; 3 NULL"),
        (JoinType::RightSemi, NullEquality::NullEqualsNothing, "2 -2.75; 2 1.75"),
        (JoinType::RightAnti, NullEquality::NullEqualsNothing, "4 NULL; NULL 8"),
        (JoinType::RightMark, NullEquality::NullEqualsNothing, "2 -2.75 true; 2 1.75 true; 4 NULL false; NULL 8 false"),
    ] {
        let left = scan("t")?.project([col("a"), col("b")])?;
        assert_eq!(
            ask(left.join_detailed(scan("u")?.build()?, kind, (vec!["t.a"], vec!["u.a"]), None, nulls))?,
            expected
        );
    }
    let any = (5..3000).map(|n| col("b").eq(lit(n))).reduce(Expr::or).unwrap();
    let filter = datafusion_expr::Filter::new(any, scan("t")?.project([col("b")])?.build()?.into());
    assert_eq!(ask(Ok(LogicalPlan::Filter(filter).into()))?, "10; 5; 5");
    Ok(())
}

fn a_datafusion_plan_that_we_would_get_wrong_is_refused(_: &ExecutionContext) -> Outcome {
    let session = session();
    for (sql, words) in [
        ("SELECT a FROM t INTERSECT ALL SELECT a FROM u", "INTERSECT ALL"),
        ("SELECT a FROM t EXCEPT ALL SELECT a FROM u", "EXCEPT ALL"),
        ("SELECT arrow_metadata(s) FROM t", "the function arrow_metadata"),
        ("SELECT first_value(a) IGNORE NULLS FROM t", "IGNORE NULLS"),
        ("EXPLAIN SELECT 1", "the operator Explain"),
    ] {
        for plan in plans(&session, sql)? {
            assert_fails(session.datafusion(&plan), words);
        }
    }
    let scan =
        |table: &str, column: &str, ty| table_scan(Some(table), &Schema::new(vec![Field::new(column, ty, true)]), None);
    let own_abs = create_udf(
        "abs",
        vec![DataType::Int32],
        DataType::Int32,
        Volatility::Immutable,
        Arc::new(|it| Ok(it[0].clone())),
    );
    let t = scan("t", "a", DataType::Int32)?;
    let (mut deep, mut wide) = (t.clone().build()?, t.clone().build()?);
    for _ in 0..1100 {
        deep = LogicalPlanBuilder::from(deep).limit(0, Some(5))?.build()?;
    }
    for _ in 0..60 {
        let (schema, shared) = (wide.schema().clone(), Arc::new(wide));
        wide = LogicalPlan::Union(datafusion_expr::Union { inputs: vec![shared.clone(), shared], schema });
    }
    for (plan, words) in [
        (t.project([own_abs.call(vec![col("a")])])?.build()?, "abs, which is not one of DataFusion's own"),
        (scan("tt", "a", DataType::Int32)?.build()?, "unknown table `tt`"),
        (scan("t", "c", DataType::Int32)?.build()?, "has no column `c`"),
        (scan("t", "s", DataType::Int32)?.build()?, "is Utf8, but the plan takes it for Int32"),
        (
            scan("p.t", "a", DataType::Int32)?.union(scan("q.t", "a", DataType::Int32)?.build()?)?.build()?,
            "both be table `t`",
        ),
        (deep, "nests more than"),
        (wide, "over 1000000 operators"),
    ] {
        assert_fails(session.datafusion(&plan), words);
    }
    Ok(())
}
