//! Scratch memory, for the strings that a row builds. It is used again for the next row, so whatever stores such a string
//! copies it to the arena.
//!
//! Each thread fills a buffer as a stack. At first that is an equal share of the second half of the program's scratch
//! allocation. A thread that outgrows its buffer takes a larger one from the first half, and the strings that are still in
//! use stay where they are. Nothing is kept from one launch to the next.

use super::halt::is_cancelled;
use super::memory::{Lane, Region, View};
use super::{Context, InKernel};
use crate::kernel::{Atomic, Build, Expr, Prim, Special, Target, Ty, Variable};
use crate::program::{Argument, Capacity, FULL_GRID_BLOCKS};

/// The guesses at a thread's needs: so much in any case, and so much more for each place that builds a string.
const BYTES_PER_THREAD: f64 = 96.0;
const BYTES_PER_STRING: f64 = 64.0;
/// The least scratch memory, so that a wrong estimate of a small query costs no second run.
const LEAST_GUESS: u64 = 256 << 10;

#[derive(Default)]
pub struct Scratch {
    bytes: Option<(Region, Lane)>,
    /// An estimate of the rows that the current pipeline handles.
    pub rows: f64,
    /// The buffer of the kernel being built, once it needs one.
    buffer: Option<Buffer>,
    /// How many places in that kernel build a string.
    strings: u32,
}

#[derive(Clone)]
struct Buffer {
    /// Null if there was no room, in which case the run starts again.
    start: Variable,
    size: Variable,
    used: Variable,
    /// The number of threads in the whole launch.
    threads: Variable,
}

/// A new string of `len` bytes, which `fill` writes.
pub fn build_string(k: &mut Context, len: &Expr, fill: impl FnOnce(&mut Context, &Expr)) -> View {
    build_string_within(k, len, |k, to| {
        fill(k, to);
        len.clone()
    })
}

/// A new string of at most so many bytes. `fill` writes it and gives its length. It is empty if there was no room
/// or the run is cancelled, so no half-written string is ever read.
pub fn build_string_within<'a, K: InKernel<'a>>(
    k: &mut K,
    most: &Expr,
    fill: impl FnOnce(&mut K, &Expr) -> Expr,
) -> View {
    let (buffer, cancelled) = (scratch_buffer(k.context()), is_cancelled(k.context()));
    k.context().scratch.strings += 1;
    let (bytes, len) =
        (k.variable("built", Expr::zero(Ty::Ptr(Prim::U8))), k.variable("built_len", Expr::zero(Prim::U32)));
    k.when(most.above(0) & !&cancelled, |k| {
        let offset = k.bind("offset", buffer.used.get());
        k.set(&buffer.used, &offset + most.to(Prim::U64));
        k.when(buffer.used.above(&buffer.size), |k| grow_buffer(k.context(), &buffer));
        k.when(buffer.start.reinterpret(Prim::U64).not_equals(0), |k| {
            let to = k.bind("to", buffer.start.offset(&offset));
            let written = fill(k, &to);
            k.set(&bytes, to);
            k.set(&len, (!&cancelled).select(&written, 0));
            k.set(&buffer.used, offset + len.to(Prim::U64));
        });
    });
    View { bytes: bytes.get(), len: len.get(), transient: true }
}

/// Runs the body of a loop, and then frees the strings that it built.
pub fn freeing_strings<'a, K: InKernel<'a>>(k: &mut K, body: impl FnOnce(&mut K)) {
    let before = k.context().scratch.strings;
    let statements = k.block(body);
    let Scratch { buffer, strings, .. } = &k.context().scratch;
    let used = buffer.as_ref().filter(|_| *strings > before).map(|it| it.used.clone());
    let mark = used.map(|used| (k.bind("scratch_mark", used.get()), used));
    statements.into_iter().for_each(|statement| k.push(statement));
    mark.into_iter().for_each(|(mark, used)| k.set(&used, mark));
}

fn scratch_buffer(k: &mut Context) -> Buffer {
    let buffer = k.scratch.buffer.take().unwrap_or_else(|| {
        k.in_prologue(|k| Buffer {
            start: k.variable("scratch_buffer", Expr::zero(Ty::Ptr(Prim::U8))),
            size: k.variable("scratch_size", Expr::zero(Prim::U64)),
            used: k.variable("scratch_used", Expr::zero(Prim::U64)),
            threads: k.variable("threads", Expr::zero(Prim::U64)),
        })
    });
    k.scratch.buffer.insert(buffer).clone()
}

fn scratch_region(k: &mut Context) -> (Region, Lane) {
    let bytes = k.scratch.bytes.take().unwrap_or_else(|| {
        let region = k.allocate(Capacity::Scratch(0));
        (region, k.add_lane(region, "scratch", Prim::U8))
    });
    k.scratch.bytes.insert(bytes).clone()
}

/// Buffers are multiples of this. On the CPU it keeps two threads off one cache line.
fn buffer_unit(k: &Context) -> i128 {
    if k.target == Target::Cpu { 256 } else { 8 }
}

fn grow_buffer(k: &mut Context, buffer: &Buffer) {
    let ((region, lane), unit) = (scratch_region(k), buffer_unit(k));
    k.set(&buffer.size, (buffer.used.greater(buffer.size.get() * 2) + (unit - 1)) / unit * unit);
    let taken = k.argument("scratch_taken", Ty::Ptr(Prim::U64), Argument::LaunchCounter(region.id));
    let taken = k.writable(taken);
    let offset = k.fetch("taken_before", Atomic::Add, taken, &buffer.size);
    let (needed, capacity) = (k.bind("needed", (&offset + &buffer.size) * 2), k.capacity(region));
    let start = k.address_mut(&lane, &offset);
    k.branch(
        needed.at_most(capacity),
        |k| k.set(&buffer.start, start),
        |k| {
            k.set(&buffer.start, Expr::zero(Ty::Ptr(Prim::U8)));
            // It would also do if every thread's first buffer were large enough.
            let (counter, shares) = (k.counter_mut(region), (buffer.used.get() + unit) * &buffer.threads * 2);
            k.atomic(Atomic::Max, counter, needed.lesser(shares));
            k.halt_to_grow();
        },
    );
}

/// If the kernel being built has scratch strings, gives its threads their first buffers.
pub fn finish_scratch(k: &mut Context, block_threads: u32) {
    let Some(buffer) = k.scratch.buffer.take() else { return };
    let ((region, lane), unit, block_threads) = (scratch_region(k), buffer_unit(k), i128::from(block_threads));
    k.in_prologue(|k| {
        let [block, blocks, thread] =
            [Special::Block, Special::Blocks, Special::Thread].map(|it| Expr::special(it).to(Prim::U64));
        let half = k.capacity(region) / 2;
        k.set(&buffer.threads, blocks * block_threads);
        k.set(&buffer.size, &half / (buffer.threads.get() * unit) * unit);
        let start = k.address_mut(&lane, &(half + (block * block_threads + thread) * &buffer.size));
        k.set(&buffer.start, start);
    });
    let threads = k.scratch.rows.min((FULL_GRID_BLOCKS as i128 * block_threads) as f64);
    let each = BYTES_PER_THREAD + f64::from(std::mem::take(&mut k.scratch.strings)) * BYTES_PER_STRING;
    let guess = k.known.tuning.size_estimate.map_or(LEAST_GUESS + (2.0 * threads * each) as u64, |it| it as u64);
    if let Capacity::Scratch(bytes) = &mut k.allocations[region.id.0].capacity {
        *bytes = guess.max(*bytes);
    }
}
