//! Functions, statements and effects as LLVM IR.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::{BasicMetadataTypeEnum, BasicType, FunctionType};
use inkwell::values::{BasicValue, BasicValueEnum, FunctionValue, IntValue, PointerValue};
use inkwell::{AtomicOrdering, AtomicRMWBinOp, IntPredicate};

use super::expr::{memory_type, value_type};
use super::{Emitted, Host, MANY_PARAMS};
use crate::emit::entry_name;
use crate::emit::names::identifier;
use crate::kernel::{Atomic, Binary, Compare, Effect, Expr, Function, Kernel, Prim, Stmt, Ty, Var, VarKind};

/// Longer loops are left to LLVM's own judgement.
const LONGEST_UNROLLED: i128 = 64;
/// LLVM's time to schedule a basic block grows with the square of its length.
const STATEMENTS_PER_BLOCK: usize = 32;
const RELAXED: AtomicOrdering = AtomicOrdering::Monotonic;

/// Defines the kernel's functions, each with the block and the number of blocks as two last parameters, and an entry
/// that unpacks the arguments.
pub(super) fn define<'c>(context: &'c Context, module: &Module<'c>, host: &Host, kernel: &Kernel) -> Emitted {
    let flag = |name| context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
    let add_function = |name: &str, ty: FunctionType<'c>, linkage| {
        let function = module.add_function(name, ty, linkage);
        // The JIT compiles for the oldest processor unless each function says otherwise.
        let settings = [("target-cpu", &*host.cpu), ("target-features", &host.features), ("probe-stack", "inline-asm")];
        for (key, value) in settings {
            function.add_attribute(AttributeLoc::Function, context.create_string_attribute(key, value));
        }
        function.add_attribute(AttributeLoc::Function, flag("nounwind"));
        function
    };
    let grid: [BasicMetadataTypeEnum; 2] = [context.i32_type().into(); 2];
    let mut functions = Vec::new();
    // The call that marks parameters `noalias` would be one long basic block.
    let is_called = kernel.entry.params.len() <= MANY_PARAMS;
    for function in kernel.functions.iter().chain(is_called.then_some(&kernel.entry)) {
        let types = function.params.iter().map(|&param| value_type(context, function.info(param).ty).into());
        let types: Vec<_> = types.chain(grid).collect();
        let ty = match function.result {
            Some(result) => value_type(context, result).fn_type(&types, false),
            None => context.void_type().fn_type(&types, false),
        };
        let target = add_function(&format!("fn.{}", identifier(&function.name)), ty, Some(Linkage::Internal));
        for (position, &param) in (0..).zip(&function.params) {
            if function.info(param).kind == VarKind::ReadOnly {
                target.add_attribute(AttributeLoc::Param(position), flag("noalias"));
            }
        }
        Emitter::new(context, module, function, target, &functions).body(target.get_params())?;
        functions.push(target);
    }

    let types = [value_type(context, Ty::Ptr(Prim::U64)).into(), grid[0], grid[1]];
    let entry = add_function(&entry_name(kernel), context.void_type().fn_type(&types, false), None);
    let (emitter, given) = (Emitter::new(context, module, &kernel.entry, entry, &functions), entry.get_params());
    let mut arguments = Vec::new();
    for (position, &param) in (0..).zip(&kernel.entry.params) {
        let position = context.i64_type().const_int(position, false);
        let word = emitter.advance(given[0].into_pointer_value(), Prim::U64, position)?;
        let info = kernel.entry.info(param);
        arguments.push(emitter.builder.build_load(value_type(context, info.ty), word, &identifier(&info.name))?);
    }
    if !is_called {
        return emitter.body(arguments);
    }
    let arguments: Vec<_> = arguments.iter().chain(&given[1..]).map(|&value| value.into()).collect();
    emitter.builder.build_call(functions[kernel.functions.len()], &arguments, "")?;
    emitter.builder.build_return(None)?;
    Ok(())
}

#[derive(Clone, Copy)]
pub(super) enum Binding<'c> {
    Undefined,
    Value(BasicValueEnum<'c>),
    /// The stack slot of a mutable variable.
    Slot(PointerValue<'c>),
}

/// Emits one function. The builder is always in a block that has no terminator yet.
pub(super) struct Emitter<'a, 'c> {
    pub context: &'c Context,
    pub module: &'a Module<'c>,
    pub builder: Builder<'c>,
    pub target: FunctionValue<'c>,
    pub bindings: Vec<Binding<'c>>,
    function: &'a Function,
    callees: &'a [FunctionValue<'c>],
    start: BasicBlock<'c>,
    /// For each variable, whether it certainly points into an array on this thread's stack.
    is_local: Vec<bool>,
    loop_exits: Vec<BasicBlock<'c>>,
}

impl<'a, 'c> Emitter<'a, 'c> {
    fn new(
        context: &'c Context,
        module: &'a Module<'c>,
        function: &'a Function,
        target: FunctionValue<'c>,
        callees: &'a [FunctionValue<'c>],
    ) -> Self {
        let (builder, start) = (context.create_builder(), context.append_basic_block(target, "start"));
        builder.position_at_end(start);
        let (bindings, is_local) = (vec![Binding::Undefined; function.vars.len()], vec![false; function.vars.len()]);
        Self { context, module, builder, target, bindings, function, callees, start, is_local, loop_exits: Vec::new() }
    }

    fn body(mut self, arguments: Vec<BasicValueEnum<'c>>) -> Emitted {
        for (&param, value) in self.function.params.iter().zip(arguments) {
            self.bind(param, value)?;
        }
        self.block(&self.function.body)?;
        match self.function.result {
            Some(_) => self.builder.build_unreachable()?,
            None => self.builder.build_return(None)?,
        };
        Ok(())
    }

    fn label(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.target, name)
    }

    /// Ends this block with a jump to `to`, and goes on in `next`.
    fn jump(&self, to: BasicBlock<'c>, next: BasicBlock<'c>) -> Emitted {
        self.builder.build_unconditional_branch(to)?;
        self.builder.position_at_end(next);
        Ok(())
    }

    /// Stack memory. Only what is allocated in the first block can become registers.
    fn slot(&self, ty: impl BasicType<'c>) -> Emitted<PointerValue<'c>> {
        let builder = self.context.create_builder();
        match self.start.get_first_instruction() {
            Some(first) => builder.position_before(&first),
            None => builder.position_at_end(self.start),
        }
        let slot = builder.build_alloca(ty, "")?;
        slot.as_instruction().ok_or("a slot is no instruction")?.set_alignment(16)?;
        Ok(slot)
    }

    fn bind(&mut self, var: Var, value: BasicValueEnum<'c>) -> Emitted {
        let info = self.function.info(var);
        self.bindings[var.0 as usize] = if info.kind == VarKind::Mutable {
            let slot = self.slot(value.get_type())?;
            slot.set_name(&identifier(&info.name));
            self.builder.build_store(slot, value)?;
            Binding::Slot(slot)
        } else {
            value.set_name(&identifier(&info.name));
            Binding::Value(value)
        };
        Ok(())
    }

    fn array(&mut self, var: Var, len: u32) -> Emitted<PointerValue<'c>> {
        let array = self.slot(memory_type(self.context, self.function.info(var).ty.prim()).array_type(len))?;
        self.is_local[var.0 as usize] = true;
        self.bind(var, array.into())?;
        Ok(array)
    }

    fn points_to_stack(&self, pointer: &Expr) -> bool {
        pointer.origins().iter().all(|origin| origin.is_some_and(|var| self.is_local[var.0 as usize]))
    }

    fn block(&mut self, body: &[Stmt]) -> Emitted {
        for (at, stmt) in body.iter().enumerate() {
            if at % STATEMENTS_PER_BLOCK == 0 && body.len() > STATEMENTS_PER_BLOCK {
                let next = self.label("more");
                self.jump(next, next)?;
            }
            crate::deeper(|| self.statement(stmt))?;
        }
        Ok(())
    }

    fn statement(&mut self, stmt: &Stmt) -> Emitted {
        match stmt {
            Stmt::Comment(_) => {}
            Stmt::Let(var, value) => {
                let is_fixed = self.function.info(*var).kind == VarKind::Fixed;
                self.is_local[var.0 as usize] = is_fixed && self.points_to_stack(value);
                self.bind(*var, self.expr(value)?)?;
            }
            Stmt::Assign(var, value) => {
                let Binding::Slot(slot) = self.bindings[var.0 as usize] else { return Err("a fixed target".into()) };
                self.builder.build_store(slot, self.expr(value)?)?;
            }
            Stmt::Array { var, len, .. } => {
                self.array(*var, *len)?;
            }
            Stmt::LoadVector { var, from, len } => {
                let (source, bytes) = (self.expr(from)?.into_pointer_value(), len * from.prim().bytes());
                let (array, size) = (self.array(*var, *len)?, self.context.i64_type().const_int(bytes.into(), false));
                self.builder.build_memcpy(array, 16, source, 1, size)?;
            }
            Stmt::Store { pointer, index, value } => {
                let mut stored = self.expr(value)?;
                if value.prim() == Prim::Bool {
                    stored = self.convert(stored, Prim::Bool, Prim::U8)?;
                }
                self.builder.build_store(self.element(pointer, index)?, stored)?;
            }
            Stmt::Do(var, effect) => {
                if let (Some(var), Some(result)) = (var, self.effect(effect)?) {
                    self.bind(*var, result)?;
                }
            }
            Stmt::If { condition, then, otherwise } => {
                let [yes, no, after] = ["then", "else", "after"].map(|name| self.label(name));
                self.builder.build_conditional_branch(self.expr(condition)?.into_int_value(), yes, no)?;
                self.builder.position_at_end(yes);
                self.block(then)?;
                self.jump(after, no)?;
                self.block(otherwise)?;
                self.jump(after, after)?;
            }
            Stmt::For { var, start, end, step, unroll, body } => {
                let indexes = unrolled(start, end, step).filter(|_| *unroll);
                self.looping(|this, exit| match indexes {
                    Some(indexes) => indexes.iter().try_for_each(|index| {
                        this.bind(*var, this.expr(index)?)?;
                        this.block(body)
                    }),
                    None => this.counted(*var, [start, end, step], body, exit),
                })?;
            }
            Stmt::Loop(body) => self.looping(|this, _| {
                let head = this.label("loop");
                this.jump(head, head)?;
                this.block(body)?;
                this.jump(head, this.label("dead"))
            })?,
            Stmt::Break => self.jump(*self.loop_exits.last().ok_or("a break outside a loop")?, self.label("dead"))?,
            Stmt::Return(value) => {
                let value = value.as_ref().map(|value| self.expr(value)).transpose()?;
                self.builder.build_return(value.as_ref().map(|value| value as &dyn BasicValue))?;
                self.builder.position_at_end(self.label("dead"));
            }
        }
        Ok(())
    }

    fn looping(&mut self, body: impl FnOnce(&mut Self, BasicBlock<'c>) -> Emitted) -> Emitted {
        let exit = self.label("exit");
        self.loop_exits.push(exit);
        body(self, exit)?;
        self.loop_exits.pop();
        self.jump(exit, exit)
    }

    fn counted(&mut self, var: Var, [start, end, step]: [&Expr; 3], body: &[Stmt], exit: BasicBlock<'c>) -> Emitted {
        let (ty, first, end, step) = (start.ty, self.expr(start)?, self.expr(end)?, self.expr(step)?);
        let (counter, head, inside) = (self.slot(first.get_type())?, self.label("for"), self.label("body"));
        self.builder.build_store(counter, first)?;
        self.jump(head, head)?;
        let index = self.builder.build_load(first.get_type(), counter, "")?;
        self.builder.build_conditional_branch(self.compare(Compare::Less, ty, index, end)?, inside, exit)?;
        self.builder.position_at_end(inside);
        self.bind(var, index)?;
        self.block(body)?;
        self.builder.build_store(counter, self.binary(Binary::Add, ty.prim(), index, step)?)?;
        self.jump(head, self.label("dead"))
    }

    fn effect(&self, effect: &Effect) -> Emitted<Option<BasicValueEnum<'c>>> {
        Ok(Some(match effect {
            Effect::Call { function, arguments } => {
                let mut values = arguments.iter().map(|value| self.expr(value)).collect::<Emitted<Vec<_>>>()?;
                values.extend(self.grid());
                let values: Vec<_> = values.into_iter().map(Into::into).collect();
                return Ok(self.builder.build_call(self.callees[*function], &values, "")?.try_as_basic_value().basic());
            }
            Effect::Atomic { op, address, value } => self.atomic(*op, address, value)?,
            Effect::Increment(address) => self.atomic(Atomic::Add, address, &Expr::int(Prim::U64, 1))?,
            Effect::CompareSwap { address, expected, new } => {
                let (pointer, expected, new) = (self.pointer(address)?, self.int(expected)?, self.int(new)?);
                if !self.points_to_stack(address) {
                    return Ok(Some(self.compare_swap(pointer, expected, new)?.into()));
                }
                let old = self.builder.build_load(new.get_type(), pointer, "")?.into_int_value();
                let matches = self.builder.build_int_compare(IntPredicate::EQ, old, expected, "")?;
                self.builder.build_store(pointer, self.builder.build_select(matches, new, old, "")?)?;
                old.into()
            }
            Effect::LoadRelaxed(address) | Effect::LoadCached(address) | Effect::Poll(address) => {
                self.atomic_load(self.pointer(address)?, address.prim(), RELAXED)?
            }
            Effect::LoadAcquire(address) => {
                self.atomic_load(self.pointer(address)?, address.prim(), AtomicOrdering::Acquire)?
            }
            Effect::Ballot(vote) => self.expr(&vote.to(Prim::U32))?,
            Effect::Shuffle { value, .. } | Effect::WarpPrefixSum(value) => self.expr(value)?,
            Effect::Fence => {
                self.builder.build_fence(AtomicOrdering::AcquireRelease, false, "")?;
                return Ok(None);
            }
            Effect::WarpSync | Effect::Barrier => return Ok(None),
        }))
    }

    fn atomic_load(&self, pointer: PointerValue<'c>, prim: Prim, order: AtomicOrdering) -> Emitted<BasicValueEnum<'c>> {
        let value = self.builder.build_load(memory_type(self.context, prim), pointer, "")?;
        value.as_instruction_value().ok_or("a load is no instruction")?.set_atomic_ordering(order)?;
        Ok(value)
    }

    fn compare_swap(&self, at: PointerValue<'c>, expected: IntValue<'c>, new: IntValue<'c>) -> Emitted<IntValue<'c>> {
        let outcome = self.builder.build_cmpxchg(at, expected, new, RELAXED, RELAXED)?;
        Ok(self.builder.build_extract_value(outcome, 0, "")?.into_int_value())
    }

    fn atomic(&self, op: Atomic, address: &Expr, value: &Expr) -> Emitted<BasicValueEnum<'c>> {
        let (prim, pointer, value) = (address.prim(), self.pointer(address)?, self.expr(value)?);
        let (plain, locked) = match op {
            Atomic::Add => (Some(Binary::Add), AtomicRMWBinOp::Add),
            Atomic::Max => (Some(Binary::Max), AtomicRMWBinOp::UMax),
            Atomic::Or => (Some(Binary::Or), AtomicRMWBinOp::Or),
            Atomic::Exchange => (None, AtomicRMWBinOp::Xchg),
        };
        // No other thread sees a block's arrays, so they need no locked instruction.
        if self.points_to_stack(address) {
            let old = self.builder.build_load(value.get_type(), pointer, "")?;
            self.builder.build_store(pointer, plain.map_or(Ok(value), |op| self.binary(op, prim, old, value))?)?;
            return Ok(old);
        }
        if !prim.is_float() {
            return Ok(self.builder.build_atomicrmw(locked, pointer, value.into_int_value(), RELAXED)?.into());
        }
        let (retry, done) = (self.label("retry"), self.label("added"));
        self.jump(retry, retry)?;
        let seen = self.atomic_load(pointer, Prim::U64, RELAXED)?.into_int_value();
        let old = self.builder.build_bit_cast(seen, value.get_type(), "")?;
        let sum = self.builder.build_bit_cast(self.binary(Binary::Add, prim, old, value)?, seen.get_type(), "")?;
        let found = self.compare_swap(pointer, seen, sum.into_int_value())?;
        let swapped = self.builder.build_int_compare(IntPredicate::EQ, found, seen, "")?;
        self.builder.build_conditional_branch(swapped, done, retry)?;
        self.builder.position_at_end(done);
        Ok(old)
    }
}

/// The indexes of a short loop with constant bounds.
fn unrolled(start: &Expr, end: &Expr, step: &Expr) -> Option<Vec<Expr>> {
    let small = |bound: &Expr| bound.constant().filter(|value| (0..1 << 31).contains(value));
    let (first, end, step) = (small(start)?, small(end)?, small(step)?);
    let indexes = (first..end).step_by(step as usize).map(|index| Expr::int(start.prim(), index));
    (end - first <= LONGEST_UNROLLED * step).then(|| indexes.collect())
}
