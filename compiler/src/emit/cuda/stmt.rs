//! Statements and effects as CUDA C.

use itertools::Itertools;

use super::expr::Level;
use super::{Printer, type_name};
use crate::emit::names::comment_lines;
use crate::kernel::{Atomic, Binary, Effect, Expr, ExprKind, Prim, Space, Stmt, Ty, Var};

impl Printer<'_> {
    pub(super) fn block(&mut self, body: &[Stmt]) {
        let scope = self.names.open_scope();
        self.depth += 1;
        for (position, stmt) in body.iter().enumerate() {
            if position > 0 && matches!(stmt, Stmt::Comment(_)) && !matches!(body[position - 1], Stmt::Comment(_)) {
                self.text.push('\n');
            }
            crate::deeper(|| self.statement(stmt));
        }
        self.depth -= 1;
        self.names.close_scope(scope);
    }

    fn braced(&mut self, head: &str, body: &[Stmt]) {
        self.line(&format!("{head} {{"));
        self.block(body);
        self.line("}");
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Comment(text) => comment_lines(text).for_each(|line| self.line(&line)),
            Stmt::Array { var, len, space } => {
                self.array(*var, *len, *space);
            }
            Stmt::LoadVector { var, from, len } => {
                let (from, name) = (self.exact(from).text, self.array(*var, *len, Space::Private));
                let load = self.call("load_vector", [name, from]).text;
                self.line(&format!("{load};"));
            }
            Stmt::If { condition, then, otherwise } => self.branches(condition, then, otherwise),
            Stmt::For { var, start, end, step, unroll, body } => {
                let scope = self.names.open_scope();
                let head = self.for_head(*var, start, end, step);
                if *unroll {
                    self.line("#pragma unroll");
                } else if self.is_huge {
                    self.line("#pragma unroll 1");
                }
                self.braced(&head, body);
                self.names.close_scope(scope);
            }
            Stmt::Loop(body) => match &body[..] {
                [Stmt::If { condition, then, otherwise }, rest @ ..]
                    if matches!((&then[..], &otherwise[..]), ([Stmt::Break], [])) =>
                {
                    let head = format!("while ({})", self.exact(&!condition).text);
                    self.braced(&head, rest);
                }
                _ => self.braced("while (true)", body),
            },
            Stmt::Let(var, value) => {
                let value = self.assigned(value, !self.constant[var.0 as usize]);
                self.definition_of(*var, &value);
            }
            Stmt::Do(Some(var), effect) => {
                let value = self.effect(effect);
                self.definition_of(*var, &value);
            }
            Stmt::Assign(..) | Stmt::Store { .. } | Stmt::Do(None, _) | Stmt::Break | Stmt::Return(_) => {
                let line = self.one_line(stmt).unwrap_or_default();
                self.line(&line);
            }
        }
    }

    fn definition_of(&mut self, var: Var, value: &str) {
        let declaration = self.declare(var);
        self.line(&format!("{declaration} = {value};"));
    }

    /// The text of a statement that neither declares nor nests.
    fn one_line(&mut self, stmt: &Stmt) -> Option<String> {
        Some(match stmt {
            Stmt::Assign(var, value) => {
                let place = self.variables[var.0 as usize].clone();
                let is_place = |operand: &Expr| *operand.kind == ExprKind::Var(*var);
                self.assignment(&place, is_place, value, !self.constant[var.0 as usize])
            }
            Stmt::Store { pointer, index, value } => {
                let place = format!("{}[{}]", self.writable(pointer).at(Level::Postfix), self.loose(index).text);
                let is_place =
                    |operand: &Expr| matches!(&*operand.kind, ExprKind::Load(p, i) if p == pointer && i == index);
                self.assignment(&place, is_place, value, false)
            }
            Stmt::Do(None, Effect::Atomic { op, address, value })
                if self.has_fence
                    && let Some(name) = reduction(*op) =>
            {
                let arguments = [self.writable(address).text, self.loose(value).text];
                format!("{};", self.call(name, arguments).text)
            }
            Stmt::Do(None, effect) => format!("{};", self.effect(effect)),
            Stmt::Break => "break;".into(),
            Stmt::Return(None) => "return;".into(),
            Stmt::Return(Some(value)) => format!("return {};", self.assigned(value, true)),
            _ => return None,
        })
    }

    fn assignment(&mut self, place: &str, is_place: impl Fn(&Expr) -> bool, value: &Expr, writable: bool) -> String {
        let update = match &*value.kind {
            ExprKind::Binary(Binary::Remainder, ..) if value.prim().is_float() => None,
            ExprKind::Binary(op, left, right) if is_place(left) => op.symbol().zip(Some(right)),
            ExprKind::Offset(left, right) if is_place(left) => Some(("+", right)),
            _ => None,
        };
        match update {
            Some((symbol, right)) => format!("{place} {symbol}= {};", self.loose(right).text),
            None => format!("{place} = {};", self.assigned(value, writable)),
        }
    }

    /// A value for a place that has its type. `writable` says that the place, if a pointer, is not `const`.
    fn assigned(&mut self, value: &Expr, writable: bool) -> String {
        match value.ty {
            Ty::Ptr(_) if writable => self.writable(value).text,
            _ => self.loose(value).text,
        }
    }

    fn array(&mut self, var: Var, len: u32, space: Space) -> String {
        let (element, name) = (self.function.info(var).ty.prim(), self.name(var));
        self.constant[var.0 as usize] = false;
        let shared = if space == Space::Shared { "__shared__ " } else { "" };
        self.line(&format!("{shared}__align__(16) {element} {name}[{len}];"));
        name
    }

    fn branches(&mut self, condition: &Expr, then: &[Stmt], mut otherwise: &[Stmt]) {
        if then.is_empty() && !otherwise.is_empty() {
            return self.branches(&!condition, otherwise, &[]);
        }
        let head = format!("if ({})", self.exact(condition).text);
        if let ([only], []) = (then, otherwise)
            && let Some(line) = self.one_line(only).filter(|line| head.len() + line.len() < 100)
        {
            return self.line(&format!("{head} {line}"));
        }
        self.line(&format!("{head} {{"));
        self.block(then);
        while let [Stmt::If { condition, then, otherwise: rest }] = otherwise {
            let head = format!("}} else if ({}) {{", self.exact(condition).text);
            self.line(&head);
            self.block(then);
            otherwise = rest;
        }
        if !otherwise.is_empty() {
            self.line("} else {");
            self.block(otherwise);
        }
        self.line("}");
    }

    fn for_head(&mut self, var: Var, start: &Expr, end: &Expr, step: &Expr) -> String {
        let start = self.loose(start).text;
        let mut declarations = format!("{} = {start}", self.declare(var));
        let index = self.variables[var.0 as usize].clone();
        // A bound in memory is read once: the C compiler cannot know that the loop leaves it alone.
        let [end, step_text] = [("end", end, Level::Sum), ("step", step, Level::Choice)].map(|(role, bound, level)| {
            let text = self.loose(bound).at(level);
            if !bound.reads_memory() {
                return text;
            }
            let name = self.names.claim(&format!("{index} {role}"));
            declarations += &format!(", {name} = {text}");
            name
        });
        let advance = if step.constant() == Some(1) { "++".into() } else { format!(" += {step_text}") };
        format!("for ({declarations}; {index} < {end}; {index}{advance})")
    }

    fn effect(&mut self, effect: &Effect) -> String {
        let (name, arguments) = match effect {
            Effect::Call { function, arguments } => {
                let callee = &self.callees[*function];
                let mut texts =
                    arguments.iter().zip(&callee.writes).map(|(value, &writes)| self.assigned(value, writes));
                return format!("{}({})", callee.name, texts.join(", "));
            }
            Effect::Atomic { op, address, value } => {
                let name = match op {
                    Atomic::Add => "atomicAdd",
                    Atomic::Max => "atomicMax",
                    Atomic::Or => "atomicOr",
                    Atomic::Exchange => "atomicExch",
                };
                (name, vec![self.writable(address), self.loose(value)])
            }
            Effect::CompareSwap { address, expected, new } => {
                ("atomicCAS", vec![self.writable(address), self.loose(expected), self.loose(new)])
            }
            Effect::Increment(address) => ("warp_increment", vec![self.writable(address)]),
            Effect::LoadRelaxed(address) => ("load_relaxed", vec![self.exact(address)]),
            Effect::Poll(address) => ("poll_word", vec![self.exact(address)]),
            Effect::LoadCached(address) => ("load_cached", vec![self.exact(address)]),
            Effect::LoadAcquire(address) => ("load_acquire", vec![self.exact(address)]),
            Effect::Shuffle { value, from } if matches!(value.ty, Ty::Ptr(_)) => {
                let number = self.effect(&Effect::Shuffle { value: value.reinterpret(Prim::U64), from: from.clone() });
                return format!("({}){number}", type_name(value.ty, false));
            }
            Effect::Shuffle { value, from } => ("warp_shuffle", vec![self.exact(value), self.loose(from)]),
            Effect::Ballot(vote) => ("warp_ballot", vec![self.exact(vote)]),
            Effect::WarpPrefixSum(value) => ("warp_prefix_sum", vec![self.loose(value)]),
            Effect::Fence => ("device_fence", vec![]),
            Effect::WarpSync => ("__syncwarp", vec![]),
            Effect::Barrier => ("__syncthreads", vec![]),
        };
        self.call(name, arguments.into_iter().map(|argument| argument.text)).text
    }
}

fn reduction(op: Atomic) -> Option<&'static str> {
    match op {
        Atomic::Add => Some("reduce_add"),
        Atomic::Max => Some("reduce_max"),
        Atomic::Or => Some("reduce_or"),
        Atomic::Exchange => None,
    }
}
