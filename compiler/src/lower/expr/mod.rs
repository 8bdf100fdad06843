//! Evaluates an expression on the current row.

mod arithmetic;
mod calendar;
mod cast;
mod edit;
mod letter_case;
mod like;
mod logic;
mod math;
mod partition_hash;
mod search;
mod strings;
mod unchecked;

use std::rc::Rc;

pub use self::arithmetic::{Bounded, Guard};
pub use self::strings::{bytes_equal, position, word_of};
use super::lowerer::Lowerer;
use super::value::{Data, Holder, Val, View, from_words, register};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::node::{Function, NodeId, Op, Scalar, Type, Value};
use crate::pipeline::{Form, Format};
use crate::program::{Argument, ParameterPart};

impl Lowerer<'_> {
    /// The value, in the expression's format. It is computed once for each row and block.
    pub fn evaluate(&mut self, node: NodeId) -> Val {
        if self.known.dag[node].children.is_empty() {
            return self.compute(node);
        }
        if let Some(known) = self.row.computed.get(&node) {
            return known.clone();
        }
        let value = self.compute(node);
        let name = match &self.known.dag[node].op {
            Op::Arithmetic(op, _) => ["sum", "difference", "product", "quotient", "remainder"][*op as usize].into(),
            Op::Call(function, _) => function.to_string(),
            _ if self.known.expression(node).ty == Type::Bool => "truth".into(),
            _ => String::from("value"),
        };
        let value = self.name(&name, value);
        Rc::make_mut(&mut self.row.computed).insert(node, value.clone());
        value
    }

    /// As `evaluate`, but the last operation is left for the caller to place, once.
    pub fn compute(&mut self, node: NodeId) -> Val {
        let format = self.known.expression(node);
        let mut value = crate::deeper(|| self.by_dictionary(node).unwrap_or_else(|| self.operation(node, &format)));
        if !format.nullable && !matches!(self.known.dag[node].op, Op::Column(_)) {
            value.valid = Expr::bool(true);
        }
        self.conform(&value, &format)
    }

    fn operation(&mut self, node: NodeId, format: &Format) -> Val {
        let children = &self.known.dag[node].children;
        match &self.known.dag[node].op {
            Op::Literal(scalar) => self.literal(scalar, format),
            Op::Parameter(name, _) => self.parameter(name, format),
            Op::Column(column) => self.column(*column),
            Op::Cast(ty) => self.cast(node, *ty, false),
            Op::Arithmetic(op, ty) => self.arithmetic(node, *op, *ty),
            Op::Compare(comparison) => {
                let (a, b) = (self.evaluate(children[0]), self.evaluate(children[1]));
                self.comparison(*comparison, &a, &b)
            }
            Op::And => self.connective(children, false),
            Op::Or => self.connective(children, true),
            Op::Not => {
                let operand = self.evaluate(children[0]);
                Val::number(!operand.scalar(), operand.valid)
            }
            Op::IsNull => Val::certain(!self.evaluate(children[0]).valid),
            Op::InList => self.in_list(children[0], &children[1..]),
            Op::Case => self.case(children, format),
            Op::Coalesce => self.coalesce(children, format),
            Op::Call(function, ty) => match function {
                Function::Negate | Function::Abs => self.change_sign(node, *function == Function::Abs, *ty),
                Function::Like => self.like(children[0], children[1]),
                Function::Substring => self.substring(node),
                Function::CharLength | Function::OctetLength => self.length(children[0], *function),
                Function::Math(math) | Function::IeeeMath(math) => self.math(node, *math, function.may_fail()),
                Function::DropDigits(digits) => self.drop_digits(children[0], *digits, format),
                Function::Quotient(tens) => self.quotient(node, *tens),
                Function::NearestDouble => self.nearest_double(children[0]),
                Function::ToDecimal { lenient } => self.cast(node, *ty, *lenient),
                Function::IntegerPower => self.integer_power(node, *ty),
                Function::Hash => self.partition_hash(children[0]),
                Function::Wrap => self.wrap(children[0], *ty),
                Function::Ieee(operation) => self.ieee(children, *operation),
                Function::IeeeNarrow => self.narrow_float(children[0]),
                Function::Bits(operation) => self.bitwise(children, *operation, format),
                Function::Require => self.require(node),
                Function::Position => self.position(children[0], children[1]),
                &Function::Trim { start, end } => self.trim(children[0], children[1], start, end),
                Function::Upper | Function::Lower => self.change_case(node, *function == Function::Upper),
                Function::Replace => self.replace(node),
                Function::Repeat => self.repeat_text(node),
                Function::Reverse => self.reverse(children[0]),
                Function::SplitPart => self.split_part(node),
                Function::Concat => self.concat(node),
                Function::Extract(part) => self.extract(node, *part),
                Function::Truncate(part) => self.truncate(node, *part, *ty),
                Function::Parse => self.cast(node, *ty, false),
                Function::TryCast => self.cast(node, *ty, true),
                Function::Print | Function::PadDigits(_) => self.print(node),
                Function::Matches => self.matches(children[0], children[1]),
                Function::UtcOffset { of_local } => self.utc_offset(children[0], children[1], *of_local),
                Function::Among(item) => self.among(children[0], children[1], *item),
                Function::Cuda => self.cuda_call(children, format),
                Function::Within => self.within(node),
                Function::AddMonths => self.add_months(node, *ty),
            },
            other => unreachable!("{other:?} stands where an expression should"),
        }
    }

    /// The user's code never sees the data of a NULL.
    fn cuda_call(&mut self, children: &[NodeId], format: &Format) -> Val {
        let Op::Literal(Scalar { value: Value::Bytes(definition), .. }) = &self.known.dag[children[0]].op else {
            unreachable!("a CUDA function has no definition")
        };
        let arguments: Vec<Val> = children[1..].iter().map(|&argument| self.evaluate(argument)).collect();
        let (valid, mut result) =
            (arguments.iter().fold(Expr::bool(true), |all, it| all & &it.valid), Holder::new(self, "called", *format));
        self.when(valid, |k| {
            let arguments = arguments.iter().map(|argument| argument.scalar().clone()).collect();
            let value = k.call_foreign(&String::from_utf8_lossy(definition), arguments, register(format));
            result.fill(k, &Val::certain(value));
        });
        result.value()
    }

    fn literal(&mut self, scalar: &Scalar, format: &Format) -> Val {
        match &scalar.value {
            Value::Null => Val::null(format),
            Value::Exact(value) if scalar.ty == Type::Bool => Val::certain(Expr::bool(*value != 0)),
            Value::Exact(value) => Val::certain(self.number("literal", register(format), *value)),
            Value::Float(value) => Val::certain(self.double("literal", value.get())),
            Value::Bytes(bytes) => Val { data: Data::View(self.string_literal(bytes)), valid: Expr::bool(true) },
        }
    }

    pub fn string_literal(&mut self, bytes: &[u8]) -> View {
        let len = self.number("literal_len", Prim::U32, bytes.len() as u64);
        View { bytes: self.constant_bytes("literal", bytes), len, transient: false }
    }

    /// The text of an operand that has to be a literal.
    pub fn known_text(&self, node: NodeId) -> String {
        match &self.known.dag[node].op {
            Op::Literal(Scalar { value: Value::Bytes(text), .. }) => String::from_utf8_lossy(text).into(),
            other => unreachable!("{other:?} stands where a literal should"),
        }
    }

    fn parameter(&mut self, name: &str, format: &Format) -> Val {
        let mut part = |suffix: &str, part| {
            self.argument(&format!("{name}{suffix}"), Prim::U64, Argument::Parameter(name.into(), part))
        };
        let (valid, low) = (part("_valid", ParameterPart::IsValid).not_equals(0), part("", ParameterPart::Low));
        let data = match format.form {
            Form::Float => Data::Number(low.reinterpret(Prim::F64)),
            Form::Exact(_) if register(format) != Prim::I128 => Data::Number(low),
            Form::Exact(_) => Data::Number(from_words(&low, &part("_high", ParameterPart::High))),
            Form::Code(_) | Form::View => {
                let len = part("_len", ParameterPart::High).to(Prim::U32);
                Data::View(View { bytes: low.reinterpret(Ty::Ptr(Prim::U8)), len, transient: false })
            }
        };
        Val { data, valid }
    }

    /// The arms follow one another instead of nesting, so that many arms cost no depth.
    fn case(&mut self, children: &[NodeId], format: &Format) -> Val {
        let mut result = Holder::new(self, "chosen", *format);
        let open = self.variable("undecided", Expr::bool(true));
        for (position, arm) in children.chunks(2).enumerate() {
            self.when(if position == 0 { Expr::bool(true) } else { open.get() }, |k| {
                let applies = if let [condition, _] = arm { k.test(*condition) } else { Expr::bool(true) };
                k.when(applies, |k| {
                    let value = k.evaluate(arm[arm.len() - 1]);
                    result.fill(k, &value);
                    k.set(&open, 0);
                });
            });
        }
        result.value()
    }

    fn coalesce(&mut self, children: &[NodeId], format: &Format) -> Val {
        let mut result = Holder::new(self, "chosen", Format { nullable: true, ..*format });
        for (position, &child) in children.iter().enumerate() {
            self.when(if position == 0 { Expr::bool(true) } else { !result.value().valid }, |k| {
                let value = k.evaluate(child);
                result.fill(k, &value);
            });
        }
        result.value()
    }
}
