//! The text form of kernels, for people. It also prints kernels that the verifier refuses.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{Binary, Compare, Effect, Expr, ExprKind, Function, Kernel, Prim, Space, Stmt, Ty, Unary, Var, VarKind};
use crate::emit::names::{Names, comment_lines, identifier};

/// The name in the text form and in CUDA C.
impl Display for Prim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128", "f32", "f64"];
        f.write_str(names[*self as usize])
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(prim) => write!(f, "{prim}"),
            Self::Ptr(prim) => write!(f, "*{prim}"),
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for function in &self.functions {
            Text::new(self, function).function(f, "function")?;
            writeln!(f)?;
        }
        Text::new(self, &self.entry).function(f, &format!("kernel<{}>", self.block_threads))
    }
}

impl Binary {
    /// The infix operator, the same here and in C.
    pub(crate) fn symbol(self) -> Option<&'static str> {
        Some(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::MultiplyHigh | Self::Min | Self::Max | Self::Pow | Self::Atan2 => return None,
        })
    }
}

impl Compare {
    pub(crate) fn symbol(self) -> &'static str {
        ["==", "!=", "<", "<=", ">", ">="][self as usize]
    }
}

pub(super) struct Text<'k> {
    kernel: &'k Kernel,
    function: &'k Function,
    names: Vec<String>,
}

impl<'k> Text<'k> {
    pub(super) fn new(kernel: &'k Kernel, function: &'k Function) -> Self {
        let mut names = Names::new(|_| false);
        Self { kernel, function, names: function.vars.iter().map(|info| names.claim(&info.name)).collect() }
    }

    fn function(&self, f: &mut Formatter<'_>, keyword: &str) -> fmt::Result {
        let params = self.function.params.iter().map(|&param| self.declaration(param)).join(", ");
        let result = self.function.result.map(|ty| format!(" -> {ty}")).unwrap_or_default();
        writeln!(f, "{keyword} {}({params}){result}", identifier(&self.function.name))?;
        self.block(f, &self.function.body, 1)
    }

    fn block(&self, f: &mut Formatter<'_>, body: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in body {
            self.head(stmt).lines().try_for_each(|line| writeln!(f, "{indent}{line}"))?;
            crate::deeper(|| match stmt {
                Stmt::If { then, otherwise, .. } if !otherwise.is_empty() => {
                    self.block(f, then, depth + 1)?;
                    writeln!(f, "{indent}else")?;
                    self.block(f, otherwise, depth + 1)
                }
                Stmt::If { then: body, .. } | Stmt::For { body, .. } | Stmt::Loop(body) => {
                    self.block(f, body, depth + 1)
                }
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    /// A statement without the blocks in it.
    pub(super) fn head(&self, stmt: &Stmt) -> String {
        let text = |expr| self.expr(expr);
        match stmt {
            Stmt::Comment(comment) => comment_lines(comment).join("\n"),
            Stmt::Let(var, value) => format!("let {} = {}", self.declaration(*var), text(value)),
            Stmt::Assign(var, value) => format!("{} = {}", self.name(*var), text(value)),
            Stmt::Array { var, len, space } => {
                let space = if *space == Space::Shared { "shared" } else { "private" };
                format!("let {} = {space}[{len}]", self.declaration(*var))
            }
            Stmt::LoadVector { var, from, len } => {
                format!("let {} = load_vector({}, {len})", self.declaration(*var), text(from))
            }
            Stmt::Store { pointer, index, value } => {
                format!("{}[{}] = {}", self.operand(pointer), text(index), text(value))
            }
            Stmt::Do(Some(var), effect) => format!("let {} = {}", self.declaration(*var), self.effect(effect)),
            Stmt::Do(None, effect) => self.effect(effect),
            Stmt::If { condition, .. } => format!("if {}", text(condition)),
            Stmt::For { var, start, end, step, unroll, .. } => {
                let (index, unrolled) = (self.declaration(*var), if *unroll { " unrolled" } else { "" });
                format!("for {index} from {} below {} by {}{unrolled}", text(start), text(end), text(step))
            }
            Stmt::Loop(_) => "loop".into(),
            Stmt::Break => "break".into(),
            Stmt::Return(Some(value)) => format!("return {}", text(value)),
            Stmt::Return(None) => "return".into(),
        }
    }

    fn name(&self, var: Var) -> &str {
        self.names.get(var.0 as usize).map_or("?", String::as_str)
    }

    fn declaration(&self, var: Var) -> String {
        let Some(info) = self.function.vars.get(var.0 as usize) else { return "?".into() };
        let kind = match info.kind {
            VarKind::Fixed => "",
            VarKind::Mutable => "mut ",
            VarKind::ReadOnly => "readonly ",
        };
        format!("{kind}{}: {}", self.name(var), info.ty)
    }

    fn call<'e>(&self, name: &str, arguments: impl IntoIterator<Item = &'e Expr>) -> String {
        format!("{name}({})", arguments.into_iter().map(|argument| self.expr(argument)).join(", "))
    }

    fn effect(&self, effect: &Effect) -> String {
        match effect {
            Effect::Call { function, arguments } => {
                let name = self.kernel.functions.get(*function).map_or("?".into(), |callee| identifier(&callee.name));
                self.call(&format!("call {name}"), arguments)
            }
            Effect::Atomic { op, address, value } => self.call(&format!("atomic_{}", snake(op)), [address, value]),
            Effect::CompareSwap { address, expected, new } => self.call("compare_swap", [address, expected, new]),
            Effect::Increment(address) => self.call("increment", [address]),
            Effect::LoadRelaxed(address) => self.call("load_relaxed", [address]),
            Effect::Poll(address) => self.call("poll_word", [address]),
            Effect::LoadCached(address) => self.call("load_cached", [address]),
            Effect::LoadAcquire(address) => self.call("load_acquire", [address]),
            Effect::Shuffle { value, from } => self.call("shuffle", [value, from]),
            Effect::Ballot(vote) => self.call("ballot", [vote]),
            Effect::WarpPrefixSum(value) => self.call("warp_prefix_sum", [value]),
            Effect::Fence | Effect::WarpSync | Effect::Barrier => snake(effect),
        }
    }

    fn operand(&self, expr: &Expr) -> String {
        match &*expr.kind {
            ExprKind::Binary(op, ..) if op.symbol().is_none() => self.expr(expr),
            ExprKind::Binary(..) | ExprKind::Compare(..) | ExprKind::Offset(..) => format!("({})", self.expr(expr)),
            _ => self.expr(expr),
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        let infix = |left, symbol, right| format!("{} {symbol} {}", self.operand(left), self.operand(right));
        crate::deeper(|| match &*expr.kind {
            ExprKind::Var(var) => self.name(*var).into(),
            ExprKind::Const(value) => match expr.prim() {
                Prim::Bool => (*value != 0).to_string(),
                Prim::F32 | Prim::F64 => format!("{:?}", f64::from_bits(*value as u64)),
                Prim::U128 => (*value as u128).to_string(),
                _ => value.to_string(),
            },
            ExprKind::Special(special) => format!("%{}", snake(special)),
            ExprKind::Unary(Unary::Not, operand) => format!("!{}", self.operand(operand)),
            ExprKind::Unary(Unary::Math(math), operand) => self.call(math.name(), [operand]),
            ExprKind::Unary(op, operand) => self.call(&snake(op), [operand]),
            ExprKind::Binary(op, left, right) => match op.symbol() {
                Some(symbol) => infix(left, symbol, right),
                None => self.call(&snake(op), [left, right]),
            },
            ExprKind::Compare(op, left, right) => infix(left, op.symbol(), right),
            ExprKind::Select(condition, then, otherwise) => self.call("select", [condition, then, otherwise]),
            ExprKind::Convert(operand) => self.call(&expr.ty.to_string(), [operand]),
            ExprKind::Reinterpret(operand) => self.call(&format!("bits<{}>", expr.ty), [operand]),
            ExprKind::Load(pointer, index) => format!("{}[{}]", self.operand(pointer), self.expr(index)),
            ExprKind::Offset(pointer, index) => infix(pointer, "+", index),
            ExprKind::LoadWord(pointer) => self.call("load_word", [pointer]),
        })
    }
}

/// The name of a variant without fields.
fn snake(variant: &impl fmt::Debug) -> String {
    let words = format!("{variant:?}").chars().fold(String::new(), |mut words, letter| {
        words.extend(letter.is_uppercase().then_some(' ').into_iter().chain([letter]));
        words
    });
    identifier(&words)
}
