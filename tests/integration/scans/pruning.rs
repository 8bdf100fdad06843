//! Scans leave out what cannot matter, and nothing else.

use arrow::array::{BooleanArray, Float64Array, StringArray, UInt32Array};
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::file::statistics::Statistics;
use planfuse::Stage;

use super::*;

tests![
    statistics_rule_out_row_groups,
    misordered_statistics_are_not_believed,
    partitions_rule_out_files,
    the_keys_of_a_join_rule_out_row_groups,
    a_limit_stops_a_scan,
    progress_is_reported,
    long_strings_make_short_nodes,
];

fn in_nodes_of(bytes: u64) -> Session {
    let mut mode = Mode::named("streamed");
    mode.stress.scan_bytes = Some(bytes);
    mode.session()
}

fn statistics_rule_out_row_groups(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let rows = || 0..40_u32;
    let columns: [(&str, ArrayRef); 6] = [
        ("n", numbers(0..40).column(0).clone()),
        ("u", Arc::new(UInt32Array::from_iter_values(rows().map(|row| row * 100_000_000)))),
        ("x", Arc::new(Float64Array::from_iter_values(rows().map(|row| if row == 3 { f64::NAN } else { row.into() })))),
        ("s", Arc::new(StringArray::from_iter_values(rows().map(|row| format!("k{}-and-more-{row}", row / 10))))),
        ("m", Arc::new(Int64Array::from_iter(rows().map(|row| (row > 12).then_some(1))))),
        ("b", Arc::new(BooleanArray::from_iter(rows().map(|row| Some(row > 34))))),
    ];
    let path = folder.path().join("t.parquet");
    write(&path, &RecordBatch::try_from_iter(columns)?, in_groups_of(10).set_statistics_truncate_length(Some(4)))?;
    session.register("t", path)?;
    for (condition, expected, read) in [
        ("n = 25", "25", 1),
        ("n < 2 OR n > 38", "0; 1; 39", 2),
        ("n IN (9, 30) AND n + 1 > 0", "9; 30", 2),
        ("n BETWEEN $low AND $low + 1", "28; 29", 2),
        ("u > 3750000000", "38; 39", 1),
        // NaN is greater than all else, and the statistics count it in the first group alone.
        ("x > 38.5", "3; 39", 2),
        ("x = 12", "12", 1),
        ("x < 1", "0", 1),
        ("s = 'k1-and-more-19'", "19", 1),
        ("s > 'k3-and-more-38'", "39", 1),
        ("s LIKE 'k2%5'", "25", 1),
        ("m IS NULL AND n > 11", "12", 1),
        ("m = 1 AND n < 14", "13", 1),
        ("b AND n % 2 = 0", "36; 38", 1),
        ("NOT n <> 7", "7", 1),
    ] {
        let query = session.sql(&format!("SELECT n FROM t WHERE {condition}"))?;
        let query = if condition.contains('$') { query.bind("low", 28) } else { query };
        let (answer, metrics) = run(&query, context)?;
        assert_eq!((answer.as_str(), metrics.pieces_read), (expected, read), "{condition}");
    }
    Ok(())
}

/// As old writers made them: by signed order, in the deprecated fields.
fn misordered_statistics_are_not_believed(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let batch = arrow::array::record_batch!(("u", UInt32, [1, 7, 4_000_000_000]), ("s", Utf8, ["aé", "aa", "b"]))?;
    let claims = [
        Statistics::int32(Some(4_000_000_000_u32 as i32), Some(7), None, Some(0), true),
        Statistics::byte_array(Some("aé".into()), Some("b".into()), None, Some(0), true),
    ];
    let path = folder.path().join("t.parquet");
    let (mut file, factory) =
        ArrowWriter::try_new(File::create(&path)?, batch.schema(), None)?.into_serialized_writer()?;
    let mut group = file.next_row_group()?;
    for (field, (mut column, claims)) in factory.create_column_writers(0)?.into_iter().zip(claims).enumerate() {
        column.write(&compute_leaves(batch.schema_ref().field(field), batch.column(field))?[0])?;
        let mut chunk = column.close()?;
        chunk.close_mut().metadata = chunk.close().metadata.clone().into_builder().set_statistics(claims).build()?;
        chunk.append_to_row_group(&mut group)?;
    }
    group.close()?;
    file.close()?;
    session.register("t", path)?;
    assert_eq!(run(&session.sql("SELECT s FROM t WHERE u > 100")?, context)?.0, "b");
    assert_eq!(run(&session.sql("SELECT u FROM t WHERE s = 'aa'")?, context)?.0, "7");
    Ok(())
}

fn partitions_rule_out_files(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    for (n, (year, city)) in (0..).zip([2023, 2024, 2025].into_iter().cartesian_product(["Oslo", "Rome"])) {
        std::fs::create_dir_all(folder.path().join(format!("csv/year={year}/city={city}")))?;
        std::fs::write(folder.path().join(format!("csv/year={year}/city={city}/a.csv")), format!("n\n{n}\n"))?;
        write(&folder.path().join(format!("parquet/year={year}/city={city}/a")), &numbers([n]), in_groups_of(9))?;
    }
    for format in ["csv", "parquet"] {
        session.register("t", folder.path().join(format))?;
        let (answer, metrics) = run(&session.sql("SELECT n FROM t WHERE year >= 2024 AND city <> 'Oslo'")?, context)?;
        assert_eq!((answer.as_str(), metrics.pieces_read), ("3; 5", 2), "{format}");
    }
    Ok(())
}

fn the_keys_of_a_join_rule_out_row_groups(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, in_nodes_of(1));
    for (name, step) in [("dense", 1), ("sparse", 1 << 40)] {
        write(&folder.path().join(name), &numbers((-1000..1000).map(|n| n * step)), in_groups_of(100))?;
        session.register("facts", folder.path().join(name))?;
        let keys = numbers([-1000, 399, 400, 555, 999].map(|n| n * step));
        session.register(
            "keys",
            RecordBatch::try_from_iter([("k", keys.column(0).clone()), ("v", numbers(0..5).column(0).clone())])?,
        )?;
        let query =
            session.sql("SELECT count(*), sum(v) FROM facts JOIN keys ON n = k WHERE v BETWEEN $low AND $high")?;
        // The keys are one piece, and up to a third of the row groups are read ahead before they are known.
        for ((low, high), expected, read) in
            [((1, 3), "3 6", 10), ((4, 4), "1 4", 8), ((0, 4), "5 10", 21), ((9, 9), "0 NULL", 7)]
        {
            let (answer, metrics) = run(&query.bind("low", low).bind("high", high), context)?;
            assert_eq!(answer, expected, "{name}, {low} to {high}");
            assert!(metrics.pieces_read <= read, "{name}, {low} to {high}: {metrics:?}");
        }
        let outer = session.sql("SELECT count(*), count(k) FROM facts LEFT JOIN keys ON n = k AND v = 2")?;
        assert_eq!(run(&outer, context)?.0, "2000 1");
    }
    Ok(())
}

fn a_limit_stops_a_scan(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, in_nodes_of(1));
    write(&folder.path().join("t"), &numbers(0..200), in_groups_of(10))?;
    session.register("t", folder.path().join("t"))?;
    for (sql, expected, read) in [
        ("SELECT n FROM t LIMIT 2 OFFSET 9", "9; 10", 2),
        ("SELECT n FROM t WHERE n % 15 = 0 LIMIT 2 OFFSET 1", "15; 30", 4),
        ("SELECT n FROM t WHERE n % 150 = 0 LIMIT 3", "0; 150", 20),
        ("SELECT count(*) FROM (SELECT n FROM t WHERE n % 2 = 0 LIMIT 12) u", "12", 3),
        ("SELECT n FROM t ORDER BY n DESC LIMIT 1", "199", 20),
    ] {
        let (answer, metrics) = run(&session.sql(sql)?, context)?;
        assert_eq!((answer.as_str(), metrics.pieces_read), (expected, read), "{sql}");
    }
    Ok(())
}

fn progress_is_reported(context: &ExecutionContext) -> Outcome {
    let (folder, session, (sender, reports)) = (tempdir()?, in_nodes_of(1), std::sync::mpsc::channel());
    write(&folder.path().join("t"), &numbers(0..40), in_groups_of(10))?;
    session.register("t", folder.path().join("t"))?;
    let context = context.clone().with_progress(move |done, total| sender.send((done, total)).unwrap());
    session.sql("SELECT sum(n) FROM t WHERE n > 12")?.collect(&context)?;
    assert_eq!(reports.try_iter().collect_vec(), [(10, 30), (20, 30), (30, 30)]);
    Ok(())
}

fn long_strings_make_short_nodes(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let long = StringArray::from_iter_values((0..8000).map(|row| (row % 4).to_string().repeat(2000)));
    write(
        &folder.path().join("t"),
        &RecordBatch::try_from_iter([("s", Arc::new(long) as ArrayRef)])?,
        in_groups_of(200),
    )?;
    session.register("t", folder.path().join("t"))?;
    let query = session.sql("SELECT count(*) FROM t WHERE s LIKE '3%'")?;
    let (answer, metrics) = run(&query, &context.clone().with_memory_limit(4 << 20))?;
    assert_eq!((answer.as_str(), metrics.tasks), ("2000", 0));
    Ok(())
}

pub fn nodes_are_as_recorded() -> Outcome {
    let (folder, session) = (tempdir()?, in_nodes_of(9000));
    let plain = || in_groups_of(100).set_dictionary_enabled(false);
    for (name, rows) in
        [("a", 0..100), ("b", 100..150), ("c", 150..300), ("d", 300..400), ("large", 400..1300), ("z", 1300..1310)]
    {
        write(&folder.path().join(format!("{name}.parquet")), &numbers(rows), plain())?;
    }
    session.register("t", folder.path())?;
    let mut text = String::new();
    for sql in [
        "SELECT sum(n) FROM t",
        "SELECT n FROM t WHERE n < 50 OR n BETWEEN 350 AND 450",
        "SELECT n FROM t WHERE n % 7 = 0 LIMIT 3",
    ] {
        text += &format!("{sql}\n{}\n", session.sql(sql)?.explain(Stage::Pipelines)?);
    }
    assert!(!text.contains(&*folder.path().to_string_lossy()));
    crate::tpch::assert_snapshot("scan_nodes", &text);
    Ok(())
}
