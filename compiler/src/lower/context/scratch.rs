//! Scratch memory, for the strings that a row builds. It is used again for the next row, so whatever stores such a string
//! copies it to the arena.
//!
//! Each thread fills a buffer as a stack. At first that is an equal share of the second half of the program's scratch
//! allocation. A thread that outgrows its buffer takes a larger one from the first half, and the strings that are still in
//! use stay where they are. Nothing is kept from one launch to the next.

use super::memory::{Lane, Region};
use crate::kernel::{Atomic, Build, Expr, Prim, Special, Target, Ty, Variable};
use crate::lower::expr::position;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::View;
use crate::program::{Argument, Capacity, FULL_GRID_BLOCKS};

/// The guesses at a thread's needs: so much in any case, and so much more for each place that builds a string.
const BYTES_PER_THREAD: f64 = 96.0;
const BYTES_PER_STRING: f64 = 64.0;
/// So that a wrong estimate of a small query costs no second run.
const LEAST_GUESS: u64 = 256 << 10;

#[derive(Default)]
pub struct Scratch {
    bytes: Option<(Region, Lane)>,
    /// An estimate of the rows that the current pipeline handles.
    pub rows: f64,
    /// Of the kernel being built, as is the next.
    buffer: Option<Buffer>,
    /// The places in the code that build a string.
    strings: u32,
}

#[derive(Clone)]
struct Buffer {
    /// Null if there was no room, in which case the run starts again.
    start: Variable,
    size: Variable,
    used: Variable,
    /// Those of the whole launch.
    threads: Variable,
}

impl Lowerer<'_> {
    /// A new string of `len` bytes, which `fill` writes.
    pub fn build_string(&mut self, len: &Expr, fill: impl FnOnce(&mut Self, &Expr)) -> View {
        self.build_string_within(len, |k, to| {
            fill(k, to);
            len.clone()
        })
    }

    /// A new string of at most so many bytes. `fill` writes it and gives its length. It is empty if there was no room
    /// or the run is cancelled, so no half-written string is ever read.
    pub fn build_string_within(&mut self, most: &Expr, fill: impl FnOnce(&mut Self, &Expr) -> Expr) -> View {
        let (buffer, cancelled) = (self.scratch_buffer(), self.is_cancelled());
        self.scratch.strings += 1;
        let (bytes, len) =
            (self.variable("built", Expr::zero(Ty::Ptr(Prim::U8))), self.variable("built_len", position(0)));
        self.when(most.above(0) & !&cancelled, |k| {
            let offset = k.bind("offset", buffer.used.get());
            k.set(&buffer.used, &offset + most.to(Prim::U64));
            k.when(buffer.used.above(&buffer.size), |k| k.grow_buffer(&buffer));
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
    pub fn freeing_strings(&mut self, body: impl FnOnce(&mut Self)) {
        let before = self.scratch.strings;
        let statements = self.block(body);
        let used = self.scratch.buffer.as_ref().filter(|_| self.scratch.strings > before).map(|it| it.used.clone());
        let mark = used.map(|used| (self.bind("scratch_mark", used.get()), used));
        statements.into_iter().for_each(|statement| self.push(statement));
        mark.into_iter().for_each(|(mark, used)| self.set(&used, mark));
    }

    fn scratch_buffer(&mut self) -> Buffer {
        let buffer = self.scratch.buffer.take().unwrap_or_else(|| {
            self.in_prologue(|k| Buffer {
                start: k.variable("scratch_buffer", Expr::zero(Ty::Ptr(Prim::U8))),
                size: k.variable("scratch_size", Expr::zero(Prim::U64)),
                used: k.variable("scratch_used", Expr::zero(Prim::U64)),
                threads: k.variable("threads", Expr::zero(Prim::U64)),
            })
        });
        self.scratch.buffer.insert(buffer).clone()
    }

    fn scratch_region(&mut self) -> (Region, Lane) {
        let bytes = self.scratch.bytes.take().unwrap_or_else(|| {
            let region = self.allocate(Capacity::Scratch(0));
            (region, self.add_lane(region, "scratch", Prim::U8))
        });
        self.scratch.bytes.insert(bytes).clone()
    }

    /// Buffers are multiples of this. On the CPU it keeps two threads off one cache line.
    fn buffer_unit(&self) -> i128 {
        if self.target == Target::Cpu { 256 } else { 8 }
    }

    fn grow_buffer(&mut self, buffer: &Buffer) {
        let ((region, lane), unit) = (self.scratch_region(), self.buffer_unit());
        self.set(&buffer.size, (buffer.used.greater(buffer.size.get() * 2) + (unit - 1)) / unit * unit);
        let taken = self.argument("scratch_taken", Ty::Ptr(Prim::U64), Argument::LaunchCounter(region.id));
        let taken = self.writable(taken);
        let offset = self.fetch("taken_before", Atomic::Add, taken, &buffer.size);
        let (needed, capacity) = (self.bind("needed", (&offset + &buffer.size) * 2), self.capacity(region));
        let start = self.address_mut(&lane, &offset);
        self.branch(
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
    pub fn finish_scratch(&mut self, block_threads: u32) {
        let Some(buffer) = self.scratch.buffer.take() else { return };
        let ((region, lane), unit, block_threads) =
            (self.scratch_region(), self.buffer_unit(), i128::from(block_threads));
        self.in_prologue(|k| {
            let [block, blocks, thread] =
                [Special::Block, Special::Blocks, Special::Thread].map(|it| Expr::special(it).to(Prim::U64));
            let half = k.capacity(region) / 2;
            k.set(&buffer.threads, blocks * block_threads);
            k.set(&buffer.size, &half / (buffer.threads.get() * unit) * unit);
            let start = k.address_mut(&lane, &(half + (block * block_threads + thread) * &buffer.size));
            k.set(&buffer.start, start);
        });
        let threads = self.scratch.rows.min((FULL_GRID_BLOCKS as i128 * block_threads) as f64);
        let each = BYTES_PER_THREAD + f64::from(std::mem::take(&mut self.scratch.strings)) * BYTES_PER_STRING;
        let guess = self.known.tuning.size_estimate.map_or(LEAST_GUESS + (2.0 * threads * each) as u64, |it| it as u64);
        if let Capacity::Scratch(bytes) = &mut self.allocations[region.id.0].capacity {
            *bytes = guess.max(*bytes);
        }
    }
}
