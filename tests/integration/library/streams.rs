//! Queries on a CUDA stream that the caller owns.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream, sys};

use super::*;

tests![
    a_query_is_ordered_on_a_borrowed_stream,
    the_threads_current_context_stays_as_it_was,
    large_stacks_are_given_back
];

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

/// Each thread keeps two words for each sum, which is more than its registers and a usual stack hold.
fn large_stacks_are_given_back(context: &ExecutionContext) -> Outcome {
    let (card, session) = (CudaContext::new(0)?, session());
    let stack_bytes = || card.get_limit(sys::CUlimit::CU_LIMIT_STACK_SIZE);
    session.register("t", numbers([1, 1 << 62]))?;
    let query =
        session.sql(&format!("SELECT {} FROM t", (0..200).map(|step| format!("sum(n - {step})")).join(", ")))?;
    let expected = (0..200).map(|step| (1_i64 << 62) + 1 - 2 * step).join(" ");
    session.release_memory()?;
    let usual = stack_bytes()?;

    assert_eq!(answer(&query, context)?, expected);
    assert!(stack_bytes()? > usual);
    session.release_memory()?;
    assert_eq!(stack_bytes()?, usual);

    assert_eq!(answer(&query, &context.clone().with_memory_limit(4 << 30))?, expected);
    assert_eq!(stack_bytes()?, usual);
    assert_fails(query.to_device(&context.clone().with_memory_limit(16 << 20)).map(drop), "they need stacks");
    Ok(())
}

fn current_context() -> sys::CUcontext {
    let mut current = std::ptr::null_mut();
    // SAFETY: the pointer is to a live variable.
    unsafe { sys::cuCtxGetCurrent(&mut current) }.result().unwrap();
    current
}

/// On a thread that has no context, and on one that has a context of its own. Each gets to drop all that it made.
fn the_threads_current_context_stays_as_it_was(_: &ExecutionContext) -> Outcome {
    for has_own in [false, true] {
        let on_new_thread = move || {
            let card = CudaContext::new(0)?;
            let (stream, own) = (card.new_stream()?, CudaContext::new_non_primary(0, 0)?);
            let foreign_stream = own.new_stream()?;
            // Making a context pushes it, so one call may not be enough to leave the thread without any.
            while !current_context().is_null() {
                // SAFETY: null removes the thread's current context.
                unsafe { sys::cuCtxSetCurrent(std::ptr::null_mut()) }.result()?;
            }
            if has_own {
                own.bind_to_thread()?;
            }
            use_every_entry_point(&card, [stream, foreign_stream])
        };
        thread::spawn(on_new_thread).join().map_err(|_| "a call changed the current context")??;
    }
    Ok(())
}

fn use_every_entry_point(card: &Arc<CudaContext>, [stream, foreign_stream]: [Arc<CudaStream>; 2]) -> Outcome {
    let before = current_context();
    macro_rules! unchanged {
        ($call:expr) => {{
            let value = $call;
            assert_eq!(current_context(), before, "after {}", stringify!($call));
            value
        }};
    }
    let (session, card) = (session(), card.clone());
    session.register("t", numbers(0..300_000))?;
    let query = session.sql("SELECT n, n * 2 FROM t ORDER BY n DESC")?;
    let plain = unchanged!(ExecutionContext::cuda(0)?);
    let given = unchanged!(plain.clone().with_stream(stream).with_stream_factory(move || card.new_stream()));
    let refused = unchanged!(plain.clone().with_stream(foreign_stream));
    assert!(unchanged!(query.collect(&refused)).is_err());
    for context in [plain, given] {
        unchanged!(context.load_compiler()?);
        unchanged!(drop(unchanged!(query.collect(&context)?)));
        unchanged!(query.collect(&context.clone().with_memory_limit(4 << 20))?);
        unchanged!(query.analyze(&context)?);
        assert!(unchanged!(query.collect(&context.clone().with_timeout(Duration::ZERO))).is_err());
        let (mut batches, table) = (unchanged!(query.stream(&context)?), unchanged!(query.to_device(&context)?));
        unchanged!(batches.next().transpose()?);
        unchanged!(session.persist("kept", &query, &context)?);
        unchanged!(session.sql("SELECT max(n) FROM kept")?.load(&context)?);
        unchanged!(drop(context));
        unchanged!(drop(batches));
        unchanged!(drop(table));
        unchanged!(session.deregister("kept")?);
    }
    unchanged!(session.release_memory()?);
    unchanged!(planfuse::doctor());
    unchanged!(drop((refused, query, session)));
    Ok(())
}
