//! Sessions, prepared queries and their results.

use arrow::array::{
    BinaryViewArray, Date64Array, Decimal256Array, DictionaryArray, FixedSizeBinaryArray, Int8Array, LargeStringArray,
    ListArray, NullArray, StringArray, TimestampSecondArray,
};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Int32Type, i256};
use planfuse::Table;
use planfuse::internals::query_from_plan;
use planfuse_compiler::node::{self, Aggregation, Comparison, Dag, Plan, TableSchema, Type};

use super::*;

tests![
    one_query_runs_under_two_contexts,
    a_result_comes_in_batches,
    threads_share_a_session,
    a_prepared_query_keeps_its_table,
    a_built_plan_runs_after_a_round_trip,
    arrow_types_come_back_as_they_should,
    a_failure_points_into_the_query,
];

fn one_query_runs_under_two_contexts(context: &ExecutionContext) -> Outcome {
    for mode in streamed_and_resident().map(Mode::compiled) {
        let (session, cpu) = (mode.session(), ExecutionContext::cpu());
        mode.register(&session, "t", numbers(0..100))?;
        let query = session.sql("SELECT n % 2, sum(n) FROM t GROUP BY 1 ORDER BY 1")?;
        let both = || [context, &cpu].map(|context| answer(&query.clone(), context).unwrap());
        assert_eq!(both(), ["0 2450; 1 2500"; 2]);
        let before = session.cache_stats();
        assert_eq!(both(), ["0 2450; 1 2500"; 2]);
        assert_eq!(session.cache_stats(), before);
    }
    Ok(())
}

fn a_result_comes_in_batches(context: &ExecutionContext) -> Outcome {
    let session = Mode::named("chunks").session();
    session.register("t", numbers(0..30))?;
    let query = session.sql("SELECT n FROM t WHERE n >= $first")?;
    let mut stream = query.bind("first", 10).stream(context)?;
    let first = stream.next().ok_or("there is no batch")??;
    // Neither a later run nor the end of the session disturbs a result that is still being read.
    assert!(query.bind("first", 30).collect(context)?.is_empty());
    let schema = stream.schema();
    assert_eq!(schema, query.schema());
    drop((query, session));
    let batches: Vec<_> = [Ok(first)].into_iter().chain(stream).try_collect()?;
    assert_eq!(batches.iter().map(RecordBatch::num_rows).collect_vec(), [7, 7, 6]);
    assert_eq!(concat_batches(&schema, &batches)?.columns(), numbers(10..30).columns());
    Ok(())
}

fn threads_share_a_session(context: &ExecutionContext) -> Outcome {
    const SQL: &str = "SELECT count(*), sum(a.n) FROM t a JOIN t b ON a.n = b.n * 2 WHERE b.n < $end";
    for mode in streamed_and_resident().map(Mode::compiled) {
        let [alone, shared] = [mode.session(), mode.session()];
        mode.register(&alone, "t", numbers(0..1000))?;
        mode.register(&shared, "t", numbers(0..1000))?;
        alone.sql(SQL)?.bind("end", 1).collect(context)?;
        let prepared = shared.sql(SQL)?;
        let work = |thread: i64| {
            for end in (1..6).map(|round| thread * 50 + round) {
                let query = if thread % 2 == 0 { prepared.clone() } else { shared.sql(SQL).unwrap() };
                assert_eq!(answer(&query.bind("end", end), context).unwrap(), format!("{end} {}", end * (end - 1)));
            }
        };
        std::thread::scope(|scope| (0..6).for_each(|thread| drop(scope.spawn(move || work(thread)))));
        assert_eq!(shared.cache_stats().compiled, alone.cache_stats().compiled);
    }
    Ok(())
}

fn a_prepared_query_keeps_its_table(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers(0..4))?;
    let query = session.sql("SELECT count(*), sum(n) FROM t")?;
    session.register("t", Table::from_batches(numbers([]).schema(), []))?;
    assert_eq!(answer(&query, context)?, "4 6");
    assert_eq!(ask(&session, "SELECT count(*), sum(n) FROM t", context)?, "0 NULL");
    assert_fails(session.register("u", Vec::<RecordBatch>::new()), "needs a schema");
    assert_fails(session.keep_resident("u"), "no table is named \"u\"; there are: t");
    Ok(())
}

fn a_built_plan_runs_after_a_round_trip(context: &ExecutionContext) -> Outcome {
    let mut dag = Dag::default();
    let fields = vec![node::Field { name: "n".into(), ty: Some(Type::Int64) }];
    let table = dag.add_table(TableSchema { name: "t".into(), fields });
    let (scan, columns) = dag.scan(table);
    let (n, floor) = (dag.column(columns[0]), dag.literal(6));
    let above = dag.compare(Comparison::Greater, n, floor);
    let filtered = dag.filter(scan, [above]);
    let (total, sum) = (dag.new_column("total", Type::Int64), dag.aggregation(Aggregation::Sum, Some(n), Type::Int64));
    let summed = dag.aggregate(filtered, vec![], [(total, sum)]);
    let plan = dag.into_plan(summed, &[total], None);
    let shipped: Plan = serde_json::from_str(&serde_json::to_string(&plan)?)?;
    assert_eq!(shipped, plan);
    let session = session();
    assert_fails(query_from_plan(&session, plan.clone()), "no table is named \"t\"");
    session.register("t", numbers(0..10))?;
    for plan in [plan, shipped] {
        assert_eq!(answer(&query_from_plan(&session, plan)?, context)?, "24");
    }
    Ok(())
}

fn arrow_types_come_back_as_they_should(context: &ExecutionContext) -> Outcome {
    let texts = || vec![Some("more than twelve bytes"), None, Some("")];
    let (keys, entries) = (Int8Array::from(vec![Some(2), None, Some(1)]), StringArray::from(texts()));
    let wide =
        Decimal256Array::from(vec![Some(i256::MINUS_ONE), None, Some(i256::ONE)]).with_precision_and_scale(30, 2)?;
    let columns: [(ArrayRef, Option<DataType>); 9] = [
        (Arc::new(StringArray::from(texts())), None),
        (Arc::new(LargeStringArray::from(texts())), None),
        (Arc::new(BinaryViewArray::from_iter(texts())), None),
        (Arc::new(TimestampSecondArray::from(vec![Some(1), None, Some(-1)]).with_timezone("Asia/Tokyo")), None),
        (Arc::new(NullArray::new(3)), Some(DataType::Boolean)),
        (Arc::new(DictionaryArray::new(keys, Arc::new(entries))), Some(DataType::Utf8)),
        (Arc::new(FixedSizeBinaryArray::try_from_iter([b"ab", b"cd", b"ef"].iter())?), Some(DataType::Binary)),
        (Arc::new(Date64Array::from(vec![Some(-86_400_000), None, Some(0)])), Some(DataType::Date32)),
        (Arc::new(wide), Some(DataType::Decimal128(30, 2))),
    ];
    let list: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)]), None, None]));
    for (mode, (given, plain)) in streamed_and_resident().into_iter().cartesian_product(&columns) {
        let session = mode.session();
        mode.register(&session, "t", RecordBatch::try_from_iter([("list", list.clone()), ("c", given.clone())])?)?;
        let expected = cast(given, plain.as_ref().unwrap_or(given.data_type()))?;
        assert_eq!(session.sql("SELECT c FROM t")?.collect(context)?[0].columns(), [expected]);
        assert_eq!(session.sql("SELECT * FROM t")?.collect(context)?[0].column(0), &list);
    }
    Ok(())
}

fn a_failure_points_into_the_query(context: &ExecutionContext) -> Outcome {
    let (session, sql) = (session(), "SELECT 'é', 10 / (n + 1),\n  20 / (n - 2) FROM t");
    session.register("t", numbers(0..4))?;
    let error = assert_fails(ask(&session, sql, context), "division by zero");
    let span = error.diagnostics()[0].span.ok_or("there is no span")?;
    assert!(matches!(error, Error::Failed(_)));
    assert_eq!(&sql[span.start..span.end], "20 / (n - 2)");
    Ok(())
}
