//! Results that stay on their device.

use arrow::ffi::FFI_ArrowArray;
use planfuse::internals::queue;

use super::foreign::{download, read};
use super::*;

tests![
    results_of_every_type_are_arrow,
    results_of_every_size_are_arrow,
    round_trip,
    columns_are_tensors,
    an_exported_column_keeps_the_memory,
    a_few_rows_keep_little_memory,
];

fn results_of_every_type_are_arrow(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", every_type(70))?;
    let query = session.sql("SELECT * FROM t")?;
    let table = query.to_device(context)?;
    assert_eq!(rows_of(&[read(&table.to_array(), &table.schema(), context)]), rows_of(&query.collect(context)?));
    let types = table.schema().fields().iter().map(|field| field.data_type().to_string()).join(" ");
    assert!(types.contains("Asia/Tokyo") && !types.contains("Large"), "{types}");
    Ok(())
}

/// A small result shares the run's status block, and a large one has memory of its own.
fn results_of_every_size_are_arrow(context: &ExecutionContext) -> Outcome {
    for mode in ["resident", "chunks"].map(|mode| Mode::named(mode).for_many_rows()) {
        let session = mode.session();
        mode.register(&session, "t", sample(9000))?;
        let query = session.sql("SELECT * FROM t WHERE n < $rows")?;
        for rows in [0, 1, 31, 32, 33, 257, 9000, 65] {
            let table = query.bind("rows", rows).to_device(context)?;
            let (mut stream, expected) = (table.to_stream(), rows_of(&[sample(rows)]));
            let (schema, batches) = (stream.schema()?, stream.collect::<Result<Vec<_>, _>>()?);
            assert_eq!((batches.len(), table.num_rows()), (1, rows as usize));
            assert!(rows_of(&[read(&batches[0], &schema, context)]) == expected, "{rows} rows in {}", mode.name);
        }
    }
    Ok(())
}

pub fn round_trip(context: &ExecutionContext) -> Outcome {
    let session = Mode::named("chunks").for_many_rows().session();
    session.register("source", sample(300))?;
    let table = session.sql("SELECT * FROM source")?.to_device(context)?;
    let (schema, arrays) = (table.schema(), [table.to_array(), table.to_array()]);
    drop(table);
    // SAFETY: the arrays are planfuse's own.
    unsafe { session.register_device_arrays("t", schema, arrays, context) }?;
    assert_eq!(ask(&session, "SELECT * FROM t", context)?, rows_of(&[sample(300), sample(300)]));
    Ok(())
}

fn columns_are_tensors(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", sample(4))?;
    let sql = "SELECT n, coalesce(b, true), x, b, s, 1.5, DATE '2020-01-01' FROM t";
    let table = session.sql(sql)?.to_device(context)?;
    let [numbers, booleans] = [table.tensor(0)?, table.tensor(1)?];
    assert_eq!((numbers.rows, numbers.stride, numbers.data_type), (4, 1, DataType::Int64));
    assert_eq!(download(numbers.address as _, 32, context).typed_data::<i64>(), [0, 1, 2, 3]);
    assert_eq!(download(booleans.address as _, 4, context).as_slice(), [1, 1, 0, 1]);
    for (position, words) in
        (2..).zip(["coalesce(x, 0)", "coalesce(x, false)", "strings", "decimals", "dates", "no column 7"])
    {
        assert_fails(table.tensor(position), words);
    }
    assert_eq!(session.sql("SELECT x FROM t WHERE n > 0")?.to_device(context)?.tensor(0)?.rows, 3, "none is NULL");
    Ok(())
}

fn an_exported_column_keeps_the_memory(context: &ExecutionContext) -> Outcome {
    const LIMIT: usize = 64 << 20;
    let (session, limited) = (session(), context.clone().with_memory_limit(LIMIT));
    let is_all_free = || queue(&limited).allocate(LIMIT).is_ok();
    session.register("t", sample(40_000))?;
    let array = session.sql("SELECT n FROM t")?.to_device(&limited)?.to_array();
    // SAFETY: a consumer may move a child out, if it then releases the parent. The sixth word points to the buffers, and
    // the seventh to the children.
    let column = unsafe { FFI_ArrowArray::from_raw(**(&raw const array).cast::<*mut *mut FFI_ArrowArray>().add(6)) };
    drop((array, session));
    assert!(!is_all_free());
    assert!(download(column.buffer(1), 8 * 40_000, context).typed_data::<i64>().iter().copied().eq(0..40_000));
    drop(column);
    assert!(is_all_free());
    Ok(())
}

fn a_few_rows_keep_little_memory(context: &ExecutionContext) -> Outcome {
    const LIMIT: usize = 64 << 20;
    let (session, limited) = (session(), context.clone().with_memory_limit(LIMIT));
    session.register("t", sample(40_000))?;
    let query = session.sql("SELECT n FROM t WHERE n < $rows")?;
    query.bind("rows", 40_000).to_device(&limited)?;
    let few = query.bind("rows", 3).to_device(&limited)?;
    assert!(queue(&limited).allocate(LIMIT - 4096).is_ok());
    assert_eq!(download(few.tensor(0)?.address as _, 24, context).typed_data::<i64>(), [0, 1, 2]);
    Ok(())
}
