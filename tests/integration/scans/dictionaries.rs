//! Rows that share a string in a file or a batch share it on the device too.

use arrow::array::{DictionaryArray, Int32Array, StringArray};
use arrow::datatypes::DataType;
use arrow::ipc::writer::FileWriter;

use super::*;

tests![a_few_long_strings_are_not_expanded, many_repeated_strings_are_not_expanded];

/// The first string is long and fills all rows but one for each other string. The last row is NULL.
fn check(distinct: i32, context: &ExecutionContext) -> Outcome {
    const REPEATS: i32 = 4000;
    let folder = tempdir()?;
    let text = |n: i32| {
        if n == 0 { format!("z{}", "-".repeat(20_000)) } else { format!("{n:0width$}", width = 5 + n as usize % 20) }
    };
    let keys = (0..distinct + REPEATS).map(|row| Some(if row < distinct { row } else { 0 })).chain([None]);
    let coded = DictionaryArray::new(
        Int32Array::from_iter(keys),
        Arc::new(StringArray::from_iter_values((0..distinct).map(text))),
    );
    let views = arrow::compute::cast(&coded, &DataType::Utf8View)?;
    let mut tables = vec![];
    for (name, column) in [("coded", Arc::new(coded) as ArrayRef), ("views", views)] {
        let batch = RecordBatch::try_from_iter([("s", column)])?;
        let [parquet, arrow] = ["parquet", "arrow"].map(|extension| folder.path().join(format!("{name}.{extension}")));
        write(&parquet, &batch, in_groups_of(1 << 20))?;
        let mut writer = FileWriter::try_new(File::create(&arrow)?, &batch.schema())?;
        writer.write(&batch)?;
        writer.finish()?;
        tables.extend([Table::from(parquet), arrow.into(), batch.into()]);
    }
    // End to end they would take 80 MB.
    let (unlimited, context) = (context, context.clone().with_memory_limit(16 << 20));
    let sql = "SELECT count(*) FILTER (WHERE s LIKE 'z%'), count(s), sum(octet_length(s)), min(s) FROM t";
    let kept_in_state = "SELECT count(*) FROM (SELECT s, lag(s) OVER (ORDER BY s) AS previous FROM t) v \
        WHERE previous LIKE 'z%-' AND length(previous) = 20001";
    let bytes = (0..distinct).map(|n| text(n).len()).sum::<usize>() + REPEATS as usize * text(0).len();
    let least = (0..distinct).map(text).min().unwrap();
    for ((number, table), place) in tables.iter().enumerate().cartesian_product(["streamed", "cached", "resident"]) {
        let session = Session::builder().kernel_cache(None).column_cache(place == "cached").build();
        session.register("t", table.clone())?;
        if place == "resident" {
            session.keep_resident("t")?;
        }
        let (answer, metrics) = run(&session.sql(sql)?, &context)?;
        let expected = format!("{} {} {bytes} {least}", REPEATS + 1, distinct + REPEATS);
        assert_eq!((answer, metrics.tasks), (expected, 0), "table {number}, {place}");
        // A GPU's threads all meet the string at once, before any has a copy to share.
        let for_state = if context.device_name() == "cpu" { &context } else { unlimited };
        let (answer, metrics) = run(&session.sql(kept_in_state)?, for_state)?;
        assert_eq!((answer, metrics.tasks), ((REPEATS + 1).to_string(), 0), "table {number}, {place}");
    }
    Ok(())
}

fn a_few_long_strings_are_not_expanded(context: &ExecutionContext) -> Outcome {
    check(30, context)
}

/// They are too many for a resident column's own dictionary.
fn many_repeated_strings_are_not_expanded(context: &ExecutionContext) -> Outcome {
    check(17_000, context)
}
