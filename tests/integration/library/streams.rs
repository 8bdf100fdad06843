//! Queries on a CUDA stream that the caller owns.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, sys};

use super::*;

tests![a_query_is_ordered_on_a_borrowed_stream];

static RELEASED: AtomicBool = AtomicBool::new(false);

/// Gives up in the end, so that a fault fails the test and does not hang it.
unsafe extern "C" fn hold(_: *mut std::ffi::c_void) {
    let started = Instant::now();
    while !RELEASED.load(SeqCst) && started.elapsed() < Duration::from_secs(20) {
        thread::sleep(Duration::from_millis(1));
    }
    RELEASED.store(true, SeqCst);
}

fn a_query_is_ordered_on_a_borrowed_stream(context: &ExecutionContext) -> Outcome {
    let card = CudaContext::new(0)?;
    let (stream, mode) = (card.new_stream()?, Mode::named("resident"));
    let other = context.clone().with_stream(card.new_stream()?);
    // SAFETY: the stream outlives the context.
    let borrowing = unsafe { context.clone().with_raw_stream(stream.cu_stream()) };
    let session = mode.session();
    mode.register(&session, "t", numbers(0..100))?;
    let (query, expected) = (session.sql("SELECT n % 2, sum(n) FROM t GROUP BY 1 ORDER BY 1")?, "0 2450; 1 2500");
    // Loading a kernel or pinning memory may wait for every stream, so all that happens now.
    assert_eq!([answer(&query, &borrowing)?, answer(&query, &other)?], [expected; 2]);

    // SAFETY: the stream is live, and `hold` calls nothing of CUDA's.
    unsafe { sys::cuLaunchHostFunc(stream.cu_stream(), Some(hold), std::ptr::null_mut()) }.result()?;
    let unheld = answer(&query, &other);
    let (was_still_held, held) = thread::scope(|scope| {
        let held = scope.spawn(|| (answer(&query, &borrowing), RELEASED.load(SeqCst)));
        thread::sleep(Duration::from_millis(300));
        (!RELEASED.swap(true, SeqCst), held.join())
    });
    let (held, ended_after_release) = held.map_err(|_| "the query panicked")?;
    assert!(was_still_held, "a query on another stream waited for the borrowed one");
    assert!(ended_after_release, "the query overtook earlier work on its stream");
    assert_eq!([unheld?, held?], [expected; 2]);

    drop((borrowing, query, session));
    assert_eq!(stream.clone_dtoh(&stream.clone_htod(&[7_u32])?)?, [7]);
    Ok(stream.synchronize()?)
}
