//! The emulated device notices the mistakes that it is there to notice.

use planfuse::ExecutionContext;
use planfuse_compiler::kernel::Prim::*;
use planfuse_compiler::kernel::{Build, Builder, Effect, Expr, Space, Special};

use super::{Outcome, Rig, UNINTERRUPTED, int, tests};

tests![faults_are_reported, fresh_memory_is_poisoned, races_show];

fn faults_are_reported(context: &ExecutionContext) -> Outcome {
    type Mistake = fn(&mut Builder, Expr, Expr);
    let mistakes: [(&str, Mistake); 9] = [
        ("a barrier that not all", |k, _, thread| k.when(thread.below(40), |k| k.perform(Effect::Barrier))),
        ("different barriers", |k, _, thread| {
            k.branch(thread.below(32), |k| k.perform(Effect::Barrier), |k| k.perform(Effect::Barrier));
        }),
        ("a warp operation that not all", |k, _, thread| k.when(thread.above(0), |k| _ = k.shuffle("x", &thread, 1))),
        ("different warp operations", |k, _, thread| {
            k.branch(thread.below(5), |k| _ = k.shuffle("x", &thread, 1), |k| _ = k.shuffle("x", &thread, 1));
        }),
        ("misaligned", |k, cells, _| _ = k.load_vector("vector", cells.offset(2), 4)),
        ("past the end of an allocation of 40 bytes", |k, cells, _| k.store(&cells, 10, 0)),
        ("outside all allocations", |k, cells, _| k.store(&cells, 0, cells.at(64))),
        ("outside its array", |k, _, thread| {
            let array = k.array("array", U32, 63, Space::Shared);
            k.store(&array, thread, 0);
        }),
        ("division by zero", |k, cells, thread| k.store(&cells, 0, int(7) / thread)),
    ];
    for (message, mistake) in mistakes {
        let mut rig = Rig::new(context);
        let cells = rig.output("cells", U32, 10)?;
        mistake(&mut rig.k, cells, Expr::special(Special::Thread));
        let error = rig.run(2).err().ok_or(format!("not noticed: {message}"))?.to_string();
        assert!(error.contains(message), "{error}");
    }
    Ok(())
}

fn fresh_memory_is_poisoned(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let memory = rig.queue.allocate(4)?;
    let region = |bytes| [planfuse::internals::Region { address: memory.address(), bytes }];
    assert_eq!(rig.queue.download(&region(4), &UNINTERRUPTED)?[0].as_slice(), [0xA5; 4]);
    assert!(rig.queue.download(&region(5), &UNINTERRUPTED).is_err());
    let out = rig.output("out", U32, 2)?;
    for (index, space) in [(0, Space::Shared), (1, Space::Private)] {
        let array = rig.k.array("array", U32, 4, space);
        rig.k.store(&out, index, array.at(3));
    }
    assert_eq!(rig.run(1)?[0].typed_data::<u32>(), [0xA5A5_A5A5, 0xFEFE_FEFE]);
    Ok(())
}

fn races_show(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let count = rig.output("count", U32, 1)?;
    let seen = rig.k.load_relaxed("seen", count.clone());
    rig.k.store(&count, 0, seen + 1);
    let threads = rig.threads;
    assert!(rig.run(1)?[0].typed_data::<u32>()[0] < threads);
    Ok(())
}
