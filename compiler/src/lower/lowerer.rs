//! The state of lowering: the program so far, and the kernel being built with its arguments.

use std::mem;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Layout;
use super::context::{Arena, Poll, Scratch, Tile};
use super::join::JoinLayout;
use super::row::Row;
use super::value::from_words;
use crate::kernel::{
    Atomic, Build, Builder, Effect, Expr, ExprKind, Prim, Space, Special, Stmt, Target, Ty, VarKind, Variable,
};
use crate::node::{ColumnId, NodeId};
use crate::pipeline::{Describer, Known, Pipelines, StateId};
use crate::program::{
    Allocation, AllocationId, Argument, Failure, FailureKind, HALT_TO_GROW, Launch, Program, ResultLayout, Work,
};
use crate::storage::TEXT_PADDING;
use crate::{Error, Result};

/// Past this many arguments, further numbers are read from the program's constants.
const ARGUMENTS_BEFORE_SPILLING: usize = 400;
/// A column takes at most three on its way in, and as many on its way out.
const MOST_ARGUMENTS: usize = 25_000;
/// Turns of an unbounded loop between two looks at the halt flag.
const TURNS_PER_POLL: i128 = 4096;

pub struct Lowerer<'a> {
    pub known: &'a Known<'a>,
    pub target: Target,
    pub pipelines: &'a Pipelines,
    pub layouts: Vec<Layout<'a>>,
    pub allocations: Vec<Allocation>,
    pub arena: Arena,
    pub scratch: Scratch,
    pub poll: Option<Poll>,
    pub row: Row<'a>,
    /// Of the current pipeline.
    pub computed_late: FxHashSet<ColumnId>,
    pub tile: Option<Tile>,
    pub tallies: Vec<AllocationId>,
    pub launches: Vec<Launch>,
    constants: Vec<u8>,
    failures: Vec<Failure>,
    draft: Draft,
}

#[derive(Default)]
struct Draft {
    builder: Builder,
    arguments: Vec<Argument>,
    by_argument: FxHashMap<Argument, Expr>,
    written: Vec<Expr>,
    /// The numbers that did not fit, with the parameter that points at them and its position.
    spilled: Option<(Vec<u64>, Expr, usize)>,
    prologue: Vec<Stmt>,
    watchdog: Option<(Variable, Variable)>,
}

impl Build for Lowerer<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.draft.builder
    }

    /// What the row learns inside a block goes out of scope with the block's variables.
    fn scope(&mut self, body: impl FnOnce(&mut Self)) {
        let outer = self.row.clone();
        body(self);
        self.row = outer;
    }
}

impl<'a> Lowerer<'a> {
    pub fn new(known: &'a Known<'a>, pipelines: &'a Pipelines, target: Target) -> Self {
        let broken_proof = Failure { kind: FailureKind::BrokenProof, expression: String::new(), span: None };
        Self {
            known,
            target,
            pipelines,
            layouts: vec![],
            allocations: vec![],
            arena: Arena::default(),
            scratch: Scratch::default(),
            poll: None,
            row: Row::default(),
            computed_late: FxHashSet::default(),
            tile: None,
            tallies: vec![],
            launches: vec![],
            constants: vec![],
            // First, so that the failure that caused it outranks it.
            failures: vec![broken_proof],
            draft: Draft::default(),
        }
    }

    pub fn layout(&self, state: StateId) -> Layout<'a> {
        self.layouts[state.0].clone()
    }

    pub fn join(&self, state: StateId) -> Rc<JoinLayout<'a>> {
        let Layout::Join(join) = self.layout(state) else { unreachable!("{state:?} is not a join") };
        join
    }

    pub fn words(&self) -> Describer<'a> {
        self.pipelines.describer(self.known.dag)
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
        self.finish_scratch(threads);
        let Draft { builder, mut arguments, written, spilled, prologue, .. } = mem::take(&mut self.draft);
        (self.row, self.poll) = (Row::default(), None);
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

    pub fn into_program(mut self, result: ResultLayout) -> Program {
        self.size_arena();
        let Self { target, launches, allocations, constants, failures, tallies, .. } = self;
        Program { target, launches, allocations, constants, failures, result, tallies }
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

    pub fn halt_flag(&mut self) -> Expr {
        let flag = self.argument("halt", Ty::Ptr(Prim::U32), Argument::HaltFlag);
        self.writable(flag)
    }

    pub fn is_halted(&mut self) -> Expr {
        let flag = self.halt_flag();
        self.load_relaxed("halt_code", flag).not_equals(0)
    }

    /// A count, or 0 if the run is halted. The flag may go up at any moment, so the threads of a block ask as one.
    pub fn unless_halted(&mut self, count: &Expr) -> Expr {
        let halted = self.array("halted", Prim::Bool, 1, Space::Shared);
        self.when(Expr::special(Special::Thread).equals(0), |k| {
            let now = k.is_halted();
            k.store(&halted, 0, now);
        });
        self.perform(Effect::Barrier);
        self.bind("count", (!halted.at(0)).select(count, 0))
    }

    /// Ends the run, so that it starts again with more room.
    pub fn halt_to_grow(&mut self) {
        let flag = self.halt_flag();
        self.atomic(Atomic::Max, flag, i128::from(HALT_TO_GROW));
    }

    /// Fails the query. The thread goes on with whatever value it has, so no index may be trusted to a proof alone.
    pub fn fail_if(&mut self, condition: Expr, kind: FailureKind, node: NodeId) {
        if condition.is_false() {
            return;
        }
        let dag = self.known.dag;
        let expression = if dag[node].op.is_relation() { String::new() } else { dag.expression_text(node) };
        self.failures.push(Failure { kind, expression, span: dag.span(node) });
        let (flag, code) = (self.halt_flag(), self.number("failure", Prim::U32, self.failures.len() as u64));
        self.when(condition, |k| k.atomic(Atomic::Max, flag, code));
    }

    /// Runs `body` if an index that was proved to be in range is so.
    pub fn when_proved(&mut self, inside: Expr, body: impl FnOnce(&mut Self)) {
        self.branch(inside, body, |k| {
            let flag = k.halt_flag();
            k.atomic(Atomic::Max, flag, 1);
        });
    }

    /// Leaves the innermost loop once the run is halted. For loops whose length the input's size does not bound.
    pub fn leave_if_halted(&mut self) {
        let (turns, halted) = self.draft.watchdog.clone().unwrap_or_else(|| {
            self.in_prologue(|k| (k.variable("turns", Expr::zero(Prim::U32)), k.variable("halted", Expr::bool(false))))
        });
        self.draft.watchdog = Some((turns.clone(), halted.clone()));
        self.set(&turns, turns.get() + 1);
        self.when((turns.get() % TURNS_PER_POLL).equals(0), |k| {
            let now = k.is_halted();
            k.set(&halted, now);
        });
        self.leave_if(halted.get());
    }
}
