//! A result whose strings a GPU has given offsets equals the one that the host makes from views.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use planfuse::internals::collect_for_pyarrow;
use planfuse::{Error, Query};

use super::random::table;
use super::*;
use crate::faults::queue::{Call, Faulty};
use crate::kernels::tests;

tests![random_tables_get_the_same_offsets, the_host_makes_offsets_after_any_failed_allocation];

/// It has four columns of strings and binaries, and one of timestamps.
fn query(seed: u64, rows: u64, batch_rows: Option<usize>) -> Result<Query, Failed> {
    let table = table(seed, rows);
    let table = table.project(&(table.num_columns() - 5..table.num_columns()).collect_vec())?;
    Ok(Writer::new(&table, batch_rows)?.0)
}

fn random_tables_get_the_same_offsets(context: &ExecutionContext) -> Outcome {
    let sizes = [(700, Some(300)), (9000, Some(8192)), (40, Some(1)), (5000, None), (1_100_000, None)];
    for (seed, (rows, batch_rows)) in (0..effort(context, 4, 5)).zip(sizes) {
        let query = query(seed, rows, batch_rows)?;
        let (schema, theirs) = collect_for_pyarrow(query.stream(&ExecutionContext::cpu())?)?;
        assert_eq!(schema.field(2).data_type(), &DataType::LargeUtf8);
        let (_, ours) = collect_for_pyarrow(query.stream(context)?)?;
        ours.iter().flat_map(RecordBatch::columns).try_for_each(|column| column.to_data().validate_full())?;
        assert!(concat_batches(&schema, &ours)? == concat_batches(&schema, &theirs)?);
        // Here one column keeps its views, and so needs the result's text.
        let whole = |context| Ok::<_, Failed>(concat_batches(&query.schema(), &query.collect(context)?)?);
        assert!(whole(context)? == whole(&ExecutionContext::cpu())?);
    }
    Ok(())
}

fn the_host_makes_offsets_after_any_failed_allocation(context: &ExecutionContext) -> Outcome {
    let ((queue, context), query) = (Faulty::over(context), query(7, 400, None)?);
    let expected = collect_for_pyarrow(query.stream(&ExecutionContext::cpu())?)?.1;
    // The device takes four allocations for each column.
    for failing in 0..=16 {
        let (stream, made) = (query.stream(&context)?, Arc::new(AtomicUsize::new(0)));
        let count = made.clone();
        queue.inject(move |call| match call == Call::Allocate && count.fetch_add(1, SeqCst) == failing {
            true => Err(Error::OutOfMemory("injected".into())),
            false => Ok(()),
        });
        assert!(collect_for_pyarrow(stream)?.1 == expected);
        assert_eq!(made.load(SeqCst), 16.min(failing + 1));
        queue.inject(|_| Ok(()));
    }
    Ok(())
}
