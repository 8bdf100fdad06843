//! Checks the rules of the kernel IR that can be checked without running it. Emitters rely on them.

#[cfg(test)]
mod tests;

use std::fmt::Display;

use super::Prim::{Bool, F64, U8, U32, U64};
use super::Ty::{Ptr, Value};
use super::text::Text;
use super::{
    Atomic, Binary, Effect, Expr, ExprKind, Function, Kernel, Prim, SHARED_BYTES, Space, Stmt, Ty, Unary, Var, VarKind,
};
use crate::{Error, Result};

/// What CUDA allows a thread, and what a CPU thread's stack has room for.
const PRIVATE_BYTES: u64 = 512 << 10;

type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err(format!($($message)*)),
        }
    };
}

impl Kernel {
    /// Fails with an internal error that names the first broken rule, and its statement. But a query can ask for too
    /// much private memory, so that is a limit.
    pub fn verify(&self) -> Result<()> {
        let failure = |function: &Function, problem: &dyn Display| {
            Error::internal(format!("kernel {:?}, function {:?}: {problem}", self.entry.name, function.name))
        };
        self.signature().map_err(|problem| failure(&self.entry, &problem))?;
        for (position, function) in self.functions.iter().chain([&self.entry]).enumerate() {
            let mut verifier = Verifier {
                function,
                callable: &self.functions[..position],
                is_entry: position == self.functions.len(),
                states: vec![State::default(); function.vars.len()],
                scope: Vec::new(),
                loops: Vec::new(),
                depth: 0,
                array_bytes: [0; 2],
                at: None,
            };
            verifier.run().map_err(|problem| match verifier.at {
                Some(stmt) => failure(function, &format!("{problem}, in `{}`", Text::new(self, function).head(stmt))),
                None => failure(function, &problem),
            })?;
            let private = verifier.array_bytes[Space::Private as usize];
            if private > PRIVATE_BYTES {
                return Err(Error::Limit(format!(
                    "the query computes too much for each row: a thread needs {private} bytes, and the limit is {PRIVATE_BYTES}"
                )));
            }
        }
        Ok(())
    }

    fn signature(&self) -> Checked {
        let threads = self.block_threads;
        let whole_warps = threads.is_multiple_of(32) && (32..=1024).contains(&threads);
        require!(threads == 1 || whole_warps, "a block cannot have {threads} threads");
        require!(self.entry.result.is_none(), "an entry has no result");
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    defined: bool,
    in_scope: bool,
    /// Certainly points into the memory of a read-only parameter.
    read_only: bool,
}

struct Verifier<'k> {
    function: &'k Function,
    callable: &'k [Function],
    is_entry: bool,
    states: Vec<State>,
    scope: Vec<Var>,
    /// For each enclosing loop, whether it has a `Break`.
    loops: Vec<bool>,
    depth: usize,
    /// By `Space`.
    array_bytes: [u64; 2],
    at: Option<&'k Stmt>,
}

impl<'k> Verifier<'k> {
    fn run(&mut self) -> Checked {
        for &param in &self.function.params {
            let (ty, kind) = self.declared(param)?;
            let fits_word = matches!(ty, Ptr(_)) || matches!(ty.prim().bits(), 32 | 64);
            require!(!self.is_entry || fits_word, "an entry cannot take a parameter of type {ty}");
            let read_only = kind == VarKind::ReadOnly;
            require!(!read_only || self.is_entry && matches!(ty, Ptr(_)), "only an entry's pointers are read-only");
            self.enter(param, read_only)?;
        }
        let reaches_end = self.block(&self.function.body)?;
        self.at = None;
        require!(
            !reaches_end || self.function.result.is_none() || self.function.foreign.is_some(),
            "it can end without returning a value"
        );
        Ok(())
    }

    fn declared(&self, var: Var) -> Checked<(Ty, VarKind)> {
        let info = self.function.vars.get(var.0 as usize).ok_or_else(|| format!("there is no variable {}", var.0))?;
        Ok((info.ty, info.kind))
    }

    fn enter(&mut self, var: Var, read_only: bool) -> Checked {
        let state = &mut self.states[var.0 as usize];
        require!(!state.defined, "{:?} is defined twice", self.function.info(var).name);
        *state = State { defined: true, in_scope: true, read_only };
        self.scope.push(var);
        Ok(())
    }

    fn define(&mut self, var: Var, given: Ty, read_only: bool) -> Checked {
        let (ty, kind) = self.declared(var)?;
        require!(ty == given, "a variable of type {ty} is defined as {given}");
        require!(kind != VarKind::ReadOnly, "only an entry's pointers are read-only");
        self.enter(var, read_only && kind == VarKind::Fixed)
    }

    fn define_fixed(&mut self, var: Var, given: Ty) -> Checked {
        require!(self.declared(var)?.1 == VarKind::Fixed, "an array or a loop's index must be fixed");
        self.define(var, given, false)
    }

    fn visible(&self, var: Var) -> Checked<(Ty, VarKind)> {
        let declared = self.declared(var)?;
        require!(self.states[var.0 as usize].in_scope, "{:?} is not in scope", self.function.info(var).name);
        Ok(declared)
    }

    fn close_scope(&mut self, outer: usize) {
        self.scope.drain(outer..).for_each(|var| self.states[var.0 as usize].in_scope = false);
    }

    /// Says whether control can reach the end of the block.
    fn block(&mut self, body: &'k [Stmt]) -> Checked<bool> {
        let (outer, mut reaches_end) = (self.scope.len(), true);
        self.depth += 1;
        for stmt in body {
            self.at = Some(stmt);
            reaches_end &= crate::deeper(|| self.statement(stmt))?;
        }
        self.depth -= 1;
        self.close_scope(outer);
        Ok(reaches_end)
    }

    /// Says whether the loop has a `Break`.
    fn loop_body(&mut self, body: &'k [Stmt]) -> Checked<bool> {
        self.loops.push(false);
        self.block(body)?;
        Ok(self.loops.pop() == Some(true))
    }

    /// Says whether control can reach the next statement.
    fn statement(&mut self, stmt: &'k Stmt) -> Checked<bool> {
        match stmt {
            Stmt::Comment(_) => {}
            Stmt::Let(var, value) => self.define(*var, self.expr(value)?, self.is_read_only(value))?,
            Stmt::Assign(var, value) => {
                let (ty, kind) = self.visible(*var)?;
                require!(kind == VarKind::Mutable, "the variable is not mutable");
                self.expect(value, ty)?;
            }
            Stmt::Array { var, len, space } => {
                let at_top = self.is_entry && self.depth == 1;
                require!(*space == Space::Private || at_top, "a shared array belongs at the top level of an entry");
                self.array(*var, self.declared(*var)?.0.prim(), *len, *space)?;
            }
            Stmt::LoadVector { var, from, len } => {
                let element = self.pointer(from)?;
                require!(len.is_power_of_two(), "a vector's size must be a power of two");
                self.array(*var, element, *len, Space::Private)?;
            }
            Stmt::Store { pointer, index, value } => {
                self.expect(value, self.element(pointer, index)?)?;
                self.writable(pointer)?;
            }
            Stmt::Do(var, effect) => {
                let result = self.effect(effect)?;
                if let Some(var) = var {
                    self.define(*var, result.ok_or("the effect has no result")?, false)?;
                }
            }
            Stmt::If { condition, then, otherwise } => {
                self.expect(condition, Bool)?;
                return Ok(self.block(then)? | self.block(otherwise)?);
            }
            Stmt::For { var, start, end, step, unroll, body } => {
                let ty = self.expr(start)?;
                require!(is_wide_integer(ty), "a loop cannot count in {ty}");
                self.expect(end, ty)?;
                self.expect(step, ty)?;
                require!(step.constant().is_none_or(|step| step > 0), "a loop's step must be positive");
                let constant = [start, end, step].iter().all(|bound| bound.constant().is_some());
                require!(!unroll || constant, "an unrolled loop needs constant bounds");
                let outer = self.scope.len();
                self.define_fixed(*var, ty)?;
                self.loop_body(body)?;
                self.close_scope(outer);
            }
            Stmt::Loop(body) => return self.loop_body(body),
            Stmt::Break => {
                *self.loops.last_mut().ok_or("there is no loop to leave")? = true;
                return Ok(false);
            }
            Stmt::Return(value) => {
                let given = value.as_ref().map(|value| self.expr(value)).transpose()?;
                require!(given == self.function.result, "the value is not of the function's result type");
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn array(&mut self, var: Var, element: Prim, len: u32, space: Space) -> Checked {
        require!(len > 0, "an array cannot be empty");
        let total = &mut self.array_bytes[space as usize];
        *total += (u64::from(len) * u64::from(element.bytes())).next_multiple_of(16);
        let fits = space != Space::Shared || *total <= SHARED_BYTES;
        require!(fits, "arrays take {total} bytes, and the limit is {SHARED_BYTES}");
        self.define_fixed(var, Ptr(element))
    }

    fn effect(&self, effect: &Effect) -> Checked<Option<Ty>> {
        let word = |address| {
            let prim = self.pointer(address)?;
            require!(matches!(prim, U32 | U64), "the effect cannot act on {prim}");
            Ok(Value(prim))
        };
        let result = match effect {
            Effect::Call { function, arguments } => {
                let callee = self.callable.get(*function).ok_or("a function calls only earlier ones")?;
                require!(arguments.len() == callee.params.len(), "the callee takes {} arguments", callee.params.len());
                for (argument, &param) in arguments.iter().zip(&callee.params) {
                    self.expect(argument, callee.info(param).ty)?;
                }
                return Ok(callee.result);
            }
            Effect::Atomic { op: Atomic::Add, address, value } if address.ty == Ptr(F64) => {
                self.expr(address)?;
                self.expect(value, F64)?
            }
            Effect::Atomic { address, value, .. } => self.expect(value, word(address)?)?,
            Effect::CompareSwap { address, expected, new } => {
                self.expect(new, self.expect(expected, word(address)?)?)?
            }
            Effect::Increment(address) => self.expect(address, Ptr(U64))?.prim().into(),
            Effect::Poll(address) => self.expect(address, Ptr(U32))?.prim().into(),
            Effect::LoadRelaxed(address) | Effect::LoadCached(address) | Effect::LoadAcquire(address) => word(address)?,
            Effect::Shuffle { value, from } => {
                self.expect(from, U32)?;
                let ty = self.expr(value)?;
                require!(matches!(ty, Ptr(_)) || matches!(ty.prim().bits(), 32 | 64), "{ty} cannot be shuffled");
                ty
            }
            Effect::Ballot(vote) => self.expect(vote, Prim::Bool).map(|_| U32.into())?,
            Effect::WarpPrefixSum(value) => self.expect(value, U32)?,
            Effect::Fence | Effect::WarpSync | Effect::Barrier => return Ok(None),
        };
        effect.written().map_or(Ok(()), |address| self.writable(address))?;
        Ok(Some(result))
    }

    /// For a pointer that is already checked.
    fn is_read_only(&self, pointer: &Expr) -> bool {
        pointer.origins().iter().all(|origin| origin.is_some_and(|var| self.states[var.0 as usize].read_only))
    }

    fn writable(&self, pointer: &Expr) -> Checked {
        require!(!self.is_read_only(pointer), "the memory is read-only");
        Ok(())
    }

    fn expect(&self, expr: &Expr, wanted: impl Into<Ty>) -> Checked<Ty> {
        let (found, wanted) = (self.expr(expr)?, wanted.into());
        require!(found == wanted, "found {found} where {wanted} belongs");
        Ok(found)
    }

    fn pointer(&self, expr: &Expr) -> Checked<Prim> {
        match self.expr(expr)? {
            Ptr(prim) => Ok(prim),
            found => Err(format!("found {found} where a pointer belongs")),
        }
    }

    fn element(&self, pointer: &Expr, index: &Expr) -> Checked<Prim> {
        let ty = self.expr(index)?;
        require!(is_wide_integer(ty) && ty.prim().bits() <= 64, "an index cannot be of type {ty}");
        self.pointer(pointer)
    }

    fn expr(&self, expr: &Expr) -> Checked<Ty> {
        let ty = crate::deeper(|| self.infer(expr))?;
        require!(ty == expr.ty, "an expression of type {ty} is marked {}", expr.ty);
        Ok(ty)
    }

    fn infer(&self, expr: &Expr) -> Checked<Ty> {
        Ok(match &*expr.kind {
            ExprKind::Var(var) => self.visible(*var)?.0,
            ExprKind::Const(value) => {
                require!(holds(expr.prim(), *value), "the constant {value} does not fit {}", expr.prim());
                expr.prim().into()
            }
            ExprKind::Special(_) => U32.into(),
            ExprKind::Unary(op, operand) => {
                let ty = self.expr(operand)?;
                let allowed = match op {
                    Unary::Not => ty == Value(Bool) || is_wide_integer(ty),
                    Unary::Negate => is_float(ty) || is_wide_integer(ty),
                    Unary::Abs | Unary::RoundTiesEven | Unary::RoundTiesAway => is_float(ty),
                    Unary::Math(math) => ty == Value(Prim::F64) && *math < crate::node::Math::Pow,
                    Unary::CountOnes | Unary::TrailingZeros => matches!(ty, Value(U32 | U64)),
                };
                require!(allowed, "{op:?} does not take {ty}");
                ty
            }
            ExprKind::Binary(op, left, right) => {
                use Binary::*;
                let ty = self.expect(right, self.expr(left)?)?;
                let allowed = match op {
                    Add | Subtract | Multiply | Divide | Remainder => is_float(ty) || is_wide_integer(ty),
                    Pow | Atan2 => ty == Value(Prim::F64),
                    MultiplyHigh => matches!(ty, Value(U32 | U64)),
                    Min | Max | ShiftLeft | ShiftRight => is_wide_integer(ty),
                    And | Or | Xor => ty == Value(Bool) || is_wide_integer(ty),
                };
                require!(allowed, "{op:?} does not take {ty}");
                ty
            }
            ExprKind::Compare(_, left, right) => {
                self.expect(right, self.expr(left)?)?;
                Bool.into()
            }
            ExprKind::Select(condition, then, otherwise) => {
                self.expect(condition, Bool)?;
                self.expect(otherwise, self.expr(then)?)?
            }
            ExprKind::Convert(operand) => match (self.expr(operand)?, expr.ty) {
                (Value(_), to @ Value(prim)) if prim != Bool => to,
                (from, to) => return Err(format!("{from} does not convert to {to}")),
            },
            ExprKind::Reinterpret(operand) => {
                let (from, to) = (self.expr(operand)?, expr.ty);
                let allowed = match (from, to) {
                    (Ptr(_), Ptr(_) | Value(U64)) | (Value(U64), Ptr(_)) => true,
                    (Value(a), Value(b)) => a.bits() == b.bits() && a != Bool && b != Bool,
                    _ => false,
                };
                require!(allowed, "{from} cannot be reinterpreted as {to}");
                to
            }
            ExprKind::Load(pointer, index) => Value(self.element(pointer, index)?),
            ExprKind::Offset(pointer, index) => Ptr(self.element(pointer, index)?),
            ExprKind::LoadWord(pointer) => {
                self.expect(pointer, Ptr(U8))?;
                U64.into()
            }
        })
    }
}

fn is_float(ty: Ty) -> bool {
    matches!(ty, Value(prim) if prim.is_float())
}

fn is_wide_integer(ty: Ty) -> bool {
    matches!(ty, Value(prim) if prim.is_integer() && prim.bits() >= 32)
}

fn holds(prim: Prim, constant: i128) -> bool {
    match prim {
        Bool => matches!(constant, 0 | 1),
        Prim::I128 | Prim::U128 => true,
        _ if prim.is_float() => u64::try_from(constant).is_ok(),
        _ if prim.is_signed() => matches!(constant >> (prim.bits() - 1), 0 | -1),
        _ => constant >> prim.bits() == 0,
    }
}
