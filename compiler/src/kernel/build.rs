//! Builds kernels with closures that nest as the kernel's blocks do.

use std::mem;
use std::ops::Deref;

use super::{Atomic, Effect, Expr, ExprKind, Function, Kernel, Operand, Prim, Space, Stmt, Ty, Var, VarInfo, VarKind};

/// A kernel under construction. Its methods are those of [`Build`].
#[derive(Default)]
pub struct Builder {
    /// The function being built. Its body is the innermost open block.
    current: Function,
    functions: Vec<Function>,
}

/// A variable that can be assigned. As an expression it is the value at the place of use.
#[derive(Clone, Debug)]
pub struct Variable {
    var: Var,
    value: Expr,
}

impl Deref for Variable {
    type Target = Expr;

    fn deref(&self) -> &Expr {
        &self.value
    }
}

impl Variable {
    pub fn get(&self) -> Expr {
        self.value.clone()
    }
}

impl Builder {
    pub fn finish(self, name: &str, block_threads: u32) -> Kernel {
        Kernel {
            entry: Function { name: name.into(), ..self.current },
            functions: self.functions,
            block_threads,
            template: None,
        }
    }

    /// Adds a parameter to the function being built.
    pub fn parameter(&mut self, name: &str, ty: Ty, kind: VarKind) -> Expr {
        let (var, value) = self.declare(name, ty, kind);
        self.current.params.push(var);
        value
    }

    fn declare(&mut self, name: &str, ty: Ty, kind: VarKind) -> (Var, Expr) {
        let var = Var(self.current.vars.len() as u32);
        self.current.vars.push(VarInfo { name: name.into(), ty, kind });
        (var, Expr::new(ty, ExprKind::Var(var)))
    }

    fn is_fixed(&self, value: &Expr) -> bool {
        match *value.kind {
            ExprKind::Const(_) => true,
            ExprKind::Var(var) => self.current.vars[var.0 as usize].kind != VarKind::Mutable,
            _ => false,
        }
    }
}

impl Build for Builder {
    fn builder(&mut self) -> &mut Builder {
        self
    }
}

/// Statements, for a [`Builder`] or for anything that holds one, so that closures get their owner back.
pub trait Build: Sized {
    fn builder(&mut self) -> &mut Builder;

    fn push(&mut self, stmt: Stmt) {
        self.builder().current.body.push(stmt);
    }

    /// Wraps the building of each nested block, for an owner that tracks what is in scope.
    fn scope(&mut self, body: impl FnOnce(&mut Self)) {
        body(self);
    }

    /// Takes the statements that `body` builds, to be placed elsewhere.
    fn capture<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> (Vec<Stmt>, T) {
        let outer = mem::take(&mut self.builder().current.body);
        let result = crate::deeper(|| body(self));
        (mem::replace(&mut self.builder().current.body, outer), result)
    }

    fn block(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        self.capture(|k| k.scope(body)).0
    }

    fn comment(&mut self, text: impl Into<String>) {
        self.push(Stmt::Comment(text.into()));
    }

    /// Evaluates here and now, and gives the result a name unless it has one.
    fn bind(&mut self, name: &str, value: Expr) -> Expr {
        if self.builder().is_fixed(&value) {
            return value;
        }
        let (var, bound) = self.builder().declare(name, value.ty, VarKind::Fixed);
        self.push(Stmt::Let(var, value));
        bound
    }

    fn variable(&mut self, name: &str, initial: Expr) -> Variable {
        let (var, value) = self.builder().declare(name, initial.ty, VarKind::Mutable);
        self.push(Stmt::Let(var, initial));
        Variable { var, value }
    }

    fn set(&mut self, variable: &Variable, value: impl Operand) {
        self.push(Stmt::Assign(variable.var, value.like(variable.prim())));
    }

    fn array(&mut self, name: &str, element: Prim, len: u32, space: Space) -> Expr {
        let (var, pointer) = self.builder().declare(name, Ty::Ptr(element), VarKind::Fixed);
        self.push(Stmt::Array { var, len, space });
        pointer
    }

    fn load_vector(&mut self, name: &str, from: Expr, len: u32) -> Expr {
        let (var, pointer) = self.builder().declare(name, from.ty, VarKind::Fixed);
        self.push(Stmt::LoadVector { var, from, len });
        pointer
    }

    fn store(&mut self, pointer: &Expr, index: impl Operand, value: impl Operand) {
        let (index, value) = (index.like(Prim::U32), value.like(pointer.prim()));
        self.push(Stmt::Store { pointer: pointer.clone(), index, value });
    }

    fn when(&mut self, condition: Expr, then: impl FnOnce(&mut Self)) {
        self.branch(condition, then, |_| ());
    }

    fn branch(&mut self, condition: Expr, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        if condition.is_true() {
            then(self);
        } else if condition.is_false() {
            otherwise(self);
        } else {
            let (then, otherwise) = (self.block(then), self.block(otherwise));
            self.push(Stmt::If { condition, then, otherwise });
        }
    }

    /// `for (name = start; name < end; name += step)`
    fn stride(
        &mut self,
        name: &str,
        start: Expr,
        end: impl Operand,
        step: impl Operand,
        body: impl FnOnce(&mut Self, Expr),
    ) {
        let (var, index) = self.builder().declare(name, start.ty, VarKind::Fixed);
        let (end, step) = (end.like(start.prim()), step.like(start.prim()));
        let body = self.block(|k| body(k, index));
        self.push(Stmt::For { var, start, end, step, unroll: false, body });
    }

    /// A fully unrolled loop over the `U32` values below `count`.
    fn unrolled(&mut self, name: &str, count: u32, body: impl FnOnce(&mut Self, Expr)) {
        let [start, end, step] = [0, count, 1].map(|value| Expr::int(Prim::U32, value));
        let (var, index) = self.builder().declare(name, start.ty, VarKind::Fixed);
        let body = self.block(|k| body(k, index));
        self.push(Stmt::For { var, start, end, step, unroll: true, body });
    }

    fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        let body = self.block(body);
        self.push(Stmt::Loop(body));
    }

    fn leave(&mut self) {
        self.push(Stmt::Break);
    }

    fn leave_if(&mut self, condition: Expr) {
        self.when(condition, Self::leave);
    }

    fn return_if(&mut self, condition: Expr, result: Expr) {
        self.when(condition, |k| k.push(Stmt::Return(Some(result))));
    }

    /// An effect whose result, if any, is not needed.
    fn perform(&mut self, effect: Effect) {
        self.push(Stmt::Do(None, effect));
    }

    fn obtain(&mut self, name: &str, ty: impl Into<Ty>, effect: Effect) -> Expr {
        let (var, result) = self.builder().declare(name, ty.into(), VarKind::Fixed);
        self.push(Stmt::Do(Some(var), effect));
        result
    }

    fn atomic(&mut self, op: Atomic, address: Expr, value: impl Operand) {
        self.perform(Effect::Atomic { op, value: value.like(address.prim()), address });
    }

    /// An atomic that yields the old value.
    fn fetch(&mut self, name: &str, op: Atomic, address: Expr, value: impl Operand) -> Expr {
        self.obtain(name, address.prim(), Effect::Atomic { op, value: value.like(address.prim()), address })
    }

    fn compare_swap(&mut self, name: &str, address: Expr, expected: impl Operand, new: impl Operand) -> Expr {
        let prim = address.prim();
        self.obtain(name, prim, Effect::CompareSwap { address, expected: expected.like(prim), new: new.like(prim) })
    }

    fn load_relaxed(&mut self, name: &str, address: Expr) -> Expr {
        self.obtain(name, address.prim(), Effect::LoadRelaxed(address))
    }

    fn shuffle(&mut self, name: &str, value: &Expr, from: impl Operand) -> Expr {
        self.obtain(name, value.ty, Effect::Shuffle { value: value.clone(), from: from.like(Prim::U32) })
    }

    /// Calls the function of this name, which `define` builds on first use from its named parameters. It ends by
    /// returning what `define` yields, and sees no variable of its caller.
    fn call<const N: usize>(
        &mut self,
        name: &str,
        arguments: [(&str, &Expr); N],
        define: impl FnOnce(&mut Builder, [Expr; N]) -> Expr,
    ) -> Expr {
        let builder = self.builder();
        let function = builder.functions.iter().position(|known| known.name == name).unwrap_or_else(|| {
            let caller = mem::replace(&mut builder.current, Function { name: name.into(), ..Function::default() });
            let params = arguments.map(|(name, value)| builder.parameter(name, value.ty, VarKind::Fixed));
            let result = define(builder, params);
            builder.current.result = Some(result.ty);
            builder.push(Stmt::Return(Some(result)));
            builder.functions.push(mem::replace(&mut builder.current, caller));
            builder.functions.len() - 1
        });
        let ty = builder.functions[function].result.unwrap_or(Prim::Bool.into());
        let arguments = arguments.iter().map(|(_, value)| (*value).clone()).collect();
        self.obtain(&format!("{name}_result"), ty, Effect::Call { function, arguments })
    }

    /// Calls a function that is given as [`Function::foreign`].
    fn call_foreign(&mut self, definition: &str, arguments: Vec<Expr>, result: Prim) -> Expr {
        let mut callee = Builder::default();
        arguments.iter().for_each(|argument| _ = callee.parameter("argument", argument.ty, VarKind::Fixed));
        let callee = Function {
            name: "user".into(),
            result: Some(result.into()),
            foreign: Some(definition.into()),
            ..callee.current
        };
        let functions = &mut self.builder().functions;
        let function = functions.iter().position(|known| *known == callee).unwrap_or_else(|| {
            functions.push(callee);
            functions.len() - 1
        });
        self.obtain("user_result", result, Effect::Call { function, arguments })
    }
}

impl Operand for &Variable {
    fn like(self, _: Prim) -> Expr {
        self.get()
    }
}
