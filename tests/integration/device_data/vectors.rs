//! Lists of so many numbers, which cross as tensors of two dimensions.

use arrow::datatypes::{Float64Type, Int16Type, ToByteSlice};
use planfuse::device_data::{Device, Tensor};

use super::foreign::{download, upload};
use super::*;

tests![matrices_come_and_go_at_any_stride, null_vectors_go_to_arrow_alone];

fn matrices_come_and_go_at_any_stride(context: &ExecutionContext) -> Outcome {
    const ROWS: usize = 500;
    let numbers = (0..ROWS as i16 * 40).collect_vec();
    let (session, memory) = (session(), upload(numbers.to_byte_slice(), context));
    // Dense, short enough to be inline, transposed, reversed, and one row repeated.
    for (first, stride, count, step) in
        [(0, 40, 40, 1), (3, 40, 3, 1), (0, 1, 7, 500), (19_999, -40, 9, -2), (5, 0, 20, 1)]
    {
        let tensor =
            Tensor::new(Device::of(context), DataType::Int16, memory.as_ptr() as u64 + 2 * first, ROWS, stride);
        // SAFETY: all the items are within the memory.
        unsafe { session.register_tensors("t", &[("v", tensor.with_items(count, step))], context) }?;
        let item = |(row, item)| (first as isize + row as isize * stride + item as isize * step) as i16;
        let items = (0..ROWS).cartesian_product(0..count).map(item).collect_vec();
        let lists = items.chunks(count).map(|row| Some(row.iter().copied().map(Some)));
        let lists = FixedSizeListArray::from_iter_primitive::<Int16Type, _, _>(lists, count as i32);
        let expected = rows_of(&[batch([("v", Arc::new(lists))])]);
        for context in [context, &ExecutionContext::cpu()] {
            assert!(ask(&session, "SELECT v FROM t", context)? == expected, "{count} items on {context:?}");
        }
        let result = session.sql("SELECT v FROM t")?.to_device(context)?;
        let matrix = result.tensor(0)?;
        assert_eq!((matrix.rows, matrix.stride, matrix.items), (ROWS, count as isize, Some((count, 1))));
        assert!(download(matrix.address as *const u8, 2 * items.len(), context).as_slice() == items.to_byte_slice());
    }
    Ok(())
}

fn null_vectors_go_to_arrow_alone(context: &ExecutionContext) -> Outcome {
    let (session, lists) = (session(), [Some([Some(1.5), Some(2.0)]), None, Some([Some(-1.0), Some(0.5)])]);
    let lists = FixedSizeListArray::from_iter_primitive::<Float64Type, _, _>(lists, 2);
    session.register("t", batch([("v", Arc::new(lists))]))?;
    let on_device = |sql: &str| session.sql(sql)?.to_device(context);

    let result = on_device("SELECT v, v::VARCHAR FROM t")?;
    assert_fails(result.tensor(0), "holds NULLs");
    let exported = result.to_array();
    let (lists, items) = (exported.array.child(0), exported.array.child(0).child(0));
    assert_eq!((lists.len(), lists.null_count(), items.len(), items.null_count()), (3, 1, 6, 0));
    assert_eq!(download(lists.buffer(0), 1, context)[0] & 0b111, 0b101);
    assert_eq!(download(items.buffer(1), 48, context).as_slice(), [1.5, 2.0, 0.0, 0.0, -1.0, 0.5_f64].to_byte_slice());

    assert_eq!(on_device("SELECT v FROM t WHERE v[1] > 9")?.tensor(0)?.rows, 0);
    assert_fails(on_device("SELECT [v[1], 0]::DOUBLE[2] FROM t"), "a NULL inside a vector");
    assert_fails(on_device("SELECT v::DOUBLE[] FROM t"), "a result that stays on its device");
    Ok(())
}
