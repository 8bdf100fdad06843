//! Statements and effects as bytecode. Every call is inlined.
//!
//! A GPU's warp always runs those of its lanes that are earliest in the code. So only the end of a loop's body may jump
//! backwards: lanes then meet again after each branch and each loop, and one that holds a lock runs before those that wait.

use std::mem;

use super::expr::{Value, is_wide, narrow, slot_type};
use super::instructions::Op;
use super::{Draft, Emitter, Label, Slot, UNUSED};
use crate::kernel::{Atomic, Binary, Compare, Effect, Expr, Function, Prim, Space, Stmt, Target, Var, VarKind};

/// What is known within one call of a function.
#[derive(Default)]
pub(super) struct Frame {
    pub variables: Vec<Value>,
    /// The label after each open loop.
    loop_exits: Vec<Label>,
    /// The label after the function, and the registers of its result.
    exit: Option<(Label, Value)>,
    /// The size of the thread's arrays that are in scope, its callers' included.
    private_bytes: u32,
}

impl<'k> Emitter<'k> {
    pub(super) fn entry(&mut self) {
        let entry = &self.kernel.entry;
        let argument = |(position, &param): (u32, &Var)| {
            let prim = slot_type(entry.info(param).ty);
            // Only the low bytes of its word count.
            narrow(self.draft.wrap(Slot::Uniform(position), prim))
        };
        let arguments = (0..).zip(&entry.params).map(argument).collect();
        self.inline(entry, arguments);
    }

    fn inline(&mut self, function: &'k Function, arguments: Vec<Value>) -> Value {
        let exit = self.draft.label();
        let result = function.result.map_or([UNUSED; 2], |ty| self.draft.registers_for(slot_type(ty)));
        let (variables, private_bytes) = (vec![[UNUSED; 2]; function.vars.len()], self.frame.private_bytes);
        let frame = Frame { variables, loop_exits: vec![], exit: Some((exit, result)), private_bytes };
        let caller = mem::replace(&mut self.frame, frame);
        for (&param, value) in function.params.iter().zip(arguments) {
            // The caller's variables cannot change during the call.
            self.frame.variables[param.0 as usize] = value;
            if function.info(param).kind == VarKind::Mutable {
                self.define(function, param, u32::MAX, value);
            }
        }
        self.block(function, &function.body);
        self.draft.place(exit);
        self.frame = caller;
        result
    }

    fn block(&mut self, function: &'k Function, body: &'k [Stmt]) {
        let private_bytes = self.frame.private_bytes;
        crate::deeper(|| body.iter().for_each(|stmt| self.statement(function, stmt)));
        self.frame.private_bytes = private_bytes;
    }

    /// Gives a variable its first value. The registers from `fresh` on were made for that value alone.
    fn define(&mut self, function: &Function, var: Var, fresh: u32, mut value: Value) {
        let info = function.info(var);
        let words = if is_wide(slot_type(info.ty)) { 2 } else { 1 };
        for word in &mut value[..words] {
            *word = self.draft.hold(*word, fresh, info.kind == VarKind::Mutable);
        }
        self.frame.variables[var.0 as usize] = value;
    }

    fn assign(&mut self, place: Value, value: &Expr) {
        let (fresh, words) = (self.draft.next_register(), self.value(value));
        if is_wide(slot_type(value.ty)) {
            place.into_iter().zip(words).for_each(|(place, word)| self.draft.set(place, word, u32::MAX));
        } else {
            self.draft.set(place[0], words[0], fresh);
        }
    }

    fn statement(&mut self, function: &'k Function, stmt: &'k Stmt) {
        let fresh = self.draft.next_register();
        match stmt {
            Stmt::Comment(_) => {}
            Stmt::Let(var, value) => {
                let value = self.value(value);
                self.define(function, *var, fresh, value);
            }
            Stmt::Assign(var, value) => self.assign(self.frame.variables[var.0 as usize], value),
            Stmt::Array { var, len, space } => {
                let array = self.array(function.info(*var).ty.prim(), *len, *space);
                self.define(function, *var, fresh, narrow(array));
            }
            Stmt::LoadVector { var, from, len } => {
                let vector = self.vector(function, from, *len);
                self.define(function, *var, fresh, narrow(vector));
            }
            Stmt::Store { pointer, index, value } => {
                let (array, index, value) = (self.word(pointer), self.word(index), self.value(value));
                self.draft.store(pointer.prim(), array, index, value);
            }
            Stmt::Do(var, effect) => {
                let result = self.effect(effect, var.is_some());
                var.iter().for_each(|&var| self.define(function, var, fresh, result));
            }
            Stmt::If { condition, then, otherwise } => self.branches(function, condition, then, otherwise),
            Stmt::For { var, start, end, step, body, .. } => {
                let (prim, start) = (start.prim(), self.word(start));
                let index = self.draft.hold(start, fresh, true);
                let (end, step) = (self.word(end), self.value(step));
                // Within one turn the index does not change, so other variables may share its register.
                self.draft.mark_mutable(index, false);
                self.frame.variables[var.0 as usize] = narrow(index);
                let [head, exit] = [(); 2].map(|()| self.draft.label());
                self.draft.jump_on(Compare::GreaterOrEqual, prim, [index, end], exit);
                self.looped(function, body, head, exit, |draft| {
                    let (fresh, next) = (draft.next_register(), draft.binary(Binary::Add, prim, [narrow(index), step]));
                    draft.set(index, next[0], fresh);
                    draft.jump_on(Compare::Less, prim, [index, end], head);
                });
            }
            Stmt::Loop(body) => {
                let [head, exit] = [(); 2].map(|()| self.draft.label());
                self.looped(function, body, head, exit, |draft| draft.push(Op::Jump, head.0, []));
            }
            Stmt::Break => self.frame.loop_exits.last().iter().for_each(|exit| self.draft.push(Op::Jump, exit.0, [])),
            Stmt::Return(value) => {
                let Some((exit, result)) = self.frame.exit else { return };
                value.iter().for_each(|value| self.assign(result, value));
                if !function.body.last().is_some_and(|last| std::ptr::eq(last, stmt)) {
                    self.draft.push(Op::Jump, exit.0, []);
                }
            }
        }
    }

    fn looped(
        &mut self,
        function: &'k Function,
        body: &'k [Stmt],
        head: Label,
        exit: Label,
        again: impl Fn(&mut Draft),
    ) {
        self.draft.place(head);
        self.frame.loop_exits.push(exit);
        self.block(function, body);
        self.frame.loop_exits.pop();
        again(&mut self.draft);
        self.draft.place(exit);
    }

    fn branches(&mut self, function: &'k Function, condition: &Expr, then: &'k [Stmt], otherwise: &'k [Stmt]) {
        if let ([Stmt::Break], [], Some(&exit)) = (then, otherwise, self.frame.loop_exits.last()) {
            return self.jump_if(condition, true, exit);
        }
        let (skipped, end) = (self.draft.label(), self.draft.label());
        self.jump_if(condition, false, skipped);
        self.block(function, then);
        if !otherwise.is_empty() {
            self.draft.push(Op::Jump, end.0, []);
        }
        self.draft.place(skipped);
        self.block(function, otherwise);
        self.draft.place(end);
    }

    fn array(&mut self, element: Prim, len: u32, space: Space) -> Slot {
        let (op, used) = match space {
            Space::Private => (Op::Private, &mut self.frame.private_bytes),
            Space::Shared => (Op::Shared, &mut self.draft.shared_bytes),
        };
        let offset = mem::replace(used, *used + (len * element.bytes()).next_multiple_of(16));
        self.draft.private_bytes = self.draft.private_bytes.max(self.frame.private_bytes);
        let offset = self.draft.constant(offset.into());
        self.draft.compute(op, [offset])
    }

    /// Memory that nothing writes is as good as a copy of it.
    fn vector(&mut self, function: &Function, from: &Expr, len: u32) -> Slot {
        let (prim, source) = (from.prim(), self.word(from));
        if from.origins().iter().all(|var| var.is_some_and(|var| function.info(var).kind == VarKind::ReadOnly)) {
            return source;
        }
        let copy = self.array(prim, len, Space::Private);
        for index in 0..len {
            let index = self.draft.constant(index.into());
            let element = self.draft.load(prim, source, index);
            self.draft.store(prim, copy, index, element);
        }
        copy
    }

    fn effect(&mut self, effect: &Effect, has_result: bool) -> Value {
        let by_size = |address: &Expr, [of_32, of_64]: [Op; 2]| if address.prim().bits() == 32 { of_32 } else { of_64 };
        match effect {
            Effect::Call { function, arguments } => {
                let arguments = arguments.iter().map(|argument| self.value(argument)).collect();
                self.inline(&self.kernel.functions[*function], arguments)
            }
            Effect::Atomic { op, address, value } => {
                let is_float = address.prim().is_float();
                let (fetches, reduces) = match op {
                    Atomic::Add if is_float => ([Op::FetchAddDouble; 2], [Op::ReduceAddDouble; 2]),
                    Atomic::Add => ([Op::FetchAdd32, Op::FetchAdd64], [Op::ReduceAdd32, Op::ReduceAdd64]),
                    Atomic::Max => ([Op::FetchMax32, Op::FetchMax64], [Op::ReduceMax32, Op::ReduceMax64]),
                    Atomic::Or => ([Op::FetchOr32, Op::FetchOr64], [Op::ReduceOr32, Op::ReduceOr64]),
                    Atomic::Exchange => ([Op::Exchange32, Op::Exchange64], [Op::Exchange32, Op::Exchange64]),
                };
                self.apply(by_size(address, if has_result { fetches } else { reduces }), [address, value])
            }
            Effect::CompareSwap { address, expected, new } => {
                self.apply(by_size(address, [Op::CompareSwap32, Op::CompareSwap64]), [address, expected, new])
            }
            Effect::Increment(address) => self.apply(Op::Increment, [address]),
            Effect::LoadCached(address) => self.value(&address.at(0)),
            Effect::LoadRelaxed(address) | Effect::Poll(address) => {
                self.apply(by_size(address, [Op::LoadRelaxed32, Op::LoadRelaxed64]), [address])
            }
            Effect::LoadAcquire(address) => {
                self.apply(by_size(address, [Op::LoadAcquire32, Op::LoadAcquire64]), [address])
            }
            Effect::Fence => self.apply(Op::Fence, []),
            Effect::Shuffle { value, from } => self.apply(Op::Shuffle, [value, from]),
            Effect::WarpPrefixSum(value) => self.apply(Op::WarpPrefixSum, [value]),
            Effect::Ballot(vote) => self.apply(Op::Ballot, [vote]),
            Effect::WarpSync | Effect::Barrier if self.target == Target::Cpu => [UNUSED; 2],
            Effect::WarpSync => self.apply(Op::WarpSync, []),
            Effect::Barrier => self.apply(Op::Barrier, []),
        }
    }

    fn apply<const N: usize>(&mut self, op: Op, operands: [&Expr; N]) -> Value {
        let operands = operands.map(|operand| self.word(operand));
        narrow(self.draft.compute(op, operands))
    }
}

impl Draft {
    fn next_register(&self) -> u32 {
        self.is_mutable.len() as u32
    }

    fn registers_for(&mut self, prim: Prim) -> Value {
        [Slot::Register(self.register()), if is_wide(prim) { Slot::Register(self.register()) } else { UNUSED }]
    }

    fn mark_mutable(&mut self, slot: Slot, is_mutable: bool) {
        if let Slot::Register(register) = slot {
            self.is_mutable[register as usize] = is_mutable;
        }
    }

    /// A slot that keeps this word for a variable. It is a copy if either it or the original may be assigned later.
    fn hold(&mut self, word: Slot, fresh: u32, is_mutable: bool) -> Slot {
        let can_share = match word {
            Slot::Register(register) if register >= fresh => true,
            Slot::Register(register) => !is_mutable && !self.is_mutable[register as usize],
            Slot::Uniform(_) => !is_mutable,
        };
        let held = if can_share { word } else { Slot::Register(self.register()) };
        self.set(held, word, u32::MAX);
        if is_mutable {
            self.mark_mutable(held, true);
        }
        held
    }

    /// If the word is the fresh result of the last instruction, that writes it straight to its place.
    fn set(&mut self, place: Slot, word: Slot, fresh: u32) {
        let Slot::Register(to) = place else { return };
        match self.code.last_mut() {
            _ if place == word => {}
            Some(last) if word == Slot::Register(last.to) && last.to >= fresh => last.to = to,
            _ => self.push(Op::Move, to, [word]),
        }
    }

    fn store(&mut self, prim: Prim, array: Slot, index: Slot, value: Value) {
        if is_wide(prim) {
            let address = self.address(prim, array, index);
            for (half, word) in (0..).zip(value) {
                let half = self.constant(half);
                self.push(Op::Store64, 0, [address, half, word]);
            }
        } else {
            let op = [Op::Store8, Op::Store16, Op::Store32, Op::Store64][prim.bytes().ilog2() as usize];
            self.push(op, 0, [array, index, value[0]]);
        }
    }
}
