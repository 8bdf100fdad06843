//! List parameters: `x = ANY($list)` and `x <> ALL($list)`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float32Array, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use libtest_mimic::Failed;
use planfuse::{ExecutionContext, Query, Session};
use planfuse_tests::{Mode, render_batches};

use crate::kernels::tests;

tests![lists_have_three_valued_logic, lists_have_every_type, long_lists_are_searched, wrong_lists_are_refused];

fn session(mode: &str) -> planfuse::Result<Session> {
    let prices = Decimal128Array::from(vec![Some(150), Some(-1), Some(10_i128.pow(25)), None]);
    let columns: [(&str, ArrayRef); 4] = [
        ("n", Arc::new(Int32Array::from(vec![Some(1), Some(-2), Some(3), None]))),
        ("f", Arc::new(Float32Array::from(vec![Some(-0.0), Some(f32::NAN), Some(0.5), None]))),
        ("c", Arc::new(prices.with_precision_and_scale(30, 2).unwrap())),
        ("s", Arc::new(StringArray::from(vec![Some(""), Some("NULL"), Some("é, \"a long text in quotes\""), None]))),
    ];
    let (mode, batch) = (Mode::named(mode), RecordBatch::try_from_iter(columns).unwrap());
    let session = mode.session();
    mode.register(&session, "t", vec![batch]).map(|()| session)
}

fn answer(query: &Query, context: &ExecutionContext) -> planfuse::Result<String> {
    Ok(render_batches(&query.collect(context)?).concat().join(" "))
}

fn lists_have_three_valued_logic(context: &ExecutionContext) -> Result<(), Failed> {
    let query = session("streamed")?.sql("SELECT n = ANY($ids), n <> ALL($ids) FROM t")?;
    assert_eq!(query.parameters(), [("ids".to_owned(), DataType::new_list(DataType::Int64, true))]);
    let cases: [(&[Option<i64>], &str); 4] = [
        (&[Some(3), Some(i64::MIN), Some(1), Some(3)], "true false false true true false NULL NULL"),
        (&[Some(-2), None], "NULL NULL true false NULL NULL NULL NULL"),
        (&[None], "NULL NULL NULL NULL NULL NULL NULL NULL"),
        (&[], "false true false true false true false true"),
    ];
    for (ids, expected) in cases {
        assert_eq!(answer(&query.bind_list("ids", ids.iter().copied()), context)?, expected, "{ids:?}");
    }
    assert_eq!(answer(&query.bind("ids", None::<i64>), context)?, ["NULL"; 8].join(" "));
    Ok(())
}

fn lists_have_every_type(context: &ExecutionContext) -> Result<(), Failed> {
    let cases = [
        ("f", "{NaN, 0, -inf, 0.25}", "true true false NULL"),
        ("c", "{ 1e23 , 1.5, -0.011 }", "true false true NULL"),
        ("s", r#"{z, "é, \"a long text in quotes\"", ""}"#, "true false true NULL"),
        ("s", r#"{"NULL", null}"#, "NULL true NULL NULL"),
        ("s", "{}", "false false false false"),
        ("DATE '2024-02-28' + n", "{2024-02-29, 1960-01-01}", "true false false NULL"),
        ("(n > 0)", "{false}", "false true false NULL"),
    ];
    for mode in ["streamed", "resident"] {
        for (value, list, expected) in cases {
            let query = session(mode)?.sql(&format!("SELECT {value} = ANY($list) FROM t"))?;
            assert_eq!(answer(&query.bind("list", list), context)?, expected, "{value} in {list}");
        }
    }
    Ok(())
}

fn long_lists_are_searched(context: &ExecutionContext) -> Result<(), Failed> {
    let (session, numbers) = (session("streamed")?, Arc::new(Int32Array::from_iter_values(0..30_000)) as ArrayRef);
    session.register("numbers", vec![RecordBatch::try_from_iter([("i", numbers)])?])?;
    let query = session.sql("SELECT count(*), sum(i) FROM numbers WHERE i = ANY($ids)")?;
    let multiples_of_seven = (-10..10_000).rev().map(|at| at * 7);
    assert_eq!(answer(&query.bind_list("ids", multiples_of_seven), context)?, "4286 64279285");
    Ok(())
}

fn wrong_lists_are_refused(context: &ExecutionContext) -> Result<(), Failed> {
    let session = session("streamed")?;
    let query = session.sql("SELECT n = ANY($ids) FROM t")?;
    let run = |query: Query| answer(&query, context).unwrap_err().to_string();
    let prepare = |sql: &str| session.sql(sql).unwrap_err().to_string();
    let cases = [
        (run(query.clone()), "$ids, a list of int64, has no value"),
        (run(query.bind("ids", 1)), "neither a list nor text"),
        (run(query.bind("ids", &[1_u8; 40][..])), "neither a list nor text"),
        (run(query.bind("ids", "{1,}")), "neither a list nor text"),
        (run(query.bind("ids", "{{1}}")), "neither a list nor text"),
        (run(query.bind_list("ids", [1.5])), "would have to be rounded"),
        (run(session.sql("SELECT n = $id FROM t")?.bind_list("id", [1])), "was given a list"),
        (prepare("SELECT n = ANY($ids), n = $ids FROM t"), "both as a list and as one value"),
        (prepare("SELECT n = ANY($ids), s = ANY($ids) FROM t"), "with both int64 and text"),
        (prepare("SELECT n < ANY($ids) FROM t"), "other than = ANY($list)"),
    ];
    for (error, expected) in cases {
        assert!(error.contains(expected), "{error}");
    }
    Ok(())
}
