//! Tables in host memory, which a GPU takes as they lie, and which stay in the column cache.

use planfuse::Table;
use planfuse::internals::{facts, queue, with_stress};
use planfuse_compiler::kernel::Target;

use super::*;

tests![
    slices_of_every_type_arrive_whole,
    an_uploaded_table_has_the_facts_that_the_host_finds,
    buffers_may_be_many_shared_or_mostly_unused,
    a_value_that_does_not_fit_its_type_is_refused,
    a_registered_table_stays_in_the_cache,
    a_table_that_does_not_fit_is_streamed,
    the_host_packs_what_has_no_room_as_it_lies,
    a_query_that_stops_early_loads_nothing,
    floats_are_read_where_they_lie,
];

/// A session with a column cache, in which every table counts as large.
fn over(table: impl Into<Table>) -> planfuse::Result<Session> {
    let session = with_stress(Session::builder().kernel_cache(None), Mode::named("large_scans").stress).build();
    session.register("t", table).map(|()| session)
}

fn number(session: &Session, sql: &str, context: &ExecutionContext) -> planfuse::Result<Option<i128>> {
    Ok(ask(session, sql, context)?[0][0].as_exact())
}

/// The slices start within the bytes of their bitmaps.
fn slices_of_every_type_arrive_whole(context: &ExecutionContext) -> Outcome {
    let whole = every_type(2500);
    let slices =
        [(5, 14), (19, 0), (19, 1), (21, 2400), (3, 60)].map(|(first, rows)| whole.slice(first, rows)).to_vec();
    let expected = session();
    expected.register("t", slices.clone())?;
    let expected = ask(&expected, "SELECT * FROM t", &ExecutionContext::cpu())?;
    assert!(ask(&over(slices)?, "SELECT * FROM t", context)? == expected);
    Ok(())
}

/// Only the estimates differ, which shows who has made them.
fn an_uploaded_table_has_the_facts_that_the_host_finds(context: &ExecutionContext) -> Outcome {
    let whole = sample(20_000);
    let measure = |context: &ExecutionContext| {
        let session = over((0..20).map(|at| whole.slice(at * 1000, 1000)).collect_vec())?;
        session.keep_resident("t")?;
        let query = session.sql("SELECT * FROM t")?;
        query.load(context)?;
        let mut facts = facts(&query)?;
        let columns = facts.values_mut().flat_map(|table| table.columns.values_mut());
        let distinct = columns.map(|column| column.distinct.take()).collect_vec();
        Ok::<_, planfuse::Error>(((facts, session.resident_bytes(context)), [distinct[1], distinct[3]]))
    };
    let ((ours, our_estimates), (hosts, estimates)) = (measure(context)?, measure(&ExecutionContext::cpu())?);
    assert!(ours == hosts);
    assert_eq!(our_estimates != estimates, queue(context).target() == Target::Cuda);
    for (our_estimate, exact) in our_estimates.into_iter().zip([18_181.0, 17_143.0]) {
        assert!(our_estimate.is_some_and(|it| (it / exact - 1.0).abs() < 0.1), "{our_estimate:?} for {exact}");
    }
    Ok(())
}

fn buffers_may_be_many_shared_or_mostly_unused(context: &ExecutionContext) -> Outcome {
    // The text fills several staging buffers, and hundreds of Arrow's.
    let mut views = StringViewBuilder::new().with_fixed_block_size(40_000);
    views.extend((0..1000).map(|row| (row % 9 != 4).then(|| format!("{row:é>width$}", width = row % 10 * 1200))));
    let views: ArrayRef = Arc::new(views.finish());
    let keys = UInt16Array::from_iter((0..1000).map(|row| (row % 8 != 1).then_some(999 - row)));
    let whole = batch([
        ("views", views.clone()),
        ("offsets", arrow::compute::cast(&views, &DataType::LargeUtf8)?),
        ("coded", Arc::new(DictionaryArray::new(keys, views))),
    ]);
    let (sql, many) = ("SELECT * FROM t", (0..50).map(|at| whole.slice(at * 20, 20)).collect_vec());
    for slices in [many, vec![whole.slice(777, 3)]] {
        let expected = session();
        expected.register("t", slices.clone())?;
        let expected = ask(&expected, sql, &ExecutionContext::cpu())?;
        assert!(ask(&over(slices)?, sql, context)? == expected);
    }
    Ok(())
}

fn a_value_that_does_not_fit_its_type_is_refused(context: &ExecutionContext) -> Outcome {
    let prices = Decimal128Array::from(vec![1, 1000]).with_precision_and_scale(3, 1)?;
    let session = over(batch([("n", Arc::new(Int8Array::from(vec![1, 2]))), ("price", Arc::new(prices))]))?;
    assert_fails(ask(&session, "SELECT * FROM t", context), r#""price": it holds a value that does not fit its type"#);
    Ok(())
}

fn a_registered_table_stays_in_the_cache(context: &ExecutionContext) -> Outcome {
    let (session, sql) = (over(sample(256))?, "SELECT sum(n) FROM t");
    let metrics = session.sql(sql)?.stream(context)?.metrics();
    assert_eq!((metrics.pieces_read, metrics.resident_bytes, session.resident_bytes(context)), (0, 256, 256));
    session.release_memory()?;
    assert_eq!(session.resident_bytes(context), 0);
    assert_eq!((number(&session, sql, context)?, session.resident_bytes(context)), (Some(32_640), 256));
    session.register("t", sample(10))?;
    assert_eq!((number(&session, sql, context)?, session.resident_bytes(context)), (Some(45), 64));
    Ok(())
}

fn a_table_that_does_not_fit_is_streamed(context: &ExecutionContext) -> Outcome {
    let (session, sql) = (over(sample(60_000))?, "SELECT sum(n) + count(x) + count(s) FROM t");
    for (limit, is_cached) in [(1 << 20, false), (6 << 20, true)] {
        let context = &context.clone().with_memory_limit(limit);
        assert_eq!(number(&session, sql, context)?, Some(1_799_970_000 + 54_545 + 51_429));
        assert_eq!(session.resident_bytes(context) > 0, is_cached, "in {limit} bytes");
    }
    Ok(())
}

/// The numbers take eight bytes each as they lie, and two when they are packed.
fn the_host_packs_what_has_no_room_as_it_lies(context: &ExecutionContext) -> Outcome {
    let (session, context) = (over(sample(64_000))?, &context.clone().with_memory_limit(4 * 64_000));
    session.keep_resident("t")?;
    session.sql("SELECT sum(n) FROM t")?.load(context)?;
    assert!((2 * 64_000..3 * 64_000).contains(&session.resident_bytes(context)));
    Ok(())
}

fn a_query_that_stops_early_loads_nothing(context: &ExecutionContext) -> Outcome {
    // Measuring the column would come upon its last value.
    let prices = Decimal128Array::from_iter_values((0..300_000).map(|row| row % 100).chain([1000]));
    let session = over(batch([("price", Arc::new(prices.with_precision_and_scale(3, 0)?))]))?;
    assert_eq!(number(&session, "SELECT price FROM t LIMIT 1 OFFSET 7", context)?, Some(7));
    assert_eq!(session.resident_bytes(context), 0);
    assert_fails(ask(&session, "SELECT price FROM t ORDER BY price LIMIT 1", context), "does not fit its type");
    Ok(())
}

/// Only whole vectors of consecutive rows can be, so the other slices are copied.
fn floats_are_read_where_they_lie(context: &ExecutionContext) -> Outcome {
    let whole = batch([("x", Arc::new(Float64Array::from_iter_values((0..300).map(f64::from))))]);
    for slices in [[(3, 64), (67, 64)], [(67, 64), (3, 64)], [(3, 64), (68, 64)], [(3, 64), (67, 10)]] {
        let (session, slices) = (session(), slices.map(|(first, rows)| whole.slice(first, rows)));
        session.register("t", slices.to_vec())?;
        assert_eq!(ask(&session, "SELECT x FROM t", context)?, rows_of(&slices));
    }
    Ok(())
}
