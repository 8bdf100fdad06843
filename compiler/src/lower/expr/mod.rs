//! Evaluates an expression on the current row.

pub mod arithmetic;
pub mod cast;
pub mod civil;
mod logic;
pub mod search;
pub mod strings;

use std::rc::Rc;

pub use self::arithmetic::{Bounded, Guard, check, fit};
pub use self::logic::{is_cheap, is_true, partition_point, test_all};
use super::context::{Context, View, from_words};
use super::lowerer::Lowerer;
use super::value::{Data, Holder, Val, bind_value, compare, conform, register};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::node::{NodeId, Op, Scalar, Type, Value};
use crate::pipeline::{Form, Format};
use crate::program::{Argument, FailureKind, ParameterPart};

/// What a primitive's `lower` is given.
pub struct Site<'a, S = ()> {
    pub node: NodeId,
    pub operands: &'a [NodeId],
    /// How the result is held.
    pub format: Format,
    pub setting: S,
}

impl<S> Site<'_, S> {
    /// Reports a result that does not fit its type, on the rows where it is valid.
    pub fn guard(&self, valid: Expr) -> Guard {
        Guard { node: self.node, kind: FailureKind::Overflow(self.format.ty), valid }
    }
}

/// The value, in the expression's format. It is computed once for each row and block.
pub fn evaluate(k: &mut Lowerer, node: NodeId) -> Val {
    if k.known.dag[node].children.is_empty() {
        return compute(k, node);
    }
    if let Some(known) = k.row.computed.get(&node) {
        return known.clone();
    }
    let value = compute(k, node);
    let name = match &k.known.dag[node].op {
        Op::Arithmetic(op, _) => ["sum", "difference", "product", "quotient", "remainder"][*op as usize].into(),
        Op::Call(function, _) => function.to_string(),
        _ if k.known.expression(node).ty == Type::Bool => "truth".into(),
        _ => String::from("value"),
    };
    let value = bind_value(k, &name, value);
    Rc::make_mut(&mut k.row.computed).insert(node, value.clone());
    value
}

/// As `evaluate`, but the last operation is left for the caller to place, once.
pub fn compute(k: &mut Lowerer, node: NodeId) -> Val {
    let format = k.known.expression(node);
    let mut value = crate::deeper(|| logic::by_dictionary(k, node).unwrap_or_else(|| operation(k, node, &format)));
    if !format.nullable && !matches!(k.known.dag[node].op, Op::Column(_)) {
        value.valid = Expr::bool(true);
    }
    conform(k, &value, &format)
}

fn operation(k: &mut Lowerer, node: NodeId, format: &Format) -> Val {
    let children = &k.known.dag[node].children;
    match &k.known.dag[node].op {
        Op::Literal(scalar) => literal(k, scalar, format),
        Op::Parameter(name, _) => parameter(k, name, format),
        Op::Column(column) => k.column(*column),
        Op::Cast(ty) => cast::cast(k, node, *ty, false),
        Op::Arithmetic(op, ty) => arithmetic::arithmetic(k, node, *op, *ty),
        Op::Compare(comparison) => {
            let (a, b) = (evaluate(k, children[0]), evaluate(k, children[1]));
            compare(k, *comparison, &a, &b)
        }
        Op::And => logic::connective(k, children, false),
        Op::Or => logic::connective(k, children, true),
        Op::Not => {
            let operand = evaluate(k, children[0]);
            Val::number(!operand.scalar(), operand.valid)
        }
        Op::IsNull => Val::certain(!evaluate(k, children[0]).valid),
        Op::InList => logic::in_list(k, children[0], &children[1..]),
        Op::Case => case(k, children, format),
        Op::Coalesce => coalesce(k, children, format),
        Op::Call(function, _) => function.ask(|it| it.lower(k, node)),
        other => unreachable!("{other:?} stands where an expression should"),
    }
}

fn literal(k: &mut Context, scalar: &Scalar, format: &Format) -> Val {
    match &scalar.value {
        Value::Null => Val::null(format),
        Value::Exact(value) if scalar.ty == Type::Bool => Val::certain(Expr::bool(*value != 0)),
        Value::Exact(value) => Val::certain(k.number("literal", register(format), *value)),
        Value::Float(value) => Val::certain(k.double("literal", value.get())),
        Value::Bytes(bytes) => Val { data: Data::View(string_literal(k, bytes)), valid: Expr::bool(true) },
    }
}

pub fn string_literal(k: &mut Context, bytes: &[u8]) -> View {
    let len = k.number("literal_len", Prim::U32, bytes.len() as u64);
    View { bytes: k.constant_bytes("literal", bytes), len, transient: false }
}

/// The text of an operand that has to be a literal.
pub fn known_text(k: &Context, node: NodeId) -> String {
    match &k.known.dag[node].op {
        Op::Literal(Scalar { value: Value::Bytes(text), .. }) => String::from_utf8_lossy(text).into(),
        other => unreachable!("{other:?} stands where a literal should"),
    }
}

fn parameter(k: &mut Context, name: &str, format: &Format) -> Val {
    let mut part =
        |suffix: &str, part| k.argument(&format!("{name}{suffix}"), Prim::U64, Argument::Parameter(name.into(), part));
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
fn case(k: &mut Lowerer, children: &[NodeId], format: &Format) -> Val {
    let mut result = Holder::new(k, "chosen", *format);
    let open = k.variable("undecided", Expr::bool(true));
    for (position, arm) in children.chunks(2).enumerate() {
        k.when(if position == 0 { Expr::bool(true) } else { open.get() }, |k| {
            let applies = if let [condition, _] = arm { is_true(k, *condition) } else { Expr::bool(true) };
            k.when(applies, |k| {
                let value = evaluate(k, arm[arm.len() - 1]);
                result.fill(k, &value);
                k.set(&open, 0);
            });
        });
    }
    result.value()
}

fn coalesce(k: &mut Lowerer, children: &[NodeId], format: &Format) -> Val {
    let mut result = Holder::new(k, "chosen", Format { nullable: true, ..*format });
    for (position, &child) in children.iter().enumerate() {
        k.when(if position == 0 { Expr::bool(true) } else { !result.value().valid }, |k| {
            let value = evaluate(k, child);
            result.fill(k, &value);
        });
    }
    result.value()
}
