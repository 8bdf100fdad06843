//! An encoder that cannot go on leaves its slice to the host, and keeps no memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use arrow::datatypes::DataType;
use planfuse::Error;

use super::random::{batch, column};
use super::*;
use crate::faults::queue::{Call, Faulty};
use crate::kernels::tests;

tests![the_host_takes_over_after_any_failed_allocation];

fn the_host_takes_over_after_any_failed_allocation(context: &ExecutionContext) -> Outcome {
    let (queue, context) = Faulty::over(context);
    let writer = Writer::new(&batch([column(&DataType::Utf8, 7, 40)]), None)?;
    // Has the allocation of this number fail, and gives the count of allocations from now on.
    let fail_at = |failing: usize| {
        let made = Arc::new(AtomicUsize::new(0));
        let count = made.clone();
        queue.inject(move |call| match call == Call::Allocate && count.fetch_add(1, SeqCst) == failing {
            true => Err(Error::OutOfMemory("injected".into())),
            false => Ok(()),
        });
        made
    };
    let write = |options: &WriteOptions, failing: usize| {
        let made = fail_at(failing);
        writer.write(options, &context).map(|(bytes, written)| (bytes, written.metrics, made.load(SeqCst)))
    };
    // The first runs load the table, and the last allocates only what the query needs.
    let mut by_query = 0;
    for _ in 0..3 {
        let made = fail_at(usize::MAX);
        writer.0.stream(&context)?;
        by_query = made.load(SeqCst);
    }
    let held = queue.held();
    for options in [WriteOptions::parquet(), WriteOptions::csv()] {
        let (expected, (_, metrics, all)) = (writer.on_host(&options)?.0, write(&options, usize::MAX)?);
        assert!(metrics.device_encoded_rows == 40 && all > by_query + 4);
        for failing in by_query..all {
            let (bytes, metrics, _) = write(&options, failing)?;
            assert_eq!((metrics.host_encoded_rows, queue.held()), (40, held));
            assert!(bytes == expected);
        }
    }
    Ok(())
}
