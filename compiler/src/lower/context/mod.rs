//! The kernel context: the program so far, and the kernel being built with its arguments, memory and halt flag.
//! It knows nothing of rows or operators.

mod append;
mod halt;
mod memory;
mod scratch;
mod threads;

use std::mem;

use rustc_hash::FxHashMap;

pub use self::append::{Reservation, WriteBuffer, count_up_to, own_position};
use self::halt::Poll;
pub use self::halt::{
    BYTES_PER_POLL, count_bytes, count_turn, for_each_byte, in_slices, is_cancelled, reads_cancelled, when_proved,
};
use self::memory::{Arena, Tile};
pub use self::memory::{Lane, Region, View, claim, over_tile, when_fits};
use self::scratch::{Scratch, finish_scratch};
pub use self::scratch::{build_string, build_string_within, freeing_strings};
pub use self::threads::{across_warp, grid, is_first_lane, running_sums, share_out, sum_over_block, thread};
use crate::kernel::{Build, Builder, Expr, ExprKind, Prim, Stmt, Target, Ty, VarKind, Variable};
use crate::pipeline::Known;
use crate::program::{Allocation, AllocationId, Argument, Failure, FailureKind, Launch, Program, ResultLayout, Work};
use crate::storage::TEXT_PADDING;
use crate::{Error, Result};

/// Past this many arguments, further numbers are read from the program's constants.
const ARGUMENTS_BEFORE_SPILLING: usize = 400;
/// A column takes at most three on its way in, and as many on its way out.
const MOST_ARGUMENTS: usize = 25_000;

pub struct Context<'a> {
    pub known: &'a Known<'a>,
    pub target: Target,
    pub allocations: Vec<Allocation>,
    pub arena: Arena,
    pub scratch: Scratch,
    pub launches: Vec<Launch>,
    constants: Vec<u8>,
    failures: Vec<Failure>,
    draft: Draft,
}

/// The kernel being built.
#[derive(Default)]
struct Draft {
    builder: Builder,
    arguments: Vec<Argument>,
    by_argument: FxHashMap<Argument, Expr>,
    written: Vec<Expr>,
    /// The numbers that did not fit, with the parameter that points at them and its position.
    spilled: Option<(Vec<u64>, Expr, usize)>,
    prologue: Vec<Stmt>,
    /// The turns that unbounded loops have made, and whether the thread has seen a halt.
    watchdog: Option<(Variable, Variable)>,
    poll: Option<Poll>,
    tile: Option<Tile>,
}

/// A context or its owner, for helpers that pass it on to a closure.
pub trait InKernel<'a>: Build {
    fn context(&mut self) -> &mut Context<'a>;
}

impl<'a> InKernel<'a> for Context<'a> {
    fn context(&mut self) -> &mut Self {
        self
    }
}

impl Build for Context<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.draft.builder
    }
}

impl<'a> Context<'a> {
    pub fn new(known: &'a Known<'a>, target: Target) -> Self {
        // It comes first, so that the failure that broke a proof outranks it.
        let failures = vec![Failure { kind: FailureKind::BrokenProof, expression: String::new(), span: None }];
        let (allocations, arena, scratch, launches, constants, draft) = Default::default();
        Self { known, target, allocations, arena, scratch, launches, constants, failures, draft }
    }

    /// Ends the kernel being built, and adds its launch to the program.
    pub fn launch(
        &mut self,
        pipeline: usize,
        name: &str,
        threads: u32,
        work: Work,
        items_per_block: u64,
    ) -> Result<()> {
        finish_scratch(self, threads);
        let Draft { builder, mut arguments, written, spilled, prologue, .. } = mem::take(&mut self.draft);
        if arguments.len() > MOST_ARGUMENTS {
            let needed = arguments.len();
            return Err(Error::Limit(format!(
                "the query uses too many columns: a kernel needs {needed} arguments, and the limit is {MOST_ARGUMENTS}"
            )));
        }
        if let Some((words, _, position)) = spilled {
            let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
            arguments[position] = Argument::Constant(self.add_constant(&bytes));
        }
        let mut kernel = builder.finish(name, threads);
        kernel.entry.body.splice(0..0, prologue);
        for pointer in written {
            if let ExprKind::Var(var) = *pointer.kind {
                kernel.entry.vars[var.0 as usize].kind = VarKind::Fixed;
            }
        }
        kernel.verify()?;
        self.launches.push(Launch {
            pipeline,
            label: format!("pipeline {pipeline}: {name}"),
            kernel,
            arguments,
            work,
            items_per_block,
            pruning: Default::default(),
        });
        Ok(())
    }

    pub fn into_program(mut self, result: ResultLayout, tallies: Vec<AllocationId>) -> Program {
        self.size_arena();
        let Self { target, launches, allocations, constants, failures, .. } = self;
        Program { target, launches, allocations, constants, failures, result, tallies, loops: vec![] }
    }

    fn new_argument(&mut self, name: &str, ty: Ty, argument: Argument) -> Expr {
        self.draft.arguments.push(argument);
        let kind = if matches!(ty, Ty::Ptr(_)) { VarKind::ReadOnly } else { VarKind::Fixed };
        self.draft.builder.parameter(name, ty, kind)
    }

    /// The kernel's one parameter for this argument. A pointer is read-only unless `writable` has seen it.
    pub fn argument(&mut self, name: &str, ty: impl Into<Ty>, argument: Argument) -> Expr {
        if let Some(known) = self.draft.by_argument.get(&argument) {
            // The start of the constants is also that of the first lane among them, whose elements may be of any type.
            return known.reinterpret(ty);
        }
        let parameter = self.new_argument(name, ty.into(), argument.clone());
        self.draft.by_argument.insert(argument, parameter.clone());
        parameter
    }

    pub fn writable(&mut self, pointer: Expr) -> Expr {
        self.draft.written.push(pointer.clone());
        pointer
    }

    /// A word that is known now but kept out of the source. Equal words do not share a parameter, or the source
    /// would depend on their values.
    fn word(&mut self, name: &str, prim: Prim, bits: u64) -> Expr {
        if self.draft.arguments.len() < ARGUMENTS_BEFORE_SPILLING {
            return self.new_argument(name, prim.into(), Argument::Word(bits));
        }
        let (mut words, pointer, position) = self.draft.spilled.take().unwrap_or_else(|| {
            let position = self.draft.arguments.len();
            (vec![], self.new_argument("more_arguments", Ty::Ptr(Prim::U64), Argument::Constant(0)), position)
        });
        let word = pointer.at(words.len() as i128);
        words.push(bits);
        self.draft.spilled = Some((words, pointer, position));
        if prim.is_float() { word.reinterpret(prim) } else { word.to(prim) }
    }

    /// An integer of 32 bits or more, passed as an argument.
    pub fn number(&mut self, name: &str, prim: Prim, value: impl Into<i128>) -> Expr {
        let value: i128 = value.into();
        if prim.bits() <= 64 {
            return self.word(name, prim, value as u64);
        }
        let [low, high] = [value as u64, (value >> 64) as u64].map(|bits| self.word(name, Prim::U64, bits));
        from_words(&low, &high).to(prim)
    }

    pub fn double(&mut self, name: &str, value: f64) -> Expr {
        self.word(name, Prim::F64, value.to_bits())
    }

    /// Adds bytes to the program's constants, aligned and padded as a lane is, and gives their position.
    pub fn add_constant(&mut self, bytes: &[u8]) -> usize {
        let start = self.constants.len();
        self.constants.extend(bytes);
        self.constants.resize((self.constants.len() + TEXT_PADDING).next_multiple_of(16), 0);
        start
    }

    /// A pointer to bytes that are known now.
    pub fn constant_bytes(&mut self, name: &str, bytes: &[u8]) -> Expr {
        let start = self.add_constant(bytes);
        if self.draft.arguments.len() < ARGUMENTS_BEFORE_SPILLING {
            return self.new_argument(name, Ty::Ptr(Prim::U8), Argument::Constant(start));
        }
        let constants = self.argument("constants", Ty::Ptr(Prim::U8), Argument::Constant(0));
        constants.offset(self.word(name, Prim::U64, start as u64))
    }

    /// Emits statements at the top of the kernel, whatever block is open.
    pub fn in_prologue<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let (statements, result) = self.capture(emit);
        self.draft.prologue.extend(statements);
        result
    }
}

/// The `U128` of two `U64`.
pub fn from_words(low: &Expr, high: &Expr) -> Expr {
    (high.to(Prim::U128) << 64) | low.to(Prim::U128)
}
