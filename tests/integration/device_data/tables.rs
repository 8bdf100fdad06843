//! Tables of arrays and tensors that are on a device already.

use arrow::buffer::Buffer;
use arrow::datatypes::ToByteSlice;
use planfuse::device_data::{Device, Tensor};
use planfuse::internals::{facts, queue};

use super::foreign::{on_device, register, rows_at, upload};
use super::*;

tests![
    arrays_of_every_type_become_a_table,
    the_facts_are_those_that_the_host_finds,
    a_table_may_have_no_rows,
    tensors_are_copied_at_any_stride,
    bad_tensors_are_refused,
    bad_arrays_are_refused,
    the_producer_gets_its_memory_back,
];

fn is_gpu(context: &ExecutionContext) -> bool {
    Device::of(context).device_type == 2
}

/// Without facts, a query reads the columns as the general program of a plan file does.
fn arrays_of_every_type_become_a_table(context: &ExecutionContext) -> Outcome {
    let whole = every_type(400);
    let expected = session();
    expected.register("t", whole.slice(5, 395))?;
    let expected = ask(&expected, "SELECT * FROM t", &ExecutionContext::cpu())?;
    for session in [session(), Mode::named("general").session()] {
        let batches = [rows_at(&whole, 5, 14), rows_at(&whole, 19, 0), rows_at(&whole, 19, 381)];
        register(&session, whole.schema(), &batches, context)?;
        for context in [context, &ExecutionContext::cpu()] {
            assert!(ask(&session, "SELECT * FROM t", context)? == expected, "on {context:?}");
        }
    }
    Ok(())
}

fn the_facts_are_those_that_the_host_finds(context: &ExecutionContext) -> Outcome {
    let (ours, hosts, whole) = (session(), session(), sample(20_000));
    register(&ours, whole.schema(), &[rows_at(&whole, 0, 9000), rows_at(&whole, 9000, 11_000)], context)?;
    assert_eq!(ours.resident_bytes(context) > 0, is_gpu(context));
    hosts.register("t", whole.clone())?;
    let promises = |session: &Session| {
        session.keep_resident("t")?;
        let query = session.sql("SELECT * FROM t")?;
        query.load(context)?;
        let mut facts = facts(&query)?;
        facts.values_mut().flat_map(|table| table.columns.values_mut()).for_each(|column| column.distinct = None);
        Ok::<_, planfuse::Error>((facts, session.resident_bytes(context)))
    };
    assert!(promises(&ours)? == promises(&hosts)?);
    for context in [context, &ExecutionContext::cpu()] {
        assert!(ask(&ours, "SELECT * FROM t", context)? == rows_of(std::slice::from_ref(&whole)), "on {context:?}");
    }
    let general = Mode::named("general").session();
    register(&general, whole.schema(), &[rows_at(&whole, 0, 20_000)], context)?;
    assert!(ask(&general, "SELECT * FROM t", context)? == rows_of(&[whole]));
    Ok(())
}

fn a_table_may_have_no_rows(context: &ExecutionContext) -> Outcome {
    let (session, none) = (session(), sample(0));
    for batches in [vec![], vec![rows_at(&none, 0, 0)]] {
        register(&session, none.schema(), &batches, context)?;
        let counts = ask(&session, "SELECT count(*), count(s), count(b), count(x) FROM t", context)?;
        assert!(counts[0].iter().all(|count| count.as_exact() == Some(0)));
    }
    Ok(())
}

fn tensor(
    memory: &Buffer,
    data_type: DataType,
    skipped: u64,
    rows: usize,
    stride: isize,
    context: &ExecutionContext,
) -> Tensor {
    Tensor::new(Device::of(context), data_type, memory.as_ptr() as u64 + skipped, rows, stride)
}

fn register_tensors(session: &Session, columns: &[(&str, Tensor)], context: &ExecutionContext) -> planfuse::Result<()> {
    // SAFETY: the rows of every tensor that can pass the checks are on the device.
    unsafe { session.register_tensors("t", columns, context) }
}

fn tensors_are_copied_at_any_stride(context: &ExecutionContext) -> Outcome {
    let (session, numbers) = (session(), upload([-1_i32, 10, 20, 30, 40, 50].to_byte_slice(), context));
    let (booleans, halves) = (upload(&[0, 1, 2], context), upload([0x3e00_u16, 1, 0xfc00].to_byte_slice(), context));
    let of_numbers = |skipped, stride| tensor(&numbers, DataType::Int32, skipped, 3, stride, context);
    let columns = [
        ("offset", of_numbers(4, 1)),
        ("sparse", of_numbers(0, 2)),
        ("reversed", of_numbers(20, -1)),
        ("repeated", of_numbers(8, 0)),
        ("booleans", tensor(&booleans, DataType::Boolean, 0, 3, 1, context)),
        ("halves", tensor(&halves, DataType::Float16, 0, 3, 1, context)),
    ];
    register_tensors(&session, &columns, context)?;
    queue(context).upload(numbers.as_ptr() as u64, &[0; 24])?;
    drop((booleans, halves));
    let integers = |values: [i32; 3]| Arc::new(Int32Array::from(values.to_vec())) as ArrayRef;
    let expected = batch([
        ("offset", integers([10, 20, 30])),
        ("sparse", integers([-1, 20, 40])),
        ("reversed", integers([50, 40, 30])),
        ("repeated", integers([20; 3])),
        ("booleans", Arc::new(BooleanArray::from(vec![false, true, true]))),
        ("halves", Arc::new(Float32Array::from(vec![1.5, 0.5_f32.powi(24), f32::NEG_INFINITY]))),
    ]);
    assert_eq!(ask(&session, "SELECT * FROM t", context)?, rows_of(&[expected]));
    Ok(())
}

fn bad_tensors_are_refused(context: &ExecutionContext) -> Outcome {
    let (session, memory) = (session(), upload(&[0; 32], context));
    let good = tensor(&memory, DataType::Int32, 0, 3, 1, context);
    let on =
        |device_type, device_id| Tensor::new(Device { device_type, device_id }, DataType::Int32, good.address, 3, 1);
    let mut cases = vec![
        (vec![], "needs a column"),
        (
            vec![good.clone(), tensor(&memory, DataType::Int32, 0, 2, 1, context)],
            r#"column "b": it has 2 rows, but "a" has 3"#,
        ),
        (vec![tensor(&memory, DataType::Utf8, 0, 3, 1, context)], "not Utf8"),
        (vec![on(2, 77)], "the data is on cuda:77, but the context is for"),
        (vec![on(1, 0), on(2, 0)], "on cpu and cuda:0"),
        (vec![on(10, 0)], "a device of type 10"),
    ];
    if is_gpu(context) {
        cases.push((vec![tensor(&memory, DataType::Int32, 2, 3, 1, context)], "not aligned to 4 bytes"));
        cases.push((vec![Tensor::new(good.device, DataType::Int32, 0, 3, 1)], "no address"));
    }
    for (tensors, words) in cases {
        assert_fails(register_tensors(&session, &["a", "b"].into_iter().zip(tensors).collect_vec(), context), words);
    }
    assert!(session.table_names().is_empty());
    Ok(())
}

fn bad_arrays_are_refused(context: &ExecutionContext) -> Outcome {
    let (session, good) = (session(), sample(3));
    let one = |column: ArrayData| {
        let schema = batch([("c", new_empty_array(column.data_type()))]).schema();
        let parts = ArrayData::builder(DataType::Struct(schema.fields().clone())).len(column.len());
        // SAFETY: it is only exported.
        register(&session, schema, &[unsafe { parts.add_child_data(column).build_unchecked() }], context)
    };
    let with_buffer = |array: &dyn Array, bytes: &[u8]| {
        let buffers = [Buffer::from(bytes)].into_iter().chain(array.to_data().buffers()[1..].iter().cloned()).collect();
        // SAFETY: as above.
        unsafe { array.to_data().into_builder().buffers(buffers).build_unchecked() }
    };
    let keyed: DictionaryArray<Int8Type> = ["a", "b"].into_iter().collect();
    let words = if is_gpu(context) { r#"column "c": it holds a value, an offset or a key"# } else { "batch 0" };
    for column in [
        with_buffer(&keyed, &[0, 2]),
        with_buffer(&keyed, &[0, 255]),
        with_buffer(&StringArray::from(vec!["ab", "c"]), [0, 3, 2].to_byte_slice()),
        with_buffer(&StringViewArray::from(vec!["a string of some length"]), [20, 0, 1, 0].to_byte_slice()),
    ] {
        assert_fails(one(column), words);
    }
    if is_gpu(context) {
        for (value, precision) in [(1000, 3), (10_i128.pow(30), 30)] {
            assert_fails(one(Decimal128Array::from(vec![value]).with_precision_and_scale(precision, 0)?.into()), words);
        }
        assert_fails(one(Date64Array::from(vec![0]).into()), "Date64 cannot be taken from a GPU");
    }
    let narrower = good.project(&[0])?;
    assert_fails(register(&session, good.schema(), &[rows_at(&narrower, 0, 3)], context), "it has 1 columns");
    let holed = rows_at(&good, 0, 3).into_builder().null_bit_buffer(Some(Buffer::from([5_u8]))).build()?;
    assert_fails(register(&session, good.schema(), &[holed], context), "structs are null");
    assert!(session.table_names().is_empty());
    Ok(())
}

/// Arrays in host memory are kept, and those on a GPU are released at once.
fn the_producer_gets_its_memory_back(context: &ExecutionContext) -> Outcome {
    const LIMIT: usize = 1 << 20;
    let (session, whole, producer) = (session(), sample(100), context.clone().with_memory_limit(LIMIT));
    let is_all_free = || queue(&producer).allocate(LIMIT).is_ok();
    let attempt = |context: &ExecutionContext| {
        // SAFETY: the array is a copy of a valid one.
        unsafe {
            session.register_device_arrays(
                "t",
                whole.schema(),
                [on_device(&rows_at(&whole, 0, 100), &producer)],
                context,
            )
        }
    };
    if is_gpu(context) {
        assert_fails(attempt(&context.clone().with_memory_limit(1000)), "the memory limit is 1000 bytes");
        assert!(is_all_free());
    }
    attempt(context)?;
    assert_eq!(is_all_free(), is_gpu(context));
    session.deregister("t")?;
    assert!(is_all_free());
    Ok(())
}

/// One file is compiled for this very table, and one for its schema alone.
pub fn plan_files_read_it(context: &ExecutionContext) -> Outcome {
    let (session, declared, whole) = (session(), session(), sample(100));
    register(&session, whole.schema(), &[rows_at(&whole, 0, 100)], context)?;
    declared.declare("CREATE TABLE t (n BIGINT, s TEXT)")?;
    let sql = "SELECT s FROM t WHERE n > 90";
    for file in [session.sql(sql)?.compile(&["sm_90"])?, declared.sql(sql)?.compile(&["sm_90"])?] {
        assert_eq!(rows_of(&session.plan(&file)?.collect(context)?), rows_of(&[whole.project(&[3])?.slice(91, 9)]));
    }
    Ok(())
}
