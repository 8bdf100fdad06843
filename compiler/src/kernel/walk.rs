//! What the verifier and the emitters ask of statements and expressions alike.

use super::{Effect, Expr, ExprKind, Function, Stmt, Ty, Var, VarInfo};

impl Function {
    /// For a verified function.
    pub(crate) fn info(&self, var: Var) -> &VarInfo {
        &self.vars[var.0 as usize]
    }

    /// Every statement, each before those nested in it.
    pub(crate) fn statements(&self) -> impl Iterator<Item = &Stmt> {
        let mut open = vec![self.body.iter()];
        std::iter::from_fn(move || {
            loop {
                let Some(stmt) = open.last_mut()?.next() else {
                    open.pop();
                    continue;
                };
                match stmt {
                    Stmt::If { then, otherwise, .. } => open.extend([otherwise.iter(), then.iter()]),
                    Stmt::For { body, .. } | Stmt::Loop(body) => open.push(body.iter()),
                    _ => {}
                }
                return Some(stmt);
            }
        })
    }
}

impl Expr {
    /// The variables that this pointer may be derived from. A `None` stands for an address made from a number.
    pub(crate) fn origins(&self) -> Vec<Option<Var>> {
        let (mut origins, mut pending) = (Vec::new(), vec![self]);
        while let Some(pointer) = pending.pop() {
            match (&*pointer.kind, pointer.ty) {
                (ExprKind::Var(var), Ty::Ptr(_)) => origins.push(Some(*var)),
                (ExprKind::Offset(base, _) | ExprKind::Reinterpret(base), Ty::Ptr(_)) => pending.push(base),
                (ExprKind::Select(_, then, otherwise), Ty::Ptr(_)) => pending.extend([then, otherwise]),
                _ => origins.push(None),
            }
        }
        origins
    }

    pub(crate) fn reads_memory(&self) -> bool {
        crate::deeper(|| match &*self.kind {
            ExprKind::Var(_) | ExprKind::Const(_) | ExprKind::Special(_) => false,
            ExprKind::Load(..) | ExprKind::LoadWord(_) => true,
            ExprKind::Unary(_, a) | ExprKind::Convert(a) | ExprKind::Reinterpret(a) => a.reads_memory(),
            ExprKind::Binary(_, a, b) | ExprKind::Compare(_, a, b) | ExprKind::Offset(a, b) => {
                a.reads_memory() || b.reads_memory()
            }
            ExprKind::Select(a, b, c) => a.reads_memory() || b.reads_memory() || c.reads_memory(),
        })
    }
}

impl Effect {
    /// The address that this effect writes to by itself.
    pub(crate) fn written(&self) -> Option<&Expr> {
        match self {
            Self::Atomic { address, .. } | Self::CompareSwap { address, .. } | Self::Increment(address) => {
                Some(address)
            }
            _ => None,
        }
    }
}
