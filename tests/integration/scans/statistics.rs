//! Statistics are believed only of writers that are known to be right, and even those are checked.

use arrow::array::{Decimal128Array, Float64Array, StringArray, record_batch};
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::data_type::FixedLenByteArray;
use parquet::file::statistics::Statistics;

use super::*;

tests![only_known_writers_are_believed, false_bounds_of_floats_and_strings_are_found, old_polars_counts_nulls_wrongly];

/// A file of one column `x`, and what its footer says of each row group.
fn forge(path: &Path, writer: &str, groups: Vec<(ArrayRef, Statistics)>) -> Outcome {
    let schema = RecordBatch::try_from_iter_with_nullable([("x", groups[0].0.clone(), true)])?.schema();
    let properties = WriterProperties::builder().set_created_by(writer.into()).build();
    let (mut file, factory) =
        ArrowWriter::try_new(File::create(path)?, schema.clone(), Some(properties))?.into_serialized_writer()?;
    for (number, (values, claims)) in groups.into_iter().enumerate() {
        let (mut group, mut column) = (file.next_row_group()?, factory.create_column_writers(number)?.remove(0));
        column.write(&compute_leaves(schema.field(0), &values)?[0])?;
        let mut chunk = column.close()?;
        chunk.close_mut().metadata = chunk.close().metadata.clone().into_builder().set_statistics(claims).build()?;
        chunk.append_to_row_group(&mut group)?;
        group.close()?;
    }
    Ok(file.close().map(drop)?)
}

fn floats(values: [f64; 2], [least, greatest]: [f64; 2]) -> (ArrayRef, Statistics) {
    (
        Arc::new(Float64Array::from(values.to_vec())),
        Statistics::double(Some(least), Some(greatest), None, Some(0), false),
    )
}

fn strings(values: [&str; 2], ends: [&str; 2]) -> (ArrayRef, Statistics) {
    let [least, greatest] = ends.map(|end| Some(end.into()));
    (Arc::new(StringArray::from(values.to_vec())), Statistics::byte_array(least, greatest, None, Some(0), false))
}

fn only_known_writers_are_believed(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let path = folder.path().join("t.parquet");
    let values = || 0..4_u32;
    let batch = RecordBatch::try_from_iter([
        ("i", numbers(0..4).column(0).clone()),
        ("u", Arc::new(arrow::array::UInt32Array::from_iter_values(values()))),
        ("f", Arc::new(Float64Array::from_iter_values(values().map(f64::from)))),
        ("d", Arc::new(Decimal128Array::from_iter_values(values().map(i128::from)).with_precision_and_scale(30, 0)?)),
        ("s", Arc::new(StringArray::from_iter_values(values().map(|value| value.to_string())))),
    ])?;
    for (writer, option, believed) in [
        ("parquet-rs version 60.0.0", None, "iufds"),
        ("parquet-rs version 60.0.0", Some("false"), ""),
        ("parquet-rs version 9.0.0", None, ""),
        ("parquet-cpp-arrow version 27.0.0", None, "iufds"),
        ("parquet-cpp version 1.5.1-SNAPSHOT", None, "iufs"),
        ("parquet-mr version 1.13.1 (build db41831)", None, "iufds"),
        ("DuckDB version v1.4.0 (build b8a06e4)", None, "iufds"),
        ("Polars", None, "i"),
        ("Polars (python) version 2.0.0 (build 22a147d)", None, "i"),
        ("Polars (python) version 2.10.0 (build 7f902bd)", None, "iufds"),
        ("homemade", None, ""),
        ("homemade", Some("true"), "iufds"),
    ] {
        write(&path, &batch, in_groups_of(2).set_created_by(writer.into()))?;
        let table = Table::from(&path);
        session.register("t", option.map_or(Ok(table.clone()), |it| table.with_option("statistics", it))?)?;
        for column in "iufds".chars() {
            let (answer, metrics) = run(&session.sql(&format!("SELECT i FROM t WHERE {column} = '3'"))?, context)?;
            let read = if believed.contains(column) { 1 } else { 2 };
            assert_eq!((answer.as_str(), metrics.pieces_read), ("3", read), "{writer}, {option:?}, {column}");
        }
    }

    // As Polars merges its pages: by their bytes without a sign, so that a negative number is the greatest.
    let wide = |values: [i128; 2], ends: [i128; 2]| {
        let [least, greatest] = ends.map(|end| Some(FixedLenByteArray::from(end.to_be_bytes().to_vec())));
        let values = Decimal128Array::from(values.to_vec()).with_precision_and_scale(38, 0).unwrap();
        (Arc::new(values) as ArrayRef, Statistics::fixed_len_byte_array(least, greatest, None, Some(0), false))
    };
    forge(&path, "Polars", vec![wide([1, 2], [1, 2]), wide([-5, 4], [4, 4])])?;
    session.register("t", &path)?;
    assert_eq!(run(&session.sql("SELECT x FROM t WHERE x < 0")?, context)?.0, "-5");
    Ok(())
}

fn false_bounds_of_floats_and_strings_are_found(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let (sound, unsound) = (floats([8.0, 9.0], [8.0, 9.0]), floats([1.0, 7.0], [7.0, 7.0]));
    for (groups, condition, expected) in [
        (vec![unsound.clone()], "x < 5", "1"),
        (vec![floats([2.0, 3.0], [2.0, 3.0]), unsound.clone()], "x < 5", "1; 2; 3"),
        // Only the row group that is read shows that the writer is wrong.
        (vec![sound, floats([2.0, 4.0], [4.0, 4.0]), unsound], "x < 5", "1; 2; 4"),
        (vec![strings(["a", "m"], ["m", "m"])], "x = 'a'", "a"),
        (vec![strings(["a", "zebra"], ["a", "b"]), strings(["x", "y"], ["x", "y"])], "x LIKE 'z%'", "zebra"),
    ] {
        let path = folder.path().join("t.parquet");
        forge(&path, "parquet-cpp-arrow version 27.0.0", groups)?;
        session.register("t", path)?;
        let query = session.sql(&format!("SELECT x FROM t WHERE {condition} ORDER BY x"))?;
        assert_eq!(run(&query, context)?.0, expected);
    }
    Ok(())
}

/// It counts those of a dictionary once for each page, which may come to the number of rows.
fn old_polars_counts_nulls_wrongly(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let group = |values: RecordBatch, nulls| {
        (values.column(0).clone(), Statistics::int64(Some(4), Some(4), None, Some(nulls), false))
    };
    let groups =
        vec![group(record_batch!(("x", Int64, [4, 4]))?, 0), group(record_batch!(("x", Int64, [None, Some(4)]))?, 2)];
    forge(&folder.path().join("t"), "Polars", groups)?;
    session.register("t", folder.path())?;
    assert_eq!(run(&session.sql("SELECT count(*) FROM t WHERE x IS NOT NULL")?, context)?.0, "3");
    Ok(())
}
