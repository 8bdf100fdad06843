//! Atomics, warp operations and barriers, under contention.

use planfuse::ExecutionContext;
use planfuse_compiler::kernel::Prim::*;
use planfuse_compiler::kernel::{Atomic, Build, Effect, Expr, Space, Special, Ty};

use super::{Outcome, Rig, int, tests};

tests![global_atomics, shared_atomics, divergent_increments, publication, warp_operations, barriers];

const ROWS: u32 = 3000;

fn sorted<T: Ord + Clone>(values: &[T]) -> Vec<T> {
    let mut values = values.to_vec();
    values.sort();
    values
}

fn atomics(context: &ExecutionContext, shared: bool) -> Outcome {
    // A fence changes the instructions for atomics whose results are unused.
    for (prim, fenced) in [U32, U64, F64].into_iter().flat_map(|prim| [(prim, false), (prim, true)]) {
        let mut rig = Rig::new(context);
        let (out, olds) = (rig.output("out", F64, 6)?, rig.output("olds", U32, 2 * ROWS as usize)?);
        let (global, (first, threads), k) = (rig.output("cells", prim, 6)?, rig.grid(), &mut rig.k);
        let cells = if shared { k.array("cells", prim, 6, Space::Shared) } else { global };
        if shared {
            k.unrolled("i", 6, |k, i| k.store(&cells, i, 0));
            k.perform(Effect::Barrier);
        }
        k.when(Expr::bool(fenced), |k| k.perform(Effect::Fence));
        k.stride("row", first, int(ROWS), threads, |k, row| {
            let ticket = k.fetch("ticket", Atomic::Add, cells.offset(0), 1);
            k.store(&olds, &row, ticket.to(U32));
            k.atomic(Atomic::Add, cells.offset(1), row.to(prim));
            if prim == F64 {
                return;
            }
            // The top bit shows that the maximum is unsigned.
            k.atomic(Atomic::Max, cells.offset(2), (&row % 3).to(prim) << i128::from(prim.bits() - 2));
            k.atomic(Atomic::Or, cells.offset(3), row.to(prim));
            let previous = k.fetch("previous", Atomic::Exchange, cells.offset(4), row.to(prim) + 1);
            k.store(&olds, &row + int(ROWS), previous.to(U32));
            k.repeat(|k| {
                let seen = k.load_relaxed("seen", cells.offset(5));
                let found = k.compare_swap("found", cells.offset(5), &seen, &seen + 2);
                k.leave_if(found.equals(seen));
            });
        });
        if shared {
            k.perform(Effect::Barrier);
            k.unrolled("i", 6, |k, i| k.store(&out, &i, cells.at(&i).to(F64)));
        }
        let results = rig.run(if shared { 1 } else { 8 })?;
        let cells: Vec<f64> = match prim {
            _ if shared => results[0].typed_data().into(),
            U32 => results[2].typed_data::<u32>().iter().map(|&cell| cell.into()).collect(),
            U64 => results[2].typed_data::<u64>().iter().map(|&cell| cell as f64).collect(),
            _ => results[2].typed_data().into(),
        };
        let (tickets, exchanged) = results[1].typed_data::<u32>().split_at(ROWS as usize);
        assert_eq!(sorted(tickets), Vec::from_iter(0..ROWS));
        assert_eq!(cells[..2], [ROWS, (0..ROWS).sum()].map(f64::from));
        if prim != F64 {
            assert_eq!([cells[2], cells[3], cells[5]], [2_f64.powi(prim.bits() as i32 - 1), 4095.0, 6000.0]);
            assert_eq!(sorted(&[exchanged, &[cells[4] as u32]].concat()), Vec::from_iter(0..=ROWS));
        }
    }
    Ok(())
}

fn global_atomics(context: &ExecutionContext) -> Outcome {
    atomics(context, false)
}

fn shared_atomics(context: &ExecutionContext) -> Outcome {
    atomics(context, true)
}

fn divergent_increments(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let (counts, (first, threads)) = (rig.output("counts", U64, 2)?, rig.grid());
    let (thirds, others) = (rig.output("thirds", U32, 1000)?, rig.output("others", U32, 2000)?);
    rig.k.stride("row", first, int(ROWS), threads, |k, row| {
        let append = |k: &mut _, counter, list| {
            let slot = Build::obtain(k, "slot", U64, Effect::Increment(counts.offset(counter)));
            Build::store(k, list, slot, &row);
        };
        k.branch((&row % 3).equals(0), |k| append(k, 0, &thirds), |k| append(k, 1, &others));
    });
    let (results, (thirds, others)) = (rig.run(8)?, (0..ROWS).partition::<Vec<_>, _>(|row| row % 3 == 0));
    assert_eq!(results[0].typed_data::<u64>(), [1000, 2000]);
    assert_eq!((sorted(results[1].typed_data()), sorted(results[2].typed_data())), (thirds, others));
    Ok(())
}

/// Each tile waits for the one before it, which another block may hold.
fn publication(context: &ExecutionContext) -> Outcome {
    for flag in [U32, U64] {
        let mut rig = Rig::new(context);
        let (sums, ready, next) =
            (rig.output("sums", U64, 100)?, rig.output("ready", flag, 100)?, rig.output("next", U32, 1)?);
        rig.k.when(Expr::special(Special::Thread).equals(0), |k| {
            k.repeat(|k| {
                let tile = k.fetch("tile", Atomic::Add, next.clone(), 1);
                k.leave_if(tile.at_least(100));
                k.when(tile.above(0), |k| {
                    k.repeat(|k| {
                        let state = k.obtain("state", flag, Effect::LoadAcquire(ready.offset(&tile - 1)));
                        k.leave_if(state.equals(1));
                    });
                    k.store(&sums, &tile, sums.at(&tile - 1) + tile.to(U64));
                });
                k.perform(Effect::Fence);
                k.atomic(Atomic::Exchange, ready.offset(&tile), 1);
            });
        });
        assert_eq!(rig.run(8)?[0].typed_data::<u64>(), Vec::from_iter((0..100).map(|tile| tile * (tile + 1) / 2)));
    }
    Ok(())
}

fn warp_operations(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let (threads, lanes) = (rig.threads, rig.lanes);
    let (thread, lane) = (Expr::special(Special::Thread), Expr::special(Special::Lane));
    let (source, value) = ((&lane + 1) % int(lanes), &thread * 3 + 1);
    for prim in [I32, U32, F32, I64, U64, F64] {
        let out = rig.output("shuffled", U32, threads as usize)?;
        let scale = Expr::int(U64, if prim.bits() == 64 { 1_u64 << 33 } else { 1 }).to(prim);
        let received = rig.k.shuffle("received", &(value.to(prim) * &scale), &source);
        rig.k.store(&out, &thread, (received / scale).to(U32));
    }
    let [by_pointer, by_memory, sums, ballots] =
        ["a", "b", "c", "d"].map(|name| rig.output(name, U32, threads as usize));
    let k = &mut rig.k;
    let cells = k.array("cells", U32, threads, Space::Shared);
    k.store(&cells, &thread, &value);
    k.perform(Effect::WarpSync);
    let pointer = k.shuffle("pointer", &cells.offset(&thread), &source);
    assert_eq!(pointer.ty, Ty::Ptr(U32));
    k.store(&by_pointer?, &thread, pointer.at(0));
    k.store(&by_memory?, &thread, cells.at(&thread - &lane + &source));
    let votes = k.obtain("votes", U32, Effect::Ballot((&thread % 3).equals(0)));
    k.store(&ballots?, &thread, votes);
    let sum = k.obtain("sum", U32, Effect::WarpPrefixSum(value));
    k.store(&sums?, &thread, sum);

    let (results, value, leader) = (rig.run(1)?, |thread| thread * 3 + 1, |thread| thread - thread % lanes);
    let rotated = Vec::from_iter((0..threads).map(|thread| value(leader(thread) + (thread + 1) % lanes)));
    results[..8].iter().for_each(|result| assert_eq!(result.typed_data::<u32>(), rotated));
    let sums = Vec::from_iter((0..threads).map(|thread| (leader(thread)..=thread).map(value).sum::<u32>()));
    assert_eq!(results[8].typed_data::<u32>(), sums);
    let votes = |thread| (0..lanes).map(|lane| u32::from((leader(thread) + lane) % 3 == 0) << lane).sum::<u32>();
    assert_eq!(results[9].typed_data::<u32>(), Vec::from_iter((0..threads).map(votes)));
    Ok(())
}

/// Each block reverses tiles through shared memory of its own.
fn barriers(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let (out, (first, step), threads) = (rig.output("out", U32, 1024)?, rig.grid(), rig.threads);
    let (tile, thread) = (rig.k.array("tile", U32, threads, Space::Shared), Expr::special(Special::Thread));
    rig.k.stride("row", first, 1024, step, |k, row| {
        k.store(&tile, &thread, &row);
        k.perform(Effect::Barrier);
        k.store(&out, &row, tile.at(int(threads - 1) - &thread));
        k.perform(Effect::Barrier);
    });
    assert_eq!(rig.run(4)?[0].typed_data::<u32>(), Vec::from_iter((0..1024).map(|row| row ^ (threads - 1))));
    Ok(())
}
