//! Expressions as CUDA C. Each has in C the type that it has in the IR, but that narrow integers may be promoted.

use itertools::Itertools;

use super::{Printer, type_name};
use crate::kernel::{Binary, Compare, Expr, ExprKind, Prim, Special, Ty, Unary};

/// C's precedences, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Choice,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Comparison,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

pub(super) struct Printed {
    pub text: String,
    level: Level,
}

impl Printed {
    fn new(level: Level, text: impl Into<String>) -> Self {
        Self { text: text.into(), level }
    }

    /// The text for a place that needs at least this precedence.
    pub fn at(self, level: Level) -> String {
        if self.level >= level { self.text } else { format!("({})", self.text) }
    }

    fn cast(self, to: impl std::fmt::Display) -> Self {
        Self::new(Level::Prefix, format!("({to}){}", self.at(Level::Prefix)))
    }

    /// Keeps the parentheses that C does not need but readers do: around `&&` in `||`, and among bit operations.
    fn infix(self, level: Level, symbol: &str, right: Self) -> Self {
        let tighter = match level {
            Level::Choice | Level::Or | Level::And => Level::Comparison,
            Level::BitOr | Level::BitXor | Level::BitAnd | Level::Shift => Level::Prefix,
            Level::Comparison => Level::Sum,
            Level::Sum => Level::Product,
            Level::Product | Level::Prefix | Level::Postfix => Level::Prefix,
        };
        let chains = self.level == level && level != Level::Comparison;
        Self::new(level, format!("{} {symbol} {}", self.at(if chains { level } else { tighter }), right.at(tighter)))
    }
}

impl Printer<'_> {
    pub(super) fn call(&mut self, name: &'static str, arguments: impl IntoIterator<Item = String>) -> Printed {
        self.called.insert(name);
        Printed::new(Level::Postfix, format!("{name}({})", arguments.into_iter().join(", ")))
    }

    /// For a place where C converts to the expression's type anyway, so that a small constant needs no suffix.
    pub(super) fn loose(&mut self, expr: &Expr) -> Printed {
        match expr.constant() {
            Some(value) if expr.prim() != Prim::Bool && value.unsigned_abs() <= i32::MAX as u128 => {
                if value < 0 && !expr.prim().is_signed() { self.exact(expr) } else { number(value.to_string()) }
            }
            _ => self.exact(expr),
        }
    }

    /// A pointer without `const`.
    pub(super) fn writable(&mut self, pointer: &Expr) -> Printed {
        let printed = self.exact(pointer);
        if self.is_constant(pointer) { printed.cast(type_name(pointer.ty, false)) } else { printed }
    }

    fn is_constant(&self, pointer: &Expr) -> bool {
        pointer.origins().iter().flatten().any(|var| self.constant[var.0 as usize])
    }

    /// Two operands that C brings to one type, so only one of them has to show it.
    fn pair(&mut self, left: &Expr, right: &Expr) -> (Printed, Printed) {
        (if right.constant().is_some() { self.exact(left) } else { self.loose(left) }, self.loose(right))
    }

    pub(super) fn exact(&mut self, expr: &Expr) -> Printed {
        crate::deeper(|| match &*expr.kind {
            ExprKind::Var(var) => Printed::new(Level::Postfix, &self.variables[var.0 as usize]),
            ExprKind::Const(value) => self.literal(expr.prim(), *value),
            ExprKind::Special(Special::Thread) => Printed::new(Level::Postfix, "threadIdx.x"),
            ExprKind::Special(Special::Lane) => Printed::new(Level::Product, "threadIdx.x % 32"),
            ExprKind::Special(Special::Block) => Printed::new(Level::Postfix, "blockIdx.x"),
            ExprKind::Special(Special::Blocks) => Printed::new(Level::Postfix, "gridDim.x"),
            ExprKind::Unary(op, operand) => self.unary(*op, operand),
            ExprKind::Binary(op, left, right) => self.binary(*op, left, right),
            ExprKind::Compare(op, left, right) => self.comparison(*op, left, right),
            ExprKind::Select(condition, then, otherwise) => {
                let (condition, (then, otherwise)) = (self.exact(condition).at(Level::Or), self.pair(then, otherwise));
                Printed::new(Level::Choice, format!("{condition} ? {} : {}", then.at(Level::Or), otherwise.text))
            }
            ExprKind::Convert(operand) => self.loose(operand).cast(expr.prim()),
            ExprKind::Reinterpret(operand) => self.reinterpret(operand, expr.ty),
            ExprKind::Load(pointer, index) => {
                let pointer = self.exact(pointer).at(Level::Postfix);
                Printed::new(Level::Postfix, format!("{pointer}[{}]", self.loose(index).text))
            }
            ExprKind::Offset(pointer, index) => self.exact(pointer).infix(Level::Sum, "+", self.loose(index)),
            ExprKind::LoadWord(pointer) => {
                let pointer = self.exact(pointer).text;
                self.call("load_word", [pointer])
            }
        })
    }

    fn literal(&mut self, prim: Prim, value: i128) -> Printed {
        let (double, single) = (f64::from_bits(value as u64), f64::from_bits(value as u64) as f32);
        let unsigned = |value: u64| if value > 0xffffff { format!("{value:#x}") } else { value.to_string() };
        match prim {
            Prim::Bool => Printed::new(Level::Postfix, (value != 0).to_string()),
            Prim::I8 | Prim::U8 | Prim::I16 | Prim::U16 => number(value.to_string()).cast(prim),
            // The negation of the least integer is no literal of its type.
            Prim::I32 if value == i32::MIN.into() => Printed::new(Level::Sum, "-2147483647 - 1"),
            Prim::I64 if value == i64::MIN.into() => Printed::new(Level::Sum, "-9223372036854775807ll - 1"),
            Prim::I32 => number(value.to_string()),
            Prim::I64 => number(format!("{value}ll")),
            Prim::U32 => number(format!("{}u", unsigned(value as u64))),
            Prim::U64 => number(format!("{}ull", unsigned(value as u64))),
            Prim::I128 | Prim::U128 if i64::try_from(value).is_ok() => {
                self.loose(&Expr::int(Prim::I64, value)).cast(prim)
            }
            Prim::I128 | Prim::U128 => {
                let wide = self.call("make_u128", [value >> 64, value].map(|half| unsigned(half as u64) + "ull"));
                if prim == Prim::U128 { wide } else { wide.cast(prim) }
            }
            Prim::F32 if single.is_normal() || single == 0.0 => number(format!("{single:?}f")),
            Prim::F64 if double.is_normal() || double == 0.0 => number(format!("{double:?}")),
            Prim::F32 => self.reinterpret(&Expr::int(Prim::U32, single.to_bits()), prim.into()),
            Prim::F64 => self.reinterpret(&Expr::int(Prim::U64, double.to_bits()), prim.into()),
        }
    }

    fn unary(&mut self, op: Unary, operand: &Expr) -> Printed {
        let prim = operand.prim();
        if let (Unary::Not, ExprKind::Compare(compare, left, right)) = (op, &*operand.kind)
            && !left.prim().is_float()
        {
            return self.comparison(compare.negated(), left, right);
        }
        let value = self.exact(operand);
        let prefixed = |symbol, value: Printed| {
            // Two minus signs in a row would be a decrement.
            let level = if value.text.starts_with('-') { Level::Postfix } else { Level::Prefix };
            Printed::new(Level::Prefix, format!("{symbol}{}", value.at(level)))
        };
        let [narrow, wide] = match op {
            Unary::Not => return prefixed(if prim == Prim::Bool { '!' } else { '~' }, value),
            Unary::Negate => return prefixed('-', value),
            Unary::Abs => ["fabsf", "fabs"],
            Unary::RoundTiesEven => ["rintf", "rint"],
            Unary::RoundTiesAway => ["roundf", "round"],
            Unary::Math(math) => [math.name(); 2],
            Unary::CountOnes => ["__popc", "__popcll"],
            Unary::TrailingZeros => ["__ffs", "__ffsll"],
        };
        let result = self.call(if prim.bits() == 32 { narrow } else { wide }, [value.text]);
        match op {
            Unary::CountOnes => result.cast(prim),
            Unary::TrailingZeros => result.infix(Level::Sum, "-", number("1".into())).cast(prim),
            _ => result,
        }
    }

    fn binary(&mut self, op: Binary, left: &Expr, right: &Expr) -> Printed {
        let (prim, narrow) = (left.prim(), left.prim().bits() == 32);
        let mut call = |name| {
            let arguments = [self.exact(left).text, self.exact(right).text];
            self.call(name, arguments)
        };
        let (level, symbol) = match op {
            Binary::Pow => return call("pow"),
            Binary::Atan2 => return call("atan2"),
            Binary::Min => return call("lesser"),
            Binary::Max => return call("greater"),
            Binary::MultiplyHigh => return call(if narrow { "__umulhi" } else { "__umul64hi" }),
            Binary::Remainder if prim.is_float() => return call(if narrow { "fmodf" } else { "fmod" }),
            Binary::And if prim == Prim::Bool => (Level::And, Some("&&")),
            Binary::Or if prim == Prim::Bool => (Level::Or, Some("||")),
            Binary::Xor if prim == Prim::Bool => (Level::Comparison, Some("!=")),
            Binary::Add | Binary::Subtract => (Level::Sum, op.symbol()),
            Binary::Multiply | Binary::Divide | Binary::Remainder => (Level::Product, op.symbol()),
            Binary::And => (Level::BitAnd, op.symbol()),
            Binary::Or => (Level::BitOr, op.symbol()),
            Binary::Xor => (Level::BitXor, op.symbol()),
            Binary::ShiftLeft | Binary::ShiftRight => (Level::Shift, op.symbol()),
        };
        // A shift takes its type from the left operand alone.
        let (left, right) =
            if level == Level::Shift { (self.exact(left), self.loose(right)) } else { self.pair(left, right) };
        left.infix(level, symbol.unwrap_or_default(), right)
    }

    fn comparison(&mut self, op: Compare, left: &Expr, right: &Expr) -> Printed {
        let (left, right) = self.pair(left, right);
        left.infix(Level::Comparison, op.symbol(), right)
    }

    fn reinterpret(&mut self, operand: &Expr, to: Ty) -> Printed {
        let value = self.exact(operand);
        let (Ty::Value(from), Ty::Value(to)) = (operand.ty, to) else {
            return value.cast(type_name(to, self.is_constant(operand)));
        };
        let (name, result) = match (from, to) {
            _ if from.is_float() == to.is_float() => return value.cast(to),
            (Prim::F32, _) => ("__float_as_uint", Prim::U32),
            (Prim::F64, _) => ("__double_as_longlong", Prim::I64),
            (_, Prim::F32) => ("__uint_as_float", to),
            _ => ("__longlong_as_double", to),
        };
        let bits = self.call(name, [value.text]);
        if result == to { bits } else { bits.cast(to) }
    }
}

fn number(text: String) -> Printed {
    Printed::new(if text.starts_with('-') { Level::Prefix } else { Level::Postfix }, text)
}
