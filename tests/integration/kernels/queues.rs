//! Copies, memory limits, interruption and streams.

use std::thread;
use std::time::{Duration, Instant};

use planfuse::internals::{self, Interrupt, KernelCache, Region};
use planfuse::{CancellationToken, Error, ExecutionContext, Result};
use planfuse_compiler::kernel::Prim::*;
use planfuse_compiler::kernel::{Build, Builder, Expr, Special, Stmt, Ty, VarKind};

use super::{Outcome, Rig, UNINTERRUPTED, int, tests};

tests![copies, memory_limit, running_kernels_stop, threads_share_a_context, broken_kernels_are_refused];

fn copies(context: &ExecutionContext) -> Outcome {
    let queue = internals::queue(context);
    let pattern = (0..=250).collect::<Vec<u8>>().repeat(160_000);
    assert!(queue.download(&[], &UNINTERRUPTED)?.is_empty());
    for bytes in [0, 1, 1000, (64 << 10) + 1, (2 << 20) + 3, pattern.len()] {
        let (mut memory, mut expected) = (queue.allocate(bytes)?, pattern[..bytes].to_vec());
        let part = |start: usize, bytes| Region { address: memory.address() + start as u64, bytes };
        assert_eq!(memory.address() % 256, 0);
        queue.upload(memory.address(), &expected.clone())?;
        queue.zero(part(bytes / 3, bytes / 2))?;
        expected[bytes / 3..][..bytes / 2].fill(0);
        let found = queue.download(&[part(bytes / 5, bytes / 7), part(0, 0), part(0, bytes)], &UNINTERRUPTED)?;
        assert!(found[0].as_slice() == &expected[bytes / 5..][..bytes / 7] && found[2].as_slice() == expected);
        assert!(found[1].is_empty() && found.iter().all(|buffer| buffer.as_ptr().addr() % 16 == 0));
        memory.detach();
    }
    for absurd in [1 << 60, usize::MAX] {
        assert!(matches!(queue.allocate(absurd), Err(Error::OutOfMemory(_))));
    }
    Ok(())
}

fn memory_limit(context: &ExecutionContext) -> Outcome {
    let context = context.clone().with_memory_limit(1000);
    let (clone, held) = (context.clone(), internals::queue(&context).allocate(600)?);
    let Err(Error::OutOfMemory(message)) = internals::queue(&clone).allocate(401) else {
        return Err("no limit".into());
    };
    assert_eq!(message, "cannot allocate 401 bytes: the memory limit is 1000 bytes, and 600 are in use");
    drop((context, held));
    internals::queue(&clone).allocate(1000)?;
    Ok(())
}

/// Runs a kernel until it is halted, and yields the error. It gives up in the end, so that a failure is no hang.
fn spin(context: &ExecutionContext, blocks: u64, check: &(dyn Fn() -> Result<()> + Sync)) -> Result<Option<Error>> {
    let mut rig = Rig::new(context);
    let (flag, gave_up) = (rig.output("halt", U32, 1)?, rig.output("gave_up", U32, 1)?);
    let patience: u64 = match (rig.threads, blocks) {
        (1, _) => 1 << 35,
        (_, 1) => 1 << 24,
        _ => 1 << 21,
    };
    rig.k.when(Expr::special(Special::Thread).equals(0), |k| {
        k.stride("turn", Expr::zero(U64), Expr::int(U64, patience), 1, |k, _| {
            let raised = k.load_relaxed("raised", flag);
            k.when(raised.equals(int(u32::MAX)), |k| k.push(Stmt::Return(None)));
        });
        k.store(&gave_up, 0, 1);
    });
    let (queue, gave_up, halt_flag) = (rig.queue, rig.outputs[1], Some(rig.arguments[0]));
    let _memories = std::mem::take(&mut rig.memories);
    let error = rig.run_with(blocks, &Interrupt { check, halt_flag }).err();
    assert_eq!(queue.download(&[gave_up], &UNINTERRUPTED)?[0].typed_data::<u32>(), [0], "the kernel was not halted");
    Ok(error)
}

fn running_kernels_stop(context: &ExecutionContext) -> Outcome {
    for blocks in [1, u64::MAX] {
        let (token, started) = (CancellationToken::new(), std::sync::OnceLock::new());
        let context = context.clone().with_cancellation(token.clone());
        let check = || {
            if started.get_or_init(Instant::now).elapsed() > Duration::from_millis(30) {
                token.cancel();
            }
            internals::check(&context)
        };
        assert!(matches!(spin(&context, blocks, &check)?, Some(Error::Cancelled)));
    }
    assert_eq!(square(context, 9)?, 81);
    Ok(())
}

fn square(context: &ExecutionContext, value: u32) -> Result<u32> {
    let mut rig = Rig::new(context);
    let (input, out) = (rig.input("input", U32, &[value])?, rig.output("out", U32, 1)?);
    rig.k.store(&out, 0, input.at(0) * input.at(0));
    Ok(rig.run(1)?[0].typed_data()[0])
}

fn threads_share_a_context(context: &ExecutionContext) -> Outcome {
    thread::scope(|scope| {
        for first in [0, 100, 200, 300] {
            scope.spawn(move || (first..first + 50).for_each(|n| assert_eq!(square(context, n).unwrap(), n * n)));
        }
    });
    Ok(())
}

fn broken_kernels_are_refused(context: &ExecutionContext) -> Outcome {
    let (rig, mut k, cache) = (Rig::new(context), Builder::default(), KernelCache::new(None));
    k.leave();
    let refusal = rig.queue.load(&[&k.finish("broken", rig.threads)], &cache).err().ok_or("it was loaded")?;
    assert!(refusal.to_string().contains("no loop to leave"), "{refusal}");
    let mut k = Builder::default();
    k.parameter("unused", Ty::Ptr(U8), VarKind::Fixed);
    let kernel = k.finish("sound", rig.threads);
    let loaded = rig.queue.load(&[&kernel, &kernel], &cache)?;
    assert_eq!((cache.stats().compiled, cache.stats().found_in_memory), (1, 1));
    assert!(rig.queue.launch(&loaded[1], 1, &[], &UNINTERRUPTED).is_err());
    Ok(())
}

pub mod cuda {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use cudarc::driver::{CudaContext, sys};

    use super::*;

    tests![work_is_ordered_on_a_borrowed_stream, side_streams_come_from_the_factory, unfit_streams_are_refused];

    fn work_is_ordered_on_a_borrowed_stream(context: &ExecutionContext) -> Outcome {
        unsafe extern "C" fn stall(_: *mut std::ffi::c_void) {
            thread::sleep(Duration::from_millis(200));
        }
        let stream = CudaContext::new(0)?.new_stream()?;
        // SAFETY: the stream outlives the context.
        let borrowing = unsafe { context.clone().with_raw_stream(stream.cu_stream()) };
        let mut rig = Rig::new(&borrowing);
        let cell = rig.output("cell", U32, 2)?;
        rig.k.store(&cell, 1, cell.at(0) + 1);
        let loaded = rig.queue.load(&[&rig.k.finish("successor", 32)], &KernelCache::new(None))?;
        // The owner's write is held up, so a kernel on any other stream would run before it.
        // SAFETY: the stream and the cell are live, and `stall` calls nothing of CUDA's.
        unsafe {
            sys::cuLaunchHostFunc(stream.cu_stream(), Some(stall), std::ptr::null_mut()).result()?;
            sys::cuMemsetD32Async(rig.arguments[0], 41, 1, stream.cu_stream()).result()?;
        }
        rig.queue.launch(&loaded[0], 1, &rig.arguments, &UNINTERRUPTED)?;
        assert_eq!(rig.queue.download(&rig.outputs, &UNINTERRUPTED)?[0].typed_data::<u32>(), [41, 42]);
        drop(rig.memories);
        drop(borrowing);
        stream.synchronize()?;
        assert_eq!(square(&context.clone().with_stream(stream), 5)?, 25);
        Ok(())
    }

    fn side_streams_come_from_the_factory(context: &ExecutionContext) -> Outcome {
        let (stream, made) = (CudaContext::new(0)?.new_stream()?, Arc::new(AtomicU32::new(0)));
        let count = made.clone();
        let factory = move || {
            count.fetch_add(1, SeqCst);
            Ok::<_, String>(stream.clone())
        };
        let context = context.clone().with_stream_factory(factory).with_timeout(Duration::ZERO);
        assert!(matches!(spin(&context, 1, &|| internals::check(&context))?, Some(Error::DeadlineExceeded)));
        assert_eq!(made.load(SeqCst), 1);
        Ok(())
    }

    fn unfit_streams_are_refused(context: &ExecutionContext) -> Outcome {
        let card = CudaContext::new(0)?;
        let per_thread = context.clone().with_stream(card.per_thread_stream());
        let on_the_cpu = ExecutionContext::cpu().with_stream(card.default_stream());
        assert!([per_thread, on_the_cpu].iter().all(|unfit| matches!(square(unfit, 1), Err(Error::Unavailable(_)))));
        Ok(())
    }
}
